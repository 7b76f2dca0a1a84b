//! What a collection is asked to read, and by when.

use crate::os::reader::Reader;
use crate::snapshot::gpu::NvidiaChoice;
use crate::units::Pid;
use std::time::{Duration, Instant};

/// What holds for every collection of a command.
#[derive(Clone, Copy)]
pub struct Config {
    pub timeout: Duration,
    /// The time between collections; `None` if there is only one.
    pub interval: Option<Duration>,
    /// Sensors are wanted several times within each interval.
    pub samples_fast: bool,
    /// Whether programs may be run and drivers sent requests, beyond reading files.
    pub may_probe: bool,
    pub nvidia: NvidiaChoice,
}

/// How hard to look for the processes that hold a GPU.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ProcessScan {
    Skip,
    #[default]
    Descriptors,
    /// Also finds those that have closed a GPU but still map it, which costs a read of every
    /// `maps`.
    DescriptorsAndMappings,
}

/// Whether to look through all processes, or only at the known holders.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Search {
    #[default]
    Full,
    /// Only reads again what the last collection found: no new devices, holders or names.
    KnownOnly,
}

/// Picks out processes that matter even without a GPU.
pub type ProcessFilter = fn(&mut Reader, Pid) -> bool;

/// What one collection is to read.
#[derive(Clone, Copy)]
pub struct CollectRequest {
    pub scan: ProcessScan,
    pub search: Search,
    pub filter: Option<ProcessFilter>,
    pub with_checks: bool,
}

/// When each step must end, so that a hang in one still leaves time for the next.
#[derive(Clone, Copy)]
pub struct Deadlines {
    pub began: Instant,
    pub inventory: Instant,
    pub scan: Instant,
    pub details: Instant,
    pub end: Instant,
}

impl Deadlines {
    pub fn from_now(timeout: Duration) -> Deadlines {
        let now = Instant::now();
        let at = |share: f64| now + timeout.mul_f64(share);
        // The last tenth is for starting, printing and leaving.
        Deadlines {
            began: now,
            inventory: at(0.55),
            scan: at(0.75),
            details: at(0.85),
            end: at(0.9),
        }
    }
}
