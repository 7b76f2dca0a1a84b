//! What users, jobs and pods have had of each GPU over time.

use super::shares::GpuTime;

/// Whom a total belongs to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnerName {
    User(String),
    Job(String),
    /// `namespace/name`, or else its UID.
    Pod(String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    HeldSeconds,
    BusySeconds,

    IdleSeconds,
    Joules,
}

impl Measure {
    pub const ALL: [Measure; 4] = [
        Measure::HeldSeconds,
        Measure::BusySeconds,
        Measure::IdleSeconds,
        Measure::Joules,
    ];

    pub fn of(self, time: &GpuTime) -> Option<f64> {
        match self {
            Measure::HeldSeconds => Some(time.held_seconds),
            Measure::BusySeconds => time.busy_seconds,
            Measure::IdleSeconds => time.idle_seconds,
            Measure::Joules => time.joules,
        }
    }
}

/// Names the totals of one owner on one GPU.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TotalKey {
    /// The GPU's address.
    pub gpu: String,
    pub owner: OwnerName,
}

pub struct Total<'a> {
    pub key: &'a TotalKey,
    pub measure: Measure,
    pub value: f64,
}
