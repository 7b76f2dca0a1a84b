//! New values of a run's series, and their thinning.

use super::Run;
use crate::recording::accounts::{Change, Role};
use crate::recording::{Point, Series, Ticks};
use crate::snapshot::panel::Metric;

/// A run with more points is thinned. Each takes 16 bytes, and a browser still opens a page of
/// this many at once.
const MOST_POINTS: usize = 3_200_000;
/// Once detail is lost anyway, a smaller page matters more.
const MOST_THINNED_POINTS: usize = 2_000_000;
/// Thinning goes well below the limit, so that it is not needed again soon.
const POINTS_AFTER_THINNING: usize = MOST_THINNED_POINTS * 2 / 3;
const NARROWEST_BUCKET: Ticks = 400;
/// With fewer buckets than a screen has pixels, the thinning would be visible.
const FEWEST_BUCKETS: Ticks = 500;

/// Is given each value as it is read, so that an export need not hold a long run in memory. Returns
/// false if it wants no more.
pub type Sink = Box<dyn FnMut(&Run, &Series, Point) -> bool>;

impl Run {
    /// A point before the window moves to its start, because its value may still hold there.
    // Slices are indexed here because a `Vec`'s index is a call in a build for size.
    pub fn push(&mut self, position: usize, at: Ticks, value: f64) {
        if self.window.until.is_some_and(|until| at >= until) {
            return;
        }
        let shown_at = at.max(self.window.since.unwrap_or(at));
        let role = self.series.as_slice()[position].role;
        if let Role::Load { gpu } = role
            && self.window.since.is_some_and(|since| at <= since)
        {
            self.accounts.note_earlier_load(gpu, at, value);
        }
        if !matches!(role, Role::None) && !self.accounts.observe_unheld(role, shown_at, value) {
            self.account_for(position, shown_at, value);
        }
        let point = Point {
            at: shown_at,
            value,
        };
        if self.sink.is_some() {
            return self.export(position, point);
        }
        let series = &mut self.series.as_mut_slice()[position];
        if series.is_hidden() {
            self.point_count -= series.points.len();
            series.points.clear();
        }
        self.point_count += series.push(point);
        let most_points = self.thinned_to.map_or(MOST_POINTS, |_| MOST_THINNED_POINTS);
        if self.point_count > most_points + self.extra_points_allowed {
            self.thin(POINTS_AFTER_THINNING);
        }
    }

    /// Begins a gap. The last value is made to last at least one tick, or a spike in the last
    /// sample would be lost. The exception is a value that was moved to the start of the window.
    pub fn close(&mut self, series: usize, mut at: Ticks) {
        if let Some(last) = self.series[series].points.last()
            && Some(last.at) != self.window.since
        {
            at = at.max(last.at + 1);
        }
        self.push(series, at, f64::NAN);
    }

    fn account_for(&mut self, position: usize, at: Ticks, value: f64) {
        if self.sink.is_some() {
            return;
        }
        let series = &mut self.series[position];
        self.point_count += self.accounts.observe(Change {
            position,
            process: series.process.map(|process| &self.processes[process]),
            series,
            at,
            value: Some(value).filter(|value| !value.is_nan()),
        });
    }

    /// Call this when more has become known about a process that has values already.
    pub fn account_again_for(&mut self, process: usize, at: Ticks) {
        let at = at.clamp(
            self.span().start,
            self.window
                .until
                .unwrap_or(Ticks::MAX)
                .max(self.span().start),
        );
        for number in 0..self.processes[process].series.len() {
            let position = self.processes[process].series[number];
            if let Some(last) = self.series[position]
                .points
                .last()
                .filter(|last| !last.value.is_nan())
            {
                self.account_for(position, at.max(last.at), last.value);
            }
        }
    }

