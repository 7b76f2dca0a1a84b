//! The events of the files before a window. A state that one of them began may still hold.

use super::folding::ProcessDetail;
use super::reader::RecordingReader;
use super::run::Run;
use crate::os::files;
use crate::os::lines::Lines;
use std::path::PathBuf;

/// Gives `later` those since the recorder last started. A file that cannot be read is passed over:
/// nothing of it was asked for.
pub fn read(paths: &[PathBuf], later: &mut Run) {
    for path in paths.iter().rev() {
        let Ok(file) = files::open(path) else {
            continue;
        };
        let mut run = Run::new();
        run.origin = later.origin;
        let mut reader = RecordingReader::new(ProcessDetail::Folded);
        let _ = Lines::new(Box::new(file)).finish(&mut |line| {
            // The recorder writes the type first.
            let kind = line
                .strip_prefix(b"{\"type\":")
                .unwrap_or_default()
                .trim_ascii_start();
            let wanted = [&b"\"header"[..], b"\"event", b"\"cleared"];
            if wanted.iter().any(|start| kind.starts_with(start)) {
                let _ = reader.feed(&mut run, line);
            }
        });
        let restart = run
            .parts
            .iter()
            .rfind(|part| part.is_whole)
            .map(|part| part.start);
        run.events
            .retain(|event| Some(super::ticks(event.seconds)) >= restart);
        later.events.splice(..0, run.events);
        later.cleared.append(&mut run.cleared);
        if restart.is_some() {
            break;
        }
    }
}
