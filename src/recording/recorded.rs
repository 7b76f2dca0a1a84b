//! The processes, marks and parts of a run, and what it cost to record.

use super::{Ticks, ticks};
use crate::units::{Pid, ProcessId};

const MAX_NAMES: usize = 16;

/// The recorder's own process, under which is listed what orphans used after their last sample.
pub const ADOPTER_NAME: &str = "gpuwho, for ended orphans";

/// How the recorder came to follow a process.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    /// Named by the user, or there before its parent was known.
    #[default]
    Root,
    /// Found by watching.
    Discovered,
}

/// A name that a process had from some time on.
pub struct ProcessName {
    pub since: Ticks,
    pub text: String,
}

/// A process of a run, or a sum of brief ones.
#[derive(Default)]
pub struct RecordedProcess {
    pub pid: Pid,
    pub born: u64,
    pub parent: Option<Pid>,
    pub origin: Origin,
    /// Oldest first.
    pub names: Vec<ProcessName>,
    pub user: Option<String>,
    /// Its container, pod, job or service.
    pub owner: Option<String>,
    /// Its I/O could be read, so a missing series means none.
    pub knows_io: bool,
    /// May lie before the recording.
    pub start: Ticks,
    /// When it was last known to be there; `None` while it is being followed.
    pub end: Option<Ticks>,
    pub has_exited: bool,
    /// The recorder followed it. Otherwise it was only seen on a GPU.
    pub is_tracked: bool,
    /// It belongs to the command or the `--pid` that the run is about.
    pub is_recorded: bool,
    pub rank: Option<u32>,
    /// It ended so long ago that nothing more will be recorded about it.
    pub is_settled: bool,
    /// Positions in the run's series.
    pub series: Vec<usize>,
    /// If not 0, this is no process but the sum of so many brief ones of its name.
    pub folded: usize,
    /// This is no process, but a place in the run's list that is free.
    pub is_vacant: bool,
}

impl RecordedProcess {
    pub fn id(&self) -> ProcessId {
        ProcessId {
            pid: self.pid,
            born: self.born,
        }
    }

    /// The name that it had longest. One that is still there has had its latest until `now`.
    pub fn main_name(&self, now: Ticks) -> &str {
        let held_for = |text: &str| -> Ticks {
            let ends = self.names.iter().skip(1).map(|next| next.since);
            let periods = self.names.iter().zip(ends.chain([self.end.unwrap_or(now)]));
            periods
                .filter(|(name, _)| name.text == text)
                .map(|(name, end)| end - name.since)
                .sum()
        };
        let names = self.names.iter().map(|name| name.text.as_str());
        names.max_by_key(|text| held_for(text)).unwrap_or("?")
    }

    /// The latest one.
    pub fn name(&self) -> &str {
        self.names.last().map_or("?", |name| &name.text)
    }

    pub fn all_names(&self) -> Vec<&str> {
        self.names.iter().map(|name| name.text.as_str()).collect()
    }

    /// The first name and the latest ones are kept.
    pub fn rename(&mut self, since: Ticks, text: String) {
        if self.names.last().is_some_and(|last| last.text == text) {
            return;
        }
        if self.names.len() == MAX_NAMES {
            self.names.remove(1);
        }
        self.names.reserve_exact(1);
        self.names.push(ProcessName { since, text });
    }

    pub fn exit(&mut self, at: Ticks) {
        self.end = Some(at);
        self.has_exited = true;
    }
}

/// A moment or a stretch of time that the user has named.
pub struct Mark {
    pub name: String,
    pub is_region: bool,
    pub start: Ticks,
    /// `None` for an instant, and for a region that is still open.
    pub end: Option<Ticks>,
    /// Nobody ended the region, so `end` is that of its run.
    pub is_cut_off: bool,
}

impl Mark {
    /// Whether it is a region for which no end was marked.
    pub fn lacks_end(&self) -> bool {
        self.is_region && (self.end.is_none() || self.is_cut_off)
    }
}

/// What one start of the recorder has added to a run.
#[derive(Default)]
pub struct RunPart {
    pub start: Ticks,
    /// `None` for the last.
    pub end: Option<Ticks>,
    /// Otherwise it began in a file that is gone or was not read.
    pub is_whole: bool,
    /// The recorded command's program and script.
    pub command: Option<String>,
    pub exit_status: Option<u64>,
    /// It follows a command or some processes, and not the whole machine.
    pub has_own_processes: bool,
    /// It has the peaks of RSS that lay between samples.
    pub has_peaks: bool,
    /// `--pid`, `--user` or `--job` leaves its command in, or none of them is given.
    pub is_command_chosen: bool,
}

/// The names of two probes in a `cost` line.
pub const GPU_PROBE: &str = "GPUs and servers";
pub const PROCESS_PROBE: &str = "processes";

/// What one source of samples wrote.
#[derive(Default)]
pub struct ProbeCost {
    pub name: String,
    pub hz: f64,
    pub samples: u64,
    pub bytes: u64,
}

/// What the recorder itself has used.
#[derive(Default)]
pub struct Cost {
    /// The time that the other figures cover.
    pub seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub probes: Vec<ProbeCost>,
}

impl Cost {
    /// 0 until the recorder has said it.
    pub fn period_of(&self, name: &str) -> Ticks {
        let mut probes = self.probes.iter();
        let probe = probes.find(|probe| probe.name == name && probe.hz > 0.0);
        probe.map_or(0, |probe| ticks(1.0 / probe.hz))
    }

    pub fn add(&mut self, later: Cost) {
        self.seconds += later.seconds;
        *self.cpu_seconds.get_or_insert(0.0) += later.cpu_seconds.unwrap_or(0.0);
        for probe in later.probes {
            let total = self.probe(&probe.name);
            total.hz = probe.hz;
            total.samples = total.samples.saturating_add(probe.samples);
            total.bytes = total.bytes.saturating_add(probe.bytes);
        }
    }

    /// Adds the probe if it is new.
    pub fn probe(&mut self, name: &str) -> &mut ProbeCost {
        let known = self.probes.iter().position(|probe| probe.name == name);
        let index = known.unwrap_or(self.probes.len());
        if known.is_none() {
            self.probes.push(ProbeCost {
                name: name.into(),
                ..ProbeCost::default()
            });
        }
        &mut self.probes[index]
    }
}
