//! What GPU drivers write into the kernel log. Prefixes change between kernels, so only phrases are
//! matched.

mod fields;
mod matching;
mod phrases;

pub use fields::Program;

use super::fault::{Fault, Kind, Remedy};
use super::gpu_driver::Driver;
use super::xid::{self, Fatality};
use crate::snapshot::finding::Severity;
use crate::snapshot::sensors::Recovery;
use crate::text::clean_name;
use fields::{after, before, first_word};
use matching::{Table, Text};
use std::sync::LazyLock;

// sdk/nvstatuscodes.h of NVIDIA's open module.
const STATUS_GPU_IS_LOST: u32 = 0x0f;
const STATUS_NO_MEMORY: u32 = 0x51;
/// No permission, a bad argument, not supported, and not found: the answers to a request that a
/// healthy card refuses.
const STATUSES_OF_REFUSAL: [u32; 4] = [0x1b, 0x1f, 0x56, 0x57];

/// The lists of [`phrases`], ready to be searched.
struct Tables {
    harmless: Table<()>,
    of_no_kind: Table<()>,
    untagged_errors: Table<()>,
    minor_failures: Table<()>,
    words_of_trouble: Table<()>,
    outcomes: Table<Outcome>,
    of_nvidia: Table<Kind>,
    of_nouveau: Table<Kind>,
    of_soc: Table<Kind>,
    of_any_driver: Table<Kind>,
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let kinds = |phrases: &[(&'static str, Kind)]| Table::new(phrases.iter().copied());
    Tables {
        harmless: Table::of(phrases::HARMLESS),
        of_no_kind: Table::of(phrases::OF_NO_KIND),
        untagged_errors: Table::of(phrases::UNTAGGED_ERRORS),
        minor_failures: Table::of(phrases::MINOR_FAILURES),
        words_of_trouble: Table::of(phrases::WORDS_OF_TROUBLE),
        outcomes: Table::new(phrases::OUTCOMES.iter().copied()),
        of_nvidia: kinds(phrases::OF_NVIDIA),
        of_nouveau: kinds(phrases::OF_NOUVEAU),
        of_soc: kinds(phrases::OF_SOC),
        of_any_driver: kinds(phrases::OF_ANY_DRIVER),
    }
});

/// What came of a fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    SoftRecovered,
    EngineReset,
    /// i915 logs the end of this only if it fails.
    ChipReset,
    RingReset,
    RingResetFailed,
    ResetBegun,
    ResetSucceeded,
    ResetFailed,
    /// NVIDIA's driver has withdrawn its recovery action.
    Cleared,
    /// The last holder of a card that was being removed has let go.
    Released,
}

/// A line that is no fault itself, but changes how others are read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    /// NVIDIA spreads one message over several lines, and only this first one has the address.
    Heading,
    /// The driver has started a device.
    Started,
    /// NVIDIA's module is being loaded, so its earlier troubles are over. It probes the cards next.
    Loading,
    /// NVIDIA's module has probed the cards, and has taken at least one.
    Loaded,
    /// A PCIe port had a fatal error. The devices behind it are told next.
    FatalAtPort,
    CrashBegins(&'static str),
    Frame(Driver),
    TraceEnds,
}

/// A GPU driver's line that no rule knows, and that healthy machines are not known to print.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unknown {
    Neutral,
    /// It has a word such as "failed".
    Troubling,
}

/// What one line of a driver means.
#[derive(Debug, Default)]
pub struct Message {
    pub driver: Driver,
    pub address: Option<String>,
    pub fault: Option<Fault>,
    pub program: Option<Program>,
    /// The line says that `program` suffered from an earlier fault.
    pub is_victim: bool,
    pub outcome: Option<Outcome>,
    pub vram_lost: bool,
    pub marker: Option<Marker>,
    /// Its level, or a flood of it, can still make it an error.
    pub unknown: Option<Unknown>,
    /// It is an error only because it is repeated so often.
    pub is_of_flood: bool,
}

