//! Whether a job makes progress, and if not, where it stands.

use super::finding::Cause;
use super::gpu::GpuIndex;
use super::owner::Owner;
use crate::text::base_name;
use crate::units::Pid;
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
}

/// One of the processes that do a job's work. A job that is not distributed has one.
#[derive(Clone, Copy)]
pub struct RankLoad {
    pub pid: Pid,
    /// What its workers use together; 100 is one core. `None` if it has none.
    pub workers_cpu_percent: Option<f64>,
}
