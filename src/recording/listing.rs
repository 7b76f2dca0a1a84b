//! Which files make up a recording, in which order, and what time they cover.

use super::header::{Header, without_padding};
use super::reader::sample_line;
use super::selection::{Coverage, Window};
use super::{TICKS_A_SECOND, Ticks, folder, ticks};
use crate::os::files;
use crate::os::lines::Lines;
use crate::text;
use crate::wire::json_reader::Value;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// A header is looked for in this much of a file's start.
const HEAD_BYTES: u64 = 16 << 10;
/// No file of a folder covers more than this.
const FILE_SPAN_SECONDS: f64 = folder::LONGEST_FILE_SECONDS + 60.0;
/// Stands for the name of a machine that had none.
const UNNAMED: &str = "(unnamed)";

/// The files and folders that the user has named.
#[derive(Clone, Default)]
pub struct Recordings {
    pub named: Vec<PathBuf>,
    /// Only the files of the machine with this name count.
    pub machine: Option<String>,
}

/// What the first line of a file says.
struct Head {
    header: Header,
    machine: String,
}

/// A file, and its first line if that is a header.
struct Listed {
    path: PathBuf,
    head: Option<Head>,
}

impl Listed {
    /// In Unix seconds.
    fn start(&self) -> Option<f64> {
        Some(self.head.as_ref()?.header.start_unix_seconds())
    }
}

impl Recordings {
    pub fn at(path: &Path) -> Recordings {
        Recordings {
            named: vec![path.into()],
            machine: None,
        }
    }

    pub fn check_existence(&self) -> Result<(), String> {
        for path in &self.named {
            path.metadata()
                .map_err(|error| files::failure("read", path, error))?;
        }
        Ok(())
    }

    /// What a message calls them.
    pub fn name(&self) -> String {
        let paths = match &self.named[..] {
            [first, _, _, _, ..] => {
                format!("{} and {} more", text::path(first), self.named.len() - 1)
            }
            all => Vec::from_iter(all.iter().map(|path| text::path(path))).join(", "),
        };
        match (&self.machine, self.named.len()) {
            (Some(machine), _) => format!("the recording of {machine} in {paths}"),
            (None, 1) => paths,
            (None, _) => format!("the recording in {paths}"),
        }
    }

    /// Whether they are one file or pipe, which is lost altogether if it cannot be read.
    pub fn is_one_file(&self) -> bool {
        matches!(&self.named[..], [only] if !only.is_dir())
    }

    /// Otherwise a machine whose recorder never ran would be missing from a sum without a word.
    pub fn notes_on_empty_folders(&self) -> Vec<String> {
        let is_empty =
            |path: &&PathBuf| folder::recordings(path).is_ok_and(|files| files.is_empty());
        let empty = self
            .named
            .iter()
            .filter(|_| self.named.len() > 1)
            .filter(is_empty);
        Vec::from_iter(
            empty.map(|path| format!("Left out: {} holds no recording.", text::path(path))),
        )
    }

    /// The names of the machines that made them, in order.
    pub fn machines(&self) -> Result<Vec<String>, String> {
        Ok(machines_of(&self.listed()?))
    }

    /// The files that can reach into the window, in order of time. Their names do not decide that,
    /// since a name may have been made after a file whose clock was wrong.
    pub fn paths(&self, window: Window<f64>) -> Result<Vec<PathBuf>, String> {
        let mut files = self.listed()?;
        let machines = machines_of(&files);
        let all_machines = || machines.join(", ");
        match &self.machine {
            Some(wanted)
                if !machines.is_empty()
                    && !machines
                        .iter()
                        .any(|machine| machine.eq_ignore_ascii_case(wanted)) =>
            {
                return Err(format!(
                    "no recording is of '{}'; the machines are {}",
                    text::clean(wanted),
                    all_machines()
                ));
            }
            Some(wanted) => files.retain(|file| {
                file.head
                    .as_ref()
                    .is_none_or(|head| head.machine.eq_ignore_ascii_case(wanted))
            }),
            None if machines.len() > 1 => {
                return Err(format!(
                    "a page or an export is of one machine; choose it with --machine: {}",
                    all_machines()
                ));
            }
            None => {}
        }
        // Only one recorder's files are known not to overlap.
        if self.named.len() == 1
            && files
                .iter()
                .all(|file| folder::time_of(&file.path).is_some())
        {
            drop_outside(&mut files, window);
        }
        Ok(files.into_iter().map(|file| file.path).collect())
    }

