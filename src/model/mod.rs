//! Turns a [`Sample`] and the ones before it into a [`Snapshot`]: ownership, accounting, rates and
//! findings. Nothing here does I/O.

mod accounting;
pub mod check;
pub mod choice;
mod clients;
pub mod demo;
mod descriptions;
pub mod diagnosis;
pub mod events;
pub mod findings;
mod gpu;
pub mod health;
pub mod history;
pub mod host_load;
pub mod incidents;
pub mod ledger;
pub mod occupants;
mod process;
pub mod progress;
mod rates;
pub mod selection;
mod servers;
mod sharing;
pub mod usage;

pub mod visibility;

use crate::collect::holds;
use crate::collect::sample::Sample;
use crate::servers::answer::Report;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{self, Code, Finding};
use std::time::Instant;

/// Remembers what rates need from earlier samples.
#[derive(Default)]
pub struct SnapshotBuilder {
    meter: rates::Meter,
    idle_clock: rates::IdleClock,
}

impl SnapshotBuilder {
    /// `now` is when the sample was complete.
    pub fn build(&mut self, sample: &Sample, reports: &[Report], now: Instant) -> Snapshot {
        let mut gpus = Vec::from_iter(
            sample
                .devices
                .iter()
                .map(|device| gpu::from_sample(device, &sample.host)),
        );
        for (gpu, device) in gpus.iter_mut().zip(&sample.devices) {
            gpu.holds = holds::on_card(&sample.holds, device);
        }
        for allocated in &sample.allocations {
            if let Some(gpu) = gpus.iter_mut().find(|gpu| gpu.address == allocated.address) {
                let list = if allocated.is_uncertain {
                    &mut gpu.maybe_allocated_to
                } else {
                    &mut gpu.allocated_to
                };
                list.push(allocated.allocation.clone());
            }
        }
        let mut processes = accounting::processes(sample, &mut gpus);
        for report in reports {
            servers::count_as_compute(report, &mut processes, &mut gpus);
        }
        let mut snapshot = Snapshot {
            time: sample.time,
            host: sample.host.clone(),
            holders: process::holders(sample, &processes),
            servers: reports
                .iter()
                .map(|report| servers::join(report, &mut processes))
                .collect(),
            gpus,
            processes,
            // Without descriptors, even the signs of a scheduler may have been missed.
            lacks_allocations: sample.lacks_allocations || sample.ran_out_of_descriptors(),
            ..Snapshot::default()
        };
        self.meter.apply(sample, &mut snapshot);
        sharing::apply(sample, &mut snapshot);
        let watched_seconds = self.idle_clock.apply(&mut snapshot, now);
        snapshot.findings = findings::all(sample, &snapshot);
        findings::recovery::advise(&mut snapshot);
        health::assess(&mut snapshot);
        sharing::add_blamed_users(&mut snapshot);
        if sample.has_holders {
            findings::waste::judge(&mut snapshot, watched_seconds);
        }
        finding::sort(&mut snapshot.findings);
        snapshot.absence = why_no_gpu(&snapshot.findings);
        snapshot
    }
}

fn why_no_gpu(findings: &[Finding]) -> Option<String> {
    findings
        .iter()
        .find(|finding| matches!(finding.code, Code::NoGpu | Code::NoSys))
        .map(|finding| finding.message.clone())
}
