//! The GPUs on the PCI bus, with or without a driver, and what might keep a driver from them.

use super::device::Device;
use super::discovery::name_from_ids;
use super::drivers::pcie;
use crate::kernel::modules::{self, Obstacle};
use crate::kernel::pci;
use crate::os::reader::Reader;
use crate::text::base_name;
use crate::text::bytes::hex;

const DEVICES: &str = "sys/bus/pci/devices";
const MODPROBE_FOLDERS: [&str; 4] = [
    "etc/modprobe.d",
    "run/modprobe.d",
    "usr/lib/modprobe.d",
    "lib/modprobe.d",
];
const DISPLAY_CLASS: u64 = 0x03;
const ACCELERATOR_CLASS: u64 = 0x12;

/// What the PCI bus shows of the GPUs.
#[derive(Default)]
pub struct Bus {
    /// How many PCI devices there are of any kind.
    pub devices: usize,
    pub slots: Vec<Slot>,
    /// Read only if some GPU has no driver.
    pub obstacles: Vec<ObstacleInFile>,
}

/// A setting that keeps a driver from loading, and where it stands.
pub struct ObstacleInFile {
    /// Relative to the root.
    pub file: String,
    pub obstacle: Obstacle,
}

/// One GPU on the bus.
pub struct Slot {
    pub device: Device,
    /// A virtual function of another card.
    pub is_virtual: bool,
    /// What shows that it no longer answers.
    pub silence: Option<&'static str>,
    pub driver_override: Option<String>,
    /// Those of its vendor's modules that are loaded.
    pub loaded: Vec<&'static str>,
}

pub fn read(reader: &mut Reader) -> Bus {
    let addresses = reader.list(DEVICES, "");
    let slots: Vec<_> = addresses
        .iter()
        .filter_map(|address| slot(reader, address))
        .collect();
    let obstacles = if slots.iter().any(|slot| slot.device.driver.is_none()) {
        obstacles(reader)
    } else {
        Vec::new()
    };
    Bus {
        devices: addresses.len(),
        slots,
        obstacles,
    }
}

fn slot(reader: &mut Reader, address: &str) -> Option<Slot> {
    let link = format!("{DEVICES}/{address}");
    let class = reader.value(&link, "class", hex)? >> 16;
    if class != DISPLAY_CLASS && class != ACCELERATOR_CLASS {
        return None;
    }
    let folder = reader.real_path(&link, "").ok()?;
    let vendor_id = reader.value(&folder, "vendor", pci::id);
    // AMD's Instinct cards call themselves accelerators. So do NPUs and much else from other
    // makers.
    if class == ACCELERATOR_CLASS && vendor_id != Some(pci::AMD) {
        return None;
    }
    let mut device = Device {
        address: crate::text::clean(address),
        vendor_id,
        vendor: vendor_id.and_then(pci::vendor_name).map(String::from),
        device_id: reader.value(&folder, "device", pci::id),
        driver: reader
            .link(&folder, "driver")
            .ok()
            .map(|target| base_name(&target).into()),
        folder,
        ..Device::default()
    };
    device.name = name_from_ids(reader, &device);
    let modules = modules::for_vendor(vendor_id).iter().copied();
    Some(Slot {
        is_virtual: reader.link(&device.folder, "physfn").is_ok(),
        silence: pcie::silence(reader, &device),
        driver_override: reader
            .text(&device.folder, "driver_override")
            .filter(|name| name != "(null)"),
        loaded: modules
            .filter(|module| reader.exists("sys/module", module))
            .collect(),
        device,
    })
}

fn obstacles(reader: &mut Reader) -> Vec<ObstacleInFile> {
    let mut files = vec!["proc/cmdline".to_string()];
    for folder in MODPROBE_FOLDERS {
        let names = reader
            .list(folder, "")
            .into_iter()
            .filter(|name| name.ends_with(".conf"));
        // A link to /dev/null is how a packaged file is switched off.
        files.extend(
            names
                .filter(|name| reader.is_file(folder, name))
                .map(|name| format!("{folder}/{name}")),
        );
    }
    let mut found = Vec::new();
    for file in files {
        let text = String::from_utf8_lossy(reader.head(&file, "").unwrap_or_default());
        let parse = if file == "proc/cmdline" {
            modules::on_command_line
        } else {
            modules::in_configuration
        };
        for obstacle in parse(&text) {
            let file = crate::text::clean(&file);
            found.push(ObstacleInFile { file, obstacle });
        }
    }
    found
}
