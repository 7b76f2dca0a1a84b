//! A value as the user typed it, and the ways to read it. Each error says what was expected.

use crate::snapshot::finding::Code;
use crate::snapshot::panel::Metric;
use crate::text::closest;
use crate::time::{Moment, TYPED_UNIX_SECONDS};
use crate::units::{Amount, Bytes, Pid, Quantity, parse_duration};
use crate::view::columns::ListColumn;
use std::ffi::OsString;
use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// A value, or why it cannot be read.
pub type Parsed<T> = Result<T, String>;

/// The text given to a flag.
pub struct Typed {
    raw: OsString,
}

impl Typed {
    pub fn new(raw: OsString) -> Typed {
        Typed { raw }
    }

    pub fn text(&self) -> String {
        self.raw.to_string_lossy().trim().into()
    }

    pub fn path(&self) -> Parsed<PathBuf> {
        if self.raw.is_empty() {
            Err("a path".into())
        } else {
            Ok(PathBuf::from(&self.raw))
        }
    }

    pub fn number<T: FromStr + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Parsed<T> {
        match self.text().parse() {
            Ok(number) if range.contains(&number) => Ok(number),
            _ => Err(format!(
                "a number from {} to {}",
                range.start(),
                range.end()
            )),
        }
    }

    pub fn shell_command(&self) -> Parsed<OsString> {
        Some(self.raw.clone())
            .filter(|command| !command.is_empty())
            .ok_or("a command for the shell".into())
    }

    pub fn seconds(&self, least: f64) -> Parsed<Duration> {
        match parse_duration(&self.text()) {
            Some(duration) if duration.as_secs_f64() >= least => Ok(duration),
            _ => Err(format!(
                "a time of at least {least} seconds, such as 5, 0.5 or 2m"
            )),
        }
    }

    /// As [`Typed::seconds`], for a value that may be left out.
    pub fn seconds_or(&self, default: Duration, least: f64) -> Parsed<Duration> {
        if self.raw.is_empty() {
            Ok(default)
        } else {
            self.seconds(least)
        }
    }

    pub fn amount(&self) -> Parsed<Amount> {
        // Whoever types a bare number below this, such as 20, does not mean bytes.
        const ONE_MIB: f64 = 1024.0 * 1024.0;
        let text = self.text();
        let lacks_unit = text
            .parse()
            .is_ok_and(|number: f64| number > 0.0 && number < ONE_MIB);
        match Amount::parse(&text) {
            Some(amount) if !lacks_unit => Ok(amount),
            _ => Err("a size such as 20G or 512 MiB, or a share such as 10%".into()),
        }
    }

    pub fn moment(&self) -> Parsed<Moment> {
        Moment::parse(&self.text())
            .ok_or("an age such as 2h, or a time such as 03:00 or 2026-12-25T03:00".into())
    }

    /// As [`Typed::moment`], but a bare number counts seconds from the start of the recording, as
    /// the page's time axis does.
    pub fn moment_in_run(&self) -> Parsed<Moment> {
        let text = self.text();
        if let Ok(seconds) = text.parse()
            && (0.0..TYPED_UNIX_SECONDS.start).contains(&seconds)
        {
            return Ok(Moment::Offset(seconds));
        }
        Moment::parse(&text)
            .ok_or("a time such as 03:00, 2026-12-25T03:00, 2h (ago) or +90s".into())
    }

    pub fn size(&self, least: Bytes) -> Parsed<Bytes> {
        Bytes::parse(&self.text())
            .filter(|&size| size >= least)
            .ok_or_else(|| format!("a size of at least {least}, such as 500M or 2 GiB"))
    }

    pub fn hertz(&self, range: RangeInclusive<f64>) -> Parsed<f64> {
        let text = self.text().to_ascii_lowercase();
        let without_unit = Typed::new(text.trim_end_matches("hz").into());
        without_unit.number(range)
    }

    pub fn pids(&self) -> Parsed<Vec<Pid>> {
        self.list(|pid| pid.number(1..=i32::MAX as Pid))
    }

    pub fn panel(&self) -> Parsed<String> {
        let text = self.text().to_ascii_lowercase();
        if let Some(metric) = Metric::named(&text.replace('_', "-")) {
            return Ok(metric.key().into());
        }
        // The panel of an imported counter goes by the counter's name.
        let is_counter_name = text.contains("__");
        if is_counter_name {
            return Ok(text);
        }
        let names = Vec::from_iter(
            Metric::ALL
                .iter()
                .filter(|metric| !metric.is_hidden())
                .map(|metric| metric.key()),
        );
        Err(format!("panels among {}", names.join(", ")))
    }

    pub fn celsius(&self) -> Parsed<f64> {
        const HOTTEST: f64 = 200.0;
        if let Some(Quantity { number, unit }) = Quantity::parse(&self.text())
            && matches!(unit.as_str(), "" | "c" | "°c")
            && number <= HOTTEST
        {
            return Ok(number);
        }
        Err("degrees Celsius, up to 200".into())
    }

    /// No name is looked up: a rescue image has no resolver.
    pub fn address(&self) -> Parsed<IpAddr> {
        let text = self.text();
        if text.eq_ignore_ascii_case("localhost") {
            return Ok(Ipv4Addr::LOCALHOST.into());
        }
        text.trim_matches(['[', ']'])
            .parse()
            .map_err(|_| "an IP address, such as 0.0.0.0 or ::1".into())
    }

    pub fn code(&self) -> Parsed<Code> {
        let text = self.text().to_ascii_lowercase().replace('_', "-");
        if let Some(code) = Code::named(&text) {
            return Ok(code);
        }
        let names = Code::ALL.iter().map(|code| code.name());
        let example = closest(&text, names).unwrap_or("low-memory");
        Err(format!("a finding's code, such as {example}"))
    }

    pub fn column(&self, table: &[ListColumn]) -> Parsed<ListColumn> {
        if let Some(&column) = table.iter().find(|column| column.is_named(&self.text())) {
            return Ok(column);
        }
        let names = Vec::from_iter(table.iter().map(|column| column.name()));
        Err(format!("columns among {}", names.join(", ")))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let text = self.text();
        for &(name, value) in choices {
            if name.eq_ignore_ascii_case(&text) {
                return Ok(value);
            }
        }
        let names = Vec::from_iter(choices.iter().map(|&(name, _)| name));
        Err(format!("one of {}", names.join(", ")))
    }

    /// Items separated by commas or blanks, each read by `read`.
    pub fn list<T>(&self, read: impl Fn(Typed) -> Parsed<T>) -> Parsed<Vec<T>> {
        let text = self.text();
        let items: Vec<_> = text
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|item| !item.is_empty())
            .collect();
        if items.is_empty() {
            return Err("at least one value".into());
        }
        items
            .into_iter()
            .map(|item| read(Typed::new(item.into())))
            .collect()
    }
}

pub fn columns_named(table: &[ListColumn], list: &str) -> Parsed<Vec<ListColumn>> {
    Typed::new(list.into()).list(|name| name.column(table))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_word_localhost_is_an_address() {
        let address = |text: &str| Typed::new(text.into()).address().ok();
        assert_eq!(address("LocalHost"), "127.0.0.1".parse().ok());
        assert_eq!(address("[::1]"), "::1".parse().ok());
        assert_eq!(address("localhost1"), None);
        assert_eq!(address("::ffff:localhost"), None);
    }
}
