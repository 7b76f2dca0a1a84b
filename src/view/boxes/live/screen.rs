//! The full-screen view: what it remembers, and how it puts a frame together.

use super::controls::{Action, Controls, Page};
use super::details::{self, ProcessHistory};
use super::graphs::{self, Course};
use super::heights::{Heights, frame_height, squeeze};
use super::keys::Key;
use super::prompts;
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::gpu::DeviceKind;
use crate::units::ProcessId;
use crate::view::boxes::frame::{self, Footer, Section, SizedSection};
use crate::view::boxes::{
    Averages, Detail, Layout, Options, host_and_time, page, processes, status,
};
use crate::view::line::{Line, hang};

/// An odd number of rows gives a chart a label in the middle.
const CHART_ROWS: [usize; 4] = [11, 9, 7, 5];
/// Charts take no more than this share of the window.
const CHART_SHARE_OF_WINDOW: usize = 4;
/// Enough for the first two hints of any page. The clock gives way to them.
const MIN_ROOM_FOR_HINTS: usize = 23;

/// The state of the full-screen view.
pub struct Screen {
    pub controls: Controls,
    options: Options,
    rows: usize,
    /// Between two readings.
    step_seconds: f64,
    shown: Picture,
    /// What has come in during a pause.
    held_back: Option<Picture>,
    history: ProcessHistory,
    heights: Heights,
}

/// What one reading gives the view to show.
#[derive(Default)]
pub struct Picture {
    pub snapshot: Snapshot,
    pub events: LatestEvents,
}

#[derive(Default)]
struct Arrangement {
    sections: Vec<SizedSection>,
    footnotes: Vec<Line>,
}

impl Screen {
    pub fn new(options: Options, rows: usize, step_seconds: f64) -> Screen {
        Screen {
            controls: Controls::default(),
            options,
            rows,
            step_seconds,
            shown: Picture::default(),
            held_back: None,
            history: ProcessHistory::default(),
            heights: Heights::default(),
        }
    }

    pub fn update(&mut self, picture: Picture) {
        self.held_back = Some(picture);
        self.catch_up();
    }

    fn catch_up(&mut self) {
        if let Some(picture) = self.held_back.take_if(|_| !self.controls.is_paused) {
            self.history.add(&picture.snapshot);
            self.shown = picture;
        }
    }

    pub fn resize(&mut self, width: usize, rows: usize) {
        self.options.theme.width = width;
        self.rows = rows;
        self.heights = Heights::default();
    }

    pub fn press(&mut self, key: Key) -> Option<Action> {
        let action = self
            .controls
            .press(key, &self.shown.snapshot, &mut self.options);
        self.catch_up();
        // Heights are kept against changes that the user did not ask for.
        let changes_layout = matches!(
            key,
            Key::Character('a' | 'c' | 'g') | Key::Tab | Key::BackTab
        );
        if changes_layout && !self.controls.is_typing {
            self.heights = Heights::default();
        }
        action
    }

    /// No more lines than the window has, each of its full width.
    pub fn frame(&mut self) -> String {
        let width = self.options.theme.layout_width();
        let room = width - frame::MARGINS;
        let message = prompts::message(&self.controls, room).map(SizedSection::in_full);
        let rows = self
            .rows
            .saturating_sub(message.as_ref().map_or(0, |message| message.height + 1));
        let mut arrangement = match self.controls.page {
            Page::Table => self.table_page(rows),
            Page::Process(id) => self.process_page(id, rows),
            Page::Help => Arrangement {
                sections: vec![SizedSection::in_full(prompts::list_of_keys(room))],
                footnotes: Vec::new(),
            },
        };
        squeeze(&mut arrangement.sections, rows);
        // In a tiny window, a question and the hints matter more than the sections.
        let min_sections = usize::from(message.is_none());
        while arrangement.sections.len() > min_sections
            && frame_height(&arrangement.sections, |sized| sized.height) > rows
        {
            arrangement.sections.pop();
        }
        match (self.controls.page, arrangement.sections.first_mut()) {
            (Page::Table, _) | (_, None) => self.place_cursor(&mut arrangement.sections),
            (_, Some(text)) => self.controls.scroll.apply(text),
        }
        arrangement.sections.extend(message);

        let clock = host_and_time(&self.shown.snapshot);
        let beside_clock = room.saturating_sub(clock.width() + frame::MARGINS + 1);
        let room_for_hints = beside_clock.max(MIN_ROOM_FOR_HINTS);
        let footer = Footer {
            hints: prompts::hints(&self.controls, room_for_hints),
            clock,
        };
        let mut lines = frame::draw(arrangement.sections, footer, width);
        // A footnote that is cut off in the middle is worse than none.
        if lines.len() + arrangement.footnotes.len() <= self.rows {
            lines.extend(arrangement.footnotes);
        }
        lines.truncate(self.rows);
        let padded = lines.into_iter().map(|line| line.left_in(width));
        self.options.theme.paint(padded.collect())
    }

