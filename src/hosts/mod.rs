//! Asks other machines for their snapshots, over ssh or from a running `serve`. Each has a thread
//! of its own, so that one which hangs costs only its own line.

mod http;
pub mod reply;
mod ssh;
pub mod target;

use crate::os::{self, lock, reason};
use crate::snapshot::remote::{Answer, RemoteHost};
use crate::units::span;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use target::{Route, Target};

/// ssh's three pipes.
const DESCRIPTORS_A_HOST: usize = 6;
/// After a failure, the pause before the next try doubles from the first to the second.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A machine's own thread can name the cause of a timeout better, so it gets this head start.
const TIME_TO_REPORT: Duration = Duration::from_millis(200);

/// When machines are asked, and how long each may take.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// `None` for a single answer.
    pub interval: Option<Duration>,
    pub timeout: Duration,
}

/// Gets each answer of one connection.
type OnAnswer<'a> = &'a mut dyn FnMut(Answer);

/// The machines, and what they have said.
pub struct Fleet {
    shared: Arc<Shared>,
    began: Instant,
}

struct Shared {
    schedule: Schedule,
    hosts: Mutex<Vec<RemoteHost>>,
    /// By the position of the host.
    answered_at: Mutex<Vec<Option<Instant>>>,
    /// It is woken by every change.
    owner: Thread,
}

impl Fleet {
    pub fn start(targets: &[Target], schedule: Schedule) -> Fleet {
        os::spare_descriptors(targets.len() * DESCRIPTORS_A_HOST);
        let named = |target: &Target| RemoteHost {
            name: target.name.clone(),
            ..RemoteHost::default()
        };
        let shared = Arc::new(Shared {
            schedule,
            hosts: Mutex::new(targets.iter().map(named).collect()),
            answered_at: Mutex::new(vec![None; targets.len()]),
            owner: thread::current(),
        });
        let began = Instant::now();
        for (position, target) in targets.iter().cloned().enumerate() {
            let for_thread = shared.clone();
            if let Err(error) = os::spawn(Box::new(move || for_thread.follow(position, &target))) {
                shared.fail(
                    position,
                    format!("cannot start a thread: {}", reason(error)),
                );
            }
        }
        Fleet { shared, began }
    }

    /// Returns once every machine has answered or failed.
    pub fn await_first_answers(&self) {
        while self.hosts().iter().any(RemoteHost::is_awaited) {
            thread::park_timeout(
                self.first_deadline()
                    .saturating_duration_since(Instant::now()),
            );
        }
    }

    fn first_deadline(&self) -> Instant {
        self.began + self.shared.schedule.timeout + TIME_TO_REPORT
    }

    /// The machines as of now. Answers wait while this is held.
    pub fn hosts(&self) -> MutexGuard<'_, Vec<RemoteHost>> {
        let Schedule { interval, timeout } = self.shared.schedule;
        let mut hosts = lock(&self.shared.hosts);
        for (host, answered_at) in hosts.iter_mut().zip(lock(&self.shared.answered_at).iter()) {
            // Looking up a name has no deadline of its own.
            if host.is_awaited() && Instant::now() >= self.first_deadline() {
                host.error = Some(silence(timeout));
            }
            let is_stale = |age: &Duration| {
                interval.is_some_and(|interval| {
                    host.error.is_some() || *age > interval * 2 + SHORTEST_PAUSE
                })
            };
            host.stale_seconds = answered_at
                .map(|at| at.elapsed())
                .filter(is_stale)
                .map(|age| age.as_secs_f64());
        }
        hosts
    }
}

impl Shared {
    /// With an interval this never returns: it connects again after every failure.
    fn follow(&self, position: usize, target: &Target) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let on_answer: OnAnswer<'_> = &mut |answer| {
                pause = SHORTEST_PAUSE;
                self.deliver(position, answer);
            };
            let outcome = match &target.route {
                Route::Ssh => ssh::ask(&target.name, self.schedule, on_answer),
                Route::Http(server) => http::ask(server, self.schedule, on_answer),
            };
            if let Err(cause) = outcome {
                self.fail(position, cause);
            }
            if self.schedule.interval.is_none() {
                return;
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn deliver(&self, position: usize, answer: Answer) {
        let host = &mut lock(&self.hosts)[position];
        lock(&self.answered_at)[position] = Some(Instant::now());
        host.answer = Some(answer);
        host.answers += 1;
        host.error = None;
        self.owner.unpark();
    }

    fn fail(&self, position: usize, cause: String) {
        lock(&self.hosts)[position].error = Some(cause);
        self.owner.unpark();
    }
}

fn silence(timeout: Duration) -> String {
    format!("no answer within {}", span(timeout.as_secs_f64()))
}
