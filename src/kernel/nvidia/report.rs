//! What nvidia-smi or the driver says about one card. Both speak in the same terms, so that they
//! can be merged.

use crate::snapshot::gpu::{MigInstance, Presence};
use crate::snapshot::sensors::{Fabric, Throttle};
use crate::units::{Bytes, Pid};

macro_rules! quantities {
    ($($(#[$comment:meta])* $variant:ident $key:literal;)*) => {
        /// Sizes are in bytes, and yes and no are 1 and 0.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Quantity { $($(#[$comment])* $variant),* }

        impl Quantity {
            /// Each with its key in a capture.
            pub const ALL: &[(Quantity, &str)] = &[$((Quantity::$variant, $key)),*];
        }
    };
}

quantities! {
    MemoryTotal "memory_total";
    MemoryUsed "memory_used";
    /// Less than total minus used: the driver reserves some.
    MemoryFree "memory_free";
    BusyPercent "busy_percent";
    MemoryBusyPercent "memory_busy_percent";
    Celsius "celsius";
    MemoryCelsius "memory_celsius";
    /// How many degrees are left before the clocks drop.
    MarginCelsius "margin_celsius";
    Watts "watts";
    RequestedLimitWatts "requested_limit_watts";
    EnforcedLimitWatts "enforced_limit_watts";
    ClockMhz "clock_mhz";
    MemoryClockMhz "memory_clock_mhz";
    FanPercent "fan_percent";
    LinkGeneration "link_generation";
    MaxLinkGeneration "max_link_generation";
    LinkWidth "link_width";
    MaxLinkWidth "max_link_width";
    EccCorrected "ecc_corrected";
    EccUncorrected "ecc_uncorrected";
    /// NVML's mask of reasons.
    ThrottleBits "throttle_bits";
    IsMig "is_mig";
    /// The numbers of Xid 154.
    RecoveryAction "recovery_action";
    RowsCorrectable "rows_correctable";
    RowsUncorrectable "rows_uncorrectable";
    IsRemapPending "is_remap_pending";
    HasRemapFailed "has_remap_failed";
    ActiveLinks "active_links";
    InactiveLinks "inactive_links";
}

/// The recovery action that stands for a reset of the GPU.
pub const RESET: f64 = 1.0;

/// The figures of one card from one source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CardReport {
    pub address: Option<String>,
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub fabric: Option<Fabric>,
    pub mig_instances: Vec<MigInstance>,
    pub presence: Presence,
    numbers: [Option<f64>; Quantity::ALL.len()],
}

impl CardReport {
    /// One that says nothing but whether the card is there.
    pub fn of(address: &str, presence: Presence) -> CardReport {
        CardReport {
            address: Some(address.into()),
            presence,
            ..CardReport::default()
        }
    }

    /// A row without an address may name its card by the UUID.
    pub fn is_named_by(&self, address: &Option<String>, uuid: &Option<String>) -> bool {
        match address {
            Some(_) => *address == self.address,
            None => uuid.is_some() && *uuid == self.uuid,
        }
    }

    pub fn has_figures(&self) -> bool {
        self.numbers.iter().any(Option::is_some)
    }

    pub fn get(&self, quantity: Quantity) -> Option<f64> {
        self.numbers[quantity as usize]
    }

    pub fn set(&mut self, quantity: Quantity, number: impl Into<Option<f64>>) {
        self.numbers[quantity as usize] = number.into();
    }

    /// Takes from `other` whatever is not known here.
    pub fn complete_from(&mut self, other: &CardReport) {
        for (own, other) in self.numbers.iter_mut().zip(other.numbers) {
            *own = own.or(other);
        }
        self.uuid = self.uuid.take().or(other.uuid.clone());
        self.name = self.name.take().or(other.name.clone());
        self.fabric = self.fabric.take().or(other.fabric.clone());
        if self.mig_instances.is_empty() {
            self.mig_instances = other.mig_instances.clone();
        }
    }

    /// Idling, clocks set by the user and sync boost are not throttling.
    pub fn throttle(&self) -> Option<Vec<Throttle>> {
        const POWER_CAP: u64 = 0x04;
        const HARDWARE_SLOWDOWN: u64 = 0x08;
        const THERMAL: u64 = 0x20;
        const HARDWARE_THERMAL: u64 = 0x40;
        const POWER_BRAKE: u64 = 0x80;
        const BOARD_LIMIT: u64 = 0x200;
        const REASONS: [(u64, Throttle); 3] = [
            (POWER_CAP | POWER_BRAKE | BOARD_LIMIT, Throttle::Power),
            (THERMAL | HARDWARE_THERMAL, Throttle::Thermal),
            (
                HARDWARE_SLOWDOWN | HARDWARE_THERMAL | POWER_BRAKE,
                Throttle::Hardware,
            ),
        ];
        let bits = self.get(Quantity::ThrottleBits)?;
        Some(Throttle::from_bits(bits as u64, &REASONS))
    }
}

/// One process on one card.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessReport {
    /// The card's.
    pub address: Option<String>,
    pub uuid: Option<String>,
    pub pid: Pid,
    pub memory: Option<Bytes>,
    /// The base name of its program. Only nvidia-smi gives it.
    pub program: Option<String>,
    pub is_compute: bool,
    pub busy_percent: Option<f64>,
    pub mig_instance: Option<u32>,
}

impl ProcessReport {
    pub fn is_on(&self, card: &CardReport) -> bool {
        card.is_named_by(&self.address, &self.uuid)
    }
}
