//! A handle on one process. It stays with that process even if its PID is given to another.

use super::root::Root;
use crate::units::Pid;
use rustix::fd::OwnedFd;
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::{self, Errno};
use rustix::ioctl;
use rustix::process::{self, Signal, pidfd_send_signal};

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
        pidfd_send_signal(&self.folder, signal_named(name)?)
    }
}

/// For kernels that cannot send a signal through a handle.
pub fn send_by_pid(pid: Pid, name: &str) -> io::Result<()> {
    process::kill_process(
        process::Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?,
        signal_named(name)?,
    )
}

fn signal_named(name: &str) -> io::Result<Signal> {
    Ok(match name {
        "TERM" => Signal::TERM,
        "KILL" => Signal::KILL,
        "INT" => Signal::INT,
        "HUP" => Signal::HUP,
        "STOP" => Signal::STOP,
        "CONT" => Signal::CONT,
        _ => return Err(Errno::INVAL),
    })
}

/// A pidfd. Since Linux 6.15 it tells how its process has ended, even after the parent has waited
/// for that.
pub struct ExitHandle(OwnedFd);

/// The first version of `struct pidfd_info` (include/uapi/linux/pidfd.h).
#[repr(C)]
#[derive(Default)]
struct PidfdInfo {
    mask: u64,
    cgroup_id: u64,
    ids: [u32; 11],
    exit_code: i32,
}

impl ExitHandle {
    /// `pid` is of this process's own namespace.
    pub fn open(pid: Pid) -> Option<ExitHandle> {
        process::pidfd_open(
            process::Pid::from_raw(pid as i32)?,
            process::PidfdFlags::empty(),
        )
        .ok()
        .map(ExitHandle)
    }

    /// As `wait` gives it.
    pub fn status(&self) -> Option<i32> {
        const PIDFD_GET_INFO: ioctl::Opcode = ioctl::opcode::read_write::<PidfdInfo>(0xff, 11);
        const PIDFD_INFO_EXIT: u64 = 1 << 3;
        let mut info = PidfdInfo {
            mask: PIDFD_INFO_EXIT,
            ..PidfdInfo::default()
        };
        // SAFETY: the request names the size of `info`, and the kernel writes no more than that.
        unsafe { ioctl::ioctl(&self.0, ioctl::Updater::<PIDFD_GET_INFO, _>::new(&mut info)) }
            .ok()?;
        (info.mask & PIDFD_INFO_EXIT != 0).then_some(info.exit_code)
    }
}
