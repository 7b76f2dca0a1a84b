//! `--kill-stuck`: ends the recorded command once it has been stuck for long enough.

use crate::collect::progress::jobs::{Descendant, descendants};
use crate::model::progress::course::{MIN_SECONDS_FOR_TROUBLE, USUAL_WINDOW_SECONDS};
use crate::os::child;
use crate::os::lanes::Lanes;
use crate::os::process_handle;
use crate::pipeline::tasks;
use crate::snapshot::Snapshot;
use crate::snapshot::progress::{JobProgress, Verdict};
use crate::units::Pid;
use rustix::io::Errno;
use std::time::{Duration, Instant};

/// The exit status of a command that was ended, as `timeout` has it.
pub const STATUS: u8 = 124;
/// From TERM until KILL. A job may save its state meanwhile.
const GRACE: Duration = Duration::from_secs(10);
/// A process that KILL has not ended after this long is stuck in the kernel, and is left behind.
const TIME_TO_DIE: Duration = Duration::from_secs(5);
const TIME_TO_LIST: Duration = Duration::from_secs(2);
/// The longest that ending a command takes.
pub const LONGEST: Duration = GRACE
    .saturating_add(TIME_TO_DIE)
    .saturating_add(TIME_TO_LIST);

/// Watches the verdict on the command. `lanes` read this machine's own `/proc`.
pub struct Watchdog {
    limit: Duration,
    lanes: Lanes,
    front: Pid,
    ending: Option<Ending>,
}

/// A command that has been sent TERM.
struct Ending {
    since: Instant,
    /// When it started. Older children of the front are not its orphans.
    born: u64,
    is_over: bool,
}

/// A window longer than the limit would only delay the verdict.
pub fn window_seconds(limit: Duration) -> f64 {
    limit
        .as_secs_f64()
        .clamp(MIN_SECONDS_FOR_TROUBLE + 1.0, USUAL_WINDOW_SECONDS)
}

impl Watchdog {
    pub fn new(limit: Duration, lanes: Lanes) -> Watchdog {
        Watchdog {
            limit,
            lanes,
            front: child::parent_pid(),
            ending: None,
        }
    }

    /// The command's job, if it has been stuck for too long and nothing has been done about that.
    pub fn overdue<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a JobProgress> {
        snapshot.jobs.iter().find(|job| {
            job.is_asked_for
                && job.verdict == Verdict::Stuck
                && job.lasted_seconds >= self.limit.as_secs_f64()
                && self.ending.is_none()
        })
    }

    /// Sends TERM to `command` and its descendants, after calling `announce`. It does neither if
    /// the user has stopped the command, whatever its ranks do then.
    pub fn begin(&mut self, command: Pid, announce: &mut dyn FnMut()) {
        let all = self.list(0).unwrap_or_default();
        let Some(born) = all
            .iter()
            .find(|process| process.id.pid == command && !process.is_stopped)
            .map(|process| process.id.born)
        else {
            return;
        };
        let Some(family) = self.list(born) else {
            return;
        };
        announce();
        self.send(&family, "TERM");
        // A rank that is stopped would not act on it.
        self.send(&family, "CONT");
        self.ending = Some(Ending {
            since: Instant::now(),
            born,
            is_over: false,
        });
    }

    /// Call this often. Once the grace is over, it sends KILL to whatever is left.
    pub fn go_on(&mut self) {
        let Some(Ending {
            since,
            born,
            is_over: false,
        }) = self.ending
        else {
            return;
        };
        let left = self.list(born);
        if let Some(left) = left.as_ref().filter(|_| since.elapsed() >= GRACE) {
            self.send(left, "KILL");
        }
        let is_over =
            left.is_some_and(|left| left.is_empty()) || since.elapsed() >= GRACE + TIME_TO_DIE;
        self.ending = Some(Ending {
            since,
            born,
            is_over,
        });
    }

    pub fn has_fired(&self) -> bool {
        self.ending.is_some()
    }

    /// Whether it has fired, and has nothing more to do.
    pub fn is_over(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.is_over)
    }

    /// The front adopts the command's orphans, so these are all of the front's but the worker's.
    fn list(&self, born: u64) -> Option<Vec<Descendant>> {
        let (front, worker) = (self.front, std::process::id());
        let family = self.lanes.run(
            Instant::now() + TIME_TO_LIST,
            &mut Vec::new(),
            move |reader| descendants(reader, front, worker, born),
        );
        // Once the front has ended, its PID may be anybody's.
        family.filter(|_| child::parent_pid() == front)
    }

    fn send(&self, family: &[Descendant], signal: &'static str) {
        let ids = Vec::from_iter(family.iter().map(|process| process.id));
        let root = self.lanes.root().clone();
        self.lanes
            .run(Instant::now() + TIME_TO_LIST, &mut Vec::new(), move |_| {
                for &id in &ids {
                    // The process has just been checked, so its PID can hardly be another's
                    // already.
                    if tasks::send(&root, id, signal) == Err(Errno::NOSYS) {
                        let _ = process_handle::send_by_pid(id.pid, signal);
                    }
                }
            });
    }
}
