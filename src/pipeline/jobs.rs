//! Finds jobs and samples them, for `why` and for every command that keeps running.

use super::Pipeline;
use super::plan::{Plan, Search};
use crate::collect::host;
use crate::collect::progress::jobs::{Job, JobFinder, Seeds};
use crate::collect::progress::{self, Depth, Interpreters, JobLook};
use crate::model::progress::{self as verdicts, JobSample};
use crate::model::selection::UnknownGpu;
use crate::os::child;
use crate::os::lanes::Lanes;
use crate::os::reader::Reader;
use crate::snapshot::Snapshot;
use crate::snapshot::process::Process;
use crate::snapshot::progress::{JobProgress, Verdict};
use crate::units::Pid;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const USUAL_WATCH: Duration = Duration::from_secs(5);
/// `why` looks so many times. The number is prime, so that it does not fall in step with a job.
const LOOKS: u32 = 53;
const MIN_LOOK_PERIOD: Duration = Duration::from_millis(20);
/// The GPUs and all threads are read at every so many looks, and at the last.
const LOOKS_PER_FULL_LOOK: u32 = 18;

/// A job, and the samples that `why` has taken of it.
struct SampledJob {
    job: Arc<Job>,
    samples: Vec<JobSample>,
}

/// Keeps the list of jobs up to date, and reads their processes on lanes.
pub struct JobSampler {
    lanes: Lanes,
    timeout: Duration,
    finder: Arc<JobFinder>,
    interpreters: Interpreters,
    /// gpuwho's own processes, if the root shows them.
    own: Vec<Pid>,
}

/// Whether its job is one that `why` judges unasked. Browsers and games hold GPUs too.
pub fn is_gpu_job(process: &Process) -> bool {
    let info = &process.identity.info;
    let computes = process.is_compute()
        || info.rank.is_some()
        || !process.models.is_empty()
        || info
            .script
            .as_deref()
            .is_some_and(|script| script.ends_with(".py"));
    computes && !process.identity.is_desktop && process.parts.iter().any(|part| part.is_in_use)
}

impl JobSampler {
    pub fn new(lanes: Lanes, timeout: Duration) -> JobSampler {
        let shows_own_pids = host::shows_own_pids(&mut Reader::unwatched(lanes.root().clone()));
        let own = if shows_own_pids {
            vec![std::process::id(), child::parent_pid()]
        } else {
            Vec::new()
        };
        JobSampler {
            lanes,
            timeout,
            finder: Arc::default(),
            interpreters: Interpreters::default(),
            own,
        }
    }

    /// When a step that begins now is given up.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// The jobs of `pids` and of `asked`, as [`Seeds`] has them. `None` if the search did not end
    /// in time.
    pub fn find(
        &mut self,
        snapshot: &Snapshot,
        pids: Vec<Pid>,
        asked: Vec<Pid>,
        deadline: Instant,
    ) -> Option<Vec<Job>> {
        if pids.is_empty() && asked.is_empty() {
            self.finder = Arc::default();
            self.interpreters.keep(|_| false);
            return Some(Vec::new());
        }
        let seeds = Seeds {
            pids,
            asked,
            gpu_users: snapshot
                .processes
                .iter()
                .filter(|process| is_gpu_job(process))
                .map(|process| process.identity.pid)
                .collect(),
            servers: snapshot
                .servers
                .iter()
                .map(|server| server.pids.clone())
                .collect(),
            own: self.own.clone(),
        };
        let finder = self.finder.clone();
        let (jobs, finder) = self.lanes.run(deadline, &mut Vec::new(), move |reader| {
            finder.find(reader, &seeds)
        })?;
        self.finder = Arc::new(finder);
        self.interpreters
            .keep(|id| jobs.iter().any(|job| job.has(id.pid)));
        Some(jobs)
    }

    /// One look at each job, at the depth that goes with it. That of a job which does not
    /// answer in time has no process.
    pub fn look(&self, jobs: &[(Arc<Job>, Depth)], deadline: Instant) -> Vec<JobLook> {
        let start = |(job, depth): &(Arc<Job>, Depth)| {
            let (job, depth, interpreters) = (job.clone(), *depth, self.interpreters.clone());
            self.lanes
                .start(move |reader| progress::look(reader, &job, depth, &interpreters))
        };
        let tasks = Vec::from_iter(jobs.iter().map(start));
        self.lanes
            .wait(deadline, &|| tasks.iter().all(|task| task.is_done()));
        tasks
            .into_iter()
            .map(|task| task.finish(&mut Vec::new()).unwrap_or_default())
            .collect()
    }
}

impl SampledJob {
    fn new(job: Job) -> SampledJob {
        SampledJob {
            job: Arc::new(job),
            samples: Vec::new(),
        }
    }

    /// Judges the samples from the time `since` on.
    fn judge(&self, since: f64) -> JobProgress {
        let first = self
            .samples
            .partition_point(|sample| sample.seconds < since);
        verdicts::judge(&self.job, &self.samples[first..])
    }
}

