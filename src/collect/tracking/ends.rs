//! How followed processes have ended: by which signal, and whether memory had run out.
//!
//! A process takes its cgroup's name and its view of `/dev/shm` with it. So both are looked at
//! while it lives, once for each cgroup.

use super::Followed;
use super::followed::Interest;
use crate::kernel::{memory_limits, scheduling};
use crate::os::lanes::Lanes;
use crate::os::reader::{ProcessFolder, Reader, Space};
use crate::text::clean_name;
use crate::units::{Bytes, Pid};
use rustix::process::Signal;
use std::sync::Arc;
use std::time::{Duration, Instant};

const READ_EVERY: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_millis(300);
/// A victim of the OOM killer may take this long to give back its memory and end.
const TIME_TO_DIE: Duration = Duration::from_secs(30);

/// A process that a signal has ended, or the OOM killer probably has.
pub struct Killed {
    pub pid: Pid,
    pub title: String,
    /// `None` where the kernel does not tell how it ended.
    pub signal: Option<i32>,
    pub has_held_gpu: bool,
    /// It is the command or a named process, or descends from one.
    pub is_asked_for: bool,
    /// At the last sample in which it ran.
    pub rss: Bytes,
    /// Set if the OOM killer has struck in its cgroup, and no other process accounts for that.
    pub oom: Option<OutOfMemory>,
    /// Its `/dev/shm`, at the fuller of the last two readings.
    pub shared_memory: Option<Space>,
}

/// The lowest limit of a cgroup or its ancestors, if there is any.
#[derive(Clone, Default)]
pub struct OutOfMemory {
    pub limit: Option<Bytes>,
    pub folder: String,
}

/// What is known of one cgroup.
struct Group {
    /// The `cgroup` file of its members.
    file: Arc<[u8]>,
    reading: Reading,
    earlier_shared_memory: Option<Space>,
    /// When each kill was noticed that no process has accounted for yet.
    kills: Vec<Instant>,
}

#[derive(Clone, Default)]
struct Reading {
    /// By the cgroup's own count, which goes when the cgroup does, and by the machine's.
    oom_kills: Option<u64>,
    oom_kills_of_machine: Option<u64>,
    memory: OutOfMemory,
    shared_memory: Option<Space>,
}

/// Remembers the cgroups of the followed processes.
#[derive(Default)]
pub struct Ends {
    groups: Vec<Group>,
    read_at: Option<Instant>,
}

impl Ends {
    /// Those that have been killed since the last call.
    pub fn find(&mut self, lanes: &Lanes, followed: &mut [Followed]) -> Vec<Killed> {
        let mut suspects = Vec::new();
        for (position, process) in followed.iter_mut().enumerate() {
            if let Some(status) = process.take_end()
                && status.is_none_or(|status| signal_in(status).is_some())
            {
                suspects.push((position, status.and_then(signal_in)));
            }
        }
        let has_new_group = followed.iter().any(|process| {
            process.has_new_info && is_watched(process) && self.group_of(process).is_none()
        });
        if has_new_group
            || !suspects.is_empty()
            || self.read_at.is_none_or(|at| at.elapsed() >= READ_EVERY)
        {
            self.read(lanes, followed);
        }
        let mut killed = Vec::new();
        // The OOM killer takes the largest, so that is the first to account for a kill.
        while let Some(next) = (0..suspects.len()).max_by_key(|&next| {
            (
                suspects[next].1.is_some(),
                followed[suspects[next].0].last_rss,
            )
        }) {
            let (position, signal) = suspects.swap_remove(next);
            killed.extend(self.explain(&followed[position], signal));
        }
        killed
    }

    fn group_of(&self, process: &Followed) -> Option<usize> {
        self.groups
            .iter()
            .position(|group| Some(&group.file) == process.cgroup_file.as_ref())
    }

    fn explain(&mut self, process: &Followed, signal: Option<i32>) -> Option<Killed> {
        let mut group = self
            .group_of(process)
            .map(|position| &mut self.groups[position]);
        let may_be_victim = signal.is_none_or(|signal| signal == Signal::KILL.as_raw());
        let oom = group
            .as_mut()
            .filter(|_| may_be_victim)
            .and_then(|group| group.kills.pop().map(|_| group.reading.memory.clone()));
        let readings = group
            .into_iter()
            .flat_map(|group| [group.reading.shared_memory, group.earlier_shared_memory]);
        (signal.is_some() || oom.is_some()).then(|| Killed {
            pid: process.pid,
            title: process
                .info
                .as_ref()
                .map_or("?".into(), |info| info.title()),
            signal,
            has_held_gpu: process.has_held_gpu,
            is_asked_for: process.interest == Interest::Asked,
            rss: process.last_rss,
            oom,
            shared_memory: readings.flatten().min_by_key(|space| space.free),
        })
    }

