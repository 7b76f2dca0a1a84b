//! Processes that a driver still charges for memory although they have ended.
//!
//! Every job is such a process for a moment: a driver's list is read a little before or after
//! `/proc`, and freeing much memory takes seconds. So a process counts only if it has not been seen
//! alive lately.

use super::process_table::ProcessTable;
use super::sample::Sample;
use crate::collect::sample::ProcessSample;
use crate::kernel::process::Stat;
use crate::units::Pid;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

const TIME_TO_LET_GO: Duration = Duration::from_secs(15);

/// Remembers when each process that a driver names was last seen alive.
#[derive(Default)]
pub struct Departures {
    last_seen: BTreeMap<Pid, Instant>,
}

impl Departures {
    /// `table` is the list of processes from before the drivers were asked.
    pub fn update(&mut self, sample: &Sample, table: &ProcessTable) -> BTreeSet<Pid> {
        self.last_seen
            .retain(|_, seen| seen.elapsed() < TIME_TO_LET_GO);
        let mut departed = BTreeSet::new();
        for pid in sample.pids_from_drivers() {
            let is_alive_lately = match sample.processes.get(&pid) {
                Some(process) => {
                    let has_ended = process.stat.is_some_and(|stat| stat.has_ended());
                    !has_ended || sample.holders.contains_key(&pid)
                }
                None => table.lists(pid),
            };
            if is_alive_lately {
                self.last_seen.insert(pid, Instant::now());
            } else if !self.last_seen.contains_key(&pid) {
                departed.insert(pid);
            }
        }
        if !absence_is_evidence(sample) {
            departed.clear();
        }
        departed
    }

    /// A figure belongs to the process that had its PID when it was asked for, even if that has
    /// ended since. `earlier` are the processes of the collection before. Call this after `update`.
    pub fn restore_owners(&self, sample: &mut Sample, earlier: &BTreeMap<Pid, ProcessSample>) {
        for listed in &sample.listed {
            let Some((owner, stat)) = earlier
                .get(&listed.pid)
                .and_then(|owner| Some((owner, owner.stat?)))
            else {
                continue;
            };
            let is_owed = match sample.processes.get(&listed.pid).map(|now| now.stat) {
                None => listed.is_late || self.last_seen.contains_key(&listed.pid),
                Some(now) => {
                    listed.is_late
                        && now.is_some_and(|now| now.start_ticks != stat.start_ticks)
                        && !sample.holders.contains_key(&listed.pid)
                }
            };
            if is_owed {
                let ended = ProcessSample {
                    stat: Some(Stat {
                        state: 'Z',
                        threads: 1,
                        ..stat
                    }),
                    read_at: None,
                    ..owner.clone()
                };
                sample.processes.insert(listed.pid, ended);
            }
        }
    }
}

/// Whether a PID that `proc` lacks is really gone, and the driver's list is a fresh one.
fn absence_is_evidence(sample: &Sample) -> bool {
    let host = &sample.host;
    host.has_proc
        && !host.in_pid_namespace
        && !host.hides_processes
        && host.platform.is_none()
        && sample.unfinished.is_empty()
        && !sample.ran_out_of_descriptors()
        && !sample.source_troubles.iter().any(|source| source.is_late())
}
