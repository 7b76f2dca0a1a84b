//! The line that begins a recording, and each later segment of it.

use super::{FORMAT, TICKS_A_SECOND, Ticks, VERSION, seconds, ticks};
use crate::time::Timestamp;
use crate::units::SECONDS_PER_DAY;
use crate::wire::json_reader::Value;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const LARGEST_UTC_OFFSET_SECONDS: f64 = SECONDS_PER_DAY as f64;

/// Why the writer began a segment.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Start,
    Rotation,
    Pause,
    Clock,
    WriteFailure,
}

impl Reason {
    const ALL: [Reason; 5] = [
        Reason::Start,
        Reason::Rotation,
        Reason::Pause,
        Reason::Clock,
        Reason::WriteFailure,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Reason::Start => "start",
            Reason::Rotation => "rotation",
            Reason::Pause => "pause",
            Reason::Clock => "clock",
            Reason::WriteFailure => "write-failure",
        }
    }

    fn parse(value: Value<'_>) -> Option<Reason> {
        Reason::ALL
            .into_iter()
            .find(|reason| value.is(reason.name()))
    }
}

/// What places a segment in time.
#[derive(Clone, Copy)]
pub struct Header {
    /// The time of tick 0.
    pub origin: Timestamp,
    pub first_tick: Ticks,
    /// `None` for a reason that this release does not know.
    pub reason: Option<Reason>,
}

impl Header {
    /// Returns `Ok(None)` for any other line. The error is meant to follow the file's name.
    pub fn parse(line: &[u8]) -> Result<Option<Header>, String> {
        let Some(line) = Value::parse(without_padding(line)) else {
            return Ok(None);
        };
        if !line.get("format").is(FORMAT) {
            return Ok(None);
        }
        if let Some(version) = line.get("version").unsigned()
            && version > VERSION
        {
            return Err(format!(
                "is in format version {version}, and this gpuwho reads up to {VERSION}; \
                 use a newer gpuwho"
            ));
        }
        Ok(Header::from_fields(line))
    }

    fn from_fields(line: Value<'_>) -> Option<Header> {
        let utc_offset = line.get("utc_offset").number().unwrap_or(0.0);
        let utc_offset = utc_offset.clamp(-LARGEST_UTC_OFFSET_SECONDS, LARGEST_UTC_OFFSET_SECONDS);
        Some(Header {
            origin: Timestamp {
                unix_seconds: line.get("origin").number()?,
                offset_seconds: utc_offset as i32,
            },
            first_tick: parse_ticks(line.get("t"))?,
            reason: Reason::parse(line.get("reason")),
        })
    }

    pub fn start_unix_seconds(&self) -> f64 {
        self.origin.unix_seconds + seconds(self.first_tick)
    }
}

/// The number goes by way of [`ticks`], which bounds the result.
pub fn parse_ticks(value: Value<'_>) -> Option<Ticks> {
    value.number().map(|count| ticks(count / TICKS_A_SECOND))
}

/// Strips what may stand before a line: a byte order mark from an editor, or NULs from a crash.
pub fn without_padding(line: &[u8]) -> &[u8] {
    if let [b'[' | b'{', ..] = line {
        return line;
    }
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let padding = line
        .iter()
        .take_while(|byte| matches!(byte, 0 | b' ' | b'\t'))
        .count();
    &line[padding..]
}
