//! The first step of a collection: the host, and which devices it has.

use super::capture::note::Note;
use super::device::{Device, Reading};
use super::discovery::{self, Listing};
use super::drivers::VENDORS;
use super::drivers::interface::ListedDevice;
use super::host;
use super::nodes::Nodes;
use super::sample::{Depth, DeviceSample, SeenDevice};
use crate::os::reader::{Problem, ReadError, Reader};
use crate::snapshot::gpu::{DeviceKind, GpuIndex};
use crate::snapshot::host::Host;
use std::sync::Arc;

/// The devices, which are identified once, and again only when sysfs lists others or something
/// that was missed can be read.
#[derive(Default)]
pub struct Discovered {
    listing: Listing,
    devices: Vec<Arc<Device>>,
    /// Every device that this command has seen. A position here is the device's index for good.
    ever_seen: Vec<SeenDevice>,
    pub nodes: Nodes,
    /// What went wrong while identifying them.
    pub problems: Vec<Problem>,
}

/// The host and its devices, as they were last found.
#[derive(Clone, Default)]
pub struct Inventory {
    has_read_host: bool,
    pub host: Host,
    /// `None` unless the root is a capture.
    pub note: Option<Arc<Note>>,
    /// The devices that sysfs does not show, and that a vendor's source has found.
    pub unlisted: Vec<ListedDevice>,
    pub discovered: Arc<Discovered>,
    /// With their power states, and empty readings.
    pub devices: Vec<DeviceSample>,
}

impl Inventory {
    /// The same devices, without a search for others.
    pub fn with_power_states(&self, reader: &mut Reader) -> Inventory {
        let sample = |device: &Arc<Device>| DeviceSample {
            runtime_status: device.runtime_status(reader),
            device: device.clone(),
            depth: Depth::Memory,
            reading: Reading::default(),
        };
        Inventory {
            has_read_host: self.has_read_host,
            host: self.host.clone(),
            note: self.note.clone(),
            unlisted: self.unlisted.clone(),
            discovered: self.discovered.clone(),
            devices: self.discovered.devices.iter().map(sample).collect(),
        }
    }

    pub fn has_accelerator(&self) -> bool {
        self.devices
            .iter()
            .any(|sample| sample.device.kind != DeviceKind::Display)
    }

    pub fn refreshed(&self, reader: &mut Reader) -> Inventory {
        let mut next = self.with_power_states(reader);
        if !self.has_read_host {
            next.has_read_host = true;
            next.host = host::read(reader);
            next.note = Note::read(reader).map(Arc::new);
        }
        host::refresh(reader, &mut next.host);

        let listing = Listing::read(reader, &self.unlisted);
        let can_be_completed =
            |sample: &DeviceSample| sample.device.is_incomplete && !sample.is_asleep();
        if listing != self.discovered.listing
            || next.devices.iter().any(can_be_completed)
            || self.discovered.missed_a_file_that_answers_now(reader)
        {
            let discovered = self.discovered.followed_by(reader, listing);
            next.host.flattened_link = if discovered.devices.is_empty() {
                discovered.listing.flattened_link(reader)
            } else {
                None
            };
            next.discovered = Arc::new(discovered);
            next = next.with_power_states(reader);
        }
        if !next.has_accelerator() {
            next.host.platform = VENDORS.iter().find_map(|vendor| vendor.platform(reader));
        }
        next
    }
}

impl Discovered {
    fn followed_by(&self, reader: &mut Reader, listing: Listing) -> Discovered {
        let (mut devices, problems) =
            reader.with_problems(|reader| discovery::discover(reader, &listing));
        let mut ever_seen = self.ever_seen.clone();
        for device in &mut devices {
            let known = ever_seen.iter().find(|seen| seen.address == device.address);
            device.index = known.map_or(GpuIndex(ever_seen.len()), |seen| seen.index);
            if known.is_none() {
                ever_seen.push(SeenDevice {
                    address: device.address.clone(),
                    index: device.index,
                    kind: device.kind,
                });
            }
        }
        devices.sort_by_key(|device| device.index);
        Discovered {
            listing,
            nodes: Nodes::of(&devices),
            devices: devices.into_iter().map(Arc::new).collect(),
            ever_seen,
            problems,
        }
    }

    fn missed_a_file_that_answers_now(&self, reader: &Reader) -> bool {
        self.problems
            .iter()
            .any(|problem| problem.error == ReadError::Skipped && !reader.would_skip(&problem.path))
    }

    /// Those that were there earlier, and are not now.
    pub fn lost(&self) -> Vec<SeenDevice> {
        // A device whose folder hangs has not gone.
        if self
            .problems
            .iter()
            .any(|problem| problem.error == ReadError::Skipped)
        {
            return Vec::new();
        }
        let is_gone =
            |seen: &&SeenDevice| self.devices.iter().all(|device| device.index != seen.index);
        self.ever_seen.iter().filter(is_gone).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::root::Root;

    #[test]
    fn a_device_whose_folder_hung_is_found_once_it_answers() {
        const FOLDER: &str = "sys/class/drm/card0/device";
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join(FOLDER)).unwrap();
        let mut reader = Reader::unwatched(Arc::new(Root::open(root.path()).unwrap()));
        let during_hang = Inventory {
            discovered: Arc::new(Discovered {
                listing: Listing::read(&mut reader, &[]),
                problems: vec![Problem {
                    error: ReadError::Skipped,
                    path: FOLDER.into(),
                }],
                ..Discovered::default()
            }),
            ..Inventory::default()
        };

        let recovered = during_hang.refreshed(&mut reader);
        assert_eq!(recovered.devices.len(), 1);
        assert!(recovered.discovered.problems.is_empty());
        let later = recovered.refreshed(&mut reader);
        assert!(Arc::ptr_eq(&later.discovered, &recovered.discovered));
    }
}
