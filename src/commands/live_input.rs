//! The worker's side of the full-screen view. Its keys are answered on a thread of their own, so
//! that they never wait for a reading.

use super::appearance;
use crate::cli::Settings;
use crate::os::lock;
use crate::os::messages::{Message, Request};
use crate::os::terminal::WindowSize;
use crate::os::worker::Front;
use crate::pipeline::tasks::Tasks;
use crate::units::Pid;
use crate::view::boxes::live::controls::{Action, Page};
use crate::view::boxes::live::keys::{Decoder, Key, Waiting};
use crate::view::boxes::live::screen::{Picture, Screen};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// The bytes of one sequence come closer together than this, unless the link is slow.
const AFTER_ESCAPE: Duration = Duration::from_millis(40);
const ON_SLOW_LINK: Duration = Duration::from_millis(500);
/// Should the mark at its end get lost, a paste is over after this long a silence.
const AFTER_PASTE: Duration = Duration::from_secs(3);
const LONG_TIME: Duration = Duration::from_secs(3600);

/// What the readings and the thread for keys share.
pub struct Session {
    shared: Arc<Shared>,
    /// Otherwise no thread could be started, and keys are answered between readings.
    has_key_thread: bool,
}

struct Shared {
    front: Front,
    tasks: Tasks,
    /// From `--width`.
    fixed_width: Option<usize>,
    screen: Mutex<Screen>,
    decoder: Mutex<Decoder>,
    is_stopping: AtomicBool,
}

impl Session {
    /// Shows the first picture.
    pub fn start(
        settings: &Settings,
        mut screen: Screen,
        first: Picture,
        tasks: Tasks,
        front: &Front,
    ) -> Session {
        screen.controls.signal_obstacle = tasks.signal_obstacle();
        let shared = Arc::new(Shared {
            front: front.clone(),
            tasks,
            fixed_width: settings.width,
            screen: Mutex::new(screen),
            decoder: Mutex::default(),
            is_stopping: AtomicBool::new(false),
        });
        shared.show(first);
        let for_keys = shared.clone();
        let reading_thread = thread::current();
        let started = crate::os::spawn(Box::new(move || {
            while !for_keys.is_stopping.load(Relaxed) {
                for_keys.answer_requests(Instant::now() + LONG_TIME);
            }
            reading_thread.unpark();
        }));
        Session {
            shared,
            has_key_thread: started.is_ok(),
        }
    }

    pub fn show(&self, picture: Picture) {
        self.shared.show(picture);
    }

    /// The process whose page is open.
    pub fn opened_process(&self) -> Option<Pid> {
        match lock(&self.shared.screen).controls.page {
            Page::Process(id) => Some(id.pid),
            _ => None,
        }
    }

    /// False if the view is to end.
    pub fn wait(&self, deadline: Instant) -> bool {
        let is_stopping = || self.shared.is_stopping.load(Relaxed);
        while !is_stopping() && Instant::now() < deadline {
            if self.has_key_thread {
                thread::park_timeout(deadline.saturating_duration_since(Instant::now()));
            } else {
                self.shared.answer_requests(deadline);
            }
        }
        !is_stopping()
    }
}

impl Shared {
    fn show(&self, picture: Picture) {
        lock(&self.screen).update(picture);
        self.draw();
    }

    fn draw(&self) {
        // The lock is held while sending, or an older frame could overtake a newer one.
        let mut screen = lock(&self.screen);
        self.front.send(Message::Frame(screen.frame().into_bytes()));
    }

    /// Waits for one request, and answers it.
    fn answer_requests(&self, deadline: Instant) {
        let mut decoder = lock(&self.decoder);
        let timeout = match decoder.waiting() {
            Waiting::Briefly => AFTER_ESCAPE,
            Waiting::ForSlowLink => ON_SLOW_LINK,
            Waiting::ForEndOfPaste => AFTER_PASTE,
            Waiting::Forever => LONG_TIME,
        };
        let keys = match self.front.wait(deadline.min(Instant::now() + timeout)) {
            None => Vec::from_iter(decoder.give_up()),
            Some(Request::Typed(bytes)) => decoder.feed_all(&bytes),
            Some(Request::Resize(size)) => return self.resize(size),
            Some(Request::Stop | Request::CommandEnded { .. }) => {
                return self.is_stopping.store(true, Relaxed);
            }
        };
        for &key in &keys {
            self.press(key);
        }
        if !keys.is_empty() {
            self.draw();
        }
    }

    fn resize(&self, size: WindowSize) {
        let width = self
            .fixed_width
            .unwrap_or(appearance::width_in(size.columns));
        lock(&self.screen).resize(width, size.rows.into());
        self.draw();
    }

    fn press(&self, key: Key) {
        let mut screen = lock(&self.screen);
        match screen.press(key) {
            None => {}
            Some(Action::Quit) => self.front.send(Message::Quit),

            Some(Action::FindParents(pid)) => screen.controls.parents = self.tasks.parents(pid),
            Some(Action::Signal(request)) => {
                let outcome = self
                    .tasks
                    .signal(request.process, request.signal, &request.mention);
                screen.controls.notice = Some(outcome);
            }
        }
    }
}
