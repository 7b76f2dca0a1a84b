//! The front process: it starts the worker, and runs the one loop that every command's front
//! shares.

use super::outcome::{Failure, Outcome, Status};
use crate::cli::Settings;
use crate::os::messages::{Ending, Message, Request};
use crate::os::signals::{self, Caught, Signal};
use crate::os::worker::{Front, Wakeup, Worker};
use crate::os::{reason, screen, terminal};
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Plan, Setup};
use rustix::fd::RawFd;
use rustix::io::Errno;
use std::time::{Duration, Instant};

/// How long a worker that is asked to stop is waited for, unless it has something to finish.
const TIME_TO_STOP: Duration = Duration::from_millis(100);
/// Starts when the worker is overdue. If both processes were merely stopped or frozen, it answers
/// now.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// What the worker does.
pub type Work<'a> = &'a mut dyn FnMut(&mut Pipeline, &Front) -> Outcome;

/// What a command wants of the worker, and how long that may take.
pub struct Job<'a> {
    pub settings: &'a Settings,
    pub setup: Setup,
    /// How long the worker may be silent, until it says that it is ready.
    pub timeout: Duration,
    /// The descriptors that the worker inherits.
    pub keep: &'a [RawFd],
    /// Caught besides those that ask the program to end.
    pub signals: &'a [Signal],
    /// Runs first in the worker, while that has only one thread.
    pub prepare: &'a dyn Fn(),
}

/// What a command's front can react to.
pub enum FrontEvent {
    Output(Vec<u8>),
    Complaint(String),
    Frame(Vec<u8>),
    Ready,
    Quit,
    EndsCommand,
    Signal(Caught),
    /// A key was pressed in a full-screen view.
    Key,
    /// The worker has finished, failed, died or stopped answering. Only signals follow.
    Ended(Outcome),
}

/// What the loop does after an event.
pub enum Next {
    Wait,
    Leave(Outcome),
    /// Sends `request`, gives the worker `timeout` to end, and then leaves with `status`.
    Stop {
        request: Request,
        timeout: Duration,
        status: Status,
    },
}

impl Next {
    pub fn stop(status: Status) -> Next {
        Next::Stop {
            request: Request::Stop,
            timeout: TIME_TO_STOP,
            status,
        }
    }

    pub fn unless_failed(result: Result<(), Failure>) -> Next {
        result.map_or_else(|failure| Next::Leave(Err(failure)), |()| Next::Wait)
    }
}

