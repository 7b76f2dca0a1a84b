//! Memory that nobody seems to hold, and who probably does.

use crate::collect::sample::Sample;
use crate::kernel::daemons;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::{Gpu, IDLE_PERCENT, MUCH_UNATTRIBUTED};
use crate::snapshot::process::{Holder, Identity, MIN_IN_USE, Part, Process};
use crate::text::counted;
use crate::units::Pid;

/// What speaks against a holder that no memory is credited to, from the most to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    KilledButStuck,
    OrphanedWorker,
    /// `nohup` and `setsid` leave a working script like this too.
    AdoptedScript,
    OnlyOpen,
}

struct Suspects<'a> {
    first: &'a Identity,
    suspicion: Suspicion,
    /// They are as suspect as the first.
    others: Vec<Pid>,
}

/// `sees_all` says that no process is hidden from gpuwho.
pub fn judge(
    sample: &Sample,
    snapshot: &Snapshot,
    gpu: &Gpu,
    sees_all: bool,
    findings: &mut Vec<Finding>,
) {
    findings.extend(held_outside(gpu));
    for (process, part) in snapshot.parts_on(gpu) {
        if sample.departed.contains(&process.identity.pid) && part.size() >= MIN_IN_USE {
            findings.push(holder_gone(snapshot, gpu, &process.identity, part));
        }
    }
    findings.extend(unattributed(sample, snapshot, gpu, sees_all));
}

fn held_outside(gpu: &Gpu) -> Option<Finding> {
    let outside = gpu.outside?;
    let predicate = format!("has {outside} held by processes outside this container.");
    Some(Finding::about(
        gpu,
        Severity::Info,
        Code::HeldOutside,
        predicate,
    ))
}

fn holder_gone(snapshot: &Snapshot, gpu: &Gpu, identity: &Identity, part: &Part) -> Finding {
    let pid = identity.pid;
    let predicate = format!(
        "still charges {} to PID {pid}, which has ended.",
        part.size()
    );
    let evidence = match identity.state {
        Some(state) => format!("/proc/{pid}/stat: state {state}"),
        None => format!("the driver lists PID {pid}, and /proc/{pid} does not exist"),
    };
    let finding = Finding::about(gpu, Severity::Warning, Code::HolderGone, predicate)
        .needing_reset()
        .blaming(pid)
        .showing(evidence);
    match suspects(snapshot, gpu) {
        Some(suspects) => suspects.named_in(finding, gpu),
        None => finding,
    }
}

fn unattributed(
    sample: &Sample,
    snapshot: &Snapshot,
    gpu: &Gpu,
    sees_all: bool,
) -> Option<Finding> {
    let unexplained = gpu.unattributed.unwrap_or_default() - gpu.outside.unwrap_or_default();
    if unexplained < MUCH_UNATTRIBUTED || lacks_figures_of_a_user(sample, snapshot, gpu) {
        return None;
    }
    let suspects = suspects(snapshot, gpu);
    let is_abandoned = suspects
        .as_ref()
        .is_some_and(|suspects| suspects.suspicion < Suspicion::OnlyOpen);

    let used = gpu.vram.used.unwrap_or_default();
    let seen = counted(snapshot.parts_on(gpu).count(), "process");
    let predicate =
        format!("has {unexplained} of VRAM in use that no visible process accounts for.");
    let mut finding = Finding::about(gpu, Severity::Info, Code::Unattributed, predicate)
        .showing(format!("{used} in use, {seen} seen"));
    if gpu.is_numa_node && !is_abandoned {
        finding.message += " Linux manages this memory too, so it may be the page cache.";
        return Some(finding.advising(
            "To free the page cache, run as root: sync; echo 1 > /proc/sys/vm/drop_caches",
        ));
    }

    // Jobs open every card of a node, so only a program that works on this one counts.
    let is_in_use = snapshot
        .parts_on(gpu)
        .any(|(process, part)| part.is_in_use && !process.identity.info.serves_the_machine());
    let has_no_holder = sample.has_every_holder && suspects.is_none() && !is_in_use;
    let sees_all = sees_all && !may_have_unseen_users(sample, snapshot, gpu);
    if sees_all && (is_abandoned || has_no_holder) {
        finding.severity = Severity::Warning;
    }
    if let Some(suspects) = suspects {
        return Some(suspects.named_in(finding, gpu));
    }
    if sees_all {
        finding = finding.advising(
            "The driver keeps some memory for its programs. If this stays after they have ended, \
             only a reload of the driver or a reboot frees it.",
        );
    }
    if sees_all && has_no_holder {
        finding.message += match possible_holders(snapshot, gpu).next() {
            None => " No program has it open, daemons aside.",
            Some(_) => " Those who have it open hold none of it.",
        };
        finding = finding.advising(format!(
            "`gpuwho ps --holders --gpu {}` also finds programs that only have it mapped. \
             If there is none, only a reset of the GPU or a reboot frees the memory.",
            gpu.index
        ));
    }
    Some(finding)
}

/// Whether it can have users that are no process of this system: those of Windows or of a sandbox's
/// host, or virtual machines.
fn may_have_unseen_users(sample: &Sample, snapshot: &Snapshot, gpu: &Gpu) -> bool {
    let mut programs = snapshot.holders.iter().map(|holder| &holder.identity.info);
    sample.host.platform.is_some()
        || (gpu.capabilities.has_own_interface && !sample.fully_listed.contains(&gpu.index))
        || programs.any(|info| info.is_daemon && daemons::serves_virtual_machines(&info.name))
}

