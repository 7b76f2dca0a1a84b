//! Follows this machine's kernel log, and adds its faults to a snapshot.

use super::Pipeline;
use super::plan::{LogSource, Plan, time_for_a_check};
use crate::collect::kernel_log::KernelLog;
use crate::collect::log_forms::{self, Failure};
use crate::model::findings;
use crate::model::findings::log::Detail;
use crate::model::incidents::{Horizon, Log, RECENT_SECONDS, Relevance};
use crate::os::reader::Reader;
use crate::os::{clock, files};
use crate::snapshot::Snapshot;
use crate::time::{Moment, Period};
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// When faults flood the log, the first lines of each look are enough to explain them.
const MAX_NEW_FAULT_LINES: usize = 100;

/// The log as far as it has been read. Clones share it, so that a lane can do the reading.
#[derive(Clone, Default)]
pub struct FollowedLog(Arc<Mutex<Following>>);

#[derive(Default)]
struct Following {
    source: Option<KernelLog>,
    log: Log,
}

/// The result of one look at the log.
#[derive(Default)]
pub struct Look {
    /// Why the log could not be read to its end.
    pub failure: Option<String>,
    /// The lines about faults that have come since the look before.
    pub new_fault_lines: Vec<Vec<u8>>,
}

impl FollowedLog {
    /// Reads what is new, until `deadline` at most.
    pub fn look(&self, reader: &mut Reader, deadline: Instant) -> Look {
        let failed = |reason: String| Look {
            failure: Some(reason),
            ..Look::default()
        };
        let Ok(mut following) = self.0.try_lock() else {
            return failed("an earlier read of it hangs".into());
        };
        let Following { source, log } = &mut *following;
        let source = match source {
            Some(source) => source,
            None => match KernelLog::open(reader) {
                Ok(opened) => source.insert(opened),
                Err(reason) => return failed(reason),
            },
        };
        log.now = clock::now();
        let mut new_fault_lines = Vec::new();
        let result = source.read_new(deadline, &mut |line| {
            let is_relevant = log.feed(line) == Relevance::Relevant;
            if is_relevant && new_fault_lines.len() < MAX_NEW_FAULT_LINES {
                new_fault_lines.push(line.to_vec());
            }
        });
        Look {
            failure: result.err(),
            new_fault_lines,
        }
    }

    /// All that has been read so far. `None` if the log could not be opened, or a read of it hangs.
    pub fn so_far(&self) -> Option<Log> {
        let following = self.0.try_lock().ok()?;
        let mut log = following.source.is_some().then(|| following.log.clone())?;
        log.finish();
        Some(log)
    }
}

impl Pipeline {
    pub(super) fn check_log(&self, snapshot: &mut Snapshot, plan: &Plan) {
        match &plan.log {
            LogSource::None => {}
            LogSource::Given(log) => {
                check_given_log(Log::clone(log), snapshot, plan.since.as_ref())
            }
            LogSource::ThisMachine => self.check_own_log(snapshot, plan),
        }
    }

    fn check_own_log(&self, snapshot: &mut Snapshot, plan: &Plan) {
        let followed = self.kernel_log.clone();
        // The lane gives up in time to hand over what it has read.
        let deadline = Instant::now() + time_for_a_check(self.config.timeout) / 2;
        let Some(look) = self.read_more(snapshot, move |reader| followed.look(reader, deadline))
        else {
            return;
        };
        let detail = if plan.diagnosis().is_some() {
            Detail::Everything
        } else {
            Detail::Current
        };
        if let Some(reason) = look.failure
            && (snapshot.absence.is_none() || detail == Detail::Everything)
        {
            // A capture without a log says why its machine gave none.
            let captured = self
                .collector
                .note()
                .and_then(|note| note.refusals().log_failure);
            let finding = findings::log::unread(&captured.unwrap_or(reason), plan.since.is_some());
            snapshot.findings.push(finding);
        }
        let Some(mut log) = self.kernel_log.so_far() else {
            return;
        };
        findings::log::downgrade_old_counts(&log, snapshot, plan.since.is_some());
        let now = snapshot.time.unix_seconds;
        let uptime = snapshot.host.uptime_seconds;
        let seconds_awake = self.lanes.root().has_live_proc().then(clock::seconds_awake);
        let horizon = |log: &Log, age: f64| match uptime {
            Some(uptime) => Horizon {
                unix_seconds: now - age,
                stamp: Some(log.clock.stamp_at(age, uptime, seconds_awake)),
            },
            None => log.horizon_before_end(now, age),
        };
        if let Some(since) = &plan.since {
            log.keep_since(horizon(
                &log,
                age_of(since, now, uptime.unwrap_or_default()),
            ));
        }
        // Whoever gives an age asks about that whole stretch.
        if !matches!(plan.since, Some(Moment::Ago(_))) {
            log.mark_history(horizon(&log, RECENT_SECONDS));
        }
        snapshot.checked.log_lines = Some(log.lines);
        findings::log::judge_own(log, snapshot, detail);
    }
}

/// A given log is judged whole, however old its faults are.
fn check_given_log(mut log: Log, snapshot: &mut Snapshot, since: Option<&Moment>) {
    log.finish();
    // The machine's own log is evidence even when the lines of the boot have rolled out of it.
    if !log.has_line_of_gpu_driver && log.incidents.is_empty() {
        let gap = "GPU faults in the given log, which has no line of a GPU driver";
        snapshot.checked.gaps.push(gap.into());
    }
    if let Some(since) = since {
        let now = snapshot.time.unix_seconds;
        log.keep_since(log.horizon_before_end(now, age_of(since, now, 0.0)));
    }
    findings::log::judge(&log, &mut snapshot.findings);
    snapshot.checked.log_lines = Some(log.lines);
}

fn age_of(moment: &Moment, now: f64, uptime: f64) -> f64 {
    let since_boot = Period {
        start: now - uptime,
        end: now,
    };
    now - moment.unix_seconds(now, since_boot, &clock::local_offset)
}

/// `-` is standard input.
pub fn read_given(path: &Path) -> Result<Log, String> {
    let is_standard_input = path == Path::new("-");
    let source: Box<dyn Read> = if is_standard_input {
        Box::new(std::io::stdin())
    } else {
        Box::new(files::open(path)?)
    };
    let name = if is_standard_input {
        "standard input".into()
    } else {
        crate::text::path(path)
    };
    let now = clock::now();
    let lines = log_forms::read(source, now).map_err(|failure| match failure {
        Failure::Read(error) => files::failure("read", Path::new(&name), error),
        Failure::Refused(cause) => format!("{name} {cause}"),
    })?;
    let mut log = Log::new(now);
    for line in lines {
        log.feed(line.as_bytes());
    }
    Ok(log)
}
