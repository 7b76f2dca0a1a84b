//! The verdict on a job of which some ranks, or all, do not move.

use super::gpus::Activity;
use super::observed::Observed;
use super::stance::{self, Excuse, Stance, Standing};
use super::{Conclusion, Scene, capitalised, code};
use crate::collect::progress::jobs::{Member, Role};
use crate::collect::progress::waits::{Limit, WaitKind};
use crate::snapshot::finding::Cause;
use crate::snapshot::progress::Verdict;
use crate::text::counted;

const WATCH_LONGER: &str = "Watch for longer, with --sample 60.";

/// `None` if the job moves.
pub fn judge<'a>(scene: &'a Scene<'a>) -> Option<Conclusion> {
    let ranks = Vec::from_iter(scene.ranks().map(|rank| stance::of_rank(scene, rank)));
    let all_are = |stance| ranks.iter().all(|rank| rank.stance == stance);
    if all_are(Stance::Missing) {
        // A script goes from one program to the next, and this one was too brief to be read.
        let goes_on = |process: &Observed<'_>| {
            process.member.role == Role::Launcher
                && !process.is_missing
                && process.has_woken == Some(true)
        };
        if !scene.is_numbered() && scene.processes.iter().any(goes_on) {
            return None;
        }
        return Some(Conclusion::new(
            Verdict::Unknown,
            "It ended while gpuwho watched, or /proc does not answer for it.",
        ));
    }
    if all_are(Stance::Stopped) {
        let message = format!("It is {}.", ranks[0].words());
        return Some(
            Conclusion::new(Verdict::Idle, message)
                .advising("If that was not meant, continue it with kill -CONT."),
        );
    }
    let conclusion = if scene.is_distributed() {
        together(scene, &ranks)
    } else {
        apart(scene, &ranks)
    }?;
    // One long kernel keeps its GPU at work while every thread sleeps.
    let may_wait_for_gpu = !ranks.iter().any(|rank| {
        rank.waits_for_no_rank()
            || rank.rank.stays_in_collective()
            || rank.kind() == WaitKind::Channel
    });
    if matches!(
        conclusion.verdict,
        Verdict::Stuck | Verdict::Idle | Verdict::Unknown
    ) && scene.gpus.work()
        && may_wait_for_gpu
    {
        let message = format!(
            "None of its processes moved in {}, but its GPU reads as if it worked.",
            scene.span()
        );
        return (!scene.gpus.have_readings_changed())
            .then(|| Conclusion::new(Verdict::Unknown, message).advising(WATCH_LONGER));
    }
    Some(conclusion)
}

/// For one process, or several that do not work in step.
fn apart(scene: &Scene<'_>, ranks: &[Standing<'_>]) -> Option<Conclusion> {
    // A launcher that numbers its ranks only looks after them. Any other may feed them.
    let feeders = scene
        .processes
        .iter()
        .filter(|process| process.member.role == Role::Launcher && !scene.is_numbered());
    let feeders = Vec::from_iter(feeders.map(|feeder| Standing {
        rank: feeder,
        stance: stance::of_process(scene, feeder),
        source: feeder,
    }));
    if ranks
        .iter()
        .chain(&feeders)
        .any(|process| process.stance == Stance::Moving)
    {
        return None;
    }
    if ranks.iter().any(Standing::spins) {
        let is_proved = ranks
            .iter()
            .all(|rank| matches!(rank.stance, Stance::Spinning | Stance::Blocked))
            && scene.gpus.has_power_fallen();
        return if is_proved {
            Some(stuck(scene, ranks, &[]))
        } else {
            unproved_spin(scene)
        };
    }
    let is_excused = |process: &&Standing<'_>| {
        matches!(process.stance, Stance::Polling | Stance::Excused(_))
            && !code::joins_processes(process.source.frames())
    };
    // Whoever is at the other end of a pipe has been looked at. Only Python shares its locks with
    // its children as a matter of course.
    let sharers = feeders
        .iter()
        .filter(|feeder| !feeder.source.frames().is_empty());
    if let Some(process) = ranks
        .iter()
        .chain(sharers)
        .filter(is_excused)
        .reduce(worse_excuse)
    {
        return Some(excused(scene, process));
    }
    match ranks
        .iter()
        .all(|rank| matches!(rank.stance, Stance::Blocked | Stance::Stopped))
    {
        true => Some(stuck(scene, ranks, &[])),
        false => Some(Conclusion::new(
            Verdict::Unknown,
            "Some of its processes ended while gpuwho watched, and the rest did not move.",
        )),
    }
}

