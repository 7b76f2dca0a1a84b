//! Running the real binary.

use super::Value;
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

/// CI names the released file, which is then tested in place of the one that cargo has built.
pub const BINARY: &str = match option_env!("GPUWHO_BINARY") {
    Some(released) => released,
    None => env!("CARGO_BIN_EXE_gpuwho"),
};

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        assert_eq!(self.status, 0, "{}{}", self.out, self.err);
        self
    }
}

/// A program with nothing of the caller's environment. gpuwho never asks an https address, so this
/// `OLLAMA_HOST` keeps it away from Ollama's default port, which is not the test's to use.
pub fn bare(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs([
        ("LANG", "C.UTF-8"),
        ("TZ", "UTC0"),
        ("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"),
    ]);
    command
        .env("OLLAMA_HOST", "https://127.0.0.1:1")
        .stdin(Stdio::null());
    // Under nohup, or in the background of a script, the tests inherit these as ignored.
    for signal in [Signal::HUP, Signal::INT, Signal::QUIT] {
        command.inheriting(signal, SignalState::Default);
    }
    command
}

pub fn gpuwho(arguments: &str) -> Command {
    let mut command = bare(BINARY);
    command.args(arguments.split_whitespace());
    command
}

#[derive(Clone, Copy, PartialEq)]
pub enum SignalState {
    Default,
    Ignored,
    Blocked,
}

unsafe extern "C" {
    #[link_name = "signal"]
    fn set_handler(signal: i32, handler: usize) -> usize;
    fn sighold(signal: i32) -> i32;
}

pub trait Runs {
    fn ran(&mut self) -> Ran;
    fn fed(&mut self, input: &[u8]) -> Ran;
    fn background(&mut self) -> Background;
    /// Starts it with `signal` in that state, whatever the test itself has inherited.
    fn inheriting(&mut self, signal: Signal, state: SignalState) -> &mut Self;
}

/// As a shell reports it.
fn shell_status(status: ExitStatus) -> i32 {
    status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap())
}

fn finished(output: std::process::Output) -> Ran {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: shell_status(output.status),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

impl Runs for Command {
    fn inheriting(&mut self, signal: Signal, state: SignalState) -> &mut Self {
        const SIG_DFL: usize = 0;
        const SIG_IGN: usize = 1;
        // SAFETY: these are plain system calls.
        unsafe {
            self.pre_exec(move || {
                match state {
                    SignalState::Default => set_handler(signal.as_raw(), SIG_DFL),
                    SignalState::Blocked => sighold(signal.as_raw()) as usize,
                    SignalState::Ignored => set_handler(signal.as_raw(), SIG_IGN),
                };
                Ok(())
            })
        }
    }

    fn ran(&mut self) -> Ran {
        let output = self
            .output()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.get_program()));
        finished(output)
    }

    fn fed(&mut self, input: &[u8]) -> Ran {
        let mut child = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        finished(child.wait_with_output().unwrap())
    }

    fn background(&mut self) -> Background {
        match self.stdout(Stdio::piped()).spawn() {
            Ok(child) => Background::from(child),
            Err(error) => panic!("cannot start {:?}: {error}", self.get_program()),
        }
    }
}

/// A process that is killed when the test ends.
pub struct Background {
    pub child: Child,
    pub out: Option<BufReader<ChildStdout>>,
}

impl From<Child> for Background {
    fn from(mut child: Child) -> Background {
        Background {
            out: child.stdout.take().map(BufReader::new),
            child,
        }
    }
}

impl Background {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The only child of gpuwho's front.
    pub fn worker(&self) -> Pid {
        let is_child = |pid: &i32| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status"));
            status.is_ok_and(|status| status.contains(&format!("PPid:\t{}\n", self.pid())))
        };
        let entries = std::fs::read_dir("/proc").unwrap();
        let mut pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Pid::from_raw(pids.find(is_child).unwrap()).unwrap()
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.out.as_mut().unwrap().read_line(&mut line).unwrap();
        line
    }

    pub fn document(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    /// The first of the next documents that `wanted` accepts.
    pub fn document_where(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        super::wait_for("a document", || Some(self.document()).filter(&wanted))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn status(&mut self) -> i32 {
        shell_status(self.ending())
    }

    /// Tells an exit with 128+N from a death by signal N.
    pub fn ending(&mut self) -> ExitStatus {
        super::wait_for("the process to end", || self.child.try_wait().unwrap())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
