//! What nvidia-smi prints: the CSV of its `--query-*` options, and `nvlink -s` (nvidia-smi(1)).

use super::procfs::Release;
use super::report::Quantity::{self, *};
use super::report::{CardReport, ProcessReport, RESET};
use crate::kernel::pci;
use crate::snapshot::gpu::Presence;
use crate::snapshot::sensors::{Fabric, FabricState};
use crate::text::bytes::hex;
use crate::text::{base_name, clean_name};
use crate::units::Bytes;
use std::ops::RangeInclusive;

/// A name goes last in each query, because it may hold commas.
pub const APP_FIELDS: &str = "gpu_bus_id,gpu_uuid,pid,used_gpu_memory,process_name";
/// For `--query-remapped-rows`, where `--query-gpu` lacks them.
pub const REMAP_FIELDS: &str = "gpu_bus_id,remapped_rows.correctable,remapped_rows.uncorrectable,\
    remapped_rows.pending,remapped_rows.failure";

const NUMBERS: [(&str, Quantity); 26] = [
    ("memory.total", MemoryTotal),
    ("memory.used", MemoryUsed),
    ("memory.free", MemoryFree),
    ("utilization.gpu", BusyPercent),
    ("utilization.memory", MemoryBusyPercent),
    ("temperature.gpu", Celsius),
    ("temperature.memory", MemoryCelsius),
    ("power.draw", Watts),
    ("power.limit", RequestedLimitWatts),
    ("clocks.gr", ClockMhz),
    ("clocks.mem", MemoryClockMhz),
    ("fan.speed", FanPercent),
    ("pcie.link.gen.current", LinkGeneration),
    ("pcie.link.gen.max", MaxLinkGeneration),
    ("pcie.link.width.current", LinkWidth),
    ("pcie.link.width.max", MaxLinkWidth),
    ("ecc.errors.corrected.volatile.total", EccCorrected),
    ("ecc.errors.uncorrected.volatile.total", EccUncorrected),
    ("clocks_throttle_reasons.active", ThrottleBits),
    ("mig.mode.current", IsMig),
    ("enforced.power.limit", EnforcedLimitWatts),
    ("temperature.gpu.tlimit", MarginCelsius),
    ("remapped_rows.correctable", RowsCorrectable),
    ("remapped_rows.uncorrectable", RowsUncorrectable),
    ("remapped_rows.pending", IsRemapPending),
    ("remapped_rows.failure", HasRemapFailed),
];

const WORDS: [&str; 7] = [
    "fabric.state",
    "fabric.status",
    "reset_status.reset_required",
    "reset_status.drain_and_reset_recommended",
    "retired_pages.pending",
    "gpu_recovery_action",
    "driver_version",
];

/// How a field's name starts, and the branches that may know it. One unknown field fails the whole
/// query, and costs another run.
const KNOWN_IN: [(&str, RangeInclusive<u32>); 5] = [
    ("temperature.gpu.tlimit", 525..=u32::MAX),
    ("fabric.", 525..=u32::MAX),
    ("reset_status.", 525..=589),
    ("gpu_recovery_action", 560..=u32::MAX),
    ("remapped_rows.", 590..=u32::MAX),
];

/// The fields of `--query-gpu` that are worth asking that release for.
pub fn gpu_fields(release: Option<Release>) -> String {
    let may_be_known = |field: &&str| {
        let row = KNOWN_IN.iter().find(|(start, _)| field.starts_with(start));
        row.zip(release)
            .is_none_or(|((_, branches), release)| branches.contains(&release.branch))
    };
    let readings = NUMBERS.iter().map(|(field, _)| *field).chain(WORDS);
    let mut fields = vec!["pci.bus_id", "uuid"];
    fields.extend(readings.filter(may_be_known));
    fields.push("name");
    fields.join(",")
}

/// The list to try next, if the output says that a field is unknown. It names one at a time, so the
/// field's family goes with it.
pub fn without_rejected_field(output: &str, fields: &str) -> Option<String> {
    let (_, rest) = output.split_once("Field \"")?;
    let (rejected, _) = rest.split_once("\" is not a valid")?;
    if rejected == "clocks_throttle_reasons.active" && fields.contains(rejected) {
        return Some(fields.replace(rejected, "clocks_event_reasons.active"));
    }
    let family = ["fabric.", "remapped_rows.", "reset_status."]
        .into_iter()
        .find(|start| rejected.starts_with(start));
    let is_kept =
        |field: &&str| *field != rejected && family.is_none_or(|start| !field.starts_with(start));
    let kept = Vec::from_iter(fields.split(',').filter(is_kept)).join(",");
    (kept != fields && !kept.is_empty()).then_some(kept)
}

/// The answer to one query, as it came.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub fields: String,
    pub rows: Vec<String>,
}

