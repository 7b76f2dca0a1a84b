//! Who holds a GPU, for the metrics and the recordings that account for its time.

use super::Snapshot;
use super::gpu::{Gpu, MUCH_UNATTRIBUTED};
use super::owner::Owner;
use super::process::Identity;
use super::shares::GpuUse;
use crate::units::Bytes;

/// A part of one GPU, and whose it is.
pub struct Holding<'a> {
    /// `None` for an orphan's memory, an allocation, or processes that cannot be seen.
    pub process: Option<&'a Identity>,
    /// `None` for processes that cannot be seen.
    pub owner: Option<&'a Owner>,
    pub usage: GpuUse,
}

/// A GPU is held by those who work on it. Failing that it is held by the owner of an orphan that
/// keeps it full, and failing that by those it was given to. Processes that are hidden from gpuwho
/// hold what nobody else accounts for.
pub fn holdings<'a>(snapshot: &'a Snapshot, gpu: &'a Gpu) -> Vec<Holding<'a>> {
    let mut holdings = Vec::new();
    for (process, part) in snapshot.parts_on(gpu).filter(|(_, part)| part.is_in_use) {
        holdings.push(Holding {
            process: Some(&process.identity),
            owner: Some(&process.identity.info.owner),
            usage: GpuUse {
                load_percent: part
                    .gpu_percent()
                    .filter(|_| part.sole_user_percent.is_none()),
                memory_bytes: part.size().0 as f64,
            },
        });
    }
    let unattributed = gpu.unattributed.unwrap_or_default();
    let without_process = |owner, memory: Bytes| Holding {
        process: None,
        owner,
        usage: GpuUse {
            load_percent: None,
            memory_bytes: memory.0 as f64,
        },
    };
    let has_process = !holdings.is_empty();
    if !has_process {
        let each = Bytes(unattributed.0 / gpu.users.len().max(1) as u64);
        holdings.extend(
            gpu.users
                .iter()
                .map(|owner| without_process(Some(owner), each)),
        );
    }
    if holdings.is_empty() {
        let owners = gpu.allocated_to.iter().map(|allocation| &allocation.owner);
        holdings.extend(owners.map(|owner| without_process(Some(owner), Bytes::ZERO)));
    }
    if has_process || holdings.is_empty() {
        let mut findings = snapshot.findings.iter();
        let is_hidden = unattributed >= MUCH_UNATTRIBUTED
            && findings.any(|finding| finding.code.hides_processes());
        let unseen = gpu.outside.max(is_hidden.then_some(unattributed));
        holdings.extend(unseen.map(|memory| without_process(None, memory)));
    }
    holdings
}
