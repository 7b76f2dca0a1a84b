//! How a command ends.

use crate::cli::Command;
use crate::model::selection::UnknownGpu;
use crate::os::signals::{self, Signal};
use std::sync::OnceLock;

/// An exit status.
pub type Status = u8;
/// The status of a command, or why it failed.
pub type Outcome = Result<Status, Failure>;

pub const NO_GPU: Status = 3;
pub const NOT_EXECUTABLE: Status = 126;
pub const NOT_FOUND: Status = 127;
/// The status after Ctrl+C.
pub const INTERRUPTED: Status = 130;
const AS_IF_BY_SIGPIPE: Status = 141;

/// How the process ends. A shell leaves a loop after Ctrl+C only if the program died by the signal,
/// and a service manager too tells that apart from an exit with 128+N.
#[derive(Clone, Copy)]
pub enum Departure {
    Exit,
    DieBy(Signal),
}

static DEPARTURE: OnceLock<Departure> = OnceLock::new();

impl Departure {
    /// The first call decides. Without any, a signal that has asked gpuwho to end does.
    pub fn settle(self) {
        let _ = DEPARTURE.set(self);
    }

    /// Returns if the process is to exit with its status.
    pub fn carry_out() {
        let signal = match DEPARTURE.get() {
            Some(Departure::Exit) => None,
            Some(Departure::DieBy(signal)) => Some(*signal),
            None => signals::ending_signal(),
        };
        if let Some(signal) = signal {
            signals::die_by(signal);
        }
    }
}

/// Why a command could not do its work.
pub enum Failure {
    Usage(String),
    Error(String),
    /// Either of those, as the worker has already put it.
    InWorker {
        status: Status,
        message: String,
    },
    /// Standard output was closed: `| head` has seen enough.
    ReaderLeft,
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        Failure::Error(message)
    }
}

impl From<UnknownGpu> for Failure {
    fn from(UnknownGpu(message): UnknownGpu) -> Failure {
        Failure::Usage(message)
    }
}

impl Failure {
    pub fn status(&self, command: Command) -> Status {
        match self {
            Failure::Usage(_) => command.usage_status(),
            Failure::Error(_) => command.error_status(),
            Failure::InWorker { status, .. } => *status,
            Failure::ReaderLeft => AS_IF_BY_SIGPIPE,
        }
    }

    /// What to say on standard error.
    pub fn message(self, command: Command) -> Option<String> {
        match self {
            Failure::Usage(message) => {
                Some(format!("{message}\nSee '{} --help'.", command.invocation()))
            }
            Failure::Error(message) | Failure::InWorker { message, .. } => Some(message),
            Failure::ReaderLeft => None,
        }
    }
}