impl Table {
    /// Adds the lines of `output` that have every field. Warnings and errors come in between.
    pub fn add_rows(&mut self, output: &str) {
        let commas = self.fields.matches(',').count();
        let rows = output
            .lines()
            .filter(|line| line.matches(',').count() >= commas.max(1));
        self.rows.extend(rows.map(String::from));
    }

    fn cells(&self) -> impl Iterator<Item = Row<'_>> {
        let count = self.fields.split(',').count();
        self.rows.iter().map(move |line| {
            let values = line.splitn(count, ',').map(str::trim);
            Row(self.fields.split(',').zip(values).collect())
        })
    }

    pub fn cards(&self) -> Vec<CardReport> {
        self.cells().map(|row| row.card()).collect()
    }

    pub fn processes(&self) -> Vec<ProcessReport> {
        self.cells().filter_map(|row| row.process()).collect()
    }

    pub fn driver_version(&self) -> Option<String> {
        self.cells()
            .find_map(|row| super::procfs::version(row.text("driver_version")?))
    }
}

/// Pairs of field and value.
struct Row<'a>(Vec<(&'a str, &'a str)>);

impl Row<'_> {
    /// `None` for `[N/A]` and its like.
    fn text(&self, field: &str) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(name, _)| *name == field)?;
        (!value.is_empty() && !value.starts_with('[') && *value != "N/A").then_some(*value)
    }

    fn address(&self) -> Option<String> {
        pci::address(
            self.text("pci.bus_id")
                .or(self.text("gpu_bus_id"))?
                .as_bytes(),
        )
    }

    fn card(&self) -> CardReport {
        let mut card = CardReport::default();
        card.address = self.address();
        card.uuid = self.text("uuid").map(clean_name);
        card.name = self.text("name").map(clean_name);
        card.fabric = self.fabric();
        card.presence = self.error().map_or(Presence::Present, Presence::Failed);
        for (field, quantity) in NUMBERS {
            card.set(
                quantity,
                self.text(field).and_then(|text| number(text, quantity)),
            );
        }
        if let Some(bits) = self.text("clocks_event_reasons.active") {
            card.set(ThrottleBits, number(bits, ThrottleBits));
        }
        card.set(RecoveryAction, self.recovery_action());
        card
    }

    fn recovery_action(&self) -> Option<f64> {
        let named = self.text("gpu_recovery_action").map(recovery_action);
        let flagged = self
            .text("reset_status.reset_required")
            .map(|answer| f64::from(answer == "Yes"));
        // This stands in place of a reading, while the exit status stays 0.
        let in_place = self
            .0
            .iter()
            .any(|(_, value)| value.contains("requires reset"));
        // Before row remapping, a bad page is retired at the next reset.
        let is_advised = [
            "reset_status.drain_and_reset_recommended",
            "retired_pages.pending",
        ]
        .iter()
        .any(|field| self.text(field) == Some("Yes"));
        let advised = is_advised.then(|| recovery_action("drain and reset"));
        [named, flagged, in_place.then_some(RESET), advised]
            .into_iter()
            .flatten()
            .reduce(|first, next| if first > 0.0 { first } else { next })
    }

    /// A fan or a power sensor can fail alone. A card that cannot tell its memory or temperature is
    /// sick.
    fn error(&self) -> Option<String> {
        let is_error = |(field, value): &&(&str, &str)| {
            let is_vital = matches!(
                *field,
                "temperature.gpu" | "memory.used" | "utilization.gpu"
            );
            value.contains("GPU is lost")
                || is_vital && (value.contains("Unknown Error") || value.contains("ERR!"))
        };
        let (field, value) = self.0.iter().find(is_error)?;
        Some(clean_name(format!(
            "nvidia-smi gives {value} for its {field}"
        )))
    }

    fn fabric(&self) -> Option<Fabric> {
        // Up to branch 555, each value repeats its field's name.
        let word = |field, label| {
            let text = self.text(field)?.trim_start_matches(label).trim();
            (text != "N/A"
                && !text
                    .replace('_', " ")
                    .to_ascii_lowercase()
                    .contains("not supported"))
            .then_some(text)
        };
        let status = word("fabric.status", "status");
        let state = match word("fabric.state", "state")?.to_ascii_lowercase().as_str() {
            "completed" if status.is_none_or(|status| status.eq_ignore_ascii_case("success")) => {
                FabricState::Ready
            }
            "completed" => FabricState::Failed,
            "in progress" => FabricState::InProgress,
            "not started" => FabricState::NotStarted,
            _ => return None,
        };
        Some(Fabric {
            state,
            status: status.map(clean_name),
        })
    }

    fn process(&self) -> Option<ProcessReport> {
        // What follows a space in a title may be an argument.
        let program = self
            .text("process_name")
            .and_then(|title| title.split(' ').next());
        let memory = self
            .text("used_gpu_memory")
            .and_then(|text| number(text, MemoryUsed));
        Some(ProcessReport {
            address: self.address(),
            uuid: self.text("gpu_uuid").map(clean_name),
            pid: self.text("pid")?.parse().ok()?,
            memory: memory.map(|bytes| Bytes(bytes as u64)),
            program: program.map(|path| clean_name(base_name(path))),
            is_compute: true,
            ..ProcessReport::default()
        })
    }
}

