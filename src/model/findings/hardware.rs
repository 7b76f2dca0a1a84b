//! Heat, throttling, the bus, error counters and readings that cannot be true.

use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::{Gpu, Pool, Source};
use crate::snapshot::sensors::{
    BadPages, BusErrors, ImplausibleValue, MemoryErrors, Narrowing, Temperature,
};

/// A healthy link corrects a few errors in its life. This many mean a bad contact.
const MANY_CORRECTED: u64 = 100;

const REPLACE_CARD: &str = "have the card replaced";
const CHECK_BASEBOARD: &str = "have the baseboard or the bridge between the cards checked";

pub fn judge(gpu: &Gpu, findings: &mut Vec<Finding>) {
    for sensor in &gpu.sensors.temperatures {
        findings.extend(hot(gpu, sensor));
    }
    findings.extend(throttled(gpu));
    findings.extend(narrow_link(gpu));
    findings.extend(bus_errors(gpu));
    findings.extend(memory_errors(gpu));
    findings.extend(bad_pages(gpu));
    findings.extend(xgmi_errors(gpu));
    findings.extend(xgmi_links_down(gpu));
    findings.extend(overfull(gpu, "VRAM", gpu.vram));
    findings.extend(overfull(gpu, "GTT", gpu.gtt));
    findings.extend(implausible_readings(gpu));
    findings.extend(mig(gpu));
}

/// A reading, after the place that it was read from.
pub fn evidence(gpu: &Gpu, reading: &str) -> String {
    match gpu.source {
        Source::NvidiaSmi => format!("nvidia-smi: {reading}"),
        Source::Driver => format!("/dev/nvidiactl: {reading}"),
        Source::Kernel => sysfs_evidence(gpu, reading),
    }
}

fn sysfs_evidence(gpu: &Gpu, reading: &str) -> String {
    format!("/{}: {reading}", gpu.folder)
}

fn hot(gpu: &Gpu, sensor: &Temperature) -> Option<Finding> {
    if !sensor.is_hot() {
        return None;
    }
    let name = sensor.name();
    let celsius = sensor.celsius;
    let limit = sensor.critical?;
    let severity = if sensor.is_critical() {
        Severity::Critical
    } else {
        Severity::Warning
    };
    let relation = if sensor.is_critical() { "past" } else { "near" };
    let predicate = format!(
        "is hot: {name} is at {celsius:.0} C, {relation} its critical limit of {limit:.0} C."
    );
    let reading = format!("temp{} {celsius:.0} C, crit {limit:.0} C", sensor.channel);
    let finding = Finding::about(gpu, severity, Code::Hot, predicate);
    Some(finding.showing(evidence(gpu, &reading)))
}

pub fn throttled(gpu: &Gpu) -> Option<Finding> {
    let reasons = gpu.throttle_reasons()?;

    let active = gpu.sensors.throttle.as_deref()?;
    let fault = active
        .iter()
        .copied()
        .filter(|reason| reason.is_fault())
        .max();
    let severity = if fault.is_some() {
        Severity::Warning
    } else {
        Severity::Info
    };
    let predicate = format!("is throttled ({reasons}).");
    let finding = Finding::about(gpu, severity, Code::Throttled, predicate)
        .advising(fault.or(active.first().copied())?.next_step());
    Some(finding.showing(evidence(gpu, &format!("throttle reasons {reasons}"))))
}

fn narrow_link(gpu: &Gpu) -> Option<Finding> {
    let link = gpu.hardware.link?;
    let width = link.width?;
    let max_width = link.max_width?;
    if gpu.integrated || !link.both_ends_known || width >= max_width {
        return None;
    }
    let predicate =
        format!("has a PCIe link of x{width}, though card and slot both allow x{max_width}.");
    let finding = match gpu.hardware.narrowing {
        Narrowing::SavesPower => return None,
        Narrowing::MaySavePower => Finding::about(gpu, Severity::Info, Code::PcieNarrow, predicate)
            .advising("It is idle, and may only be saving power. Look again while it is busy."),
        Narrowing::Unexplained => {
            Finding::about(gpu, Severity::Warning, Code::PcieNarrow, predicate)
        }
    };
    let reading = format!("link width {width}, maximum {max_width}");
    Some(finding.showing(evidence(gpu, &reading)))
}

fn bus_errors(gpu: &Gpu) -> Option<Finding> {
    let errors = gpu.hardware.bus_errors?;
    let severity = severity_of_bus_errors(errors)?;
    let predicate = format!(
        "has had PCIe errors since boot: {}.",
        describe_bus_errors(errors)
    );
    let mut finding = Finding::about(gpu, severity, Code::PcieErrors, predicate);
    let counts = [errors.correctable, errors.nonfatal, errors.fatal];
    finding.count = counts.into_iter().flatten().reduce(u64::saturating_add);
    if gpu.integrated {
        let next_step = "It is part of the processor. If the count keeps rising, update the \
                         machine's firmware and the kernel.";
        finding = finding.advising(next_step);
    }
    // These counts come from sysfs even where the other figures come from nvidia-smi.
    for port in &gpu.hardware.bus_errors_by_port {
        if severity_of_bus_errors(port.errors).is_some() {
            let counts = describe_bus_errors(port.errors);
            finding = finding.showing(format!("/{}: AER {counts}", port.folder));
        }
    }
    Some(finding)
}

fn severity_of_bus_errors(errors: BusErrors) -> Option<Severity> {
    if errors.fatal > Some(0) {
        Some(Severity::Critical)
    } else if errors.nonfatal > Some(0) {
        Some(Severity::Warning)
    } else {
        severity_of_corrected(errors.correctable?)
    }
}

