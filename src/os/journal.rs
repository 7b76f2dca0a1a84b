//! A record of what was read from a root, with the links on the way, from which a copy can be made.

use super::lock;
use std::sync::Mutex;

/// What a read showed to lie at a path.
pub enum Seen {
    /// A name in a folder's listing, which may be of any kind.
    Listed,
    /// Something that is not a folder, and whose content was not read.
    Present,
    File(Vec<u8>),
    Link(String),
    Folder,
}

/// One thing that was read.
pub struct JournalEntry {
    /// Relative to the root, and free of links.
    pub path: String,
    pub seen: Seen,
}

/// All that was read.
#[derive(Default)]
pub struct Journal(Mutex<Vec<JournalEntry>>);

impl Journal {
    pub(super) fn add(&self, path: String, seen: Seen) {
        lock(&self.0).push(JournalEntry { path, seen });
    }

    pub fn take(&self) -> Vec<JournalEntry> {
        std::mem::take(&mut lock(&self.0))
    }
}
