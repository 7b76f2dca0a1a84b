//! Memory that the driver moves out of VRAM.

use super::Observation;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::Gpu;
use crate::units::{Bytes, Pid};
use std::collections::BTreeMap;

const NOTICEABLE: Bytes = Bytes::mib(64);
/// Events are at least this far apart. Growth that has not been reported is forgotten once there
/// has been no more for this long.
const PAUSE_SECONDS: f64 = 30.0;

/// The rule for eviction that begins or grows.
#[derive(Default)]
pub struct Eviction {
    /// What was evicted from each process since the last event.
    unreported: BTreeMap<Pid, Bytes>,
    grew_at: f64,
    reported_at: Option<f64>,
}

impl Eviction {
    pub(super) fn observe(&mut self, observation: &Observation<'_>, gpu: &Gpu) -> Option<Event> {
        let seconds = observation.seconds;
        let finding = if gpu.integrated {
            None
        } else {
            self.add_growth(observation, gpu);
            self.finding_if_due(observation, gpu)
        };
        if finding.is_some() {
            self.reported_at = Some(seconds);
        }
        if finding.is_some() || seconds - self.grew_at >= PAUSE_SECONDS {
            self.unreported.clear();
        }
        finding.map(|finding| finding.fact_at(seconds))
    }

    fn add_growth(&mut self, observation: &Observation<'_>, gpu: &Gpu) {
        for (process, part) in observation.snapshot.parts_on(gpu) {
            let growth = part.evicted_growth();
            if growth > Bytes::ZERO {
                *self.unreported.entry(process.identity.pid).or_default() += growth;
                self.grew_at = observation.seconds;
            }
        }
    }

    fn finding_if_due(&self, observation: &Observation<'_>, gpu: &Gpu) -> Option<Finding> {
        let grown: Bytes = self.unreported.values().copied().sum();
        let is_too_soon = self
            .reported_at
            .is_some_and(|then| observation.seconds - then < PAUSE_SECONDS);
        if grown < NOTICEABLE || is_too_soon {
            return None;
        }
        let parts = || observation.snapshot.parts_on(gpu);
        let (worst, _) =
            parts().max_by_key(|(process, _)| self.unreported.get(&process.identity.pid))?;
        let predicate = format!(
            "evicted {grown} to slower memory, most of it from {}.",
            worst.identity.mention()
        );
        let evicted: Bytes = parts().filter_map(|(_, part)| part.evicted()).sum();
        let mut evidence = format!("{evicted} evicted in all");
        if let Some(free) = gpu.memory.free {
            evidence += &format!(", {free} free");
        }
        let finding = Finding::about(gpu, Severity::Warning, Code::EvictionGrowing, predicate);
        Some(finding.blaming(worst.identity.pid).showing(evidence))
    }
}
