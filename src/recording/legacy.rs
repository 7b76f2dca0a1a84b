//! Makes up what the recordings of earlier releases lack, so that nothing after the reader needs to
//! know their age.
//!
//! The first release gave no addresses of GPUs, no holders, and did not say which processes belong
//! to the recorded command. No release before events had a `cause` gave one.

use super::Ticks;
use super::header::Reason;
use super::record::{
    Holder, MetricName, OnRecord, OwnerNames, ProcessDeclaration, Record, Sample, SampleValue,
    Segment, SeriesDeclaration,
};
use super::recorded::ADOPTER_NAME;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Cause, Code};
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::panel::Metric;
use crate::snapshot::process::MIN_IN_USE;
use crate::units::{Pid, ProcessId};
use std::collections::{BTreeMap, BTreeSet};

/// A start time is known only to a tick of the kernel's clock, so a command can seem this much
/// older than its recording.
const START_ERROR: Ticks = 200;

/// What cannot be made up. The greater value lacks more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    /// The machine has one GPU, so a process with GPU memory holds that one.
    HolderLoads,
    /// The machine has several, and nothing says which of them a process held.
    HolderGpus,
}

impl Lack {
    /// What it means for the cost of a run.
    pub const COST_NOTE: &str =
        "Its load and energy are not known for the time that an older gpuwho recorded.";

    /// What it means for the usage by owner.
    pub fn usage_note(self) -> &'static str {
        match self {
            Lack::HolderLoads => {
                "An older gpuwho recorded this, without loads by holder, allocations, or more than \
                 one owner of a process. The GPU is split by memory."
            }
            Lack::HolderGpus => {
                "An older gpuwho recorded this, without the GPU of each holder. For that time only \
                 the owners' peak memory is known, and the GPUs' time is in the last row."
            }
        }
    }
}

/// Completes the records of one run.
#[derive(Default)]
pub struct Legacy {
    /// The current segment has no series of holders.
    lacks_holders: bool,
    holders: MadeUpHolders,
    command: CommandFamily,
}

impl Legacy {
    /// Passes the record on, completed, and with any others that it implies.
    pub fn complete(&mut self, mut record: Record<'_>, on_record: OnRecord<'_>) {
        match &mut record {
            Record::Segment(segment) => self.begin_segment(segment),
            Record::Process(process) => {
                if process.is_recorded.is_none() {
                    process.is_recorded = Some(self.command.admits(process));
                }
                if self.lacks_holders {
                    self.holders.describe(process, on_record);
                }
            }
            Record::Exit { process, .. } => {
                self.command.living.remove(&process.pid);
                self.holders.owners.remove(process);
            }
            Record::Series(series) => {
                series.is_of_gpu |=
                    series.process.is_none() && gpu_label_in(&series.label) == Some(&series.label);
                if self.lacks_holders {
                    let implied = self.holders.declare(series);
                    on_record(record);
                    return implied.into_iter().for_each(on_record);
                }
            }
            Record::Sample(sample) if self.lacks_holders => self.holders.add_values(sample),
            Record::Event { event, .. } | Record::Cleared(event) => complete_event(event),
            _ => {}
        }
        on_record(record);
    }

    fn begin_segment(&mut self, segment: &mut Segment) {
        segment.has_own_processes |= segment.command.is_some();
        if segment.reason == Some(Reason::Start) {
            self.command = CommandFamily::default();
            self.holders.owners.clear();
        }
        self.command.exists |= segment.has_own_processes;
        self.command.recorder_origin = segment.recorder_origin;
        self.lacks_holders = !segment.has_holders;
        self.holders.series.clear();
    }
}

/// Takes from an event's message what later releases give as data.
fn complete_event(event: &mut Event) {
    let finding = &mut event.finding;
    if finding.gpu.is_some() {
        event.gpu_label = gpu_label_in(&finding.message).map(String::from);
    }
    if finding.code == Code::Starved && finding.cause.is_none() {
        let pins_a_cpu = finding.message.ends_with("pins a CPU.");
        finding.cause = Some(if pins_a_cpu {
            Cause::LoaderCpu
        } else {
            Cause::Storage
        });
    }
}

/// The first such as `GPU 3` or `NPU 0`.
fn gpu_label_in(text: &str) -> Option<&str> {
    const NOUN: usize = "GPU ".len();
    let mut nouns = text.match_indices("GPU ").chain(text.match_indices("NPU "));
    nouns.find_map(|(start, _)| {
        let digits = text[start + NOUN..]
            .bytes()
            .take_while(u8::is_ascii_digit)
            .count();
        (digits > 0).then(|| &text[start..start + NOUN + digits])
    })
}

