//! The verdict on a job, as one pure function of its recent samples. docs/progress.md has the
//! rules.
//!
//! A false `stuck` is worse than `unknown`. So each process gets a [`Stance`] that says what has
//! been proved of it, and a job is stuck only if none of them leaves a way out.

mod code;
pub mod course;
pub mod gpus;
mod observed;
mod slowness;
mod stacks;
mod stance;
mod standstill;
#[cfg(test)]
mod tests;

use crate::collect::progress::jobs::{Job, Member, Role};
use crate::collect::progress::{JobLook, NoStack};
use crate::snapshot::Snapshot;
use crate::snapshot::finding::Cause;
use crate::snapshot::progress::{JobProgress, RankLoad, Suspicion, Verdict};
use crate::text::ranges;
use crate::units::{Pid, rough_span};
use gpus::{GpuLook, Gpus};
use observed::Observed;
use stance::Stance;

/// A shorter watch shows where a job is, but not whether it moves.
const MIN_WATCH_SECONDS: f64 = 0.45;
/// A long prompt yields no token for a while.
const MIN_SECONDS_WITHOUT_TOKENS: f64 = 30.0;

/// What was seen of a job at one moment.
#[derive(Clone, Default)]
pub struct JobSample {
    /// On any clock that all samples share.
    pub seconds: f64,
    pub look: JobLook,
    /// Empty if the GPUs were not read this time.
    pub gpus: Vec<GpuLook>,
    pub server: Option<ServerLook>,
}

impl JobSample {
    /// `snapshot` is a reading of the GPUs and servers at about that time, if there is one.
    pub fn new(seconds: f64, look: JobLook, job: &Job, snapshot: Option<&Snapshot>) -> JobSample {
        JobSample {
            seconds,
            look,
            gpus: snapshot.map_or(Vec::new(), |snapshot| gpus::looks(snapshot, job)),
            server: snapshot.and_then(|snapshot| ServerLook::of(snapshot, job)),
        }
    }
}

/// What a job says of itself, if it is a model server.
#[derive(Clone, Copy)]
pub struct ServerLook {
    pub running: Option<u64>,
    pub tokens: Option<u64>,
}

impl ServerLook {
    fn of(snapshot: &Snapshot, job: &Job) -> Option<ServerLook> {
        let server = snapshot
            .servers
            .iter()
            .find(|server| server.pids.iter().any(|&pid| job.has(pid)))?;
        Some(ServerLook {
            running: server.load.running,
            tokens: server.load.tokens.map(|tokens| tokens.total),
        })
    }
}

/// All that the rules look at.
struct Scene<'a> {
    samples: &'a [JobSample],
    seconds: f64,
    /// In the order of the job's members.
    processes: Vec<Observed<'a>>,
    gpus: Gpus<'a>,
}

/// What a rule has found.
#[derive(Default)]
struct Conclusion {
    verdict: Verdict,
    cause: Option<Cause>,
    culprits: Vec<Pid>,
    message: String,
    evidence: Vec<String>,
    next_step: Option<String>,
}

/// `samples` are in order of time.
pub fn judge(job: &Job, samples: &[JobSample]) -> JobProgress {
    let scene = Scene::of(job, samples);
    let mut conclusion = conclude(&scene);
    conclusion
        .evidence
        .extend(scene.gpus.describe(conclusion.verdict));
    if conclusion.verdict > Verdict::Working {
        conclusion
            .evidence
            .extend(scene.describe_missing_stacks().map(String::from));
    }
    let first = scene.ranks().next().map(|rank| &rank.member.info);
    let load_of = |rank: &Observed<'_>| {
        let cores = scene
            .workers_of(rank)
            .map(|worker| worker.cores)
            .reduce(|sum, cores| sum + cores);
        RankLoad {
            pid: rank.pid(),
            workers_cpu_percent: cores
                .filter(|_| scene.seconds > 0.0)
                .map(|cores| cores * 100.0),
        }
    };
    JobProgress {
        suspicion: suspicion(&scene, conclusion.verdict),
        is_asked_for: job.is_asked_for,
        title: first.map(|info| info.title()).unwrap_or_default(),
        owner: first.map(|info| info.owner.clone()).unwrap_or_default(),
        pids: job.members.iter().map(|member| member.id.pid).collect(),
        ranks: scene.ranks().map(load_of).collect(),
        gpus: scene.gpus.list(),
        stacks: stacks::grouped(&scene, &conclusion.culprits),
        verdict: conclusion.verdict,
        cause: conclusion.cause,
        culprits: conclusion.culprits,
        message: conclusion.message,
        evidence: conclusion.evidence,
        next_step: conclusion.next_step,
        watched_seconds: scene.seconds,
        lasted_seconds: scene.seconds,
        ..JobProgress::default()
    }
}

