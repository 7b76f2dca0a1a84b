//! One fault with all that followed from it, and the rules for what belongs to it.

use super::Horizon;
use crate::kernel::fault::{Fault, Kind, Remedy};
use crate::kernel::gpu_driver::Driver;
use crate::kernel::gpu_log::{Message, Outcome, Program};
use crate::kernel::log_line::LogTime;
use crate::kernel::xid;
use crate::snapshot::finding::{Code, Severity, Topic};
use crate::text::clean_name;

/// A driver reports one event in several lines within this time.
const SAME_REPORT_SECONDS: f64 = 1.0;
/// Lines this close together tell of one fault. A timeout follows a page fault by ten seconds.
pub const SAME_FAULT_SECONDS: f64 = 15.0;
/// A reset of a large GPU can take a minute.
pub const OUTCOME_SECONDS: f64 = 120.0;
/// A failed GPU fails every program that tries it. A reset by hand leaves no line, so after this
/// long a silence the next fault stands for itself.
const FAILED_SECONDS: f64 = 3600.0;
const MAX_EVIDENCE: usize = 5;
const MAX_CONSEQUENCES: usize = 8;
const MAX_VICTIMS: usize = 4;
/// A command may follow a flood for months, so older repeats are only counted.
const MAX_TIMES: usize = 1000;

/// Where and when a message was logged.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    pub time: LogTime,
    pub host: Option<&'a str>,
    /// With its prefix.
    pub text: &'a str,
}

/// What a log shows to have ended a fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repair {
    /// The driver has started the device afresh, after a rebind, a reload or a reboot.
    Restarted,
    /// NVIDIA's module was loaded again, which it logs without naming a card.
    Reloaded,
    Reset,
    /// The driver has said that the device needs nothing more.
    Cleared,
}

/// One fault of one device, with its lines.
#[derive(Clone)]
pub struct Incident {
    pub driver: Driver,
    pub host: Option<String>,
    pub address: Option<String>,
    pub cause: Fault,
    /// The other faults that followed, each once.
    pub consequences: Vec<Fault>,
    /// The error that the driver logged just before.
    pub prelude: Option<String>,
    /// The one that was running when the cause struck.
    pub program: Option<Program>,
    /// The first few of those that it hit afterwards.
    pub victims: Vec<Program>,
    pub outcome: Option<Outcome>,
    pub vram_lost: bool,
    /// Its lines are errors only because there are so many.
    pub is_flood: bool,
    pub ring_reset_failed: bool,
    /// What has since ended a fault that does not pass by itself.
    pub repair: Option<Repair>,
    /// It needs no repair, and has not recurred for a while.
    pub is_history: bool,
    pub evidence: Vec<String>,
    pub first_line: usize,
    pub last_line: usize,
    /// When each of the latest repeats was last heard of. Each unknown error counts as a repeat.
    times: Vec<LogTime>,
    /// How many repeats came before those.
    earlier_repeats: usize,
    began: LogTime,
    pub(super) latest: LogTime,
}

/// Times that cannot be compared count as close, since a paste often has none.
pub fn is_within(earlier: LogTime, later: LogTime, seconds: f64) -> bool {
    let gap = earlier.seconds_until(later);
    gap.is_none_or(|gap| (-1.0..=seconds).contains(&gap))
}

/// Whether a program can bring it about.
pub fn is_programs_doing(fault: &Fault) -> bool {
    matches!(fault.kind, Kind::BadAddress | Kind::ChannelFault)
        || fault.xid.is_some_and(xid::is_caused_by_program)
}

/// Whether it is over in a moment, so that the same line again means that it happened again.
fn is_momentary(fault: &Fault) -> bool {
    use Kind::*;
    is_programs_doing(fault)
        || matches!(
            fault.kind,
            RingTimeout
                | Hang
                | JobTimeout
                | EngineReset
                | RefusedWork
                | VersionMismatch
                | PinningRefused
        )
}

