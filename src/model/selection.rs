//! `--gpu`, `--pid` and the filters by owner.

use super::diagnosis::LogOrigin;
use super::health;
use crate::kernel::pci;
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::owner::{Owner, OwnerKind};
use crate::snapshot::process::{Part, Process};
use crate::text::clean_name;
use crate::units::Pid;

/// The filters, as the user gave them.
#[derive(Clone, Default)]
pub struct Selection {
    /// Indexes, addresses or UUIDs, as typed.
    pub gpus: Vec<String>,
    pub pids: Vec<Pid>,
    pub owners: Vec<OwnerFilter>,
}

/// Why some value of `--gpu` cannot be used.
pub struct UnknownGpu(pub String);

/// Narrows each snapshot of a command to the same GPUs.
pub struct Selector {
    selection: Selection,
    /// What `--gpu` stands for. It is worked out once, so that a card which drops out is not
    /// replaced by another.
    addresses: Option<Vec<String>>,
}

impl Selector {
    pub fn new(selection: Selection) -> Selector {
        Selector {
            selection,
            addresses: None,
        }
    }

    pub fn named_pids(&self) -> &[Pid] {
        &self.selection.pids
    }

    /// The named processes, or else those for which `is_job` holds and that the filters leave in.
    pub fn job_pids(
        &self,
        snapshot: &Snapshot,
        is_job: fn(&Process) -> bool,
    ) -> Result<Vec<Pid>, UnknownGpu> {
        if !self.selection.pids.is_empty() {
            return Ok(self.selection.pids.clone());
        }
        let addresses = resolve(&self.selection.gpus, snapshot, LogOrigin::ThisMachine)?
            .filter(|addresses| !addresses.is_empty());
        let is_on_chosen_gpu = |part: &Part| {
            part.is_in_use
                && addresses.as_ref().is_none_or(|addresses| {
                    snapshot
                        .gpu(part.gpu)
                        .is_some_and(|gpu| addresses.contains(&gpu.address))
                })
        };
        let is_chosen = |process: &&Process| {
            is_job(process)
                && process.parts.iter().any(is_on_chosen_gpu)
                && accepts(&self.selection.owners, &process.identity.info.owner)
        };
        Ok(snapshot
            .processes
            .iter()
            .filter(is_chosen)
            .map(|process| process.identity.pid)
            .collect())
    }

    pub fn narrow(&mut self, snapshot: &mut Snapshot, log: LogOrigin) -> Result<(), UnknownGpu> {
        if self.addresses.is_none() && !self.selection.gpus.is_empty() {
            self.addresses = resolve(&self.selection.gpus, snapshot, log)?;
        }
        let pids = &self.selection.pids;
        if let Some(addresses) = &self.addresses {
            keep_gpus(snapshot, addresses);
        }
        if !pids.is_empty() {
            keep_pids(snapshot, pids);
        }
        if self.addresses.is_some() || !pids.is_empty() {
            let holders = &snapshot.holders;
            let is_kept = |pid: &Pid| {
                pids.contains(pid) || holders.iter().any(|holder| holder.identity.pid == *pid)
            };
            snapshot
                .servers
                .retain(|server| server.pids.iter().any(is_kept));
        }
        if !self.selection.owners.is_empty() {
            keep_owners(snapshot, &self.selection.owners);
        }
        let processes = &snapshot.processes;
        snapshot.jobs.retain(|job| {
            processes
                .iter()
                .any(|process| job.pids.contains(&process.identity.pid))
        });
        Ok(())
    }
}

/// `None` while there is no GPU to choose from: a filter could only hide why there is none.
fn resolve(
    typed: &[String],
    snapshot: &Snapshot,
    log: LogOrigin,
) -> Result<Option<Vec<String>>, UnknownGpu> {
    let is_address = |typed: &String| pci::address(typed.as_bytes()).is_some();
    if snapshot.gpus.is_empty() && !(log == LogOrigin::Given && typed.iter().all(is_address)) {
        return Ok(None);
    }
    let mut addresses = Vec::new();
    for typed in typed {
        let of_gpus = snapshot
            .gpus
            .iter()
            .filter(|gpu| is_named(gpu, typed))
            .map(|gpu| &gpu.address);
        // The bus and the log also know cards that have no driver.
        let in_findings = snapshot
            .findings
            .iter()
            .filter_map(|finding| finding.gpu.as_ref());
        let named = Vec::from_iter(
            of_gpus
                .chain(in_findings.filter(|address| is_address_of(address, typed)))
                .cloned(),
        );
        if named.is_empty() && !snapshot.gpus.is_empty() {
            return Err(unknown(typed, snapshot));
        }
        addresses.extend(named);
    }
    Ok(Some(addresses))
}

fn unknown(typed: &str, snapshot: &Snapshot) -> UnknownGpu {
    let known = Vec::from_iter(
        snapshot
            .gpus
            .iter()
            .map(|gpu| format!("GPU {} ({})", gpu.index, gpu.address)),
    );
    UnknownGpu(format!(
        "no GPU matches '{}'; this machine has {}",
        crate::text::clean(typed),
        known.join(", ")
    ))
}

fn is_named(gpu: &Gpu, typed: &str) -> bool {
    let of_partitions = gpu
        .partitions
        .iter()
        .filter_map(|partition| partition.uuid.as_ref());
    typed.parse() == Ok(gpu.index.0)
        || is_address_of(&gpu.address, typed)
        || gpu
            .uuid
            .iter()
            .chain(of_partitions)
            .any(|uuid| is_start_of_uuid(uuid, typed))
}

