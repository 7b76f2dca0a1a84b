//! Gives the values of a run to whoever cannot wait for its end, such as an export.

use super::registry::SeriesHandle;
use crate::recording::run::{RecordedProcess, Run};
use crate::recording::{Point, Series};

/// Sees a run as it is read, and so needs no memory for what has passed.
pub trait Listener {
    /// A chosen series has a new value within the window. The points of one series come in order
    /// of time, and its last is a gap.
    fn point(&mut self, _run: &Run, _series: &Series, _point: Point) {}

    /// A process that has ended is about to become part of a sum. It will not be in the run.
    fn before_folding(&mut self, _run: &Run, _process: &RecordedProcess) {}

    /// Reading stops once this is false.
    fn wants_more(&self) -> bool {
        true
    }
}

/// Decides what a listener gets, and when.
pub struct Feed<'a> {
    pub listener: &'a mut dyn Listener,
    /// Until time has passed the window's start, a later value may still replace those there.
    is_in_window: bool,
    /// By the position of a series, the one there whose present value the listener has.
    delivered: Vec<Option<SeriesHandle>>,
}

impl<'a> Feed<'a> {
    pub fn new(listener: &'a mut dyn Listener) -> Feed<'a> {
        Feed {
            listener,
            is_in_window: false,
            delivered: Vec::new(),
        }
    }

    pub fn is_abandoned(&self) -> bool {
        !self.listener.wants_more()
    }

    /// Hands over the values that hold at the window's start, once.
    pub fn enter_window(&mut self, run: &Run) {
        if !std::mem::replace(&mut self.is_in_window, true) {
            for position in 0..run.series.len() {
                self.hand_over_open(run, position);
            }
        }
    }

    pub fn hand_over_last(&mut self, run: &Run, position: usize) {
        if let Some(point) = run.series[position].last {
            self.hand_over(run, position, point);
        }
    }

    /// Under `--gpu`, a process is chosen only once it is known to hold that GPU.
    pub fn catch_up_with(&mut self, run: &Run, process: usize) {
        for &position in &run.processes[process].series {
            if self.delivered.get(position) != Some(&Some(SeriesHandle::of(run, position))) {
                self.hand_over_open(run, position);
            }
        }
    }

    /// Ends a series whose own end lies after the window.
    pub fn cut_off(&mut self, run: &Run, position: usize) {
        if let Some(last) = run.series[position].open_point() {
            self.enter_window(run);
            self.hand_over(
                run,
                position,
                Point {
                    at: run.span().end.max(last.at),
                    value: f64::NAN,
                },
            );
        }
    }

    pub fn finish(&mut self, run: &Run) {
        for position in 0..run.series.len() {
            self.cut_off(run, position);
        }
    }

    fn hand_over_open(&mut self, run: &Run, position: usize) {
        if let Some(point) = run.series[position].open_point() {
            self.hand_over(run, position, point);
        }
    }

    fn hand_over(&mut self, run: &Run, position: usize, point: Point) {
        let series = &run.series[position];
        if self.is_in_window && run.shows_series(series) && self.listener.wants_more() {
            self.listener.point(run, series, point);
            self.delivered.resize(run.series.len(), None);
            self.delivered[position] = Some(SeriesHandle::of(run, position));
        }
    }
}
