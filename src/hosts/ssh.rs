//! Runs gpuwho on a machine through the user's own ssh, and first sends it there if need be.

use super::{OnAnswer, Schedule, reply, silence};
use crate::os::dialogue::{Dialogue, Interruption, LONGEST_LINE};
use crate::os::reason;
use crate::text::clean_name;
use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant};

const SCRIPT: &str = include_str!("remote.sh");
/// It begins the script's own lines, which sets them apart from a login's greeting.
const MARKER: &[u8] = b"gpuwho-hosts ";
/// No terminal, no question, and none of the user's agent, display or ports for the other machine.
/// All else is left to the user's configuration, and so is the checking of host keys.
const OPTIONS: [&str; 7] = [
    "-T",
    "-a",
    "-x",
    "-o",
    "BatchMode=yes",
    "-o",
    "ClearAllForwardings=yes",
];
/// Some drivers show a load only between two readings.
const SAMPLE_SECONDS: f64 = 0.2;
/// An sshd, such as a jump host's, turns some away when ten are logging in at once. This is what
/// OpenSSH then says, before and since its release 8.
const TURNED_AWAY: &str = "_exchange_identification";
const PAUSES_WHEN_TURNED_AWAY: [Duration; 3] = [
    Duration::from_millis(300),
    Duration::from_millis(700),
    Duration::from_millis(1500),
];

/// How far a connection has got.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    LoggingIn,
    Sending,
    Running,
}

struct Connection {
    ssh: Dialogue,
    stage: Stage,
    timeout: Duration,
    deadline: Instant,
}

/// With an interval, it returns only when the connection ends.
pub fn ask(name: &str, schedule: Schedule, on_answer: OnAnswer<'_>) -> Result<(), String> {
    let deadline = Instant::now() + schedule.timeout;
    let mut pauses = PAUSES_WHEN_TURNED_AWAY.into_iter();
    let mut connection = loop {
        let mut connection = Connection {
            ssh: start_ssh(name)?,
            stage: Stage::LoggingIn,
            timeout: schedule.timeout,
            deadline,
        };
        let Err(cause) = connection.start_gpuwho(schedule) else {
            break connection;
        };
        match pauses
            .next()
            .filter(|&pause| Instant::now() + pause * 2 < deadline)
        {
            Some(pause) if connection.ssh.errors().contains(TURNED_AWAY) => {
                std::thread::sleep(pause)
            }
            _ => return Err(cause),
        }
    };
    loop {
        let answer = reply::parse(connection.document()?)?;
        // A live view ends at once on a machine without a GPU.
        let has_gpus = !answer.snapshot.gpus.is_empty();
        on_answer(answer);
        match schedule.interval.filter(|_| has_gpus) {
            Some(interval) => connection.deadline = Instant::now() + interval + schedule.timeout,
            None => return Ok(()),
        }
    }
}

fn start_ssh(name: &str) -> Result<Dialogue, String> {
    let mut command = Command::new("ssh");
    // Any login shell can start sh, and the script needs no quoting on its standard input.
    command.args(OPTIONS).args(["--", name, "sh"]);
    // The ssh for a jump host does not get the options, and might open a window to ask.
    command
        .env("SSH_ASKPASS_REQUIRE", "never")
        .env_remove("DISPLAY");
    Dialogue::start(command).map_err(|error| format!("cannot run ssh: {}", reason(error)))
}

impl Connection {
    fn start_gpuwho(&mut self, schedule: Schedule) -> Result<(), String> {
        let cannot_read = |error| format!("cannot read gpuwho's own file: {}", reason(error));
        let mut own_file = File::open("/proc/self/exe").map_err(cannot_read)?;
        let size = own_file.metadata().map_err(cannot_read)?.len();
        let readings = match schedule.interval {
            Some(interval) => format!("-r {}", interval.as_secs_f64()),
            None => format!("--sample {SAMPLE_SECONDS}"),
        };
        let script = format!(
            "system='Linux {}' size={size}\nset -- --json {readings}\n{SCRIPT}",
            std::env::consts::ARCH
        );
        // If ssh has failed already, reading tells why.
        let _ = self.ssh.send(&mut script.as_bytes(), self.deadline);
        loop {
            let line = self.line()?;
            match line.strip_prefix(MARKER).map(<[u8]>::trim_ascii) {
                Some(b"begins") => {
                    self.stage = Stage::Running;
                    return Ok(());
                }
                Some(b"send") => {
                    self.stage = Stage::Sending;
                    self.ssh
                        .send(&mut own_file, self.deadline)
                        .map_err(|interruption| self.explain(interruption))?;
                }
                Some(words) => {
                    return Err(clean_name(words.strip_prefix(b"fails ").unwrap_or(words)));
                }
                None => {}
            }
        }
    }

    /// A document is one line, or is indented and ends with a line of its own.
    fn document(&mut self) -> Result<Vec<u8>, String> {
        let mut json = self.line()?;
        if json.trim_ascii() != b"{" {
            return Ok(json);
        }
        while json.len() <= LONGEST_LINE {
            let line = self.line()?;
            json.extend(line.trim_ascii());
            if line.starts_with(b"}") {
                return Ok(json);
            }
        }
        Err(reply::TOO_LARGE.into())
    }

    fn line(&mut self) -> Result<Vec<u8>, String> {
        self.ssh
            .line(self.deadline)
            .map_err(|interruption| self.explain(interruption))
    }

    fn explain(&mut self, interruption: Interruption) -> String {
        let silence = silence(self.timeout);
        match (interruption, self.stage) {
            (Interruption::TooLong, _) => reply::TOO_LARGE.into(),
            (Interruption::TimedOut, Stage::LoggingIn) => format!("{silence} from ssh"),
            (Interruption::TimedOut, Stage::Sending) => {
                format!("{silence}, while gpuwho was sent there; raise --timeout")
            }
            (Interruption::TimedOut, Stage::Running) => format!("{silence} from gpuwho there"),
            (Interruption::Ended, _) => cause_in(&self.ssh.errors())
                .unwrap_or("the connection ended without an answer".into()),
        }
    }
}

/// The last line that says more than that something has ended.
fn cause_in(errors: &str) -> Option<String> {
    const AFTERWORDS: [&str; 5] = [
        "Connection closed by UNKNOWN",
        "kex_exchange_identification",
        "ssh_exchange_identification",
        "stdio forwarding failed",
        "See 'gpuwho",
    ];
    let mut lines = errors
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .rev();
    let telling = lines
        .clone()
        .find(|line| !AFTERWORDS.iter().any(|start| line.starts_with(start)));
    telling.or(lines.next()).map(clean_name)
}
