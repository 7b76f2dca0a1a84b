//! Who a process is: its name, user and cgroup. Read only for the few processes that matter.

use super::names::{Names, Unnamed};
use super::sample::ProcessSample;
use super::threads::{self, memory_lock};
use crate::kernel::process::{self, Stat};
use crate::kernel::{cgroup, cmdline, daemons, environ};
use crate::os::reader::{ProcessFolder, ReadError, Reader};
use crate::snapshot::owner::{APPTAINER, Container, Owner};
use crate::snapshot::process::ProcessInfo;
use crate::text::{base_name, clean_name};
use crate::units::{Bytes, Pid};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

/// Holds the name of the image's file.
pub const APPTAINER_IMAGE: &str = "APPTAINER_NAME";

/// The processes that were read, and the names that were looked up for them.
#[derive(Default)]
pub struct Identified {
    /// A process that has left since it was listed is not among them.
    pub processes: BTreeMap<Pid, ProcessSample>,
    /// The names of their users and containers.
    pub names: Names,
}

pub fn read_all(reader: &mut Reader, pids: &[Pid], known: &Names) -> Identified {
    let mut processes = BTreeMap::new();
    for &pid in pids {
        if let Some(process) = read(reader, pid) {
            processes.insert(pid, process);
        }
    }
    let mut owners = Vec::from_iter(processes.iter_mut().map(|(&pid, process)| Unnamed {
        pid: Some(pid),
        owner: &mut process.info.owner,
    }));
    let names = known.apply(reader, &mut owners);
    Identified { processes, names }
}

pub fn with_cmdline<T>(reader: &mut Reader, pid: Pid, look: impl FnOnce(&[u8]) -> T) -> T {
    let folder = ProcessFolder::new(pid);
    reader.in_group(memory_lock(), |reader| {
        look(reader.head(&folder, "cmdline").unwrap_or_default())
    })
}

fn read(reader: &mut Reader, pid: Pid) -> Option<ProcessSample> {
    let own_folder = ProcessFolder::new(pid);
    let mut comm = b"?".to_vec();
    let mut stat = reader.value(&own_folder, "stat", |bytes| {
        let file = process::stat(bytes)?;
        comm = file.comm.to_vec();
        Some(file.stat)
    });
    let read_at = Some(Instant::now());
    if stat.is_none() && reader.stat(&own_folder, "").err() == Some(ReadError::Missing) {
        return None;
    }
    if let Ok(name) = reader.bytes(&own_folder, "comm").map(<[u8]>::trim_ascii)
        && !name.is_empty()
    {
        comm = name.to_vec();
    }
    let mut thread = None;
    if let Some(stat) = &mut stat
        && let Some(survivor) = threads::survivor(reader, pid, *stat)
    {
        stat.state = survivor.stat.state;
        stat.is_killed = survivor.stat.is_killed;
        thread = Some(survivor.thread);
    }
    let process = threads::in_folder(pid, thread, |folder| describe(reader, folder, &comm, stat));
    Some(ProcessSample { read_at, ..process })
}

