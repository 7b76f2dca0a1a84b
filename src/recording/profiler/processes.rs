//! The processes that the profiler tracked.

use super::clocks::{Clocks, Domain};
use super::schema;
use crate::recording::Ticks;
use crate::recording::builder::RunBuilder;
use crate::recording::run::{Origin, RecordedProcess};
use crate::units::{Pid, ProcessId};
use crate::wire::protobuf::ProtoMessage;
use std::collections::BTreeMap;

/// A process whose start is unknown is taken to have begun well before the run.
const UNKNOWN_START: Ticks = i32::MIN as Ticks;

/// A sample names its process by the PID alone, and a PID can be used more than once.
#[derive(Default)]
pub struct PidIndex {
    /// Positions in the run's processes, oldest first.
    by_pid: BTreeMap<Pid, Vec<usize>>,
}

impl PidIndex {
    /// Adds a frame's description of a process to the run. Later frames describe it again.
    /// Returns its position in the run.
    pub fn add(
        &mut self,
        builder: &mut RunBuilder<'_>,
        clocks: &mut Clocks,
        tracked: ProtoMessage<'_>,
    ) -> usize {
        let pid = tracked.unsigned(schema::process::PID) as Pid;
        let born = tracked.unsigned(schema::process::START);
        let start = match born {
            0 => UNKNOWN_START,
            _ => clocks.tick(Domain::Host, born),
        };
        let index = builder.find_or_add_process(ProcessId { pid, born }, start);
        let same_pid = self.by_pid.entry(pid).or_default();
        if !same_pid.contains(&index) {
            let older =
                same_pid.partition_point(|&other| builder.run.processes[other].start <= start);
            same_pid.insert(older, index);
        }

        let process = &mut builder.run.processes[index];
        let parent = tracked.unsigned(schema::process::PARENT);
        if process.parent.is_none() && parent != 0 {
            process.parent = Some(parent as Pid);
        }
        process.origin = match tracked.unsigned(schema::process::IS_DISCOVERED) {
            0 => Origin::Root,
            _ => Origin::Discovered,
        };
        update_names(process, clocks, tracked, start);
        let ended = tracked.unsigned(schema::process::END);
        if ended != 0 {
            process.exit(clocks.tick(Domain::Host, ended));
        }
        index
    }

    /// The newest process with that PID that had started by then. Adds one if there is none.
    pub fn process_at(&mut self, builder: &mut RunBuilder<'_>, pid: Pid, at: Ticks) -> usize {
        let same_pid = self
            .by_pid
            .entry(pid)
            .or_insert_with(|| vec![builder.find_or_add_process(ProcessId { pid, born: 0 }, at)]);
        let oldest = same_pid[0];
        let has_started = |index: &usize| builder.run.processes[*index].start <= at;
        same_pid
            .iter()
            .copied()
            .rfind(has_started)
            .unwrap_or(oldest)
    }
}

fn update_names(
    process: &mut RecordedProcess,
    clocks: &mut Clocks,
    tracked: ProtoMessage<'_>,
    start: Ticks,
) {
    for rename in tracked.list(schema::process::RENAMES) {
        let at = clocks.tick(Domain::Host, rename.unsigned(schema::rename::TIME));
        if process.names.last().is_none_or(|last| last.since < at) {
            process.rename(at, rename.name(schema::rename::COMM));
        }
    }

    let name_in = |field| Some(tracked.name(field)).filter(|name| !name.is_empty());
    let alias = name_in(schema::process::ALIAS).or(name_in(schema::process::LABEL));
    if let Some(name) = name_in(schema::process::COMM).or(alias.clone()) {
        let renamed_at = process.names.last().map_or(start, |last| last.since);
        process.rename(renamed_at, name);
    }
    process.owner = alias.filter(|alias| alias != process.name());
}
