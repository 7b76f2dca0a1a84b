//! A model that holds GPU memory, but seems to run on the CPU.

use super::{GpuJob, GpuReading, JobRole};
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::BUSY_PERCENT;
use crate::units::{Bytes, span};

const MIN_MEMORY: Bytes = Bytes::gib(2);
const WINDOW_SECONDS: f64 = 90.0;
/// Over the window, the GPU's mean load must be under this.
const LOW_LOAD_PERCENT: f64 = 15.0;
/// Over the window, the job's mean CPU use must be at least this. 100 is one core.
const HIGH_CPU_PERCENT: f64 = 150.0;

/// Sums of readings, for their means.
#[derive(Default)]
struct SpillSums {
    since: f64,
    readings: f64,
    load_sum: f64,
    cpu_sum: f64,
}

impl SpillSums {
    fn mean_load(&self) -> f64 {
        self.load_sum / self.readings
    }

    fn mean_cpu(&self) -> f64 {
        self.cpu_sum / self.readings
    }
}

/// The rule for `cpu-spill`, for one job.
#[derive(Default)]
pub struct Spill {
    window: Option<SpillSums>,
    is_done: bool,
}

impl Spill {
    pub fn stop_watching(&mut self) {
        self.is_done = true;
    }

    pub fn observe(&mut self, reading: &GpuReading<'_>, job: &GpuJob<'_>) -> Option<Event> {
        if self.is_done || job.memory < MIN_MEMORY {
            return None;
        }
        let cpu_percent = job.identity.cpu_percent?;
        let window = self.window.get_or_insert(SpillSums {
            since: reading.seconds,
            ..SpillSums::default()
        });
        window.readings += 1.0;
        window.load_sum += reading.load_percent;
        window.cpu_sum += cpu_percent;

        let is_busy = reading.load_percent >= BUSY_PERCENT;
        if !is_busy && reading.seconds - window.since < WINDOW_SECONDS {
            return None;
        }
        let window = self.window.take()?;
        let has_spilled = !is_busy
            && window.mean_load() < LOW_LOAD_PERCENT
            && window.mean_cpu() >= HIGH_CPU_PERCENT;
        // A program is judged once. A server may load another model later, so it stays watched.
        if has_spilled || job.role == JobRole::Program {
            self.stop_watching();
        }
        has_spilled.then(|| describe(reading, job, &window).likely_at(window.since))
    }
}

fn describe(reading: &GpuReading<'_>, job: &GpuJob<'_>, window: &SpillSums) -> Finding {
    let predicate = format!(
        "holds {} for {}, but the CPU seems to run the model.",
        job.memory,
        job.identity.mention()
    );
    let evidence = format!(
        "load {:.0}% and CPU {:.0}% over {}",
        window.mean_load(),
        window.mean_cpu(),
        span(reading.seconds - window.since)
    );
    Finding::about(reading.gpu, Severity::Warning, Code::CpuSpill, predicate)
        .blaming(job.identity.pid)
        .showing(evidence)
}
