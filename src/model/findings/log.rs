//! One finding for each incident in the kernel log.

use super::recovery::{driver_of, with_remedy};
use crate::kernel::fault::{Fault, Kind, Remedy};
use crate::kernel::gpu_driver::Driver;
use crate::kernel::gpu_log::{Outcome, Program};
use crate::kernel::xid;
use crate::model::incidents::incident::{Incident, Repair, is_programs_doing, weight};
use crate::model::incidents::{Log, MAX_KEPT};
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Code, Finding, Severity, Topic};
use crate::snapshot::gpu::Gpu;
use crate::text::{clean_name, counted};

/// A repair by hand may leave no line in the log.
const NAMES_SINCE: &str = "If it was repaired since, give --since with that time. If not:";

/// How much of the machine's own log a view tells.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Warnings and worse, and of those that are alike only the latest.
    Current,
    /// Also remarks and history.
    Everything,
}

/// For a log that may be of any machine. The findings come in the order of `log.incidents`.
pub fn judge(log: &Log, findings: &mut Vec<Finding>) {
    let hosts = Vec::from_iter(
        log.incidents
            .iter()
            .map(|incident| incident.host.as_deref()),
    );
    for incident in &log.incidents {
        let mut device = device(incident);
        if let Some(host) = &incident.host
            && hosts.iter().any(|&other| !incident.may_be_on(other))
        {
            device += &format!(" of {}", clean_name(host));
        }
        findings.push(describe(incident, &device));
    }
    findings.extend(left_out(log));
}

/// For the log of the machine that `snapshot` shows.
pub fn judge_own(mut log: Log, snapshot: &mut Snapshot, detail: Detail) {
    let mut findings = Vec::new();
    for incident in &mut log.incidents {
        let gpu = incident
            .address
            .as_deref()
            .and_then(|address| snapshot.gpu_at(address));
        if incident.is_declined_start()
            && gpu.is_some_and(|gpu| driver_of(gpu).is_rival_of(incident.driver))
        {
            continue;
        }
        // A reload names no card, and says nothing of one that has left the bus for good.
        let has_left = incident.worst().remedy == Remedy::PowerCycle
            && incident.address.is_some()
            && gpu.is_none();
        if has_left && incident.repair == Some(Repair::Reloaded) {
            incident.repair = None;
            incident.is_history = false;
        }
        let device = match gpu {
            Some(gpu) => format!("{} ({})", gpu.label(), gpu.address),
            None => device(incident),
        };
        let mut finding = describe(incident, &device);
        place(incident, &snapshot.gpus, &mut finding);
        if incident.needs_repair() {
            // A command that ends the advice must stay last, so that it can be copied.
            let advice = finding.next_step.take().unwrap_or_default();
            finding = finding.advising(format!("{NAMES_SINCE} {advice}").trim_end().to_string());
        }
        findings.push(finding);
    }
    match detail {
        Detail::Current => findings = latest_of_each_kind(findings),
        Detail::Everything => findings.extend(left_out(&log)),
    }
    snapshot.findings.append(&mut findings);
}

/// A program that crashes again and again must not fill the screen.
fn latest_of_each_kind(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.retain(|finding| finding.severity >= Severity::Warning);
    let mut kept = Vec::new();
    while let Some(mut latest) = findings.pop() {
        let count = findings.len();
        findings.retain(|other| {
            other.code != latest.code
                || other.gpu != latest.gpu
                || other.severity != latest.severity
                || other.doubted != latest.doubted
                || other.is_programs_own != latest.is_programs_own
        });
        if findings.len() < count {
            latest.message += &format!(" ({} more like this.)", count - findings.len());
        }
        kept.push(latest);
    }
    kept.reverse();
    kept
}

/// AMD's counts of errors survive a reset, so after one they are only a remark. So they are if the
/// log has lost the lines that would tell, and `--since` says that what is older has been repaired.
pub fn downgrade_old_counts(log: &Log, snapshot: &mut Snapshot, has_since: bool) {
    for finding in &mut snapshot.findings {
        let is_count = matches!(finding.code, Code::MemoryErrors | Code::XgmiErrors)
            && finding.severity == Severity::Critical;
        let keeps_counts = |gpu: &Gpu| {
            finding.gpu.as_ref() == Some(&gpu.address) && !gpu.capabilities.has_own_interface
        };
        if !is_count || !snapshot.gpus.iter().any(keeps_counts) {
            continue;
        }
        let incidents = || {
            log.incidents
                .iter()
                .filter(|incident| incident.address == finding.gpu)
        };
        if incidents().any(|incident| incident.severity() == Severity::Critical) {
            continue;
        }
        let remark =
            if incidents().any(|incident| incident.outcome == Some(Outcome::ResetSucceeded)) {
                " It has been reset since."
            } else if log.clock.reaches_boot() {
                continue;
            } else if has_since {
                " The log shows none of them, so they are older than --since."
            } else {
                let advice = finding.next_step.take().unwrap_or_default();
                finding.next_step = Some(format!("{NAMES_SINCE} {advice}").into());
                continue;
            };
        finding.severity = Severity::Info;
        finding.message += remark;
        finding.next_step = Some("If the count rises again, have the card checked.".into());
    }
}

