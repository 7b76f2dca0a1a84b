//! Why a GPU does nothing while a job holds it: the job hangs, or the model runs on
//! the CPU.

mod spill;
mod stall;

use super::Observation;
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::process::Identity;
use crate::units::{Bytes, Pid, ProcessId};
use std::collections::BTreeMap;

/// The rules about one GPU that does nothing.
#[derive(Default)]
pub struct Idleness {
    jobs: BTreeMap<ProcessId, JobRules>,
}

/// What the rules remember about one job.
#[derive(Default)]
struct JobRules {
    stall: stall::Stall,
    spill: spill::Spill,
}

impl Idleness {
    pub(super) fn observe(
        &mut self,
        observation: &Observation<'_>,
        gpu: &Gpu,
        events: &mut Vec<Event>,
    ) {
        let jobs = jobs_on(observation.snapshot, gpu);
        let Some(load_percent) = gpu.load_over_time().filter(|_| !jobs.is_empty()) else {
            *self = Idleness::default();
            return;
        };
        let reading = GpuReading {
            gpu,
            load_percent,
            seconds: observation.seconds,
        };

        let mut earlier = std::mem::take(&mut self.jobs);
        for job in &jobs {
            let mut rules = earlier.remove(&job.identity.id()).unwrap_or_default();
            // A program is expected to use the GPU only just after it has loaded its model. One
            // that was already running at the start may have used it before.
            if observation.is_first && job.role == JobRole::Program {
                rules.spill.stop_watching();
            }
            events.extend(rules.stall.observe(&reading, job));
            events.extend(rules.spill.observe(&reading, job));
            self.jobs.insert(job.identity.id(), rules);
        }
    }
}

/// A process that holds less is not expected to keep its GPU busy.
pub const SMALLEST_JOB: Bytes = Bytes::mib(256);

/// A GPU's load at one time.
pub struct GpuReading<'a> {
    pub gpu: &'a Gpu,
    pub load_percent: f64,
    pub seconds: f64,
}

/// A process that holds enough of the GPU to be expected to use it.
pub struct GpuJob<'a> {
    pub identity: &'a Identity,
    pub memory: Bytes,
    pub role: JobRole,
}

/// Whether a job is expected to use its GPU just now.
#[derive(Clone, Copy, PartialEq)]
pub enum JobRole {
    /// Anything but a model server.
    Program,
    ServerWithRequests,
    ServerWithoutRequests,
    /// A model server that does not say how many requests are running.
    ServerWithUnknownRequests,
}

pub fn jobs_on<'a>(snapshot: &'a Snapshot, gpu: &Gpu) -> Vec<GpuJob<'a>> {
    snapshot
        .parts_on(gpu)
        .filter(|(process, part)| part.size() >= SMALLEST_JOB && !process.identity.is_desktop)
        .map(|(process, part)| GpuJob {
            identity: &process.identity,
            memory: part.size(),
            role: role_of(snapshot, process.identity.pid),
        })
        .collect()
}

fn role_of(snapshot: &Snapshot, pid: Pid) -> JobRole {
    let mut servers = snapshot.servers.iter();
    let Some(server) = servers.find(|server| server.pids.contains(&pid)) else {
        return JobRole::Program;
    };
    match server.load.running {
        Some(0) => JobRole::ServerWithoutRequests,
        Some(_) => JobRole::ServerWithRequests,
        None => JobRole::ServerWithUnknownRequests,
    }
}
