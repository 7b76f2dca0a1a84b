//! Events, marks and notes on breaks, of which a later line can change an earlier one.

use crate::recording::marks::MarkKind;
use crate::recording::record::Break;
use crate::recording::run::{Mark, Run};
use crate::recording::{BurstRevision, Ticks, seconds};
use crate::snapshot::event::Event;
use crate::units::span;
use std::collections::BTreeMap;

/// The latest burst of kernel faults. No earlier one is ever revised.
#[derive(Default)]
pub struct Bursts {
    latest: Option<BurstRevision>,
    /// The positions of its events.
    positions: Vec<usize>,
}

impl Bursts {
    /// Appends `event`. A later revision of a burst replaces the events of the one before.
    pub fn add(&mut self, events: &mut Vec<Event>, event: Event, burst: Option<BurstRevision>) {
        if let Some(burst) = burst {
            let earlier = self.latest.replace(burst);
            if earlier != Some(burst) {
                let positions = std::mem::take(&mut self.positions);
                if earlier.is_some_and(|earlier| earlier.number == burst.number) {
                    for position in positions.into_iter().rev() {
                        events.remove(position);
                    }
                }
            }
            self.positions.push(events.len());
        }
        events.push(event);
    }
}

/// By name, the positions among the marks of the regions that have not ended, innermost last.
#[derive(Default)]
pub struct OpenRegions(BTreeMap<String, Vec<usize>>);

impl OpenRegions {
    pub fn add(&mut self, run: &mut Run, kind: MarkKind, name: String, at: Ticks) {
        let mut mark = Mark {
            name,
            is_region: kind != MarkKind::Event,
            start: at,
            end: None,
            is_cut_off: false,
        };
        match kind {
            MarkKind::Event => {}
            MarkKind::Begin => self
                .0
                .entry(mark.name.clone())
                .or_default()
                .push(run.marks.len()),
            MarkKind::End => {
                if let Some(position) = self.0.get_mut(&mark.name).and_then(Vec::pop) {
                    let region = &mut run.marks[position];
                    region.end = Some(at.max(region.start));
                    return;
                }
                // The region began before its run did.
                mark.start = run
                    .parts
                    .last()
                    .map_or(run.earliest(), |part| part.start)
                    .min(at);
                mark.end = Some(at);
            }
        }
        run.marks.push(mark);
    }

    /// A region that was left open ends with its run.
    pub fn end_all(&mut self, run: &mut Run) {
        let end = run.latest();
        for position in std::mem::take(&mut self.0).into_values().flatten() {
            let region = &mut run.marks[position];
            region.end = Some(end.max(region.start));
            region.is_cut_off = true;
        }
    }
}

/// The breaks so far, by their cause. Those of one cause share a note.
#[derive(Default)]
pub struct Breaks(BTreeMap<&'static str, BreakTally>);

#[derive(Default)]
struct BreakTally {
    count: usize,
    length: Ticks,
    first_at: Ticks,
    note: String,
}

impl Breaks {
    /// The break begins at the run's latest time.
    pub fn note(&mut self, run: &mut Run, gap: &Break) {
        let tally = self.0.entry(gap.cause).or_insert(BreakTally {
            first_at: run.latest(),
            ..BreakTally::default()
        });
        tally.count += 1;
        tally.length = tally.length.saturating_add(gap.length.abs());
        let length = span(seconds(tally.length));
        let first = run.time(tally.first_at);
        let what = match tally.count {
            1 => format!("A break of {length} at {first}"),
            count => {
                let last = run.time(run.latest());
                format!(
                    "{count} breaks of {length} in all, the first at {first} and the last at {last}"
                )
            }
        };
        run.notes.retain(|note| *note != tally.note);
        tally.note = format!("{what}: {}.", gap.cause);
        run.note(tally.note.clone());
    }
}