fn left_out(log: &Log) -> Option<Finding> {
    (log.left_out > 0).then(|| {
        let message = format!(
            "The log holds {} earlier GPU incidents that are not listed.",
            log.left_out
        );
        let finding = Finding::new(Severity::Info, Code::LogUnread, message)
            .showing(format!("{MAX_KEPT} kinds of incident are kept"));
        finding.advising("Cut the log down to the time in question.")
    })
}

/// Ties a fault that names no device to this machine's `gpus`.
fn place(incident: &Incident, gpus: &[Gpu], finding: &mut Finding) {
    // A card that the driver would not take is none of those that it drives.
    let is_of_a_start = finding.code.is_of_a_start();
    if finding.gpu.is_some() || is_of_a_start || finding.code.topic() != Topic::Device {
        return;
    }
    let driver = match incident.driver {
        Driver::NvSwitch => Driver::Nvidia,
        driver => driver,
    };
    let is_its = |gpu: &&Gpu| {
        let own = gpu.driver.as_deref().and_then(Driver::named);
        own.is_some_and(|own| driver.may_be(own))
    };
    let addresses = Vec::from_iter(gpus.iter().filter(is_its).map(|gpu| gpu.address.clone()));
    // The code that all DRM drivers share may have worked for a display adapter.
    let is_only_card = match incident.driver {
        Driver::Drm => gpus.len() == 1,
        Driver::NvSwitch => false,
        _ => addresses.len() == 1,
    };
    if is_only_card {
        finding.gpu = addresses.into_iter().next();
    } else if finding.severity == Severity::Critical {
        finding.doubted = addresses;
    }
}

fn describe(incident: &Incident, device: &str) -> Finding {
    let finding = Finding {
        gpu: incident.address.clone(),
        pid: incident.program.as_ref().map(|program| program.pid),
        is_programs_own: incident.is_programs_own(),
        evidence: incident.evidence.clone(),
        ..Finding::new(
            incident.severity(),
            code(incident),
            message(incident, device),
        )
    };
    with_remedy(finding, remedy(incident), incident.driver)
}

fn code(incident: &Incident) -> Code {
    let code = match incident.cause.severity {
        Severity::Critical => incident.cause.code(),
        _ => incident.worst().code(),
    };
    // Whatever began it, a failed reset must count against the device's health.
    if incident.has_failed_reset() && code.topic() != Topic::Device {
        Code::GpuReset
    } else {
        code
    }
}

fn remedy(incident: &Incident) -> Remedy {
    let worst = incident.worst();
    let has_recovered = incident.repair.is_some()
        || matches!(
            incident.outcome,
            Some(Outcome::ResetSucceeded | Outcome::Cleared)
        );
    if incident.is_history {
        Remedy::Advice("Nothing, unless it comes back.")
    } else if matches!(incident.repair, Some(Repair::Restarted | Repair::Reloaded)) {
        Remedy::Advice("Test it before you rely on it. If this recurs, have the card checked.")
    } else if incident.has_failed_reset() && worst.severity < Severity::Critical && !has_recovered {
        Remedy::Reset
    } else if incident.repair.is_some()
        || has_recovered && matches!(worst.remedy, Remedy::Reset | Remedy::Reboot)
    {
        Remedy::Advice("Restart the programs that used it. If this recurs, have the card checked.")
    } else if is_programs_doing(worst) && incident.program.is_none() && !incident.victims.is_empty()
    {
        Remedy::Advice("Restart the programs that it hit. An older log may name the one at fault.")
    } else {
        worst.remedy
    }
}

