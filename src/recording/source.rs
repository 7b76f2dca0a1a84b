//! Opens what the user names, and reads it as far as it is written: a recording, a folder of them,
//! or a run of `cupti_profiler`.

use super::builder::{KeptPoints, Listener, RunBuilder};
use super::header::Header;
use super::listing::Recordings;
use super::open_file::{OpenFile, ReadFile};
use super::profiler::{self, Importer};
use super::reader::Reader;
use super::run::Run;
use super::selection::{Selection, Window, names_gpu_of};
use super::{OnProgress, earlier, listing, ticks};
use crate::os::files;
use crate::text;
use crate::time::Moment;
use std::path::PathBuf;
use std::time::Instant;

/// How far the reading has got.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// All that has been written so far is in the run.
    Complete,
    Reading {
        percent: u64,
    },
}

/// What to read of a recording.
#[derive(Default)]
pub struct Request<'a> {
    pub window: Window<Moment>,
    pub selection: Selection,
    pub points: KeptPoints,
    pub listener: Option<&'a mut dyn Listener>,
}

/// A run, and the files that it is being read from.
pub struct RunSource<'a> {
    builder: RunBuilder<'a>,
    pub bytes_read: u64,
    recordings: Recordings,
    importer: Option<Importer>,
    reader: Reader,
    /// The files before the open one, in order.
    read_files: Vec<ReadFile>,
    file: Option<OpenFile>,
    /// In Unix seconds.
    window: Window<f64>,
    /// What has been read was taken for the whole recording, so nothing can be added to it.
    is_finished: bool,
}

