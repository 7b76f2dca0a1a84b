//! The command that `record` runs. The front is its parent, and adopts its orphans. The
//! command of `gpus` takes the front's place instead.

use super::signals::{self, Info, Signal};
use super::worker::{Worker, syscall};
use crate::units::Bytes;
use rustix::fs::{Access, access};
use rustix::io::Errno;
use rustix::process::{self, Pid, WaitId, WaitIdOptions, WaitIdStatus, WaitOptions};
use std::ffi::{OsStr, OsString, c_int, c_long};
use std::io::{Error, ErrorKind, Result};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

unsafe extern "C" {
    /// The version in rustix does not tell which child it reports.
    fn waitid(kind: c_int, id: u32, info: *mut Info, options: c_int) -> c_int;
}

/// Where musl looks if `PATH` is not set.
const DEFAULT_PATH: &str = "/usr/local/bin:/bin:/usr/bin";
const PEEK: WaitIdOptions = WaitIdOptions::NOHANG.union(WaitIdOptions::NOWAIT);

/// A command that is running, or has yet to be reaped.
pub struct Child {
    pub(super) pid: Pid,
    /// So many signals were caught before it existed.
    pub(super) early_count: u64,
}

/// What a command is doing, or how it ended.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Running,
    Stopped(Signal),
    Exited(u8),
    Killed(Signal),
}

/// The places where `program` may be, in the order in which they are tried.
fn candidates(program: &OsStr) -> Vec<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return vec![program.into()];
    }
    let folders = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    Vec::from_iter(std::env::split_paths(&folders).map(|folder| folder.join(program)))
}

pub fn exists(program: &OsStr) -> bool {
    candidates(program).iter().any(|path| path.exists())
}

/// Variables to set for a command, or with `None` to remove.
static VARIABLES: Mutex<Vec<(String, Option<OsString>)>> = Mutex::new(Vec::new());

/// Changes what a command will inherit. [`Command::env`] would sort the whole environment.
pub fn set_variable(name: &str, value: Option<&OsStr>) {
    super::lock(&VARIABLES).push((name.into(), value.map(OsString::from)));
}

/// Otherwise a daemonised descendant would pass to init, and look like a stranger.
pub fn adopt_orphans() {
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Hands the command to `start`. `prepare` runs last before the program does.
fn start_with(
    words: &[OsString],
    prepare: fn() -> Result<()>,
    start: fn(&mut Command) -> Result<Pid>,
) -> Result<Pid> {
    for (name, value) in super::lock(&VARIABLES).drain(..) {
        // SAFETY: only the front runs commands, and it has one thread.
        unsafe {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }
    let attempt = |command: &mut Command| {
        // SAFETY: the front has one thread, so a child of it may do anything.
        start(unsafe { command.args(&words[1..]).pre_exec(prepare) })
    };
    let error = match attempt(&mut Command::new(&words[0])) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => error,
        result => return result,
    };
    // POSIX has the shell run a script without `#!`, but musl leaves that to its caller.
    let is_executable = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    match candidates(&words[0]).into_iter().find(is_executable) {
        Some(script) => attempt(Command::new("/bin/sh").arg(script)).map_err(|_| error),
        None => Err(error),
    }
}

impl Child {
    pub fn spawn(words: &[OsString]) -> Result<Child> {
        // The new process must not run the front's handlers before it has put them away.
        let _blocked = signals::block_all();
        let early_count = signals::caught_count();
        // The standard library resets SIGPIPE, so this has to come after its preparations.
        let prepare = || {
            signals::restore_inherited();
            Ok(())
        };
        let pid = start_with(words, prepare, |command| {
            Ok(Pid::from_child(&command.spawn()?))
        })?;
        Ok(Child { pid, early_count })
    }

    /// A command that has ended stays a zombie, so that its last counters can still be read.
    pub fn state(&self) -> State {
        let changes = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | PEEK;
        let change = process::waitid(WaitId::Pid(self.pid), changes);
        change.ok().flatten().map_or(State::Running, state_after)
    }

    /// Once it has ended: the highest RSS of it, or of any descendant that was waited for.
    pub fn peak_rss(&self) -> Bytes {
        const WAITID: c_long = if cfg!(target_arch = "x86_64") {
            247
        } else {
            95
        };
        const P_PID: c_long = 1;
        /// The place of `ru_maxrss`, in KiB, among the words of `struct rusage`.
        const MAXRSS: usize = 4;
        let mut usage = [0u64; 18];
        let pid = c_long::from(self.pid.as_raw_pid());
        let options = c_long::from((WaitIdOptions::EXITED | PEEK).bits());
        // SAFETY: both pointers are valid. Only the bare system call gives the usage of a child
        // without reaping it.
        unsafe {
            syscall(
                WAITID,
                P_PID,
                pid,
                &mut Info::default(),
                options,
                usage.as_mut_ptr(),
            )
        };
        Bytes(usage[MAXRSS].saturating_mul(1024))
    }

    /// Leaves the command, and a worker whose own handle has yet to learn how it ended.
    pub fn reap_orphans(&self, worker: &Worker) {
        while let Some(pid) = first_ended_child()
            && pid != self.pid
            && Some(pid) != worker.pid()
            && let Ok(Some(_)) = process::waitpid(Some(pid), WaitOptions::NOHANG)
        {}
    }
}

fn state_after(change: WaitIdStatus) -> State {
    if let Some(status) = change.exit_status() {
        State::Exited(status as u8)
    } else if let Some(signal) = change.terminating_signal().and_then(signals::numbered) {
        State::Killed(signal)
    } else {
        let signal = change.stopping_signal().and_then(signals::numbered);
        signal.map_or(State::Running, State::Stopped)
    }
}

fn first_ended_child() -> Option<Pid> {
    const ANY_CHILD: c_int = 0;
    let options = WaitIdOptions::EXITED | PEEK;
    let mut info = Info::default();
    // SAFETY: `info` is a whole `siginfo_t`.
    unsafe { waitid(ANY_CHILD, 0, &mut info, options.bits() as c_int) };
    Pid::from_raw(info.pid)
}

impl Drop for Child {
    /// So that whoever times gpuwho gets the command's time too.
    fn drop(&mut self) {
        let _ = process::waitpid(Some(self.pid), WaitOptions::NOHANG);
    }
}

/// Becomes the command, and returns only if that fails. Each of `changes` is `NAME=VALUE`, or the
/// name of a variable to remove. The error is `Interrupted` if a signal has asked gpuwho to end.
pub fn replace_self(words: &[OsString], changes: &[String]) -> Error {
    for change in changes {
        match change.split_once('=') {
            Some((name, value)) => set_variable(name, Some(value.as_ref())),
            None => set_variable(change, None),
        }
    }
    let prepare = || {
        signals::restore_inherited();
        if signals::asked_to_end() {
            return Err(ErrorKind::Interrupted.into());
        }
        Ok(())
    };
    let failure = start_with(words, prepare, |command| Err(command.exec())).err();
    failure.unwrap_or(ErrorKind::Other.into())
}

/// For the worker, this is the front.
pub fn parent_pid() -> crate::units::Pid {
    Pid::as_raw(process::getppid()) as u32
}
