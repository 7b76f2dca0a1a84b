//! The prefix of a kernel log line, as `/dev/kmsg`, dmesg, journalctl and syslog write it.
//! Documentation/ABI/testing/dev-kmsg, dmesg(1) and journalctl(1).

use super::gpu_log::is_from_gpu_driver;
pub use super::log_stamp::LogTime;
use super::log_stamp::{
    PLAUSIBLE_UNIX_SECONDS, PLAUSIBLE_UPTIME_SECONDS, bracketed_stamps, leading_stamp,
    seconds_within, syslog_time,
};
use crate::time::Timestamp;
use std::ops::Range;

/// How the first line of a boot begins.
pub const BOOT_BANNER: &str = "Linux version ";

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A priority is eight times the facility plus the level, and the kernel's facility is 0.
const KERNEL_PRIORITIES: Range<u64> = 0..8;

/// The levels by their numbers, as `dmesg -x` and `dmesg -J` name them.
pub const LEVELS: [&str; 8] = [
    "emerg", "alert", "crit", "err", "warn", "notice", "info", "debug",
];
pub const ERROR_LEVEL: u8 = 3;
pub const DEBUG_LEVEL: u8 = 7;
/// How the messages of GPU drivers begin.
const MESSAGE_STARTS: [&str; 13] = [
    "nvgpu: ",
    "[nvidia-vgpu-vfio]",
    "NVRM: ",
    "nvidia-modeset: ",
    "nvidia-nvswitch",
    "amdgpu 0000:",
    "amdgpu: ",
    "radeon 0000:",
    "i915 0000:",
    "xe 0000:",
    "nouveau 0000:",
    "pcieport 0000:",
    "[drm",
];

/// A line that no program has signed.
pub struct Line<'a> {
    pub time: LogTime,
    /// The kernel's own stamp, which may stand behind a date.
    pub since_boot: Option<f64>,
    /// The end of the line, from where the prefix stops.
    pub text: &'a str,
    /// The prefix is one that only a kernel's message gets.
    pub has_kernel_prefix: bool,
    /// From 0, an emergency, to 7. Most forms of log leave it out.
    pub level: Option<u8>,
    /// The machine that logged it, where the form says so.
    pub host: Option<&'a str>,
}

/// A stamp of `dmesg -H` or `--show-delta`, which makes sense only with the lines before it.
pub enum RelativeStamp {
    Minute(LogTime),
    /// Seconds after the line before.
    After(f64),
}

/// A line of `/dev/kmsg`: `priority,sequence,microseconds,flags;text`. Where a journal's record was
/// brought into this form, `,host=NAME` follows the flags.
struct KmsgRecord<'a> {
    host: Option<&'a str>,
    priority: u64,
    microseconds: u64,
    text: &'a str,
}

/// `None` if something other than the kernel wrote the line. `now` gives the zone, and the year
/// that syslog leaves out.
pub fn parse(line: &str, now: Timestamp) -> Option<Line<'_>> {
    let line = line.trim_start_matches([BYTE_ORDER_MARK, ' ', '\t']);
    let mut parsed = if let Some(record) = kmsg_record(line) {
        if !KERNEL_PRIORITIES.contains(&record.priority) {
            return None;
        }
        let seconds = record.microseconds as f64 / 1e6;
        // The journal's records are brought into this form too, and keep their dates.
        let is_date = PLAUSIBLE_UNIX_SECONDS.contains(&seconds);
        Line {
            time: if is_date {
                LogTime::Unix(seconds)
            } else {
                LogTime::SinceBoot(seconds)
            },
            since_boot: None,
            text: record.text,
            has_kernel_prefix: true,
            level: Some(record.priority as u8),
            host: record.host,
        }
    } else {
        let (level, rest) = split_level(line)?;
        // In JSON, the checks below cannot tell the kernel from a program.
        if rest.starts_with("{\"") {
            return None;
        }
        let mut parsed = without_log_prefix(rest, now)?;
        parsed.has_kernel_prefix |= rest.len() < line.len();
        parsed.level = level;
        // Syslog keeps the kernel's own stamp behind its date.
        if let Some(inner) = bracketed_stamps(parsed.text, now) {
            parsed.text = inner.text;
            if let LogTime::SinceBoot(seconds) = inner.time {
                parsed.since_boot = Some(seconds);
            }
            if parsed.time == LogTime::Unknown {
                parsed.time = inner.time;
            }
        }
        parsed
    };
    if let LogTime::SinceBoot(seconds) = parsed.time {
        parsed.since_boot.get_or_insert(seconds);
    }
    Some(parsed)
}

