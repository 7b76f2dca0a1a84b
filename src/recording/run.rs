//! A recording or an imported run, in memory. Times are ticks since [`Run::origin`].

use super::accounts::Accounts;
use super::legacy::Lack;
use super::recorded::Cost;
pub use super::recorded::{Mark, Origin, RecordedProcess, RunPart};
use super::selection::{Selection, Window};
use super::{Interval, Series, Ticks, seconds};
use crate::snapshot::event::Event;
use crate::snapshot::panel::{Metric, Panel};
use crate::time::Timestamp;

const MAX_PANELS: usize = 256;
/// The notes on a damaged folder must not bury the report.
const MAX_NOTES: usize = 20;

/// What a report is made from. [`RunBuilder`](super::builder::RunBuilder) fills it in.
pub struct Run {
    pub hostname: Option<String>,
    /// In order of time. An imported run has none.
    pub parts: Vec<RunPart>,
    pub selection: Selection,
    pub accounts: Accounts,
    /// What some of it does not say, because an older release recorded that.
    pub lack: Option<Lack>,
    /// It is read from files that come and go, so its start may be another tomorrow.
    pub is_of_folder: bool,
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
}

impl Default for Run {
    fn default() -> Run {
        Run::new(Selection::default(), true)
    }
}

impl Run {
    /// An empty run. `keeps_points` applies to the sums over the recorded processes.
    pub fn new(selection: Selection, keeps_points: bool) -> Run {
        Run {
            hostname: None,
            parts: Vec::new(),
            accounts: Accounts::new(selection.clone(), keeps_points),
            selection,
            lack: None,
            is_of_folder: false,
            origin: Timestamp::default(),
            window: Window::default(),
            extent: None,
            has_ended: false,
            panels: Metric::ALL.iter().map(|metric| metric.panel()).collect(),
            series: Vec::new(),
            processes: Vec::new(),
            marks: Vec::new(),
            events: Vec::new(),
            cleared: Vec::new(),
            cost: Cost::default(),
            notes: Vec::new(),
            thinned_to: None,
            generation: 0,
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

    /// As much of a mark as lies in the window. Marks have times of their own, so a region can
    /// outlast the samples. One that is still open lasts as long as those.
    pub fn time_of_mark(&self, mark: &Mark) -> Interval {
        let last = self.window.until.unwrap_or(Ticks::MAX);
        let start = mark.start.max(self.span().start).min(last);
        Interval {
            start,
            end: mark.end.unwrap_or(self.latest()).min(last).max(start),
        }
    }

    /// The seconds from the start of the span to `at`.
    pub fn seconds_in(&self, at: Ticks) -> f64 {
        seconds(at - self.span().start)
    }

    pub fn time(&self, at: Ticks) -> Timestamp {
        self.origin.plus(seconds(at))
    }

    /// What a report calls the process.
    pub fn name_of<'a>(&self, process: &'a RecordedProcess) -> &'a str {
        process.main_name(self.latest())
    }

    /// Whether the report is about other processes than this one.
    pub fn is_neighbour(&self, process: &RecordedProcess) -> bool {
        !process.is_recorded && self.shows_own_processes()
    }

    /// Whether it is a process, and reaches into the window.
    pub fn shows_process(&self, process: &RecordedProcess) -> bool {
        let selection = &self.selection;
        let is_named = selection.pids.contains(&process.pid) && !selection.chooses_owners();
        let is_chosen = !selection.chooses_processes() || process.is_recorded || is_named;
        !process.is_vacant
            && is_chosen
            && self.shows(process.start, process.end)
            && self.is_on_chosen_gpu(process)
    }

    /// Where the recording does not say, every process counts.
    fn is_on_chosen_gpu(&self, process: &RecordedProcess) -> bool {
        let mut series = process.series.iter().map(|&series| &self.series[series]);
        self.selection.gpus.is_empty()
            || self.parts.is_empty()
            || self.lack.is_some()
            || series.any(|series| series.is_hidden() && self.selection.has_gpu_of(series))
    }

    /// Whether it is one to show, of a GPU or a process that was chosen.
    pub fn shows_series(&self, series: &Series) -> bool {
        match series.process {
            _ if series.is_hidden() => false,
            Some(process) => self.shows_process(&self.processes[process]),
            None => !series.is_of_gpu || self.selection.has_gpu_of(series),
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
        self.selection.chooses_processes() || parts.any(|part| part.has_own_processes)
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
        self.series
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
        if self.notes.len() < MAX_NOTES {
            self.notes.push(note);
        } else if self.notes.len() == MAX_NOTES {
            self.notes.push("There are more notes like these.".into());
        }
    }

    /// Returns `None` if the panel is new, and the run has all the panels that it may have.
    pub fn find_or_add_panel(&mut self, panel: Panel) -> Option<usize> {
        if let Some(index) = self.panels.iter().position(|known| known.key == panel.key) {
            return Some(index);
        }
        if self.panels.len() >= MAX_PANELS {
            return None;
        }
        self.panels.push(panel);
        Some(self.panels.len() - 1)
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
        let mut run = Run::default();
        for number in run.panels.len()..MAX_PANELS {
            assert_eq!(
                run.find_or_add_panel(named(number.to_string())),
                Some(number)
            );
        }
        assert_eq!(run.find_or_add_panel(named("one more".into())), None);
        assert_eq!(run.find_or_add_panel(known.panel()), Some(0));
    }
}
