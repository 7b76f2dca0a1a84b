//! Who holds how much of each GPU. Three sources are merged: DRM clients, ROCm's allocations, and
//! the list of processes that a vendor's own interface gives.

mod hive;
mod placement;
mod rocm;

use super::clients::{self, Bounds, Limits};
use super::process::identity;
use crate::collect::sample::{ListedProcess, Sample, Target};
use crate::snapshot::client::VramSource;
use crate::snapshot::gpu::{DeviceKind, Gpu, GpuIndex, Source};
use crate::snapshot::process::{Part, Process};
use crate::units::{Bytes, Pid, sum_known};
use rocm::{add_rocm, has_wrapped};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Also fills in how much of each GPU's memory is compute, unattributed or held outside.
pub fn processes(sample: &Sample, gpus: &mut [Gpu]) -> Vec<Process> {
    let limits = Limits::of(gpus);
    let mut parts = Parts::new();
    for client in clients::all(sample, &limits) {
        let key = PartKey {
            pid: client.owner,
            gpu: client.gpu,
        };
        parts.entry(key).or_default().clients.push(client);
    }
    add_rocm(sample, &mut parts, gpus);
    hive::discount_peers(sample, &mut parts, gpus);
    for (key, part) in &mut parts {
        sum_clients(part, limits.get(key.gpu));
    }
    add_listed(sample, &mut parts, gpus);
    add_holders_without_figures(sample, &mut parts);

    let mut processes = by_process(sample, parts, gpus);
    for gpu in gpus {
        sum_device(gpu, &processes, limits.get(Some(gpu.index)));
    }
    processes.sort_by_key(|process| (!process.is_compute(), Reverse(process.sum(Part::size))));
    processes
}

fn by_process(sample: &Sample, parts: Parts, gpus: &[Gpu]) -> Vec<Process> {
    let mut processes: Vec<Process> = Vec::new();
    for (key, mut part) in parts {
        part.gpu = key.gpu;
        if let Some(gpu) = gpus.iter().find(|gpu| Some(gpu.index) == key.gpu) {
            part.unified = gpu.integrated;
            part.is_compute |= gpu.kind == DeviceKind::Npu;
        }
        match processes.last_mut() {
            Some(process) if process.identity.pid == key.pid => process.parts.push(part),
            _ => processes.push(Process {
                identity: identity(sample, key.pid),
                parts: vec![part],
                models: Vec::new(),
            }),
        }
    }
    processes
}

fn sum_clients(part: &mut Part, bounds: Bounds) {
    let linked = part.rocm.as_ref().map_or(&[][..], |rocm| &rocm.clients);
    let mut graphics = Bytes::ZERO;
    let mut compute = Bytes::ZERO;
    for (position, client) in part.clients.iter().enumerate() {
        let is_estimated = client.source != VramSource::Resident;
        if linked.contains(&position) {
            compute += client.in_vram;
            part.compute_estimated |= is_estimated;
        } else {
            graphics += client.in_vram;
            part.graphics_estimated |= is_estimated;
        }
        part.capped |= client.capped;
        part.requested += client.requested_or_resident();
        part.in_vram_known |=
            client.resident_reported.is_some() || client.source != VramSource::Unavailable;
    }
    // No process holds more than the card uses. Estimates are lowered before measurements are.
    if graphics + compute > bounds.in_use {
        if part.compute_estimated {
            let measured_graphics = if part.graphics_estimated {
                Bytes::ZERO
            } else {
                graphics
            };
            compute = compute.min(bounds.in_use - measured_graphics);
        }
        graphics = graphics.min(bounds.in_use - compute);
        part.capped = true;
    }
    part.in_vram = graphics + compute;
    part.compute_in_vram = compute;
    if let Some(rocm) = &mut part.rocm {
        part.in_vram_known &= !rocm.clients.is_empty();
        if rocm.allocated.is_some_and(has_wrapped) {
            // It has still shown which clients compute, but its size means nothing.
            rocm.allocated = None;
            rocm.beyond_client = Bytes::ZERO;
        }
        part.requested += rocm.beyond_client;
    }
}

