//! Keeps a verdict on every job, for the commands that keep running.

use super::jobs::{JobSampler, is_gpu_job};
use crate::collect::progress::Depth;
use crate::collect::progress::jobs::Job;
use crate::model::progress::JobSample;
use crate::model::progress::course::{Course, USUAL_WINDOW_SECONDS};
use crate::os::clock;
use crate::os::lanes::Lanes;
use crate::snapshot::Snapshot;
use crate::snapshot::progress::JobProgress;
use crate::units::Pid;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A little under a second, so that readings which come once a second all count.
const LOOK_SECONDS: f64 = 0.9;
/// With more processes than this in all jobs, the looks come half as often.
const MANY_PROCESSES: usize = 24;
/// How often to look for new members, unless there is a sign of a change.
const FIND_SECONDS: f64 = 4.5;
/// After a longer gap, as between two scrapes, a suspect job is looked at several times in a row.
/// Two or three stacks could agree by chance.
const SPARSE_SECONDS: f64 = 3.0;
const EXTRA_LOOKS: usize = 8;
const BETWEEN_EXTRA_LOOKS: Duration = Duration::from_millis(37);
/// If the clock that includes suspends gains this much on the other, the machine has slept.
const SUSPEND_SECONDS: f64 = 0.5;

struct Watched {
    number: u64,
    job: Arc<Job>,
    course: Course,
}

/// The jobs of one `/proc`.
pub struct JobWatch {
    sampler: JobSampler,
    jobs: Vec<Watched>,
    jobs_found: u64,
    /// Their jobs are watched with or without a GPU.
    pub asked: Vec<Pid>,
    /// The process whose page is open in the live view.
    pub shown: Option<Pid>,
    pub window_seconds: f64,
    /// The processes whose jobs were sought last, and when.
    seeds: Vec<Pid>,
    found_at: f64,
    looked_at: Option<f64>,
    origin: Instant,
    boot_origin: f64,
}

/// The longest that one update takes.
pub fn longest(timeout: Duration) -> Duration {
    timeout + BETWEEN_EXTRA_LOOKS * EXTRA_LOOKS as u32
}

impl JobWatch {
    pub fn new(lanes: Lanes, timeout: Duration) -> JobWatch {
        JobWatch {
            sampler: JobSampler::new(lanes, timeout),
            jobs: Vec::new(),
            jobs_found: 0,
            asked: Vec::new(),
            shown: None,
            window_seconds: USUAL_WINDOW_SECONDS,
            seeds: Vec::new(),
            found_at: 0.0,
            looked_at: None,
            origin: Instant::now(),
            boot_origin: clock::seconds_since_boot(),
        }
    }

    /// Call this after a pause in the readings.
    pub fn interrupt(&mut self) {
        self.looked_at = None;
        self.jobs
            .iter_mut()
            .for_each(|watched| watched.course.interrupt());
    }

    /// The jobs that have been watched for long enough.
    pub fn verdicts(&self) -> impl Iterator<Item = JobProgress> {
        self.jobs.iter().filter_map(|watched| {
            let is_inside = |other: &Watched| {
                other.number != watched.number
                    && other.job.ranks().all(|rank| watched.job.has(rank.id.pid))
            };
            let spans_jobs = watched.job.is_asked_for && self.jobs.iter().any(is_inside);
            Some(JobProgress {
                number: watched.number,
                spans_jobs,
                ..watched.course.verdict.clone()?
            })
        })
    }

