//! What one user, job, pod, container or unit has had of the GPUs.

use crate::recording::Ticks;
use crate::snapshot::owner::OwnerKind;

/// Time on GPUs, in which half a card for two seconds counts as one second.
#[derive(Clone, Copy, Default)]
pub struct GpuTime {
    pub held_seconds: f64,
    /// The part of that in which the load is known.
    pub rated_seconds: f64,
    pub busy_seconds: f64,
    /// `None` if the power was never known.
    pub joules: Option<f64>,
}

impl GpuTime {
    pub fn add(&mut self, other: GpuTime, factor: f64) {
        self.held_seconds += other.held_seconds * factor;
        self.rated_seconds += other.rated_seconds * factor;
        self.busy_seconds += other.busy_seconds * factor;
        if let Some(joules) = other.joules {
            *self.joules.get_or_insert(0.0) += joules * factor;
        }
    }

    pub fn known_busy_seconds(&self) -> Option<f64> {
        (self.rated_seconds > 0.0).then_some(self.busy_seconds)
    }

    pub fn idle_seconds(&self) -> Option<f64> {
        Some((self.rated_seconds - self.known_busy_seconds()?).max(0.0))
    }

    /// From 0 to 1.
    pub fn idle_share(&self) -> Option<f64> {
        Some(self.idle_seconds()? / self.rated_seconds)
    }
}

#[derive(Clone)]
pub struct Group {
    pub kind: OwnerKind,
    /// `None` for the holders that have no owner of this kind.
    pub name: Option<String>,
    /// Positions among the run's GPUs, in the order in which it took them.
    pub gpus: Vec<usize>,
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
