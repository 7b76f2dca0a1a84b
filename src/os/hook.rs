//! Runs the user's shell command for one event after another, on a thread of its own.

use super::messages::Message;
use super::worker::{first_readable, tell_front};
use super::{reason, signals};
use crate::text::clean;
use rustix::fd::AsFd;
use rustix::process::{self, Pid, Signal};
use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

/// A hook that takes longer is killed, so that the next event gets its turn.
const LONGEST_RUN: Duration = Duration::from_secs(30);
/// When the recording ends, the hooks that are still due get this long.
pub const LAST_WAIT: Duration = Duration::from_secs(10);
/// So much of what a hook prints is passed on.
const MAX_OUTPUT: usize = 4096;
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// The queue of a hook.
pub struct Hook {
    inputs: Sender<String>,
    /// Its sender is dropped when the thread has ended.
    end: Receiver<String>,
}

impl Hook {
    pub fn start(command: OsString) -> Result<Hook, String> {
        let (inputs, due) = channel::<String>();
        let (running, end) = channel();
        super::spawn(Box::new(move || {
            for input in due {
                if let Err(problem) = run(&command, input) {
                    tell_front(Message::Complaint(format!(
                        "the command of --on-event {problem}"
                    )));
                }
            }
            drop(running);
        }))
        .map_err(|error| format!("cannot start a thread: {}", reason(error)))?;
        Ok(Hook { inputs, end })
    }

    /// Returns at once. The command will get `input` on its standard input.
    pub fn queue(&self, input: String) {
        let _ = self.inputs.send(input);
    }

    /// False if some runs have not ended in time. They are then left to themselves, or never begin.
    pub fn finish(self) -> bool {
        drop(self.inputs);
        self.end.recv_timeout(LAST_WAIT) == Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
    }
}

/// The error is the end of a sentence.
fn run(words: &OsStr, input: String) -> Result<(), String> {
    let cannot_start = |error: std::io::Error| format!("cannot start: {}", reason(error));
    let (mut output, writer) = std::io::pipe().map_err(cannot_start)?;
    let mut command = Command::new("/bin/sh");
    command
        .arg("-c")
        .arg(words)
        .process_group(0)
        .stdin(Stdio::piped());
    command
        .stdout(writer.try_clone().map_err(cannot_start)?)
        .stderr(writer);
    let prepare = || {
        signals::restore_inherited();
        Ok(())
    };
    // SAFETY: `prepare` makes only async-signal-safe calls.
    let mut child = unsafe { command.pre_exec(prepare) }
        .spawn()
        .map_err(cannot_start)?;
    drop(command);
    // A command that does not read its input must not block the loop that times it.
    if let Some(mut stdin) = child.stdin.take() {
        super::spawn(Box::new(move || _ = stdin.write_all(input.as_bytes())))
            .map_err(cannot_start)?;
    }
    let deadline = Instant::now() + LONGEST_RUN;
    let mut printed = Vec::new();
    let mut chunk = [0; MAX_OUTPUT];
    // A daemon that it starts may keep the pipe open, so the pipe's end says nothing.
    let status = loop {
        let status = child.try_wait().ok().flatten();
        let count = first_readable(&[output.as_fd()], Some(Instant::now()))
            .and_then(|_| output.read(&mut chunk).ok())
            .unwrap_or(0);
        printed.extend(&chunk[..count.min(MAX_OUTPUT - printed.len())]);
        if status.is_some() || Instant::now() >= deadline {
            break status;
        }
        if count == 0 {
            std::thread::sleep(LOOK_EVERY);
        }
    };
    for line in String::from_utf8_lossy(&printed).lines() {
        tell_front(Message::Complaint(format!("--on-event: {}", clean(line))));
    }
    match status {
        Some(status) if status.success() => Ok(()),
        Some(status) => Err(format!("failed ({status})")),
        None => {
            let _ = process::kill_process_group(Pid::from_child(&child), Signal::KILL);
            let _ = child.wait();
            Err(format!("was killed after {} s", LONGEST_RUN.as_secs()))
        }
    }
}
