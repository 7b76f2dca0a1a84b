//! How one GPU's time and energy are split among those who hold it, and added up over time.

use super::Snapshot;
use super::gpu::{Gpu, IDLE_PERCENT, MUCH_UNATTRIBUTED};
use super::owner::Owner;
use super::process::Identity;
use crate::units::Bytes;

/// What one holder is seen to take of a GPU.
#[derive(Clone, Copy, Default)]
pub struct GpuUse {
    pub load_percent: Option<f64>,
    /// 0 where it is unknown.
    pub memory_bytes: f64,
}

/// How a GPU is shared out among its holders.
#[derive(Clone, Default)]
pub struct Split {
    /// One for each holder. They add up to 1.
    pub shares: Vec<f64>,
    pub is_by_load: bool,
}

impl Split {
    /// A GPU is split by load where that is measured, and else by memory. Where even that is
    /// unknown, it is split evenly.
    pub fn of(uses: &[GpuUse], gpu_load_percent: Option<f64>) -> Split {
        let loads = loads(uses, gpu_load_percent);
        let memory = || uses.iter().map(|usage| usage.memory_bytes).collect();
        Split {
            is_by_load: loads.is_some() && uses.iter().any(|usage| usage.load_percent.is_some()),
            shares: proportions(loads.unwrap_or_else(memory)),
        }
    }
}

/// Adds up time on GPUs, for the metrics and for reports alike. Half a card for two seconds counts
/// as one second. `None` was never known.
#[derive(Clone, Copy, Default)]
pub struct GpuTime {
    pub held_seconds: f64,
    pub busy_seconds: Option<f64>,
    /// While a GPU's load is unknown it is neither busy nor idle, so this is not held minus busy.
    pub idle_seconds: Option<f64>,
    /// The time of a job that is stuck is neither, whatever the load. Only reports count it.
    pub stuck_seconds: f64,
    pub joules: Option<f64>,
}

impl GpuTime {
    /// A whole GPU for `seconds`.
    pub fn of(seconds: f64, load_percent: Option<f64>, joules: Option<f64>) -> GpuTime {
        let busy_seconds = load_percent.map(|percent| seconds * (percent / 100.0).min(1.0));
        GpuTime {
            held_seconds: seconds,
            busy_seconds,
            idle_seconds: busy_seconds.map(|busy| seconds - busy),
            stuck_seconds: 0.0,
            joules,
        }
    }

    /// The same time, for a job that is stuck.
    pub fn as_stuck(self) -> GpuTime {
        let none = |seconds: Option<f64>| seconds.map(|_| 0.0);
        GpuTime {
            stuck_seconds: self.held_seconds,
            busy_seconds: none(self.busy_seconds),
            idle_seconds: none(self.idle_seconds),
            ..self
        }
    }

    pub fn add(&mut self, other: GpuTime, share: f64) {
        let add = |sum: &mut Option<f64>, amount: Option<f64>| {
            if let Some(amount) = amount {
                *sum = Some(sum.unwrap_or(0.0) + amount * share);
            }
        };
        self.held_seconds += other.held_seconds * share;
        self.stuck_seconds += other.stuck_seconds * share;
        add(&mut self.busy_seconds, other.busy_seconds);
        add(&mut self.idle_seconds, other.idle_seconds);
        add(&mut self.joules, other.joules);
    }

    /// The time that is known to have been busy, idle or stuck.
    pub fn rated_seconds(&self) -> f64 {
        self.busy_seconds.unwrap_or(0.0) + self.idle_seconds.unwrap_or(0.0) + self.stuck_seconds
    }

    /// From 0 to 1.
    pub fn idle_share(&self) -> Option<f64> {
        let rated = self.rated_seconds();
        self.idle_seconds
            .filter(|_| rated > 0.0)
            .map(|idle| idle / rated)
    }
}

/// Holders without a load share, by memory, what the others leave of the GPU's. `None` if that is
/// unknown, or if there is too little load to judge by.
fn loads(uses: &[GpuUse], gpu_load_percent: Option<f64>) -> Option<Vec<f64>> {
    let measured: f64 = uses.iter().filter_map(|usage| usage.load_percent).sum();
    let unmeasured = uses.iter().filter(|usage| usage.load_percent.is_none());
    let unmeasured_memory = Vec::from_iter(unmeasured.map(|usage| usage.memory_bytes));
    let rest = if unmeasured_memory.is_empty() {
        0.0
    } else {
        (gpu_load_percent? - measured).max(0.0)
    };
    if measured + rest <= IDLE_PERCENT {
        return None;
    }
    let mut shares_of_rest = proportions(unmeasured_memory).into_iter();
    let load_of = |usage: &GpuUse| {
        usage
            .load_percent
            .or_else(|| Some(rest * shares_of_rest.next()?))
    };
    uses.iter().map(load_of).collect()
}

