//! How one gpuwho tells later ones that it is stuck on a file, with nothing on disk.
//!
//! A marker has two parts, and both last exactly as long as the stuck thread does, even after the
//! rest of its process has ended.
//!
//! - The thread's name says which file it reads, and since when. Only its own process can set that.
//! - A shared lock on one byte of the root folder says which thread to look at, so that a healthy
//!   machine costs one question and no search. Anybody can take such a lock, so it proves nothing.
//!
//! A program that gpuwho runs inherits such a lock. Its marker is that it was killed and is still
//! there.

use super::byte_locks::{self, LockOwner};
use super::clock;
use super::root::Root;
use rustix::fd::OwnedFd;
use rustix::fs::{self, Mode, OFlags};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

/// Any user can name a setuid program by starting it through a link, but never with a slash.
const NAME_START: &str = "/";
const RADIX: u32 = 32;
const FILE_DIGITS: u32 = 8;
const TIME_DIGITS: u32 = 6;
const TICKS_PER_SECOND: f64 = 10.0;

/// Each user has this many bytes to lock, one for each possible thread ID.
const THREAD_IDS: i64 = 1 << 22;

/// Tells one root folder from another, by whatever path it was reached.
#[derive(Clone, Copy)]
struct RootIdentity {
    device: u64,
    inode: u64,
}

impl RootIdentity {
    fn of(folder: &OwnedFd) -> Option<RootIdentity> {
        let stat = fs::fstat(folder).ok()?;
        Some(RootIdentity {
            device: stat.st_dev,
            inode: stat.st_ino,
        })
    }

    /// A thread's name has room for a digest of a path, but not for the path.
    fn digest(self, path: &str) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.device, self.inode, path).hash(&mut hasher);
        hasher.finish() % values_in(FILE_DIGITS)
    }
}

/// A marker of this process. Dropping it withdraws it.
pub struct Posted {
    name_file: String,
    usual_name: Vec<u8>,
    _locked_folder: OwnedFd,
}

impl Posted {
    /// Says that `thread` has been reading `path` for `waited`. `None` without `/proc`.
    pub fn new(root: &Root, thread: u32, path: &str, waited: Duration) -> Option<Posted> {
        let folder = open_folder(root.path())?;
        point_to(&folder, thread)?;

        let mut name = String::from(NAME_START);
        let digest = RootIdentity::of(&folder)?.digest(path);
        push_digits(&mut name, digest, FILE_DIGITS);
        push_digits(&mut name, ticks_before_now(waited), TIME_DIGITS);
        let name_file = format!("/proc/self/task/{thread}/comm");
        let usual_name = std::fs::read(&name_file).ok()?;
        std::fs::write(&name_file, name).ok()?;
        Some(Posted {
            name_file,
            usual_name,
            _locked_folder: folder,
        })
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        let _ = std::fs::write(&self.name_file, self.usual_name.trim_ascii_end());
    }
}

/// The marker of another gpuwho of the same user.
#[derive(Clone)]
pub struct HangMarker {
    thread: u32,
    root: RootIdentity,
    claim: Claim,
    pub waited: Duration,
    /// Its run has ended, and only the read keeps the process in being.
    pub is_abandoned: bool,
}

/// What a stuck thread's name says.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Claim {
    digest: u64,
    since_ticks: u64,
}

#[derive(Debug, PartialEq)]
struct StuckThread {
    claim: Claim,
    is_killed: bool,
}

impl HangMarker {
    pub fn is_about(&self, path: &str) -> bool {
        self.root.digest(path) == self.claim.digest
    }

    pub fn still_stands(&self) -> bool {
        read_thread(self.thread).is_some_and(|thread| thread.claim == self.claim)
    }

    fn of_thread(thread: u32, root: RootIdentity) -> Option<HangMarker> {
        let StuckThread { claim, is_killed } = read_thread(thread)?;
        let now_ticks = ticks_before_now(Duration::ZERO);
        let ticks = now_ticks.wrapping_sub(claim.since_ticks) % values_in(TIME_DIGITS);
        Some(HangMarker {
            thread,
            root,
            claim,
            waited: Duration::from_secs_f64(ticks as f64 / TICKS_PER_SECOND),
            is_abandoned: is_killed,
        })
    }
}

pub fn find(root: &Root) -> Vec<HangMarker> {
    let Some(folder) = open_folder(root.path()) else {
        return Vec::new();
    };
    let marker_of = |thread| HangMarker::of_thread(thread, RootIdentity::of(&folder)?);
    threads_pointed_to(&folder)
        .into_iter()
        .filter_map(marker_of)
        .collect()
}

/// For a child between `fork` and `exec`, so it makes only system calls. `folder` stays open.
pub fn point_to_this_child(folder: &OwnedFd) {
    let pid = rustix::process::getpid().as_raw_nonzero().get();
    if point_to(folder, pid as u32).is_some() {
        let _ = rustix::io::fcntl_setfd(folder, rustix::io::FdFlags::empty());
    }
}

/// How long ago the oldest run of program `name` began that gpuwho killed in vain.
pub fn age_of_stuck_program(root: &Path, name: &str) -> Option<Duration> {
    let age_of = |pid: u32| {
        let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
        if !outlives_kill(&read("status")?, name, own_user()) {
            return None;
        }
        let started = start_ticks(&read("stat")?)? as f64 / clock::ticks_per_second();
        Duration::try_from_secs_f64(clock::seconds_since_boot() - started).ok()
    };
    threads_pointed_to(&open_folder(root)?)
        .into_iter()
        .filter_map(age_of)
        .max()
}

