//! Adding processes and series to a run, and taking them out again. Their positions never change,
//! so one that is taken out leaves a free place for the next.

use super::{RecordedProcess, Run, SeriesHandle, SeriesId};
use crate::recording::{Point, Series, Ticks};
use crate::units::ProcessId;
use std::num::NonZeroU32;

impl Run {
    pub fn process_count(&self) -> usize {
        self.processes.len() - self.vacant_processes.len()
    }

    pub fn find_process(&self, id: ProcessId) -> Option<usize> {
        self.process_indexes.get(&id).copied()
    }

    pub fn find_or_add_process(&mut self, id: ProcessId, seen_at: Ticks) -> usize {
        // The lines about one process come together.
        let latest = self.processes.get(self.latest_process);
        if latest.is_some_and(|process| process.id() == id && process.pid != 0) {
            return self.latest_process;
        }
        if let Some(index) = self.find_process(id) {
            self.latest_process = index;
            return index;
        }
        let index = self.add_process(RecordedProcess {
            pid: id.pid,
            born: id.born,
            start: seen_at,
            ..RecordedProcess::default()
        });
        self.process_indexes.insert(id, index);
        self.latest_process = index;
        index
    }

    pub fn add_process(&mut self, process: RecordedProcess) -> usize {
        let Some(index) = self.vacant_processes.pop() else {
            self.processes.push(process);
            return self.processes.len() - 1;
        };
        self.processes[index] = process;
        index
    }

    pub fn find_or_add_series(
        &mut self,
        panel: usize,
        process: Option<usize>,
        label: String,
        variant: String,
    ) -> usize {
        let Some(owner) = process else {
            let id = SeriesId {
                panel,
                label: label.clone(),
                variant: variant.clone(),
            };
            if let Some(&index) = self.series_indexes.get(&id) {
                return index;
            }
            let index = self.add_series(Series::new(panel, None, label, variant));
            self.series_indexes.insert(id, index);
            return index;
        };
        let is_it = |&&index: &&usize| {
            let series = &self.series[index];
            series.panel == panel && series.variant == variant && series.label == label
        };
        if let Some(&index) = self.processes[owner].series.iter().find(is_it) {
            return index;
        }
        let index = self.add_series(Series::new(panel, process, label, variant));
        self.processes[owner].series.push(index);
        index
    }

    fn add_series(&mut self, mut series: Series) -> usize {
        self.last_serial = self.last_serial.checked_add(1).unwrap_or(1);
        series.serial = self.last_serial;
        let Some(index) = self.vacant_series.pop() else {
            self.series.push(series);
            return self.series.len() - 1;
        };
        self.series[index] = series;
        index
    }

    pub fn handle(&self, index: usize) -> SeriesHandle {
        SeriesHandle {
            index: index as u32,
            serial: NonZeroU32::new(self.series[index].serial).unwrap_or(NonZeroU32::MAX),
        }
    }

    /// `None` if it has been taken out.
    #[inline(always)]
    pub fn series_at(&self, handle: SeriesHandle) -> Option<&Series> {
        Some(&self.series.as_slice()[handle.index()])
            .filter(|series| series.serial == handle.serial.get())
    }

    /// Whether the series exists, and its last value still holds.
    pub fn is_open(&self, handle: SeriesHandle) -> bool {
        self.series_at(handle).is_some_and(Series::is_open)
    }

    pub fn remove_process(&mut self, index: usize) {
        for series in self.take_process(index).series {
            self.take_series(series);
        }
    }

    /// Adds a process that has ended to the one that stands for its kind, and takes it out.
    pub fn fold_process(&mut self, index: usize, fold: usize) {
        let process = self.take_process(index);
        let sum = &mut self.processes[fold];
        sum.folded += 1;
        sum.start = sum.start.min(process.start);
        sum.end = sum.end.max(process.end);
        sum.knows_io |= process.knows_io;
        let end = process.end.unwrap_or(Ticks::MAX).min(self.span().end);
        for &index in &process.series {
            let mut series = self.take_series(index);
            if series.is_hidden() {
                continue;
            }
            if series.is_open() {
                series.append(Point {
                    at: end,
                    value: f64::NAN,
                });
            }
            let sum = self.find_or_add_series(
                series.panel,
                Some(fold),
                series.label.clone(),
                series.variant.clone(),
            );
            self.point_count -= self.series[sum].points.len();
            self.series[sum].absorb(&series);
            self.point_count += self.series[sum].points.len();
        }
    }

    fn take_process(&mut self, index: usize) -> RecordedProcess {
        for number in 0..self.processes[index].series.len() {
            let series = self.processes[index].series[number];
            // The accounts and an export must see the end of a series whose own last line is lost.
            if self.series[series].is_open() {
                self.close(series, self.processes[index].end.unwrap_or_default());
                self.end_export_of(series);
            }
        }
        let process = std::mem::take(&mut self.processes[index]);
        self.processes[index].is_vacant = true;
        self.process_indexes.remove(&process.id());
        self.vacant_processes.push(index);
        process
    }

    fn take_series(&mut self, index: usize) -> Series {
        let series = std::mem::take(&mut self.series[index]);
        self.point_count -= series.points.len();
        self.vacant_series.push(index);
        series
    }
}
