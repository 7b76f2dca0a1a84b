//! Who really uses each GPU, as opposed to having it open, and what follows from that.

use crate::collect::sample::Sample;
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::owner::Owner;
use crate::snapshot::process::{Identity, MIN_IN_USE, Part, Role};
use crate::units::{Bytes, Pid};
use std::collections::BTreeSet;

/// With this much that nobody accounts for, a card may have a user that cannot be seen.
const HIDES_A_USER: Bytes = Bytes::gib(1);

/// Fills in roles, which parts are in use, each GPU's users, and a sole user's load.
pub fn apply(sample: &Sample, snapshot: &mut Snapshot) {
    assign_roles(snapshot);
    for process in &mut snapshot.processes {
        let role = process.identity.role;

        for part in &mut process.parts {
            let is_fully_listed = part
                .gpu
                .is_some_and(|gpu| sample.fully_listed.contains(&gpu));
            let may_hide_use = part.memory().is_none()
                && part.known_rocm_allocation().is_none()
                && !is_fully_listed;
            part.is_use_unknown = may_hide_use && !shows_use(part);
            part.is_in_use = match role {
                Role::User => shows_use(part) || may_hide_use,
                Role::Worker | Role::Service => false,
            };
        }
    }
    for position in 0..snapshot.gpus.len() {
        snapshot.gpus[position].users = users_of(snapshot, &snapshot.gpus[position]);
        if let Some(percent) = load_of_sole_user(snapshot, &snapshot.gpus[position]) {
            let index = Some(snapshot.gpus[position].index);
            let parts = snapshot
                .processes
                .iter_mut()
                .flat_map(|process| &mut process.parts);
            for part in parts.filter(|part| part.gpu == index && part.is_in_use) {
                part.sole_user_percent = Some(percent);
            }
        }
    }
}

fn shows_use(part: &Part) -> bool {
    part.size() >= MIN_IN_USE
        || part.gpu_percent() >= Some(1.0)
        || (part.is_listed() && (part.is_compute || part.memory().is_none()))
}

fn assign_roles(snapshot: &mut Snapshot) {
    let pids_of_users = snapshot
        .processes
        .iter()
        .filter(|process| process.parts.iter().any(shows_use));
    let users = BTreeSet::from_iter(pids_of_users.map(|process| process.identity.pid));
    let holders = BTreeSet::from_iter(
        snapshot
            .holders
            .iter()
            .map(|holder| &holder.identity)
            .filter(|identity| !identity.info.serves_the_machine())
            .map(|identity| identity.pid),
    );
    let of_processes = snapshot
        .processes
        .iter_mut()
        .map(|process| &mut process.identity);
    let of_holders = snapshot
        .holders
        .iter_mut()
        .map(|holder| &mut holder.identity);
    for identity in of_processes.chain(of_holders) {
        identity.role = role_of(identity, &users, &holders);
    }
}

fn role_of(identity: &Identity, users: &BTreeSet<Pid>, holders: &BTreeSet<Pid>) -> Role {
    let is_holders_child = identity
        .parent
        .is_some_and(|parent| holders.contains(&parent));
    if identity.info.serves_the_machine() {
        Role::Service
    } else if !users.contains(&identity.pid) && (is_holders_child || identity.is_helper) {
        Role::Worker
    } else {
        Role::User
    }
}

fn users_of(snapshot: &Snapshot, gpu: &Gpu) -> Vec<Owner> {
    let mut users: Vec<Owner> = Vec::new();
    for (process, _) in snapshot.parts_on(gpu).filter(|(_, part)| part.is_in_use) {
        let owner = &process.identity.info.owner;
        if !users
            .iter()
            .any(|user| user.uid == owner.uid && user.summary() == owner.summary())
        {
            users.push(owner.clone());
        }
    }
    users
}

/// The card's load, if a single compute job works on it and has no load of its own.
fn load_of_sole_user(snapshot: &Snapshot, gpu: &Gpu) -> Option<f64> {
    let may_have_others =
        gpu.unattributed.is_none_or(|size| size >= HIDES_A_USER) || gpu.outside.is_some();
    if may_have_others || gpu.busy_from_clients {
        return None;
    }
    let mut users = snapshot.parts_on(gpu).filter(|(_, part)| part.is_in_use);
    let (first, _) = users.clone().next()?;
    let is_one_job = users.all(|(process, part)| {
        part.is_compute
            && part.gpu_percent().is_none()
            && is_same_job(&process.identity, &first.identity)
    });
    gpu.load_percent().filter(|_| is_one_job)
}

/// A user's separate programs are not one job, unless a scheduler or a container says so.
fn is_same_job(one: &Identity, other: &Identity) -> bool {
    let owner = &one.info.owner;
    one.pid == other.pid || (owner.is_job() && owner.summary() == other.info.owner.summary())
}

/// Makes the owner of an abandoned process the user of the GPU that it keeps full.
pub fn add_blamed_users(snapshot: &mut Snapshot) {
    let Snapshot {
        gpus,
        holders,
        findings,
        ..
    } = snapshot;
    for gpu in gpus.iter_mut().filter(|gpu| gpu.users.is_empty()) {
        let blamed = super::health::cause(gpu, findings).and_then(|finding| finding.pid);
        let holder = holders
            .iter()
            .find(|holder| Some(holder.identity.pid) == blamed);
        gpu.users
            .extend(holder.map(|holder| holder.identity.info.owner.clone()));
    }
}
