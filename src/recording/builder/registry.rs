//! Adding processes and series to a run, finding them, and taking them out again. Their positions
//! never change, so one that is taken out leaves a free place for the next.

use super::RunBuilder;
use crate::recording::run::{RecordedProcess, Run};
use crate::recording::{Series, Ticks};
use crate::units::ProcessId;
use std::collections::BTreeMap;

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
    position: u32,
    serial: u32,
}

impl SeriesHandle {
    pub fn of(run: &Run, position: usize) -> SeriesHandle {
        SeriesHandle {
            position: position as u32,
            serial: run.series[position].serial,
        }
    }

    /// `None` if the series has been taken out.
    pub fn position_in(self, run: &Run) -> Option<usize> {
        let position = self.position as usize;
        (run.series[position].serial == self.serial).then_some(position)
    }

    /// `None` unless the series exists, and its last value still holds.
    pub fn open_position_in(self, run: &Run) -> Option<usize> {
        self.position_in(run)
            .filter(|&position| run.series[position].open_point().is_some())
    }
}

/// The indexes into a run's lists.
#[derive(Default)]
pub struct Registry {
    process_positions: BTreeMap<ProcessId, usize>,
    series_positions: BTreeMap<SeriesId, usize>,
    /// The label of each GPU, by its address.
    gpu_labels: BTreeMap<String, String>,
    vacant_processes: Vec<usize>,
    vacant_series: Vec<usize>,
    last_serial: u32,
}

impl Registry {
    pub fn find_process(&self, id: ProcessId) -> Option<usize> {
        self.process_positions.get(&id).copied()
    }

    /// The one label of the GPU at `address`. Each run numbers its GPUs anew, so in a folder of
    /// several runs a label may be taken by another card already. `label` is empty for a holder's
    /// series, which may be the only one that its GPU has.
    pub fn gpu_label(&mut self, address: &str, label: String) -> String {
        if let Some(known) = self.gpu_labels.get(address) {
            return known.clone();
        }
        let label = if label.is_empty() {
            address.into()
        } else if self.gpu_labels.values().any(|other| *other == label) {
            format!("{label} at {address}")
        } else {
            label
        };
        self.gpu_labels.insert(address.into(), label.clone());
        label
    }
}

/// Puts `item` in a free place of `list`, or else at its end, and returns its position.
fn place<T>(list: &mut Vec<T>, vacant: &mut Vec<usize>, item: T) -> usize {
    let Some(position) = vacant.pop() else {
        list.push(item);
        return list.len() - 1;
    };
    list[position] = item;
    position
}

impl RunBuilder<'_> {
    pub(super) fn process_count(&self) -> usize {
        self.run.processes.len() - self.registry.vacant_processes.len()
    }

    pub fn find_or_add_process(&mut self, id: ProcessId, seen_at: Ticks) -> usize {
        let Registry {
            process_positions,
            vacant_processes,
            ..
        } = &mut self.registry;
        *process_positions.entry(id).or_insert_with(|| {
            let process = RecordedProcess {
                pid: id.pid,
                born: id.born,
                start: seen_at,
                ..RecordedProcess::default()
            };
            place(&mut self.run.processes, vacant_processes, process)
        })
    }

    /// For a sum of processes, which no PID finds.
    pub(super) fn add_fold(&mut self, fold: RecordedProcess) -> usize {
        place(
            &mut self.run.processes,
            &mut self.registry.vacant_processes,
            fold,
        )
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
            if let Some(&position) = self.registry.series_positions.get(&id) {
                return position;
            }
            let position = self.add_series(Series::new(panel, None, label, variant));
            self.registry.series_positions.insert(id, position);
            return position;
        };
        let is_it = |&&position: &&usize| {
            let series = &self.run.series[position];
            series.panel == panel && series.variant == variant && series.label == label
        };
        if let Some(&position) = self.run.processes[owner].series.iter().find(is_it) {
            return position;
        }
        let position = self.add_series(Series::new(panel, process, label, variant));
        self.run.processes[owner].series.push(position);
        position
    }

    fn add_series(&mut self, mut series: Series) -> usize {
        let registry = &mut self.registry;
        registry.last_serial = registry.last_serial.checked_add(1).unwrap_or(1);
        series.serial = registry.last_serial;
        series.keeps_points = self.points.keeps(&series);
        place(&mut self.run.series, &mut registry.vacant_series, series)
    }

    /// Its series stay until [`RunBuilder::take_series`] is called for each.
    pub(super) fn take_process(&mut self, position: usize) -> RecordedProcess {
        let vacancy = RecordedProcess {
            is_vacant: true,
            ..RecordedProcess::default()
        };
        let process = std::mem::replace(&mut self.run.processes[position], vacancy);
        self.registry.process_positions.remove(&process.id());
        self.registry.vacant_processes.push(position);
        process
    }

    pub(super) fn take_series(&mut self, position: usize) -> Series {
        let series = std::mem::take(&mut self.run.series[position]);
        self.points.count -= series.points.len();
        self.run.accounts.forget(position);
        self.registry.vacant_series.push(position);
        series
    }
}
