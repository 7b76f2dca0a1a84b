//! Puts the answers of both sources into the sample. Where both give a figure, nvidia-smi's is
//! taken, unless the driver's reader has been found to agree with it on this machine.

use super::card;
use super::comparison::Subject;
use crate::collect::device::{Device, MemoryPool, Reading};
use crate::collect::sample::{DeviceSample, ListedProcess, Sample};
use crate::kernel::nvidia::procfs::Release;
use crate::kernel::nvidia::report::Quantity::*;
use crate::kernel::nvidia::report::{CardReport, ProcessReport};
use crate::snapshot::gpu::{Presence, Source};
use crate::snapshot::host::Host;
use crate::snapshot::sensors::{
    Hardware, Link, MemoryErrors, Nvlinks, Power, Recovery, RemappedRows, Sensors, Temperature,
};
use crate::units::Bytes;
use std::sync::Arc;
use std::time::Instant;

/// The latest answer of each source.
pub struct Answers<'a> {
    pub smi: &'a Answer,
    pub driver: &'a Answer,
    /// The two have been compared, or nvidia-smi is too slow to be up to date.
    pub is_driver_first: bool,
    /// These come from nvidia-smi all the same.
    pub disputed: Vec<Subject>,
    /// Neither source was asked in this collection, or nvidia-smi's answer is an earlier one's.
    pub is_late: bool,
    /// The sources whose list of processes is fresh and whole.
    pub with_whole_list: Vec<Source>,
}

pub fn into_sample(answers: &Answers<'_>, sample: &mut Sample, has_live_proc: bool) {
    let count = card::among(&sample.devices).count();
    let version = answers
        .smi
        .version
        .as_ref()
        .or(answers.driver.version.as_ref());
    for card in sample
        .devices
        .iter_mut()
        .filter(|sample| card::is_one(&sample.device))
    {
        if card.device.driver_version.is_none() && version.is_some() {
            Arc::make_mut(&mut card.device).driver_version = version.cloned();
        }
        let of_smi = CardAnswer::select(answers.smi, &card.device, count, Source::NvidiaSmi);
        let of_driver = CardAnswer::select(answers.driver, &card.device, count, Source::Driver);
        let merged = if answers.is_driver_first && of_driver.report.has_figures() {
            of_driver.checked_by(of_smi, &answers.disputed)
        } else {
            of_smi.completed_by(of_driver)
        };
        fill(card, &merged);
        card.reading.counters.read_at = answers.smi.read_at.max(answers.driver.read_at);

        let Some(is_pid_certain) = pid_certainty(&card.device, &sample.host, has_live_proc) else {
            continue;
        };
        if is_pid_certain
            && answers.with_whole_list.contains(&merged.source)
            && merged.report.has_figures()
        {
            sample.fully_listed.push(card.device.index);
        }
        sample.listed.extend(merged.processes.into_iter().map(
            |SourcedProcess { source, report }| ListedProcess {
                source,
                gpu: card.device.index,
                pid: report.pid,
                is_pid_certain,
                is_late: answers.is_late,
                memory: report.memory,
                program: report.program,
                is_compute: report.is_compute,
                busy_percent: report.busy_percent,
                mig_instance: report.mig_instance,
            },
        ));
    }
}

/// Whether the listed PIDs are surely those that the root's `proc` shows. `None` if they surely are
/// not.
fn pid_certainty(device: &Device, host: &Host, has_live_proc: bool) -> Option<bool> {
    let release = device.driver_version.as_deref().and_then(Release::parse);
    let lists_ours = host.platform.is_none() && release.is_some_and(Release::lists_callers_pids);
    let shows_ours = host.own_pid.is_some() || !has_live_proc;
    if lists_ours && shows_ours {
        Some(true)
    } else if host.in_pid_namespace {
        Some(false)
    } else {
        // The root shows the host's PIDs.
        (!lists_ours).then_some(true)
    }
}

