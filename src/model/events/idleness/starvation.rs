//! A GPU that idles because its job is held up by the CPU or by a disk.

use super::{GpuJob, GpuReading, JobRole};
use crate::model::events::CpuUse;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Cause, Code, Finding, Severity};
use crate::snapshot::gpu::BUSY_PERCENT;
use crate::snapshot::process::Identity;
use crate::units::{Pid, span};
use std::collections::BTreeMap;

/// The readings are judged in consecutive windows of this length.
const WINDOW_SECONDS: f64 = 5.0;
/// Under this mean load, the GPU may be starved.
const STARVED_PERCENT: f64 = 10.0;
/// From this mean CPU use on, a process is limited by its core.
const PINNED_PERCENT: f64 = 85.0;
/// A process that is blocked for this share of the time is limited by a disk.
const BLOCKED_SHARE: f64 = 0.5;

/// The rule for `starved` and `busy-again`.
#[derive(Default)]
pub struct Starvation {
    window: Option<StarvationSums>,
    starved_since: Option<f64>,
}

/// Sums of readings, for their means.
#[derive(Default)]
struct StarvationSums {
    since: f64,
    readings: f64,
    load_sum: f64,
    /// The jobs and their children.
    processes: BTreeMap<Pid, ProcessSums>,
}

struct ProcessSums {
    pid: Pid,
    /// The job that it is, or is a child of.
    job_pid: Pid,
    title: String,
    cpu_sum: f64,
    blocked_sum: f64,
}

impl Starvation {
    pub fn observe(
        &mut self,
        reading: &GpuReading<'_>,
        jobs: &[GpuJob<'_>],
        cpu_use: &[CpuUse],
    ) -> Option<Event> {
        // No window is opened while all is well, so that the first begins when the idleness does.
        let is_busy = reading.load_percent >= BUSY_PERCENT;
        if is_busy && self.window.is_none() && self.starved_since.is_none() {
            return None;
        }
        let window = self.window.get_or_insert(StarvationSums {
            since: reading.seconds,
            ..StarvationSums::default()
        });
        window.add(reading, jobs, cpu_use);
        if reading.seconds - window.since < WINDOW_SECONDS {
            return None;
        }

        let window = self.window.take()?;
        match self.starved_since {
            Some(since) if window.mean_load() >= BUSY_PERCENT => {
                self.starved_since = None;
                Some(
                    window
                        .describe_recovery(reading, since)
                        .fact_at(window.since),
                )
            }
            None if window.mean_load() < STARVED_PERCENT => {
                let finding = window.describe_starvation(reading, jobs)?;
                self.starved_since = Some(window.since);
                Some(finding.likely_at(window.since))
            }
            _ => None,
        }
    }
}

impl StarvationSums {
    fn add(&mut self, reading: &GpuReading<'_>, jobs: &[GpuJob<'_>], cpu_use: &[CpuUse]) {
        self.readings += 1.0;
        self.load_sum += reading.load_percent;
        for job in jobs {
            // Some servers spin while they wait for requests.
            if job.role == JobRole::ServerWithoutRequests {
                continue;
            }
            for used in cpu_use_of_job(job.identity, cpu_use) {
                let sums = self.processes.entry(used.pid).or_insert(ProcessSums {
                    pid: used.pid,
                    job_pid: job.identity.pid,
                    title: used.title,
                    cpu_sum: 0.0,
                    blocked_sum: 0.0,
                });
                sums.cpu_sum += used.cpu_percent;
                sums.blocked_sum += used.blocked_share;
            }
        }
    }

    fn mean_load(&self) -> f64 {
        self.load_sum / self.readings
    }

    fn mean_cpu(&self, process: &ProcessSums) -> f64 {
        process.cpu_sum / self.readings
    }

    fn blocked_share(&self, process: &ProcessSums) -> f64 {
        process.blocked_sum / self.readings
    }

    fn waits_for_disk(&self, process: &ProcessSums) -> bool {
        self.blocked_share(process) >= BLOCKED_SHARE
    }

    /// A process that waits for a disk, or else the busiest one if it pins a core.
    fn bottleneck(&self) -> Option<&ProcessSums> {
        let processes = || self.processes.values();
        if let Some(blocked) = processes().find(|process| self.waits_for_disk(process)) {
            return Some(blocked);
        }
        processes()
            .max_by(|a, b| self.mean_cpu(a).total_cmp(&self.mean_cpu(b)))
            .filter(|busiest| self.mean_cpu(busiest) >= PINNED_PERCENT)
    }

    fn load_evidence(&self, reading: &GpuReading<'_>) -> String {
        let length = span(reading.seconds - self.since);
        format!("load {:.0}% over {length}", self.mean_load())
    }

    fn describe_recovery(&self, reading: &GpuReading<'_>, starved_since: f64) -> Finding {
        let duration = span(self.since - starved_since);
        let predicate = format!("is busy again, after about {duration}.");
        Finding::about(reading.gpu, Severity::Info, Code::BusyAgain, predicate)
            .showing(self.load_evidence(reading))
    }

    /// `None` if no process explains the idleness.
    fn describe_starvation(
        &self,
        reading: &GpuReading<'_>,
        jobs: &[GpuJob<'_>],
    ) -> Option<Finding> {
        let process = self.bottleneck()?;
        let job = jobs
            .iter()
            .find(|job| job.identity.pid == process.job_pid)?;
        let relation = if process.pid == process.job_pid {
            "its holder"
        } else {
            "its holder's child"
        };
        let (cause, activity) = if self.waits_for_disk(process) {
            (Cause::Storage, "waits for a disk")
        } else {
            (Cause::LoaderCpu, "pins a CPU")
        };
        let predicate = format!(
            "is starved: it idles while {relation} {} (PID {}) {activity}.",
            process.title, process.pid
        );
        let evidence = format!(
            "{}; CPU {:.0}%, blocked {:.0}% of the time; {} holds {}",
            self.load_evidence(reading),
            self.mean_cpu(process),
            self.blocked_share(process) * 100.0,
            job.identity.mention(),
            job.memory
        );
        let finding = Finding::about(reading.gpu, Severity::Warning, Code::Starved, predicate);
        Some(
            finding
                .caused_by(cause)
                .blaming(process.pid)
                .showing(evidence),
        )
    }
}

/// The CPU use of the job and of its children. If `known` lacks the job itself, as it does in the
/// live view, the snapshot's figures stand in.
fn cpu_use_of_job(job: &Identity, known: &[CpuUse]) -> Vec<CpuUse> {
    let mut cpu_use: Vec<CpuUse> = known
        .iter()
        .filter(|used| used.pid == job.pid || used.parent == job.pid)
        .cloned()
        .collect();
    if cpu_use.iter().all(|used| used.pid != job.pid) {
        cpu_use.push(CpuUse {
            pid: job.pid,
            parent: 0,
            title: job.title(),
            cpu_percent: job.cpu_percent.unwrap_or(0.0),
            blocked_share: if job.state == Some('D') { 1.0 } else { 0.0 },
        });
    }
    cpu_use
}
