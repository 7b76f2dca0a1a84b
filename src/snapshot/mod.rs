//! What gpuwho knows about a machine at one moment, as plain data.
//!
//! This folder uses no other stage. The stages before it fill its types, and those after it only
//! read them.

pub mod activity;
pub mod client;
pub mod event;
pub mod figure;
pub mod figures;
pub mod finding;
pub mod gpu;
pub mod groups;
pub mod host;
pub mod owner;
pub mod panel;
pub mod process;
pub mod process_figures;
pub mod progress;
pub mod remote;
pub mod sensors;
pub mod server;
pub mod shares;
pub mod verdict;

use crate::time::Timestamp;
use crate::units::{Pid, ProcessId};
use event::Event;
use finding::{Code, Finding, Severity};
use gpu::{DeviceKind, Gpu, GpuIndex};
use host::Host;
use process::{Holder, Part, Process};
use server::Server;

/// What every view prints from.
#[derive(Default)]
pub struct Snapshot {
    pub time: Timestamp,
    pub host: Host,
    /// In the order of their indexes. A filter or a lost card leaves a gap.
    pub gpus: Vec<Gpu>,
    /// The processes that GPU memory is credited to: compute jobs first, then by size.
    pub processes: Vec<Process>,
    /// Every process that keeps a GPU open, in the order of their PIDs.
    pub holders: Vec<Holder>,
    pub servers: Vec<Server>,
    /// The jobs that have been watched for long enough to be judged.
    pub jobs: Vec<progress::JobProgress>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// Why there is no GPU, if there is none.
    pub absence: Option<String>,
    /// A GPU may have been given to a job or a pod that its `allocated_to` does not name.
    pub lacks_allocations: bool,
    pub checked: Checked,
    /// In a live view, what has happened since the snapshot before.
    pub events: Vec<Event>,
    /// A filter has left some processes out.
    pub is_narrowed: bool,
    /// The user has named each of the processes that are left.
    pub has_chosen_pids: bool,
    /// There was an earlier reading to compare with.
    pub has_rates: bool,
    /// How much time the averages cover, which is the time since the live view began. The times
    /// of `events` count from the same start.
    pub averaged_seconds: f64,
}

/// What was read beyond the snapshot itself.
#[derive(Default)]
pub struct Checked {
    /// How many physical cards answer and have a driver.
    pub working_cards: Option<usize>,
    /// How many lines of the kernel log were read.
    pub log_lines: Option<usize>,
    /// What `doctor` could not look at, as a phrase each.
    pub gaps: Vec<String>,
}

impl Snapshot {
    pub fn gpu(&self, index: Option<GpuIndex>) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| Some(gpu.index) == index)
    }

    pub fn gpu_at(&self, address: &str) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.address == address)
    }

    /// The devices that can compute or render, as opposed to adapters that only show a console.
    pub fn accelerators(&self) -> impl Iterator<Item = &Gpu> + Clone {
        self.gpus
            .iter()
            .filter(|gpu| gpu.kind != DeviceKind::Display)
    }

    /// Whether there is a discrete GPU.
    pub fn has_cards(&self) -> bool {
        self.gpus
            .iter()
            .any(|gpu| gpu.kind == DeviceKind::Gpu && !gpu.integrated)
    }

    /// Whether `gpu` is integrated and the machine has a discrete GPU too. It then usually does
    /// nothing but drive the screen.
    pub fn is_beside_cards(&self, gpu: &Gpu) -> bool {
        gpu.integrated && self.has_cards()
    }

    pub fn process(&self, pid: Pid) -> Option<&Process> {
        self.processes
            .iter()
            .find(|process| process.identity.pid == pid)
    }

    pub fn process_with(&self, id: ProcessId) -> Option<&Process> {
        self.process(id.pid)
            .filter(|process| process.identity.id() == id)
    }

    pub fn holder(&self, pid: Pid) -> Option<&Holder> {
        let position = self
            .holders
            .binary_search_by_key(&pid, |holder| holder.identity.pid);
        self.holders.get(position.ok()?)
    }

    /// Each part, with the process that it belongs to.
    pub fn parts(&self) -> impl Iterator<Item = (&Process, &Part)> + Clone {
        self.processes
            .iter()
            .flat_map(|process| process.parts.iter().map(move |part| (process, part)))
    }

    pub fn parts_on(&self, gpu: &Gpu) -> impl Iterator<Item = (&Process, &Part)> + Clone + use<'_> {
        let index = Some(gpu.index);
        self.parts().filter(move |(_, part)| part.gpu == index)
    }

    pub fn has_finding(&self, code: Code) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }

    pub fn worst_severity(&self) -> Severity {
        self.findings
            .iter()
            .map(|finding| finding.severity)
            .max()
            .unwrap_or(Severity::Ok)
    }
}
