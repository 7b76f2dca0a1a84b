//! What the rules about idleness look at: a GPU's load, and the jobs on it.

use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::process::Identity;
use crate::units::{Bytes, Pid};

pub const SMALLEST_JOB: Bytes = Bytes::mib(256);

pub struct GpuReading<'a> {
    pub gpu: &'a Gpu,
    pub load_percent: f64,
    pub seconds: f64,
}

/// A process that holds enough of the GPU to be expected to use it.
pub struct GpuJob<'a> {
    pub identity: &'a Identity,
    pub memory: Bytes,
    pub role: JobRole,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobRole {
    /// Anything but a model server.
    Program,
    ServerWithRequests,
    ServerWithoutRequests,
    /// A model server that does not say how many requests are running.
    ServerWithUnknownRequests,
}

pub fn jobs_on<'a>(snapshot: &'a Snapshot, gpu: &Gpu) -> Vec<GpuJob<'a>> {
    snapshot
        .parts_on(gpu)
        .filter(|(process, part)| part.size() >= SMALLEST_JOB && !process.identity.is_desktop)
        .map(|(process, part)| GpuJob {
            identity: &process.identity,
            memory: part.size(),
            role: role_of(snapshot, process.identity.pid),
        })
        .collect()
}

fn role_of(snapshot: &Snapshot, pid: Pid) -> JobRole {
    let mut servers = snapshot.servers.iter();
    let Some(server) = servers.find(|server| server.pids.contains(&pid)) else {
        return JobRole::Program;
    };
    match server.load.running {
        Some(0) => JobRole::ServerWithoutRequests,
        Some(_) => JobRole::ServerWithRequests,
        None => JobRole::ServerWithUnknownRequests,
    }
}
