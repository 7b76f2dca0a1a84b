//! Asking nvidia-smi, which may be missing, slow or stuck.

mod absence;
mod queries;

use super::card;
use super::merge::Answer;
use crate::collect::drivers::interface::Round;
use crate::collect::drivers::nvidia::troubles::SmiTrouble;
use crate::kernel::nvidia::procfs::Release;
use crate::kernel::nvidia::report::{CardReport, ProcessReport};
use crate::kernel::nvidia::smi::{self, Table};
use crate::os::lanes::Task;
use crate::os::program::Program;
use crate::snapshot::gpu::Presence;
use queries::{Outcome, Runner, trouble_of};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Under WSL, it lies here and is not on the `PATH` of root or of a service.
const WSL_FOLDER: &str = "/usr/lib/wsl/lib";
/// Remapped rows and NVLink each cost a run, and seldom change.
const RARE_QUERIES_EVERY: Duration = Duration::from_secs(60);
/// Without persistence mode, a large and healthy machine takes 30 s.
const LONGEST_RUN: Duration = Duration::from_secs(120);
/// The figures of a run that came too late for its own collection are shown up to this age.
const OLDEST_SHOWN: Duration = Duration::from_secs(300);

/// What it said, in the form in which a capture keeps it.
#[derive(Default)]
pub struct SmiOutput {
    pub gpus: Table,
    pub processes: Vec<ProcessReport>,
    /// The cards that have no row.
    pub absent: Vec<CardReport>,
    /// The answers to the rare queries.
    pub rare: Vec<CardReport>,
    pub trouble: Option<SmiTrouble>,
    pub read_at: Option<Instant>,
}

impl SmiOutput {
    pub fn answer(&self) -> Answer {
        let mut cards = self.gpus.cards();
        cards.extend(self.absent.iter().chain(&self.rare).cloned());
        Answer {
            version: self.gpus.driver_version(),
            cards,
            processes: self.processes.clone(),
            read_at: self.read_at,
        }
    }
}

/// Runs nvidia-smi, and keeps its latest answer.
#[derive(Default)]
pub struct Smi {
    pub output: SmiOutput,
    program: Option<Arc<Program>>,
    /// The fields that it accepted last time.
    gpu_fields: Option<String>,
    runs: Option<Runs>,
    /// After a timeout, how long the next run may take. It then outlasts its collection.
    extended_limit: Option<Duration>,
    /// How long the last run took, if that is too long to wait for.
    slow_duration: Option<Duration>,
    rare_asked_at: Option<Instant>,
}

struct Runs {
    started_at: Instant,
    gpus: Task<Finished>,
    processes: Option<Task<Outcome>>,
    rare: Vec<Task<Vec<CardReport>>>,
    /// The collection that started them has stopped waiting.
    are_late: bool,
}

struct Finished {
    outcome: Outcome,
    at: Instant,
}

impl Runs {
    fn are_done(&self) -> bool {
        self.gpus.is_done()
            && self.processes.iter().all(Task::is_done)
            && self.rare.iter().all(Task::is_done)
    }
}

impl Smi {
    pub fn start(&mut self, round: &Round<'_>) {
        if let Some(runs) = self.runs.take_if(|runs| runs.are_done()) {
            self.accept(runs, round);
        }
        if self.runs.is_some() {
            return;
        }
        // One that is not found is looked for again, since it may be installed while a service
        // runs.
        let program = match self.program.clone().map_or_else(
            || Program::find("nvidia-smi", WSL_FOLDER, round.lanes.root()).map(Arc::new),
            Ok,
        ) {
            Ok(program) => self.program.insert(program).clone(),
            Err(failure) => return self.give_up(Some(trouble_of(failure))),
        };
        let started_at = Instant::now();
        let runner = Runner {
            program,
            deadline: self
                .extended_limit
                .map_or(round.deadlines.details, |limit| started_at + limit),
            addresses: card::among(round.devices)
                .map(|card| card.device.address.clone())
                .collect(),
            visible: absence::visible_addresses(round),
        };
        let version =
            card::among(round.devices).find_map(|card| card.device.driver_version.as_deref());
        let fields = self
            .gpu_fields
            .clone()
            .unwrap_or_else(|| smi::gpu_fields(version.and_then(Release::parse)));

        let gpu_runner = runner.clone();
        let gpu_fields = fields.clone();
        let gpus = round.lanes.start(move |_| Finished {
            outcome: gpu_runner.query("gpu", &gpu_fields),
            at: Instant::now(),
        });
        let processes = round.with_processes.then(|| {
            let runner = runner.clone();
            round
                .lanes
                .start(move |_| runner.query("compute-apps", smi::APP_FIELDS))
        });
        let is_rare_due = self
            .rare_asked_at
            .is_none_or(|at| at.elapsed() >= RARE_QUERIES_EVERY);
        let rare = if is_rare_due {
            start_rare_queries(round, &runner, &fields)
        } else {
            Vec::new()
        };
        self.runs = Some(Runs {
            started_at,
            gpus,
            processes,
            rare,
            are_late: false,
        });
    }

