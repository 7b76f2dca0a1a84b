//! What the samples show of one process.

use super::{JobSample, code};
use crate::collect::progress::jobs::Member;
use crate::collect::progress::waits::{Limit, Wait, WaitKind};
use crate::collect::progress::{ProcessLook, ThreadLook};
use crate::kernel::python::PythonStack;
use crate::kernel::scheduling::Schedstat;
use crate::snapshot::progress::Frame;
use crate::units::{NANOSECONDS_PER_SECOND, Pid};

/// One process over the time that it was watched. Its figures are means over that time.
pub struct Observed<'a> {
    pub member: &'a Member,
    /// Each with its time.
    pub looks: Vec<(f64, &'a ProcessLook)>,
    pub seconds: f64,
    /// The last sample has no look at it.
    pub is_missing: bool,
    /// The CPU use of all its threads, in cores.
    pub cores: f64,
    /// The share of the time in which its main thread was on a CPU.
    pub main_running: f64,
    /// The share in which that was ready, and waited for a CPU.
    pub main_queued: f64,
    /// Whether the main thread has run at all. `None` if the kernel does not say.
    pub has_woken: Option<bool>,
    pub io_bytes_per_second: f64,
    pub faults_per_second: f64,
}

/// A thread other than the main one.
pub struct OtherThread<'a> {
    pub look: &'a ThreadLook,
    /// Whether it has run since the first look at it, or is new. `None` if there was only one look.
    pub has_woken: Option<bool>,
    pub cores: f64,
}

fn rate(earlier: Option<u64>, later: Option<u64>, seconds: f64) -> Option<f64> {
    Some(later?.saturating_sub(earlier?) as f64 / seconds).filter(|_| seconds > 0.0)
}

/// The share of `seconds` that a thread has spent as `nanoseconds` counts.
fn share(
    earlier: &ThreadLook,
    later: &ThreadLook,
    seconds: f64,
    nanoseconds: fn(Schedstat) -> u64,
) -> Option<f64> {
    Some(
        rate(
            earlier.schedule.map(nanoseconds),
            later.schedule.map(nanoseconds),
            seconds,
        )? / NANOSECONDS_PER_SECOND,
    )
}