/// The longest that [`Pipeline::judge_jobs`] takes beyond one reading. It may watch twice, and each
/// time the last reading, search and look may all run late.
pub fn longest_judgement(time: Duration, timeout: Duration) -> Duration {
    (time + timeout * 6) * 2
}

/// Why `why` has nothing to judge.
pub enum NoJobs {
    UnknownGpu(UnknownGpu),
    Failed(String),
}

/// What `why` has found.
pub struct Judgement {
    /// The last reading of the whole machine.
    pub snapshot: Snapshot,
    /// Worst first.
    pub jobs: Vec<JobProgress>,
}

impl Pipeline {
    /// Watches the selected jobs for `time`. `on_start` is called once there are some.
    pub fn judge_jobs(
        &mut self,
        time: Duration,
        on_start: &dyn Fn(usize),
    ) -> Result<Judgement, NoJobs> {
        let mut sampler = JobSampler::new(self.lanes.clone(), self.config.timeout);
        let mut snapshot = self.collect(&Plan::SNAPSHOT).snapshot;
        let pids = self
            .selector
            .job_pids(&snapshot, is_gpu_job)
            .map_err(NoJobs::UnknownGpu)?;
        let found = sampler.find(&snapshot, pids.clone(), Vec::new(), sampler.deadline());
        let found = found.ok_or_else(|| {
            NoJobs::Failed(
                "the list of processes did not answer in time; try a longer --timeout".into(),
            )
        })?;
        if let Some(pid) = self
            .selector
            .named_pids()
            .iter()
            .find(|&&pid| !found.iter().any(|job| job.has(pid)))
        {
            return Err(NoJobs::Failed(format!(
                "there is no process {pid}, or it is hidden from this user"
            )));
        }
        let mut jobs = Vec::from_iter(found.into_iter().map(SampledJob::new));
        if jobs.is_empty() {
            return Ok(Judgement {
                snapshot,
                jobs: Vec::new(),
            });
        }
        on_start(jobs.len());
        let start = Instant::now();
        self.sample_jobs(&mut sampler, &mut jobs, &mut snapshot, &pids, start, time);
        // A job that has only just come to a halt would pass for one that works.
        let tail = start.elapsed().as_secs_f64() - (time.as_secs_f64() * 0.4).max(0.55);
        let has_just_halted = |job: &SampledJob| {
            job.judge(0.0).verdict < Verdict::Stuck && job.judge(tail).verdict == Verdict::Stuck
        };
        if jobs.iter().any(has_just_halted) {
            jobs.iter_mut().for_each(|job| job.samples.clear());
            self.sample_jobs(&mut sampler, &mut jobs, &mut snapshot, &pids, start, time);
        }
        let mut jobs = Vec::from_iter(jobs.iter().map(|job| job.judge(0.0)));
        jobs.sort_by_key(|job| std::cmp::Reverse(job.verdict));
        Ok(Judgement { snapshot, jobs })
    }

    /// Samples the jobs for `time`. The samples' times count from `origin`.
    fn sample_jobs(
        &mut self,
        sampler: &mut JobSampler,
        jobs: &mut [SampledJob],
        snapshot: &mut Snapshot,
        pids: &[Pid],
        origin: Instant,
        time: Duration,
    ) {
        let start = Instant::now();
        let period = (time / LOOKS).max(MIN_LOOK_PERIOD);
        let mut next_full = start;
        loop {
            let is_last = start.elapsed() >= time;
            let is_first = next_full == start;
            let is_full = is_last || Instant::now() >= next_full;
            if is_full {
                next_full += (period * LOOKS_PER_FULL_LOOK).min(time / 3).max(period);
            }
            if is_full && !is_first {
                *snapshot = self
                    .collect(&Plan {
                        search: Search::KnownOnly,
                        ..Plan::SNAPSHOT
                    })
                    .snapshot;
                for job in sampler
                    .find(snapshot, pids.to_vec(), Vec::new(), sampler.deadline())
                    .unwrap_or_default()
                {
                    if let Some(watched) = jobs
                        .iter_mut()
                        .find(|watched| watched.job.is_continued_by(&job))
                    {
                        watched.job = Arc::new(job);
                    }
                }
            }
            let depth = if is_full {
                Depth::Everything
            } else {
                Depth::MainStacks
            };
            let seconds = origin.elapsed().as_secs_f64();
            let due = Vec::from_iter(jobs.iter().map(|sampled| (sampled.job.clone(), depth)));
            for (sampled, look) in jobs.iter_mut().zip(sampler.look(&due, sampler.deadline())) {
                sampled.samples.push(JobSample::new(
                    seconds,
                    look,
                    &sampled.job,
                    is_full.then_some(snapshot),
                ));
            }
            if is_last {
                return;
            }
            let next = super::plan::next_tick(start, period).min(start + time);
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
        }
    }
}
