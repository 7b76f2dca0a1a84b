//! Which reads are stuck in the kernel, so that no other thread gets stuck on the same files.

use super::hang_markers::{self, HangMarker, Posted};
use super::lock;
use super::root::Root;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Files that tend to hang together because one kernel lock guards them all, such as a device's
/// sensors. The default group holds all other files.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct LockGroup(u64);

impl LockGroup {
    pub fn of(kind: &str, owner: &str) -> LockGroup {
        let mut hasher = DefaultHasher::new();
        (kind, owner).hash(&mut hasher);
        LockGroup(hasher.finish())
    }

    /// After this many stuck reads the whole group is skipped, which bounds the number of stuck
    /// threads.
    fn max_stuck(self) -> usize {
        if self == LockGroup::default() { 8 } else { 2 }
    }
}

#[derive(Clone, Default)]
struct CurrentRead {
    path: String,
    group: LockGroup,
}

/// What one thread is reading, for other threads to watch.
#[derive(Default)]
pub struct Progress {
    /// Odd during a read, and even between reads. It grows whenever the thread gets anywhere.
    step: AtomicU64,
    current: Mutex<CurrentRead>,
    thread_id: AtomicU32,
    /// Tells other runs of gpuwho that the current read is stuck.
    marker: Mutex<Option<Posted>>,
    /// Saves taking that lock after every read.
    has_marker: AtomicBool,
}

impl Progress {
    /// Called by the thread that will do the reading.
    pub fn attach(&self) {
        let id = rustix::thread::gettid().as_raw_nonzero().get();
        self.thread_id.store(id as u32, Relaxed);
    }

    pub fn begin_read(&self, path: &str, group: LockGroup) {
        let mut current = lock(&self.current);
        current.path.clear();
        current.path.push_str(path);
        current.group = group;
        self.step.store((self.step() + 2) | 1, Relaxed);
    }

    /// A long read has got further.
    pub fn advance(&self) {
        self.step.store(self.step() + 2, Relaxed);
    }

    pub fn end_read(&self) {
        self.step.store((self.step() | 1) + 1, SeqCst);
        if self.has_marker.load(SeqCst) {
            self.withdraw_marker();
        }
    }

    fn post_marker(&self, root: &Root, path: &str, step: u64, since: Instant) {
        let mut marker = lock(&self.marker);
        // An older marker goes first, because it puts the thread's name back.
        *marker = None;
        *marker = Posted::new(root, self.thread_id.load(Relaxed), path, since.elapsed());
        self.has_marker.store(true, SeqCst);
        // The read may have ended before there was a marker for it to withdraw.
        if self.step.load(SeqCst) != step {
            *marker = None;
        }
    }

    fn withdraw_marker(&self) {
        let mut marker = lock(&self.marker);
        *marker = None;
        self.has_marker.store(false, SeqCst);
    }

    pub fn step(&self) -> u64 {
        self.step.load(Relaxed)
    }

    pub fn is_reading(&self) -> bool {
        Progress::is_in_a_read(self.step())
    }

    pub fn is_in_a_read(step: u64) -> bool {
        step % 2 == 1
    }
}

/// One read that has not returned.
#[derive(Clone)]
pub struct StuckRead {
    pub path: String,
    pub since: Instant,
    group: LockGroup,
    owner: Owner,
}

/// The thread that is stuck.
#[derive(Clone)]
enum Owner {
    Lane { progress: Arc<Progress>, step: u64 },
    EarlierRun(HangMarker),
}

impl StuckRead {
    fn has_returned(&self) -> bool {
        match &self.owner {
            Owner::Lane { progress, step } => progress.step() != *step,
            Owner::EarlierRun(marker) => !marker.still_stands(),
        }
    }

    /// Jobs have different timeouts. What one of them gave up on may be merely slow to another.
    fn has_outlasted(&self, timeout: Duration) -> bool {
        !self.has_returned() && self.since.elapsed() >= timeout
    }
}

/// The stuck reads of all lanes.
#[derive(Default)]
pub struct StuckReads {
    /// Saves taking the lock before every read on a healthy machine.
    has_any: AtomicBool,
    reads: Mutex<Vec<StuckRead>>,
    /// A marker does not spell out its path. So it waits here until this run comes to that file,
    /// and then joins `reads`, which is locked first.
    unmatched: Mutex<Vec<HangMarker>>,
}

impl StuckReads {
    /// Takes over the hangs of other runs. A read that its own run still waits for may be merely
    /// slow, so it counts only after the whole `timeout`.
    pub fn inherit(&self, root: &Root, timeout: Duration) {
        let mut markers = hang_markers::find(root);
        markers.retain(|marker| marker.is_abandoned || marker.waited >= timeout);
        self.has_any.fetch_or(!markers.is_empty(), Relaxed);
        *lock(&self.unmatched) = markers;
    }

    /// The thread behind `progress` has been at `step` since `since`.
    pub fn add(&self, root: &Root, progress: &Arc<Progress>, step: u64, since: Instant) {
        let CurrentRead { path, group } = lock(&progress.current).clone();
        progress.post_marker(root, &path, step, since);
        lock(&self.reads).push(StuckRead {
            path,
            since,
            group,
            owner: Owner::Lane {
                progress: progress.clone(),
                step,
            },
        });
        self.has_any.store(true, Relaxed);
    }

    pub fn longer_than(&self, timeout: Duration) -> Vec<StuckRead> {
        let mut reads = lock(&self.reads);
        reads.retain(|read| !read.has_returned());
        let mut unmatched = lock(&self.unmatched);
        unmatched.retain(HangMarker::still_stands);
        self.has_any
            .store(!reads.is_empty() || !unmatched.is_empty(), Relaxed);
        reads
            .iter()
            .filter(|read| read.has_outlasted(timeout))
            .cloned()
            .collect()
    }

    pub fn forbids(&self, path: &str, group: LockGroup, timeout: Duration) -> bool {
        if !self.has_any.load(Relaxed) {
            return false;
        }
        let mut reads = lock(&self.reads);
        self.match_marker(&mut reads, path, group);
        let is_stuck = |read: &&StuckRead| read.has_outlasted(timeout);
        let on_path = reads.iter().filter(|read| read.path == path);
        let in_group = || reads.iter().filter(|read| read.group == group);
        // To ask after another run's thread costs a read, so it is done only where it decides.
        on_path.filter(is_stuck).count() > 0
            || in_group().count() >= group.max_stuck()
                && in_group().filter(is_stuck).count() >= group.max_stuck()
    }

    fn match_marker(&self, reads: &mut Vec<StuckRead>, path: &str, group: LockGroup) {
        let mut unmatched = lock(&self.unmatched);
        while let Some(position) = unmatched.iter().position(|marker| marker.is_about(path)) {
            let marker = unmatched.swap_remove(position);
            // Several runs can be stuck on one file, which is still one hang.
            reads.retain(|read| read.path != path || !read.has_returned());
            if reads.iter().all(|read| read.path != path) {
                let now = Instant::now();
                reads.push(StuckRead {
                    path: path.into(),
                    since: now.checked_sub(marker.waited).unwrap_or(now),
                    group,
                    owner: Owner::EarlierRun(marker),
                });
            }
        }
    }
}
