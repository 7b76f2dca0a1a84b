//! What the user asked for.

use super::Command;
use crate::model::owners::OwnerKind;
use crate::model::selection::Selection;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Color {
    #[default]
    Auto,
    Always,
    Never,
}

#[derive(Default)]
pub struct Settings {
    pub command: Command,
    pub operands: Vec<OsString>,
    pub help: bool,
    pub version: bool,

    pub root: Option<PathBuf>,
    pub probe: Option<bool>,
    pub timeout: Option<Duration>,
    pub sample: Option<Duration>,
    pub selection: Selection,

    pub format: Format,
    pub by: Option<OwnerKind>,
    pub all: bool,
    pub ascii: bool,
    pub color: Color,
    pub width: Option<usize>,
}

impl Settings {
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(3))
    }
}
