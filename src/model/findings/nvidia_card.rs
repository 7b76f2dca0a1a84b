//! What NVIDIA's cards say about their own sickness.

use super::hardware::evidence;
use super::recovery::with_remedy;
use crate::kernel::fault::Remedy;
use crate::kernel::gpu_driver::Driver;
use crate::kernel::xid;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::{Gpu, Presence};
use crate::snapshot::sensors::FabricState;

/// A busy card is built to run close to the point where its clocks drop.
const NARROW_MARGIN_CELSIUS: f64 = 3.0;

pub fn judge(snapshot: &Snapshot, gpu: &Gpu, findings: &mut Vec<Finding>) {
    findings.extend(failed(gpu));
    findings.extend(needs_recovery(gpu));
    findings.extend(remapped_rows(gpu));
    findings.extend(fabric(gpu));
    findings.extend(nvlinks(snapshot, gpu));
    findings.extend(narrow_margin(gpu));
}

fn failed(gpu: &Gpu) -> Option<Finding> {
    let Presence::Failed(cause) = &gpu.presence else {
        return None;
    };
    let finding = Finding::about(
        gpu,
        Severity::Critical,
        Code::GpuFailed,
        format!("has failed: {cause}."),
    );
    Some(
        finding
            .needing_reset()
            .showing(format!("{}: {cause}", gpu.address)),
    )
}

fn needs_recovery(gpu: &Gpu) -> Option<Finding> {
    let action = gpu.hardware.recovery?;
    let need = xid::need(action)?;
    let predicate = format!("needs {}.", need.what);
    let finding = Finding::about(gpu, need.severity, Code::NeedsRecovery, predicate)
        .showing(evidence(gpu, &format!("recovery action {}", action.name())));
    Some(with_remedy(finding, need.remedy, Driver::Nvidia))
}

/// Rows that were replaced are no fault: that is what the spare ones are for.
fn remapped_rows(gpu: &Gpu) -> Option<Finding> {
    let rows = gpu.hardware.remapped_rows?;
    let finding = if rows.has_failed {
        Finding::about(
            gpu,
            Severity::Critical,
            Code::RowRemap,
            "could not replace a bad row of its memory.",
        )
        .advising("Take it out of service, run nvidia-bug-report.sh, and have it replaced.")
    } else if rows.is_pending {
        let predicate = "has a bad row of memory, which the next reset will replace.";
        let finding = Finding::about(gpu, Severity::Warning, Code::RowRemap, predicate);
        with_remedy(finding, Remedy::Reset, Driver::Nvidia)
    } else {
        return None;
    };
    let state = if rows.has_failed { "failed" } else { "pending" };
    Some(finding.showing(evidence(gpu, &format!("row remapping {state}"))))
}

fn fabric(gpu: &Gpu) -> Option<Finding> {
    let fabric = gpu.hardware.fabric.as_ref()?;
    let about = |severity, predicate: &str| Finding::about(gpu, severity, Code::Fabric, predicate);
    let finding = match fabric.state {
        FabricState::Ready => return None,
        FabricState::Failed => about(Severity::Critical, "failed to join the NVSwitch fabric."),
        FabricState::InProgress => about(
            Severity::Critical,
            "still waits to join the NVSwitch fabric, so CUDA cannot start on it.",
        ),
        FabricState::NotStarted => about(
            Severity::Warning,
            "has not begun to join the NVSwitch fabric.",
        ),
    };
    let status = fabric.status.as_deref().unwrap_or("unknown");
    Some(finding.showing(evidence(
        gpu,
        &format!("fabric {}, status {status}", fabric.state.name()),
    )))
}

/// Links without a bridge or a neighbour are inactive too. So it takes a card of the same model
/// with more of them, or a switch, to show that some should be up.
fn nvlinks(snapshot: &Snapshot, gpu: &Gpu) -> Option<Finding> {
    // MIG switches them off.
    let links = gpu
        .hardware
        .nvlinks
        .filter(|_| gpu.sensors.mig != Some(true))?;
    let peers = snapshot.gpus.iter().filter(|peer| peer.name == gpu.name);
    let most = peers
        .filter_map(|peer| Some(peer.hardware.nvlinks?.active))
        .max()?;
    let has_switch = gpu.hardware.fabric.is_some() || gpu.name.contains("SXM");
    let is_short = links.active < most && (links.active > 0 || has_switch);
    let severity = if is_short || gpu.hardware.fabric.is_some() && links.inactive > 0 {
        Severity::Warning
    } else if links.active > 0 && links.inactive > 0 {
        Severity::Info
    } else {
        return None;
    };
    let total = most.max(links.active + links.inactive);
    let predicate = format!("has only {} of {total} NVLink links up.", links.active);
    let reading = format!("{} links active, {} inactive", links.active, links.inactive);
    Some(Finding::about(gpu, severity, Code::Nvlink, predicate).showing(evidence(gpu, &reading)))
}

fn narrow_margin(gpu: &Gpu) -> Option<Finding> {
    let margin = gpu
        .sensors
        .margin_celsius
        .filter(|&margin| margin <= NARROW_MARGIN_CELSIUS)?;
    let finding = if margin < 0.0 {
        Finding::about(
            gpu,
            Severity::Critical,
            Code::Hot,
            format!(
                "is hot: it is {:.0} C past the limit at which its clocks drop.",
                -margin
            ),
        )
    } else {
        Finding::about(
            gpu,
            Severity::Warning,
            Code::Hot,
            format!("is hot: it is within {margin:.0} C of the limit at which its clocks drop."),
        )
    };
    Some(finding.showing(evidence(gpu, &format!("temperature margin {margin:.0} C"))))
}
