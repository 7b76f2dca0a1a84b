//! Where a recording goes: one file, or a folder in which new files push out the oldest.

use super::folder::{self, FolderLock, LONGEST_FILE_SECONDS};
use super::held_file::{HeldFile, Loss};
use crate::os::clock;
use crate::os::files::{self, Draft, IfExists};
use crate::units::Bytes;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// `--max-size` is divided among this many files, so deleting the oldest loses only a small part.
const FILES_IN_MAX_SIZE: u64 = 8;
/// Names count whole seconds, so two files cannot begin in the same second.
const SHORTEST_FILE_SECONDS: f64 = 1.0;
/// How often to make sure that the current file is still in its folder.
const LOOK_EVERY_SECONDS: f64 = 1.0;
const OWNER_ONLY: u32 = 0o700;

/// The file or folder that a recorder writes to.
pub struct Store {
    /// `None` once the file may no longer be written.
    file: Option<HeldFile>,
    /// Set while an older file that is to be replaced still has the name.
    draft: Option<Draft>,
    /// What happened to the file, until writing has resumed.
    loss: Option<Loss>,
    path: PathBuf,
    folder: Option<PathBuf>,
    lock: Option<FolderLock>,
    max_size: Option<Bytes>,
    /// To the current file.
    bytes_written: u64,
    /// In seconds since boot.
    opened_at: f64,
    looked_at: f64,
    has_begun: bool,
}

/// Why a write failed.
pub struct WriteError {
    pub message: String,
    /// Someone has taken the file or its content away. The disk itself is in order.
    pub is_loss: bool,
}

/// Where writing goes on after a failure.
#[derive(PartialEq)]
pub enum Resumption {
    /// After a line that may be torn.
    SameFile,
    NextFile,
    /// In an empty file, which stands in for one that was lost.
    Afresh,
}

