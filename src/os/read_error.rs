//! Why a file gave no value.

use rustix::io::Errno;

/// Why a read gave no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadError {
    /// No such file, or its process has left.
    Missing,
    Denied,
    /// The driver has no value just now. Sleeping and resetting devices answer `EPERM`.
    Unavailable,
    TooLarge,
    NotAFile,
    LinkLoop,
    Garbled,
    /// Not tried, because another thread is stuck on it or its like.
    Skipped,
    /// This process or the machine may open no more files, so nothing can be concluded.
    OutOfDescriptors,
}

impl From<Errno> for ReadError {
    fn from(errno: Errno) -> ReadError {
        match errno {
            Errno::NOENT | Errno::SRCH | Errno::NOTDIR => ReadError::Missing,
            Errno::ACCESS => ReadError::Denied,
            Errno::LOOP => ReadError::LinkLoop,
            Errno::MFILE | Errno::NFILE => ReadError::OutOfDescriptors,
            _ => ReadError::Unavailable,
        }
    }
}

/// A file that should have given a value and did not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub error: ReadError,
    pub path: String,
}

pub fn ran_out_of_descriptors(problems: &[Problem]) -> bool {
    problems
        .iter()
        .any(|problem| problem.error == ReadError::OutOfDescriptors)
}