fn number(text: &str, quantity: Quantity) -> Option<f64> {
    let number = match text {
        "Yes" | "Enabled" => 1.0,
        "No" | "Disabled" => 0.0,
        _ if quantity == ThrottleBits => hex(text.as_bytes())? as f64,
        _ => text.split(' ').next()?.parse().ok()?,
    };
    let possible = match quantity {
        MarginCelsius => -200.0..=200.0,
        BusyPercent | MemoryBusyPercent | FanPercent => 0.0..=100.0,
        _ => 0.0..=1e12,
    };
    let is_size = matches!(quantity, MemoryTotal | MemoryUsed | MemoryFree);
    let unit = if is_size { Bytes::mib(1).0 as f64 } else { 1.0 };
    possible.contains(&number).then_some(number * unit)
}

/// The words vary by release. One that is not known still asks for something, so it counts as a
/// reset.
fn recovery_action(words: &str) -> f64 {
    let words = words.to_ascii_lowercase();
    let numbers = [
        ("none", 0.0),
        ("reboot", 2.0),
        ("p2p", 3.0),
        ("drain", 4.0),
        ("imex", 5.0),
    ];
    let known = numbers.into_iter().find(|(word, _)| words.contains(word));
    known.map_or(RESET, |(_, number)| number)
}

/// From `nvidia-smi nvlink -s`. Each report has only a UUID and the counts of links.
pub fn nvlinks(output: &str) -> Vec<CardReport> {
    let mut cards: Vec<CardReport> = Vec::new();
    for line in output.lines().map(str::trim) {
        if let Some((_, uuid)) = line.split_once("(UUID: ") {
            let mut card = CardReport::default();
            card.uuid = Some(clean_name(uuid.trim_end_matches(')')));
            cards.push(card);
        } else if let Some(card) = cards.last_mut() {
            let is_link = line.starts_with("Link ");
            let is_inactive = line.to_ascii_lowercase().contains("inactive");
            let mut add = |quantity, count: bool| {
                card.set(
                    quantity,
                    card.get(quantity).unwrap_or(0.0) + f64::from(count),
                )
            };
            // A card whose links are all inactive gets one line that says so.
            if is_link || is_inactive {
                add(ActiveLinks, is_link && !is_inactive);
                add(InactiveLinks, is_link && is_inactive);
            }
        }
    }
    cards
}

/// A card that nvidia-smi could not get a handle for.
#[derive(Debug, PartialEq)]
pub struct LostHandle {
    /// `None` where the line gives only nvidia-smi's own index.
    pub address: Option<String>,
    pub index: Option<usize>,
    pub reason: String,
}

pub fn lost_handles(output: &str) -> Vec<LostHandle> {
    let lost = |line: &str| {
        let (_, rest) = line.split_once("Unable to determine the device handle for ")?;
        let address = rest.split(' ').find_map(|word| {
            let word = word.trim_start_matches("GPU").trim_end_matches(':');
            pci::address(word.as_bytes()).filter(|_| word.contains('.'))
        });
        let first_part = rest.split(": ").next().unwrap_or(rest);
        let reason = rest.rsplit(": ").next().unwrap_or(rest);
        Some(LostHandle {
            address,
            index: first_part.trim_start_matches("GPU").trim().parse().ok(),
            reason: clean_name(reason.split('.').next().unwrap_or(reason).trim()),
        })
    };
    output.lines().filter_map(lost).collect()
}

/// A failure of nvidia-smi that has a remedy of its own.
pub enum Complaint {
    VersionMismatch,
    /// What a container gets once it has lost its access to the devices.
    UnknownError,
}

