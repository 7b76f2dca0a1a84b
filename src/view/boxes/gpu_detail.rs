//! A section for one GPU: memory, load and sensors.

use super::charts::{self, Fill, MAX_TEMPERATURES, VramSplit, megahertz, named, percent, watts};
use super::frame::Section;
use super::{Averages, Detail, Layout, averages};
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::{Gpu, MigInstance, Pool};
use crate::units::Bytes;
use crate::view::line::{Line, Style, flow, hang, wrap};

const LABEL_WIDTH: usize = 6;
/// The longest figures beside a bar: `1023 MiB / 24.0 GiB 100%`.
const FIGURES_WIDTH: usize = 24;
const PERCENT_WIDTH: usize = "100%".len();
/// Between the readings on one line.
const READING_GAP: usize = 3;
/// Between the entries of the legend, and between the sparklines.
const CHART_GAP: usize = 2;
/// A kind of memory with less than this is left out of the legend.
const MIN_IN_LEGEND: Bytes = Bytes::mib(1);

pub fn section(snapshot: &Snapshot, gpu: &Gpu, layout: Layout<'_>, room: usize) -> Section {
    let room = room - LABEL_WIDTH;
    let mut section = Section {
        key: gpu.address.clone(),
        title: Line::of(format!("{} · {}", gpu.label(), gpu.name), Style::Bold),
        ..Section::default()
    };
    if layout.detail >= Detail::Brief {
        add_in_brief(&mut section, gpu, room);
    } else {
        add_in_full(&mut section, gpu, layout.detail, room);
    }
    if !gpu.trends.averages.is_empty() {
        let seconds = snapshot.averaged_seconds;
        let has_room_for_table =
            layout.detail < Detail::Sensors && averages::windows_differ(seconds);
        let means = if layout.averages != Averages::AsNeeded || has_room_for_table {
            averages::table(gpu, seconds, room)
        } else {
            averages::brief(gpu, seconds, room)
        };
        add(&mut section, "Mean", means);
    }
    section
}

fn add_in_full(section: &mut Section, gpu: &Gpu, detail: Detail, room: usize) {
    add_memory(section, gpu, room);
    add(section, "MIG", readings(mig_instances(gpu), room));
    add(section, "Load", Meters::in_room(room).load(gpu));
    add(section, "Temp", readings(temperatures(gpu), room));
    add(section, "Power", readings(power(gpu), room));
    add(section, "Clock", readings(clocks(gpu), room));
    if detail < Detail::Sensors {
        add(section, "Bus", readings(bus(gpu), room));
    }
    add(section, "State", readings(charts::states(gpu), room));
    if detail != Detail::Charts {
        add(section, "Trend", trend(gpu, room));
    }
}

fn add_in_brief(section: &mut Section, gpu: &Gpu, room: usize) {
    let meters = Meters::in_room(room);
    if gpu.integrated {
        add(section, "RAM", meters.memory(gpu.memory, None));
    } else {
        add(section, "VRAM", meters.memory(gpu.vram, VramSplit::of(gpu)));
    }
    add(section, "Load", meters.load(gpu));
    let mut entries = charts::states(gpu);
    entries.extend(
        gpu.hottest()
            .map(|sensor| Line::dim(format!("{} ", sensor.name())).then(charts::celsius(sensor))),
    );
    entries.extend(named("power", gpu.sensors.power.watts().map(watts)));
    entries.extend(clocks(gpu));
    let mut lines = readings(entries, room);
    lines.truncate(1);
    add(section, "Now", lines);
}

/// Adds `lines` after a label. If there are none, the label is left out too.
fn add(section: &mut Section, label: &str, lines: Vec<Line>) {
    let label = Line::of(label, Style::Bold).left_in(LABEL_WIDTH);
    for line in hang(label, lines) {
        section.items.push(vec![line]);
    }
}

fn readings(entries: Vec<Line>, room: usize) -> Vec<Line> {
    flow(entries, READING_GAP, room)
}

fn add_memory(section: &mut Section, gpu: &Gpu, room: usize) {
    let meters = Meters::in_room(room);
    add(section, "VRAM", meters.memory(gpu.vram, VramSplit::of(gpu)));
    if !gpu.integrated {
        add(section, "", flow(legend(gpu), CHART_GAP, room));
    }
    if gpu.capabilities.has_gtt_quota {
        add(section, "GTT", meters.memory(gpu.gtt, None));
    } else if gpu.integrated {
        add(section, "RAM", meters.memory(gpu.memory, None));
    }
    if gpu.integrated
        && let Some(free) = gpu.memory.free
    {
        let text = format!("shared with the CPU; {free} can still be allocated");
        add(section, "", wrap(&text, Style::Dim, room));
    }
}

/// How the line of each meter is divided between its bar and its figures.
struct Meters {
    bar_width: usize,
    /// This includes a space after the bar.
    figures_width: usize,
    shows_memory_percent: bool,
}

impl Meters {
    fn in_room(room: usize) -> Meters {
        // In a narrow window the percentage is left out, to leave room for the bar.
        let shows_memory_percent = room >= 2 * FIGURES_WIDTH;
        let figures_width = if shows_memory_percent {
            FIGURES_WIDTH + 1
        } else {
            FIGURES_WIDTH - PERCENT_WIDTH
        };
        Meters {
            bar_width: room - figures_width,
            figures_width,
            shows_memory_percent,
        }
    }

    fn memory(&self, pool: Pool, split: Option<VramSplit>) -> Vec<Line> {
        if !pool.is_known() {
            return Vec::new();
        }
        let mut figures = Line::plain(charts::used_of_total(pool));
        let Some(share) = pool.used_share() else {
            return vec![figures];
        };
        if self.shows_memory_percent {
            figures = figures.then(percent(Some(share * 100.0)).right_in(PERCENT_WIDTH + 1));
        }
        let bar = charts::pool_gauge(pool, split, self.bar_width);
        vec![bar.then(figures.right_in(self.figures_width))]
    }

