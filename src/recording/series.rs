//! One line of a panel: a step function of time, with exact totals however it is thinned.

use super::{Ticks, seconds};
use crate::snapshot::panel::Metric;
use std::cell::Cell;

/// Thinning leaves the highest, the lowest and the last point of a group.
const POINTS_KEPT: usize = 3;

/// The value holds until the next point. NaN is a gap.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub at: Ticks,
    pub value: f64,
}

impl Point {
    /// `None` in a gap.
    pub fn known_value(self) -> Option<f64> {
        (!self.value.is_nan()).then_some(self.value)
    }
}

/// Sums over the steps of a series.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// Value times seconds.
    pub integral: f64,
    pub known_seconds: f64,
    pub peak: Option<Point>,
}

impl Totals {
    fn add(&mut self, step: Point, until: Ticks) {
        if step.value.is_nan() || until <= step.at {
            return;
        }
        let length = seconds(until - step.at);
        self.integral += step.value * length;
        self.known_seconds += length;
        if self.peak.is_none_or(|peak| peak.value < step.value) {
            self.peak = Some(step);
        }
    }

    pub fn mean(&self) -> f64 {
        self.integral / self.known_seconds
    }
}

/// One figure of one GPU, process or disk over time.
#[derive(Default)]
pub struct Series {
    /// A position in the run's panels.
    pub panel: usize,
    /// A position in the run's processes.
    pub process: Option<usize>,
    /// The address of its GPU, if the recording gives one.
    pub gpu: Option<String>,
    pub is_of_gpu: bool,
    /// What it belongs to, unless that is a process: `GPU 0`, `nvme0n1`.
    pub label: String,
    /// Tells apart the series of one owner in one panel: `read`, `write`.
    pub variant: String,
    pub ceiling: Option<f64>,
    /// Its latest value.
    pub last: Option<Point>,
    /// Empty unless `keeps_points` is set.
    pub points: Vec<Point>,
    pub keeps_points: bool,
    /// Tells it from the series that had its place in the run before. 0 for a place that is free.
    pub serial: u32,

    /// The first point that [`Series::absorb`] has changed, until whoever follows the run takes it.
    pub rewritten_from: Cell<Option<usize>>,
    /// The totals of all steps but the last, whose length is not known yet.
    closed: Totals,
}

impl Series {
    pub fn new(panel: usize, process: Option<usize>, label: String, variant: String) -> Series {
        Series {
            panel,
            process,
            label,
            variant,
            ..Series::default()
        }
    }

    /// Returns whether the value has changed. Time never runs backwards: a point that is no later
    /// than the last one replaces its value.
    pub fn push(&mut self, mut point: Point) -> bool {
        if self.last.and_then(Point::known_value) == point.known_value() {
            return false;
        }
        match self.last {
            Some(last) if point.at <= last.at => {
                point.at = last.at;
                self.points.pop();
            }
            Some(last) => self.closed.add(last, point.at),
            // Most series are of brief processes, and never get more.
            None if self.keeps_points => self.points.reserve_exact(2),
            None => {}
        }
        self.last = Some(point);
        if self.keeps_points {
            self.points.push(point);
        }
        true
    }

    /// Adds the values of a series that has ended. The peak stays that of a single series.
    pub fn absorb(&mut self, other: &Series) {
        self.ceiling = self.ceiling.or(other.ceiling);
        self.closed.integral += other.closed.integral;
        self.closed.known_seconds += other.closed.known_seconds;
        if other.closed.peak.map(|peak| peak.value) > self.closed.peak.map(|peak| peak.value) {
            self.closed.peak = other.closed.peak;
        }
        let Some(first) = other.points.first() else {
            return;
        };
        // It nearly always belongs at the very end.
        let later = self
            .points
            .iter()
            .rev()
            .take_while(|point| point.at >= first.at)
            .count();
        let from = self.points.len() - later;
        self.rewritten_from.set(Some(
            self.rewritten_from
                .get()
                .map_or(from, |earlier| earlier.min(from)),
        ));
        let tail = self.points.split_off(from);
        self.append_sum(&tail, &other.points);
    }

