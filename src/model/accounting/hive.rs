//! Cards in one XGMI hive map each other's memory. A client's fdinfo counts all that is mapped into
//! its address space, so a ROCm job's buffer shows on every card of the hive. KFD counts it only on
//! the card that holds it.

use super::Parts;
use crate::collect::sample::{Sample, Target};
use crate::snapshot::client::Client;
use crate::snapshot::gpu::{Gpu, GpuIndex};
use crate::snapshot::process::Part;
use crate::units::{Bytes, Pid};
use std::collections::BTreeSet;

/// Takes out of each ROCm client what it has mapped from other cards.
pub fn discount_peers(sample: &Sample, parts: &mut Parts, gpus: &[Gpu]) {
    let with_rocm = parts.iter().filter(|(_, part)| part.rocm.is_some());
    let jobs = BTreeSet::from_iter(with_rocm.map(|(key, _)| key.pid));
    for gpu in gpus.iter().filter(|gpu| gpu.xgmi_hive.is_some()) {
        let on_peers = allocated_on_peers(gpu, gpus, parts);
        for (key, part) in parts.iter_mut() {
            let is_here = key.gpu == Some(gpu.index);
            if is_here && jobs.contains(&key.pid) && holds_compute_node(sample, key.pid) {
                discount(part, on_peers);
            }
        }
    }
}

/// Memory is mapped on peers through `/dev/kfd`. Without it, a process's clients do other work.
fn holds_compute_node(sample: &Sample, pid: Pid) -> bool {
    let mut opens = sample.holders.get(&pid).into_iter().flatten();
    opens.any(|open| matches!(open.target, Target::Shared { .. }))
}

/// By all processes, because the ranks of a job also map each other's buffers.
fn allocated_on_peers(gpu: &Gpu, gpus: &[Gpu], parts: &Parts) -> Bytes {
    let is_peer = |index: Option<GpuIndex>| {
        index != Some(gpu.index)
            && gpus
                .iter()
                .any(|other| Some(other.index) == index && other.xgmi_hive == gpu.xgmi_hive)
    };
    let on_peers = parts.iter().filter(|(key, _)| is_peer(key.gpu));
    on_peers.map(|(_, part)| part.rocm_allocated()).sum()
}

/// What ROCm's clients show beyond KFD's figure for this card is the peers', as far as the peers
/// have that much.
fn discount(part: &mut Part, on_peers: Bytes) {
    let positions = match &part.rocm {
        Some(rocm) => rocm.clients.clone(),
        // The process has allocated nothing here, so KFD has not been linked to a client.
        None => Vec::from_iter(largest(&part.clients)),
    };
    let foreign = |figure: fn(&Client) -> Bytes| {
        let sizes = positions.iter().map(|&at| figure(&part.clients[at]));
        (sizes.sum::<Bytes>() - part.rocm_allocated()).min(on_peers)
    };
    let mut foreign_in_vram = foreign(|client| client.in_vram);
    let mut foreign_requested = foreign(Client::requested_or_resident);
    for position in positions {
        let client = &mut part.clients[position];
        take(&mut client.in_vram, &mut foreign_in_vram);
        if let Some(requested) = &mut client.requested {
            take(requested, &mut foreign_requested);
            client.evicted = client.evicted.map(|evicted| evicted.min(*requested));
        }
    }
}

fn largest(clients: &[Client]) -> Option<usize> {
    (0..clients.len()).max_by_key(|&position| clients[position].requested_or_resident())
}

/// Takes as much of `owed` from `size` as that has.
fn take(size: &mut Bytes, owed: &mut Bytes) {
    let taken = (*size).min(*owed);
    *size = *size - taken;
    *owed = *owed - taken;
}
