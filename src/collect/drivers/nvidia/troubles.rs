//! What nvidia-smi or NVIDIA's driver could not tell, and what that costs.

use crate::collect::sample::SourceTroubles;
use crate::kernel::nvidia::smi::Complaint;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Cause, Code, Finding, Severity};
use crate::snapshot::gpu::{Gpu, NvidiaChoice, Presence, Source};
use crate::snapshot::host::Platform;
use crate::units::span;
use std::time::Duration;

const TURN_ON_PERSISTENCE: &str = "Without persistence mode, nvidia-smi starts every idle card at \
    each run, which can take 30 s. Turn it on (systemctl enable --now nvidia-persistenced), or \
    allow a longer --timeout. If it is on, read the kernel log.";
const RESTART_CONTAINER: &str = "Restart the container. It has probably lost its devices, as \
    happens at `systemctl daemon-reload` when systemd manages its cgroup. To prevent that, pass \
    the GPUs in through CDI, or name each with --device.";

/// What went wrong with each source in one collection.
#[derive(Default)]
pub struct NvidiaTroubles {
    pub choice: NvidiaChoice,
    pub smi: Option<SmiTrouble>,
    pub driver: Option<DriverTrouble>,
    /// What each said about a figure on which they disagree.
    pub disagreements: Vec<String>,
}

/// What is missing of the driver's figures, with a clause that says why.
#[derive(Clone, Debug, PartialEq)]
pub enum DriverTrouble {
    NotAsked(String),
    NoFigures(String),
    NoSensors(String),
}

/// Why nvidia-smi's figures are missing or incomplete.
#[derive(Clone, Debug, PartialEq)]
pub enum SmiTrouble {
    NotInstalled,
    NotAllowed,
    WouldWake,
    Refused(String),
    TimedOut,
    /// Its figures are those of a run that an earlier collection started.
    Slow {
        took: Duration,
        age: Duration,
    },
    Failed {
        status: Option<i32>,
        message: String,
    },
}

impl SourceTroubles for NvidiaTroubles {
    fn judge(&self, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
        judge(self, snapshot, findings);
    }

    fn explain_no_gpu(&self, platform: Platform) -> Finding {
        no_gpu(platform, self)
    }

    fn is_late(&self) -> bool {
        matches!(self.smi, Some(SmiTrouble::Slow { .. }))
    }
}

fn judge(troubles: &NvidiaTroubles, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let cards = || {
        snapshot
            .accelerators()
            .filter(|gpu| gpu.capabilities.has_own_interface)
    };
    let has_driver_answered =
        cards().any(|gpu| gpu.source == Source::Driver || gpu.presence == Presence::NotStarted);
    let has_driver_answered_for_all =
        cards().all(|gpu| gpu.source == Source::Driver || gpu.presence == Presence::Hidden);
    if let Some(trouble) = &troubles.smi
        && !(has_driver_answered && *trouble == SmiTrouble::NotInstalled)
    {
        let severity = match trouble {
            SmiTrouble::NotInstalled
            | SmiTrouble::NotAllowed
            | SmiTrouble::WouldWake
            | SmiTrouble::Slow { .. } => Severity::Info,
            SmiTrouble::TimedOut if has_driver_answered && has_driver_answered_for_all => {
                Severity::Info
            }
            SmiTrouble::TimedOut | SmiTrouble::Refused(_) | SmiTrouble::Failed { .. } => {
                Severity::Warning
            }
        };
        let consequence = match &troubles.driver {
            _ if matches!(trouble, SmiTrouble::Slow { .. }) => String::new(),
            _ if has_driver_answered => " The figures come from the driver instead.".into(),
            Some(DriverTrouble::NoFigures(cause)) => {
                format!(" The driver gave no figures either: {cause}.")
            }
            _ => " NVIDIA's memory and sensor figures are missing.".into(),
        };
        findings.push(about_smi(trouble, severity, &consequence));
    }
    // Beside a working nvidia-smi, the driver only adds detail.
    if let Some(trouble) = &troubles.driver
        && (troubles.choice == NvidiaChoice::Driver
            || troubles.smi.is_some() && has_driver_answered)
    {
        findings.extend(about_driver(trouble, snapshot));
    }
    if !troubles.disagreements.is_empty() {
        let message = "nvidia-smi and gpuwho's reader of the driver disagree on some figures, so \
            those come from nvidia-smi.";
        findings.push(
            Finding::new(Severity::Info, Code::NvidiaDisagreement, message)
                .showing(troubles.disagreements.join("\n")),
        );
    }
    findings.extend(alike(
        snapshot,
        Presence::Hidden,
        Code::GpuHidden,
        "hidden from this container, job or user",
    ));
    findings.extend(alike(
        snapshot,
        Presence::NotStarted,
        Code::NotStarted,
        "not started, and so without processes or figures",
    ));
}

