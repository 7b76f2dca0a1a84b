//! AMD's cards and APUs (Documentation/gpu/amdgpu/).

use crate::collect::device::{Device, MemoryPool, Reading};
use crate::collect::drivers::hwmon;
use crate::collect::drivers::interface::Driver;
use crate::kernel::gpu_metrics::{self, Hotspot, Throttling};
use crate::kernel::{pci, ras};
use crate::os::reader::Reader;
use crate::snapshot::gpu::Capabilities;
use crate::snapshot::sensors::{BadPages, Hardware, ImplausibleValue, Narrowing, add_count};
use crate::text::bytes::{hex, number};
use crate::units::Bytes;
use std::ops::ControlFlow;

pub const DRIVER: Driver = Driver {
    names: &["amdgpu"],
    vendor: Some("AMD"),
    capabilities: Capabilities {
        has_gtt_quota: true,
        has_uncounted_queues: true,
        omits_idle_engines: true,
        counts_client_memory: true,
        counts_evicted_memory: true,
        reports_draw_with_cap: true,
        visibility_variables: &[
            "ROCR_VISIBLE_DEVICES",
            "HIP_VISIBLE_DEVICES",
            "CUDA_VISIBLE_DEVICES",
            "GPU_DEVICE_ORDINAL",
        ],
        ..Capabilities::NONE
    },
    shared_nodes: &["kfd"],
    identify,
    memory,
    sensors,
    hardware,
    ..Driver::GENERIC
};

const MI300A: u16 = 0x74a0;
/// From this load on, a Radeon has no reason to save power on its link.
const LOADED_PERCENT: u8 = 30;

fn identify(reader: &mut Reader, device: &mut Device) {
    let folder = &device.folder;
    device.name = reader.text(folder, "product_name").unwrap_or_default();
    // The spelling that ROCR_VISIBLE_DEVICES takes.
    device.uuid = reader
        .value(folder, "unique_id", hex)
        .filter(|&id| id != 0)
        .map(|id| format!("GPU-{id:016x}"));
    let hive = reader.value(folder, "xgmi_hive_info/xgmi_hive_id", number::<u64>);
    device.xgmi_hive = hive.filter(|&id| id != 0).map(|id| id.to_string());
    device.integrated = match device.device_id {
        Some(MI300A) => Some(true),
        _ if reader.exists(folder, "board_info") => Some(false),
        // AMD numbers its APUs in these ranges, and its cards from 0x6600 to 0x7fff.
        Some(0x1000..0x2000 | 0x9800..0x9900) => Some(true),
        _ => None,
    };
}

fn memory(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    let mut pool = |total, used| MemoryPool {
        total: reader
            .value(&device.folder, total, number)
            .filter(|&total| total > 0)
            .map(Bytes),
        used: reader.value(&device.folder, used, number).map(Bytes),
        free: None,
    };
    reading.vram = pool("mem_info_vram_total", "mem_info_vram_used");
    reading.gtt = pool("mem_info_gtt_total", "mem_info_gtt_used");
}

fn sensors(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    let sensors = &mut reading.sensors;
    let mut percent = |file: &str| {
        let value: u32 = reader.value(&device.folder, file, number)?;
        if value > 100 {
            sensors.implausible.push(ImplausibleValue {
                file: file.into(),
                value: value.into(),
            });
            return None;
        }
        Some(value as u8)
    };
    sensors.busy_percent = percent("gpu_busy_percent");
    sensors.memory_busy_percent = percent("mem_busy_percent");

    let hwmon_files = hwmon::read(reader, device, sensors);
    // Only APUs measure the northbridge's voltage.
    reading.looks_integrated = hwmon_files.iter().any(|file| file == "in1_input");

    if let Ok(metrics) = reader.bytes(&device.folder, "gpu_metrics") {
        let throttling = gpu_metrics::parse(metrics);
        let hotspot_is_hot = sensors
            .temperatures
            .iter()
            .any(|sensor| sensor.label == "junction" && sensor.is_hot());
        let hotspot = if hotspot_is_hot {
            Hotspot::Hot
        } else {
            Hotspot::CoolOrUnknown
        };
        sensors.throttle = throttling.reasons(hotspot);
        reading.looks_integrated |= gpu_metrics::is_from_apu(metrics);
        reading.hardware.xgmi_links = gpu_metrics::xgmi_links(metrics);
        if let Throttling::Counters(counters) = throttling {
            reading.counters.throttle = Some(counters);
        }
    }
}

