//! `gpuwho report`.

use super::export::{Exporting, WRITTEN_AT_ONCE};
use super::outcome::{Failure, Outcome};
use super::{appearance, front};
use crate::cli::{Format, Settings};
use crate::os::files::{self, IfExists};
use crate::os::terminal;
use crate::recording::builder::KeptPoints;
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
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

const PROGRESS_EVERY: Duration = Duration::from_millis(200);
/// As a file name, this stands for standard input or output.
const STANDARD_STREAM: &str = "-";

/// Where `-o` sends the page or an export.
#[derive(Clone, Copy)]
struct Target<'a> {
    /// `None` for standard output.
    path: Option<&'a Path>,
    if_exists: IfExists,
}

pub fn run(settings: &Settings) -> Outcome {
    let mut input = Path::new(&settings.operands[0]);
    if input == Path::new(STANDARD_STREAM) {
        input = Path::new("/dev/stdin");
    }
    // A mistake in `-o` should show before a long read, and not after it.
    let target = Target::of(settings, input)?;
    let by = match settings.by {
        Some(Grouping::Owner(kind)) => Some(kind),
        _ => None,
    };
    let request = Request {
        window: Window {
            since: settings.since.clone(),
            until: settings.until.clone(),
        },
        selection: Selection {
            gpus: settings.selection.gpus.clone(),
            pids: settings.selection.pids.clone(),
        },
        ..Request::default()
    };
    match (settings.format, by) {
        (Format::Csv, Some(kind)) => {
            let run = read(
                input,
                Request {
                    points: KeptPoints::None,
                    ..request
                },
            )?;
            let usage = Usage::of(&run, kind);
            for note in run
                .notes
                .iter()
                .map(String::as_str)
                .chain(usage.limitations(&run))
            {
                terminal::complain(note);
            }
            target.write(&[&csv::usage(&run, &usage)])?;
        }
        (Format::Csv, None) => export(input, request, Box::new(Csv::default()), target)?,
        (Format::Perfetto, _) => export(input, request, Box::new(Perfetto::default()), target)?,
        _ => summarise(input, request, settings, by, target)?,
    }
    Ok(0)
}

fn read(input: &Path, request: Request<'_>) -> Result<Run, String> {
    let source = RunSource::open(input, request)?;
    let mut progress = ProgressLine::new();
    let run = source.read_all(&mut |done, total| progress.show_reading(done, total));
    progress.clear();
    run
}

fn export(
    input: &Path,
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

fn summarise(
    input: &Path,
    request: Request<'_>,
    settings: &Settings,
    by: Option<OwnerKind>,
    target: Target<'_>,
) -> Result<(), Failure> {
    let is_json = settings.format == Format::Json;
    let lists_every_process = is_json && (by.is_none() || settings.all);
    let mut folded = FoldedProcesses::default();
    let run = read(
        input,
        Request {
            points: if is_json && settings.output.is_none() {
                KeptPoints::ForRegions
            } else {
                KeptPoints::All
            },
            listener: if lists_every_process {
                Some(&mut folded)
            } else {
                None
            },
            window: request.window,
            selection: request.selection,
        },
    )?;
    if settings.output.is_some() {
        let frame = page::frame(&settings.page, DataSource::Embedded);
        let data = page::data(
            &Summary::of(&run),
            TableOptions {
                by,
                all: settings.all,
            },
        );
        target.write(&[&frame.before_data, &data, frame.after_data])?;
        if target.path.is_none() {
            return Ok(());
        }
    }
    let summary = if lists_every_process {
        Summary::with_every_process(&run)
    } else {
        Summary::of(&run)
    };
    if is_json {
        return print_json(&summary, by, folded);
    }
    let options = text::Options {
        theme: appearance::theme(settings),
        by,
        all: settings.all,
    };
    front::print(text::render(&summary, options).as_bytes())
}

fn print_json(
    summary: &Summary<'_>,
    by: Option<OwnerKind>,
    folded: FoldedProcesses,
) -> Result<(), Failure> {
    let mut text = String::new();
    let mut result = Ok(());
    json::render(summary, by, folded, &mut |piece| {
        if text.len() >= WRITTEN_AT_ONCE {
            if result.is_ok() {
                result = front::print(text.as_bytes());
            }
            text.clear();
        }
        text += piece;
    });
    result.and_then(|()| front::print(text.as_bytes()))
}

impl<'a> Target<'a> {
    /// An earlier page can be made again, so a new one replaces it even without `--force`.
    fn of(settings: &'a Settings, input: &Path) -> Result<Target<'a>, String> {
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
        if existing.canonicalize().ok() == input.canonicalize().ok() {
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
