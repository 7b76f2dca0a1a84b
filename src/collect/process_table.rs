//! The list of processes, and which of them need their descriptors listed again.
//!
//! A process that has not run cannot have opened anything. One that has run is listed again when
//! its number of descriptors changes. It is also listed again every few seconds, in its turn, in
//! case it closed one descriptor and opened another.

use super::host::shows_kernel_threads;
use super::sample::Holders;
use crate::os::clock::process_cpu_ns;
use crate::os::reader::{ProcessFolder, Reader};
use crate::text::bytes::{number, words};
use crate::units::Pid;
use std::time::{Duration, Instant};

/// A swapped descriptor shows within 10 s; this leaves a second for the scan itself.
const TURN: Duration = Duration::from_secs(9);

/// A process that the scan must look at.
#[derive(Clone, Copy)]
pub struct Visit {
    pub pid: Pid,
    /// Otherwise its descriptors are as last time, and only their statistics are read.
    pub must_relist: bool,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    pid: Pid,
    /// Of `/proc/PID`. A new process under a reused PID gets a new one.
    inode: u64,
    cpu_ns: Option<u64>,
    descriptors: Option<u32>,
    has_run_since_listing: bool,
    is_kernel_thread: bool,
    is_denied: bool,
    is_picked: bool,
}

/// What the last scan knew of each process.
#[derive(Clone, Default)]
pub struct ProcessTable {
    /// By PID.
    entries: Vec<Entry>,
    /// `proc` shows our own namespace, so its PIDs name CPU clocks.
    has_clocks: bool,
    first_read: Option<Instant>,
    /// The turns up to this time after the first reading have been taken.
    turns_taken: Duration,
}

impl ProcessTable {
    /// Lists the processes again, and returns those to visit. `interval` is the time to the next
    /// refresh, if there will be one.
    pub fn refresh(
        &mut self,
        reader: &mut Reader,
        holders: &Holders,
        interval: Option<Duration>,
    ) -> Vec<Visit> {
        let is_live = reader.root().has_live_proc();
        let listed = list_processes(reader, self.entries.len());
        let earlier = std::mem::replace(&mut self.entries, listed);
        if self.first_read.is_none() && is_live {
            self.has_clocks = interval.is_some() && super::host::shows_own_pids(reader);
            self.mark_kernel_threads(reader);
        }
        let turns_from = self.turns_taken;
        let elapsed = self.first_read.get_or_insert_with(Instant::now).elapsed();
        self.turns_taken = elapsed + interval.unwrap_or_default();

        let mut visits = Vec::new();
        for entry in &mut self.entries {
            let known = position_of(&earlier, entry.pid)
                .map(|position| earlier[position])
                .filter(|known| is_live && known.inode == entry.inode);
            *entry = known.unwrap_or(*entry);
            if entry.is_kernel_thread {
                continue;
            }
            let is_holder = holders.contains_key(&entry.pid);
            let mut must_relist = known.is_none();
            if is_live && interval.is_some() {
                must_relist |= entry.may_have_changed(reader, self.has_clocks, is_holder);
                must_relist |= entry.has_run_since_listing
                    && has_turn(entry.pid, turns_from, self.turns_taken);
            }
            if must_relist {
                entry.has_run_since_listing = false;
                entry.is_denied = false;
                entry.is_picked = false;
            }
            if must_relist || is_holder {
                visits.push(Visit {
                    pid: entry.pid,
                    must_relist,
                });
            }
        }
        visits
    }

    /// Keeps what the scan found out about processes that the next refresh may skip.
    pub fn remember(&mut self, denied: &[Pid], picked: &[Pid]) {
        self.mark(denied, |entry| entry.is_denied = true);
        self.mark(picked, |entry| entry.is_picked = true);
    }

    pub fn lists(&self, pid: Pid) -> bool {
        position_of(&self.entries, pid).is_some()
    }

