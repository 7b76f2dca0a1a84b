//! NVIDIA, under its own driver.

mod answer;
mod card;
mod direct;
mod jetson;
mod library;
mod merge;
mod note;
mod smi;
mod source;
mod troubles;

use super::interface::{Driver, LibraryMismatch, ListedDevice, Vendor, VendorSource};
use crate::kernel::pci;
use crate::os::reader::Reader;
use crate::snapshot::host::Platform;
use crate::text::lines_starting_with;

pub struct Nvidia;

static DRIVERS: [Driver; 3] = [card::DRIVER, card::WSL_DRIVER, jetson::DRIVER];

impl Vendor for Nvidia {
    fn drivers(&self) -> &'static [Driver] {
        &DRIVERS
    }

    /// Without its optional nvidia-drm module, the driver has no DRM nodes.
    fn list_devices(&self, reader: &mut Reader) -> Vec<ListedDevice> {
        let mut names = reader.list("sys/bus/pci/drivers/nvidia", "");
        names.extend(reader.list(card::PROC_FOLDER, ""));
        // On a vGPU host, the functions that are handed to guests are bound to the driver too.
        names.retain(|name| {
            pci::is_address(name)
                && reader
                    .link("sys/bus/pci/devices", &format!("{name}/physfn"))
                    .is_err()
        });
        let mut devices = jetson::list_devices(reader);
        devices.extend(
            names
                .into_iter()
                .map(|address| card::listed(address, &card::DRIVER)),
        );
        devices
    }

    fn platform(&self, reader: &mut Reader) -> Option<Platform> {
        if reader.exists("dev", "dxg") {
            Some(Platform::Wsl)
        } else if reader.exists("proc/driver", "nvidia") && !reader.exists(card::PROC_FOLDER, "") {
            Some(Platform::Gvisor)
        } else {
            None
        }
    }

    fn new_source(&self) -> Option<Box<dyn VendorSource>> {
        Some(Box::new(source::NvidiaSource::default()))
    }

    fn library_mismatch(&self, reader: &mut Reader) -> Option<LibraryMismatch> {
        library::mismatch(reader)
    }

    fn capture_file(&self, path: &str, content: &str) -> Option<String> {
        match path.strip_prefix("proc/driver/nvidia/")? {
            "version" => Some(content.into()),
            file if file.ends_with("/information") => Some(lines_starting_with(
                content,
                &["Model:", "GPU UUID:", "Device Minor:", "GPU Excluded:"],
            )),
            _ => None,
        }
    }

    fn captures_name(&self, name: &str) -> bool {
        name.starts_with(library::NAME)
    }
}
