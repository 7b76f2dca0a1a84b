//! Who has had how much of each GPU, and what the recorded processes used together.
//!
//! These are products and sums of several series, which thinned points would not give exactly. So
//! they are worked out as the values come in.

mod gpu;
mod group;

pub use gpu::GpuAccount;
pub use group::{GpuTime, Group};

use super::recorded::RecordedProcess;
use super::tenancy::Tenancy;
use super::{Point, Series, Ticks};
use crate::snapshot::finding::Finding;
use crate::snapshot::gpu::IDLE_PERCENT;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::process::LEAST_IN_USE;
use crate::snapshot::shares::Claim;
use gpu::Holding;
use std::collections::BTreeMap;

/// What a series means to the accounts. `gpu` is a position among their GPUs.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    None,
    Load {
        gpu: usize,
    },
    Asleep {
        gpu: usize,
    },
    Power {
        gpu: usize,
    },
    HolderMemory {
        gpu: usize,
    },
    HolderLoad {
        gpu: usize,
    },
    /// A process's memory on all GPUs. In an older recording nothing else tells who holds them.
    ProcessMemory {
        stands_for_holder: bool,
    },
    Rss,
}

/// The recorded processes together.
#[derive(Default)]
pub struct Together {
    pub gpu_memory: Series,
    pub rss: Series,
    /// Their share of the load of the GPUs that they hold, as a mean over those GPUs.
    pub gpu_load: Series,
    pub watts: Series,
}

impl Together {
    pub fn each(&mut self) -> [&mut Series; 4] {
        [
            &mut self.gpu_memory,
            &mut self.rss,
            &mut self.gpu_load,
            &mut self.watts,
        ]
    }
}

#[derive(Default)]
pub struct Accounts {
    pub gpus: Vec<GpuAccount>,
    pub together: Together,
    /// Some of the recording does not say who held which GPU.
    pub lacks_holders: bool,
    /// With only some GPUs chosen, a process's memory is that on those GPUs.
    pub counts_memory_by_gpu: bool,
    /// With only some processes chosen, all others are one group.
    pub counts_only_recorded: bool,
    groups: Vec<Group>,
    /// By the position of the kind in [`OwnerKind::ALL`], and the name.
    group_positions: BTreeMap<(usize, Option<String>), usize>,
    /// Holders of an older recording with several GPUs. Only their memory is known.
    unplaced: GpuAccount,
    gpu_memory_sum: f64,
    rss_sum: f64,
}

/// A new value of a series.
pub struct Change<'a> {
    /// The series's position in the run.
    pub position: usize,
    pub series: &'a mut Series,
    pub process: Option<&'a RecordedProcess>,
    pub at: Ticks,
    pub value: Option<f64>,
}

impl Accounts {
    pub fn find_or_add_gpu(&mut self, label: &str, address: Option<&str>) -> usize {
        let known = self.gpus.iter().position(|gpu| gpu.label == label);
        let position = known.unwrap_or_else(|| {
            self.gpus.push(GpuAccount {
                label: label.into(),
                ..GpuAccount::default()
            });
            self.gpus.len() - 1
        });
        // In a folder, the oldest files may lack it.
        let known_address = &mut self.gpus[position].address;
        if known_address.is_none() {
            *known_address = address.map(String::from);
        }
        position
    }

    /// The GPU that a finding is about. The oldest recordings have no addresses, but a message
    /// has the GPU's label.
    pub fn gpu_of(&self, finding: &Finding) -> Option<&GpuAccount> {
        self.gpus.iter().find(|gpu| match &gpu.address {
            Some(address) => finding.gpu.as_ref() == Some(address),
            None => finding.message.contains(&format!("{} ", gpu.label)),
        })
    }

    /// For a load up to the start of the window, at its own time.
    pub fn note_earlier_load(&mut self, gpu: usize, at: Ticks, percent: f64) {
        self.gpus[gpu].opening_load = Some(percent).filter(|percent| !percent.is_nan());
        if percent > IDLE_PERCENT {
            self.gpus[gpu].busy_before_window = Some(at);
        }
    }

    /// The quick way for the load or power of a GPU that nobody holds. Returns whether it was that.
    #[inline(always)]
    pub fn observe_unheld(&mut self, role: Role, at: Ticks, value: f64) -> bool {
        let (Role::Load { gpu } | Role::Power { gpu }) = role else {
            return false;
        };
        let gpu = &mut self.gpus.as_mut_slice()[gpu];
        if !gpu.holdings.is_empty() {
            return false;
        }
        gpu.booked_until = gpu.booked_until.max(at);
        let value = (!value.is_nan()).then_some(value);
        match role {
            Role::Load { .. } => gpu.load_percent = value,
            _ => gpu.watts = value,
        }
        true
    }

    /// Returns how many points it adds to [`Accounts::together`].
    pub fn observe(&mut self, mut change: Change<'_>) -> usize {
        let mut added = 0;
        let gpu = match change.series.role {
            Role::None => return 0,
            Role::Rss => return sum_up(&mut self.together.rss, &mut self.rss_sum, &mut change),
            Role::ProcessMemory { stands_for_holder } => {
                if stands_for_holder || !self.counts_memory_by_gpu {
                    added += sum_up(
                        &mut self.together.gpu_memory,
                        &mut self.gpu_memory_sum,
                        &mut change,
                    );
                }
                if !stands_for_holder {
                    return added;
                }
                change.value = change.value.filter(|&bytes| bytes >= LEAST_IN_USE.0 as f64);
                if self.gpus.len() != 1 || self.counts_memory_by_gpu {
                    // It may have been placed while only one GPU was known.
                    if self.gpus.first().is_none_or(|gpu| {
                        !gpu.holdings
                            .iter()
                            .any(|holding| holding.series == change.position)
                    }) {
                        self.hold(None, &change);
                        return added;
                    }
                }
                0
            }
            Role::HolderMemory { gpu } => {
                if self.counts_memory_by_gpu {
                    added += sum_up(
                        &mut self.together.gpu_memory,
                        &mut self.gpu_memory_sum,
                        &mut change,
                    );
                }
                gpu
            }
            Role::Load { gpu }
            | Role::Asleep { gpu }
            | Role::Power { gpu }
            | Role::HolderLoad { gpu } => gpu,
        };
        added + self.change_gpu(gpu, &change)
    }

