//! What the processes of a job are doing at one moment: their counters, what the kernel says that
//! they wait for, and their Python stacks.

mod channels;
pub mod jobs;
mod stacks;
pub mod waits;

use super::host_load;
use super::threads::{self, read_stat};
use crate::kernel::process::{self, Stat};
use crate::kernel::python::PythonStack;
use crate::kernel::scheduling::{self, Schedstat};
use crate::os::clock;
use crate::os::reader::{LockGroup, ProcessFolder, Reader};
use crate::text::bytes::{field, number};
use crate::text::clean_name;
use crate::units::Pid;
use jobs::{Job, Member, Role};
pub use stacks::{Interpreters, NoStack};
use std::collections::BTreeMap;
use waits::{Wait, WaitKind};

/// Of a process with more threads, the first so many are read, and it is never called stuck.
const MAX_THREADS: usize = 1024;
/// Processes hang one by one, so one group would give up on all too soon. This many still bound the
/// number of stuck threads.
const LOCK_GROUPS: Pid = 32;

/// How much is read. Each depth includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    /// The counters of each process, and the wait of its main thread.
    Counters,
    /// The limits on the job's CPUs.
    Limits,
    /// The stack of each rank's main thread.
    MainStacks,
    /// All threads and their stacks, and who is at the other end of a pipe.
    Everything,
}

/// One look at all processes of a job.
#[derive(Clone, Default)]
pub struct JobLook {
    /// A process that has ended, or does not answer, is missing.
    pub processes: BTreeMap<Pid, ProcessLook>,
    pub cpus: Option<CpuLimits>,
}

/// One look at one process.
#[derive(Clone)]
pub struct ProcessLook {
    /// Of all its threads, and of the children that it has waited for.
    pub cpu_seconds: f64,
    pub faults: u64,
    /// Read and written, by any call that counts.
    pub io_bytes: Option<u64>,
    pub main: ThreadLook,
    /// `None` unless all of them were read.
    pub other_threads: Option<Vec<ThreadLook>>,
    /// Why the main thread has no stack, if one was looked for.
    pub no_stack: Option<NoStack>,
}

/// One look at one thread.
#[derive(Clone)]
pub struct ThreadLook {
    pub id: Pid,
    /// Empty for the main thread.
    pub name: String,
    pub schedule: Option<Schedstat>,
    /// How often it has been put on a CPU.
    pub slices: Option<u64>,
    pub wait: Wait,
    pub stack: Option<PythonStack>,
    /// It runs, and has been seen at another instruction since `stack` was read.
    pub has_stepped: bool,
}

/// What bounds the CPU time of a job's ranks.
#[derive(Clone, Default)]
pub struct CpuLimits {
    pub host_cpus: Option<usize>,
    /// The CPUs that each rank may run on, such as `2-3`.
    pub allowed: BTreeMap<Pid, String>,
    /// Of the first rank's cgroup and its ancestors.
    pub quotas: Vec<Quota>,
}

/// A cgroup's limit on CPU time.
#[derive(Clone)]
pub struct Quota {
    pub folder: String,
    pub cpus: f64,
    pub throttled_ns: Option<u64>,
}

pub fn look(reader: &mut Reader, job: &Job, depth: Depth, interpreters: &Interpreters) -> JobLook {
    let mut look = JobLook::default();
    for member in &job.members {
        let pid = member.id.pid;
        let process = in_group_of(reader, pid, |reader| {
            look_at_process(reader, member, depth, interpreters)
        });
        look.processes.extend(process.map(|process| (pid, process)));
    }
    if depth == Depth::Everything {
        channels::find_peers(reader, &mut look.processes);
    }
    if depth >= Depth::Limits {
        look.cpus = Some(cpu_limits(reader, job));
    }
    look
}

fn in_group_of<T>(reader: &mut Reader, pid: Pid, reads: impl FnOnce(&mut Reader) -> T) -> T {
    reader.in_group(
        LockGroup::of("progress", &(pid % LOCK_GROUPS).to_string()),
        reads,
    )
}

