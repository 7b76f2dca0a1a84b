//! What one collection found: raw counters, with no rates and no judgement.

use super::device::{Device, Reading, means_asleep};
use super::holds::FoundHold;
use crate::kernel::fdinfo::Fdinfo;
use crate::kernel::process::Stat;
pub use crate::os::reader::ReadError;
use crate::os::reader::{Problem, ran_out_of_descriptors};
use crate::snapshot::Snapshot;
use crate::snapshot::finding::Finding;
use crate::snapshot::gpu::{DeviceKind, GpuIndex, Source};
use crate::snapshot::host::{Host, Platform};
use crate::snapshot::owner::Allocation;
use crate::snapshot::process::ProcessInfo;
use crate::time::Timestamp;
use crate::units::{Bytes, Pid};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The GPU descriptors of each process that has any.
pub type Holders = BTreeMap<Pid, Vec<Open>>;

/// The raw result of one collection.
#[derive(Default)]
pub struct Sample {
    pub time: Timestamp,
    pub host: Host,
    /// The search for devices came to its end. Otherwise nothing is known of them or of the host.
    pub has_device_list: bool,
    /// In the order of their indexes.
    pub devices: Vec<DeviceSample>,
    /// Those that an earlier collection found, and this one did not.
    pub lost: Vec<SeenDevice>,
    /// Processes were looked at. Otherwise nothing is known of who holds what.
    pub has_holders: bool,
    /// A GPU without a holder in `holders` really has none. That cannot be said of a copied tree
    /// that has no processes in it, unless the user asks for its diagnosis.
    pub has_every_holder: bool,
    pub holders: Holders,
    /// How many processes' descriptors could not be listed.
    pub denied: usize,
    pub rocm: Vec<RocmUse>,
    /// Who the kernel says owns each client.
    pub client_owners: BTreeMap<ClientKey, Pid>,
    pub listed: Vec<ListedProcess>,
    /// The GPUs for which `listed` is fresh and lacks no process.
    pub fully_listed: Vec<GpuIndex>,
    /// Those that a driver names, and that ended some time ago.
    pub departed: BTreeSet<Pid>,
    pub source_troubles: Vec<Box<dyn SourceTroubles>>,
    pub processes: BTreeMap<Pid, ProcessSample>,
    /// One for each GPU of each job or pod.
    pub allocations: Vec<AllocatedGpu>,
    /// The search for those failed in part, so there may be more.
    pub lacks_allocations: bool,
    pub holds: Vec<FoundHold>,
    /// Files that gave no value, with paths as the user would type them.
    pub problems: Vec<Problem>,
    pub hung: Vec<HungRead>,
    /// The parts of the work that the deadline cut short.
    pub unfinished: Vec<&'static str>,
}

impl Sample {
    pub fn device(&self, index: GpuIndex) -> Option<&DeviceSample> {
        find_device(&self.devices, index)
    }

    pub fn ran_out_of_descriptors(&self) -> bool {
        ran_out_of_descriptors(&self.problems)
    }

    pub fn is_system_process(&self, pid: Pid) -> bool {
        self.processes
            .get(&pid)
            .is_some_and(|process| process.info.is_system)
    }

    /// The processes that drivers name, whose descriptors may be hidden from us. KFD speaks of the
    /// host's PIDs, which mean nothing in a container.
    pub fn pids_from_drivers(&self) -> impl Iterator<Item = Pid> {
        let rocm = self.rocm.iter().map(|used| used.pid);
        let listed = self.listed.iter().map(|process| process.pid);
        rocm.filter(|_| !self.host.in_pid_namespace).chain(listed)
    }
}

/// How much of a device may be read now. Each depth includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    /// Only what neither wakes it nor keeps it awake.
    Memory,
    Sensors,
    Hardware,
}

/// One device and its readings.
#[derive(Clone)]
pub struct DeviceSample {
    pub device: Arc<Device>,
    pub runtime_status: Option<String>,
    pub depth: Depth,
    pub reading: Reading,
}

impl DeviceSample {
    pub fn is_asleep(&self) -> bool {
        means_asleep(self.runtime_status.as_deref())
    }

    /// Whether reads that keep it awake are allowed.
    pub fn may_be_touched(&self) -> bool {
        self.depth > Depth::Memory
    }
}

/// Enough of a device to name it once it has gone.
#[derive(Clone)]
pub struct SeenDevice {
    pub address: String,
    pub index: GpuIndex,
    pub kind: DeviceKind,
}