/// What is said about one card.
struct CardAnswer {
    source: Source,
    report: CardReport,
    processes: Vec<SourcedProcess>,
}

struct SourcedProcess {
    source: Source,
    report: ProcessReport,
}

impl CardAnswer {
    fn select(answer: &Answer, device: &Device, count: usize, source: Source) -> CardAnswer {
        let mut reports = answer.cards.iter();
        let mut report = reports
            .find(|report| card::is_meant(device, count, &report.address, &report.uuid))
            .cloned()
            .unwrap_or_default();
        // Some rows name a card only by a UUID, which its first row may be the first to tell.
        let uuid = report.uuid.clone();
        let is_meant = |row_address: &Option<String>, row_uuid: &Option<String>| {
            card::is_meant(device, count, row_address, row_uuid)
                || row_address.is_none() && uuid.is_some() && *row_uuid == uuid
        };
        for more in reports.filter(|more| is_meant(&more.address, &more.uuid)) {
            report.complete_from(more);
        }
        let processes = answer
            .processes
            .iter()
            .filter(|process| is_meant(&process.address, &process.uuid));
        CardAnswer {
            source,
            report,
            processes: processes
                .map(|report| SourcedProcess {
                    source,
                    report: report.clone(),
                })
                .collect(),
        }
    }

    /// For the driver's answer, beside one of nvidia-smi that may be a minute old.
    fn checked_by(mut self, mut smi: CardAnswer, disputed: &[Subject]) -> CardAnswer {
        for subject in disputed {
            if let Subject::Figure(figure) = *subject {
                self.report.set(figure, None);
            }
        }
        // The limit stays the same, so the margin moves with the temperature.
        if let Some((then, now)) = smi.report.get(Celsius).zip(self.report.get(Celsius)) {
            let margin = smi.report.get(MarginCelsius);
            smi.report.set(
                MarginCelsius,
                margin.map(|margin| (margin + then - now).round()),
            );
        }
        if disputed.contains(&Subject::Processes) {
            std::mem::swap(&mut self.processes, &mut smi.processes);
        } else {
            smi.processes.clear();
        }
        self.completed_by(smi)
    }

    fn completed_by(mut self, other: CardAnswer) -> CardAnswer {
        if !self.report.has_figures() {
            self.source = other.source;
            // A card that nvidia-smi leaves out has not failed if the driver says that it is denied
            // to us.
            if self.report.presence == Presence::Present
                || other.report.presence == Presence::Hidden
            {
                self.report.presence = other.report.presence.clone();
            }
        }
        self.report.complete_from(&other.report);
        let own_count = self.processes.len();
        for process in other.processes {
            let mut own = self.processes[..own_count].iter_mut();
            match own.find(|own| own.report.pid == process.report.pid) {
                Some(own) => {
                    own.report.memory = own.report.memory.or(process.report.memory);
                    own.report.busy_percent = process.report.busy_percent;
                    own.report.mig_instance = process.report.mig_instance;
                }
                None => self.processes.push(process),
            }
        }
        self
    }
}

fn fill(card: &mut DeviceSample, answer: &CardAnswer) {
    let report = &answer.report;
    let has_news =
        |known: Option<&String>, told: &Option<String>| told.is_some() && told.as_ref() != known;
    if has_news(card.device.uuid.as_ref(), &report.uuid)
        || has_news(Some(&card.device.name), &report.name)
    {
        let device = Arc::make_mut(&mut card.device);
        device.uuid = report.uuid.clone().or(device.uuid.take());
        if let Some(name) = &report.name {
            device.name.clone_from(name);
            device.integrated = Some(card::is_integrated(device));
        }
    }
    let size = |quantity| report.get(quantity).map(|bytes| Bytes(bytes as u64));
    let earlier = std::mem::take(&mut card.reading);
    card.reading = Reading {
        source: if report.has_figures() {
            answer.source
        } else {
            Source::Kernel
        },
        presence: report.presence.clone(),
        vram: MemoryPool {
            total: size(MemoryTotal),
            used: size(MemoryUsed),
            free: size(MemoryFree),
        },
        mig_instances: report.mig_instances.clone(),
        sensors: sensors(report),
        hardware: hardware(report, earlier.hardware.clone()),
        ..earlier
    };
}

