//! A card under NVIDIA's own driver. Its files give identity only.

use crate::collect::device::Device;
use crate::collect::drivers::interface::{CardNodes, Driver, ListedDevice};
use crate::collect::sample::DeviceSample;
use crate::kernel::nvidia::procfs::{self, Information};
use crate::kernel::pci;
use crate::os::device_calls::Node;
use crate::os::reader::{DeviceNumber, LockGroup, Reader};
use crate::snapshot::gpu::Capabilities;
use std::time::Duration;

const MAJOR: u32 = 195;
pub const CONTROL_MINOR: u32 = 255;

pub const DRIVER: Driver = Driver {
    names: &["nvidia"],
    vendor: Some("NVIDIA"),
    capabilities: Capabilities {
        has_own_interface: true,
        visibility_variables: &["CUDA_VISIBLE_DEVICES"],
        ..Capabilities::NONE
    },
    card_nodes: Some(CardNodes {
        prefix: "nvidia",
        major: MAJOR,
        highest_minor: 253,
    }),
    shared_nodes: &[
        "nvidiactl",
        "nvidia-modeset",
        "nvidia-uvm",
        "nvidia-uvm-tools",
    ],
    identify,
    memory: |_, _, _| {},
    sensors: |_, _, _| {},
    ..Driver::GENERIC
};

/// Under WSL the card belongs to Windows, and only nvidia-smi can see it.
pub const WSL_DRIVER: Driver = Driver {
    names: &["dxgkrnl"],
    card_nodes: None,
    shared_nodes: &["dxg"],
    ..DRIVER
};

pub const PROC_FOLDER: &str = "proc/driver/nvidia/gpus";

/// The driver runs its own idle timer and does not publish it. This allows it ample time.
const ASSUMED_AUTOSUSPEND: Duration = Duration::from_secs(20);

/// The PCI id of GB10, whose name older drivers do not know.
const GB10: u16 = 0x2e12;

pub fn is_one(device: &Device) -> bool {
    DRIVER.drives(device) || WSL_DRIVER.drives(device)
}

pub fn among(devices: &[DeviceSample]) -> impl Iterator<Item = &DeviceSample> {
    devices.iter().filter(|sample| is_one(&sample.device))
}

pub fn listed(address: String, driver: &Driver) -> ListedDevice {
    ListedDevice {
        link: format!("sys/bus/pci/devices/{address}"),
        address,
        driver: driver.module(),
        minor: None,
    }
}

/// Whether a row with that address and UUID is about `device`, which is one of `count` cards.
pub fn is_meant(
    device: &Device,
    count: usize,
    address: &Option<String>,
    uuid: &Option<String>,
) -> bool {
    match address {
        Some(address) => device.address == *address,
        None => count == 1 || uuid.is_some() && device.uuid == *uuid,
    }
}

pub fn node_name(minor: u32) -> String {
    match minor {
        CONTROL_MINOR => "nvidiactl".into(),
        _ => format!("nvidia{minor}"),
    }
}

pub fn node(minor: u32) -> Node {
    Node {
        path: format!("dev/{}", node_name(minor)),
        number: DeviceNumber {
            major: MAJOR,
            minor,
        },
        is_writable: true,
    }
}

pub fn is_integrated(device: &Device) -> bool {
    device.device_id == Some(GB10)
        || device
            .name
            .split(' ')
            .any(|word| word == "GB10" || word == "Thor")
}

/// Up to driver 580, this wakes the card.
pub fn information(reader: &mut Reader, device: &Device) -> Information {
    let folder = format!("{PROC_FOLDER}/{}", device.address);
    reader.in_group(LockGroup::of("information", "nvidia"), |reader| {
        reader
            .bytes(&folder, "information")
            .map(procfs::information)
            .unwrap_or_default()
    })
}

fn identify(reader: &mut Reader, device: &mut Device) {
    // Without sysfs there is no vendor file to say so.
    device.vendor_id = device.vendor_id.or(Some(pci::NVIDIA));
    device.driver_version = super::driver_version(reader);
    let may_sleep = reader.text(&device.folder, "power/control").as_deref() == Some("auto");
    device.autosuspend = device
        .autosuspend
        .or(may_sleep.then_some(ASSUMED_AUTOSUSPEND));
    if device.is_asleep(reader) {
        device.is_incomplete = true;
        return;
    }
    let information = information(reader, device);
    device.name = information.model.unwrap_or_default();
    device.integrated = Some(is_integrated(device));
    device.uuid = information.uuid;
    device.minor = information.minor.or(device.minor);
    device.is_numa_node = reader.exists(PROC_FOLDER, &format!("{}/numa_status", device.address));
}
