//! The processes and marks of a run.

use super::Ticks;
use crate::units::{Pid, ProcessId};

const MOST_NAMES: usize = 16;

/// The recorder's own process, under which is listed what orphans used after their last sample.
pub const ADOPTER_NAME: &str = "gpuwho, for ended orphans";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    /// Named by the user, or there before its parent was known.
    #[default]
    Root,
    /// Found by watching.
    Discovered,
}

pub struct ProcessName {
    pub since: Ticks,
    pub text: String,
}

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
        if self.names.len() == MOST_NAMES {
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

pub struct Mark {
    pub name: String,
    pub is_region: bool,
    pub start: Ticks,
    /// `None` for an instant, and for a region that has not ended.
    pub end: Option<Ticks>,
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
}
