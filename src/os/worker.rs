//! The split into a front, which owns the terminal, and a worker, which reads the machine.
//!
//! A thread stuck in a driver keeps its process alive and that process's descriptors open. So the
//! worker holds nothing but two pipes to the front, and the front can leave without it.

use super::lock;
use super::messages::{Ending, Message, Request};
use super::signals::{self, Caught, Signal, Signals};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use rustix::io::{self, Errno};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, WaitOptions, WaitStatus};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use std::ffi::{c_int, c_long};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

unsafe extern "C" {
    pub(super) fn fork() -> c_int;
    pub(super) fn syscall(number: c_long, ...) -> c_long;
    pub(super) fn close(descriptor: c_int) -> c_int;
    fn _exit(status: c_int) -> !;
}

/// A worker that has ended disappears within this time, unless one of its threads is stuck.
const TIME_TO_DISAPPEAR: Duration = Duration::from_millis(250);

/// What the front learns next.
pub enum Wakeup {
    Message(Message),
    /// The worker has gone without a word, perhaps by this signal.
    Died(Option<i32>),
    Signal(Caught),
    /// The extra descriptor given to [`Worker::wait`] can be read.
    Input,
    Deadline,
}

/// The front's handle on the worker.
pub struct Worker {
    pid: Pid,
    /// `None` once the worker has ended.
    messages: Option<OwnedFd>,
    requests: OwnedFd,
    signals: Signals,
    /// The process groups of the programs that the worker is running.
    groups: Vec<u32>,
}

/// In the worker, its pipe to the front. Every thread and the panic hook share it.
static MESSAGES: Mutex<Option<OwnedFd>> = Mutex::new(None);

pub(super) fn tell_front(message: Message) {
    if let Some(pipe) = &*lock(&MESSAGES) {
        message.send(pipe.as_fd());
    }
}

/// The worker's handle on the front.
#[derive(Clone)]
pub struct Front {
    requests: Arc<OwnedFd>,
}

impl Worker {
    /// Forks; call it before any thread exists. The worker keeps the descriptors in `keep` and no
    /// others. The front catches the signals that ask it to end, and `extra_signals`.
    pub fn start(
        keep: &[RawFd],
        extra_signals: &[Signal],
        job: &mut dyn FnMut(&Front) -> Ending,
    ) -> io::Result<Worker> {
        let (messages_out, messages_in) = pipe_with(PipeFlags::CLOEXEC)?;
        let (requests_out, requests_in) = pipe_with(PipeFlags::CLOEXEC)?;
        signals::reset_child_signal();
        let front_pid = process::getpid();
        // SAFETY: the process has one thread, so the child may do anything.
        let pid = unsafe { fork() };
        if pid == 0 {
            let front = Front {
                requests: Arc::new(requests_out),
            };
            become_worker(front_pid, keep, front, messages_in, job);
        }
        let errno = Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::AGAIN);
        let pid = Pid::from_raw(pid.max(0)).ok_or(errno)?;
        // A stopped worker must not block the front.
        io::ioctl_fionbio(&requests_in, true)?;
        Ok(Worker {
            pid,
            messages: Some(messages_out),
            requests: requests_in,
            signals: Signals::catch(extra_signals)?,
            groups: Vec::new(),
        })
    }

    pub fn wait(&mut self, input: Option<BorrowedFd<'_>>, deadline: Option<Instant>) -> Wakeup {
        loop {
            let signals = self.signals.as_fd();
            let messages = self.messages.as_ref().map(AsFd::as_fd);
            // A source that is absent repeats the first, which is always reported before it.
            let sources = [
                signals,
                messages.unwrap_or(signals),
                input.unwrap_or(signals),
            ];
            match first_readable(&sources, deadline) {
                None => return Wakeup::Deadline,
                Some(1) if messages.is_some() => match self.receive() {
                    Wakeup::Message(Message::GroupStarted(group)) => self.groups.push(group),
                    Wakeup::Message(Message::GroupEnded(group)) => {
                        self.groups.retain(|&other| other != group)
                    }
                    wakeup => return wakeup,
                },
                Some(2) if input.is_some() => return Wakeup::Input,
                Some(_) => {
                    if let Some(caught) = self.signals.take() {
                        return Wakeup::Signal(caught);
                    }
                }
            }
        }
    }

    fn receive(&mut self) -> Wakeup {
        let message = self
            .messages
            .as_ref()
            .and_then(|pipe| Message::receive(pipe.as_fd()));
        match &message {
            None => return Wakeup::Died(self.reap().and_then(WaitStatus::terminating_signal)),
            Some(Message::Ended(Ending { is_stuck: true, .. })) => self.messages = None,
            Some(Message::Ended(_) | Message::Crashed(_)) => _ = self.reap(),
            Some(_) => {}
        }
        message.map_or(Wakeup::Died(None), Wakeup::Message)
    }

    /// Leaves no zombie for a container without an init, but never waits long.
    fn reap(&mut self) -> Option<WaitStatus> {
        let pipe = self.messages.take()?;
        let deadline = Instant::now() + TIME_TO_DISAPPEAR;
        // The pipe closes a few microseconds before the process can be reaped.
        first_readable(&[pipe.as_fd()], Some(deadline))?;
        while Instant::now() < deadline {
            match process::waitpid(Some(self.pid), WaitOptions::NOHANG).ok()? {
                Some((_, status)) => return Some(status),
                None => std::thread::yield_now(),
            }
        }
        None
    }

    pub fn has_ended(&self) -> bool {
        self.messages.is_none()
    }

    /// `None` once it has ended, because the PID may then be another process's.
    pub(super) fn pid(&self) -> Option<Pid> {
        (!self.has_ended()).then_some(self.pid)
    }

    pub fn request(&self, request: Request) {
        request.send(self.requests.as_fd());
    }

    /// Ctrl+Z stops the worker too, and whoever continues us may not know of it.
    pub fn resume(&self) {
        if let Some(pid) = self.pid() {
            let _ = process::kill_process(pid, Signal::CONT);
        }
    }

    /// For a worker that no longer answers.
    pub fn kill(&mut self) {
        if !self.has_ended() {
            let _ = process::kill_process(self.pid, Signal::KILL);
            self.reap();
        }
    }
}

