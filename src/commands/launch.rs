//! `gpuwho gpus -- COMMAND`: the worker finds the GPUs, and the front becomes the command.

use super::front::Next;
use super::outcome::{INTERRUPTED, NOT_EXECUTABLE, NOT_FOUND, Outcome, Status};
use super::search;
use crate::cli::Settings;
use crate::os::holds::HoldKey;
use crate::os::messages::Request;
use crate::os::worker::Front;
use crate::os::{child, reason, terminal};
use crate::pipeline::caller::{self, Survey};
use crate::snapshot::gpu::Gpu;
use std::ffi::OsStr;
use std::io::{Error, ErrorKind};
use std::time::{Duration, Instant};

/// How long the worker and the front wait for each other while the GPUs change hands.
const HANDOVER: Duration = Duration::from_secs(5);

pub fn run(settings: &Settings) -> Outcome {
    let program = &settings.operands[0];
    // A typo should not come to light only after hours of waiting.
    if !child::exists(program) {
        return Ok(cannot_run(program, ErrorKind::NotFound.into()));
    }
    let mut changes = Vec::new();
    let status = search::run(settings, &hand_over, &mut |bytes| {
        let text = String::from_utf8_lossy(&bytes);
        let mut lines = text.lines();
        let keys = lines.next().unwrap_or_default().split(' ');
        let keys = Vec::from_iter(keys.filter_map(|key| key.parse().ok()).map(HoldKey));
        if let Err(why) = caller::hold_for_command(settings.root.as_deref(), &keys) {
            terminal::complain(&format!(
                "other launches will not see these GPUs as taken: {why}"
            ));
        }
        changes = lines.map(String::from).collect();
        Next::Stop {
            request: Request::Stop,
            timeout: HANDOVER,
            status: 0,
        }
    })?;
    if status != 0 {
        return Ok(status);
    }
    let error = child::replace_self(&settings.operands, &changes);
    Ok(cannot_run(program, error))
}

/// Says why, and returns the status that a shell would give.
pub fn cannot_run(program: &OsStr, error: Error) -> Status {
    let (why, status) = match error.kind() {
        ErrorKind::Interrupted => return INTERRUPTED,
        ErrorKind::NotFound if error.raw_os_error().is_none() => ("not found".into(), NOT_FOUND),
        ErrorKind::NotFound => (reason(error), NOT_FOUND),
        _ => (reason(error), NOT_EXECUTABLE),
    };
    let name = crate::text::path(program.as_ref());
    terminal::complain(&format!("cannot run {name}: {why}"));
    status
}

/// Sends the front a line with the keys to hold, and one for each change to the environment. The
/// worker then keeps its turn until the front has taken the holds.
fn hand_over(survey: &Survey, gpus: &[&Gpu], front: &Front) {
    let key = |gpu: &&Gpu| {
        let instance = gpu.mig_instances.first().map(|instance| instance.id);
        HoldKey::of(&gpu.address, instance).0.to_string()
    };
    let keys = Vec::from_iter(gpus.iter().map(key)).join(" ");
    let changes = survey.caller.visibility.variables(gpus).unwrap_or_default();
    front.print(format!("{keys}\n{}", changes.join("\n")));
    front.wait(Instant::now() + HANDOVER);
}
