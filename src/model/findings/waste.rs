//! GPUs that somebody keeps from others without using them.

use crate::model::descriptions;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::{Gpu, Waste};
use crate::snapshot::owner::{Owner, OwnerKind};
use crate::snapshot::process::Process;
use crate::units::{Bytes, short_age};

/// Memory is much if it is over this, and over a tenth of the card too.
const MUCH_MEMORY: Bytes = Bytes::gib(1);
/// A job that was seen working pauses this long for a checkpoint or between epochs.
const USUAL_PAUSE_SECONDS: f64 = 30.0;

/// A command may load its data for this long before it opens the GPU that it was given.
const USUAL_START_SECONDS: f64 = 600.0;

/// Also marks each such GPU. `watched_seconds` is the time since the first reading.
pub fn judge(snapshot: &mut Snapshot, watched_seconds: f64) {
    for position in 0..snapshot.gpus.len() {
        let gpu = &snapshot.gpus[position];
        let (waste, finding) = if let Some(finding) = idle_holder(snapshot, gpu, watched_seconds) {
            (Waste::Idle, finding)
        } else if let Some(finding) = unused_allocation(gpu).or_else(|| unused_hold(gpu)) {
            (Waste::Unused, finding)
        } else {
            continue;
        };
        snapshot.gpus[position].waste = Some(waste);
        snapshot.findings.push(finding);
    }
}

fn idle_holder(snapshot: &Snapshot, gpu: &Gpu, watched_seconds: f64) -> Option<Finding> {
    let min_seconds = watched_seconds.min(USUAL_PAUSE_SECONDS);
    if !gpu.is_idle()
        || gpu
            .idle_seconds
            .is_some_and(|seconds| seconds < min_seconds)
    {
        return None;
    }
    let mut holders = Vec::from_iter(snapshot.parts_on(gpu));
    holders.retain(|(process, part)| {
        let computes = part.is_compute || process.identity.is_helper;
        computes && part.is_in_use && !is_model_server(snapshot, process)
    });
    // A job's ranks or trials may each hold little.
    let with_its_job = |process: &Process, own: Bytes| {
        let owner = &process.identity.info.owner;
        if !owner.is_job() {
            return own;
        }
        let parts = holders
            .iter()
            .filter(|(other, _)| other.identity.info.owner == *owner);
        parts.map(|(_, part)| part.size()).sum()
    };
    let &(process, part) = holders
        .iter()
        .max_by_key(|(process, part)| (with_its_job(process, part.size()), part.size()))?;
    let held = with_its_job(process, part.size());
    let tenth_of_card = Bytes(gpu.memory.total.unwrap_or_default().0 / 10);
    if held < MUCH_MEMORY.max(tenth_of_card) {
        return None;
    }
    let state = match gpu.idle_seconds {
        Some(seconds @ 1.0..) => format!("has been idle for {}", short_age(seconds)),
        _ => "is idle now".into(),
    };
    let identity = &process.identity;
    let holder = identity.mention() + &of_owner(&identity.info.owner);
    let with_others = if held > part.size() {
        " with the rest of its job"
    } else {
        ""
    };
    let predicate = format!("{state}, while {holder} holds {held}{with_others}.");
    let evidence = format!("load {:.0}%", gpu.load_over_time()?);
    let finding = Finding::about(gpu, Severity::Info, Code::IdleHolder, predicate);
    Some(finding.blaming(identity.pid).showing(evidence))
}

/// Waiting for requests with a model loaded is what a server is for.
fn is_model_server(snapshot: &Snapshot, process: &Process) -> bool {
    let identity = &process.identity;
    descriptions::is_model_server(&identity.info.name)
        || snapshot
            .servers
            .iter()
            .any(|server| server.pids.contains(&identity.pid))
}

/// Its user may be hidden from us, so the card itself has to look empty.
fn is_unused(gpu: &Gpu) -> bool {
    gpu.users.is_empty() && gpu.is_idle() && gpu.vram.used.is_none_or(|used| used < MUCH_MEMORY)
}

fn unused_hold(gpu: &Gpu) -> Option<Finding> {
    let hold = gpu
        .holds
        .iter()
        .find(|hold| hold.seconds >= USUAL_START_SECONDS && is_unused(gpu))?;
    let predicate = format!(
        "was taken {} ago by {}, which does not use it.",
        short_age(hold.seconds),
        hold.mention()
    );
    let finding = Finding::about(gpu, Severity::Info, Code::AllocatedUnused, predicate);
    Some(
        finding
            .showing("gpuwho gpus gave it to that command")
            .advising("Ask its owner to end that command, and whatever it has left running."),
    )
}

fn unused_allocation(gpu: &Gpu) -> Option<Finding> {
    let allocation = gpu.allocated_to.first().filter(|_| is_unused(gpu))?;
    let owner = &allocation.owner;
    let mut name = allocation.name();
    if OwnerKind::Job.of(owner).is_some()
        && let Some(user) = OwnerKind::User.of(owner)
    {
        name += &format!(" of {user}");
    }
    let (predicate, evidence) = if allocation.is_claimed {
        (
            format!("is claimed by {name}, which does not use it."),
            "the job's own variables name it",
        )
    } else {
        (
            format!("was given to {name}, which does not use it."),
            "the kubelet's checkpoint names it",
        )
    };
    Some(Finding::about(gpu, Severity::Info, Code::AllocatedUnused, predicate).showing(evidence))
}

/// Such as ` of bob, job 17,`.
fn of_owner(owner: &Owner) -> String {
    let user = OwnerKind::User.of(owner).map(|user| format!(" of {user}"));
    match owner.summary().filter(|_| owner.is_job()) {
        Some(job) => format!("{}, {job},", user.unwrap_or_default()),
        None => user.unwrap_or_default(),
    }
}
