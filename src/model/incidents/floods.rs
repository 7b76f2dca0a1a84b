//! Notices when a driver repeats a line so often that it is a fault, although one such line is not.

use super::incident::Line;
use crate::kernel::fault::{Fault, Kind};
use crate::kernel::gpu_log::{self, Message, Unknown};
use crate::kernel::log_line::LogTime;
use crate::kernel::xid;

/// So many lines of one wording for one device, within so long a time, are a flood.
#[derive(Clone, Copy)]
struct Threshold {
    lines: usize,
    seconds: f64,
}

/// Healthy machines repeat a line with a word such as "failed" up to 15 times.
const OF_TROUBLE: Threshold = Threshold {
    lines: MIN_LINES,
    seconds: 600.0,
};
/// The kernel's usual rate limit lets 120 lines a minute through.
const OF_ANY_LINE: Threshold = Threshold {
    lines: 100,
    seconds: 60.0,
};
/// A killed program leaves a few dozen of these.
const OF_CLEAN_UPS: Threshold = Threshold {
    lines: 200,
    seconds: 120.0,
};
/// No flood is shorter.
pub const MIN_LINES: usize = 20;
/// How many wordings are counted at a time.
const MAX_RUNS: usize = 64;

/// The recent lines of one wording.
#[derive(Clone)]
struct Run {
    wording: u64,
    address: Option<String>,
    /// The lines are counted from here.
    first_line: usize,
    began: LogTime,
    count: usize,
    last_line: usize,
    /// The stretch before this one was a flood.
    was_flood: bool,
}

/// Counts the lines that may become a flood.
#[derive(Clone, Default)]
pub struct Floods {
    runs: Vec<Run>,
}

/// A hash of the letters that no number can hold, so that lines which differ in numbers are alike.
pub fn wording(text: &str) -> u64 {
    let letters = text
        .bytes()
        .filter(|byte| byte.is_ascii_alphabetic() && !byte.is_ascii_hexdigit());
    letters.fold(0, |hash: u64, letter| {
        hash.wrapping_mul(31).wrapping_add(letter.into())
    })
}

impl Floods {
    /// Counts the line, whose own words are `text`. In a flood it gives `message` the graver fault.
    pub fn judge(&mut self, message: &mut Message, text: &str, line: Line) {
        let address = &message.address;
        let fault = message.fault.as_ref();
        if let Some(number) = fault
            .and_then(|fault| fault.xid)
            .filter(|&xid| xid::is_clean_up(xid))
        {
            // The lines name different programs, and are one flood all the same.
            if self.count(number.into(), address, line, OF_CLEAN_UPS) {
                message.fault = Some(xid::flood_of_clean_ups(number));
            }
        } else if fault.is_some_and(|fault| fault.kind == Kind::LateHeartbeat) {
            if self.count(wording(text), address, line, OF_TROUBLE) {
                message.fault = Some(Fault::new(Kind::SilentGsp, ""));
            }
        } else if let (None, Some(unknown)) = (fault, message.unknown) {
            let threshold = match unknown {
                Unknown::Troubling => OF_TROUBLE,
                Unknown::Neutral => OF_ANY_LINE,
            };
            if self.count(wording(text), address, line, threshold) {
                message.fault = Some(gpu_log::unknown_error(text));
                message.is_of_flood = true;
            }
        }
    }

    /// Returns whether the line is part of a flood.
    fn count(
        &mut self,
        wording: u64,
        address: &Option<String>,
        line: Line,
        threshold: Threshold,
    ) -> bool {
        let is_its = |run: &Run| run.wording == wording && run.address == *address;
        let position = self.runs.iter().position(is_its).unwrap_or_else(|| {
            if self.runs.len() == MAX_RUNS {
                let stalest = (0..MAX_RUNS).min_by_key(|&position| self.runs[position].last_line);
                self.runs.swap_remove(stalest.unwrap_or_default());
            }
            self.runs.push(Run {
                wording,
                address: address.clone(),
                first_line: line.number,
                began: line.time,
                count: 0,
                last_line: line.number,
                was_flood: false,
            });
            self.runs.len() - 1
        });
        let run = &mut self.runs[position];
        // Without stamps, a flood is what fills a good part of the log.
        let stretches_passed = match run.began.seconds_until(line.time) {
            Some(seconds) => seconds.abs() / threshold.seconds,
            None => (line.number - run.first_line) as f64 / (4 * threshold.lines) as f64,
        };
        if stretches_passed > 1.0 {
            run.was_flood = run.count >= threshold.lines && stretches_passed < 2.0;
            run.first_line = line.number;
            run.began = line.time;
            run.count = 0;
        }
        run.count += 1;
        run.last_line = line.number;
        run.was_flood || run.count >= threshold.lines
    }
}
