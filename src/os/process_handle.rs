//! A handle on one process. It stays with that process even if its PID is given to another.

use super::root::Root;
use crate::units::Pid;
use rustix::fd::OwnedFd;
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::{self, Errno};
use rustix::process::{Signal, pidfd_send_signal};

/// A process that can be sent a signal safely.
pub struct ProcessHandle {
    /// Its folder in `/proc`, which the kernel takes in place of a pidfd since Linux 5.1.
    folder: OwnedFd,
}

impl ProcessHandle {
    pub fn open(root: &Root, pid: Pid) -> io::Result<ProcessHandle> {
        let folder = root.resolve(&format!("proc/{pid}"), OFlags::RDONLY | OFlags::DIRECTORY)?;
        Ok(ProcessHandle { folder })
    }

    /// The start of its `stat` file.
    pub fn stat(&self) -> io::Result<Vec<u8>> {
        let file = openat(
            &self.folder,
            "stat",
            OFlags::RDONLY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        let mut bytes = vec![0; 1024];
        let length = io::read(&file, &mut bytes[..])?;
        bytes.truncate(length);
        Ok(bytes)
    }

    /// `name` is without `SIG`.
    pub fn send(&self, name: &str) -> io::Result<()> {
        let signal = match name {
            "TERM" => Signal::TERM,
            "KILL" => Signal::KILL,
            "INT" => Signal::INT,
            "HUP" => Signal::HUP,
            "STOP" => Signal::STOP,
            "CONT" => Signal::CONT,
            _ => return Err(Errno::INVAL),
        };
        pidfd_send_signal(&self.folder, signal)
    }
}
