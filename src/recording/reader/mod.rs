//! Turns the lines of a recording into [`Record`]s. A line that cannot be read costs only itself.

mod objects;
pub mod sample_line;
mod times;

use super::header::{Header, Reason, without_padding};
use super::legacy::Legacy;
use super::record::{Break, End, OnRecord, Record, Sample, SampleValue, Segment};
use super::{Ticks, ticks};
use crate::time::Timestamp;
use crate::wire::json_reader::Object;
use objects::Axis;
use times::{Times, Verdict};

/// About ten years. A sample with a later time is damaged.
const LATEST_SAMPLE_TICKS: f64 = 3e12;
/// Series are numbered in order, so a number further ahead than this is damage.
const MAX_NUMBERS_SKIPPED: usize = 4096;
/// Origins are rounded when they are written, so the next file can seem to begin this far off.
const ROUNDING_ERROR: Ticks = 1;
/// A smaller overlap of two segments is not blamed on the clock.
const HARMLESS_OVERLAP_SECONDS: f64 = 0.01;

/// Reads the files of one run, in order. Its private methods return `None` for a damaged line.
#[derive(Default)]
pub struct Reader {
    /// The clock time of the run's tick 0. The first header sets it, unless it was given.
    origin: Option<Timestamp>,
    /// The latest time so far.
    latest: Ticks,
    segment: Option<OpenSegment>,
    legacy: Legacy,
    /// Lines that were skipped since the last [`Reader::end_file`].
    pub damaged_lines: usize,
    /// A sample whose time may be damaged. It waits for the next line that has a time.
    doubtful: Option<ParsedSample>,
    /// Buffers that each sample uses again.
    numbers: Vec<f64>,
    values: Vec<SampleValue>,
}

/// The lines from the latest header on.
struct OpenSegment {
    axis: Axis,
    /// By the number of the series.
    is_declared: Vec<bool>,
    times: Times,
    has_end_line: bool,
}

struct ParsedSample {
    sample: Sample,
    /// None of its values had to be left out.
    is_whole: bool,
}

impl Reader {
    /// A reader whose times count from `origin`.
    pub fn counting_from(origin: Timestamp) -> Reader {
        Reader {
            origin: Some(origin),
            ..Reader::default()
        }
    }

    /// Reads one line. Fails only if it is the header of a newer format.
    pub fn feed(&mut self, line: &[u8], on_record: OnRecord<'_>) -> Result<(), String> {
        let line = without_padding(line);
        let outcome = match line.first() {
            None => return Ok(()),
            Some(b'[') => self.read_sample(line, on_record),
            Some(_) => match Object::parse(line) {
                Some(object) if object.get("type").is("header") => {
                    Header::parse(line)?.map(|header| self.read_header(header, &object, on_record))
                }
                Some(object) => self.read_object(&object, on_record),
                None => None,
            },
        };
        if outcome.is_none() {
            self.damaged_lines += 1;
        }
        Ok(())
    }

    /// Call this after a file's last line. Returns how many of its lines were skipped.
    pub fn end_file(&mut self, on_record: OnRecord<'_>) -> usize {
        self.resolve_doubt(None, on_record);
        std::mem::take(&mut self.damaged_lines)
    }

    fn read_header(&mut self, header: Header, line: &Object<'_>, on_record: OnRecord<'_>) {
        self.resolve_doubt(None, on_record);
        let run_origin = *self.origin.get_or_insert(header.origin);
        let distance = ticks(header.origin.unix_seconds - run_origin.unix_seconds);
        let earlier = self.segment.take();
        let break_before = earlier.as_ref().and_then(|earlier| {
            earlier.break_before(header, distance + header.first_tick - self.latest)
        });
        let shift = match (&break_before, &earlier) {
            (Some(gap), _) => (-gap.length).max(0),
            (None, Some(earlier)) => earlier.axis.shift,
            (None, None) => 0,
        };
        let axis = Axis {
            run_origin,
            offset: distance + shift,
            shift,
        };
        let start = axis.offset + header.first_tick;
        self.latest = if earlier.is_some() {
            self.latest.max(start)
        } else {
            start
        };
        self.segment = Some(OpenSegment {
            axis,
            is_declared: Vec::new(),
            times: Times::beginning_at(start),
            has_end_line: false,
        });
        let segment = Segment {
            run_origin,
            recorder_origin: axis.offset,
            start,
            reason: header.reason,
            break_before,
            hostname: line.get("hostname").name(),
            command: line.get("command").name(),
            has_own_processes: line.get("tree").is_true(),
            has_holders: line.get("holders").is_true(),
            has_peaks: line.get("peaks").is_true(),
        };
        self.legacy.complete(Record::Segment(segment), on_record);
    }

    fn read_object(&mut self, line: &Object<'_>, on_record: OnRecord<'_>) -> Option<()> {
        let segment = self.segment.as_mut()?;
        let axis = segment.axis;
        let record = match line.get("type").raw_string()? {
            b"series" => {
                let series = objects::series(line, axis)?;
                segment.declare(series.number)?;
                Record::Series(series)
            }
            b"process" => Record::Process(objects::process(line, axis)?),
            b"exit" => objects::exit(line, axis)?,
            b"peak" => objects::peak(line, axis)?,
            b"event" => Record::Event {
                event: objects::event(line, axis)?,
                burst: objects::burst(line),
            },
            b"cleared" => Record::Cleared(objects::event(line, axis)?),
            b"mark" => objects::mark(line, axis)?,
            b"cost" => Record::Cost(objects::cost(line)?),
            b"end" => return self.read_end(line, axis.time(line.get("t"))?, on_record),
            // A later release may add kinds of line without changing the version.
            _ => return Some(()),
        };
        self.legacy.complete(record, on_record);
        Some(())
    }

