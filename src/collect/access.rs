//! What only `doctor` looks at: device nodes, modules, vendors' libraries and blocked holders.

use super::device::Device;
pub use super::drivers::interface::LibraryMismatch;
use super::drivers::{self, VENDORS};
use super::sample::DeviceSample;
use super::threads;
use crate::os::reader::Reader;
use crate::snapshot::gpu::{DeviceKind, GpuIndex};
use crate::text::bytes::number;
use crate::text::clean_name;
use crate::units::Pid;
use rustix::io::Errno;
use std::sync::Arc;
use std::time::Duration;

const BLOCKED_CHECKS: usize = 5;
const BLOCKED_CHECK_PAUSE: Duration = Duration::from_millis(50);

/// What `doctor` has read beyond a snapshot.
#[derive(Default)]
pub struct Access {
    pub has_dev: bool,
    pub nodes: Vec<NodeState>,
    pub modules: Vec<Module>,
    pub library_mismatch: Option<LibraryMismatch>,
    /// Holders that stay in uninterruptible sleep. Any process passes through it at each disk read.
    pub blocked: Vec<Pid>,
}

/// Whether one device node of a GPU can be used.
pub struct NodeState {
    pub gpu: GpuIndex,
    pub path: String,
    pub exists: bool,
    pub is_forbidden: bool,
}

/// The module of a GPU's driver.
pub struct Module {
    pub name: String,
    pub references: Option<u64>,
    /// The modules that use it.
    pub users: Vec<String>,
}

/// `uninterruptible` are the holders that were last seen in state D.
pub fn read(reader: &mut Reader, devices: &[Arc<Device>], uninterruptible: &[Pid]) -> Access {
    let mut access = Access {
        has_dev: reader.exists("dev", ""),
        ..Access::default()
    };
    for device in devices
        .iter()
        .filter(|device| device.kind != DeviceKind::Display)
    {
        for path in needed_nodes(device) {
            let (folder, name) = path.rsplit_once('/').unwrap_or_default();
            access.nodes.push(NodeState {
                gpu: device.index,
                exists: reader.exists(folder, name),
                is_forbidden: reader.is_forbidden(folder, name),
                path: format!("/{path}"),
            });
        }
        if let Some(name) = &device.driver
            && access.modules.iter().all(|module| module.name != *name)
        {
            access.modules.push(module(reader, name));
        }
    }
    access.library_mismatch = VENDORS
        .iter()
        .find_map(|vendor| vendor.library_mismatch(reader));
    access.blocked = still_blocked(reader, uninterruptible);
    access
}

/// The GPUs that this process is kept from. A user who can open none of a driver's cards may well
/// start a container that can, so then only a device cgroup counts.
pub fn unreachable(reader: &mut Reader, devices: &[DeviceSample]) -> Vec<GpuIndex> {
    let mut refusal_of = |device: &Device| {
        let path = needed_nodes(device).into_iter().next()?;
        let (folder, name) = path.rsplit_once('/')?;
        reader.refusal(folder, name)
    };
    let refusals = Vec::from_iter(
        devices
            .iter()
            .map(|sample| (&sample.device, refusal_of(&sample.device))),
    );
    let has_open_card = |driver: &Option<String>| {
        refusals
            .iter()
            .any(|(other, refusal)| refusal.is_none() && other.driver == *driver)
    };
    let is_kept_from = |(device, refusal): &&(&Arc<Device>, Option<Errno>)| {
        *refusal == Some(Errno::PERM) || (refusal.is_some() && has_open_card(&device.driver))
    };
    refusals
        .iter()
        .filter(is_kept_from)
        .map(|(device, _)| device.index)
        .collect()
}

/// What a program must open to compute or render on it.
fn needed_nodes(device: &Device) -> Vec<String> {
    let driver = drivers::of(device);
    let own = match &driver.card_nodes {
        Some(nodes) => device
            .minor
            .map(|minor| format!("dev/{}{minor}", nodes.prefix)),
        None => {
            let folder = if device.kind == DeviceKind::Npu {
                "dev/accel"
            } else {
                "dev/dri"
            };
            let node = device.node("renderD").or(device.nodes.first());
            node.map(|node| format!("{folder}/{}", node.name))
        }
    };
    // Beside DRM nodes, the shared node serves only the devices that the compute stack supports.
    let needs_shared = driver.card_nodes.is_some() || !device.partitions.is_empty();
    let shared = driver.shared_nodes.first().filter(|_| needs_shared);
    own.into_iter()
        .chain(shared.map(|name| format!("dev/{name}")))
        .collect()
}

fn module(reader: &mut Reader, name: &str) -> Module {
    let folder = format!("sys/module/{name}");
    Module {
        name: name.into(),
        users: reader
            .list(&folder, "holders")
            .iter()
            .map(clean_name)
            .collect(),
        references: reader.bytes(&folder, "refcnt").ok().and_then(number),
    }
}

fn still_blocked(reader: &mut Reader, pids: &[Pid]) -> Vec<Pid> {
    let mut blocked = pids.to_vec();
    for _ in 0..BLOCKED_CHECKS {
        // Nothing changes in a copy.
        if blocked.is_empty() || !reader.root().has_live_proc() {
            break;
        }
        std::thread::sleep(BLOCKED_CHECK_PAUSE);
        blocked
            .retain(|&pid| threads::living_stat(reader, pid).is_some_and(|stat| stat.state == 'D'));
    }
    blocked
}
