//! The files that a user names: logs, captures, recordings and pages.

use super::reason;
use super::signals::{self, Signal};
use crate::text;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use std::ffi::CString;
use std::fs::File;
use std::io::{Error, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub fn failure(action: &str, path: &Path, error: Error) -> String {
    format!("cannot {action} {}: {}", text::path(path), reason(error))
}

pub fn open(path: &Path) -> Result<File, String> {
    File::open(path).map_err(|error| failure("read", path, error))
}

pub fn exists_already(path: &Path) -> String {
    format!(
        "{} exists already; choose another name, or replace a file with --force",
        text::path(path)
    )
}

/// What to do if a new file's name is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum IfExists {
    Fail,
    /// Only a regular file makes way.
    Replace,
}

fn open_new(path: &Path) -> std::io::Result<File> {
    File::options()
        .read(true)
        .append(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}

/// A new file that only its owner can read.
pub fn create_private(path: &Path) -> Result<File, String> {
    open_new(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => exists_already(path),
        _ => failure("create", path, error),
    })
}

/// Makes a limit on the size of files an error like a full disk. Otherwise its signal would end
/// the process in the middle of a file.
pub fn survive_size_limit() {
    signals::ignore(Signal::XFSZ);
}

/// Writes a private file, which appears whole or not at all. An older one stays until then.
pub fn write_whole(path: &Path, if_exists: IfExists, parts: &[&[u8]]) -> Result<(), String> {
    survive_size_limit();
    let (draft, mut file) = Draft::create(path, if_exists)?;
    for part in parts {
        draft.append(&mut file, part)?;
    }
    draft.publish_whole(&file)
}

/// A file under a hidden name, beside the place that it is meant for. It is deleted unless it is
/// published, also when a signal ends gpuwho.
pub struct Draft {
    hidden: PathBuf,
    target: PathBuf,
    if_exists: IfExists,
}

impl Draft {
    pub fn create(target: &Path, if_exists: IfExists) -> Result<(Draft, File), String> {
        check_vacant(target, if_exists)?;
        // Containers that share a folder can have the same PID, so the time is in the name too.
        let microseconds = (super::clock::unix_seconds() * 1e6) as u64;
        let name = format!(".gpuwho-{}-{microseconds}.part", std::process::id());
        let hidden = target.with_file_name(name);
        if let Ok(path) = CString::new(hidden.as_os_str().as_encoded_bytes()) {
            signals::remove_if_ended(path);
        }
        let file = open_new(&hidden).map_err(|error| failure("create", target, error))?;
        let draft = Draft {
            hidden,
            target: target.into(),
            if_exists,
        };
        Ok((draft, file))
    }

    pub fn append(&self, file: &mut File, bytes: &[u8]) -> Result<(), String> {
        file.write_all(bytes)
            .map_err(|error| failure("write", &self.target, error))
    }

    /// For a file to which nothing more will be written.
    pub fn publish_whole(self, file: &File) -> Result<(), String> {
        // A network file system may report a full disk or quota no sooner than this.
        match file.sync_data() {
            Err(error) if error.kind() != ErrorKind::InvalidInput => {
                Err(failure("write", &self.target, error))
            }
            _ => self.publish(),
        }
    }

    pub fn publish(self) -> Result<(), String> {
        let Draft { hidden, target, .. } = &self;
        match renameat_with(CWD, hidden, CWD, target, RenameFlags::NOREPLACE) {
            Ok(()) => return Ok(()),
            Err(Errno::EXIST) if self.if_exists == IfExists::Fail => {
                return Err(exists_already(target));
            }
            // The name may be taken over, or the file system does not know that flag.
            Err(_) => check_vacant(target, self.if_exists)?,
        }
        std::fs::rename(hidden, target).map_err(|error| failure("create", target, error))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.hidden);
    }
}

fn check_vacant(path: &Path, if_exists: IfExists) -> Result<(), String> {
    match path.symlink_metadata() {
        Ok(old) if !old.is_file() => Err(format!(
            "{} exists already, and is a link, a folder or a device; choose another name",
            text::path(path)
        )),
        Ok(_) if if_exists == IfExists::Fail => Err(exists_already(path)),
        _ => Ok(()),
    }
}

/// Dropping it puts the file back.
pub struct Replaced {
    path: PathBuf,
    aside: PathBuf,
}

impl Replaced {
    /// `None` unless there is a regular file at `path`.
    pub fn set_aside(path: &Path) -> Result<Option<Replaced>, String> {
        if !path.symlink_metadata().is_ok_and(|old| old.is_file()) {
            return Ok(None);
        }
        // Containers that share a folder can have the same PID, so the time is in the name too.
        let time = crate::os::clock::unix_seconds();
        let aside = path.with_file_name(format!(".gpuwho-replaced-{}-{time}", std::process::id()));
        std::fs::rename(path, &aside).map_err(|error| failure("replace", path, error))?;
        Ok(Some(Replaced {
            path: path.into(),
            aside,
        }))
    }

    pub fn discard(self) {
        let _ = std::fs::remove_file(&self.aside);
        std::mem::forget(self);
    }
}

impl Drop for Replaced {
    fn drop(&mut self) {
        let _ = std::fs::rename(&self.aside, &self.path);
    }
}

/// Whether that user could surely read the file or folder. A group's right does not count, since
/// the groups of a client are not known.
pub fn is_open_to(path: &Path, uid: u32) -> bool {
    use std::os::unix::fs::MetadataExt;
    const OTHERS_READ: u32 = 0o004;
    const OTHERS_SEARCH: u32 = 0o001;
    if uid == 0 || uid == rustix::process::geteuid().as_raw() {
        return true;
    }
    let allows = |path: &Path, bit: u32| {
        path.metadata().is_ok_and(|entry| {
            // Whoever is in the group gets the group's rights, even where those are fewer.
            let bits = if entry.uid() == uid {
                bit << 6
            } else {
                bit << 3 | bit
            };
            entry.mode() & bits == bits
        })
    };
    let Ok(path) = path.canonicalize() else {
        return false;
    };
    let inside = std::fs::read_dir(&path).into_iter().flatten().flatten();
    allows(&path, OTHERS_READ)
        && path
            .ancestors()
            .skip(usize::from(!path.is_dir()))
            .all(|folder| allows(folder, OTHERS_SEARCH))
        && inside
            .into_iter()
            .all(|entry| allows(&entry.path(), OTHERS_READ))
}
