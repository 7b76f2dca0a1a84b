//! Which files make up a recording, in which order, and what time they cover.

use super::header::{Header, without_padding};
use super::reader::sample_line;
use super::selection::{Coverage, Window};
use super::{TICKS_A_SECOND, folder, ticks};
use crate::os::lines::Lines;
use std::fs::File;
use std::path::{Path, PathBuf};

/// The time in a file's name differs from the file's start by this much at most.
const NAME_ERROR_SECONDS: f64 = 2.0;

/// The files that can reach into the window, in order of time.
pub fn paths(path: &Path, window: Window<f64>) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let paths = folder::recordings(path)?;
    if paths.iter().all(|path| folder::time_of(path).is_some()) {
        Ok(select_by_name(paths, window))
    } else {
        Ok(sort_by_header(paths))
    }
}

/// `None` if no file begins with a header.
pub fn coverage(paths: &[PathBuf]) -> Option<Coverage> {
    let first = paths.iter().find_map(|path| first_header(path))?;
    Some(Coverage {
        origin: first.origin,
        start: first.start_unix_seconds(),
        end: paths.iter().rev().find_map(|path| last_time(path))?,
    })
}

/// Leaves out the files whose names show that they lie outside the window. One always remains.
fn select_by_name(mut paths: Vec<PathBuf>, window: Window<f64>) -> Vec<PathBuf> {
    let count_before = |time| paths.partition_point(|path| folder::time_of(path) < Some(time));
    let first = match window.since {
        // The last file that begins before the window reaches into it.
        Some(since) => count_before(since - NAME_ERROR_SECONDS).saturating_sub(1),
        None => 0,
    };
    if let Some(until) = window.until {
        let end = count_before(until + NAME_ERROR_SECONDS);
        paths.truncate(end.max(first + 1));
    }
    paths.split_off(first)
}

/// For files whose names do not say when they begin.
fn sort_by_header(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let start_of = |path: &Path| {
        let header = first_header(path)?;
        Some(ticks(header.origin.unix_seconds) + header.first_tick)
    };
    let mut dated = Vec::from_iter(paths.into_iter().map(|path| (start_of(&path), path)));
    dated.sort_by_key(|(start, _)| *start);
    dated.into_iter().map(|(_, path)| path).collect()
}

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
fn last_time(path: &Path) -> Option<f64> {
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
