//! NVIDIA, under its own driver.

mod card;
mod comparison;
mod direct;
mod jetson;
mod merge;
mod note;
mod smi;
mod source;
mod troubles;

use super::interface::{Driver, LibraryMismatch, ListedDevice, Vendor, VendorSource};
use crate::kernel::nvidia::procfs;
use crate::kernel::pci;
use crate::os::reader::Reader;
use crate::snapshot::host::Platform;
use crate::text::{base_name, lines_starting_with};

/// The [`Vendor`] for NVIDIA.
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
        mismatch(reader)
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
        name.starts_with(NAME)
    }
}

const FOLDERS: [&str; 5] = [
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib64",
    "usr/lib",
    "usr/local/nvidia/lib64",
];

/// The version follows.
pub const NAME: &str = "libnvidia-ml.so.";

pub fn driver_version(reader: &mut Reader) -> Option<String> {
    let mut version_in = |file| procfs::version(&reader.text(file, "")?);
    version_in("proc/driver/nvidia/version").or_else(|| version_in("sys/module/nvidia/version"))
}

pub fn mismatch(reader: &mut Reader) -> Option<LibraryMismatch> {
    let driver_version = driver_version(reader)?;
    for folder in FOLDERS {
        if let Some(library_version) = version_in_folder(reader, folder, &driver_version) {
            return (library_version != driver_version).then(|| LibraryMismatch {
                library_path: format!("/{folder}/{NAME}{library_version}"),
                library_version,
                driver_version,
            });
        }
    }
    None
}

/// The one that the loader would take; without its link, the one that suits the driver, or any.
fn version_in_folder(reader: &mut Reader, folder: &str, driver_version: &str) -> Option<String> {
    let mut names = reader.list(folder, "");
    names.retain(|name| name.starts_with(NAME));
    let versions = || names.iter().filter_map(|name| procfs::version(name));
    let target = reader.link(folder, &format!("{NAME}1")).ok();
    target
        .and_then(|target| procfs::version(base_name(&target)))
        .or_else(|| versions().find(|version| version == driver_version))
        .or_else(|| versions().next())
}
