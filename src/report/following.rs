//! The routes of `gpuwho serve FILE`: the page, and the data of a recording that may still grow.
//!
//! What is served equals what `report` would show of the same files. So only growth is followed,
//! and after any other change everything is read anew.

use super::changes::{ChangeLog, Changes};
use super::page::{self, DataSource, TableOptions};
use super::page_data::{self, Extent};
use super::summary::Summary;
use crate::recording::Ticks;

use crate::recording::source::{Progress, Request, RunSource};

use crate::recording::listing::Recordings;
use crate::wire::http_server::Response;
use crate::wire::json_writer::{With, Writer, compact};
use std::time::{Duration, Instant};

const REFRESH_EVERY: Duration = Duration::from_millis(250);
/// A long read is spread over several requests, so that `/metrics` is answered in between.
const LONGEST_READ: Duration = Duration::from_millis(1500);

/// A recording that is being served.
pub struct Following {
    recordings: Recordings,
    pub page: Response,
    /// The error says why the recording cannot be read.
    source: Result<RunSource<'static>, String>,
    progress: Progress,
    refreshed_at: Option<Instant>,
    /// Grows by one with every change.
    revision: u64,
    /// What the run was like at that revision.
    state: Option<State>,
    log: ChangeLog,
    /// The whole run at that revision. It is made once, however many pages ask for it.
    everything: Option<Response>,
}

#[derive(Clone, Copy, PartialEq)]
struct State {
    bytes_read: u64,
    is_finished: bool,
    generation: u64,
    /// The page counts all times from here.
    start: Ticks,
}

impl Following {
    pub fn new(recordings: Recordings, options: &page::Options) -> Following {
        let frame = page::frame(options, DataSource::Server);
        // A page can outlive a server. Revisions start at the current time, so that the next server
        // does not use one that the page has seen already.
        let revision = (crate::os::clock::unix_seconds() * 1000.0) as u64;
        Following {
            recordings,
            page: Response::ok("text/html", frame.before_data + frame.after_data),
            source: Err(String::new()),
            progress: Progress::Complete,
            refreshed_at: None,
            revision,
            state: None,
            log: ChangeLog::default(),
            everything: None,
        }
    }

    /// Reads all that is there. Fails if the file exists and cannot be used; a missing or empty one
    /// may yet be written.
    pub fn start(&mut self) -> Result<(), String> {
        self.refresh(None);
        let mut files = self
            .recordings
            .named
            .iter()
            .filter_map(|path| path.metadata().ok());
        let has_content = files.any(|file| file.len() > 0);
        match &self.source {
            Err(problem) if has_content => Err(problem.clone()),
            _ => Ok(()),
        }
    }

    fn refresh(&mut self, deadline: Option<Instant>) {
        if !self
            .source
            .as_ref()
            .is_ok_and(|source| !source.is_outdated())
        {
            // The old run is freed first, or two would be in memory at once.
            self.source = Err(String::new());
            self.state = None;
            self.everything = None;
            self.source = RunSource::open(self.recordings.clone(), Request::default());
        }
        if let Ok(source) = &mut self.source {
            match source.follow(deadline) {
                Ok(progress) => self.progress = progress,
                Err(problem) => self.source = Err(problem),
            }
        }
        if self.progress == Progress::Complete {
            self.note_changes();
        }
        self.refreshed_at = Some(Instant::now());
    }

    fn note_changes(&mut self) {
        let Ok(source) = &self.source else {
            return;
        };
        let state = State {
            bytes_read: source.bytes_read,
            is_finished: source.is_finished(),
            generation: source.run().generation,
            start: source.run().span().start,
        };
        let earlier = self.state.replace(state);
        if earlier == Some(state) {
            return;
        }
        let is_continued = earlier.is_some_and(|earlier| {
            earlier.generation == state.generation && earlier.start == state.start
        });
        if !is_continued {
            self.log = ChangeLog::default();
        }
        self.revision += 1;
        self.everything = None;
        self.log.add_revision(&Summary::of(source.run()));
    }

    /// With `after=REVISION`, only what has changed since, or null if nothing has. The tables
    /// are costly for a long run, so while it grows such an answer has them only with `&tables`.
    pub fn data(&mut self, query: &str) -> Response {
        let is_due = self
            .refreshed_at
            .is_none_or(|at| at.elapsed() >= REFRESH_EVERY);
        if is_due || self.progress != Progress::Complete {
            self.refresh(Some(Instant::now() + LONGEST_READ));
        }
        let path = self.recordings.name();
        let source = match (&self.source, self.progress) {
            (Ok(_), Progress::Reading { percent }) => {
                return waiting(&format!("Reading {path}: {percent}%"));
            }
            (Ok(source), _) if source.run().has_samples() => source,
            (Err(problem), _) if self.recordings.check_existence().is_ok() => {
                return waiting(problem);
            }
            _ => return waiting(&format!("Waiting for {path}")),
        };
        let before_tables = query.strip_suffix("&tables");
        let known: Option<u64> = before_tables
            .unwrap_or(query)
            .strip_prefix("after=")
            .and_then(|revision| revision.parse().ok());
        if known == Some(self.revision) {
            return json("null".into());
        }
        if known.is_none()
            && let Some(answer) = &self.everything
        {
            return answer.clone();
        }
        let missed = known.and_then(|known| self.revision.checked_sub(known));
        let changes = missed.and_then(|missed| self.log.latest(missed as usize));
        let no_changes = Changes::default();
        let extent = match known {
            None => Extent::Everything,
            Some(_) => Extent::Only(changes.as_ref().unwrap_or(&no_changes)),
        };
        let mut summary = Summary::of(source.run());
        summary.notes.extend(source.pending_notes());
        let has_tables = known.is_none() || before_tables.is_some() || source.is_finished();
        let tables = has_tables.then(TableOptions::default);
        let run = With(|out: &mut Writer| page_data::write(out, &summary, extent, tables));
        let answer = json(compact(&With(|out: &mut Writer| {
            out.object(&[
                ("revision", &self.revision),
                ("isLive", &!source.is_finished()),
                ("isTooOld", &(known.is_some() && changes.is_none())),
                ("run", &run),
            ])
        })));
        if known.is_none() {
            self.everything = Some(answer.clone());
        }
        answer
    }
}

fn json(text: String) -> Response {
    Response::ok("application/json", text)
}

fn waiting(reason: &str) -> Response {
    let object = With(|out: &mut Writer| out.object(&[("waiting", &reason)]));
    json(compact(&object))
}
