//! A tar of what was read, which `--root` turns back into the same machine.

mod allocations;
pub mod note;
mod redaction;

use super::drivers::VENDORS;
use super::host::HOST_PID_NAMESPACE;
use super::nodes;
use super::processes::APPTAINER_IMAGE;
use super::sample::{ProcessSample, Sample};
use crate::kernel::{daemons, environ, process};
use crate::os::journal::{JournalEntry, Seen};
use crate::os::root::{KERNEL_LOG, Root};
use crate::snapshot::owner::APPTAINER;
use crate::units::Pid;
use crate::wire::tar::Archive;

/// `log` holds the kernel's lines about GPU faults, if the log could be read.
pub fn archive(root: &Root, sample: &Sample, note: String, log: Option<Vec<u8>>) -> Vec<u8> {
    let mut read = root
        .journal
        .as_ref()
        .map(|journal| journal.take())
        .unwrap_or_default();
    for vendor in VENDORS {
        vendor.mask_capture(&mut read);
    }
    let mut entries = Vec::from_iter(
        read.into_iter()
            .filter_map(|entry| redaction::redact(entry, sample)),
    );
    let mut add = |path: String, seen| entries.push(JournalEntry { path, seen });
    add(note::FILE.into(), Seen::File(note.into_bytes()));
    if let Some(log) = log {
        add(KERNEL_LOG.into(), Seen::File(log));
    }
    if sample.host.has_proc {
        let namespace = if sample.host.in_pid_namespace {
            "pid:[1]"
        } else {
            HOST_PID_NAMESPACE
        };
        add("proc/self/ns/pid".into(), Seen::Link(namespace.into()));
    }
    for (&pid, process) in &sample.processes {
        describe_process(pid, process, &mut add);
        describe_descriptors(pid, sample, &mut add);
        // A folder's name goes in only where the boxes would show it.
        let mut others = sample.processes.values();
        if let Some(folder) = &process.info.folder
            && others.any(|other| process.info.differs_only_in_folder(&other.info))
        {
            add(format!("proc/{pid}/cwd"), Seen::Link(folder.clone()));
        }
    }
    pack(entries, sample.time.unix_seconds as u64)
}

/// These files are written anew from what is shown of the process, so nothing else can be in them.
fn describe_process(pid: Pid, process: &ProcessSample, add: &mut dyn FnMut(String, Seen)) {
    let info = &process.info;
    let interpreter = process.program.split(' ').next().unwrap_or_default();
    let cmdline = match &info.script {
        Some(script) => format!("/{interpreter}\0./{script}\0"),
        None => format!("/{}\0", info.name),
    };
    add(
        format!("proc/{pid}/cmdline"),
        Seen::File(cmdline.into_bytes()),
    );
    let executable = if info.is_system {
        "systemd"
    } else if info.is_daemon {
        daemons::example()
    } else {
        "program"
    };
    add(format!("proc/{pid}/exe"), Seen::Link(executable.into()));
    let mut variables = String::new();
    if let Some(rank) = info.rank {
        variables += &format!("{}={rank}\0", environ::RANK);
    }
    if let Some(task) = &info.task {
        variables += &format!("{}={task}\0", environ::NOTEBOOK);
    }
    if let Some(container) = &info.owner.cgroup.container
        && container.runtime == Some(APPTAINER)
        && let Some(image) = &container.name
    {
        variables += &format!("{APPTAINER_IMAGE}={image}\0");
    }
    add(
        format!("proc/{pid}/environ"),
        Seen::File(variables.into_bytes()),
    );

    if let Some(stat) = process.stat {
        let flags = if stat.is_killed {
            process::PF_EXITING
        } else {
            0
        };
        let line = format!(
            "{pid} ({}) {} {} 0 0 0 0 {flags} 0 0 0 0 {} 0 0 0 0 0 0 0 {} 0 {}\n",
            info.name,
            stat.state,
            stat.parent,
            stat.cpu_ticks,
            stat.start_ticks,
            stat.resident_pages
        );
        add(format!("proc/{pid}/stat"), Seen::File(line.into_bytes()));
    }
}

/// Only those on GPUs.
fn describe_descriptors(pid: Pid, sample: &Sample, add: &mut dyn FnMut(String, Seen)) {
    let mut maps = String::new();
    for open in sample.holders.get(&pid).into_iter().flatten() {
        let device = open.target.gpu().and_then(|index| sample.device(index));
        let node = nodes::usual_path(open.target, device.map(|sample| &*sample.device));
        match open.descriptor {
            Some(number) => add(format!("proc/{pid}/fd/{number}"), Seen::Link(node)),
            None => maps += &format!("0-0 rw-s 0 0:0 0 {node}\n"),
        }
    }
    add(format!("proc/{pid}/maps"), Seen::File(maps.into_bytes()));
}

fn pack(mut entries: Vec<JournalEntry>, unix_seconds: u64) -> Vec<u8> {
    let mut folders = Vec::new();
    for JournalEntry { path, .. } in &entries {
        for (end, _) in path.match_indices('/') {
            folders.push(JournalEntry {
                path: path[..end].into(),
                seen: Seen::Folder,
            });
        }
    }
    entries.append(&mut folders);
    entries.sort_by(|a, b| a.path.cmp(&b.path).then(rank(&a.seen).cmp(&rank(&b.seen))));

    let mut archive = Archive::new(unix_seconds);
    let by_path = entries.chunk_by(|a, b| a.path == b.path);
    for JournalEntry { path, seen } in by_path.filter_map(<[JournalEntry]>::last) {
        match seen {
            Seen::Listed | Seen::Present => archive.add_file(path, &[]),
            Seen::File(content) => archive.add_file(path, content),
            Seen::Link(target) => archive.add_link(path, target),
            Seen::Folder => archive.add_folder(path),
        }
    }
    archive.finish()
}

/// Of several entries with one path, the last of the highest rank is packed.
fn rank(seen: &Seen) -> u8 {
    match seen {
        Seen::Listed => 0,
        Seen::Present => 1,
        Seen::File(_) => 2,
        Seen::Link(_) => 3,
        // Nothing may be unpacked through a link.
        Seen::Folder => 4,
    }
}
