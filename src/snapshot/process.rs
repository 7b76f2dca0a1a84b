//! A process as it is reported, with one part for each GPU that it uses.

use super::client::{Attribution, Client, EngineLoads, VramSource};
use super::gpu::{GpuIndex, Source};
use super::owner::{Owner, OwnerKind};
use crate::time::Timestamp;
use crate::units::{Bytes, Pid, ProcessId, sum_known};
use std::collections::BTreeSet;

/// A process with less of a GPU's memory than this has only opened it.
pub const MIN_IN_USE: Bytes = Bytes::mib(16);

/// What `/proc` says about a process, without the parts that could hold secrets.
#[derive(Clone, Default)]
pub struct ProcessInfo {
    pub name: String,
    /// An interpreter's script or module.
    pub script: Option<String>,
    /// What it works on, where that says more than the script: a notebook, a Ray task, or the
    /// script of its parent.
    pub task: Option<String>,
    /// Its number in a distributed job.
    pub rank: Option<u32>,
    /// Empty unless it has a rank.
    pub world: World,
    /// The base name of its working folder.
    pub folder: Option<String>,
    /// Python's `multiprocessing` started it.
    pub is_spawned: bool,
    pub owner: Owner,
    pub namespace_pid: Option<Pid>,
    pub rss: Option<Bytes>,
    /// It is systemd or logind, which hold descriptors on behalf of others.
    pub is_system: bool,
    /// It manages or watches GPUs for the whole machine, as a fabric manager does.
    pub is_daemon: bool,
}

/// The distributed job that a rank belongs to, as its variables say.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct World {
    /// How many ranks there are on all machines.
    pub size: Option<u32>,
    /// How many there are on this one.
    pub local_size: Option<u32>,
    /// All of its ranks have the same.
    pub id: Option<u64>,
}

impl ProcessInfo {
    /// PyTorch gives the workers of a data loader this name.
    pub fn is_loader_worker(&self) -> bool {
        self.name == "pt_data_worker"
    }

    /// Whether it keeps GPUs open for the machine's sake, and not for work of its own.
    pub fn serves_the_machine(&self) -> bool {
        self.is_system || self.is_daemon
    }

    /// Whether only the working folder tells the two apart.
    pub fn differs_only_in_folder(&self, other: &ProcessInfo) -> bool {
        self.folder != other.folder
            && self.name == other.name
            && self.script == other.script
            && self.task == other.task
            && self.rank == other.rank
            && self.owner.uid == other.owner.uid
    }

    /// The name and the task or script, such as `python3 train.py`.
    pub fn title(&self) -> String {
        match self.task.as_ref().or(self.script.as_ref()) {
            Some(script) if !script.starts_with(&self.name) => format!("{} {script}", self.name),
            _ => self.name.clone(),
        }
    }
}

/// Why a process has a GPU open.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    User,
    /// It has inherited the GPU from its parent, and has no memory of its own.
    Worker,
    /// A daemon, or systemd.
    Service,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::User => "user",
            Role::Worker => "worker",
            Role::Service => "service",
        }
    }
}

/// Who a process is, and its state.
#[derive(Clone, Default)]
pub struct Identity {
    pub pid: Pid,
    /// Its start, in the kernel's clock ticks since boot; 0 if that is unknown.
    pub born: u64,
    /// As in `ps`: R, S, D, T or Z.
    pub state: Option<char>,
    /// It has been sent SIGKILL, or has begun to exit.
    pub is_killed: bool,
    pub parent: Option<Pid>,
    pub role: Role,
    pub info: ProcessInfo,
    /// A few words about a well-known program. Empty for any other.
    pub description: &'static str,
    /// Ending it would end a graphical session.
    pub is_desktop: bool,
    /// By its name, it only ever works for a parent, as a data loader's worker does.
    pub is_helper: bool,
    pub age_seconds: Option<f64>,
    pub started: Option<Timestamp>,
    /// 100 is one core.
    pub cpu_percent: Option<f64>,
    /// The same of its descendants together, if it is a rank of a watched job and has some.
    pub workers_cpu_percent: Option<f64>,
    /// The verdict on its job, where that is watched.
    pub progress: Option<super::progress::Verdict>,
    /// It can hold keys. It is read only on request, and must never get a row among the figures.
    pub command_line: Option<String>,
}

