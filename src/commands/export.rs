//! `gpuwho report --csv` and `--perfetto`: where the text goes while the recording is read.

use super::front;
use super::outcome::Failure;
use crate::os::files::{self, Draft, IfExists};
use crate::recording::builder::Listener;
use crate::recording::run::{RecordedProcess, Run};
use crate::recording::{Point, Series};
use crate::report::export::Export;

use std::fs::File;
use std::path::Path;

pub const WRITTEN_AT_ONCE: usize = 64 * 1024;

/// An export that is being written.
pub struct Exporting {
    export: Box<dyn Export>,
    /// What has yet to be written.
    text: String,
    /// `None` for standard output.
    file: Option<DraftFile>,
    failure: Option<Failure>,
}

struct DraftFile {
    draft: Draft,
    file: File,
}

impl Exporting {
    pub fn begin(
        export: Box<dyn Export>,
        path: Option<&Path>,
        if_exists: IfExists,
    ) -> Result<Exporting, Failure> {
        files::survive_size_limit();
        let created = path
            .map(|path| Draft::create(path, if_exists))
            .transpose()?;
        Ok(Exporting {
            text: export.opening().into(),
            export,
            file: created.map(|(draft, file)| DraftFile { draft, file }),
            failure: None,
        })
    }

    /// A failed write has ended the reading early, so it comes before any complaint about the run.
    pub fn finish(mut self, run: Result<Run, String>) -> Result<(), Failure> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let run = run?;
        self.export.close(&mut self.text, &run);
        self.write()?;
        // The data have no place for a break or for damage.
        for note in &run.notes {
            crate::os::terminal::complain(note);
        }
        match self.file.take() {
            Some(DraftFile { draft, file }) => Ok(draft.publish_whole(&file)?),
            None => Ok(()),
        }
    }

    fn write_if_full(&mut self) {
        if self.text.len() >= WRITTEN_AT_ONCE && self.failure.is_none() {
            self.failure = self.write().err();
        }
    }

    fn write(&mut self) -> Result<(), Failure> {
        match &mut self.file {
            Some(DraftFile { draft, file }) => draft.append(file, self.text.as_bytes())?,
            None => front::print(self.text.as_bytes())?,
        }
        self.text.clear();
        Ok(())
    }
}

impl Listener for Exporting {
    fn point(&mut self, run: &Run, series: &Series, point: Point) {
        self.export.add_point(&mut self.text, run, series, point);
        self.write_if_full();
    }

    fn before_folding(&mut self, run: &Run, process: &RecordedProcess) {
        self.export.add_process(&mut self.text, run, process);
        self.write_if_full();
    }

    fn wants_more(&self) -> bool {
        self.failure.is_none()
    }
}
