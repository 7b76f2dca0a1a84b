//! Counts each DRM client once, however many descriptors and processes share it.

use crate::collect::sample::{ClientKey, Sample, Statistics, Target};
use crate::kernel::fdinfo::{Fdinfo, RegionKind};
use crate::snapshot::client::{Attribution, Client, ClientId, Region, VramSource};
use crate::snapshot::gpu::{DeviceKind, Gpu, GpuIndex};
use crate::units::{Bytes, Pid, sum_known};
use std::collections::BTreeMap;

/// No machine has a pebibyte. A figure above it comes from a counter that went below zero.
pub const IMPOSSIBLE: Bytes = Bytes(1 << 50);

/// The most VRAM that a client of one device can have.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The size of the card, which is the limit at any time.
    pub size: Bytes,
    /// What the whole card uses, which is the limit just now.
    pub in_use: Bytes,
}

impl Bounds {
    const UNKNOWN: Bounds = Bounds {
        size: IMPOSSIBLE,
        in_use: IMPOSSIBLE,
    };

    /// Cards in one XGMI hive map each other's memory, so the whole hive's figures apply to each.
    fn of(gpu: &Gpu, gpus: &[Gpu]) -> Bounds {
        let mut size = Bytes::ZERO;
        let mut in_use = Bytes::ZERO;
        for other in gpus {
            let is_in_same_hive = gpu.xgmi_hive.is_some() && other.xgmi_hive == gpu.xgmi_hive;
            if other.index == gpu.index || is_in_same_hive {
                size += other.vram.total.unwrap_or(IMPOSSIBLE);
                in_use += other.vram.used.or(other.vram.total).unwrap_or(IMPOSSIBLE);
            }
        }
        Bounds { size, in_use }
    }
}

/// What each GPU says of itself, which bounds what its clients can hold.
pub struct Limits {
    by_gpu: BTreeMap<GpuIndex, Bounds>,
}

impl Limits {
    pub fn of(gpus: &[Gpu]) -> Limits {
        let mut by_gpu = BTreeMap::new();
        for gpu in gpus {
            by_gpu.insert(gpu.index, Bounds::of(gpu, gpus));
        }
        Limits { by_gpu }
    }

    /// A client whose GPU is unknown gets the bounds of the largest.
    pub fn get(&self, gpu: Option<GpuIndex>) -> Bounds {
        gpu.and_then(|index| self.by_gpu.get(&index))
            .or_else(|| self.by_gpu.values().max_by_key(|bounds| bounds.size))
            .copied()
            .unwrap_or(Bounds::UNKNOWN)
    }
}

/// Descriptors that agree in this are the same client.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ClientIdentity {
    gpu: Option<GpuIndex>,
    id: ClientId,
}

/// What the descriptors of one client show.
struct OpenClient<'a> {
    statistics: &'a Statistics,
    holders: Vec<Pid>,
}

pub fn all(sample: &Sample, limits: &Limits) -> Vec<Client> {
    merge_descriptors(sample)
        .into_iter()
        .map(|(identity, open)| build_client(sample, identity, open, limits.get(identity.gpu)))
        .collect()
}

fn merge_descriptors(sample: &Sample) -> BTreeMap<ClientIdentity, OpenClient<'_>> {
    let only_gpu = only_gpu(sample);
    let mut clients = BTreeMap::new();
    for (&pid, opens) in &sample.holders {
        for open in opens {
            let Target::Drm(mut gpu) = open.target else {
                continue;
            };
            let Some(statistics) = open.statistics.as_deref() else {
                continue;
            };
            if gpu.is_none() && statistics.info.address.is_none() {
                gpu = only_gpu;
            }
            let id = client_id(&statistics.info, pid);
            let client = clients
                .entry(ClientIdentity { gpu, id })
                .or_insert(OpenClient {
                    statistics,
                    holders: Vec::new(),
                });
            if client.statistics.info.garbled {
                client.statistics = statistics;
            }
            if client.holders.last() != Some(&pid) {
                client.holders.push(pid);
            }
        }
    }
    clients
}

/// The machine's GPU, if it has exactly one.
fn only_gpu(sample: &Sample) -> Option<GpuIndex> {
    let mut gpus = sample
        .devices
        .iter()
        .filter(|found| found.device.kind == DeviceKind::Gpu);
    let first = gpus.next()?;
    gpus.next().is_none().then_some(first.device.index)
}

fn client_id(info: &Fdinfo, holder: Pid) -> ClientId {
    info.client_id
        .map(ClientId::Number)
        .or(info.pasid.map(ClientId::Pasid))
        .unwrap_or(ClientId::OfProcess(holder))
}

