//! Detects events by comparing one snapshot after another. docs/findings.md lists the rules.

mod attachments;
mod eviction;
pub mod faults;
mod filling;
mod idleness;
mod kills;
mod progress;
mod throttling;
mod warnings;

use crate::collect::tracking::Killed;
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::Gpu;
use crate::snapshot::process::{Part, Process};
use crate::snapshot::progress::JobProgress;
use std::collections::BTreeMap;

// The exit status of a process that a signal has ended is 128 plus the signal's number.
const STATUS_AFTER_SIGINT: u8 = 130;
const STATUS_AFTER_SIGABRT: u8 = 134;
const STATUS_AFTER_SIGKILL: u8 = 137;
const STATUS_AFTER_SIGSEGV: u8 = 139;
const STATUS_AFTER_SIGTERM: u8 = 143;

/// Whether it holds enough of a GPU to be expected to keep it busy.
pub fn is_job(process: &Process) -> bool {
    process.sum(Part::size) >= idleness::SMALLEST_JOB && !process.identity.is_desktop
}

pub fn command_ended(status: u8, seconds: f64) -> Event {
    let severity = if status == 0 {
        Severity::Info
    } else {
        Severity::Warning
    };
    let hint = match status {
        STATUS_AFTER_SIGINT => ", as after Ctrl+C",
        STATUS_AFTER_SIGABRT => ", as after an abort",
        STATUS_AFTER_SIGKILL => {
            ", as after SIGKILL, which is also what the kernel sends when memory runs out"
        }
        STATUS_AFTER_SIGSEGV => ", as after a segmentation fault",
        STATUS_AFTER_SIGTERM => ", as after SIGTERM",
        _ => "",
    };
    let message = format!("The command ended with status {status}{hint}.");
    Finding::new(severity, Code::CommandEnded, message).fact_at(seconds)
}

/// For a command that `--kill-stuck` has ended.
pub fn command_killed(status: u8, seconds: f64) -> Event {
    let message = format!("The command was stuck, so gpuwho ended it with status {status}.");
    Finding::new(Severity::Warning, Code::CommandEnded, message).fact_at(seconds)
}

/// The event for what the kernel log held when a recording began: that it cannot be read, or a
/// fault from which a card has not recovered.
pub fn before_the_start(mut finding: Finding) -> Option<Event> {
    if finding.code == Code::LogUnread {
        finding.message = "The kernel log cannot be read, so GPU faults are not recorded.".into();
        finding = finding.advising("Record as root on the host.");
    } else if finding.severity == Severity::Critical {
        finding.message += " This was before the recording began.";
    } else {
        return None;
    }
    Some(finding.fact_at(0.0))
}

/// One reading, as every rule gets it.
struct Observation<'a> {
    snapshot: &'a Snapshot,

    seconds: f64,
    is_first: bool,
}

/// What the rules remember about one GPU.
#[derive(Default)]
struct GpuRules {
    /// Kept so that the GPU can still be named after it has disappeared.
    label: String,
    filling: filling::Filling,
    idleness: idleness::Idleness,
    throttling: throttling::ThrottleDetector,
    eviction: eviction::Eviction,
}

impl GpuRules {
    fn observe(&mut self, observation: &Observation<'_>, gpu: &Gpu, events: &mut Vec<Event>) {
        self.label = gpu.label();
        events.extend(self.throttling.observe(observation, gpu));
        events.extend(self.eviction.observe(observation, gpu));
        events.extend(self.filling.observe(observation, gpu));
        self.idleness.observe(observation, gpu, events);
    }
}

/// Holds the state of every rule.
#[derive(Default)]
pub struct EventDetector {
    reports_opening_state: bool,
    /// The time of the latest reading.
    observed_at: Option<f64>,
    /// By address.
    gpus: BTreeMap<String, GpuRules>,
    attachments: attachments::Attachments,
    warnings: warnings::Warnings,
    progress: progress::Progress,
    kills: kills::Kills,
}

impl EventDetector {
    /// A detector that also reports what is already wrong at the first reading.
    pub fn with_opening_state() -> EventDetector {
        EventDetector {
            reports_opening_state: true,
            ..EventDetector::default()
        }
    }

    pub fn observe(&mut self, snapshot: &Snapshot, seconds: f64) -> Vec<Event> {
        let observation = Observation {
            snapshot,
            seconds,
            is_first: self.observed_at.is_none(),
        };
        self.observed_at = Some(seconds);
        // A process or GPU that is missing from an incomplete reading may still be there.
        let is_complete = !snapshot.has_finding(Code::Incomplete);

        let mut events = Vec::new();
        self.warnings.observe(&observation, &mut events);
        if is_complete {
            self.attachments.observe(&observation, &mut events);
            self.progress
                .observe(&observation, &mut events, &mut self.warnings.cleared);
        }
        let mut earlier = std::mem::take(&mut self.gpus);
        for gpu in snapshot.accelerators() {
            let known = earlier.remove(&gpu.address);
            if known.is_none() && !observation.is_first {
                events.push(appeared(gpu).fact_at(seconds));
            }
            let mut rules = known.unwrap_or_default();
            rules.observe(&observation, gpu, &mut events);
            self.gpus.insert(gpu.address.clone(), rules);
        }
        for (address, rules) in earlier {
            if is_complete {
                events.push(disappeared(&rules.label, &address).fact_at(seconds));
            } else {
                self.gpus.insert(address, rules);
            }
        }
        if observation.is_first && !self.reports_opening_state {
            events.clear();
        }
        events
    }

    /// Call this after a pause in the readings. The rules that infer something from a stretch of
    /// time start over, because nothing is known about the pause.
    pub fn interrupt(&mut self) {
        for rules in self.gpus.values_mut() {
            rules.filling = filling::Filling::default();
            rules.idleness = idleness::Idleness::default();
        }
    }

    /// Call this before the reading in which the process is first missing.
    pub fn report_killed(&mut self, killed: &Killed, seconds: f64) -> Option<Event> {
        self.kills
            .observe(killed, self.attachments.gpu_of(killed.pid), seconds)
    }

    /// The event for a stuck job that is about to be ended, unless it has had one.
    pub fn report_stuck(
        &self,
        snapshot: &Snapshot,
        job: &JobProgress,
        seconds: f64,
    ) -> Option<Event> {
        self.progress.report_now(snapshot, job, seconds)
    }

    /// The warnings that the last call has found to be over. Each has the time when it was last
    /// seen.
    pub fn cleared(&self) -> &[Event] {
        &self.warnings.cleared
    }

    /// The events that were held back: ends of throttling, which wait to see if it starts again.
    pub fn finish(&mut self) -> Vec<Event> {
        self.warnings
            .clear_unseen_since(self.observed_at.unwrap_or_default());
        self.gpus
            .values_mut()
            .filter_map(|rules| rules.throttling.finish())
            .collect()
    }
}

fn appeared(gpu: &Gpu) -> Finding {
    let predicate = format!("has appeared at {}.", gpu.address);
    Finding::about(gpu, Severity::Info, Code::GpuAppeared, predicate)
        .showing("sysfs lists it, and did not before")
}

fn disappeared(label: &str, address: &str) -> Finding {
    let message = format!("{label} at {address} has disappeared.");
    Finding::new(Severity::Critical, Code::GpuLost, message)
        .on_gpu(address)
        .showing("sysfs no longer lists it")
}

#[cfg(test)]
mod tests;