/// Whether it only says that the driver cleaned up after a program's fault.
fn is_cleanup(fault: &Fault) -> bool {
    use Kind::*;
    matches!(fault.kind, EngineReset | JobTimeout | ChannelFault)
        || fault
            .xid
            .is_some_and(|xid| xid == xid::CHANNEL_STOPPED || xid::is_clean_up(xid))
}

/// Whether the driver only refused a program something, which leads to nothing else.
fn is_refusal(fault: &Fault) -> bool {
    matches!(fault.code(), Code::OutOfMemory | Code::NvidiaMismatch)
}

/// Orders faults by how much they ask of the administrator.
pub fn weight(fault: &Fault) -> u8 {
    match (fault.severity, fault.remedy) {
        (Severity::Ok | Severity::Info, _) => 0,
        (Severity::Warning, _) if fault.code().topic() != Topic::Device => 1,
        (Severity::Warning, _) => 2,
        (Severity::Critical, Remedy::General) => 3,
        (Severity::Critical, Remedy::Reset) => 4,
        (Severity::Critical, Remedy::Advice(_)) => 5,
        (Severity::Critical, Remedy::Reboot) => 6,
        (Severity::Critical, Remedy::PowerCycle) => 7,
    }
}

impl Incident {
    pub fn new(cause: Fault, message: Message, line: Line) -> Incident {
        let mut incident = Incident {
            driver: message.driver,
            host: line.host.map(String::from),
            address: None,
            cause,
            consequences: Vec::new(),
            prelude: None,
            program: None,
            victims: Vec::new(),
            outcome: None,
            vram_lost: false,
            is_flood: message.is_of_flood,
            ring_reset_failed: false,
            evidence: Vec::new(),
            repair: None,
            is_history: false,
            earlier_repeats: 0,
            first_line: line.number,
            last_line: line.number,
            times: vec![line.time],
            began: line.time,
            latest: line.time,
        };
        incident.add(message, line);
        incident
    }

    /// The earliest of the faults that weigh most.
    pub fn worst(&self) -> &Fault {
        let mut worst = &self.cause;
        for fault in &self.consequences {
            if weight(fault) > weight(worst) {
                worst = fault;
            }
        }
        worst
    }

    pub fn has_failed_reset(&self) -> bool {
        use Outcome::*;
        matches!(self.outcome, Some(ResetFailed | RingResetFailed))
    }

    pub fn severity(&self) -> Severity {
        if self.is_history {
            Severity::Info
        } else if self.repair.is_some() || self.is_end_of_reset(self.worst()) {
            // A reset that succeeds has resumed the GPU after all.
            Severity::Warning
        } else if self.has_failed_reset() {
            Severity::Critical
        } else {
            self.worst().severity
        }
    }

    /// How often it happened.
    pub fn count(&self) -> usize {
        self.earlier_repeats + self.times.len()
    }

    /// Forgets the repeats before `horizon`. False if none is left.
    pub fn keep_since(&mut self, horizon: Horizon) -> bool {
        let count = self.times.len();
        self.times.retain(|&time| !horizon.is_after(time));
        if self.times.len() < count {
            self.earlier_repeats = 0;
        }
        !self.times.is_empty()
    }

    pub fn ended_before(&self, horizon: Horizon) -> bool {
        self.times.iter().all(|&time| horizon.is_after(time))
    }

    fn add_times(&mut self, times: &[LogTime]) {
        self.times.extend(times);
        if self.times.len() >= 2 * MAX_TIMES {
            self.earlier_repeats += self.times.drain(..self.times.len() - MAX_TIMES).len();
        }
    }

    /// Early in a boot a machine may not know its name, and some logs add the domain.
    pub fn may_be_on(&self, host: Option<&str>) -> bool {
        let short = |host: &str| host.split('.').next().unwrap_or(host).to_ascii_lowercase();
        let is_address = |host: &str| host.parse::<std::net::IpAddr>().is_ok();
        match (self.host.as_deref(), host) {
            (Some(own), Some(other)) if own != other => {
                !is_address(own)
                    && (short(own) == short(other)
                        || [short(own), short(other)].contains(&"localhost".into()))
            }
            _ => true,
        }
    }

