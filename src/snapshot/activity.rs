//! What the host and its processes did between two samples of a recording.

use super::host::HostMemory;
use super::panel::{Metric, Unit};
use super::process::ProcessInfo;
use crate::units::{Bytes, Pid, ProcessId};

/// The host's use of CPU, memory and disks.
#[derive(Default)]
pub struct HostLoad {
    pub cpu: Option<CpuShares>,
    pub memory: Option<HostMemory>,
    pub disks: Vec<DiskLoad>,
}

/// In percent of all cores together.
#[derive(Clone, Copy)]
pub struct CpuShares {
    pub busy: f64,
    pub kernel: f64,
    pub iowait: f64,
}

/// The traffic of one disk.
pub struct DiskLoad {
    pub name: String,
    pub read_bytes_per_second: Option<f64>,
    pub written_bytes_per_second: Option<f64>,
    /// The mean number of requests in its queue.
    pub queue: Option<f64>,
}

/// Bytes that a process has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IoBytes {
    /// `read` and `written` count every system call, whether or not it reached a disk.
    pub read: u64,
    pub written: u64,
    pub storage_read: u64,
    pub storage_written: u64,
}

/// What a process has used.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_ns: u64,
    /// The CPU time of the children that it has waited for.
    pub reaped_cpu_ns: u64,
    /// For how long its main thread was ready to run, and had no CPU.
    pub queued_ns: u64,
    pub io: IoBytes,
}

impl Usage {
    /// Applies `operation` to the two values of each field.
    pub fn combine(self, other: Usage, operation: fn(u64, u64) -> u64) -> Usage {
        Usage {
            cpu_ns: operation(self.cpu_ns, other.cpu_ns),
            reaped_cpu_ns: operation(self.reaped_cpu_ns, other.reaped_cpu_ns),
            queued_ns: operation(self.queued_ns, other.queued_ns),
            io: IoBytes {
                read: operation(self.io.read, other.io.read),
                written: operation(self.io.written, other.io.written),
                storage_read: operation(self.io.storage_read, other.io.storage_read),
                storage_written: operation(self.io.storage_written, other.io.storage_written),
            },
        }
    }
}

/// Something that a process uses up. A recording has its rate, and a report its total.
pub struct Counter {
    pub metric: Metric,
    pub variant: &'static str,
    /// The key of its total in a report's JSON.
    pub json_key: &'static str,
    /// In nanoseconds or bytes.
    pub amount: fn(&Usage) -> u64,
}

impl Counter {
    /// Whether it counts time. Otherwise it counts bytes of I/O.
    pub fn is_time(&self) -> bool {
        self.metric.unit() == Unit::CorePercent
    }
}

macro_rules! counters {
    ($($name:ident $metric:ident $variant:literal $json_key:literal $amount:expr;)*) => {
        /// A position in [`COUNTERS`].
        #[derive(Clone, Copy, PartialEq)]
        pub enum Counted { $($name),* }

        pub const COUNTERS: &[Counter] = &[$(Counter {
            metric: Metric::$metric,
            variant: $variant,
            json_key: $json_key,
            amount: $amount,
        }),*];
    };
}

// Of its children's time, only what was not recorded as their own is counted.
counters! {
    ChildrenCpu ProcessCpu "ended children" "children_cpu_seconds" |used| used.reaped_cpu_ns;
    Cpu ProcessCpu "" "cpu_seconds" |used| used.cpu_ns;
    Read ProcessIo "read" "read_bytes" |used| used.io.read;
    Written ProcessIo "write" "written_bytes" |used| used.io.written;
    StorageRead ProcessStorage "read" "storage_read_bytes" |used| used.io.storage_read;
    StorageWritten ProcessStorage "write" "storage_written_bytes" |used| used.io.storage_written;
    CpuWait ProcessCpuWait "" "cpu_wait_seconds" |used| used.queued_ns;
}

/// One process in one sample of a recording.
pub struct ProcessActivity<'a> {
    pub id: ProcessId,
    pub parent: Pid,
    pub info: &'a ProcessInfo,
    /// It is new, or has changed its name.
    pub has_new_info: bool,
    /// It is followed in its own right, and not because its parent is.
    pub is_root: bool,
    /// It is the command or a named process, or descends from one.
    pub is_asked_for: bool,
    /// It is gpuwho's front, which adopts the recorded command's orphans. When it reaps one, the
    /// kernel adds the orphan's counters to its own.
    pub is_adopter: bool,
    pub life: Life,
    pub rss: Bytes,
    /// A new peak of its RSS that came and went since the last sample.
    pub missed_peak: Option<Bytes>,
    pub knows_io: bool,
    pub used: Usage,
}

/// Whether a process is still there.
#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Running,
    /// It did not answer. What it uses meanwhile is part of the next sample in which it does.
    Unread,
    /// It has ended, but its final counters can still be read.
    Zombie,
    /// Its parent has waited for it. This is the last sample that lists it.
    Gone,
}
