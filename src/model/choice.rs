//! Which GPUs to offer to a job, and why not the others.

use super::health;
use super::visibility::Visibility;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::Finding;
use crate::snapshot::gpu::{DeviceKind, Gpu, Health, MigInstance, Pool};
use crate::snapshot::owner::{Allocation, Hold, Owner, OwnerKind};
use crate::snapshot::process::Role;
use crate::units::{Amount, Bytes};
use std::cmp::Reverse;

/// What a GPU must be to be offered.
pub struct Demand {
    pub min_free: Option<Amount>,
    pub must_be_idle: bool,
    /// It is for a command, and not only for a list.
    pub is_for_command: bool,
    /// `--gpu` has named the GPUs of the snapshot.
    pub are_named: bool,
}

/// Where gpuwho itself runs.
#[derive(Default)]
pub struct Caller {
    /// Its cgroup and its variables can each name the job, and in different ways.
    pub jobs: Vec<String>,
    /// UIDs or names.
    pub pods: Vec<String>,
    /// The ids of the holds of its ancestors.
    pub own_holds: Vec<i64>,
    /// The ids of the holds that were taken from within its job or pod.
    pub fellow_holds: Vec<i64>,
    pub visibility: Visibility,
}

impl Caller {
    /// Whether `owner` is the job or pod that the caller runs in.
    pub fn is_in(&self, owner: &Owner) -> bool {
        let is_own_pod = owner.cgroup.container.as_ref().is_some_and(|container| {
            let mut names = container.pod_uid.iter().chain(&container.pod);
            names.any(|name| self.pods.contains(name))
        });
        is_own_pod
            || OwnerKind::Job
                .of(owner)
                .is_some_and(|job| self.jobs.contains(&job))
    }

    fn was_given(&self, gpu: &Gpu) -> bool {
        gpu.allocated_to
            .iter()
            .any(|allocation| self.is_in(&allocation.owner))
    }

    fn others<'a>(&self, allocations: &'a [Allocation]) -> Option<&'a Allocation> {
        allocations
            .iter()
            .find(|allocation| !self.is_in(&allocation.owner))
    }

    /// An outsider's hold cannot take away what a scheduler gave the caller.
    fn binding_holds<'a>(&self, gpu: &'a Gpu) -> Vec<&'a Hold> {
        let binds = |hold: &&Hold| {
            !self.own_holds.contains(&hold.id)
                && (!self.was_given(gpu) || self.fellow_holds.contains(&hold.id))
        };
        gpu.holds.iter().filter(binds).collect()
    }
}

/// Why a GPU is not offered.
pub struct Obstacle {
    pub reason: String,
    /// A reading that may change at every look, although the reason stays.
    pub figure: Option<String>,
}

impl<T: Into<String>> From<T> for Obstacle {
    fn from(reason: T) -> Obstacle {
        Obstacle {
            reason: reason.into(),
            figure: None,
        }
    }
}

/// A card, or one of its MIG instances in the shape of a card.
pub struct Candidate {
    pub gpu: Gpu,
    pub obstacle: Option<Obstacle>,
}

/// The GPUs of a snapshot in its order, each with what speaks against it.
pub fn judge(snapshot: &Snapshot, demand: &Demand, caller: &Caller) -> Vec<Candidate> {
    let mut gpus = Vec::new();
    for card in snapshot
        .gpus
        .iter()
        .filter(|gpu| gpu.kind == DeviceKind::Gpu)
    {
        if card.mig_instances.is_empty() {
            gpus.push(card.clone());
        }
        gpus.extend(
            card.mig_instances
                .iter()
                .map(|instance| as_card(snapshot, card, instance)),
        );
    }
    let judged = |gpu| Candidate {
        obstacle: check(snapshot, &gpu, demand, caller).err(),
        gpu,
    };
    gpus.into_iter().map(judged).collect()
}

/// A card that MIG has split is free if all of its instances are.
pub fn mark_free(snapshot: &mut Snapshot) {
    let demand = Demand {
        min_free: None,
        must_be_idle: true,
        is_for_command: false,
        are_named: false,
    };
    let candidates = judge(snapshot, &demand, &Caller::default());
    for gpu in &mut snapshot.gpus {
        let mut parts = candidates
            .iter()
            .filter(|candidate| candidate.gpu.index == gpu.index);
        gpu.is_free =
            Some(gpu.kind == DeviceKind::Gpu && parts.all(|part| part.obstacle.is_none()));
    }
}

/// Those that nothing speaks against, the best first.
pub fn offer<'a>(candidates: &'a [Candidate], demand: &Demand, caller: &Caller) -> Vec<&'a Gpu> {
    let free = candidates
        .iter()
        .filter(|candidate| candidate.obstacle.is_none());
    let mut gpus = Vec::from_iter(free.map(|candidate| &candidate.gpu));
    gpus.sort_by_key(|gpu| {
        let holds = caller.binding_holds(gpu).len();
        let is_others = caller
            .others(&gpu.allocated_to)
            .or(caller.others(&gpu.maybe_allocated_to))
            .is_some();
        let is_taken = is_others || holds > 0 || !gpu.users.is_empty();
        let room = gpu.memory.free.filter(|_| demand.min_free.is_some());
        // A scheduler gives the caller's own cards to nobody else.
        (
            gpu.health == Health::Suspect,
            !caller.was_given(gpu),
            is_taken,
            is_others,
            holds,
            Reverse(room),
        )
    });
    gpus
}

