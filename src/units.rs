//! Sizes and spans of time: how they add up, how people type them and how they are shown.

use std::fmt;
use std::time::Duration;

/// A process id.
pub type Pid = u32;
/// A user id.
pub type Uid = u32;

pub const NANOSECONDS_PER_SECOND: f64 = 1e9;
pub const SECONDS_PER_MINUTE: u64 = 60;
pub const SECONDS_PER_HOUR: u64 = 60 * SECONDS_PER_MINUTE;
pub const SECONDS_PER_DAY: u64 = 24 * SECONDS_PER_HOUR;

/// PIDs are reused, so it takes the start time too to name a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId {
    pub pid: Pid,
    /// In the kernel's clock ticks since boot.
    pub born: u64,
}

/// A size. Arithmetic saturates, because drivers do report values near 2^64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const ZERO: Bytes = Bytes(0);

    pub const fn kib(count: u64) -> Bytes {
        Bytes(count.saturating_mul(1 << 10))
    }

    pub const fn mib(count: u64) -> Bytes {
        Bytes(count.saturating_mul(1 << 20))
    }

    pub const fn gib(count: u64) -> Bytes {
        Bytes(count.saturating_mul(1 << 30))
    }

    /// This size as a fraction of `whole`, or 0 if `whole` is zero.
    pub fn share_of(self, whole: Bytes) -> f64 {
        if whole.0 == 0 {
            0.0
        } else {
            self.0 as f64 / whole.0 as f64
        }
    }

    /// Reads `20G`, `20g`, `20 GiB`, `1.5GB` or plain bytes. Every prefix is binary, because that
    /// is how GPU memory is sold.
    pub fn parse(typed: &str) -> Option<Bytes> {
        let Quantity { number, unit } = Quantity::parse(typed)?;
        let bytes_per_unit: u64 = match unit.as_str() {
            "" | "b" | "i" => 1,
            "k" | "kb" | "ki" | "kib" => 1 << 10,
            "m" | "mb" | "mi" | "mib" => 1 << 20,
            "g" | "gb" | "gi" | "gib" => 1 << 30,
            "t" | "tb" | "ti" | "tib" => 1 << 40,
            _ => return None,
        };
        let bytes = number * bytes_per_unit as f64;
        (bytes < u64::MAX as f64).then_some(Bytes(bytes as u64))
    }
}

impl std::ops::Add for Bytes {
    type Output = Bytes;
    fn add(self, other: Bytes) -> Bytes {
        Bytes(self.0.saturating_add(other.0))
    }
}

impl std::ops::AddAssign for Bytes {
    fn add_assign(&mut self, other: Bytes) {
        *self = *self + other;
    }
}

impl std::ops::Sub for Bytes {
    type Output = Bytes;
    fn sub(self, other: Bytes) -> Bytes {
        Bytes(self.0.saturating_sub(other.0))
    }
}

impl std::iter::Sum for Bytes {
    fn sum<I: Iterator<Item = Bytes>>(sizes: I) -> Bytes {
        sizes.fold(Bytes::ZERO, |a, b| a + b)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kib = self.0 as f64 / 1024.0;
        let mib = kib / 1024.0;
        let gib = mib / 1024.0;
        // Each limit is the value from which rounding would print 1024, or 100.0.
        match self.0 {
            0 => write!(f, "0 MiB"),
            1..1024 => write!(f, "{} B", self.0),
            _ if kib < 1023.5 => write!(f, "{kib:.0} KiB"),
            _ if mib < 1023.5 => write!(f, "{mib:.0} MiB"),
            _ if gib < 99.95 => write!(f, "{gib:.1} GiB"),
            _ if gib < 1023.5 => write!(f, "{gib:.0} GiB"),
            _ => write!(f, "{:.1} TiB", gib / 1024.0),
        }
    }
}

/// A size, or a share of whatever the whole is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Size(Bytes),
    Percent(f64),
}

impl Amount {
    pub fn parse(typed: &str) -> Option<Amount> {
        let Quantity { number, unit } = Quantity::parse(typed)?;
        if unit == "%" && number <= 100.0 {
            Some(Amount::Percent(number))
        } else {
            Bytes::parse(typed).map(Amount::Size)
        }
    }

    pub fn of(self, whole: Option<Bytes>) -> Option<Bytes> {
        match self {
            Amount::Size(size) => Some(size),
            Amount::Percent(percent) => {
                whole.map(|whole| Bytes((whole.0 as f64 * percent / 100.0) as u64))
            }
        }
    }

    /// False if `size` is unknown, or if this is a share and `whole` is unknown.
    pub fn is_met_by(self, size: Option<Bytes>, whole: Option<Bytes>) -> bool {
        size.zip(self.of(whole))
            .is_some_and(|(size, least)| size >= least)
    }
}

/// The sum of the sizes that are known, or `None` if none is.
pub fn sum_known(sizes: impl IntoIterator<Item = Option<Bytes>>) -> Option<Bytes> {
    sizes.into_iter().flatten().reduce(|a, b| a + b)
}

