//! What a device measures about itself.

/// What can be read only while the device is awake.
#[derive(Clone, Default)]
pub struct Sensors {
    pub busy_percent: Option<u8>,
    pub memory_busy_percent: Option<u8>,
    pub temperatures: Vec<Temperature>,
    /// How many degrees are left before the clocks drop, where a card gives that instead of a
    /// limit.
    pub margin_celsius: Option<f64>,
    pub power: Power,
    pub energy_microjoules: Option<u64>,
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub fan_rpm: Option<u32>,
    pub fan_percent: Option<u8>,
    pub throttle: Option<Vec<Throttle>>,
    pub mig: Option<bool>,
    pub implausible: Vec<ImplausibleValue>,
}

/// A value that no hardware can have.
#[derive(Clone)]
pub struct ImplausibleValue {
    pub file: String,
    pub value: f64,
}

/// The reading of one thermometer.
#[derive(Clone)]
pub struct Temperature {
    pub channel: u32,
    pub label: String,
    pub celsius: f64,
    pub critical: Option<f64>,
    pub emergency: Option<f64>,
}

impl Temperature {
    /// This close to its critical limit, a sensor counts as hot.
    const MARGIN_CELSIUS: f64 = 10.0;

    pub fn name(&self) -> &str {
        match self.label.as_str() {
            "junction" => "hotspot",
            "mem" => "memory",
            label => label,
        }
    }

    pub fn is_hot(&self) -> bool {
        self.critical
            .is_some_and(|limit| self.celsius >= limit - Self::MARGIN_CELSIUS)
    }

    pub fn is_critical(&self) -> bool {
        self.critical.is_some_and(|limit| self.celsius >= limit)
    }
}

/// A device's power draw and its limit.
#[derive(Clone, Default)]
pub struct Power {
    pub average_watts: Option<f64>,
    pub input_watts: Option<f64>,
    pub cap_watts: Option<f64>,
    pub label: Option<String>,
}

impl Power {
    pub fn watts(&self) -> Option<f64> {
        self.average_watts.or(self.input_watts)
    }
}

/// Why a device holds its clocks down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Throttle {
    Power,
    Current,
    Thermal,
    /// An emergency brake in hardware: overheating, or a power supply in distress.
    Hardware,
    Other,
}

impl Throttle {
    pub const ALL: [Throttle; 5] = [
        Throttle::Power,
        Throttle::Current,
        Throttle::Thermal,
        Throttle::Hardware,
        Throttle::Other,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Throttle::Power => "power",
            Throttle::Current => "current",
            Throttle::Thermal => "thermal",
            Throttle::Hardware => "hardware",
            Throttle::Other => "other",
        }
    }

    /// Every busy card runs into its power limit, so that reason is no fault.
    pub fn is_fault(self) -> bool {
        matches!(self, Throttle::Thermal | Throttle::Hardware)
    }

    /// What to do about a device that is held down for this reason.
    pub fn next_step(self) -> &'static str {
        match self {
            Throttle::Power => {
                "That is normal under load. For more speed, raise the power cap if it was lowered."
            }
            Throttle::Current => {
                "That is normal under a heavy load. If it is constant, undo any overclocking."
            }
            Throttle::Thermal => "Check fans, dust and airflow, or lower the power cap.",
            Throttle::Hardware => "Check the power supply and its cables, and then the cooling.",
            Throttle::Other => {
                "The driver does not say why. If it is slow, compare its power and temperatures \
                 with their limits."
            }
        }
    }

    /// The reasons whose mask overlaps `bits`.
    pub fn from_bits(bits: u64, masks: &[(u64, Throttle)]) -> Vec<Throttle> {
        masks
            .iter()
            .filter(|(mask, _)| bits & mask != 0)
            .map(|&(_, reason)| reason)
            .collect()
    }
}

/// What changes rarely or costs the hardware a query, and is therefore read seldom.
#[derive(Clone, Default)]
pub struct Hardware {
    /// What shows that the device has dropped off the bus, if it has.
    pub silence: Option<&'static str>,
    pub link: Option<Link>,
    /// Judged when the link was read, since the load may have changed by now.
    pub narrowing: Narrowing,
    /// The sums over `bus_errors_by_port`.
    pub bus_errors: Option<BusErrors>,
    pub bus_errors_by_port: Vec<PortErrors>,
    pub memory_errors: Option<MemoryErrors>,
    pub bad_pages: Option<BadPages>,
    pub xgmi_errors: Option<MemoryErrors>,
    pub xgmi_links: Option<XgmiLinks>,
    pub compute_partition: Option<String>,
    pub memory_partition: Option<String>,
    pub recovery: Option<Recovery>,
    pub remapped_rows: Option<RemappedRows>,
    pub fabric: Option<Fabric>,
    pub nvlinks: Option<Nvlinks>,
}

