//! Whether a job makes progress, and if not, where it stands.

use super::Snapshot;
use super::finding::{Cause, Code, Finding, Severity};
use super::gpu::GpuIndex;
use super::owner::Owner;
use crate::text::{base_name, counted};
use crate::units::{Pid, rough_span};
use std::sync::Arc;

/// What a job is doing. docs/progress.md has the rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    // From best to worst, so that the greatest speaks for several jobs.
    Idle,
    Working,
    #[default]
    Unknown,
    Slow,
    Waiting,
    Stuck,
}

impl Verdict {
    pub const ALL: [Verdict; 6] = [
        Verdict::Working,
        Verdict::Idle,
        Verdict::Slow,
        Verdict::Waiting,
        Verdict::Stuck,
        Verdict::Unknown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Verdict::Working => "working",
            Verdict::Idle => "idle",
            Verdict::Slow => "slow",
            Verdict::Waiting => "waiting",
            Verdict::Stuck => "stuck",
            Verdict::Unknown => "unknown",
        }
    }
}

/// One call in a Python stack.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub file: Arc<str>,
    /// Since Python 3.11 with its class, such as `Event.wait`.
    pub function: Arc<str>,
    /// `None` for an instruction that the compiler has added.
    pub line: Option<u32>,
}

impl Frame {
    /// The function without its class.
    pub fn name(&self) -> &str {
        self.function.rsplit('.').next().unwrap_or_default()
    }

    /// Whether it lies outside Python's own library and the installed packages.
    pub fn is_users_own(&self) -> bool {
        let libraries = [
            "/site-packages/",
            "/dist-packages/",
            "/lib/python3",
            "/lib64/python3",
            "<frozen ",
        ];
        !libraries.iter().any(|part| self.file.contains(part))
    }

    /// Such as `train.py:212`.
    pub fn short_place(&self) -> String {
        self.place_in(base_name(&self.file))
    }

    /// With the file's whole path.
    pub fn place(&self) -> String {
        self.place_in(&self.file)
    }

    fn place_in(&self, file: &str) -> String {
        self.line
            .map_or(file.into(), |line| format!("{file}:{line}"))
    }
}

/// Processes, or threads, that are in the same place.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    pub pids: Vec<Pid>,
    /// Such as `ranks 0,1,3`, or a thread's name.
    pub label: String,
    /// What the kernel says that they wait for, in words.
    pub wait: Option<String>,
    /// Innermost first. Empty if they are not Python's, or could not be read.
    pub frames: Arc<[Frame]>,
    /// The other threads of the first of them.
    pub threads: Vec<Stack>,
    /// It belongs to workers or a launcher that the verdict does not blame.
    pub is_minor: bool,
}

impl Stack {
    /// Such as `rank 2, opening /data/x: load_shard data.py:88 < main train.py:30`. Of a deep stack
    /// it has the innermost frames, and the user's own innermost one.
    pub fn in_one_line(&self) -> String {
        const INNERMOST: usize = 12;
        let describe = |frame: &Frame| format!("{} {}", frame.function, frame.short_place());
        let (inner, outer) = self.frames.split_at(self.frames.len().min(INNERMOST));
        let mut frames = Vec::from_iter(inner.iter().map(describe));
        if !outer.is_empty() {
            let own = outer
                .iter()
                .find(|frame| frame.is_users_own())
                .filter(|_| !inner.iter().any(Frame::is_users_own));
            let among = own.map_or(String::new(), |frame| {
                format!(", among them {}", describe(frame))
            });
            frames.push(counted(outer.len(), "more frame") + &among);
        }
        let mut line = self.label.clone();
        line.extend(self.wait.as_ref().map(|wait| format!(", {wait}")));
        line.extend((!frames.is_empty()).then(|| format!(": {}", frames.join(" < "))));
        line
    }
}

/// Whether a job's stacks are worth reading.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Suspicion {
    #[default]
    None,
    /// It moves, but its ranks are uneven or its GPU lacks work.
    Weak,
    /// Some of it stands still, and no timer or client plainly explains that.
    Strong,
}

/// A GPU that a job works on.
#[derive(Clone, Debug, PartialEq)]
pub struct JobGpu {
    pub index: GpuIndex,
    pub address: String,
}

/// The verdict on one job, with its reasons.
#[derive(Clone, Default)]
pub struct JobProgress {
    /// Such as `python3 train.py`.
    pub title: String,
    pub owner: Owner,
    /// Its launcher, its ranks and their workers.
    pub pids: Vec<Pid>,
    pub ranks: Vec<RankLoad>,
    pub gpus: Vec<JobGpu>,
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    /// The ranks or workers that the rest wait for.
    pub culprits: Vec<Pid>,
    pub message: String,
    /// Whole sentences.
    pub evidence: Vec<String>,
    pub next_step: Option<String>,
    /// The odd one first.
    pub stacks: Vec<Stack>,
    pub watched_seconds: f64,
    pub suspicion: Suspicion,
    /// It is the job of the recorded command, or of a process that the user has named.
    pub is_asked_for: bool,
    /// The rest is filled in by a long watch. The number stays the same while the job lives.
    pub number: u64,
    /// For how long the verdict has held.
    pub lasted_seconds: f64,
    /// It has started several jobs, which have verdicts of their own.
    pub spans_jobs: bool,
}

