//! A process beside a recorded command that tells whether a signal was for gpuwho alone.
//!
//! The kernel does not say whether a signal was sent to one process, to its group, or to a whole
//! cgroup one by one. The signal probe shares the group and the cgroup, and nobody has a reason to
//! single it out, so what reaches it has reached the command too.

use super::signals::{self, Blocked, Caught, Sender, Signal};
use super::{entry, worker};
use rustix::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use rustix::io;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, WaitOptions};
use std::time::{Duration, Instant};

/// A service manager or a scheduler signals one process after another, and may take this long.
const TIME_TO_REACH_ALL: Duration = Duration::from_millis(100);
/// A signal probe that takes longer has probably been stopped.
const USUAL_ANSWER: Duration = Duration::from_millis(500);
const LATEST_ANSWER: Duration = Duration::from_secs(3);
const WATCH_EVERY: Duration = Duration::from_millis(50);

/// A question is its kind, a number that the answer repeats, and a PID. These two kinds get no
/// answer; any other is the number of a signal.
const WATCH: u8 = 0xff;
const REST: u8 = 0;

/// The signal probe's ends of the pipes, until it has been started.
pub struct SignalProbeEnds {
    questions: OwnedFd,
    answers: OwnedFd,
    front: Pid,
}

/// The front's handle on the signal probe.
pub struct SignalProbe {
    questions: OwnedFd,
    answers: OwnedFd,
    /// Known once it has reported for duty.
    pid: Option<Pid>,
    serial: u8,
}

impl SignalProbe {
    pub fn prepare() -> io::Result<(SignalProbe, SignalProbeEnds)> {
        let (questions_out, questions_in) = pipe_with(PipeFlags::CLOEXEC)?;
        let (answers_out, answers_in) = pipe_with(PipeFlags::CLOEXEC)?;
        // A stopped signal probe must not block the front.
        io::ioctl_fionbio(&questions_in, true)?;
        let probe = SignalProbe {
            questions: questions_in,
            answers: answers_out,
            pid: None,
            serial: 0,
        };
        let ends = SignalProbeEnds {
            questions: questions_out,
            answers: answers_in,
            front: process::getpid(),
        };
        Ok((probe, ends))
    }

    /// Waits until it has started. The front must have dropped the [`SignalProbeEnds`].
    pub fn greet(&mut self) {
        let pid = self.receive(LATEST_ANSWER).map(i32::from_le_bytes);
        self.pid = pid.and_then(Pid::from_raw);
    }

    pub(super) fn is_sender_of(&self, caught: Caught) -> bool {
        self.pid
            .is_some_and(|pid| pid.as_raw_pid() == caught.sender)
    }

    /// Whether the same sender's signal has reached the signal probe. `None` if it does not answer.
    pub(super) fn has_seen(&mut self, caught: Caught) -> Option<bool> {
        self.ask(caught.signal.as_raw() as u8, caught.sender)?;
        self.answer(USUAL_ANSWER).or_else(|| {
            self.signal(Signal::CONT)?;
            self.answer(LATEST_ANSWER)
        })
    }

    /// Runs `suspend`, during which the signal probe continues the front as soon as `command` runs
    /// again. A stopped process cannot notice that for itself.
    pub(super) fn watching(&mut self, command: Pid, suspend: &dyn Fn()) {
        self.ask(WATCH, command.as_raw_pid());
        suspend();
        self.ask(REST, 0);
    }

    fn ask(&mut self, kind: u8, pid: i32) -> Option<()> {
        self.pid?;
        self.serial = self.serial.wrapping_add(1);
        let mut question = [kind, self.serial, 0, 0, 0, 0];
        question[2..].copy_from_slice(&pid.to_le_bytes());
        io::write(&self.questions, &question).ok().map(drop)
    }