/// A number and the unit that was typed after it.
pub struct Quantity {
    /// Finite, and not negative.
    pub number: f64,
    /// All that follows the number, in lower case. It may be empty.
    pub unit: String,
}

impl Quantity {
    pub fn parse(typed: &str) -> Option<Quantity> {
        let typed = typed.trim();
        let unit_start = typed
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(typed.len());
        let (digits, unit) = typed.split_at(unit_start);
        let number: f64 = digits.parse().ok()?;
        if !number.is_finite() {
            return None;
        }
        Some(Quantity {
            number,
            unit: unit.trim().to_ascii_lowercase(),
        })
    }
}

/// Reads `5`, `0.5s`, `500ms`, `10 min`, `2h`, `1d` or `1h30m`; a bare number is seconds.
pub fn parse_duration(typed: &str) -> Option<Duration> {
    const TEN_YEARS: f64 = (10 * 365 * SECONDS_PER_DAY) as f64;
    let mut rest = typed.trim().to_string();
    let mut seconds = 0.0;
    loop {
        let Quantity { number, unit: tail } = Quantity::parse(&rest)?;
        let next_number = tail.find(|c: char| c.is_ascii_digit());
        let (unit, after) = tail.split_at(next_number.unwrap_or(tail.len()));
        let is_bare_number = tail.is_empty() && seconds == 0.0;
        if is_bare_number {
            seconds += number;
        } else {
            seconds += number * seconds_per_unit(unit.trim())?;
        }
        if after.is_empty() {
            return (seconds <= TEN_YEARS).then(|| Duration::from_secs_f64(seconds));
        }
        rest = after.to_string();
    }
}

fn seconds_per_unit(unit: &str) -> Option<f64> {
    Some(match unit {
        "ms" => 0.001,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => SECONDS_PER_MINUTE as f64,
        "h" | "hr" | "hour" | "hours" => SECONDS_PER_HOUR as f64,
        "d" | "day" | "days" => SECONDS_PER_DAY as f64,
        "w" | "week" | "weeks" => 7.0 * SECONDS_PER_DAY as f64,
        _ => return None,
    })
}

/// `0.25 s`, `12.5 s`, `3m05s`, `2h07m`.
pub fn span(seconds: f64) -> String {
    // Each limit is the value from which rounding would print 10 seconds, a minute or an hour.
    match seconds {
        ..9.995 => format!("{seconds:.2} s"),
        ..59.95 => format!("{seconds:.1} s"),
        ..3599.5 => {
            let rounded = seconds.round() as u64;
            let minutes = rounded / SECONDS_PER_MINUTE;
            format!("{minutes}m{:02}s", rounded % SECONDS_PER_MINUTE)
        }
        _ => short_age(seconds.round()),
    }
}

/// As [`span`], for a time that is said in a sentence: `5 s`, `0.5 s`.
pub fn rough_span(seconds: f64) -> String {
    match seconds {
        ..0.95 => format!("{seconds:.1} s"),
        ..59.5 => format!("{seconds:.0} s"),
        _ => span(seconds),
    }
}

/// `45s`, `12m`, `3h05m`, `7d02h`: coarser as it grows, so that a live view rarely changes it.
pub fn short_age(seconds: f64) -> String {
    let seconds = seconds as u64;
    let days = seconds / SECONDS_PER_DAY;
    let hours = seconds % SECONDS_PER_DAY / SECONDS_PER_HOUR;
    let minutes = seconds % SECONDS_PER_HOUR / SECONDS_PER_MINUTE;
    if days > 0 {
        format!("{days}d{hours:02}h")
    } else if hours > 0 {
        format!("{hours}h{minutes:02}m")
    } else if minutes > 0 {
        format!("{minutes}m")
    } else {
        format!("{seconds}s")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for typed in [
            "20G",
            "20g",
            "20 GiB",
            " 20gb ",
            "20Gi",
            "20480M",
            "21474836480",
            "20.0G\r",
        ] {
            assert_eq!(Bytes::parse(typed), Some(Bytes::gib(20)), "{typed}");
        }
        for typed in [
            "",
            "G",
            "-1G",
            "20X",
            "1,5G",
            "1e3",
            "20ib",
            &"9".repeat(400),
        ] {
            assert_eq!(Bytes::parse(typed), None, "{typed}");
        }
    }

    #[test]
    fn a_size_never_rounds_up_to_1024_of_its_unit() {
        assert_eq!(Bytes((1 << 30) - 1).to_string(), "1.0 GiB");
        assert_eq!(Bytes((1 << 20) - 1).to_string(), "1 MiB");
    }

    #[test]
    fn durations_are_read_as_people_type_them() {
        for typed in ["5400", "90m", "90 MIN", "1.5h", "1h30m", "1h 30min"] {
            assert_eq!(
                parse_duration(typed),
                Some(Duration::from_secs(5400)),
                "{typed}"
            );
        }
        for typed in ["", "nan", "inf", "-1", "1h30", "1 2", "1,5"] {
            assert_eq!(parse_duration(typed), None, "{typed}");
        }
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check_text(&["20.5 GiB", "1h 30min"], |text| {
            (Bytes::parse(text), parse_duration(text))
        });
    }
}