impl JobProgress {
    /// Such as `python3 train.py (4 ranks)`.
    pub fn mention(&self) -> String {
        match self.ranks[..] {
            [only] => format!("{} (PID {})", self.title, only.pid),
            _ => format!("{} ({})", self.title, counted(self.ranks.len(), "rank")),
        }
    }

    /// The verdict with its cause, such as `slow: storage`.
    pub fn state(&self) -> String {
        match self.cause {
            Some(cause) => format!("{}: {}", self.verdict.name(), cause.name()),
            None => self.verdict.name().into(),
        }
    }

    /// The code of its finding. A card that throttles or is shared is reported as such.
    pub fn code(&self) -> Option<Code> {
        match (self.verdict, self.cause) {
            (Verdict::Stuck, _) => Some(Code::Stuck),
            (Verdict::Waiting, _) => Some(Code::Waiting),
            (Verdict::Slow, Some(Cause::Straggler)) => Some(Code::Straggler),
            (Verdict::Slow, Some(Cause::Throttled | Cause::SharedGpu)) => None,
            (Verdict::Slow, _) => Some(Code::Starved),
            _ => None,
        }
    }

    /// Without the stacks. It is about the first culprit and its GPU.
    pub fn finding(&self, snapshot: &Snapshot) -> Option<Finding> {
        let code = self.code()?;
        let (job, message) = (self.mention(), &self.message);
        let (severity, message) = match code {
            Code::Stuck => {
                let culprit = self
                    .stacks
                    .first()
                    .filter(|_| !self.culprits.is_empty() && self.pids.len() > 1);
                let place = culprit.map_or(String::new(), |stack| format!(", at {}", stack.label));
                let span = rough_span(self.lasted_seconds);
                (
                    Severity::Critical,
                    format!("{job} has been stuck for {span}{place}."),
                )
            }
            Code::Waiting => (Severity::Info, format!("{job} is waiting. {message}")),
            // Without a GPU, nothing costly stands idle.
            _ if self.gpus.is_empty() => (Severity::Info, format!("{job} is slow. {message}")),
            Code::Straggler => (
                Severity::Warning,
                format!("{job} has a straggler. {message}"),
            ),
            _ => (
                Severity::Warning,
                format!("{job} starves its GPU. {message}"),
            ),
        };
        let pid = self
            .culprits
            .first()
            .copied()
            .or(self.ranks.first().map(|rank| rank.pid));
        let its_parts = pid
            .and_then(|pid| snapshot.process(pid))
            .into_iter()
            .flat_map(|process| &process.parts);
        let its_gpu = its_parts
            .filter(|part| part.is_in_use)
            .find_map(|part| snapshot.gpu(part.gpu));
        let reason = (code == Code::Stuck).then_some(&self.message);
        Some(Finding {
            gpu: its_gpu
                .map(|gpu| &gpu.address)
                .or(self.gpus.first().map(|gpu| &gpu.address))
                .cloned(),
            pid,
            cause: self.cause,
            evidence: reason.into_iter().chain(&self.evidence).cloned().collect(),
            next_step: self.next_step.clone().map(Into::into),
            ..Finding::new(severity, code, message)
        })
    }
}

impl Snapshot {
    /// Gives each process the verdict on its job, and each GPU the worst of those on it.
    pub fn set_jobs(&mut self, jobs: Vec<JobProgress>) {
        for job in jobs.iter().filter(|job| !job.spans_jobs) {
            for gpu in self
                .gpus
                .iter_mut()
                .filter(|gpu| job.gpus.iter().any(|own| own.index == gpu.index))
            {
                gpu.progress = gpu.progress.max(Some(job.verdict));
            }
            let identities = self
                .processes
                .iter_mut()
                .map(|process| &mut process.identity);
            let holders = self.holders.iter_mut().map(|holder| &mut holder.identity);
            for identity in identities
                .chain(holders)
                .filter(|identity| job.pids.contains(&identity.pid))
            {
                identity.progress = Some(job.verdict);
                let load = job.ranks.iter().find(|rank| rank.pid == identity.pid);
                identity.workers_cpu_percent = load.and_then(|rank| rank.workers_cpu_percent);
            }
        }
        self.jobs = jobs;
    }

    pub fn job_of(&self, pid: Pid) -> Option<&JobProgress> {
        self.jobs
            .iter()
            .find(|job| !job.spans_jobs && job.pids.contains(&pid))
    }
}

/// One of the processes that do a job's work. A job that is not distributed has one.
#[derive(Clone, Copy)]
pub struct RankLoad {
    pub pid: Pid,
    /// What its workers use together; 100 is one core. `None` if it has none.
    pub workers_cpu_percent: Option<f64>,
}
