//! Recordings. `writer` makes them. `reader` turns their lines into typed records, `builder` makes
//! a [`run::Run`] of those, and `source` drives both over a file or a folder.
//!
//! docs/recording-format.md describes their format.

pub mod accounts;
pub mod builder;
mod earlier;
pub mod folder;
mod header;
mod held_file;
pub mod legacy;
pub mod listing;
pub mod marks;
mod open_file;
pub mod probes;
mod profiler;
mod reader;
mod record;
pub mod recorded;
pub mod run;
pub mod selection;
mod series;
pub mod source;
pub mod store;
pub mod writer;

pub use series::{Point, Series, Totals};

const FORMAT: &str = "gpuwho-recording";
const VERSION: u64 = 1;

/// A value of this size or more can only come from a damaged file.
const LARGEST_VALUE: f64 = 1e19;

/// The unit of time in a recording: a tenth of a millisecond.
pub type Ticks = i64;
pub const TICKS_A_SECOND: f64 = 10_000.0;

/// Gets the bytes read so far, and the bytes there are.
pub type OnProgress<'a> = &'a mut dyn FnMut(u64, u64);

/// A stretch of time.
#[derive(Clone, Copy, Default)]
pub struct Interval {
    pub start: Ticks,
    pub end: Ticks,
}

impl Interval {
    pub fn length(self) -> Ticks {
        self.end - self.start
    }
}

/// Identifies one state of a burst of kernel faults. When a burst grows, all its events are written
/// again under the next revision.
#[derive(Clone, Copy, PartialEq)]
pub struct BurstRevision {
    pub number: u64,
    pub revision: u64,
}

/// The result is bounded, so that no sum of times from a damaged file overflows.
pub fn ticks(seconds: f64) -> Ticks {
    const THREE_CENTURIES: f64 = 1e10;
    (seconds.clamp(-THREE_CENTURIES, THREE_CENTURIES) * TICKS_A_SECOND).round() as Ticks
}

pub fn seconds(ticks: Ticks) -> f64 {
    ticks as f64 / TICKS_A_SECOND
}