/// For ranks that wait for each other.
fn together(scene: &Scene<'_>, ranks: &[Standing<'_>]) -> Option<Conclusion> {
    if ranks.iter().any(|rank| rank.stance == Stance::Moving) {
        return beside_moving_ranks(scene, ranks);
    }
    let mut waiters = Vec::from_iter(
        ranks
            .iter()
            .copied()
            .filter(Standing::surely_waits_for_ranks),
    );
    if waiters.is_empty() {
        waiters = largest_group(ranks.iter().copied().filter(Standing::may_wait_for_ranks));
        if waiters.len() * 2 <= ranks.len()
            && !ranks
                .iter()
                .any(|rank| rank.waits_for_no_rank() || rank.spins())
        {
            waiters.clear();
        }
    }
    let odd = except(ranks, &waiters);
    if odd.is_empty() {
        return all_waiting(scene, ranks);
    }
    if let Some(rank) = odd
        .iter()
        .filter(|rank| matches!(rank.stance, Stance::Polling | Stance::Excused(_)))
        .reduce(worse_excuse)
    {
        let is_known = rank.stance != Stance::Excused(Excuse::Unseen)
            && waiters
                .iter()
                .any(|waiter| waiter.stance != Stance::MaybeSpinning);
        return Some(if is_known {
            waiting(scene, &waiters, &odd)
        } else {
            excused(scene, rank)
        });
    }
    if odd.iter().any(Standing::spins) {
        return if waiters.iter().any(|waiter| !waiter.spins()) {
            Some(waiting(scene, &waiters, &odd))
        } else {
            unproved_spin(scene)
        };
    }
    if odd.iter().any(|rank| rank.stance == Stance::Missing) {
        let message = format!(
            "{} ended while gpuwho watched, or /proc does not answer for it.",
            capitalised(&mention(scene, &odd))
        );
        return Some(Conclusion::new(Verdict::Unknown, message).advising("Look again."));
    }
    // The odd ones are blocked. That is a hang, unless the others are at work and it is they who
    // wait.
    let are_clearly_odd = odd.iter().any(Standing::waits_for_no_rank);
    let is_proved = |waiter: &Standing<'_>| match waiter.stance {
        Stance::MaybeSpinning => {
            are_clearly_odd
                || (scene.gpus.activity_of(waiter.rank.pid()) == Activity::OnlyWaits
                    && waiter.rank.stays_in_one_call())
        }
        Stance::Excused(_) => are_clearly_odd || waiter.surely_waits_for_ranks(),
        _ => true,
    };
    Some(if !waiters.iter().all(is_proved) {
        partly_still(scene, &odd)
    } else if scene.unseen_ranks() > 0
        && !are_clearly_odd
        && !waiters.iter().any(Standing::surely_waits_for_ranks)
    {
        waiting_for_unseen(scene, ranks)
    } else {
        stuck(scene, &odd, &waiters)
    })
}

fn beside_moving_ranks(scene: &Scene<'_>, ranks: &[Standing<'_>]) -> Option<Conclusion> {
    let is_still = |rank: &Standing<'_>| {
        rank.surely_waits_for_ranks()
            || matches!(rank.stance, Stance::Blocked | Stance::Stopped)
            || (rank.may_wait_for_ranks()
                && (rank.stance != Stance::MaybeSpinning
                    || scene.gpus.activity_of(rank.rank.pid()) == Activity::OnlyWaits))
    };
    let still = Vec::from_iter(ranks.iter().copied().filter(is_still));
    if still.is_empty() {
        return None;
    }
    let all_may_wait = still
        .iter()
        .all(|rank| rank.surely_waits_for_ranks() || rank.may_wait_for_ranks());
    let do_wait =
        still.iter().any(Standing::surely_waits_for_ranks) || still.len() * 2 >= ranks.len();
    if all_may_wait && do_wait {
        // Without their stacks, ranks that compute with tiny kernels look the same.
        let is_only_a_guess = still
            .iter()
            .all(|rank| rank.stance == Stance::MaybeSpinning && !rank.rank.stays_in_one_call());
        return if is_only_a_guess {
            unproved_spin(scene)
        } else {
            Some(waiting(scene, &still, &except(ranks, &still)))
        };
    }
    let odd = Vec::from_iter(
        still
            .into_iter()
            .filter(|rank| !rank.surely_waits_for_ranks()),
    );
    Some(partly_still(scene, &odd))
}