    /// Tells the accounts what a series means to them, now that it has been declared.
    /// `knows_holders` says that this part of the recording has series for the holders of each GPU.
    pub fn assign_role(&mut self, position: usize, knows_holders: bool) {
        let series = &self.series[position];
        let Some(&metric) = Metric::ALL.get(series.panel) else {
            return;
        };
        let is_main = series.variant.is_empty();
        let role = match metric {
            Metric::ProcessRss if is_main && self.has_own_processes() => Role::Rss,
            Metric::ProcessGpuMemory if is_main || series.variant == "allocated" => {
                Role::ProcessMemory {
                    stands_for_holder: !knows_holders,
                }
            }
            _ if !series.is_of_a_gpu() => return,
            _ if !self.selection.has_gpu(&series.label, series.gpu.as_deref()) => return,
            _ => {
                let gpu = self
                    .accounts
                    .find_or_add_gpu(&series.label, series.gpu.as_deref());
                self.accounts.lacks_holders |= !knows_holders;
                match metric {
                    Metric::GpuLoad if is_main => Role::Load { gpu },
                    Metric::GpuPower if is_main => Role::Power { gpu },
                    Metric::GpuAsleep => Role::Asleep { gpu },
                    Metric::HolderMemory => Role::HolderMemory { gpu },
                    Metric::HolderLoad => Role::HolderLoad { gpu },
                    _ => return,
                }
            }
        };
        self.series[position].role = role;
        if let (Role::HolderMemory { .. }, Some(process)) = (role, self.series[position].process) {
            self.export_withheld_values(process);
        }
    }

    /// Under `--gpu`, a process is exported only once it is known to hold that GPU.
    fn export_withheld_values(&mut self, process: usize) {
        if self.sink.is_none() || !self.has_exported_start {
            return;
        }
        for position in self.processes[process].series.clone() {
            let series = &self.series[position];
            if series.is_open() && !series.is_exported {
                self.hand_over(position, series.points[0]);
            }
        }
    }

    /// A series keeps only its last point.
    fn export(&mut self, position: usize, point: Point) {
        let is_before_window = Some(point.at) == self.window.since;
        if !is_before_window {
            self.export_values_at_start();
        }
        let points = &mut self.series[position].points;
        let last = points.pop();
        let is_same = |value: f64| value == point.value || (value.is_nan() && point.value.is_nan());
        let is_new = !is_same(last.map_or(f64::NAN, |last| last.value));
        // Time never runs backwards.
        let point = Point {
            at: last.map_or(point.at, |last| last.at.max(point.at)),
            ..point
        };
        points.extend(if is_new { Some(point) } else { last });
        self.point_count += usize::from(is_new && last.is_none());
        if is_new && (!is_before_window || self.has_exported_start) {
            self.hand_over(position, point);
        }
    }

    /// Until time has passed the start of the window, a later value may still replace these.
    fn export_values_at_start(&mut self) {
        if !std::mem::replace(&mut self.has_exported_start, true) {
            for position in 0..self.series.len() {
                if self.series[position].is_open() {
                    self.hand_over(position, self.series[position].points[0]);
                }
            }
        }
    }

    /// Ends the series that the end of the window has cut off.
    pub fn finish_export(&mut self) {
        if self.sink.is_none() {
            return;
        }
        self.export_values_at_start();
        for position in 0..self.series.len() {
            self.end_export_of(position);
        }
    }

    pub(super) fn end_export_of(&mut self, position: usize) {
        if self.sink.is_some() && self.series[position].is_open() {
            self.export(
                position,
                Point {
                    at: self.span().end,
                    value: f64::NAN,
                },
            );
        }
    }

    fn hand_over(&mut self, position: usize, point: Point) {
        let Some(mut sink) = self.sink.take() else {
            return;
        };
        let series = &self.series[position];
        if self.shows_series(series) && !self.is_abandoned {
            self.is_abandoned = !sink(self, series, point);
            self.has_exported = true;
            self.series[position].is_exported = true;
        }
        self.sink = Some(sink);
    }

    /// Thins the latest points as much as the earlier ones.
    pub fn even_out(&mut self) {
        if self.thinned_to.is_some() {
            self.thin(usize::MAX);
        }
    }

    fn thin(&mut self, most_points: usize) {
        let widest_bucket = self.span().length() / FEWEST_BUCKETS;
        let mut bucket = self.thinned_to.unwrap_or(NARROWEST_BUCKET);
        loop {
            self.point_count = 0;
            for series in self.series.iter_mut().chain(self.accounts.together.each()) {
                series.thin(bucket);
                self.point_count += series.points.len();
            }
            if self.point_count <= most_points || bucket > widest_bucket {
                break;
            }
            bucket *= 2;
        }
        self.extra_points_allowed = self.point_count.saturating_sub(most_points) * 2;
        self.thinned_to = Some(bucket);
        self.generation += 1;
    }
}