fn look_at_process(
    reader: &mut Reader,
    member: &Member,
    depth: Depth,
    interpreters: &Interpreters,
) -> Option<ProcessLook> {
    let pid = member.id.pid;
    let folder = ProcessFolder::new(pid);
    let stat = read_stat(reader, &folder)
        .filter(|stat| stat.start_ticks == member.id.born && !stat.has_ended())?;
    let io = reader.bytes(&folder, "io").ok().and_then(process::io);
    let mut look = ProcessLook {
        cpu_seconds: stat.cpu_ticks.saturating_add(stat.reaped_ticks) as f64
            / clock::ticks_per_second(),
        faults: stat.faults,
        io_bytes: io.map(|io| io.read.saturating_add(io.written)),
        main: look_at_thread(reader, pid, pid, &folder, stat),
        other_threads: None,
        no_stack: None,
    };
    if stat.threads <= 1 {
        look.other_threads = Some(Vec::new());
    } else if depth == Depth::Everything && stat.threads as usize <= MAX_THREADS {
        look.other_threads = other_threads(reader, pid);
    }
    if depth == Depth::Everything || (depth == Depth::MainStacks && member.role == Role::Rank) {
        look.no_stack = interpreters.add_stacks(reader, member, &mut look).err();
    }
    Some(look)
}

fn other_threads(reader: &mut Reader, pid: Pid) -> Option<Vec<ThreadLook>> {
    let names = reader.list(&ProcessFolder::new(pid), "task");
    let mut looks = Vec::new();
    for id in names
        .iter()
        .filter_map(|name| name.parse().ok())
        .filter(|&id| id != pid)
    {
        let folder = threads::folder(pid, id);
        let Some(file) = reader.bytes(&folder, "stat").ok().and_then(process::stat) else {
            continue;
        };
        let (name, stat) = (clean_name(file.comm), file.stat);
        looks.push(ThreadLook {
            name,
            ..look_at_thread(reader, pid, id, &folder, stat)
        });
    }
    (!names.is_empty()).then_some(looks)
}

fn look_at_thread(reader: &mut Reader, pid: Pid, id: Pid, folder: &str, stat: Stat) -> ThreadLook {
    let schedule = reader
        .bytes(folder, "schedstat")
        .ok()
        .and_then(scheduling::schedstat);
    let switches = |reader: &mut Reader| {
        let status = reader.head(folder, "status").ok()?;
        let count = |key| number::<u64>(field(status, key, b':')?);
        count("voluntary_ctxt_switches")?.checked_add(count("nonvoluntary_ctxt_switches")?)
    };
    ThreadLook {
        id,
        name: String::new(),
        schedule,
        slices: schedule
            .map(|schedule| schedule.slices)
            .or_else(|| switches(reader)),
        wait: waits::read(reader, pid, folder, stat.state),
        stack: None,
        has_stepped: false,
    }
}

/// Whether the process does nothing at present but wait for a child to end.
fn waits_for_child(reader: &mut Reader, pid: Pid, stat: Stat) -> bool {
    matches!(
        waits::read(reader, pid, &ProcessFolder::new(pid), stat.state).kind,
        WaitKind::Child | WaitKind::Signal
    )
}

fn cpu_limits(reader: &mut Reader, job: &Job) -> CpuLimits {
    let mut limits = CpuLimits {
        host_cpus: host_load::cores(reader),
        ..CpuLimits::default()
    };
    for rank in job.ranks() {
        let status = reader
            .head(&ProcessFolder::new(rank.id.pid), "status")
            .unwrap_or_default();
        let list = field(status, "Cpus_allowed_list", b':');
        limits
            .allowed
            .extend(list.map(|list| (rank.id.pid, clean_name(list))));
    }
    let Some(first) = job.ranks().next() else {
        return limits;
    };
    let cgroups = reader
        .bytes(&ProcessFolder::new(first.id.pid), "cgroup")
        .unwrap_or_default();
    for folder in scheduling::cgroup_folders(cgroups, "cpu") {
        // Version 1 has the two numbers of `cpu.max` in two files.
        let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
        let text = files
            .map(|name| reader.bytes(&folder, name).unwrap_or_default().to_vec())
            .join(&b' ');
        if let Some(cpus) = scheduling::quota_cpus(&text) {
            let throttled_ns = reader
                .bytes(&folder, "cpu.stat")
                .ok()
                .and_then(scheduling::throttled_ns);
            limits.quotas.push(Quota {
                folder: clean_name(folder),
                cpus,
                throttled_ns,
            });
        }
    }
    limits
}