impl Identity {
    pub fn title(&self) -> String {
        self.info.title()
    }

    pub fn id(&self) -> ProcessId {
        ProcessId {
            pid: self.pid,
            born: self.born,
        }
    }

    /// How a message names the process, such as `python3 train.py (PID 42)`.
    pub fn mention(&self) -> String {
        format!("{} (PID {})", self.title(), self.pid)
    }

    pub fn user(&self) -> Option<String> {
        OwnerKind::User.of(&self.info.owner)
    }
}

/// A process that uses at least one GPU.
#[derive(Default)]
pub struct Process {
    pub identity: Identity,
    pub parts: Vec<Part>,
    pub models: Vec<String>,
}

impl Process {
    pub fn is_compute(&self) -> bool {
        self.parts.iter().any(|part| part.is_compute)
    }

    pub fn has_memory(&self) -> bool {
        self.parts.iter().any(|part| part.size() >= MIN_IN_USE)
    }

    pub fn sum(&self, figure: fn(&Part) -> Bytes) -> Bytes {
        self.parts.iter().map(figure).sum()
    }

    pub fn gpu_percent(&self) -> Option<f64> {
        self.parts
            .iter()
            .filter_map(Part::gpu_percent)
            .reduce(f64::max)
    }
}

/// How the client that ROCm works in was found.
#[derive(Clone, Copy, PartialEq)]
pub enum RocmLink {
    /// It has the address space id (PASID) that KFD names.
    Pasid,
    OnlyClient,
    /// It is the largest of several.
    Guess,
    /// No client was found.
    None,
}

/// What KFD, ROCm's part of the kernel driver, says about one process on one GPU.
pub struct Rocm {
    /// `None` if KFD's counter has wrapped.
    pub allocated: Option<Bytes>,
    pub evicted_ms: Option<u64>,
    pub cu_occupancy: Option<u64>,
    /// The clients that ROCm works in, as positions in [`Part::clients`]. There is one for each
    /// partition that the process uses.
    pub clients: Vec<usize>,
    pub link: RocmLink,
    /// How much of `allocated` those clients do not account for. At least this much is not mapped,
    /// so the kernel does not report where it is.
    pub beyond_client: Bytes,
}

/// One process's use of one GPU.
#[derive(Default)]
pub struct Part {
    pub gpu: Option<GpuIndex>,
    pub clients: Vec<Client>,
    pub rocm: Option<Rocm>,
    pub is_compute: bool,
    /// The GPU works in the machine's own memory.
    pub unified: bool,
    /// Anything but the kernel means that the vendor's own interface lists the process.
    pub source: Source,
    pub requested: Bytes,
    pub in_vram: Bytes,
    /// Some source reports how much of its memory is in VRAM. If not, `in_vram` is a placeholder.
    pub in_vram_known: bool,
    pub compute_in_vram: Bytes,
    pub compute_estimated: bool,
    pub graphics_estimated: bool,
    /// `in_vram` was lowered to what the whole card uses.
    pub capped: bool,
    /// Load by engine; `None` where it cannot be known.
    pub engine_percent: Option<EngineLoads>,
    /// Its share of the driver's samples of the load.
    pub sampled_percent: Option<f64>,
    /// The load of the whole GPU, on which only this process's job works.
    pub sole_user_percent: Option<f64>,
    pub mig_instance: Option<u32>,
    /// The process works on this GPU, or may. It has not merely opened it.
    pub is_in_use: bool,
    /// It counts as in use only because its figures could not be read.
    pub is_use_unknown: bool,
}

/// How a process's load was found.
#[derive(Clone, Copy, PartialEq)]
pub enum LoadSource {
    Engines,
    Samples,
    SoleUser,
}

impl LoadSource {
    pub fn name(self) -> &'static str {
        match self {
            LoadSource::Engines => "engines",
            LoadSource::Samples => "samples",
            LoadSource::SoleUser => "sole-user",
        }
    }
}

impl Part {
    /// Whether the vendor's own interface lists the process on this GPU.
    pub fn is_listed(&self) -> bool {
        self.source != Source::Kernel
    }

    pub fn is_estimated(&self) -> bool {
        self.compute_estimated || self.graphics_estimated
    }

