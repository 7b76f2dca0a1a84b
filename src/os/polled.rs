//! Files of `/proc` that are read many times a second. Opening one costs more than reading it.

use super::reader::{ReadError, Reader};
use rustix::io::{pread, retry_on_intr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

const LARGEST: usize = 4 << 20;
/// The kernel hands out a table a page at a time, in whole lines; a shorter piece is the last.
const SHORTEST_FULL_PIECE: usize = 3072;

/// A file that may be open already. Its clones share the descriptor, so that a lane can have one.
#[derive(Clone, Default)]
pub struct Polled(Option<Arc<OwnedFd>>);

/// Whether a file stays open after a read.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// For next time. A file in a copied root is closed all the same: it may be replaced.
    Open,
    Closed,
}

/// Reads such files.
#[derive(Default)]
pub struct Poller {
    buffer: Vec<u8>,
}

impl Poller {
    /// The read is watched like any other of `reader`.
    pub fn read(
        &mut self,
        reader: &mut Reader,
        file: &mut Polled,
        folder: &str,
        name: &str,
        keep: Keep,
    ) -> Result<&[u8], ReadError> {
        let length = reader.watched(folder, name, |reader| {
            let root = reader.root();
            let open = match file.0.take() {
                Some(open) => open,
                None => Arc::new(root.open_file(&[folder, name].join("/"))?),
            };
            let length = self.fill(&open)?;
            if keep == Keep::Open && root.has_live_proc() {
                file.0 = Some(open);
            }
            Ok(length)
        })?;
        Ok(&self.buffer[..length])
    }

    fn fill(&mut self, file: &OwnedFd) -> Result<usize, ReadError> {
        let mut length = 0;
        while length < LARGEST {
            let room = self.buffer.len().max(length + 2 * SHORTEST_FULL_PIECE);
            self.buffer.resize(room, 0);
            let count = retry_on_intr(|| pread(file, &mut self.buffer[length..], length as u64))?;
            length += count;
            if count < SHORTEST_FULL_PIECE {
                return Ok(length);
            }
        }
        Err(ReadError::TooLarge)
    }
}
