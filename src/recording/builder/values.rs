//! Hands each new value of a series to its consumers.

use super::RunBuilder;
use crate::recording::accounts::Change;
use crate::recording::{Point, Ticks};

impl RunBuilder<'_> {
    /// Gives a series a value from `at` on; NaN begins a gap. A value from before the window moves
    /// to the window's start, because it may still hold there.
    pub fn push(&mut self, position: usize, at: Ticks, value: f64) {
        let window = self.run.window;
        if window.until.is_some_and(|until| at >= until) {
            return;
        }
        let mut point = Point { at, value };
        if let Some(since) = window.since.filter(|&since| at <= since) {
            self.run.accounts.note_value_before_window(position, point);
            point.at = since;
        } else if let Some(feed) = &mut self.feed {
            feed.enter_window(&self.run);
        }
        self.account_for(position, point);
        let series = &mut self.run.series[position];
        let points_before = series.points.len();
        let has_changed = series.push(point);
        self.points.count += series.points.len() - points_before;
        if has_changed && let Some(feed) = &mut self.feed {
            feed.hand_over_last(&self.run, position);
        }
        self.points.enforce(&mut self.run);
    }

    /// Begins a gap. The last value is made to last at least one tick, or a spike in the last
    /// sample would be lost. The exception is a value that was moved to the start of the window.
    pub fn close(&mut self, position: usize, mut at: Ticks) {
        if let Some(last) = self.run.series[position].last
            && Some(last.at) != self.run.window.since
        {
            at = at.max(last.at + 1);
        }
        self.push(position, at, f64::NAN);
    }

    /// Call this when more has become known about a process that has values already.
    pub(super) fn account_again_for(&mut self, process: usize, at: Ticks) {
        let start = self.run.span().start;
        let at = at.min(self.run.window.until.unwrap_or(at)).max(start);
        for number in 0..self.run.processes[process].series.len() {
            let position = self.run.processes[process].series[number];
            if let Some(last) = self.run.series[position].open_point() {
                self.account_for(
                    position,
                    Point {
                        at: at.max(last.at),
                        ..last
                    },
                );
            }
        }
    }

    fn account_for(&mut self, series: usize, point: Point) {
        let process = self.run.series[series].process;
        self.points.count += self.run.accounts.observe(Change {
            series,
            process,
            is_recorded: process.is_some_and(|process| self.run.processes[process].is_recorded),
            at: point.at,
            value: point.known_value(),
        });
    }
}