    pub fn finish(&mut self, round: &Round<'_>) {
        let Some(mut runs) = self.runs.take() else {
            return;
        };
        let is_awaited = !runs.are_late && self.slow_duration.is_none();
        let deadline = if is_awaited {
            round.deadlines.end
        } else {
            Instant::now()
        };
        if round.lanes.wait(deadline, &|| runs.are_done()) {
            return self.accept(runs, round);
        }
        runs.are_late = true;
        self.runs = Some(runs);
        match self.output.read_at.zip(self.slow_duration) {
            Some((read_at, took)) if read_at.elapsed() < OLDEST_SHOWN => {
                self.output.trouble = Some(SmiTrouble::Slow {
                    took,
                    age: read_at.elapsed(),
                })
            }
            _ => self.give_up(Some(SmiTrouble::TimedOut)),
        }
    }

    pub fn give_up(&mut self, trouble: Option<SmiTrouble>) {
        self.output = SmiOutput {
            trouble,
            ..SmiOutput::default()
        };
        self.rare_asked_at = None;
    }

    /// Keeps only the answers to the rare queries.
    pub fn forget_figures(&mut self) {
        self.output = SmiOutput {
            rare: std::mem::take(&mut self.output.rare),
            ..SmiOutput::default()
        };
    }

    fn accept(&mut self, runs: Runs, round: &Round<'_>) {
        let Some(Finished { outcome, at }) = runs.gpus.finish(&mut Vec::new()) else {
            return;
        };
        let processes = runs
            .processes
            .and_then(|task| task.finish(&mut Vec::new()))
            .unwrap_or_default();
        let trouble = outcome.trouble.clone().or(processes.trouble);
        self.learn_pace(
            at - runs.started_at,
            &trouble,
            round.deadlines.details - round.deadlines.began,
        );
        if matches!(trouble, Some(SmiTrouble::Refused(_))) {
            // An upgrade may have moved it.
            self.program = None;
        }
        self.gpu_fields = Some(outcome.table.fields.clone());

        let absent = absence::explain(round, &outcome);
        let mut rare = std::mem::take(&mut self.output.rare);
        if outcome.table.rows.is_empty() {
            rare.clear();
            self.rare_asked_at = None;
        } else if !runs.rare.is_empty() {
            rare = runs
                .rare
                .into_iter()
                .flat_map(|task| task.finish(&mut Vec::new()))
                .flatten()
                .collect();
            self.rare_asked_at = Some(runs.started_at);
        }
        self.output = SmiOutput {
            trouble: remaining_trouble(
                trouble,
                &outcome,
                &absent,
                card::among(round.devices).count(),
            ),
            processes: processes.table.processes(),
            gpus: outcome.table,
            absent,
            rare,
            read_at: Some(at),
        };
    }

    /// `usual_limit` is as long as a collection waits.
    fn learn_pace(&mut self, took: Duration, trouble: &Option<SmiTrouble>, usual_limit: Duration) {
        let is_slow = took > usual_limit;
        if *trouble == Some(SmiTrouble::TimedOut) {
            self.extended_limit =
                Some(LONGEST_RUN.min(self.extended_limit.unwrap_or(usual_limit) * 4));
            self.slow_duration = None;
        } else {
            self.extended_limit = is_slow.then_some(LONGEST_RUN);
            self.slow_duration = is_slow.then_some(took);
        }
    }
}

fn start_rare_queries(
    round: &Round<'_>,
    runner: &Runner,
    gpu_fields: &str,
) -> Vec<Task<Vec<CardReport>>> {
    let mut tasks = Vec::new();
    // A GeForce has no spare rows, and at most a bridge that is seldom fitted.
    if card::among(round.devices).all(|card| card.device.name.contains("GeForce")) {
        return tasks;
    }
    let is_known_to_be_asked =
        card::among(round.devices).any(|card| card.device.driver_version.is_some());
    if !(is_known_to_be_asked && gpu_fields.contains("remapped_rows")) {
        let runner = runner.clone();
        tasks.push(round.lanes.start(move |_| {
            runner
                .query("remapped-rows", smi::REMAP_FIELDS)
                .table
                .cards()
        }));
    }
    if round.with_checks {
        let runner = runner.clone();
        tasks.push(
            round
                .lanes
                .start(move |_| smi::nvlinks(&runner.nvlink_status())),
        );
    }
    tasks
}

/// A failure needs no finding of its own once it has been traced to single cards.
fn remaining_trouble(
    trouble: Option<SmiTrouble>,
    outcome: &Outcome,
    absent: &[CardReport],
    cards: usize,
) -> Option<SmiTrouble> {
    let rows = outcome.table.rows.len();
    let has_failed_card = absent
        .iter()
        .any(|card| matches!(card.presence, Presence::Failed(_)));
    match trouble {
        Some(SmiTrouble::Failed { .. }) if has_failed_card && rows + absent.len() >= cards => None,
        None if rows == 0 => Some(SmiTrouble::Failed {
            status: Some(0),
            message: "it listed no GPU".into(),
        }),
        trouble => trouble,
    }
}
