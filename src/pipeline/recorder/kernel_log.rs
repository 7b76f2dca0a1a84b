//! Turns the faults that the kernel logs during a recording into events.

use crate::model::events::faults::Burst;
use crate::model::findings;
use crate::os::clock;
use crate::os::reader::Reader;
use crate::pipeline::kernel_log::FollowedLog;
use crate::recording::BurstRevision;
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::finding::Severity;
use std::time::{Duration, Instant};

/// A log that grows faster than it can be read must not hold up the samples.
const MOST_TIME: Duration = Duration::from_millis(500);

/// All events of the latest burst, including those that were reported before.
pub struct Faults {
    pub events: Vec<Event>,
    pub burst: BurstRevision,
}

pub struct FaultWatch {
    log: FollowedLog,
    reader: Reader,
    burst: Burst,
    revision: u64,
}

impl FaultWatch {
    /// `log` has been read up to the start of the recording.
    pub fn new(log: FollowedLog, reader: Reader) -> FaultWatch {
        FaultWatch {
            log,
            reader,
            burst: Burst::default(),
            revision: 0,
        }
    }

    /// Lowers the findings on error counts that a reset has outdated.
    pub fn excuse_old_counts(&self, snapshot: &mut Snapshot) {
        if snapshot.worst_severity() == Severity::Critical
            && let Some(log) = self.log.so_far()
        {
            findings::log::excuse_old_counts(&log, snapshot, false);
        }
    }

    /// Returns `None` unless there are new faults. `seconds` is the time in the recording.
    pub fn poll(&mut self, seconds: f64) -> Option<Faults> {
        let look = self.log.look(&mut self.reader, Instant::now() + MOST_TIME);
        if look.new_fault_lines.is_empty() {
            return None;
        }
        let events = self
            .burst
            .extend(look.new_fault_lines, seconds, clock::now());
        self.revision += 1;
        let burst = BurstRevision {
            number: self.burst.number,
            revision: self.revision,
        };
        Some(Faults { events, burst })
    }
}
