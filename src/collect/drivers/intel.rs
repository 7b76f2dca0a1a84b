//! Intel's GPUs under i915 and xe, and its NPU.

use super::hwmon;
use super::interface::{Driver, Vendor};
use crate::collect::device::{Device, Reading};
use crate::os::reader::Reader;
use crate::snapshot::gpu::Capabilities;
use crate::snapshot::sensors::Throttle;
use crate::text::bytes::number;
use crate::units::Bytes;

/// The [`Vendor`] for Intel.
pub struct Intel;

static DRIVERS: [Driver; 3] = [
    Driver {
        names: &["i915"],
        vendor: Some("Intel"),
        capabilities: Capabilities {
            counts_client_memory: true,
            ..Capabilities::NONE
        },
        identify,
        sensors: i915_sensors,
        ..Driver::GENERIC
    },
    Driver {
        names: &["xe"],
        vendor: Some("Intel"),
        capabilities: Capabilities {
            fdinfo_wakes: true,
            ..Capabilities::NONE
        },
        identify,
        sensors: xe_sensors,
        ..Driver::GENERIC
    },
    Driver {
        names: &["intel_vpu"],
        vendor: Some("Intel"),
        always_integrated: true,
        memory: npu_memory,
        sensors: npu_sensors,
        ..Driver::GENERIC
    },
];

impl Vendor for Intel {
    fn drivers(&self) -> &'static [Driver] {
        &DRIVERS
    }
}

const REASONS: [(&str, Throttle); 8] = [
    ("pl1", Throttle::Power),
    ("pl2", Throttle::Power),
    ("pl4", Throttle::Power),
    ("vr_tdc", Throttle::Current),
    ("thermal", Throttle::Thermal),
    ("prochot", Throttle::Thermal),
    ("ratl", Throttle::Thermal),
    ("vr_thermalert", Throttle::Thermal),
];

fn identify(_: &mut Reader, device: &mut Device) {
    // A card sits behind a bridge; only the processor's own GPU is on bus 0, in slot 2.
    device.integrated = Some(device.address.starts_with("0000:00:02."));
}

fn i915_sensors(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    let sensors = &mut reading.sensors;
    hwmon::read(reader, device, sensors);
    let Some(card) = device.node("card") else {
        return;
    };
    let mut clock = |file| megahertz(reader, &card.folder, file);
    sensors.clock_mhz = clock("gt_act_freq_mhz").or_else(|| clock("gt/gt0/rps_act_freq_mhz"));
    sensors.throttle = throttle(
        reader,
        &format!("{}/gt/gt0", card.folder),
        "throttle_reason_status",
        "throttle_reason_",
    );
}

fn xe_sensors(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    let sensors = &mut reading.sensors;
    hwmon::read(reader, device, sensors);
    let clocks = format!("{}/tile0/gt0/freq0", device.folder);
    sensors.clock_mhz = megahertz(reader, &clocks, "act_freq");
    sensors.throttle = throttle(reader, &clocks, "throttle/status", "throttle/reason_");
}

fn npu_memory(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    reading.gtt.used = reader
        .value(&device.folder, "npu_memory_utilization", number)
        .map(Bytes);
}

fn npu_sensors(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    reading.counters.busy_microseconds = reader.value(&device.folder, "npu_busy_time_us", number);
    reading.sensors.clock_mhz = megahertz(reader, &device.folder, "npu_current_frequency_mhz");
}

fn megahertz(reader: &mut Reader, folder: &str, file: &str) -> Option<f64> {
    reader.value(folder, file, number::<u16>).map(f64::from)
}

fn throttle(
    reader: &mut Reader,
    folder: &str,
    status: &str,
    reason_prefix: &str,
) -> Option<Vec<Throttle>> {
    let mut is_set = |file: &str| {
        reader
            .value(folder, file, number::<u8>)
            .map(|flag| flag != 0)
    };
    if !is_set(status)? {
        return Some(Vec::new());
    }
    let active = REASONS
        .iter()
        .filter(|(name, _)| is_set(&format!("{reason_prefix}{name}")) == Some(true));
    let mut reasons: Vec<Throttle> = active.map(|&(_, reason)| reason).collect();
    reasons.dedup();
    if reasons.is_empty() {
        reasons.push(Throttle::Other);
    }
    Some(reasons)
}