impl Message {
    /// Whether a diagnosis can rest on it.
    pub fn is_relevant(&self) -> bool {
        self.fault.is_some()
            || self.outcome.is_some()
            || self.program.is_some()
            || self.marker.is_some()
            || self.vram_lost
    }
}

/// A network card also has rings that time out, and firmware that is missing.
pub fn is_from_gpu_driver(text: &str) -> bool {
    fields::driver(text).is_some()
}

/// Any line of the kernel's, without its prefix. Most tell of nothing.
pub fn parse(text: &str) -> Message {
    let Some(driver) = fields::driver(text) else {
        let is_fatal_at_port = text.starts_with("pcieport ") && text.contains(" (Fatal)");
        return Message {
            marker: fields::crash_marker(text).or(is_fatal_at_port.then_some(Marker::FatalAtPort)),
            ..Message::default()
        };
    };
    let mut message = Message {
        driver,
        address: fields::address(driver, text),
        program: fields::program(driver, text),
        marker: marker(text),
        vram_lost: text.contains("VRAM is lost"),
        ..Message::default()
    };
    match (driver, numbered_report(text)) {
        (Driver::Nvidia, Some(report)) => read_xid(&report, &mut message),
        // A switch is no GPU, and one failure shows on all switches of a board.
        (Driver::NvSwitch, Some(report)) => {
            message.fault = switch_fault(&report, message.address.take())
        }
        _ => read_phrases(text, &mut message),
    }
    message
}

fn marker(text: &str) -> Option<Marker> {
    if text.starts_with("NVRM: The NVIDIA GPU") || text.starts_with("NVRM: The NVIDIA vGPU") {
        Some(Marker::Heading)
    } else if text.contains("[drm] Initialized ") && text.contains(" on minor ") {
        Some(Marker::Started)
    } else if text.contains("adreno_request_fw") && text.contains("] loaded ") {
        // msm tries again when the root file system is there, and only then starts the GPU.
        Some(Marker::Started)
    } else if text.contains("Nvlink Core is being initialized") {
        Some(Marker::Loading)
    } else if text.starts_with("NVRM: loading NVIDIA") {
        Some(Marker::Loaded)
    } else {
        None
    }
}

/// `Xid (PCI:0000:01:00): NUMBER, DETAILS`, or the same with `SXid`.
struct NumberedReport<'a> {
    number: u32,
    details: &'a str,
}

impl NumberedReport<'_> {
    fn fatality(&self) -> Fatality {
        let lower = self.details.to_ascii_lowercase();
        if !lower.contains("fatal") {
            Fatality::Unstated
        } else if ["nonfatal", "non-fatal", "non fatal", "non_fatal"]
            .iter()
            .any(|word| lower.contains(word))
        {
            Fatality::Nonfatal
        } else if lower.split([' ', ',']).any(|word| word == "fatal") {
            Fatality::Fatal
        } else {
            Fatality::Unstated
        }
    }
}

fn numbered_report(text: &str) -> Option<NumberedReport<'_>> {
    let rest = after(after(text, "Xid (")?, "): ")?;
    let number = first_word(rest);
    Some(NumberedReport {
        number: number.parse().ok()?,
        details: rest[number.len()..].trim_start_matches([',', ' ']),
    })
}

fn read_xid(report: &NumberedReport, message: &mut Message) {
    if report.number == xid::RECOVERY_ACTION
        && let Some(action) = after(report.details, " to 0x")
        && let Ok(action) = u64::from_str_radix(first_word(action), 16)
    {
        message.fault = xid::recovery_fault(Recovery::numbered(action));
        message.outcome = message.fault.is_none().then_some(Outcome::Cleared);
        return;
    }
    let earlier: Option<u32> = after(report.details, "caused by previous Xid ")
        .and_then(|rest| first_word(rest).parse().ok());
    message.is_victim = earlier.is_some() || xid::is_clean_up(report.number);
    message.fault = Some(match earlier {
        // A link's error ends programs either way. Only its own line says that it is fatal.
        Some(cause) => xid::fault(cause, Fatality::Nonfatal),
        None => xid::fault(report.number, report.fatality()),
    });
}

