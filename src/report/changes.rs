//! What has changed in a growing run since each of its last revisions, so that a page is sent only
//! that.

use super::summary::Summary;
use crate::recording::run::{RecordedProcess, Run};
use crate::recording::{Series, ticks};
use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A page that has missed more revisions than this asks for everything.
const MAX_REVISIONS: usize = 120;

/// For each item that has changed, by its position: how many of its points are still as they were.
/// Only series have points.
pub type Changed = BTreeMap<usize, usize>;

/// The changed items of each list of a run.
#[derive(Default)]
pub struct Changes {
    pub series: Changed,
    pub processes: Changed,
    pub marks: Changed,
    pub events: Changed,
}

impl Changes {
    fn add(&mut self, other: &Changes) {
        for (own, others) in [
            (&mut self.series, &other.series),
            (&mut self.processes, &other.processes),
            (&mut self.marks, &other.marks),
            (&mut self.events, &other.events),
        ] {
            for (&position, &kept) in others {
                let least = own.entry(position).or_insert(kept);
                *least = kept.min(*least);
            }
        }
    }
}

/// Enough of an item to tell that it has changed.
#[derive(Clone, Copy, PartialEq)]
struct Fingerprint {
    /// Tells an item from the one that had its position before.
    serial: u32,
    points: u32,
    hash: u64,
}

impl Fingerprint {
    fn of(numbers: &[i64], text: &str) -> Fingerprint {
        let mut hasher = DefaultHasher::new();
        numbers.hash(&mut hasher);
        text.hash(&mut hasher);
        Fingerprint {
            serial: 0,
            points: 0,
            hash: hasher.finish(),
        }
    }

    fn of_series(series: &Series) -> Fingerprint {
        let last_value = series.points.last().map_or(0.0, |point| point.value);
        let bits = |number: f64| number.to_bits() as i64;
        let ceiling = series.ceiling.unwrap_or_default();
        Fingerprint {
            serial: series.serial,
            points: series.points.len() as u32,
            ..Fingerprint::of(&[bits(last_value), bits(ceiling)], "")
        }
    }

    fn of_process(run: &Run, process: &RecordedProcess) -> Fingerprint {
        let numbers = [
            process.pid.into(),
            process.born as i64,
            process.start,
            process.end.unwrap_or(i64::MIN),
            process.has_exited.into(),
            process.is_tracked.into(),
            process.is_vacant.into(),
            process.folded as i64,
            process.names.len() as i64,
            process.is_recorded.into(),
            // It may have taken another GPU.
            process.series.len() as i64,
        ];
        Fingerprint::of(&numbers, run.name_of(process))
    }
}

/// The changes of the latest revisions.
#[derive(Default)]
pub struct ChangeLog {
    series: Vec<Fingerprint>,
    processes: Vec<Fingerprint>,
    marks: Vec<Fingerprint>,
    events: Vec<Fingerprint>,
    /// What led to each of the latest revisions, oldest first.
    revisions: VecDeque<Changes>,
    has_first_revision: bool,
}

impl ChangeLog {
    pub fn add_revision(&mut self, summary: &Summary<'_>) {
        let run = summary.run;
        let marks = summary.marks.iter();
        let events = summary.events.iter();
        let mut changes = Changes {
            series: compare(
                &mut self.series,
                &mut run.series.iter().map(Fingerprint::of_series),
            ),
            processes: compare(
                &mut self.processes,
                &mut run
                    .processes
                    .iter()
                    .map(|process| Fingerprint::of_process(run, process)),
            ),
            marks: compare(
                &mut self.marks,
                &mut marks.map(|mark| {
                    Fingerprint::of(
                        &[
                            mark.start,
                            mark.end.unwrap_or(i64::MIN),
                            mark.is_cut_off.into(),
                        ],
                        &mark.name,
                    )
                }),
            ),
            events: compare(
                &mut self.events,
                &mut events
                    .map(|event| Fingerprint::of(&[ticks(event.seconds)], &event.finding.message)),
            ),
        };
        for (position, series) in run.series.iter().enumerate() {
            if let Some(from) = series.rewritten_from.take() {
                let kept = changes.series.entry(position).or_insert(from);
                *kept = from.min(*kept);
            }
        }
        if self.revisions.len() == MAX_REVISIONS {
            self.revisions.pop_front();
        }
        // Nobody can have the revision before the first.
        if std::mem::replace(&mut self.has_first_revision, true) {
            self.revisions.push_back(changes);
        }
    }

    /// Of the last `count` revisions together. `None` if they are not all known.
    pub fn latest(&self, count: usize) -> Option<Changes> {
        let first = self.revisions.len().checked_sub(count)?;
        let mut all = Changes::default();
        for changes in self.revisions.range(first..) {
            all.add(changes);
        }
        Some(all)
    }
}

/// Also brings `known` up to date.
fn compare(known: &mut Vec<Fingerprint>, now: &mut dyn Iterator<Item = Fingerprint>) -> Changed {
    let earlier = std::mem::replace(known, now.collect());
    let mut changed = Changed::new();
    for (position, now) in known.iter().enumerate() {
        let before = earlier
            .get(position)
            .filter(|before| before.serial == now.serial);
        if before != Some(now) {
            // The last point's value can be replaced.
            let kept = before.map_or(0, |before| before.points.saturating_sub(1));
            changed.insert(position, kept.min(now.points) as usize);
        }
    }
    changed
}
