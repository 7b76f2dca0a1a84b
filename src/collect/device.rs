//! What never changes about a device, and what it reports at one moment.

use crate::os::reader::{DeviceNumber, Reader};
use crate::snapshot::gpu::{
    Capabilities, DeviceKind, GpuIndex, MigInstance, Partition, Presence, Source,
};
use crate::snapshot::sensors::{Hardware, Sensors};
use crate::units::Bytes;
use std::time::{Duration, Instant};

/// The identity of a GPU or NPU.
#[derive(Clone, Default)]
pub struct Device {
    /// The PCI address, or a platform device's name.
    pub address: String,
    pub index: GpuIndex,
    /// Its sysfs folder, without links.
    pub folder: String,
    pub kind: DeviceKind,
    pub name: String,
    pub vendor: Option<String>,
    pub vendor_id: Option<u16>,
    pub device_id: Option<u16>,
    pub driver: Option<String>,
    pub driver_version: Option<String>,
    pub capabilities: Capabilities,
    /// Whether it works in the machine's own memory. `None` until its sensors tell.
    pub integrated: Option<bool>,
    /// Linux manages its memory as a NUMA node.
    pub is_numa_node: bool,
    pub uuid: Option<String>,
    pub xgmi_hive: Option<String>,
    pub nodes: Vec<DrmNode>,
    /// The minor number of its node, under a driver that has nodes of its own.
    pub minor: Option<u32>,
    pub partitions: Vec<Partition>,
    /// How long it must be left alone to fall asleep; `None` if it never does.
    pub autosuspend: Option<Duration>,
    /// Part of its identity cannot be read until it wakes.
    pub is_incomplete: bool,
}

/// A `card`, `renderD` or `accel` node.
#[derive(Clone)]
pub struct DrmNode {
    pub name: String,
    pub folder: String,
    pub number: Option<DeviceNumber>,
}

impl DrmNode {
    pub const PREFIXES: [&str; 3] = ["card", "renderD", "accel"];

    pub fn is_name(name: &str) -> bool {
        let digits = Self::PREFIXES
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix));
        digits.is_some_and(|digits| digits.parse::<u32>().is_ok())
    }
}

impl Device {
    pub fn node(&self, prefix: &str) -> Option<&DrmNode> {
        self.nodes.iter().find(|node| node.name.starts_with(prefix))
    }

    pub fn runtime_status(&self, reader: &mut Reader) -> Option<String> {
        reader.text(&self.folder, "power/runtime_status")
    }

    pub fn is_asleep(&self, reader: &mut Reader) -> bool {
        means_asleep(self.runtime_status(reader).as_deref())
    }
}

pub fn means_asleep(runtime_status: Option<&str>) -> bool {
    matches!(runtime_status, Some("suspended" | "suspending"))
}

/// What a device reports at one moment.
#[derive(Clone, Default)]
pub struct Reading {
    pub source: Source,
    pub presence: Presence,
    pub vram: MemoryPool,
    pub gtt: MemoryPool,
    pub mig_instances: Vec<MigInstance>,
    pub sensors: Sensors,
    pub counters: Counters,
    /// The sensors and counters are an earlier reading's, so that the device may fall asleep.
    pub held: bool,
    /// Sensors that only an integrated GPU has were seen.
    pub looks_integrated: bool,
    pub hardware: Hardware,
    pub hardware_read_at: Option<Instant>,
}

/// One kind of a device's memory, as its driver reports it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct MemoryPool {
    pub total: Option<Bytes>,
    pub used: Option<Bytes>,
    /// Only where the driver says so itself.
    pub free: Option<Bytes>,
}

/// Running totals that are read with the sensors, and that mean something only as a rate.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub read_at: Option<Instant>,
    /// Of the whole device, where a driver has that instead of a percentage.
    pub busy_microseconds: Option<u64>,
    /// One for each of `gpu_metrics::COUNTED_REASONS`.
    pub throttle: Option<[u32; 7]>,
}
