//! A run's values for other programs. They are written as they are read, so that a recording of
//! weeks needs no more memory than a short one.

pub mod csv;
pub mod perfetto;

use crate::recording::run::{RecordedProcess, Run};
use crate::recording::{Point, Series};

/// A format that is written as the run is read.
pub trait Export {
    /// What the output begins with.
    fn opening(&self) -> &'static str;

    /// The points of one series come in order of time. Its last is a gap.
    fn add_point(&mut self, text: &mut String, run: &Run, series: &Series, point: Point);

    /// Called for a process that the run will not keep.
    fn add_process(&mut self, _text: &mut String, _run: &Run, _process: &RecordedProcess) {}

    /// Called once all has been read.
    fn close(&mut self, text: &mut String, run: &Run);
}