    fn read(&mut self, lanes: &Lanes, followed: &[Followed]) {
        self.read_at = Some(Instant::now());
        // Each cgroup with a member through which its `/dev/shm` can be seen, if one still runs.
        let mut wanted: Vec<(Arc<[u8]>, Option<Pid>)> = Vec::new();
        for process in followed.iter().filter(|process| is_watched(process)) {
            let running = (!process.is_gone && !process.stat.is_killed).then_some(process.pid);
            match wanted
                .iter_mut()
                .find(|(file, _)| Some(file) == process.cgroup_file.as_ref())
            {
                Some((_, member)) => *member = running.or(*member),
                None => wanted.extend(process.cgroup_file.clone().map(|file| (file, running))),
            }
        }
        if wanted.is_empty() {
            return self.groups.clear();
        }
        let read = move |reader: &mut Reader| {
            Vec::from_iter(
                wanted
                    .iter()
                    .map(|(file, member)| (file.clone(), read_group(reader, file, *member))),
            )
        };
        let Some(readings) = lanes.run(Instant::now() + TIMEOUT, &mut Vec::new(), read) else {
            return;
        };
        let mut earlier = std::mem::take(&mut self.groups);
        for (file, reading) in readings {
            self.groups
                .push(match earlier.iter().position(|group| group.file == file) {
                    Some(position) => earlier.swap_remove(position).renewed(reading),
                    None => Group {
                        file,
                        reading,
                        earlier_shared_memory: None,
                        kills: Vec::new(),
                    },
                });
        }
    }
}

impl Group {
    fn renewed(mut self, mut reading: Reading) -> Group {
        const MAX_KILLS: u64 = 1024;
        let before = self.reading;
        let risen =
            |count: fn(&Reading) -> Option<u64>| count(&reading)?.checked_sub(count(&before)?);
        let kills =
            risen(|reading| reading.oom_kills).or(risen(|reading| reading.oom_kills_of_machine));
        self.kills.retain(|noticed| noticed.elapsed() < TIME_TO_DIE);
        self.kills
            .extend((0..kills.unwrap_or(0).min(MAX_KILLS)).map(|_| Instant::now()));
        if reading.oom_kills.is_none() {
            reading.memory = before.memory;
        }
        Group {
            earlier_shared_memory: before.shared_memory,
            reading,
            ..self
        }
    }
}

fn is_watched(process: &Followed) -> bool {
    process.interest > Interest::Bystander && !process.is_adopter && process.cgroup_file.is_some()
}

/// `status` is as `wait` gives it.
fn signal_in(status: i32) -> Option<i32> {
    Some(status & 0x7f).filter(|&signal| signal != 0)
}

fn read_group(reader: &mut Reader, cgroup_file: &[u8], member: Option<Pid>) -> Reading {
    let folders = scheduling::cgroup_folders(cgroup_file, "memory");
    let mut first_of = |folder: &str, names: &[&str], parse: fn(&[u8]) -> Option<u64>| {
        names
            .iter()
            .find_map(|name| parse(reader.head(folder, name).ok()?))
    };
    let mut reading = Reading {
        // In version 2, a cgroup without the controller is counted with its parent.
        oom_kills: folders.iter().find_map(|folder| {
            first_of(
                folder,
                &["memory.events", "memory.oom_control"],
                memory_limits::oom_kills,
            )
        }),
        oom_kills_of_machine: first_of("proc", &["vmstat"], memory_limits::oom_kills),
        ..Reading::default()
    };
    for folder in &folders {
        let limit = first_of(
            folder,
            &["memory.max", "memory.limit_in_bytes"],
            memory_limits::limit,
        )
        .map(Bytes);
        if limit.is_some()
            && reading
                .memory
                .limit
                .is_none_or(|lowest| limit < Some(lowest))
        {
            reading.memory = OutOfMemory {
                limit,
                folder: clean_name(folder),
            };
        }
    }
    reading.shared_memory =
        member.and_then(|pid| reader.space(&ProcessFolder::new(pid), "root/dev/shm").ok());
    reading
}
