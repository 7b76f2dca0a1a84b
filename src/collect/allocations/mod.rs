//! The GPUs that were given to pods and Slurm jobs, whether or not those have opened them.

mod cards;
mod kubelet;
mod members;

use super::names::{Names, Unnamed};
use super::process_table::{ProcessTable, Visit};
use super::sample::{AllocatedGpu, DeviceSample, Sample};
use crate::os::lanes::Lanes;
use crate::os::reader::Reader;
use crate::snapshot::owner::{Allocation, Container, Owner};
use crate::units::Pid;
use cards::Numbering;
use kubelet::{Grant, Records};
use members::{Member, Wanted};
use std::sync::Arc;
use std::time::Instant;

/// A node that runs Slurm's jobs has at least one of these.
const SIGNS_OF_SLURM: [&str; 4] = [
    "sys/fs/cgroup/system.slice/slurmstepd.scope",
    "sys/fs/cgroup/system.slice/slurmd.service",
    "sys/fs/cgroup/freezer/slurm",
    "var/spool/slurmd",
];

/// Those that this machine has shown signs of. Without any, no process is looked at.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Schedulers {
    slurm: bool,
    kubelet: bool,
}

impl Schedulers {
    pub fn refreshed(self, reader: &mut Reader) -> Schedulers {
        Schedulers {
            slurm: self.slurm || SIGNS_OF_SLURM.iter().any(|path| reader.exists(path, "")),
            kubelet: self.kubelet || reader.exists(kubelet::FOLDER, ""),
        }
    }
}

/// Finds allocations, and remembers what makes the next search cheap.
#[derive(Default)]
pub struct Allocations {
    known: Arc<Known>,
    /// The processes that are new or have changed since `known` was found.
    changed: Vec<Pid>,
}

#[derive(Default)]
struct Known {
    /// Those that every process was looked at for.
    schedulers: Schedulers,
    records: Records,
    members: Vec<Member>,
    names: Names,
    allocated: Vec<AllocatedGpu>,
    /// A record or a process could not be read, or time ran out.
    is_partial: bool,
}

/// What one refresh works on.
struct Round {
    earlier: Arc<Known>,
    schedulers: Schedulers,
    table: Arc<ProcessTable>,
    changed: Vec<Pid>,
    devices: Vec<DeviceSample>,
    hostname: String,
}

struct GrantedCard<'a> {
    grant: &'a Grant,
    address: &'a str,
}

/// An allocation whose owner has no names yet.
struct Found {
    pid: Option<Pid>,
    gpu: AllocatedGpu,
}

impl Allocations {
    pub fn note_visits(&mut self, visits: &[Visit]) {
        if self.known.schedulers != Schedulers::default() {
            let relisted = visits.iter().filter(|visit| visit.must_relist);
            self.changed = relisted.map(|visit| visit.pid).collect();
        }
    }

    pub fn refresh(
        &mut self,
        lanes: &Lanes,
        mut schedulers: Schedulers,
        table: &Arc<ProcessTable>,
        sample: &mut Sample,
        deadline: Instant,
    ) {
        // From a container, a job's process may be the only sign that can be seen.
        let mut holders = sample.processes.values();
        schedulers.slurm |= self.known.schedulers.slurm
            || holders.any(|process| process.info.owner.cgroup.slurm_job().is_some());
        if schedulers == Schedulers::default() || sample.devices.is_empty() {
            return;
        }
        let round = Round {
            earlier: self.known.clone(),
            schedulers,
            table: table.clone(),
            changed: std::mem::take(&mut self.changed),
            devices: sample.devices.clone(),
            hostname: sample.host.hostname.clone().unwrap_or_default(),
        };
        let read = move |reader: &mut Reader| round.read(reader);
        let known = lanes.run(deadline, &mut sample.problems, read);
        if known.is_none() {
            sample.unfinished.push("the search for allocations");
        }
        self.known = Arc::new(known.unwrap_or(Known {
            is_partial: true,
            ..Known::default()
        }));
    }

    pub fn add_to(&self, sample: &mut Sample) {
        sample.allocations = self.known.allocated.clone();
        sample.lacks_allocations = self.known.is_partial;
    }
}

