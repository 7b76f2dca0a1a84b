//! Looking and waiting for GPUs that can take a job.

use super::front::{self, FrontEvent, Job, Next};
use super::outcome::{Failure, Outcome, Status};
use super::snapshot;
use crate::cli::Settings;
use crate::model::choice::{self, Demand};
use crate::os::messages::Message;
use crate::os::terminal;
use crate::os::worker::Front;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::Plan;
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Gpu;
use crate::text::counted;
use std::time::{Duration, Instant};

const TOO_FEW: Status = 1;
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Prints the GPUs that were found, from the worker.
pub type Found<'a> = &'a dyn Fn(&Snapshot, &[&Gpu], &Front);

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
    job.patience += LOOK_EVERY;
    let running =
        job.start(&mut |pipeline, front| search(settings, &plan, pipeline, front, found))?;
    let wanted = counted(settings.wanted_gpus.unwrap_or(1), "free GPU");
    let mut is_waiting = false;
    let status = running.run(&mut |event, _| match event {
        FrontEvent::Output(bytes) => output(bytes),
        FrontEvent::Frame(_) if !is_waiting => {
            is_waiting = true;
            terminal::hint(&format!("waiting for {wanted}; Ctrl+C gives up"));
            Next::Wait
        }
        event => front::relay(event),
    })?;
    if status == TOO_FEW {
        terminal::hint(&format!("did not find {wanted}"));
    }
    Ok(status)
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
        are_named: !settings.selection.gpus.is_empty(),
        caller: pipeline.caller(),
    };
    loop {
        let snapshot = pipeline.read(plan)?;
        if snapshot.absence.is_some() {
            return Ok(snapshot::status(&snapshot, front));
        }
        let gpus = choose(&snapshot, &demand, settings)?;
        let time_left = settings
            .wait
            .unwrap_or_default()
            .saturating_sub(start.elapsed());
        if !gpus.is_empty() || time_left.is_zero() {
            if demand.min_free.is_some() {
                for finding in choice::failures(&snapshot) {
                    front.complain(format!("left out: {}", finding.message));
                }
            }
            if gpus.is_empty() {
                explain_shortage(&snapshot, &demand, front);
                return Ok(TOO_FEW);
            }
            if !settings.operands.is_empty() && snapshot.checked.log_lines.is_none() {
                front.complain("the kernel log cannot be read, so past faults were not checked");
            }
            found(&snapshot, &gpus, front);
            return Ok(0);
        }
        let present = snapshot.accelerators().count();
        if settings.wanted_gpus > Some(present) {
            let there_are = counted(present, "GPU");
            return Err(format!("waiting would not help: only {there_are} to choose from").into());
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

/// That others' processes are hidden is no reason for a shortage, but a source that failed is.
fn explain_shortage(snapshot: &Snapshot, demand: &Demand, front: &Front) {
    for finding in &snapshot.findings {
        let is_no_reason = demand.must_be_idle && finding.code.hides_processes();
        if finding.explains_gaps() && !is_no_reason {
            front.complain(&finding.message);
        }
    }
    if demand.must_be_idle && snapshot.lacks_allocations {
        front.complain("cannot tell which GPUs were given to jobs or pods; gpuwho doctor says why");
    }
}

/// Empty if there are too few.
fn choose<'a>(
    snapshot: &'a Snapshot,
    demand: &Demand,
    settings: &Settings,
) -> Result<Vec<&'a Gpu>, Failure> {
    let offered = choice::offer(snapshot, demand);
    if !settings.operands.is_empty() {
        return Ok(choice::for_one_program(
            &offered,
            settings.wanted_gpus.unwrap_or(1),
        )?);
    }
    let count = settings.wanted_gpus.unwrap_or(offered.len());
    Ok(offered.get(..count).unwrap_or_default().to_vec())
}
