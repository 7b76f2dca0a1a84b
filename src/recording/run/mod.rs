//! A recording or an imported run, in memory. Times are ticks since [`Run::origin`].

mod places;
mod values;

use super::accounts::Accounts;
use super::cost::Cost;
pub use super::recorded::{Mark, Origin, RecordedProcess, RunPart};
use super::selection::Selection;
use super::window::Window;
use super::{Interval, Series, Ticks, seconds};
use crate::snapshot::event::Event;
use crate::snapshot::panel::{Metric, Panel};
use crate::time::Timestamp;
use crate::units::{Pid, ProcessId};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
pub use values::Sink;

const MOST_PANELS: usize = 256;
/// The notes on a damaged folder must not bury the report.
const MOST_NOTES: usize = 20;

/// What makes a series without a process the same in every file of a run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SeriesId {
    panel: usize,
    label: String,
    variant: String,
}

/// Refers to a series for as long as that exists, though its place may be given to another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeriesHandle {
    index: u32,
    serial: NonZeroU32,
}

impl SeriesHandle {
    pub fn index(self) -> usize {
        self.index as usize
    }
}

#[derive(Default)]
pub struct Run {
    pub hostname: Option<String>,
    /// In order of time. An imported run has none.
    pub parts: Vec<RunPart>,
    pub selection: Selection,
    /// Those of the selection that no process has had so far.
    pub unseen_pids: Vec<Pid>,
    pub accounts: Accounts,
    /// With one, the series keep no points.
    pub sink: Option<Sink>,
    /// The sink wants no more, so reading on is useless.
    pub is_abandoned: bool,
    has_exported: bool,
    has_exported_start: bool,
    pub origin: Timestamp,
    pub window: Window<Ticks>,
    /// The first and the last time that anything was recorded, whatever the window.
    pub extent: Option<Interval>,
    /// Its writer said that it stopped.
    pub has_ended: bool,
    pub panels: Vec<Panel>,
    pub series: Vec<Series>,
    pub processes: Vec<RecordedProcess>,
    pub marks: Vec<Mark>,
    pub events: Vec<Event>,
    /// Lasting events again, each with the time when it was last seen to hold.
    pub cleared: Vec<Event>,
    pub cost: Cost,
    /// What a reader should know about gaps and damage.
    pub notes: Vec<String>,
    /// The width of the buckets, once it is thinned.
    pub thinned_to: Option<Ticks>,
    /// Grows whenever earlier points change, so that a live page knows to fetch them again.
    pub generation: u64,
    point_count: usize,
    /// Added to the most points if the last thinning missed its aim. Without it, such a run would
    /// be thinned again for every new point.
    extra_points_allowed: usize,
    /// The label of each GPU, by address.
    gpu_labels: BTreeMap<String, String>,
    process_indexes: BTreeMap<ProcessId, usize>,
    series_indexes: BTreeMap<SeriesId, usize>,
    /// Places in `processes` and `series` that can be used again.
    vacant_processes: Vec<usize>,
    vacant_series: Vec<usize>,
    last_serial: u32,
    /// The position of the process that was looked up last.
    latest_process: usize,
}

impl Run {
    pub fn new() -> Run {
        Run {
            panels: Metric::ALL.iter().map(|metric| metric.panel()).collect(),
            ..Run::default()
        }
    }

    /// The first time that anything was recorded, whatever the window.
    pub fn earliest(&self) -> Ticks {
        self.extent.map_or(0, |extent| extent.start)
    }

    /// The last time that anything was recorded, whatever the window.
    pub fn latest(&self) -> Ticks {
        self.extent.map_or(0, |extent| extent.end)
    }

    /// The part of the extent that lies in the window.
    pub fn span(&self) -> Interval {
        let start = self.earliest().max(self.window.since.unwrap_or(Ticks::MIN));
        let end = self.latest().min(self.window.until.unwrap_or(Ticks::MAX));
        Interval {
            start,
            end: end.max(start),
        }
    }

    /// The seconds from the start of the span to `at`.
    pub fn seconds_in(&self, at: Ticks) -> f64 {
        seconds(at - self.span().start)
    }

    pub fn time(&self, at: Ticks) -> Timestamp {
        self.origin.plus(seconds(at))
    }

    /// Whether it is a process, and reaches into the window.
    pub fn shows_process(&self, process: &RecordedProcess) -> bool {
        let pids = &self.selection.pids;
        let is_chosen = pids.is_empty() || process.is_recorded || pids.contains(&process.pid);
        !process.is_vacant
            && is_chosen
            && self.shows(process.start, process.end)
            && self.is_on_chosen_gpu(process)
    }

