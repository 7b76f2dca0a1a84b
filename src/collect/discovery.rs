//! Finding the devices, and identifying each.

use super::device::{Device, DrmNode};
use super::drivers::interface::ListedDevice;
use super::drivers::{self, VENDORS};
use crate::kernel::{pci, pci_ids};
use crate::os::reader::{DeviceNumber, Reader};
use crate::snapshot::gpu::DeviceKind;
use crate::text::bytes::{number, split};
use crate::text::{base_name, clean};
use std::collections::BTreeMap;
use std::time::Duration;

/// Drivers of adapters that only show a console, and of devices that exist only in software.
const DISPLAY_DRIVERS: &str = "ast mgag200 hibmc-drm cirrus cirrus-qemu bochs bochs-drm qxl \
    vboxvideo hyperv_drm simple-framebuffer efi-framebuffer vesa-framebuffer udl evdi vkms vgem \
    nv_platform";
/// The bus of devices that exist only in software. They all have one driver, `faux_driver`.
const FAUX_BUS: &str = "sys/devices/faux/";
const SYSTEM_ID_FILES: [&str; 3] = [
    "usr/share/hwdata/pci.ids",
    "usr/share/misc/pci.ids",
    "usr/share/pci.ids",
];

/// The names that [`discover`] starts from. While they stay the same, so do the devices.
#[derive(Clone, Default, PartialEq)]
pub struct Listing {
    nodes: Vec<ListedNode>,
    devices: Vec<ListedDevice>,
}

#[derive(Clone, PartialEq)]
struct ListedNode {
    class: &'static str,
    name: String,
}

impl Listing {
    /// `unlisted` are the devices that a vendor's source has found.
    pub fn read(reader: &mut Reader, unlisted: &[ListedDevice]) -> Listing {
        let mut listing = Listing {
            devices: unlisted.to_vec(),
            ..Listing::default()
        };
        for class in ["sys/class/drm", "sys/class/accel"] {
            let names = reader
                .list(class, "")
                .into_iter()
                .filter(|name| DrmNode::is_name(name));
            listing
                .nodes
                .extend(names.map(|name| ListedNode { class, name }));
        }
        for vendor in VENDORS {
            listing.devices.extend(vendor.list_devices(reader));
        }
        listing
    }

    /// An entry that should be a link and is a plain file, as the user would type its path.
    pub fn flattened_link(&self, reader: &mut Reader) -> Option<String> {
        let ListedNode { class, name } = self.nodes.first()?;
        reader
            .is_file(class, name)
            .then(|| reader.root().display(&format!("{class}/{name}")))
    }
}

/// GPUs first, each kind in the order of its addresses. They have no indexes yet.
pub fn discover(reader: &mut Reader, listing: &Listing) -> Vec<Device> {
    let (stand_ins, mut devices): (Vec<_>, Vec<_>) = listed_devices(reader, listing)
        .into_iter()
        .partition(|device| VENDORS.iter().any(|vendor| vendor.is_stand_in(device)));
    for device in &mut devices {
        identify(reader, device);
    }
    for vendor in VENDORS {
        vendor.complete_devices(reader, &mut devices, &stand_ins);
    }
    // A longer PCI address has a higher domain.
    devices.sort_by_key(|device| {
        (
            device.kind,
            !pci::is_address(&device.address),
            device.address.len(),
        )
    });
    devices
}

fn listed_devices(reader: &mut Reader, listing: &Listing) -> Vec<Device> {
    let mut by_address: BTreeMap<String, Device> = BTreeMap::new();
    for ListedNode { class, name } in &listing.nodes {
        let Ok(node_folder) = reader.real_path(class, name) else {
            continue;
        };
        let Ok(folder) = reader.real_path(&node_folder, "device") else {
            continue;
        };
        let device = by_address
            .entry(clean(base_name(&folder)))
            .or_insert_with(|| Device {
                folder,
                ..Device::default()
            });
        device.nodes.push(DrmNode {
            name: name.clone(),
            number: reader.value(&node_folder, "dev", device_number),
            folder: node_folder,
        });
    }
    for listed in &listing.devices {
        let device = by_address.entry(listed.address.clone()).or_default();
        if device.folder.is_empty() {
            device.folder = reader
                .real_path(&listed.link, "")
                .unwrap_or(listed.link.clone());
        }
        device.driver = Some(listed.driver.into());
        device.minor = device.minor.or(listed.minor);
    }
    by_address
        .into_iter()
        .map(|(address, device)| Device { address, ..device })
        .collect()
}

