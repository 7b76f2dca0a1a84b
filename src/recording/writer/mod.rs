//! Writes a recording. Only values that changed are written, and each sample reaches the file at
//! once.
//!
//! Every interruption begins a new segment with a header of its own: a new file, a pause, a step of
//! the clock, a failed write. Series and processes are declared anew in each segment, so that it
//! can be read without the others.

mod key;
mod pace;

pub use key::Key;
pub use pace::Probe;

use super::header::Reason;
use super::store::{Resumption, Store, WriteError};
use super::{BurstRevision, FORMAT, Ticks, VERSION, seconds, ticks};
use crate::os::clock;
use crate::snapshot::event::Event;
use crate::snapshot::panel::Timing;
use crate::units::Bytes;
use crate::wire::finding_json::event_fields;
use crate::wire::json_writer::{self, Fields, With, compact};
use key::PendingSample;
use pace::Paces;
use std::time::Duration;

const SECOND: Ticks = super::TICKS_A_SECOND as Ticks;
/// An empty sample this often shows that values stood still, and were not just missed.
const HEARTBEAT_EVERY: Ticks = SECOND;
const COST_EVERY: Ticks = 10 * SECOND;
/// A deleted file waits this long too, so that `rm -r` does not find a new one in its way.
const RETRY_AFTER: Ticks = SECOND;
/// If the wall clock drifts further than this from the recording's clock, it has been set.
const CLOCK_STEP_SECONDS: f64 = 1.0;

/// What the file says about a series so far.
#[derive(Clone, Copy, Default)]
pub struct Track {
    id: u32,
    /// The segment that declares it; 0 if none has.
    segment: u32,
    /// In the unit's steps.
    value: Option<i64>,
    ceiling: Option<f64>,
    /// Since when a sparse series has been left out.
    zero_since: Option<Ticks>,
}

impl Track {
    /// For a series that is first thought of when it rises above zero.
    pub fn zero_so_far() -> Track {
        Track {
            zero_since: Some(0),
            ..Track::default()
        }
    }
}

/// What every header says about the recording.
#[derive(Default)]
pub struct About {
    pub hostname: Option<String>,
    pub command: Option<String>,
    /// It follows a command or some processes, and not the whole machine.
    pub is_tree: bool,
}

/// What has gone wrong with writing. It stays here after writing has resumed.
#[derive(Default)]
pub struct Troubles {
    /// The first failure to write or to create a file.
    pub failure: Option<String>,
    /// The latest loss of a file, until someone takes it to tell the user.
    pub loss: Option<String>,
}

/// Turns values and events into the lines of a recording.
pub struct RecordingWriter {
    pub store: Store,
    about: About,
    /// Tick 0, in seconds since boot.
    pub boot_origin: f64,
    /// Tick 0, in Unix seconds.
    unix_origin: f64,
    /// The number of the current segment, from 1 on.
    pub segment: u32,
    next_series_id: u32,
    paces: Paces,
    sample: PendingSample,
    /// The lines that wait for the next flush.
    text: String,
    /// How much of the text is in some probe's cost already.
    counted_bytes: usize,
    /// The time of the latest sample or header.
    latest: Ticks,
    sample_written_at: Ticks,
    /// The end of the last break.
    unbroken_since: Ticks,
    cost_written_at: Ticks,
    /// The CPU time that cost lines have accounted for, or that came before the recording.
    counted_cpu_seconds: f64,
    /// Nothing is written while this is set.
    failed_at: Option<Ticks>,
    pub troubles: Troubles,
    has_ended: bool,
}

