//! How often each probe samples, and how much it has written.

use crate::recording::{Ticks, seconds};
use crate::wire::json_writer::Writer;
use std::time::Duration;

/// A probe has paused if it is silent for this many periods, and for its slack on top.
const PERIODS_BEFORE_PAUSE: u32 = 3;
/// This keeps the rate finite for a probe whose period has not been set.
const SHORTEST_PERIOD_SECONDS: f64 = 1e-3;

/// A source of samples.
#[derive(Clone, Copy)]
pub enum Probe {
    Processes,
    Host,
    Gpus,
}

impl Probe {
    const ALL: [Probe; 3] = [Probe::Processes, Probe::Host, Probe::Gpus];

    fn name(self) -> &'static str {
        match self {
            Probe::Processes => crate::recording::recorded::PROCESS_PROBE,
            Probe::Host => "host",
            Probe::Gpus => crate::recording::recorded::GPU_PROBE,
        }
    }
}

#[derive(Clone, Default)]
struct Pace {
    period: Duration,
    /// A longer silence is a pause.
    timeout: Duration,
    latest_sample: Option<Ticks>,
    /// Since the last cost line, like the bytes.
    samples: u64,
    bytes: usize,
}

/// The rate and the output of each probe.
#[derive(Clone, Default)]
pub struct Paces {
    by_probe: [Pace; Probe::ALL.len()],
}

impl Paces {
    pub fn set_period(&mut self, probe: Probe, period: Duration, slack: Duration) {
        let pace = &mut self.by_probe[probe as usize];
        pace.period = period;
        pace.timeout = period * PERIODS_BEFORE_PAUSE + slack;
    }

    /// Returns the time since the probe's last sample, if there is an earlier one.
    pub fn count_sample(&mut self, probe: Probe, at: Ticks) -> Option<Ticks> {
        let pace = &mut self.by_probe[probe as usize];
        let earlier = pace.latest_sample.replace(at);
        if earlier != Some(at) {
            pace.samples += 1;
        }
        Some(at - earlier?).filter(|&length| length > 0)
    }

    pub fn count_bytes(&mut self, probe: Probe, bytes: usize) {
        self.by_probe[probe as usize].bytes += bytes;
    }

    pub fn has_any_paused(&self, now: Ticks) -> bool {
        self.by_probe.iter().any(|pace| {
            pace.latest_sample
                .is_some_and(|latest| seconds(now - latest) > pace.timeout.as_secs_f64())
        })
    }

    /// After this, no sample reaches back to an earlier one.
    pub fn forget_samples(&mut self) {
        for pace in &mut self.by_probe {
            pace.latest_sample = None;
        }
    }

    /// Writes the `probes` of a cost line.
    pub fn write_costs(&self, out: &mut Writer) {
        out.array_with(|out| {
            for probe in Probe::ALL {
                let pace = &self.by_probe[probe as usize];
                let hz = 1.0 / pace.period.as_secs_f64().max(SHORTEST_PERIOD_SECONDS);
                out.begin_item();
                out.object(&[
                    ("name", &probe.name()),
                    ("hz", &hz),
                    ("samples", &pace.samples),
                    ("bytes", &pace.bytes),
                ]);
            }
        });
    }

    pub fn reset_costs(&mut self) {
        for pace in &mut self.by_probe {
            pace.samples = 0;
            pace.bytes = 0;
        }
    }
}