fn device_number(bytes: &[u8]) -> Option<DeviceNumber> {
    let (major, minor) = split(bytes, b':')?;
    Some(DeviceNumber {
        major: number(major)?,
        minor: number(minor)?,
    })
}

fn identify(reader: &mut Reader, device: &mut Device) {
    if device.folder.starts_with(FAUX_BUS) {
        // Such a device is named after the module that made it.
        device.driver = Some(device.address.clone());
    } else if let Ok(target) = reader.link(&device.folder, "driver") {
        // A virtio GPU's DRM device is the PCI device, which belongs to the transport's driver.
        device.driver = Some(base_name(&target).replace("virtio-pci", "virtio_gpu"));
    }
    let driver = drivers::of(device);
    let is_pci = pci::is_address(&device.address);
    if is_pci {
        device.vendor_id = reader.value(&device.folder, "vendor", pci::id);
        device.device_id = reader.value(&device.folder, "device", pci::id);
    }
    device.capabilities = driver.capabilities;
    device.kind = kind_of(device);
    device.vendor = device
        .vendor_id
        .and_then(pci::vendor_name)
        .or(driver.vendor)
        .map(String::from);
    device.integrated =
        Some(driver.always_integrated || !is_pci && device.kind != DeviceKind::Display);
    if reader.text(&device.folder, "power/control").as_deref() == Some("auto") {
        let delay = reader.bytes(&device.folder, "power/autosuspend_delay_ms");
        device.autosuspend = delay.ok().and_then(number).map(Duration::from_millis);
    }
    device.driver_version = device
        .driver
        .as_ref()
        .and_then(|name| reader.text(&format!("sys/module/{name}"), "version"));
    (driver.identify)(reader, device);
    if device.name.is_empty() {
        device.name = name_from_ids(reader, device);
    }
}

fn kind_of(device: &Device) -> DeviceKind {
    let driver_name = device.driver.as_deref().unwrap_or(&device.address);
    // On a system on a chip, the display controller is a DRM device of its own that cannot render.
    let is_display_controller = !pci::is_address(&device.address)
        && device.node("renderD").is_none()
        && drivers::of(device).vendor.is_none();
    if device.folder.starts_with(FAUX_BUS) {
        DeviceKind::Display
    } else if device.node("accel").is_some() {
        DeviceKind::Npu
    } else if is_display_controller || DISPLAY_DRIVERS.split(' ').any(|name| name == driver_name) {
        DeviceKind::Display
    } else {
        DeviceKind::Gpu
    }
}

pub fn name_from_ids(reader: &mut Reader, device: &Device) -> String {
    let model = match device.vendor_id.zip(device.device_id) {
        Some((vendor, id)) => pci_ids::built_in(vendor, id)
            .or_else(|| name_in_system_list(reader, vendor, id))
            .unwrap_or_else(|| format!("device {vendor:04x}:{id:04x}")),
        None => device
            .driver
            .clone()
            .unwrap_or_else(|| device.address.clone()),
    };
    match &device.vendor {
        Some(vendor) if !model.starts_with(vendor) => format!("{vendor} {model}"),
        _ => model,
    }
}

fn name_in_system_list(reader: &mut Reader, vendor: u16, id: u16) -> Option<String> {
    SYSTEM_ID_FILES.iter().find_map(|path| {
        let mut search = pci_ids::NameSearch::new(vendor, id);
        reader.lines(path, "", &mut |line| search.feed(line)).ok()?;
        search.name
    })
}
