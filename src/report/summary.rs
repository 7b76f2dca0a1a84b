//! Peaks, totals and top processes of a run, for every form of report.

use super::cost::{Cost, Meters};
use super::notes::{commands_of_several_runs, note_on_folding, note_on_thinning, notes};
use super::ongoing;
use crate::recording::run::{Mark, RecordedProcess, Run, RunPart};
use crate::recording::{Interval, Series, Ticks, Totals, seconds, ticks};
use crate::snapshot::activity::{COUNTERS, Counted};
use crate::snapshot::event::Event;
use crate::snapshot::finding::Severity;
use crate::snapshot::panel::Metric;
use crate::text::counted;
use crate::units::{Bytes, span};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// A process that never held this much GPU memory is ranked like one that held none.
const MIN_RANKED_GPU_MEMORY: Bytes = Bytes::mib(1);

/// What one process used. `None` was not recorded.
#[derive(Clone, Copy, Default)]
pub struct UsageTotals {
    pub peak_rss: Option<Bytes>,
    pub peak_gpu_memory: Option<Bytes>,
    pub gpu_seconds: Option<f64>,
    /// One for each of the [`COUNTERS`], in seconds or whole bytes.
    pub counters: [Option<f64>; COUNTERS.len()],
}

impl UsageTotals {
    pub fn of(run: &Run, process: &RecordedProcess) -> UsageTotals {
        let mut usage = UsageTotals::default();
        for (counter, total) in COUNTERS.iter().zip(&mut usage.counters) {
            // I/O has no series until there is some.
            *total = (process.knows_io && !counter.is_time()).then_some(0.0);
        }
        for series in process.series.iter().map(|&position| &run.series[position]) {
            let totals = series.totals(run.span().end);
            if let Some(metric) = series.metric()
                && totals.peak.is_some()
            {
                usage.add_series(metric, &series.variant, totals);
            }
        }
        usage
    }

    fn add_series(&mut self, metric: Metric, variant: &str, totals: Totals) {
        let peak = totals.peak.map(|peak| Bytes(peak.value as u64));
        // Loads are in percent.
        let busy_seconds = totals.integral / 100.0;
        match (metric, variant) {
            (Metric::ProcessRss, "") => self.peak_rss = peak,
            (Metric::ProcessGpuMemory, "" | "allocated") => {
                self.peak_gpu_memory = self.peak_gpu_memory.max(peak)
            }
            (Metric::ProcessGpu, "") => self.gpu_seconds = Some(busy_seconds),
            _ => {
                for (counter, total) in COUNTERS.iter().zip(&mut self.counters) {
                    if counter.metric == metric && counter.variant == variant {
                        *total = Some(if counter.is_time() {
                            busy_seconds
                        } else {
                            totals.integral.round()
                        });
                    }
                }
            }
        }
    }

    pub fn total(&self, counted: Counted) -> Option<f64> {
        self.counters[counted as usize]
    }

    pub fn bytes(&self, counted: Counted) -> Option<Bytes> {
        self.total(counted).map(|bytes| Bytes(bytes as u64))
    }

    pub fn ranked_gpu_memory(&self) -> Option<Bytes> {
        self.peak_gpu_memory
            .filter(|&peak| peak >= MIN_RANKED_GPU_MEMORY)
    }

    /// Sorts the recorded processes first, and then the heavier. What its children did does not
    /// make a shell heavy.
    pub fn rank(&self, is_recorded: bool) -> impl Ord + use<> {
        Reverse((
            is_recorded,
            self.ranked_gpu_memory(),
            self.total(Counted::Cpu).map(ticks),
            self.peak_rss,
        ))
    }
}

fn add_known(first: Option<f64>, second: Option<f64>) -> Option<f64> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first + second),
        _ => first.or(second),
    }
}

/// A series with its totals.
pub struct SeriesSummary<'a> {
    pub series: &'a Series,
    pub totals: Totals,
}

/// For how long one verdict held.
pub struct VerdictTime<'a> {
    /// With its cause.
    pub state: &'a str,
    pub seconds: f64,
    /// Of the time that had any verdict.
    pub share: f64,
}