fn as_card(snapshot: &Snapshot, card: &Gpu, instance: &MigInstance) -> Gpu {
    let memory = Pool {
        total: instance.memory_total,
        used: instance.memory_used,
        free: instance
            .memory_total
            .zip(instance.memory_used)
            .map(|(total, used)| total - used),
        reported: instance.memory_used,
    };
    let may_be_on_it = |id: Option<u32>| id.is_none_or(|id| id == instance.id);
    let users = snapshot
        .parts_on(card)
        .filter(|(_, part)| part.is_in_use && may_be_on_it(part.mig_instance));
    let mut gpu = Gpu {
        uuid: instance.uuids.first().cloned(),
        mig_instances: vec![instance.clone()],
        vram: memory,
        memory,
        users: users
            .map(|(process, _)| process.identity.info.owner.clone())
            .collect(),
        ..card.clone()
    };
    gpu.holds.retain(|hold| may_be_on_it(hold.mig_instance));
    gpu
}

fn check(snapshot: &Snapshot, gpu: &Gpu, demand: &Demand, caller: &Caller) -> Result<(), Obstacle> {
    let refuse_if = |is_so: bool, reason: &str| {
        if is_so {
            Err(Obstacle::from(reason))
        } else {
            Ok(())
        }
    };
    if let Some(reason) = caller.visibility.obstacle(gpu) {
        return Err(reason.into());
    }
    // An integrated GPU's free memory is the machine's RAM, so it would outrank every card.
    refuse_if(
        snapshot.is_beside_cards(gpu) && !demand.are_named,
        "it is integrated, and --gpu does not name it",
    )?;
    let is_too_sick =
        gpu.health == Health::Failed || (demand.must_be_idle && gpu.health == Health::Suspect);
    if let Some(finding) = health::cause(gpu, &snapshot.findings).filter(|_| is_too_sick) {
        return Err(Obstacle {
            reason: format!("its health is {}", gpu.health.name()),
            figure: Some(finding.message.clone()),
        });
    }
    refuse_if(
        gpu.sensors.mig == Some(true) && gpu.mig_instances.is_empty(),
        "MIG is on, and no instance can be seen",
    )?;
    if demand.must_be_idle && !gpu.users.is_empty() {
        let mut users = Vec::from_iter(gpu.users.iter().map(name_of));
        users.dedup();
        return Err(format!("it is in use by {}", users.join(" and ")).into());
    }
    if demand.must_be_idle || demand.is_for_command {
        check_allocations(snapshot, gpu, caller)?;
    }
    if demand.must_be_idle {
        if let Some(hold) = caller.binding_holds(gpu).first() {
            return Err(format!("it is taken by {}", hold.mention()).into());
        }
        check_idleness(snapshot, gpu)?;
    }
    if demand
        .min_free
        .is_some_and(|least| !least.is_met_by(gpu.memory.free, gpu.memory.total))
    {
        refuse_if(gpu.memory.free.is_none(), "its free memory is unknown")?;
        return Err(Obstacle {
            reason: "it has too little free memory".into(),
            figure: gpu.memory.free.map(|free| free.to_string()),
        });
    }
    Ok(())
}

/// Such as `job 17 of alice`, `pod ml/train-0` or `bob`.
fn name_of(owner: &Owner) -> String {
    match (owner.summary(), OwnerKind::User.of(owner)) {
        (Some(job), Some(user)) if owner.cgroup.job.is_some() => format!("{job} of {user}"),
        (Some(name), _) | (None, Some(name)) => name,
        (None, None) => "an unknown user".into(),
    }
}

fn check_allocations(snapshot: &Snapshot, gpu: &Gpu, caller: &Caller) -> Result<(), Obstacle> {
    // Jobs share a divided card, and each one's variables say which part is its own.
    if caller.was_given(gpu) && caller.visibility.is_confined_to_part_of(gpu) {
        Ok(())
    } else if let Some(allocation) = caller.others(&gpu.allocated_to) {
        Err(format!("it was given to {}", name_of(&allocation.owner)).into())
    } else if let Some(allocation) = caller.others(&gpu.maybe_allocated_to) {
        let job = name_of(&allocation.owner);
        Err(format!("it may have been given to {job}; gres.conf would tell").into())
    } else if snapshot.lacks_allocations {
        Err("it may have been given to a job or pod; gpuwho doctor says why that is unknown".into())
    } else {
        Ok(())
    }
}