    /// Without the kernel's threads.
    pub fn pids(&self) -> Vec<Pid> {
        let processes = self.entries.iter().filter(|entry| !entry.is_kernel_thread);
        processes.map(|entry| entry.pid).collect()
    }

    pub fn has_more_than_init(&self) -> bool {
        self.entries.len() > 1
    }

    pub fn denied_count(&self) -> usize {
        self.entries.iter().filter(|entry| entry.is_denied).count()
    }

    pub fn picked(&self) -> Vec<Pid> {
        self.entries
            .iter()
            .filter(|entry| entry.is_picked)
            .map(|entry| entry.pid)
            .collect()
    }

    fn mark(&mut self, pids: &[Pid], set: fn(&mut Entry)) {
        for &pid in pids {
            if let Some(position) = position_of(&self.entries, pid) {
                set(&mut self.entries[position]);
            }
        }
    }

    /// They have no descriptors, and on a large machine they are most of the process table.
    fn mark_kernel_threads(&mut self, reader: &mut Reader) {
        const KTHREADD: Pid = 2;
        if !shows_kernel_threads(reader) {
            return;
        }
        let children = reader.head("proc/2/task/2", "children").unwrap_or_default();
        // The last word of a list that was cut off is only part of a number.
        let whole_length = children.iter().rposition(|&byte| byte == b' ').unwrap_or(0);
        let pids = Vec::from_iter(
            words(&children[..whole_length])
                .filter_map(number)
                .chain([KTHREADD]),
        );
        self.mark(&pids, |entry| entry.is_kernel_thread = true);
    }
}

impl Entry {
    /// Whether its descriptors must be listed again now. Also notes whether it has run.
    fn may_have_changed(&mut self, reader: &mut Reader, has_clocks: bool, is_holder: bool) -> bool {
        let cpu_ns = if has_clocks {
            process_cpu_ns(self.pid)
        } else {
            None
        };
        if cpu_ns.is_some() && cpu_ns == self.cpu_ns {
            return false;
        }
        let before = self.descriptors;
        self.cpu_ns = cpu_ns;
        self.descriptors = count_descriptors(reader, self.pid);
        self.has_run_since_listing = true;
        // A holder's figures must not be read from a descriptor that is now something else.
        is_holder || self.descriptors.is_none() || self.descriptors != before
    }
}

fn position_of(entries: &[Entry], pid: Pid) -> Option<usize> {
    entries.binary_search_by_key(&pid, |entry| entry.pid).ok()
}

/// In ascending order.
pub fn list_pids(reader: &mut Reader) -> Vec<Pid> {
    list_processes(reader, 0)
        .iter()
        .map(|entry| entry.pid)
        .collect()
}

fn list_processes(reader: &mut Reader, expected: usize) -> Vec<Entry> {
    let mut entries = Vec::with_capacity(expected + 64);
    let _ = reader.entries("proc", "", &mut |name, inode| {
        if let Some(pid) = number(name.to_bytes()) {
            entries.push(Entry {
                pid,
                inode,
                ..Entry::default()
            });
        }
    });
    entries.sort_by_key(|entry| entry.pid);
    entries
}

/// `None` before Linux 6.2, where the folder's size is always 0.
fn count_descriptors(reader: &mut Reader, pid: Pid) -> Option<u32> {
    let size = reader.stat(&ProcessFolder::new(pid), "fd").ok()?.st_size;
    u32::try_from(size).ok().filter(|&count| count > 0)
}

/// Whether a process's turn falls between two times. A hash of the PID spreads the turns evenly, so
/// that every refresh does an equal share of the work.
fn has_turn(pid: Pid, from: Duration, to: Duration) -> bool {
    let share = f64::from(pid.wrapping_mul(0x9e37_79b9)) / f64::from(u32::MAX);
    let offset = TURN.mul_f64(share);
    let turns_by = |time: Duration| (time + offset).as_millis() / TURN.as_millis();
    turns_by(from) != turns_by(to)
}
