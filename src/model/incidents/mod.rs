//! Folds the lines of a kernel log into incidents: one fault, with its program and what came of it.

mod context;
pub mod floods;
pub mod incident;

pub mod repair;

use crate::kernel::fault::{Fault, Kind};
use crate::kernel::gpu_driver::Driver;
use crate::kernel::gpu_log::{self, Marker, Message, Outcome};
use crate::kernel::log_clock::{self, LogClock};
use crate::kernel::log_line::{self, DEBUG_LEVEL, ERROR_LEVEL, LogTime};
use crate::snapshot::finding::{Code, Severity};
use crate::time::Timestamp;
use context::Context;
use floods::Floods;
use incident::{Incident, Line, OUTCOME_SECONDS};
use repair::Starts;
use std::borrow::Cow;

/// Beyond this many kinds of incident, the oldest are only counted.
pub const MAX_KEPT: usize = 200;

/// For this long, a fault that needs no repair is a warning. After that it is history.
pub const RECENT_SECONDS: f64 = 3600.0;

/// One moment, on both of the clocks that a log may use.
#[derive(Clone, Copy)]
pub struct Horizon {
    pub unix_seconds: f64,
    /// In seconds since boot.
    pub stamp: Option<f64>,
}

impl Horizon {
    /// False for a time that cannot be placed, so that no fault is left out by mistake.
    pub fn is_after(self, time: LogTime) -> bool {
        match time {
            LogTime::Unix(seconds) => seconds < self.unix_seconds,
            LogTime::SinceBoot(seconds) => self.stamp.is_some_and(|stamp| seconds < stamp),
            LogTime::Unknown | LogTime::OfDay(_) => false,
        }
    }
}

/// What one line adds to a log.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Relevance {
    None,
    /// The machine went to sleep or woke, which the ages of faults depend on.
    Sleep,
    /// A GPU driver's line that matters only in a flood. It comes with a hash of its wording.
    InFlood(u64),
    /// A diagnosis can rest on it.
    Relevant,
}

/// The incidents of the lines that have been read.
#[derive(Clone, Default)]
pub struct Log {
    /// It gives the zone, and the year that syslog leaves out.
    pub now: Timestamp,
    context: Context,
    floods: Floods,
    pub clock: LogClock,
    /// Those that more lines may still add to: for each device, its latest fault and its latest run
    /// of unknown errors.
    open: Vec<Incident>,
    /// In the order of their first lines. Complete only after `finish`.
    pub incidents: Vec<Incident>,
    pub left_out: usize,
    pub lines: usize,
    pub last_time: LogTime,
    pub has_line_of_gpu_driver: bool,
    starts: Starts,
}

impl Log {
    pub fn new(now: Timestamp) -> Log {
        Log {
            now,
            ..Log::default()
        }
    }

    pub fn feed(&mut self, line: &[u8]) -> Relevance {
        let whole = plain_text(line);
        let Some(parsed) = log_line::parse(&whole, self.now).filter(|line| !line.text.is_empty())
        else {
            return Relevance::None;
        };
        let log_line::Line { time, text, .. } = parsed;
        self.lines += 1;
        self.clock.observe(time, text);
        if text.starts_with(log_line::BOOT_BANNER) {
            self.finish();
            self.context = Context::default();
            self.starts = Starts {
                boot_line: self.lines,
                is_loading: false,
            };
        }
        if time != LogTime::Unknown {
            // Another clock means another listing, which may well be of another boot.
            if self.last_time != LogTime::Unknown && self.last_time.seconds_until(time).is_none() {
                self.finish();
            }
            self.last_time = time;
        }
        let line = Line {
            number: self.lines,
            time: self.last_time,
            host: parsed.host,
            text: &whole,
        };
        self.has_line_of_gpu_driver =
            self.has_line_of_gpu_driver || gpu_log::is_from_gpu_driver(text);
        if log_clock::tells_of_sleep(text) {
            return Relevance::Sleep;
        }
        if !text.contains('\\') {
            return self.read(text, parsed.level, line);
        }
        // In /dev/kmsg the lines of one message are one record. Its level belongs to the first.
        let mut level = parsed.level;
        let mut relevance = Relevance::None;
        for part in text.split("\\x0a") {
            let of_part = self.read(part.trim_start(), level.take(), line);
            if of_part > relevance {
                relevance = of_part;
            }
        }
        relevance
    }

    fn read(&mut self, text: &str, level: Option<u8>, line: Line) -> Relevance {
        let mut message = gpu_log::parse(text);
        if message.unknown.is_some() && level.is_some_and(|level| level <= ERROR_LEVEL) {
            message.fault = Some(gpu_log::unknown_error(text));
        }
        if level != Some(DEBUG_LEVEL) {
            self.floods.judge(&mut message, text, line);
        }
        self.forget_refusals(&message, line);
        if message.is_relevant() {
            self.add(message, line);
            Relevance::Relevant
        } else if message.unknown.is_some() {
            Relevance::InFlood(floods::wording(text))
        } else {
            Relevance::None
        }
    }

