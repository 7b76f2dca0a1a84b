//! From the lines of a recording to a [`Run`]. A line that cannot be read costs only itself.

mod declarations;
mod events;
mod marks;
mod own_processes;
mod presence;
mod segment;
mod times;

use super::cost::Cost;
use super::folding::{Folder, ProcessDetail};
use super::header::{Header, Reason, without_padding};
use super::run::{Run, RunPart};
use super::{Ticks, sample_line};
use crate::snapshot::panel::Timing;
use crate::text::counted;
use crate::time::Timestamp;
use crate::units::Pid;
use crate::wire::json_object::Object;
use events::EventReader;
use marks::MarkReader;
use own_processes::OwnProcesses;
use presence::Presence;
use segment::Segment;
use std::collections::BTreeSet;
use times::Verdict;

/// About ten years. A sample with a later time is damaged.
const LATEST_SAMPLE_TICKS: f64 = 3e12;
const MOST_PROBES: usize = 16;

/// The methods that read one line return `None` if that line is damaged.
#[derive(Default)]
pub struct RecordingReader {
    segment: Option<Segment>,
    presence: Presence,
    folder: Folder,
    events: EventReader,
    marks: MarkReader,
    own_processes: OwnProcesses,
    damaged_lines: usize,
    /// The current sample. It is kept for its memory.
    sample: Sample,
    /// One whose time may be damaged. It waits for the next line that has a time.
    doubtful: Option<Sample>,
}

#[derive(Default)]
struct Sample {
    /// In the run's ticks.
    at: Ticks,
    length: Ticks,
    /// As they stand in the line: the time, the length, and then each series with its value.
    numbers: Vec<f64>,
}

impl RecordingReader {
    pub fn new(detail: ProcessDetail) -> RecordingReader {
        let mut reader = RecordingReader::default();
        reader.folder.detail = detail;
        reader
    }

    /// Takes those that `--pid` had in files that are not read.
    pub fn inherit_descendants(&mut self, living: BTreeSet<Pid>) {
        self.own_processes = OwnProcesses::continuing(living);
    }

    /// Fails only on a newer format.
    pub fn feed(&mut self, run: &mut Run, line: &[u8]) -> Result<(), String> {
        let line = without_padding(line);
        let outcome = match line.first() {
            None => return Ok(()),
            Some(b'[') => self.read_sample(run, line),
            Some(_) => {
                let mut object = Object::EMPTY;
                match object
                    .parse(line)
                    .and_then(|()| object.get("type").raw_string())
                {
                    Some(b"header") => self.read_header(run, Header::parse(line)?, &object),
                    Some(kind) => self.read_object(run, kind, &object),
                    None => None,
                }
            }
        };
        if outcome.is_none() {
            self.damaged_lines += 1;
        }
        Ok(())
    }

    /// Says how many lines of the current file were skipped, if any were.
    pub fn describe_damage(&self, file: &str) -> Option<String> {
        let lines = counted(self.damaged_lines, "torn or damaged line");
        (self.damaged_lines > 0).then(|| format!("Skipped {lines} of {file}."))
    }

    pub fn end_file(&mut self, run: &mut Run, file: &str) {
        self.resolve_doubt(run, None);
        if let Some(note) = self.describe_damage(file) {
            run.note(note);
        }
        self.damaged_lines = 0;
    }

    /// Call this after the last line.
    pub fn finish(&mut self, run: &mut Run) {
        self.resolve_doubt(run, None);
        if let Some(segment) = self.end_segment(run)
            && !segment.has_end_line
        {
            let time = run.time(run.latest());
            run.note(format!(
                "The recording breaks off at {time}: it is still running, or was killed, \
                 or its disk was full. All that was written is shown."
            ));
        }
        if run.has_ended {
            self.marks.end_open_regions(run);
        }
        self.presence.finish(run);
        self.folder.finish(run);
    }

