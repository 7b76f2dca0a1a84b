//! Averages and sparklines of a live view, in memory of a fixed size.

use crate::snapshot::Snapshot;
use crate::snapshot::figure::FigureValue;
use crate::snapshot::figures::FIGURES;
use crate::snapshot::gpu::{Gpu, Means, Trends, Utilisation, WINDOWS};
use std::collections::{BTreeMap, VecDeque};

/// Each window is divided into this many buckets, and moves on one bucket at a time.
const BUCKETS: usize = 30;
const SPARKLINE_LENGTH: usize = 120;

/// The readings of one short stretch of time.
#[derive(Clone, Copy, Default)]
struct Bucket {
    /// Which stretch it is, counted from the start of the live view.
    number: u32,
    count: u32,
    sum: f64,
}

/// The readings of one figure in one window. A new bucket overwrites the oldest.
#[derive(Default)]
struct Ring {
    buckets: [Bucket; BUCKETS],
}

impl Ring {
    fn add(&mut self, value: f64, number: u32) {
        let bucket = &mut self.buckets[number as usize % BUCKETS];
        if bucket.number != number {
            *bucket = Bucket {
                number,
                ..Bucket::default()
            };
        }
        bucket.count += 1;
        bucket.sum += value;
    }

    fn mean(&self, newest_number: u32) -> Option<f64> {
        let mut count = 0;
        let mut sum = 0.0;
        for bucket in &self.buckets {
            if newest_number - bucket.number < BUCKETS as u32 {
                count += bucket.count;
                sum += bucket.sum;
            }
        }
        (count > 0).then(|| sum / f64::from(count))
    }
}

/// One figure's readings in each of the [`WINDOWS`].
#[derive(Default)]
struct FigureHistory {
    rings: [Ring; WINDOWS.len()],
}

impl FigureHistory {
    fn add(&mut self, value: f64, seconds: f64) {
        for (window, ring) in self.rings.iter_mut().enumerate() {
            ring.add(value, bucket_number(window, seconds));
        }
    }

    fn mean(&self, window: usize, seconds: f64) -> Option<f64> {
        self.rings[window].mean(bucket_number(window, seconds))
    }

    fn means(&self, seconds: f64) -> Means {
        std::array::from_fn(|window| self.mean(window, seconds))
    }

    /// Whether even the longest window holds no reading.
    fn is_expired(&self, seconds: f64) -> bool {
        self.mean(WINDOWS.len() - 1, seconds).is_none()
    }
}

/// `window` is a position in [`WINDOWS`].
fn bucket_number(window: usize, seconds: f64) -> u32 {
    (seconds / WINDOWS[window].seconds * BUCKETS as f64) as u32
}

#[derive(Default)]
struct DeviceHistory {
    /// By their key among the averages.
    figures: BTreeMap<String, FigureHistory>,
    recent: VecDeque<Utilisation>,
}

impl DeviceHistory {
    fn add(&mut self, gpu: &Gpu, seconds: f64) {
        for (key, value) in values_to_average(gpu) {
            self.figures.entry(key).or_default().add(value, seconds);
        }
        self.figures.retain(|_, figure| !figure.is_expired(seconds));

        if self.recent.len() == SPARKLINE_LENGTH {
            self.recent.pop_front();
        }
        self.recent.push_back(Utilisation {
            load: gpu.load_over_time().map(|percent| percent as f32 / 100.0),
            memory: gpu.memory.used_share().map(|share| share as f32),
        });
    }

    fn trends(&self, seconds: f64) -> Trends {
        let averages = self
            .figures
            .iter()
            .map(|(key, figure)| (key.clone(), figure.means(seconds)))
            .collect();
        Trends {
            averages,
            recent: self.recent.clone(),
        }
    }
}

/// What the readings of a live view add up to.
#[derive(Default)]
pub struct History {
    /// By address.
    devices: BTreeMap<String, DeviceHistory>,
}

impl History {
    /// Adds a snapshot taken `seconds` after the first, and gives it its trends.
    pub fn apply(&mut self, snapshot: &mut Snapshot, seconds: f64) {
        let mut earlier = std::mem::take(&mut self.devices);
        for gpu in &mut snapshot.gpus {
            let mut history = earlier.remove(&gpu.address).unwrap_or_default();
            history.add(gpu, seconds);
            gpu.trends = history.trends(seconds);
            self.devices.insert(gpu.address.clone(), history);
        }
        snapshot.averaged_seconds = seconds;
        // The first frame has no rates yet. It gets their columns anyway, or the layout would jump
        // at the second frame.
        snapshot.has_rates = true;
    }
}

/// The current value of everything that is averaged, under its JSON key.
fn values_to_average(gpu: &Gpu) -> Vec<(String, f64)> {
    let mut values = Vec::new();
    for figure in FIGURES {
        let Some(key) = figure.average_key else {
            continue;
        };
        let value = (figure.get)(gpu);
        if let FigureValue::Labelled(numbers) = &value {
            for item in numbers {
                values.push((format!("{key}{}", item.label), item.number));
            }
        } else if let Some(number) = value.number() {
            values.push((key.into(), number));
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_window_forgets_what_is_older_than_it() {
        let mut history = History::default();
        let mut snapshot = Snapshot::default();
        snapshot.gpus.push(Gpu::default());
        for second in 0..1800 {
            snapshot.gpus[0].sensors.busy_percent = Some(if second >= 1740 { 90 } else { 0 });
            history.apply(&mut snapshot, f64::from(second));
        }
        assert_eq!(
            snapshot.gpus[0].trends.averages["busy"],
            [Some(90.0), Some(18.0), Some(6.0)]
        );
        assert_eq!(snapshot.gpus[0].trends.recent.len(), SPARKLINE_LENGTH);
    }
}
