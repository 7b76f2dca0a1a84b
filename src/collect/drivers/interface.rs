//! What a vendor supplies. Every part has a default, so a vendor writes only what is particular to
//! it.

use super::hwmon;
use crate::collect::device::{Device, Reading};
use crate::collect::request::{Config, Deadlines};
use crate::collect::sample::{DeviceSample, Sample};
use crate::kernel::{host, pci};
use crate::os::journal::JournalEntry;
use crate::os::lanes::Lanes;
use crate::os::reader::Reader;
use crate::snapshot::gpu::Capabilities;
use crate::snapshot::host::{Host, Platform};
use crate::text::bytes::number;
use crate::wire::json_reader::Value;
use crate::wire::json_writer::Writer;
use std::sync::Arc;

/// The maker of some devices, and all that is particular to reading them.
pub trait Vendor: Sync {
    fn drivers(&self) -> &'static [Driver];

    /// Devices that `sys/class/drm` and `sys/class/accel` may not list.
    fn list_devices(&self, _reader: &mut Reader) -> Vec<ListedDevice> {
        Vec::new()
    }

    /// Asked only where sysfs shows no GPU.
    fn platform(&self, _reader: &mut Reader) -> Option<Platform> {
        None
    }

    /// Whether an entry of `sys/class/drm` belongs to a part of some card, and is no device itself.
    fn is_stand_in(&self, _device: &Device) -> bool {
        false
    }

    /// Runs once all devices are identified.
    fn complete_devices(
        &self,
        _reader: &mut Reader,
        _devices: &mut [Device],
        _stand_ins: &[Device],
    ) {
    }

    /// For figures and processes that are not in a device's own sysfs folder.
    fn new_source(&self) -> Option<Box<dyn VendorSource>> {
        None
    }

    /// Only `doctor` asks this.
    fn library_mismatch(&self, _reader: &mut Reader) -> Option<LibraryMismatch> {
        None
    }

    /// What a capture may hold of one of the vendor's files outside `sys`.
    fn capture_file(&self, _path: &str, _content: &str) -> Option<String> {
        None
    }

    /// Whether a capture may hold a name that was listed outside `sys` and `proc`.
    fn captures_name(&self, _name: &str) -> bool {
        false
    }

    /// Hides what must not leave the machine, in the files that a capture would otherwise hold
    /// whole.
    fn mask_capture(&self, _entries: &mut [JournalEntry]) {}
}

/// A source of figures and processes. It lasts as long as the command, so it can remember answers.
pub trait VendorSource {
    /// The devices that only this source can see. The round has none yet.
    fn find_devices(&mut self, _round: &Round<'_>, _platform: Platform) -> Vec<ListedDevice> {
        Vec::new()
    }

    /// Starts the reads, which run beside the scan of processes.
    fn start(&mut self, round: &Round<'_>);

    /// Waits for a quick list of processes. Model servers are looked for among them.
    fn add_processes(&mut self, _round: &Round<'_>, _sample: &mut Sample) {}

    /// Waits for everything else. The devices' own readings are in the sample by now.
    fn finish(&mut self, _round: &Round<'_>, _sample: &mut Sample) {}

    /// Says which GPU a hang in one of its requests belongs to, or excuses it. The paths are still
    /// relative to the root.
    fn review_hangs(&self, _sample: &mut Sample) {}

    /// Adds to a capture's note what left no trace in the files. It comes back as [`Round::note`].
    fn write_note(&self, _out: &mut Writer) {}
}

/// One collection, as a source sees it.
pub struct Round<'a> {
    pub lanes: &'a Lanes,
    pub config: Config,
    pub deadlines: Deadlines,
    pub host: &'a Host,
    pub with_processes: bool,
    /// Whether `doctor` or monitoring asks, so that costly signs of sickness are wanted too.
    pub with_checks: bool,
    /// Of all vendors, with empty readings.
    pub devices: &'a Arc<Vec<DeviceSample>>,
    /// The capture's note, if the root is a capture.
    pub note: Option<Value<'a>>,
}

/// A device that a vendor has found by its own means.
#[derive(Clone, PartialEq)]
pub struct ListedDevice {
    pub address: String,
    /// A path to its sysfs folder.
    pub link: String,
    pub driver: &'static str,
    pub minor: Option<u32>,
}

/// The vendor's library belongs to another release than the loaded driver.
pub struct LibraryMismatch {
    pub driver_version: String,
    pub library_version: String,
    pub library_path: String,
}

/// One kernel driver, and how its devices are read.
pub struct Driver {
    /// What the `driver` link in sysfs may say. The first is the module's name.
    pub names: &'static [&'static str],
    /// For a device whose vendor id cannot be read, as on a platform device.
    pub vendor: Option<&'static str>,
    pub always_integrated: bool,
    pub capabilities: Capabilities,
    pub card_nodes: Option<CardNodes>,
    /// The nodes under `/dev` that serve all of its cards.
    pub shared_nodes: &'static [&'static str],
    /// Must not wake the device.
    pub identify: fn(&mut Reader, &mut Device),
    /// Must not wake the device.
    pub memory: fn(&mut Reader, &Device, &mut Reading),
    pub sensors: fn(&mut Reader, &Device, &mut Reading),
    pub hardware: fn(&mut Reader, &Device, &mut Reading),
}

/// A driver's own nodes, one for each card: `/dev/PREFIXn`, where n is the minor number.
pub struct CardNodes {
    pub prefix: &'static str,
    pub major: u32,
    /// Higher minor numbers belong to the shared nodes.
    pub highest_minor: u32,
}

impl Driver {
    /// For a driver that has no row of its own, and the base of those that do.
    pub const GENERIC: Driver = Driver {
        names: &[],
        vendor: None,
        always_integrated: false,
        capabilities: Capabilities::NONE,
        card_nodes: None,
        shared_nodes: &[],
        identify: |_, _| {},
        memory: generic_memory,
        sensors: generic_sensors,
        hardware: |_, _, _| {},
    };

    pub fn module(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }

    pub fn drives(&self, device: &Device) -> bool {
        device
            .driver
            .as_deref()
            .is_some_and(|name| self.names.contains(&name))
    }
}

/// What any driver may offer through the kernel's common interfaces: dmem, hwmon and devfreq.
pub fn generic_memory(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    let mut dmem =
        |file| host::dmem_vram(reader.bytes("sys/fs/cgroup", file).ok()?, &device.address);
    // Only the root cgroup has a capacity. Without it, `current` would be one container's share.
    reading.vram.total = dmem("dmem.capacity");
    reading.vram.used = reading.vram.total.and_then(|_| dmem("dmem.current"));
}

pub fn generic_sensors(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    hwmon::read(reader, device, &mut reading.sensors);
    if !pci::is_address(&device.address) {
        let clock = devfreq_mhz(reader, &|name| name == device.address);
        reading.sensors.clock_mhz = clock.or(reading.sensors.clock_mhz);
    }
}

/// The clock of the first devfreq device whose name is wanted.
pub fn devfreq_mhz(reader: &mut Reader, is_wanted: &dyn Fn(&str) -> bool) -> Option<f64> {
    const DEVFREQ: &str = "sys/class/devfreq";
    let name = reader
        .list(DEVFREQ, "")
        .into_iter()
        .find(|name| is_wanted(name))?;
    let hertz: u64 = reader.value(DEVFREQ, &format!("{name}/cur_freq"), number)?;
    Some(hertz as f64 / 1e6)
}
