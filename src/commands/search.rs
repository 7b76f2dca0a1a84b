//! Looking and waiting for GPUs that can take a job.

use super::front::{self, FrontEvent, Job, Next};
use super::outcome::{Failure, Outcome, Status};
use super::snapshot;
use crate::cli::Settings;
use crate::model::choice::{self, Candidate, Demand};
use crate::os::messages::Message;
use crate::os::worker::Front;
use crate::pipeline::Pipeline;
use crate::pipeline::caller::Survey;
use crate::pipeline::plan::Plan;
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Gpu;
use crate::text::counted;
use std::time::{Duration, Instant};

const TOO_FEW: Status = 1;
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Prints the GPUs that were found, from the worker.
pub type Found<'a> = &'a dyn Fn(&Survey, &[&Gpu], &Front);

/// A card that `doctor` fails must not be offered, so this reads all that decides its health.
pub fn plan_with_health(settings: &Settings) -> Plan {
    Plan {
        with_servers: false,
        rates_over: settings.sample,
        ..Plan::for_monitoring(None, settings.since.clone())
    }
}

/// What `found` prints is handed to `output`, in the front.
pub fn run(
    settings: &Settings,
    found: Found<'_>,
    output: &mut dyn FnMut(Vec<u8>) -> Next,
) -> Outcome {
    let plan = plan_with_health(settings);
    let mut job = Job::once(settings, &plan);
    // A survey also looks at the caller, and may wait for its turn.
    job.timeout += LOOK_EVERY + 2 * settings.timeout();
    let running =
        job.start(&mut |pipeline, front| search(settings, &plan, pipeline, front, found))?;
    running.run(&mut |event, _| match event {
        FrontEvent::Output(bytes) => output(bytes),
        event => front::relay(event),
    })
}

fn search(
    settings: &Settings,
    plan: &Plan,
    pipeline: &mut Pipeline,
    front: &Front,
    found: Found<'_>,
) -> Outcome {
    let start = Instant::now();
    let demand = Demand {
        min_free: settings.thresholds.min_free,
        must_be_idle: settings.idle,
        is_for_command: !settings.operands.is_empty(),
        are_named: !settings.selection.gpus.is_empty(),
    };
    let wanted = counted(settings.wanted_gpus.unwrap_or(1), "free GPU");
    let mut told_reasons = None;
    loop {
        let survey = pipeline.survey(plan, demand.is_for_command)?;
        if survey.snapshot.absence.is_some() {
            return Ok(snapshot::status(&survey.snapshot, front));
        }
        let candidates = choice::judge(&survey.snapshot, &demand, &survey.caller);
        let gpus = choose(&candidates, &survey, &demand, settings)?;
        if !gpus.is_empty() {
            warn_of_gaps(&survey.snapshot, &demand, front);
            found(&survey, &gpus, front);
            return Ok(0);
        }
        // Other launches must not wait for this one's message to be read.
        let Survey {
            snapshot,
            caller,
            _turn: turn,
        } = survey;
        drop(turn);

        let time_left = settings
            .wait
            .unwrap_or_default()
            .saturating_sub(start.elapsed());
        if time_left.is_zero() {
            front.complain(format!("did not find {wanted}:{}", explained(&candidates)));
            explain_gaps(&snapshot, &demand, front);
            return Ok(TOO_FEW);
        }
        let may_come_free =
            |candidate: &&Candidate| caller.visibility.obstacle(&candidate.gpu).is_none();
        let possible = candidates.iter().filter(may_come_free).count();
        if settings.wanted_gpus.unwrap_or(1) > possible {
            let there_are = counted(possible, "GPU");
            return Err(format!(
                "waiting would not help: only {there_are} to choose from:{}",
                explained(&candidates)
            )
            .into());
        }
        let reason = |candidate: &Candidate| Some(candidate.obstacle.as_ref()?.reason.clone());
        let reasons = Some(Vec::from_iter(candidates.iter().map(reason)));
        if reasons != told_reasons {
            front.complain(format!("waiting for {wanted}:{}", explained(&candidates)));
            told_reasons = reasons;
        }
        // An empty frame tells the front that the worker is waiting, and not stuck.
        front.send(Message::Frame(Vec::new()));
        if front
            .wait(Instant::now() + LOOK_EVERY.min(time_left))
            .is_some()
        {
            return Ok(TOO_FEW);
        }
    }
}

/// A line for each GPU, each after a line break.
fn explained(candidates: &[Candidate]) -> String {
    let mut text = String::new();
    for Candidate { gpu, obstacle } in candidates {
        text += &format!("\n  {}", gpu.label());
        if let Some(instance) = gpu.mig_instances.first() {
            text += &format!(", instance {}", instance.id);
        }
        match obstacle {
            None => text += ": it is free",
            Some(obstacle) => {
                text += &format!(": {}", obstacle.reason);
                text.extend(obstacle.figure.iter().map(|figure| format!(": {figure}")));
            }
        }
    }
    text
}

fn warn_of_gaps(snapshot: &Snapshot, demand: &Demand, front: &Front) {
    if demand.min_free.is_some() {
        for finding in choice::failures(snapshot) {
            front.complain(format!("left out: {}", finding.message));
        }
    }
    if demand.is_for_command && snapshot.checked.log_lines.is_none() {
        front.complain("the kernel log cannot be read, so past faults were not checked");
    }
}

/// That others' processes are hidden is no reason for a shortage, but a source that failed is.
fn explain_gaps(snapshot: &Snapshot, demand: &Demand, front: &Front) {
    for finding in &snapshot.findings {
        let is_no_reason = demand.must_be_idle && finding.code.hides_processes();
        if finding.explains_gaps() && !is_no_reason {
            front.complain(&finding.message);
        }
    }
}

/// Empty if there are too few.
fn choose<'a>(
    candidates: &'a [Candidate],
    survey: &Survey,
    demand: &Demand,
    settings: &Settings,
) -> Result<Vec<&'a Gpu>, Failure> {
    let offered = choice::offer(candidates, demand, &survey.caller);
    if demand.is_for_command {
        let count = settings.wanted_gpus.unwrap_or(1);
        return Ok(choice::for_one_program(
            &offered,
            count,
            &survey.caller.visibility,
        )?);
    }
    let count = settings.wanted_gpus.unwrap_or(offered.len());
    Ok(offered.get(..count).unwrap_or_default().to_vec())
}
