//! Finds the card of a ROCm allocation where KFD's topology does not say, as under a device cgroup
//! that denies the GPUs. The allocation is mapped in one of its process's clients, so it is taken
//! to be on the card whose client matches it best.

use super::{PartKey, Parts};
use crate::collect::sample::RocmUse;
use crate::snapshot::gpu::{Gpu, GpuIndex};
use crate::units::{Bytes, Pid};
use std::collections::{BTreeMap, BTreeSet};

/// Remembers what has been placed so far.
#[derive(Default)]
pub struct Placer {
    /// A client works on one partition, so each takes one allocation.
    taken: BTreeSet<ClientPlace>,
    placed: BTreeMap<GpuIndex, Bytes>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ClientPlace {
    part: PartKey,
    position: usize,
}

/// The least is the best.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Fit {
    mismatch: Bytes,
    /// What the card uses beyond the allocations that were placed on it.
    room: Bytes,
}

impl Placer {
    /// `None` if no client of the process could be the one.
    pub fn place(
        &mut self,
        used: &RocmUse,
        pid: Pid,
        parts: &Parts,
        gpus: &[Gpu],
    ) -> Option<GpuIndex> {
        let mut best: Option<(Fit, ClientPlace)> = None;
        for gpu in gpus.iter().filter(|gpu| is_unidentified(gpu, used)) {
            let key = PartKey {
                pid,
                gpu: Some(gpu.index),
            };
            let clients = parts.get(&key).map_or(&[][..], |part| &part.clients);
            for (position, client) in clients.iter().enumerate() {
                let place = ClientPlace {
                    part: key,
                    position,
                };
                let mapped = client.requested_or_resident();
                let has_other_pasid = used.pasid.is_some() && client.pasid != used.pasid;
                if mapped == Bytes::ZERO || has_other_pasid || self.taken.contains(&place) {
                    continue;
                }
                let fit = self.fit(used.allocated, mapped, gpu);
                if best.is_none_or(|(best_fit, _)| fit < best_fit) {
                    best = Some((fit, place));
                }
            }
        }
        let (_, place) = best?;
        let index = place.part.gpu?;
        self.taken.insert(place);
        *self.placed.entry(index).or_default() += used.allocated;
        Some(index)
    }

    fn fit(&self, allocated: Bytes, mapped: Bytes, gpu: &Gpu) -> Fit {
        let placed = self.placed.get(&gpu.index).copied().unwrap_or_default();
        let room = gpu.vram.used.map_or(mapped, |in_use| in_use - placed);
        // In a hive all of a job's clients look alike, and only the cards' own figures differ.
        let mismatch = if gpu.xgmi_hive.is_some() {
            allocated - mapped.min(room)
        } else {
            Bytes(allocated.0.abs_diff(mapped.0))
        };
        Fit { mismatch, room }
    }
}

/// Whether the allocation's `gpu_id` could be one of this card's.
fn is_unidentified(gpu: &Gpu, used: &RocmUse) -> bool {
    let mut partitions = gpu.partitions.iter();
    gpu.driver.as_deref() == Some(used.driver)
        && (gpu.partitions.is_empty() || partitions.any(|partition| partition.gpu_id.is_none()))
}
