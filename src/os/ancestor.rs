//! Reads on the worker's behalf, where only an ancestor of a process may.
//!
//! With Yama's `ptrace_scope` at 1, a process's memory and system calls are open only to its
//! ancestors. The front is the recorded command's parent, and the worker merely its sibling. So the
//! worker sends a process's folder in `/proc`, and a thread of the front opens the file in it. The
//! kernel checks `mem` when it is opened, so the worker does the reading that may hang.

use super::{lock, signals};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::{self, IoSlice, IoSliceMut};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use std::mem::MaybeUninit;
use std::os::unix::net::UnixDatagram;
use std::sync::Mutex;
use std::time::Duration;

const TIME_TO_ANSWER: Duration = Duration::from_millis(250);
/// A line of `syscall` has nine numbers.
const LONGEST_TEXT: usize = 256;
pub const MEMORY: &str = "mem";

/// One request or answer. The text of a request is a file's name.
pub struct Parcel {
    pub text: Vec<u8>,
    pub file: Option<OwnedFd>,
}

/// The two ends of the line, before the fork.
pub struct Line {
    front: UnixDatagram,
    worker: UnixDatagram,
}

struct WorkersEnd {
    socket: UnixDatagram,
    /// The front has yet to send its greeting, or the answer to a request that was given up.
    is_front_busy: bool,
}

static WORKERS_END: Mutex<Option<WorkersEnd>> = Mutex::new(None);

impl Line {
    /// `None` where an ancestor may do no more than any other process.
    pub fn where_needed() -> Option<Line> {
        std::fs::read("/proc/sys/kernel/yama/ptrace_scope")
            .ok()
            .filter(|scope| scope.trim_ascii() == b"1")?;
        let (front, worker) = UnixDatagram::pair().ok()?;
        worker.set_read_timeout(Some(TIME_TO_ANSWER)).ok()?;
        Some(Line { front, worker })
    }

    /// The one that the worker has to keep.
    pub fn descriptor(&self) -> RawFd {
        self.worker.as_raw_fd()
    }

    /// Call this in the worker.
    pub fn take_up(&self) {
        *lock(&WORKERS_END) = self.worker.try_clone().ok().map(|socket| WorkersEnd {
            socket,
            is_front_busy: true,
        });
    }

    /// Call this in the front, once it has started the command.
    pub fn answer_from_now_on(self) {
        // The thread inherits the mask, which leaves every signal to the front's own loop.
        let _blocked = signals::block_all();
        let socket = self.front;
        let _ = super::spawn(Box::new(move || {
            let mut answer = Parcel {
                text: Vec::new(),
                file: None,
            };
            while send(
                &socket,
                &answer.text,
                answer.file.take().as_ref().map(AsFd::as_fd),
            )
            .is_ok()
                && let Ok(request) = receive(&socket, RecvFlags::empty())
            {
                answer = carry_out(request).unwrap_or(Parcel {
                    text: Vec::new(),
                    file: None,
                });
            }
        }));
    }
}

fn carry_out(request: Parcel) -> Option<Parcel> {
    let file = openat(
        request.file?,
        &request.text[..],
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .ok()?;
    if request.text == MEMORY.as_bytes() {
        return Some(Parcel {
            text: Vec::new(),
            file: Some(file),
        });
    }
    let mut text = vec![0; LONGEST_TEXT];
    let length = io::read(&file, &mut text[..]).ok()?;
    text.truncate(length);
    Some(Parcel { text, file: None })
}

/// Has the front open [`MEMORY`], or read another file, in the folder that `open_folder` gives.
pub(super) fn ask(name: &str, open_folder: &dyn Fn() -> Option<OwnedFd>) -> Option<Parcel> {
    let mut end = lock(&WORKERS_END);
    let end = end.as_mut()?;
    let folder = open_folder()?;
    if std::mem::replace(&mut end.is_front_busy, true) {
        receive(&end.socket, RecvFlags::DONTWAIT).ok()?;
    }
    let answer = send(&end.socket, name.as_bytes(), Some(folder.as_fd()))
        .map(|()| receive(&end.socket, RecvFlags::empty()));
    end.is_front_busy = matches!(answer, Ok(Err(_)));
    answer.ok()?.ok()
}

fn send(socket: &UnixDatagram, text: &[u8], file: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    sendmsg(
        socket,
        &[IoSlice::new(text)],
        &mut control,
        SendFlags::NOSIGNAL,
    )
    .map(drop)
}

fn receive(socket: &UnixDatagram, flags: RecvFlags) -> io::Result<Parcel> {
    let mut text = vec![0; LONGEST_TEXT];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = io::retry_on_intr(|| {
        recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut text)],
            &mut control,
            flags | RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    text.truncate(received.bytes);
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok(Parcel { text, file })
}
