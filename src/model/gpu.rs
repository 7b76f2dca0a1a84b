//! Turns a device's raw readings into the figures that are reported.

use crate::collect::device::MemoryPool;
use crate::collect::sample::DeviceSample;
use crate::snapshot::gpu::{Gpu, Pool};
use crate::snapshot::host::Host;
use crate::units::Bytes;

pub fn from_sample(sample: &DeviceSample, host: &Host) -> Gpu {
    let device = &sample.device;
    let reading = &sample.reading;
    let mut gpu = Gpu {
        address: device.address.clone(),
        index: device.index,
        kind: device.kind,
        name: device.name.clone(),
        uuid: device.uuid.clone(),
        vendor: device.vendor.clone(),
        driver: device.driver.clone(),
        driver_version: device.driver_version.clone(),
        capabilities: device.capabilities,
        folder: device.folder.clone(),
        xgmi_hive: device.xgmi_hive.clone(),
        partitions: device.partitions.clone(),
        integrated: device.integrated.unwrap_or(reading.looks_integrated),
        mig_instances: reading.mig_instances.clone(),
        is_numa_node: device.is_numa_node,
        source: reading.source,
        presence: reading.presence.clone(),
        runtime_status: sample.runtime_status.clone(),
        asleep: sample.is_asleep(),
        vram: pool(reading.vram),
        gtt: pool(reading.gtt),
        sensors: reading.sensors.clone(),
        hardware: reading.hardware.clone(),
        held: reading.held,
        ..Gpu::default()
    };
    gpu.memory = if gpu.integrated {
        unified_memory(&gpu, host)
    } else {
        gpu.vram
    };
    gpu
}

/// An unknown limit is no limit.
fn at_most(size: Option<Bytes>, limit: Option<Bytes>) -> Option<Bytes> {
    size.map(|size| size.min(limit.unwrap_or(size)))
}

fn pool(read: MemoryPool) -> Pool {
    let used = at_most(read.used, read.total);
    let unused = read.total.zip(used).map(|(total, used)| total - used);
    Pool {
        total: read.total,
        used,
        free: read.free.or(unused),
        reported: read.used,
    }
}

fn unified_memory(gpu: &Gpu, host: &Host) -> Pool {
    let Gpu { vram, gtt, .. } = *gpu;
    let available = host.memory.and_then(|memory| memory.available);
    if gpu.capabilities.has_gtt_quota {
        // The GTT is only a quota, and no memory is set aside for it. So it holds no more than the
        // machine has, and no more of it is free than the machine has available. The carve-out is
        // not part of either figure.
        let installed = host.memory.map(|memory| memory.total);
        let gtt_used = gtt.used.unwrap_or_default();
        let gtt_total = at_most(gtt.total, installed.map(|size| size.max(gtt_used)));
        let gtt_unused = at_most(gtt.free, gtt_total.map(|total| total - gtt_used));
        let gtt_free = at_most(gtt_unused, available);
        let plus_vram =
            |gtt: Option<Bytes>, vram: Option<Bytes>| Some(gtt? + vram.unwrap_or_default());
        let used = plus_vram(gtt.used, vram.used);
        Pool {
            total: plus_vram(gtt_total, vram.total),
            used,
            free: plus_vram(gtt_free, vram.free),
            reported: used,
        }
    } else if vram.total.is_some() {
        vram
    } else {
        Pool {
            total: host.memory.map(|memory| memory.total),
            free: available,
            ..gtt
        }
    }
}