impl<'a> Job<'a> {
    /// For a worker that prints after carrying out `plan` once.
    pub fn once(settings: &'a Settings, plan: &Plan) -> Job<'a> {
        let setup = setup(settings);
        Job {
            settings,
            timeout: plan.longest(setup.timeout),
            setup,
            keep: &[],
            signals: &[],
            prepare: &|| {},
        }
    }

    /// For a worker that carries out `plan` every `interval`.
    pub fn repeated(settings: &'a Settings, plan: &Plan, interval: Duration) -> Job<'a> {
        let mut job = Job::once(settings, plan);
        job.setup.interval = Some(interval);
        job.timeout += interval;
        job
    }

    /// Runs `work` in the worker, and prints what it prints.
    pub fn run(self, work: Work<'_>) -> Outcome {
        self.start(work)?.run(&mut |event, _| relay(event))
    }

    pub fn start(self, work: Work<'_>) -> Result<Running, Failure> {
        let mut in_worker = |front: &Front| {
            (self.prepare)();
            let mut is_stuck = false;
            let outcome = Pipeline::open(&self.setup)
                .map_err(Failure::Error)
                .and_then(|mut pipeline| {
                    let outcome = work(&mut pipeline, front);
                    is_stuck = pipeline.is_reading();
                    // The process ends next, which is faster than freeing everything.
                    std::mem::forget(pipeline);
                    outcome
                });
            match outcome {
                Ok(status) => Ending {
                    status,
                    failure: None,
                    is_stuck,
                },
                Err(failure) => Ending {
                    status: failure.status(self.settings.command),
                    failure: failure.message(self.settings.command),
                    is_stuck,
                },
            }
        };
        let worker = Worker::start(self.keep, self.signals, &mut in_worker)
            .map_err(|errno| format!("cannot start the worker process: {}", reason(errno)))?;
        Ok(Running {
            worker,
            timeout: Some(self.timeout),
            stopping: None,
        })
    }
}

/// A worker that has been started.
pub struct Running {
    worker: Worker,
    /// `None` once the worker may be silent for any length of time.
    timeout: Option<Duration>,
    /// The status to leave with, once the worker has been asked to stop.
    stopping: Option<Status>,
}

impl Running {
    /// Hands each event to `handle`, until that says to leave or the worker has stopped as asked.
    pub fn run(mut self, handle: &mut dyn FnMut(FrontEvent, &Worker) -> Next) -> Outcome {
        let mut deadline = self.deadline_from_now();
        loop {
            let event = self.next_event(deadline);
            if let Some(status) = self.stopping {
                let has_ended = matches!(event, FrontEvent::Ended(_));
                // The command's death can be noticed before the word that announces it.
                if matches!(event, FrontEvent::EndsCommand) {
                    handle(FrontEvent::EndsCommand, &self.worker);
                }
                // The status is settled, but the user should still learn what went wrong.
                if let FrontEvent::Complaint(message)
                | FrontEvent::Ended(Err(
                    Failure::Error(message) | Failure::InWorker { message, .. },
                )) = event
                {
                    handle(FrontEvent::Complaint(message), &self.worker);
                }
                if has_ended {
                    return Ok(status);
                }
                continue;
            }
            let is_from_worker = !matches!(event, FrontEvent::Signal(_) | FrontEvent::Key);
            match handle(event, &self.worker) {
                // The time that a slow reader of our output takes is not the worker's.
                Next::Wait if is_from_worker => deadline = self.deadline_from_now(),
                Next::Wait => {}
                Next::Leave(outcome) => return outcome,
                Next::Stop { status, .. } if self.worker.has_ended() => return Ok(status),
                Next::Stop {
                    request,
                    timeout,
                    status,
                } => {
                    self.worker.request(request);
                    self.stopping = Some(status);
                    deadline = Some(Instant::now() + timeout);
                }
            }
        }
    }

    fn deadline_from_now(&self) -> Option<Instant> {
        let timeout = self.timeout.filter(|_| !self.worker.has_ended())?;
        Some(Instant::now() + timeout)
    }

    fn next_event(&mut self, deadline: Option<Instant>) -> FrontEvent {
        let keyboard = screen::keyboard().filter(|_| self.stopping.is_none());
        let mut wakeup = self.worker.wait(keyboard, deadline);
        if matches!(wakeup, Wakeup::Deadline) && self.stopping.is_none() {
            wakeup = self
                .worker
                .wait(keyboard, Some(Instant::now() + LAST_CHANCE));
        }
        let failed = |message: String| FrontEvent::Ended(Err(Failure::Error(message)));
        match wakeup {
            Wakeup::Signal(caught) => FrontEvent::Signal(caught),
            Wakeup::Input => FrontEvent::Key,
            Wakeup::Message(Message::Output(bytes)) => FrontEvent::Output(bytes),
            Wakeup::Message(Message::Complaint(text)) => FrontEvent::Complaint(text),
            Wakeup::Message(Message::Frame(bytes)) => FrontEvent::Frame(bytes),
            Wakeup::Message(Message::Quit) => FrontEvent::Quit,
            Wakeup::Message(Message::EndsCommand) => FrontEvent::EndsCommand,
            Wakeup::Message(Message::Ready) => {
                self.timeout = None;
                FrontEvent::Ready
            }
            Wakeup::Message(Message::Ended(ending)) => FrontEvent::Ended(match ending.failure {
                None => Ok(ending.status),
                Some(message) => Err(Failure::InWorker {
                    status: ending.status,
                    message,
                }),
            }),
            Wakeup::Message(Message::Crashed(panic)) => {
                failed(format!("internal error, please report it: {panic}"))
            }
            Wakeup::Died(Some(signal)) => {
                failed(format!("the worker process was killed by signal {signal}"))
            }
            Wakeup::Died(None) => failed("the worker process has died".into()),
            // It dies with the front.
            Wakeup::Deadline if self.stopping.is_some() => FrontEvent::Ended(Ok(0)),
            Wakeup::Message(Message::GroupStarted(_) | Message::GroupEnded(_)) => {
                unreachable!("the worker's handle keeps these")
            }
            Wakeup::Deadline => {
                self.worker.kill();
                let waited = self.timeout.unwrap_or_default() + LAST_CHANCE;
                failed(format!(
                    "the worker process gave no answer within {:.1} s; \
                     a driver or a mount may be stuck",
                    waited.as_secs_f64()
                ))
            }
        }
    }
}

fn setup(settings: &Settings) -> Setup {
    Setup {
        root: settings.root.clone(),
        probe: settings.probe,
        nvidia: settings.nvidia,
        timeout: settings.timeout(),
        interval: None,
        samples_fast: false,
        selection: settings.selection.clone(),
        keeps_journal: false,
        is_demo: settings.is_demo,
    }
}

/// What a front does with an event that it has no use for itself.
pub fn relay(event: FrontEvent) -> Next {
    match event {
        FrontEvent::Output(bytes) => Next::unless_failed(print(&bytes)),
        FrontEvent::Complaint(message) => {
            terminal::complain(&message);
            Next::Wait
        }
        FrontEvent::Signal(caught) if signals::ENDING.contains(&caught.signal) => {
            Next::stop(signals::exit_status(caught.signal))
        }
        FrontEvent::Quit => Next::stop(0),
        FrontEvent::Ended(outcome) => Next::Leave(outcome),
        FrontEvent::Signal(_)
        | FrontEvent::Frame(_)
        | FrontEvent::Ready
        | FrontEvent::EndsCommand
        | FrontEvent::Key => Next::Wait,
    }
}

pub fn print(bytes: &[u8]) -> Result<(), Failure> {
    terminal::print(bytes).map_err(|errno| match errno {
        Errno::PIPE => Failure::ReaderLeft,
        _ => Failure::Error(format!(
            "cannot write to standard output: {}",
            reason(errno)
        )),
    })
}