    fn append_sum<'a>(&mut self, mut own: &'a [Point], mut others: &'a [Point]) {
        let mut own_value = self.points.last().map_or(f64::NAN, |point| point.value);
        let mut other_value = f64::NAN;
        let next_time = |points: &[Point]| points.first().map_or(Ticks::MAX, |point| point.at);
        while !own.is_empty() || !others.is_empty() {
            let at = next_time(own).min(next_time(others));
            for (points, value) in [(&mut own, &mut own_value), (&mut others, &mut other_value)] {
                if next_time(points) == at {
                    *value = points[0].value;
                    *points = &points[1..];
                }
            }
            // A gap in only one of them adds nothing.
            let sum = own_value + other_value;
            let value = if sum.is_nan() {
                own_value.max(other_value)
            } else {
                sum
            };
            if self
                .points
                .last()
                .is_none_or(|last| last.value.to_bits() != value.to_bits())
            {
                self.points.push(Point { at, value });
            }
        }
    }

    /// `None` for one that this release does not know.
    pub fn metric(&self) -> Option<Metric> {
        Metric::ALL.get(self.panel).copied()
    }

    /// Whether it serves only the accounts, and is never shown.
    pub fn is_hidden(&self) -> bool {
        self.metric().is_some_and(Metric::is_hidden)
    }

    /// The last point, if its value still holds.
    pub fn open_point(&self) -> Option<Point> {
        self.last.filter(|point| !point.value.is_nan())
    }

    /// The last step counts up to `end`.
    pub fn totals(&self, end: Ticks) -> Totals {
        let mut totals = self.closed;
        if let Some(last) = self.last {
            totals.add(last, end);
        }
        totals
    }

    /// Reduces each group of points to three at most. A group ends at a gap, or with its bucket of
    /// time. What remains is the highest and the lowest value, timed so that the integral stays
    /// the same, and the last point.
    pub fn thin(&mut self, bucket: Ticks) {
        let points = &mut self.points;
        let mut read = 0;
        let mut kept = 0;
        while read < points.len() {
            let bucket_end = (points[read].at.div_euclid(bucket) + 1) * bucket;
            let count = points[read..]
                .iter()
                .take_while(|point| point.at < bucket_end && !point.value.is_nan())
                .count();
            let group_end = read + count.max(1);
            if count > POINTS_KEPT {
                summarise(&mut points[read..group_end]);
            }
            let survivors = read.max(group_end.saturating_sub(POINTS_KEPT))..group_end;
            points.copy_within(survivors.clone(), kept);
            kept += survivors.len();
            read = group_end;
        }
        points.truncate(kept);
        points.shrink_to_fit();
    }
}

/// Overwrites the two points before the group's last with two steps that stand for all steps up
/// to the last. They have the extreme values, in their original order, and the same area.
fn summarise(group: &mut [Point]) {
    let last = group.len() - 1;
    let start = group[0];
    let length = group[last].at - start.at;

    let mut low = start;
    let mut high = start;
    let mut area = 0.0;
    for pair in group.windows(2) {
        let step = pair[0];
        let next = pair[1];
        area += step.value * (next.at - step.at) as f64;
        if step.value < low.value {
            low = step;
        }
        if step.value > high.value {
            high = step;
        }
    }

    let is_rising = low.at < high.at;
    let first_value = if is_rising { low.value } else { high.value };
    let second_value = if is_rising { high.value } else { low.value };
    let first_length = (area - second_value * length as f64) / (first_value - second_value);
    let first_length = (first_length.round() as Ticks).clamp(1, length - 1);
    group[last - 2] = Point {
        at: start.at,
        value: first_value,
    };
    group[last - 1] = Point {
        at: start.at + first_length,
        value: second_value,
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::Random;

    fn with_points() -> Series {
        Series {
            keeps_points: true,
            ..Series::default()
        }
    }

    #[test]
    fn absorbing_adds_overlapping_steps() {
        let step = |start, end, value| {
            let mut series = with_points();
            series.push(Point { at: start, value });
            series.push(Point {
                at: end,
                value: f64::NAN,
            });
            series
        };
        let mut sum = with_points();
        for other in [step(10, 30, 1.0), step(50, 60, 4.0), step(20, 55, 2.0)] {
            sum.absorb(&other);
        }
        let points = Vec::from_iter(
            sum.points
                .iter()
                .map(|point| format!("{} {}", point.at, point.value)),
        );
        assert_eq!(points, ["10 1", "20 3", "30 2", "50 6", "55 4", "60 NaN"]);
        assert!((sum.totals(100).integral - seconds(130)).abs() < 1e-12);
        assert_eq!(sum.totals(100).peak.unwrap().value, 4.0);
    }

    #[test]
    fn thinning_keeps_extremes_gaps_and_the_integral() {
        for seed in 0..50 {
            let mut random = Random(seed);
            let mut series = with_points();
            for step in 0..5000 {
                let value = match step {
                    1234 => 1e4,
                    2345 => 1.0,
                    3000 => f64::NAN,
                    _ => 100.0 + random.below(50) as f64,
                };
                series.push(Point {
                    at: step * 1000,
                    value,
                });
            }
            let exact = series.totals(5_000_000);
            series.thin(64_000);
            series.thin(256_000);
            assert!(series.points.len() < 70);
            assert!(series.points.windows(2).all(|pair| pair[0].at < pair[1].at));
            let mut again = with_points();
            for &point in &series.points {
                again.push(point);
            }
            let thinned = again.totals(5_000_000);
            assert!((thinned.integral / exact.integral - 1.0).abs() < 1e-4);
            assert!((thinned.known_seconds - 499.9).abs() < 1e-6);
            assert_eq!(thinned.peak.unwrap().value, 1e4);
            assert!(series.points.iter().any(|point| point.value == 1.0));
        }
    }
}
