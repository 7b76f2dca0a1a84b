//! Which processes a run is about. The recorder also follows their neighbours on the GPUs.

use crate::recording::Ticks;
use crate::recording::recorded::{ADOPTER_NAME, Origin};
use crate::recording::run::Run;
use crate::units::Pid;
use std::collections::BTreeSet;

/// A start time is known only to a tick of the kernel's clock, so a command can seem this much
/// older than its recording.
const START_ERROR: Ticks = 200;

/// What a `process` line says of its process.
#[derive(Clone, Copy, Default)]
pub struct Hints {
    /// An older recording does not say.
    pub is_recorded: Option<bool>,
    /// Since the recording's own start.
    pub start: Option<Ticks>,
}

#[derive(Default)]
pub struct OwnProcesses {
    /// The children of these belong to the run too.
    living: BTreeSet<Pid>,
    /// The gpuwho that started the command, and that adopts its orphans.
    launcher: Option<Pid>,
}

impl OwnProcesses {
    pub fn continuing(living: BTreeSet<Pid>) -> OwnProcesses {
        OwnProcesses {
            living,
            launcher: None,
        }
    }

    /// Decides whether the run is about the process at `index`.
    pub fn choose(&mut self, run: &mut Run, index: usize, hints: Hints) {
        let process = &run.processes[index];
        let pid = process.pid;
        let parent = process.parent;
        let is_child = parent.is_some_and(|parent| self.living.contains(&parent));
        let is_own = if !run.selection.pids.is_empty() {
            // An older recording may declare a parent late, or never.
            let is_named = |pid: Pid| run.selection.pids.contains(&pid);
            is_child || self.living.contains(&pid) || is_named(pid) || parent.is_some_and(is_named)
        } else if let Some(is_recorded) = hints.is_recorded {
            is_recorded
        } else {
            run.has_own_processes() && (is_child || self.was_launched(run, index, hints))
        };
        if is_own {
            run.processes[index].is_recorded = true;
            run.unseen_pids
                .retain(|&unseen| unseen != pid && Some(unseen) != parent);
            self.living.insert(pid);
        }
    }

    /// In an older recording, the command is the first process to begin after it without a
    /// followed parent.
    fn was_launched(&mut self, run: &Run, index: usize, hints: Hints) -> bool {
        let process = &run.processes[index];
        let is_new = hints.start >= Some(-START_ERROR);
        if process.name() == ADOPTER_NAME {
            return true;
        }
        if self.launcher.is_none() && is_new && process.origin == Origin::Root {
            self.launcher = process.parent;
        }
        is_new && self.launcher.is_some() && process.parent == self.launcher
    }

    pub fn note_exit(&mut self, pid: Pid) {
        self.living.remove(&pid);
    }
}
