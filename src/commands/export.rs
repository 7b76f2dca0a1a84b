//! `gpuwho report --csv` and `--perfetto`: where the text goes while the recording is read.

use super::front;
use super::outcome::Failure;
use crate::os::files::{self, Draft, IfExists};
use crate::recording::run::{Run, Sink};
use crate::report::export::Export;
use std::cell::RefCell;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;

const WRITTEN_AT_ONCE: usize = 64 * 1024;

/// Shared with the [`Sink`] that the run owns.
pub struct Exporting(Rc<RefCell<Stream>>);

struct Stream {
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
        Ok(Exporting(Rc::new(RefCell::new(Stream {
            text: export.opening().into(),
            export,
            file: created.map(|(draft, file)| DraftFile { draft, file }),
            failure: None,
        }))))
    }

    pub fn sink(&self) -> Sink {
        let stream = self.0.clone();
        Box::new(move |run, series, point| {
            let stream = &mut *stream.borrow_mut();
            stream
                .export
                .add_point(&mut stream.text, run, series, point);
            if stream.text.len() >= WRITTEN_AT_ONCE {
                stream.failure = stream.write().err();
            }
            stream.failure.is_none()
        })
    }

    /// A failed write has ended the reading early, so it comes before any complaint about the run.
    pub fn finish(self, run: Result<Run, String>) -> Result<(), Failure> {
        let stream = &mut *self.0.borrow_mut();
        if let Some(failure) = stream.failure.take() {
            return Err(failure);
        }
        let run = run?;
        stream.export.close(&mut stream.text, &run);
        stream.write()?;
        // The data have no place for a break or for damage.
        for note in &run.notes {
            crate::os::terminal::complain(note);
        }
        match stream.file.take() {
            Some(DraftFile { draft, file }) => Ok(draft.publish_whole(&file)?),
            None => Ok(()),
        }
    }
}

impl Stream {
    fn write(&mut self) -> Result<(), Failure> {
        match &mut self.file {
            Some(DraftFile { draft, file }) => draft.append(file, self.text.as_bytes())?,
            None => front::print(self.text.as_bytes())?,
        }
        self.text.clear();
        Ok(())
    }
}
