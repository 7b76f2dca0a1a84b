//! A client is one open DRM file. Many descriptors and processes can share it.

use super::gpu::GpuIndex;
use crate::units::{Bytes, Pid};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Instant;

/// Identifies a client on its GPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClientId {
    Number(u64),
    /// Linux 5.14 to 5.18 print no id, but each client has an address space of its own.
    Pasid(u32),
    /// The kernel prints nothing that distinguishes a process's clients, so they count as one.
    OfProcess(Pid),
}

impl fmt::Display for ClientId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ClientId::Number(id) => write!(f, "{id}"),
            ClientId::Pasid(pasid) => write!(f, "pasid:{pasid}"),
            ClientId::OfProcess(pid) => write!(f, "pid:{pid}"),
        }
    }
}

/// How [`Client::in_vram`] was obtained.
#[derive(Clone, Copy, PartialEq)]
pub enum VramSource {
    Resident,
    RequestedMinusEvicted,
    Unavailable,
}

/// Why a client is credited to its owner.
#[derive(Clone, Copy, PartialEq)]
pub enum Attribution {
    /// debugfs names the owner.
    Kernel,
    /// It is the only holder apart from systemd and logind.
    SoleHolder,
    /// Only systemd or logind holds the client.
    System,
    /// It is the oldest of several holders. This is a guess.
    Oldest,
}

/// The memory and the engine counters of one client.
pub struct Client {
    pub id: ClientId,
    pub gpu: Option<GpuIndex>,
    pub name: Option<String>,
    pub pasid: Option<u32>,
    pub regions: Vec<Region>,
    pub engines: Vec<Engine>,
    /// Some key of its fdinfo had a value that makes no sense.
    pub is_garbled: bool,
    pub read_at: Instant,
    pub holders: Vec<Pid>,
    pub owner: Pid,
    pub attribution: Attribution,
    pub requested: Option<Bytes>,
    /// The part of `requested` that the driver has moved out of VRAM.
    pub evicted: Option<Bytes>,
    pub resident_reported: Option<Bytes>,
    pub in_vram: Bytes,
    pub source: VramSource,
    /// The estimate was more than the whole card uses, and `in_vram` was lowered to that.
    pub capped: bool,
    pub in_system_memory: Option<Bytes>,
    /// Load by engine since the last reading; `None` where it cannot be known.
    pub engine_percent: Option<EngineLoads>,
    /// How much `evicted` has grown since the last reading.
    pub evicted_growth: Bytes,
}

impl Client {
    /// One of which nothing is known but its owner.
    pub fn unknown(id: ClientId, owner: Pid) -> Client {
        Client {
            id,
            gpu: None,
            name: None,
            pasid: None,
            regions: Vec::new(),
            engines: Vec::new(),
            is_garbled: false,
            read_at: Instant::now(),
            holders: Vec::new(),
            owner,
            attribution: Attribution::SoleHolder,
            requested: None,
            evicted: None,
            resident_reported: None,
            in_vram: Bytes::ZERO,
            source: VramSource::Resident,
            capped: false,
            in_system_memory: None,
            engine_percent: None,
            evicted_growth: Bytes::ZERO,
        }
    }

    /// Before Linux 6.4 only the resident figure exists.
    pub fn requested_or_resident(&self) -> Bytes {
        self.requested.unwrap_or(self.in_vram)
    }
}

/// Percent, by engine.
pub type EngineLoads = BTreeMap<String, f64>;

/// A kind of memory, under the name that the driver gives it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub name: String,
    pub total: Option<Bytes>,
    pub shared: Option<Bytes>,
    pub resident: Option<Bytes>,
}

/// The counters of one class of engines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Engine {
    pub name: String,
    pub busy_ns: Option<u64>,
    pub busy_cycles: Option<u64>,
    pub total_cycles: Option<u64>,
    pub max_hz: Option<u64>,
    /// How many engines this class has. `None` means one.
    pub capacity: Option<u32>,
    /// The old amdgpu format prints a load instead of a counter.
    pub printed_percent: Option<f64>,
}
