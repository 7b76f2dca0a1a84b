//! Which series and processes are still being followed. Each segment declares them again, so one
//! that it leaves out has ended.

use super::RunBuilder;
use super::registry::SeriesHandle;
use crate::recording::run::RecordedProcess;
use crate::recording::{Ticks, ticks};
use crate::units::ProcessId;
use std::collections::BTreeSet;
use std::mem::take;

/// Even the slowest probe has declared its series by then.
const TIME_TO_DECLARE_SECONDS: f64 = 15.0;

/// What the current segment has declared, and what it still owes.
#[derive(Default)]
pub struct Presence {
    /// Those that the current segment has declared, and that have not exited.
    processes: BTreeSet<ProcessId>,
    /// What the segment before had, and the current one has not declared yet.
    missing_processes: BTreeSet<ProcessId>,
    missing_series: BTreeSet<SeriesHandle>,
    /// When the segment before ended.
    boundary: Ticks,
    /// When the missing are given up.
    due: Ticks,
}

impl Presence {
    pub fn begin_segment(&mut self, at: Ticks) {
        self.due = at + ticks(TIME_TO_DECLARE_SECONDS);
    }

    pub fn declare_process(&mut self, process: &mut RecordedProcess) {
        process.end = None;
        process.has_exited = false;
        process.is_settled = false;
        self.missing_processes.remove(&process.id());
        self.processes.insert(process.id());
    }

    pub fn forget_process(&mut self, id: ProcessId) {
        self.processes.remove(&id);
        self.missing_processes.remove(&id);
    }

    pub fn declare_series(&mut self, series: SeriesHandle) {
        self.missing_series.remove(&series);
    }
}

impl RunBuilder<'_> {
    /// From now on, all that the segment had is missing until it is declared again.
    pub(super) fn end_segment(&mut self) {
        self.give_up_missing();
        let presence = &mut self.presence;
        presence.boundary = self.run.latest();
        presence.missing_processes = take(&mut presence.processes);
        let series = self.numbered.drain(..).flatten();
        presence
            .missing_series
            .extend(series.filter(|series| series.open_position_in(&self.run).is_some()));
    }

    /// Ends what the current segment has had time to declare, and has not.
    pub(super) fn end_overdue(&mut self) {
        if self.run.latest() >= self.presence.due {
            self.presence.due = Ticks::MAX;
            self.give_up_missing();
        }
    }

    /// For the end of the run. Its processes are not known to have exited.
    pub(super) fn end_all_missing(&mut self) {
        self.close_missing_series();
        for id in take(&mut self.presence.missing_processes) {
            self.end_when_last_seen(id);
        }
    }

    pub(super) fn close_missing_series(&mut self) {
        for series in take(&mut self.presence.missing_series) {
            if let Some(position) = series.open_position_in(&self.run) {
                self.close(position, self.presence.boundary);
            }
        }
    }

    fn give_up_missing(&mut self) {
        self.close_missing_series();
        for id in take(&mut self.presence.missing_processes) {
            if let Some(process) = self.end_when_last_seen(id) {
                // One that only a GPU showed may merely have let go of it.
                process.has_exited = process.is_tracked;
                self.folding.note_end(id, self.run.latest());
            }
        }
    }

    fn end_when_last_seen(&mut self, id: ProcessId) -> Option<&mut RecordedProcess> {
        let process = &mut self.run.processes[self.registry.find_process(id)?];
        let last_points = process
            .series
            .iter()
            .filter_map(|&series| self.run.series[series].last);
        process.end = Some(match last_points.map(|point| point.at).max() {
            Some(last) if !process.is_tracked => last.min(self.presence.boundary),
            _ => self.presence.boundary,
        });
        Some(process)
    }
}
