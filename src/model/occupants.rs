//! Which holders have to end for the GPUs of a snapshot to be free, and which are bystanders.

use super::health;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Finding, Topic};
use crate::snapshot::owner::user_names;
use crate::snapshot::process::{Holder, Role};
use crate::text::counted;

/// A worker's parent can be a worker too, but this many generations are plenty.
const MAX_ANCESTORS: usize = 8;

/// What a holder has to do with the GPUs of a snapshot.
#[derive(Clone, Copy, PartialEq)]
pub enum Occupancy {
    /// It works on one, is blamed for its state, or is a worker of such a process. A worker that
    /// outlived its parent would keep the parent's memory.
    Occupies,
    /// It has other GPUs open too, and no figures say where it works.
    Unknown,
    OnlyOpen,
}

pub fn occupancy<'a>(snapshot: &'a Snapshot, mut holder: &'a Holder) -> Occupancy {
    for _ in 0..MAX_ANCESTORS {
        let identity = &holder.identity;
        let parts = snapshot
            .process(identity.pid)
            .map_or(&[][..], |process| &process.parts);
        let may_work_elsewhere =
            has_other_gpus(snapshot, holder) && parts.iter().any(|part| part.is_use_unknown);
        if parts
            .iter()
            .any(|part| part.is_in_use && !part.is_use_unknown)
            || is_blamed_for_memory(snapshot, holder)
        {
            return Occupancy::Occupies;
        } else if may_work_elsewhere && identity.role != Role::Service {
            return Occupancy::Unknown;
        } else if parts.iter().any(|part| part.is_in_use) {
            return Occupancy::Occupies;
        }
        match identity.parent.and_then(|pid| snapshot.holder(pid)) {
            Some(parent) if identity.role == Role::Worker => holder = parent,
            _ => break,
        }
    }
    Occupancy::OnlyOpen
}

fn has_other_gpus(snapshot: &Snapshot, holder: &Holder) -> bool {
    holder
        .gpus
        .iter()
        .any(|&index| snapshot.gpu(Some(index)).is_none())
}

/// Why the list of occupants is incomplete, if it is.
pub fn doubt(snapshot: &Snapshot) -> Option<String> {
    let holders = snapshot.holders.iter();
    let count = holders
        .filter(|holder| occupancy(snapshot, holder) == Occupancy::Unknown)
        .count();
    let mut message = format!(
        "left out {} with other GPUs open too, because no figures say where they work.",
        counted(count, "process")
    );
    // The findings that explain gaps are printed with any listing.
    let is_cause =
        |finding: &&Finding| finding.code.topic() == Topic::Figures && !finding.explains_gaps();
    for finding in snapshot.findings.iter().filter(is_cause) {
        message += &format!(" {}", finding.message);
    }
    (count > 0).then_some(message)
}

fn is_blamed_for_memory(snapshot: &Snapshot, holder: &Holder) -> bool {
    let pid = holder.identity.pid;
    snapshot
        .gpus
        .iter()
        .filter_map(|gpu| health::cause(gpu, &snapshot.findings))
        .any(|finding| finding.pid == Some(pid) || finding.other_pids.contains(&pid))
}

/// Whether it has other GPUs open too, and does not occupy those of the snapshot.
fn is_bystander(snapshot: &Snapshot, holder: &Holder) -> bool {
    has_other_gpus(snapshot, holder)
        && !holder.identity.info.serves_the_machine()
        && occupancy(snapshot, holder) != Occupancy::Occupies
}

/// `None` if ending every holder would hit no bystander.
pub fn warning(snapshot: &Snapshot) -> Option<String> {
    let holders = snapshot.holders.iter();
    let mut pids = Vec::new();
    let mut owners = Vec::new();
    for holder in holders.filter(|holder| is_bystander(snapshot, holder)) {
        pids.push(holder.identity.pid.to_string());
        owners.push(holder.identity.info.owner.clone());
    }
    if pids.is_empty() {
        return None;
    }
    let mut who = format!("PID {}", pids.join(", "));
    let users = user_names(&owners);
    if !users.is_empty() {
        who += &format!(" of {}", users.join(", "));
    }
    Some(format!(
        "{who} may only have opened this GPU, and work on another; --in-use lists only its users"
    ))
}
