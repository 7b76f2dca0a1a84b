//! Who each process is, and who keeps which GPU open.

use super::descriptions;
use crate::collect::sample::{Open, ProcessSample, Sample, Target};
use crate::snapshot::process::{Holder, Identity, Process, ProcessInfo};
use crate::units::Pid;
use std::collections::BTreeMap;

pub fn identity(sample: &Sample, pid: Pid) -> Identity {
    let Some(ProcessSample { info, stat, .. }) = sample.processes.get(&pid) else {
        let info = ProcessInfo {
            name: "?".into(),
            ..ProcessInfo::default()
        };
        return Identity {
            pid,
            info,
            ..Identity::default()
        };
    };
    let born = stat.map_or(0, |stat| stat.start_ticks);
    let uptime = sample.host.uptime_seconds.filter(|_| born > 0);
    let born_seconds = born as f64 / sample.host.ticks_per_second;
    let age_seconds = uptime.map(|uptime| (uptime - born_seconds).max(0.0));
    Identity {
        pid,
        born,
        state: stat.map(|stat| stat.state),
        is_killed: stat.is_some_and(|stat| stat.is_killed),
        parent: stat.map(|stat| stat.parent),
        info: info.clone(),
        description: descriptions::of(&info.name),
        is_desktop: descriptions::is_desktop(&info.name),
        is_helper: descriptions::is_helper(&info.name),
        age_seconds,
        started: age_seconds.map(|age| sample.time.plus(-age)),
        ..Identity::default()
    }
}

pub fn holders(sample: &Sample, processes: &[Process]) -> Vec<Holder> {
    let mut holders: BTreeMap<Pid, Holder> = BTreeMap::new();
    for (&pid, opens) in &sample.holders {
        let holder = holders.entry(pid).or_default();
        holder.by_mapping_only = opens.iter().all(Open::is_mapping);
        for open in opens {
            match open.target {
                Target::Drm(Some(gpu)) | Target::Card { gpu: Some(gpu), .. } => {
                    holder.gpus.insert(gpu);
                }
                Target::Card { driver, gpu: None } | Target::Shared { driver } => {
                    holder.drivers.insert(driver);
                }
                Target::Drm(None) => holder.has_unknown_gpu = true,
            }
        }
    }
    // A vendor's own list also names processes whose descriptors we may not see.
    for process in processes {
        let holder = holders.entry(process.identity.pid).or_default();
        holder
            .gpus
            .extend(process.parts.iter().filter_map(|part| part.gpu));
    }
    // Such a PID can be given to a stranger at any time, who must not be killed for it.
    holders.retain(|pid, _| !sample.departed.contains(pid));
    // KFD reports the host's PIDs, which would name the wrong processes in a container.
    if !sample.host.in_pid_namespace {
        for used in &sample.rocm {
            if let Some(holder) = holders.get_mut(&used.pid) {
                holder.drivers.insert(used.driver);
            }
        }
    }
    holders
        .into_iter()
        .map(|(pid, holder)| Holder {
            identity: identity(sample, pid),
            ..holder
        })
        .collect()
}