fn suspicion(scene: &Scene<'_>, verdict: Verdict) -> Suspicion {
    match verdict {
        Verdict::Working | Verdict::Slow if slowness::may_hide_a_cause(scene) => Suspicion::Weak,
        Verdict::Working | Verdict::Slow => Suspicion::None,
        Verdict::Idle | Verdict::Unknown if scene.may_wait_for_task() => Suspicion::None,
        // A lock is excused by the other threads, which have to be read again to keep that verdict.
        Verdict::Idle if !scene.ranks().any(Observed::waits_on_others) => Suspicion::None,
        _ => Suspicion::Strong,
    }
}

fn conclude(scene: &Scene<'_>) -> Conclusion {
    if scene.seconds < MIN_WATCH_SECONDS {
        return Conclusion::new(
            Verdict::Unknown,
            "It has not been watched for long enough to see whether it moves.",
        );
    }
    if let Some(conclusion) = by_servers_word(scene) {
        return conclusion;
    }
    let conclusion = standstill::judge(scene).unwrap_or_else(|| slowness::judge(scene));
    match conclusion.verdict {
        Verdict::Stuck if scene.may_wait_for_task() => Conclusion {
            verdict: Verdict::Unknown,
            culprits: Vec::new(),
            ..conclusion.showing("A notebook or a server may wait in this way for its next task.")
        },
        Verdict::Idle if scene.has_requests() => Conclusion::new(
            Verdict::Unknown,
            format!(
                "It says that requests are running, but did nothing in {}.",
                scene.span()
            ),
        )
        .advising("Watch for longer, with --sample 40."),
        _ => conclusion,
    }
}

/// `None` unless it is a model server, and its counters settle the matter.
fn by_servers_word(scene: &Scene<'_>) -> Option<Conclusion> {
    let looks = Vec::from_iter(scene.samples.iter().filter_map(|sample| sample.server));
    let (first, last) = (looks.first()?, looks.last()?);
    let span = scene.span();
    let generated = last
        .tokens
        .zip(first.tokens)
        .map(|(last, first)| last.abs_diff(first));
    if let Some(tokens @ 1..) = generated {
        return Some(Conclusion::new(
            Verdict::Working,
            format!("It generated {tokens} tokens in {span}."),
        ));
    }
    if looks.iter().all(|look| look.running == Some(0)) && !scene.gpus.work() {
        return Some(Conclusion::new(
            Verdict::Idle,
            format!("It is a model server, and had no requests in {span}."),
        ));
    }
    // A server of embeddings has requests and no tokens, but its GPU works.
    let requests = looks.iter().map(|look| look.running).min()??;
    let stands_still =
        requests > 0 && generated == Some(0) && last.tokens > Some(0) && scene.gpus.rest_or_wait();
    let is_blocked = || {
        scene
            .ranks()
            .all(|rank| stance::of_rank(scene, rank).stance != Stance::Moving)
    };
    (stands_still
        && scene.seconds >= MIN_SECONDS_WITHOUT_TOKENS
        && (scene.gpus.only_wait() || is_blocked()))
    .then(|| {
        let requests = crate::text::counted(requests as usize, "request");
        Conclusion::new(
            Verdict::Stuck,
            format!("It generated no token in {span}, with {requests} running."),
        )
        .advising("Read the server's log, and restart it.")
    })
}

impl Conclusion {
    fn new(verdict: Verdict, message: impl Into<String>) -> Conclusion {
        Conclusion {
            verdict,
            message: message.into(),
            ..Conclusion::default()
        }
    }

    fn blaming(self, culprits: impl IntoIterator<Item = Pid>) -> Conclusion {
        Conclusion {
            culprits: culprits.into_iter().collect(),
            ..self
        }
    }

    fn showing(mut self, evidence: impl Into<String>) -> Conclusion {
        self.evidence.push(evidence.into());
        self
    }

    fn advising(self, next_step: impl Into<String>) -> Conclusion {
        Conclusion {
            next_step: Some(next_step.into()),
            ..self
        }
    }
}