impl<'a> RunSource<'a> {
    pub fn open(recordings: Recordings, request: Request<'a>) -> Result<RunSource<'a>, String> {
        recordings.check_existence()?;
        let window = request.window;
        let mut builder = RunBuilder::new(request.selection, request.points, request.listener);
        let manifest = manifest_among(&recordings);
        if manifest.is_some() && recordings.named.len() > 1 {
            return Err("a run of cupti_profiler cannot be read together with others".into());
        }
        builder.run.is_of_folder = manifest.is_none() && !recordings.is_one_file();
        if recordings.machine.is_none() {
            builder.run.notes = recordings.notes_on_empty_folders();
        }
        let importer = manifest
            .map(|manifest| Importer::open(manifest, &mut builder))
            .transpose()?;
        let mut source = RunSource {
            builder,
            bytes_read: 0,
            recordings,
            importer,
            reader: Reader::default(),
            read_files: Vec::new(),
            file: None,
            window: Window::default(),
            is_finished: false,
        };
        if !window.is_unlimited() {
            source.set_window(Window {
                since: window.since.as_ref(),
                until: window.until.as_ref(),
            })?;
        }
        Ok(source)
    }

    fn set_window(&mut self, typed: Window<&Moment>) -> Result<(), String> {
        let coverage = match &self.importer {
            Some(importer) => Some(importer.coverage(self.builder.run.origin)),
            None => listing::coverage(&self.paths()?),
        };
        let Some(coverage) = coverage else {
            if self
                .recordings
                .named
                .iter()
                .all(|path| path.is_file() || path.is_dir())
            {
                // Reading it will say what is wrong with it.
                return Ok(());
            }
            return Err("--since and --until need a file, not a pipe".into());
        };
        self.window = coverage
            .select(typed)
            .map_err(|problem| format!("{} {problem}", self.recordings.name()))?;
        if let Some(note) = coverage.describe_shortfall(typed, self.window) {
            self.builder.run.note(note);
        }
        let in_ticks = |unix_seconds| ticks(unix_seconds - coverage.origin.unix_seconds);
        self.builder.run.origin = coverage.origin;
        self.builder.run.window = Window {
            since: self.window.since.map(in_ticks),
            until: self.window.until.map(in_ticks),
        };
        if self.importer.is_none() {
            let first = self.paths()?.into_iter().next();
            let mut earlier = self.recordings.paths(Window::default())?;
            earlier.truncate(
                earlier
                    .iter()
                    .position(|path| Some(path) == first.as_ref())
                    .unwrap_or(0),
            );
            earlier::read(&earlier, &mut self.builder);
            self.reader = Reader::counting_from(coverage.origin);
        }
        Ok(())
    }

    fn paths(&self) -> Result<Vec<PathBuf>, String> {
        self.recordings.paths(self.window)
    }

    pub fn run(&self) -> &Run {
        &self.builder.run
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Whether reading on would not give what reading anew would.
    pub fn is_outdated(&self) -> bool {
        if let Some(importer) = &self.importer {
            return importer.is_replaced();
        }
        let Ok(paths) = self.paths() else {
            return true;
        };
        let open = self.file.iter().map(|file| &file.path);
        let known = self.read_files.iter().map(|file| &file.path).chain(open);
        let new_files = paths.len().checked_sub(known.clone().count());
        new_files.is_none_or(|count| count > 0 && self.is_finished)
            || known.zip(&paths).any(|(known, path)| known != path)
            || self.read_files.iter().any(ReadFile::has_changed)
            || self.file.as_ref().is_some_and(OpenFile::is_replaced)
            // An empty folder may have become a profiler's run.
            || manifest_among(&self.recordings).is_some()
    }

    /// Reads what has been written since the last call, and finishes the run once its writer has
    /// gone. Past `deadline` it begins no further file.
    pub fn follow(&mut self, deadline: Option<Instant>) -> Result<Progress, String> {
        if self.is_finished {
            return Ok(Progress::Complete);
        }
        let progress = self.advance(&mut |_, _| {}, deadline)?;
        let only_marks_for = self.builder.time_with_only_marks();
        let is_being_written = self
            .file
            .as_ref()
            .is_none_or(|file| file.is_being_written(only_marks_for));
        if progress == Progress::Complete && (self.builder.run.has_ended || !is_being_written) {
            self.finish()?;
        }
        Ok(progress)
    }

    /// The notes that the run gets if nothing more is written.
    pub fn pending_notes(&self) -> Vec<String> {
        match (&self.importer, &self.file) {
            (Some(importer), _) if !self.is_finished => importer.pending_notes(),
            (_, Some(file)) => Vec::from_iter(describe_damage(
                self.reader.damaged_lines,
                &text::path(&file.path),
            )),
            _ => Vec::new(),
        }
    }

    fn advance(
        &mut self,
        progress: OnProgress<'_>,
        deadline: Option<Instant>,
    ) -> Result<Progress, String> {
        if let Some(importer) = &mut self.importer {
            self.bytes_read = importer.advance(&mut self.builder, progress)?;
            return Ok(Progress::Complete);
        }
        let paths = self.paths()?;
        let size = |path: &PathBuf| path.metadata().map_or(0, |file| file.len());
        let total: u64 = paths.iter().map(size).sum();
        let mut progress = |bytes_read| progress(bytes_read, total);

        let known_count = self.read_files.len() + usize::from(self.file.is_some());
        for path in paths.iter().skip(known_count) {
            self.read_new_lines(&mut progress)?;
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                let percent = self.bytes_read * 100 / total.max(1);
                return Ok(Progress::Reading { percent });
            }
            self.leave_file()?;
            match OpenFile::open(path) {
                Ok(file) => self.file = Some(file),
                Err(error) => {
                    self.read_files.push(ReadFile::unopened(path));
                    self.give_up(files::failure("read", path, error))?;
                }
            }
        }
        self.read_new_lines(&mut progress)?;
        Ok(Progress::Complete)
    }

    /// In a folder, one bad file costs only itself.
    fn give_up(&mut self, problem: String) -> Result<(), String> {
        if let Some(file) = &mut self.file {
            file.is_given_up = true;
        }
        if self.recordings.is_one_file() && self.builder.run.extent.is_none() {
            return Err(problem);
        }
        self.builder.run.note(format!("Left out: {problem}."));
        Ok(())
    }

    fn read_new_lines(&mut self, progress: &mut dyn FnMut(u64)) -> Result<(), String> {
        let Some(file) = self.file.as_mut().filter(|file| !file.is_given_up) else {
            return Ok(());
        };
        let name = text::path(&file.path);
        let with_name = |problem| format!("{name} {problem}");
        file.before_reading();
        while !self.builder.is_abandoned() {
            let bytes_before = file.lines.bytes_read;
            match file.lines.next() {
                Ok(None) => {
                    file.after_reading();
                    return Ok(());
                }
                Ok(Some(b"")) => {}
                Ok(Some(line)) => {
                    if !file.has_header && Header::parse(line).map_err(with_name)?.is_none() {
                        return self.give_up(not_a_recording(&name));
                    }
                    file.has_header = true;
                    self.reader
                        .feed(line, &mut |record| self.builder.add(record))
                        .map_err(with_name)?;
                }
                Err(error) => {
                    let action = if file.has_header {
                        "read the rest of"
                    } else {
                        "read"
                    };
                    let problem = files::failure(action, &file.path, error);
                    return self.give_up(problem);
                }
            }
            if file.lines.bytes_read > bytes_before {
                self.bytes_read += file.lines.bytes_read - bytes_before;
                progress(self.bytes_read);
            }
        }
        Ok(())
    }

    /// Reads the open file's last line even if it has no end, and closes the file.
    fn leave_file(&mut self) -> Result<(), String> {
        let Some(file) = self.file.take() else {
            return Ok(());
        };
        let outcome = self.read_last_line(&file);
        self.read_files.push(file.close());
        outcome
    }

    fn read_last_line(&mut self, file: &OpenFile) -> Result<(), String> {
        if file.is_given_up {
            return Ok(());
        }
        let name = text::path(&file.path);
        let with_name = |problem| format!("{name} {problem}");
        let rest = file.lines.unfinished();
        if !file.has_header && Header::parse(rest).map_err(with_name)?.is_none() {
            let problem = if rest.is_empty() {
                format!("{name} is empty")
            } else {
                not_a_recording(&name)
            };
            return self.give_up(problem);
        }
        self.reader
            .feed(rest, &mut |record| self.builder.add(record))
            .map_err(with_name)?;
        let damaged_lines = self.reader.end_file(&mut |record| self.builder.add(record));
        if let Some(note) = describe_damage(damaged_lines, &name) {
            self.builder.run.note(note);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), String> {
        self.leave_file()?;
        self.reader.end_file(&mut |record| self.builder.add(record));
        if let Some(importer) = &mut self.importer {
            importer.finish(&mut self.builder);
        }
        self.builder.finish();
        self.is_finished = true;
        Ok(())
    }

    /// Reads what is there now, and treats that as the whole recording.
    pub fn read_all(mut self, progress: OnProgress<'_>) -> Result<Run, String> {
        self.advance(progress, None)?;
        self.finish()?;
        if !self.builder.run.has_samples() {
            return Err(self.describe_emptiness());
        }
        if let Some(problem) = self.unmatched_selection() {
            return Err(format!("{} {problem}", self.recordings.name()));
        }
        Ok(self.builder.run)
    }

    /// A mistyped `--gpu` must not look like a GPU that did nothing.
    fn unmatched_selection(&self) -> Option<String> {
        let run = &self.builder.run;
        let of_gpus = || run.series.iter().filter(|series| series.is_of_gpu);
        let is_known = |typed: &&String| of_gpus().any(|series| names_gpu_of(typed, series));
        if let Some(typed) = run.selection.gpus.iter().find(|typed| !is_known(typed)) {
            return Some(format!(
                "has no GPU with the index or address '{}'",
                text::clean(typed)
            ));
        }
        if let Some(pid) = self
            .builder
            .family
            .unseen
            .first()
            .filter(|_| self.importer.is_none())
        {
            return Some(format!("has no process with the PID {pid} in that time"));
        }
        let has_process = !run.selection.chooses_processes()
            || run
                .processes
                .iter()
                .any(|process| run.shows_process(process));
        let chosen_by = if run.selection.pids.is_empty() {
            "of that user or job"
        } else {
            "with that PID"
        };
        (!has_process).then(|| format!("has no process {chosen_by} in that time"))
    }

    fn describe_emptiness(&self) -> String {
        let what = if self.builder.run.extent.is_none() && self.importer.is_none() {
            "no recording (*.gpuwho)"
        } else {
            "no samples"
        };
        let mut message = format!("{} holds {what}", self.recordings.name());
        if !self.window.is_unlimited() {
            message += " in that time";
        }
        for note in &self.builder.run.notes {
            message += "\n";
            message += note;
        }
        message
    }
}

fn manifest_among(recordings: &Recordings) -> Option<PathBuf> {
    recordings
        .named
        .iter()
        .find_map(|path| profiler::manifest_of(path))
}

fn describe_damage(lines: usize, file: &str) -> Option<String> {
    (lines > 0).then(|| {
        format!(
            "Skipped {} of {file}.",
            text::counted(lines, "torn or damaged line")
        )
    })
}

fn not_a_recording(name: &str) -> String {
    format!(
        "{name} is not a gpuwho recording, which is UTF-8 text that begins with a header; \
         unpack it if it is compressed"
    )
}