    fn add(&mut self, mut message: Message, line: Line) {
        self.context.complete(&mut message, line);
        let starts = self.starts;
        let evidence = Message {
            driver: message.driver,
            address: message.address.clone(),
            marker: message.marker,
            outcome: message.outcome,
            ..Message::default()
        };
        match message.marker {
            None | Some(Marker::Heading) => self.take(message, line),
            Some(Marker::Started) => self.note_start(&message, line),
            Some(marker @ (Marker::Loading | Marker::Loaded)) => {
                self.close_where(&|open| open.driver == message.driver);
                self.starts.is_loading = marker == Marker::Loading;
            }
            Some(marker) => {
                if let Some(crash) = self.context.follow_trace(marker, line) {
                    self.close(crash);
                }
            }
        }
        if evidence.marker.is_some() || evidence.outcome.is_some() {
            for incident in self.open.iter_mut().chain(&mut self.incidents) {
                incident.consider_repair(&evidence, line, starts);
            }
        }
    }

    /// Most vendors have two drivers, and it is normal for one to leave a card to the other.
    fn forget_refusals(&mut self, message: &Message, line: Line) {
        if message.address.is_none() && message.marker != Some(Marker::Loaded) {
            return;
        }
        let starts = self.starts;
        let stands = |incident: &Incident| {
            !(incident.was_left_to(message) && incident.precedes(line, starts))
        };
        self.open.retain(stands);
        self.incidents.retain(stands);
    }

    /// Healthy drivers log errors while they probe their ports, and then start all the same.
    /// NVIDIA's line does not excuse errors, since it comes without the card having been touched.
    fn note_start(&mut self, message: &Message, line: Line) {
        if message.driver == Driver::Nvidia {
            return;
        }
        self.open.retain(|open| {
            let is_from_this_start = open.is_recent(line.time, OUTCOME_SECONDS);
            !(open.is_unknown_errors() && open.may_concern(message, line) && is_from_this_start)
        });
        self.close_where(&|open| open.address.is_some() && open.address == message.address);
    }

    /// The position in `open` of the latest fault or run of errors of the message's device.
    fn latest(&self, message: &Message, line: Line, of_errors: bool) -> Option<usize> {
        let fits = |open: &Incident| {
            open.is_unknown_errors() == of_errors && open.may_concern(message, line)
        };
        let has_its_address = |open: &Incident| {
            fits(open) && message.address.is_some() && open.address == message.address
        };
        let exact = self.open.iter().rposition(has_its_address);
        exact.or_else(|| self.open.iter().rposition(fits))
    }

    fn take(&mut self, mut message: Message, line: Line) {
        let has_nothing_left = message.fault.is_none()
            && message.outcome.is_none()
            && message.program.is_none()
            && !message.vram_lost;
        if has_nothing_left {
            return;
        }
        let latest = self.latest(&message, line, false);
        let kind = message.fault.as_ref().map(|fault| fault.kind);
        if let Some(position) = latest
            && self.open[position].takes(&message, line.time)
        {
            let mut incident = self.open.remove(position);
            if kind == Some(Kind::FailedStart) {
                self.move_prelude(&mut incident, &message, line);
            }
            incident.add(message, line);
            return self.open.push(incident);
        }
        if kind == Some(Kind::UnknownError) {
            return self.take_unknown_error(message, line);
        }
        let cause = match (message.fault.take(), message.outcome) {
            (Some(fault), _) => fault,
            (None, None | Some(Outcome::Cleared | Outcome::Released)) => return,
            (None, Some(_)) => Fault::new(Kind::UnexplainedReset, ""),
        };
        // A remark must not cut another incident short. Only those of a start get a sequel.
        let has_sequel = matches!(
            cause.kind,
            Kind::MissingFirmware | Kind::PassedThrough | Kind::IgnoredFunction
        );
        if cause.severity == Severity::Info && !has_sequel {
            return self.close(Incident::new(cause, message, line));
        }
        // Without an address, the latest incident may well be another device's.
        if let Some(position) = latest
            && self.open[position].address.is_some() == message.address.is_some()
        {
            let earlier = self.open.remove(position);
            self.close(earlier);
        }
        let device = Message {
            driver: message.driver,
            address: message.address.clone(),
            ..Message::default()
        };
        let mut incident = Incident::new(cause, message, line);
        if incident.cause.severity > Severity::Info {
            self.move_prelude(&mut incident, &device, line);
        }
        self.keep_open(incident);
    }

