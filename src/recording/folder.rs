//! A folder of recordings, each named after the time at which it begins.

use crate::os::files;
use crate::time::Timestamp;
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

const PREFIX: &str = "gpuwho-";
const SUFFIX: &str = ".gpuwho";
/// A recorder begins a new file after this time at the latest.
pub const LONGEST_FILE_SECONDS: f64 = 3600.0;
/// A recorder that was killed takes a moment to go, and a reader holds a lock for a moment.
const LOCK_TRIES: usize = 20;
const BETWEEN_LOCK_TRIES: Duration = Duration::from_millis(25);

/// The name of a file that begins at this time, such as `gpuwho-20261225T030405Z.gpuwho`.
/// It is in UTC, so that names sort by time even if the time zone changes.
pub fn name_at(unix_seconds: f64) -> String {
    let time = Timestamp {
        unix_seconds,
        offset_seconds: 0,
    }
    .to_string();
    let without_zone = &time[.."2026-12-25T03:04:05".len()];
    format!("{PREFIX}{}Z{SUFFIX}", without_zone.replace(['-', ':'], ""))
}

/// The time in a name that [`name_at`] made. Only such files are ever deleted.
pub fn time_of(path: &Path) -> Option<f64> {
    let name = path.file_name()?.to_str()?;
    let (date, time) = name.strip_prefix(PREFIX)?.split_once('T')?;
    let year = date.get(0..4)?;
    let month = date.get(4..6)?;
    let day = date.get(6..8)?;
    let hour = time.get(0..2)?;
    let minute = time.get(2..4)?;
    let second = time.get(4..6)?;
    let text = format!("{year}-{month}-{day}T{hour}:{minute}:{second}");
    let unix_seconds = Timestamp::parse(&text, |_| 0)?.unix_seconds;
    (name_at(unix_seconds) == name).then_some(unix_seconds)
}

/// Every `*.gpuwho` file in the folder, sorted by name.
pub fn recordings(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries =
        std::fs::read_dir(folder).map_err(|error| files::failure("list", folder, error))?;
    let mut paths = Vec::new();
    for entry in entries.flatten() {
        let path = entry.path();
        let name = path.as_os_str().as_encoded_bytes();
        if name.ends_with(SUFFIX.as_bytes()) && path.is_file() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// The files that `record -o DIR` wrote, oldest first.
pub fn own_recordings(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let mut paths = recordings(folder)?;
    paths.retain(|path| time_of(path).is_some());
    Ok(paths)
}

/// Keeps other recorders out of a folder, since each would delete the other's files.
pub struct FolderLock {
    _folder: Option<File>,
}

impl FolderLock {
    /// Fails only if another recorder is there. `own` is the file that the caller is writing.
    pub fn take(folder: &Path, own: Option<&Path>) -> Result<FolderLock, String> {
        let opened = File::open(folder).ok();
        // A network file system keeps a folder's lock to one machine, but not that of a file. The
        // first release locks only its file, too.
        let newest = own_recordings(folder).unwrap_or_default().pop();
        let newest = newest.filter(|path| Some(path.as_path()) != own && !path.is_symlink());
        let newest = newest.and_then(|path| File::options().append(true).open(path).ok());
        if !opened.iter().chain(&newest).all(can_lock) {
            return Err(format!(
                "another recorder is writing to {}; give each its own folder",
                crate::text::path(folder)
            ));
        }
        Ok(FolderLock { _folder: opened })
    }
}

/// A file system without locks must do without them.
fn can_lock(file: &File) -> bool {
    (0..LOCK_TRIES).any(|attempt| {
        if attempt > 0 {
            std::thread::sleep(BETWEEN_LOCK_TRIES);
        }
        flock(file, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_have_a_time() {
        assert_eq!(name_at(1_798_167_845.7), "gpuwho-20261225T030405Z.gpuwho");
        assert_eq!(
            time_of("d/gpuwho-20261225T030405Z.gpuwho".as_ref()),
            Some(1_798_167_845.0)
        );
        assert_eq!(
            time_of("gpuwho-20261225T030405Z-keep.gpuwho".as_ref()),
            None
        );
        crate::fuzz::check_text(&["gpuwho-20261225T030405Z.gpuwho"], |name| {
            time_of(name.as_ref())
        });
    }
}