    /// A file that is named twice counts once. One without a header stays behind the file before it.
    fn listed(&self) -> Result<Vec<Listed>, String> {
        let mut paths = Vec::new();
        for named in &self.named {
            paths.extend(if named.is_dir() {
                folder::recordings(named)?
            } else {
                vec![named.clone()]
            });
        }
        if self.named.len() > 1 {
            let mut seen = BTreeSet::new();
            paths.retain(|path| seen.insert(path.canonicalize().unwrap_or(path.clone())));
        }
        let mut place = Ticks::MIN;
        let mut placed = Vec::from_iter(paths.into_iter().map(|path| {
            let file = Listed {
                head: head_of(&path),
                path,
            };
            place = file.start().map_or(place, ticks);
            (place, file)
        }));
        placed.sort_by_key(|(place, _)| *place);
        Ok(placed.into_iter().map(|(_, file)| file).collect())
    }
}

fn machines_of(files: &[Listed]) -> Vec<String> {
    let mut machines = BTreeSet::new();
    machines.extend(
        files
            .iter()
            .filter_map(|file| Some(&file.head.as_ref()?.machine)),
    );
    machines.into_iter().cloned().collect()
}

/// One file always remains.
fn drop_outside(files: &mut Vec<Listed>, window: Window<f64>) {
    if let Some(since) = window.since {
        let begins_before = |file: &Listed| file.start().is_some_and(|start| start < since);
        if let Some(last) = files.iter().rposition(begins_before) {
            // That is the one which reaches into the window, unless it came from a wrong clock.
            let reaches_in = |file: &Listed| {
                file.start()
                    .is_some_and(|start| start > since - FILE_SPAN_SECONDS)
                    && last_time(&file.path).is_some_and(|end| end > since)
            };
            let first = files[..last].iter().position(reaches_in).unwrap_or(last);
            files.drain(first + 1..=last);
            files.drain(..first);
        }
    }
    let begins_after = |file: &Listed| {
        file.start()
            .zip(window.until)
            .is_some_and(|(start, until)| start > until)
    };
    files.truncate(
        files
            .iter()
            .position(begins_after)
            .map_or(files.len(), |end| end.max(1)),
    );
}

/// `None` if no file begins with a header.
pub fn coverage(paths: &[PathBuf]) -> Option<Coverage> {
    let first = paths.iter().find_map(|path| first_header(path))?;
    let (last, last_start) = paths
        .iter()
        .enumerate()
        .rev()
        .find_map(|(position, path)| Some((position, first_header(path)?.start_unix_seconds())))?;
    // A short file from a wrong clock may lie within the time of the one before it.
    let may_end_last = |path: &&PathBuf| {
        first_header(path)
            .is_none_or(|header| header.start_unix_seconds() > last_start - FILE_SPAN_SECONDS)
    };
    let ends = paths[..=last]
        .iter()
        .rev()
        .take_while(may_end_last)
        .filter_map(|path| last_time(path));
    Some(Coverage {
        origin: first.origin,
        start: first.start_unix_seconds(),
        end: ends.reduce(f64::max)?,
    })
}

fn lines_of(path: &Path, max_bytes: u64) -> Option<Lines> {
    // Opening a pipe would wait, and reading it would take its lines away.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    Some(Lines::new(Box::new(file.take(max_bytes))))
}

fn read_head(lines: &mut Lines) -> Option<Head> {
    loop {
        let line = lines.next().ok()??;
        if !line.is_empty() {
            let machine = Value::parse(without_padding(line))?.get("hostname").name();
            return Some(Head {
                header: Header::parse(line).ok()??,
                machine: machine.unwrap_or(UNNAMED.into()),
            });
        }
    }
}

fn head_of(path: &Path) -> Option<Head> {
    read_head(&mut lines_of(path, HEAD_BYTES)?)
}

pub fn first_header(path: &Path) -> Option<Header> {
    head_of(path).map(|head| head.header)
}

/// In Unix seconds. The whole file is skimmed, since any later header may move the origin.
fn last_time(path: &Path) -> Option<f64> {
    let mut lines = lines_of(path, u64::MAX)?;
    let header = read_head(&mut lines)?.header;
    let mut origin = header.origin.unix_seconds;
    let mut time = header.start_unix_seconds();
    while let Ok(Some(line)) = lines.next() {
        if let [b'[', numbers @ ..] = without_padding(line) {
            let at = sample_line::first_number(numbers);
            time = at.map_or(time, |at| time.max(origin + at / TICKS_A_SECOND));
        } else if may_be_header(line)
            && let Ok(Some(header)) = Header::parse(line)
        {
            // As in a run, a segment that would overlap the one before is shown later.
            let shift = (time - header.start_unix_seconds()).max(0.0);
            origin = header.origin.unix_seconds + shift;
            time = header.start_unix_seconds() + shift;
        }
    }
    Some(time)
}

/// The recorder writes the type first, so most lines can be passed over without being parsed.
fn may_be_header(line: &[u8]) -> bool {
    line.strip_prefix(b"{\"type\":\"")
        .is_none_or(|kind| kind.starts_with(b"header"))
}