fn switch_fault(report: &NumberedReport, address: Option<String>) -> Option<Fault> {
    // Such lines only add registers to the report before them.
    if report.details.starts_with("Severity ") || report.details.starts_with("Data {") {
        return None;
    }
    let place = address.map_or(String::new(), |address| format!(" at {address}"));
    let details = clean_name(report.details.trim_end_matches('.'));
    let subject = format!("{}{place}: {details}", report.number);
    let mut fault = Fault::new(Kind::SwitchXid, &subject);
    if report.fatality() == Fatality::Fatal {
        fault.severity = Severity::Critical;
        fault.remedy = Remedy::Advice(
            "End all jobs, and stop nvidia-fabricmanager. Then reset all GPUs and switches as root \
             with nvidia-smi --gpu-reset, and start it again; or reboot.",
        );
    }
    Some(fault)
}

fn read_phrases(line: &str, message: &mut Message) {
    let text = Text::new(line);
    if TABLES.harmless.is_in(&text) {
        return;
    }
    message.outcome = TABLES.outcomes.first_in(&text).map(|(outcome, _)| outcome);
    if !TABLES.of_no_kind.is_in(&text) {
        message.fault = known_fault(message.driver, line, &text);
    }
    let status = line
        .starts_with("NVRM")
        .then(|| fields::nvidia_status(&text.lower))
        .flatten();
    if status == Some(STATUS_GPU_IS_LOST) {
        message.fault = Some(Fault::new(Kind::Lost, ""));
    }
    if message.is_relevant() {
        return;
    }
    if status == Some(STATUS_NO_MEMORY) {
        message.fault = Some(Fault::new(Kind::FailedAllocation, ""));
    } else if is_error(line, &text, status) {
        message.fault = Some(unknown_error(line));
    } else if TABLES.words_of_trouble.is_in(&text) {
        message.unknown = Some(Unknown::Troubling);
    } else {
        message.unknown = Some(Unknown::Neutral);
    }
}

fn known_fault(driver: Driver, line: &str, text: &Text) -> Option<Fault> {
    let own = match driver {
        Driver::Nvidia => TABLES.of_nvidia.first_in(text),
        Driver::NvSwitch if text.lower.contains("version mismatch") => {
            return Some(Fault::new(Kind::SwitchMismatch, ""));
        }
        Driver::Nouveau => TABLES.of_nouveau.first_in(text),
        Driver::Msm | Driver::Soc => TABLES.of_soc.first_in(text),
        _ => None,
    };
    let (kind, found) = own.or_else(|| TABLES.of_any_driver.first_in(text))?;
    let subject = found.subject_at.map_or("", |at| first_word(&line[at..]));
    Some(Fault::new(kind, &clean_name(subject)))
}

/// Words such as "failed" or "timeout" alone prove nothing: half of all healthy machines log them.
fn is_error(line: &str, text: &Text, nvidia_status: Option<u32>) -> bool {
    if line.starts_with("NVRM") {
        let says_failed = text.lower.contains(" failed") || text.lower.contains(" timed out");
        let is_refusal = nvidia_status.is_some_and(|status| STATUSES_OF_REFUSAL.contains(&status));
        if says_failed && !is_refusal && !TABLES.minor_failures.is_in(text) {
            return true;
        }
    }
    line.contains("*ERROR*")
        || TABLES.untagged_errors.is_in(text)
        || line.starts_with("nvidia-modeset: ERROR")
}

/// An error of no known kind. Its subject is the part of the line that is worth quoting.
pub fn unknown_error(text: &str) -> Fault {
    let text = before(text, " @ ").unwrap_or(text);
    let starts = ["*ERROR* ", "ERROR: ", "NVRM: ", "[ERR] "];
    let rest = starts.iter().find_map(|start| after(text, start));
    Fault::new(Kind::UnknownError, &clean_name(rest.unwrap_or(text).trim()))
}

#[cfg(test)]
mod tests;
