//! What `gpuwho record` does beside recording: `--on-event`, and a command's summary at its end.

use crate::cli::Settings;
use crate::os::hook::Hook;
use crate::os::worker::Front;
use crate::pipeline::recorder::Listener;
use crate::recording::builder::KeptPoints;
use crate::recording::listing::Recordings;
use crate::recording::selection::Window;
use crate::recording::source::{Progress, Request, RunSource};
use crate::report::brief;
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::finding::Severity;
use crate::time::{Moment, Timestamp};
use crate::view::json;
use std::path::Path;
use std::time::{Duration, Instant};

/// Of each severity, so many events reach the hook at once, and then one more in each interval.
const BURST: f64 = 10.0;
const INTERVAL: Duration = Duration::from_secs(60);
/// The recording is read as it grows, so that the summary of a long run is there at once.
const READ_EVERY: Duration = Duration::from_secs(20);
const LONGEST_READ: Duration = Duration::from_millis(200);

/// How many more events of one severity may reach the hook.
struct Allowance {
    events: f64,
    counted_at: Instant,
}

impl Allowance {
    fn full() -> Allowance {
        Allowance {
            events: BURST,
            counted_at: Instant::now(),
        }
    }

    fn take_one(&mut self) -> bool {
        let elapsed = std::mem::replace(&mut self.counted_at, Instant::now()).elapsed();
        self.events = (self.events + elapsed.div_duration_f64(INTERVAL)).min(BURST);
        let has_one = self.events >= 1.0;
        self.events -= f64::from(has_one);
        has_one
    }
}

/// Lives in the worker.
pub struct RecordListener<'a> {
    front: &'a Front,
    target: &'a Path,
    hook: Option<Hook>,
    /// A flood of warnings must not keep a critical event from the hook.
    warnings: Allowance,
    critical: Allowance,
    /// Since the last event that reached the hook.
    skipped: usize,
    /// `None` unless a summary is wanted. A folder may hold earlier runs.
    summed_since: Option<Moment>,
    source: Option<RunSource<'static>>,
    read_at: Instant,
}

impl<'a> RecordListener<'a> {
    pub fn new(
        settings: &Settings,
        target: &'a Path,
        front: &'a Front,
        wants_summary: bool,
    ) -> Result<RecordListener<'a>, String> {
        Ok(RecordListener {
            front,
            target,
            hook: settings.on_event.clone().map(Hook::start).transpose()?,
            warnings: Allowance::full(),
            critical: Allowance::full(),
            skipped: 0,
            summed_since: wants_summary.then(|| Moment::Unix(crate::os::clock::unix_seconds())),
            source: None,
            read_at: Instant::now(),
        })
    }

    /// True once all of the recording is in `source`.
    fn read_on(&mut self) -> bool {
        self.read_at = Instant::now();
        if self.source.as_ref().is_none_or(RunSource::is_outdated)
            && (self.target.is_file() || self.target.is_dir())
        {
            let since = self.summed_since.clone().filter(|_| self.target.is_dir());
            let request = Request {
                points: KeptPoints::None,
                window: Window { since, until: None },
                ..Request::default()
            };
            self.source = RunSource::open(Recordings::at(self.target), request).ok();
        }
        self.source.as_mut().is_some_and(|source| {
            source.follow(Some(self.read_at + LONGEST_READ)) == Ok(Progress::Complete)
        })
    }

    /// Call this when the recording is complete.
    pub fn finish(mut self) {
        if self.hook.take().is_some_and(|hook| !hook.finish()) {
            self.front
                .complain("the command of --on-event has not ended; gpuwho waits no longer");
        }
        if self.summed_since.is_some()
            && self.read_on()
            && let Some(source) = &self.source
        {
            for line in brief::lines(source.run(), self.target) {
                self.front.complain(line);
            }
        }
    }
}

impl Listener for RecordListener<'_> {
    fn event(&mut self, event: &Event, time: Timestamp, snapshot: &Snapshot) {
        let (Some(hook), severity @ (Severity::Warning | Severity::Critical)) =
            (&self.hook, event.finding.severity)
        else {
            return;
        };
        let allowance = if severity == Severity::Critical {
            &mut self.critical
        } else {
            &mut self.warnings
        };
        if allowance.take_one() {
            let skipped = std::mem::take(&mut self.skipped);
            hook.queue(json::render_event(
                snapshot,
                event,
                time,
                self.target,
                skipped,
            ));
        } else {
            self.skipped += 1;
            if self.skipped == 1 {
                self.front.complain("events come too fast for --on-event, so it skips some; the recording has them all");
            }
        }
    }

    fn after_reading(&mut self) {
        if self.summed_since.is_some() && self.read_at.elapsed() >= READ_EVERY {
            self.read_on();
        }
    }
}