fn smi_cause(trouble: &SmiTrouble) -> String {
    match trouble {
        SmiTrouble::NotInstalled => "is not on PATH".into(),
        SmiTrouble::NotAllowed => "was not run (see --probe)".into(),
        SmiTrouble::WouldWake => "was not run, because it would wake a sleeping card".into(),
        SmiTrouble::Refused(why) => format!("was not used ({why})"),
        SmiTrouble::TimedOut => {
            "did not answer in time, as is usual without persistence mode".into()
        }
        SmiTrouble::Slow { took, age } => format!(
            "takes {}, so its figures are {} old",
            span(took.as_secs_f64()),
            span(age.as_secs_f64())
        ),
        SmiTrouble::Failed {
            status: Some(status),
            message,
        } => format!("exited with {status} ({message})"),
        SmiTrouble::Failed { status: None, .. } => "was killed".into(),
    }
}

fn about_smi(trouble: &SmiTrouble, severity: Severity, consequence: &str) -> Finding {
    let cause = smi_cause(trouble);
    let finding = Finding::new(
        severity,
        Code::NvidiaSmi,
        format!("nvidia-smi {cause}.{consequence}"),
    )
    .showing(format!("nvidia-smi {cause}"));
    match trouble {
        SmiTrouble::TimedOut | SmiTrouble::Slow { .. } => finding.advising(TURN_ON_PERSISTENCE),
        SmiTrouble::Failed { message, .. } => match Complaint::parse(message) {
            Some(Complaint::VersionMismatch) => finding.caused_by(Cause::VersionMismatch),
            Some(Complaint::UnknownError) => finding.advising(RESTART_CONTAINER),
            None => finding,
        },
        _ => finding,
    }
}

fn about_driver(trouble: &DriverTrouble, snapshot: &Snapshot) -> Option<Finding> {
    let is_hung = snapshot
        .gpus
        .iter()
        .any(|gpu| gpu.presence == Presence::Silent);
    let (severity, message) = match trouble {
        DriverTrouble::NotAsked(cause) => (
            Severity::Info,
            format!("NVIDIA's driver was not asked: {cause}."),
        ),
        // The hang has a finding of its own.
        DriverTrouble::NoFigures(_) if is_hung => return None,
        DriverTrouble::NoFigures(cause) => (
            Severity::Warning,
            format!("Figures from NVIDIA's driver are missing: {cause}."),
        ),
        DriverTrouble::NoSensors(cause) => (
            Severity::Info,
            format!("NVIDIA's driver gave no sensors or error counts: {cause}."),
        ),
    };
    Some(Finding::new(severity, Code::NvidiaDriver, &message).showing(message))
}

/// One remark for all cards with that presence.
fn alike(snapshot: &Snapshot, presence: Presence, code: Code, state: &str) -> Option<Finding> {
    let cards: Vec<&Gpu> = snapshot
        .accelerators()
        .filter(|gpu| gpu.presence == presence)
        .collect();
    let finding = match cards[..] {
        [] => return None,
        [only] => Finding::about(only, Severity::Info, code, format!("is {state}.")),
        _ => {
            let indexes = Vec::from_iter(cards.iter().map(|gpu| gpu.index.to_string())).join(", ");
            Finding::new(Severity::Info, code, format!("GPUs {indexes} are {state}."))
        }
    };
    Some(finding.showing(Vec::from_iter(cards.iter().map(|gpu| gpu.address.as_str())).join(" ")))
}

fn no_gpu(platform: Platform, troubles: &NvidiaTroubles) -> Finding {
    let name = match platform {
        Platform::Wsl => "WSL",
        Platform::Gvisor => "a sandbox such as gVisor",
    };
    let cause = match &troubles.smi {
        Some(trouble) => format!("nvidia-smi {}", smi_cause(trouble)),
        None => "nvidia-smi was not run (see --nvidia)".into(),
    };
    let message = format!("No GPU can be read: under {name}, sysfs shows none, and {cause}.");
    Finding::new(Severity::Critical, Code::NoGpu, message)
        .showing(cause)
        .advising(
            "Only NVIDIA's cards can be read here. \
             Run nvidia-smi by hand, and check the driver on the host.",
        )
}
