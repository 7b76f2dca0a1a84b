//! What the lines of a recording say, as typed values. All times are on the run's time axis,
//! whichever file a line came from.

use super::header::Reason;
use super::legacy::Lack;
use super::marks::MarkKind;
use super::recorded::Cost;
use super::{BurstRevision, Ticks};
use crate::snapshot::event::Event;
use crate::snapshot::owner::{Owner, OwnerKind};
use crate::snapshot::panel::Metric;
use crate::time::Timestamp;
use crate::units::{Pid, ProcessId};
use crate::wire::json_reader::Object;
use crate::wire::json_writer::Writer;

/// Is given each record as it is read.
pub type OnRecord<'a> = &'a mut dyn FnMut(Record<'_>);

/// One line, or what an older recording implies.
pub enum Record<'a> {
    Segment(Segment),
    Series(SeriesDeclaration),
    Process(ProcessDeclaration),
    Exit {
        process: ProcessId,
        at: Ticks,
    },
    /// The RSS that a process has reached since the sample before the one at `at`.
    Peak {
        process: ProcessId,
        at: Ticks,
        rss: f64,
    },
    Sample(&'a mut Sample),
    Event {
        event: Event,
        burst: Option<BurstRevision>,
    },
    /// A lasting event again, with the time when it was last seen to hold.
    Cleared(Event),
    Mark {
        kind: MarkKind,
        name: String,
        at: Ticks,
    },
    /// What the recorder has used since the last such record.
    Cost(Cost),
    End(End),
    /// The current segment does not say something, and that cannot be made up for.
    Lack(Lack),
}

/// A header. Series and processes are declared again after each.
pub struct Segment {
    /// The clock time of the run's tick 0.
    pub run_origin: Timestamp,
    /// When the recorder that wrote it began to count.
    pub recorder_origin: Ticks,
    pub start: Ticks,
    /// `None` for a reason that this release does not know.
    pub reason: Option<Reason>,
    /// `None` if it is the first, or follows the one before without a gap.
    pub break_before: Option<Break>,
    pub hostname: Option<String>,
    pub command: Option<String>,
    /// It follows a command or some processes, and not the whole machine.
    pub has_own_processes: bool,
    /// It has series that say who holds each GPU.
    pub has_holders: bool,
    /// It has the peaks of RSS that lay between samples.
    pub has_peaks: bool,
}

/// Time between two segments in which nothing was recorded.
pub struct Break {
    /// Negative if the segments overlap.
    pub length: Ticks,
    pub cause: &'static str,
}

/// The metric of a series.
#[derive(Clone, PartialEq)]
pub enum MetricName {
    Known(Metric),
    /// One of a later release.
    Unknown(String),
}

/// A `series` line.
#[derive(Clone)]
pub struct SeriesDeclaration {
    /// What the samples of this segment call it.
    pub number: usize,
    pub metric: MetricName,
    pub process: Option<ProcessId>,
    /// A process that was only seen on a GPU has no declaration of its own, so its series name it.
    pub process_name: Option<String>,
    /// What it belongs to, other than a process: `GPU 0`, `nvme0n1`.
    pub label: String,
    pub is_of_gpu: bool,
    pub gpu_address: Option<String>,
    pub variant: String,
    pub ceiling: Option<f64>,
    /// It was declared late, and had been zero since this time.
    pub zero_since: Option<Ticks>,
    /// Set for the memory of a GPU's holder.
    pub holder: Option<Box<Holder>>,
}

/// Whose a holder of a GPU is.
#[derive(Clone, Default)]
pub struct Holder {
    pub owners: OwnerNames,
    /// The most telling of them, such as `job 17`.
    pub owner: Option<String>,
    pub rank: Option<u32>,
}

/// A `process` line.
pub struct ProcessDeclaration {
    pub id: ProcessId,
    pub at: Ticks,
    pub start: Ticks,
    pub name: String,
    pub parent: Option<Pid>,
    /// The user named it, or it was there before its parent was known.
    pub is_root: bool,
    /// It belongs to the command or the PIDs that were recorded. The reader always fills this in.
    pub is_recorded: Option<bool>,
    pub rank: Option<u32>,
    pub user: Option<String>,
    pub owner: Option<String>,
    /// Its I/O counters can be read.
    pub knows_io: bool,
}

/// The values that have changed.
#[derive(Default)]
pub struct Sample {
    pub at: Ticks,
    /// The time since the last sample of the same probe, which a mean covers.
    pub length: Ticks,
    pub values: Vec<SampleValue>,
}

/// A new value of one series.
#[derive(Clone, Copy)]
pub struct SampleValue {
    /// The number of a series that the segment has declared.
    pub series: usize,
    /// NaN begins a gap.
    pub value: f64,
}

/// The last line of a file whose recorder was not killed.
pub struct End {
    /// `None` if the time is damaged.
    pub at: Option<Ticks>,
    /// Another file follows.
    pub is_continued: bool,
    pub exit_status: Option<u64>,
    /// That of the command's largest process.
    pub peak_rss: Option<f64>,
}

/// A name for each kind of owner. The name of the kind is its key in a `series` line.
#[derive(Clone, Default, PartialEq)]
pub struct OwnerNames([Option<String>; OwnerKind::ALL.len()]);

impl OwnerNames {
    pub fn from_fn(name: impl FnMut(OwnerKind) -> Option<String>) -> OwnerNames {
        OwnerNames(OwnerKind::ALL.map(name))
    }

    pub fn of(owner: &Owner) -> OwnerNames {
        OwnerNames::from_fn(|kind| kind.unique_name(owner))
    }

    pub fn read(line: &Object<'_>) -> OwnerNames {
        OwnerNames::from_fn(|kind| line.get(kind.name()).name())
    }

    pub fn get(&self, kind: OwnerKind) -> Option<&String> {
        let position = OwnerKind::ALL.iter().position(|&known| known == kind)?;
        self.0[position].as_ref()
    }

    pub fn write_fields(&self, out: &mut Writer) {
        for kind in OwnerKind::ALL {
            if let Some(name) = self.get(kind) {
                out.field(kind.name(), name);
            }
        }
    }
}
