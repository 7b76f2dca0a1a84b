//! What a command asks of the pipeline.

pub use crate::collect::request::{ProcessScan, Search};
pub use crate::model::diagnosis::Diagnosis;
use crate::model::diagnosis::LogOrigin;
use crate::model::incidents::Log;
use crate::model::selection::Selection;
use crate::snapshot::gpu::NvidiaChoice;
use crate::time::Moment;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What holds for every reading of a command.
pub struct Setup {
    /// `None` is `/`.
    pub root: Option<PathBuf>,
    /// Whether servers and drivers may be asked. Unless the user says, only on a live machine.
    pub probe: Option<bool>,
    pub nvidia: NvidiaChoice,
    pub timeout: Duration,
    /// The time between readings; `None` if there is only one.
    pub interval: Option<Duration>,
    /// Sensors are wanted several times within each interval.
    pub samples_fast: bool,
    pub selection: Selection,
    /// Every read is noted, for a capture.
    pub keeps_journal: bool,
    /// Nothing is read, and every snapshot is made up.
    pub is_demo: bool,
}

/// What one reading takes in.
#[derive(Clone)]
pub struct Plan {
    pub processes: ProcessScan,
    pub search: Search,
    pub with_servers: bool,
    /// Reads twice, this far apart, so that the snapshot has rates.
    pub rates_over: Option<Duration>,
    /// Adds averages and events, from the readings before.
    pub with_history: bool,
    /// Only for text that a person reads.
    pub with_command_lines: bool,
    pub verdicts: Verdicts,
    pub log: LogSource,
    /// Older incidents in the log are left out.
    pub since: Option<Moment>,
    pub checks: Option<Checks>,
}

/// Whether jobs are judged.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdicts {
    None,
    /// From the readings before this one.
    Ongoing,
    /// By watching for this long, as `why` does.
    Over(Duration),
}

/// What `doctor` and monitoring read beyond a snapshot. The PCI bus is always among it.
#[derive(Clone, Default)]
pub struct Checks {
    pub expected_gpus: Option<usize>,
    /// Also looks at nodes, modules and libraries, and keeps only the findings that concern health.
    pub diagnosis: Option<Diagnosis>,
}

/// Which kernel log is judged.
#[derive(Clone)]
pub enum LogSource {
    None,
    ThisMachine,
    /// One that the user brought, perhaps from another machine.
    Given(Arc<Log>),
}

impl LogSource {
    pub(super) fn origin(&self) -> LogOrigin {
        match self {
            LogSource::None | LogSource::ThisMachine => LogOrigin::ThisMachine,
            LogSource::Given(_) => LogOrigin::Given,
        }
    }
}

impl Plan {
    /// Devices, processes and model servers.
    pub const SNAPSHOT: Plan = Plan {
        processes: ProcessScan::Descriptors,
        search: Search::Full,
        with_servers: true,
        rates_over: None,
        with_history: false,
        with_command_lines: false,
        verdicts: Verdicts::None,
        log: LogSource::None,
        since: None,
        checks: None,
    };

    /// A snapshot with the kernel log, as every view that shows a GPU's health needs it.
    pub fn with_health(since: Option<Moment>) -> Plan {
        Plan {
            log: LogSource::ThisMachine,
            since,
            ..Plan::SNAPSHOT
        }
    }

    /// Also looks for cards that are missing from the bus or have no driver.
    pub fn for_monitoring(expected_gpus: Option<usize>, since: Option<Moment>) -> Plan {
        Plan {
            checks: Some(Checks {
                expected_gpus,
                diagnosis: None,
            }),
            ..Plan::with_health(since)
        }
    }

    pub fn for_diagnosis(diagnosis: Diagnosis, expected_gpus: Option<usize>) -> Plan {
        Plan {
            processes: ProcessScan::DescriptorsAndMappings,
            checks: Some(Checks {
                expected_gpus,
                diagnosis: Some(diagnosis),
            }),
            ..Plan::with_health(None)
        }
    }

    pub(super) fn diagnosis(&self) -> Option<&Diagnosis> {
        self.checks.as_ref()?.diagnosis.as_ref()
    }

    /// How long it can take if every step runs into its deadline.
    pub fn longest(&self, timeout: Duration) -> Duration {
        let first_reading = self
            .rates_over
            .map_or(Duration::ZERO, |pause| timeout + pause);
        let check_steps = u32::from(self.checks.is_some())
            + u32::from(self.with_command_lines)
            + u32::from(self.diagnosis().is_some())
            + u32::from(matches!(self.log, LogSource::ThisMachine));
        let judging = match self.verdicts {
            Verdicts::None => Duration::ZERO,
            Verdicts::Ongoing => super::watch::longest(timeout),
            Verdicts::Over(time) => timeout + super::jobs::longest_judgement(time, timeout),
        };
        judging + first_reading + timeout + time_for_a_check(timeout) * check_steps
    }
}

pub(super) fn time_for_a_check(timeout: Duration) -> Duration {
    timeout / 2
}

/// The first tick after now, on a grid that began at `start`. A slow reading skips ticks, and
/// shifts none.
pub fn next_tick(start: Instant, interval: Duration) -> Instant {
    let elapsed = start.elapsed();
    let since_last_tick = elapsed.as_nanos() % interval.as_nanos().max(1);
    start + elapsed + interval - Duration::from_nanos(since_last_tick as u64)
}