fn describe(reader: &mut Reader, folder: &str, comm: &[u8], stat: Option<Stat>) -> ProcessSample {
    let mut info = ProcessInfo::default();
    let mut command_digest = 0;
    let mut serves_multiprocessing = false;
    let program = reader.in_group(memory_lock(), |reader| {
        let line = reader.head(folder, "cmdline").unwrap_or_default();
        command_digest = environ::digest(line);
        serves_multiprocessing = cmdline::serves_multiprocessing(line);
        info.name = cmdline::full_name(comm, line);
        info.script = cmdline::script(line).map(|script| clean_name(script.name));
        info.is_spawned = cmdline::is_spawned_by_multiprocessing(line);
        clean_name(cmdline::program(line))
    });
    let status = reader
        .head(folder, "status")
        .map(process::status)
        .unwrap_or_default();
    let resident_in_stat =
        stat.map(|stat| Bytes(stat.resident_pages.saturating_mul(crate::os::page_size())));
    info.rss = status.resident.or(resident_in_stat);
    info.namespace_pid = status.namespace_pid;
    let cgroup_file: Arc<[u8]> = reader.bytes(folder, "cgroup").unwrap_or_default().into();
    info.owner = Owner {
        uid: status.uid,
        user: None,
        cgroup: cgroup::parse(&cgroup_file),
    };
    let cgroup = &mut info.owner.cgroup;
    if cgroup.job.is_some() && cgroup.container.is_none() {
        cgroup.container = apptainer(reader, folder);
    }
    // Any program can call itself systemd, so the executable decides wherever it can be seen.
    let executable = reader.link(folder, "exe");
    let is_private = executable == Err(ReadError::Denied);
    let executable = executable.unwrap_or_else(|_| info.name.clone());
    let executable = executable.trim_end_matches(" (deleted)");
    info.is_system = matches!(base_name(executable), "systemd" | "systemd-logind");
    // Anyone can give a file a daemon's name, but not run it under one of the system's accounts.
    info.is_daemon = daemons::is_daemon(executable) && info.owner.is_system_account();
    if !info.serves_the_machine() {
        add_labels(
            reader,
            folder,
            &program,
            stat.map(|stat| stat.parent),
            &mut info,
        );
    }
    ProcessSample {
        info,
        program,
        cgroup_file,
        command_digest,
        serves_multiprocessing,
        is_private,
        stat,
        read_at: None,
    }
}

/// Within a job Apptainer makes no cgroup of its own, so only its variables show it.
fn apptainer(reader: &mut Reader, folder: &str) -> Option<Container> {
    let name = reader.in_group(memory_lock(), |reader| {
        let variables = reader.environment(folder).ok()?;
        let image = environ::variable(variables, APPTAINER_IMAGE)
            .or_else(|| environ::variable(variables, "SINGULARITY_NAME"))?;
        Some(clean_name(cmdline::base_name(image)))
    })?;
    (!name.is_empty()).then(|| Container {
        runtime: Some(APPTAINER),
        name: Some(name),
        ..Container::default()
    })
}

/// A fork server stands between a script and its children, and those may have children too.
const MAX_ANCESTORS: usize = 4;
const NOTEBOOK_KERNELS: [&str; 2] = ["ipykernel_launcher", "ipykernel"];

/// `program` is the first word of its command line.
fn add_labels(
    reader: &mut Reader,
    folder: &str,
    program: &str,
    parent: Option<Pid>,
    info: &mut ProcessInfo,
) {
    let working_folder = reader.link(folder, "cwd").unwrap_or_default();
    let name = base_name(working_folder.trim_end_matches(" (deleted)"));
    info.folder = (!name.is_empty()).then(|| clean_name(name));

    reader.in_group(memory_lock(), |reader| {
        let variables = reader.environment(folder).unwrap_or_default();
        info.rank = environ::rank(variables);
        if info.rank.is_some() {
            info.world = environ::world(variables);
        }
        // Every program that a notebook starts inherits its name, but a script has a better one.
        let script = info.script.as_deref();
        if script.is_none_or(|script| NOTEBOOK_KERNELS.contains(&script)) {
            info.task = environ::notebook(variables).map(clean_name);
        }
        if program.starts_with("ray::") && !info.name.starts_with("ray::") {
            info.task = Some(program.into());
        }
        if info.is_spawned && info.task.is_none() {
            info.task = parent
                .and_then(|parent| script_of_ancestor(reader, parent))
                .map(|script| format!("{script} child"));
        }
    });
}

fn script_of_ancestor(reader: &mut Reader, mut pid: Pid) -> Option<String> {
    for _ in 0..MAX_ANCESTORS {
        let folder = ProcessFolder::new(pid);
        let line = reader.head(&folder, "cmdline").ok()?;
        if !cmdline::is_spawned_by_multiprocessing(line) {
            return cmdline::script(line).map(|script| clean_name(script.name));
        }
        pid = threads::read_stat(reader, &folder)?.parent;
    }
    None
}