impl Round {
    fn read(&self, reader: &mut Reader) -> Known {
        let mut records = self.earlier.records.clone();
        let mut members = Vec::new();
        let (mut found, problems) = reader.with_problems(|reader| {
            let has_new_grants = self.schedulers.kubelet && records.refresh(reader);
            let mut granted = Vec::new();
            for grant in records.grants() {
                if let Some(address) = cards::by_id(reader, &self.devices, &grant.device) {
                    granted.push(GrantedCard { grant, address });
                }
            }
            members = self.members(reader, &granted, has_new_grants);
            of_live_pods(reader, &granted, &members)
        });
        found.append(&mut self.of_jobs(reader, &members));

        let mut owners = Vec::from_iter(found.iter_mut().map(|found| Unnamed {
            pid: found.pid,
            owner: &mut found.gpu.allocation.owner,
        }));
        let names = self.earlier.names.apply(reader, &mut owners);
        Known {
            schedulers: self.schedulers,
            records,
            members,
            names,
            allocated: each_once(found),
            is_partial: !problems.is_empty(),
        }
    }

    fn members(
        &self,
        reader: &mut Reader,
        granted: &[GrantedCard<'_>],
        has_new_grants: bool,
    ) -> Vec<Member> {
        let mut found = self.earlier.members.clone();
        found.retain(|member| member.is_still_there(reader));
        let mut pods = Vec::from_iter(granted.iter().map(|card| card.grant.pod_uid.as_str()));
        pods.retain(|uid| !found.iter().any(|member| member.is_in_pod(uid)));
        let wanted = Wanted {
            slurm_jobs: self.schedulers.slurm,
            pods,
        };
        // A process that was passed over earlier may be needed now.
        let needs_all = has_new_grants
            || self.earlier.is_partial
            || self.schedulers != self.earlier.schedulers
            || found.len() < self.earlier.members.len();
        let pids = if needs_all {
            &self.table.pids()
        } else {
            &self.changed
        };
        members::search(reader, pids, wanted, &mut found);
        found
    }

    fn of_jobs(&self, reader: &mut Reader, members: &[Member]) -> Vec<Found> {
        if members.iter().all(|member| member.claimed.is_empty()) {
            return Vec::new();
        }
        let numberings = cards::slurm_numberings(reader, &self.devices, &self.hostname);
        let mut found = Vec::new();
        for member in members {
            // A job that has all of the cards in question has them in any order.
            let fellows = members
                .iter()
                .filter(|other| other.cgroup.job == member.cgroup.job);
            let of_job = Vec::from_iter(fellows.flat_map(|fellow| &fellow.claimed));
            let named = member.claimed.iter().flat_map(|&number| {
                numberings
                    .iter()
                    .filter_map(move |numbering| *numbering.get(number)?)
            });
            for address in named {
                let is_in = |numbering: &Numbering<'_>| {
                    of_job
                        .iter()
                        .any(|&&number| numbering.get(number) == Some(&Some(address)))
                };
                let is_uncertain = !numberings.iter().all(is_in);
                let mut allocation = Allocation {
                    owner: Owner::default(),
                    is_claimed: true,
                };
                allocation.owner.uid = member.uid;
                allocation.owner.cgroup.job = member.cgroup.job.clone();
                let address = address.into();
                found.push(Found {
                    pid: Some(member.pid),
                    gpu: AllocatedGpu {
                        is_uncertain,
                        address,
                        allocation,
                    },
                });
            }
        }
        found
    }
}

fn of_live_pods(
    reader: &mut Reader,
    granted: &[GrantedCard<'_>],
    members: &[Member],
) -> Vec<Found> {
    let mut found = Vec::new();
    for GrantedCard { grant, address } in granted {
        let has_process = members
            .iter()
            .any(|member| member.is_in_pod(&grant.pod_uid));
        if !has_process && !kubelet::has_cgroup(reader, &grant.pod_uid) {
            continue;
        }
        let mut allocation = Allocation::default();
        allocation.owner.cgroup.container = Some(Container {
            pod_uid: Some(grant.pod_uid.clone()),
            name: grant.container.clone(),
            ..Container::default()
        });
        let address = address.to_string();
        found.push(Found {
            pid: None,
            gpu: AllocatedGpu {
                is_uncertain: false,
                address,
                allocation,
            },
        });
    }
    found
}

/// Several steps of a job, or several containers or shares of a pod, may name the same card.
fn each_once(found: Vec<Found>) -> Vec<AllocatedGpu> {
    let mut allocated: Vec<AllocatedGpu> = Vec::new();
    for Found { gpu, .. } in found {
        let is_same = |other: &AllocatedGpu| {
            other.address == gpu.address && other.allocation.name() == gpu.allocation.name()
        };
        if !allocated.iter().any(is_same) {
            allocated.push(gpu);
        }
    }
    allocated
}
