//! A job that holds memory while the GPU does nothing for minutes. It probably hangs.

use super::{GpuJob, GpuReading, JobRole};
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::IDLE_PERCENT;
use crate::units::{Bytes, span};

const MIN_MEMORY: Bytes = Bytes::gib(1);
const STALL_SECONDS: f64 = 600.0;

/// The rule for `stalled`, for one job.
#[derive(Default)]
pub struct Stall {
    idle_since: Option<f64>,
    is_reported: bool,
}

impl Stall {
    pub fn observe(&mut self, reading: &GpuReading<'_>, job: &GpuJob<'_>) -> Option<Event> {
        let has_work = matches!(job.role, JobRole::Program | JobRole::ServerWithRequests);
        if reading.load_percent > IDLE_PERCENT || job.memory < MIN_MEMORY || !has_work {
            *self = Stall::default();
            return None;
        }
        let idle_since = *self.idle_since.get_or_insert(reading.seconds);
        let idle_seconds = reading.seconds - idle_since;
        if idle_seconds < STALL_SECONDS || self.is_reported {
            return None;
        }
        self.is_reported = true;
        Some(describe(reading, job, idle_seconds).likely_at(idle_since))
    }
}

fn describe(reading: &GpuReading<'_>, job: &GpuJob<'_>, idle_seconds: f64) -> Finding {
    let guess = if job.role == JobRole::Program {
        "hangs, or was forgotten"
    } else {
        "hangs, with requests running"
    };
    let predicate = format!(
        "has done nothing for {}, while {} holds {}. It probably {guess}.",
        span(idle_seconds),
        job.identity.mention(),
        job.memory
    );
    let mut evidence = format!("load at most {IDLE_PERCENT:.0}% at every reading");
    if let Some(percent) = job.identity.cpu_percent {
        evidence += &format!("; CPU now {percent:.0}%");
    }
    Finding::about(reading.gpu, Severity::Warning, Code::Stalled, predicate)
        .blaming(job.identity.pid)
        .showing(evidence)
}
