//! One thread's access to a [`Root`]: reused buffers, size limits, and a record of what went wrong.
//!
//! Every method takes a folder and a name under it (which may be empty), so callers need not build
//! paths.

pub use super::descriptors::{Descriptor, DeviceNumber, ProcessFolder};
use super::descriptors::{LinkReader, Rest};
use super::journal::Seen;
use super::lines::Lines;
pub use super::read_error::{Problem, ReadError, ran_out_of_descriptors};
use super::root::Root;
pub use super::stall::LockGroup;
use super::stall::{Progress, StuckReads};
use crate::units::Bytes;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{self, Access, AtFlags, FileType, OFlags, RawDir};
use rustix::io::{self, Errno};
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

const SMALL_FILE_LIMIT: usize = 64 * 1024;
/// The kernel lets a program start with this much, under the usual limit on its stack.
const ENVIRONMENT_LIMIT: usize = 2 * 1024 * 1024;
const TABLE_LIMIT: usize = 64 * 1024 * 1024;

/// A value that was read, or why there is none.
pub type Result<T> = std::result::Result<T, ReadError>;

/// How much of a small file is needed.
#[derive(Clone, Copy)]
enum Extent {
    Whole,
    Head,
    /// The buffer grows for it, up to [`ENVIRONMENT_LIMIT`].
    Long,
}

/// Reads files under the root.
pub struct Reader {
    root: Arc<Root>,
    progress: Arc<Progress>,
    stuck: Arc<StuckReads>,
    timeout: Duration,
    group: LockGroup,
    path: String,
    buffer: Vec<u8>,
    problems: Vec<Problem>,
}

/// The size of a file system.
#[derive(Clone, Copy)]
pub struct Space {
    pub total: Bytes,
    pub free: Bytes,
}

impl Reader {
    pub(super) fn new(root: Arc<Root>, progress: Arc<Progress>, stuck: Arc<StuckReads>) -> Reader {
        let buffer = vec![0; SMALL_FILE_LIMIT + 1];
        Reader {
            root,
            progress,
            stuck,
            timeout: Duration::ZERO,
            group: LockGroup::default(),
            path: String::new(),
            buffer,
            problems: Vec::new(),
        }
    }

