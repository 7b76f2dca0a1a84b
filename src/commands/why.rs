//! `gpuwho why`.

use super::appearance;
use super::front::{self, FrontEvent, Job};
use super::outcome::{Failure, Outcome, Status};
use super::snapshot::complain_of_unmatched;
use crate::cli::{Format, Settings};
use crate::os::messages::Message;
use crate::os::terminal;
use crate::pipeline::jobs::{self, Judgement, NoJobs};
use crate::pipeline::plan::Plan;
use crate::snapshot::progress::Verdict;
use crate::text::counted;
use crate::units::rough_span;
use crate::view::progress;
use std::time::Duration;

/// The GPUs are read a few times during the watch, and servers may be asked that often.
const BETWEEN_READINGS: Duration = Duration::from_secs(1);

pub fn run(settings: &Settings) -> Outcome {
    let time = settings.sample.unwrap_or(jobs::USUAL_WATCH);
    let theme = appearance::theme(settings);
    let mut job = Job::repeated(settings, &Plan::SNAPSHOT, BETWEEN_READINGS);
    job.timeout += jobs::longest_judgement(time, settings.timeout());
    let running = job.start(&mut |pipeline, front| {
        let announce = |count| {
            front.send(Message::Frame(
                format!(
                    "Watching {} for {}...",
                    counted(count, "job"),
                    rough_span(time.as_secs_f64())
                )
                .into(),
            ))
        };
        let judgement = pipeline
            .judge_jobs(time, &announce)
            .map_err(|failure| match failure {
                NoJobs::UnknownGpu(unknown) => unknown.into(),
                NoJobs::Failed(message) => Failure::Error(message),
            })?;
        let Judgement { snapshot, jobs } = &judgement;
        complain_of_unmatched(snapshot, settings, front);
        for finding in snapshot
            .findings
            .iter()
            .filter(|finding| finding.explains_gaps() && settings.selection.pids.is_empty())
        {
            front.complain(&finding.message);
        }
        front.print(match settings.format {
            Format::Json => progress::json(snapshot, jobs, settings.all),
            _ => progress::text(jobs, settings.all, theme),
        });
        if jobs.is_empty() {
            front.complain("found no job that works on a GPU; --pid PID judges any process");
        }
        Ok(status(&judgement, settings))
    })?;
    let mut shows_progress = false;
    running.run(&mut |event, _| {
        let text = match &event {
            FrontEvent::Frame(text) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        };
        if std::mem::replace(&mut shows_progress, !text.is_empty()) || shows_progress {
            terminal::show_progress(&text);
        }
        front::relay(event)
    })
}

fn status(judgement: &Judgement, settings: &Settings) -> Status {
    // To find no job is an answer only if nothing was hidden, and none was asked for.
    let snapshot = &judgement.snapshot;
    let may_have_missed = snapshot.absence.is_some()
        || !settings.selection.owners.is_empty()
        || snapshot
            .findings
            .iter()
            .any(|finding| finding.explains_gaps());
    let of_none = if may_have_missed {
        Verdict::Unknown
    } else {
        Verdict::Idle
    };
    match judgement
        .jobs
        .iter()
        .map(|job| job.verdict)
        .max()
        .unwrap_or(of_none)
    {
        Verdict::Working | Verdict::Idle => 0,
        Verdict::Slow | Verdict::Waiting => 1,
        Verdict::Stuck => 2,
        Verdict::Unknown => 3,
    }
}
