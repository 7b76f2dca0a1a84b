//! From a descriptor to the device behind it.

use super::device::{Device, DrmNode};
use super::drivers;
use super::drivers::interface::Driver;
use super::sample::Target;
use crate::kernel::cmdline::base_name;
use crate::os::reader::{Descriptor, DeviceNumber};
use crate::snapshot::gpu::GpuIndex;
use std::collections::BTreeMap;

const DRM_MAJOR: u32 = 226;
const ACCEL_MAJOR: u32 = 261;
/// Most device descriptors are one of these, and a `stat` of each would double the cost of a scan.
const NEVER_A_GPU: [&str; 9] = [
    "null", "pts/", "ptmx", "tty", "zero", "urandom", "random", "shm/", "input/",
];

/// The device nodes of all GPUs, by number and by name.
#[derive(Default)]
pub struct Nodes {
    by_number: BTreeMap<DeviceNumber, GpuIndex>,
    by_name: BTreeMap<String, GpuIndex>,
    /// By the major number of a driver's own nodes. With one card, its minor number need not be
    /// known.
    only_cards: BTreeMap<u32, GpuIndex>,
}

impl Nodes {
    pub fn of(devices: &[Device]) -> Nodes {
        let mut nodes = Nodes::default();
        for device in devices {
            for node in &device.nodes {
                nodes.by_name.insert(node.name.clone(), device.index);
                if let Some(number) = node.number {
                    nodes.by_number.insert(number, device.index);
                }
            }
            let driver = drivers::of(device);
            let Some(major) = driver.card_nodes.as_ref().map(|nodes| nodes.major) else {
                continue;
            };
            if let Some(minor) = device.minor {
                nodes
                    .by_number
                    .insert(DeviceNumber { major, minor }, device.index);
            } else if devices.iter().filter(|other| driver.drives(other)).count() == 1 {
                nodes.only_cards.insert(major, device.index);
            }
        }
        nodes
    }

    /// On a live `/proc` the device number decides, so a node that was renamed in a container is
    /// found.
    pub fn target_of(&self, descriptor: &Descriptor<'_>, is_live: bool) -> Option<Target> {
        let path = descriptor.target;
        let may_be_gpu = match path.strip_prefix(b"/dev/") {
            Some(rest) => !NEVER_A_GPU
                .iter()
                .any(|common| rest.starts_with(common.as_bytes())),
            // A process in a chroot shows its nodes under that folder.
            None => lies_in_a_dev_folder(path) && self.target_by_name(path).is_some(),
        };
        if !may_be_gpu {
            return None;
        } else if !is_live {
            return self.target_by_name(path);
        }
        let number = descriptor.device_number()?;
        if matches!(number.major, DRM_MAJOR | ACCEL_MAJOR) {
            return Some(Target::Drm(self.by_number.get(&number).copied()));
        }
        let has_major = |driver: &&Driver| {
            driver
                .card_nodes
                .as_ref()
                .is_some_and(|nodes| nodes.major == number.major)
        };
        match drivers::all().find(has_major) {
            Some(driver) => self.card_target(driver, number.minor),
            // The other shared nodes get their major numbers at boot.
            None => self
                .target_by_name(path)
                .filter(|target| matches!(target, Target::Shared { .. })),
        }
    }

    pub fn target_by_name(&self, path: &[u8]) -> Option<Target> {
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        let name = str::from_utf8(base_name(path)).ok()?;
        let is_at = |node: &&str| {
            path.strip_suffix(node.as_bytes())
                .is_some_and(|folder| folder.ends_with(b"/"))
        };
        if DrmNode::is_name(name) {
            return Some(Target::Drm(self.by_name.get(name).copied()));
        }
        drivers::all().find_map(|driver| {
            if driver.shared_nodes.iter().any(is_at) {
                return Some(Target::Shared {
                    driver: driver.module(),
                });
            }
            let minor = name.strip_prefix(driver.card_nodes.as_ref()?.prefix)?;
            self.card_target(driver, minor.parse().ok()?)
        })
    }

    fn card_target(&self, driver: &Driver, minor: u32) -> Option<Target> {
        let nodes = driver.card_nodes.as_ref()?;
        let driver = driver.module();
        if minor > nodes.highest_minor {
            return Some(Target::Shared { driver });
        }
        let number = DeviceNumber {
            major: nodes.major,
            minor,
        };
        let gpu = self
            .by_number
            .get(&number)
            .or(self.only_cards.get(&nodes.major));
        Some(Target::Card {
            driver,
            gpu: gpu.copied(),
        })
    }
}

/// Directly, or as `dev/dri` and `dev/accel` do.
fn lies_in_a_dev_folder(path: &[u8]) -> bool {
    let mut folders = path.rsplit(|&byte| byte == b'/').skip(1).take(2);
    path.starts_with(b"/") && folders.any(|folder| folder == b"dev")
}

/// The usual path of a node, whatever a container may have called it. `device` is the target's.
pub fn usual_path(target: Target, device: Option<&Device>) -> String {
    // Numbers that no card has stand for a node whose card is not known.
    const UNKNOWN_DRM_NODE: &str = "card9999";
    const UNKNOWN_MINOR: u32 = 247;
    let row = |module| drivers::all().find(|driver| driver.module() == module);
    match target {
        Target::Drm(_) => {
            let node = device.and_then(|device| device.nodes.last());
            format!(
                "/dev/dri/{}",
                node.map_or(UNKNOWN_DRM_NODE, |node| &node.name)
            )
        }
        Target::Card { driver, .. } => {
            let nodes = row(driver).and_then(|driver| driver.card_nodes.as_ref());
            let minor = device
                .and_then(|device| device.minor)
                .unwrap_or(UNKNOWN_MINOR);
            format!("/dev/{}{minor}", nodes.map_or("", |nodes| nodes.prefix))
        }
        Target::Shared { driver } => {
            let name = row(driver).and_then(|driver| driver.shared_nodes.first());
            format!("/dev/{}", name.copied().unwrap_or_default())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_at_most_one_folder_below_dev() {
        for path in ["/jail/dev/kfd", "/jail/dev/dri/card0"] {
            assert!(lies_in_a_dev_folder(path.as_bytes()), "{path}");
        }
        for path in [
            "/a/dev/b/c/kfd",
            "/mydev/kfd",
            "/a/dev",
            "pipe:/dev/kfd",
            "",
        ] {
            assert!(!lies_in_a_dev_folder(path.as_bytes()), "{path}");
        }
    }
}
