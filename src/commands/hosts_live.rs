//! The worker's side of `gpuwho hosts -r`: the list of machines, or the boxes of one.

use super::appearance;
use super::live::USUAL_WINDOW;
use super::outcome::Status;
use crate::cli::Settings;
use crate::hosts::{Fleet, Schedule, reply};
use crate::model::history::History;
use crate::os::messages::{Message, Request};
use crate::os::terminal;
use crate::os::worker::Front;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::remote::RemoteHost;
use crate::view::boxes::Options;
use crate::view::boxes::live::controls::Action;
use crate::view::boxes::live::keys::{Decoder, Key};
use crate::view::boxes::live::screen::{Picture, Screen};
use crate::view::hosts::trouble_in_words;
use crate::view::hosts_live::HostList;
use std::time::{Duration, Instant};

/// New answers show within this time. It is also how long Escape waits for the rest of a sequence.
const DRAW_EVERY: Duration = Duration::from_millis(200);

/// The state of the view.
pub struct HostsView {
    list: HostList,
    opened: Option<Opened>,
    options: Options,
    /// From `--width`.
    fixed_width: Option<usize>,
    rows: usize,
    step_seconds: f64,
}

/// The machine whose boxes are shown.
struct Opened {
    position: usize,
    screen: Screen,
    history: History,
    since: Instant,
    /// The number of the answer on the screen, and the trouble that is told there.
    answers: u64,
    trouble: Option<String>,
}

impl HostsView {
    /// Call this in the front, which has the terminal.
    pub fn new(settings: &Settings, schedule: Schedule) -> HostsView {
        HostsView {
            list: HostList::new(settings.idle),
            opened: None,
            options: appearance::box_options(settings),
            fixed_width: settings.width,
            rows: terminal::window_size().unwrap_or(USUAL_WINDOW).rows.into(),
            step_seconds: schedule.interval.unwrap_or_default().as_secs_f64(),
        }
    }

    pub fn run(&mut self, fleet: &Fleet, front: &Front) -> Status {
        let mut decoder = Decoder::default();
        loop {
            let frame = self.frame(&fleet.hosts());
            front.send(Message::Frame(frame.into()));
            let keys = match front.wait(Instant::now() + DRAW_EVERY) {
                None => Vec::from_iter(decoder.give_up()),
                Some(Request::Typed(bytes)) => decoder.feed_all(&bytes),
                Some(Request::Resize(size)) => {
                    self.options.theme.width = self
                        .fixed_width
                        .unwrap_or(appearance::width_in(size.columns));
                    self.rows = size.rows.into();
                    if let Some(opened) = &mut self.opened {
                        opened.screen.resize(self.options.theme.width, self.rows);
                    }
                    continue;
                }
                Some(Request::Stop | Request::CommandEnded { .. }) => return 0,
            };
            for key in keys {
                if !self.press(key, &fleet.hosts()) {
                    return 0;
                }
            }
        }
    }

    fn frame(&mut self, hosts: &[RemoteHost]) -> String {
        match &mut self.opened {
            Some(opened) => {
                opened.update(&hosts[opened.position]);
                opened.screen.frame()
            }
            None => self.list.frame(hosts, self.options.theme, self.rows),
        }
    }

    /// False if the view is to end.
    fn press(&mut self, key: Key, hosts: &[RemoteHost]) -> bool {
        match &mut self.opened {
            Some(opened) if key == Key::Escape && opened.screen.controls.has_nothing_to_undo() => {
                self.opened = None
            }
            Some(opened) => return !matches!(opened.screen.press(key), Some(Action::Quit)),
            None if matches!(key, Key::Character('q' | 'Q')) => return false,
            None => {
                self.opened = self
                    .list
                    .press(key, hosts)
                    .map(|position| self.open(position))
            }
        }
        true
    }

    fn open(&self, position: usize) -> Opened {
        let mut screen = Screen::new(self.options, self.rows, self.step_seconds);
        screen.controls.signal_obstacle =
            Some("Signals are off: these processes are on another machine.");
        Opened {
            position,
            screen,
            history: History::default(),
            since: Instant::now(),
            answers: 0,
            trouble: None,
        }
    }
}

impl Opened {
    fn update(&mut self, host: &RemoteHost) {
        let trouble = trouble_in_words(host);
        let is_new = host.answers != self.answers;
        // The screen keeps its snapshot, so it gets one of its own.
        let answer = host
            .answer
            .as_ref()
            .filter(|_| is_new || trouble != self.trouble);
        let Some(Ok(answer)) = answer.map(|answer| reply::parse(answer.json.clone())) else {
            return;
        };
        let mut snapshot = answer.snapshot;
        if is_new {
            self.history
                .apply(&mut snapshot, self.since.elapsed().as_secs_f64());
        }
        if let Some(trouble) = &trouble {
            snapshot.findings.insert(
                0,
                Finding::new(
                    Severity::Critical,
                    Code::Other,
                    format!("This picture is {trouble}"),
                ),
            );
        }
        self.screen.update(Picture {
            snapshot,
            ..Picture::default()
        });
        self.answers = host.answers;
        self.trouble = trouble;
    }
}
