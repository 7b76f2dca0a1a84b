//! What is particular to each vendor. Nothing outside this folder knows a driver by its name.

mod amd;
mod hwmon;
mod intel;
pub mod interface;
mod nvidia;
pub mod pcie;
mod soc;

use super::device::{Device, Reading};
use super::sample::Depth;
use crate::os::reader::{LockGroup, Reader};
use crate::os::root::OtherNodes;
use interface::{Driver, Vendor};
use std::time::Instant;

pub static VENDORS: &[&dyn Vendor] = &[&amd::Amd, &intel::Intel, &nvidia::Nvidia, &soc::Soc];

/// NVIDIA's GPU Operator runs the driver in a container, and the nodes may exist only in there.
pub const NODES_OF_DRIVER_CONTAINER: OtherNodes = OtherNodes {
    start: "dev/nvidia",
    root: "run/nvidia/driver",
};

pub fn all() -> impl Iterator<Item = &'static Driver> {
    VENDORS.iter().flat_map(|vendor| vendor.drivers())
}

pub fn of(device: &Device) -> &'static Driver {
    all()
        .find(|driver| driver.drives(device))
        .unwrap_or(&Driver::GENERIC)
}

/// Whether [`read`] would open no file, because the vendor's own interface has the figures.
pub fn has_nothing_to_read(device: &Device, depth: Depth) -> bool {
    depth == Depth::Sensors && of(device).capabilities.has_own_interface
}

pub fn read(reader: &mut Reader, device: &Device, depth: Depth) -> Reading {
    let driver = of(device);
    let mut reading = Reading::default();
    reader.in_group(LockGroup::of("counters", &device.address), |reader| {
        (driver.memory)(reader, device, &mut reading);
        // These wake nothing, so a sleeping device has them too.
        if depth != Depth::Sensors {
            pcie::read_bus_errors(reader, device, &mut reading.hardware);
        }
    });
    reader.in_group(LockGroup::of("sensors", &device.address), |reader| {
        if depth >= Depth::Sensors {
            reading.counters.read_at = Some(Instant::now());
            (driver.sensors)(reader, device, &mut reading);
        }
        if depth == Depth::Hardware {
            reading.hardware_read_at = Some(Instant::now());
            reading.hardware.link = pcie::link(reader, &device.folder, device.vendor_id);
            (driver.hardware)(reader, device, &mut reading);
        }
    });
    if depth == Depth::Hardware {
        reading.hardware.silence = pcie::silence(reader, device);
    }
    reading
}