fn build_client(
    sample: &Sample,
    identity: ClientIdentity,
    open: OpenClient<'_>,
    bounds: Bounds,
) -> Client {
    let info = &open.statistics.info;
    let ownership = Ownership::of(sample, identity, &open.holders);

    let requested = info.requested_vram.filter(|&size| size < IMPOSSIBLE);
    let evicted = info
        .evicted_vram
        .filter(|&size| size < IMPOSSIBLE)
        .map(|evicted| evicted.min(requested.unwrap_or(evicted)));
    let in_system_memory = in_system_memory(info);
    let resident_reported = resident_in(info, RegionKind::Vram);
    let mut resident = resident_reported;
    // A driver that lists its regions, and no VRAM among them, has none.
    if resident.is_none() && in_system_memory.is_some() && mentions_no_vram(info) {
        resident = Some(Bytes::ZERO);
    }
    let vram = VramFigure::choose(resident, requested, evicted, bounds);

    Client {
        id: identity.id,
        gpu: identity.gpu,
        name: info.client_name.clone(),
        pasid: info.pasid,
        regions: info.regions.clone(),
        engines: info.engines.clone(),
        is_garbled: info.garbled,
        read_at: open.statistics.read_at,
        holders: open.holders,
        owner: ownership.owner,
        attribution: ownership.attribution,
        requested,
        evicted,
        resident_reported,
        in_vram: vram.size,
        source: vram.source,
        capped: vram.is_capped,
        in_system_memory,
        engine_percent: None,
        evicted_growth: Bytes::ZERO,
    }
}

fn regions_of(info: &Fdinfo, kind: RegionKind) -> impl Iterator<Item = &Region> {
    info.regions
        .iter()
        .filter(move |region| RegionKind::of(region) == kind)
}

fn resident_in(info: &Fdinfo, kind: RegionKind) -> Option<Bytes> {
    sum_known(regions_of(info, kind).map(|region| region.resident))
}

/// Without a resident figure, the regions' totals stand in. That would be wrong for VRAM, because
/// memory that was requested there may have been evicted.
fn in_system_memory(info: &Fdinfo) -> Option<Bytes> {
    let mut size = info.npu_allocated.or(resident_in(info, RegionKind::System));
    if size.is_none() && !info.garbled {
        size = sum_known(regions_of(info, RegionKind::System).map(|region| region.total));
    }
    size.filter(|&size| size < IMPOSSIBLE)
}

fn mentions_no_vram(info: &Fdinfo) -> bool {
    !info.garbled
        && info.requested_vram.is_none()
        && regions_of(info, RegionKind::Vram).next().is_none()
}

/// How much a client has in VRAM, and how that is known.
struct VramFigure {
    size: Bytes,
    source: VramSource,
    is_capped: bool,
}

impl VramFigure {
    /// Some kernels let the resident counter of a long-lived client drift. So it is believed only
    /// if it is no more than the client requested, and no more than the card has.
    fn choose(
        resident: Option<Bytes>,
        requested: Option<Bytes>,
        evicted: Option<Bytes>,
        bounds: Bounds,
    ) -> VramFigure {
        let max_plausible = bounds.size.min(requested.unwrap_or(IMPOSSIBLE));
        if let Some(resident) = resident
            && resident <= max_plausible
        {
            return VramFigure {
                size: resident,
                source: VramSource::Resident,
                is_capped: false,
            };
        }
        let Some(requested) = requested else {
            return VramFigure {
                size: Bytes::ZERO,
                source: VramSource::Unavailable,
                is_capped: false,
            };
        };
        // A client can really request more than the card has, but it cannot hold more than the
        // card uses.
        let estimate = requested - evicted.unwrap_or_default();
        VramFigure {
            size: estimate.min(bounds.in_use),
            source: VramSource::RequestedMinusEvicted,
            is_capped: estimate > bounds.in_use,
        }
    }
}

/// Which of its holders a client is credited to, and why.
struct Ownership {
    owner: Pid,
    attribution: Attribution,
}

impl Ownership {
    fn of(sample: &Sample, client: ClientIdentity, holders: &[Pid]) -> Ownership {
        let users: Vec<Pid> = holders
            .iter()
            .copied()
            .filter(|&pid| !sample.is_system_process(pid))
            .collect();
        if let Some(owner) = owner_named_by_kernel(sample, client)
            && users.contains(&owner)
        {
            return Ownership {
                owner,
                attribution: Attribution::Kernel,
            };
        }
        match users[..] {
            [] => Ownership {
                owner: oldest(sample, holders),
                attribution: Attribution::System,
            },
            [owner] => Ownership {
                owner,
                attribution: Attribution::SoleHolder,
            },
            _ => Ownership {
                owner: oldest(sample, &users),
                attribution: Attribution::Oldest,
            },
        }
    }
}

fn owner_named_by_kernel(sample: &Sample, client: ClientIdentity) -> Option<Pid> {
    let ClientId::Number(id) = client.id else {
        return None;
    };
    let gpu = client.gpu?;
    sample.client_owners.get(&ClientKey { gpu, id }).copied()
}

/// A process whose start is unknown counts as the youngest.
fn oldest(sample: &Sample, pids: &[Pid]) -> Pid {
    let start_ticks = |pid: &Pid| Some(sample.processes.get(pid)?.stat?.start_ticks);
    pids.iter()
        .copied()
        .min_by_key(|pid| start_ticks(pid).unwrap_or(u64::MAX))
        .unwrap_or(0)
}