/// The slot's PCIe link. Each maximum is the lower of what the card and the slot support, or the
/// one of the two that is known.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Link {
    pub generation: Option<u8>,
    pub width: Option<u8>,
    pub max_generation: Option<u8>,
    pub max_width: Option<u8>,
    pub both_ends_known: bool,
}

/// Why a link has fewer lanes than it could have.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Narrowing {
    #[default]
    Unexplained,
    /// The card was idle, and lists this width among its lower power levels.
    SavesPower,
    /// The card was idle and is of a kind that narrows its link, but does not list its levels.
    MaySavePower,
}

/// What one PCI function between the slot and the device has counted.
#[derive(Clone)]
pub struct PortErrors {
    /// Its sysfs folder.
    pub folder: String,
    pub errors: BusErrors,
}

/// PCIe AER counts since boot.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct BusErrors {
    pub correctable: Option<u64>,
    pub nonfatal: Option<u64>,
    pub fatal: Option<u64>,
}

/// RAS or ECC counts since the driver was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MemoryErrors {
    pub correctable: Option<u64>,
    pub uncorrectable: Option<u64>,
}

/// Adds to a sum of error counts, which stays unknown only while all of its terms are.
pub fn add_count(sum: &mut Option<u64>, count: Option<u64>) {
    if let Some(count) = count {
        *sum = Some(count.saturating_add(sum.unwrap_or(0)));
    }
}

/// Pages of VRAM that have had errors, in the card's whole life.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BadPages {
    /// Taken out of use.
    pub retired: u32,
    /// To be taken out of use once whoever has them lets go.
    pub pending: u32,
    /// They could not be taken out of use.
    pub failed: u32,
}

/// The links to the other cards of its hive. Ports that are not wired count as neither.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct XgmiLinks {
    pub active: u32,
    pub inactive: u32,
}

/// What the driver says must be done before the card works again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recovery {
    None,
    Reset,
    Reboot,
    DrainPeerToPeer,
    DrainAndReset,
    RecoverImex,
}

impl Recovery {
    /// From the driver's number, as in Xid 154. One that is not known still asks for something.
    pub fn numbered(number: u64) -> Recovery {
        match number {
            0 => Recovery::None,
            2 => Recovery::Reboot,
            3 => Recovery::DrainPeerToPeer,
            4 => Recovery::DrainAndReset,
            5 => Recovery::RecoverImex,
            _ => Recovery::Reset,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Recovery::None => "none",
            Recovery::Reset => "reset",
            Recovery::Reboot => "reboot",
            Recovery::DrainPeerToPeer => "drain-p2p",
            Recovery::DrainAndReset => "drain-and-reset",
            Recovery::RecoverImex => "recover-imex",
        }
    }
}

/// Bad rows of memory that the card has replaced with spare ones, in its whole life.
#[derive(Clone, Copy, PartialEq)]
pub struct RemappedRows {
    pub correctable: Option<u64>,
    pub uncorrectable: Option<u64>,
    /// A replacement waits for the next reset.
    pub is_pending: bool,
    /// A row could not be replaced.
    pub has_failed: bool,
}

/// The card's registration with the NVSwitch fabric. Until it is ready, CUDA refuses to start.
#[derive(Clone, Debug, PartialEq)]
pub struct Fabric {
    pub state: FabricState,
    /// The driver's words for the outcome.
    pub status: Option<String>,
}

/// How far a card is registered with the NVSwitch fabric.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FabricState {
    Ready,
    Failed,
    InProgress,
    NotStarted,
}

impl FabricState {
    pub fn name(self) -> &'static str {
        match self {
            FabricState::Ready => "ready",
            FabricState::Failed => "failed",
            FabricState::InProgress => "in-progress",
            FabricState::NotStarted => "not-started",
        }
    }
}

/// How many of a card's NVLink links work.
#[derive(Clone, Copy, PartialEq)]
pub struct Nvlinks {
    pub active: u32,
    pub inactive: u32,
}