pub fn find_device(devices: &[DeviceSample], index: GpuIndex) -> Option<&DeviceSample> {
    devices.iter().find(|sample| sample.device.index == index)
}

pub fn index_at(devices: &[DeviceSample], address: &str) -> Option<GpuIndex> {
    let found = devices
        .iter()
        .find(|sample| sample.device.address == address)?;
    Some(found.device.index)
}

/// What a descriptor is open on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// A DRM or accel node. Where sysfs does not say whose it is, its fdinfo may.
    Drm(Option<GpuIndex>),
    /// A driver's own node for one card, such as `/dev/nvidia0`.
    Card {
        driver: &'static str,
        gpu: Option<GpuIndex>,
    },
    /// A node that serves all cards of a driver, such as `/dev/kfd`.
    Shared { driver: &'static str },
}

impl Target {
    pub fn gpu(self) -> Option<GpuIndex> {
        match self {
            Target::Drm(gpu) | Target::Card { gpu, .. } => gpu,
            Target::Shared { .. } => None,
        }
    }
}

/// One descriptor on a GPU's node.
#[derive(Clone)]
pub struct Open {
    /// `None` where the node is only mapped, or is being closed by a process that exits.
    pub descriptor: Option<u32>,
    /// The thread that it was found through, if the process itself shows no descriptors.
    pub thread: Option<Pid>,
    pub target: Target,
    pub statistics: Option<Arc<Statistics>>,
}

impl Open {
    pub fn is_mapping(&self) -> bool {
        self.descriptor.is_none() && self.thread.is_none()
    }
}

/// A descriptor's fdinfo, and when it was read.
pub struct Statistics {
    pub info: Fdinfo,
    pub read_at: Instant,
}

/// Identifies a DRM client.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientKey {
    pub gpu: GpuIndex,
    pub id: u64,
}

/// One process's ROCm figures on one device, all partitions together.
#[derive(Clone, Default)]
pub struct RocmUse {
    /// In the host's namespace.
    pub pid: Pid,
    pub gpu: Option<GpuIndex>,
    /// The driver that the process keeps open by this.
    pub driver: &'static str,
    pub pasid: Option<u32>,
    pub allocated: Bytes,
    /// The `gpu_id` of each partition that it uses.
    pub partitions: Vec<u64>,
    pub evicted_ms: Option<u64>,
    pub cu_occupancy: Option<u64>,
}

/// A process on one GPU, as a vendor's own interface lists it.
#[derive(Clone)]
pub struct ListedProcess {
    pub source: Source,
    pub gpu: GpuIndex,
    pub pid: Pid,
    /// Otherwise the PID may be the host's, while `proc` shows a container's.
    pub is_pid_certain: bool,
    /// The list was asked for in an earlier collection.
    pub is_late: bool,
    pub memory: Option<Bytes>,
    /// The base name of its program, by which it can be recognised in a container.
    pub program: Option<String>,
    pub is_compute: bool,
    pub busy_percent: Option<f64>,
    pub mig_instance: Option<u32>,
}

/// What a vendor's own source could not tell. Only the vendor knows what that means.
pub trait SourceTroubles {
    /// Adds the findings that say which figures are missing, and why.
    fn judge(&self, snapshot: &Snapshot, findings: &mut Vec<Finding>);

    /// Why there is no GPU on a platform whose sysfs shows none.
    fn explain_no_gpu(&self, platform: Platform) -> Finding;

    /// Whether its list of processes is older than the sample.
    fn is_late(&self) -> bool;
}

/// What `/proc` says about one process.
#[derive(Clone, Default)]
pub struct ProcessSample {
    pub info: ProcessInfo,
    /// The first argument's base name. It is compared, never shown.
    pub program: String,
    /// Its `/proc/PID/cgroup`.
    pub cgroup_file: std::sync::Arc<[u8]>,
    /// Two processes have the same only if they have the same command line.
    pub command_digest: u64,
    /// It is the resource tracker  of Python's `multiprocessing`.
    pub serves_multiprocessing: bool,
    /// We may not look at its descriptors.
    pub is_private: bool,
    pub stat: Option<Stat>,
    pub read_at: Option<Instant>,
}

/// A GPU that was given to a job or a pod.
#[derive(Clone)]
pub struct AllocatedGpu {
    pub address: String,
    pub allocation: Allocation,
    /// The scheduler's number may mean this card or another.
    pub is_uncertain: bool,
}

/// A read that has not returned.
#[derive(Clone)]
pub struct HungRead {
    pub path: String,
    pub gpu: Option<GpuIndex>,
    pub waited: Duration,
}