fn point_to(folder: &OwnedFd, thread: u32) -> Option<()> {
    let byte = own_bytes().start + i64::from(thread);
    byte_locks::take(folder, byte, LockOwner::OpenFile).ok()
}

fn threads_pointed_to(folder: &OwnedFd) -> Vec<u32> {
    let own = own_bytes();
    let locks = byte_locks::find(folder, own.clone());
    Vec::from_iter(locks.iter().map(|lock| (lock.byte - own.start) as u32))
}

pub fn open_folder(root: &Path) -> Option<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    fs::open(root, flags, Mode::empty()).ok()
}

fn own_user() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn own_bytes() -> Range<i64> {
    let start = i64::from(own_user()) * THREAD_IDS;
    start..start + THREAD_IDS
}

fn read_thread(thread: u32) -> Option<StuckThread> {
    let status = std::fs::read_to_string(format!("/proc/{thread}/status")).ok()?;
    parse_status(&status, own_user())
}

/// `None` unless the thread is wholly `user`'s and bears a marker.
fn parse_status(status: &str, user: u32) -> Option<StuckThread> {
    // A stopped thread may have come back from its read, and had no chance to say so.
    let is_stopped = field(status, "State:\t")?.starts_with(['T', 't']);
    if !belongs_to(status, user) || is_stopped {
        return None;
    }
    let digits = field(status, "Name:\t")?.strip_prefix(NAME_START)?;
    let (digest, since_ticks) = digits.split_at_checked(FILE_DIGITS as usize)?;
    Some(StuckThread {
        claim: Claim {
            digest: u64::from_str_radix(digest, RADIX).ok()?,
            since_ticks: u64::from_str_radix(since_ticks, RADIX).ok()?,
        },
        is_killed: has_sigkill(status, "SigPnd:\t"),
    })
}

fn outlives_kill(status: &str, name: &str, user: u32) -> bool {
    let is_zombie = field(status, "State:\t").is_some_and(|state| state.starts_with('Z'));
    let has_ended = is_zombie && field(status, "Threads:\t") == Some("1");
    belongs_to(status, user)
        && field(status, "Name:\t") == Some(name)
        && has_sigkill(status, "ShdPnd:\t")
        && !has_ended
}

fn field<'a>(status: &'a str, key: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(key))
}

/// The real user counts too, or anybody's setuid program would pass for root's.
fn belongs_to(status: &str, user: u32) -> bool {
    field(status, "Uid:\t").is_some_and(|ids| ids.split('\t').all(|id| id.parse() == Ok(user)))
}

fn has_sigkill(status: &str, key: &str) -> bool {
    const SIGKILL_BIT: u64 = 1 << 8;
    let signals = field(status, key).and_then(|mask| u64::from_str_radix(mask, 16).ok());
    signals.is_some_and(|signals| signals & SIGKILL_BIT != 0)
}

/// From `/proc/PID/stat`.
fn start_ticks(stat: &str) -> Option<u64> {
    const FIELDS_AFTER_NAME: usize = 19;
    let (_, fields) = stat.rsplit_once(") ")?;
    fields.split(' ').nth(FIELDS_AFTER_NAME)?.parse().ok()
}

fn ticks_before_now(age: Duration) -> u64 {
    ((clock::seconds_awake() - age.as_secs_f64()) * TICKS_PER_SECOND) as u64
}

fn values_in(digits: u32) -> u64 {
    u64::from(RADIX).pow(digits)
}

/// Writes the lowest `count` digits.
fn push_digits(name: &mut String, value: u64, count: u32) {
    for place in (0..count).rev() {
        let digit = value / values_in(place) % u64::from(RADIX);
        name.extend(char::from_digit(digit as u32, RADIX));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATUS: &str = "Name:\t/0000001000000a\nState:\tD (disk sleep)\nUid:\t0\t0\t0\t0\n\
                          SigPnd:\t0000000000000100\n";

    #[test]
    fn only_a_thread_that_is_wholly_the_users_is_believed() {
        let claim = Claim {
            digest: 32,
            since_ticks: 10,
        };
        let is_killed = true;
        assert_eq!(
            parse_status(STATUS, 0),
            Some(StuckThread { claim, is_killed })
        );
        assert_eq!(parse_status(STATUS, 1000), None);
        for (genuine, other) in [("Uid:\t0", "Uid:\t1000"), ("\t/", "\t_"), ("\tD", "\tT")] {
            assert_eq!(parse_status(&STATUS.replace(genuine, other), 0), None);
        }
    }

    #[test]
    fn a_marker_is_found_under_its_root_until_it_is_withdrawn() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [root, other_root] = [0, 1].map(|index| Root::open(folders[index].path()).unwrap());
        let thread = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        let posted = Posted::new(&root, thread, "sys/a", Duration::from_secs(3)).unwrap();
        assert!(find(&other_root).is_empty());
        let markers = find(&root);
        assert_eq!(markers.len(), 1);
        assert!(markers[0].is_about("sys/a") && !markers[0].is_about("sys/b"));
        assert!((2..30).contains(&markers[0].waited.as_secs()));
        assert!(markers[0].still_stands() && !markers[0].is_abandoned);
        drop(posted);
        assert!(!markers[0].still_stands());
        assert!(find(&root).is_empty());
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check_text(&[STATUS], |status| {
            (
                parse_status(status, 0),
                outlives_kill(status, "a", 0),
                start_ticks(status),
            )
        });
    }
}