    /// For a thread that nobody waits for, and so needs no lane.
    pub fn unwatched(root: Arc<Root>) -> Reader {
        Reader::new(root, Arc::default(), Arc::default())
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    /// For a lane's next job.
    pub(super) fn prepare(&mut self, root: Arc<Root>, timeout: Duration) {
        self.root = root;
        self.timeout = timeout;
    }

    /// Runs `reads` as part of a group of files that hang together.
    pub fn in_group<T>(&mut self, group: LockGroup, reads: impl FnOnce(&mut Reader) -> T) -> T {
        let outer = std::mem::replace(&mut self.group, group);
        let result = reads(self);
        self.group = outer;
        result
    }

    /// Runs `reads`, and also returns their problems, for a caller that keeps the result over many
    /// refreshes.
    pub fn with_problems<T>(&mut self, reads: impl FnOnce(&mut Reader) -> T) -> (T, Vec<Problem>) {
        let before = self.problems.len();
        let result = reads(self);
        (result, self.problems[before..].to_vec())
    }

    /// For a reader outside the lanes, whose problems nobody else collects.
    pub fn take_problems(&mut self) -> Vec<Problem> {
        std::mem::take(&mut self.problems)
    }

    /// Records that the file read last did not give what it should.
    pub fn report(&mut self, error: ReadError) {
        self.problems.push(Problem {
            error,
            path: self.path.clone(),
        });
    }

    /// Whether an earlier read that is still stuck keeps this file from being read.
    pub fn would_skip(&self, path: &str) -> bool {
        self.stuck.forbids(path, self.group, self.timeout)
    }

    fn enter(&mut self, folder: &str, name: &str) -> Result<()> {
        self.path.clear();
        self.path
            .extend([folder, if name.is_empty() { "" } else { "/" }, name]);
        if self.stuck.forbids(&self.path, self.group, self.timeout) {
            return Err(ReadError::Skipped);
        }
        self.progress.begin_read(&self.path, self.group);
        Ok(())
    }

    /// Runs `access` so that a hang in it can be seen from other threads, and records the failures
    /// that no caller expects.
    pub(super) fn watched<T>(
        &mut self,
        folder: &str,
        name: &str,
        access: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> Result<T> {
        let result = self.enter(folder, name).and_then(|()| access(self));
        self.progress.end_read();
        match result {
            Ok(_) | Err(ReadError::Missing | ReadError::Denied | ReadError::Unavailable) => {}
            Err(error) => self.report(error),
        }
        result
    }

    fn open_file(&self) -> Result<OwnedFd> {
        self.root.open_file(&self.path).map_err(|e| {
            if e == Errno::NODEV {
                ReadError::NotAFile
            } else {
                e.into()
            }
        })
    }

    fn read(&mut self, folder: &str, name: &str, extent: Extent) -> Result<&[u8]> {
        const PAGE: usize = 4096;
        let length = self.watched(folder, name, |reader| {
            let file = reader.open_file()?;
            // These come in one read, which saves asking for their end.
            let is_one_piece =
                reader.path.starts_with("sys/devices/") || matches!(name, "comm" | "stat");
            let mut length = 0;
            let limit = match extent {
                Extent::Long => ENVIRONMENT_LIMIT,
                _ => SMALL_FILE_LIMIT,
            };
            while length <= limit {
                if length == reader.buffer.len() {
                    reader.buffer.resize(length + SMALL_FILE_LIMIT, 0);
                }
                let end = reader.buffer.len().min(limit + 1);
                let room = &mut reader.buffer[length..end];
                let count = io::retry_on_intr(|| io::read(&file, &mut *room))?;
                length += count;
                if count == 0 || is_one_piece && count < PAGE {
                    return Ok(length);
                }
            }
            match extent {
                Extent::Whole => Err(ReadError::TooLarge),
                Extent::Head | Extent::Long => Ok(length),
            }
        })?;
        self.note(&|| Seen::File(self.buffer[..length].to_vec()));
        Ok(&self.buffer[..length])
    }

    /// Tells the journal, if there is one, what lies at the path that was used last.
    fn note(&self, seen: &dyn Fn() -> Seen) {
        self.root.note(&self.path, seen);
    }

    /// Reads no further than `length` bytes, where the rest is costly or private.
    pub fn prefix(&mut self, folder: &str, name: &str, length: usize) -> Result<&[u8]> {
        let read =
            |reader: &mut Reader| Ok(io::read(reader.open_file()?, &mut reader.buffer[..length])?);
        let length = self.watched(folder, name, read)?;
        self.note(&|| Seen::File(self.buffer[..length].to_vec()));
        Ok(&self.buffer[..length])
    }

    pub fn kernel_log(&mut self) -> io::Result<Lines> {
        self.root
            .open_kernel_log()
            .map(|log| Lines::new(Box::new(std::fs::File::from(log))))
    }

    /// Whether permissions or a device cgroup would refuse to open a node.
    pub fn is_forbidden(&mut self, folder: &str, name: &str) -> bool {
        matches!(
            self.refusal(folder, name),
            Some(Errno::ACCESS | Errno::PERM)
        )
    }

    /// Why a node could not be opened: `EACCES` for its permissions, `EPERM` for a device cgroup,
    /// and `ENOENT` if it is missing. It is not opened.
    pub fn refusal(&mut self, folder: &str, name: &str) -> Option<Errno> {
        let check = |reader: &mut Reader| {
            let folder = reader
                .root
                .resolve(&reader.root.folder_of_node(folder, name), OFlags::PATH)?;
            let result = fs::accessat(
                folder,
                name,
                Access::READ_OK | Access::WRITE_OK,
                AtFlags::empty(),
            );
            Ok(result.err())
        };
        self.watched(folder, name, check).ok().flatten()
    }

    /// A whole small file.
    pub fn bytes(&mut self, folder: &str, name: &str) -> Result<&[u8]> {
        self.read(folder, name, Extent::Whole)
    }

    /// The first 64 KiB of a file whose rest does not matter.
    pub fn head(&mut self, folder: &str, name: &str) -> Result<&[u8]> {
        self.read(folder, name, Extent::Head)
    }

    /// A process's variables. Module systems make them long, and a scheduler adds its own last.
    pub fn environment(&mut self, folder: &str) -> Result<&[u8]> {
        self.read(folder, "environ", Extent::Long)
    }

    /// A file's value. A missing or blank file has none; one that `parse` refuses is also a
    /// [`Problem`].
    pub fn value<T>(
        &mut self,
        folder: &str,
        name: &str,
        parse: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let content = self.content(folder, name)?;
        let value = parse(content);
        if value.is_none() {
            self.report(ReadError::Garbled);
        }
        value
    }

    fn content(&mut self, folder: &str, name: &str) -> Option<&[u8]> {
        match self.bytes(folder, name).map(<[u8]>::len) {
            Ok(length) => {
                // Tools that copy sysfs pad files with NULs to the 4096 bytes that `stat` claims.
                let end = self.buffer[..length]
                    .iter()
                    .rposition(|&byte| byte != 0 && !byte.is_ascii_whitespace())?;
                Some(self.buffer[..=end].trim_ascii_start())
            }
            Err(ReadError::Denied) if !self.path.starts_with("proc/") => {
                self.report(ReadError::Denied);
                None
            }
            Err(_) => None,
        }
    }

    /// A one-line file as printable text.
    pub fn text(&mut self, folder: &str, name: &str) -> Option<String> {
        self.content(folder, name).map(crate::text::clean_name)
    }

    /// Streams a table of any realistic size. A line longer than a small file ends it as too large.
    pub fn lines(
        &mut self,
        folder: &str,
        name: &str,
        visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        // A capture writes `maps` anew, and the real one can be very large.
        let mut seen = (self.root.journal.is_some() && name != "maps").then(Vec::new);
        self.stream(folder, name, &mut |line| {
            if let Some(seen) = &mut seen {
                seen.extend_from_slice(line);
                seen.push(b'\n');
            }
            visit(line)
        })?;
        if let Some(seen) = seen {
            self.note(&|| Seen::File(seen.clone()));
        }
        Ok(())
    }

    fn stream(
        &mut self,
        folder: &str,
        name: &str,
        visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        self.watched(folder, name, |reader| {
            let file = reader.open_file()?;
            // The buffer starts with this much of a line whose end has not come yet.
            let mut kept = 0;
            let mut total = 0;
            while kept < SMALL_FILE_LIMIT && total < TABLE_LIMIT {
                let count = io::retry_on_intr(|| io::read(&file, &mut reader.buffer[kept..]))?;
                reader.progress.advance();
                let is_at_end = count == 0;
                let filled = kept + count;
                let mut used = 0;
                for line in reader.buffer[..filled].split_inclusive(|&byte| byte == b'\n') {
                    if line.ends_with(b"\n") || is_at_end {
                        used += line.len();
                        if visit(line.trim_ascii_end()).is_break() {
                            return Ok(());
                        }
                    }
                }
                if is_at_end {
                    return Ok(());
                }
                reader.buffer.copy_within(used..filled, 0);
                kept = filled - used;
                total += count;
            }
            Err(ReadError::TooLarge)
        })
    }

    /// A link's target, which is not followed.
    pub fn link(&mut self, folder: &str, name: &str) -> Result<String> {
        self.watched(folder, name, |reader| {
            let length = reader.root.read_link(&reader.path, &mut reader.buffer)?;
            let target = crate::text::clean(&reader.buffer[..length]);
            reader.note(&|| Seen::Link(target.clone()));
            Ok(target)
        })
    }

    /// The path with every link resolved, still relative to the root.
    pub fn real_path(&mut self, folder: &str, name: &str) -> Result<String> {
        let real = self.watched(folder, name, |reader| {
            Ok(reader.root.real_path(&reader.path)?)
        })?;
        self.note(&|| Seen::Folder);
        Ok(real)
    }

    pub fn stat(&mut self, folder: &str, name: &str) -> Result<fs::Stat> {
        let stat = self.watched(folder, name, |reader| Ok(reader.root.stat(&reader.path)?))?;
        let is_folder = FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
        self.note(&|| {
            if is_folder {
                Seen::Folder
            } else {
                Seen::Present
            }
        });
        Ok(stat)
    }

    /// Of the file system that holds that folder.
    pub fn space(&mut self, folder: &str, name: &str) -> Result<Space> {
        self.watched(folder, name, |reader| {
            let mount = fs::fstatvfs(
                reader
                    .root
                    .resolve(&reader.path, fs::OFlags::PATH | fs::OFlags::DIRECTORY)?,
            )?;
            let size = |blocks: u64| Bytes(blocks.saturating_mul(mount.f_frsize));
            // A tmpfs without a limit has a size of 0.
            (mount.f_blocks > 0)
                .then(|| Space {
                    total: size(mount.f_blocks),
                    free: size(mount.f_bavail),
                })
                .ok_or(ReadError::Unavailable)
        })
    }

    pub fn exists(&mut self, folder: &str, name: &str) -> bool {
        let folder = self.root.folder_of_node(folder, name);
        self.stat(&folder, name).is_ok()
    }

    pub fn is_file(&mut self, folder: &str, name: &str) -> bool {
        self.stat(folder, name)
            .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile)
    }

    fn open_folder(&self) -> Result<OwnedFd> {
        match self
            .root
            .resolve(&self.path, OFlags::RDONLY | OFlags::DIRECTORY)
        {
            // This is how `hidepid=noaccess` refuses.
            Err(Errno::PERM) => Err(ReadError::Denied),
            result => Ok(result?),
        }
    }

    /// Calls `visit` with the name and inode number of each entry from the folder's current
    /// position on.
    fn visit_entries(
        &self,
        folder: &OwnedFd,
        visit: &mut dyn FnMut(&CStr, u64) -> Result<()>,
    ) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); 8192];
        let mut entries = RawDir::new(folder, &mut space);
        while let Some(entry) = entries.next() {
            let entry = entry?;
            self.progress.advance();
            if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
                visit(entry.file_name(), entry.ino())?;
            }
        }
        Ok(())
    }

    /// Calls `visit` with each entry's name and inode number.
    pub fn entries(
        &mut self,
        folder: &str,
        name: &str,
        visit: &mut dyn FnMut(&CStr, u64),
    ) -> Result<()> {
        self.watched(folder, name, |reader| {
            reader.visit_entries(&reader.open_folder()?, &mut |name, inode| {
                visit(name, inode);
                Ok(())
            })
        })
    }

    /// The names in a folder, with numbers in their natural order; none if it cannot be listed.
    pub fn list(&mut self, folder: &str, name: &str) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        let _ = self.entries(folder, name, &mut |name, _| {
            names.push(name.to_string_lossy().into_owned())
        });
        if self.root.journal.is_some() {
            for name in &names {
                self.root
                    .note(&format!("{}/{name}", self.path), &|| Seen::Listed);
            }
        }
        names.sort_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
        names
    }

    /// Calls `visit` for each open descriptor of the process or thread at `folder`, at one
    /// `readlink` apiece.
    pub fn descriptors(
        &mut self,
        folder: &str,
        visit: &mut dyn FnMut(Descriptor<'_>),
    ) -> Result<()> {
        let mut links = LinkReader::new(visit);
        self.watched(folder, "fd", |reader| {
            let folder = reader.open_folder()?;
            if reader.root.has_live_proc()
                && links.read_runs(folder.as_fd(), &reader.progress)? == Rest::Nothing
            {
                return Ok(());
            }
            reader.visit_entries(&folder, &mut |name, _| {
                links.read(folder.as_fd(), name).map(drop)
            })
        })
    }
}

const LARGE_FILE_LIMIT: usize = 4 * 1024 * 1024;

/// Files that are one long line, and may outgrow a reader's buffer.
impl Reader {
    /// A whole file. It is never noted for a capture.
    pub fn large_file(&mut self, path: &str) -> Result<Vec<u8>> {
        self.watched(path, "", |reader| {
            let file = reader.root().open_file(path)?;
            let mut content = Vec::new();
            let mut piece = [0; 8192];
            while content.len() <= LARGE_FILE_LIMIT {
                match io::retry_on_intr(|| io::read(&file, &mut piece))? {
                    0 => return Ok(content),
                    count => content.extend_from_slice(&piece[..count]),
                }
            }
            Err(ReadError::TooLarge)
        })
    }
}
