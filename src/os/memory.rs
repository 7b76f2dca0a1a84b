//! Reading the memory of another process, which goes on running meanwhile.

use super::reader::{ProcessFolder, ReadError, Reader, Result};
use crate::units::Pid;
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
                Err(rustix::io::Errno::PERM) => return Err(ReadError::Denied),
                result => result?,
            };
            Ok(visit(&ProcessMemory {
                file: file.into(),
                until: Instant::now() + MAX_VISIT,
            }))
        })
    }
}
