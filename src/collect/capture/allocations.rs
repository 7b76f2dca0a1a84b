//! Allocations in a capture's note. Their sources tell of other pods and hold other variables, so
//! only the result goes in.

use crate::collect::sample::AllocatedGpu;
use crate::snapshot::owner::{Allocation, Container, Job, Owner, SLURM};
use crate::wire::json_reader::Value;
use crate::wire::json_writer::Writer;

pub fn write(out: &mut Writer, allocated: &AllocatedGpu) {
    let owner = &allocated.allocation.owner;
    let container = owner.cgroup.container.clone().unwrap_or_default();
    out.object(&[
        ("gpu", &allocated.address),
        ("claimed", &allocated.allocation.is_claimed),
        ("uncertain", &allocated.is_uncertain),
        ("uid", &owner.uid),
        ("user", &owner.user),
        ("slurm_job", &owner.cgroup.slurm_job()),
        ("pod_uid", &container.pod_uid),
        ("pod", &container.pod),
        ("namespace", &container.namespace),
        ("container", &container.name),
    ]);
}

pub fn read(entry: Value<'_>) -> Option<AllocatedGpu> {
    let text = |key| entry.get(key).name();
    let uid = entry.get("uid").unsigned();
    let mut owner = Owner {
        uid: uid.and_then(|uid| uid.try_into().ok()),
        user: text("user"),
        ..Owner::default()
    };
    owner.cgroup.job = text("slurm_job").map(|id| Job {
        scheduler: SLURM,
        id,
    });
    owner.cgroup.container = text("pod_uid").map(|uid| Container {
        pod_uid: Some(uid),
        pod: text("pod"),
        namespace: text("namespace"),
        name: text("container"),
        ..Container::default()
    });
    let is_claimed = entry.get("claimed").is_true();
    Some(AllocatedGpu {
        address: text("gpu")?,
        allocation: Allocation { owner, is_claimed },
        is_uncertain: entry.get("uncertain").is_true(),
    })
}
