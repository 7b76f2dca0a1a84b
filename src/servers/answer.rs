//! A server that was found, and what it said about itself.

use super::catalog::{OLLAMA, ServerKind};
use crate::snapshot::server::{Model, ServerLoad, Surroundings};
use crate::units::Pid;
use crate::wire::http_client::HttpFailure;
use std::fmt;

/// What a server says of its models and its load.
#[derive(Clone, Default)]
pub struct Answer {
    pub trouble: Option<Trouble>,
    pub models: Vec<Model>,
    /// The models are listed, but the rest needs a key.
    pub locked: bool,
    pub load: ServerLoad,
}

/// Why a server was not asked, or did not answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    NotAsked,
    TooManyServers,
    PortUnknown,
    OtherNamespace,
    ForeignAddress,
    Https,
    Connection(HttpFailure),
    Status(u16),
    Loading,
    NeedsKey,
    Unexpected,
    TooManyModels,
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Trouble::NotAsked => "not asked: probing is off",
            Trouble::TooManyServers => "not asked: too many servers",
            Trouble::PortUnknown => "port unknown",
            Trouble::OtherNamespace => {
                "not asked: entering its network namespace needs root and CAP_SYS_ADMIN"
            }
            Trouble::ForeignAddress => "not asked: not a local address",
            Trouble::Https => "not asked: https is unsupported",
            Trouble::Connection(HttpFailure::Refused) => "refused",
            Trouble::Connection(HttpFailure::Unreachable) => "unreachable",
            Trouble::Connection(HttpFailure::TimedOut) => "no reply",
            Trouble::Connection(HttpFailure::TooLarge) => "reply over 4 MiB",
            Trouble::Connection(HttpFailure::NotHttp) | Trouble::Unexpected => "unexpected reply",
            Trouble::Status(code) => return write!(f, "HTTP {code}"),
            Trouble::Loading => "loading",
            Trouble::NeedsKey => "needs a key",
            Trouble::TooManyModels => "over 256 models",
        })
    }
}

impl From<Trouble> for Answer {
    fn from(trouble: Trouble) -> Answer {
        Answer {
            trouble: Some(trouble),
            ..Answer::default()
        }
    }
}

/// A server that was found, with its processes and its answer.
#[derive(Clone)]
pub struct Report {
    pub kind: &'static ServerKind,
    /// `None` if it was found by its address alone.
    pub pid: Option<Pid>,
    /// Empty if it is not known.
    pub address: String,
    /// It runs on another machine.
    pub remote: bool,
    pub members: Vec<ServerProcess>,
    /// The descriptors of all its processes can be seen.
    pub descriptors_visible: bool,
    pub answer: Answer,
    pub surroundings: Option<Surroundings>,
}

/// One of a server's processes: the server itself, or a descendant.
#[derive(Clone)]
pub struct ServerProcess {
    pub pid: Pid,
    /// The model file, alias and port on its command line, or on its parent's. They are only
    /// compared, and never shown.
    pub keys: Vec<String>,
    /// It is no server of its own.
    pub is_worker: bool,
    /// Otherwise it is only known to descend from the server.
    pub is_in_catalog: bool,
}

impl Report {
    pub fn is_ollama(&self) -> bool {
        self.kind.label == OLLAMA.label
    }
}
