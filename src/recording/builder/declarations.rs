//! The processes and series that a recording declares.

use super::RunBuilder;
use super::registry::SeriesHandle;
use crate::recording::Ticks;
use crate::recording::record::{Holder, MetricName, ProcessDeclaration, SeriesDeclaration};
use crate::recording::run::Origin;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::panel::{Panel, Timing, Unit};
use crate::units::{Pid, ProcessId};
use std::collections::BTreeSet;

/// The processes that `report --pid` names, and their descendants.
#[derive(Default)]
pub struct ChosenFamily {
    named: Vec<Pid>,
    /// Those of `named` that no process has had so far.
    pub unseen: Vec<Pid>,
    living: BTreeSet<Pid>,
}

impl ChosenFamily {
    pub fn of(named: &[Pid]) -> ChosenFamily {
        ChosenFamily {
            named: named.into(),
            unseen: named.into(),
            living: BTreeSet::new(),
        }
    }

    /// Whether the process belongs to the family. `None` without `--pid`.
    pub fn admits(&mut self, pid: Pid, parent: Option<Pid>) -> Option<bool> {
        if self.named.is_empty() {
            return None;
        }
        // A recording may declare a parent late, or never.
        let is_member = |pid: Pid| self.named.contains(&pid) || self.living.contains(&pid);
        let belongs = is_member(pid) || parent.is_some_and(is_member);
        if belongs {
            self.unseen
                .retain(|&unseen| unseen != pid && Some(unseen) != parent);
            self.living.insert(pid);
        }
        Some(belongs)
    }

    pub fn note_exit(&mut self, pid: Pid) {
        self.living.remove(&pid);
    }

    /// For a new start of the recorder. Exits before it went unseen, so the PIDs may be others'
    /// now.
    pub fn forget_living(&mut self) {
        self.living.clear();
    }

    pub fn is_alive(&self) -> bool {
        !self.living.is_empty()
    }
}

impl RunBuilder<'_> {
    pub(super) fn declare_process(&mut self, declared: ProcessDeclaration) {
        let position = self.find_or_add_process(declared.id, declared.at);
        let process = &mut self.run.processes[position];
        process.rename(declared.at, declared.name);
        process.start = process.start.min(declared.start);
        process.parent = process.parent.or(declared.parent);
        process.origin = if declared.is_root {
            Origin::Root
        } else {
            Origin::Discovered
        };
        process.user = declared.user;
        process.owner = declared.owner;
        process.knows_io |= declared.knows_io;
        process.is_tracked = true;
        process.rank = declared.rank.or(process.rank);
        let selection = &self.run.selection;
        let is_of_family = self.family.admits(process.pid, process.parent);
        process.is_recorded |= if selection.chooses_processes() {
            // The key `owner` names a job in this way.
            let job = process
                .owner
                .as_ref()
                .and_then(|owner| owner.strip_prefix("job "));
            is_of_family != Some(false) && selection.admits_owner(process.user.as_deref(), job)
        } else {
            declared.is_recorded == Some(true)
        };
        if declared.is_root
            && declared.is_recorded == Some(true)
            && let Some(part) = self.run.parts.last_mut()
        {
            part.is_command_chosen |= process.is_recorded;
        }
        self.presence.declare_process(process);
        self.account_again_for(position, declared.at);
    }

    pub(super) fn end_process(&mut self, id: ProcessId, at: Ticks) {
        let position = self.find_or_add_process(id, at);
        self.run.processes[position].exit(at);
        self.family.note_exit(id.pid);
        self.presence.forget_process(id);
        self.folding.note_end(id, self.run.latest());
    }

    pub(super) fn declare_series(&mut self, declared: SeriesDeclaration) {
        let Some(panel) = self.panel_of(declared.metric) else {
            return self
                .run
                .note("Some metrics are left out, since there are too many.".into());
        };
        let process = declared
            .process
            .map(|id| self.process_of_series(id, declared.process_name));
        let label = match &declared.gpu_address {
            Some(address) => self.registry.gpu_label(address, declared.label),
            None => declared.label,
        };
        let position = self.find_or_add_series(panel, process, label, declared.variant);
        let series = &mut self.run.series[position];
        series.ceiling = declared.ceiling;
        series.is_of_gpu |= declared.is_of_gpu;
        series.gpu = declared.gpu_address.or(series.gpu.take());
        if let (Some(holder), Some(process)) = (&declared.holder, process) {
            self.describe_holder(process, holder);
        }
        let run = &mut self.run;
        let sums_rss = run.selection.chooses_processes()
            || run.parts.last().is_some_and(|part| part.has_own_processes);
        let owners = declared.holder.map(|holder| holder.owners);
        if let (Some(feed), Some(process), Some(_)) = (&mut self.feed, process, &owners) {
            feed.catch_up_with(run, process);
        }
        run.accounts
            .declare(position, &run.series[position], owners, sums_rss);
        if let Some(zero_since) = declared.zero_since {
            // The file in which the series began may be gone.
            self.push(position, zero_since.max(self.run.earliest()), 0.0);
        }
        if self.numbered.len() <= declared.number {
            self.numbered.resize(declared.number + 1, None);
        }
        let handle = SeriesHandle::of(&self.run, position);
        self.numbered[declared.number] = Some(handle);
        self.presence.declare_series(handle);
    }

    /// A metric that this release does not know gets a panel of its own.
    fn panel_of(&mut self, metric: MetricName) -> Option<usize> {
        match metric {
            MetricName::Known(metric) => Some(metric as usize),
            MetricName::Unknown(key) => self.run.find_or_add_panel(Panel {
                title: key.clone(),
                key,
                unit: Unit::Number,
                timing: Timing::Level,
            }),
        }
    }

    /// A process that only the GPU probe saw is declared by its series.
    fn process_of_series(&mut self, id: ProcessId, name: Option<String>) -> usize {
        let now = self.run.latest();
        let position = self.find_or_add_process(id, now);
        let process = &mut self.run.processes[position];
        if !process.is_tracked && !process.has_exited {
            if let Some(name) = name {
                process.rename(now, name);
            }
            let is_of_family = self.family.admits(id.pid, process.parent) == Some(true);
            process.is_recorded |= is_of_family && !self.run.selection.chooses_owners();
            self.presence.declare_process(process);
        }
        position
    }

    /// Of a process that was only seen on a GPU, nothing else says whose it is.
    fn describe_holder(&mut self, position: usize, holder: &Holder) {
        let process = &mut self.run.processes[position];
        process.rank = holder.rank.or(process.rank);
        if !process.is_tracked {
            process.user = holder.owners.get(OwnerKind::User).cloned();
            process.owner.clone_from(&holder.owner);
        }
        let selection = &self.run.selection;
        let name = |kind| holder.owners.get(kind).map(String::as_str);
        if selection.chooses_owners()
            && !process.is_recorded
            && selection.admits_owner(name(OwnerKind::User), name(OwnerKind::Job))
            && self.family.admits(process.pid, process.parent) != Some(false)
        {
            process.is_recorded = true;
            self.account_again_for(position, self.run.latest());
        }
    }
}
