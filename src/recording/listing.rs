//! Which files make up a recording, in which order, and what time they cover.

use super::window::{Coverage, Window};
use super::{ends, folder, ticks};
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
    let first = paths.iter().find_map(|path| ends::first_header(path))?;
    Some(Coverage {
        origin: first.origin,
        start: first.start_unix_seconds(),
        end: paths.iter().rev().find_map(|path| ends::last_time(path))?,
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
        let header = ends::first_header(path)?;
        Some(ticks(header.origin.unix_seconds) + header.first_tick)
    };
    let mut dated = Vec::from_iter(paths.into_iter().map(|path| (start_of(&path), path)));
    dated.sort_by_key(|(start, _)| *start);
    dated.into_iter().map(|(_, path)| path).collect()
}
