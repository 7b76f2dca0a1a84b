//! What one thread waits for, as a kind to judge by and in words.

use crate::kernel::host;
use crate::kernel::waits::{self, Call, Channel};
use crate::os::reader::{ProcessFolder, Reader};
use crate::text::bytes::before;
use crate::text::clean_name;
use crate::units::Pid;
use std::ops::ControlFlow;

/// Whether a wait ends by itself after some time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Timed,
    Untimed,
    /// Only the system call says, and that may not be read.
    Unknown,
}

/// What a thread waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum WaitKind {
    /// It is on a CPU, or in the queue for one.
    Running,
    Timer,
    /// A lock, a condition or another thread: all of them are futexes.
    Lock(Limit),
    /// Any of some descriptors, of which the kernel does not say which.
    Events(Limit),
    /// A client or the keyboard.
    Request,
    /// A signal, which is also how some shells wait for their children.
    Signal,
    Child,
    /// A pipe or a socket.
    Channel,
    /// It opens a named pipe whose other end nobody has open.
    PipeEnd,
    /// It reads or opens a file.
    Storage,
    /// It writes a file, which can take long without any sign of life.
    Flush,
    /// A file's lock, or a connection that is being made.
    Outside,
    /// A driver, such as the GPU's.
    Device,
    Stopped,
    #[default]
    Unknown,
}

/// The wait of one thread at one moment.
#[derive(Clone, Debug, Default)]
pub struct Wait {
    pub kind: WaitKind,
    /// Such as `opening /data/shard-17`.
    pub words: String,
    /// The file that it waits for, or what `/proc` calls its pipe or socket.
    pub file: Option<String>,
    /// For storage, such as `/data (nfs4)`.
    pub mount: Option<String>,
    pub is_writing: bool,
    /// The processes of its job that hold the other end of its channel, if that was looked for.
    pub peers: Option<Vec<Pid>>,
}

fn wait(kind: WaitKind, words: impl Into<String>) -> Wait {
    Wait {
        kind,
        words: words.into(),
        ..Wait::default()
    }
}

/// `folder` is the thread's, and `state` is from its `stat`.
pub fn read(reader: &mut Reader, pid: Pid, folder: &str, state: char) -> Wait {
    match state {
        'R' => return wait(WaitKind::Running, "running"),
        'T' => return wait(WaitKind::Stopped, "stopped by a signal"),
        't' => return wait(WaitKind::Stopped, "stopped by a debugger"),
        _ => {}
    }
    let line = reader.system_call(folder);
    if line.starts_with(b"running") {
        return wait(WaitKind::Running, "running");
    }
    let call = waits::call(&line);
    let channel = reader.bytes(folder, "wchan").ok().and_then(waits::channel);
    if channel == Some(Channel::Frozen) {
        return wait(WaitKind::Stopped, "frozen with its cgroup");
    }
    let by_call = call.and_then(|call| of_call(reader, pid, call, channel));
    let mut wait = by_call.unwrap_or_else(|| of_channel(channel, state));
    if matches!(wait.kind, WaitKind::Storage | WaitKind::Flush) {
        wait.mount = wait
            .file
            .as_deref()
            .and_then(|file| mount_of(reader, pid, file));
    }
    wait
}

fn of_call(reader: &mut Reader, pid: Pid, call: Call, channel: Option<Channel>) -> Option<Wait> {
    let mut target = |descriptor: u32| {
        reader
            .link(&ProcessFolder::new(pid), &format!("fd/{descriptor}"))
            .ok()
            .map(clean_name)
    };
    let about = |kind, verb: &str, file: Option<String>| {
        let words = format!("{verb} {}", file.as_deref().unwrap_or("a file"));
        Wait {
            file,
            ..wait(kind, words)
        }
    };
    let limit = |is_timed| {
        if is_timed {
            Limit::Timed
        } else {
            Limit::Untimed
        }
    };
    Some(match call {
        Call::Read { descriptor } => of_transfer(target(descriptor)?, false, channel),
        Call::Write { descriptor } => of_transfer(target(descriptor)?, true, channel),
        Call::Open { path } if channel == Some(Channel::PipeEnd) => {
            about(WaitKind::PipeEnd, "opening", path_at(reader, pid, path))
        }
        Call::Open { path } => about(WaitKind::Storage, "opening", path_at(reader, pid, path)),
        Call::Lookup { path } => about(WaitKind::Storage, "looking up", path_at(reader, pid, path)),
        Call::Flush { descriptor } => {
            about(WaitKind::Flush, "flushing", descriptor.and_then(target))
        }
        Call::FileLock { descriptor } => about(
            WaitKind::Outside,
            "waiting for the lock on",
            target(descriptor),
        ),
        Call::Control { descriptor } => {
            about(WaitKind::Device, "in a request to", target(descriptor))
        }
        Call::Futex { is_timed } => of_lock(limit(is_timed)),
        Call::Poll { is_timed } => of_events(limit(is_timed)),
        Call::Sleep => of_channel(Some(Channel::Sleep), 'S'),
        Call::Accept => of_channel(Some(Channel::Accept), 'S'),
        Call::Connect => wait(WaitKind::Outside, "connecting"),
        Call::Child => of_channel(Some(Channel::Child), 'S'),
        Call::Signal => of_channel(Some(Channel::Signal), 'S'),
        Call::Fault => wait(WaitKind::Storage, "paging in memory"),
        Call::Other => return None,
    })
}