    fn change_gpu(&mut self, position: usize, change: &Change<'_>) -> usize {
        let gpu = &mut self.gpus[position];
        gpu.book(change.at, &mut self.groups, position);
        let was_recorded = gpu.holdings.iter().any(|holding| holding.is_recorded);
        match change.series.role {
            Role::Load { .. } => gpu.load_percent = change.value,
            Role::Asleep { .. } => gpu.is_asleep = change.value > Some(0.0),
            Role::Power { .. } => gpu.watts = change.value,
            Role::HolderLoad { .. } => {
                let mut holdings = gpu.holdings.iter_mut();
                if let Some(holding) =
                    holdings.find(|holding| holding.process == change.series.process)
                {
                    holding.claim.load_percent = change.value;
                }
            }
            _ => self.hold(Some(position), change),
        }
        let gpu = &mut self.gpus[position];
        if gpu.holdings.is_empty() && !was_recorded {
            return 0;
        }
        gpu.split();
        if was_recorded || gpu.recorded_share().is_some() {
            self.sum_up_recorded_shares(change.at)
        } else {
            0
        }
    }

    /// Begins, changes or ends a holding.
    fn hold(&mut self, gpu: Option<usize>, change: &Change<'_>) {
        let mut groups = [0; OwnerKind::ALL.len()];
        let is_recorded = change.process.is_some_and(|process| process.is_recorded);
        if change.value.is_some() && self.counts_only_recorded && !is_recorded {
            let names = OwnerKind::ALL.map(|_| Some("(other processes)".into()));
            groups = self.groups_of(&Tenancy { names });
        } else if change.value.is_some() {
            let from_summary = change
                .process
                .map(Tenancy::from_summary)
                .unwrap_or_default();
            groups = self.groups_of(change.series.tenancy.as_deref().unwrap_or(&from_summary));
        }
        let holdings = &mut gpu
            .map_or(&mut self.unplaced, |gpu| &mut self.gpus[gpu])
            .holdings;
        let mut load_percent = None;
        if let Some(earlier) = holdings
            .iter()
            .position(|holding| holding.series == change.position)
        {
            let earlier = holdings.swap_remove(earlier);
            load_percent = earlier.claim.load_percent;
            for group in earlier.groups {
                self.groups[group].add_memory(-earlier.claim.memory_bytes, change.at);
            }
        }
        let Some(memory_bytes) = change.value else {
            return;
        };
        for group in groups {
            self.groups[group].add_memory(memory_bytes, change.at);
        }
        holdings.push(Holding {
            series: change.position,
            process: change.series.process,
            groups,
            is_recorded,
            claim: Claim {
                load_percent,
                memory_bytes,
            },
            share: 0.0,
        });
    }

    fn groups_of(&mut self, tenancy: &Tenancy) -> [usize; OwnerKind::ALL.len()] {
        let mut groups = [0; OwnerKind::ALL.len()];
        for (kind, name) in tenancy.names.iter().enumerate() {
            groups[kind] = *self
                .group_positions
                .entry((kind, name.clone()))
                .or_insert_with(|| {
                    self.groups
                        .push(Group::new(OwnerKind::ALL[kind], name.clone()));
                    self.groups.len() - 1
                });
        }
        groups
    }

    fn sum_up_recorded_shares(&mut self, at: Ticks) -> usize {
        let mut load_sum = 0.0;
        let mut rated_gpus = 0.0;
        let mut watts = None;
        for gpu in &self.gpus {
            let Some(share) = gpu.recorded_share() else {
                continue;
            };
            if let Some(load) = gpu.load() {
                load_sum += load * share;
                rated_gpus += 1.0;
            }
            if let Some(whole) = gpu.watts {
                *watts.get_or_insert(0.0) += whole * share;
            }
        }
        // Without any such GPU, this is NaN, which is a gap.
        let load = load_sum / rated_gpus;
        add_point(&mut self.together.gpu_load, at, load)
            + add_point(&mut self.together.watts, at, watts.unwrap_or(f64::NAN))
    }

    /// With what is still held booked up to `end`.
    pub fn groups(&self, end: Ticks) -> Vec<Group> {
        let mut groups = self.groups.clone();
        for (position, gpu) in self.gpus.iter().enumerate() {
            gpu.clone().book(end, &mut groups, position);
        }
        groups
    }
}

fn sum_up(together: &mut Series, sum: &mut f64, change: &mut Change<'_>) -> usize {
    let is_recorded = change.process.is_some_and(|process| process.is_recorded);
    let value = change.value.filter(|_| is_recorded);
    let earlier = std::mem::replace(&mut change.series.summed, value.unwrap_or(0.0));
    if value.is_none() && earlier == 0.0 {
        return 0;
    }
    *sum += change.series.summed - earlier;
    add_point(together, change.at, *sum)
}

fn add_point(series: &mut Series, at: Ticks, value: f64) -> usize {
    series.append(Point { at, value })
}
