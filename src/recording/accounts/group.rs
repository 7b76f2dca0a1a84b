//! What one user, job, pod, container or unit has had of the GPUs.

use crate::recording::Ticks;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::shares::GpuTime;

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
