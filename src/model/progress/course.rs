//! One job over a long watch: which of its samples are judged, and how closely to look next.
//!
//! A job that works costs only its counters. Stacks and threads are read once those suggest
//! trouble, and less often when the trouble has lasted.

use super::{JobSample, judge};
use crate::collect::progress::Depth;
use crate::collect::progress::jobs::Job;
use crate::snapshot::finding::Cause;
use crate::snapshot::gpu::BUSY_PERCENT;
use crate::snapshot::progress::{JobProgress, Suspicion, Verdict};
use crate::units::Pid;

/// A verdict rests on the samples of this many seconds, unless a rule below needs more.
pub const USUAL_WINDOW_SECONDS: f64 = 10.0;
/// A shorter watch gives no verdict that would alarm anyone. `why` watches about as long.
pub const MIN_SECONDS_FOR_TROUBLE: f64 = 4.5;
/// A server's counters are read every five seconds, and must stand still for thirty.
const SERVER_WINDOW_SECONDS: f64 = 36.0;
/// A straggler shows only in the shares of many looks.
const STRAGGLER_WINDOW_SECONDS: f64 = 60.0;
/// The window holds at least two gaps between looks, with some room for a late one.
const GAPS_IN_WINDOW: f64 = 2.2;

/// How often all threads of a suspect job are read: at first, and once its verdict has settled.
const FULL_LOOK_SECONDS: f64 = 3.5;
const SETTLED_FULL_LOOK_SECONDS: f64 = 15.0;
const SETTLED_AFTER_SECONDS: f64 = 120.0;
/// A weak sign is followed up for this long. If the stacks show nothing new, it is then ignored for
/// a while.
const INQUIRY_SECONDS: f64 = STRAGGLER_WINDOW_SECONDS;
const TRUST_SECONDS: f64 = 600.0;
/// What a GPU usually draws is known after this many readings.
const MIN_POWER_READINGS: f64 = 10.0;

/// What one GPU has drawn while the job worked.
struct UsualPower {
    address: String,
    /// Another program of the job may draw quite differently.
    pids: Vec<Pid>,
    watts_sum: f64,
    readings: f64,
}

/// A closer look at a job that moves.
struct Inquiry {
    since: f64,
    /// What the counters alone gave as its cause.
    cause: Option<Cause>,
}

/// The recent samples of a job, and its verdict.
pub struct Course {
    window_seconds: f64,
    samples: Vec<JobSample>,
    /// `None` until the job has been watched for long enough.
    pub verdict: Option<JobProgress>,
    /// The start of the first window that gave the present verdict.
    verdict_since: f64,
    /// Ranks that wait for one that evaluates would make it look like a straggler later.
    moves_since: f64,
    /// The longest recent time between two looks.
    gap_seconds: f64,
    looked_fully_at: f64,
    inquiry: Option<Inquiry>,
    trusted_until: f64,
    usual_power: Vec<UsualPower>,
}

impl Course {
    pub fn new(window_seconds: f64) -> Course {
        Course {
            window_seconds,
            samples: Vec::new(),
            verdict: None,
            verdict_since: 0.0,
            moves_since: f64::MIN,
            gap_seconds: 0.0,
            looked_fully_at: f64::MIN,
            inquiry: None,
            trusted_until: f64::MIN,
            usual_power: Vec::new(),
        }
    }

    /// Forgets what it has seen, because nothing is known of a pause in the looks.
    pub fn interrupt(&mut self) {
        *self = Course {
            usual_power: std::mem::take(&mut self.usual_power),
            ..Course::new(self.window_seconds)
        };
    }

    /// Whether the verdict needs stacks to be confirmed, or to say where the job stands.
    pub fn is_suspect(&self) -> bool {
        self.verdict
            .as_ref()
            .is_some_and(|job| job.suspicion == Suspicion::Strong)
    }

    /// Whether a process was missing at the last look, so that the job has to be found again.
    pub fn lacks_member(&self, job: &Job) -> bool {
        self.samples
            .last()
            .is_some_and(|sample| sample.look.processes.len() < job.members.len())
    }

    fn is_settled(&self, seconds: f64) -> bool {
        self.verdict.is_some() && seconds - self.verdict_since >= SETTLED_AFTER_SECONDS
    }

    /// How much to read at `seconds`. A job that `is_shown` has its stacks on the screen.
    pub fn depth(&self, seconds: f64, is_shown: bool) -> Depth {
        let is_slow = self
            .verdict
            .as_ref()
            .is_some_and(|job| job.verdict == Verdict::Slow);
        let is_settled = self.is_settled(seconds) && !is_shown;
        let full_gap = if is_settled {
            SETTLED_FULL_LOOK_SECONDS
        } else {
            FULL_LOOK_SECONDS
        };
        match is_shown || self.is_suspect() || self.inquiry.is_some() {
            true if seconds - self.looked_fully_at >= full_gap => Depth::Everything,
            true if is_settled && self.is_suspect() => Depth::Counters,
            true => Depth::MainStacks,
            false if is_slow => Depth::Limits,
            false => Depth::Counters,
        }
    }