    pub(super) fn has_fault(&self, is_it: &dyn Fn(&Fault) -> bool) -> bool {
        is_it(&self.cause) || self.consequences.iter().any(is_it)
    }

    /// Whether a program did it, and the device took no harm.
    pub fn is_programs_own(&self) -> bool {
        use Outcome::*;
        !self.has_fault(&|fault| !is_programs_doing(fault))
            && self.prelude.is_none()
            && matches!(
                self.outcome,
                None | Some(SoftRecovered | EngineReset | RingReset)
            )
    }

    pub fn is_unknown_errors(&self) -> bool {
        self.cause.kind == Kind::UnknownError
    }

    pub fn is_recent(&self, time: LogTime, seconds: f64) -> bool {
        is_within(self.latest, time, seconds)
    }

    pub(super) fn has_recovered(&self) -> bool {
        use Outcome::*;
        self.repair.is_some()
            || matches!(
                self.outcome,
                Some(ResetSucceeded | RingReset | SoftRecovered | Cleared)
            )
    }

    /// i915 logs each request that took too long, and finds the hang behind them seconds later.
    fn awaits_hang_check(&self) -> bool {
        self.driver == Driver::I915 && self.cause.kind == Kind::JobTimeout && self.outcome.is_none()
    }

    /// For how long after its latest line more trouble is put down to it.
    fn reach_seconds(&self) -> f64 {
        if self.has_recovered() {
            SAME_FAULT_SECONDS
        } else if self.severity() == Severity::Critical {
            FAILED_SECONDS
        } else if self.outcome == Some(Outcome::ResetBegun)
            || !is_momentary(&self.cause)
            || self.awaits_hang_check()
        {
            OUTCOME_SECONDS
        } else {
            SAME_FAULT_SECONDS
        }
    }

    /// Whether `message` can be about the same device.
    pub fn may_concern(&self, message: &Message, line: Line) -> bool {
        let is_same_driver =
            self.driver.may_be(message.driver) || message.driver.may_be(self.driver);
        let is_same_device = match (&self.address, &message.address) {
            (Some(own), Some(other)) => own == other,
            (None, Some(_)) => is_same_driver && self.is_recent(line.time, SAME_FAULT_SECONDS),
            (_, None) => is_same_driver,
        };
        is_same_device && self.may_be_on(line.host)
    }

    /// Whether `message`, which concerns the same device, is a part of this incident.
    pub fn takes(&self, message: &Message, time: LogTime) -> bool {
        if let Some(fault) = &message.fault {
            if self.is_end_of_reset(fault) {
                return self.is_recent(time, OUTCOME_SECONDS);
            }
            return self.is_recent(time, self.reach_seconds())
                && self.explains(fault, message, time);
        }
        let can_be_reset = self.cause.severity > Severity::Info && !is_refusal(&self.cause);
        match message.outcome {
            Some(Outcome::Cleared) => self.cause.xid.is_some(),
            Some(Outcome::Released) => self.cause.kind == Kind::RemovedInUse,
            Some(Outcome::ResetBegun) if self.has_recovered() => false,
            _ => can_be_reset && self.is_recent(time, OUTCOME_SECONDS),
        }
    }

    /// amdgpu calls a reset a success before it brings the GPU back, which can still fail.
    fn is_end_of_reset(&self, fault: &Fault) -> bool {
        self.outcome == Some(Outcome::ResetSucceeded) && fault.kind == Kind::FailedResume
    }

