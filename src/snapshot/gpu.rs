//! One device as it is reported.

use super::owner::{Allocation, Hold, Owner};
use super::sensors::{Hardware, Sensors, Temperature};
use crate::units::Bytes;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;

/// The number under which a GPU is shown. A GPU keeps its number for as long as a command runs,
/// even if others come or go, so it is not a position in any list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuIndex(pub usize);

impl fmt::Display for GpuIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Devices are listed in the order of these variants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceKind {
    #[default]
    Gpu,
    Npu,
    Display,
}

impl DeviceKind {
    pub fn name(self) -> &'static str {
        match self {
            DeviceKind::Gpu => "gpu",
            DeviceKind::Npu => "npu",
            DeviceKind::Display => "display",
        }
    }

    /// The word for it in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            DeviceKind::Gpu => "GPU",
            DeviceKind::Npu => "NPU",
            DeviceKind::Display => "Display",
        }
    }
}

/// What the later stages need to know about a driver. They never ask for its name.
#[derive(Clone, Copy, Default)]
pub struct Capabilities {
    /// System memory is handed out from a quota, the GTT, whose size and use the driver reports.
    pub has_gtt_quota: bool,
    /// Compute jobs feed the hardware directly, so the clients' engine counters miss their work.
    pub has_uncounted_queues: bool,
    /// An engine's line in fdinfo is missing until it has worked, so a missing line means idle.
    pub omits_idle_engines: bool,
    /// Reading a client's fdinfo wakes the device.
    pub fdinfo_wakes: bool,
    /// On a recent kernel, fdinfo has each client's memory.
    pub counts_client_memory: bool,
    /// On a recent kernel, fdinfo has each client's evicted memory.
    pub counts_evicted_memory: bool,
    /// The figures and the processes come from the vendor's own interface, which is asked at most
    /// once a second, and not from sysfs and fdinfo.
    pub has_own_interface: bool,
    /// The driver reports the power draw of every card whose power it manages, so a cap that comes
    /// without a draw is meaningless.
    pub reports_draw_with_cap: bool,
    /// The variables that choose a compute job's GPUs. The first takes UUIDs, and the others would
    /// choose again among those.
    pub visibility_variables: &'static [&'static str],
}

impl Capabilities {
    pub const NONE: Capabilities = Capabilities {
        has_gtt_quota: false,
        has_uncounted_queues: false,
        omits_idle_engines: false,
        fdinfo_wakes: false,
        counts_client_memory: false,
        counts_evicted_memory: false,
        has_own_interface: false,
        reports_draw_with_cap: false,
        visibility_variables: &[],
    };
}

/// Where figures came from.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Source {
    #[default]
    Kernel,
    NvidiaSmi,
    /// Requests to NVIDIA's driver.
    Driver,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Source::Kernel => "kernel",
            Source::NvidiaSmi => "nvidia-smi",
            Source::Driver => "driver",
        }
    }
}

/// Who is asked about NVIDIA's cards.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum NvidiaChoice {
    /// Both.
    #[default]
    Auto,
    Driver,
    Smi,
}

/// What came of asking a vendor's own interface about a card.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Presence {
    /// Nothing speaks against it.
    #[default]
    Present,
    /// The driver starts a card for its first user, so it has no processes.
    NotStarted,
    /// A container, a device cgroup or the administrator keeps it from us.
    Hidden,
    /// A request to it hangs.
    Silent,
    /// Why it cannot be used, as a clause.
    Failed(String),
}

impl Presence {
    pub fn is_broken(&self) -> bool {
        matches!(self, Presence::Silent | Presence::Failed(_))
    }
}

/// Whether a GPU can be trusted with a job.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    /// It was read, and is well.
    Ok,
    Suspect,
    Failed,
    /// Too little of it could be read.
    #[default]
    Unknown,
}

impl Health {
    pub const ALL: [Health; 4] = [Health::Ok, Health::Suspect, Health::Failed, Health::Unknown];

