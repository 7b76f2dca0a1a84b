//! Memory that climbs steadily towards full.

use super::Observation;
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::{Gpu, Pool};
use crate::snapshot::process::Identity;
use crate::units::{Bytes, Pid, short_age};
use std::collections::VecDeque;

const SECONDS_PER_MINUTE: f64 = 60.0;
/// Nothing is reported until this share of the memory is in use.
const FULL_SHARE: f64 = 0.8;
const LONGEST_WINDOW_SECONDS: f64 = 180.0;
/// The windows in which a steady rise is looked for, in this order. The longest measures the rate
/// best. The shortest catches a rise that would fill the memory before the others could show it.
const WINDOW_SECONDS: [f64; 3] = [LONGEST_WINDOW_SECONDS, 60.0, 12.0];
/// About one level is kept for each second, however often the GPU is read.
const MIN_SECONDS_APART: f64 = 0.9;
const MIN_BYTES_PER_SECOND: f64 = Bytes::mib(16).0 as f64 / SECONDS_PER_MINUTE;
const MIN_GROWTH: Bytes = Bytes::mib(16);
/// A window is not trusted to predict further ahead than this many of its own lengths.
const FARTHEST_WINDOWS: f64 = 100.0;
/// When this share of all memory is freed at once, the rule starts over.
const RELIEF_SHARE: f64 = 0.05;

/// The memory in use at one time.
struct Level {
    seconds: f64,
    used: Bytes,
    by_process: Vec<(Pid, Bytes)>,
}

impl Level {
    fn held_by(&self, pid: Pid) -> Bytes {
        self.by_process
            .iter()
            .find(|&&(holder, _)| holder == pid)
            .map_or(Bytes::ZERO, |&(_, size)| size)
    }
}

/// A steady rise over one window.
struct Rise<'a> {
    start: &'a Level,
    end: &'a Level,
    bytes_per_second: f64,
}

/// How much one process grew during a rise.
struct Growth<'a> {
    identity: &'a Identity,
    size: Bytes,
}

/// The rule for `memory-filling`.
#[derive(Default)]
pub struct Filling {
    /// Oldest first.
    levels: VecDeque<Level>,
    /// The rise is reported again when half of this is gone.
    free_when_reported: Option<Bytes>,
}

impl Filling {
    pub(super) fn observe(&mut self, observation: &Observation<'_>, gpu: &Gpu) -> Option<Event> {
        let Pool {
            used: Some(used),
            total: Some(total),
            free: Some(free),
            ..
        } = gpu.memory
        else {
            self.levels.clear();
            return None;
        };
        if let Some(last) = self.levels.back() {
            let freed = last.used - used;
            if freed.share_of(total) > RELIEF_SHARE {
                *self = Filling::default();
            } else if observation.seconds - last.seconds < MIN_SECONDS_APART {
                return None;
            }
        }
        self.add_level(observation, gpu, used);

        let is_nearly_full = 1.0 - free.share_of(total) >= FULL_SHARE;
        let is_already_reported = self
            .free_when_reported
            .is_some_and(|then| free >= Bytes(then.0 / 2));
        if !is_nearly_full || is_already_reported {
            return None;
        }
        let rise = WINDOW_SECONDS
            .iter()
            .find_map(|&window| self.steady_rise(window, free))?;
        let finding = rise.describe(observation.snapshot, gpu, free, total);
        self.free_when_reported = Some(free);
        Some(finding.likely_at(observation.seconds))
    }

    fn add_level(&mut self, observation: &Observation<'_>, gpu: &Gpu, used: Bytes) {
        let seconds = observation.seconds;
        let by_process = observation
            .snapshot
            .parts_on(gpu)
            .map(|(process, part)| (process.identity.pid, part.size()))
            .collect();
        self.levels.push_back(Level {
            seconds,
            used,
            by_process,
        });
        // The oldest level is needed until the one after it is old enough to start any window.
        while let Some(next) = self.levels.get(1)
            && seconds - next.seconds >= LONGEST_WINDOW_SECONDS
        {
            self.levels.pop_front();
        }
    }

    /// Each third of the window must have added at least an eighth of the growth, so that a single
    /// large allocation does not count as a trend.
    fn steady_rise(&self, window_seconds: f64, free: Bytes) -> Option<Rise<'_>> {
        let end = self.levels.back()?;
        let thirds_ago = |thirds: f64| {
            self.levels
                .iter()
                .rfind(|level| end.seconds - level.seconds >= window_seconds * thirds / 3.0)
        };
        let start = thirds_ago(3.0)?;
        let growth = end.used - start.used;
        let bytes_per_second = growth.0 as f64 / (end.seconds - start.seconds);

        let min_step = Bytes(growth.0 / 8);
        let after_one_third = thirds_ago(2.0)?;
        let after_two_thirds = thirds_ago(1.0)?;
        let is_steady = after_one_third.used - start.used >= min_step
            && after_two_thirds.used - after_one_third.used >= min_step
            && end.used - after_two_thirds.used >= min_step;
        let is_full_soon = free.0 as f64 <= bytes_per_second * window_seconds * FARTHEST_WINDOWS;
        let is_large = growth >= MIN_GROWTH && bytes_per_second >= MIN_BYTES_PER_SECOND;
        (is_steady && is_full_soon && is_large).then_some(Rise {
            start,
            end,
            bytes_per_second,
        })
    }
}

impl Rise<'_> {
    fn describe(&self, snapshot: &Snapshot, gpu: &Gpu, free: Bytes, total: Bytes) -> Finding {
        let cause = self.main_cause(snapshot, gpu);
        let blame = match &cause {
            Some(growth) => format!("{} grew by {}", growth.identity.mention(), growth.size),
            None => "No visible process accounts for it".into(),
        };
        let time_left = short_age(free.0 as f64 / self.bytes_per_second);
        let predicate = format!(
            "is filling up: at this rate its memory is full in about {time_left}. {blame}."
        );
        let evidence = format!(
            "from {} to {} of {total} in {}, which is {} a minute",
            self.start.used,
            self.end.used,
            short_age(self.end.seconds - self.start.seconds),
            Bytes((self.bytes_per_second * SECONDS_PER_MINUTE) as u64)
        );
        let finding = Finding::about(gpu, Severity::Warning, Code::MemoryFilling, predicate);
        Finding {
            pid: cause.map(|growth| growth.identity.pid),
            ..finding.showing(evidence)
        }
    }

    /// The process that grew the most, if it accounts for at least a quarter of the rise.
    fn main_cause<'a>(&self, snapshot: &'a Snapshot, gpu: &Gpu) -> Option<Growth<'a>> {
        let quarter_of_rise = Bytes((self.end.used - self.start.used).0 / 4);
        snapshot
            .parts_on(gpu)
            .map(|(process, part)| Growth {
                identity: &process.identity,
                size: part.size() - self.start.held_by(process.identity.pid),
            })
            .max_by_key(|growth| growth.size)
            .filter(|growth| growth.size >= quarter_of_rise)
    }
}