    /// The errors just before a fault are a part of it.
    fn move_prelude(&mut self, incident: &mut Incident, message: &Message, line: Line) {
        if let Some(position) = self.latest(message, line, true)
            && self.open[position].leads_up_to(line.time)
        {
            incident.add_prelude(self.open.remove(position));
        }
    }

    fn take_unknown_error(&mut self, mut message: Message, line: Line) {
        if let Some(position) = self.latest(&message, line, true) {
            if self.open[position].is_recent(line.time, OUTCOME_SECONDS) {
                return self.open[position].add(message, line);
            }
            let earlier = self.open.remove(position);
            self.close(earlier);
        }
        if let Some(error) = message.fault.take() {
            self.keep_open(Incident::new(error, message, line));
        }
    }

    fn keep_open(&mut self, incident: Incident) {
        if self.open.len() >= MAX_KEPT {
            let oldest = self.open.remove(0);
            self.close(oldest);
        }
        self.open.push(incident);
    }

    fn close_where(&mut self, is_over: &dyn Fn(&Incident) -> bool) {
        while let Some(position) = self.open.iter().position(is_over) {
            let incident = self.open.remove(position);
            self.close(incident);
        }
    }

    fn close(&mut self, mut incident: Incident) {
        // A card that the driver would not take is not the one that it started.
        if incident.address.is_none() && incident.cause.code() != Code::InitFailed {
            let implied = self.context.only_address(incident.driver);
            incident.address = implied.map(String::from);
        }
        let mut known = self.incidents.iter_mut();
        if let Some(earlier) = known.find(|earlier| incident.repeats(earlier)) {
            return earlier.add_repeat(incident);
        }
        if self.incidents.len() == MAX_KEPT {
            let is_minor = |old: &Incident| !old.needs_repair();
            let position = self.incidents.iter().position(is_minor).unwrap_or(0);
            self.left_out += self.incidents.remove(position).count();
        }
        let is_earlier = |other: &Incident| other.first_line <= incident.first_line;
        let position = self.incidents.partition_point(is_earlier);
        self.incidents.insert(position, incident);
    }

    /// No more lines belong to what has happened so far.
    pub fn finish(&mut self) {
        self.close_where(&|_| true);
    }

    /// The moment `age` seconds before `now`, where the last line's stamp counts as now.
    pub fn horizon_before_end(&self, now: f64, age: f64) -> Horizon {
        Horizon {
            unix_seconds: now - age,
            stamp: match self.last_time {
                LogTime::SinceBoot(end) => Some(end - age),
                _ => None,
            },
        }
    }

    /// Keeps what went on at `horizon` or later, and whatever has no date.
    pub fn keep_since(&mut self, horizon: Horizon) {
        self.incidents
            .retain_mut(|incident| incident.keep_since(horizon));
    }

    /// Marks the incidents that ended before `horizon` and need no repair.
    pub fn mark_history(&mut self, horizon: Horizon) {
        for incident in &mut self.incidents {
            incident.is_history = incident.ended_before(horizon) && !incident.needs_repair();
        }
    }
}

/// Without the colours that `dmesg --color=always` and `script` leave in a saved log.
fn plain_text(line: &[u8]) -> Cow<'_, str> {
    // The strict check is several times as fast, and nearly always passes.
    let line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::from);
    if !line.contains('\x1b') {
        return line;
    }
    let mut pieces = line.split("\x1b[");
    let mut plain = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        plain += piece.split_once('m').map_or(piece, |(_, text)| text);
    }
    plain.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survives_mutation() {
        let valid = "[ 1.0] amdgpu 0000:03:00.0: ring gfx timeout, signaled\n\
                     [ 1.1] [drm] Process a pid 3 thread\n\
                     \x1b[32m[ 2.0] amdgpu 0000:03:00.0: GPU reset(1) failed\n\
                     [ 3.0] i915 0000:00:02.0: [drm] *ERROR* odd\n\
                     [ 3.1] [drm] Initialized i915 1.6.0 for 0000:00:02.0 on minor 0\n\
                     [ 4.0] BUG: x\n\
                     [ 4.0]  f+0x1/0x2 [i915]\n\
                     4,1,9,-;NVRM: The NVIDIA GPU 0000:01:00.0\\x0aNVRM: fallen off the bus";
        crate::fuzz::check(&[valid], |bytes| {
            let mut log = Log::default();
            for line in bytes.split(|&byte| byte == b'\n') {
                log.feed(line);
            }
            log.finish();
            log.mark_history(log.horizon_before_end(0.0, 1.0));
            log.keep_since(log.horizon_before_end(0.0, 2.0));
        });
    }
}