    /// Looks at the jobs, if that is due. `snapshot` is the latest reading of their GPUs.
    pub fn update(&mut self, snapshot: &Snapshot) {
        let seconds = self.origin.elapsed().as_secs_f64();
        let boot_origin = clock::seconds_since_boot() - seconds;
        if boot_origin - std::mem::replace(&mut self.boot_origin, boot_origin) > SUSPEND_SECONDS {
            self.interrupt();
        }
        let processes: usize = self
            .jobs
            .iter()
            .map(|watched| watched.job.members.len())
            .sum();
        let period = if processes > MANY_PROCESSES {
            1.0 + LOOK_SECONDS
        } else {
            LOOK_SECONDS
        };
        let gap_seconds = self.looked_at.map(|then| seconds - then);
        if gap_seconds.is_some_and(|gap| gap < period) {
            return;
        }
        self.looked_at = Some(seconds);
        let deadline = self.sampler.deadline();
        self.find(snapshot, seconds, deadline);

        let is_shown = |watched: &Watched| self.shown.is_some_and(|pid| watched.job.has(pid));
        let depths = Vec::from_iter(
            self.jobs
                .iter()
                .map(|watched| Some(watched.course.depth(seconds, is_shown(watched)))),
        );
        self.look(&depths, Some(snapshot), deadline);
        let gap_seconds = gap_seconds.unwrap_or(0.0);
        self.judge(gap_seconds);
        if gap_seconds >= SPARSE_SECONDS
            && self.jobs.iter().any(|watched| watched.course.is_suspect())
        {
            for count in 1..=EXTRA_LOOKS {
                std::thread::sleep(BETWEEN_EXTRA_LOOKS);
                let depth = if count == EXTRA_LOOKS {
                    Depth::Everything
                } else {
                    Depth::MainStacks
                };
                let depths = Vec::from_iter(
                    self.jobs
                        .iter()
                        .map(|watched| watched.course.is_suspect().then_some(depth)),
                );
                self.look(&depths, None, deadline + BETWEEN_EXTRA_LOOKS * count as u32);
            }
            self.judge(gap_seconds);
        }
    }

    fn find(&mut self, snapshot: &Snapshot, seconds: f64, deadline: Instant) {
        let on_gpus = snapshot
            .processes
            .iter()
            .filter(|process| is_gpu_job(process));
        let mut on_gpus = Vec::from_iter(on_gpus.map(|process| process.identity.pid));
        on_gpus.sort_unstable();
        let seeds = [&on_gpus[..], &self.asked].concat();
        // A job that seems to stand still may have handed its work to a child that is not known
        // yet.
        let may_have_changed = |watched: &Watched| {
            watched.course.lacks_member(&watched.job) || watched.course.is_suspect()
        };
        if seeds == self.seeds
            && seconds - self.found_at < FIND_SECONDS
            && !self.jobs.iter().any(may_have_changed)
        {
            return;
        }
        let Some(found) = self
            .sampler
            .find(snapshot, on_gpus, self.asked.clone(), deadline)
        else {
            return;
        };
        self.seeds = seeds;
        self.found_at = seconds;
        let mut earlier = std::mem::take(&mut self.jobs);
        for job in found {
            let same = earlier
                .iter()
                .position(|watched| watched.job.is_continued_by(&job));
            let job = Arc::new(job);
            self.jobs.push(match same {
                Some(position) => Watched {
                    job,
                    ..earlier.remove(position)
                },
                None => {
                    self.jobs_found += 1;
                    Watched {
                        number: self.jobs_found,
                        job,
                        course: Course::new(self.window_seconds),
                    }
                }
            });
        }
    }

    /// Adds a sample to each job that has a depth.
    fn look(&mut self, depths: &[Option<Depth>], snapshot: Option<&Snapshot>, deadline: Instant) {
        let seconds = self.origin.elapsed().as_secs_f64();
        let due = self
            .jobs
            .iter_mut()
            .zip(depths)
            .filter_map(|(watched, &depth)| Some((watched, depth?)));
        let due = Vec::from_iter(due);
        let looks = self.sampler.look(
            &Vec::from_iter(
                due.iter()
                    .map(|(watched, depth)| (watched.job.clone(), *depth)),
            ),
            deadline,
        );
        for ((watched, depth), look) in due.into_iter().zip(looks) {
            watched
                .course
                .add(JobSample::new(seconds, look, &watched.job, snapshot), depth);
        }
    }

    fn judge(&mut self, gap_seconds: f64) {
        for watched in &mut self.jobs {
            watched.course.judge(&watched.job, gap_seconds);
        }
    }
}
