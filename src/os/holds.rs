//! Advisory holds on GPUs, which every gpuwho on the machine can see.
//!
//! A hold is a pair of locks on a file in sysfs, at an offset that says what is held and since
//! when. The first belongs to a descriptor that the command inherits, so it lasts while any process
//! keeps that. The second belongs to the command's process alone, and makes the kernel name its
//! PID.

use super::byte_locks::{self, LockOwner};
use super::clock;
use super::root::Root;
use crate::units::Pid;
use rustix::fd::OwnedFd;
use rustix::fs::{FlockOperation, OFlags, flock};
use rustix::io::{self, FdFlags};
use std::ops::Range;
use std::time::{Duration, Instant};

/// Where a command finds the descriptor: clear of those that shell scripts use. Each launch within
/// a launch takes the next number.
pub const DESCRIPTORS: Range<i32> = 100..104;

/// Where the limit on open files is lower, the descriptor is still none that a POSIX shell can
/// name.
const UNDER_A_LOW_LIMIT: i32 = 10;

// From the highest bits of an offset to the lowest. One more bit tells the two locks apart.
const KEY_BITS: u32 = 21;
const MINUTE_BITS: u32 = 19;
const PID_BITS: u32 = 22;

/// Stands for a card, or for one MIG instance of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HoldKey(pub u32);

impl HoldKey {
    pub fn of(address: &str, mig_instance: Option<u32>) -> HoldKey {
        // With a prime modulus, addresses that differ only in their bus never share a key.
        let card = address
            .bytes()
            .fold(0, |hash, byte| (hash * 131 + u32::from(byte)) % 65521);
        HoldKey(card << 5 | mig_instance.map_or(0, |id| id % 31 + 1))
    }
}

/// A hold as the kernel shows it.
#[derive(Clone, Copy)]
pub struct PostedHold {
    pub key: HoldKey,
    /// The offset of the lock that is inherited, as `fdinfo` shows it.
    pub byte: i64,
    /// It may be up to a minute older.
    pub min_seconds: f64,
    /// `None` once the command itself has ended, or if it is in another PID namespace.
    pub pid: Option<Pid>,
}

/// The file that bears the locks.
pub struct HoldFile(OwnedFd);

/// While it exists, no other gpuwho chooses GPUs for a command.
pub struct Turn {
    _file: HoldFile,
}

fn minutes_since_boot() -> i64 {
    clock::seconds_since_boot() as i64 / 60
}

fn low_bits(value: i64, count: u32) -> i64 {
    value & ((1 << count) - 1)
}

impl HoldFile {
    /// A descriptor of a folder would let a sandboxed command out, so only a copy of sysfs, which
    /// lacks the file, gets one.
    pub fn open(root: &Root) -> io::Result<HoldFile> {
        let file = root.open_file("sys/kernel/uevent_seqnum");
        file.or_else(|_| root.resolve("sys", OFlags::RDONLY | OFlags::DIRECTORY))
            .map(HoldFile)
    }

    pub fn holds(&self) -> Vec<PostedHold> {
        let locks = byte_locks::find(&self.0, 0..i64::MAX);
        let hold = |byte: i64| {
            let minute = byte >> (PID_BITS + 1);
            let minutes = low_bits(minutes_since_boot() - minute, MINUTE_BITS);
            let twin = locks.iter().find(|lock| lock.byte == byte + 1);
            PostedHold {
                key: HoldKey((minute >> MINUTE_BITS) as u32),
                byte,
                min_seconds: ((minutes - 1).max(0) * 60) as f64,
                pid: twin.and_then(|lock| lock.pid),
            }
        };
        let inherited = locks
            .iter()
            .map(|lock| lock.byte)
            .filter(|byte| byte % 2 == 0);
        inherited.map(hold).collect()
    }

    /// Waits until `deadline` at most, so that a launch which was stopped in its turn blocks
    /// nobody.
    pub fn wait_for_turn(self, deadline: Instant) -> Turn {
        while flock(&self.0, FlockOperation::NonBlockingLockExclusive) == Err(io::Errno::WOULDBLOCK)
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(2));
        }
        Turn { _file: self }
    }

    /// Takes the holds for this process and for whatever it becomes or starts.
    pub fn hold_for_good(self, keys: &[HoldKey]) -> std::io::Result<()> {
        // Closing any descriptor of the file would end a lock of the process, so this comes first.
        let file = io::fcntl_dupfd_cloexec(&self.0, DESCRIPTORS.start)
            .or_else(|_| io::fcntl_dupfd_cloexec(&self.0, UNDER_A_LOW_LIMIT))?;
        drop(self);
        io::fcntl_setfd(&file, FdFlags::empty())?;
        let minute = low_bits(minutes_since_boot(), MINUTE_BITS);
        for key in keys {
            let key = low_bits(key.0.into(), KEY_BITS);
            let byte =
                ((key << MINUTE_BITS | minute) << PID_BITS | i64::from(std::process::id())) << 1;
            byte_locks::take(&file, byte, LockOwner::OpenFile)?;
            byte_locks::take(&file, byte + 1, LockOwner::Process)?;
        }
        std::mem::forget(file);
        Ok(())
    }
}