/// A process with what it used.
pub struct ProcessSummary<'a> {
    pub process: &'a RecordedProcess,
    pub usage: UsageTotals,
}

/// What the window and the selection leave of a run, ranked and summed.
pub struct Summary<'a> {
    pub run: &'a Run,
    /// The series that belong to no process, in the order of the panels.
    pub series: Vec<SeriesSummary<'a>>,
    /// What the recorded processes used together; `None` in a recording of a whole machine.
    pub cost: Option<Cost>,
    pub own_cpu_seconds: Option<f64>,
    meters: Meters<'a>,
    /// The recorded ones first. Then holders of GPU memory come first, and the rest by CPU time.
    pub processes: Vec<ProcessSummary<'a>>,
    /// Peaks are left empty, because those of several processes do not add up.
    pub total: UsageTotals,
    /// In order of time, like the marks. A state that still holds may have begun before the window.
    pub events: Vec<&'a Event>,
    pub marks: Vec<&'a Mark>,
    pub notes: Vec<String>,
}

impl<'a> Summary<'a> {
    pub fn of(run: &'a Run) -> Summary<'a> {
        let mut summary = Summary::without_notes_on_size(run);
        summary.notes.extend(note_on_folding(run));
        summary.notes.extend(note_on_thinning(run));
        summary
    }

    /// For an output that lists the folded processes too.
    pub fn with_every_process(run: &'a Run) -> Summary<'a> {
        let mut summary = Summary::without_notes_on_size(run);
        summary
            .processes
            .retain(|summed| summed.process.folded == 0);
        summary.notes.extend(note_on_thinning(run));
        summary
    }

    fn without_notes_on_size(run: &'a Run) -> Summary<'a> {
        let mut processes = ranked_processes(run);
        // A run's workers belong to it whichever GPU is chosen.
        let recorded = processes.partition_point(|summed| summed.process.is_recorded);
        let own_cpu_seconds = total_usage(&processes[..recorded]).total(Counted::Cpu);
        processes.retain(|summed| run.shows_process(summed.process));
        Summary {
            own_cpu_seconds,
            run,
            series: series_without_process(run),
            cost: run.shows_own_processes().then(|| Cost::of_run(run)),
            meters: Meters::of(run),
            total: total_usage(&processes),
            processes,
            events: shown_events(run),
            marks: shown_marks(run),
            notes: notes(run),
        }
    }

    /// For the short text: a report on some processes leaves out the GPUs and events of others.
    pub fn without_neighbours(mut self) -> Summary<'a> {
        let run = self.run;
        if !run.shows_own_processes() {
            return self;
        }
        let mut foreign = run.accounts.balance(run.span().end).gpus;
        // A run that was seen on no GPU may yet have used one whose holders have no PIDs here.
        let was_seen = foreign.iter().any(|gpu| gpu.had_recorded_holder);
        let sees_holders = foreign.iter().any(|gpu| gpu.had_other_holder);
        foreign.retain(|gpu| {
            let is_free_or_others = gpu.had_other_holder || gpu.time.held_seconds == 0.0;
            run.selection.gpus.is_empty()
                && !gpu.had_recorded_holder
                && (was_seen || sees_holders && is_free_or_others)
        });
        let is_foreign = |label: &String| foreign.iter().any(|gpu| gpu.label == *label);
        self.series
            .retain(|summed| !is_foreign(&summed.series.label));

        let processes = || run.processes.iter().filter(|process| !process.is_vacant);
        let mut foreign_pids = BTreeSet::from_iter(processes().map(|process| process.pid));
        for process in processes().filter(|process| process.is_recorded) {
            foreign_pids.remove(&process.pid);
        }
        let all_events = self.events.len();
        self.events.retain(|event| {
            let is_of_others = match event.finding.pid {
                Some(pid) => foreign_pids.contains(&pid),
                None => run
                    .accounts
                    .gpu_of(event)
                    .is_some_and(|gpu| is_foreign(&gpu.label)),
            };
            !is_of_others || event.finding.severity == Severity::Critical
        });
        let left_out = [
            (foreign.len(), "GPU"),
            (all_events - self.events.len(), "event"),
        ];
        let left_out = left_out.iter().filter(|(count, _)| *count > 0);
        let left_out = Vec::from_iter(left_out.map(|&(count, what)| counted(count, what)));
        if !left_out.is_empty() {
            self.notes.push(format!(
                "--all adds what is not this run's: {}.",
                left_out.join(" and ")
            ));
        }
        self
    }

    /// Those that the run is about. In a recording of a whole machine, that is all.
    pub fn own_processes(&self) -> &[ProcessSummary<'a>] {
        let is_own =
            |summed: &ProcessSummary<'_>| self.cost.is_none() || summed.process.is_recorded;
        &self.processes[..self.processes.partition_point(is_own)]
    }

    pub fn own_total(&self) -> UsageTotals {
        total_usage(self.own_processes())
    }

    /// Of as much of a region as lies in the run.
    pub fn cost_of(&self, region: &Mark) -> Cost {
        let span = self.run.span();
        self.meters.measure(Interval {
            start: region.start.max(span.start),
            end: region.end.unwrap_or(span.end).min(span.end),
        })
    }

    pub fn series_of(&self, metric: Metric) -> impl Iterator<Item = &SeriesSummary<'a>> {
        self.series
            .iter()
            .filter(move |summed| summed.series.panel == metric as usize)
    }

    /// Those on the recorded job, the longest first.
    pub fn own_verdicts(&self) -> Vec<VerdictTime<'a>> {
        if !self
            .run
            .shown_parts()
            .iter()
            .any(|part| part.is_command_chosen)
        {
            return Vec::new();
        }
        let own = || {
            self.series_of(Metric::Progress)
                .filter(|summed| !summed.series.is_of_gpu && summed.totals.integral > 0.0)
        };
        let judged: f64 = own().map(|summed| summed.totals.integral).sum();
        let mut verdicts: Vec<VerdictTime<'a>> = Vec::new();
        for &SeriesSummary { series, totals } in own() {
            let seconds = totals.integral;
            let position = verdicts.partition_point(|longer| longer.seconds >= seconds);
            verdicts.insert(
                position,
                VerdictTime {
                    state: &series.variant,
                    seconds,
                    share: seconds / judged,
                },
            );
        }
        verdicts
    }

