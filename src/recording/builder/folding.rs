//! Keeps a long run small. Processes that have ended outside the window are dropped, and once there
//! are too many, brief and small ones are summed by name. Totals stay exact.

use super::RunBuilder;
use crate::recording::run::{Origin, RecordedProcess, Run};
use crate::recording::{Point, TICKS_A_SECOND, Ticks, seconds};
use crate::snapshot::panel::Metric;
use crate::units::{Bytes, ProcessId};
use std::collections::{BTreeMap, VecDeque};

/// Each takes about a kibibyte, and a quarter of that on the page.
const MAX_PROCESSES: usize = 25_000;
/// Further names share one fold.
const MAX_FOLDS: usize = 200;
/// The last values of a process are written after its exit, and by several probes.
const SETTLING: Ticks = 30 * TICKS_A_SECOND as Ticks;
/// What counts as brief and small at first. All three grow if that leaves too many processes.
const BRIEF_SECONDS: f64 = 60.0;
const SMALL_RSS: Bytes = Bytes::mib(512);
const SMALL_GPU_MEMORY: Bytes = Bytes::mib(16);
const GROWTH: f64 = 4.0;

/// What the processes of one fold have in common.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct FoldKey {
    name: String,
    user: Option<String>,
    owner: Option<String>,
    is_recorded: bool,
}

struct Ended {
    id: ProcessId,
    settled_at: Ticks,
}

/// The processes that wait to be settled, and the sums so far.
#[derive(Default)]
pub struct Folding {
    /// In the order in which they ended.
    settling: VecDeque<Ended>,
    /// Positions in the run's processes.
    folds: BTreeMap<FoldKey, usize>,
    /// What the limits of brief and small are multiplied by; `None` until folding has begun.
    leniency: Option<f64>,
    /// Added to [`MAX_PROCESSES`] for those that cannot be folded yet.
    extra_allowed: usize,
}

impl Folding {
    pub fn note_end(&mut self, id: ProcessId, now: Ticks) {
        self.settling.push_back(Ended {
            id,
            settled_at: now + SETTLING,
        });
    }
}

impl RunBuilder<'_> {
    /// Deals with the processes of which nothing more will be recorded.
    pub(super) fn settle_due(&mut self) {
        self.settle_until(self.run.latest());
    }

    pub(super) fn settle_all(&mut self) {
        self.settle_until(Ticks::MAX);
    }

    fn settle_until(&mut self, now: Ticks) {
        while let Some(&Ended { id, settled_at }) = self.folding.settling.front()
            && settled_at <= now
        {
            self.folding.settling.pop_front();
            if let Some(position) = self.registry.find_process(id) {
                self.settle(position);
            }
        }
        if self.process_count() > MAX_PROCESSES + self.folding.extra_allowed {
            self.folding.leniency = Some(
                self.folding
                    .leniency
                    .map_or(1.0, |leniency| leniency * GROWTH),
            );
            for position in 0..self.run.processes.len() {
                self.fold_if_minor(position);
            }
            self.folding.extra_allowed = self.process_count().saturating_sub(MAX_PROCESSES / 2) * 2;
        }
    }

    fn settle(&mut self, position: usize) {
        let process = &mut self.run.processes[position];
        // After a break it may have turned out to be still there.
        process.is_settled = process.end.is_some();
        if !process.is_settled || self.run.shows_process(&self.run.processes[position]) {
            return self.fold_if_minor(position);
        }
        self.close_series_of(position);
        for series in self.take_process(position).series {
            self.take_series(series);
        }
    }

    /// The accounts and a listener must see the end of a series whose own last line is lost.
    fn close_series_of(&mut self, process: usize) {
        for number in 0..self.run.processes[process].series.len() {
            let position = self.run.processes[process].series[number];
            if self.run.series[position].open_point().is_some() {
                self.close(
                    position,
                    self.run.processes[process].end.unwrap_or_default(),
                );
                if let Some(feed) = &mut self.feed {
                    feed.cut_off(&self.run, position);
                }
            }
        }
    }

    fn fold_if_minor(&mut self, position: usize) {
        let process = &self.run.processes[position];
        if !self
            .folding
            .leniency
            .is_some_and(|leniency| is_minor(&self.run, process, leniency))
        {
            return;
        }
        let fold = self.find_or_add_fold(position);
        self.close_series_of(position);
        if let Some(feed) = &mut self.feed {
            feed.listener
                .before_folding(&self.run, &self.run.processes[position]);
        }
        let process = self.take_process(position);
        let sum = &mut self.run.processes[fold];
        sum.folded += 1;
        sum.start = sum.start.min(process.start);
        sum.end = sum.end.max(process.end);
        sum.knows_io |= process.knows_io;
        let end = process.end.unwrap_or(Ticks::MAX).min(self.run.span().end);
        for position in process.series {
            let mut series = self.take_series(position);
            if !series.is_hidden() {
                series.push(Point {
                    at: end,
                    value: f64::NAN,
                });
                let sum = self.find_or_add_series(
                    series.panel,
                    Some(fold),
                    series.label.clone(),
                    series.variant.clone(),
                );
                let sum = &mut self.run.series[sum];
                self.points.count -= sum.points.len();
                sum.absorb(&series);
                self.points.count += sum.points.len();
            }
        }
    }

    fn find_or_add_fold(&mut self, position: usize) -> usize {
        let process = &self.run.processes[position];
        let mut key = FoldKey {
            name: self.run.name_of(process).into(),
            user: process.user.clone(),
            owner: process.owner.clone(),
            is_recorded: process.is_recorded,
        };
        let folds = &self.folding.folds;
        if folds.len() >= MAX_FOLDS && !folds.contains_key(&key) {
            key = FoldKey {
                name: "other programs".into(),
                is_recorded: key.is_recorded,
                ..FoldKey::default()
            };
        }
        if let Some(&known) = folds.get(&key) {
            return known;
        }
        let mut fold = RecordedProcess {
            origin: Origin::Discovered,
            user: key.user.clone(),
            owner: key.owner.clone(),
            is_recorded: key.is_recorded,
            start: Ticks::MAX,
            ..RecordedProcess::default()
        };
        fold.rename(0, key.name.clone());
        let position = self.add_fold(fold);
        self.folding.folds.insert(key, position);
        position
    }
}

fn is_minor(run: &Run, process: &RecordedProcess, leniency: f64) -> bool {
    let Some(end) = process.end.filter(|_| process.is_settled) else {
        return false;
    };
    let is_small = |&position: &usize| {
        let series = &run.series[position];
        let limit = match series.metric() {
            Some(Metric::ProcessRss) => SMALL_RSS,
            Some(Metric::ProcessGpuMemory) => SMALL_GPU_MEMORY,
            _ => return true,
        };
        let peak = series.totals(end).peak;
        peak.is_none_or(|peak| peak.value < limit.0 as f64 * leniency)
    };
    seconds(end - process.start) < BRIEF_SECONDS * leniency && process.series.iter().all(is_small)
}
