//! Follows processes many times a second: who is new, who has left, and their raw counters.
//!
//! A sample costs one clock reading for a process that has not run, and two reads of open files for
//! one that has. The process table is listed only after the kernel has handed out a PID.

mod ends;
mod followed;

pub use ends::Killed;
pub use followed::{Followed, Interest};

use super::names::Names;
use super::polling::{self, ProcessFiles, Question};
use super::{host, process_table, processes};
use crate::kernel::process::Stat;
use crate::os::lanes::Lanes;
use crate::os::polled::{Keep, Polled};
use crate::os::process_handle::ExitHandle;
use crate::os::reader::{ReadError, Reader, ran_out_of_descriptors};
use crate::os::root::Root;
use crate::os::{self, clock};
use crate::snapshot::process::ProcessInfo;
use crate::text::clean_name;
use crate::units::{Bytes, Pid, ProcessId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Three files and a pidfd.
const DESCRIPTORS_EACH: usize = 4;
const MAX_KEPT_OPEN: usize = 256;
const LIST_EVERY: Duration = Duration::from_secs(1);
/// Swapping and reparenting change a process that does not run, so it is read at every fifth
/// listing.
const REREAD_LISTINGS: u64 = 5;
const TIME_FOR_NAMES: Duration = Duration::from_millis(300);
/// A bystander this large is worth showing even if it never runs.
const LARGE: Bytes = Bytes::mib(100);
const INIT: Pid = 1;
const KTHREADD: Pid = 2;

/// The holders of GPUs, which are followed whatever the user asked for.
pub type GpuHolders = BTreeMap<Pid, Interest>;

/// What the user asked to have followed.
#[derive(Clone, Default)]
pub struct Targets {
    pub pids: Vec<Pid>,
    /// The front, whose children are the command and its orphans.
    pub children_of: Option<Pid>,
    pub everyone: bool,
}

/// Keeps the set of followed processes up to date.
pub struct Tracker {
    /// Oldest first, so parents come before their children.
    pub followed: Vec<Followed>,
    pub lanes: Lanes,
    /// Only for the list of processes, which takes none of their locks.
    reader: Reader,
    /// Some process could not be read for lack of descriptors.
    pub ran_out_of_descriptors: bool,
    /// So many of the oldest processes keep their files open.
    kept_open: usize,
    /// Its PIDs are those that have not been read yet.
    targets: Targets,
    names: Arc<Names>,
    has_clocks: bool,
    loadavg: Polled,
    newest_pid: Option<Pid>,
    listed: Vec<Pid>,
    /// Those that are listed, and did not answer when they were to be considered.
    postponed: Vec<UnreadProcess>,
    /// One of those has answered since, and its children may have been passed over as those of
    /// others.
    has_latecomer: bool,
    listed_at: Option<Instant>,
    listings: u64,
    holders: GpuHolders,
    has_seen_command: bool,
    ends: ends::Ends,
}

/// A process that is not followed yet.
struct NewProcess {
    pid: Pid,
    stat: Stat,
    is_newborn: bool,
}

/// A listed process whose `stat` has yet to be read.
struct UnreadProcess {
    pid: Pid,
    /// When a newborn was first listed. Later on, its counters no longer belong to one sample.
    born_at: Option<Instant>,
}

impl Tracker {
    pub fn new(lanes: &Lanes, root: Arc<Root>, targets: Targets) -> Tracker {
        let mut reader = Reader::unwatched(root.clone());
        Tracker {
            followed: Vec::new(),
            has_clocks: host::shows_own_pids(&mut reader),
            reader,
            ran_out_of_descriptors: false,
            kept_open: os::spare_descriptors(DESCRIPTORS_EACH * MAX_KEPT_OPEN) / DESCRIPTORS_EACH,
            targets,
            lanes: lanes.shared_with(root, polling::TIMEOUT),
            names: Arc::default(),
            loadavg: Polled::default(),
            newest_pid: None,
            listed: Vec::new(),
            postponed: Vec::new(),
            has_latecomer: false,
            listed_at: None,
            listings: 0,
            holders: GpuHolders::new(),
            has_seen_command: false,
            ends: Default::default(),
        }
    }

    /// Reads all counters, and finds the processes that are new.
    pub fn sample(&mut self, holders: &GpuHolders) {
        self.followed.retain(|process| !process.is_gone);
        let is_listing_due = self.listed_at.is_none_or(|at| at.elapsed() >= LIST_EVERY);
        self.listings += u64::from(is_listing_due);
        let newest_pid = self.refresh(is_listing_due);
        if is_listing_due
            || newest_pid.is_none()
            || newest_pid != self.newest_pid
            || *holders != self.holders
            || self.has_latecomer
        {
            self.newest_pid = newest_pid;
            self.discover(holders);
        }
        if is_listing_due {
            self.listed_at = Some(Instant::now());
        }
    }

    /// Whether a process that the user named is there, but has never answered.
    pub fn awaits_named_process(&self) -> bool {
        !self.targets.pids.is_empty()
    }

    fn cpu_clock(&self, pid: Pid) -> Option<u64> {
        if self.has_clocks {
            clock::process_cpu_ns(pid)
        } else {
            None
        }
    }

    fn keep_at(&self, position: usize) -> Keep {
        if position < self.kept_open {
            Keep::Open
        } else {
            Keep::Closed
        }
    }

    /// Returns the PID that the kernel handed out last.
    fn refresh(&mut self, is_listing_due: bool) -> Option<Pid> {
        let mut due = Vec::new();
        let mut questions = Vec::new();
        for position in 0..self.followed.len() {
            let cpu_ns = self.cpu_clock(self.followed[position].pid);
            let keep = self.keep_at(position);
            let process = &mut self.followed[position];
            process.has_new_info = false;
            process.missed_peak = None;
            let has_turn = is_listing_due
                && (u64::from(process.pid) + self.listings).is_multiple_of(REREAD_LISTINGS);
            let has_slept = cpu_ns == Some(process.cpu_ns) && process.stat.state == 'S';
            if has_turn || !has_slept || process.is_unread {
                due.push((position, cpu_ns));
                questions.push(process.question(keep));
            }
        }
        let answers = polling::ask(&self.lanes, questions, Some(self.loadavg.clone()));
        self.loadavg = answers.loadavg;
        let mut ran_out = false;
        for ((position, cpu_ns), answer) in due.into_iter().zip(answers.processes) {
            let process = &mut self.followed[position];
            let error = process.update(answer, cpu_ns).err();
            process.is_gone = error == Some(ReadError::Missing);
            process.is_unread = error.is_some() && !process.is_gone;
            ran_out |= error == Some(ReadError::OutOfDescriptors);
        }
        if ran_out {
            self.release_files();
        }
        answers.newest_pid
    }

    /// Frees descriptors, and makes the next sample try again.
    fn release_files(&mut self) {
        self.ran_out_of_descriptors = true;
        self.kept_open = 0;
        self.newest_pid = None;
        for process in &mut self.followed {
            process.files.close();
            process.exit_handle = None;
        }
    }

    /// A process that could not be read is tried again at the next listing, unless it has left.
    fn postpone(&mut self, process: UnreadProcess, error: ReadError) {
        if error == ReadError::OutOfDescriptors {
            self.release_files();
        }
        if error != ReadError::Missing {
            self.postponed.push(process);
        }
    }

    fn discover(&mut self, holders: &GpuHolders) {
        let listed = process_table::list_pids(&mut self.reader);
        if ran_out_of_descriptors(&self.reader.take_problems()) {
            return self.release_files();
        }
        // A new job's children may have been passed over as those of others.
        let has_new_holder = holders
            .iter()
            .any(|(pid, interest)| self.holders.get(pid) != Some(interest));
        self.holders.clone_from(holders);
        let earlier = std::mem::replace(&mut self.listed, listed);
        let gone = Vec::from_iter(
            self.followed
                .iter()
                .filter(|process| process.is_gone)
                .map(Followed::id),
        );
        // The PID of one that has just gone may be another's already.
        let is_new =
            |pid: Pid| earlier.binary_search(&pid).is_err() || gone.iter().any(|id| id.pid == pid);
        let considers_all = std::mem::take(&mut self.has_latecomer) || has_new_holder;
        let postponed = std::mem::take(&mut self.postponed);
        let now = Instant::now();
        let mut unread = Vec::new();
        for &pid in &self.listed {
            let born_at = match postponed.iter().find(|process| process.pid == pid) {
                Some(process) => process.born_at.filter(|&at| now - at < LIST_EVERY),
                None if is_new(pid) => self.listed_at.map(|_| now),
                None if considers_all => None,
                None => continue,
            };
            unread.push(UnreadProcess { pid, born_at });
        }
        if !unread.is_empty() {
            let known = self.followed.len();
            self.follow_unread(unread, &gone);
            let was_postponed = |new: &Followed| postponed.iter().any(|old| old.pid == new.pid);
            self.has_latecomer = self.followed[known..].iter().any(was_postponed);
        }
        let is_postponed = |pid: &Pid| self.postponed.iter().any(|process| process.pid == *pid);
        self.targets.pids.retain(is_postponed);
    }

    /// Follows those that there is a reason to follow.
    fn follow_unread(&mut self, mut unread: Vec<UnreadProcess>, gone: &[ProcessId]) {
        let mut interests = self.raise_interests();
        unread.retain(|process| !interests.contains_key(&process.pid));
        let mut candidates = self.read_stats(unread);
        candidates.retain(|candidate| {
            !gone.contains(&ProcessId {
                pid: candidate.pid,
                born: candidate.stat.start_ticks,
            })
        });
        // A child takes its interest from its parent, so parents go first.
        candidates.sort_by_key(|candidate| candidate.stat.start_ticks);
        let mut chosen = Vec::new();
        let mut questions = Vec::new();
        for candidate in candidates {
            let of_parent = interests.get(&candidate.stat.parent).copied();
            if let Some(process) = self.consider(&candidate, of_parent) {
                interests.insert(process.pid, process.interest);
                questions.push(process.question(self.keep_at(self.followed.len() + chosen.len())));
                chosen.push(process);
            }
        }
        let answers = polling::ask(&self.lanes, questions, None);
        for (mut process, answer) in chosen.into_iter().zip(answers.processes) {
            let pid = process.pid;
            if let Err(error) = process.update(answer, self.cpu_clock(pid)) {
                let born_at = process.is_newborn.then(Instant::now);
                self.postpone(UnreadProcess { pid, born_at }, error);
                continue;
            }
            // Should it end before it is identified, it was most likely in its parent's
            // cgroup.
            let parent = self
                .followed
                .iter()
                .rfind(|parent| parent.pid == process.stat.parent);
            process.cgroup_file = parent.and_then(|parent| parent.cgroup_file.clone());
            process.wants_info = process.is_newborn
                || process.interest > Interest::Bystander
                || process.rss() >= LARGE;
            self.followed.push(process);
        }
    }

    /// Updates those that have become holders, and returns the interest of all that are followed.
    fn raise_interests(&mut self) -> BTreeMap<Pid, Interest> {
        let mut interests = BTreeMap::new();
        for process in self.followed.iter_mut().filter(|process| !process.is_gone) {
            if let Some(&as_holder) = self.holders.get(&process.pid) {
                // It is read again as it becomes of interest, because it may have changed its
                // cgroup.
                process.wants_info |= process.interest == Interest::Bystander;
                process.interest = process.interest.max(as_holder);
            }
            process.wants_info |= process.info.is_none() && process.interest > Interest::Bystander;
            interests.insert(process.pid, process.interest);
        }
        interests
    }

    fn read_stats(&mut self, unread: Vec<UnreadProcess>) -> Vec<NewProcess> {
        let questions = unread.iter().map(|process| Question {
            pid: process.pid,
            files: ProcessFiles::default(),
            keep: Keep::Closed,
            with_all_counters: false,
        });
        let answers = polling::ask(&self.lanes, questions.collect(), None);
        let mut candidates = Vec::new();
        for (process, answer) in unread.into_iter().zip(answers.processes) {
            match answer {
                Ok(counters) => candidates.push(NewProcess {
                    pid: process.pid,
                    stat: counters.stat,
                    is_newborn: process.born_at.is_some(),
                }),
                Err(error) => self.postpone(process, error),
            }
        }
        candidates
    }

    /// Returns the process with the strongest reason to follow it, if there is any.
    fn consider(
        &mut self,
        candidate: &NewProcess,
        of_parent: Option<Interest>,
    ) -> Option<Followed> {
        let NewProcess {
            pid,
            stat,
            is_newborn,
        } = *candidate;
        let worker = std::process::id();
        let is_kernel_thread = stat.resident_pages == 0
            && (pid == KTHREADD || stat.parent == KTHREADD)
            && !stat.has_ended();
        let is_our_helper = self.has_clocks && stat.parent == worker;
        let is_front = Some(pid) == self.targets.children_of;
        let is_child_of_front = Some(stat.parent) == self.targets.children_of && pid != worker;
        let is_named = self.targets.pids.contains(&pid);
        let reasons = [
            (is_child_of_front || is_named).then_some(Interest::Asked),
            of_parent.filter(|&interest| interest >= Interest::Job),
            self.holders.get(&pid).copied(),
            is_front.then_some(Interest::Holder),
            (self.targets.everyone && !is_kernel_thread && !is_our_helper)
                .then_some(Interest::Bystander),
        ];
        let interest = reasons.into_iter().flatten().max()?;

        let mut process = Followed::new(pid, stat, interest);
        process.is_newborn = is_newborn;
        process.is_adopter = is_front;
        process.is_root = if is_child_of_front {
            // The front's first child is the command; later ones are orphans that it adopted.
            !std::mem::replace(&mut self.has_seen_command, true)
        } else {
            is_named || !is_newborn && of_parent.is_none()
        };
        Some(process)
    }

    /// A launcher may never run, yet it is what ties a job together. Parents come first in the
    /// list, so one pass from its end reaches them all.
    fn include_ancestors(&mut self) {
        let mut parents = BTreeSet::new();
        for process in self.followed.iter_mut().rev() {
            process.wants_info |= process.info.is_none() && parents.contains(&process.pid);
            if process.wants_info && process.stat.parent != INIT {
                parents.insert(process.stat.parent);
            }
        }
    }

    /// Those that have been killed since the last call. Call it after [`Tracker::identify`].
    pub fn killed(&mut self) -> Vec<Killed> {
        for (position, process) in self.followed.iter_mut().enumerate() {
            process.has_held_gpu |= self.holders.contains_key(&process.pid);
            let is_worth_it = process.interest > Interest::Bystander
                && self.has_clocks
                && position < self.kept_open;
            // It has just been read, so its PID is still its own.
            if is_worth_it && process.has_new_info && process.exit_handle.is_none() {
                process.exit_handle = ExitHandle::open(process.pid);
            }
        }
        self.ends.find(&self.lanes, &mut self.followed)
    }

    /// Learns who the new and the renamed processes are.
    pub fn identify(&mut self) {
        self.include_ancestors();
        let wanting = self.followed.iter().filter(|process| process.wants_info);
        let pids = Vec::from_iter(wanting.map(|process| process.pid));
        if pids.is_empty() {
            return;
        }
        let names = self.names.clone();
        let read = move |reader: &mut Reader| processes::read_all(reader, &pids, &names);
        let mut identified = self
            .lanes
            .run(Instant::now() + TIME_FOR_NAMES, &mut Vec::new(), read)
            .unwrap_or_default();
        self.names = Arc::new(identified.names);
        for process in self
            .followed
            .iter_mut()
            .filter(|process| process.wants_info)
        {
            let info = match identified.processes.remove(&process.pid) {
                Some(read) if read.stat.is_some() => {
                    // In version 1, a process that is ending is listed in the root.
                    if read.stat.is_some_and(|stat| !stat.is_killed) {
                        process.cgroup_file = Some(read.cgroup_file);
                    }
                    read.info
                }
                // It has left or does not answer, so the name in its `stat` has to do.
                _ => ProcessInfo {
                    name: clean_name(&process.files.comm),
                    script: None,
                    ..process.info.as_deref().cloned().unwrap_or_default()
                },
            };
            process.info = Some(Box::new(info));
            process.wants_info = false;
            process.has_new_info = true;
        }
    }
}