    fn explains(&self, fault: &Fault, message: &Message, time: LogTime) -> bool {
        let cause = &self.cause;
        let is_same_program =
            self.program.is_none() || message.program.is_none() || self.program == message.program;
        if cause.severity == Severity::Info {
            let follows = matches!(
                (cause.kind, fault.kind),
                (
                    Kind::MissingFirmware,
                    Kind::FailedStart | Kind::FailedGspBoot
                ) | (Kind::PassedThrough, Kind::OtherDriver)
                    | (Kind::IgnoredFunction, Kind::FailedStart)
            );
            return (fault == cause || follows) && self.is_recent(time, SAME_FAULT_SECONDS);
        }
        if fault.kind == Kind::UnknownError {
            return true;
        }
        if self.awaits_hang_check() && matches!(fault.kind, Kind::JobTimeout | Kind::Hang) {
            return true;
        }
        let is_new = is_momentary(fault) || fault.severity == Severity::Critical;
        if self.outcome == Some(Outcome::Cleared) || (self.has_recovered() && is_new) {
            return false;
        }
        if fault == cause && is_momentary(cause) && !message.is_victim {
            let adds_outcome = self.outcome.is_none() && message.outcome.is_some();
            let is_same_report = self.is_recent(time, SAME_REPORT_SECONDS);
            return is_same_program && (is_same_report || adds_outcome);
        }
        if cause.code() == Code::InitFailed {
            // A card that has not started runs no programs, so their faults are another card's.
            return fault.code() == Code::InitFailed || self.address.is_some();
        }
        if self.severity() == Severity::Critical || self.outcome == Some(Outcome::ResetBegun) {
            return true;
        }
        // These drivers report a bad job as a fault and as a hang, in either order.
        if self.driver.is_of_soc() && is_momentary(cause) && is_momentary(fault) {
            return is_same_program;
        }
        if is_programs_doing(cause) {
            let hangs_ring = is_same_program
                && matches!(
                    fault.kind,
                    Kind::RingTimeout | Kind::SilentMes | Kind::QueueHang
                );
            // nouveau names a thread in one line and its process in the next.
            let is_its_cleanup =
                is_cleanup(fault) && (is_same_program || fault.kind == Kind::ChannelFault);
            return message.is_victim
                || is_its_cleanup
                || hangs_ring
                || fault.xid == Some(xid::RECOVERY_ACTION);
        }
        match (cause.kind, fault.kind) {
            (Kind::EngineReset, Kind::JobTimeout) | (Kind::Hang, Kind::ChannelFault) => true,
            _ if is_refusal(cause) => fault == cause,
            _ if is_momentary(cause) => !is_momentary(fault),
            // A removed channel or a hot card explains nothing that comes after it.
            _ if cause.xid.is_some_and(xid::is_clean_up) => fault == cause,
            (Kind::HeatThrottling, kind) => kind == Kind::HeatThrottling,
            _ => fault == cause || self.is_recent(time, SAME_FAULT_SECONDS) || message.is_victim,
        }
    }

    pub fn add(&mut self, message: Message, line: Line) {
        if self.driver == Driver::Drm {
            self.driver = message.driver;
        }
        if self.address.is_none() {
            self.address = message.address;
        }
        if let Some(program) = message.program {
            let is_aftermath = message.fault.is_some() && !is_momentary(&self.cause);
            self.add_program(program, message.is_victim || is_aftermath);
        }
        if let Some(outcome) = message.outcome {
            self.add_outcome(outcome);
        }
        self.vram_lost |= message.vram_lost;
        self.last_line = line.number;
        self.quote(line.text);

        let is_noise = (message.fault.as_ref()).is_some_and(|f| f.kind == Kind::UnknownError);
        // Otherwise a small fault could hide an endless stream of errors.
        if !is_noise || self.is_unknown_errors() || self.severity() == Severity::Critical {
            self.latest = line.time;
        }
        if is_noise && self.is_unknown_errors() {
            self.add_times(&[line.time]);
        } else if let Some(time) = self.times.last_mut() {
            *time = self.latest;
        }
        if let Some(fault) = message.fault.filter(|_| !is_noise) {
            self.add_fault(fault);
        }
    }

    fn add_program(&mut self, program: Program, is_victim: bool) {
        if self.program.as_ref() == Some(&program) || self.victims.contains(&program) {
            return;
        }
        if !is_victim {
            self.program.get_or_insert(program);
        } else if self.victims.len() < MAX_VICTIMS {
            self.victims.push(program);
        }
    }

    fn add_outcome(&mut self, outcome: Outcome) {
        self.ring_reset_failed |= outcome == Outcome::RingResetFailed;
        if outcome == Outcome::ResetFailed {
            self.repair = None;
        }
        // i915 names the guilty context after any reset, which says nothing of the reset's size.
        if outcome != Outcome::EngineReset || self.outcome.is_none() {
            self.outcome = Some(outcome);
        }
    }

