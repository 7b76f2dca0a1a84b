//! AMD: its GPUs under amdgpu, ROCm's view of them, and its NPU.

mod amdgpu;
mod kfd;

use super::interface::{Driver, Vendor, VendorSource};
use crate::collect::device::Device;
use crate::os::journal::{JournalEntry, Seen};
use crate::os::reader::Reader;
use crate::text::base_name;
use crate::text::bytes::hex;

/// The [`Vendor`] for AMD.
pub struct Amd;

static DRIVERS: [Driver; 2] = [
    amdgpu::DRIVER,
    Driver {
        names: &["amdxdna"],
        vendor: Some("AMD"),
        always_integrated: true,
        ..Driver::GENERIC
    },
];

impl Vendor for Amd {
    fn drivers(&self) -> &'static [Driver] {
        &DRIVERS
    }

    /// sysfs lists the DRM nodes of a card's further partitions under platform devices of this
    /// name.
    fn is_stand_in(&self, device: &Device) -> bool {
        device.address.starts_with("amdgpu_xcp")
    }

    fn complete_devices(&self, reader: &mut Reader, devices: &mut [Device], stand_ins: &[Device]) {
        kfd::attach_topology(reader, devices, stand_ins);
    }

    fn new_source(&self) -> Option<Box<dyn VendorSource>> {
        Some(Box::new(kfd::RocmProcesses::default()))
    }

    /// Some cards give their unique id as their serial number. There it is replaced wherever it
    /// stands.
    fn mask_capture(&self, entries: &mut [JournalEntry]) {
        let serials: Vec<u64> = entries.iter().filter_map(serial_number).collect();
        for entry in entries {
            let holds_ids = matches!(
                base_name(&entry.path),
                "unique_id" | "xgmi_hive_id" | "properties"
            );
            if holds_ids && let Seen::File(content) = &mut entry.seen {
                let mut text = String::from_utf8_lossy(content).into_owned();
                for (serial, stand_in) in serials.iter().zip(1u64..) {
                    text = text.replace(&format!("{serial:016x}"), &format!("{stand_in:016x}"));
                    text = text.replace(&serial.to_string(), &stand_in.to_string());
                }
                *content = text.into_bytes();
            }
        }
    }
}

/// A very small number is a placeholder, and replacing it would garble other figures.
fn serial_number(entry: &JournalEntry) -> Option<u64> {
    match &entry.seen {
        Seen::File(content) if entry.path.ends_with("/serial_number") => {
            hex(content).filter(|&serial| serial > 0xffff)
        }
        _ => None,
    }
}
