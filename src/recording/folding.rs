//! Keeps a long run small. Processes that have ended outside the window are dropped, and once there
//! are too many, brief and small ones are summed by name. Totals stay exact.

use super::run::{Origin, RecordedProcess, Run};
use super::{TICKS_A_SECOND, Ticks, seconds};
use crate::snapshot::panel::Metric;
use crate::units::{Bytes, ProcessId};
use std::collections::{BTreeMap, VecDeque};

/// Each takes about a kibibyte, and a quarter of that on the page.
const MOST_PROCESSES: usize = 25_000;
/// Further names share one fold.
const MOST_FOLDS: usize = 200;
/// The last values of a process are written after its exit, and by several probes.
const SETTLING: Ticks = 30 * TICKS_A_SECOND as Ticks;

/// What counts as brief and small at first. All three grow if that leaves too many processes.
const BRIEF_SECONDS: f64 = 60.0;
const SMALL_RSS: Bytes = Bytes::mib(512);
const SMALL_GPU_MEMORY: Bytes = Bytes::mib(16);
const GROWTH: f64 = 4.0;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ProcessDetail {
    #[default]
    Folded,
    EveryProcess,
    /// Each is forgotten once it has ended, for an export that has had its values.
    Passing,
}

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

#[derive(Default)]
pub struct Folder {
    pub detail: ProcessDetail,
    /// In the order in which they ended.
    settling: VecDeque<Ended>,
    /// Positions in the run's processes.
    folds: BTreeMap<FoldKey, usize>,
    /// The next process is likely to belong there too.
    latest_fold: Option<usize>,
    /// What the limits of brief and small are multiplied by; `None` until folding has begun.
    leniency: Option<f64>,
    /// Added to [`MOST_PROCESSES`] for those that cannot be folded yet.
    extra_allowed: usize,
}

impl Folder {
    pub fn note_end(&mut self, run: &Run, id: ProcessId) {
        self.settling.push_back(Ended {
            id,
            settled_at: run.latest() + SETTLING,
        });
    }

    /// Call this after each sample.
    pub fn tidy(&mut self, run: &mut Run) {
        while self
            .settling
            .front()
            .is_some_and(|ended| ended.settled_at <= run.latest())
        {
            self.settle_first(run);
        }
        self.keep_within_limit(run);
    }

    /// Call this after the last line.
    pub fn finish(&mut self, run: &mut Run) {
        while !self.settling.is_empty() {
            self.settle_first(run);
        }
        self.keep_within_limit(run);
    }

    fn settle_first(&mut self, run: &mut Run) {
        let ended = self.settling.pop_front();
        let Some(index) = ended.and_then(|ended| run.find_process(ended.id)) else {
            return;
        };
        let process = &mut run.processes[index];
        // After a break it may have turned out to be still there.
        process.is_settled = process.end.is_some();
        let process = &run.processes[index];
        let is_wanted = self.detail != ProcessDetail::Passing && run.shows_process(process);
        if process.is_settled && !is_wanted {
            run.remove_process(index);
        } else {
            self.fold_if_minor(run, index);
        }
    }

    fn keep_within_limit(&mut self, run: &mut Run) {
        let is_within_limit = run.process_count() <= MOST_PROCESSES + self.extra_allowed;
        if is_within_limit || self.detail != ProcessDetail::Folded {
            return;
        }
        self.leniency = Some(self.leniency.map_or(1.0, |leniency| leniency * GROWTH));
        for index in 0..run.processes.len() {
            self.fold_if_minor(run, index);
        }
        self.extra_allowed = run.process_count().saturating_sub(MOST_PROCESSES / 2) * 2;
    }

    fn fold_if_minor(&mut self, run: &mut Run, index: usize) {
        let process = &run.processes[index];
        if !self
            .leniency
            .is_some_and(|leniency| is_minor(run, process, leniency))
        {
            return;
        }
        let fold = match self.latest_fold {
            Some(fold) if belongs_in(process, &run.processes[fold]) => fold,
            _ => self.find_or_add_fold(run, index),
        };
        self.latest_fold = Some(fold);
        run.fold_process(index, fold);
    }

    fn find_or_add_fold(&mut self, run: &mut Run, index: usize) -> usize {
        let process = &run.processes[index];
        let mut key = FoldKey {
            name: process.name().into(),
            user: process.user.clone(),
            owner: process.owner.clone(),
            is_recorded: process.is_recorded,
        };
        if self.folds.len() >= MOST_FOLDS && !self.folds.contains_key(&key) {
            key = FoldKey {
                name: "other programs".into(),
                is_recorded: key.is_recorded,
                ..FoldKey::default()
            };
        }
        *self.folds.entry(key).or_insert_with_key(|key| {
            let mut fold = RecordedProcess {
                origin: Origin::Discovered,
                user: key.user.clone(),
                owner: key.owner.clone(),
                is_recorded: key.is_recorded,
                start: Ticks::MAX,
                ..RecordedProcess::default()
            };
            fold.rename(0, key.name.clone());
            run.add_process(fold)
        })
    }
}

fn belongs_in(process: &RecordedProcess, fold: &RecordedProcess) -> bool {
    process.name() == fold.name()
        && process.user == fold.user
        && process.owner == fold.owner
        && process.is_recorded == fold.is_recorded
}

fn is_minor(run: &Run, process: &RecordedProcess, leniency: f64) -> bool {
    let Some(end) = process.end.filter(|_| process.is_settled) else {
        return false;
    };
    let is_small = |&index: &usize| {
        let series = &run.series[index];
        let limit = match Metric::ALL.get(series.panel) {
            Some(Metric::ProcessRss) => SMALL_RSS,
            Some(Metric::ProcessGpuMemory) => SMALL_GPU_MEMORY,
            _ => return true,
        };
        let peak = series.totals(end).peak;
        peak.is_none_or(|peak| peak.value < limit.0 as f64 * leniency)
    };
    seconds(end - process.start) < BRIEF_SECONDS * leniency && process.series.iter().all(is_small)
}
