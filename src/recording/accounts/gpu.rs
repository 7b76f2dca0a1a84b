//! One GPU as it is at the point that the reading has reached, and the groups that its time is
//! booked to.

use crate::recording::{Ticks, seconds};
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::shares::{GpuTime, GpuUse, Split};

/// One holder of a GPU.
#[derive(Clone)]
pub struct HolderAccount {
    /// The position of its series of memory in the run.
    pub series: usize,
    pub process: Option<usize>,
    /// Positions among the groups, one for each kind of owner.
    pub groups: [usize; OwnerKind::ALL.len()],
    pub is_recorded: bool,
    pub usage: GpuUse,
}

/// The present state of one GPU, and its totals so far.
#[derive(Clone, Default)]
pub struct GpuAccount {
    pub label: String,
    pub address: Option<String>,
    pub load_percent: Option<f64>,
    pub is_asleep: bool,
    pub watts: Option<f64>,
    /// The last time, before the window, at which it was seen working.
    pub busy_before_window: Option<Ticks>,
    /// Its load as the window began.
    pub opening_load: Option<f64>,
    /// What the whole card has done. It counts as held while anybody holds it.
    pub time: GpuTime,
    pub holders: Vec<HolderAccount>,
    /// Whether a recorded process, and any other process, has held it for some time.
    pub had_recorded_holder: bool,
    pub had_other_holder: bool,
    /// The processes on it whose job is stuck.
    pub stuck: Vec<Option<usize>>,
    /// How it is split among `holders` at present.
    split: Split,
    /// Its time is accounted for up to here.
    booked_until: Ticks,
}

impl GpuAccount {
    pub fn labelled(label: &str) -> GpuAccount {
        GpuAccount {
            label: label.into(),
            ..GpuAccount::default()
        }
    }

    /// A sleeping card has no load reading, but it is known to do nothing.
    pub fn load(&self) -> Option<f64> {
        self.load_percent.or(self.is_asleep.then_some(0.0))
    }

    /// Gives the time up to `at` to those who have held it since the last change.
    pub fn book(&mut self, at: Ticks, groups: &mut [Group], own_position: usize) {
        if at <= self.booked_until {
            return;
        }
        let length = seconds(at - std::mem::replace(&mut self.booked_until, at));
        let time = GpuTime::of(length, self.load(), self.watts.map(|watts| watts * length));
        let Some(first) = self.holders.first() else {
            return self.time.add(
                GpuTime {
                    held_seconds: 0.0,
                    ..time
                },
                1.0,
            );
        };
        for holder in &self.holders {
            self.had_recorded_holder |= holder.is_recorded;
            self.had_other_holder |= !holder.is_recorded && holder.process.is_some();
        }
        let time_of = |holder: &HolderAccount| {
            if self.stuck.contains(&holder.process) {
                time.as_stuck()
            } else {
                time
            }
        };
        for (holder, &share) in self.holders.iter().zip(&self.split.shares) {
            self.time.add(time_of(holder), share);
        }
        for kind in 0..OwnerKind::ALL.len() {
            let is_shared = self
                .holders
                .iter()
                .any(|holder| holder.groups[kind] != first.groups[kind]);
            for (holder, &share) in self.holders.iter().zip(&self.split.shares) {
                let group = &mut groups[holder.groups[kind]];
                group.time.add(time_of(holder), share);
                if is_shared && self.split.is_by_load {
                    group.seconds_split_by_load += length;
                } else if is_shared {
                    group.seconds_split_by_memory += length;
                }
                if !group.gpus.contains(&own_position) {
                    group.gpus.push(own_position);
                }
            }
        }
    }

    /// Call this after a change to the load or the holders.
    pub fn split_again(&mut self) {
        let uses = Vec::from_iter(self.holders.iter().map(|holder| holder.usage));
        self.split = Split::of(&uses, self.load());
    }

    /// `None` unless a recorded process holds it.
    pub fn recorded_share(&self) -> Option<f64> {
        let shares = self.holders.iter().zip(&self.split.shares);
        let recorded = shares.filter(|(holder, _)| holder.is_recorded);
        recorded
            .map(|(_, &share)| share)
            .reduce(|sum, share| sum + share)
    }
}

/// What one user, job, pod, container or unit has had of the GPUs.
#[derive(Clone)]
pub struct Group {
    pub kind: OwnerKind,
    /// `None` for the holders that have no owner of this kind.
    pub name: Option<String>,
    /// Positions among the run's GPUs, in the order in which it took them.
    pub gpus: Vec<usize>,
    /// Of a job: whose it is. It is empty for other kinds.
    pub users: Vec<String>,
    pub time: GpuTime,
    /// For how long it had a share of a card that another group held too.
    pub seconds_split_by_load: f64,
    pub seconds_split_by_memory: f64,
    memory: f64,
    memory_changed_at: Ticks,
    earlier_peak_memory: f64,
}

impl Group {
    pub fn new(kind: OwnerKind, name: Option<String>) -> Group {
        Group {
            kind,
            name,
            gpus: Vec::new(),
            users: Vec::new(),
            time: GpuTime::default(),
            seconds_split_by_load: 0.0,
            seconds_split_by_memory: 0.0,
            memory: 0.0,
            memory_changed_at: Ticks::MIN,
            earlier_peak_memory: 0.0,
        }
    }

    /// A sum counts for the peak only once time has passed, because the values of one sample come
    /// one after another.
    pub fn add_memory(&mut self, bytes: f64, at: Ticks) {
        if at > self.memory_changed_at {
            self.earlier_peak_memory = self.peak_memory();
            self.memory_changed_at = at;
        }
        self.memory += bytes;
    }

    /// Of all its holders together.
    pub fn peak_memory(&self) -> f64 {
        self.earlier_peak_memory.max(self.memory)
    }
}
