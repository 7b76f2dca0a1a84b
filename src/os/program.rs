//! Running another program, under a deadline and safely even as root.

use super::messages::Message;
use super::root::Root;
use super::worker::{first_readable, tell_front};
use super::{hang_markers, lock, reason, signals};
use rustix::fd::AsFd;
use rustix::process::{self, Pid, Signal};
use std::io::{PipeReader, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const OUTPUT_LIMIT: usize = 4 << 20;
/// A killed program is gone within this time, unless it is stuck in the kernel.
const TIME_TO_DIE: Duration = Duration::from_millis(20);

/// Why a program gave no output.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    NotFound,
    /// Why it was not started.
    Refused(String),
    TimedOut,
}

/// What a program printed, and how it ended.
pub struct Output {
    pub status: Option<i32>,
    /// Standard output and standard error together.
    pub text: String,
}

/// A program that has been found, and may be run.
pub struct Program {
    path: PathBuf,
    /// Where runs of gpuwho tell each other that this program is stuck.
    root_path: PathBuf,
    /// Runs that were killed and have not ended. No new one is started while there is any.
    stuck: Mutex<Vec<Child>>,
}

impl Program {
    /// Looks `name` up in the absolute folders of `PATH`, and then in `other_folder`.
    pub fn find(name: &str, other_folder: &str, root: &Root) -> Result<Program, Failure> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::split_paths(&folders)
            .chain([other_folder.into()])
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join(name))
            .find(|path| {
                path.metadata()
                    .is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
            })
            .and_then(|path| path.canonicalize().ok())
            .ok_or(Failure::NotFound)?;
        let shown = crate::text::path;
        if root
            .path()
            .canonicalize()
            .is_ok_and(|root| root != Path::new("/") && path.starts_with(root))
        {
            return Err(Failure::Refused(format!(
                "{} lies under --root",
                shown(&path)
            )));
        }
        if super::is_superuser()
            && let Some(place) = writable_by_others(&path)
        {
            return Err(Failure::Refused(format!(
                "users other than root can write to {}",
                shown(place)
            )));
        }
        Ok(Program {
            path,
            root_path: root.path().into(),
            stuck: Mutex::default(),
        })
    }

    /// Whether an earlier run could not be killed.
    pub fn is_stuck(&self) -> bool {
        let mut stuck = lock(&self.stuck);
        stuck.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        !stuck.is_empty()
    }

    pub fn run(&self, arguments: &[String], deadline: Instant) -> Result<Output, Failure> {
        if self.is_stuck() || !self.outwait_earlier_runs(deadline) || Instant::now() >= deadline {
            return Err(Failure::TimedOut);
        }
        let (mut child, pipe) = self
            .spawn(arguments)
            .map_err(|error| Failure::Refused(reason(error)))?;
        let group = child.id();
        tell_front(Message::GroupStarted(group));
        let output = read_until(pipe, deadline);
        let result = match &output {
            Some(output) => await_exit(&mut child, deadline)
                .map(|status| Output {
                    status: status.code(),
                    text: String::from_utf8_lossy(output).into_owned(),
                })
                .ok_or(Failure::TimedOut),
            None => Err(Failure::Refused("it printed over 4 MiB".into())),
        };
        if result.is_err() {
            let _ = process::kill_process_group(Pid::from_child(&child), Signal::KILL);
            if await_exit(&mut child, Instant::now() + TIME_TO_DIE).is_none() {
                lock(&self.stuck).push(child);
            }
        }
        tell_front(Message::GroupEnded(group));
        result
    }

    /// False if a run that an earlier gpuwho killed is still there. It may be merely slow, so it
    /// gets as much time as a new run would have.
    fn outwait_earlier_runs(&self, deadline: Instant) -> bool {
        let allowance = deadline.saturating_duration_since(Instant::now());
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        while let Some(age) = hang_markers::age_of_stuck_program(&self.root_path, &name) {
            if age >= allowance || Instant::now() >= deadline {
                return false;
            }
            std::thread::sleep(TIME_TO_DIE);
        }
        true
    }

    fn spawn(&self, arguments: &[String]) -> std::io::Result<(Child, PipeReader)> {
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new(&self.path);
        command.args(arguments).env_clear().process_group(0);
        command
            .stdout(Stdio::from(writer.try_clone()?))
            .stderr(writer);
        let root_folder = hang_markers::open_folder(&self.root_path);
        // It must not inherit the worker's deafness, nor outlive a worker that is killed.
        let prepare = move || {
            if let Some(folder) = &root_folder {
                hang_markers::point_to_this_child(folder);
            }
            for signal in signals::ENDING {
                signals::restore_default(signal);
            }
            Ok(process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        };
        // SAFETY: `prepare` makes only async-signal-safe calls.
        unsafe { command.pre_exec(prepare) };
        Ok((command.spawn()?, reader))
    }
}

/// What comes before the pipe's end or the deadline. `None` if that is too much.
fn read_until(mut pipe: PipeReader, deadline: Instant) -> Option<Vec<u8>> {
    let mut output = Vec::new();
    let mut chunk = [0; 4096];
    while first_readable(&[pipe.as_fd()], Some(deadline)).is_some()
        && let Ok(count @ 1..) = pipe.read(&mut chunk)
    {
        output.extend_from_slice(&chunk[..count]);
        if output.len() > OUTPUT_LIMIT {
            return None;
        }
    }
    Some(output)
}

fn await_exit(child: &mut Child, deadline: Instant) -> Option<std::process::ExitStatus> {
    loop {
        let status = child.try_wait().ok()?;
        if status.is_some() || Instant::now() >= deadline {
            return status;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The file or folder through which a user other than root could replace the program.
fn writable_by_others(program: &Path) -> Option<&Path> {
    const STICKY: u32 = 0o1000;
    program.ancestors().enumerate().find_map(|(depth, place)| {
        let safe = place.metadata().is_ok_and(|entry| {
            // Nobody can rename root's own folder inside a sticky one such as /tmp.
            entry.uid() == 0
                && (entry.mode() & 0o022 == 0 || depth > 1 && entry.mode() & STICKY != 0)
        });
        (!safe).then_some(place)
    })
}
