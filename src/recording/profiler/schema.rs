//! The numbers in the profiler's protobuf schema: one module for each message or enum.
//!
//! Times are nanoseconds on the steady clock, or on CUPTI's clock if they come from a GPU.

pub mod manifest {
    pub const HOSTNAME: u64 = 1;
    pub const START_UNIX_NS: u64 = 2;
    pub const PROBES: u64 = 4;
    pub const CATALOG: u64 = 5;
    pub const CHECKS: u64 = 6;
}

pub mod probe {
    pub const KIND: u64 = 1;
    pub const FILE: u64 = 2;
    pub const HZ: u64 = 3;
}

/// Something that the profiler checked when it started, such as a permission.
pub mod check {
    pub const NAME: u64 = 1;
    pub const OBSERVED: u64 = 2;
    pub const CONSEQUENCE: u64 = 3;
    pub const IS_DEGRADED: u64 = 4;
}

pub mod catalog {
    pub const METRICS: u64 = 1;
}

pub mod metric {
    pub const NAME: u64 = 1;
    pub const UNIT: u64 = 7;
    pub const CONSTANT_PEAK: u64 = 9;
}

pub mod unit {
    pub const UNSPECIFIED: u64 = 0;
    pub const BYTES: u64 = 2;
    pub const BYTES_PER_SECOND: u64 = 3;
    pub const PERCENT: u64 = 4;
    pub const CORE_PERCENT: u64 = 5;
    pub const HERTZ: u64 = 7;
    pub const REQUESTS: u64 = 9;
}

/// Each probe has a message of its own for its frames, so some numbers occur twice.
pub mod frame {
    pub const HEADER: u64 = 1;
    pub const COLUMN_NAMES: u64 = 2;
    pub const EVENT_BUFFERS: u64 = 2;
    pub const GPUS: u64 = 3;
    pub const PROCESSES: u64 = 3;
    pub const GPU_SAMPLES: u64 = 4;
    pub const SYSTEM_HOST_SAMPLES: u64 = 4;
    pub const SYSTEM_PROCESS_SAMPLES: u64 = 5;
    pub const DISK_DEVICE_SAMPLES: u64 = 5;
    pub const DISK_PROCESS_SAMPLES: u64 = 6;
    pub const GPU_DECODING: u64 = 6;
}

/// How well the profiler kept up with one GPU. The counts are totals since the start.
pub mod decoding {
    pub const GPU: u64 = 1;
    pub const SAMPLES_KEPT: u64 = 3;
    pub const SAMPLES_LOST: u64 = 4;
}

pub mod header {
    pub const HZ: u64 = 2;
    pub const CORES: u64 = 3;
    pub const ANCHORS: u64 = 4;
}

pub mod anchors {
    pub const STEADY: u64 = 1;
    pub const WALL: u64 = 2;
    pub const CUPTI: u64 = 3;
}

/// The header of a frame of events holds the anchors itself, in another order.
pub mod events_header {
    pub const STEADY: u64 = 1;
    pub const CUPTI: u64 = 2;
    pub const WALL: u64 = 3;
}

pub mod column_names {
    pub const SUBJECT: u64 = 1;
    pub const NAMES: u64 = 2;
}

pub mod sample {
    pub const TIME: u64 = 1;
    /// A PID, a GPU's index or a disk's name.
    pub const SUBJECT: u64 = 2;
    pub const VALUES: u64 = 3;
    /// The host's samples have no subject.
    pub const HOST_VALUES: u64 = 2;
}

pub mod gpu {
    pub const INDEX: u64 = 1;
    pub const DRAM_PEAK: u64 = 4;
    pub const PCIE_PEAK: u64 = 5;
    pub const NVLINK_PEAK: u64 = 6;
    pub const MAX_WARPS: u64 = 7;
}

pub mod process {
    pub const PID: u64 = 1;
    pub const ALIAS: u64 = 2;
    pub const PARENT: u64 = 4;
    pub const IS_DISCOVERED: u64 = 5;
    pub const CPU_BEFORE_TRACKING: u64 = 6;
    pub const LABEL: u64 = 7;
    pub const COMM: u64 = 8;
    pub const START: u64 = 9;
    pub const END: u64 = 10;
    pub const RENAMES: u64 = 11;
}

pub mod rename {
    pub const TIME: u64 = 1;
    pub const COMM: u64 = 2;
}

pub mod event_buffer {
    pub const DOMAIN: u64 = 1;
    pub const REGIONS: u64 = 2;
    pub const EVENTS: u64 = 3;
}

pub mod domain {
    pub const GPU: u64 = 2;
}

/// A region, or an event, which has no end.
pub mod mark {
    pub const NAME: u64 = 1;
    pub const START: u64 = 2;
    pub const END: u64 = 3;
}
