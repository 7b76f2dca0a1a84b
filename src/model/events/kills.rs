//! Says by what a process was killed.

use crate::collect::tracking::Killed;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::units::Bytes;

/// By their numbers on x86-64 and aarch64, from 1 on.
const SIGNALS: [&str; 15] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM",
];
/// These are how programs are asked to end, and how they end their own children.
const POLITE: [&str; 4] = ["HUP", "INT", "PIPE", "TERM"];
/// With less than this share free, `/dev/shm` counts as full.
const FULL_SHARE: f64 = 0.02;
/// One batch can fill a `/dev/shm` of this size between two readings. Docker's has 64 MiB.
const SMALL_SHARED_MEMORY: Bytes = Bytes::gib(1);
/// A test suite may crash many programs on purpose.
const MAX_EVENTS_A_MINUTE: usize = 20;

/// The rule for `killed`.
#[derive(Default)]
pub struct Kills {
    minute_began_at: f64,
    told: usize,
}

impl Kills {
    /// `gpu` is the address of one that it held.
    pub(super) fn observe(
        &mut self,
        killed: &Killed,
        gpu: Option<String>,
        seconds: f64,
    ) -> Option<Event> {
        let mut event = describe(killed, seconds)?;
        if seconds - self.minute_began_at >= 60.0 {
            *self = Kills {
                minute_began_at: seconds,
                told: 0,
            };
        }
        event.finding.gpu = gpu;
        // Those on a GPU and the OOM killer's victims are few, and must not be crowded out.
        if killed.has_held_gpu || killed.oom.is_some() {
            return Some(event);
        }
        self.told += 1;
        if self.told == MAX_EVENTS_A_MINUTE {
            event.finding.message += " Others like it are left out for the rest of this minute.";
        }
        (self.told <= MAX_EVENTS_A_MINUTE).then_some(event)
    }
}

fn describe(killed: &Killed, seconds: f64) -> Option<Event> {
    let finding = |severity, by: &str| {
        Finding::new(
            severity,
            Code::Killed,
            format!("{} (PID {}) was killed by {by}.", killed.title, killed.pid),
        )
        .blaming(killed.pid)
    };
    if let Some(oom) = &killed.oom {
        let finding = match oom.limit {
            Some(limit) => finding(Severity::Warning, &format!("the OOM killer; its cgroup allows {limit}"))
                .showing(format!("the limit is that of /{}", oom.folder))
                .advising("Raise the limit (docker --memory, --mem in Slurm, the pod's limit), or use fewer workers."),
            None => finding(Severity::Warning, "the OOM killer; its cgroup has no limit, so the machine ran out of memory")
                .advising("Use fewer workers, or run fewer programs on this machine."),
        };
        let finding = finding.showing(format!(
            "the kernel counted a kill as it ended; it held {} when last seen",
            killed.rss
        ));
        return Some(if killed.signal.is_some() {
            finding.fact_at(seconds)
        } else {
            finding.likely_at(seconds)
        });
    }
    let number = killed.signal?;
    let name = SIGNALS.get(number as usize - 1).copied();
    let signal = name.map_or(format!("signal {number}"), |name| {
        format!("SIG{name} (signal {number})")
    });
    if name.is_some_and(|name| POLITE.contains(&name)) {
        return killed
            .has_held_gpu
            .then(|| finding(Severity::Info, &signal).fact_at(seconds));
    }
    let space = killed.shared_memory.filter(|_| name == Some("BUS"));
    let is_full = space.is_some_and(|space| space.free.share_of(space.total) < FULL_SHARE);
    let Some(space) = space.filter(|space| is_full || space.total <= SMALL_SHARED_MEMORY) else {
        return Some(finding(Severity::Warning, &signal).fact_at(seconds));
    };
    let reason = if is_full { "while" } else { "probably because" };
    let finding = finding(
        Severity::Warning,
        &format!(
            "{signal}, {reason} its /dev/shm of {} was full",
            space.total
        ),
    )
    .showing(format!(
        "{} of it was free at a reading around that time",
        space.free
    ))
    .advising("Give it a larger /dev/shm: docker --shm-size, or a volume in memory for a pod.");
    Some(if is_full {
        finding.fact_at(seconds)
    } else {
        finding.likely_at(seconds)
    })
}
