//! A GPU's averages in the live view.

use super::charts::{MAX_TEMPERATURES, megahertz, named, watts};
use crate::snapshot::gpu::{Gpu, MeanWindow, WINDOWS};
use crate::units::{Bytes, short_age};
use crate::view::line::{Line, Style, flow};
use crate::view::table::{ALWAYS_SHOWN, Column, lay_out};

const WINDOW_WIDTH: usize = "15 min (14m so far)".len();
const MEAN_WIDTH: usize = "100%".len();
const BRIEF_GAP: usize = 3;
const MAX_BRIEF_LINES: usize = 2;

/// A row of the table is a position in [`WINDOWS`].
type WindowPosition = usize;

/// A row for each window, and a column for each figure. `covered_seconds` is how long the live view
/// has run.
pub fn table(gpu: &Gpu, covered_seconds: f64, room: usize) -> Vec<Line> {
    let window_name = move |&position: &WindowPosition| {
        let window = &WINDOWS[position];
        Line::plain(window.name).and(so_far(window, covered_seconds), Style::Dim)
    };
    // The numbers are ranks: the column with the highest is the first to be dropped.
    let gtt_rank = if gpu.integrated { 1 } else { 6 };
    let mut columns = vec![
        Column::text("", ALWAYS_SHOWN, WINDOW_WIDTH, window_name),
        mean_column(gpu, "load", ALWAYS_SHOWN, "busy", percent),
        mean_column(gpu, "VRAM", 1, "vram_used", size),
        mean_column(gpu, "GTT", gtt_rank, "gtt_used", size),
        mean_column(gpu, "power", 2, "power", watts),
    ];
    let thermometers = gpu.working_thermometers().take(MAX_TEMPERATURES);
    for (position, sensor) in thermometers.enumerate() {
        let is_main = position == 0 || sensor.label == "junction";
        let rank = if is_main { 3 } else { 5 };
        let key = format!("temp:{}", sensor.label);
        columns.push(mean_column(gpu, sensor.name(), rank, &key, celsius));
    }
    columns.push(mean_column(gpu, "core", 4, "sclk", megahertz));
    columns.push(mean_column(gpu, "mem clock", 7, "mclk", megahertz));

    let rows: [WindowPosition; WINDOWS.len()] = std::array::from_fn(|position| position);
    lay_out(&columns, &rows, room)
}

/// `key` is the figure's key among the averages.
fn mean_column<'a>(
    gpu: &Gpu,
    title: &'a str,
    rank: u8,
    key: &str,
    show: fn(f64) -> String,
) -> Column<'a, WindowPosition> {
    let means = gpu.trends.averages.get(key).copied();
    let cell = move |&position: &WindowPosition| match means {
        Some(means) => Line::known(means[position].map(show)),
        None => Line::default(),
    };
    Column::figure(title, rank, MEAN_WIDTH, cell)
}

fn percent(value: f64) -> String {
    format!("{value:.0}%")
}

fn size(bytes: f64) -> String {
    Bytes(bytes as u64).to_string()
}

fn celsius(value: f64) -> String {
    format!("{value:.0}°C")
}

/// A note that the window is not full yet, or nothing.
fn so_far(window: &MeanWindow, covered_seconds: f64) -> String {
    if covered_seconds < window.seconds {
        format!(" ({} so far)", short_age(covered_seconds))
    } else {
        String::new()
    }
}

/// Until the shortest window is full, all of them hold the same readings.
pub fn windows_differ(covered_seconds: f64) -> bool {
    covered_seconds > WINDOWS[0].seconds
}

pub fn brief(gpu: &Gpu, covered_seconds: f64, room: usize) -> Vec<Line> {
    let [.., longest] = &WINDOWS;
    let (window_count, span) = if windows_differ(covered_seconds) {
        (
            WINDOWS.len(),
            format!("1/5/15 min{}", so_far(longest, covered_seconds)),
        )
    } else {
        (1, format!("{} so far", short_age(covered_seconds)))
    };
    let mut entries = Vec::new();
    entries.extend(named("load", joined_means(gpu, "busy", "%", window_count)));
    entries.extend(named(
        "power",
        joined_means(gpu, "power", " W", window_count),
    ));
    entries.push(Line::dim(span));
    let mut lines = flow(entries, BRIEF_GAP, room);
    lines.truncate(MAX_BRIEF_LINES);
    lines
}

/// Such as `90/18/6%`.
fn joined_means(gpu: &Gpu, key: &str, unit: &str, window_count: usize) -> Option<String> {
    let means = gpu.trends.averages.get(key)?;
    let numbers = means.map(|mean| mean.map_or("-".into(), |mean| format!("{mean:.0}")));
    Some(numbers[..window_count].join("/") + unit)
}
