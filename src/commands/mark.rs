//! `gpuwho mark`.

use super::outcome::{Failure, Outcome};
use crate::cli::Settings;
use crate::os::terminal;
use crate::recording::marks::{self, MarkKind, RecordingState};
use crate::text::clean_name;
use std::path::PathBuf;

pub const VARIABLE: &str = "GPUWHO_RECORDING";

pub fn run(settings: &Settings) -> Outcome {
    let Some(path) = settings.output.clone().or_else(inherited_recording) else {
        let message = format!("no recording to mark: {VARIABLE} is not set, so give --file");
        return Err(Failure::Usage(message));
    };
    let words = settings.operands.join(" ".as_ref());
    let name = clean_name(words.as_encoded_bytes().trim_ascii());
    if name.is_empty() {
        return Err(Failure::Usage("the name is empty".into()));
    }
    let kind = if settings.begins {
        MarkKind::Begin
    } else if settings.ends {
        MarkKind::End
    } else {
        MarkKind::Event
    };
    // This is not an error, which would end a script that has merely outlived `--duration`.
    if marks::append(&path, kind, &name)? == RecordingState::Ended {
        terminal::complain("the recording has ended, so this mark lies beyond it");
    }
    Ok(0)
}

/// `gpuwho record` sets the variable for the command that it runs.
fn inherited_recording() -> Option<PathBuf> {
    std::env::var_os(VARIABLE)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}