fn hardware(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    let mut mode = |file| {
        reader
            .text(&device.folder, file)
            .filter(|mode| mode != "UNKNOWN")
    };
    reading.hardware.compute_partition = mode("current_compute_partition");
    reading.hardware.memory_partition = mode("current_memory_partition");
    reading.hardware.narrowing = narrowing(reader, device, reading).unwrap_or_default();
    read(reader, device, &mut reading.hardware);
}

/// An idle Radeon may drop lanes, down to one. `None` where that cannot be why some are missing.
fn narrowing(reader: &mut Reader, device: &Device, reading: &Reading) -> Option<Narrowing> {
    let link = reading.hardware.link?;
    let width = link.width?;
    if width >= link.max_width? || reading.sensors.busy_percent >= Some(LOADED_PERCENT) {
        return None;
    }
    let levels = reader.bytes(&device.folder, "pp_dpm_pcie");
    let widths = pci::level_widths(levels.unwrap_or_default());
    match widths.iter().max() {
        Some(&widest) => {
            (width < widest && widths.contains(&width)).then_some(Narrowing::SavesPower)
        }
        None => (!is_instinct(device)).then_some(Narrowing::MaySavePower),
    }
}

/// MI100, MI200, MI300 and MI350.
fn is_instinct(device: &Device) -> bool {
    matches!(
        device.device_id,
        Some(0x7380..0x73a0 | 0x7400..0x7420 | 0x74a0..0x74c0 | 0x75a0..0x75c0)
    )
}

/// The error counts and bad pages in amdgpu's `ras` folder. Reading them queries the hardware.
///
/// The file `xgmi_error` beside that folder is never read. A read clears its register, and so would
/// hide the error from every later run and from the site's own monitoring.
pub fn read(reader: &mut Reader, device: &Device, hardware: &mut Hardware) {
    let folder = format!("{}/ras", device.folder);
    let files = reader.list(&folder, "");
    let mut counted_blocks = Vec::new();
    for file in &files {
        if file == ras::BAD_PAGES_FILE {
            hardware.bad_pages = bad_pages(reader, &folder);
        }
        // Both names of a block's file show the same counters.
        let Some(block) = ras::block_of(file).filter(|block| !counted_blocks.contains(block))
        else {
            continue;
        };
        // A block that the card lacks refuses the read, which is no fault.
        let Ok(text) = reader.bytes(&folder, file) else {
            continue;
        };
        // The second read reports a file that is still not understood.
        let Some(counts) = ras::counts(text).or_else(|| reader.value(&folder, file, ras::counts))
        else {
            continue;
        };
        counted_blocks.push(block);
        let sums = if ras::is_xgmi(block) {
            hardware.xgmi_errors.get_or_insert_default()
        } else {
            hardware.memory_errors.get_or_insert_default()
        };
        add_count(&mut sums.correctable, counts.correctable);
        add_count(&mut sums.uncorrectable, counts.uncorrectable);
    }
}

/// The list comes in pieces of just under a page, so it must be read to its end like a table.
fn bad_pages(reader: &mut Reader, folder: &str) -> Option<BadPages> {
    let mut pages = BadPages::default();
    let mut count = |line: &[u8]| {
        ras::count_bad_page(line, &mut pages);
        ControlFlow::Continue(())
    };
    reader.lines(folder, ras::BAD_PAGES_FILE, &mut count).ok()?;
    Some(pages)
}