    fn load(&self, gpu: &Gpu) -> Vec<Line> {
        let Some(load) = gpu.load_percent() else {
            return Vec::new();
        };
        let source = if gpu.busy_from_clients {
            "sum of clients "
        } else {
            ""
        };
        let figures = Line::dim(source).then(percent(Some(load)).right_in(PERCENT_WIDTH));
        let bar = charts::gauge(&[Fill::LOAD.segment(load / 100.0)], self.bar_width);
        vec![bar.then(figures.right_in(self.figures_width))]
    }
}

fn legend(gpu: &Gpu) -> Vec<Line> {
    let Some((split, free)) = VramSplit::of(gpu).zip(gpu.vram.free) else {
        return Vec::new();
    };
    let entry = |fill: Fill, size: Bytes, name: &str| {
        fill.draw(1).and(format!(" {size} {name}"), Style::Dim)
    };
    let mut entries = Vec::new();
    if split.compute >= MIN_IN_LEGEND {
        entries.push(entry(Fill::COMPUTE, split.compute, "compute"));
    }
    if split.graphics >= MIN_IN_LEGEND {
        entries.push(entry(Fill::GRAPHICS, split.graphics, "graphics"));
    }
    if split.unattributed >= MIN_IN_LEGEND {
        entries.push(entry(
            Fill::UNATTRIBUTED,
            split.unattributed,
            "unattributed",
        ));
    }
    entries.push(entry(Fill::FREE, free, "free"));
    entries
}

fn mig_instances(gpu: &Gpu) -> Vec<Line> {
    let entry = |instance: &MigInstance| {
        let pool = Pool {
            total: instance.memory_total,
            used: instance.memory_used,
            ..Pool::default()
        };
        Line::dim(format!("instance {}: ", instance.id))
            .then(Line::plain(charts::used_of_total(pool)))
    };
    gpu.mig_instances.iter().map(entry).collect()
}

/// The first few thermometers, the hottest, and every one that is near its limit.
fn temperatures(gpu: &Gpu) -> Vec<Line> {
    let hottest = gpu.hottest().map(|sensor| sensor.channel);
    let mut entries = Vec::new();
    for (position, sensor) in gpu.working_thermometers().enumerate() {
        // One place is kept for the hottest.
        let is_among_first = position < MAX_TEMPERATURES - 1;
        if is_among_first || sensor.is_hot() || Some(sensor.channel) == hottest {
            let mut entry = Line::dim(format!("{} ", sensor.name())).then(charts::celsius(sensor));
            if let Some(limit) = sensor.critical {
                entry = entry.and(format!(" of {limit:.0}"), Style::Dim);
            }
            entries.push(entry);
        }
    }
    entries.extend(named(
        "margin",
        gpu.sensors
            .margin_celsius
            .map(|margin| format!("{margin:.0}°C")),
    ));
    entries
}

fn power(gpu: &Gpu) -> Vec<Line> {
    let power = &gpu.sensors.power;
    let mut entries = Vec::new();
    entries.extend(named("average", power.average_watts.map(watts)));
    entries.extend(named("now", power.input_watts.map(watts)));
    entries.extend(named("cap", power.cap_watts.map(watts)));
    if gpu.integrated && power.watts().is_some() {
        entries.push(Line::dim("CPU included"));
    }
    let fan_speed = gpu.sensors.fan_rpm.map(|rpm| format!("{rpm} rpm"));
    let fan_duty = gpu.sensors.fan_percent.map(|percent| format!("{percent}%"));
    entries.extend(named("fan", fan_speed.or(fan_duty)));
    entries
}

fn clocks(gpu: &Gpu) -> Vec<Line> {
    let mut entries = Vec::new();
    entries.extend(named("core", gpu.sensors.clock_mhz.map(megahertz)));
    entries.extend(named("memory", gpu.sensors.memory_clock_mhz.map(megahertz)));
    entries
}

fn bus(gpu: &Gpu) -> Vec<Line> {
    let mut entries = vec![Line::plain(&gpu.address)];
    entries.extend(link(gpu));
    entries.extend(named("driver", gpu.driver.clone()));
    entries
}

/// Such as `PCIe 3.0 x8 of 4.0 x16`. The maximum is left out if the link runs at it.
fn link(gpu: &Gpu) -> Option<Line> {
    if gpu.integrated {
        return None;
    }
    let link = gpu.hardware.link?;
    let describe =
        |generation: Option<u8>, width: Option<u8>| Some(format!("{}.0 x{}", generation?, width?));
    let current = describe(link.generation, link.width);
    let most =
        describe(link.max_generation, link.max_width).filter(|most| Some(most) != current.as_ref());
    let line = named("PCIe", current)?;
    Some(match most {
        Some(most) => line.and(format!(" of {most}"), Style::Dim),
        None => line,
    })
}

fn trend(gpu: &Gpu, room: usize) -> Vec<Line> {
    const LOAD_LABEL: &str = "load ";
    const MEMORY_LABEL: &str = "memory ";
    let width = (room - LOAD_LABEL.len() - CHART_GAP - MEMORY_LABEL.len()) / 2;
    let mut entries = Vec::new();
    for (label, chart) in [
        (LOAD_LABEL, charts::load_sparkline(gpu, width)),
        (MEMORY_LABEL, charts::memory_sparkline(gpu, width)),
    ] {
        if chart.width() > 0 {
            entries.push(Line::dim(label).then(chart));
        }
    }
    flow(entries, CHART_GAP, room)
}