impl RecordingWriter {
    /// Fails if not even the header can be written, and then leaves no file. With a command or a
    /// folder nobody is there to start it again, so it tries again like after any failed write.
    pub fn new(store: Store, about: About) -> Result<RecordingWriter, String> {
        let mut writer = RecordingWriter {
            store,
            about,
            boot_origin: clock::seconds_since_boot(),
            unix_origin: clock::unix_seconds(),
            segment: 0,
            next_series_id: 0,
            paces: Paces::default(),
            sample: PendingSample::new(),
            text: String::new(),
            counted_bytes: 0,
            latest: 0,
            sample_written_at: 0,
            unbroken_since: 0,
            cost_written_at: 0,
            counted_cpu_seconds: clock::own_cpu_seconds(),
            failed_at: None,
            troubles: Troubles::default(),
            has_ended: false,
        };
        writer.begin_segment(Reason::Start, 0);
        writer.flush();
        if let Some(message) = writer.troubles.failure.clone() {
            let is_unattended = writer.about.command.is_some() || writer.store.is_folder();
            if !is_unattended || writer.store.is_replacing() {
                writer.store.finish();
                return Err(message);
            }
        }
        writer.store.publish()?;
        Ok(writer)
    }

    pub fn now(&self) -> Ticks {
        ticks(clock::seconds_since_boot() - self.boot_origin)
    }

    /// A probe is taken to have paused once it is `slack` later than three of its periods.
    pub fn pace(&mut self, probe: Probe, period: Duration, slack: Duration) {
        self.paces.set_period(probe, period, slack);
    }

    pub fn line(&mut self, kind: &str, fields: &Fields<'_>) {
        self.line_with(kind, &|out| out.fields(fields));
    }

    fn line_with(&mut self, kind: &str, fill: &dyn Fn(&mut json_writer::Writer)) {
        let object = |out: &mut json_writer::Writer| {
            out.object_with(|out| {
                out.field("type", &kind);
                fill(out);
            })
        };
        self.text.extend([&compact(&With(object)), "\n"]);
    }

    fn begin_segment(&mut self, reason: Reason, at: Ticks) {
        self.segment += 1;
        self.next_series_id = 0;
        self.latest = at;
        let origin = self.unix_origin;
        let hostname = self.about.hostname.clone();
        let command = self.about.command.clone();
        let is_tree = self.about.is_tree;
        self.line(
            "header",
            &[
                ("format", &FORMAT),
                ("version", &VERSION),
                ("program", &concat!("gpuwho ", env!("CARGO_PKG_VERSION"))),
                ("reason", &reason.name()),
                ("origin", &origin),
                ("utc_offset", &clock::local_offset(origin + seconds(at))),
                ("t", &at),
                ("hostname", &hostname),
                ("command", &command),
                ("tree", &is_tree),
                ("holders", &true),
                ("peaks", &true),
            ],
        );
    }

    /// Begins a sample that was read at `at`.
    /// Returns the seconds since the probe's last sample, unless there was a break in between.
    pub fn begin(&mut self, probe: Probe, at: Ticks) -> Option<f64> {
        let origin_before = self.unix_origin;
        let break_reason = match self.failed_at {
            Some(_) if self.is_retry_due(at) => self.retry(at),
            Some(_) => None,
            None => self.detect_break(at),
        };
        if let Some(reason) = break_reason {
            self.paces.forget_samples();
            self.unbroken_since = at.max(self.latest);
            // Readers choose a file by its first header, so each file keeps to one clock.
            if self.unix_origin != origin_before && self.store.is_folder() {
                self.change_file(at);
            }
            self.begin_segment(reason, self.unbroken_since);
        } else if self.store.is_due_to_rotate() && self.may_write() {
            self.rotate(at);
        }
        let length = self.paces.count_sample(probe, at);
        self.sample.probe = probe;
        self.sample.at = at;
        self.sample.length = length.unwrap_or(0);
        length.map(seconds)
    }

    fn may_write(&self) -> bool {
        self.failed_at.is_none() && !self.has_ended
    }

    fn is_retry_due(&self, at: Ticks) -> bool {
        !self.has_ended && self.failed_at.is_some_and(|then| at - then >= RETRY_AFTER)
    }

    fn fail(&mut self, message: String, at: Ticks) {
        self.troubles.failure.get_or_insert(message);
        self.failed_at = Some(at);
    }