fn add_listed(sample: &Sample, parts: &mut Parts, gpus: &mut [Gpu]) {
    for listed in &sample.listed {
        let gpu = Some(listed.gpu);
        if !listed.is_pid_certain && !is_in_our_namespace(sample, listed) {
            add_outside(gpus, gpu, listed.memory);
            continue;
        }
        // Under MIG a process has a row for each instance that it uses.
        let part = parts
            .entry(PartKey {
                pid: listed.pid,
                gpu,
            })
            .or_default();
        part.in_vram += listed.memory.unwrap_or_default();
        part.requested = part.in_vram;
        part.is_compute |= listed.is_compute;
        if part.is_compute {
            part.compute_in_vram = part.in_vram;
        }
        part.sampled_percent = part.sampled_percent.or(listed.busy_percent);
        part.mig_instance = part.mig_instance.or(listed.mig_instance);
        part.in_vram_known |= listed.memory.is_some();
        part.source = listed.source;
    }
}

/// A PID that may be the host's is believed only if our process of that PID has the listed name,
/// and holds the GPU as far as we may look.
fn is_in_our_namespace(sample: &Sample, listed: &ListedProcess) -> bool {
    let Some(process) = sample.processes.get(&listed.pid) else {
        return false;
    };
    let mut opens = sample.holders.get(&listed.pid).into_iter().flatten();
    let may_be_the_gpu = |target: Target| target.gpu().is_none_or(|gpu| gpu == listed.gpu);
    let holds_the_gpu = opens.any(|open| may_be_the_gpu(open.target));
    match &listed.program {
        Some(program) => {
            let has_that_name = *program == process.program || *program == process.info.name;
            has_that_name && (holds_the_gpu || process.is_private)
        }
        // The driver gives no names. nvidia-smi gives none for a PID that it cannot find.
        None => holds_the_gpu && listed.source == Source::Driver,
    }
}

/// Descriptors whose driver keeps no statistics still show who holds the GPU.
fn add_holders_without_figures(sample: &Sample, parts: &mut Parts) {
    let listed: BTreeSet<Pid> = parts
        .iter()
        .filter(|(_, part)| part.source != Source::Kernel)
        .map(|(key, _)| key.pid)
        .collect();
    let mut of_system = Vec::new();
    for (&pid, opens) in &sample.holders {
        for open in opens {
            if open.statistics.is_some() || open.is_mapping() {
                continue;
            }
            let gpu = match open.target {
                // CUDA opens every card. For a process in the vendor's list, the list has already
                // said which cards it really uses.
                Target::Card { gpu, .. } if !listed.contains(&pid) => gpu,
                Target::Drm(Some(gpu)) => Some(gpu),
                _ => continue,
            };
            if sample.is_system_process(pid) {
                of_system.push(PartKey { pid, gpu });
            } else {
                parts.entry(PartKey { pid, gpu }).or_default();
            }
        }
    }
    // systemd holds nodes on behalf of others, so it is shown only where nobody else is.
    of_system.retain(|system| parts.keys().all(|key| key.gpu != system.gpu));
    parts.extend(of_system.into_iter().map(|key| (key, Part::default())));
}

fn sum_device(gpu: &mut Gpu, processes: &[Process], bounds: Bounds) {
    let index = Some(gpu.index);
    let parts = || {
        processes
            .iter()
            .flat_map(|process| &process.parts)
            .filter(move |part| part.gpu == index)
    };
    let attributed: Bytes = parts().map(|part| part.in_vram).sum();
    let compute: Bytes = parts().map(|part| part.compute_in_vram).sum();
    gpu.compute_used = compute.min(bounds.in_use);
    gpu.unattributed = gpu.vram.used.map(|used| used - attributed);
    if gpu.integrated && gpu.memory.used.is_none() && !gpu.capabilities.has_gtt_quota {
        gpu.memory.used = sum_known(parts().map(Part::memory));
    }
    // What KFD lists under the host's PIDs includes this container's own jobs, which are already
    // counted from fdinfo. So no more can be held outside than is unattributed.
    let outside = gpu
        .outside
        .map(|outside| outside.min(gpu.unattributed.unwrap_or(outside)));
    gpu.outside = outside.filter(|&outside| outside > Bytes::ZERO);
}

/// What the sources of the accounting fill in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartKey {
    pub pid: Pid,
    pub gpu: Option<GpuIndex>,
}

/// The use of each GPU by each process, while it is being worked out.
pub type Parts = BTreeMap<PartKey, Part>;

/// Counts memory whose holder is outside our PID namespace.
pub fn add_outside(gpus: &mut [Gpu], index: Option<GpuIndex>, size: Option<Bytes>) {
    if let Some(gpu) = gpus.iter_mut().find(|gpu| Some(gpu.index) == index) {
        gpu.outside = sum_known([gpu.outside, size]);
    }
}
