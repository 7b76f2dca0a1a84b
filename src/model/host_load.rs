//! The host's CPU and disk load, from the growth of its counters.

use crate::collect::host_load::HostCounters;
use crate::kernel::load::{CpuTicks, DiskCounters};
use crate::snapshot::activity::{CpuShares, DiskLoad, HostLoad};

const MILLISECONDS_PER_SECOND: f64 = 1000.0;

/// Remembers the last counters, to make rates of the next.
#[derive(Default)]
pub struct HostMeter {
    earlier: HostCounters,
    /// The shares as of the last time that the CPU counters moved. They move only once a clock
    /// tick, so two samples can see the same values.
    cpu: Option<CpuShares>,
}

impl HostMeter {
    /// `seconds` is the time since the last call, or `None` after a pause.
    pub fn measure(&mut self, counters: HostCounters, seconds: Option<f64>) -> HostLoad {
        self.cpu = match self.earlier.cpu.zip(counters.cpu) {
            Some((before, now)) if before.all == now.all => self.cpu,
            Some((before, now)) if before.all < now.all => Some(cpu_shares(before, now)),
            _ => None,
        };
        let mut disks = Vec::new();
        for disk in &counters.disks {
            let earlier = self
                .earlier
                .disks
                .iter()
                .find(|earlier| earlier.name == disk.name);
            let rate = |counter: fn(DiskCounters) -> u64| {
                let grown = counter(disk.counters).checked_sub(counter(earlier?.counters))?;
                Some(grown as f64 / seconds?)
            };
            disks.push(DiskLoad {
                name: disk.name.clone(),
                read_bytes_per_second: rate(|counters| counters.read_bytes),
                written_bytes_per_second: rate(|counters| counters.written_bytes),
                // The counter grows by one for each millisecond that each request is in the queue.
                queue: rate(|counters| counters.queued_ms).map(|ms| ms / MILLISECONDS_PER_SECOND),
            });
        }
        let memory = counters.memory;
        self.earlier = counters;
        HostLoad {
            cpu: self.cpu,
            memory,
            disks,
        }
    }
}

fn cpu_shares(before: CpuTicks, now: CpuTicks) -> CpuShares {
    let percent = |ticks: fn(CpuTicks) -> u64| {
        // The kernel's iowait can run backwards.
        let grown = ticks(now).saturating_sub(ticks(before));
        (grown as f64 * 100.0 / (now.all - before.all) as f64).min(100.0)
    };
    CpuShares {
        busy: percent(|cpu| cpu.user + cpu.kernel),
        kernel: percent(|cpu| cpu.kernel),
        iowait: percent(|cpu| cpu.iowait),
    }
}