impl<'a> Observed<'a> {
    pub fn of(member: &'a Member, samples: &'a [JobSample]) -> Observed<'a> {
        let look_in = |sample: &'a JobSample| {
            Some((sample.seconds, sample.look.processes.get(&member.id.pid)?))
        };
        let mut observed = Observed {
            member,
            looks: samples.iter().filter_map(look_in).collect(),
            seconds: 0.0,
            is_missing: samples.last().and_then(look_in).is_none(),
            cores: 0.0,
            main_running: 0.0,
            main_queued: 0.0,
            has_woken: None,
            io_bytes_per_second: 0.0,
            faults_per_second: 0.0,
        };
        if let [(start, first), .., (end, last)] = observed.looks[..]
            && end > start
        {
            let seconds = end - start;
            observed.seconds = seconds;
            observed.cores = (last.cpu_seconds - first.cpu_seconds).max(0.0) / seconds;
            observed.main_running =
                share(&first.main, &last.main, seconds, |counts| counts.running_ns)
                    .unwrap_or(observed.cores.min(1.0));
            observed.main_queued =
                share(&first.main, &last.main, seconds, |counts| counts.queued_ns).unwrap_or(0.0);
            observed.has_woken = first
                .main
                .slices
                .zip(last.main.slices)
                .map(|(first, last)| first != last);
            observed.io_bytes_per_second =
                rate(first.io_bytes, last.io_bytes, seconds).unwrap_or(0.0);
            observed.faults_per_second = last.faults.saturating_sub(first.faults) as f64 / seconds;
        }
        observed
    }

    pub fn pid(&self) -> Pid {
        self.member.id.pid
    }

    pub fn is_notebook(&self) -> bool {
        let info = &self.member.info;
        info.script
            .as_deref()
            .is_some_and(|script| script.starts_with("ipykernel"))
            || info
                .task
                .as_deref()
                .is_some_and(|task| task.ends_with(".ipynb"))
    }

    /// Its main thread at each look.
    pub fn main_looks(
        &self,
    ) -> impl DoubleEndedIterator<Item = &'a ThreadLook> + Clone + use<'_, 'a> {
        self.looks.iter().map(|(_, look)| &look.main)
    }

    /// Of its main thread.
    pub fn stacks(&self) -> impl DoubleEndedIterator<Item = &'a PythonStack> + Clone + use<'_, 'a> {
        self.main_looks().filter_map(|look| look.stack.as_ref())
    }

    /// The latest; empty without a stack.
    pub fn frames(&self) -> &'a [Frame] {
        self.stacks().next_back().map_or(&[], |stack| &stack.frames)
    }

    /// The latest of its main thread, with its peers if any look has them. `None` if it always ran.
    pub fn wait(&self) -> Option<&'a Wait> {
        let mut waits = self
            .main_looks()
            .rev()
            .map(|look| &look.wait)
            .filter(|wait| wait.kind != WaitKind::Running);
        let latest = waits.clone().next()?;
        waits
            .find(|wait| wait.peers.is_some() && wait.file == latest.file)
            .or(Some(latest))
    }

    /// Whether its main thread waits for something that only another thread or process can
    /// give.
    pub fn waits_on_others(&self) -> bool {
        self.wait().is_some_and(|wait| {
            matches!(
                wait.kind,
                WaitKind::Lock(Limit::Untimed) | WaitKind::Channel
            )
        })
    }

    /// The share of the looks at its main thread for which `test` holds.
    pub fn share_of_looks(&self, test: impl Fn(&ThreadLook) -> bool) -> f64 {
        self.main_looks().filter(|look| test(look)).count() as f64 / self.looks.len().max(1) as f64
    }

    /// Whether its stacks are known over at least half of the time, and all agree by `test`.
    fn stacks_agree(&self, test: impl Fn(&PythonStack, &PythonStack) -> bool) -> bool {
        let mut times = self
            .looks
            .iter()
            .filter(|(_, look)| look.main.stack.is_some())
            .map(|(at, _)| at);
        let is_covered = times
            .next()
            .zip(times.next_back())
            .is_some_and(|(first, last)| last - first >= self.seconds / 2.0);
        let mut stacks = self.stacks();
        is_covered
            && stacks.next().is_some_and(|first| {
                !first.frames.is_empty() && stacks.all(|stack| test(first, stack))
            })
    }

    /// Whether it was always in one function, called in one way.
    pub fn stays_in_one_call(&self) -> bool {
        self.stacks_agree(|one, other| code::same_calls(&one.frames, &other.frames))
    }

    /// Whether it was never seen to carry out an instruction of Python.
    pub fn stays_on_one_instruction(&self) -> bool {
        self.stacks_agree(|one, other| one == other)
            && !self.main_looks().any(|look| look.has_stepped)
    }

    /// Whether it was always in one collective operation.
    pub fn stays_in_collective(&self) -> bool {
        self.stacks_agree(|one, other| {
            match (
                code::collective_in(&one.frames),
                code::collective_in(&other.frames),
            ) {
                (Some(one), Some(other)) => code::same_calls(one, other),
                _ => false,
            }
        })
    }

    /// `None` unless all of them have been read.
    pub fn other_threads(&self) -> Option<Vec<OtherThread<'a>>> {
        let mut complete = self
            .looks
            .iter()
            .filter_map(|(at, look)| Some((at, look.other_threads.as_ref()?)));
        let (end, last) = complete.next_back()?;
        let earlier = complete.next();
        let describe = |look: &'a ThreadLook| {
            let before = earlier.map(|(start, first)| {
                (
                    end - start,
                    first.iter().find(|before| before.id == look.id),
                )
            });
            OtherThread {
                look,
                has_woken: before
                    .map(|(_, before)| before.is_none_or(|before| before.slices != look.slices)),
                cores: before
                    .and_then(|(seconds, before)| {
                        share(before?, look, seconds, |counts| counts.running_ns)
                    })
                    .unwrap_or(0.0),
            }
        };
        Some(last.iter().map(describe).collect())
    }
}
