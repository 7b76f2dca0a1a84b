//! A script sees and does the same, whether gpuwho starts it or not.

use crate::support::pty::Terminal;
use crate::support::*;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use rustix::process::{kill_process, kill_process_group, waitid};
use std::fmt::Debug;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

const RECORD: &str = "record --force -o run.gpuwho";
/// The recorder has left by the time that the script is signalled.
const BRIEF_RECORD: &str = "record --force -o run.gpuwho --duration 0.01";
const LAUNCH: &str = "gpus --min-free 1M";
const ENDING: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

/// A way to start a command.
struct Starter<'a> {
    machine: &'a Machine,
    /// The words before the command.
    prefix: String,
}

impl Starter<'_> {
    /// `setup` is shell code that runs first. The job leads a process group, as under a shell.
    fn after(&self, setup: &str, words: &[&str]) -> Command {
        let mut command = bare("bash");
        let script = format!("ulimit -c 0; {setup}\nexec {} \"$@\"", self.prefix);
        command.args(["-c", &script, "bash"]).args(words);
        command.current_dir(self.machine.root()).process_group(0);
        for signal in ENDING {
            command.inheriting(signal, SignalState::Default);
        }
        command
    }

    /// Returns once the script has printed its PID.
    fn script(&self, script: &str) -> Job {
        let mut process = self.after("", &["bash", "-c", script]).background();
        let script = Pid::from_raw(process.line().trim().parse().unwrap()).unwrap();
        let leader = Pid::from_child(&process.child);
        Job {
            process,
            leader,
            script,
        }
    }
}

struct Job {
    process: Background,
    /// The process that the caller knows.
    leader: Pid,
    script: Pid,
}

impl Job {
    fn stopping_signal(&self) -> Option<i32> {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        let stop = wait_for("a stop", || {
            waitid(WaitId::Pid(self.leader), options).unwrap()
        });
        stop.stopping_signal()
    }

    fn rest(&mut self) -> String {
        let ending = self.process.ending();
        let mut text = String::new();
        let out = self.process.out.as_mut().unwrap();
        out.read_to_string(&mut text).unwrap();
        format!("{text}{ending}")
    }
}

/// Returns what `observe` finds without gpuwho, which it must also find under each of `ways`.
#[track_caller]
fn same<T: PartialEq + Debug>(ways: &[&str], observe: impl Fn(&Starter) -> T) -> T {
    let under = |prefix| {
        let machine = &Machine::desktop();
        observe(&Starter { machine, prefix })
    };
    let plain = under("env".into());
    for way in ways {
        let prefix = format!("{BINARY} {way} --root . --");
        assert_eq!(under(prefix), plain, "{way}");
    }
    plain
}

#[test]
fn any_mix_of_ignored_and_blocked_signals_is_inherited() {
    let mut signals = Vec::from_iter((1..32).filter_map(Signal::from_named_raw));
    signals.retain(|signal| ![Signal::KILL, Signal::STOP].contains(signal));
    for seed in 0..12_u64 {
        let seen = same(&[RECORD, LAUNCH], |starter| {
            // No shell comes between, because it would change some of them.
            let mut words = starter.prefix.split(' ');
            let mut command = bare(words.next().unwrap());
            command.args(words).current_dir(starter.machine.root());
            command.args(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]);
            let mut random = seed;
            for &signal in &signals {
                random = random.wrapping_mul(6364136223846793005).wrapping_add(12345);
                for (bit, state) in [(40, SignalState::Ignored), (50, SignalState::Blocked)] {
                    if random >> bit & 1 == 1 {
                        command.inheriting(signal, state);
                    }
                }
            }
            command.ran().ok().out
        });
        assert_contains(seen, "SigIgn");
    }
}

#[test]
fn descriptors_limits_and_the_process_group_are_inherited() {
    // A launch adds the descriptor of its hold, and no other.
    let script = "umask; ulimit -Sa; ulimit -Ha; nice; ls -I 100 -I '1?' /proc/self/fd; readlink /proc/$$/fd/7; \
                  read -a stat </proc/$$/stat; echo group $((stat[4] - LEADER)) ${stat[@]:5:2}";
    for setup in ["", "umask 027; ulimit -Sn 70; exec 7</dev/zero 0<&- 2>&-"] {
        let seen = same(&[RECORD, LAUNCH], |starter| {
            let setup = format!("export LEADER=$$; {setup}");
            starter
                .after(&setup, &["bash", "-c", script])
                .ran()
                .ok()
                .out
        });
        assert_contains(seen, "group 0");
    }
}

#[test]
fn the_environment_keeps_its_order_and_gains_one_variable() {
    let seen = same(&[RECORD, LAUNCH], |starter| {
        let starter = Starter {
            prefix: format!(
                "env -i Z=1 A=2 PATH=$PATH OLLAMA_HOST=$OLLAMA_HOST {}",
                starter.prefix
            ),
            ..*starter
        };
        let all = starter.after("", &["env"]).ran().ok().out;
        let is_added =
            |line: &str| line.starts_with("GPUWHO_RECORDING=") || line.contains("_VISIBLE_");
        Vec::from_iter(all.lines().filter(|line| !is_added(line))).join(" ")
    });
    assert!(seen.starts_with("Z=1 A=2 "), "{seen}");
}

#[test]
fn a_script_without_an_interpreter_line_runs() {
    for program in ["bin/job", "job"] {
        let seen = same(&[RECORD, LAUNCH], |starter| {
            starter.machine.write("bin/job", "echo $0 \"$1\"");
            let mode = std::fs::Permissions::from_mode(0o755);
            std::fs::set_permissions(starter.machine.path("bin/job"), mode).unwrap();
            let mut command = starter.after("PATH=bin:$PATH", &[program, "a  b"]);
            command.ran().ok().out
        });
        assert_eq!(seen, "bin/job a  b\n");
    }
}

