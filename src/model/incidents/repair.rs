//! Which faults pass by themselves, and which lines show that one of the others was repaired.

use super::incident::{Incident, Line, OUTCOME_SECONDS, Repair, SAME_FAULT_SECONDS};
use crate::kernel::fault::{Fault, Kind, Remedy};
use crate::kernel::gpu_driver::Driver;
use crate::kernel::gpu_log::{Marker, Message, Outcome};
use crate::kernel::log_line::LogTime;
use crate::kernel::xid;
use crate::snapshot::finding::{Code, Severity};

/// Where a log last began afresh.
#[derive(Clone, Copy, Default)]
pub struct Starts {
    pub boot_line: usize,
    /// NVIDIA's module has begun to load, and has not finished.
    pub is_loading: bool,
}

/// Whether a fault of a card that still works stays until someone acts.
fn is_lasting_warning(fault: &Fault) -> bool {
    use Kind::*;
    matches!(fault.remedy, Remedy::Reset | Remedy::Reboot)
        || matches!(fault.kind, NearBadPageLimit | NeedsForceProbe | Crash)
        || fault.xid.is_some_and(xid::is_lasting_damage)
}

impl Incident {
    /// Whether it holds until a reset or a restart, however long ago it began.
    pub fn needs_repair(&self) -> bool {
        // These drivers log each recovery, so without such a line the GPU still hangs.
        let logs_recoveries = matches!(self.driver, Driver::Amdgpu | Driver::Radeon | Driver::I915);
        let still_hangs = match self.outcome {
            None => {
                logs_recoveries
                    && self.has_fault(&|fault| matches!(fault.kind, Kind::RingTimeout | Kind::Hang))
            }
            Some(outcome) => outcome == Outcome::ResetBegun,
        };
        self.severity() == Severity::Critical
            || (!self.has_recovered() && (still_hangs || self.has_fault(&is_lasting_warning)))
    }

    /// Whether `line` was logged after this incident, and by the same machine.
    pub fn precedes(&self, line: Line, starts: Starts) -> bool {
        let has_rebooted = self.last_line < starts.boot_line;
        let is_later = match self.latest.seconds_until(line.time) {
            None => true,
            // Any clock but the calendar starts again at a boot.
            Some(gap) => gap >= 0.0 || (has_rebooted && !matches!(line.time, LogTime::Unix(_))),
        };
        is_later && self.may_be_on(line.host)
    }

    /// Takes `message` as evidence of a repair, if it is that.
    pub fn consider_repair(&mut self, message: &Message, line: Line, starts: Starts) {
        let is_lasting = self.has_fault(&|fault| fault.kind == Kind::BadPageLimit);
        if let Some(repair) = self.repair_in(message, line, starts)
            && !is_lasting
            && self.needs_repair()
            && self.precedes(line, starts)
        {
            self.repair = Some(repair);
        }
    }

    fn repair_in(&self, message: &Message, line: Line, starts: Starts) -> Option<Repair> {
        let is_nvidias = matches!(self.driver, Driver::Nvidia | Driver::NvSwitch);
        let is_its = self.address.is_some() && self.address == message.address;
        let is_of_a_start = self.has_fault(&|fault| fault.code().is_of_a_start());
        let has_rebooted = self.last_line < starts.boot_line;
        match (message.marker, message.outcome) {
            (Some(Marker::Loading), _) if is_nvidias => Some(Repair::Reloaded),
            (Some(Marker::Loaded), _) if is_nvidias => {
                // The faults of this very load come before this line.
                let may_be_of_probe = is_of_a_start || self.cause.kind == Kind::OffBus;
                let is_of_this_load = starts.is_loading
                    || (may_be_of_probe
                        && !has_rebooted
                        && self.is_recent(line.time, SAME_FAULT_SECONDS));
                (!is_of_this_load).then_some(Repair::Reloaded)
            }
            (Some(Marker::Started), _) if self.driver.may_be(message.driver) => {
                let is_new_start = match self.driver {
                    // It says so of a failed card too, whenever nvidia-drm is loaded.
                    Driver::Nvidia => has_rebooted,
                    // It goes on to drive the displays of a GPU that it has just given up on.
                    Driver::I915 if is_of_a_start => {
                        has_rebooted || !self.is_recent(line.time, OUTCOME_SECONDS)
                    }
                    _ => true,
                };
                let names_no_card = self.address.is_none() && !is_of_a_start;
                ((is_its && is_new_start) || (names_no_card && has_rebooted))
                    .then_some(Repair::Restarted)
            }
            (_, Some(Outcome::Cleared)) if is_its => Some(Repair::Cleared),
            (_, Some(Outcome::Released)) if is_its && self.cause.kind == Kind::RemovedInUse => {
                Some(Repair::Cleared)
            }
            (_, Some(Outcome::ResetSucceeded)) if is_its => {
                let worst = self.worst();
                let takes_more = worst.severity == Severity::Critical
                    && worst.remedy != Remedy::Reset
                    && !matches!(worst.code(), Code::ResumeFailed | Code::PcieErrors);
                (!takes_more).then_some(Repair::Reset)
            }
            _ => None,
        }
    }

    /// Whether a driver declined the card, and `message` shows that another has taken it.
    pub fn was_left_to(&self, message: &Message) -> bool {
        let is_of_a_start = |fault: &Fault| fault.code().is_of_a_start();
        if !self.is_declined_start() || message.fault.as_ref().is_some_and(is_of_a_start) {
            return false;
        }
        let has_started = message.marker == Some(Marker::Started);
        if self.driver == message.driver {
            // It was loaded again with force_probe.
            return has_started
                && self.cause.kind == Kind::NeedsForceProbe
                && self.address == message.address;
        }
        let is_taken = match message.marker {
            // NVIDIA's driver names no card here, but it names each that it does not take.
            Some(Marker::Loaded) => true,
            // nouveau logs lines about a card before it declines it, and NVIDIA's reason says more.
            _ if self.driver == Driver::Nvidia && !has_started => false,
            _ => self.address.is_some() && self.address == message.address,
        };
        is_taken && self.driver.is_rival_of(message.driver)
    }

    /// Whether its driver did not take the card, which then was free for another.
    pub fn is_declined_start(&self) -> bool {
        self.cause.code().is_of_a_start() && self.cause.kind != Kind::OtherDriver
    }
}
