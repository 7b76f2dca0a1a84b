//! What holds back a job that moves. Each rule returns `None` unless it finds its cause.

use super::gpus::{Activity, Readings};
use super::observed::Observed;
use super::{Conclusion, Scene, capitalised, code};
use crate::collect::progress::waits::{Limit, WaitKind};
use crate::collect::progress::{CpuLimits, ThreadLook};
use crate::snapshot::finding::Cause;
use crate::snapshot::progress::Verdict;
use crate::text::{counted, ranges};
use crate::units::NANOSECONDS_PER_SECOND;

/// Under this load, a GPU lacks work.
const STARVED_PERCENT: f64 = 70.0;
/// From this load on, a GPU that two jobs use is what both wait for.
const CONTENDED_PERCENT: f64 = 80.0;
/// The share of its time from which a rank mostly waits for something.
const MOSTLY: f64 = 0.5;
/// Workers that use less take no part in the loading.
const ACTIVE_WORKER_CORES: f64 = 0.05;
/// Workers that want a CPU for this share of their time on average cannot go faster.
const SATURATED_WORKERS: f64 = 0.7;
const SATURATED_MAIN: f64 = 0.85;
/// The share of its time in the queue from which a thread is short of CPUs.
const QUEUED: f64 = 0.4;
/// The same where the job has the whole machine and no GPU. It then wastes nothing by some waiting.
const QUEUED_BEHIND_ITSELF: f64 = 0.6;
const THROTTLED: f64 = 0.25;
/// How much less of its time a straggler waits than the other ranks.
const STRAGGLER_LEAD: f64 = 0.35;

pub fn judge(scene: &Scene<'_>) -> Conclusion {
    let rules = [
        cpu_limit,
        straggler,
        storage,
        loader,
        throttled,
        shared_gpu,
        main_thread,
    ];
    rules
        .iter()
        .find_map(|rule| rule(scene))
        .unwrap_or_else(|| working(scene))
}

/// Whether stacks might show a cause that counters cannot: a straggler among ranks that spin, or a
/// loader that waits for a store on the network.
pub fn may_hide_a_cause(scene: &Scene<'_>) -> bool {
    let spread = |figure: &dyn Fn(&Observed<'_>) -> Option<f64>| {
        let values = scene.ranks().filter_map(figure);
        values.clone().fold(0.0, f64::max) - values.fold(f64::MAX, f64::min)
    };
    let is_uneven = || {
        spread(&|rank| Some(rank.main_running + rank.main_queued)) >= STRAGGLER_LEAD
            || spread(&|rank| Some(scene.gpus.load_of(rank.pid())? / 100.0)) >= STRAGGLER_LEAD
            || scene
                .ranks()
                .any(|rank| scene.gpus.activity_of(rank.pid()) == Activity::OnlyWaits)
    };
    (scene.ranks().count() > 1 && is_uneven()) || awaited_workers(scene).next().is_some()
}

fn working(scene: &Scene<'_>) -> Conclusion {
    let cores: f64 = scene.processes.iter().map(|process| process.cores).sum();
    Conclusion::new(
        Verdict::Working,
        format!(
            "It kept moving for {}, and used {:.0}% of a core.",
            scene.span(),
            cores * 100.0
        ),
    )
}

fn slow(cause: Cause, message: String) -> Conclusion {
    Conclusion {
        cause: Some(cause),
        ..Conclusion::new(Verdict::Slow, message)
    }
}

fn mean(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().sum::<f64>() / values.count().max(1) as f64
}

/// The ranks whose GPUs lack work, or that have none.
fn hungry_ranks<'a>(scene: &'a Scene<'a>) -> impl Iterator<Item = &'a Observed<'a>> + Clone {
    scene.ranks().filter(|rank| {
        scene
            .gpus
            .load_of(rank.pid())
            .is_none_or(|load| load < STARVED_PERCENT)
    })
}

fn has_gpu(scene: &Scene<'_>, rank: &Observed<'_>) -> bool {
    scene.gpus.load_of(rank.pid()).is_some()
}