/// Whether a text without any prefix is the kernel's by its wording.
pub fn sounds_like_kernel(text: &str) -> bool {
    const OTHER_STARTS: [&str; 5] = [BOOT_BANNER, "BUG: ", "Oops: ", "RIP: 0010:", "ACPI: "];
    let mut starts = MESSAGE_STARTS.iter().chain(&OTHER_STARTS);
    starts.any(|start| text.starts_with(start))
        || names_a_device(text)
        // A bug report quotes this line of `/proc/driver/nvidia/version`.
        || is_from_gpu_driver(text) && text.contains(": ") && !text.starts_with("NVRM version")
}

/// Whether it starts as `dev_printk` does, like `ast 0000:02:00.0: ` or `usb 1-1: `.
fn names_a_device(text: &str) -> bool {
    let Some((driver, rest)) = text.split_once(' ') else {
        return false;
    };
    let device = rest.split(' ').next().unwrap_or_default();
    driver.starts_with(|c: char| c.is_ascii_lowercase())
        && !driver.ends_with(':')
        && device.ends_with(':')
        && device.contains(|c: char| c.is_ascii_digit())
        && device.contains(['.', '-'])
        && !device.contains('[')
}

/// Reads `[Feb28 12:00]`, `[  +0.000012]` or `[<    0.000012>]`, and returns what follows too.
pub fn relative_stamp(line: &str, now: Timestamp) -> Option<(RelativeStamp, &str)> {
    let (stamp, text) = split_level(line)?.1.strip_prefix('[')?.split_once(']')?;
    let stamp = stamp.trim();
    // An old call trace has addresses in such brackets, but those have no point.
    let relative = if let Some(delta) = stamp.strip_prefix(['+', '<'])
        && delta.contains('.')
    {
        let delta = delta.trim_end_matches('>').trim();
        RelativeStamp::After(seconds_within(delta, PLAUSIBLE_UPTIME_SECONDS)?)
    } else {
        let (date, clock) = stamp.rsplit_once(' ')?;
        let (month, day) = date.split_at(date.find(|c: char| c.is_ascii_digit())?);
        RelativeStamp::Minute(syslog_time(month.trim(), day, clock, now)?)
    };
    Some((relative, text.trim_start()))
}

fn kmsg_record(line: &str) -> Option<KmsgRecord<'_>> {
    let (header, text) = line.split_once(';')?;
    let mut fields = header.split(',');
    let mut next_number = || fields.next()?.parse::<u64>().ok();
    let priority = next_number()?;
    let _sequence = next_number()?;
    let microseconds = next_number()?;
    Some(KmsgRecord {
        host: fields.find_map(|field| field.strip_prefix("host=")),
        priority,
        microseconds,
        text,
    })
}