    fn add_fault(&mut self, fault: Fault) {
        if self.is_end_of_reset(&fault) {
            self.add_outcome(Outcome::ResetFailed);
        }
        match (self.cause.kind, fault.kind) {
            (Kind::MissingFirmware, Kind::FailedStart | Kind::FailedGspBoot) => {
                self.cause = Fault::new(Kind::MissingVitalFirmware, &self.cause.subject);
            }
            // The later line says better what happened.
            (Kind::EngineReset, Kind::JobTimeout) | (Kind::JobTimeout, Kind::Hang) => {
                self.cause = fault
            }
            (Kind::FailedStart, _) if fault.code() == Code::InitFailed => self.cause = fault,
            // This only counts the cards that were left alone on purpose.
            (Kind::PassedThrough | Kind::IgnoredFunction, _) => {}
            // A victim's line names the Xid again, without saying whether that was fatal.
            _ if fault.xid.is_some()
                && fault.xid == self.cause.xid
                && weight(&fault) < weight(&self.cause) => {}
            // A reset tests the rings of the hung GPU first, and its outcome is what counts.
            (_, Kind::RingTest) if self.outcome == Some(Outcome::ResetBegun) => {}
            _ if is_programs_doing(&self.cause) && is_cleanup(&fault) => {}
            _ if fault == self.cause || self.consequences.contains(&fault) => {}
            _ => {
                let has_room = self.consequences.len() < MAX_CONSEQUENCES;
                if has_room || weight(&fault) > weight(self.worst()) {
                    self.consequences.push(fault);
                }
            }
        }
    }

    /// Keeps the first lines and the latest, and only one of those that differ in numbers alone.
    pub fn quote(&mut self, line: &str) {
        let line = clean_name(line.trim());
        let is_letter = |c: &char| c.is_alphabetic() && !c.is_ascii_hexdigit();
        let is_like_it = |known: &String| {
            let letters = known.chars().filter(is_letter);
            letters.eq(line.chars().filter(is_letter))
        };
        if !self.evidence.iter().any(is_like_it) {
            self.evidence.truncate(MAX_EVIDENCE - 1);
            self.evidence.push(line);
        }
    }

    /// Whether these unknown errors began so shortly before `time` that they led up to it.
    pub fn leads_up_to(&self, time: LogTime) -> bool {
        is_within(self.began, time, SAME_FAULT_SECONDS)
    }

    pub fn add_prelude(&mut self, errors: Incident) {
        self.prelude.get_or_insert(errors.cause.subject);
        if let Some(first) = errors.evidence.into_iter().next() {
            self.evidence.truncate(MAX_EVIDENCE - 1);
            self.evidence.insert(0, first);
        }
    }

    pub fn repeats(&self, earlier: &Incident) -> bool {
        if self.driver != earlier.driver
            || self.address != earlier.address
            || !self.may_be_on(earlier.host.as_deref())
        {
            return false;
        }
        if self.is_unknown_errors() {
            return earlier.is_unknown_errors();
        }
        self.cause == earlier.cause
            && self.worst() == earlier.worst()
            && self.program == earlier.program
            && self.outcome == earlier.outcome
            && self.vram_lost == earlier.vram_lost
    }

    /// The latest repeat gives the evidence, except that unknown errors are all worth a quote.
    pub fn add_repeat(&mut self, mut later: Incident) {
        self.add_times(&later.times);
        self.earlier_repeats += later.earlier_repeats;
        // Rotated files may be joined with the newest first.
        let is_older = matches!((self.latest, later.latest), (LogTime::Unix(own), LogTime::Unix(other)) if other < own);
        if self.is_unknown_errors() {
            for line in &later.evidence {
                self.quote(line);
            }
        } else if !is_older {
            later.times = std::mem::take(&mut self.times);
            later.earlier_repeats = self.earlier_repeats;
            later.first_line = self.first_line;
            *self = later;
        }
    }
}
