//! What has been proved of one process: that it moves, that it cannot, or neither.

use super::Scene;
use super::code::{self, Awaited};
use super::gpus::Activity;
use super::observed::{Observed, OtherThread};
use crate::collect::progress::waits::{Limit, Wait, WaitKind};

/// Watchdogs and heartbeats use less than this, in cores.
const BUSY_CORES: f64 = 0.05;
/// A main thread that uses this much does more than look whether its wait is over.
const ACTIVE_MAIN_CORES: f64 = 0.01;
/// A worker that uses this much may be doing what its rank waits for, whatever that wait is.
const BUSY_WORKER_CORES: f64 = 0.2;
/// A thread that is on a CPU or in the queue for this share of the time never sleeps.
const SPINNING_SHARE: f64 = 0.8;
/// In bytes a second. Loggers stay below the first, and a loop that polls below the second.
const BUSY_IO: f64 = 1e6;
const ACTIVE_IO: f64 = 16e3;
const ACTIVE_FAULTS_PER_SECOND: f64 = 50.0;
/// A process that was seen for less of the time is new, which is progress.
const MIN_SEEN_SHARE: f64 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stance {
    Moving,
    /// It burns CPU time in a wait: by the name of its function, or since it never leaves one
    /// instruction while its GPU only waits.
    Spinning,
    /// It burns CPU time in one place, which may be a wait or work.
    MaybeSpinning,
    /// It has not run, in a wait that nothing outside its job will end.
    Blocked,
    /// It waits with a timeout, and does nothing when that is over.
    Polling,
    /// It does nothing, for a reason that is no fault.
    Excused(Excuse),
    Stopped,
    /// It has ended, or `/proc` does not answer for it.
    Missing,
}

/// Why standing still is no proof of a hang.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Excuse {
    Timer,
    /// It waits for a client, a signal or the keyboard.
    Request,
    /// It waits for a process outside the job, or for a driver.
    Outside,
    /// Another of its threads may still end the wait.
    OtherThread,
    Writing,
    /// What it waits for may not be read.
    Unseen,
}

/// The stance of a rank, and the process that it comes from: the rank, or a worker that it waits
/// for.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub rank: &'a Observed<'a>,
    pub stance: Stance,
    pub source: &'a Observed<'a>,
}

/// Takes the rank's workers into account.
pub fn of_rank<'a>(scene: &'a Scene<'a>, rank: &'a Observed<'a>) -> Standing<'a> {
    let own = Standing {
        rank,
        stance: of_process(scene, rank),
        source: rank,
    };
    let kind = rank.wait().map(|wait| wait.kind);
    let may_wait_for_workers = matches!(
        own.stance,
        Stance::Blocked | Stance::Polling | Stance::Excused(_)
    ) && !rank.stays_in_collective();
    if !may_wait_for_workers {
        return own;
    }
    let workers = Vec::from_iter(scene.workers_of(rank).map(|worker| Standing {
        rank,
        stance: of_process(scene, worker),
        source: worker,
    }));
    let is_at_work = |worker: &&Standing<'_>| {
        matches!(
            worker.stance,
            Stance::Moving | Stance::MaybeSpinning | Stance::Spinning
        )
    };
    if workers
        .iter()
        .filter(is_at_work)
        .any(|worker| kind != Some(WaitKind::Storage) || worker.source.cores >= BUSY_WORKER_CORES)
    {
        return Standing {
            stance: Stance::Moving,
            ..own
        };
    }
    // A loader's workers poll for tasks all their life, and so explain nothing.
    let has_task = |worker: &&Standing<'_>| {
        let is_idle = code::waits_for_task(worker.source.frames())
            || (worker.stance == Stance::Polling && worker.source.member.info.is_loader_worker());
        worker.stance != Stance::Missing && (kind == Some(WaitKind::Child) || !is_idle)
    };
    let mut with_tasks = workers.iter().filter(has_task);
    let waits_for_them = own.stance == Stance::Blocked && kind != Some(WaitKind::Storage)
        || code::waits_for_batch(rank.frames());
    if !waits_for_them {
        return own;
    }
    if let Some(&excused) = with_tasks
        .clone()
        .find(|worker| !matches!(worker.stance, Stance::Blocked | Stance::Stopped))
    {
        return excused;
    }
    match with_tasks.rfind(|worker| {
        worker
            .source
            .wait()
            .is_some_and(|wait| wait.kind != WaitKind::Child)
    }) {
        Some(&worker) if kind == Some(WaitKind::Child) || code::waits_for_batch(rank.frames()) => {
            Standing {
                stance: Stance::Blocked,
                ..worker
            }
        }
        None if kind == Some(WaitKind::Child) => Standing {
            stance: Stance::Excused(Excuse::Unseen),
            ..own
        },
        _ => own,
    }
}