/// Without a GPU, a process that waits for its children may merely have handed them its work.
fn waits_for_workers(scene: &Scene<'_>, rank: &Observed<'_>) -> bool {
    let for_batch = |look: &ThreadLook| {
        look.stack
            .as_ref()
            .is_some_and(|stack| code::waits_for_batch(&stack.frames))
    };
    let sleeps = 1.0 - rank.main_running - rank.main_queued;
    let has_loader = scene
        .workers_of(rank)
        .any(|worker| worker.member.info.is_loader_worker());
    has_gpu(scene, rank)
        || rank.share_of_looks(for_batch) >= MOSTLY
        || (has_loader && sleeps >= MOSTLY && rank.stacks().count() < rank.looks.len() / 2)
}

/// The workers that the hungry ranks wait for.
fn awaited_workers<'a>(scene: &'a Scene<'a>) -> impl Iterator<Item = &'a Observed<'a>> + Clone {
    hungry_ranks(scene)
        .filter(|rank| waits_for_workers(scene, rank))
        .flat_map(|rank| scene.workers_of(rank))
}

fn is_active(process: &&Observed<'_>) -> bool {
    process.cores + process.main_queued >= ACTIVE_WORKER_CORES
}

fn cpu_limit(scene: &Scene<'_>) -> Option<Conclusion> {
    let mut limits = scene
        .samples
        .iter()
        .filter_map(|sample| Some((sample.seconds, sample.look.cpus.as_ref()?)));
    let latest = limits.next_back();
    let held_back = limits
        .next()
        .zip(latest)
        .and_then(|((start, first), (end, last))| throttled_share(first, last, end - start));
    let ranks = Vec::from_iter(hungry_ranks(scene).filter(is_active));
    let workers = Vec::from_iter(
        hungry_ranks(scene)
            .flat_map(|rank| scene.workers_of(rank))
            .filter(is_active),
    );
    let queued = |group: &[&Observed<'_>]| mean(group.iter().map(|process| process.main_queued));
    let victims = if queued(&workers) > queued(&ranks) {
        workers
    } else {
        ranks
    };
    let used: f64 = scene.processes.iter().map(|process| process.cores).sum();
    let blame = |message, next_step: &str| {
        slow(Cause::CpuLimit, message)
            .blaming(victims.iter().map(|process| process.pid()))
            .advising(next_step)
    };
    if let Some((quota, share)) =
        held_back.filter(|&(_, share)| share >= THROTTLED && !victims.is_empty())
    {
        let message = format!(
            "Its cgroup allows {} CPUs, and held it back for {:.0}% of {}.",
            (quota.cpus * 100.0).round() / 100.0,
            share.min(1.0) * 100.0,
            scene.span()
        );
        return Some(
            blame(
                message,
                "Raise the quota: docker --cpus, the pod's CPU limit, or CPUQuota= of its unit.",
            )
            .showing(format!("The quota is that of /{}.", quota.folder)),
        );
    }
    let limits = latest.map(|(_, limits)| limits);
    let host_cpus = limits.and_then(|limits| limits.host_cpus);
    let fills_machine =
        host_cpus.is_some_and(|cpus| used >= cpus as f64 * 0.8) && scene.gpus.0.is_empty();
    if queued(&victims)
        < if fills_machine {
            QUEUED_BEHIND_ITSELF
        } else {
            QUEUED
        }
    {
        return None;
    }
    let members = Vec::from_iter(victims.iter().map(|process| process.member));
    let message = format!(
        "{} waited for a CPU for {:.0}% of {}.",
        capitalised(&scene.label(&members)),
        queued(&victims) * 100.0,
        scene.span()
    );
    let cpus_in =
        |list: &&String| ranges::expand(&format!("[{list}]")).map_or(usize::MAX, |cpus| cpus.len());
    let narrowest = limits.and_then(|limits| limits.allowed.values().min_by_key(cpus_in));
    Some(
        match narrowest.filter(|list| Some(cpus_in(list)) < host_cpus) {
            Some(list) => blame(
                message,
                "Give it more CPUs: --cpus-per-task in Slurm, --cpuset-cpus in Docker, or taskset.",
            )
            .showing(format!(
                "Its affinity mask allows only {}: {list}.",
                counted(cpus_in(&list), "CPU")
            )),
            None => blame(
                message,
                "Run fewer workers or threads, or move other programs off the machine.",
            )
            .showing(format!(
                "The host is crowded: the job got {used:.1} of its {}.",
                host_cpus.map_or("CPUs".into(), |cpus| counted(cpus, "CPU"))
            )),
        },
    )
}

/// The quota that held the job back most, and for which share of `seconds`.
fn throttled_share<'a>(
    first: &CpuLimits,
    last: &'a CpuLimits,
    seconds: f64,
) -> Option<(&'a crate::collect::progress::Quota, f64)> {
    let shares = last.quotas.iter().filter_map(|quota| {
        let before = first
            .quotas
            .iter()
            .find(|before| before.folder == quota.folder)?;
        Some((
            quota,
            quota.throttled_ns?.checked_sub(before.throttled_ns?)? as f64
                / NANOSECONDS_PER_SECOND
                / seconds,
        ))
    });
    shares.max_by(|(_, one), (_, other)| one.total_cmp(other))
}

