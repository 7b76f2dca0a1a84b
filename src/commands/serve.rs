//! `gpuwho serve`.

use super::audience::{self, Audience};
use super::front::{self, Job};
use super::outcome::Outcome;
use crate::cli::Settings;
use crate::model::ledger::Ledger;
use crate::model::selection::UnknownGpu;
use crate::os::messages::Message;
use crate::os::reason;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Plan, Verdicts};
use crate::recording::listing::Recordings;
use crate::report::following::Following;
use crate::view::{json, prometheus};
use crate::wire::http_server::{self, Request, Response};
use crate::wire::json_writer::Spacing;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

const DEFAULT_PORT: u16 = 9846;
/// Requests that come during a reading, or this soon after it, share it.
const SHARE_FOR: Duration = Duration::from_secs(1);

pub fn run(settings: &Settings) -> Outcome {
    let host = settings.host.unwrap_or(Ipv4Addr::LOCALHOST.into());
    let wanted = SocketAddr::new(host, settings.port.unwrap_or(DEFAULT_PORT));
    let failure = |error: std::io::Error| format!("cannot listen on {wanted}: {}", reason(error));
    let listener = TcpListener::bind(wanted).map_err(failure)?;
    let address = listener.local_addr().map_err(failure)?;
    let plan = Plan {
        verdicts: Verdicts::Ongoing,
        ..Plan::for_monitoring(None, settings.since.clone())
    };
    let job = Job {
        keep: &[listener.as_raw_fd()],
        ..Job::repeated(settings, &plan, SHARE_FOR)
    };
    let running = job.start(&mut |pipeline, front| {
        let mut readings = Readings {
            pipeline,
            plan: &plan,
            settings,
            ledger: Ledger::default(),
            started: Instant::now(),
        };
        let latest = readings.take()?;
        // Reading a long recording may take longer than the front would wait.
        front.send(Message::Ready);
        let following = follow_recording(settings)?;
        let recording = settings.operands.first().filter(|_| !settings.is_public);
        let audience = recording
            .map(|path| Audience::of(path.into()))
            .transpose()?;
        let key = audience
            .as_ref()
            .map_or(String::new(), |audience| format!("{}/", audience.key));
        front.complain(format!("serving http://{address}/{key}"));
        let mut routes = Router {
            readings,
            latest,
            following,
            audience,
        };
        let room = crate::os::spare_descriptors(http_server::MAX_CONNECTIONS);
        let mut answer = |request: &Request<'_>| routes.answer(request);
        http_server::serve(&listener, front.as_fd(), room, &mut answer).map_err(failure)?;
        Ok(0)
    })?;
    drop(listener);
    running.run(&mut |event, _| front::relay(event))
}

/// Returns `None` if the user named no recording.
fn follow_recording(settings: &Settings) -> Result<Option<Following>, String> {
    let Some(path) = settings.operands.first() else {
        return Ok(None);
    };
    let mut following = Following::new(
        Recordings {
            named: vec![path.into()],
            machine: settings.machine.clone(),
        },
        &settings.page,
    );
    following.start()?;
    Ok(Some(following))
}

/// The responses that one reading of the GPUs gives.
struct Answers {
    read_at: Instant,
    metrics: Response,
    snapshot: Response,
}

/// Reads the GPUs, and keeps what adds up from one reading to the next.
struct Readings<'a> {
    pipeline: &'a mut Pipeline,
    plan: &'a Plan,
    settings: &'a Settings,
    ledger: Ledger,
    started: Instant,
}

impl Readings<'_> {
    fn take(&mut self) -> Result<Answers, UnknownGpu> {
        let snapshot = self.pipeline.read(self.plan)?;
        let seconds = self.started.elapsed().as_secs_f64();
        self.ledger.add(&snapshot, seconds);
        let totals = self.ledger.totals();
        let detail = self.settings.metric_detail;
        let metrics = prometheus::render_with_totals(&snapshot, &totals, detail);
        let document = json::render(&snapshot, None, Spacing::OneLine);
        Ok(Answers {
            metrics: Response::ok(prometheus::CONTENT_TYPE, metrics),
            snapshot: Response::ok("application/json", document),
            read_at: Instant::now(),
        })
    }
}

struct Router<'a> {
    readings: Readings<'a>,
    latest: Answers,
    following: Option<Following>,
    /// `None` if anyone may see the recording.
    audience: Option<Audience>,
}

impl Router<'_> {
    fn answer(&mut self, request: &Request<'_>) -> Response {
        let (_, path) = audience::split_key(request.path);
        match (path, &mut self.following) {
            ("/" | "/run.json", Some(_))
                if self
                    .audience
                    .as_ref()
                    .is_some_and(|audience| !audience.admits(request)) =>
            {
                Response::refusal(
                    "403 Forbidden",
                    "This recording is private. Use the whole address that gpuwho serve has printed.",
                )
            }
            ("/", Some(following)) => following.page.clone(),
            ("/run.json", Some(following)) => following.data(request.query),
            ("/metrics", _) => {
                let response = self.fresh(|answers| &answers.metrics);
                self.readings.ledger.mark_published();
                response
            }
            ("/snapshot.json", _) => self.fresh(|answers| &answers.snapshot),
            ("/", None) => Response::ok(
                "text/plain",
                "gpuwho serves /metrics and /snapshot.json\n".into(),
            ),
            _ => Response::refusal("404 Not Found", "Try /metrics or /snapshot.json."),
        }
    }

    fn fresh(&mut self, pick: fn(&Answers) -> &Response) -> Response {
        if self.latest.read_at.elapsed() >= SHARE_FOR {
            match self.readings.take() {
                Ok(answers) => self.latest = answers,
                // The machine had no GPU at the start, so `--gpu` could not be checked then. The
                // GPUs that have appeared since are not the ones that it names.
                Err(UnknownGpu(why)) => return Response::refusal("503 Service Unavailable", &why),
            }
        }
        pick(&self.latest).clone()
    }
}
