//! The front of `gpuwho record -- COMMAND`: it starts the command, whatever becomes of the
//! recording, and ends as the command does.

use super::front::{FrontEvent, Next, Running};
use super::outcome::{Departure, Failure, Outcome, Status};
use super::{launch, mark};
use crate::cli::{Command, Settings};
use crate::os::ancestor;
use crate::os::child::{self, Child, State};
use crate::os::files::Replaced;
use crate::os::messages::Request;
use crate::os::passing::StandIn;
use crate::os::signal_probe::SignalProbe;
use crate::os::signals::{self, Caught, Signal};
use crate::os::streams::{self, ErrorStream};
use crate::os::worker::Worker;
use crate::pipeline::recorder::watchdog;
use std::path::{Path, PathBuf};

/// Runs the recorded command in the front.
pub struct Supervisor<'a> {
    settings: &'a Settings,
    target: &'a Path,
    /// The recorder has made its file.
    is_recording: bool,
    /// The next four wait for the command's start.
    replaced: Option<Replaced>,
    probe: Option<SignalProbe>,
    line: Option<ancestor::Line>,
    early_signals: Vec<Caught>,
    stand_in: Option<StandIn>,
    errors: ErrorStream,
    /// How the command has ended.
    departure: Option<Departure>,
    /// `--kill-stuck` has ended it.
    was_stuck: bool,
}

pub fn unrecorded_because(failure: Failure, settings: &Settings) -> String {
    let unguarded = if settings.kill_stuck.is_some() {
        ", and without --kill-stuck"
    } else {
        ""
    };
    format!(
        "{}; the command runs unrecorded{unguarded}",
        first_line(failure)
    )
}

fn first_line(failure: Failure) -> String {
    let message = failure.message(Command::Record).unwrap_or_default();
    message.lines().next().unwrap_or_default().into()
}

impl<'a> Supervisor<'a> {
    pub fn new(
        settings: &'a Settings,
        target: &'a Path,
        replaced: Option<Replaced>,
        probe: Option<SignalProbe>,
        line: Option<ancestor::Line>,
    ) -> Supervisor<'a> {
        Supervisor {
            settings,
            target,
            is_recording: false,
            replaced,
            probe,
            line,
            departure: None,
            was_stuck: false,
            early_signals: Vec::new(),
            stand_in: None,
            errors: ErrorStream::default(),
        }
    }

    pub fn run(mut self, running: Running) -> Outcome {
        let outcome = running.run(&mut |event, worker| self.handle(event, worker));
        if self.is_recording && self.stand_in.is_none() {
            // Otherwise the next try would be refused for a file with nothing in it. A folder
            // stays, and a replaced file comes back when `self` is dropped.
            let _ = std::fs::remove_file(self.target);
        }
        if self.was_stuck {
            Departure::Exit.settle();
            return Ok(watchdog::STATUS);
        }
        if let Some(departure) = self.departure {
            departure.settle();
        }
        outcome
    }

    fn handle(&mut self, event: FrontEvent, worker: &Worker) -> Next {
        match (event, &mut self.stand_in) {
            (FrontEvent::Complaint(message), _) => self.errors.complain(&message),
            (FrontEvent::Ready, None) => {
                self.is_recording = true;
                if self.settings.output.is_none() {
                    let name = crate::text::path(self.target);
                    self.errors.complain(&format!("recording to {name}"));
                }
                return self.begin();
            }
            (FrontEvent::Ended(outcome), None) => {
                if let Err(failure) = outcome {
                    self.errors
                        .complain(&unrecorded_because(failure, self.settings));
                }
                return self.begin();
            }
            (FrontEvent::Signal(caught), None) if ends_at_once(caught.signal) => {
                Departure::DieBy(caught.signal).settle();
                return self.finish(Request::Stop, signals::exit_status(caught.signal));
            }
            (FrontEvent::Signal(caught), None) => self.early_signals.push(caught),
            (FrontEvent::Signal(caught), Some(stand_in)) => {
                stand_in.pass_on(caught);
                if caught.signal == Signal::CONT {
                    worker.resume();
                }
            }
            (FrontEvent::EndsCommand, _) => self.was_stuck = true,
            // The command may be stuck in the kernel, where not even KILL ends it.
            (FrontEvent::Ended(_), Some(_)) if self.was_stuck => {
                return Next::Leave(Ok(watchdog::STATUS));
            }
            (FrontEvent::Ended(Ok(0)), Some(_)) => {}
            (FrontEvent::Ended(outcome), Some(_)) => {
                if let Err(failure) = outcome {
                    self.errors.complain(&first_line(failure));
                }
                self.errors
                    .complain("the recording has stopped; the command runs on");
            }
            _ => {}
        }
        self.follow_command(worker)
    }

    fn begin(&mut self) -> Next {
        // An empty path keeps marks out of an older file, and out of an enclosing recording.
        let mut path = PathBuf::new();
        if self.is_recording {
            path = std::path::absolute(self.target).unwrap_or(self.target.into());
        }
        child::set_variable(mark::VARIABLE, Some(path.as_os_str()));
        let command = &self.settings.operands;
        let mut stand_in = match Child::spawn(command) {
            Ok(child) => StandIn::new(child, self.probe.take()),
            Err(error) => {
                return self.finish(Request::Stop, launch::cannot_run(&command[0], error));
            }
        };
        self.errors = streams::release();
        if let Some(line) = self.line.take() {
            line.answer_from_now_on();
        }
        if let Some(replaced) = self.replaced.take()
            && self.is_recording
        {
            replaced.discard();
        }
        for caught in std::mem::take(&mut self.early_signals) {
            stand_in.pass_on(caught);
        }
        self.stand_in = Some(stand_in);
        Next::Wait
    }

    fn follow_command(&mut self, worker: &Worker) -> Next {
        let Some(stand_in) = &mut self.stand_in else {
            return Next::Wait;
        };
        stand_in.child.reap_orphans(worker);
        stand_in.follow_stop();
        let (departure, status) = match stand_in.child.state() {
            State::Running | State::Stopped(_) => return Next::Wait,
            State::Exited(status) => (Departure::Exit, status),
            State::Killed(signal) => (Departure::DieBy(signal), signals::exit_status(signal)),
        };
        let peak_rss = stand_in.child.peak_rss();
        self.departure = Some(departure);
        self.finish(Request::CommandEnded { status, peak_rss }, status)
    }

    fn finish(&self, request: Request, status: Status) -> Next {
        Next::Stop {
            request,
            timeout: super::record::time_to_finish(self.settings),
            status,
        }
    }
}

/// Whether the signal would end a command that had only just started.
fn ends_at_once(signal: Signal) -> bool {
    signals::ENDING.contains(&signal)
        && !signals::was_ignored(signal)
        && !signals::was_blocked(signal)
}