fn proportions(mut weights: Vec<f64>) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    let even = 1.0 / weights.len() as f64;
    for weight in &mut weights {
        *weight = if total > 0.0 { *weight / total } else { even };
    }
    weights
}

/// Whom a total belongs to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnerName {
    User(String),
    Job(String),
    /// `namespace/name`, or else its UID.
    Pod(String),
}

/// One figure of a [`GpuTime`].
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

/// The value of one counter of the metrics.
pub struct Total<'a> {
    pub key: &'a TotalKey,
    pub measure: Measure,
    pub value: f64,
}

/// A part of one GPU, and whose it is.
pub struct BilledHolder<'a> {
    /// `None` for an orphan's memory, an allocation, or processes that cannot be seen.
    pub process: Option<&'a Identity>,
    /// `None` for processes that cannot be seen.
    pub owner: Option<&'a Owner>,
    pub usage: GpuUse,
}

/// A GPU is held by those who work on it. Failing that it is held by the owner of an orphan that
/// keeps it full, and failing that by those it was given to. Processes that are hidden from gpuwho
/// hold what nobody else accounts for.
pub fn billed_holders<'a>(snapshot: &'a Snapshot, gpu: &'a Gpu) -> Vec<BilledHolder<'a>> {
    let mut holdings = Vec::new();
    for (process, part) in snapshot.parts_on(gpu).filter(|(_, part)| part.is_in_use) {
        holdings.push(BilledHolder {
            process: Some(&process.identity),
            owner: Some(&process.identity.info.owner),
            usage: GpuUse {
                load_percent: part
                    .gpu_percent()
                    .filter(|_| part.sole_user_percent.is_none()),
                memory_bytes: part.size().0 as f64,
            },
        });
    }
    let unattributed = gpu.unattributed.unwrap_or_default();
    let without_process = |owner, memory: Bytes| BilledHolder {
        process: None,
        owner,
        usage: GpuUse {
            load_percent: None,
            memory_bytes: memory.0 as f64,
        },
    };
    let has_process = !holdings.is_empty();
    if !has_process {
        let each = Bytes(unattributed.0 / gpu.users.len().max(1) as u64);
        holdings.extend(
            gpu.users
                .iter()
                .map(|owner| without_process(Some(owner), each)),
        );
    }
    if holdings.is_empty() {
        let owners = gpu.allocated_to.iter().map(|allocation| &allocation.owner);
        holdings.extend(owners.map(|owner| without_process(Some(owner), Bytes::ZERO)));
    }
    if has_process || holdings.is_empty() {
        let mut findings = snapshot.findings.iter();
        let is_hidden = unattributed >= MUCH_UNATTRIBUTED
            && findings.any(|finding| finding.code.hides_processes());
        let unseen = gpu.outside.max(is_hidden.then_some(unattributed));
        holdings.extend(unseen.map(|memory| without_process(None, memory)));
    }
    holdings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(load_percent: Option<f64>, memory_bytes: f64) -> GpuUse {
        GpuUse {
            load_percent,
            memory_bytes,
        }
    }

    fn split(uses: &[GpuUse], load: Option<f64>) -> Vec<f64> {
        Split::of(uses, load).shares
    }

    #[test]
    fn measured_load_decides_before_memory() {
        let uses = [usage(Some(60.0), 1.0), usage(Some(20.0), 9.0)];
        assert_eq!(split(&uses, Some(70.0)), [0.75, 0.25]);
        assert_eq!(split(&uses, None), [0.75, 0.25]);
    }

    #[test]
    fn those_without_a_load_share_the_rest_by_memory() {
        let uses = [usage(None, 1.0), usage(Some(40.0), 4.0), usage(None, 3.0)];
        assert_eq!(split(&uses, Some(80.0)), [0.125, 0.5, 0.375]);
        assert_eq!(split(&uses, Some(30.0)), [0.0, 1.0, 0.0]);
        assert_eq!(split(&uses, None), [0.125, 0.5, 0.375]);
    }

    #[test]
    fn an_idle_gpu_is_split_by_memory_or_else_evenly() {
        let uses = [usage(Some(1.0), 1.0), usage(Some(0.0), 3.0)];
        assert_eq!(split(&uses, Some(1.0)), [0.25, 0.75]);
        assert_eq!(split(&[GpuUse::default(); 2], Some(0.0)), [0.5, 0.5]);
        assert!(split(&[], Some(50.0)).is_empty());
    }
}
