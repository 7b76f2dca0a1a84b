//! `gpuwho report`.

use super::export::{Exporting, WRITTEN_AT_ONCE};
use super::outcome::{Failure, Outcome};
use super::{appearance, front, report_machines};
use crate::cli::{Format, Settings};
use crate::os::files::{self, IfExists};
use crate::os::terminal;
use crate::recording::builder::{KeptPoints, Listener};
use crate::recording::listing::Recordings;
use crate::recording::run::Run;
use crate::recording::selection::{Selection, Window};
use crate::recording::source::{Request, RunSource};
use crate::report::export::Export;
use crate::report::export::csv::{self, Csv};
use crate::report::export::perfetto::Perfetto;
use crate::report::folded::FoldedProcesses;
use crate::report::page::{self, DataSource, TableOptions};
use crate::report::summary::Summary;
use crate::report::usage::Usage;
use crate::report::{json, text};
use crate::snapshot::groups::Grouping;
use crate::snapshot::owner::OwnerKind;
use crate::wire::json_writer::{Spacing, Writer};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const PROGRESS_EVERY: Duration = Duration::from_millis(200);
/// As a file name, this stands for standard input or output.
const STANDARD_STREAM: &str = "-";

/// Where `-o` sends the page or an export.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// `None` for standard output.
    path: Option<&'a Path>,
    if_exists: IfExists,
}

pub fn run(settings: &Settings) -> Outcome {
    let path_of = |name: &OsString| {
        PathBuf::from(if name == STANDARD_STREAM {
            OsStr::new("/dev/stdin")
        } else {
            name
        })
    };
    let input = Recordings {
        named: settings.operands.iter().map(path_of).collect(),
        machine: settings.machine.clone(),
    };
    // A mistake in `-o` should show before a long read, and not after it.
    let target = Target::of(settings, &input)?;
    input.check_existence()?;
    let by = grouping(settings);
    let machines = input.machines()?;
    let can_sum = match settings.format {
        Format::Csv => by.is_some(),
        Format::Perfetto => false,
        _ => settings.output.is_none(),
    };
    match (settings.format, by) {
        _ if machines.len() > 1 && input.machine.is_none() && can_sum => {
            report_machines::run(settings, &input, &machines, target)?
        }
        (Format::Csv, Some(kind)) => {
            let run = ReadRun::of(input, settings)?.run;
            run.notes.iter().for_each(|note| terminal::complain(note));
            write_usage(&Usage::of(&run, kind), target)?;
        }
        (Format::Csv, None) => export(input, request(settings), Box::new(Csv::default()), target)?,
        (Format::Perfetto, _) => export(
            input,
            request(settings),
            Box::new(Perfetto::default()),
            target,
        )?,
        _ => summarise(input, settings, target)?,
    }
    Ok(0)
}

pub fn grouping(settings: &Settings) -> Option<OwnerKind> {
    match settings.by {
        Some(Grouping::Owner(kind)) => Some(kind),
        _ => None,
    }
}

fn request(settings: &Settings) -> Request<'static> {
    let chosen = &settings.selection;
    let typed = |kind| {
        chosen
            .owners
            .iter()
            .filter(|filter| filter.kind == kind)
            .map(|filter| filter.typed.clone())
            .collect()
    };
    Request {
        window: Window {
            since: settings.since.clone(),
            until: settings.until.clone(),
        },
        selection: Selection {
            gpus: chosen.gpus.clone(),
            pids: chosen.pids.clone(),
            users: typed(OwnerKind::User),
            jobs: typed(OwnerKind::Job),
        },
        ..Request::default()
    }
}

/// CSV has no place for what the figures leave out.
pub fn write_usage(usage: &Usage, target: Target<'_>) -> Result<(), Failure> {
    usage
        .limitations
        .iter()
        .for_each(|note| terminal::complain(note));
    target.write(&[&csv::usage(usage)])
}

fn read(input: Recordings, request: Request<'_>) -> Result<Run, String> {
    let source = RunSource::open(input, request)?;
    let mut progress = ProgressLine::new();
    let run = source.read_all(&mut |done, total| progress.show_reading(done, total));
    progress.clear();
    run
}

fn export(
    input: Recordings,
    request: Request<'_>,
    export: Box<dyn Export>,
    target: Target<'_>,
) -> Result<(), Failure> {
    let mut exporting = Exporting::begin(export, target.path, target.if_exists)?;
    let request = Request {
        points: KeptPoints::None,
        listener: Some(&mut exporting),
        window: request.window,
        selection: request.selection,
    };
    let run = match target.path {
        Some(_) => read(input, request),
        // A line of progress would stand among the data.
        None => RunSource::open(input, request)?.read_all(&mut |_, _| {}),
    };
    exporting.finish(run)
}

/// One machine's run, as the text, the JSON and the page need it.
pub struct ReadRun {
    pub run: Run,
    /// `None` unless the output lists every process.
    folded: Option<FoldedProcesses>,
}

