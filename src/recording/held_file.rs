//! The file that a recorder is writing, and what others may do to it meanwhile.

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use std::fs::{File, Metadata};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

/// This much of a header includes its time, which no other recording shares.
const BEGINNING_BYTES: usize = 256;
/// A reader that asks whether the file is live holds a lock of its own for a moment.
const LOCK_TRIES: usize = 20;
const BETWEEN_LOCK_TRIES: Duration = Duration::from_millis(1);

/// Why what was written is no longer all there.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Deleted,
    Moved,
    Replaced,
    Emptied,
    Shortened,
}

impl Loss {
    pub fn words(self) -> &'static str {
        match self {
            Loss::Deleted => "was deleted",
            Loss::Moved => "was moved away",
            Loss::Replaced => "was replaced",
            Loss::Emptied => "was emptied",
            Loss::Shortened => "was cut short",
        }
    }
}

/// It holds a shared lock, by which a reader can tell a live recording from a killed one.
pub struct HeldFile {
    file: File,
    /// As last seen, with what has been written since. Marks make the real size larger.
    size: u64,
    /// The first bytes that the recorder wrote, and where. A mark can come before them.
    beginning: Vec<u8>,
    beginning_offset: u64,
    wants_lock: bool,
}

impl HeldFile {
    /// `file` is new and empty.
    pub fn new(file: File) -> HeldFile {
        let mut held = HeldFile {
            file,
            size: 0,
            beginning: Vec::new(),
            beginning_offset: 0,
            wants_lock: true,
        };
        for _ in 0..LOCK_TRIES {
            held.try_lock();
            if !held.wants_lock {
                break;
            }
            std::thread::sleep(BETWEEN_LOCK_TRIES);
        }
        held
    }

    /// Any other error means that the file system has no locks, and the recording does without.
    fn try_lock(&mut self) {
        if self.wants_lock {
            let result = flock(&self.file, FlockOperation::NonBlockingLockShared);
            self.wants_lock = result == Err(Errno::WOULDBLOCK);
        }
    }

    pub fn handle(&self) -> Option<File> {
        self.file.try_clone().ok()
    }

    /// Writes with one system call, so that a mark from another process falls between lines.
    pub fn append(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.try_lock();
        self.file.write_all(bytes)?;
        if self.beginning.is_empty() {
            self.beginning = bytes[..bytes.len().min(BEGINNING_BYTES)].into();
            self.beginning_offset = self.size;
        }
        self.size += bytes.len() as u64;
        Ok(())
    }

    /// Takes back what a failed write has left.
    pub fn clear(&mut self) {
        if self.file.set_len(0).is_ok() {
            self.size = 0;
        }
    }

    /// What has happened to the file since the last call. It costs one system call if nothing has.
    pub fn find_loss(&mut self, path: &Path) -> Option<Loss> {
        let now = match self.file.metadata() {
            Ok(now) if now.nlink() > 0 => now,
            // NFS answers so once another machine has deleted the file.
            Err(error) if Errno::from_io_error(&error) != Some(Errno::STALE) => return None,
            _ if path.symlink_metadata().is_ok() => return Some(Loss::Replaced),
            _ => return Some(Loss::Deleted),
        };
        let expected = std::mem::replace(&mut self.size, now.len());
        if now.len() == expected {
            None
        } else if now.len() == 0 {
            self.beginning.clear();
            Some(Loss::Emptied)
        } else if !self.has_own_beginning() {
            // `cp` writes into the file that is there.
            Some(Loss::Replaced)
        } else {
            (now.len() < expected).then_some(Loss::Shortened)
        }
    }

    fn has_own_beginning(&self) -> bool {
        let mut buffer = [0; BEGINNING_BYTES];
        let found = &mut buffer[..self.beginning.len()];
        match self.file.read_at(found, self.beginning_offset) {
            Ok(length) => found[..length] == self.beginning[..length],
            Err(_) => true,
        }
    }

    /// Whether `path` is known to lead elsewhere by now, or nowhere.
    pub fn has_left(&self, path: &Path) -> bool {
        let identity = |file: Metadata| (file.dev(), file.ino());
        match (self.file.metadata(), path.symlink_metadata()) {
            (Ok(own), Ok(named)) => identity(own) != identity(named),
            (_, Err(error)) => error.kind() == std::io::ErrorKind::NotFound,
            (Err(_), _) => false,
        }
    }
}