#[test]
fn an_exit_stays_an_exit_and_a_death_a_death() {
    for end in [
        "exit 0",
        "exit 130",
        "kill -INT $$",
        "kill -KILL $$",
        "kill -SEGV $$",
        "kill -40 $$",
    ] {
        let seen = same(&[RECORD, LAUNCH], |starter| {
            starter.script(&format!("echo $$; {end}")).rest()
        });
        assert_eq!(
            seen.starts_with("signal"),
            end.starts_with("kill"),
            "{seen}"
        );
    }
}

#[test]
fn a_signal_arrives_once_however_it_is_sent() {
    let senders: [fn(&Job, Signal); 3] = [
        |job, signal| kill_process(job.leader, signal).unwrap(),
        |job, signal| kill_process_group(job.leader, signal).unwrap(),
        |job, signal| kill_process(job.script, signal).unwrap(),
    ];
    let signals = [
        Signal::TERM,
        Signal::INT,
        Signal::USR1,
        Signal::ALARM,
        Signal::WINCH,
    ];
    // It pauses by reading an empty pipe, because the group's signals would end a `sleep`.
    let script = "for name in TERM INT USR1 ALRM WINCH; do trap \"echo $name\" $name; done; \
                  mkfifo pause; echo $$; until [ -e done ]; do read -t 0.01 <>pause; done; exit 0";
    let seen = same(&[RECORD, BRIEF_RECORD], |starter| {
        let mut job = starter.script(script);
        let mut heard = String::new();
        for send in senders {
            for signal in signals {
                send(&job, signal);
                heard += &job.process.line();
            }
        }
        std::thread::sleep(Duration::from_millis(400));
        starter.machine.write("done", "");
        heard + &job.rest()
    });
    assert_eq!(
        seen,
        "TERM\nINT\nUSR1\nALRM\nWINCH\n".repeat(3) + "exit status: 0"
    );
}

#[test]
fn a_command_that_makes_its_own_group_still_gets_the_groups_signals() {
    let seen = same(&[RECORD], |starter| {
        let mut job = starter.script("exec timeout 50 sh -c 'echo $$; exec sleep 50'");
        kill_process_group(job.leader, Signal::USR1).unwrap();
        let ending = job.process.ending();
        let _ = kill_process(job.script, Signal::KILL);
        ending.success()
    });
    assert!(!seen);
}

#[test]
fn the_caller_sees_a_stop_and_any_continue_ends_it() {
    let stops: [fn(&Job); 3] = [
        |job| kill_process(job.script, Signal::STOP).unwrap(),
        |job| kill_process(job.leader, Signal::TSTP).unwrap(),
        |job| kill_process_group(job.leader, Signal::TSTP).unwrap(),
    ];
    let continues: [fn(&Job); 3] = [
        |job| kill_process(job.script, Signal::CONT).unwrap(),
        |job| kill_process(job.leader, Signal::CONT).unwrap(),
        |job| kill_process_group(job.leader, Signal::CONT).unwrap(),
    ];
    let script = "echo $$; until [ -e done ]; do :; done; exit 7";
    for stop in stops {
        for resume in continues {
            let (_, ending) = same(&[RECORD], |starter| {
                let mut job = starter.script(script);
                stop(&job);
                let signal = job.stopping_signal();
                starter.machine.write("done", "");
                resume(&job);
                (signal, job.rest())
            });
            assert_eq!(ending, "exit status: 7");
        }
    }
}

#[test]
fn a_command_that_stops_itself_hands_the_terminal_back() {
    same(&[RECORD], |starter| {
        let job = "sh -c 'kill -STOP $$; read word; echo got $word'";
        let script = format!("{} {job}; echo stopped; fg", starter.prefix);
        let mut shell = bare("sh");
        shell
            .args(["-mc", &script])
            .current_dir(starter.machine.root());
        let mut terminal = Terminal::run(&mut shell, 24, 200);
        terminal.screen_where("the shell", |screen| screen.contents().contains("stopped"));
        terminal.press("this\n");
        terminal.screen_where("the job", |screen| screen.contents().contains("got this"));
        terminal.process.status()
    });
}

#[test]
fn a_reader_gets_its_end_of_file_while_the_command_runs() {
    for setup in ["", "exec 2>&1 9>&1"] {
        let ending = same(&[RECORD, LAUNCH], |starter| {
            let script = "exec >&- 2>&- 9>&-; until [ -e done ] || [ $SECONDS -gt 20 ]; \
                          do sleep 0.02; done; test -e done";
            let mut process = starter.after(setup, &["bash", "-c", script]).background();
            while !process.line().is_empty() {}
            starter.machine.write("done", "");
            process.status()
        });
        assert_eq!(ending, 0);
    }
}

#[test]
fn gpuwho_itself_dies_by_the_signal_that_ends_it() {
    let machine = Machine::desktop();
    for arguments in [
        "--sample 50",
        "gpus --min-free 900G --wait",
        "serve --port 0",
        RECORD,
    ] {
        for signal in ENDING {
            let mut command = machine.command(arguments);
            command.current_dir(machine.root());
            let mut process = command
                .inheriting(signal, SignalState::Default)
                .background();
            wait_until("its handlers", || {
                let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid()));
                let status = status.unwrap();
                let caught = status
                    .lines()
                    .find_map(|line| line.strip_prefix("SigCgt:\t"));
                u64::from_str_radix(caught.unwrap(), 16).unwrap() >> (signal.as_raw() - 1) & 1 == 1
            });
            process.signal(signal);
            let ending = process.ending();
            assert_eq!(ending.signal(), Some(signal.as_raw()), "{arguments}");
            assert!(!ending.core_dumped());
        }
    }
}