    pub fn gpu_labels(&self) -> Vec<&'a str> {
        let mut labels = Vec::new();
        for summed in self.series.iter().filter(|summed| summed.series.is_of_gpu) {
            if !labels.contains(&summed.series.label.as_str()) {
                labels.push(&summed.series.label);
            }
        }
        labels
    }

    /// Whether the peaks of RSS take in those that lay between samples.
    pub fn has_true_rss_peaks(&self) -> bool {
        let parts = self.run.shown_parts();
        !parts.is_empty() && parts.iter().all(|part| part.has_peaks)
    }

    pub fn has_gpu(&self) -> bool {
        self.run.series.iter().any(|series| series.is_of_gpu)
    }

    /// A script sees for itself that a run has no GPU, and takes a note for trouble.
    pub fn notes_for_people(&self) -> Vec<String> {
        let mut notes = self.notes.clone();
        if !self.has_gpu() {
            notes.push("No GPU was found while this was recorded.".into());
        }
        notes
    }

    /// `None` unless the report is of a single run of a command.
    pub fn only_part(&self) -> Option<&'a RunPart> {
        match self.run.shown_parts() {
            [only] => Some(only),
            _ => None,
        }
    }

    pub fn command(&self) -> Option<&'a str> {
        self.only_part()?.command.as_deref()
    }

    pub fn exit_status(&self) -> Option<u64> {
        self.only_part()?.exit_status
    }

    pub fn duration_seconds(&self) -> f64 {
        seconds(self.run.span().length())
    }

    /// How much of a stretch of time lies in the run. One without an end lasts until the run ends.
    pub fn seconds_within(&self, start: Ticks, end: Option<Ticks>) -> f64 {
        let span = self.run.span();
        let start = start.max(span.start);
        let end = end.unwrap_or(span.end).min(span.end);
        seconds(end - start).max(0.0)
    }

    /// Such as `python3 train.py on studio`.
    pub fn title(&self) -> String {
        let command = match commands_of_several_runs(self.run) {
            Some(runs) => counted(runs.len(), "run"),
            None => self.command().unwrap_or("Recording").into(),
        };
        match &self.run.hostname {
            Some(hostname) => format!("{command} on {hostname}"),
            None => command,
        }
    }

    /// When, how long, and how it ended.
    pub fn subtitle(&self) -> String {
        let start = self.run.time(self.run.span().start);
        let start = start.to_string().replace('T', " ");
        let mut subtitle = format!("{start} · {}", span(self.duration_seconds()));
        if let Some(status) = self.exit_status() {
            subtitle += &format!(" · exit status {status}");
        }
        subtitle
    }
}