    /// Adds a sample that was read at `depth`.
    pub fn add(&mut self, mut sample: JobSample, depth: Depth) {
        if depth == Depth::Everything {
            self.looked_fully_at = sample.seconds;
        }
        self.learn_power(&mut sample);
        self.samples.push(sample);
    }

    fn learn_power(&mut self, sample: &mut JobSample) {
        let works = self
            .verdict
            .as_ref()
            .is_some_and(|job| job.verdict == Verdict::Working);
        for look in &mut sample.gpus {
            self.usual_power
                .retain(|usual| usual.address != look.gpu.address || usual.pids == look.pids);
            let known = self
                .usual_power
                .iter()
                .position(|usual| usual.address == look.gpu.address);
            let position = known.unwrap_or_else(|| {
                let (address, pids) = (look.gpu.address.clone(), look.pids.clone());
                self.usual_power.push(UsualPower {
                    address,
                    pids,
                    watts_sum: 0.0,
                    readings: 0.0,
                });
                self.usual_power.len() - 1
            });
            let usual = &mut self.usual_power[position];
            look.usual_watts =
                (usual.readings >= MIN_POWER_READINGS).then(|| usual.watts_sum / usual.readings);
            if let Some(watts) = look
                .watts
                .filter(|_| works && look.load >= Some(BUSY_PERCENT) && look.rival.is_none())
            {
                usual.watts_sum += watts;
                usual.readings += 1.0;
            }
        }
    }

    /// Renews the verdict. `gap_seconds` have passed since the last visit to the job.
    pub fn judge(&mut self, job: &Job, gap_seconds: f64) {
        let Some(latest) = self.samples.last() else {
            return;
        };
        let seconds = latest.seconds;
        self.gap_seconds = gap_seconds.max(self.gap_seconds / 2.0);
        let has_few_full_looks =
            self.is_settled(seconds) && (self.is_suspect() || self.inquiry.is_some());
        let window = [
            self.window_seconds + gap_seconds / 2.0,
            self.gap_seconds * GAPS_IN_WINDOW,
            if latest.server.is_some() {
                SERVER_WINDOW_SECONDS
            } else {
                0.0
            },
            if has_few_full_looks {
                SETTLED_FULL_LOOK_SECONDS * GAPS_IN_WINDOW
            } else {
                0.0
            },
        ];
        let window = window.into_iter().fold(0.0, f64::max);
        let kept = if self.inquiry.is_some() {
            window.max(STRAGGLER_WINDOW_SECONDS)
        } else {
            window
        };
        self.samples.drain(..self.first_since(seconds - kept));

        let mut found = judge(job, &self.samples[self.first_since(seconds - window)..]);
        if !matches!(found.verdict, Verdict::Working | Verdict::Slow) {
            self.moves_since = seconds;
        } else if self.inquiry.is_some()
            && found.ranks.len() > 1
            && found.cause != Some(Cause::CpuLimit)
        {
            let longer = judge(
                job,
                &self.samples[self.first_since(self.moves_since.min(seconds - window))..],
            );
            if longer.cause == Some(Cause::Straggler) {
                found = longer;
            }
        }
        if found.verdict > Verdict::Working && found.watched_seconds < MIN_SECONDS_FOR_TROUBLE {
            self.verdict = None;
            return;
        }
        self.follow_up(&found, seconds);
        self.adopt(found, seconds);
    }

    fn first_since(&self, seconds: f64) -> usize {
        self.samples
            .partition_point(|sample| sample.seconds < seconds)
    }

    /// Begins or ends an inquiry. It goes on for as long as the stacks show what counters do not.
    fn follow_up(&mut self, found: &JobProgress, seconds: f64) {
        match &self.inquiry {
            None if found.suspicion == Suspicion::Weak && seconds >= self.trusted_until => {
                let cause = found.cause.filter(|&cause| cause != Cause::Straggler);
                self.inquiry = Some(Inquiry {
                    since: seconds,
                    cause,
                });
            }
            Some(inquiry)
                if seconds - inquiry.since >= INQUIRY_SECONDS
                    && (found.cause.is_none() || found.cause == inquiry.cause) =>
            {
                self.inquiry = None;
                self.trusted_until = seconds + TRUST_SECONDS;
            }
            _ => {}
        }
    }

    fn adopt(&mut self, mut found: JobProgress, seconds: f64) {
        let goes_on = self.verdict.as_ref().is_some_and(|earlier| {
            // Until its stacks have been read for a while, a job that stands still is `unknown`.
            let was_being_confirmed = earlier.verdict == Verdict::Unknown
                && found.verdict >= Verdict::Waiting
                && seconds - self.verdict_since <= found.watched_seconds * 2.0;
            was_being_confirmed
                || (earlier.verdict == found.verdict && earlier.cause == found.cause)
        });
        if !goes_on {
            self.verdict_since = seconds - found.watched_seconds;
        }
        // Whoever acts on a standstill goes by how long it has lasted, and needs its stacks.
        let lacks_stacks =
            found.verdict == Verdict::Stuck && self.looked_fully_at < self.verdict_since;
        found.lasted_seconds = if lacks_stacks {
            0.0
        } else {
            seconds - self.verdict_since
        };
        self.verdict = Some(found);
    }
}