fn check_idleness(snapshot: &Snapshot, gpu: &Gpu) -> Result<(), Obstacle> {
    // Only waking it would show a sleeping card's health.
    if gpu.health == Health::Unknown && !gpu.asleep {
        return Err("it gives no readings".into());
    }
    // MIG hides the load, so there an empty instance counts as idle.
    if !gpu.is_idle() && gpu.mig_instances.is_empty() {
        return Err(match gpu.load_percent() {
            Some(percent) => Obstacle {
                reason: "it is busy".into(),
                figure: Some(format!("{percent:.0}%")),
            },
            None => "its load is unknown; --sample 1 may show it".into(),
        });
    }
    if may_have_hidden_user(snapshot, gpu) {
        return Err(Obstacle {
            reason: "it may have a user that cannot be seen".into(),
            figure: gpu.vram.used.map(|used| format!("{used} in use")),
        });
    }
    Ok(())
}

fn may_have_hidden_user(snapshot: &Snapshot, gpu: &Gpu) -> bool {
    let drivers_own = gpu.drivers_own_memory();
    if !gpu.mig_instances.is_empty() {
        return gpu.vram.used.is_none_or(|used| used > drivers_own);
    }
    let Some(unattributed) = gpu.unattributed else {
        return !gpu.asleep && snapshot.findings.iter().any(Finding::explains_gaps);
    };
    // A daemon can hold memory for its clients, as NVIDIA's MPS server does.
    let of_daemons: Bytes = snapshot
        .parts_on(gpu)
        .filter(|(process, _)| process.identity.role == Role::Service)
        .map(|(_, part)| part.in_vram)
        .sum();
    unattributed + of_daemons > drivers_own || gpu.outside > Some(Bytes::ZERO)
}

/// The first `count` of `offered` that one program can use together, which takes one vendor.
/// It is an error if enough are offered, but a program cannot be told to use them.
pub fn for_one_program<'a>(
    offered: &[&'a Gpu],
    count: usize,
    visibility: &Visibility,
) -> Result<Vec<&'a Gpu>, String> {
    let variables = |gpu: &Gpu| gpu.capabilities.visibility_variables;
    let has_name = |gpu: &Gpu| visibility.variables(&[gpu]).is_some();
    let mut nameless = None;
    for first in offered {
        let mut alike = offered.to_vec();
        alike.retain(|gpu| variables(gpu) == variables(first));
        if alike.len() >= count {
            nameless = alike.iter().copied().find(|gpu| !has_name(gpu));
            alike.retain(|gpu| has_name(gpu));
        }
        if alike.len() >= count {
            alike.truncate(count);
            return Ok(alike);
        }
    }
    match nameless {
        None => Ok(Vec::new()),
        Some(gpu) => Err(format!(
            "cannot give {} to a command: it has no UUID or number that a visibility variable takes",
            gpu.label()
        )),
    }
}

/// Why each GPU that has failed is not offered.
pub fn failures(snapshot: &Snapshot) -> Vec<&Finding> {
    let failed = snapshot
        .gpus
        .iter()
        .filter(|gpu| gpu.health == Health::Failed);
    failed
        .filter_map(|gpu| health::cause(gpu, &snapshot.findings))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::gpu::GpuIndex;

    const POD: &str = "0a1b2c3d-0000-1111-2222-333333333333";

    fn idle_gpu(index: usize, cgroups: &[&str]) -> Gpu {
        let allocation = |path: &&str| Allocation {
            owner: Owner {
                cgroup: crate::kernel::cgroup::parse(format!("0::{path}").as_bytes()),
                ..Owner::default()
            },
            ..Allocation::default()
        };
        Gpu {
            index: GpuIndex(index),
            asleep: true,
            allocated_to: cgroups.iter().map(allocation).collect(),
            ..Gpu::default()
        }
    }

    #[test]
    fn an_allocated_gpu_is_offered_to_its_own_job_alone_and_first() {
        let job = "/system.slice/slurmstepd.scope/job_7/step_0/user/task_0";
        let pod = format!("/kubepods/pod{POD}/{}", "ab".repeat(32));
        let snapshot = Snapshot {
            gpus: vec![
                idle_gpu(0, &[]),
                idle_gpu(1, &[job]),
                idle_gpu(2, &[&pod]),
                idle_gpu(3, &[job, &pod]),
            ],
            ..Snapshot::default()
        };
        let demand = Demand {
            min_free: None,
            must_be_idle: true,
            is_for_command: false,
            are_named: false,
        };
        let offered = |job: &str, pod: &str| {
            let caller = Caller {
                jobs: vec![job.into()],
                pods: vec![pod.into()],
                ..Caller::default()
            };
            let candidates = judge(&snapshot, &demand, &caller);
            Vec::from_iter(
                offer(&candidates, &demand, &caller)
                    .iter()
                    .map(|gpu| gpu.index.0),
            )
        };
        assert_eq!(offered("8", "other"), [0]);
        assert_eq!(offered("7", "other"), [1, 0]);
        assert_eq!(offered("8", POD), [2, 0]);
    }
}
