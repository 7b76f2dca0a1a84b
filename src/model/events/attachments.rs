//! Processes that take a GPU's memory, and give it back.

use super::Observation;
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::{Gpu, Source};
use crate::snapshot::process::{Part, Process};
use crate::units::{Bytes, Pid, ProcessId, span};
use std::collections::{BTreeMap, VecDeque};

const REMEMBERED_EXITS: usize = 32;

/// A program that only asks a GPU for its name holds less than this, and causes no event.
const MIN_HELD: Bytes = Bytes::mib(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct AttachmentKey {
    process: ProcessId,
    gpu_address: String,
}

/// A start time of 0 could not be read, and so does not tell two processes apart.
fn may_be_same(one: ProcessId, other: ProcessId) -> bool {
    one.pid == other.pid && (one.born == other.born || one.born == 0 || other.born == 0)
}

/// Removes the attachment that `key` stands for.
fn take(
    known: &mut BTreeMap<AttachmentKey, Attachment>,
    key: &AttachmentKey,
) -> Option<Attachment> {
    known.remove(key).or_else(|| {
        let is_same = |other: &&AttachmentKey| {
            may_be_same(other.process, key.process) && other.gpu_address == key.gpu_address
        };
        let other = known.keys().find(is_same)?.clone();
        known.remove(&other)
    })
}

/// One process on one GPU. It keeps what is needed to describe the exit after the process has gone.
#[derive(Default)]
struct Attachment {
    mention: String,
    gpu_label: String,
    /// `None` if it was there from the start.
    since: Option<f64>,
    /// The latest figure of at least [`MIN_HELD`].
    held: Option<Bytes>,
    peak: Option<Bytes>,
    is_listed_by_vendor: bool,
}

impl Attachment {
    fn update(&mut self, process: &Process, part: &Part, gpu: &Gpu) {
        self.mention = process.identity.mention();
        self.gpu_label = gpu.label();
        self.is_listed_by_vendor = part.source != Source::Kernel;

        let size = Some(part.size()).filter(|&size| size >= MIN_HELD);
        let held = part.memory().or(size);
        if held.is_some_and(|held| held >= MIN_HELD) {
            self.held = held;
        }
        self.peak = self.peak.max(held);
    }

    /// Whether the process may be missing from the snapshot only because a reading failed.
    fn may_still_be_there(&self, snapshot: &Snapshot, key: &AttachmentKey) -> bool {
        let Some(gpu) = snapshot.gpu_at(&key.gpu_address) else {
            return false;
        };
        let still_holds_gpu = snapshot.holders.iter().any(|holder| {
            may_be_same(holder.identity.id(), key.process) && holder.gpus.contains(&gpu.index)
        });
        let vendor_did_not_answer = gpu.source == Source::Kernel && !gpu.asleep;
        still_holds_gpu || (self.is_listed_by_vendor && vendor_did_not_answer)
    }

    fn describe_exit(&self, observation: &Observation<'_>, key: &AttachmentKey) -> Finding {
        let mut message = format!("{} left {}", self.mention, self.gpu_label);
        if let Some(since) = self.since {
            message += &format!(" after {}", span(observation.seconds - since));
        }
        if let Some(held) = self.held {
            message += &format!(" and gave back {held}");
        }
        message += ".";

        let peak = self
            .peak
            .map_or("an unknown amount".into(), |peak| peak.to_string());
        let gpu = observation.snapshot.gpu_at(&key.gpu_address);
        let in_use = in_use_clause(gpu.and_then(|gpu| gpu.memory.used));
        Finding::new(Severity::Info, Code::Exit, message)
            .on_gpu(&key.gpu_address)
            .blaming(key.process.pid)
            .showing(format!("it held {peak} at most{in_use}"))
    }
}

/// The rule for `attach` and `exit`.
#[derive(Default)]
pub struct Attachments {
    present: BTreeMap<AttachmentKey, Attachment>,
    /// The latest to have gone. A process gives back its GPU before it has ended.
    left: VecDeque<AttachmentKey>,
    has_observed: bool,
}

impl Attachments {
    /// The address of a GPU that the process holds, or has just left.
    pub(super) fn gpu_of(&self, pid: Pid) -> Option<String> {
        self.present
            .keys()
            .chain(&self.left)
            .find(|key| key.process.pid == pid)
            .map(|key| key.gpu_address.clone())
    }

    pub(super) fn observe(&mut self, observation: &Observation<'_>, events: &mut Vec<Event>) {
        let snapshot = observation.snapshot;
        let seconds = observation.seconds;
        let mut earlier = std::mem::take(&mut self.present);
        for (process, part) in snapshot.parts() {
            let Some(gpu) = snapshot.gpu(part.gpu) else {
                continue;
            };
            let key = AttachmentKey {
                process: process.identity.id(),
                gpu_address: gpu.address.clone(),
            };
            let mut attachment = match take(&mut earlier, &key) {
                Some(known) => known,
                None if part.size() < MIN_HELD => continue,
                None if !self.has_observed => Attachment::default(),
                None => {
                    events.push(describe_attach(process, part, gpu).fact_at(seconds));
                    Attachment {
                        since: Some(seconds),
                        ..Attachment::default()
                    }
                }
            };
            attachment.update(process, part, gpu);
            self.present.insert(key, attachment);
        }
        for (key, missing) in earlier {
            if missing.may_still_be_there(snapshot, &key) {
                self.present.insert(key, missing);
            } else {
                events.push(missing.describe_exit(observation, &key).fact_at(seconds));
                self.left.push_front(key);
                self.left.truncate(REMEMBERED_EXITS);
            }
        }
        self.has_observed = true;
    }
}

fn describe_attach(process: &Process, part: &Part, gpu: &Gpu) -> Finding {
    let message = format!(
        "{} attached to {} and took {}.",
        process.identity.mention(),
        gpu.label(),
        part.size()
    );
    let in_use = in_use_clause(gpu.memory.used);
    Finding::new(Severity::Info, Code::Attach, message)
        .on_gpu(&gpu.address)
        .blaming(process.identity.pid)
        .showing(format!("not there one reading earlier{in_use}"))
}

fn in_use_clause(used: Option<Bytes>) -> String {
    match used {
        Some(used) => format!("; {used} is now in use on the GPU"),
        None => String::new(),
    }
}
