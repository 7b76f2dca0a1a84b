//! The GPU of a Jetson up to Orin. Its driver, nvgpu, has no DRM node, and tells what it knows in
//! sysfs.

use crate::collect::device::{Device, Reading};
use crate::collect::drivers::interface;
use crate::collect::drivers::interface::{Driver, ListedDevice};
use crate::os::reader::Reader;
use crate::snapshot::sensors::Temperature;
use crate::text::bytes::number;
use crate::text::{base_name, clean};

pub const DRIVER: Driver = Driver {
    names: &["nvgpu", "gk20a"],
    vendor: Some("NVIDIA"),
    always_integrated: true,
    shared_nodes: &["nvhost-ctrl-gpu", "nvhost-gpu", "nvgpu/igpu0/ctrl"],
    identify,
    sensors,
    ..Driver::GENERIC
};

pub fn list_devices(reader: &mut Reader) -> Vec<ListedDevice> {
    let mut devices = Vec::new();
    for name in reader.list("sys/class/devfreq", "") {
        let link = format!("sys/bus/platform/devices/{name}");
        if reader
            .link(&link, "driver")
            .is_ok_and(|target| DRIVER.names.contains(&base_name(&target)))
        {
            devices.push(ListedDevice {
                address: clean(name),
                link,
                driver: DRIVER.module(),
                minor: None,
            });
        }
    }
    devices
}

fn identify(reader: &mut Reader, device: &mut Device) {
    device.name = reader
        .text("sys/firmware/devicetree/base", "model")
        .unwrap_or("NVIDIA Jetson".into());
}

fn sensors(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    interface::generic_sensors(reader, device, reading);
    let in_thousandths = |bytes: &[u8]| number::<u16>(bytes).filter(|&load| load <= 1000);
    let load = reader.value(&device.folder, "load", in_thousandths);
    reading.sensors.busy_percent = load.map(|load| ((load + 5) / 10) as u8);
    reading.sensors.temperatures.extend(temperature(reader));
}

fn temperature(reader: &mut Reader) -> Option<Temperature> {
    const THERMAL: &str = "sys/class/thermal";
    let zone = reader.list(THERMAL, "").into_iter().find(|zone| {
        let kind = reader
            .text(THERMAL, &format!("{zone}/type"))
            .unwrap_or_default();
        kind.to_ascii_lowercase().starts_with("gpu-therm")
    })?;
    // While the GPU's power is gated, the zone gives an error or -256 C.
    let millidegrees: u32 = number(reader.bytes(THERMAL, &format!("{zone}/temp")).ok()?)?;
    Some(Temperature {
        channel: 1,
        label: "gpu".into(),
        celsius: f64::from(millidegrees) / 1000.0,
        critical: None,
        emergency: None,
    })
}