fn message(incident: &Incident, device: &str) -> String {
    let when = if incident.is_history {
        " That was over an hour ago."
    } else {
        ""
    };
    let cause = &incident.cause;
    if incident.is_unknown_errors() {
        let errors = if incident.is_flood {
            "a flood of lines".into()
        } else {
            counted(incident.count(), "error")
        };
        let predicate = Fault::new(cause.kind, &errors).predicate();
        return format!(
            "{device} {predicate}, starting with \"{}\".{when}",
            cause.subject
        );
    }
    let mut opening = format!("{device} {}", cause.predicate());
    if let Some(program) = &incident.program {
        opening += &format!(", in {}", mention(program));
    }
    let mut sentences = vec![opening];
    if let Some(error) = &incident.prelude
        && gives_no_reason(cause)
    {
        sentences.push(format!("Just before, it logged \"{error}\""));
    }
    add_consequences(incident, &mut sentences);
    if !incident.victims.is_empty() {
        let victims = Vec::from_iter(incident.victims.iter().map(mention));
        sentences.push(format!("Its victims include {}", victims.join(", ")));
    }
    if incident.ring_reset_failed {
        sentences.push("The ring reset failed".into());
    }
    sentences.extend(outcome(incident).map(String::from));
    let mut message = sentences.join(". ");
    if incident.vram_lost {
        message += ", and the contents of VRAM were lost";
    }
    if incident.count() > 1 {
        message += &format!(". This happened {} times", incident.count());
    }
    message += match (incident.repair, incident.outcome) {
        (Some(Repair::Restarted), _) => ". Its driver has since started it again",
        (Some(Repair::Reloaded), _) => ". Its driver has since been loaded again",
        (None, _) | (_, Some(Outcome::ResetSucceeded | Outcome::Cleared | Outcome::Released)) => "",
        (Some(Repair::Reset), _) => ". It has since been reset",
        (Some(Repair::Cleared), _) => ". Its driver has since reported that it needs no recovery",
    };
    message + "." + when
}

fn device(incident: &Incident) -> String {
    match (incident.driver.noun(), &incident.address) {
        (noun, Some(address)) => format!("{noun} {address}"),
        ("GPU", None) => "A GPU".into(),
        (noun, None) => format!("An {noun}"),
    }
}

fn mention(program: &Program) -> String {
    match &program.name {
        Some(name) => format!("{name} (PID {})", program.pid),
        None => format!("PID {}", program.pid),
    }
}

fn gives_no_reason(fault: &Fault) -> bool {
    use Kind::*;
    matches!(
        fault.kind,
        FailedStart | FailedResume | FailedSuspend | UnexplainedReset | Wedged
    )
}

/// Those that change what must be done get a sentence. Of the others, only Xids are listed.
fn add_consequences(incident: &Incident, sentences: &mut Vec<String>) {
    let cause = &incident.cause;
    let mut other_xids = Vec::new();
    for fault in &incident.consequences {
        let is_echo = fault.code() == Code::InitFailed
            || fault.kind == Kind::SwitchXid
            || (fault.remedy == Remedy::PowerCycle && cause.remedy == Remedy::PowerCycle);
        let matters = weight(fault) > weight(cause)
            || fault.xid == Some(xid::RECOVERY_ACTION)
            || (fault.severity == Severity::Critical && !is_echo);
        if matters {
            sentences.push(format!("Then it {}", fault.predicate()));
        } else if let Some(number) = fault.xid {
            other_xids.push(number.to_string());
        }
    }
    if !other_xids.is_empty() {
        sentences.push(format!("Xid {} followed", other_xids.join(", ")));
    }
}

fn outcome(incident: &Incident) -> Option<&'static str> {
    let Some(outcome) = incident.outcome else {
        let worst = incident.worst();
        let is_hang = worst.code() == Code::GpuHang && !is_programs_doing(worst);
        return is_hang.then_some("No recovery is logged");
    };
    Some(match outcome {
        Outcome::EngineReset if incident.cause.kind == Kind::EngineReset => return None,
        Outcome::RingResetFailed => return None,
        Outcome::SoftRecovered => "It recovered without a reset",
        Outcome::EngineReset => "The engine was reset",
        Outcome::ChipReset => "The whole chip was reset",
        Outcome::RingReset => "It recovered through a ring reset",
        Outcome::ResetBegun => "A full reset began, and its end is not logged",
        Outcome::ResetSucceeded => "The full reset succeeded",
        Outcome::ResetFailed => "The reset failed",
        Outcome::Released => "The program has let go since",
        Outcome::Cleared => "The driver has since reported that it needs no recovery",
    })
}

/// Whoever gives `--since` counts on the log.
pub fn unread(reason: &str, is_counted_on: bool) -> Finding {
    let severity = if is_counted_on {
        Severity::Warning
    } else {
        Severity::Info
    };
    let message = "The kernel log cannot be read, so past faults are unknown.";
    Finding::new(severity, Code::LogUnread, message).showing(format!("/dev/kmsg: {reason}"))
}