/// The recorded command and its descendants.
#[derive(Default)]
struct CommandFamily {
    /// The recording is not of a whole machine.
    exists: bool,
    recorder_origin: Ticks,
    living: BTreeSet<Pid>,
    /// The gpuwho that started the command, and that adopts its orphans.
    launcher: Option<Pid>,
}

impl CommandFamily {
    /// The command is the first process to begin after the recording without a followed parent.
    fn admits(&mut self, process: &ProcessDeclaration) -> bool {
        if !self.exists {
            return false;
        }
        let is_child = process
            .parent
            .is_some_and(|parent| self.living.contains(&parent));
        let is_known = is_child || process.name == ADOPTER_NAME;
        let is_new = process.start >= self.recorder_origin - START_ERROR;
        if !is_known && is_new && process.is_root {
            self.launcher = self.launcher.or(process.parent);
        }
        let belongs =
            is_known || (is_new && self.launcher.is_some() && process.parent == self.launcher);
        if belongs {
            self.living.insert(process.id.pid);
        }
        belongs
    }
}

/// Gives each series of a process's GPU memory a twin that is the memory of a holder. To make room,
/// series N of the file becomes 2N, and its twin 2N + 1.
#[derive(Default)]
struct MadeUpHolders {
    /// The address of each GPU that has one, by its label.
    gpus: BTreeMap<String, Option<String>>,
    /// The owners of the living processes.
    owners: BTreeMap<ProcessId, Holder>,
    /// The twins of this segment, by their numbers.
    series: BTreeMap<usize, SeriesDeclaration>,
}

impl MadeUpHolders {
    /// Renumbers the series, and returns the record that is to follow it.
    fn declare(&mut self, series: &mut SeriesDeclaration) -> Option<Record<'static>> {
        series.number *= 2;
        if series.is_of_gpu {
            self.gpus
                .insert(series.label.clone(), series.gpu_address.clone());
            let has_one = self.gpus.len() == 1;
            return Some(Record::Lack(if has_one {
                Lack::HolderLoads
            } else {
                Lack::HolderGpus
            }));
        }
        let is_memory = series.metric == MetricName::Known(Metric::ProcessGpuMemory)
            && matches!(series.variant.as_str(), "" | "allocated");
        let process = series.process.filter(|_| is_memory)?;
        let only_gpu = self.gpus.first_key_value().filter(|_| self.gpus.len() == 1);
        let twin = SeriesDeclaration {
            number: series.number + 1,
            metric: MetricName::Known(Metric::HolderMemory),
            label: only_gpu.map_or(String::new(), |(label, _)| label.clone()),
            is_of_gpu: only_gpu.is_some(),
            gpu_address: only_gpu.and_then(|(_, address)| address.clone()),
            holder: Some(Box::new(
                self.owners.get(&process).cloned().unwrap_or_default(),
            )),
            ..series.clone()
        };
        self.series.insert(twin.number, twin.clone());
        Some(Record::Series(twin))
    }

    /// Notes whose the process is, and declares its twins again if they came before it.
    fn describe(&mut self, process: &ProcessDeclaration, on_record: OnRecord<'_>) {
        let holder = holder_of(process);
        for twin in self
            .series
            .values_mut()
            .filter(|twin| twin.process == Some(process.id))
        {
            twin.holder = Some(Box::new(holder.clone()));
            on_record(Record::Series(twin.clone()));
        }
        self.owners.insert(process.id, holder);
    }

    fn add_values(&self, sample: &mut Sample) {
        for SampleValue { series, .. } in &mut sample.values {
            *series *= 2;
        }
        if self.series.is_empty() {
            return;
        }
        for position in 0..sample.values.len() {
            let SampleValue { series, value } = sample.values[position];
            if self.series.contains_key(&(series + 1)) {
                let value = if value >= MIN_IN_USE.0 as f64 {
                    value
                } else {
                    f64::NAN
                };
                sample.values.push(SampleValue {
                    series: series + 1,
                    value,
                });
            }
        }
    }
}

/// A process has only its user and its one most telling owner, such as `job 17`.
fn holder_of(process: &ProcessDeclaration) -> Holder {
    let summary = process.owner.as_deref().unwrap_or_default();
    let (kind, name) = match summary.split_once(' ') {
        Some(("job", id)) => (OwnerKind::Job, id),
        Some(("pod", name)) => (OwnerKind::Pod, name),
        Some((_runtime, name)) => (OwnerKind::Container, name),
        None => (OwnerKind::Unit, summary),
    };
    let owners = OwnerNames::from_fn(|wanted| match wanted {
        OwnerKind::User => process.user.clone(),
        _ => (wanted == kind && !name.is_empty()).then(|| name.into()),
    });
    Holder {
        owners,
        owner: process.owner.clone(),
        rank: None,
    }
}
