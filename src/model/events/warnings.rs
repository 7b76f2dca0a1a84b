//! Turns a snapshot's findings into events, when they begin or get worse.

use super::Observation;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity, Topic};

/// A finding must be absent for this long before it is reported again. Otherwise a figure that
/// hovers at its limit would be reported over and over.
const FORGET_SECONDS: f64 = 60.0;
/// A finding about an error count never goes away, so it is reported again when the count rises,
/// but no more often than this.
const RECOUNT_SECONDS: f64 = 600.0;

struct Reported {
    finding: Finding,
    reported_at: f64,
    last_seen_at: f64,
}

impl Reported {
    fn is_same_problem(&self, finding: &Finding) -> bool {
        // Eviction is one problem of the GPU, whichever process has lost the most.
        let is_same_process = self.finding.pid == finding.pid || finding.code == Code::Evicted;
        self.finding.code == finding.code && self.finding.gpu == finding.gpu && is_same_process
    }

    fn has_got_worse(&self, finding: &Finding, seconds: f64) -> bool {
        let count_has_risen =
            finding.count != self.finding.count && seconds - self.reported_at >= RECOUNT_SECONDS;
        finding.severity > self.finding.severity || count_has_risen
    }
}

/// Remembers which findings have been reported.
#[derive(Default)]
pub struct Warnings {
    reported: Vec<Reported>,
    /// Those that the latest reading has shown to be over, at the time when each was last seen.
    pub cleared: Vec<Event>,
}

impl Warnings {
    pub(super) fn observe(&mut self, observation: &Observation<'_>, events: &mut Vec<Event>) {
        let seconds = observation.seconds;
        for finding in &observation.snapshot.findings {
            if !is_worth_an_event(finding, observation) {
                continue;
            }
            let mut reported = self.reported.iter_mut();
            if let Some(known) = reported.find(|known| known.is_same_problem(finding))
                && !known.has_got_worse(finding, seconds)
            {
                known.last_seen_at = seconds;
                continue;
            }
            self.reported
                .retain(|known| !known.is_same_problem(finding));
            self.reported.push(Reported {
                finding: finding.clone(),
                reported_at: seconds,
                last_seen_at: seconds,
            });
            // Eviction that begins after the first reading has a rule of its own.
            if observation.is_first || finding.code != Code::Evicted {
                events.push(Event {
                    lasts: true,
                    ..finding.clone().fact_at(seconds)
                });
            }
        }
        self.clear_unseen_since(seconds - FORGET_SECONDS);
    }

    pub fn clear_unseen_since(&mut self, seconds: f64) {
        self.cleared.clear();
        self.reported.retain(|known| {
            let is_over = known.last_seen_at < seconds;
            if is_over {
                self.cleared
                    .push(known.finding.clone().fact_at(known.last_seen_at));
            }
            !is_over
        });
    }
}

fn is_worth_an_event(finding: &Finding, observation: &Observation<'_>) -> bool {
    let is_warning = finding.severity >= Severity::Warning;
    match finding.code {
        // These have rules of their own.
        Code::Throttled | Code::EvictionGrowing | Code::GpuLost => false,
        // Recording a machine that has no GPU is no fault.
        Code::NoGpu => false,
        Code::ModelOnCpu => true,
        // A remark on what cannot be seen is made once, at the start.
        code if code.topic() == Topic::Figures => {
            is_warning || (observation.is_first && !observation.snapshot.gpus.is_empty())
        }
        _ => is_warning,
    }
}
