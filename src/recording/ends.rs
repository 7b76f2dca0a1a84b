//! The time that a file covers, without reading it into a run.

use super::header::{Header, without_padding};
use super::{TICKS_A_SECOND, sample_line};
use crate::os::lines::Lines;

use std::fs::File;
use std::path::Path;

fn lines_of(path: &Path) -> Option<Lines> {
    // Opening a pipe would wait, and reading it would take its lines away.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    Some(Lines::new(Box::new(file)))
}

fn read_first_header(lines: &mut Lines) -> Option<Header> {
    loop {
        match lines.next().ok()?? {
            b"" => {}
            line => return Header::parse(line).ok()?,
        }
    }
}

pub fn first_header(path: &Path) -> Option<Header> {
    read_first_header(&mut lines_of(path)?)
}

/// In Unix seconds. The whole file is skimmed, since any later header may move the origin.
pub fn last_time(path: &Path) -> Option<f64> {
    let mut lines = lines_of(path)?;
    let header = read_first_header(&mut lines)?;
    let mut origin = header.origin.unix_seconds;
    let mut time = header.start_unix_seconds();
    while let Ok(Some(line)) = lines.next() {
        if let [b'[', numbers @ ..] = without_padding(line) {
            let at = sample_line::first_number(numbers);
            time = at.map_or(time, |at| time.max(origin + at / TICKS_A_SECOND));
        } else if may_be_header(line)
            && let Ok(Some(header)) = Header::parse(line)
        {
            // As in a run, a segment that would overlap the one before is shown later.
            let shift = (time - header.start_unix_seconds()).max(0.0);
            origin = header.origin.unix_seconds + shift;
            time = header.start_unix_seconds() + shift;
        }
    }
    Some(time)
}

/// The recorder writes the type first, so most lines can be passed over without being parsed.
fn may_be_header(line: &[u8]) -> bool {
    line.strip_prefix(b"{\"type\":\"")
        .is_none_or(|kind| kind.starts_with(b"header"))
}