    pub fn name(self) -> &'static str {
        match self {
            Health::Ok => "ok",
            Health::Suspect => "suspect",
            Health::Failed => "failed",
            Health::Unknown => "unknown",
        }
    }
}

/// How a GPU that somebody keeps from others is being wasted.
#[derive(Clone, Copy, PartialEq)]
pub enum Waste {
    /// A job holds much of its memory, and it does nothing.
    Idle,
    /// It was given to a job or a command that does not use it.
    Unused,
}

/// One GPU instance of a card that MIG has split.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MigInstance {
    pub id: u32,
    /// One for each of its compute instances. Most have one.
    pub uuids: Vec<String>,
    pub memory_total: Option<Bytes>,
    pub memory_used: Option<Bytes>,
}

/// A GPU or NPU, with all that is known of it.
#[derive(Clone, Default)]
pub struct Gpu {
    /// The PCI address, or a platform device's name. This is what identifies a GPU.
    pub address: String,
    pub index: GpuIndex,
    pub kind: DeviceKind,
    pub name: String,
    pub uuid: Option<String>,
    pub vendor: Option<String>,
    pub driver: Option<String>,
    pub driver_version: Option<String>,
    pub capabilities: Capabilities,
    /// Its sysfs folder, for a finding's evidence.
    pub folder: String,
    pub xgmi_hive: Option<String>,
    pub partitions: Vec<Partition>,
    pub mig_instances: Vec<MigInstance>,
    /// Linux manages its memory as a NUMA node, and may put pages of its own there.
    pub is_numa_node: bool,
    /// It works in the machine's own memory.
    pub integrated: bool,
    pub source: Source,
    pub presence: Presence,
    pub health: Health,
    /// A word or two on why it is suspect or has failed.
    pub health_reason: Option<&'static str>,
    /// Those who work on it, each user and job once.
    pub users: Vec<Owner>,
    pub allocated_to: Vec<Allocation>,
    /// The jobs whose number for their GPU may mean this one, where the scheduler's order is
    /// unknown.
    pub maybe_allocated_to: Vec<Allocation>,
    pub holds: Vec<Hold>,
    /// Whether `gpus --idle` would offer it to someone outside any job. `None` unless processes and
    /// health were read.
    pub is_free: Option<bool>,
    /// For how long it has been idle at every reading. Known from the second reading on.
    pub idle_seconds: Option<f64>,
    pub waste: Option<Waste>,
    /// The worst verdict on a job that works on it. `None` if no such job has been watched.
    pub progress: Option<super::progress::Verdict>,
    pub runtime_status: Option<String>,
    pub asleep: bool,
    pub vram: Pool,
    pub gtt: Pool,
    /// What a program can allocate from: VRAM on a card, and the machine's memory too on an
    /// integrated GPU.
    pub memory: Pool,
    pub sensors: Sensors,
    pub hardware: Hardware,
    /// The driver reports no load, so `sensors.busy_percent` is the sum of the visible clients.
    pub busy_from_clients: bool,
    /// `sensors` repeats an earlier reading. Reading them again would keep the idle device from
    /// falling asleep.
    pub held: bool,
    /// VRAM in the address spaces of compute jobs.
    pub compute_used: Bytes,
    /// VRAM in use that no visible process accounts for.
    pub unattributed: Option<Bytes>,
    /// The part of `unattributed` that processes outside our PID namespace are known to hold.
    pub outside: Option<Bytes>,
    /// Busy time of all clients seen so far, by engine.
    pub engine_seconds: BTreeMap<String, f64>,
    pub trends: Trends,
}

/// One KFD node of a card. A card that is not partitioned has one.
#[derive(Clone)]
pub struct Partition {
    /// Its number in KFD's topology, by which ROCm orders its devices.
    pub node: u32,
    pub gpu_id: Option<u64>,
    pub render_minor: Option<u32>,
    pub uuid: Option<String>,
    pub memory: Option<Bytes>,
}

