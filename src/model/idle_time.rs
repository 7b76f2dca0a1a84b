//! For how long each GPU has done nothing.

use crate::snapshot::Snapshot;
use std::collections::BTreeMap;
use std::time::Instant;

#[derive(Default)]
pub struct IdleClock {
    /// By address, for those that were idle at the last reading.
    idle_since: BTreeMap<String, Instant>,
    first_read_at: Option<Instant>,
}

impl IdleClock {
    /// Time counts from the first reading that found a GPU idle, so it is a lower bound. Returns
    /// the seconds since the very first reading.
    pub fn apply(&mut self, snapshot: &mut Snapshot, now: Instant) -> f64 {
        let mut earlier = std::mem::take(&mut self.idle_since);
        for gpu in &mut snapshot.gpus {
            let mut since = now;
            if gpu.is_idle() {
                since = earlier.remove(&gpu.address).unwrap_or(now);
                self.idle_since.insert(gpu.address.clone(), since);
            }
            if snapshot.has_rates && gpu.load_over_time().is_some() {
                gpu.idle_seconds = Some((now - since).as_secs_f64());
            }
        }
        (now - *self.first_read_at.get_or_insert(now)).as_secs_f64()
    }
}
