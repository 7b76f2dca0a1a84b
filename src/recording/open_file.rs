//! A file of a recording while it is read, and how to tell later that it is no longer what was
//! read.

use crate::os::lines::Lines;
use rustix::fs::{FlockOperation, flock};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// This much of the start of a file, and of the end of what was read, is compared later.
const SAMPLE_BYTES: usize = 512;
/// A recorder writes each second.
const LONGEST_SILENCE: Duration = Duration::from_secs(4);
/// One that still holds its lock may have been asked to sample seldom, or be held up.
const LONGEST_SILENCE_WITH_LOCK: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    /// Unlike the time of modification, `cp -p` cannot set this one back.
    changed_ns: i64,
}

impl Stamp {
    fn of(file: &Metadata) -> Stamp {
        Stamp {
            inode: file.ino(),
            size: file.len(),
            changed_ns: file
                .ctime()
                .wrapping_mul(1_000_000_000)
                .wrapping_add(file.ctime_nsec()),
        }
    }

    fn at(path: &Path) -> Option<Stamp> {
        path.metadata().ok().as_ref().map(Stamp::of)
    }
}

/// A file that has been read to its end, or given up.
pub struct ReadFile {
    pub path: PathBuf,
    stamp: Option<Stamp>,
}

impl ReadFile {
    pub fn unopened(path: &Path) -> ReadFile {
        ReadFile {
            path: path.into(),
            stamp: Stamp::at(path),
        }
    }

    pub fn has_changed(&self) -> bool {
        Stamp::at(&self.path) != self.stamp
    }
}

/// The file that is being read.
pub struct OpenFile {
    pub path: PathBuf,
    pub lines: Lines,
    pub has_header: bool,
    /// It is not a recording, or cannot be read any further.
    pub is_given_up: bool,
    file: File,
    is_pipe: bool,
    /// From before the last read, so that whatever is written during it counts as a change.
    stamp: Stamp,
    /// The start of the file, and the end of what has been read.
    content_sample: Vec<u8>,
}

impl OpenFile {
    pub fn open(path: &Path) -> io::Result<OpenFile> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok(OpenFile {
            path: path.into(),
            lines: Lines::new(Box::new(file.try_clone()?)),
            has_header: false,
            is_given_up: false,
            file,
            is_pipe: !metadata.is_file(),
            stamp: Stamp::of(&metadata),
            content_sample: Vec::new(),
        })
    }

    pub fn before_reading(&mut self) {
        if let Ok(metadata) = self.file.metadata() {
            self.stamp = Stamp::of(&metadata);
        }
    }

    pub fn after_reading(&mut self) {
        self.content_sample = self.sample_content();
    }

    fn sample_content(&self) -> Vec<u8> {
        let length = SAMPLE_BYTES.min(self.lines.bytes_read as usize);
        let mut sample = vec![0; 2 * length];
        let (start, end) = sample.split_at_mut(length);
        let _ = self.file.read_exact_at(start, 0);
        let _ = self
            .file
            .read_exact_at(end, self.lines.bytes_read - length as u64);
        sample
    }

    /// Whether anything has happened to it but growth.
    pub fn is_replaced(&self) -> bool {
        let Some(now) = Stamp::at(&self.path) else {
            return true;
        };
        if self.is_pipe || now == self.stamp {
            return false;
        }
        now.inode != self.stamp.inode
            || self.is_given_up
            || now.size <= self.stamp.size
            || self.sample_content() != self.content_sample
    }

    /// Marks change the file too, but are no sign of its recorder. `only_marks_for` is the time
    /// from the last sample to the last of them.
    pub fn is_being_written(&self, only_marks_for: Duration) -> bool {
        let modified = self.file.metadata().and_then(|file| file.modified());
        // A time in the future says nothing, since it comes from another machine's clock.
        let silence = modified.ok().and_then(|time| time.elapsed().ok());
        self.is_pipe
            || silence
                .map(|silence| silence + only_marks_for)
                .is_some_and(|silence| {
                    silence < LONGEST_SILENCE
                        || (silence < LONGEST_SILENCE_WITH_LOCK && self.is_locked())
                })
    }

    fn is_locked(&self) -> bool {
        let attempt = flock(&self.file, FlockOperation::NonBlockingLockExclusive);
        let _ = flock(&self.file, FlockOperation::Unlock);
        attempt == Err(rustix::io::Errno::WOULDBLOCK)
    }

    pub fn close(self) -> ReadFile {
        ReadFile {
            path: self.path,
            stamp: Some(self.stamp),
        }
    }
}
