//! Names for user ids, containers, pods and jobs, from files on the host. No daemon is asked.

use super::threads::{self, memory_lock};
use crate::kernel::cgroup::jobs::is_opaque_job_id;
use crate::kernel::{host, process, slurm};
use crate::os::reader::{ProcessFolder, Reader};
use crate::snapshot::owner::{Container, Owner};
use crate::text::clean_name;
use crate::units::{Pid, Uid};
use crate::wire::json_reader::Value;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

pub const DOCKER_CONTAINERS: &str = "var/lib/docker/containers";
/// Holds `NAMESPACE_POD_UID` folders.
pub const POD_LOGS: &str = "var/log/pods";
/// Holds `POD_NAMESPACE_CONTAINER-ID.log` links.
pub const CONTAINER_LOGS: &str = "var/log/containers";

/// Holds a link for each of Incus's containers, whose cgroups look like those of plain LXC.
const INCUS_CONTAINERS: &str = "var/lib/incus/containers";
/// Launchers, shells and wrappers stand between a job's process and its `slurmstepd`.
const MAX_ANCESTORS: usize = 32;

/// The names in use at the last refresh, so that no file is read for them again.
#[derive(Default)]
pub struct Names {
    users: BTreeMap<Uid, Option<String>>,
    containers: Vec<NamedContainer>,
    job_numbers: Vec<JobNumber>,
}

struct NamedContainer {
    unnamed: Container,
    named: Container,
}

struct JobNumber {
    opaque_id: String,
    number: String,
}

/// An owner as a cgroup tells it.
pub struct Unnamed<'a> {
    /// One of its processes.
    pub pid: Option<Pid>,
    pub owner: &'a mut Owner,
}

impl Names {
    /// Fills in the names, and returns those that are still in use.
    pub fn apply(&self, reader: &mut Reader, owners: &mut [Unnamed<'_>]) -> Names {
        let uids = Vec::from_iter(owners.iter().filter_map(|unnamed| unnamed.owner.uid));
        let mut in_use = Names {
            users: self.users_of(reader, &uids),
            containers: Vec::new(),
            job_numbers: self.job_numbers_of(reader, owners),
        };
        for Unnamed { owner, .. } in owners {
            owner.user = owner.uid.and_then(|uid| in_use.users[&uid].clone());
            if let Some(job) = &mut owner.cgroup.job
                && let Some(number) = number_of(&in_use.job_numbers, &job.id)
            {
                job.id = number;
            }
            let Some(container) = &mut owner.cgroup.container else {
                continue;
            };
            if let Some(known) = in_use.known(container) {
                *container = known;
            } else {
                let named = self
                    .known(container)
                    .unwrap_or_else(|| named(reader, container));
                let unnamed = std::mem::replace(container, named.clone());
                in_use.containers.push(NamedContainer { unnamed, named });
            }
        }
        in_use
    }

    fn known(&self, container: &Container) -> Option<Container> {
        let known = self
            .containers
            .iter()
            .find(|known| known.unnamed == *container)?;
        Some(known.named.clone())
    }

    /// One process that still has its ancestors gives the number to the job's orphans too.
    fn job_numbers_of(&self, reader: &mut Reader, owners: &[Unnamed<'_>]) -> Vec<JobNumber> {
        let mut numbers = Vec::new();
        for Unnamed { pid, owner } in owners {
            if let Some(id) = owner.cgroup.slurm_job()
                && is_opaque_job_id(id)
                && number_of(&numbers, id).is_none()
                && let Some(number) =
                    number_of(&self.job_numbers, id).or_else(|| number_in_ancestor(reader, (*pid)?))
            {
                let opaque_id = id.into();
                numbers.push(JobNumber { opaque_id, number });
            }
        }
        numbers
    }

    fn users_of(&self, reader: &mut Reader, uids: &[Uid]) -> BTreeMap<Uid, Option<String>> {
        let mut users = BTreeMap::new();
        for &uid in uids {
            users.insert(uid, self.users.get(&uid).cloned().flatten());
        }
        if uids.iter().all(|uid| self.users.contains_key(uid)) {
            return users;
        }
        let mut learn = |uid, name| {
            if let Some(user @ None) = users.get_mut(&uid) {
                *user = Some(name);
            }
        };
        let _ = reader.lines("etc", "passwd", &mut |line| {
            if let Some(entry) = host::passwd_entry(line) {
                learn(entry.uid, entry.name);
            }
            ControlFlow::Continue(())
        });
        // A rescue image has no passwd file, and this one name needs none.
        learn(0, "root".into());
        users
    }
}

fn number_of(numbers: &[JobNumber], id: &str) -> Option<String> {
    let known = numbers.iter().find(|known| known.opaque_id == id)?;
    Some(known.number.clone())
}

/// Anyone can give a process the title of `slurmstepd`, so only one of root's counts.
fn number_in_ancestor(reader: &mut Reader, mut pid: Pid) -> Option<String> {
    for _ in 0..MAX_ANCESTORS {
        pid = threads::read_stat(reader, &ProcessFolder::new(pid))?.parent;
        let folder = ProcessFolder::new(pid);
        if reader
            .head(&folder, "status")
            .map(process::status)
            .ok()?
            .uid
            != Some(0)
        {
            continue;
        }
        let number = reader.in_group(memory_lock(), |reader| {
            slurm::job_in_title(reader.head(&folder, "cmdline").ok()?)
        });
        if let Some(number) = number {
            return Some(number.to_string());
        }
    }
    None
}

fn named(reader: &mut Reader, unnamed: &Container) -> Container {
    let mut container = unnamed.clone();
    if let Some(outer) = &mut container.outer {
        **outer = named(reader, outer);
    }
    if unnamed.runtime == Some("lxc")
        && let Some(name) = &unnamed.name
        && reader.exists(INCUS_CONTAINERS, name)
    {
        container.runtime = Some("incus");
    }
    if let Some(uid) = &unnamed.pod_uid {
        name_pod(reader, uid, &mut container);
    }
    let Some(id) = &unnamed.id else {
        return container;
    };
    if unnamed.pod_uid.is_some() {
        container.name = name_in_pod(reader, id);
    }
    if container.name.is_none() && matches!(unnamed.runtime, Some("docker" | "ecs") | None) {
        container.name = docker_name(reader, id);
        if container.name.is_some() && unnamed.pod_uid.is_none() {
            container.runtime = unnamed.runtime.or(Some("docker"));
        }
    }
    container
}

/// Kubernetes names cannot hold `_`, so splitting there is exact.
fn name_pod(reader: &mut Reader, uid: &str, container: &mut Container) {
    for folder in reader.list(POD_LOGS, "") {
        let names = folder
            .strip_suffix(uid)
            .and_then(|rest| rest.strip_suffix('_'));
        if let Some((namespace, pod)) = names.and_then(|names| names.split_once('_')) {
            container.namespace = Some(clean_name(namespace));
            container.pod = Some(clean_name(pod));
            return;
        }
    }
}

fn name_in_pod(reader: &mut Reader, id: &str) -> Option<String> {
    let ending = format!("-{id}.log");
    let links = reader.list(CONTAINER_LOGS, "");
    let name = links
        .iter()
        .find_map(|link| link.strip_suffix(&ending)?.splitn(3, '_').nth(2))?;
    Some(clean_name(name))
}

fn docker_name(reader: &mut Reader, id: &str) -> Option<String> {
    let config = reader
        .head(&format!("{DOCKER_CONTAINERS}/{id}"), "config.v2.json")
        .ok()?;
    let name = Value::parse(config)?.get("Name").name()?;
    Some(name.trim_start_matches('/').into())
}