    /// Whether it is only a guess that this process owns one of its clients.
    pub fn is_guessed(&self) -> bool {
        self.clients
            .iter()
            .any(|client| client.attribution == Attribution::Oldest)
    }

    /// `in_vram`, unless that is only a placeholder.
    pub fn vram(&self) -> Option<Bytes> {
        let unavailable = self
            .clients
            .iter()
            .any(|client| client.source == VramSource::Unavailable);
        let is_placeholder = !self.in_vram_known || (unavailable && self.in_vram == Bytes::ZERO);
        if is_placeholder {
            None
        } else {
            Some(self.in_vram)
        }
    }

    pub fn in_system_memory(&self) -> Option<Bytes> {
        sum_known(self.clients.iter().map(|client| client.in_system_memory))
    }

    /// What it takes from the memory that this GPU's programs compete for: VRAM on a card, and VRAM
    /// plus system memory on an integrated GPU.
    pub fn memory(&self) -> Option<Bytes> {
        if self.unified {
            sum_known([self.vram(), self.in_system_memory()])
        } else {
            self.vram()
        }
    }

    pub fn evicted(&self) -> Option<Bytes> {
        sum_known(self.clients.iter().map(|client| client.evicted))
    }

    /// How much more has been evicted since the last reading.
    pub fn evicted_growth(&self) -> Bytes {
        self.clients
            .iter()
            .map(|client| client.evicted_growth)
            .sum()
    }

    pub fn evicted_known(&self) -> bool {
        self.clients.iter().all(|client| client.evicted.is_some())
            && (!self.clients.is_empty() || self.rocm.is_some())
    }

    pub fn rocm_clients(&self) -> impl Iterator<Item = &Client> {
        self.rocm
            .iter()
            .flat_map(|rocm| &rocm.clients)
            .map(|&position| &self.clients[position])
    }

    pub fn compute_evicted(&self) -> Bytes {
        if self.is_compute && self.rocm.is_none() {
            return self.evicted().unwrap_or_default();
        }
        self.rocm_clients()
            .filter_map(|client| client.evicted)
            .sum()
    }

    /// `None` if it does not use ROCm, or if the size is unknown.
    pub fn known_rocm_allocation(&self) -> Option<Bytes> {
        self.rocm.as_ref()?.allocated
    }

    pub fn rocm_allocated(&self) -> Bytes {
        self.known_rocm_allocation().unwrap_or_default()
    }

    /// The size that processes are ranked by.
    pub fn size(&self) -> Bytes {
        let mut held = self.memory().unwrap_or_default();
        // On an integrated GPU, evicted memory is already counted as system memory.
        if !self.unified {
            held += self.evicted().unwrap_or_default();
        }
        if self.in_vram_known {
            held
        } else {
            held.max(self.rocm_allocated())
        }
    }

    /// The load of its busiest engine, where engines are counted.
    pub fn gpu_percent(&self) -> Option<f64> {
        match &self.engine_percent {
            Some(loads) => Some(loads.values().copied().fold(0.0, f64::max)),
            None => self.sampled_percent.or(self.sole_user_percent),
        }
    }

    pub fn load_source(&self) -> Option<LoadSource> {
        if self.engine_percent.is_some() {
            Some(LoadSource::Engines)
        } else if self.sampled_percent.is_some() {
            Some(LoadSource::Samples)
        } else {
            self.sole_user_percent.map(|_| LoadSource::SoleUser)
        }
    }
}

/// A process that keeps a GPU open, whether or not memory is credited to it.
#[derive(Default)]
pub struct Holder {
    pub identity: Identity,
    pub gpus: BTreeSet<GpuIndex>,
    /// The drivers that it holds through a node which names no single GPU, such as `/dev/kfd`.
    pub drivers: BTreeSet<&'static str>,
    /// It holds a DRM node whose device is not known.
    pub has_unknown_gpu: bool,
    /// It has no descriptor left, only mapped memory.
    pub by_mapping_only: bool,
}

impl Holder {
    /// Whether it holds a node that serves all GPUs of this driver.
    pub fn holds_driver(&self, driver: Option<&str>) -> bool {
        driver.is_some_and(|driver| self.drivers.contains(driver))
    }
}
