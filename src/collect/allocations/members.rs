//! One process for each pod, and for each set of GPUs that a Slurm job's tasks name. It shows that
//! the allocation is alive, and while it stays, its fellows need not be looked at again.

use crate::collect::threads::memory_lock;
use crate::kernel::{cgroup, process, slurm};
use crate::os::reader::{ProcessFolder, Reader};
use crate::snapshot::owner::Cgroup;
use crate::text::bytes::contains;
use crate::units::{Pid, Uid};

/// A living process that stands for its pod or job.
#[derive(Clone)]
pub struct Member {
    pub pid: Pid,
    pub cgroup: Cgroup,
    pub uid: Option<Uid>,
    /// The positions in Slurm's list of GPUs that its variables name.
    pub claimed: Vec<usize>,
}

impl Member {
    /// A new process under the same PID is hardly in the same cgroup.
    pub fn is_still_there(&self, reader: &mut Reader) -> bool {
        let file = reader.bytes(&ProcessFolder::new(self.pid), "cgroup");
        file.is_ok_and(|bytes| cgroup::parse(bytes) == self.cgroup)
    }

    pub fn is_in_pod(&self, uid: &str) -> bool {
        let container = self.cgroup.container.as_ref();
        container.is_some_and(|container| container.pod_uid.as_deref() == Some(uid))
    }
}

/// The jobs and pods for which a process is looked for.
pub struct Wanted<'a> {
    pub slurm_jobs: bool,
    /// The UIDs of the pods that have no member yet.
    pub pods: Vec<&'a str>,
}

pub fn search(reader: &mut Reader, pids: &[Pid], mut wanted: Wanted<'_>, found: &mut Vec<Member>) {
    for &pid in pids {
        if !wanted.slurm_jobs && wanted.pods.is_empty() {
            return;
        }
        let folder = ProcessFolder::new(pid);
        let file = reader.bytes(&folder, "cgroup").unwrap_or_default();
        if !wanted.may_be_in(file) {
            continue;
        }
        let mut member = Member {
            pid,
            cgroup: cgroup::parse(file),
            uid: None,
            claimed: Vec::new(),
        };
        let own = &member.cgroup;
        if own.slurm_job().is_some() {
            member.claimed = reader.in_group(memory_lock(), |reader| {
                let variables = reader.environment(&folder).unwrap_or_default();
                slurm::claimed_gpus(variables, own.slurm_step.as_deref())
            });
            // With `--gpus-per-task`, each task of a step names only its own.
            let is_known = |number: &usize| {
                found
                    .iter()
                    .any(|other| other.cgroup == *own && other.claimed.contains(number))
            };
            if member.claimed.iter().all(is_known) {
                member.claimed.clear();
            }
        }
        let pod_count = wanted.pods.len();
        wanted.pods.retain(|uid| !member.is_in_pod(uid));
        if !member.claimed.is_empty() || wanted.pods.len() < pod_count {
            let status = reader.head(&folder, "status").map(process::status);
            member.uid = status.unwrap_or_default().uid;
            found.push(member);
        }
    }
}

impl Wanted<'_> {
    /// Spares most processes the parsing of their cgroup, which allocates.
    fn may_be_in(&self, cgroup: &[u8]) -> bool {
        // systemd changes the dashes of a UID, so only its last part is the same everywhere.
        let has_pod = |uid: &&str| {
            let part = uid.rsplit('-').next().unwrap_or_default();
            !part.is_empty() && contains(cgroup, part.as_bytes())
        };
        (self.slurm_jobs && contains(cgroup, b"slurm")) || self.pods.iter().any(has_pod)
    }
}