fn all_waiting(scene: &Scene<'_>, ranks: &[Standing<'_>]) -> Option<Conclusion> {
    let is_proved = |rank: &Standing<'_>| match rank.stance {
        Stance::Spinning => {
            scene.gpus.activity_of(rank.rank.pid()) == Activity::OnlyWaits
                && rank.rank.stays_on_one_instruction()
        }
        stance => stance == Stance::Blocked,
    };
    let local_size = ranks
        .iter()
        .filter_map(|rank| rank.rank.member.info.world.local_size)
        .max()
        .unwrap_or(0) as usize;
    let gone = local_size.saturating_sub(ranks.len());
    let only_may_spin = ranks
        .iter()
        .all(|rank| rank.stance == Stance::MaybeSpinning);
    if scene.unseen_ranks() > gone && !only_may_spin {
        return Some(waiting_for_unseen(scene, ranks));
    }
    if !ranks.iter().all(is_proved) {
        let message = format!(
            "All its ranks stayed in one place for {}, which may be a hang or one long exchange.",
            scene.span()
        );
        return match ranks
            .iter()
            .filter(|rank| matches!(rank.stance, Stance::Excused(_)))
            .reduce(worse_excuse)
        {
            Some(rank) if !rank.surely_waits_for_ranks() => Some(excused(scene, rank)),
            _ if only_may_spin => unproved_spin(scene),
            _ => Some(Conclusion::new(Verdict::Unknown, message).advising(WATCH_LONGER)),
        };
    }
    let majority = largest_group(ranks.iter().copied());
    let odd = if majority.len() * 2 > ranks.len() {
        except(ranks, &majority)
    } else {
        Vec::new()
    };
    let next_step = if gone > 0 {
        format!(
            "{} of this machine's {local_size} has gone, and the others wait for it. Read its log.",
            counted(gone, "rank")
        )
    } else if majority.len() < ranks.len() {
        "The ranks wait in different calls, so they have not all taken the same path. Compare their stacks.".into()
    } else {
        "All ranks wait in the same call. Check that they pass it the same sizes, and look at the links between them; NCCL_DEBUG=INFO says more.".into()
    };
    Some(
        nothing_moved(scene)
            .blaming(odd.iter().map(|rank| rank.source.pid()))
            .advising(next_step),
    )
}

fn nothing_moved(scene: &Scene<'_>) -> Conclusion {
    Conclusion::new(
        Verdict::Stuck,
        format!("Nothing moved in {}.", scene.span()),
    )
}

fn stuck(scene: &Scene<'_>, culprits: &[Standing<'_>], waiters: &[Standing<'_>]) -> Conclusion {
    let first = culprits
        .iter()
        .find(|culprit| culprit.waits_for_no_rank())
        .unwrap_or(&culprits[0]);
    let wait = first.source.wait();
    let remedy = match first.kind() {
        _ if first.spins() => {
            "Its GPU may be in a kernel that never ends; look at the kernel log with gpuwho doctor."
                .into()
        }
        WaitKind::PipeEnd => {
            "That file is a named pipe, and nobody has opened its other end.".into()
        }
        WaitKind::Storage => match wait.and_then(|wait| wait.mount.as_ref()) {
            Some(mount) => format!("Look at that file, and at the mount {mount}."),
            None => "Look at that file.".into(),
        },
        WaitKind::Stopped => format!("Continue it with kill -CONT {}.", first.source.pid()),
        WaitKind::Channel => {
            "It waits for another process of the job, which does not move either; --all shows each."
                .into()
        }
        _ => "It waits for a lock or a thread, and none is at work; --all shows each thread."
            .to_string(),
    };
    let who = mention(scene, culprits);
    let what = if waiters.is_empty() {
        format!("{who} cannot go on")
    } else {
        format!("{who} never reached the others")
    };
    nothing_moved(scene)
        .blaming(culprits.iter().map(|culprit| culprit.source.pid()))
        .advising(format!("{what}. {remedy}"))
}

