//! An order of processes that changes only for a clear reason.

use crate::snapshot::Snapshot;
use crate::snapshot::process::{Part, Process};
use crate::units::{Bytes, Pid};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct SteadyOrder {
    /// Where each process was in the last frame.
    positions: BTreeMap<Pid, usize>,
}

impl SteadyOrder {
    /// Keeps the last frame's order. A row passes the one above only when it is clearly larger.
    pub fn apply(&mut self, snapshot: &mut Snapshot) {
        let processes = &mut snapshot.processes;
        processes.sort_by_key(|process| {
            let last_position = self.positions.get(&process.identity.pid).copied();
            (!process.is_compute(), last_position.unwrap_or(usize::MAX))
        });
        for start in 1..processes.len() {
            let mut position = start;
            while position > 0 && should_pass(&processes[position], &processes[position - 1]) {
                processes.swap(position, position - 1);
                position -= 1;
            }
        }
        self.positions.clear();
        for (position, process) in processes.iter().enumerate() {
            self.positions.insert(process.identity.pid, position);
        }
    }
}

/// Compute jobs stay above the rest. Within each kind, a process must be larger by a tenth and by
/// 1 MiB more.
fn should_pass(lower: &Process, upper: &Process) -> bool {
    let upper_size = upper.sum(Part::size);
    let margin = Bytes(upper_size.0 / 10) + Bytes::mib(1);
    lower.is_compute() == upper.is_compute() && lower.sum(Part::size) > upper_size + margin
}
