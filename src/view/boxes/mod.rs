//! The boxes that people read.

mod averages;
mod charts;
mod footnotes;
mod frame;
mod gpu_detail;
mod gpu_rows;
pub mod live;
mod processes;
mod rows;
mod servers;
pub mod status;
pub mod unlisted;

use super::line::Line;
use super::theme::Theme;
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::DeviceKind;
use crate::snapshot::groups::Grouping;
use frame::{Footer, Section, SizedSection};
use rows::RowChoice;

/// From this many GPUs on, each gets one line.
const MANY_GPUS: usize = 3;

/// The flags that shape the boxes.
#[derive(Clone, Copy)]
pub struct Options {
    pub theme: Theme,
    pub by: Option<Grouping>,
    /// List daemons, workers and rows of no memory too.
    pub all: bool,
    /// Each process has its whole command line below its row.
    pub command_lines: bool,
}

/// How much is shown about each GPU, from most to least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    /// Everything but the sparklines, which charts replace.
    Charts,
    Everything,
    /// Without the bus, and with the averages in brief.
    Sensors,
    /// The meters, and a line each for the sensors and the averages.
    Brief,
    OneLine,
}

/// How much room the averages get.
#[derive(Clone, Copy, PartialEq)]
enum Averages {
    /// Into a pipe, whose reader cannot ask for them.
    Always,
    /// One line, until their windows differ.
    AsNeeded,
    /// The user has asked for them.
    Table,
}

#[derive(Clone, Copy)]
struct Layout<'a> {
    detail: Detail,
    averages: Averages,
    rows: &'a RowChoice,
}

struct Page {
    sections: Vec<Section>,
    footnotes: Vec<Line>,
}

pub fn render(snapshot: &Snapshot, options: Options) -> String {
    render_with(snapshot, options, None)
}

/// Draws everything at its full height, with `last` as an extra section at the end.
fn render_with(snapshot: &Snapshot, options: Options, last: Option<Section>) -> String {
    let layout = Layout {
        detail: Detail::Everything,
        averages: Averages::Always,
        rows: &RowChoice::default(),
    };
    let mut page = page(snapshot, options, layout);
    page.sections.extend(last);
    let sections = page
        .sections
        .into_iter()
        .map(SizedSection::in_full)
        .collect();
    let width = options.theme.layout_width();
    let footer = Footer {
        hints: Line::default(),
        clock: host_and_time(snapshot),
    };
    let mut lines = frame::draw(sections, footer, width);
    lines.extend(page.footnotes);
    options.theme.paint(lines)
}

fn host_and_time(snapshot: &Snapshot) -> Line {
    let time = snapshot.time.time_of_day();
    match &snapshot.host.hostname {
        Some(name) => Line::dim(format!("{name} · {time}")),
        None => Line::dim(time),
    }
}

fn has_many_gpus(snapshot: &Snapshot) -> bool {
    let gpus = snapshot
        .gpus
        .iter()
        .filter(|gpu| gpu.kind == DeviceKind::Gpu);
    gpus.count() >= MANY_GPUS
}

fn page(snapshot: &Snapshot, options: Options, layout: Layout<'_>) -> Page {
    let width = options.theme.layout_width();
    let room = width - frame::MARGINS;
    let mut sections = Vec::new();
    let mut footnotes = Vec::new();
    if snapshot.accelerators().next().is_some() {
        if let Some(gpu) = snapshot.gpu(layout.rows.gpu) {
            sections.push(gpu_detail::section(snapshot, gpu, layout, room));
        } else if has_many_gpus(snapshot) || layout.detail == Detail::OneLine {
            sections.push(gpu_rows::section(snapshot, layout.averages, room));
        } else {
            for gpu in snapshot.accelerators() {
                sections.push(gpu_detail::section(snapshot, gpu, layout, room));
            }
        }
        sections.push(processes::section(
            snapshot,
            options,
            layout.rows,
            room,
            &mut footnotes,
        ));
    }
    sections.extend(servers::section(snapshot, room));
    sections.push(status::section(snapshot, room));
    footnotes::explain_devices(snapshot, &mut footnotes);
    Page {
        sections,
        footnotes: footnotes::draw(&footnotes, width),
    }
}
