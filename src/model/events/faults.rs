//! GPU faults from a kernel log that is still being written.
//!
//! A fault is reported at once, since the machine may freeze next. The process that caused it and
//! the outcome come in later lines, so the whole burst of lines is judged again whenever it grows.

use crate::model::findings;
use crate::model::incidents::Log;
use crate::snapshot::event::Event;
use crate::time::Timestamp;

/// A burst ends after a silence of this length, which is longer than any reset takes.
const QUIET_SECONDS: f64 = 120.0;
const MAX_LINES: usize = 500;

struct LogLine {
    /// When it was read, on the events' clock.
    read_at: f64,
    text: Vec<u8>,
}

/// Faults that came close together.
#[derive(Default)]
pub struct Burst {
    lines: Vec<LogLine>,
    /// Counts the bursts.
    pub number: u64,
}

impl Burst {
    /// Adds `lines`, and returns all events of the burst that they belong to. These replace the
    /// events that were returned for the same burst before.
    pub fn extend(&mut self, lines: Vec<Vec<u8>>, seconds: f64, now: Timestamp) -> Vec<Event> {
        if self.is_over(seconds) {
            *self = Burst {
                lines: Vec::new(),
                number: self.number + 1,
            };
        }
        for text in lines {
            self.lines.push(LogLine {
                read_at: seconds,
                text,
            });
        }
        self.events(now)
    }

    fn is_over(&self, seconds: f64) -> bool {
        let is_quiet = |last: &LogLine| seconds - last.read_at > QUIET_SECONDS;
        self.lines.len() >= MAX_LINES || self.lines.last().is_some_and(is_quiet)
    }

    fn events(&self, now: Timestamp) -> Vec<Event> {
        let mut log = Log::new(now);
        // When each line that the log counts was read.
        let mut read_times = Vec::new();
        for line in &self.lines {
            log.feed(&line.text);
            read_times.resize(log.lines, line.read_at);
        }
        log.finish();
        let mut findings = Vec::new();
        findings::log::judge(&log, &mut findings);

        let mut events = Vec::new();
        for (incident, finding) in log.incidents.iter().zip(findings) {
            let began = read_times[incident.first_line - 1];
            events.push(finding.fact_at(began));
        }
        events
    }
}
