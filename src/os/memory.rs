//! Reading the memory of another process, which goes on running meanwhile.

use super::ancestor::{self, Parcel};
use super::reader::{ProcessFolder, ReadError, Reader, Result};
use crate::units::Pid;
use rustix::fs::OFlags;
use rustix::io::Errno;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

/// Whatever the memory says, one visit ends after this long.
const MAX_VISIT: Duration = Duration::from_millis(250);

/// `/proc/PID/mem`, open for reading.
pub struct ProcessMemory {
    file: File,
    until: Instant,
}

impl ProcessMemory {
    /// Fills `buffer`. `None` if any of it is not mapped, or the visit has lasted too long.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (Instant::now() < self.until).then(|| self.file.read_exact_at(buffer, address).ok())?
    }
}

impl Reader {
    fn ask_ancestor(&self, folder: &str, name: &str) -> Option<Parcel> {
        let root = Some(self.root()).filter(|root| root.has_live_proc())?;
        ancestor::ask(name, &|| {
            root.resolve(folder, OFlags::PATH | OFlags::DIRECTORY).ok()
        })
    }

    /// The `syscall` file in a thread's folder, which needs the same right as its memory.
    pub fn system_call(&mut self, folder: &str) -> Vec<u8> {
        match self.bytes(folder, "syscall") {
            // Yama lets the file be opened, and fails the read with EPERM.
            Err(ReadError::Denied | ReadError::Unavailable) => self
                .ask_ancestor(folder, "syscall")
                .map(|answer| answer.text)
                .unwrap_or_default(),
            result => result.unwrap_or_default().to_vec(),
        }
    }

    /// Runs `visit` as one read, so that a hang in it costs only this process's memory. It needs
    /// the right to attach to the process, though nothing attaches.
    pub fn visit_memory<T>(
        &mut self,
        pid: Pid,
        visit: impl FnOnce(&ProcessMemory) -> T,
    ) -> Result<T> {
        let folder = ProcessFolder::new(pid);
        self.watched(&folder, "mem", |reader| {
            let file = match reader.root().open_file(&format!("{}/mem", &*folder)) {
                Err(Errno::PERM | Errno::ACCESS) => reader
                    .ask_ancestor(&folder, ancestor::MEMORY)
                    .and_then(|answer| answer.file)
                    .ok_or(ReadError::Denied)?,
                result => result?,
            };
            Ok(visit(&ProcessMemory {
                file: file.into(),
                until: Instant::now() + MAX_VISIT,
            }))
        })
    }
}
