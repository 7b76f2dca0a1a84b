//! Who has had how much of each GPU, and what the recorded processes used together.
//!
//! These are products and sums of several series, which thinned points would not give exactly. So
//! they are worked out as the values come in.

mod gpu;

pub use gpu::GpuAccount;
pub use gpu::Group;

use super::record::OwnerNames;
use super::selection::Selection;
use super::{Point, Series, Ticks};
use crate::snapshot::event::Event;
use crate::snapshot::gpu::IDLE_PERCENT;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::panel::Metric;
use crate::snapshot::shares::GpuUse;
use gpu::HolderAccount;
use std::collections::BTreeMap;

/// What a series means to the accounts. `gpu` is a position among their GPUs.
#[derive(Clone, Copy, Default)]
enum Role {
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
    /// Without a GPU, only the holder's memory is known.
    HolderMemory {
        gpu: Option<usize>,
    },
    HolderLoad {
        gpu: usize,
    },
    HolderStuck {
        gpu: usize,
    },
    /// A process's memory on all GPUs.
    ProcessMemory,
    Rss,
}

/// What the accounts know of one series.
#[derive(Default)]
struct SeriesAccount {
    role: Role,
    /// Whose it is, if it is a holder's memory.
    owners: Option<Box<OwnerNames>>,
    /// What it adds at present to a sum over the recorded processes.
    summed: f64,
}

/// The recorded processes together.
#[derive(Default)]
pub struct Together {
    pub gpu_memory: Series,
    pub rss: Series,
    /// The highest peak of a single one, which may have lain between samples. What the others held
    /// then is not known, so it is no part of the sum.
    pub single_peak_rss: Option<f64>,
    /// Their share of the load of the GPUs that they hold, as a mean over those GPUs.
    pub gpu_load: Series,
    pub watts: Series,
}

impl Together {
    pub fn note_single_peak(&mut self, rss: f64) {
        self.single_peak_rss = Some(self.single_peak_rss.map_or(rss, |known| known.max(rss)));
    }

    pub fn each(&mut self) -> [&mut Series; 4] {
        [
            &mut self.gpu_memory,
            &mut self.rss,
            &mut self.gpu_load,
            &mut self.watts,
        ]
    }
}

/// The usage of all GPUs and owners.
#[derive(Default)]
pub struct Accounts {
    /// The GPUs that `--gpu` leaves in.
    pub gpus: Vec<GpuAccount>,
    pub together: Together,
    selection: Selection,
    /// By the position of the series in the run.
    series: Vec<SeriesAccount>,
    groups: Vec<Group>,
    /// By the position of the kind in [`OwnerKind::ALL`], and the name.
    group_positions: BTreeMap<(usize, Option<String>), usize>,
    /// The holders whose GPU is not known.
    unplaced: Vec<HolderAccount>,
}

/// The accounts with all that is still held booked up to some time.
pub struct Balance {
    pub gpus: Vec<GpuAccount>,
    pub groups: Vec<Group>,
}

/// A new value of a series. The series and its process are positions in the run.
#[derive(Clone, Copy)]
pub struct Change {
    pub series: usize,
    pub process: Option<usize>,
    pub is_recorded: bool,
    pub at: Ticks,
    pub value: Option<f64>,
}

impl Accounts {
    pub fn new(selection: Selection, keeps_points: bool) -> Accounts {
        let mut accounts = Accounts {
            selection,
            ..Accounts::default()
        };
        for series in accounts.together.each() {
            series.keeps_points = keeps_points;
        }
        accounts
    }