fn straggler(scene: &Scene<'_>) -> Option<Conclusion> {
    let ranks = Vec::from_iter(scene.ranks());
    if !scene.is_distributed() || ranks.len() < 2 {
        return None;
    }
    // NCCL waits by spinning in whichever call needs its result, so that is where most looks fall.
    let stacks = Vec::from_iter(ranks.iter().flat_map(|rank| rank.stacks().rev().take(16)));
    let usual = stacks.iter().max_by_key(|one| {
        stacks
            .iter()
            .filter(|other| other.frames == one.frames)
            .count()
    });
    let usual = usual.filter(|_| ranks.len() > 2 && !scene.gpus.0.is_empty());
    let waits_for_ranks = |look: &ThreadLook| match &look.stack {
        Some(stack) if code::collective_in(&stack.frames).is_some() => true,
        Some(stack) if code::waits_for_batch(&stack.frames) => false,
        Some(stack) if usual.is_some_and(|usual| usual.frames == stack.frames) => {
            look.wait.kind != WaitKind::Timer
        }
        _ => matches!(
            look.wait.kind,
            WaitKind::Lock(Limit::Untimed | Limit::Unknown) | WaitKind::Channel
        ),
    };
    let shares = Vec::from_iter(
        ranks
            .iter()
            .map(|rank| rank.share_of_looks(waits_for_ranks)),
    );
    let (position, &least) = shares
        .iter()
        .enumerate()
        .min_by(|(_, one), (_, other)| one.total_cmp(other))?;
    let of_others = (shares.iter().sum::<f64>() - least) / (ranks.len() - 1) as f64;
    // A share of few looks is uncertain by about this much.
    let noise = 2.5 / (ranks[position].looks.len() as f64).sqrt();
    if of_others < MOSTLY || of_others - least < STRAGGLER_LEAD.max(noise) {
        return None;
    }
    let late = Vec::from_iter(
        ranks
            .iter()
            .zip(&shares)
            .filter(|&(_, &share)| share < least + STRAGGLER_LEAD / 2.0)
            .map(|(rank, _)| rank.member),
    );
    let who = scene.mention(&late);
    let message = format!(
        "The other ranks waited for {who} for {:.0}% of {}; it waited for {:.0}%.",
        of_others * 100.0,
        scene.span(),
        least * 100.0
    );
    Some(slow(Cause::Straggler, message).blaming(late.iter().map(|member| member.id.pid)).advising(format!("Look at what {who} does differently: its share of the data, its CPUs, its GPU's clocks.")))
}

