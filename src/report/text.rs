//! The report for a terminal.

use super::summary::Summary;
use super::tables::{self, Table};
use super::usage::Usage;
use super::{figures, marks};
use crate::recording::run::Run;
use crate::recording::ticks;
use crate::snapshot::event::Event;
use crate::snapshot::finding::{Finding, Severity};
use crate::snapshot::owner::OwnerKind;
use crate::units::span;
use crate::view::boxes::status::marked;
use crate::view::diagnosis::explained;
use crate::view::line::{Line, Style, hang, wrap};
use crate::view::table::{ANY_WIDTH, Column, lay_out};
use crate::view::theme::Theme;

const TOP_PROCESSES: usize = 10;
const MAX_MARKS: usize = 20;
/// From this many GPUs on, each gets one line.
const MANY_GPUS: usize = 3;
/// With more events than this, those that are only remarks get a line each.
const MAX_EXPLAINED_REMARKS: usize = 10;
/// With more than this, such remarks are only counted.
const MAX_LISTED_EVENTS: usize = 40;
const NARROWEST_TEXT_COLUMN: usize = 14;
/// In a narrower window, an event's time stands above it instead of beside it.
const MIN_ROOM_FOR_MARGIN: usize = 70;

/// The flags that shape the text.
#[derive(Clone, Copy)]
pub struct Options {
    pub theme: Theme,
    pub by: Option<OwnerKind>,
    /// Nothing is left out for the sake of a short report.
    pub all: bool,
}

pub fn render(mut summary: Summary<'_>, options: Options) -> String {
    if !options.all && options.by.is_none() {
        summary = summary.without_neighbours();
    }
    let summary = &summary;
    let room = options.theme.layout_width();
    let mut lines = heading(summary, room);
    for table in tables_of(summary, options) {
        add_section(&mut lines, &table.title, draw(&table, room));
    }
    if options.by.is_none() || options.all {
        add_section(&mut lines, "Events", events(summary, options.all, room));
    }

    painted(lines, options.theme)
}

fn heading(summary: &Summary<'_>, room: usize) -> Vec<Line> {
    let mut lines = wrap(&summary.title(), Style::Bold, room);
    lines.extend(wrap(&summary.subtitle(), Style::Plain, room));
    for note in &summary.notes_for_people() {
        lines.extend(marked(Severity::Info, note, room));
    }
    lines
}

/// What a sum over machines says of each: the time that it covers, and its notes.
pub fn render_heading(summary: &Summary<'_>, theme: Theme) -> String {
    painted(heading(summary, theme.layout_width()), theme)
}

/// The end of a report of several machines.
pub fn render_sum(usage: Option<&Usage>, notes: &[String], theme: Theme) -> String {
    let room = theme.layout_width();
    let mut lines = Vec::from_iter(
        notes
            .iter()
            .flat_map(|note| marked(Severity::Warning, note, room)),
    );
    if let Some(table) = usage.map(tables::usage) {
        add_section(
            &mut lines,
            &format!("{}, on all machines", table.title),
            draw(&table, room),
        );
    }
    painted(lines, theme)
}

fn painted(lines: Vec<Line>, theme: Theme) -> String {
    let mut text = String::new();
    for line in theme.paint(lines).lines() {
        text += line.trim_end();
        text += "\n";
    }
    text
}

fn tables_of(summary: &Summary<'_>, options: Options) -> Vec<Table> {
    let mut tables = Vec::new();
    if let Some(kind) = options.by {
        tables.push(tables::usage(&Usage::of(summary.run, kind)));
        if !options.all {
            return tables;
        }
    }
    tables.extend(tables::own_run(summary));
    if options.all || summary.gpu_labels().len() < MANY_GPUS {
        tables.push(figures::table(summary));
    } else {
        tables.push(tables::gpus(summary));
    }
    let most = |rows| if options.all { usize::MAX } else { rows };
    tables.push(tables::processes(summary, most(TOP_PROCESSES)));
    tables.push(marks::table(summary, most(MAX_MARKS)));
    tables
}

fn add_section(lines: &mut Vec<Line>, title: &str, body: Vec<Line>) {
    if !body.is_empty() {
        lines.push(Line::default());
        lines.push(Line::of(title, Style::Bold));
        lines.extend(body);
    }
}

fn draw(table: &Table, room: usize) -> Vec<Line> {
    let mut columns = Vec::new();
    for (index, heading) in table.headings.iter().enumerate() {
        let cell = move |row: &Vec<String>| Line::plain(&row[index]);
        columns.push(if heading.is_text {
            Column::text(heading.title, heading.rank, NARROWEST_TEXT_COLUMN, cell)
        } else {
            Column::figure(heading.title, heading.rank, ANY_WIDTH, cell)
        });
    }
    let mut lines = lay_out(&columns, &table.rows, room);
    lines.retain(|line| line.width() > 0);
    for remark in &table.remarks {
        lines.extend(wrap(remark, Style::Dim, room));
    }
    lines
}

fn events(summary: &Summary<'_>, shows_all: bool, room: usize) -> Vec<Line> {
    if summary.events.is_empty() {
        return vec![Line::dim("None.")];
    }
    let run = summary.run;
    let mut lines = Vec::new();
    let mut date = run.time(run.span().start).local_date();
    let mut advised_codes = Vec::new();
    let count = if shows_all { 0 } else { summary.events.len() };
    let mut left_out = 0;
    for event in &summary.events {
        let is_remark = event.finding.severity < Severity::Warning;
        if is_remark && count > MAX_LISTED_EVENTS {
            left_out += 1;
            continue;
        }
        let time = run.time(ticks(event.seconds));
        if time.local_date() != date {
            date = time.local_date();
            lines.push(Line::of(
                &time.to_string()[.."2026-12-25".len()],
                Style::Bold,
            ));
        }

        let mut finding = Finding {
            message: format!("{}: {}", event.certainty.name(), event.finding.message),
            ..event.finding.clone()
        };
        if ticks(event.seconds) < run.span().start && run.window.since.is_some() {
            finding.message += " This began earlier, and still holds at the start.";
        }
        if is_remark && count > MAX_EXPLAINED_REMARKS {
            finding.evidence.clear();
        }
        if advised_codes.contains(&finding.code) {
            finding.next_step = None;
        } else if finding.next_step.is_some() {
            advised_codes.push(finding.code);
        }

        let label = time_label(run, event);
        if room < MIN_ROOM_FOR_MARGIN {
            lines.push(label);
            lines.extend(explained(&finding, room));
        } else {
            let explanation = explained(&finding, room - label.width());
            lines.extend(hang(label, explanation));
        }
    }
    if left_out > 0 {
        lines.push(Line::dim(format!(
            "{left_out} that are no warnings are shown with --all."
        )));
    }
    lines
}

/// The time of day, and the time since the start of the run.
fn time_label(run: &Run, event: &Event) -> Line {
    let at = ticks(event.seconds);
    let offset = match run.seconds_in(at) {
        earlier @ ..0.0 if run.window.since.is_some() => format!("-{}", span(-earlier)),
        seconds => format!("+{}", span(seconds.max(0.0))),
    };
    Line::plain(run.time(at).time_of_day()).and(format!(" {offset:>8} "), Style::Dim)
}