/// Whether `record -o path` writes a folder.
pub fn is_folder(path: &Path, max_size: Option<Bytes>) -> bool {
    if path.exists() {
        return path.is_dir();
    }
    max_size.is_some() || path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// A name that sorts after all others, even if the clock has been set back. Marks go to the last
/// name, and the first is deleted. Readers take the time from a file's header instead.
fn next_path(folder: &Path) -> Result<PathBuf, String> {
    let existing = folder::own_recordings(folder)?;
    let newest = existing.last().and_then(|path| folder::time_of(path));
    let earliest = newest.unwrap_or(0.0) + SHORTEST_FILE_SECONDS;
    let name = folder::name_at(clock::unix_seconds().max(earliest));
    Ok(folder.join(name))
}

fn create_folder(folder: &Path) -> Result<(), String> {
    DirBuilder::new()
        .recursive(true)
        .mode(OWNER_ONLY)
        .create(folder)
        .map_err(|error| files::failure("create", folder, error))
}

impl Store {
    pub fn create(
        target: &Path,
        max_size: Option<Bytes>,
        if_exists: IfExists,
    ) -> Result<Store, String> {
        let folder = is_folder(target, max_size).then(|| target.to_path_buf());
        let mut lock = None;
        let path = if folder.is_some() {
            create_folder(target)?;
            lock = Some(FolderLock::take(target, None)?);
            next_path(target)?
        } else if max_size.is_some() {
            let name = crate::text::path(target);
            return Err(format!("--max-size needs a folder, and {name} is a file"));
        } else {
            target.to_path_buf()
        };
        let mut draft = None;
        let file = if folder.is_none() && if_exists == IfExists::Replace {
            let (new_draft, file) = Draft::create(&path, if_exists)?;
            draft = Some(new_draft);
            file
        } else {
            files::create_private(&path)?
        };
        let now = clock::seconds_since_boot();
        let store = Store {
            file: Some(HeldFile::new(file)),
            draft,
            loss: None,
            path,
            folder,
            lock,
            max_size,
            bytes_written: 0,
            opened_at: now,
            looked_at: now,
            has_begun: false,
        };
        store.prune();
        Ok(store)
    }

    /// Call this once the header is written. Only now does an older file make way.
    pub fn publish(&mut self) -> Result<(), String> {
        self.draft.take().map_or(Ok(()), Draft::publish)
    }

    /// Whether an older file may be lost by [`Store::publish`].
    pub fn is_replacing(&self) -> bool {
        self.draft.is_some()
    }

    /// Whether any write has succeeded.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Ends the recording. A file that could not even take its header is removed.
    pub fn finish(&mut self) {
        let is_own = |file: &HeldFile| !file.has_left(&self.path);
        if !self.has_begun && self.draft.is_none() && self.file.as_ref().is_some_and(is_own) {
            let _ = std::fs::remove_file(&self.path);
        }
        self.close();
        self.lock = None;
    }

    /// Lets go of the file and its lock.
    fn close(&mut self) {
        self.file = None;
    }

    pub fn is_folder(&self) -> bool {
        self.folder.is_some()
    }

    pub fn write(&mut self, text: &str) -> Result<(), WriteError> {
        self.look_for_loss();
        let Some(file) = self.file.as_mut().filter(|_| self.loss.is_none()) else {
            return Err(WriteError {
                message: self.describe_loss(),
                is_loss: true,
            });
        };
        self.bytes_written += text.len() as u64;
        let result = file.append(text.as_bytes());
        self.has_begun |= result.is_ok();
        if !self.has_begun {
            // A reader would not know a file that begins with half a header.
            file.clear();
            self.bytes_written = 0;
        }
        result.map_err(|error| WriteError {
            message: files::failure("write", &self.path, error),
            is_loss: false,
        })
    }

    fn look_for_loss(&mut self) {
        let Some(file) = &mut self.file else { return };
        let mut loss = file.find_loss(&self.path);
        // A single file loses nothing by a new name, but a folder is read by the names in it.
        let now = clock::seconds_since_boot();
        if self.folder.is_some() && loss.is_none() && now - self.looked_at >= LOOK_EVERY_SECONDS {
            self.looked_at = now;
            loss = file.has_left(&self.path).then_some(Loss::Moved);
        }
        if matches!(loss, Some(Loss::Deleted | Loss::Moved | Loss::Replaced)) {
            self.close();
        }
        self.loss = loss.or(self.loss);
    }

    fn describe_loss(&self) -> String {
        let what = self.loss.map_or("is closed", Loss::words);
        let name = crate::text::path(&self.path);
        format!("{name} {what} during the recording")
    }

    /// Gets ready to write again after a failure. Another's file is never touched.
    pub fn resume(&mut self) -> Result<Resumption, String> {
        self.look_for_loss();
        let Some(loss) = self.loss else {
            // A file that has grown to its limit will take no more, but the next one may.
            if self.is_due_to_rotate() && self.rotate().is_ok() {
                return Ok(Resumption::NextFile);
            }
            return Ok(Resumption::SameFile);
        };
        match loss {
            Loss::Shortened => {
                self.loss = None;
                return Ok(Resumption::SameFile);
            }
            Loss::Emptied => self.loss = None,
            _ if self.is_folder() => self.rotate()?,
            _ if self.path.symlink_metadata().is_ok() => {
                let name = crate::text::path(&self.path);
                return Err(format!(
                    "cannot write {name}: another file has taken its place"
                ));
            }
            _ => self.begin_file(self.path.clone())?,
        }
        Ok(Resumption::Afresh)
    }

    /// A copy of the descriptor, through which the file can be synced without holding up the
    /// other thread's writes.
    pub fn handle(&self) -> Option<File> {
        self.file.as_ref()?.handle()
    }

    fn file_size_limit(&self) -> u64 {
        self.max_size
            .map_or(u64::MAX, |most| most.0 / FILES_IN_MAX_SIZE)
    }

    pub fn is_due_to_rotate(&self) -> bool {
        let age = clock::seconds_since_boot() - self.opened_at;
        let is_full = self.bytes_written >= self.file_size_limit() || age >= LONGEST_FILE_SECONDS;
        self.is_folder() && self.has_begun && age >= SHORTEST_FILE_SECONDS && is_full
    }

    pub fn rotate(&mut self) -> Result<(), String> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        // The folder may have been deleted, and another recorder may have made it anew.
        create_folder(folder)?;
        self.lock = None;
        self.lock = Some(FolderLock::take(folder, Some(&self.path))?);
        self.begin_file(next_path(folder)?)
    }

    fn begin_file(&mut self, path: PathBuf) -> Result<(), String> {
        self.file = Some(HeldFile::new(files::create_private(&path)?));
        self.loss = None;
        self.path = path;
        self.bytes_written = 0;
        self.opened_at = clock::seconds_since_boot();
        self.prune();
        Ok(())
    }

    /// Deletes the oldest files, to make room for the current one.
    fn prune(&self) {
        let (Some(folder), Some(max_size)) = (&self.folder, self.max_size) else {
            return;
        };
        // A file is rotated only after the sample that takes it past its limit, so it needs more.
        let mut total = self.file_size_limit() * 3 / 2;
        let recordings = folder::own_recordings(folder).unwrap_or_default();
        for path in recordings.iter().rev() {
            if *path == self.path {
                continue;
            }
            let size = path.symlink_metadata().map_or(0, |file| file.len());
            total = total.saturating_add(size);
            if total > max_size.0 {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}
