//! Which rows the table of processes has, and in which order.

use super::{Options, unlisted};
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::GpuIndex;
use crate::snapshot::groups::{self, Group, Grouping, Member};
use crate::snapshot::process::{Identity, Process};
use crate::units::ProcessId;
use std::cmp::Ordering;

/// What the keys of the live view have chosen. The default shows everything.
#[derive(Clone, Default)]
pub struct RowChoice {
    pub gpu: Option<GpuIndex>,
    /// In lower case.
    pub text: String,
    /// Set while `text` is the whole name of a group that was opened, and not a typed filter.
    pub opened_from: Option<Grouping>,
    /// `None` keeps the snapshot's order.
    pub sort: Option<SortKey>,
    pub is_reversed: bool,
}

/// What the processes are sorted by.
#[derive(Clone, Copy, PartialEq)]
pub enum SortKey {
    Load,
    Cpu,
    Pid,
    Name,
    User,
    Age,
    Memory,
}

impl SortKey {
    pub const ALL: [SortKey; 7] = [
        SortKey::Load,
        SortKey::Cpu,
        SortKey::Pid,
        SortKey::Name,
        SortKey::User,
        SortKey::Age,
        SortKey::Memory,
    ];

    pub fn name(self) -> &'static str {
        match self {
            SortKey::Load => "GPU%",
            SortKey::Cpu => "CPU%",
            SortKey::Pid => "PID",
            SortKey::Name => "name",
            SortKey::User => "user",
            SortKey::Age => "age",
            SortKey::Memory => "memory",
        }
    }

    /// Figures go from the largest down, and everything else from the first up.
    fn compare(self, one: &Group<'_>, other: &Group<'_>) -> Ordering {
        let largest_first = |figure: fn(&Group<'_>) -> Option<f64>| {
            figure(other)
                .unwrap_or(-1.0)
                .total_cmp(&figure(one).unwrap_or(-1.0))
        };
        let name = |row: &Group<'_>| {
            row.owner
                .clone()
                .unwrap_or_else(|| first(row).title())
                .to_ascii_lowercase()
        };
        match self {
            SortKey::Load => largest_first(|row| row.gpu_percent()),
            SortKey::Cpu => largest_first(|row| row.cpu_percent()),
            SortKey::Age => largest_first(|row| first(row).age_seconds),
            SortKey::Memory => {
                largest_first(|row| Some(row.sum(|part| Some(part.size()))?.0 as f64))
            }
            SortKey::Pid => first(one).pid.cmp(&first(other).pid),
            SortKey::Name => name(one).cmp(&name(other)),
            SortKey::User => first(one).user().cmp(&first(other).user()),
        }
    }
}

fn first<'a>(row: &Group<'a>) -> &'a Identity {
    &row.members[0].process.identity
}

/// What a row stands for from one refresh to the next.
#[derive(Clone, PartialEq)]
pub enum RowId {
    Process {
        id: ProcessId,
        gpu: Option<GpuIndex>,
    },
    Group(Option<String>),
}

impl RowId {
    pub fn of(row: &Group<'_>, options: Options) -> RowId {
        match options.by {
            Some(_) => RowId::Group(row.owner.clone()),
            None => RowId::Process {
                id: first(row).id(),
                gpu: row.members[0].part.gpu,
            },
        }
    }

    pub fn process(&self) -> Option<ProcessId> {
        match self {
            RowId::Process { id, .. } => Some(*id),
            RowId::Group(_) => None,
        }
    }
}

impl RowChoice {
    pub fn shows_everything(&self) -> bool {
        self.gpu.is_none() && self.text.is_empty()
    }

    /// Everything that was chosen, listed or not.
    pub fn members<'a>(&self, snapshot: &'a Snapshot) -> Vec<Member<'a>> {
        let members = snapshot
            .parts()
            .map(|(process, part)| Member { process, part });
        members.filter(|member| self.admits(member)).collect()
    }

    fn admits(&self, member: &Member<'_>) -> bool {
        (self.gpu.is_none() || member.part.gpu == self.gpu)
            && (self.text.is_empty() || self.matches(member.process))
    }

    fn matches(&self, process: &Process) -> bool {
        match self.opened_from {
            Some(grouping) => grouping
                .name_of(&process.identity)
                .is_some_and(|name| name.eq_ignore_ascii_case(&self.text)),
            None => searchable(process).contains(&self.text),
        }
    }

    /// None is empty.
    pub fn rows<'a>(&self, snapshot: &'a Snapshot, options: Options) -> Vec<Group<'a>> {
        let mut rows = match options.by {
            Some(grouping) => groups::groups(snapshot, grouping),
            None => self.process_rows(snapshot, options),
        };
        rows.retain_mut(|row| {
            row.members.retain(|member| self.admits(member));
            !row.members.is_empty()
        });
        if let Some(key) = self.sort {
            rows.sort_by(|one, other| key.compare(one, other));
        }
        if self.is_reversed {
            rows.reverse();
        }
        rows
    }

    fn process_rows<'a>(&self, snapshot: &'a Snapshot, options: Options) -> Vec<Group<'a>> {
        let mut members = self.members(snapshot);
        let is_listed =
            |member: &Member<'_>| unlisted::is_listed(snapshot, member.process, member.part);
        // Somebody who types a daemon's name is looking for that daemon.
        let finds_only_unlisted = !self.text.is_empty() && !members.iter().any(is_listed);
        if !options.all && !finds_only_unlisted {
            members.retain(is_listed);
        }
        let alone = |member| Group {
            owner: None,
            members: vec![member],
        };
        members.into_iter().map(alone).collect()
    }
}

/// All that a filter is held against, a line each.
fn searchable(process: &Process) -> String {
    let identity = &process.identity;
    let info = &identity.info;
    let mut lines = vec![
        identity.pid.to_string(),
        identity.title(),
        identity.description.into(),
    ];
    lines.extend(identity.user());
    lines.extend(info.folder.clone());
    lines.extend(info.owner.summary());
    for grouping in Grouping::ALL {
        lines.extend(grouping.name_of(identity));
    }
    lines.extend_from_slice(&process.models);
    lines.join("\n").to_ascii_lowercase()
}
