//! The sums by owner that `--by` shows.

use super::Snapshot;
use super::gpu::GpuIndex;
use super::owner::OwnerKind;
use super::process::{Identity, Part, Process};
use crate::units::{Bytes, sum_known};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// What `--by` sums by.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    Owner(OwnerKind),
    /// The program, with its script.
    Name,
}

impl Grouping {
    pub const ALL: [Grouping; 6] = [
        Grouping::Owner(OwnerKind::Container),
        Grouping::Owner(OwnerKind::Pod),
        Grouping::Owner(OwnerKind::Job),
        Grouping::Owner(OwnerKind::User),
        Grouping::Owner(OwnerKind::Unit),
        Grouping::Name,
    ];

    /// The name of the group that a process belongs to.
    pub fn name_of(self, identity: &Identity) -> Option<String> {
        match self {
            Grouping::Owner(kind) => kind.unique_name(&identity.info.owner),
            Grouping::Name => Some(identity.title()),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Grouping::Owner(kind) => kind.name(),
            Grouping::Name => "name",
        }
    }
}

/// One owner's processes.
pub struct Group<'a> {
    pub owner: Option<String>,
    /// The parts of one process are next to each other.
    pub members: Vec<Member<'a>>,
}

/// One process's use of one GPU.
pub struct Member<'a> {
    pub process: &'a Process,
    pub part: &'a Part,
}

impl Group<'_> {
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.members.iter().map(|member| member.part)
    }

    pub fn sum(&self, figure: fn(&Part) -> Option<Bytes>) -> Option<Bytes> {
        sum_known(self.parts().map(figure))
    }

    /// Each process once, however many GPUs it uses.
    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.members
            .chunk_by(|a, b| a.process.identity.pid == b.process.identity.pid)
            .map(|members| &members[0].process.identity)
    }

    pub fn gpus(&self) -> BTreeSet<GpuIndex> {
        self.parts().filter_map(|part| part.gpu).collect()
    }

    /// Without those that it has merely opened, unless there are no others.
    pub fn gpus_in_use(&self) -> BTreeSet<GpuIndex> {
        let in_use = self.parts().filter(|part| part.is_in_use);
        let gpus = BTreeSet::from_iter(in_use.filter_map(|part| part.gpu));
        if gpus.is_empty() { self.gpus() } else { gpus }
    }

    pub fn rss(&self) -> Option<Bytes> {
        sum_known(self.identities().map(|identity| identity.info.rss))
    }

    pub fn cpu_percent(&self) -> Option<f64> {
        self.identities()
            .filter_map(|identity| identity.cpu_percent)
            .reduce(|a, b| a + b)
    }

    /// The load on the busiest engine of the busiest GPU. It is unknown if the load of any
    /// member that works on a GPU is.
    pub fn gpu_percent(&self) -> Option<f64> {
        let mut engines: BTreeMap<_, f64> = BTreeMap::new();
        let has_user = self.parts().any(|part| part.is_in_use);
        for part in self.parts() {
            if has_user && !part.is_in_use && part.gpu_percent().is_none() {
                continue;
            }
            if let Some(percent) = part.sole_user_percent {
                engines.insert((part.gpu, None), percent);
                continue;
            }
            let Some(loads) = &part.engine_percent else {
                *engines.entry((part.gpu, None)).or_default() += part.gpu_percent()?;
                continue;
            };
            for (name, percent) in loads {
                *engines.entry((part.gpu, Some(name))).or_default() += percent;
            }
        }
        Some(engines.into_values().fold(0.0, f64::max).min(100.0))
    }
}

/// Largest first.
pub fn groups(snapshot: &Snapshot, grouping: Grouping) -> Vec<Group<'_>> {
    let mut by_owner: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (process, part) in snapshot.parts() {
        let name = grouping.name_of(&process.identity);
        by_owner
            .entry(name)
            .or_default()
            .push(Member { process, part });
    }
    let mut groups: Vec<_> = by_owner
        .into_iter()
        .map(|(owner, members)| Group { owner, members })
        .collect();
    groups.sort_by_key(|group| Reverse(group.sum(|part| Some(part.size()))));
    groups
}
