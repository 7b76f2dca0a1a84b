//! Ties what KFD counts for a process to that process's DRM clients.

use super::placement::Placer;
use super::{PartKey, Parts, add_outside};
use crate::collect::sample::{RocmUse, Sample};
use crate::model::clients::IMPOSSIBLE;
use crate::snapshot::client::Client;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::process::{Part, Rocm, RocmLink};
use crate::units::{Bytes, Pid};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// ROCm works in the address space of one DRM client, whose fdinfo already counts what is mapped.
/// KFD's total does not say where the memory is, so it is never added to `in_vram`. It only marks
/// that client as the compute one, and raises `requested`.
pub fn add_rocm(sample: &Sample, parts: &mut Parts, gpus: &mut [Gpu]) {
    // The largest allocations have the fewest cards that they can be on, so they choose first.
    let mut largest_first = Vec::from_iter(&sample.rocm);
    largest_first.sort_by_key(|used| Reverse(used.allocated));
    let mut placer = Placer::default();
    let mut by_part: BTreeMap<PartKey, RocmUse> = BTreeMap::new();
    for used in largest_first {
        // KFD names the host's PIDs. In a container only a PASID can tell which process that is.
        let pid = if sample.host.in_pid_namespace {
            pid_by_pasid(parts, used)
        } else {
            Some(used.pid)
        };
        match pid {
            Some(pid) => {
                let gpu = used.gpu.or_else(|| placer.place(used, pid, parts, gpus));
                by_part
                    .entry(PartKey { pid, gpu })
                    .and_modify(|sum| add_partitions(sum, used))
                    .or_insert_with(|| used.clone());
            }
            None if has_wrapped(used.allocated) => {}
            None => add_outside(gpus, used.gpu, Some(used.allocated)),
        }
    }
    for (key, used) in by_part {
        let part = parts.entry(key).or_default();
        let mut rocm = link_to_clients(&used, &part.clients);
        let is_card_guessed = key.gpu != used.gpu;
        if is_card_guessed {
            rocm.link = RocmLink::Guess;
        }
        part.rocm = Some(rocm);
        part.is_compute = true;
    }
}

fn add_partitions(sum: &mut RocmUse, other: &RocmUse) {
    sum.allocated += other.allocated;
    sum.partitions.extend_from_slice(&other.partitions);
    sum.evicted_ms = sum.evicted_ms.max(other.evicted_ms);
}

/// Some kernels subtract buffers from KFD's counter that they never added, until it passes zero.
pub fn has_wrapped(allocated: Bytes) -> bool {
    allocated >= IMPOSSIBLE
}

fn pid_by_pasid(parts: &Parts, used: &RocmUse) -> Option<Pid> {
    let pasid = used.pasid?;
    let has_pasid = |part: &Part| {
        part.clients
            .iter()
            .any(|client| client.pasid == Some(pasid))
    };
    let (key, _) = parts
        .iter()
        .find(|(key, part)| (used.gpu.is_none() || key.gpu == used.gpu) && has_pasid(part))?;
    Some(key.pid)
}

/// Finds the clients that ROCm works in, one for each partition. Up to Linux 6.14, KFD names them
/// by their PASID; after that the largest are taken. A wrong guess shifts memory between compute
/// and graphics, but never changes the total.
fn link_to_clients(used: &RocmUse, clients: &[Client]) -> Rocm {
    let is_candidate =
        |&position: &usize| used.pasid.is_none() || clients[position].pasid == used.pasid;
    let mut linked: Vec<usize> = (0..clients.len()).filter(is_candidate).collect();
    let link = if linked.is_empty() {
        RocmLink::None
    } else if used.pasid.is_some() {
        RocmLink::Pasid
    } else if linked.len() <= used.partitions.len() {
        RocmLink::OnlyClient
    } else {
        RocmLink::Guess
    };
    let size_at = |&position: &usize| clients[position].requested_or_resident();
    linked.sort_by_key(|position| Reverse(size_at(position)));
    linked.truncate(used.partitions.len());
    let mapped = linked.iter().map(size_at).sum();
    Rocm {
        allocated: Some(used.allocated),
        evicted_ms: used.evicted_ms,
        cu_occupancy: used.cu_occupancy,
        clients: linked,
        link,
        beyond_client: used.allocated - mapped,
    }
}