    /// Returns the reason for the next header, if there is a file to write it to.
    fn retry(&mut self, at: Ticks) -> Option<Reason> {
        let resumption = match self.store.resume() {
            Ok(resumption) => resumption,
            Err(message) => {
                self.fail(message, at);
                return None;
            }
        };
        self.failed_at = None;
        // These lines belong to the segment that has failed.
        self.text.clear();
        self.counted_bytes = 0;
        if !self.store.has_begun() {
            return Some(Reason::Start);
        }
        match resumption {
            Resumption::SameFile => self.text.push('\n'),
            Resumption::NextFile => {}
            // This tells a reader that the recording began before this file.
            Resumption::Afresh => return Some(Reason::Rotation),
        }
        Some(Reason::WriteFailure)
    }

    /// Ends the segment if a probe has paused or the wall clock has been set.
    fn detect_break(&mut self, at: Ticks) -> Option<Reason> {
        let drift = clock::unix_seconds() - seconds(self.now()) - self.unix_origin;
        let was_clock_set = drift.abs() > CLOCK_STEP_SECONDS;
        let reason = if self.paces.has_any_paused(at) {
            Reason::Pause
        } else if was_clock_set {
            Reason::Clock
        } else {
            return None;
        };
        // An empty sample says until when the last values held.
        self.text += &format!("[{},0]\n", self.latest);
        if was_clock_set {
            self.unix_origin += drift;
        }
        Some(reason)
    }

    fn rotate(&mut self, at: Ticks) {
        let reason = self.change_file(at);
        self.begin_segment(reason, self.latest);
    }

    /// Ends the file and opens the next. Returns the reason for its header.
    fn change_file(&mut self, at: Ticks) -> Reason {
        let latest = self.latest;
        self.line("end", &[("t", &latest), ("continued", &true)]);
        self.flush();
        // The next file may work even so, and its header then says why the old one has no end.
        let reason = match self.failed_at.take() {
            Some(_) => Reason::WriteFailure,
            None => Reason::Rotation,
        };
        if let Err(message) = self.store.rotate() {
            self.fail(message, at);
        }
        reason
    }

    /// `None` ends the series, until it has a value again.
    pub fn set(&mut self, track: &mut Track, key: Key<'_>, value: Option<f64>) {
        let steps_per_unit = key.metric.unit().steps();
        // A mean needs an interval, which a probe's first sample lacks.
        let is_meaningful = self.sample.length > 0 || key.metric.timing() == Timing::Level;
        let value = value
            .filter(|value| value.is_finite() && is_meaningful)
            .map(|value| (value.max(0.0) * steps_per_unit).round() as i64);

        let zero_since = track.zero_since.take();
        let zero_since = zero_since.map(|since| since.max(self.unbroken_since));
        let was_never_declared = track.segment == 0;
        if key.is_sparse && was_never_declared && value == Some(0) {
            let sample_start = self.sample.at - self.sample.length;
            track.zero_since = Some(zero_since.unwrap_or(sample_start));
            return;
        }

        let has_new_ceiling = value.is_some() && track.ceiling != key.ceiling;
        let is_declared = track.segment == self.segment && !has_new_ceiling;
        if track.value == value && (is_declared || value.is_none()) {
            return;
        }
        if !is_declared {
            self.declare(track, key, zero_since);
        }
        track.value = value;
        match value {
            Some(steps) => self
                .sample
                .add_value(track.id, steps, steps_per_unit as i64),
            None => self.sample.add_gap(track.id),
        }
    }

    /// For a series whose subject has gone.
    pub fn end_series(&mut self, track: &mut Track) {
        let had_value = track.value.take().is_some();
        // A series that this segment has not declared ended with the segment before.
        if had_value && track.segment == self.segment {
            self.sample.add_gap(track.id);
        }
    }

