//! What could not be read or seen, and what that costs.

use crate::collect::sample::{ReadError, Sample, SeenDevice};
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Cause, Code, Finding, Severity};
use crate::snapshot::gpu::{DeviceKind, Gpu};
use crate::snapshot::host::Host;
use crate::text::counted;

pub fn judge(sample: &Sample, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    for read in &sample.hung {
        let gpu = snapshot.gpu(read.gpu).map(|gpu| gpu.address.clone());
        findings.push(Finding {
            gpu,
            ..hung(&read.path, read.waited)
        });
    }
    if sample.ran_out_of_descriptors() {
        findings.push(out_of_descriptors());
    } else if !sample.unfinished.is_empty() {
        findings.push(incomplete(&sample.unfinished.join(" and ")));
    }
    unreadable_files(sample, findings);
    findings.extend(sample.lost.iter().filter_map(lost));
    if snapshot.accelerators().next().is_none() {
        // A search that was cut short does not show that there is no GPU.
        if sample.has_device_list && sample.hung.is_empty() && sample.unfinished.is_empty() {
            let explained = sample.host.platform.zip(sample.source_troubles.first());
            findings.push(explained.map_or_else(
                || no_gpu(snapshot),
                |(platform, source)| source.explain_no_gpu(platform),
            ));
        }
        return;
    }
    findings.extend(missing_proc(&sample.host));
    findings.extend(hidden_processes(sample));
    findings.extend(pid_namespace(&sample.host));
    for source in &sample.source_troubles {
        source.judge(snapshot, findings);
    }
    let mut reported_drivers = Vec::new();
    for gpu in snapshot.accelerators() {
        if !reported_drivers.contains(&&gpu.driver)
            && let Some(finding) = missing_statistics(snapshot, gpu)
        {
            reported_drivers.push(&gpu.driver);
            findings.push(finding);
        }
    }
}

fn lost(device: &SeenDevice) -> Option<Finding> {
    let SeenDevice {
        address,
        index,
        kind,
    } = device;
    // A display adapter can be unplugged, or replaced by the real driver during boot.
    if *kind == DeviceKind::Display {
        return None;
    }
    let message = format!("{} {index} at {address} has disappeared.", kind.noun());
    let finding = Finding::new(Severity::Critical, Code::GpuLost, message);
    Some(finding.on_gpu(address).showing("sysfs no longer lists it"))
}

pub fn hung(path: &str, waited: std::time::Duration) -> Finding {
    let message =
        format!("Reading {path} hangs, so its figures are missing. The driver is probably stuck.");
    let evidence = format!("{path}: no answer after {:.1} s", waited.as_secs_f64());
    Finding {
        path: Some(path.into()),
        ..Finding::new(Severity::Critical, Code::ReadHung, message)
            .needing_reset()
            .showing(evidence)
    }
}

pub fn incomplete(step: &str) -> Finding {
    let message = format!("Time ran out during {step}, so figures are missing.");
    Finding::new(Severity::Warning, Code::Incomplete, message)
        .caused_by(Cause::Timeout)
        .showing(format!("unfinished: {step}"))
}

pub fn out_of_descriptors() -> Finding {
    let message =
        "gpuwho ran out of file descriptors, so GPUs, processes or figures may be missing.";
    Finding::new(Severity::Warning, Code::Incomplete, message)
        .caused_by(Cause::OutOfDescriptors)
        .showing("too many open files")
        .advising(
            "Raise the limit on open files: ulimit -n 1024, or LimitNOFILE= in a systemd unit.",
        )
}

fn unreadable_files(sample: &Sample, findings: &mut Vec<Finding>) {
    const MAX_NAMED: usize = 3;
    for problems in sample.problems.chunk_by(|a, b| a.error == b.error) {
        let what = match problems[0].error {
            ReadError::Garbled => "holds something unexpected",
            ReadError::TooLarge => "is over the size limit",
            ReadError::NotAFile => "is not a regular file",
            ReadError::LinkLoop => "is a link that may not be followed",
            ReadError::Denied => "may not be read",
            ReadError::Skipped if sample.hung.is_empty() => "answered too slowly",
            _ => continue,
        };
        let paths: Vec<_> = problems
            .iter()
            .take(MAX_NAMED)
            .map(|problem| problem.path.as_str())
            .collect();
        let more = if problems.len() > MAX_NAMED {
            format!(" and {} more", problems.len() - MAX_NAMED)
        } else {
            String::new()
        };
        let each = if problems.len() > 1 { "Each of " } else { "" };
        let message = format!(
            "{each}{}{more} {what}, so its figures are unknown.",
            paths.join(", ")
        );
        let evidence = paths.iter().map(|path| path.to_string()).collect();
        findings.push(Finding {
            evidence,
            ..Finding::new(Severity::Warning, Code::Unreadable, message)
        });
    }
}