impl ReadRun {
    pub fn of(input: Recordings, settings: &Settings) -> Result<ReadRun, String> {
        let is_json = settings.format == Format::Json;
        let mut folded =
            (is_json && (settings.by.is_none() || settings.all)).then(FoldedProcesses::default);
        let points = match settings.format {
            Format::Csv => KeptPoints::None,
            Format::Json if settings.output.is_none() => KeptPoints::ForRegions,
            _ => KeptPoints::All,
        };
        let listener = folded.as_mut().map(|folded| folded as &mut dyn Listener);
        let Request {
            window, selection, ..
        } = request(settings);
        let run = read(
            input,
            Request {
                window,
                selection,
                points,
                listener,
            },
        )?;
        Ok(ReadRun { run, folded })
    }

    pub fn write_json(self, out: &mut Writer, by: Option<OwnerKind>, printer: &mut Printer) {
        let summary = match self.folded {
            Some(_) => Summary::with_every_process(&self.run),
            None => Summary::of(&self.run),
        };
        json::write(
            out,
            &summary,
            by,
            self.folded.unwrap_or_default(),
            &mut |piece| printer.add(piece),
        );
    }
}

fn summarise(input: Recordings, settings: &Settings, target: Target<'_>) -> Result<(), Failure> {
    let (by, all) = (grouping(settings), settings.all);
    let read = ReadRun::of(input, settings)?;
    if settings.output.is_some() {
        let frame = page::frame(&settings.page, DataSource::Embedded);
        let data = page::data(&Summary::of(&read.run), TableOptions { by, all });
        target.write(&[&frame.before_data, &data, frame.after_data])?;
        if target.path.is_none() {
            return Ok(());
        }
    }
    if settings.format == Format::Json {
        let mut printer = Printer::default();
        let mut out = Writer::new(Spacing::Indented);
        read.write_json(&mut out, by, &mut printer);
        return printer.finish(&(out.take_text() + "\n"));
    }
    let options = text::Options {
        theme: appearance::theme(settings),
        by,
        all,
    };
    front::print(text::render(Summary::of(&read.run), options).as_bytes())
}

/// Prints a long text in large pieces, and keeps the first failure.
#[derive(Default)]
pub struct Printer {
    text: String,
    failure: Option<Failure>,
}

impl Printer {
    pub fn add(&mut self, piece: &str) {
        if self.text.len() >= WRITTEN_AT_ONCE {
            if self.failure.is_none() {
                self.failure = front::print(self.text.as_bytes()).err();
            }
            self.text.clear();
        }
        self.text += piece;
    }

    pub fn finish(self, last: &str) -> Result<(), Failure> {
        self.failure
            .map_or_else(|| front::print((self.text + last).as_bytes()), Err)
    }
}

impl<'a> Target<'a> {
    /// An earlier page can be made again, so a new one replaces it even without `--force`.
    fn of(settings: &'a Settings, input: &Recordings) -> Result<Target<'a>, String> {
        let path = settings
            .output
            .as_deref()
            .filter(|&path| path != Path::new(STANDARD_STREAM));
        let Some(existing) = path.filter(|path| path.is_file()) else {
            return Ok(Target {
                path,
                if_exists: IfExists::Fail,
            });
        };
        if input
            .named
            .iter()
            .any(|named| named.canonicalize().ok() == existing.canonicalize().ok())
        {
            return Err(format!(
                "{} is the recording itself; give the output another name",
                crate::text::path(existing)
            ));
        }
        let makes_page = matches!(settings.format, Format::Text | Format::Json);
        if settings.force || (makes_page && is_page(existing)) {
            Ok(Target {
                path,
                if_exists: IfExists::Replace,
            })
        } else {
            Err(files::exists_already(existing))
        }
    }

    fn write(&self, parts: &[&str]) -> Result<(), Failure> {
        let parts = Vec::from_iter(parts.iter().map(|part| part.as_bytes()));
        match self.path {
            Some(path) => Ok(files::write_whole(path, self.if_exists, &parts)?),
            None => parts.into_iter().try_for_each(front::print),
        }
    }
}

/// It appears only once reading has proved to be slow.
struct ProgressLine {
    updated_at: Instant,
    is_slow: bool,
}

impl ProgressLine {
    fn new() -> ProgressLine {
        ProgressLine {
            updated_at: Instant::now(),
            is_slow: false,
        }
    }

    fn show_reading(&mut self, done: u64, total: u64) {
        if self.updated_at.elapsed() >= PROGRESS_EVERY {
            self.updated_at = Instant::now();
            self.is_slow = true;
            let percent = (done * 100 / total.max(1)).min(100);
            terminal::show_progress(&format!("Reading: {percent}%"));
        }
    }

    fn clear(&self) {
        if self.is_slow {
            terminal::show_progress("");
        }
    }
}

fn is_page(path: &Path) -> bool {
    let Ok(mut file) = files::open(path) else {
        return false;
    };
    let mut start = [0; page::SIGNATURE.len()];
    file.read_exact(&mut start).is_ok() && start == page::SIGNATURE.as_bytes()
}