    fn end_segment(&mut self, run: &mut Run) -> Option<Segment> {
        let segment = self.segment.take()?;
        let mut series = segment.series.iter().flatten().copied();
        self.presence
            .end_segment(run, &mut self.folder, &mut series);
        Some(segment)
    }

    fn read_header(
        &mut self,
        run: &mut Run,
        header: Option<Header>,
        line: &Object<'_>,
    ) -> Option<()> {
        let header = header?;
        self.resolve_doubt(run, None);
        let shift = match self.end_segment(run) {
            Some(earlier) => self.cross_boundary(run, &earlier, header),
            None => {
                begin_run(run, header);
                0
            }
        };
        let mut segment = Segment::new(run, header, shift);
        segment.knows_holders = line.get("holders").is_true();
        if segment.knows_holders && run.window.since >= Some(segment.offset + header.first_tick) {
            // What older files lack lies before the window.
            run.accounts.lacks_holders = false;
        }
        let is_start = header.reason == Some(Reason::Start);
        if is_start {
            self.own_processes = OwnProcesses::default();
        }
        if is_start || run.parts.is_empty() {
            self.marks.end_open_regions(run);
            let command = line.get("command").name();
            let end = run.latest();
            if let Some(earlier) = run.parts.last_mut() {
                earlier.end = Some(end);
            }
            run.parts.push(RunPart {
                end: None,
                start: segment.offset + header.first_tick,
                is_whole: is_start,
                has_own_processes: command.is_some() || line.get("tree").is_true(),
                command,
                exit_status: None,
            });
        }
        run.cover(segment.offset + header.first_tick);
        self.presence.begin_segment(run.latest());
        run.hostname = line.get("hostname").name();

        run.has_ended = false;

        self.segment = Some(segment);
        Some(())
    }

    /// Returns the shift of the next segment.
    fn cross_boundary(&mut self, run: &mut Run, segment: &Segment, next: Header) -> Ticks {
        let Some(interruption) = segment.break_before(run, next) else {
            return segment.shift;
        };
        run.note(interruption.note(run));
        self.presence.close_series(run);
        self.events.forget_burst();
        interruption.overlap()
    }

    fn read_sample(&mut self, run: &mut Run, line: &[u8]) -> Option<()> {
        sample_line::parse(line, &mut self.sample.numbers)?;
        let [at, length, ..] = self.sample.numbers[..] else {
            return None;
        };
        let length = sample_ticks(length.min(at))?;
        let at = sample_ticks(at)? + self.segment.as_ref()?.offset;
        self.resolve_doubt(run, Some(at));

        let mut sample = std::mem::take(&mut self.sample);
        sample.at = at;
        sample.length = length;
        let outcome = match self.segment.as_ref()?.times.judge(at, length) {
            Verdict::Plausible => self.apply(run, &sample),
            Verdict::Damaged => None,
            Verdict::Doubtful => {
                self.doubtful = Some(sample);
                return Some(());
            }
        };
        self.sample = sample;
        outcome
    }

    /// `next` is the time that follows the doubtful sample, if any does.
    fn resolve_doubt(&mut self, run: &mut Run, next: Option<Ticks>) {
        let Some(sample) = self.doubtful.take() else {
            return;
        };
        let is_real = self
            .segment
            .as_ref()
            .is_some_and(|segment| segment.times.confirms(sample.at, next));
        if !is_real || self.apply(run, &sample).is_none() {
            self.damaged_lines += 1;
        }
    }