pub fn missing_proc(host: &Host) -> Option<Finding> {
    if host.has_proc {
        return None;
    }
    let message = "/proc is missing or not mounted, so no process can be seen.";
    let finding = Finding::new(Severity::Warning, Code::NoProc, message);
    Some(finding.showing("/proc/self does not exist"))
}

fn no_gpu(snapshot: &Snapshot) -> Finding {
    if !snapshot.host.has_sys {
        let message = "/sys is missing or not mounted, so no GPU can be found.";
        let finding = Finding::new(Severity::Critical, Code::NoSys, message);
        return finding.showing("/sys/class does not exist");
    }
    let adapter = snapshot
        .gpus
        .iter()
        .find(|gpu| gpu.kind == DeviceKind::Display);
    let message = if let Some(path) = &snapshot.host.flattened_link {
        format!(
            "No GPU found: {path} should be a symbolic link. Copy the tree with `cp -a` or tar."
        )
    } else if let Some(adapter) = adapter {
        format!("No GPU found, only a display adapter ({}).", adapter.name)
    } else {
        "No GPU found: no device has a GPU driver.".into()
    };
    Finding::new(Severity::Critical, Code::NoGpu, message)
}

fn hidden_processes(sample: &Sample) -> Option<Finding> {
    if sample.host.hides_processes {
        let message = "/proc is mounted with hidepid, which hides other users' processes. \
                       Run as root to see them.";
        let finding = Finding::new(Severity::Info, Code::Hidepid, message);
        return Some(finding.showing("/proc/self/mountinfo: hidepid"));
    }
    if sample.denied == 0 {
        return None;
    }
    let denied = counted(sample.denied, "process");
    let finding = if sample.host.superuser {
        let message = format!(
            "{denied} cannot be inspected even as root. In a container, add CAP_SYS_PTRACE."
        );
        Finding::new(Severity::Info, Code::NoPtrace, message)
    } else {
        let message = format!(
            "Not root: {denied} cannot be inspected and may hold a GPU too. \
             Run with sudo to see them."
        );
        Finding::new(Severity::Info, Code::NotRoot, message)
    };
    Some(finding.showing("/proc/PID/fd: permission denied"))
}

fn pid_namespace(host: &Host) -> Option<Finding> {
    if !host.in_pid_namespace {
        return None;
    }
    let message = "Only this container's processes are visible. \
                   To see the host's, share its PID namespace (--pid=host, hostPID).";
    let finding = Finding::new(Severity::Info, Code::PidNamespace, message);
    Some(finding.showing("/proc/1/ns/pid is not the host's"))
}

fn missing_statistics(snapshot: &Snapshot, gpu: &Gpu) -> Option<Finding> {
    let driver = gpu.driver.as_deref()?;
    let capabilities = gpu.capabilities;
    // A part that only KFD lists has no fdinfo to judge by.
    let parts = || {
        snapshot
            .parts_on(gpu)
            .map(|(_, part)| part)
            .filter(|part| part.rocm.is_none() || !part.clients.is_empty())
    };
    let clients = || parts().flat_map(|part| &part.clients);
    // In each of these cases, a missing figure does not show that the driver cannot report it.
    if capabilities.has_own_interface
        || gpu.asleep
        || parts().next().is_none()
        || clients().any(|client| client.is_garbled)
    {
        return None;
    }
    let lacks_memory = parts().all(|part| part.memory().is_none() && !part.in_vram_known);
    let lacks_evicted = clients().all(|client| client.requested.is_none());
    if lacks_memory && capabilities.counts_client_memory {
        let message = format!("This kernel's {driver} is too old to report memory per process.");
        Some(Finding::new(Severity::Info, Code::OldKernel, message))
    } else if lacks_memory {
        let message = format!("The {driver} driver does not report memory per process.");
        Some(Finding::new(Severity::Info, Code::NoStatistics, message))
    } else if lacks_evicted && capabilities.counts_evicted_memory {
        let message =
            "This kernel is too old to report evicted memory; Linux 6.4 is the first that does.";
        Some(Finding::new(Severity::Info, Code::OldKernel, message))
    } else {
        None
    }
}
