//! Model servers: finding them among the processes, and asking which models they hold.

pub mod answer;
mod apis;
mod asking;
pub mod catalog;
mod endpoint;
mod family;
mod metrics;
mod ollama_host;
mod reach;
mod surroundings;
mod variables;

use crate::collect::collector::Pending;
use crate::collect::request::Config;
use crate::collect::sample::Sample;
use crate::os::lanes::{Lanes, Task};
use crate::os::reader::{Reader, ran_out_of_descriptors};
use crate::units::Pid;
use crate::wire::http_client::HttpFailure;
use answer::{Report, ServerProcess, Trouble};
use asking::{Addressee, Answered, Question};
use catalog::{OLLAMA, Role};
use endpoint::Listening;
use family::Family;
pub use family::is_of_interest;
use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_millis(500);
/// Servers are asked no more often than this, because every request is a line in their logs.
const ASK_EVERY: Duration = Duration::from_secs(5);
const MAX_ASKED: usize = 64;

/// What a report says from the time that its server is asked until an answer comes.
const NO_REPLY: Trouble = Trouble::Connection(HttpFailure::TimedOut);

/// A server among the processes, as `/proc` shows it.
struct LocalServer {
    family: Family,
    listening: Listening,
}

/// A server's report before it has been asked.
struct Unasked {
    report: Report,
    /// `None` if it is not to be asked; the report says why.
    question: Option<Question>,
}

/// A server's report while it is being asked.
struct Awaited {
    report: Report,
    task: Option<Task<Answered>>,
}

/// Remembers the last answers.
pub struct Servers {
    may_connect: bool,
    /// Readings are repeated, so recent answers are used again.
    is_paced: bool,
    ollama_host: ollama_host::OllamaHost,
    asked_at: Option<Instant>,
    reports: Vec<Report>,
}

impl Servers {
    pub fn new(config: Config, ollama_host: &str) -> Servers {
        Servers {
            may_connect: config.may_probe,
            is_paced: config.interval.is_some(),
            ollama_host: ollama_host::parse(ollama_host),
            asked_at: None,
            reports: Vec::new(),
        }
    }

    pub fn reports(&mut self, lanes: &Lanes, pending: &mut Pending) -> &[Report] {
        if !self.is_paced || self.asked_at.is_none_or(|at| at.elapsed() >= ASK_EVERY) {
            let found = self.find(lanes, pending);
            // A search that could not open its files is repeated at the next reading.
            let is_complete = !ran_out_of_descriptors(&pending.sample.problems);
            self.asked_at = is_complete.then(Instant::now);
            self.reports = ask_all(lanes, found, pending.deadlines.end);
            add_surroundings(lanes, &mut self.reports, pending);
        }
        self.reports
            .retain(|report| report.pid.is_none_or(|pid| pending.picked.contains(&pid)));
        &self.reports
    }

    fn find(&self, lanes: &Lanes, pending: &mut Pending) -> Vec<Unasked> {
        let mut found = Vec::new();
        for server in find_local(lanes, pending) {
            let reason_not_to_ask = if !self.may_connect {
                Some(Trouble::NotAsked)
            } else if server.listening.endpoint.is_none() {
                Some(Trouble::PortUnknown)
            } else if found.len() >= MAX_ASKED {
                Some(Trouble::TooManyServers)
            } else {
                None
            };
            found.push(server.into_unasked(reason_not_to_ask));
        }
        found.sort_by_key(|server| server.report.pid);
        if self.may_connect && !found.iter().any(|server| server.report.is_ollama()) {
            found.push(self.configured_ollama());
        }
        for Unasked { report, question } in &mut found {
            if let Some(question) = question
                && let Some(earlier) = self
                    .reports
                    .iter()
                    .find(|earlier| earlier.pid == report.pid)
            {
                question.earlier = earlier.answer.models.clone();
            }
        }
        found
    }

    /// The Ollama that `OLLAMA_HOST` points at, for when none is among the processes.
    fn configured_ollama(&self) -> Unasked {
        let report = Report {
            kind: OLLAMA,
            pid: None,
            address: self.ollama_host.authority(),
            remote: !asking::looks_local(&self.ollama_host),
            members: Vec::new(),
            descriptors_visible: false,
            answer: NO_REPLY.into(),
            surroundings: None,
        };
        Unasked {
            report,
            question: Some(Question::to_ollama(self.ollama_host.clone())),
        }
    }
}

