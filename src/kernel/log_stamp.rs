//! The time stamps of a kernel log. dmesg(1) and journalctl(1).

use crate::time::{Date, Timestamp, seconds_of_day};
use crate::units::SECONDS_PER_DAY;
use std::ops::Range;

pub const PLAUSIBLE_UPTIME_SECONDS: Range<f64> = 0.0..1e10;
/// From 2001 to 2286.
pub const PLAUSIBLE_UNIX_SECONDS: Range<f64> = 1e9..1e10;

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];

/// When a line was logged, as far as its stamp says.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LogTime {
    #[default]
    Unknown,
    SinceBoot(f64),
    Unix(f64),
    /// Seconds since midnight, where the date is in a language that is not known here.
    OfDay(f64),
}

impl LogTime {
    pub fn plus(self, seconds: f64) -> LogTime {
        match self {
            LogTime::Unknown => LogTime::Unknown,
            LogTime::SinceBoot(start) => LogTime::SinceBoot(start + seconds),
            LogTime::Unix(start) => LogTime::Unix(start + seconds),
            LogTime::OfDay(start) => LogTime::OfDay(start + seconds),
        }
    }

    /// `None` where the two cannot be compared.
    pub fn seconds_until(self, later: LogTime) -> Option<f64> {
        use LogTime::*;
        match (self, later) {
            (SinceBoot(start), SinceBoot(end))
            | (Unix(start), Unix(end))
            | (OfDay(start), OfDay(end)) => Some(end - start),
            _ => None,
        }
    }
}

/// A time stamp, and the text that follows it.
#[derive(Clone, Copy)]
pub struct Stamped<'a> {
    pub time: LogTime,
    pub text: &'a str,
}

/// Takes off every stamp in brackets, and reads the time from the first. There can be several:
/// dmesg adds deltas, and some kernels add the caller, as in `[T123]`.
pub fn bracketed_stamps(line: &str, now: Timestamp) -> Option<Stamped<'_>> {
    let mut time = None;
    let mut text = line;
    while let Some((stamp, rest)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        && stamp.contains(|c: char| c.is_ascii_digit())
        && !stamp.starts_with("drm")
    {
        if time.is_none() {
            time = Some(time_in_brackets(stamp, now).unwrap_or(LogTime::Unknown));
        }
        text = rest.trim_start();
    }
    Some(Stamped { time: time?, text })
}

/// Reads `1.500000` or `Sat Feb 28 12:00:00 2026`. A delta such as `<0.000012>` may follow either.
fn time_in_brackets(stamp: &str, now: Timestamp) -> Option<LogTime> {
    let without_delta = stamp.split('<').next()?;
    let words = Vec::from_iter(without_delta.split_whitespace());
    match words[..] {
        [seconds] if !seconds.starts_with('+') => {
            seconds_within(seconds, PLAUSIBLE_UPTIME_SECONDS).map(LogTime::SinceBoot)
        }
        [_weekday, month, day, clock, year] => {
            let year: u16 = year.parse().ok()?;
            calendar_time(year.into(), month, day, clock, now)
        }
        _ => None,
    }
}

pub fn seconds_within(text: &str, range: Range<f64>) -> Option<f64> {
    text.parse().ok().filter(|seconds| range.contains(seconds))
}

/// Takes off a time that stands at the start of the line without brackets.
pub fn leading_stamp(line: &str, now: Timestamp) -> Option<Stamped<'_>> {
    let (first, rest) = split_word(line)?;
    let unix_time = || seconds_within(first, PLAUSIBLE_UNIX_SECONDS).map(LogTime::Unix);
    if let Some(time) = iso_time(first, now).or_else(unix_time) {
        // The first word may be only the date, with the time of day in the second.
        if let Some((clock, text)) = split_word(rest)
            && let Some(time) = iso_time(&format!("{first} {clock}"), now)
        {
            return Some(Stamped { time, text });
        }
        return Some(Stamped { time, text: rest });
    }
    let (day, rest) = split_word(rest)?;
    let (clock, rest) = split_word(rest)?;
    // `journalctl -o short-full` puts a weekday before the date, and the zone's name after it.
    if let Some(time) = iso_time(&format!("{day} {clock}"), now) {
        let (_zone, text) = split_word(rest)?;
        return Some(Stamped { time, text });
    }
    let time = syslog_time(first, day, clock, now)?;
    Some(Stamped { time, text: rest })
}

/// The first word, and what follows it.
fn split_word(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_once(' ')?;
    Some((word, rest.trim_start()))
}

fn iso_time(text: &str, now: Timestamp) -> Option<LogTime> {
    let time = Timestamp::parse(text, |_| now.offset_seconds)?;
    Some(LogTime::Unix(time.unix_seconds))
}

/// Syslog prints no year. A date that would lie more than a day ahead is taken to be last year's.
pub fn syslog_time(month: &str, day: &str, clock: &str, now: Timestamp) -> Option<LogTime> {
    let this_year = now.local_date().year;
    let tomorrow = now.unix_seconds + SECONDS_PER_DAY as f64;
    match calendar_time(this_year, month, day, clock, now)? {
        LogTime::Unix(seconds) if seconds > tomorrow => {
            calendar_time(this_year - 1, month, day, clock, now)
        }
        time => Some(time),
    }
}

fn calendar_time(
    year: i64,
    month: &str,
    day: &str,
    clock: &str,
    now: Timestamp,
) -> Option<LogTime> {
    let day: u8 = day.parse().ok()?;
    let seconds = seconds_of_day(clock)?;
    let month_index = MONTHS
        .iter()
        .position(|name| month.eq_ignore_ascii_case(name));
    let Some(month_index) = month_index else {
        return Some(LogTime::OfDay(seconds));
    };
    let date = Date {
        year,
        month: month_index as i64 + 1,
        day: day.into(),
    };
    let local_seconds = date.unix_seconds() + seconds;
    Some(LogTime::Unix(local_seconds - f64::from(now.offset_seconds)))
}
