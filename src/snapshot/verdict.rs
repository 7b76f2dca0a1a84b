//! The thresholds of `check`, and its verdict.

use super::Snapshot;
use super::finding::{Code, Severity};
use super::gpu::{DeviceKind, Gpu};
use crate::units::Amount;

/// The limits that `check` was given.
#[derive(Clone, Default)]
pub struct Thresholds {
    pub min_free: Option<Amount>,
    pub max_celsius: Option<f64>,
    pub expected_gpus: Option<usize>,
    pub ignored: Vec<Code>,
}

/// The result of a monitoring plugin. Each variant's number is its exit status.
#[derive(Clone, Copy, PartialEq)]
pub enum PluginState {
    Ok,
    Warning,
    Critical,
    Unknown,
}

impl PluginState {
    pub fn of(severity: Severity) -> PluginState {
        match severity {
            Severity::Ok | Severity::Info => PluginState::Ok,
            Severity::Warning => PluginState::Warning,
            Severity::Critical => PluginState::Critical,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            PluginState::Ok => "OK",
            PluginState::Warning => "WARNING",
            PluginState::Critical => "CRITICAL",
            PluginState::Unknown => "UNKNOWN",
        }
    }
}

/// The result of `check`.
pub struct Verdict {
    pub state: PluginState,
    /// Worst first.
    pub reasons: Vec<String>,
    /// The devices whose health is unknown, with the reason.
    pub unchecked: Vec<String>,
    /// The kernel log could not be read, or is empty.
    pub lacks_log: bool,
}

/// The devices that the thresholds apply to. An NPU has neither memory nor a thermometer, so it is
/// checked only if no GPU is selected.
pub fn checked_devices(snapshot: &Snapshot) -> Vec<&Gpu> {
    let has_gpu = snapshot.gpus.iter().any(|gpu| gpu.kind == DeviceKind::Gpu);
    snapshot
        .accelerators()
        .filter(|gpu| gpu.kind == DeviceKind::Gpu || !has_gpu)
        .collect()
}
