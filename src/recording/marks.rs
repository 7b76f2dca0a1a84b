//! Adds a mark to a recording that another process is writing.

use super::folder;
use super::header::Header;
use crate::os::{clock, files};
use crate::text;
use crate::wire::json_writer::{With, Writer, compact};
use rustix::fs::OFlags;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// How much is read at each end of the file.
const END_BYTES: usize = 4096;

/// Whether a mark is an instant, or begins or ends a region.
#[derive(Clone, Copy, PartialEq)]
pub enum MarkKind {
    Event,
    Begin,
    End,
}

impl MarkKind {
    pub fn name(self) -> &'static str {
        match self {
            MarkKind::Event => "event",
            MarkKind::Begin => "begin",
            MarkKind::End => "end",
        }
    }
}

/// Whether the recorder is still writing.
#[derive(PartialEq)]
pub enum RecordingState {
    Running,
    Ended,
}

/// In a folder, the mark goes to the newest file.
pub fn append(target: &Path, kind: MarkKind, name: &str) -> Result<RecordingState, String> {
    let path = file_to_mark(target)?;
    let failure = |error| files::failure("add a mark to", &path, error);
    // The user chose the folder, but someone else may have chosen what is in it.
    let is_in_folder = path != target;
    let mut flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    flags.set(OFlags::NOFOLLOW, is_in_folder);
    let mut file = File::options()
        .read(true)
        .append(true)
        .custom_flags(flags.bits() as i32)
        .open(&path)
        .map_err(failure)?;
    let metadata = file.metadata().map_err(failure)?;
    if !metadata.is_file() {
        return Err(format!("{} is not a gpuwho recording", text::path(&path)));
    }
    let mut buffer = [0; END_BYTES];

    let length = file.read_at(&mut buffer, 0).map_err(failure)?;
    // A file that a running recorder has only just made in its folder is still empty. One that
    // has a second name is a hard link to something else.
    let is_just_made = length == 0 && is_in_folder && metadata.nlink() == 1;
    if !is_just_made {
        check_header(&path, &buffer[..length])?;
    }

    let size = file.metadata().map_err(failure)?.len();
    let tail_offset = size.saturating_sub(END_BYTES as u64);
    let length = file.read_at(&mut buffer, tail_offset).map_err(failure)?;
    let tail = &buffer[..length];

    let mut line = mark_line(kind, name);
    // If the last line is torn, the mark must not become a part of it.
    if !tail.ends_with(b"\n") {
        line.insert(0, '\n');
    }
    files::survive_size_limit();
    file.write_all(line.as_bytes()).map_err(failure)?;

    // Only the last end line has this key, and in a name the quotes would be escaped.
    if text::bytes::contains(tail, b",\"status\":") {
        Ok(RecordingState::Ended)
    } else {
        Ok(RecordingState::Running)
    }
}

fn file_to_mark(target: &Path) -> Result<PathBuf, String> {
    if !target.is_dir() {
        return Ok(target.into());
    }
    let mut recordings = folder::own_recordings(target)?.into_iter();
    let newest = recordings.rfind(|path| !path.is_symlink());
    newest.ok_or_else(|| format!("{} holds no recording", text::path(target)))
}

fn check_header(path: &Path, head: &[u8]) -> Result<(), String> {
    let name = text::path(path);
    let first_line = text::bytes::lines(head).next().unwrap_or_default();
    match Header::parse(first_line) {
        Ok(Some(_)) => Ok(()),
        Ok(None) => Err(format!("{name} is not a gpuwho recording")),
        Err(problem) => Err(format!("{name} {problem}")),
    }
}

fn mark_line(kind: MarkKind, name: &str) -> String {
    let time = clock::unix_seconds();
    let mark = With(|out: &mut Writer| {
        out.object(&[
            ("type", &"mark"),
            ("time", &time),
            ("kind", &kind.name()),
            ("name", &name),
        ])
    });
    compact(&mark) + "\n"
}
