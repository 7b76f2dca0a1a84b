//! Why a GPU does nothing while a job holds it: it is starved, the job hangs, or the model runs on
//! the CPU.

mod job;
mod spill;
mod stall;
mod starvation;

use super::Observation;
use crate::snapshot::event::Event;
use crate::snapshot::gpu::Gpu;
use crate::units::ProcessId;
pub(super) use job::SMALLEST_JOB;
use job::{GpuReading, JobRole};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Idleness {
    starvation: starvation::Starvation,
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
        let jobs = job::jobs_on(observation.snapshot, gpu);
        let Some(load_percent) = gpu.load_over_time().filter(|_| !jobs.is_empty()) else {
            *self = Idleness::default();
            return;
        };
        let reading = GpuReading {
            gpu,
            load_percent,
            seconds: observation.seconds,
        };
        events.extend(
            self.starvation
                .observe(&reading, &jobs, observation.cpu_use),
        );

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
