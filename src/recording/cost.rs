//! What it cost to make a recording.

use super::{Ticks, ticks};

pub const GPU_PROBE: &str = "GPUs and servers";

/// What one source of samples wrote.
#[derive(Default)]
pub struct ProbeCost {
    pub name: String,
    pub hz: f64,
    pub samples: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Cost {
    /// The time that the other figures cover.
    pub seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub probes: Vec<ProbeCost>,
}

impl Cost {
    /// 0 until the recorder has said it.
    pub fn gpu_period(&self) -> Ticks {
        let mut probes = self.probes.iter();
        let probe = probes.find(|probe| probe.name == GPU_PROBE && probe.hz > 0.0);
        probe.map_or(0, |probe| ticks(1.0 / probe.hz))
    }

    pub fn add(&mut self, later: Cost) {
        self.seconds += later.seconds;
        *self.cpu_seconds.get_or_insert(0.0) += later.cpu_seconds.unwrap_or(0.0);
        for probe in later.probes {
            let total = self.probe(&probe.name);
            total.hz = probe.hz;
            total.samples = total.samples.saturating_add(probe.samples);
            total.bytes = total.bytes.saturating_add(probe.bytes);
        }
    }

    /// Adds the probe if it is new.
    pub fn probe(&mut self, name: &str) -> &mut ProbeCost {
        let known = self.probes.iter().position(|probe| probe.name == name);
        let index = known.unwrap_or(self.probes.len());
        if known.is_none() {
            self.probes.push(ProbeCost {
                name: name.into(),
                ..ProbeCost::default()
            });
        }
        &mut self.probes[index]
    }
}