fn waiting(scene: &Scene<'_>, waiters: &[Standing<'_>], awaited: &[Standing<'_>]) -> Conclusion {
    let first = &awaited[0];
    let doing = match first.stance {
        Stance::Moving | Stance::MaybeSpinning | Stance::Spinning => {
            "busy with something else".into()
        }
        _ => first.words(),
    };
    let members = Vec::from_iter(waiters.iter().map(|waiter| waiter.rank.member));
    let verb = if awaited.len() == 1 { "is" } else { "are" };
    let message = format!(
        "For all of {}, {} waited for {}, which {verb} {doing}.",
        scene.span(),
        scene.label(&members),
        mention(scene, awaited)
    );
    Conclusion::new(Verdict::Waiting, message)
        .blaming(awaited.iter().map(|rank| rank.rank.pid()))
        .advising("That is usual while one rank evaluates, compiles or saves. If it lasts too long, look at where that one is.")
}

fn waiting_for_unseen(scene: &Scene<'_>, ranks: &[Standing<'_>]) -> Conclusion {
    let unseen = scene.unseen_ranks();
    let message = format!(
        "For all of {}, every rank here waited. {unseen} of the job's {} cannot be seen from here.",
        scene.span(),
        counted(unseen + ranks.len(), "rank")
    );
    Conclusion::new(Verdict::Waiting, message).advising(
        "Run gpuwho why on the job's other machines, and see whether all its ranks are alive.",
    )
}

fn partly_still(scene: &Scene<'_>, still: &[Standing<'_>]) -> Conclusion {
    let message = format!(
        "{} did not move in {}. The other ranks use the CPU, either to work or to wait.",
        capitalised(&mention(scene, still)),
        scene.span()
    );
    Conclusion::new(Verdict::Unknown, message).advising(WATCH_LONGER)
}

/// `None` where nothing speaks against work, as in a long call of a numerical library.
fn unproved_spin(scene: &Scene<'_>) -> Option<Conclusion> {
    let is_suspect = scene.ranks().any(|rank| {
        matches!(
            scene.gpus.activity_of(rank.pid()),
            Activity::OnlyWaits | Activity::Full
        )
    });
    let message = format!(
        "It used the CPU for {} with no other sign of progress. A wait for a hung kernel looks so, and so does a stream of tiny ones.",
        scene.span()
    );
    is_suspect.then(|| Conclusion::new(Verdict::Unknown, message).advising(WATCH_LONGER))
}

fn excused(scene: &Scene<'_>, process: &Standing<'_>) -> Conclusion {
    let span = scene.span();
    let subject_for = |process: &Observed<'_>| {
        if scene.processes.len() == 1 {
            "it".into()
        } else {
            scene.mention(&[process.member])
        }
    };
    let held_by_storage = |process: &Observed<'_>| {
        let words = process.wait().map_or("", |wait| &wait.words);
        let message = format!("For all of {span}, {} was {words}.", subject_for(process));
        Conclusion {
            cause: Some(Cause::Storage),
            ..Conclusion::new(Verdict::Slow, message).blaming([process.pid()])
        }
    };
    // Whether that is a hang cannot be seen, but it is plain what the job waits for.
    let on_storage = std::iter::once(process.rank)
        .chain(scene.workers_of(process.rank))
        .find(|process| {
            process.share_of_looks(|look| {
                matches!(look.wait.kind, WaitKind::Storage | WaitKind::Flush)
            }) == 1.0
        });
    if let Some(reader) = on_storage.filter(|_| process.excuse() == Excuse::Unseen) {
        return held_by_storage(reader).advising("Look at the disk or the mount.");
    }
    let subject = subject_for(process.source);
    let state = format!("It did nothing in {span}: {subject} is {}", process.words());
    match process.excuse() {
        Excuse::Timer | Excuse::Request if matches!(process.kind(), WaitKind::Lock(Limit::Untimed) | WaitKind::Channel) => {
            Conclusion::new(Verdict::Idle, format!("{state}, while another thread sleeps or waits for input."))
        }
        Excuse::Timer | Excuse::Request => Conclusion::new(Verdict::Idle, state + "."),
        Excuse::Outside => Conclusion::new(Verdict::Unknown, state + ", and what it waits for lies outside the job.")
            .advising("If it has started its work elsewhere, as srun, ssh and docker do, run gpuwho why there."),
        Excuse::OtherThread => Conclusion::new(Verdict::Unknown, state + ", and another thread may still end that wait.").advising("--all shows each thread."),
        Excuse::Unseen => Conclusion::new(Verdict::Unknown, state + ", and gpuwho cannot see whether that will end."),
        Excuse::Writing => held_by_storage(process.source).advising("A large write can take that long. If it goes on, look at the disk or the mount."),
    }
}