/// Takes off the time, the host name and the tag. `None` if the tag is that of a program, which
/// may well be quoting the kernel.
fn without_log_prefix(line: &str, now: Timestamp) -> Option<Line<'_>> {
    let bracketed = bracketed_stamps(line, now);
    let stamped = bracketed.or_else(|| leading_stamp(line, now));
    let time = stamped.map_or(LogTime::Unknown, |stamped| stamped.time);
    let rest = stamped.map_or(line, |stamped| stamped.text);
    // Only `dmesg --time-format iso` puts a comma before the fraction of a second.
    let is_iso_of_dmesg = line.as_bytes().get(19) == Some(&b',') && line.as_bytes()[10] == b'T';
    let is_of_dmesg = time != LogTime::Unknown && (bracketed.is_some() || is_iso_of_dmesg);
    let is_of_syslog = stamped.is_some() && bracketed.is_none() && !is_iso_of_dmesg;
    // Xorg stamps its log as dmesg does, and then marks each line like `(II)`.
    let mut has_kernel_prefix = is_of_dmesg && !rest.starts_with('(');

    let words = Vec::from_iter(rest.splitn(4, ' '));
    let host = match words[..] {
        [host, "kernel:", ..] | [host, _, "kernel:", ..] if stamped.is_some() => Some(host),
        _ => None,
    };
    let text = match words[..] {
        // In dmesg, `usb usb1:` looks like a host and a tag too. So outside syslog, only a tag with
        // a PID in brackets counts as a program.
        [host, tag, ..] if is_program_tag(host, tag) && (is_of_syslog || tag.contains('[')) => {
            return None;
        }
        // This is `journalctl --no-hostname`.
        [tag, ..] if is_of_syslog && tag.contains('[') && is_program_tag("", tag) => return None,
        // Before the tag may stand a host name, and in busybox's log the level too.
        ["kernel:", ..] | [_, "kernel:", ..] | [_, _, "kernel:", ..] => {
            has_kernel_prefix = true;
            let (_, message) = rest.split_once("kernel:")?;
            message.trim_start()
        }
        _ if is_of_dmesg => rest,
        _ => after_unknown_prefix(rest),
    };
    Some(Line {
        time,
        since_boot: None,
        text,
        has_kernel_prefix,
        level: None,
        host,
    })
}

/// Skips to where a GPU driver's message starts. Otherwise a fault would be missed just because a
/// log collector put a prefix of its own before it.
fn after_unknown_prefix(line: &str) -> &str {
    if let Some((_, message)) = line.split_once(" kernel: ")
        && !sounds_like_kernel(line)
    {
        return message;
    }
    let starts_word = |&position: &usize| position == 0 || line[..position].ends_with([' ', '\t']);
    let earliest = MESSAGE_STARTS
        .iter()
        .filter_map(|start| line.find(start))
        .filter(starts_word)
        .min();
    match earliest {
        Some(position) if !is_from_gpu_driver(line) && !names_a_device(line) => &line[position..],
        _ => line,
    }
}

