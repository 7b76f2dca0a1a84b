//! `gpuwho -r`: a snapshot at every tick, on the whole screen or into a pipe.

use super::front::{Job, Work};
use super::live_input::Session;
use super::outcome::{Departure, INTERRUPTED, Outcome};
use super::{appearance, screen, snapshot};
use crate::cli::{Format, Settings};
use crate::os::terminal::{self, WindowSize};
use crate::os::worker::Front;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Plan, Verdicts, next_tick};
use crate::snapshot::Snapshot;
use crate::view::boxes::live;
use crate::view::boxes::live::cursor::SteadyOrder;
use crate::view::boxes::live::screen::{LatestEvents, Picture, Screen};
use crate::view::columns::order;
use crate::view::{boxes, json};
use crate::wire::json_writer::Spacing;
use std::time::{Duration, Instant};

/// For a terminal that does not tell its size.
pub const USUAL_WINDOW: WindowSize = WindowSize {
    columns: 80,
    rows: 24,
};

pub fn run(settings: &Settings, interval: Duration) -> Outcome {
    Departure::Exit.settle();
    let is_full_screen = settings.format == Format::Text && appearance::is_capable_terminal();
    let plan = Plan {
        with_history: true,
        // A key can ask for them at any moment.
        with_command_lines: settings.command_lines || is_full_screen,
        verdicts: Verdicts::Ongoing,
        ..Plan::with_health(settings.since.clone())
    };
    let mut display = Display {
        plan: &plan,
        settings,
        interval,
        options: appearance::box_options(settings),
        window: is_full_screen.then(|| terminal::window_size().unwrap_or(USUAL_WINDOW)),
        order: SteadyOrder::default(),
        events: LatestEvents::default(),
        session: None,
    };
    let job = Job::repeated(settings, &plan, interval);
    let work: Work<'_> = &mut |pipeline, front| display.refresh(pipeline, front);
    let status = if is_full_screen {
        screen::run(job, work)?
    } else {
        job.run(work)?
    };
    // Ctrl+C is the ordinary way to end.
    Ok(if status == INTERRUPTED { 0 } else { status })
}

struct Display<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    interval: Duration,
    options: boxes::Options,
    /// Its size at the start; `None` into a pipe.
    window: Option<WindowSize>,
    order: SteadyOrder,
    events: LatestEvents,
    /// It begins with the first picture.
    session: Option<Session>,
}

impl Display<'_> {
    fn refresh(&mut self, pipeline: &mut Pipeline, front: &Front) -> Outcome {
        let start = Instant::now();
        for count in 1.. {
            pipeline.show_stacks_of(self.session.as_ref().and_then(Session::opened_process));
            let mut snapshot = pipeline.read(self.plan)?;
            if count == 1 && snapshot.absence.is_some() {
                return Ok(snapshot::show(
                    &snapshot,
                    self.settings,
                    self.options,
                    front,
                ));
            }
            match self.settings.sort {
                Some(column) => order::sort_processes(&mut snapshot, column),
                None => self.order.apply(&mut snapshot),
            }
            self.events.add(&snapshot);
            let tick = next_tick(start, self.interval);
            match self.window {
                Some(window) => self.show(snapshot, window, pipeline, front),
                None => self.print(&snapshot, front),
            }
            if self.settings.count == Some(count) || !self.wait(tick, front) {
                break;
            }
        }
        Ok(0)
    }

    fn print(&self, snapshot: &Snapshot, front: &Front) {
        front.print(match self.settings.format {
            Format::Json => json::render(snapshot, self.settings.by, Spacing::OneLine),
            _ => live::whole(snapshot, &self.events, self.options) + "\n",
        });
    }

    fn show(&mut self, snapshot: Snapshot, window: WindowSize, pipeline: &Pipeline, front: &Front) {
        let picture = Picture {
            snapshot,
            events: self.events.clone(),
        };
        if let Some(session) = &self.session {
            session.show(picture);
        } else {
            let screen = Screen::new(
                self.options,
                window.rows.into(),
                self.interval.as_secs_f64(),
            );
            self.session = Some(Session::start(
                self.settings,
                screen,
                picture,
                pipeline.tasks(),
                front,
            ));
        }
    }

    /// False if the view is to end.
    fn wait(&self, tick: Instant, front: &Front) -> bool {
        match &self.session {
            Some(session) => session.wait(tick),
            None => front.wait(tick).is_none(),
        }
    }
}