/// The one that says less for the job being idle.
fn worse_excuse<'a, 'b>(one: &'b Standing<'a>, other: &'b Standing<'a>) -> &'b Standing<'a> {
    if other.excuse() > one.excuse() {
        other
    } else {
        one
    }
}

fn mention(scene: &Scene<'_>, ranks: &[Standing<'_>]) -> String {
    let members: Vec<&Member> = ranks.iter().map(|rank| rank.source.member).collect();
    scene.mention(&members)
}

fn except<'a>(ranks: &[Standing<'a>], others: &[Standing<'a>]) -> Vec<Standing<'a>> {
    ranks
        .iter()
        .copied()
        .filter(|rank| {
            others
                .iter()
                .all(|other| other.rank.pid() != rank.rank.pid())
        })
        .collect()
}

/// The most ranks that are in the same place.
fn largest_group<'a>(ranks: impl Iterator<Item = Standing<'a>> + Clone) -> Vec<Standing<'a>> {
    let are_alike = |one: &Standing<'_>, other: &Standing<'_>| {
        code::same_calls(one.rank.frames(), other.rank.frames())
            && (!one.rank.frames().is_empty() || one.kind() == other.kind())
    };
    let groups = ranks
        .clone()
        .map(|one| Vec::from_iter(ranks.clone().filter(|other| are_alike(&one, other))));
    groups.max_by_key(Vec::len).unwrap_or_default()
}

impl Standing<'_> {
    fn spins(&self) -> bool {
        matches!(self.stance, Stance::Spinning | Stance::MaybeSpinning)
    }

    fn kind(&self) -> WaitKind {
        self.source
            .wait()
            .filter(|_| !self.spins())
            .map_or(WaitKind::Running, |wait| wait.kind)
    }

    fn words(&self) -> String {
        self.source
            .wait()
            .map_or("running".into(), |wait| wait.words.clone())
    }

    fn excuse(&self) -> Excuse {
        match self.stance {
            Stance::Excused(excuse) => excuse,
            // Its loader owes it a batch, so it has something to do.
            _ if code::waits_for_batch(self.rank.frames()) => Excuse::Unseen,
            _ => Excuse::Request,
        }
    }

    fn surely_waits_for_ranks(&self) -> bool {
        let sleeps = matches!(
            self.stance,
            Stance::Blocked | Stance::Polling | Stance::Excused(_)
        );
        self.stance == Stance::Spinning
            || (sleeps && self.rank.stays_in_collective() && !self.waits_for_no_rank())
    }

    /// Whether its wait is of a kind in which ranks meet.
    fn may_wait_for_ranks(&self) -> bool {
        let is_own = self.source.pid() == self.rank.pid();
        match self.stance {
            Stance::MaybeSpinning => true,
            Stance::Blocked
            | Stance::Excused(Excuse::Unseen | Excuse::Outside | Excuse::OtherThread) => {
                is_own && matches!(self.kind(), WaitKind::Lock(_) | WaitKind::Channel)
            }
            _ => false,
        }
    }

    /// Whether it is held by something that no other rank can be the cause of.
    fn waits_for_no_rank(&self) -> bool {
        let is_for_worker = self.source.pid() != self.rank.pid();
        self.stance == Stance::Stopped
            || (self.stance == Stance::Blocked
                && (is_for_worker || matches!(self.kind(), WaitKind::PipeEnd | WaitKind::Storage)))
    }
}
