//! The verdicts on jobs: one series for each verdict and cause, which is 1 while it holds.

use crate::recording::writer::{Key, RecordingWriter, Track};
use crate::snapshot::Snapshot;
use crate::snapshot::panel::Metric;
use crate::snapshot::progress::JobProgress;

/// The label of the series of the recorded command, or of the processes that were named.
const OWN_LABEL: &str = "recorded job";

struct VerdictSeries {
    /// The GPU's address. `None` for the recorded job.
    gpu: Option<String>,
    label: String,
    state: String,
    track: Track,
}

/// Writes the worst verdict on each GPU, and that on the recorded job.
#[derive(Default)]
pub struct VerdictProbe {
    series: Vec<VerdictSeries>,
}

impl VerdictProbe {
    /// Adds to a sample that was begun.
    pub fn record(&mut self, writer: &mut RecordingWriter, snapshot: &Snapshot) {
        let worst = |gpu: Option<&str>| {
            let is_its = |job: &&JobProgress| match gpu {
                Some(address) => {
                    !job.spans_jobs && job.gpus.iter().any(|gpu| gpu.address == address)
                }
                None => job.is_asked_for,
            };
            snapshot
                .jobs
                .iter()
                .filter(is_its)
                .max_by_key(|job| job.verdict)
                .map(JobProgress::state)
        };
        for gpu in snapshot.accelerators().map(Some).chain([None]) {
            let address = gpu.map(|gpu| gpu.address.as_str());
            if let Some(state) = worst(address)
                && !self
                    .series
                    .iter()
                    .any(|series| series.gpu.as_deref() == address && series.state == state)
            {
                let label = gpu.map_or(OWN_LABEL.into(), |gpu| gpu.label());
                self.series.push(VerdictSeries {
                    gpu: address.map(String::from),
                    label,
                    state,
                    track: Track::zero_so_far(),
                });
            }
        }
        for series in &mut self.series {
            let gpu = series.gpu.as_deref();
            let holds = worst(gpu).as_ref() == Some(&series.state);
            let key = Key {
                gpu,
                ..Key::new(Metric::Progress, &series.label, &series.state)
            };
            writer.set(&mut series.track, key, Some(f64::from(holds)));
        }
    }
}
