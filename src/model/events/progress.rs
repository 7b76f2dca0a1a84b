//! Turns the verdicts on jobs into events, once they have held for a while.

use super::Observation;
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::progress::{JobProgress, Verdict};
use crate::units::rough_span;

/// A read from a busy file server can block a healthy job for many seconds.
const STUCK_SECONDS: f64 = 45.0;
/// Any verdict must have come at every look for this long. Its window lies before that.
const STEADY_SECONDS: f64 = 3.5;
/// A state is over once another verdict has held for this long, so that a figure which hovers at
/// its limit is reported once.
const OVER_SECONDS: f64 = 8.0;
/// An event names this many groups of processes at most.
const MAX_STACKS: usize = 8;

/// What the rule remembers of one job.
#[derive(Default)]
struct JobState {
    number: u64,
    /// That of the latest verdict, and since when it has been so.
    code: Option<Code>,
    code_since: f64,
    reported: Option<Reported>,
}

struct Reported {
    event: Event,
    last_seen_at: f64,
}

impl Reported {
    fn end(self) -> Event {
        Finding {
            evidence: Vec::new(),
            ..self.event.finding
        }
        .fact_at(self.last_seen_at)
    }
}

/// The rule for `stuck`, `waiting`, `straggler`, `starved` and `busy-again`.
#[derive(Default)]
pub struct Progress {
    jobs: Vec<JobState>,
}

impl Progress {
    /// Adds to `cleared` the states that are over, each at the time when it was last seen.
    pub(super) fn observe(
        &mut self,
        observation: &Observation<'_>,
        events: &mut Vec<Event>,
        cleared: &mut Vec<Event>,
    ) {
        let mut earlier = std::mem::take(&mut self.jobs);
        for job in observation
            .snapshot
            .jobs
            .iter()
            .filter(|job| !job.spans_jobs)
        {
            let known = earlier.iter().position(|state| state.number == job.number);
            let mut state = known.map_or(
                JobState {
                    number: job.number,
                    ..JobState::default()
                },
                |position| earlier.swap_remove(position),
            );
            state.observe(job, observation, events, cleared);
            self.jobs.push(state);
        }
        cleared.extend(
            earlier
                .into_iter()
                .filter_map(|state| state.reported)
                .map(Reported::end),
        );
    }

    /// The event for a job that is about to be ended, unless it has had one.
    pub(super) fn report_now(
        &self,
        snapshot: &Snapshot,
        job: &JobProgress,
        seconds: f64,
    ) -> Option<Event> {
        let is_told = |state: &JobState| {
            state.reported.as_ref().is_some_and(|reported| {
                let finding = &reported.event.finding;
                finding.code == Code::Stuck
                    && finding.pid.is_some_and(|pid| job.pids.contains(&pid))
            })
        };
        event_of(snapshot, job, seconds).filter(|_| !self.jobs.iter().any(is_told))
    }
}

impl JobState {
    fn observe(
        &mut self,
        job: &JobProgress,
        observation: &Observation<'_>,
        events: &mut Vec<Event>,
        cleared: &mut Vec<Event>,
    ) {
        let seconds = observation.seconds;
        let code = job.code();
        if std::mem::replace(&mut self.code, code) != code {
            self.code_since = seconds;
        }
        if let Some(reported) = &mut self.reported {
            if code == Some(reported.event.finding.code) {
                reported.last_seen_at = seconds;
            }
            // To see less of a job that is stuck is no sign that it has gone on.
            let is_unsure =
                job.verdict == Verdict::Unknown && reported.event.finding.code == Code::Stuck;
            if seconds - reported.last_seen_at < OVER_SECONDS || is_unsure {
                return;
            }
            events.extend(recovery(job, reported));
        }
        cleared.extend(self.reported.take().map(Reported::end));
        if seconds - self.code_since >= STEADY_SECONDS
            && (code != Some(Code::Stuck) || job.lasted_seconds >= STUCK_SECONDS)
            && let Some(event) = event_of(observation.snapshot, job, seconds)
        {
            events.push(event.clone());
            self.reported = Some(Reported {
                event,
                last_seen_at: seconds,
            });
        }
    }
}

fn event_of(snapshot: &Snapshot, job: &JobProgress, seconds: f64) -> Option<Event> {
    let mut finding = job.finding(snapshot)?;
    let stacks = Vec::from_iter(job.stacks.iter().filter(|stack| !stack.is_minor));
    finding.evidence.extend(
        stacks
            .iter()
            .take(MAX_STACKS)
            .map(|stack| stack.in_one_line()),
    );
    if stacks.len() > MAX_STACKS {
        finding.evidence.push(format!(
            "and {}",
            crate::text::counted(stacks.len() - MAX_STACKS, "more place")
        ));
    }
    Some(Event {
        lasts: true,
        ..finding.likely_at((seconds - job.lasted_seconds).max(0.0))
    })
}

/// `None` unless the state was a warning, and the job works again.
fn recovery(job: &JobProgress, state: &Reported) -> Option<Event> {
    let began = &state.event;
    let message = format!(
        "{} works again, after about {}.",
        job.mention(),
        rough_span(state.last_seen_at - began.seconds)
    );
    let finding = Finding {
        gpu: began.finding.gpu.clone(),
        pid: began.finding.pid,
        ..Finding::new(Severity::Info, Code::BusyAgain, message)
    };
    (job.verdict == Verdict::Working && began.finding.severity >= Severity::Warning)
        .then(|| finding.showing(&job.message).fact_at(state.last_seen_at))
}
