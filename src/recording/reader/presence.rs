//! Which series and processes are still being followed. Each segment declares them again, so one
//! that it leaves out has ended.

use crate::recording::folding::Folder;
use crate::recording::run::{Run, SeriesHandle};
use crate::recording::{Ticks, ticks};
use crate::units::ProcessId;
use std::collections::BTreeSet;

/// Even the slowest probe has declared its series by then.
const TIME_TO_DECLARE_SECONDS: f64 = 15.0;

#[derive(Default)]
pub struct Presence {
    /// Those that the current segment has declared, and that have not exited.
    processes: BTreeSet<ProcessId>,
    /// What the segment before had, and the current one has not declared yet.
    missing_processes: BTreeSet<ProcessId>,
    missing_series: BTreeSet<SeriesHandle>,
    /// When the segment before ended, and when the missing are given up.
    boundary: Ticks,
    due: Ticks,
}

impl Presence {
    pub fn declare_process(&mut self, run: &mut Run, index: usize) {
        let process = &mut run.processes[index];
        process.end = None;
        process.has_exited = false;
        process.is_settled = false;
        self.missing_processes.remove(&process.id());
        self.processes.insert(process.id());
    }

    pub fn declare_series(&mut self, series: SeriesHandle) {
        self.missing_series.remove(&series);
    }

    pub fn exit(&mut self, run: &mut Run, folder: &mut Folder, index: usize, at: Ticks) {
        let id = run.processes[index].id();
        run.processes[index].exit(at);
        self.processes.remove(&id);
        self.missing_processes.remove(&id);
        folder.note_end(run, id);
    }

    /// `series` are those of the segment that ends.
    pub fn end_segment(
        &mut self,
        run: &mut Run,
        folder: &mut Folder,
        series: &mut dyn Iterator<Item = SeriesHandle>,
    ) {
        self.give_up_missing(run, folder);
        self.boundary = run.latest();
        self.missing_processes = std::mem::take(&mut self.processes);
        for series in series.filter(|&series| run.is_open(series)) {
            self.missing_series.insert(series);
        }
    }

    pub fn begin_segment(&mut self, at: Ticks) {
        self.due = at + ticks(TIME_TO_DECLARE_SECONDS);
    }

    /// For a break, across which no value holds. A process may live through it.
    pub fn close_series(&mut self, run: &mut Run) {
        while let Some(series) = self.missing_series.pop_first() {
            if run.is_open(series) {
                run.close(series.index(), self.boundary);
            }
        }
    }

    pub fn after_sample(&mut self, run: &mut Run, folder: &mut Folder) {
        if run.latest() >= self.due {
            self.due = Ticks::MAX;
            self.give_up_missing(run, folder);
        }
    }

    fn give_up_missing(&mut self, run: &mut Run, folder: &mut Folder) {
        self.close_series(run);
        while let Some(id) = self.missing_processes.pop_first() {
            if let Some(index) = run.find_process(id) {
                self.last_seen(run, index);
                // One that only a GPU showed may merely have let go of it.
                run.processes[index].has_exited = run.processes[index].is_tracked;
                folder.note_end(run, id);
            }
        }
    }

    /// Call this after the last segment has ended. Its processes are not known to have exited.
    pub fn finish(&mut self, run: &mut Run) {
        self.close_series(run);
        while let Some(id) = self.missing_processes.pop_first() {
            if let Some(index) = run.find_process(id) {
                self.last_seen(run, index);
            }
        }
    }

    fn last_seen(&self, run: &mut Run, index: usize) {
        let process = &run.processes[index];
        let last_points = process
            .series
            .iter()
            .filter_map(|&series| run.series[series].points.last());
        let end = match last_points.map(|point| point.at).max() {
            Some(last) if !process.is_tracked => last.min(self.boundary),
            _ => self.boundary,
        };
        run.processes[index].end = Some(end);
    }
}