/// By the process alone.
pub fn of_process(scene: &Scene<'_>, process: &Observed<'_>) -> Stance {
    if process.is_missing {
        return Stance::Missing;
    }
    if process.seconds < scene.seconds * MIN_SEEN_SHARE || process.io_bytes_per_second >= BUSY_IO {
        return Stance::Moving;
    }
    if process.share_of_looks(|look| look.wait.kind == WaitKind::Stopped) == 1.0 {
        return Stance::Stopped;
    }
    let is_quiet = process.io_bytes_per_second < ACTIVE_IO
        && process.faults_per_second < ACTIVE_FAULTS_PER_SECOND;
    let only_polls = process
        .main_looks()
        .all(|look| matches!(look.wait.kind, WaitKind::Running | WaitKind::Timer));
    if is_quiet
        && only_polls
        && process.stays_in_collective()
        && (process.has_woken == Some(true) || process.main_running >= BUSY_CORES)
    {
        return Stance::Spinning;
    }
    let activity = scene.gpus.activity_of(process.pid());
    let wait = process.wait();
    let is_busy = process.cores >= BUSY_CORES || wait.is_none();
    let sleeps_on_gpu =
        wait.is_some_and(|wait| wait.kind == WaitKind::Device) && activity == Activity::OnlyWaits;
    match wait {
        Some(wait) if !is_busy && !sleeps_on_gpu => of_sleeper(scene, process, wait),
        _ if is_quiet => of_busy(process, activity),
        _ => Stance::Moving,
    }
}

/// CPU time is no progress: CUDA waits by spinning, and so does NCCL's proxy thread.
fn of_busy(process: &Observed<'_>, activity: Activity) -> Stance {
    let is_python_busy = |thread: &OtherThread<'_>| {
        thread.cores >= BUSY_CORES
            && thread
                .look
                .stack
                .as_ref()
                .is_some_and(|stack| !stack.frames.is_empty())
    };
    let never_sleeps = process.main_running + process.main_queued >= SPINNING_SHARE;
    let keeps_its_state =
        never_sleeps || process.has_woken == Some(false) || process.cores < BUSY_CORES;
    let is_frozen = keeps_its_state
        && process.stays_on_one_instruction()
        && !process
            .other_threads()
            .is_some_and(|threads| threads.iter().any(is_python_busy));
    let may_stay = keeps_its_state
        && (process.stacks().next().is_none()
            || process.stays_in_one_call()
            || process.stacks().count() < process.looks.len() / 2);
    match activity {
        Activity::OnlyWaits if is_frozen => Stance::Spinning,
        Activity::OnlyWaits if may_stay => Stance::MaybeSpinning,
        Activity::Full | Activity::Unknown if is_frozen && never_sleeps => Stance::MaybeSpinning,
        _ => Stance::Moving,
    }
}

