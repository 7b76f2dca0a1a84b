//! Throttling, which the driver reports itself.

use super::Observation;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::Gpu;
use crate::snapshot::sensors::Throttle;
use crate::units::span;

/// An episode ends after this long without throttling. A card at its power limit flickers in and
/// out of it, and that should be one episode.
const CALM_SECONDS: f64 = 5.0;
/// The clock has recovered when it is back at this share of what it was before.
const RECOVERED_SHARE: f64 = 0.9;

/// The rule for `throttled` and `throttle-ended`.
#[derive(Default)]
pub struct ThrottleDetector {
    /// The reasons that were reported in this episode. Empty between episodes.
    reasons: Vec<Throttle>,
    began_at: f64,
    clock_before_mhz: Option<f64>,
    lowest_clock_mhz: Option<f64>,
    /// The end of the episode. It is held back, and dropped if the card throttles again soon.
    ending: Option<Event>,
}

impl ThrottleDetector {
    pub(super) fn observe(&mut self, observation: &Observation<'_>, gpu: &Gpu) -> Option<Event> {
        let reasons = match gpu.sensors.throttle.as_deref() {
            Some(reasons) => reasons,
            None if gpu.asleep => &[],
            None => return None,
        };
        if !reasons.is_empty() {
            self.observe_throttled(gpu, reasons, observation.seconds)
        } else if !self.reasons.is_empty() {
            self.observe_calm(gpu, observation.seconds)
        } else {
            self.clock_before_mhz = gpu.sensors.clock_mhz;
            None
        }
    }

    /// Returns an event if one of the reasons is new in this episode.
    fn observe_throttled(
        &mut self,
        gpu: &Gpu,
        reasons: &[Throttle],
        seconds: f64,
    ) -> Option<Event> {
        if self.reasons.is_empty() {
            self.began_at = seconds;
        }
        self.ending = None;
        if let Some(clock) = gpu.sensors.clock_mhz {
            let lowest = self.lowest_clock_mhz.unwrap_or(clock);
            self.lowest_clock_mhz = Some(lowest.min(clock));
        }

        let mut new_reasons = reasons.to_vec();
        new_reasons.retain(|reason| !self.reasons.contains(reason));
        let severity = new_reasons.iter().copied().map(severity_of).max()?;
        self.reasons.append(&mut new_reasons);
        Some(self.describe_start(gpu, severity).fact_at(seconds))
    }

    /// The card is not throttled, but its episode is still open.
    fn observe_calm(&mut self, gpu: &Gpu, seconds: f64) -> Option<Event> {
        let ended_at = self
            .ending
            .as_ref()
            .map_or(seconds, |ending| ending.seconds);
        self.ending = Some(self.describe_end(gpu, ended_at).fact_at(ended_at));
        if seconds - ended_at >= CALM_SECONDS {
            self.finish()
        } else {
            None
        }
    }

    fn describe_start(&self, gpu: &Gpu, severity: Severity) -> Finding {
        let clock = megahertz(gpu.sensors.clock_mhz);
        let before = megahertz(self.clock_before_mhz);
        let mut evidence = format!("clock {clock}, before that {before}");
        if let Some(sensor) = gpu.hottest() {
            evidence += &format!("; {} {:.0} C", sensor.name(), sensor.celsius);
        }
        if let Some(watts) = gpu.sensors.power.watts() {
            evidence += &format!("; {watts:.0} W");
        }
        let reasons = gpu.throttle_reasons().unwrap_or_default();
        let predicate = format!("is throttled ({reasons}).");
        let mut reasons = gpu.sensors.throttle.iter().flatten();
        let gravest = reasons.rfind(|reason| reason.is_fault());
        Finding {
            next_step: gravest.map(|reason| reason.next_step().into()),
            ..Finding::about(gpu, severity, Code::Throttled, predicate).showing(evidence)
        }
    }

    fn describe_end(&self, gpu: &Gpu, ended_at: f64) -> Finding {
        let clock = gpu.sensors.clock_mhz;
        let has_recovered = clock
            .zip(self.clock_before_mhz)
            .is_some_and(|(now, before)| now >= before * RECOVERED_SHARE);
        let outcome = if has_recovered {
            ", and its clock has recovered"
        } else {
            ""
        };
        let duration = span(ended_at - self.began_at);
        let predicate = format!("stopped throttling after {duration}{outcome}.");
        let evidence = format!(
            "clock {} before, {} at the lowest, {} after",
            megahertz(self.clock_before_mhz),
            megahertz(self.lowest_clock_mhz),
            megahertz(clock)
        );
        Finding::about(gpu, Severity::Info, Code::ThrottleEnded, predicate).showing(evidence)
    }

    /// Closes the episode, and returns its end if that was being held back.
    pub(super) fn finish(&mut self) -> Option<Event> {
        std::mem::take(self).ending
    }
}

fn severity_of(reason: Throttle) -> Severity {
    match reason {
        Throttle::Hardware => Severity::Critical,
        Throttle::Thermal => Severity::Warning,
        Throttle::Power | Throttle::Current | Throttle::Other => Severity::Info,
    }
}

fn megahertz(clock: Option<f64>) -> String {
    clock.map_or("unknown".into(), |clock| format!("{clock:.0} MHz"))
}