    /// Takes note of the series at `position`. With `sums_rss`, some processes are recorded ones.
    pub fn declare(
        &mut self,
        position: usize,
        series: &Series,
        owners: Option<OwnerNames>,
        sums_rss: bool,
    ) {
        let is_main = series.variant.is_empty();
        let role = match series.metric() {
            Some(Metric::ProcessRss) if is_main && sums_rss => Role::Rss,
            Some(Metric::ProcessGpuMemory) if is_main || series.variant == "allocated" => {
                Role::ProcessMemory
            }
            Some(Metric::HolderMemory) if !series.is_of_gpu => Role::HolderMemory { gpu: None },
            Some(metric) if series.is_of_gpu && self.selection.has_gpu_of(series) => {
                let gpu = self.find_or_add_gpu(series);
                match metric {
                    Metric::GpuLoad if is_main => Role::Load { gpu },
                    Metric::GpuPower if is_main => Role::Power { gpu },
                    Metric::GpuAsleep => Role::Asleep { gpu },
                    Metric::HolderMemory => Role::HolderMemory { gpu: Some(gpu) },
                    Metric::HolderLoad => Role::HolderLoad { gpu },
                    Metric::HolderStuck => Role::HolderStuck { gpu },
                    _ => return,
                }
            }
            _ => return,
        };
        if self.series.len() <= position {
            self.series
                .resize_with(position + 1, SeriesAccount::default);
        }
        self.series[position].role = role;
        self.series[position].owners = owners.map(Box::new);
    }

    /// For a series that has ended, and whose position another may get.
    pub fn forget(&mut self, position: usize) {
        if let Some(account) = self.series.get_mut(position) {
            *account = SeriesAccount::default();
        }
    }

    fn find_or_add_gpu(&mut self, series: &Series) -> usize {
        let known = self.gpus.iter().position(|gpu| gpu.label == series.label);
        let position = known.unwrap_or_else(|| {
            self.gpus.push(GpuAccount::labelled(&series.label));
            self.gpus.len() - 1
        });
        let address = &mut self.gpus[position].address;
        *address = address.take().or_else(|| series.gpu.clone());
        position
    }

    /// The GPU that an event is about. One without an address is known by its label.
    pub fn gpu_of(&self, event: &Event) -> Option<&GpuAccount> {
        self.gpus.iter().find(|gpu| match &gpu.address {
            Some(address) => event.finding.gpu.as_ref() == Some(address),
            None => event.gpu_label.as_ref() == Some(&gpu.label),
        })
    }

    fn role_of(&self, series: usize) -> Role {
        self.series
            .get(series)
            .map_or(Role::None, |account| account.role)
    }

    /// `point` has its own time, though it counts only from the window's start.
    pub fn note_value_before_window(&mut self, series: usize, point: Point) {
        if let Role::Load { gpu } = self.role_of(series) {
            self.gpus[gpu].opening_load = point.known_value();
            if point.value > IDLE_PERCENT {
                self.gpus[gpu].busy_before_window = Some(point.at);
            }
        }
    }

    /// Returns how many points it adds to [`Accounts::together`].
    pub fn observe(&mut self, change: Change) -> usize {
        // With only some GPUs chosen, a process's memory is that on those GPUs.
        let counts_by_gpu = !self.selection.gpus.is_empty();
        let role = self.role_of(change.series);
        let sum = match role {
            Role::None => return 0,
            Role::Rss => Some(&mut self.together.rss),
            Role::ProcessMemory if !counts_by_gpu => Some(&mut self.together.gpu_memory),
            Role::HolderMemory { .. } if counts_by_gpu => Some(&mut self.together.gpu_memory),
            _ => None,
        };
        let added = sum.map_or(0, |sum| {
            add_to_sum(sum, &mut self.series[change.series].summed, change)
        });
        match role {
            Role::Load { gpu }
            | Role::Asleep { gpu }
            | Role::Power { gpu }
            | Role::HolderLoad { gpu }
            | Role::HolderStuck { gpu }
            | Role::HolderMemory { gpu: Some(gpu) } => {
                return added + self.change_gpu(gpu, role, change);
            }
            Role::HolderMemory { gpu: None } => self.change_holder(None, change),
            _ => {}
        }
        added
    }