    /// Skips late answers to earlier questions.
    fn answer(&self, timeout: Duration) -> Option<bool> {
        loop {
            let [serial, has_seen, ..] = self.receive(timeout)?;
            if serial == self.serial {
                return Some(has_seen != 0);
            }
        }
    }

    fn receive(&self, timeout: Duration) -> Option<[u8; 4]> {
        worker::first_readable(&[self.answers.as_fd()], Some(Instant::now() + timeout))?;
        let mut bytes = [0; 4];
        (io::read(&self.answers, &mut bytes) == Ok(bytes.len())).then_some(bytes)
    }

    /// The question fails if the signal probe has gone, and its PID may then be another process's.
    fn signal(&self, signal: Signal) -> Option<Pid> {
        let pid = self.pid?;
        io::write(&self.questions, &[REST; 6]).ok()?;
        process::kill_process(pid, signal).ok()?;
        Some(pid)
    }
}

impl Drop for SignalProbe {
    /// The front has adopted it by now, and leaves no zombie for a container without an init.
    fn drop(&mut self) {
        if let Some(pid) = self.signal(Signal::KILL) {
            let _ = io::retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty()));
        }
    }
}

impl SignalProbeEnds {
    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.questions.as_raw_fd(), self.answers.as_raw_fd()]
    }

    /// Call it in the worker, before any thread exists. A child of the front would be recorded as
    /// a part of the command, which has `command_length` words.
    pub fn start(&self, command_length: usize) {
        // SAFETY: the process has one thread, so the child may do anything.
        if unsafe { worker::fork() } == 0 {
            let blocked = signals::block_all();
            // SAFETY: this process only serves, and then exits.
            unsafe { worker::close_inherited(&self.descriptors()) };
            // `pkill gpuwho` must miss it as it misses the command, and `pkill -f train.py` must
            // find both.
            entry::rename_process(c"witness", command_length);
            let _ = io::write(&self.answers, &process::getpid().as_raw_pid().to_le_bytes());
            self.serve(&blocked);
            worker::exit();
        }
        for descriptor in self.descriptors() {
            // SAFETY: the worker never returns to the code that owns these descriptors.
            unsafe { worker::close(descriptor) };
        }
    }

    /// Returns when the front has gone.
    fn serve(&self, blocked: &Blocked) {
        let mut question = [0; 6];
        while io::read(&self.questions, &mut question) == Ok(question.len()) {
            let [kind, serial, pid @ ..] = question;
            let pid = i32::from_le_bytes(pid);
            if kind == WATCH {
                self.watch(pid);
            } else if let Some(signal) = signals::numbered(kind.into()) {
                let has_seen = receives(blocked, signal, pid);
                let _ = io::write(&self.answers, &[serial, has_seen.into(), 0, 0]);
            }
        }
    }

    /// Until the next question. The front may stop only after a first signal, so they go on.
    fn watch(&self, command: i32) {
        let questions = [self.questions.as_fd()];
        while worker::first_readable(&questions, Some(Instant::now() + WATCH_EVERY)).is_none() {
            if is_stopped(command) == Some(false) {
                let _ = process::kill_process(self.front, Signal::CONT);
            }
        }
    }
}

fn receives(blocked: &Blocked, signal: Signal, sender: Sender) -> bool {
    let deadline = Instant::now() + TIME_TO_REACH_ALL;
    loop {
        match blocked.take(signal, deadline.saturating_duration_since(Instant::now())) {
            Some(actual) if actual == sender => return true,
            None if Instant::now() >= deadline => return false,
            _ => {}
        }
    }
}

/// `None` without a `/proc` of this PID namespace.
fn is_stopped(pid: i32) -> Option<bool> {
    let own_folder = std::fs::read_link("/proc/self").ok()?;
    if own_folder.to_str()? != std::process::id().to_string() {
        return None;
    }
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let name_end = stat.iter().rposition(|&byte| byte == b')')?;
    Some(matches!(stat.get(name_end + 2)?, b'T' | b't'))
}