impl<'a> Scene<'a> {
    fn of(job: &'a Job, samples: &'a [JobSample]) -> Scene<'a> {
        let seconds = samples
            .last()
            .zip(samples.first())
            .map_or(0.0, |(last, first)| last.seconds - first.seconds);
        let processes = job
            .members
            .iter()
            .map(|member| Observed::of(member, samples))
            .collect();
        Scene {
            samples,
            seconds,
            processes,
            gpus: Gpus::of(samples),
        }
    }

    /// A process that has only started the ranks, and waits for their end, is not one of them.
    fn ranks(&self) -> impl Iterator<Item = &Observed<'a>> + Clone {
        let has_started_ranks = |rank: &Observed<'_>| {
            self.processes
                .iter()
                .any(|other| other.member.role == Role::Rank && other.member.parent == rank.pid())
        };
        self.processes.iter().filter(move |process| {
            process.member.role == Role::Rank
                && !(has_started_ranks(process) && code::joins_processes(process.frames()))
        })
    }

    fn workers_of(
        &self,
        rank: &Observed<'_>,
    ) -> impl Iterator<Item = &Observed<'a>> + Clone + use<'_, 'a> {
        let role = Role::Worker { of: rank.pid() };
        self.processes
            .iter()
            .filter(move |process| process.member.role == role)
    }

    fn process(&self, pid: Pid) -> Option<&Observed<'a>> {
        self.processes.iter().find(|process| process.pid() == pid)
    }

    fn server(&self) -> Option<ServerLook> {
        self.samples.iter().rev().find_map(|sample| sample.server)
    }

    fn has_requests(&self) -> bool {
        self.server().is_some_and(|server| server.running > Some(0))
    }

    /// Whether it is a notebook, or a server that is not known to have requests.
    fn may_wait_for_task(&self) -> bool {
        !self.has_requests() && (self.server().is_some() || self.ranks().any(Observed::is_notebook))
    }

    /// Whether each rank has a number of its own.
    fn is_numbered(&self) -> bool {
        let mut numbers = std::collections::BTreeSet::new();
        self.ranks().all(|rank| {
            rank.member
                .info
                .rank
                .is_some_and(|number| numbers.insert(number))
        })
    }

    /// Whether the ranks work in step, so that one can hold up the others.
    fn is_distributed(&self) -> bool {
        let meet = || {
            self.ranks().any(|rank| {
                rank.stacks()
                    .any(|stack| code::collective_in(&stack.frames).is_some())
            })
        };
        (self.ranks().count() > 1 && (self.is_numbered() || meet())) || self.unseen_ranks() > 0
    }

    /// How many ranks the job has beyond those here.
    fn unseen_ranks(&self) -> usize {
        let size = self
            .ranks()
            .filter_map(|rank| rank.member.info.world.size)
            .max();
        (size.unwrap_or(0) as usize).saturating_sub(self.ranks().count())
    }

    /// For how long it was watched, in words.
    fn span(&self) -> String {
        rough_span(self.seconds)
    }

    /// Such as `ranks 0,1,3`, `worker 5010` or `PID 5003`.
    fn label(&self, members: &[&Member]) -> String {
        let plural = if members.len() == 1 { "" } else { "s" };
        let all_are = |test: fn(Role) -> bool| members.iter().all(|member| test(member.role));
        if self.is_numbered() && all_are(|role| role == Role::Rank) {
            return format!(
                "rank{plural} {}",
                ranges::compress(members.iter().filter_map(|member| member.info.rank))
            );
        }
        let noun = if all_are(|role| matches!(role, Role::Worker { .. })) {
            "worker"
        } else {
            "PID"
        };
        format!(
            "{noun}{plural} {}",
            ranges::compress(members.iter().map(|member| member.id.pid))
        )
    }

    /// As [`Scene::label`], and always with the PIDs.
    fn mention(&self, members: &[&Member]) -> String {
        let label = self.label(members);
        match members {
            [only] if self.is_numbered() && only.role == Role::Rank => {
                format!("{label} (PID {})", only.id.pid)
            }
            _ => label,
        }
    }

    fn describe_missing_stacks(&self) -> Option<&'static str> {
        let without = self.ranks().filter(|rank| rank.stacks().next().is_none());
        Some(
            match without
                .filter_map(|rank| rank.looks.iter().rev().find_map(|(_, look)| look.no_stack))
                .next()?
            {
                NoStack::Denied => {
                    "Its stacks and system calls may not be read; sudo would show them, or in a container --cap-add SYS_PTRACE."
                }
                NoStack::UnknownVersion => {
                    "Its version of Python has a layout that gpuwho does not know; py-spy dump or a newer gpuwho may show its stack."
                }
                NoStack::NotPython => {
                    "It is not Python; gdb -p PID would show its stack, and stops it meanwhile."
                }
                NoStack::Unreadable => {
                    "Its stack could not be read: its memory did not answer, or never held still."
                }
            },
        )
    }
}

/// For the start of a sentence.
fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}