impl Drop for Worker {
    /// The kernel ends such a program with the worker, but not what a wrapper script has started.
    fn drop(&mut self) {
        for group in self
            .groups
            .iter()
            .filter_map(|&group| Pid::from_raw(group as i32))
        {
            let _ = process::kill_process_group(group, Signal::KILL);
        }
    }
}

/// Readable when the front has a request.
impl AsFd for Front {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.requests.as_fd()
    }
}

impl Front {
    pub fn send(&self, message: Message) {
        tell_front(message);
    }

    pub fn print(&self, bytes: impl Into<Vec<u8>>) {
        self.send(Message::Output(bytes.into()));
    }

    pub fn complain(&self, text: impl Into<String>) {
        self.send(Message::Complaint(text.into()));
    }

    /// Sleeps until `deadline`, unless the front has a request.
    pub fn wait(&self, deadline: Instant) -> Option<Request> {
        first_readable(&[self.as_fd()], Some(deadline))?;
        Some(Request::receive(self.as_fd()))
    }
}

fn become_worker(
    front_pid: Pid,
    keep: &[RawFd],
    front: Front,
    messages: OwnedFd,
    job: &mut dyn FnMut(&Front) -> Ending,
) -> ! {
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    // The front may have died before that took effect.
    if process::getppid() != Some(front_pid) {
        exit();
    }
    // The terminal and service managers signal the whole group; it is the front that decides.
    for signal in signals::ENDING {
        signals::ignore(signal);
    }
    let pipes = [messages.as_raw_fd(), front.requests.as_raw_fd()];
    // SAFETY: the worker runs only its job, and then exits.
    unsafe { close_inherited(&[keep, &pipes].concat()) };
    *lock(&MESSAGES) = Some(messages);
    std::panic::set_hook(Box::new(|panic| {
        tell_front(Message::Crashed(panic.to_string()));
        exit()
    }));
    let ending = job(&front);
    front.send(Message::Ended(ending));
    exit()
}

pub(super) fn exit() -> ! {
    // SAFETY: ends the process at once; nothing is buffered.
    unsafe { _exit(0) }
}

///
/// # Safety
/// The process must never return to the code that owns the descriptors which this closes.
pub(super) unsafe fn close_inherited(keep: &[RawFd]) {
    const STANDARD_ERROR: RawFd = 2;
    let mut edges = [keep, &[STANDARD_ERROR, RawFd::MAX]].concat();
    edges.sort();
    for pair in edges.windows(2) {
        // SAFETY: the caller vouches for it.
        unsafe { close_range(pair[0] + 1..pair[1]) };
    }
    // The standard three become an empty pipe, so that no file opened later takes their numbers.
    if let Ok((empty, _)) = pipe_with(PipeFlags::empty()) {
        let _ = dup2_stdin(&empty);
        let _ = dup2_stdout(&empty);
        let _ = dup2_stderr(&empty);
    }
}

/// # Safety
/// As for [`close_inherited`].
unsafe fn close_range(descriptors: Range<RawFd>) {
    const CLOSE_RANGE: c_long = 436;
    /// The limit on open files can be a billion, so a loop stops where shells stop.
    const HIGHEST_IN_A_LOOP: RawFd = 1024;
    if descriptors.is_empty() {
        return;
    }
    let first = c_long::from(descriptors.start);
    let last = c_long::from(descriptors.end - 1);
    // SAFETY: the worker never returns to the code that owns these descriptors.
    if unsafe { syscall(CLOSE_RANGE, first, last, 0 as c_long) } != 0 {
        // That call is new in Linux 5.9.
        for descriptor in descriptors.start..descriptors.end.min(HIGHEST_IN_A_LOOP) {
            // SAFETY: as above.
            unsafe { close(descriptor) };
        }
    }
}

/// The position of the first source that has data or has ended; `None` at the deadline.
pub(super) fn first_readable(
    sources: &[BorrowedFd<'_>],
    deadline: Option<Instant>,
) -> Option<usize> {
    let mut watched = Vec::from_iter(
        sources
            .iter()
            .map(|source| PollFd::new(source, PollFlags::IN)),
    );
    let time_left = || Timespec::try_from(deadline?.saturating_duration_since(Instant::now())).ok();
    io::retry_on_intr(|| poll(&mut watched, time_left().as_ref())).ok()?;
    watched
        .iter()
        .position(|source| !source.revents().is_empty())
}