    fn change_gpu(&mut self, position: usize, role: Role, change: Change) -> usize {
        let gpu = &mut self.gpus[position];
        gpu.book(change.at, &mut self.groups, position);
        let was_held = !gpu.holders.is_empty();
        let was_recorded = was_held && gpu.recorded_share().is_some();
        match role {
            Role::Load { .. } => gpu.load_percent = change.value,
            Role::Asleep { .. } => gpu.is_asleep = change.value > Some(0.0),
            Role::Power { .. } => gpu.watts = change.value,
            Role::HolderStuck { .. } => {
                gpu.stuck.retain(|&process| process != change.process);
                gpu.stuck
                    .extend((change.value > Some(0.0)).then_some(change.process));
            }
            Role::HolderLoad { .. } => {
                if let Some(holder) = gpu
                    .holders
                    .iter_mut()
                    .find(|holder| holder.process == change.process)
                {
                    holder.usage.load_percent = change.value;
                }
            }
            _ => self.change_holder(Some(position), change),
        }
        let gpu = &mut self.gpus[position];
        if !was_held && gpu.holders.is_empty() {
            return 0;
        }
        gpu.split_again();
        if was_recorded || gpu.recorded_share().is_some() {
            self.sum_up_recorded_shares(change.at)
        } else {
            0
        }
    }

    /// Adds, changes or removes a holder.
    fn change_holder(&mut self, gpu: Option<usize>, change: Change) {
        let groups = change.value.map(|_| self.groups_of(change));
        let holders = gpu.map_or(&mut self.unplaced, |gpu| &mut self.gpus[gpu].holders);
        let mut load_percent = None;
        if let Some(earlier) = holders
            .iter()
            .position(|holder| holder.series == change.series)
        {
            let earlier = holders.swap_remove(earlier);
            load_percent = earlier.usage.load_percent;
            for group in earlier.groups {
                self.groups[group].add_memory(-earlier.usage.memory_bytes, change.at);
            }
        }
        let (Some(memory_bytes), Some(groups)) = (change.value, groups) else {
            return;
        };
        for group in groups {
            self.groups[group].add_memory(memory_bytes, change.at);
        }
        holders.push(HolderAccount {
            series: change.series,
            process: change.process,
            groups,
            is_recorded: change.is_recorded,
            usage: GpuUse {
                load_percent,
                memory_bytes,
            },
        });
    }

    /// With only some processes chosen, all others are one group.
    fn groups_of(&mut self, holder: Change) -> [usize; OwnerKind::ALL.len()] {
        let is_other = self.selection.chooses_processes() && !holder.is_recorded;
        std::array::from_fn(|position| {
            let kind = OwnerKind::ALL[position];
            let owners = self.series[holder.series]
                .owners
                .as_ref()
                .filter(|_| !is_other);
            let name = match owners {
                _ if is_other => Some("(other processes)".into()),
                Some(owners) => owners.get(kind).cloned(),
                None => None,
            };
            let group = *self
                .group_positions
                .entry((position, name.clone()))
                .or_insert_with(|| {
                    self.groups.push(Group::new(kind, name));
                    self.groups.len() - 1
                });
            let users = &mut self.groups[group].users;
            if kind == OwnerKind::Job
                && let Some(user) = owners.and_then(|owners| owners.get(OwnerKind::User))
                && !users.contains(user)
            {
                users.push(user.clone());
            }
            group
        })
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

    pub fn balance(&self, end: Ticks) -> Balance {
        let mut balance = Balance {
            gpus: self.gpus.clone(),
            groups: self.groups.clone(),
        };
        for (position, gpu) in balance.gpus.iter_mut().enumerate() {
            gpu.book(end, &mut balance.groups, position);
        }
        balance
    }
}

/// `summed` is what the changed series has added to `sum` so far.
fn add_to_sum(sum: &mut Series, summed: &mut f64, change: Change) -> usize {
    let value = change.value.filter(|_| change.is_recorded);
    let earlier = std::mem::replace(summed, value.unwrap_or(0.0));
    if value.is_none() && earlier == 0.0 {
        return 0;
    }
    let total = sum.last.map_or(0.0, |last| last.value) + *summed - earlier;
    add_point(sum, change.at, total)
}

/// Returns how many points it adds.
fn add_point(series: &mut Series, at: Ticks, value: f64) -> usize {
    let before = series.points.len();
    series.push(Point { at, value });
    series.points.len() - before
}
