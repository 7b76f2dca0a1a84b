//! The folder that stands for `/`, and how a path is resolved without ever leaving it.

use super::journal::{Journal, Seen};
use rustix::fd::{AsFd, AsRawFd, OwnedFd};
use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use std::borrow::Cow;
use std::path::{Path, PathBuf};

/// As many links as the kernel follows in one path.
const MAX_LINKS: usize = 40;
pub const KERNEL_LOG: &str = "dev/kmsg";

#[derive(Clone, Copy, PartialEq)]
enum Confinement {
    /// The root is `/` itself: there is no outside.
    NotNeeded,
    Kernel,
    /// `openat2` is missing (before Linux 5.6) or filtered out by seccomp.
    Walk,
}

/// What to do if the last component of a path is a link.
#[derive(Clone, Copy, PartialEq)]
enum LastLink {
    Follow,
    Keep,
}

/// The open folder under which all paths are resolved.
pub struct Root {
    folder: OwnedFd,
    path: PathBuf,
    confinement: Confinement,
    live_proc: bool,
    /// With one, every read is noted.
    pub journal: Option<Journal>,
    pub other_nodes: Option<OtherNodes>,
}

/// A second place for some device nodes, which is tried where one is missing.
#[derive(Clone, Copy)]
pub struct OtherNodes {
    /// How their usual paths begin.
    pub start: &'static str,
    /// The folder under which they have the same paths.
    pub root: &'static str,
}

impl Root {
    pub fn open(path: &Path) -> Result<Root> {
        let folder = fs::open(
            path,
            OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        let mut root = Root {
            folder,
            path: path.into(),
            confinement: Confinement::NotNeeded,
            live_proc: false,
            journal: None,
            other_nodes: None,
        };
        if path != Path::new("/") {
            root.confinement = if root.open_in_kernel(".", OFlags::PATH).is_ok() {
                Confinement::Kernel
            } else {
                Confinement::Walk
            };
        }
        let proc = root.resolve("proc", OFlags::PATH).and_then(fs::fstatfs);
        if let Err(errno @ (Errno::MFILE | Errno::NFILE)) = proc {
            // Otherwise a live machine would be taken for a copy.
            return Err(errno);
        }
        root.live_proc = proc.is_ok_and(|mount| mount.f_type == fs::PROC_SUPER_MAGIC);
        Ok(root)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_system(&self) -> bool {
        self.confinement == Confinement::NotNeeded
    }

    /// Whether `proc` is a running kernel's rather than a copy.
    pub fn has_live_proc(&self) -> bool {
        self.live_proc
    }

    /// A path under the root, as the user would type it.
    pub fn display(&self, path: &str) -> String {
        crate::text::path(&self.path.join(path))
    }

    pub(super) fn resolve(&self, path: &str, flags: OFlags) -> Result<OwnedFd> {
        let flags = flags | OFlags::CLOEXEC;
        match self.confinement {
            Confinement::NotNeeded => fs::openat(&self.folder, path, flags, Mode::empty()),
            Confinement::Kernel => match self.open_in_kernel(path, flags) {
                // The kernel gives up on `..` whenever anything on the machine is renamed
                // meanwhile.
                Err(Errno::AGAIN) => self.open_by_walk(path, flags),
                result => result,
            },
            Confinement::Walk => self.open_by_walk(path, flags),
        }
    }

    /// Opens a regular file for reading. Anything else gives `ENODEV`.
    pub(super) fn open_file(&self, path: &str) -> Result<OwnedFd> {
        let is_in_proc = path.starts_with("proc/");
        let is_live_proc = self.live_proc && is_in_proc;
        let is_live_sys = self.live_proc && self.is_system() && path.starts_with("sys/");
        // A link in `proc` can lead to any file that some process has open.
        let links = if is_in_proc {
            OFlags::NOFOLLOW
        } else {
            OFlags::empty()
        };
        // Merely opening a device can act on it, so look first wherever one could have been
        // planted.
        if !is_live_proc && !is_live_sys {
            regular(self.resolve(path, OFlags::PATH | links)?)?;
        }
        let file = self.resolve(
            path,
            OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | links,
        )?;
        if is_live_proc {
            Ok(file)
        } else {
            regular(file)
        }
    }

    /// `folder`, or its twin under [`Root::other_nodes`] if only that has `name`.
    pub(super) fn folder_of_node<'a>(&self, folder: &'a str, name: &str) -> Cow<'a, str> {
        let is_in = |folder: &str| self.stat(&format!("{folder}/{name}")).is_ok();
        if let Some(OtherNodes { start, root }) = self.other_nodes
            && folder.starts_with("dev")
            && format!("{folder}/{name}").starts_with(start)
            && !is_in(folder)
            && is_in(&format!("{root}/{folder}"))
        {
            return format!("{root}/{folder}").into();
        }
        folder.into()
    }

