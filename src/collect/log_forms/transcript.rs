//! Picks the kernel's lines out of a text that may also hold prose, commands and other logs.

use crate::kernel::log_line::{self, Line, LogTime, RelativeStamp};
use crate::time::Timestamp;
use crate::units::SECONDS_PER_MINUTE;
use std::ops::RangeInclusive;

/// A line with one of these, and not the kernel's, introduces another listing. Such are the
/// headings of nvidia-bug-report.log, a shell's prompt and the fences of Markdown.
const HEADINGS: [&str; 5] = ["dmesg", "journalctl", "/var/log/", "________", "```"];

/// Mail programs break lines at one of these columns.
const WRAP_COLUMNS: RangeInclusive<usize> = 66..=80;

/// One line of the kernel's.
pub struct Entry {
    pub line: String,
    /// Where the kernel's own words begin.
    text_start: usize,
    pub time: LogTime,
    /// Syslog keeps this behind its date.
    pub since_boot: Option<f64>,
    /// It is a further line of the message before it.
    pub is_continuation: bool,
    /// It has no prefix, and could as well be prose.
    is_doubtful: bool,
}

impl Entry {
    pub fn text(&self) -> &str {
        &self.line[self.text_start..]
    }
}

/// The lines between two headings.
pub type Listing = Vec<Entry>;

/// What the last line was.
#[derive(Clone, Copy, PartialEq)]
enum Previous {
    Kernel { width: usize },
    Program,
    Other,
}

/// Remembers what the lines so far say about the next one.
pub struct Transcript {
    now: Timestamp,
    listings: Vec<Listing>,
    current: Listing,
    /// Some line of the current listing has a prefix that shows it to be the kernel's.
    has_prefixes: bool,
    previous: Previous,
    /// The time that `dmesg -H` or `--show-delta` has counted up to.
    running_time: LogTime,
    pub bytes: usize,
}

impl Transcript {
    pub fn new(now: Timestamp) -> Transcript {
        Transcript {
            now,
            listings: Vec::new(),
            current: Vec::new(),
            has_prefixes: false,
            previous: Previous::Other,
            running_time: LogTime::SinceBoot(0.0),
            bytes: 0,
        }
    }

    pub fn add_all(&mut self, lines: Vec<String>) {
        for line in lines {
            self.add(line.trim_end());
        }
    }

    pub fn add(&mut self, line: &str) {
        let previous = std::mem::replace(&mut self.previous, Previous::Other);
        let width = line.len();
        let is_indented = line.starts_with(' ');
        let line = self.with_absolute_time(line.trim_start());
        let Some(parsed) = log_line::parse(&line, self.now) else {
            self.previous = Previous::Program;
            return;
        };
        if parsed.text.is_empty() {
            return;
        }
        let is_doubtful = !parsed.has_kernel_prefix && !log_line::sounds_like_kernel(parsed.text);
        let is_bare = !parsed.has_kernel_prefix && parsed.time == LogTime::Unknown;
        let is_continuation = match previous {
            _ if is_doubtful && !self.is_bare_log(&line) && is_heading(&line) => {
                return self.end_listing();
            }
            Previous::Program if is_bare && is_indented => {
                self.previous = Previous::Program;
                return;
            }
            Previous::Kernel { .. } if is_bare && is_indented => true,
            Previous::Kernel { width: above } if is_bare && is_doubtful && wraps(above, &line) => {
                if let Some(entry) = self.current.last_mut() {
                    entry.line.extend([" ", &line]);
                }
                self.bytes += width;
                self.previous = Previous::Kernel { width };
                return;
            }
            _ => is_bare && continues_a_sentence(parsed.text),
        };
        if parsed.has_kernel_prefix && !self.has_prefixes {
            self.has_prefixes = true;
            self.current.retain(|entry| !entry.is_doubtful);
        }
        if parsed.has_kernel_prefix || is_continuation {
            self.previous = Previous::Kernel { width };
        } else if is_doubtful && self.has_prefixes {
            return;
        }
        let Line {
            time,
            since_boot,
            text,
            ..
        } = parsed;
        self.bytes += line.len() + size_of::<Entry>();
        self.current.push(Entry {
            text_start: line.len() - text.len(),
            time,
            since_boot,
            is_continuation,
            is_doubtful: is_doubtful && !is_continuation,
            line,
        });
    }

    pub fn finish(mut self) -> Vec<Listing> {
        self.end_listing();
        self.listings
    }

    /// Without prefixes, as from `dmesg -t`, a line of the kernel's may name a log as well. A
    /// heading is then told by its shape.
    fn is_bare_log(&self, line: &str) -> bool {
        !self.has_prefixes && !line.ends_with([':', '_', '`']) && !line.contains(['$', '#'])
    }

    /// Lines that could be prose count only in the company of one that is surely the kernel's.
    fn end_listing(&mut self) {
        let listing = std::mem::take(&mut self.current);
        if listing.iter().any(|entry| !entry.is_doubtful) {
            self.listings.push(listing);
        }
        self.has_prefixes = false;
    }

    /// Without this, faults that lie days apart would be taken for one.
    fn with_absolute_time(&mut self, line: &str) -> String {
        let Some((stamp, text)) = log_line::relative_stamp(line, self.now) else {
            return line.into();
        };
        // Some logs with stamps of this shape also name the facility or the host, and the kernel.
        let text = match text.split_once("kernel: ") {
            Some((start, message)) if start.matches(' ').count() <= 1 => message,
            _ => text,
        };
        self.running_time = match stamp {
            RelativeStamp::After(seconds) => self.running_time.plus(seconds),
            // The seconds are not given, so the next minute may have come at once.
            RelativeStamp::Minute(minute) => match self.running_time.seconds_until(minute) {
                Some(gap) if gap.abs() <= SECONDS_PER_MINUTE as f64 => self.running_time,
                _ => minute,
            },
        };
        match self.running_time {
            LogTime::Unix(unix_seconds) => {
                let time = Timestamp {
                    unix_seconds,
                    ..self.now
                };
                format!("{time} kernel: {text}")
            }
            LogTime::SinceBoot(seconds) | LogTime::OfDay(seconds) => {
                format!("[{seconds:.6}] {text}")
            }
            LogTime::Unknown => line.into(),
        }
    }
}

fn is_heading(line: &str) -> bool {
    HEADINGS.iter().any(|heading| line.contains(heading))
}

/// `journalctl -o cat` does not indent the further lines of NVIDIA's long messages.
fn continues_a_sentence(text: &str) -> bool {
    text.strip_prefix("NVRM: ")
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_lowercase() || c == '('))
}

/// Whether the first word of `line` was too long for the line above.
fn wraps(width_above: usize, line: &str) -> bool {
    let first_word = line.split(' ').next().unwrap_or_default();
    width_above <= *WRAP_COLUMNS.end() && width_above + first_word.len() >= *WRAP_COLUMNS.start()
}
