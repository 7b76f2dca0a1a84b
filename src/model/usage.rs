//! What each followed process used between two samples.
//!
//! When a parent waits for a child, the kernel adds the child's CPU time and I/O to the parent's
//! counters. Whatever was already counted for the child is subtracted here, so that it is not
//! counted twice. The rest stays with the parent: what the child used after its last sample, and
//! children that ended before any sample saw them. So the totals of a process tree are exact.

use crate::collect::tracking::{Followed, Interest};
use crate::snapshot::activity::{Life, ProcessActivity, Usage};
use crate::units::ProcessId;
use std::collections::BTreeMap;

/// How many samples to wait for an ended child's usage to appear in its parent's counters. The
/// parent is read before the child, so it can appear one sample late. If the parent ignores
/// SIGCHLD, it never appears.
const SAMPLES_TO_APPEAR: u8 = 2;

#[derive(Default)]
struct Account {
    /// As last read.
    counters: Option<Usage>,
    knows_io: bool,

    /// What was counted for ended children, and has yet to appear in this process's counters.
    already_counted: Usage,
    /// For how many more samples `already_counted` is expected to appear.
    samples_left: u8,
}

/// Remembers each process's last counters.
#[derive(Default)]
pub struct UsageMeter {
    accounts: BTreeMap<ProcessId, Account>,
}

impl UsageMeter {
    /// Calls `visit` for each process that is shown.
    pub fn measure(&mut self, followed: &[Followed], visit: &mut dyn FnMut(ProcessActivity<'_>)) {
        // The youngest go first, so that a child's usage still reaches its grandparent when its
        // parent has ended too.
        for child in followed.iter().rev().filter(|process| process.is_gone) {
            self.pass_to_parent(child, followed);
        }

        for process in followed {
            let account = self.accounts.entry(process.id()).or_default();
            let used = if process.is_unread {
                Usage::default()
            } else {
                account.take_usage(process)
            };
            if let Some(info) = &process.info {
                visit(ProcessActivity {
                    id: process.id(),
                    parent: process.stat.parent,
                    info,
                    has_new_info: process.has_new_info,
                    is_root: process.is_root,
                    is_asked_for: process.interest == Interest::Asked,
                    is_adopter: process.is_adopter,
                    life: life_of(process),
                    rss: process.rss(),
                    missed_peak: process.missed_peak,
                    knows_io: process.io.is_some(),
                    used,
                });
            }
            if process.is_gone {
                self.accounts.remove(&process.id());
            }
        }
    }

    fn pass_to_parent(&mut self, child: &Followed, followed: &[Followed]) {
        let parent = followed
            .iter()
            .rfind(|parent| parent.pid == child.stat.parent);
        // A sleeping process is seldom read again, so an orphan may still list its old parent. The
        // front adopts the orphans of the recorded command.
        let adopter = || {
            followed
                .iter()
                .find(|other| other.is_adopter && child.interest == Interest::Asked)
        };
        let Some(parent) = parent.or_else(adopter) else {
            return;
        };
        let mut counted = counters(child);
        counted.reaped_cpu_ns = counted.reaped_cpu_ns.saturating_add(counted.cpu_ns);
        counted.cpu_ns = 0;
        // The kernel does not pass this one on.
        counted.queued_ns = 0;
        if let Some(account) = self.accounts.get(&child.id()) {
            counted = counted.combine(account.already_counted, u64::saturating_add);
        }
        let account = self.accounts.entry(parent.id()).or_default();
        account.already_counted = account
            .already_counted
            .combine(counted, u64::saturating_add);
        account.samples_left = SAMPLES_TO_APPEAR;
    }
}

impl Account {
    fn take_usage(&mut self, process: &Followed) -> Usage {
        let now = counters(process);
        let before = match self.counters {
            // Its I/O has only just become readable, and did not all happen in this sample.
            Some(before) if !self.knows_io => Usage {
                io: now.io,
                ..before
            },
            Some(before) => before,
            None if process.is_newborn => Usage::default(),
            None => now,
        };
        let grown = now.combine(before, u64::saturating_sub);
        let mut used = grown.combine(self.already_counted, u64::saturating_sub);
        self.samples_left = self.samples_left.saturating_sub(1);
        self.already_counted = if self.samples_left == 0 {
            Usage::default()
        } else {
            self.already_counted.combine(grown, u64::saturating_sub)
        };
        self.counters = Some(now);
        self.knows_io = process.io.is_some();

        if process.is_adopter {
            used.cpu_ns = 0;
            used.queued_ns = 0;
        } else if !process.has_followed_children() {
            used.reaped_cpu_ns = 0;
        }
        used
    }
}

fn counters(process: &Followed) -> Usage {
    Usage {
        cpu_ns: process.cpu_ns,
        reaped_cpu_ns: process.reaped_cpu_ns,
        queued_ns: process.queued_ns,
        io: process.io.unwrap_or_default(),
    }
}

fn life_of(process: &Followed) -> Life {
    if process.is_gone {
        Life::Gone
    } else if process.stat.has_ended() {
        Life::Zombie
    } else if process.is_unread {
        Life::Unread
    } else {
        Life::Running
    }
}