/// As in CUDA_VISIBLE_DEVICES, the start of a UUID will do. Without `GPU-`, it must be too long to
/// be mistaken for an index.
fn is_start_of_uuid(uuid: &str, typed: &str) -> bool {
    const SHORTEST_BARE: usize = 8;
    let typed = typed.to_ascii_lowercase();
    let start = match typed.strip_prefix("gpu-") {
        Some(rest) => rest,
        None if typed.len() >= SHORTEST_BARE => &typed,
        None => return false,
    };
    !start.is_empty()
        && uuid
            .to_ascii_lowercase()
            .trim_start_matches("gpu-")
            .starts_with(start)
}

/// Without a domain, any domain matches.
fn is_address_of(address: &str, typed: &str) -> bool {
    let has_domain = typed.matches(':').count() > 1;
    match pci::address(typed.as_bytes()) {
        Some(full) if has_domain => address == full,
        Some(full) => address.ends_with(full.trim_start_matches("0000")),
        None => address.eq_ignore_ascii_case(typed),
    }
}

fn keep_gpus(snapshot: &mut Snapshot, addresses: &[String]) {
    let Snapshot {
        gpus,
        processes,
        holders,
        findings,
        ..
    } = snapshot;
    gpus.retain(|gpu| addresses.contains(&gpu.address));
    let is_kept = |index| gpus.iter().any(|gpu| gpu.index == index);
    for process in processes.iter_mut() {
        process.parts.retain(|part| part.gpu.is_some_and(is_kept));
    }
    processes.retain(|process| !process.parts.is_empty());
    holders.retain(|holder| {
        // A node that serves all of a vendor's cards counts only if the process holds no node of a
        // single card.
        if holder.gpus.is_empty() {
            gpus.iter()
                .any(|gpu| holder.holds_driver(gpu.driver.as_deref()))
        } else {
            holder.gpus.iter().copied().any(is_kept)
        }
    });
    findings.retain(|finding| {
        finding
            .gpu
            .as_ref()
            .is_none_or(|address| addresses.contains(address))
    });
}

fn keep_owners(snapshot: &mut Snapshot, filters: &[OwnerFilter]) {
    snapshot.is_narrowed = true;
    let Snapshot {
        processes,
        holders,
        servers,
        findings,
        ..
    } = snapshot;
    processes.retain(|process| accepts(filters, &process.identity.info.owner));
    holders.retain(|holder| accepts(filters, &holder.identity.info.owner));
    let is_kept = |pid: &Pid| {
        processes.iter().any(|process| process.identity.pid == *pid)
            || holders.iter().any(|holder| holder.identity.pid == *pid)
    };
    servers.retain(|server| server.pids.iter().any(is_kept));
    // Every GPU is still shown, so what is wrong with one stays, whoever is to blame.
    findings.retain(|finding| finding.pid.iter().all(is_kept) || health::bears_on_health(finding));
}

fn keep_pids(snapshot: &mut Snapshot, pids: &[Pid]) {
    snapshot.is_narrowed = true;
    snapshot.has_chosen_pids = true;
    snapshot
        .processes
        .retain(|process| pids.contains(&process.identity.pid));
    snapshot
        .holders
        .retain(|holder| pids.contains(&holder.identity.pid));
    snapshot.findings.retain(|finding| {
        finding.pid.is_none_or(|pid| pids.contains(&pid)) || health::bears_on_health(finding)
    });
}

/// A shorter start of an id would often match by chance.
const SHORTEST_ID: usize = 4;

/// One value of one of those flags.
#[derive(Clone)]
pub struct OwnerFilter {
    pub kind: OwnerKind,
    pub typed: String,
}

impl OwnerFilter {
    fn matches(&self, owner: &Owner) -> bool {
        let typed = self.typed.to_lowercase();
        let is_name = |name: &String| name.to_lowercase() == typed;
        let is_start_of_id = |id: &String| typed.len() >= SHORTEST_ID && id.starts_with(&typed);
        let name = self.kind.of(owner);
        if name.iter().any(is_name) {
            return true;
        }
        match self.kind {
            OwnerKind::User => owner.uid.is_some_and(|uid| typed.parse() == Ok(uid)),
            // Some schedulers add their server or a task's number to the job's.
            OwnerKind::Job => name.is_some_and(|id| id.split('.').next() == Some(&typed)),
            OwnerKind::Container => owner.cgroup.container.as_ref().is_some_and(|container| {
                let mut ids = container.id.iter().chain(&container.pod_uid);
                ids.any(is_start_of_id)
                    || container.pod.iter().any(is_name)
                    || OwnerKind::Pod.of(owner).iter().any(is_name)
            }),
            _ => false,
        }
    }
}

/// Whether `owner` matches some value of each flag that was given.
pub fn accepts(filters: &[OwnerFilter], owner: &Owner) -> bool {
    filters.iter().all(|given| {
        filters
            .iter()
            .any(|filter| filter.kind == given.kind && filter.matches(owner))
    })
}

/// A message for each value that matches nothing in a snapshot that has been narrowed.
pub fn unmatched(filters: &[OwnerFilter], snapshot: &Snapshot) -> Vec<String> {
    let of_processes = snapshot.processes.iter().map(|process| &process.identity);
    let of_holders = snapshot.holders.iter().map(|holder| &holder.identity);
    let identities = of_processes.chain(of_holders);
    let mut messages = Vec::new();
    for filter in filters {
        if !identities
            .clone()
            .any(|identity| filter.matches(&identity.info.owner))
        {
            messages.push(format!(
                "no process here matches --{} {}",
                filter.kind.name(),
                clean_name(&filter.typed)
            ));
        }
    }
    messages
}