/// `file` is what the descriptor's link says.
fn of_transfer(file: String, is_writing: bool, channel: Option<Channel>) -> Wait {
    let verb = if is_writing { "writing to" } else { "reading" };
    let is_terminal = ["/dev/pts/", "/dev/tty", "/dev/console"]
        .iter()
        .any(|start| file.starts_with(start));
    let (kind, object) = match file.split_once(':').map_or("", |(kind, _)| kind) {
        "pipe" => (WaitKind::Channel, "a pipe"),
        "socket" => (WaitKind::Channel, "a socket"),
        "anon_inode" => return of_events(Limit::Untimed),
        _ if is_terminal => (WaitKind::Request, "the terminal"),
        _ if channel == Some(Channel::Pipe) => (WaitKind::Channel, file.as_str()),
        _ if file.starts_with("/dev/") => (WaitKind::Device, file.as_str()),
        _ if is_writing => (WaitKind::Flush, file.as_str()),
        _ => (WaitKind::Storage, file.as_str()),
    };
    let words = format!("{verb} {object}");
    Wait {
        file: Some(file),
        is_writing,
        ..wait(kind, words)
    }
}

fn of_lock(limit: Limit) -> Wait {
    let ending = if limit == Limit::Timed {
        ", with a timeout"
    } else {
        ""
    };
    wait(
        WaitKind::Lock(limit),
        format!("waiting for a lock or a thread{ending}"),
    )
}

fn of_events(limit: Limit) -> Wait {
    let ending = if limit == Limit::Timed {
        ", with a timeout"
    } else {
        ""
    };
    wait(
        WaitKind::Events(limit),
        format!("waiting for input{ending}"),
    )
}

fn of_channel(channel: Option<Channel>, state: char) -> Wait {
    match channel {
        Some(Channel::Sleep) => wait(WaitKind::Timer, "sleeping on a timer"),
        Some(Channel::Futex) => of_lock(Limit::Unknown),
        Some(Channel::Poll) => of_events(Limit::Unknown),
        Some(Channel::Pipe) => wait(WaitKind::Channel, "waiting on a pipe"),
        Some(Channel::Socket) => wait(WaitKind::Channel, "waiting on a socket"),
        Some(Channel::PipeEnd) => wait(WaitKind::PipeEnd, "opening a named pipe"),
        Some(Channel::Accept) => wait(WaitKind::Request, "waiting for a connection"),
        Some(Channel::Terminal) => wait(WaitKind::Request, "waiting for the terminal"),
        Some(Channel::Signal) => wait(WaitKind::Signal, "waiting for a signal"),
        Some(Channel::Child) => wait(WaitKind::Child, "waiting for a child to end"),
        // Without the call, a long write cannot be told from a read that hangs.
        Some(Channel::Storage) => wait(WaitKind::Flush, "waiting for storage"),
        _ if state == 'D' => wait(
            WaitKind::Flush,
            "in uninterruptible sleep, as for a disk or a driver",
        ),
        _ => wait(WaitKind::Unknown, "asleep"),
    }
}

/// The name that a call was given. It is the only value that is ever read from a process's memory.
fn path_at(reader: &mut Reader, pid: Pid, address: u64) -> Option<String> {
    /// A read of a whole piece never crosses into a page that may be missing.
    const PIECE: u64 = 64;
    const MAX_LENGTH: usize = 320;
    let path = reader.visit_memory(pid, |memory| {
        let mut path = Vec::new();
        while !path.contains(&0) && path.len() < MAX_LENGTH {
            let at = address.checked_add(path.len() as u64)?;
            let mut piece = vec![0; (PIECE - at % PIECE) as usize];
            memory.read(at, &mut piece)?;
            path.append(&mut piece);
        }
        Some(clean_name(before(&path, 0)))
    });
    path.ok()?.filter(|path| !path.is_empty())
}

fn mount_of(reader: &mut Reader, pid: Pid, file: &str) -> Option<String> {
    let mut best: Option<host::Mount> = None;
    let _ = reader.lines(&ProcessFolder::new(pid), "mountinfo", &mut |line| {
        if let Some(mount) =
            host::mount(line).filter(|mount| std::path::Path::new(file).starts_with(&mount.folder))
            && best
                .as_ref()
                .is_none_or(|best| mount.folder.len() >= best.folder.len())
        {
            best = Some(mount);
        }
        ControlFlow::Continue(())
    });
    best.map(|mount| format!("{} ({})", mount.folder, mount.kind))
}