    pub(super) fn stat(&self, path: &str) -> Result<fs::Stat> {
        match self.confinement {
            Confinement::NotNeeded => fs::statat(&self.folder, path, fs::AtFlags::empty()),
            _ => fs::fstat(self.resolve(path, OFlags::PATH)?),
        }
    }

    fn open_in_kernel(&self, path: &str, flags: OFlags) -> Result<OwnedFd> {
        fs::openat2(
            &self.folder,
            path,
            flags,
            Mode::empty(),
            ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS,
        )
    }

    fn open_by_walk(&self, path: &str, flags: OFlags) -> Result<OwnedFd> {
        let last_link = if flags.contains(OFlags::NOFOLLOW) {
            LastLink::Keep
        } else {
            LastLink::Follow
        };
        let mut steps = self.walk(path, last_link, &mut |_, _| {})?;
        let name = steps.pop().map_or(".".into(), |step| step.name);
        let parent = steps
            .last()
            .map_or(self.folder.as_fd(), |step| step.entry.as_fd());
        fs::openat(parent, name, flags | OFlags::NOFOLLOW, Mode::empty())
    }

    /// `path` without links.
    pub(super) fn real_path(&self, path: &str) -> Result<String> {
        // The kernel knows the answer, and a walk costs three system calls for each component.
        if self.is_system() && self.live_proc {
            let entry = self.resolve(path, OFlags::PATH)?;
            if let Ok(real) = fs::readlinkat(
                &self.folder,
                format!("proc/self/fd/{}", entry.as_raw_fd()),
                Vec::new(),
            ) {
                return Ok(real.to_string_lossy().trim_start_matches('/').into());
            }
        }
        self.walked_path(path, &mut |_, _| {})
    }

    /// `path` without links. `on_link` gets the place and target of each link on the way.
    fn walked_path(&self, path: &str, on_link: &mut dyn FnMut(String, &str)) -> Result<String> {
        self.walk(path, LastLink::Follow, on_link)
            .map(|steps| joined(&steps))
    }

    /// Tells the journal, if there is one, what lies at `path`, and which links lead there.
    pub(super) fn note(&self, path: &str, seen: &dyn Fn() -> Seen) {
        let Some(journal) = &self.journal else { return };
        let seen = seen();
        let mut on_link = |path, target: &str| journal.add(path, Seen::Link(target.into()));
        // A link, or an entry that was only listed, must not be followed.
        let stops_at_last_name = matches!(seen, Seen::Link(_) | Seen::Listed);
        let real_path = match path.rsplit_once('/') {
            _ if path.starts_with("proc") => Ok(path.into()),
            Some((folder, name)) if stops_at_last_name => self
                .walked_path(folder, &mut on_link)
                .map(|folder| format!("{folder}/{name}")),
            _ => self.walked_path(path, &mut on_link),
        };
        if let Ok(real_path) = real_path {
            journal.add(real_path, seen);
        }
    }