    fn apply(&mut self, run: &mut Run, sample: &Sample) -> Option<()> {
        let segment = self.segment.as_mut()?;
        let at = sample.at;
        segment.times.accept(at);
        run.cover(at);

        let pairs = &sample.numbers[2..];
        let mut is_whole = pairs.len().is_multiple_of(2);
        for &[number, value] in pairs.as_chunks().0 {
            let Some(handle) = segment.series_numbered(number) else {
                is_whole = false;
                continue;
            };
            // A process that has been folded or dropped can still have its series ended.
            let Some(series) = run.series_at(handle) else {
                continue;
            };
            match run.panels.as_slice()[series.panel].timing {
                Timing::Mean => run.push(handle.index(), at - sample.length, value),
                Timing::Level if value.is_nan() => run.close(handle.index(), at),
                Timing::Level => run.push(handle.index(), at, value),
            }
        }
        self.presence.after_sample(run, &mut self.folder);
        self.folder.tidy(run);
        if is_whole { Some(()) } else { None }
    }

    fn read_object(&mut self, run: &mut Run, kind: &[u8], line: &Object<'_>) -> Option<()> {
        let segment = self.segment.as_ref()?;
        match kind {
            b"series" => self.read_series(run, line),
            b"process" => self.read_process(run, line),
            b"exit" => self.read_exit(run, line),
            b"event" => self.events.read(run, line, segment.time(line.get("t"))?),
            b"cleared" => EventReader::read_cleared(run, line, segment.time(line.get("t"))?),
            b"mark" => self.marks.read(run, line, segment.shift),
            b"cost" => read_cost(&mut run.cost, line),
            b"end" => self.read_end(run, line),
            // A later release may add kinds of line without changing the version.
            _ => Some(()),
        }
    }

    fn read_end(&mut self, run: &mut Run, line: &Object<'_>) -> Option<()> {
        let at = self.segment.as_ref()?.time(line.get("t"))?;
        self.resolve_doubt(run, Some(at));
        let segment = self.segment.as_mut()?;
        segment.has_end_line = true;
        run.has_ended = !line.get("continued").is_true();
        run.parts.last_mut()?.exit_status = line.get("status").unsigned();
        segment.times.confirms(at, None).then(|| run.cover(at))
    }
}

fn begin_run(run: &mut Run, header: Header) {
    // With a window, the origin has been set already.
    if run.origin == Timestamp::default() {
        run.origin = header.origin;
    }
    if header.reason == Some(Reason::Rotation) && run.window.since.is_none() {
        let note = "The recording began before this; \
                    the files of that time are gone or were not given.";
        run.note(note.into());
    }
}

fn sample_ticks(count: f64) -> Option<Ticks> {
    let is_plausible = (0.0..LATEST_SAMPLE_TICKS).contains(&count);
    is_plausible.then_some(count as Ticks)
}

fn read_cost(cost: &mut Cost, line: &Object<'_>) -> Option<()> {
    cost.seconds += line.get("seconds").number()?;
    let cpu_seconds = line.get("cpu_seconds").number()?;
    *cost.cpu_seconds.get_or_insert(0.0) += cpu_seconds;
    for probe in line.get("probes").items().take(MOST_PROBES) {
        let total = cost.probe(&probe.get("name").name()?);
        total.hz = probe.get("hz").number()?;
        let samples = probe.get("samples").unsigned()?;
        let bytes = probe.get("bytes").unsigned()?;
        total.samples = total.samples.saturating_add(samples);
        total.bytes = total.bytes.saturating_add(bytes);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{page, summary::Summary};

    #[test]
    fn survives_mutation_all_the_way_to_the_page() {
        let sample = include_str!("../../../fixtures/recording-1.gpuwho");
        let mut short = String::new();
        for (number, line) in sample.lines().enumerate() {
            let is_common = line.starts_with('[') || line.contains("\"series\"");
            if number < 12 || !is_common || number % 97 == 0 {
                short += line;
                short += "\n";
            }
        }
        crate::fuzz::check(&[short.repeat(2), short], |bytes| {
            let mut reader = RecordingReader::default();
            let mut run = Run::new();
            for line in bytes.split(|&byte| byte == b'\n') {
                let _ = reader.feed(&mut run, line);
            }
            reader.finish(&mut run);
            page::data(&Summary::of(&run), Default::default())
        });
    }
}