fn series_without_process(run: &Run) -> Vec<SeriesSummary<'_>> {
    let end = run.span().end;
    let mut summaries = Vec::new();
    for series in run
        .series
        .iter()
        .filter(|series| series.process.is_none() && run.shows_series(series))
    {
        let totals = series.totals(end);
        if totals.peak.is_some() {
            summaries.push(SeriesSummary { series, totals });
        }
    }
    // Comparing the length first puts `GPU 2` before `GPU 10`.
    summaries.sort_by_key(|&SeriesSummary { series, .. }| {
        (series.panel, series.label.len(), series.label.as_str())
    });
    summaries
}

fn ranked_processes(run: &Run) -> Vec<ProcessSummary<'_>> {
    let processes = run.processes.iter().filter(|process| !process.is_vacant);
    let mut summaries = Vec::from_iter(processes.map(|process| ProcessSummary {
        process,
        usage: UsageTotals::of(run, process),
    }));
    summaries.sort_by_key(|summary| summary.usage.rank(summary.process.is_recorded));
    summaries
}

/// The time of their children counts as their own.
fn total_usage(processes: &[ProcessSummary<'_>]) -> UsageTotals {
    let mut total = UsageTotals::default();
    for ProcessSummary { usage, .. } in processes {
        for (sum, &amount) in total.counters.iter_mut().zip(&usage.counters) {
            *sum = add_known(*sum, amount);
        }
    }
    let children = total.counters[Counted::ChildrenCpu as usize].take();
    total.counters[Counted::Cpu as usize] = add_known(total.total(Counted::Cpu), children);
    total
}

fn shown_events(run: &Run) -> Vec<&Event> {
    let mut events = Vec::from_iter(run.events.iter().filter(|event| is_chosen(run, event)));
    events.sort_by_key(|event| ticks(event.seconds));
    let mut shown = ongoing::at_start(run, &events);
    events.retain(|event| run.shows(ticks(event.seconds), Some(ticks(event.seconds))));
    shown.append(&mut events);
    shown
}

/// Whether `--gpu` and `--pid` leave it in.
fn is_chosen(run: &Run, event: &Event) -> bool {
    let is_of_chosen_gpu = run.selection.gpus.is_empty()
        || event.finding.gpu.is_none()
        || run.accounts.gpu_of(event).is_some();
    let is_chosen_process = |pid| {
        let mut processes = run.processes.iter();
        !run.selection.chooses_processes()
            || processes.any(|process| process.pid == pid && run.shows_process(process))
    };
    is_of_chosen_gpu && event.finding.pid.is_none_or(is_chosen_process)
}

fn shown_marks(run: &Run) -> Vec<&Mark> {
    let mut marks = Vec::new();
    for mark in &run.marks {
        let end = if mark.is_region {
            mark.end
        } else {
            Some(mark.start)
        };
        if run.shows(mark.start, end) {
            marks.push(mark);
        }
    }
    marks.sort_by_key(|mark| mark.start);
    marks
}
