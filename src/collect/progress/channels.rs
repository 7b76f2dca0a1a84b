//! Who is at the other end of a pipe or a socket that a thread waits on. A wait for a process
//! outside the job is no hang.

use super::ProcessLook;
use super::waits::{Wait, WaitKind};
use crate::kernel::sockets::{self, Connection};
use crate::os::reader::{ProcessFolder, Reader};
use crate::text::bytes::field;
use crate::units::Pid;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// Further descriptors of a process are passed over, so their ends seem to lie outside the job.
const MAX_DESCRIPTORS: usize = 4096;

/// One descriptor of a process of the job.
struct End {
    pid: Pid,
    descriptor: String,
    /// What its link says.
    file: String,
}

/// Fills in the peers of each wait on a channel.
pub fn find_peers(reader: &mut Reader, processes: &mut BTreeMap<Pid, ProcessLook>) {
    let pids = Vec::from_iter(processes.keys().copied());
    let mut waits: Vec<(Pid, &mut Wait)> = Vec::new();
    for (&pid, process) in processes {
        let threads =
            std::iter::once(&mut process.main).chain(process.other_threads.iter_mut().flatten());
        let on_channels = threads
            .map(|thread| &mut thread.wait)
            .filter(|wait| wait.kind == WaitKind::Channel && wait.file.is_some());
        waits.extend(on_channels.map(|wait| (pid, wait)));
    }
    let Some(&(first_pid, _)) = waits.first() else {
        return;
    };
    let ends = all_ends(reader, &pids);
    let awaited = Vec::from_iter(waits.iter().filter_map(|(_, wait)| wait.file.clone()));
    let mut connections = None;
    for (pid, wait) in waits {
        let file = wait.file.as_deref().unwrap_or_default();
        let holders_of = |file: &str| {
            Vec::from_iter(
                ends.iter()
                    .filter(|end| end.file == file)
                    .map(|end| end.pid),
            )
        };
        let Some(inode) = sockets::inode(file.as_bytes()) else {
            let others = ends
                .iter()
                .filter(|end| end.file == file && can_answer(reader, end, wait.is_writing));
            wait.peers = Some(others.map(|end| end.pid).collect());
            continue;
        };
        let connections: &Vec<Connection> =
            connections.get_or_insert_with(|| tcp_connections(reader, first_pid));
        let socket = |inode: u64| format!("socket:[{inode}]");
        wait.peers = Some(
            match connections
                .iter()
                .find(|connection| connection.inode == inode)
            {
                Some(own) => {
                    let other = connections
                        .iter()
                        .find(|other| other.local == own.remote && other.remote == own.local);
                    other.map_or(Vec::new(), |other| holders_of(&socket(other.inode)))
                }
                // `/proc` does not pair Unix sockets, but the two of a `socketpair` are numbered in
                // a row. One that this process holds too may just have been opened next.
                None => {
                    let neighbours = [inode.wrapping_sub(1), inode.wrapping_add(1)].map(socket);
                    let is_other_end =
                        |file: &&String| awaited.contains(file) || !holders_of(file).contains(&pid);
                    neighbours
                        .iter()
                        .filter(is_other_end)
                        .flat_map(|file| holders_of(file))
                        .filter(|&holder| holder != pid)
                        .collect()
                }
            },
        );
    }
}

fn all_ends(reader: &mut Reader, pids: &[Pid]) -> Vec<End> {
    let mut ends = Vec::new();
    for &pid in pids {
        let folder = format!("proc/{pid}/fd");
        for descriptor in reader.list(&folder, "").into_iter().take(MAX_DESCRIPTORS) {
            if let Ok(file) = reader.link(&folder, &descriptor) {
                ends.push(End {
                    pid,
                    descriptor,
                    file,
                });
            }
        }
    }
    ends
}

/// Whether this end of a pipe is open in the direction that the waiter needs.
fn can_answer(reader: &mut Reader, end: &End, waiter_writes: bool) -> bool {
    let info = reader
        .bytes(&format!("proc/{}/fdinfo", end.pid), &end.descriptor)
        .unwrap_or_default();
    // The last octal digit is 0 for reading and 1 for writing. A named pipe that is open for both
    // is kept so by a server, for writers that come from outside.
    let access = field(info, "flags", b':').and_then(<[u8]>::last);
    access == Some(if waiter_writes { &b'0' } else { &b'1' })
}

fn tcp_connections(reader: &mut Reader, pid: Pid) -> Vec<Connection> {
    let mut connections = Vec::new();
    for table in ["net/tcp", "net/tcp6"] {
        let _ = reader.lines(&ProcessFolder::new(pid), table, &mut |row| {
            connections.extend(sockets::connection(row));
            ControlFlow::Continue(())
        });
    }
    connections
}