    /// An older recording does not say, so all of its processes count.
    fn is_on_chosen_gpu(&self, process: &RecordedProcess) -> bool {
        let mut roles = process.series.iter().map(|&series| &self.series[series]);
        self.selection.gpus.is_empty()
            || self.parts.is_empty()
            || self.accounts.lacks_holders
            || roles.any(|series| {
                series.is_hidden() && self.selection.has_gpu(&series.label, series.gpu.as_deref())
            })
    }

    /// Whether it is one to show, of a GPU or a process that was chosen.
    pub fn shows_series(&self, series: &Series) -> bool {
        match series.process {
            _ if series.is_hidden() => false,
            Some(process) => self.shows_process(&self.processes[process]),
            None => {
                !series.is_of_a_gpu()
                    || self.selection.has_gpu(&series.label, series.gpu.as_deref())
            }
        }
    }

    /// The parts that reach into the window.
    pub fn shown_parts(&self) -> &[RunPart] {
        let span = self.span();
        let is_over = |part: &RunPart| part.end.is_some_and(|end| end < span.start);
        let first = self.parts.partition_point(is_over);
        let end = self.parts.partition_point(|part| part.start < span.end);
        &self.parts[first..end.max(self.parts.len().min(first + 1))]
    }

    /// Whether the report is about some processes, and not about a whole machine.
    pub fn shows_own_processes(&self) -> bool {
        let mut parts = self.shown_parts().iter();
        !self.selection.pids.is_empty() || parts.any(|part| part.has_own_processes)
    }

    /// The same of the part that is being read.
    pub fn has_own_processes(&self) -> bool {
        !self.selection.pids.is_empty()
            || self.parts.last().is_some_and(|part| part.has_own_processes)
    }

    /// Whether a stretch of time reaches into the window.
    pub fn shows(&self, start: Ticks, end: Option<Ticks>) -> bool {
        let Window { since, until } = self.window;
        let starts_too_late = until.is_some_and(|until| start > until);
        let ends_too_early = since.zip(end).is_some_and(|(since, end)| end < since);
        !starts_too_late && !ends_too_early
    }

    pub fn has_samples(&self) -> bool {
        let end = self.span().end;
        self.has_exported
            || self
                .series
                .iter()
                .any(|series| series.totals(end).peak.is_some())
    }

    /// Widens the extent to include `at`.
    pub fn cover(&mut self, at: Ticks) {
        let extent = self.extent.get_or_insert(Interval { start: at, end: at });
        extent.start = extent.start.min(at);
        extent.end = extent.end.max(at);
    }

    pub fn note(&mut self, note: String) {
        if self.notes.contains(&note) {
            return;
        }
        if self.notes.len() < MOST_NOTES {
            self.notes.push(note);
        } else if self.notes.len() == MOST_NOTES {
            self.notes.push("There are more notes like these.".into());
        }
    }

    /// Returns `None` if the panel is new, and the run has all the panels that it may have.
    pub fn find_or_add_panel(&mut self, panel: Panel) -> Option<usize> {
        if let Some(index) = self.panels.iter().position(|known| known.key == panel.key) {
            return Some(index);
        }
        if self.panels.len() >= MOST_PANELS {
            return None;
        }
        self.panels.push(panel);
        Some(self.panels.len() - 1)
    }

    /// The one label of the GPU at `address`. Each run numbers its GPUs anew, so in a folder of
    /// several runs a label may be taken by another card already.
    pub fn gpu_label(&mut self, address: &str, label: String) -> String {
        if let Some(known) = self.gpu_labels.get(address) {
            return known.clone();
        }
        let is_taken = self.gpu_labels.values().any(|other| *other == label);
        let label = if is_taken {
            format!("{label} at {address}")
        } else {
            label
        };
        self.gpu_labels.insert(address.into(), label.clone());
        label
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_run_still_finds_the_panels_that_it_has() {
        let known = Metric::ALL[0];
        let named = |key: String| Panel {
            key,
            ..known.panel()
        };
        let mut run = Run::new();
        for number in run.panels.len()..MOST_PANELS {
            assert_eq!(
                run.find_or_add_panel(named(number.to_string())),
                Some(number)
            );
        }
        assert_eq!(run.find_or_add_panel(named("one more".into())), None);
        assert_eq!(run.find_or_add_panel(known.panel()), Some(0));
    }
}
