//! Places each segment of a recording on the run's time axis, and explains breaks between them.

use super::times::Times;
use crate::recording::header::{Header, Reason, parse_ticks};
use crate::recording::run::{Run, SeriesHandle};
use crate::recording::{Ticks, seconds, ticks};
use crate::units::span;
use crate::wire::json_reader::Value;

/// Origins are rounded when they are written, so the next file can seem to begin this far off.
const ROUNDING_ERROR: Ticks = 1;
/// A smaller overlap of two segments is not blamed on the clock.
const HARMLESS_OVERLAP_SECONDS: f64 = 0.01;

/// The lines from one header to the next.
#[derive(Default)]
pub struct Segment {
    /// Added to the segment's ticks, to get the run's.
    pub offset: Ticks,
    /// The part of the offset that keeps the segment from overlapping the one before.
    pub shift: Ticks,
    /// By the number that the file uses.
    pub series: Vec<Option<SeriesHandle>>,
    pub times: Times,
    /// It has series for the holders of each GPU.
    pub knows_holders: bool,
    pub has_end_line: bool,
}

impl Segment {
    pub fn new(run: &Run, header: Header, shift: Ticks) -> Segment {
        let offset = origin_offset(run, header) + shift;
        Segment {
            offset,
            shift,
            times: Times::beginning_at(offset + header.first_tick),
            ..Segment::default()
        }
    }

    /// Reads a time of this segment, and returns it in the run's ticks.
    pub fn time(&self, value: Value<'_>) -> Option<Ticks> {
        Some(parse_ticks(value)? + self.offset)
    }

    /// The series that a number in a sample refers to.
    pub fn series_numbered(&self, number: f64) -> Option<SeriesHandle> {
        if number >= 0.0 {
            // A signed number is the quicker to convert to.
            *self.series.get(number as i32 as usize)?
        } else {
            None
        }
    }

    /// The break between this segment and the next one, unless that goes on without any.
    pub fn break_before(&self, run: &Run, next: Header) -> Option<Break> {
        let length = origin_offset(run, next) + next.first_tick - run.latest();
        let is_seamless = (length + self.shift).abs() <= ROUNDING_ERROR;
        let cause = match next.reason {
            Some(Reason::Rotation) if is_seamless => return None,
            _ if length < -ticks(HARMLESS_OVERLAP_SECONDS) => {
                "the clock was set back, or two recordings overlap; \
                 what follows is shown that much later"
            }
            Some(Reason::Pause) => "the recorder or the machine stood still",
            Some(Reason::Clock) => "the clock was set",
            Some(Reason::WriteFailure) => "the file could not be written",
            _ if !self.has_end_line => "the recorder was killed, or the machine went down",
            _ => "nothing was recorded",
        };
        Some(Break { length, cause })
    }
}

/// How much later the header's tick 0 is than the run's.
fn origin_offset(run: &Run, header: Header) -> Ticks {
    ticks(header.origin.unix_seconds - run.origin.unix_seconds)
}

pub struct Break {
    /// Negative if the segments overlap.
    length: Ticks,
    cause: &'static str,
}

impl Break {
    pub fn overlap(&self) -> Ticks {
        (-self.length).max(0)
    }

    pub fn note(&self, run: &Run) -> String {
        let length = span(seconds(self.length.abs()));
        let time = run.time(run.latest());
        format!("A break of {length} at {time}: {}.", self.cause)
    }
}