/// Whether two words look like `box agent:` or `box agent[7]:`.
fn is_program_tag(host: &str, tag: &str) -> bool {
    let is_name = |word: &str| {
        word.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let Some(tag) = tag.strip_suffix(':') else {
        return false;
    };
    let program = tag.split('[').next().unwrap_or(tag);
    // With a PID, the name may be any path or unit, such as `user@1000.service/app.service`.
    let has_pid = tag.ends_with(']')
        && tag
            .trim_end_matches(']')
            .ends_with(|c: char| c.is_ascii_digit());
    let is_plain_name = is_name(program) && program.starts_with(|c: char| c.is_ascii_alphabetic());
    is_name(host)
        && program != "kernel"
        && (is_plain_name || has_pid && !program.is_empty() && !tag.contains(':'))
}

/// `dmesg -r` puts the level first as `<3>`, and `dmesg -x` as `kern  :err   :`. `None` if the
/// facility is not the kernel's.
fn split_level(line: &str) -> Option<(Option<u8>, &str)> {
    const OTHER_FACILITIES: [&str; 3] = ["user  :", "daemon:", "syslog:"];
    if let Some((priority, text)) = line.strip_prefix('<').and_then(|rest| rest.split_once('>'))
        && let Ok(priority) = priority.parse()
    {
        KERNEL_PRIORITIES
            .contains(&priority)
            .then_some((Some(priority as u8), text))
    } else if OTHER_FACILITIES
        .iter()
        .any(|facility| line.starts_with(facility))
    {
        None
    } else if line.starts_with("kern ") {
        let (_facility, rest) = line.split_once(':')?;
        let (name, text) = rest.split_once(':')?;
        let level = LEVELS.iter().position(|&level| level == name.trim());
        Some((level.map(|level| level as u8), text.trim_start()))
    } else {
        Some((None, line))
    }
}

#[cfg(test)]
mod tests {
    use super::LogTime::*;
    use super::*;

    fn time_and_text(line: &str, now: Timestamp) -> Option<(LogTime, &str)> {
        parse(line, now).map(|line| (line.time, line.text))
    }

    #[test]
    fn the_level_and_the_host_are_read_where_the_form_has_them() {
        for (line, level, host) in [
            ("3,1,5,-;x", Some(3), None),
            ("4,0,5,-,host=node1;x", Some(4), Some("node1")),
            ("<2>[1.0] x", Some(2), None),
            ("kern  :err   : [1.0] x", Some(3), None),
            ("Feb 28 12:00:00 node1 kernel: x", None, Some("node1")),
            ("Feb 28 12:00:00 kernel: x", None, None),
        ] {
            let parsed = parse(line, NOW).unwrap();
            assert_eq!((parsed.level, parsed.host), (level, host), "{line}");
        }
    }

    /// 2026-03-01T00:00:00Z.
    const NOW: Timestamp = Timestamp {
        unix_seconds: 1772323200.0,
        offset_seconds: 0,
    };
    const NOON: LogTime = Unix(1772280000.0);
    const LINES: [(&str, LogTime); 25] = [
        ("3,77,1500000,-;[drm] x", SinceBoot(1.5)),
        ("[    1.500000] [drm] x", SinceBoot(1.5)),
        ("<3>[    1.500000] [drm] x", SinceBoot(1.5)),
        ("kern  :err   : [    1.500000] [drm] x", SinceBoot(1.5)),
        ("[    1.500000] box kernel: [drm] x", SinceBoot(1.5)),
        ("[Sat Feb 28 12:00:00 2026] [drm] x", NOON),
        (
            "\u{feff}Feb 28 12:00:00 box kernel: [    1.5] [drm] x",
            NOON,
        ),
        ("2026-02-28T13:00:00,000000+01:00 [drm] x", NOON),
        ("2026-02-28T12:00:00+0000 box kernel: [drm] x", NOON),
        ("Sat 2026-02-28 12:00:00 UTC box kernel: [drm] x", NOON),
        ("1772280000.000000 box kernel: [drm] x", NOON),
        ("Dec  1 00:00:00 box kernel: [drm] x", Unix(1764547200.0)),
        ("maj 08 00:01:00 box kernel: [drm] x", OfDay(60.0)),
        ("[drm] x", Unknown),
        ("[Feb28 12:00] [drm] x", Unknown),
        ("[  +0.000012] [drm] x", Unknown),
        ("[<    0.000012>] [drm] x", Unknown),
        ("[    1.500000 <    0.000012>] [drm] x", SinceBoot(1.5)),
        ("[Sat Feb 28 12:00:00 2026 <    0.000012>] [drm] x", NOON),
        (
            "kern  :err   : 2026-02-28T12:00:00,000000+00:00 [drm] x",
            NOON,
        ),
        ("[    1.500000][  T123] [drm] x", SinceBoot(1.5)),
        (
            "Feb 28 12:00:00 box kernel: [    1.5] [ T1234] [drm] x",
            NOON,
        ),
        (
            "Feb 28 12:00:00 box kern.err kernel: [    1.5] [drm] x",
            NOON,
        ),
        (
            "[    1.500000 <    0.000012 >] box kernel: [drm] x",
            SinceBoot(1.5),
        ),
        ("28/02 12h00 | node-7 | [drm] x", Unknown),
    ];

    #[test]
    fn every_format_gives_the_same_text() {
        for (line, time) in LINES {
            assert_eq!(time_and_text(line, NOW), Some((time, "[drm] x")), "{line}");
        }
    }

    #[test]
    fn what_programs_say_is_not_the_kernels_word() {
        for line in [
            "12,77,1500000,-;NVRM: Xid",
            "Feb 28 12:00:00 box agent[7]: saw NVRM: Xid",
            r#"{"MESSAGE":"NVRM: Xid"}"#,
        ] {
            assert_eq!(time_and_text(line, NOW), None);
        }
        for text in [
            "amdgpu 0000:03:00.0: x",
            "usb usb1: x",
            "[drm:r600_ring_test [radeon]] x",
        ] {
            assert_eq!(
                time_and_text(&format!("[ 1.0] {text}"), NOW),
                Some((SinceBoot(1.0), text))
            );
        }
    }

    #[test]
    fn survives_mutation() {
        let lines = LINES.map(|(line, _)| line);
        crate::fuzz::check_text(&lines, |line| time_and_text(line, NOW).is_some());
    }
}