/// Whether the driver is silent about some program's memory, which could then be all of it.
fn lacks_figures_of_a_user(sample: &Sample, snapshot: &Snapshot, gpu: &Gpu) -> bool {
    // A vendor's own list leaves out those who hold nothing, so a missing figure there means none.
    let has_full_list = sample.fully_listed.contains(&gpu.index);
    snapshot.parts_on(gpu).any(|(process, part)| {
        let is_left_out_of_list = has_full_list && !part.is_listed();
        part.vram().is_none() && !process.identity.info.serves_the_machine() && !is_left_out_of_list
    })
}

/// Everyone but daemons and monitors who has this GPU open, or only a node that could stand for it.
fn possible_holders<'a>(snapshot: &'a Snapshot, gpu: &'a Gpu) -> impl Iterator<Item = &'a Holder> {
    snapshot.holders.iter().filter(move |holder| {
        let may_hold_it = holder.gpus.contains(&gpu.index)
            || holder.has_unknown_gpu
            || (holder.gpus.is_empty() && holder.holds_driver(gpu.driver.as_deref()));
        let info = &holder.identity.info;
        may_hold_it && !info.serves_the_machine() && !daemons::is_monitor(&info.name)
    })
}

fn suspects<'a>(snapshot: &'a Snapshot, gpu: &'a Gpu) -> Option<Suspects<'a>> {
    let mut worst: Option<Suspects<'_>> = None;
    for holder in possible_holders(snapshot, gpu) {
        let Some(suspicion) = suspicion(snapshot, gpu, &holder.identity) else {
            continue;
        };
        match &mut worst {
            Some(worst) if worst.suspicion == suspicion => worst.others.push(holder.identity.pid),
            Some(worst) if worst.suspicion < suspicion => {}
            _ => {
                worst = Some(Suspects {
                    first: &holder.identity,
                    suspicion,
                    others: Vec::new(),
                })
            }
        }
    }
    worst
}

fn suspicion(snapshot: &Snapshot, gpu: &Gpu, identity: &Identity) -> Option<Suspicion> {
    if snapshot
        .process(identity.pid)
        .is_some_and(Process::has_memory)
    {
        return None;
    }
    if identity.is_killed && identity.state == Some('D') {
        return Some(Suspicion::KilledButStuck);
    }
    // A forked child inherits its parent's descriptors, and holds nothing of its own while the
    // parent lives.
    if identity
        .parent
        .is_some_and(|parent| snapshot.holder(parent).is_some())
    {
        return None;
    }
    let info = &identity.info;
    let is_adopted = identity.parent == Some(1);
    // systemd is the parent of every service, and a card that works has somebody at work on it.
    let is_service = info
        .owner
        .cgroup
        .unit
        .as_ref()
        .is_some_and(|unit| unit.ends_with(".service"))
        && !info.owner.is_job();
    let is_working = gpu.load_over_time() > Some(IDLE_PERCENT)
        && !snapshot.parts_on(gpu).any(|(_, part)| part.is_in_use);
    if identity.is_helper || (is_adopted && info.is_spawned) {
        Some(Suspicion::OrphanedWorker)
    } else if is_adopted && info.script.is_some() && !is_service && !is_working {
        Some(Suspicion::AdoptedScript)
    } else {
        Some(Suspicion::OnlyOpen)
    }
}

impl Suspects<'_> {
    fn named_in(&self, mut finding: Finding, gpu: &Gpu) -> Finding {
        let pid = self.first.pid;
        let mut name = self.first.mention();
        if let Some(user) = self.first.user() {
            name += &format!(" of {user}");
        }
        finding.message += &match self.suspicion {
            Suspicion::KilledButStuck => {
                format!(" The likely holder is {name}, which was killed but is stuck in the kernel")
            }
            Suspicion::OrphanedWorker | Suspicion::AdoptedScript => {
                format!(" The likely holder is {name}, whose parent has ended")
            }
            Suspicion::OnlyOpen => format!(" It may belong to {name}, which has the GPU open"),
        };
        finding.message += &match self.others.len() {
            0 => ".".into(),
            others => format!(", and {others} more like it."),
        };
        finding.needs_reset_command &= matches!(self.suspicion, Suspicion::KilledButStuck);
        let next_step = match self.suspicion {
            Suspicion::KilledButStuck => format!(
                "See where it waits: cat /proc/{pid}/task/*/stack. If that is the GPU driver, \
                 only a reset or a reboot frees the memory."
            ),
            Suspicion::OrphanedWorker | Suspicion::AdoptedScript => {
                let mut pids = pid.to_string();
                for other in &self.others {
                    pids += &format!(" {other}");
                }
                let them = if self.others.is_empty() {
                    "its job is over, end it"
                } else {
                    "their job is over, end them"
                };
                format!("If {them}: kill -KILL {pids}")
            }
            Suspicion::OnlyOpen => format!(
                "List who has it open with `gpuwho ps --holders --gpu {}`, and end what is left \
                 of a finished job.",
                gpu.index
            ),
        };
        if self.suspicion != Suspicion::OnlyOpen {
            finding.other_pids.clone_from(&self.others);
        }
        finding.blaming(pid).advising(next_step)
    }
}
