//! Why a program cannot use a GPU that works: its nodes, and NVIDIA's library.

use crate::collect::access::{Access, NodeState};
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Cause, Code, Finding, Severity};
use crate::snapshot::gpu::Gpu;

const PASS_IT_IN: &str =
    "Pass the device in: --device /dev/dri --device /dev/kfd, or --gpus all for NVIDIA.";

pub fn judge(access: &Access, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    for nodes in nodes_by_gpu(access) {
        if let Some(gpu) = snapshot.gpu(Some(nodes[0].gpu)) {
            findings.extend(missing_nodes(access, snapshot, gpu, nodes));
            findings.extend(forbidden_nodes(gpu, nodes));
        }
    }
    findings.extend(library_mismatch(access));
}

/// A GPU's own node comes first, before any that serves all of a vendor's cards.
fn nodes_by_gpu(access: &Access) -> impl Iterator<Item = &[NodeState]> {
    access.nodes.chunk_by(|a, b| a.gpu == b.gpu)
}

/// Such as `/dev/dri/renderD128 and /dev/kfd`. `None` if no node passes `test`.
fn paths_where(nodes: &[NodeState], test: fn(&NodeState) -> bool) -> Option<String> {
    let matching = nodes.iter().filter(|node| test(node));
    let paths = Vec::from_iter(matching.map(|node| node.path.as_str()));
    (!paths.is_empty()).then(|| paths.join(" and "))
}

fn missing_nodes(
    access: &Access,
    snapshot: &Snapshot,
    gpu: &Gpu,
    nodes: &[NodeState],
) -> Option<Finding> {
    let missing = paths_where(nodes, |node| !node.exists)?;
    let in_container = snapshot.host.in_pid_namespace;
    // In a container, /sys lists all of the host's cards, even if only some were passed in.
    let got_other_gpus = in_container && nodes_by_gpu(access).any(|nodes| nodes[0].exists);
    let affects_only_rocm = missing == "/dev/kfd";
    let severity = if got_other_gpus || affects_only_rocm || !access.has_dev {
        Severity::Info
    } else {
        Severity::Warning
    };
    let place = if in_container {
        " in this container"
    } else {
        ""
    };
    let predicate = format!("lacks {missing}{place}.");
    let evidence = if access.has_dev {
        format!("{missing}: no such file")
    } else {
        "there is no /dev".into()
    };
    let mut finding = Finding::about(gpu, severity, Code::NodeMissing, predicate).showing(evidence);
    if in_container {
        finding = finding.advising(PASS_IT_IN);
    }
    Some(finding)
}

fn forbidden_nodes(gpu: &Gpu, nodes: &[NodeState]) -> Option<Finding> {
    let forbidden = paths_where(nodes, |node| node.is_forbidden)?;
    let predicate = format!("cannot be used: this user may not open {forbidden}.");
    let finding = Finding::about(gpu, Severity::Warning, Code::NodeDenied, predicate);
    Some(finding.showing(format!("{forbidden}: no permission to read and write")))
}

fn library_mismatch(access: &Access) -> Option<Finding> {
    let mismatch = access.library_mismatch.as_ref()?;
    let driver = &mismatch.driver_version;
    let library = &mismatch.library_version;
    let message = format!(
        "Version mismatch: NVIDIA's driver is {driver} and its library {library}, \
         so CUDA and nvidia-smi fail."
    );
    let finding = Finding::new(Severity::Critical, Code::NvidiaMismatch, message)
        .showing(format!("/proc/driver/nvidia/version: {driver}"))
        .showing(&mismatch.library_path);
    Some(finding)
}

pub fn mismatch_reported_by_smi(findings: &[Finding]) -> Option<Finding> {
    let complaint = findings
        .iter()
        .find(|finding| finding.cause == Some(Cause::VersionMismatch))?;
    let message =
        "Version mismatch: NVIDIA's driver and its library differ, so CUDA and nvidia-smi fail.";
    let finding = Finding::new(Severity::Critical, Code::NvidiaMismatch, message);
    Some(finding.showing(&complaint.message))
}