impl Complaint {
    /// `output` is what nvidia-smi printed as it failed.
    pub fn parse(output: &str) -> Option<Complaint> {
        if output.contains("version mismatch") {
            Some(Complaint::VersionMismatch)
        } else {
            output
                .contains("NVML: Unknown Error")
                .then_some(Complaint::UnknownError)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::sensors::Throttle;

    fn table(fields: &str, output: &str) -> Table {
        let mut table = Table {
            fields: fields.into(),
            rows: Vec::new(),
        };
        table.add_rows(output);
        table
    }

    fn card(fields: &str, row: &str) -> CardReport {
        table(fields, row).cards().remove(0)
    }

    #[test]
    fn unknown_values_stay_unknown_and_a_name_may_hold_commas() {
        let fields = "pci.bus_id,memory.used,power.draw,temperature.gpu.tlimit,\
                      clocks_event_reasons.active,name";
        let read = card(
            fields,
            "WARNING: infoROM\r\n00000000:0A:00.0, 5, [N/A], -3, 0x44, A, B\r\n",
        );
        assert_eq!(read.address.as_deref(), Some("0000:0a:00.0"));
        assert_eq!(read.get(MemoryUsed), Some(5242880.0));
        assert_eq!(read.get(Watts), None);
        assert_eq!(read.get(MarginCelsius), Some(-3.0));
        assert_eq!(
            read.throttle(),
            Some(vec![Throttle::Power, Throttle::Thermal, Throttle::Hardware])
        );
        assert_eq!(read.name.as_deref(), Some("A, B"));
    }

    #[test]
    fn a_processes_arguments_are_dropped() {
        let processes = table(
            APP_FIELDS,
            "0000:0a:00.0, GPU-1, 7, [N/A], /opt/a,b --key=s3cret",
        )
        .processes();
        assert_eq!(processes[0].program.as_deref(), Some("a,b"));
        assert_eq!(processes[0].memory, None);
    }

    #[test]
    fn every_way_of_asking_for_a_reset_is_understood() {
        let fields = "power.draw,reset_status.reset_required,gpu_recovery_action";
        for (row, action) in [
            ("5, No, None", Some(0.0)),
            ("5, [N/A], [N/A]", None),
            ("[GPU requires reset], No, None", Some(1.0)),
            ("5, Yes, [N/A]", Some(1.0)),
            ("5, Yes, Node Reboot Required", Some(2.0)),
            ("5, No, Drain P2P", Some(3.0)),
            ("5, No, Drain and Reset", Some(4.0)),
            ("5, No, Something New", Some(1.0)),
        ] {
            assert_eq!(card(fields, row).get(RecoveryAction), action, "{row}");
        }
    }

    #[test]
    fn the_fabric_is_read_in_both_spellings() {
        for (row, state) in [
            (
                "state  In Progress, status N/A",
                Some(FabricState::InProgress),
            ),
            ("state  Completed, status Success", Some(FabricState::Ready)),
            (
                "Completed, Insufficient Resources",
                Some(FabricState::Failed),
            ),
            (
                "Completed, NVML_ERROR_NOT_SUPPORTED",
                Some(FabricState::Ready),
            ),
            ("state N/A, status N/A", None),
            ("[N/A], [N/A]", None),
        ] {
            let fabric = card("fabric.state,fabric.status", row).fabric;
            assert_eq!(fabric.map(|fabric| fabric.state), state, "{row}");
        }
    }

    #[test]
    fn a_rejected_field_is_renamed_or_dropped_with_its_family() {
        let after = |field: &str| {
            let fields = "a,clocks_throttle_reasons.active,fabric.state,fabric.status";
            without_rejected_field(
                &format!("Field \"{field}\" is not a valid field to query."),
                fields,
            )
        };
        assert_eq!(
            after("fabric.state").unwrap(),
            "a,clocks_throttle_reasons.active"
        );
        assert!(
            after("clocks_throttle_reasons.active")
                .unwrap()
                .contains("clocks_event_reasons")
        );
        assert_eq!(after("other"), None);
    }

    #[test]
    fn a_lost_handle_is_read_in_each_releases_words() {
        let address = Some("0000:17:00.0");
        for (end, address, index) in [
            ("GPU0000:17:00.0: Unknown Error", address, None),
            ("GPU 0000:17:00.0: Unknown Error", address, None),
            ("GPU1: 0000:17:00.0: Unknown Error", address, Some(1)),
            ("GPU 1: Unknown Error.  Reboot the system", None, Some(1)),
        ] {
            let want = LostHandle {
                address: address.map(String::from),
                index,
                reason: "Unknown Error".into(),
            };
            assert_eq!(
                lost_handles(&format!("Unable to determine the device handle for {end}")),
                [want]
            );
        }
    }

    #[test]
    fn survives_mutation() {
        let valid = [
            "00000000:0A:00.0, GPU-1, 100, 15690, /usr/bin/python3 a",
            "GPU 0: H100 (UUID: GPU-1)\n\t Link 0: 26.562 GB/s\n\t Link 1: <inactive>",
            "Unable to determine the device handle for GPU0000:17:00.0: Unknown Error",
            "Field \"a\" is not a valid field to query.",
        ];
        crate::fuzz::check_text(&valid, |text| {
            table(APP_FIELDS, text).processes();
            table(REMAP_FIELDS, text).cards();
            table(
                "fabric.state,fabric.status,memory.used,gpu_recovery_action",
                text,
            )
            .cards();
            (
                nvlinks(text),
                lost_handles(text),
                without_rejected_field(text, "a,b"),
            )
        });
    }
}