/// Empty also if the search does not end in time.
fn find_local(lanes: &Lanes, pending: &mut Pending) -> Vec<LocalServer> {
    if pending.picked.is_empty() {
        return Vec::new();
    }
    let recognised = pending.picked.clone();
    let holders = gpu_holders(&pending.sample);
    let search = move |reader: &mut Reader| {
        let mut servers = Vec::new();
        for family in family::find(reader, &recognised, &holders) {
            let listening = endpoint::find(reader, &family);
            servers.push(LocalServer { family, listening });
        }
        servers
    };
    lanes
        .run(
            pending.deadlines.details,
            &mut pending.sample.problems,
            search,
        )
        .unwrap_or_default()
}

fn add_surroundings(lanes: &Lanes, reports: &mut [Report], pending: &Pending) {
    let holders = gpu_holders(&pending.sample);
    for report in reports {
        if surroundings::are_needed(report, &holders) {
            let copy = report.clone();
            let read = move |reader: &mut Reader| surroundings::read(reader, &copy);
            // What cannot be read here costs only the explanation, and no figure.
            let found = lanes.run(pending.deadlines.end, &mut Vec::new(), read);
            report.surroundings = found.flatten();
        }
    }
}

/// The processes that hold a GPU open, and those that only ROCm lists.
fn gpu_holders(sample: &Sample) -> Vec<Pid> {
    let rocm_pids = sample
        .rocm
        .iter()
        .map(|used| used.pid)
        .filter(|pid| !sample.host.in_pid_namespace && !sample.holders.contains_key(pid));
    let mut holders: Vec<Pid> = sample.holders.keys().copied().chain(rocm_pids).collect();
    holders.dedup();
    holders
}

impl LocalServer {
    fn into_unasked(self, reason_not_to_ask: Option<Trouble>) -> Unasked {
        let Family {
            pid,
            launch,
            members,
        } = self.family;
        let Listening {
            endpoint,
            descriptors_visible,
        } = self.listening;
        let members = members.into_iter().map(|member| ServerProcess {
            pid: member.pid,
            keys: member.launch.keys,
            is_worker: member.launch.role == Role::Worker,
            is_in_catalog: member.is_in_catalog,
        });
        let address = match &endpoint {
            Some(endpoint) => endpoint.bound.to_string(),
            None => String::new(),
        };
        let report = Report {
            kind: launch.kind,
            pid: Some(pid),
            address,
            remote: false,
            members: members.collect(),
            descriptors_visible,
            answer: reason_not_to_ask.unwrap_or(NO_REPLY).into(),
            surroundings: None,
        };
        let question = match endpoint {
            Some(endpoint) if reason_not_to_ask.is_none() => Some(Question {
                kind: launch.kind,
                target: Addressee::Process(pid, endpoint),
                may_sleep: launch.may_sleep,
                earlier: Vec::new(),
            }),
            _ => None,
        };
        Unasked { report, question }
    }
}

/// Asks all servers at once, under one deadline.
fn ask_all(lanes: &Lanes, found: Vec<Unasked>, latest: Instant) -> Vec<Report> {
    /// The time that a lane gets, after the deadline cut its requests off, to deliver what it has.
    const GRACE: Duration = Duration::from_millis(30);
    let deadline = latest.min(Instant::now() + DEADLINE - GRACE);
    let start =
        |question: Question| lanes.start(move |reader| question.ask(reader.root(), deadline));
    let mut awaited = Vec::new();
    for Unasked { report, question } in found {
        let task = question.map(start);
        awaited.push(Awaited { report, task });
    }
    lanes.wait(deadline + GRACE, &|| {
        awaited
            .iter()
            .flat_map(|server| &server.task)
            .all(Task::is_done)
    });
    let mut reports = Vec::new();
    for Awaited { mut report, task } in awaited {
        if let Some(outcome) = task.and_then(|task| task.finish(&mut Vec::new())) {
            report.answer = outcome.answer;
            report.remote = outcome.remote;
        }
        let nothing_listens = matches!(
            report.answer.trouble,
            Some(Trouble::Connection(
                HttpFailure::Refused | HttpFailure::Unreachable
            ))
        );
        if report.pid.is_some() || !nothing_listens {
            reports.push(report);
        }
    }
    reports
}