/// The size and use of one kind of memory.
#[derive(Clone, Copy, Default)]
pub struct Pool {
    pub total: Option<Bytes>,
    /// At most `total`.
    pub used: Option<Bytes>,
    pub free: Option<Bytes>,
    /// The driver's own figure for `used`.
    pub reported: Option<Bytes>,
}

impl Pool {
    pub fn used_share(self) -> Option<f64> {
        Some(self.used?.share_of(self.total?))
    }

    pub fn is_known(self) -> bool {
        self.total.or(self.used).is_some()
    }
}

/// Up to this load, a GPU counts as doing nothing.
pub const IDLE_PERCENT: f64 = 2.0;
/// From this load on, a GPU counts as busy.
pub const BUSY_PERCENT: f64 = 30.0;
/// The driver's own tables and scan-out buffers stay below this.
pub const MUCH_UNATTRIBUTED: Bytes = Bytes::gib(1);

/// A span of time that a live view averages over.
pub struct MeanWindow {
    pub seconds: f64,
    /// Also its key in the JSON.
    pub name: &'static str,
}

pub const WINDOWS: [MeanWindow; 3] = [
    MeanWindow {
        seconds: 60.0,
        name: "1 min",
    },
    MeanWindow {
        seconds: 300.0,
        name: "5 min",
    },
    MeanWindow {
        seconds: 900.0,
        name: "15 min",
    },
];

/// A mean for each of the [`WINDOWS`], in their order.
pub type Means = [Option<f64>; WINDOWS.len()];

/// What a live view's history says about one device.
#[derive(Clone, Default)]
pub struct Trends {
    /// The unweighted means of the readings, by the `average_key` of each figure.
    pub averages: BTreeMap<String, Means>,
    /// The latest readings for the sparklines, oldest first.
    pub recent: VecDeque<Utilisation>,
}

/// How busy and how full a GPU was at one reading, each from 0 to 1.
#[derive(Clone, Copy)]
pub struct Utilisation {
    pub load: Option<f32>,
    pub memory: Option<f32>,
}

impl Gpu {
    /// How a message names the device, such as `GPU 0`.
    pub fn label(&self) -> String {
        format!("{} {}", self.kind.noun(), self.index)
    }

    /// Some cards report a constant 0 for a sensor that they lack.
    pub fn working_thermometers(&self) -> impl Iterator<Item = &Temperature> {
        self.sensors
            .temperatures
            .iter()
            .filter(|sensor| sensor.celsius != 0.0)
    }

    pub fn hottest(&self) -> Option<&Temperature> {
        self.working_thermometers()
            .max_by(|a, b| a.celsius.total_cmp(&b.celsius))
    }

    /// The load for means and trends, which counts sleep as idle time. A sleeping device has no
    /// load reading, but leaving that time out would make a card that mostly sleeps look busy.
    pub fn load_over_time(&self) -> Option<f64> {
        if self.asleep {
            Some(0.0)
        } else {
            self.load_percent()
        }
    }

    /// A driver keeps some of an empty card for itself, and more of a large one: 280 MiB of the
    /// 192 GiB of an MI300X. More than this may be somebody's.
    pub fn drivers_own_memory(&self) -> Bytes {
        Bytes::mib(128).max(Bytes(self.vram.total.unwrap_or_default().0 / 400))
    }

    pub fn is_idle(&self) -> bool {
        self.load_over_time()
            .is_some_and(|percent| percent <= IDLE_PERCENT)
    }

    pub fn load_percent(&self) -> Option<f64> {
        self.sensors.busy_percent.map(f64::from)
    }

    /// The reasons, as `power, thermal`; `None` unless it is throttled.
    pub fn throttle_reasons(&self) -> Option<String> {
        let reasons = self.sensors.throttle.as_ref()?;
        if reasons.is_empty() {
            return None;
        }
        let names = Vec::from_iter(reasons.iter().map(|reason| reason.name()));
        Some(names.join(", "))
    }
}