    /// In a short window the charts are left out first, then the sensors, and then rows.
    fn table_page(&mut self, rows: usize) -> Arrangement {
        let spare_in = |arrangement: &Arrangement| {
            rows.checked_sub(frame_height(
                &arrangement.sections,
                SizedSection::comfortable_height,
            ))
        };
        let mut arrangement = self.arrange(Detail::Charts);
        if let Some(spare) = spare_in(&arrangement)
            && let Some(charts) = self.charts_of_gpus(spare.min(rows / CHART_SHARE_OF_WINDOW + 1))
        {
            let is_table = |sized: &SizedSection| sized.section.key == processes::TITLE;
            let position = arrangement.sections.iter().position(is_table);
            arrangement.sections.insert(position.unwrap_or(0), charts);
            return arrangement;
        }
        for detail in [
            Detail::Everything,
            Detail::Sensors,
            Detail::Brief,
            Detail::OneLine,
        ] {
            arrangement = self.arrange(detail);
            // Somebody who has asked for a GPU or its averages would rather do without rows.
            let is_asked_for = self.controls.shows_averages || self.controls.choice.gpu.is_some();
            if spare_in(&arrangement).is_some() || (detail == Detail::Brief && is_asked_for) {
                break;
            }
        }
        arrangement
    }

    fn arrange(&mut self, detail: Detail) -> Arrangement {
        let Picture { snapshot, events } = &self.shown;
        self.controls.follow_rows(snapshot, self.options);
        let layout = Layout {
            detail,
            averages: if self.controls.shows_averages {
                Averages::Table
            } else {
                Averages::AsNeeded
            },
            rows: &self.controls.choice,
        };
        let mut page = page(snapshot, self.options, layout);
        page.sections.extend(events.section(self.options));
        let steady = |section| {
            self.heights
                .steady(section, detail, snapshot.averaged_seconds)
        };
        Arrangement {
            sections: page.sections.into_iter().map(steady).collect(),
            footnotes: page.footnotes,
        }
    }

    fn place_cursor(&mut self, sections: &mut [SizedSection]) {
        let Some(table) = sections
            .iter_mut()
            .find(|sized| sized.section.key == processes::TITLE)
        else {
            return;
        };
        let choices = prompts::choices(&self.controls, self.options);
        table.section.title.spans.extend(choices.spans);
        if table.section.heading.is_some() {
            let row_count = table.section.items.len();
            let cursor = &mut self.controls.cursor;
            cursor.scroll(table.room_for_items(), row_count);
            table.section.first_in_sight = cursor.top;
            table.section.selected = Some(cursor.position);
        }
    }

    fn charts_of_gpus(&self, lines: usize) -> Option<SizedSection> {
        let snapshot = &self.shown.snapshot;
        let chosen = self.controls.choice.gpu;
        let gpus = Vec::from_iter(snapshot.accelerators().filter(|gpu| match chosen {
            Some(index) => gpu.index == index,
            None => gpu.kind == DeviceKind::Gpu && !snapshot.is_beside_cards(gpu),
        }));
        let title = match gpus[..] {
            [] => return None,
            [gpu] => format!("Trend of {}", gpu.label()),
            _ => format!("Trend of all {} GPUs", gpus.len()),
        };
        self.charts(&title, &Course::of_gpus(&gpus, self.step_seconds), lines)
    }

    /// The tallest that fit in `lines` with their rule.
    fn charts(&self, title: &str, course: &Course, lines: usize) -> Option<SizedSection> {
        let mut heights = CHART_ROWS
            .into_iter()
            .map(|rows| rows + graphs::LINES_AROUND);
        let height = heights.find(|&height| height < lines)?;
        let room = self.options.theme.layout_width() - frame::MARGINS;
        Some(SizedSection::in_full(Section {
            items: vec![course.draw(room, height)],
            ..Section::titled(title)
        }))
    }

    fn process_page(&self, id: ProcessId, rows: usize) -> Arrangement {
        let snapshot = &self.shown.snapshot;
        let room = self.options.theme.layout_width() - frame::MARGINS;
        let mut sections = Vec::new();
        if let Some(process) = snapshot.process_with(id) {
            let facts = details::section(
                snapshot,
                process,
                &self.controls.parents,
                self.options.command_lines,
                room,
            );
            sections.push(SizedSection::in_full(facts));
            let spare = rows.saturating_sub(frame_height(&sections, |sized| sized.height));
            sections.extend(self.charts(
                "History",
                &self.history.course(id, self.step_seconds),
                spare,
            ));
        } else {
            sections.push(SizedSection::in_full(details::ended(id)));
        }
        Arrangement {
            sections,
            footnotes: Vec::new(),
        }
    }
}

const LATEST_EVENTS: usize = 4;
const ENOUGH_EVENT_LINES: usize = 1;

/// The latest events.
#[derive(Clone, Default)]
pub struct LatestEvents {
    /// Newest first.
    events: Vec<ShownEvent>,
}

#[derive(Clone)]
struct ShownEvent {
    time_of_day: String,
    event: Event,
}

impl LatestEvents {
    pub fn add(&mut self, snapshot: &Snapshot) {
        for event in &snapshot.events {
            let began = snapshot
                .time
                .plus(event.seconds - snapshot.averaged_seconds);
            let shown = ShownEvent {
                time_of_day: began.time_of_day(),
                event: event.clone(),
            };
            self.events.insert(0, shown);
        }
        self.events.truncate(LATEST_EVENTS);
    }

    pub fn section(&self, options: Options) -> Option<Section> {
        if self.events.is_empty() {
            return None;
        }
        let room = options.theme.layout_width() - frame::MARGINS - "00:00:00 ".len();
        let mut items = Vec::new();
        for ShownEvent { time_of_day, event } in &self.events {
            let text = format!("{}: {}", event.certainty.name(), event.finding.message);
            let lines = status::marked(event.finding.severity, &text, room);
            items.push(hang(Line::dim(format!("{time_of_day} ")), lines));
        }
        Some(Section {
            items,
            enough_lines: Some(ENOUGH_EVENT_LINES),
            is_optional: true,
            ..Section::titled("Latest events")
        })
    }
}
