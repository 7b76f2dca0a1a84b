//! All GPUs in one section, a line each.

use super::charts::{self, VramSplit, percent};
use super::frame::Section;
use super::{Averages, averages};
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::owner::{Owner, OwnerKind, user_names};
use crate::text::counted;
use crate::view::line::{Line, Style};
use crate::view::table::{ALWAYS_SHOWN, ANY_WIDTH, Column, lay_out};
use std::ops::RangeInclusive;

const NAME_WIDTH: usize = 16;
const ADDRESS_WIDTH: usize = 24;
const GAUGE_WIDTHS: RangeInclusive<usize> = 8..=40;
const MEMORY_WIDTH: usize = "17.2 / 24.0 GiB".len();
const TREND_WIDTHS: RangeInclusive<usize> = 8..=20;
const MEAN_WIDTH: usize = " 100%".len();
/// More users than this are counted.
const MAX_USERS: usize = 2;
const USER_WIDTH: usize = 16;
const OWNER_WIDTH: usize = 14;

pub fn section(snapshot: &Snapshot, shown_averages: Averages, room: usize) -> Section {
    let gpus: Vec<&Gpu> = snapshot.accelerators().collect();
    let shared_name = shared_name(&gpus);

    let has_news = gpus.iter().any(|gpu| !charts::troubles(gpu).is_empty());
    let state_rank = if has_news { 1 } else { 6 };
    // The numbers are ranks: the column with the highest is the first to be dropped.
    let mut columns = vec![Column::figure("GPU", ALWAYS_SHOWN, ANY_WIDTH, index)];
    if shared_name.is_none() {
        columns.push(Column::text("NAME", 3, NAME_WIDTH, name));
    }
    columns.extend([
        Column::text("ADDRESS", 8, ADDRESS_WIDTH, address),
        Column::chart("", 5, GAUGE_WIDTHS, memory_gauge),
        Column::figure("MEMORY", ALWAYS_SHOWN, MEMORY_WIDTH, memory),
        Column::figure("LOAD", ALWAYS_SHOWN, ANY_WIDTH, load),
        Column::chart("TREND", 6, TREND_WIDTHS, trend),
    ]);
    let means_rank = match shown_averages {
        Averages::Table => Some(1),
        Averages::AsNeeded if !averages::windows_differ(snapshot.averaged_seconds) => None,
        Averages::AsNeeded | Averages::Always => Some(7),
    };
    if let Some(rank) = means_rank {
        columns.push(Column::figure("1m   5m  15m", rank, ANY_WIDTH, mean_loads));
    }
    columns.extend([
        Column::figure("TEMP", 2, ANY_WIDTH, temperature),
        Column::figure("POWER", 4, ANY_WIDTH, power),
        Column::text("USER", 1, USER_WIDTH, users),
        Column::text("OWNER", 3, OWNER_WIDTH, job),
        Column::words("STATE", state_rank, states),
    ]);

    let mut lines = lay_out(&columns, &gpus, room).into_iter();
    let mut section = Section {
        heading: lines.next(),
        items: lines.map(|line| vec![line]).collect(),
        ..Section::titled("GPUs")
    };
    if let Some(name) = shared_name {
        section.title = match gpus.len() {
            1 => Line::of(name, Style::Bold),
            count => Line::of(format!("{count} x {name}"), Style::Bold),
        };
    }
    section
}

/// If all GPUs have the same name, it is shown once in the title and needs no column.
fn shared_name<'a>(gpus: &[&'a Gpu]) -> Option<&'a str> {
    let name = gpus.first()?.name.as_str();
    gpus.iter().all(|gpu| gpu.name == name).then_some(name)
}

fn index(gpu: &&Gpu) -> Line {
    Line::of(gpu.index.to_string(), Style::Bold)
}

fn name(gpu: &&Gpu) -> Line {
    Line::plain(&gpu.name)
}

fn address(gpu: &&Gpu) -> Line {
    Line::dim(&gpu.address)
}

fn memory_gauge(gpu: &&Gpu, width: usize) -> Line {
    let split = if gpu.integrated {
        None
    } else {
        VramSplit::of(gpu)
    };
    charts::pool_gauge(gpu.memory, split, width)
}

fn memory(gpu: &&Gpu) -> Line {
    Line::plain(charts::used_of_total(gpu.memory))
}

fn load(gpu: &&Gpu) -> Line {
    if gpu.asleep {
        Line::of("asleep", Style::Cyan)
    } else if gpu.held {
        Line::of("held", Style::Cyan)
    } else {
        percent(gpu.load_percent())
    }
}

fn trend(gpu: &&Gpu, width: usize) -> Line {
    charts::load_sparkline(gpu, width)
}

fn mean_loads(gpu: &&Gpu) -> Line {
    let mut line = Line::default();
    if let Some(means) = gpu.trends.averages.get("busy") {
        for &mean in means {
            line = line.then(percent(mean).right_in(MEAN_WIDTH));
        }
    }
    line
}

fn temperature(gpu: &&Gpu) -> Line {
    gpu.hottest().map_or(Line::known(None), charts::celsius)
}

fn power(gpu: &&Gpu) -> Line {
    Line::known(gpu.sensors.power.watts().map(charts::watts))
}

/// Those who work on it, or else those who were given it.
fn owners(gpu: &Gpu) -> Vec<Owner> {
    if gpu.users.is_empty() {
        let given = gpu.allocated_to.iter().map(|allocation| &allocation.owner);
        given
            .chain(gpu.holds.iter().map(|hold| &hold.owner))
            .cloned()
            .collect()
    } else {
        gpu.users.clone()
    }
}

/// In a pod everyone is root or a bare number, so the pod takes the place of the user.
fn are_pods(owners: &[Owner]) -> bool {
    owners
        .iter()
        .all(|owner| OwnerKind::Pod.of(owner).is_some())
}

fn users(gpu: &&Gpu) -> Line {
    if let Some(free) = charts::free(gpu) {
        return free;
    }
    let owners = owners(gpu);
    let (names, noun) = if are_pods(&owners) {
        (
            Vec::from_iter(owners.iter().filter_map(|owner| OwnerKind::Pod.of(owner))),
            "pod",
        )
    } else {
        (user_names(&owners), "user")
    };
    if names.len() > MAX_USERS {
        Line::plain(counted(names.len(), noun))
    } else {
        Line::plain(names.join(","))
    }
}

fn job(gpu: &&Gpu) -> Line {
    let owners = owners(gpu);
    let mut summaries = owners.iter().filter_map(Owner::summary);
    match summaries.next().filter(|_| !are_pods(&owners)) {
        None => Line::default(),
        Some(first) => match summaries.count() {
            0 => Line::plain(first),
            more => Line::plain(format!("{first} +{more}")),
        },
    }
}

fn states(gpu: &&Gpu) -> Vec<Line> {
    // The column of the load already says so.
    if gpu.asleep {
        return Vec::new();
    }
    [charts::troubles(gpu), charts::modes(gpu)].concat()
}
