//! The rules that turn figures into findings.

pub mod access;
pub mod bus;
pub mod hardware;
pub mod holders;
pub mod log;
mod memory;
mod models;
mod nvidia_card;

mod on_cpu;
pub mod recovery;
pub mod sources;
mod unexplained;
pub mod waste;

use crate::collect::sample::Sample;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::Finding;

pub fn all(sample: &Sample, snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    sources::judge(sample, snapshot, &mut findings);
    let sees_all = !findings.iter().any(Finding::explains_gaps);
    findings.extend(access::mismatch_reported_by_smi(&findings));
    for gpu in snapshot.accelerators() {
        findings.extend(bus::silent(gpu));
        nvidia_card::judge(snapshot, gpu, &mut findings);
        hardware::judge(gpu, &mut findings);
        memory::judge(snapshot, gpu, &mut findings);
        if sample.has_holders {
            unexplained::judge(sample, snapshot, gpu, sees_all, &mut findings);
        }
    }
    for server in &snapshot.servers {
        models::judge(snapshot, server, &mut findings);
    }

    findings
}