    fn read_end(&mut self, line: &Object<'_>, at: Ticks, on_record: OnRecord<'_>) -> Option<()> {
        self.resolve_doubt(Some(at), on_record);
        let segment = self.segment.as_mut()?;
        segment.has_end_line = true;
        let at = segment.times.confirms(at, None).then_some(at);
        on_record(Record::End(End {
            at,
            is_continued: line.get("continued").is_true(),
            exit_status: line.get("status").unsigned(),
            peak_rss: line.get("peak_rss").unsigned().map(|bytes| bytes as f64),
        }));
        self.latest = self.latest.max(at?);
        Some(())
    }

    fn read_sample(&mut self, line: &[u8], on_record: OnRecord<'_>) -> Option<()> {
        let parsed = self.parse_sample(line)?;
        let Sample { at, length, .. } = parsed.sample;
        self.resolve_doubt(Some(at), on_record);
        match self.segment.as_ref()?.times.judge(at, length) {
            Verdict::Plausible => self.accept(parsed, on_record),
            Verdict::Damaged => None,
            Verdict::Doubtful => {
                self.doubtful = Some(parsed);
                Some(())
            }
        }
    }

    fn parse_sample(&mut self, line: &[u8]) -> Option<ParsedSample> {
        let segment = self.segment.as_ref()?;
        sample_line::parse(line, &mut self.numbers)?;
        let [at, length, ref pairs @ ..] = self.numbers[..] else {
            return None;
        };
        let mut sample = Sample {
            at: sample_ticks(at)? + segment.axis.offset,
            length: sample_ticks(length.min(at))?,
            values: std::mem::take(&mut self.values),
        };
        sample.values.clear();
        for &[number, value] in pairs.as_chunks().0 {
            let series = number as usize;
            if number >= 0.0 && segment.is_declared.get(series) == Some(&true) {
                sample.values.push(SampleValue { series, value });
            }
        }
        let is_whole = sample.values.len() * 2 == pairs.len();
        Some(ParsedSample { sample, is_whole })
    }

    /// `next` is the time that follows the doubtful sample, if any does.
    fn resolve_doubt(&mut self, next: Option<Ticks>, on_record: OnRecord<'_>) {
        let Some(parsed) = self.doubtful.take() else {
            return;
        };
        let is_real = self
            .segment
            .as_ref()
            .is_some_and(|segment| segment.times.confirms(parsed.sample.at, next));
        if !is_real || self.accept(parsed, on_record).is_none() {
            self.damaged_lines += 1;
        }
    }

    fn accept(&mut self, mut parsed: ParsedSample, on_record: OnRecord<'_>) -> Option<()> {
        self.segment.as_mut()?.times.accept(parsed.sample.at);
        self.latest = self.latest.max(parsed.sample.at);
        self.legacy
            .complete(Record::Sample(&mut parsed.sample), on_record);
        self.values = parsed.sample.values;
        parsed.is_whole.then_some(())
    }
}

impl OpenSegment {
    fn declare(&mut self, number: usize) -> Option<()> {
        if number > self.is_declared.len() + MAX_NUMBERS_SKIPPED {
            return None;
        }
        if self.is_declared.len() <= number {
            self.is_declared.resize(number + 1, false);
        }
        self.is_declared[number] = true;
        Some(())
    }

    /// The break between this segment and the next, which begins `length` after its last time.
    fn break_before(&self, next: Header, length: Ticks) -> Option<Break> {
        let is_seamless = (length + self.axis.shift).abs() <= ROUNDING_ERROR;
        let cause = match next.reason {
            Some(Reason::Rotation) if is_seamless => return None,
            _ if length < -ticks(HARMLESS_OVERLAP_SECONDS) => {
                "the clock was set back, or two recordings overlap; \
                 what follows is shown that much later"
            }
            Some(Reason::Pause) => "the recorder or the machine stood still",
            Some(Reason::Clock) => "the clock was set",
            Some(Reason::WriteFailure) => "the file could not be written",
            _ if !self.has_end_line => "the recorder was killed, or the machine went down",
            _ => "nothing was recorded",
        };
        Some(Break { length, cause })
    }
}

fn sample_ticks(count: f64) -> Option<Ticks> {
    let is_plausible = (0.0..LATEST_SAMPLE_TICKS).contains(&count);
    is_plausible.then_some(count as Ticks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::builder::RunBuilder;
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
            let mut reader = Reader::default();
            let mut builder = RunBuilder::default();
            for line in bytes.split(|&byte| byte == b'\n') {
                let _ = reader.feed(line, &mut |record| builder.add(record));
            }
            reader.end_file(&mut |record| builder.add(record));
            builder.finish();
            page::data(&Summary::of(&builder.run), Default::default())
        });
    }
}
