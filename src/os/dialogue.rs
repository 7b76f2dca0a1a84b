//! Talking with a program that the user trusts to reach another machine, and whose output is not
//! trusted. Every step has a deadline.

use super::messages::Message;
use super::signals;
use super::worker::tell_front;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;
use rustix::process::{self, Pid, Signal};
use std::io::{ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Instant;

pub const LONGEST_LINE: usize = 4 << 20;
/// Of its standard error, the end is kept, where a cause stands after any banner.
const ERRORS_KEPT: usize = 2048;
const CHUNK: usize = 8192;

/// Why a step did not succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interruption {
    /// The program has closed its end.
    Ended,
    TimedOut,
    TooLong,
}

/// A running program. It is killed, with all that it has started, when this is dropped.
pub struct Dialogue {
    child: Child,
    input: PipeWriter,
    output: PipeReader,
    /// `None` once it has been closed.
    errors: Option<PipeReader>,
    /// What has come of the next lines.
    received: Vec<u8>,
    last_errors: Vec<u8>,
}

impl Dialogue {
    /// The program has no terminal, so neither it nor its children can ask the user anything.
    pub fn start(mut command: Command) -> std::io::Result<Dialogue> {
        let (its_input, input) = std::io::pipe()?;
        let (output, its_output) = std::io::pipe()?;
        let (errors, its_errors) = std::io::pipe()?;
        ioctl_fionbio(&input, true)?;
        ioctl_fionbio(&errors, true)?;
        command
            .stdin(its_input)
            .stdout(its_output)
            .stderr(its_errors);
        let prepare = || {
            signals::restore_inherited();
            process::setsid()?;
            Ok(process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        };
        // SAFETY: `prepare` makes only async-signal-safe calls.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        tell_front(Message::GroupStarted(child.id()));
        Ok(Dialogue {
            child,
            input,
            output,
            errors: Some(errors),
            received: Vec::new(),
            last_errors: Vec::new(),
        })
    }

    /// Writes all of `source` to its standard input.
    pub fn send(&mut self, source: &mut dyn Read, deadline: Instant) -> Result<(), Interruption> {
        let mut chunk = [0; CHUNK];
        while let Ok(count @ 1..) = source.read(&mut chunk) {
            let mut rest = &chunk[..count];
            while !rest.is_empty() {
                self.wait_until_ready(PollFlags::OUT, deadline)?;
                match self.input.write(rest) {
                    Ok(written) => rest = &rest[written..],
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(_) => return Err(Interruption::Ended),
                }
            }
        }
        Ok(())
    }

    /// The next line of its standard output, with its line end.
    pub fn line(&mut self, deadline: Instant) -> Result<Vec<u8>, Interruption> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.received[searched..]
                .iter()
                .position(|&byte| byte == b'\n')
            {
                let rest = self.received.split_off(searched + end + 1);
                return Ok(std::mem::replace(&mut self.received, rest));
            }
            searched = self.received.len();
            if searched > LONGEST_LINE {
                return Err(Interruption::TooLong);
            }
            self.wait_until_ready(PollFlags::IN, deadline)?;
            let mut chunk = [0; CHUNK];
            match self.output.read(&mut chunk) {
                Ok(count @ 1..) => self.received.extend(&chunk[..count]),
                _ => return Err(Interruption::Ended),
            }
        }
    }

    /// The end of what it has written to standard error so far.
    pub fn errors(&mut self) -> String {
        // A pipe holds 64 KiB.
        for _ in 0..(64 << 10) / CHUNK {
            self.read_errors();
        }
        String::from_utf8_lossy(&self.last_errors).into()
    }

    /// Waits for room in its input, or for its output. Its errors are read meanwhile, or a full
    /// pipe would stop it.
    fn wait_until_ready(
        &mut self,
        wanted: PollFlags,
        deadline: Instant,
    ) -> Result<(), Interruption> {
        loop {
            let time_left = deadline.checked_duration_since(Instant::now());
            let timeout = time_left
                .and_then(|left| Timespec::try_from(left).ok())
                .ok_or(Interruption::TimedOut)?;
            let mut watched = vec![match wanted {
                PollFlags::OUT => PollFd::new(&self.input, wanted),
                _ => PollFd::new(&self.output, wanted),
            }];
            watched.extend(
                self.errors
                    .iter()
                    .map(|errors| PollFd::new(errors, PollFlags::IN)),
            );
            let _ = poll(&mut watched, Some(&timeout));
            if !watched[0].revents().is_empty() {
                return Ok(());
            }
            self.read_errors();
        }
    }

    fn read_errors(&mut self) {
        let mut chunk = [0; CHUNK];
        match self.errors.as_mut().map(|errors| errors.read(&mut chunk)) {
            Some(Ok(0)) => self.errors = None,
            Some(Ok(count)) => {
                self.last_errors.extend(&chunk[..count]);
                self.last_errors
                    .drain(..self.last_errors.len().saturating_sub(ERRORS_KEPT));
            }
            _ => {}
        }
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        tell_front(Message::GroupEnded(self.child.id()));
        let _ = self.child.wait();
    }
}
