//! Decides which processes are followed, and in which `/proc`.

use super::Recording;
use crate::collect::tracking::{Interest, Targets, Tracker};
use crate::collect::{host, host_load};
use crate::model::events::faults::Burst;
use crate::model::findings;
use crate::model::usage::UsageMeter;
use crate::os::reader::Reader;
use crate::os::root::Root;
use crate::os::{child, clock, reason};
use crate::pipeline::Pipeline;
use crate::pipeline::kernel_log::FollowedLog;
use crate::recording::probes::Capacity;
use crate::recording::probes::processes::ProcessProbe;
use crate::recording::writer::RecordingWriter;
use crate::recording::{BurstRevision, Ticks};
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::finding::Severity;
use crate::units::Pid;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The processes of one `/proc`, on their way into the recording.
pub struct ProcessFeed {
    pub tracker: Tracker,
    pub meter: UsageMeter,
    pub probe: ProcessProbe,
}

impl ProcessFeed {
    /// Adds to a sample that was begun at `at`, `seconds` after the last one.
    pub fn record(&mut self, writer: &mut RecordingWriter, at: Ticks, seconds: Option<f64>) {
        let followed = &self.tracker.followed;
        self.meter.measure(followed, &mut |process| {
            self.probe.record(writer, at, seconds, &process)
        });
    }

    /// The command, or the processes that the user has named.
    pub fn asked_roots(&self) -> Vec<Pid> {
        let followed = self.tracker.followed.iter();
        let roots = followed.filter(|process| {
            process.interest == Interest::Asked && process.is_root && !process.is_gone
        });
        roots.map(|process| process.pid).collect()
    }

    /// Whether a process that the user named, or a descendant of one, is still running.
    pub fn has_running_asked_process(&self) -> bool {
        self.tracker.awaits_named_process()
            || self.tracker.followed.iter().any(|process| {
                process.interest == Interest::Asked && !process.is_gone && !process.stat.has_ended()
            })
    }
}

/// The sources of the sampler.
pub struct Feeds {
    /// The root's, which is also where the host and the GPUs' holders are.
    pub root: ProcessFeed,
    /// The command's, if the root shows another machine or PID namespace.
    pub command: Option<ProcessFeed>,
}

impl Feeds {
    /// `boot_origin` is the recording's tick 0, in seconds since boot.
    pub fn new(
        pipeline: &Pipeline,
        recording: &Recording<'_>,
        snapshot: &Snapshot,
        reader: &mut Reader,
        boot_origin: f64,
    ) -> Result<Feeds, String> {
        let capacity = Capacity {
            cores: host_load::cores(reader),
            memory: snapshot.host.memory.map(|memory| memory.total),
        };
        let feed = |root: Arc<Root>, targets| {
            // The start times in a copied root count from the boot of the machine that was copied.
            let boot_origin = match snapshot.host.uptime_seconds {
                Some(uptime_seconds) if !root.has_live_proc() => uptime_seconds,
                _ => boot_origin,
            };
            ProcessFeed {
                tracker: Tracker::new(&pipeline.lanes, root, targets),
                meter: UsageMeter::default(),
                probe: ProcessProbe::new(capacity, boot_origin),
            }
        };

        let root = pipeline.lanes.root().clone();
        let has_command = !recording.command.is_empty();
        let mut targets = Targets {
            pids: recording.pids.to_vec(),
            children_of: has_command.then(child::parent_pid),
            everyone: recording.pids.is_empty() && !has_command,
        };
        if !has_command || host::shows_own_pids(reader) {
            return Ok(Feeds {
                root: feed(root, targets),
                command: None,
            });
        }

        // The command runs on this machine, whatever machine the root shows.
        let own_root = Root::open("/".as_ref())
            .map_err(|errno| format!("cannot open /: {}", reason(errno)))?;
        let command_targets = Targets {
            children_of: targets.children_of.take(),
            ..Targets::default()
        };
        Ok(Feeds {
            root: feed(root, targets),
            command: Some(feed(Arc::new(own_root), command_targets)),
        })
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut ProcessFeed> {
        std::iter::once(&mut self.root).chain(&mut self.command)
    }
}

/// A log that grows faster than it can be read must not hold up the samples.
const MAX_LOG_TIME: Duration = Duration::from_millis(500);

/// All events of the latest burst, including those that were reported before.
pub struct Faults {
    pub events: Vec<Event>,
    pub burst: BurstRevision,
    /// Those whose code, GPU and severity the burst has not had before.
    pub news: Vec<Event>,
}

pub struct FaultWatch {
    log: FollowedLog,
    reader: Reader,
    burst: Burst,
    revision: u64,
    /// The events of the latest revision.
    told: Vec<Event>,
}

impl FaultWatch {
    /// `log` has been read up to the start of the recording.
    pub fn new(log: FollowedLog, reader: Reader) -> FaultWatch {
        FaultWatch {
            log,
            reader,
            burst: Burst::default(),
            revision: 0,
            told: Vec::new(),
        }
    }

    /// Lowers the findings on error counts that a reset has outdated.
    pub fn downgrade_old_counts(&self, snapshot: &mut Snapshot) {
        if snapshot.worst_severity() == Severity::Critical
            && let Some(log) = self.log.so_far()
        {
            findings::log::downgrade_old_counts(&log, snapshot, false);
        }
    }

    /// Returns `None` unless there are new faults. `seconds` is the time in the recording.
    pub fn poll(&mut self, seconds: f64) -> Option<Faults> {
        let look = self
            .log
            .look(&mut self.reader, Instant::now() + MAX_LOG_TIME);
        if look.new_fault_lines.is_empty() {
            return None;
        }
        let number = self.burst.number;
        let events = self
            .burst
            .extend(look.new_fault_lines, seconds, clock::now());
        let told = std::mem::replace(&mut self.told, events.clone());
        let is_told = |event: &&Event| {
            let finding = &event.finding;
            self.burst.number == number
                && told.iter().map(|told| &told.finding).any(|told| {
                    told.code == finding.code
                        && told.gpu == finding.gpu
                        && told.severity >= finding.severity
                })
        };
        let news = events
            .iter()
            .filter(|event| !is_told(event))
            .cloned()
            .collect();
        self.revision += 1;
        let burst = BurstRevision {
            number: self.burst.number,
            revision: self.revision,
        };
        Some(Faults {
            events,
            burst,
            news,
        })
    }
}