fn storage(scene: &Scene<'_>) -> Option<Conclusion> {
    let on_storage =
        |look: &ThreadLook| matches!(look.wait.kind, WaitKind::Storage | WaitKind::Flush);
    // A loader that fetches from an object store sleeps in the middle of its task.
    let fetches = |worker: &Observed<'_>| {
        let is_asleep = |look: &ThreadLook| {
            matches!(
                look.wait.kind,
                WaitKind::Timer | WaitKind::Events(_) | WaitKind::Channel
            )
        };
        let has_task = |look: &ThreadLook| {
            look.stack
                .as_ref()
                .is_some_and(|stack| stack.frames.iter().any(|frame| frame.name() == "fetch"))
        };
        let mut with_stacks = worker.main_looks().filter(|look| look.stack.is_some());
        let sleeps = worker.share_of_looks(is_asleep);
        if with_stacks.clone().next().is_some() && with_stacks.all(has_task) {
            sleeps
        } else {
            0.0
        }
    };
    let share = |process: &Observed<'_>| process.share_of_looks(on_storage).max(fetches(process));
    let workers = Vec::from_iter(
        awaited_workers(scene).filter(|worker| is_active(worker) || share(worker) > 0.0),
    );
    let groups = [Vec::from_iter(hungry_ranks(scene)), workers];
    let group = groups
        .iter()
        .find(|group| mean(group.iter().map(|process| share(process))) >= MOSTLY)?;
    let members = Vec::from_iter(group.iter().map(|process| process.member));
    let percent = mean(group.iter().map(|process| share(process))) * 100.0;
    let message = format!(
        "{} waited for storage for {percent:.0}% of {}.",
        capitalised(&scene.label(&members)),
        scene.span()
    );
    let latest = group
        .iter()
        .flat_map(|process| process.main_looks())
        .filter(|look| on_storage(look))
        .max_by_key(|look| look.wait.file.is_some());
    let evidence = latest.map_or(
        "They sleep in the middle of a batch, as for a store on the network.".into(),
        |look| {
            format!(
                "Last seen {}{}.",
                look.wait.words,
                look.wait
                    .mount
                    .as_ref()
                    .map_or(String::new(), |mount| format!(", on the mount {mount}"))
            )
        },
    );
    Some(slow(Cause::Storage, message).blaming(group.iter().map(|process| process.pid())).showing(evidence).advising("Keep the data on a local disk, or fetch more of it at once: more workers, larger files."))
}

fn loader(scene: &Scene<'_>) -> Option<Conclusion> {
    let workers = Vec::from_iter(awaited_workers(scene).filter(is_active));
    if mean(
        workers
            .iter()
            .map(|worker| worker.cores.min(1.0) + worker.main_queued),
    ) < SATURATED_WORKERS
    {
        return None;
    }
    let percent = workers.iter().map(|worker| worker.cores).sum::<f64>() * 100.0;
    let message = format!(
        "It waits for its data: {} used {percent:.0}% of a core in all, over {}.",
        counted(workers.len(), "worker"),
        scene.span()
    );
    Some(slow(Cause::LoaderCpu, message).blaming(workers.iter().map(|worker| worker.pid())).advising("Give the loader more workers, or do less for each item: decode and resize beforehand."))
}

fn label(readings: &Readings<'_>) -> String {
    format!("GPU {}", readings.latest().gpu.index)
}

fn throttled(scene: &Scene<'_>) -> Option<Conclusion> {
    let (gpu, reason) = scene
        .gpus
        .0
        .iter()
        .find_map(|gpu| Some((gpu, gpu.mostly(|look| look.throttle)?)))?;
    let message = format!(
        "{} held its clocks down ({reason}) for most of {}.",
        label(gpu),
        scene.span()
    );
    Some(
        slow(Cause::Throttled, message)
            .blaming(gpu.latest().pids.clone())
            .advising("Check its cooling and its power supply; gpuwho doctor shows the sensors."),
    )
}

fn shared_gpu(scene: &Scene<'_>) -> Option<Conclusion> {
    let contended = scene
        .gpus
        .0
        .iter()
        .filter(|gpu| gpu.load() >= Some(CONTENDED_PERCENT));
    let (gpu, rival) = contended
        .into_iter()
        .find_map(|gpu| Some((gpu, gpu.mostly(|look| look.rival.as_ref())?)))?;
    let message = format!(
        "It shared {} with {rival} for most of {}.",
        label(gpu),
        scene.span()
    );
    Some(
        slow(Cause::SharedGpu, message)
            .advising("Move one of them to a free card; gpuwho gpus --idle lists those."),
    )
}

fn main_thread(scene: &Scene<'_>) -> Option<Conclusion> {
    let limited = Vec::from_iter(hungry_ranks(scene).filter(|rank| {
        has_gpu(scene, rank) && rank.main_running + rank.main_queued >= SATURATED_MAIN
    }));
    let members = Vec::from_iter(limited.iter().map(|rank| rank.member));
    let percent = mean(limited.iter().map(|rank| rank.main_running)) * 100.0;
    let message = format!(
        "The main thread of {} ran for {percent:.0}% of {}, while the GPU lacked work.",
        scene.label(&members),
        scene.span()
    );
    (!limited.is_empty()).then(|| {
        slow(Cause::MainThread, message).blaming(limited.iter().map(|rank| rank.pid()))
            .advising("Give the GPU more for each call: larger batches, torch.compile or CUDA graphs. Move the preparing of data into workers.")
    })
}
