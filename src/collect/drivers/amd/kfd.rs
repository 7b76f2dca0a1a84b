//! ROCm's view under `/sys/class/kfd`: which partitions each card has, and what each process
//! allocated.

use super::amdgpu::DRIVER;
use crate::collect::device::Device;
use crate::collect::drivers::interface::{Round, VendorSource};
use crate::collect::sample::{DeviceSample, RocmUse, Sample};
use crate::kernel::kfd;
use crate::os::lanes::Task;
use crate::os::reader::{LockGroup, Reader};
use crate::snapshot::gpu::Partition;
use crate::text::bytes::number;
use crate::units::{Bytes, Pid};
use std::collections::BTreeMap;

const TOPOLOGY: &str = "sys/class/kfd/kfd/topology/nodes";
const PROCESSES: &str = "sys/class/kfd/kfd/proc";

/// Gives each card its partitions, and the DRM nodes that sysfs lists under their stand-ins.
pub fn attach_topology(reader: &mut Reader, devices: &mut [Device], stand_ins: &[Device]) {
    if !devices.iter().any(|device| DRIVER.drives(device)) {
        return;
    }
    for name in reader.list(TOPOLOGY, "") {
        let folder = format!("{TOPOLOGY}/{name}");
        let Some(node) = reader.bytes(&folder, "properties").ok().and_then(kfd::node) else {
            continue;
        };
        let position_of = |address: &String| {
            devices
                .iter()
                .position(|device| device.address == *address && DRIVER.drives(device))
        };
        let Some(position) = node.possible_addresses().iter().find_map(position_of) else {
            continue;
        };
        let device = &mut devices[position];

        let uuid = node.unique_id.map(|id| format!("GPU-{id:016x}"));
        device.uuid = device.uuid.take().or(uuid.clone());
        device.xgmi_hive = device
            .xgmi_hive
            .take()
            .or(node.hive.map(|id| id.to_string()));
        let bank = reader.bytes(&folder, "mem_banks/0/properties").ok();
        let memory = bank
            .and_then(|bank| kfd::property(bank, "size_in_bytes"))
            .map(Bytes);
        device.partitions.push(Partition {
            node: name.parse().unwrap_or(u32::MAX),
            gpu_id: reader.value(&folder, "gpu_id", number),
            render_minor: node.render_minor,
            uuid,
            memory,
        });

        let render_node = node.render_minor.map(|minor| format!("renderD{minor}"));
        let has_render_node = |stand_in: &&Device| {
            stand_in
                .nodes
                .iter()
                .any(|node| Some(&node.name) == render_node.as_ref())
        };
        if let Some(stand_in) = stand_ins.iter().find(has_render_node) {
            device.nodes.extend_from_slice(&stand_in.nodes);
        }
    }
}

/// Reads what KFD says about each process.
#[derive(Default)]
pub struct RocmProcesses(Option<Task<Vec<RocmUse>>>);

impl VendorSource for RocmProcesses {
    fn start(&mut self, round: &Round<'_>) {
        if round.with_processes && cards(round.devices).next().is_some() {
            let devices = round.devices.clone();
            self.0 = Some(
                round
                    .lanes
                    .start(move |reader| read_processes(reader, &devices)),
            );
        }
    }

    fn add_processes(&mut self, round: &Round<'_>, sample: &mut Sample) {
        let Some(task) = self.0.take() else { return };
        round.lanes.wait(round.deadlines.scan, &|| task.is_done());
        match task.finish(&mut sample.problems) {
            Some(uses) => sample.rocm = uses,
            None => sample.unfinished.push("ROCm's process list"),
        }
    }
}

fn cards(devices: &[DeviceSample]) -> impl Iterator<Item = &DeviceSample> {
    devices
        .iter()
        .filter(|sample| DRIVER.drives(&sample.device))
}

/// Where the topology does not say, a machine's only card is still the one.
fn card_of(devices: &[DeviceSample], gpu_id: u64) -> Option<&DeviceSample> {
    let has_it = |card: &&DeviceSample| {
        card.device
            .partitions
            .iter()
            .any(|partition| partition.gpu_id == Some(gpu_id))
    };
    let only_card = || {
        cards(devices)
            .next()
            .filter(|_| cards(devices).count() == 1)
    };
    cards(devices).find(has_it).or_else(only_card)
}

fn read_processes(reader: &mut Reader, devices: &[DeviceSample]) -> Vec<RocmUse> {
    let mut uses = BTreeMap::new();
    for name in reader.list(PROCESSES, "") {
        let Ok(pid) = name.parse::<Pid>() else {
            continue;
        };
        let folder = format!("{PROCESSES}/{name}");
        let pasid = reader
            .value(&folder, "pasid", number)
            .filter(|&pasid| pasid != 0);
        for allocation in allocations(reader, &folder) {
            let card = card_of(devices, allocation.gpu_id);
            let gpu = card.map(|card| card.device.index);
            // Partitions of unknown cards stay apart, since they may be of different cards.
            let unplaced_id = gpu.is_none().then_some(allocation.gpu_id);
            let used = uses.entry((pid, gpu, unplaced_id)).or_insert(RocmUse {
                pid,
                gpu,
                driver: DRIVER.module(),
                pasid,
                ..RocmUse::default()
            });
            add(reader, used, &allocation, card);
        }
    }
    uses.into_values().collect()
}

fn add(
    reader: &mut Reader,
    used: &mut RocmUse,
    allocation: &Allocation,
    card: Option<&DeviceSample>,
) {
    used.allocated += allocation.size;
    if !used.partitions.contains(&allocation.gpu_id) {
        used.partitions.push(allocation.gpu_id);
    }
    let statistics = format!("{}/stats_{}", allocation.context, allocation.gpu_id);
    used.evicted_ms = used
        .evicted_ms
        .max(reader.value(&statistics, "evicted_ms", number));
    // The occupancy is read from the card's registers.
    if let Some(card) = card.filter(|card| card.may_be_touched()) {
        let group = LockGroup::of("sensors", &card.device.address);
        let occupancy = reader.in_group(group, |reader| {
            reader.value(&statistics, "cu_occupancy", number::<u64>)
        });
        if let Some(occupancy) = occupancy {
            used.cu_occupancy = Some(occupancy.saturating_add(used.cu_occupancy.unwrap_or(0)));
        }
    }
}

/// What one context of a process has allocated on one partition.
struct Allocation {
    /// The context's folder.
    context: String,
    gpu_id: u64,
    size: Bytes,
}

/// Those that are not empty, of the process's primary context and of its secondary ones.
fn allocations(reader: &mut Reader, process: &str) -> Vec<Allocation> {
    let files = reader.list(process, "");
    let mut found = allocations_among(reader, process, &files);
    for name in files.iter().filter(|name| name.starts_with("context_")) {
        let context = format!("{process}/{name}");
        let files = reader.list(&context, "");
        found.extend(allocations_among(reader, &context, &files));
    }
    found
}

fn allocations_among(reader: &mut Reader, context: &str, files: &[String]) -> Vec<Allocation> {
    let allocation = |file: &String| {
        let gpu_id = file.strip_prefix("vram_")?.parse().ok()?;
        let size = reader
            .value(context, file, number)
            .filter(|&size| size > 0)?;
        Some(Allocation {
            context: context.into(),
            gpu_id,
            size: Bytes(size),
        })
    };
    files.iter().filter_map(allocation).collect()
}