fn describe_bus_errors(errors: BusErrors) -> String {
    let corrected = errors.correctable.unwrap_or(0);
    let nonfatal = errors.nonfatal.unwrap_or(0);
    let fatal = errors.fatal.unwrap_or(0);
    format!("{fatal} fatal, {nonfatal} non-fatal, {corrected} corrected")
}

fn memory_errors(gpu: &Gpu) -> Option<Finding> {
    counted_errors(
        gpu,
        gpu.hardware.memory_errors?,
        Code::MemoryErrors,
        "ECC",
        REPLACE_CARD,
    )
}

fn xgmi_errors(gpu: &Gpu) -> Option<Finding> {
    counted_errors(
        gpu,
        gpu.hardware.xgmi_errors?,
        Code::XgmiErrors,
        "XGMI",
        CHECK_BASEBOARD,
    )
}

fn counted_errors(
    gpu: &Gpu,
    errors: MemoryErrors,
    code: Code,
    kind: &str,
    last_resort: &str,
) -> Option<Finding> {
    let corrected = errors.correctable.unwrap_or(0);
    let uncorrectable = errors.uncorrectable.unwrap_or(0);
    let severity = if uncorrectable > 0 {
        Severity::Critical
    } else {
        severity_of_corrected(corrected)?
    };
    let next_step = if uncorrectable > 0 {
        reset_step(last_resort)
    } else {
        format!("No data was lost. If the count keeps rising, {last_resort}.")
    };
    let counts = format!("{uncorrectable} uncorrectable, {corrected} corrected");
    let predicate = format!("has had {kind} errors: {counts}.");
    let finding = Finding {
        count: Some(corrected.saturating_add(uncorrectable)),
        needs_reset_command: uncorrectable > 0,
        ..Finding::about(gpu, severity, code, predicate).advising(next_step)
    };
    Some(finding.showing(evidence(gpu, &format!("RAS {counts}"))))
}

/// `recovery::advise` adds the command for the GPU's driver.
fn reset_step(last_resort: &str) -> String {
    format!("It needs a reset. If the errors return after that, {last_resort}.")
}

fn bad_pages(gpu: &Gpu) -> Option<Finding> {
    let BadPages {
        retired,
        pending,
        failed,
    } = gpu.hardware.bad_pages?;
    let severity = if failed > 0 {
        Severity::Critical
    } else if pending > 0 {
        Severity::Warning
    } else if retired > 0 {
        Severity::Info
    } else {
        return None;
    };
    let next_step = if severity == Severity::Info {
        format!("They are out of use. If their number keeps rising, {REPLACE_CARD}.")
    } else {
        reset_step(REPLACE_CARD)
    };
    let counts = format!("{retired} retired, {pending} pending, {failed} that cannot be retired");
    let predicate = format!("has bad pages of memory: {counts}.");
    let finding = Finding {
        needs_reset_command: severity > Severity::Info,
        ..Finding::about(gpu, severity, Code::BadPages, predicate).advising(next_step)
    };
    Some(finding.showing(evidence(gpu, &format!("ras/gpu_vram_bad_pages {counts}"))))
}

fn xgmi_links_down(gpu: &Gpu) -> Option<Finding> {
    let links = gpu.hardware.xgmi_links.filter(|links| links.inactive > 0)?;
    let all = links.active + links.inactive;
    let counts = format!("{} of its {all} XGMI links down", links.inactive);
    let finding = Finding::about(
        gpu,
        Severity::Warning,
        Code::XgmiErrors,
        format!("has {counts}."),
    )
    .advising(reset_step(CHECK_BASEBOARD))
    .needing_reset();
    Some(finding.showing(evidence(gpu, &format!("gpu_metrics shows {counts}"))))
}

fn severity_of_corrected(count: u64) -> Option<Severity> {
    match count {
        0 => None,
        1..MANY_CORRECTED => Some(Severity::Info),
        MANY_CORRECTED.. => Some(Severity::Warning),
    }
}

fn overfull(gpu: &Gpu, name: &str, pool: Pool) -> Option<Finding> {
    let used = pool.reported?;
    let total = pool.total?;
    if used <= total {
        return None;
    }
    let excess = used - total;
    let predicate =
        format!("claims to use {excess} more {name} than the {total} it has; it is shown as full.");
    let reading = format!("{name} used {}, total {}", used.0, total.0);
    let finding = Finding::about(gpu, Severity::Warning, Code::ImpossibleReading, predicate);
    Some(finding.showing(evidence(gpu, &reading)))
}

fn implausible_readings(gpu: &Gpu) -> Option<Finding> {
    if gpu.sensors.implausible.is_empty() {
        return None;
    }
    let describe = |ImplausibleValue { file, value }: &_| format!("{file} = {value:.0}");
    let values = Vec::from_iter(gpu.sensors.implausible.iter().map(describe)).join(", ");
    let predicate = format!("gives readings that cannot be true: {values}.");
    let finding = Finding::about(gpu, Severity::Warning, Code::ImpossibleReading, predicate);
    Some(finding.showing(evidence(gpu, &values)))
}

fn mig(gpu: &Gpu) -> Option<Finding> {
    if gpu.sensors.mig != Some(true) {
        return None;
    }
    let predicate = if gpu.mig_instances.is_empty() {
        "is split by MIG, which hides its load and which instance each process uses."
    } else {
        "is split by MIG, which hides its load."
    };
    let finding = Finding::about(gpu, Severity::Info, Code::Mig, predicate);
    Some(finding.showing(evidence(gpu, "MIG mode enabled")))
}