fn of_sleeper(scene: &Scene<'_>, process: &Observed<'_>, wait: &Wait) -> Stance {
    let Some(has_woken) = process.has_woken else {
        return Stance::Excused(if wait.kind == WaitKind::Flush {
            Excuse::Writing
        } else {
            Excuse::Unseen
        });
    };
    // A wait without a time limit ends only because what it waited for has come.
    let is_untimed = |kind| {
        matches!(
            kind,
            WaitKind::Lock(Limit::Untimed)
                | WaitKind::Channel
                | WaitKind::Child
                | WaitKind::PipeEnd
                | WaitKind::Storage
                | WaitKind::Flush
                | WaitKind::Stopped
        )
    };
    let does_something =
        process.main_running >= ACTIVE_MAIN_CORES || process.io_bytes_per_second >= ACTIVE_IO;
    if has_woken && (does_something || process.main_looks().any(|look| is_untimed(look.wait.kind)))
    {
        return Stance::Moving;
    }
    let excuse = match wait.kind {
        WaitKind::Lock(Limit::Timed) | WaitKind::Events(Limit::Timed | Limit::Unknown) => {
            return Stance::Polling;
        }
        WaitKind::Lock(Limit::Unknown) if has_woken => return Stance::Polling,
        WaitKind::Lock(Limit::Unknown)
        | WaitKind::Unknown
        | WaitKind::Running
        | WaitKind::Stopped => Some(Excuse::Unseen),
        WaitKind::Lock(Limit::Untimed) => {
            excuse_by_threads(scene, process, code::awaited_in(process.frames()))
        }
        WaitKind::Channel => excuse_by_peers(scene, process, wait),
        WaitKind::Timer => Some(Excuse::Timer),
        WaitKind::Events(Limit::Untimed) | WaitKind::Request | WaitKind::Signal => {
            Some(Excuse::Request)
        }
        WaitKind::Outside | WaitKind::Device => Some(Excuse::Outside),
        WaitKind::Flush => Some(Excuse::Writing),
        WaitKind::Child | WaitKind::PipeEnd | WaitKind::Storage => None,
    };
    excuse.map_or(Stance::Blocked, Stance::Excused)
}

fn excuse_by_peers(scene: &Scene<'_>, process: &Observed<'_>, wait: &Wait) -> Option<Excuse> {
    let Some(peers) = &wait.peers else {
        return Some(Excuse::Unseen);
    };
    if peers.is_empty() {
        return Some(Excuse::Outside);
    }
    // Ranks and workers are judged for themselves, but nothing else looks at a launcher.
    let is_free_launcher = |peer: &Observed<'_>| {
        let is_held = peer.has_woken == Some(false)
            && peer.wait().is_some_and(|wait| {
                matches!(
                    wait.kind,
                    WaitKind::Channel | WaitKind::Child | WaitKind::Signal
                )
            });
        peer.member.role == crate::collect::progress::jobs::Role::Launcher && !is_held
    };
    if peers
        .iter()
        .filter_map(|&pid| scene.process(pid))
        .any(is_free_launcher)
    {
        return Some(Excuse::Outside);
    }
    peers
        .contains(&process.pid())
        .then(|| excuse_by_threads(scene, process, Awaited::Result))?
}

fn excuse_by_threads(
    scene: &Scene<'_>,
    process: &Observed<'_>,
    awaited: Awaited,
) -> Option<Excuse> {
    let Some(threads) = process.other_threads() else {
        return Some(Excuse::Unseen);
    };
    let is_python = !process.frames().is_empty();
    // While other ranks wait for this one, an event that is not set is no way to pass the time.
    let needs_a_thread =
        awaited == Awaited::Result || (awaited == Awaited::Signal && !scene.is_distributed());
    let may_end_wait = |thread: &OtherThread<'_>| {
        let wait = &thread.look.wait;
        let is_held = matches!(
            wait.kind,
            WaitKind::Lock(Limit::Untimed) | WaitKind::PipeEnd | WaitKind::Storage
        ) || wait.peers.as_ref().is_some_and(|peers| !peers.is_empty());
        if is_held && thread.has_woken == Some(false) {
            return false;
        }
        let frames = thread
            .look
            .stack
            .as_ref()
            .map_or(&[][..], |stack| &stack.frames);
        if !is_python {
            return true;
        }
        // The threads of CUDA, NCCL and gloo poll for as long as they live.
        if frames.is_empty() || code::is_background(frames) {
            return false;
        }
        // A thread that wakes again and again, and leaves the lock as it is, does not hold it.
        let is_apart = matches!(
            wait.kind,
            WaitKind::Request | WaitKind::Events(Limit::Untimed)
        ) || code::is_pending_timer(frames)
            || (thread.has_woken == Some(true) && !is_held);
        needs_a_thread || !is_apart
    };
    let thread = threads.iter().find(|thread| may_end_wait(thread))?;
    Some(match thread.look.wait.kind {
        WaitKind::Timer => Excuse::Timer,
        WaitKind::Request | WaitKind::Events(Limit::Untimed) => Excuse::Request,
        _ => Excuse::OtherThread,
    })
}
