//! Shared locks on single bytes of a file, as a notice board that needs no writable disk. Whoever
//! may read the file can post and find them, and the kernel removes them with their owner.
//! fcntl(2).

use rustix::fd::{AsRawFd, OwnedFd};
use std::ffi::{c_int, c_short};
use std::io;
use std::ops::Range;

/// A user who takes many locks must not be able to slow another's run.
const MAX_QUERIES: usize = 2048;

const F_SETLK: c_int = 6;
const F_OFD_GETLK: c_int = 36;
const F_OFD_SETLK: c_int = 37;
const F_RDLCK: c_short = 0;
const F_WRLCK: c_short = 1;
const F_UNLCK: c_short = 2;

/// `struct flock` on 64-bit Linux.
#[repr(C)]
struct Flock {
    kind: c_short,
    whence: c_short,
    start: i64,
    length: i64,
    pid: c_int,
}

unsafe extern "C" {
    fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
}

/// What a lock lasts as long as.
#[derive(Clone, Copy)]
pub enum LockOwner {
    /// Any descriptor of this open file, in whichever process.
    OpenFile,
    /// This process, also across `exec`, until it closes any descriptor of the file.
    Process,
}

/// A lock that somebody holds.
pub struct Lock {
    pub byte: i64,
    /// The kernel names the owner of a [`LockOwner::Process`] lock, if that is in our PID
    /// namespace.
    pub pid: Option<u32>,
}

pub fn take(file: &OwnedFd, byte: i64, owner: LockOwner) -> io::Result<()> {
    let command = match owner {
        LockOwner::OpenFile => F_OFD_SETLK,
        LockOwner::Process => F_SETLK,
    };
    control(file, command, F_RDLCK, byte..byte + 1).map(drop)
}

/// The locks within `bytes`, apart from those of `file` itself.
pub fn find(file: &OwnedFd, bytes: Range<i64>) -> Vec<Lock> {
    let mut locks = Vec::new();
    let mut unsearched = vec![bytes];
    for _ in 0..MAX_QUERIES {
        let Some(bytes) = unsearched.pop() else { break };
        // The kernel names any one lock that would be in the way, so both sides of it are left.
        let found = control(file, F_OFD_GETLK, F_WRLCK, bytes.clone());
        let Some(found) = found.ok().filter(|found| found.kind != F_UNLCK) else {
            continue;
        };
        let byte = found.start.max(bytes.start);
        let end = match found.length {
            0 => bytes.end,
            length => found.start.saturating_add(length),
        };
        let sides = [bytes.start..byte, end..bytes.end];
        unsearched.extend(sides.into_iter().filter(|side| !side.is_empty()));
        locks.push(Lock {
            byte,
            pid: u32::try_from(found.pid).ok().filter(|&pid| pid > 0),
        });
    }
    locks
}

fn control(file: &OwnedFd, command: c_int, kind: c_short, bytes: Range<i64>) -> io::Result<Flock> {
    let mut lock = Flock {
        kind,
        whence: 0,
        start: bytes.start,
        length: bytes.end - bytes.start,
        pid: 0,
    };
    // SAFETY: every command that this file passes takes a `struct flock`, and `lock` is one.
    match unsafe { fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(lock),
        _ => Err(io::Error::last_os_error()),
    }
}