    /// `/dev/kmsg`, or the file that stands for it in a copy.
    pub(super) fn open_kernel_log(&self) -> Result<OwnedFd> {
        let stat = self.stat(KERNEL_LOG)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::CharacterDevice if stat.st_rdev == fs::makedev(1, 11) => {
                self.resolve(KERNEL_LOG, OFlags::RDONLY | OFlags::NONBLOCK)
            }
            _ => self.open_file(KERNEL_LOG),
        }
    }

    /// Opens a character device, if it has that number. Anything else gives `ENODEV`, and is not
    /// opened.
    pub(super) fn open_device(
        &self,
        path: &str,
        major: u32,
        minor: u32,
        access: OFlags,
    ) -> Result<OwnedFd> {
        let (folder, name) = path.rsplit_once('/').ok_or(Errno::NODEV)?;
        let path = &format!("{}/{name}", self.folder_of_node(folder, name));
        let stat = self.stat(path)?;
        let is_character_device =
            FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice;
        if !is_character_device || stat.st_rdev != fs::makedev(major, minor) {
            return Err(Errno::NODEV);
        }
        self.resolve(path, access | OFlags::NOCTTY)
    }

    pub(super) fn read_link(&self, path: &str, target: &mut [u8]) -> Result<usize> {
        match self.confinement {
            Confinement::NotNeeded => fs::readlinkat_raw(&self.folder, path, target),
            _ => fs::readlinkat_raw(
                self.resolve(path, OFlags::PATH | OFlags::NOFOLLOW)?,
                "",
                target,
            ),
        }
    }

    /// Holds each component open, so that a folder swapped for a link meanwhile cannot lead
    /// outside.
    fn walk(
        &self,
        path: &str,
        last_link: LastLink,
        on_link: &mut dyn FnMut(String, &str),
    ) -> Result<Vec<Step>> {
        let mut ahead: Vec<String> = path.rsplit('/').map(String::from).collect();
        let mut steps: Vec<Step> = Vec::new();
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            match name.as_str() {
                "" | "." => continue,
                ".." => {
                    steps.pop();
                    continue;
                }
                _ => {}
            }
            let parent = steps
                .last()
                .map_or(self.folder.as_fd(), |step| step.entry.as_fd());
            let entry = fs::openat(
                parent,
                &name,
                OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            )?;
            let target = fs::readlinkat(&entry, "", Vec::new())
                .ok()
                .filter(|_| last_link == LastLink::Follow || !ahead.is_empty());
            steps.push(Step { name, entry });
            if let Some(target) = target {
                links += 1;
                if links > MAX_LINKS {
                    return Err(Errno::LOOP);
                }
                let target = target.to_string_lossy();
                on_link(joined(&steps), &target);
                steps.truncate(if target.starts_with('/') {
                    0
                } else {
                    steps.len() - 1
                });
                ahead.extend(target.rsplit('/').map(String::from));
            }
        }
        Ok(steps)
    }
}

/// One component of a path, held open.
struct Step {
    name: String,
    entry: OwnedFd,
}

fn regular(file: OwnedFd) -> Result<OwnedFd> {
    match FileType::from_raw_mode(fs::fstat(&file)?.st_mode) {
        FileType::RegularFile => Ok(file),
        _ => Err(Errno::NODEV),
    }
}

fn joined(steps: &[Step]) -> String {
    steps
        .iter()
        .map(|step| step.name.as_str())
        .collect::<Vec<_>>()
        .join("/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;
    use std::os::unix::fs::symlink;

    #[test]
    fn neither_confinement_lets_a_link_leave_the_root() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("root");
        std::fs::create_dir_all(inner.join("a/b")).unwrap();
        std::fs::write(outer.path().join("file"), "outside").unwrap();
        std::fs::write(inner.join("file"), "inside").unwrap();
        symlink("../../../file", inner.join("a/b/up")).unwrap();
        symlink("/file", inner.join("a/absolute")).unwrap();
        symlink(outer.path().join("file"), inner.join("a/out")).unwrap();
        symlink("loop", inner.join("loop")).unwrap();
        for confinement in [Root::open(&inner).unwrap().confinement, Confinement::Walk] {
            let root = Root {
                confinement,
                ..Root::open(&inner).unwrap()
            };
            let read = |path| {
                let mut text = String::new();
                std::fs::File::from(root.open_file(path)?)
                    .read_to_string(&mut text)
                    .unwrap();
                Ok(text)
            };
            for path in ["a/b/up", "a/absolute", "../file"] {
                assert_eq!(read(path).as_deref(), Ok("inside"), "{path}");
            }
            assert_eq!(
                [read("a/out"), read("loop"), read("a")],
                [Errno::NOENT, Errno::LOOP, Errno::NODEV].map(Err)
            );
        }
    }
}
