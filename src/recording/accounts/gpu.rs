//! One GPU as it is at the point that the reading has reached, and how its time is booked.

use super::group::{GpuTime, Group};
use crate::recording::{Ticks, seconds};
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::shares::{self, Claim};

#[derive(Clone)]
pub struct Holding {
    /// The position of its series of memory in the run.
    pub series: usize,
    pub process: Option<usize>,
    /// Positions among the groups, one for each kind of owner.
    pub groups: [usize; OwnerKind::ALL.len()],
    pub is_recorded: bool,
    pub claim: Claim,
    /// Of the GPU, from 0 to 1.
    pub share: f64,
}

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
    /// For how long anybody has held it.
    pub held_seconds: f64,
    pub holdings: Vec<Holding>,
    pub is_split_by_load: bool,
    /// The groups have been given its time up to here.
    pub booked_until: Ticks,
}

impl GpuAccount {
    /// A sleeping card has no load reading, but it is known to do nothing.
    pub fn load(&self) -> Option<f64> {
        self.load_percent.or(self.is_asleep.then_some(0.0))
    }

    /// Gives the time up to `at` to those who have held it since the last change.
    pub fn book(&mut self, at: Ticks, groups: &mut [Group], own_position: usize) {
        if self.holdings.is_empty() || at <= self.booked_until {
            self.booked_until = self.booked_until.max(at);
            return;
        }
        let length = seconds(at - std::mem::replace(&mut self.booked_until, at));
        self.held_seconds += length;
        let time = GpuTime {
            held_seconds: length,
            rated_seconds: self.load().map_or(0.0, |_| length),
            busy_seconds: self.load().unwrap_or(0.0) / 100.0 * length,
            joules: self.watts.map(|watts| watts * length),
        };
        for kind in 0..OwnerKind::ALL.len() {
            let first_group = self.holdings[0].groups[kind];
            let is_shared = self
                .holdings
                .iter()
                .any(|holding| holding.groups[kind] != first_group);
            for holding in &self.holdings {
                let group = &mut groups[holding.groups[kind]];
                group.time.add(time, holding.share);
                if is_shared && self.is_split_by_load {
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

    /// With what is still held counted up to `end`.
    pub fn held_seconds_until(&self, end: Ticks) -> f64 {
        if self.holdings.is_empty() {
            return self.held_seconds;
        }
        self.held_seconds + seconds((end - self.booked_until).max(0))
    }

    /// Call this after a change to the load or the holdings.
    pub fn split(&mut self) {
        match &mut self.holdings[..] {
            [] => {}
            [only] => only.share = 1.0,
            several => {
                let claims = Vec::from_iter(several.iter().map(|holding| holding.claim));
                let load = self.load();
                self.is_split_by_load = shares::is_by_load(&claims, load);
                for (holding, share) in self.holdings.iter_mut().zip(shares::split(&claims, load)) {
                    holding.share = share;
                }
            }
        }
    }

    /// `None` unless a recorded process holds it.
    pub fn recorded_share(&self) -> Option<f64> {
        let recorded = self.holdings.iter().filter(|holding| holding.is_recorded);
        recorded
            .map(|holding| holding.share)
            .reduce(|sum, share| sum + share)
    }
}