    fn declare(&mut self, track: &mut Track, key: Key<'_>, zero_since: Option<Ticks>) {
        track.id = self.next_series_id;
        track.segment = self.segment;
        track.ceiling = key.ceiling;
        self.next_series_id += 1;
        self.line_with("series", &|out| {
            out.field("id", &track.id);
            key.write_fields(out);
            if let Some(since) = zero_since {
                out.field("zero_since", &since);
            }
        });
    }

    /// The means that `set_values` sets reach back to `since`, further than the sample's others.
    pub fn reaching_back(&mut self, since: Ticks, set_values: &mut dyn FnMut(&mut Self)) {
        let mut longer = PendingSample::new();
        longer.at = self.sample.at;
        longer.length = self.sample.at - since;
        let sample = std::mem::replace(&mut self.sample, longer);
        set_values(self);
        std::mem::replace(&mut self.sample, sample).move_to(&mut self.text);
    }

    /// Ends the sample. It reaches the file with the next flush.
    pub fn commit(&mut self) {
        let at = self.sample.at;
        if !self.sample.is_empty() || at - self.sample_written_at >= HEARTBEAT_EVERY {
            self.sample.move_to(&mut self.text);
            self.sample_written_at = at;
        }
        self.latest = self.latest.max(at);
        let new_bytes = self.text.len() - self.counted_bytes;
        self.paces.count_bytes(self.sample.probe, new_bytes);
        if at - self.cost_written_at >= COST_EVERY {
            self.cost(at);
        }
        self.counted_bytes = self.text.len();
    }

    pub fn event(&mut self, event: &Event) {
        self.event_line("event", event, None);
    }

    /// Ends the states that these events began.
    pub fn cleared(&mut self, events: &[Event]) {
        for event in events {
            self.event_line("cleared", event, None);
        }
    }

    pub fn burst_event(&mut self, event: &Event, burst: BurstRevision) {
        self.event_line("event", event, Some(burst));
    }

    fn event_line(&mut self, kind: &str, event: &Event, burst: Option<BurstRevision>) {
        self.line_with(kind, &|out| {
            out.field("t", &ticks(event.seconds));
            event_fields(out, event);
            if event.lasts {
                out.field("lasts", &true);
            }
            if let Some(burst) = burst {
                out.fields(&[("burst", &burst.number), ("revision", &burst.revision)]);
            }
        });
    }

    fn cost(&mut self, at: Ticks) {
        let all_cpu_seconds = clock::own_cpu_seconds();
        let cpu_seconds = all_cpu_seconds - self.counted_cpu_seconds;
        let wall_seconds = seconds(at - self.cost_written_at);
        let paces = self.paces.clone();
        let probes = With(|out: &mut json_writer::Writer| paces.write_costs(out));
        self.line(
            "cost",
            &[
                ("seconds", &wall_seconds),
                ("cpu_seconds", &cpu_seconds),
                ("probes", &probes),
            ],
        );
        self.cost_written_at = at;
        self.counted_cpu_seconds = all_cpu_seconds;
        self.paces.reset_costs();
    }

    /// `events` are the last ones, which were held back until now.
    pub fn end(&mut self, status: Option<u8>, peak_rss: Option<Bytes>, events: &[Event]) {
        let at = self.now().max(self.latest + 1);
        if self.is_retry_due(at)
            && let Some(reason) = self.retry(at)
        {
            self.begin_segment(reason, at);
        }
        for event in events {
            self.event(event);
        }
        self.cost(at);
        self.line(
            "end",
            &[("t", &at), ("status", &status), ("peak_rss", &peak_rss)],
        );
        self.flush();
        self.has_ended = true;
        self.store.finish();
    }

    pub fn flush(&mut self) {
        if self.may_write()
            && !self.text.is_empty()
            && let Err(WriteError { message, is_loss }) = self.store.write(&self.text)
        {
            if is_loss {
                self.troubles.loss = Some(message);
                self.failed_at = Some(self.latest);
            } else {
                self.fail(message, self.latest);
            }
        }
        self.text.clear();
        self.counted_bytes = 0;
    }
}