fn sensors(report: &CardReport) -> Sensors {
    let percent = |quantity| report.get(quantity).map(|percent| percent as u8);
    let temperature = |channel, label: &str, quantity| {
        Some(Temperature {
            channel,
            label: label.into(),
            celsius: report.get(quantity)?,
            critical: None,
            emergency: None,
        })
    };
    Sensors {
        busy_percent: percent(BusyPercent),
        memory_busy_percent: percent(MemoryBusyPercent),
        temperatures: [
            temperature(1, "gpu", Celsius),
            temperature(2, "mem", MemoryCelsius),
        ]
        .into_iter()
        .flatten()
        .collect(),
        margin_celsius: report.get(MarginCelsius),
        power: Power {
            average_watts: report.get(Watts),
            cap_watts: report
                .get(EnforcedLimitWatts)
                .or(report.get(RequestedLimitWatts)),
            ..Power::default()
        },
        clock_mhz: report.get(ClockMhz),
        memory_clock_mhz: report.get(MemoryClockMhz),
        fan_percent: percent(FanPercent),
        throttle: report.throttle(),
        mig: report.get(IsMig).map(|flag| flag != 0.0),
        ..Sensors::default()
    }
}

fn hardware(report: &CardReport, from_sysfs: Hardware) -> Hardware {
    let count = |quantity| report.get(quantity).map(|count| count as u64);
    let small = |quantity| report.get(quantity).map(|number| number as u8);
    let link = Link {
        generation: small(LinkGeneration),
        width: small(LinkWidth),
        max_generation: small(MaxLinkGeneration),
        max_width: small(MaxLinkWidth),
        both_ends_known: false,
    };
    let errors = MemoryErrors {
        correctable: count(EccCorrected),
        uncorrectable: count(EccUncorrected),
    };
    let rows = RemappedRows {
        correctable: count(RowsCorrectable),
        uncorrectable: count(RowsUncorrectable),
        is_pending: count(IsRemapPending) > Some(0),
        has_failed: count(HasRemapFailed) > Some(0),
    };
    let links = count(ActiveLinks).zip(count(InactiveLinks));
    Hardware {
        link: from_sysfs
            .link
            .or((link != Link::default()).then_some(link)),
        memory_errors: errors.correctable.or(errors.uncorrectable).map(|_| errors),
        recovery: count(RecoveryAction).map(Recovery::numbered),
        remapped_rows: count(IsRemapPending)
            .or(count(HasRemapFailed))
            .or(rows.uncorrectable)
            .map(|_| rows),
        fabric: report.fabric.clone(),
        nvlinks: links.map(|(active, inactive)| Nvlinks {
            active: active as u32,
            inactive: inactive as u32,
        }),
        ..from_sysfs
    }
}

/// What one source, nvidia-smi or the driver, says about all cards.
#[derive(Clone, Default)]
pub struct Answer {
    pub version: Option<String>,
    /// A card may have several, each from another query.
    pub cards: Vec<CardReport>,
    pub processes: Vec<ProcessReport>,
    pub read_at: Option<Instant>,
}

impl Answer {
    /// One report for each card that is named by its address.
    pub fn whole_cards(&self) -> Vec<CardReport> {
        let mut whole: Vec<CardReport> = Vec::new();
        for report in &self.cards {
            let is_meant = |card: &&mut CardReport| card.is_named_by(&report.address, &report.uuid);
            match whole.iter_mut().find(is_meant) {
                Some(card) => card.complete_from(report),
                None if report.address.is_some() => whole.push(report.clone()),
                None => {}
            }
        }
        whole
    }
}
