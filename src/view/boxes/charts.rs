//! Bars, sparklines, and the short forms of sensor readings.

use crate::snapshot::finding::Code;
use crate::snapshot::gpu::{Gpu, Health, Pool, Presence, Utilisation, Waste};
use crate::snapshot::progress::Verdict;
use crate::snapshot::sensors::Temperature;
use crate::units::{Bytes, short_age};
use crate::view::line::{Line, Style};

/// How many of a GPU's thermometers are shown. An Arc card has sixteen.
pub const MAX_TEMPERATURES: usize = 4;

pub const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// What a stretch of a bar is drawn with. A kind of memory has the same fill wherever it appears.
#[derive(Clone, Copy)]
pub struct Fill {
    glyph: &'static str,
    style: Style,
}

impl Fill {
    pub const COMPUTE: Fill = Fill::new("█", Style::Magenta);
    pub const GRAPHICS: Fill = Fill::new("▓", Style::Cyan);
    pub const UNATTRIBUTED: Fill = Fill::new("▒", Style::Blue);
    pub const EVICTED: Fill = Fill::new("▒", Style::Yellow);
    /// Memory in use that is not split into kinds.
    pub const USED: Fill = Fill::new("█", Style::Blue);
    pub const FREE: Fill = Fill::new("░", Style::Dim);
    pub const LOAD: Fill = Fill::new("█", Style::Green);

    const fn new(glyph: &'static str, style: Style) -> Fill {
        Fill { glyph, style }
    }

    pub fn segment(self, share: f64) -> BarSegment {
        BarSegment { share, fill: self }
    }

    pub fn draw(self, cells: usize) -> Line {
        Line::of(self.glyph.repeat(cells), self.style)
    }
}

/// One stretch of a bar.
pub struct BarSegment {
    /// Its share of the bar's full width, from 0 to 1.
    share: f64,
    fill: Fill,
}

/// The segments end to end. A bar that is too short for one cell is drawn as a thin line.
pub fn stack(segments: &[BarSegment], width: usize) -> Line {
    let mut line = Line::default();
    let mut share_so_far = 0.0;
    let mut cells_so_far = 0;
    for segment in segments {
        // Rounding the running sum, and not each segment, keeps the total length right.
        share_so_far += segment.share;
        let end = ((share_so_far * width as f64).round() as usize).clamp(cells_so_far, width);
        line = line.then(segment.fill.draw(end - cells_so_far));
        cells_so_far = end;
    }
    if cells_so_far == 0
        && let Some(first) = segments.iter().find(|segment| segment.share > 0.0)
    {
        return Line::of("▏", first.fill.style);
    }
    line
}

/// Like [`stack`], with the rest of the width drawn as free.
pub fn gauge(segments: &[BarSegment], width: usize) -> Line {
    let used = stack(segments, width);
    let free = Fill::FREE.draw(width.saturating_sub(used.width()));
    used.then(free)
}

/// A card's used VRAM, by kind.
#[derive(Clone, Copy)]
pub struct VramSplit {
    pub compute: Bytes,
    pub graphics: Bytes,
    pub unattributed: Bytes,
}

impl VramSplit {
    pub fn of(gpu: &Gpu) -> Option<VramSplit> {
        let used = gpu.vram.used?;
        let compute = gpu.compute_used.min(used);
        let unattributed = gpu.unattributed.unwrap_or_default();
        Some(VramSplit {
            compute,
            graphics: used - compute - unattributed,
            unattributed,
        })
    }
}

/// An empty line unless both the size and the use of the pool are known.
pub fn pool_gauge(pool: Pool, split: Option<VramSplit>, width: usize) -> Line {
    let Some((used, total)) = pool.used.zip(pool.total) else {
        return Line::default();
    };
    let Some(split) = split else {
        return gauge(&[Fill::USED.segment(used.share_of(total))], width);
    };
    let segments = [
        Fill::COMPUTE.segment(split.compute.share_of(total)),
        Fill::GRAPHICS.segment(split.graphics.share_of(total)),
        Fill::UNATTRIBUTED.segment(split.unattributed.share_of(total)),
    ];
    gauge(&segments, width)
}

/// Such as `17.2 / 24.0 GiB`. If both have the same unit, it is written once.
pub fn used_of_total(pool: Pool) -> String {
    let show = |size: Option<Bytes>| size.map_or("-".into(), |size| size.to_string());
    let used = show(pool.used);
    if !pool.is_known() {
        return used;
    }
    let total = show(pool.total);
    let unit = total.rfind(' ').map_or("", |space| &total[space..]);
    format!("{} / {total}", used.strip_suffix(unit).unwrap_or(&used))
}

pub fn load_sparkline(gpu: &Gpu, width: usize) -> Line {
    sparkline(gpu, |reading| reading.load, Style::Green, width)
}

pub fn memory_sparkline(gpu: &Gpu, width: usize) -> Line {
    sparkline(gpu, |reading| reading.memory, Style::Blue, width)
}

/// The newest reading is at the right.
fn sparkline(
    gpu: &Gpu,
    share_of: fn(&Utilisation) -> Option<f32>,
    style: Style,
    width: usize,
) -> Line {
    let recent = &gpu.trends.recent;
    let too_old = recent.len().saturating_sub(width);
    let shares = recent.iter().skip(too_old).map(share_of);
    if shares.clone().all(|share| share.is_none()) {
        return Line::default();
    }
    let glyphs = String::from_iter(shares.map(|share| share.map_or(' ', level_glyph)));
    Line::of(glyphs, style).right_in(width)
}

fn level_glyph(share: f32) -> char {
    let highest = LEVELS.len() - 1;
    let level = (share * highest as f32).round() as usize;
    LEVELS[level.min(highest)]
}

pub fn percent(value: Option<f64>) -> Line {
    Line::known(value.map(|value| format!("{value:.0}%")))
}

pub fn celsius(sensor: &Temperature) -> Line {
    let style = if sensor.is_critical() {
        Style::Red
    } else if sensor.is_hot() {
        Style::Yellow
    } else {
        Style::Plain
    };
    Line::of(format!("{:.0}°C", sensor.celsius), style)
}

pub fn watts(value: f64) -> String {
    const ROUNDS_TO_TEN: f64 = 9.95;
    if value < ROUNDS_TO_TEN {
        format!("{value:.1} W")
    } else {
        format!("{value:.0} W")
    }
}

pub fn megahertz(value: f64) -> String {
    format!("{value:.0} MHz")
}

/// A value after its dim name, such as `cap 300 W`. `None` if the value is unknown.
pub fn named(name: &str, value: Option<String>) -> Option<Line> {
    Some(Line::dim(format!("{name} ")).and(value?, Style::Plain))
}

/// What keeps a device from doing its best, or leaves it unused, worst first.
pub fn troubles(gpu: &Gpu) -> Vec<Line> {
    let mut states = Vec::new();
    let reason = gpu.health_reason.unwrap_or_default();
    match gpu.health {
        Health::Failed => states.push(Line::of(format!("FAILED: {reason}"), Style::Red)),
        // The next word says that better.
        Health::Suspect if reason == Code::Throttled.name() => {}
        Health::Suspect => states.push(Line::of(format!("suspect: {reason}"), Style::Yellow)),
        Health::Ok | Health::Unknown => {}
    }
    if let Some(reasons) = gpu.throttle_reasons() {
        states.push(Line::of(format!("throttled: {reasons}"), Style::Yellow));
    }
    if gpu.progress == Some(Verdict::Stuck) {
        states.push(Line::of("stuck", Style::Red));
    }
    match gpu.presence {
        Presence::NotStarted => states.push(Line::of("not started", Style::Cyan)),
        Presence::Hidden => states.push(Line::of("hidden", Style::Cyan)),
        _ => {}
    }
    if let Some(hold) = gpu.holds.first().filter(|_| gpu.users.is_empty()) {
        states.push(Line::of(format!("taken by {}", hold.user()), Style::Cyan));
    }
    match gpu.waste {
        Some(Waste::Idle) => {
            let time = gpu.idle_seconds.map(|seconds| match seconds {
                ..1.0 => " now".into(),
                _ => format!(" {}", short_age(seconds)),
            });
            states.push(Line::of(
                format!("idle{}", time.unwrap_or_default()),
                Style::Cyan,
            ));
        }
        Some(Waste::Unused) => states.push(Line::of("unused", Style::Cyan)),
        None => {}
    }
    states
}

/// What is special about a device's state, in a word or two each.
pub fn states(gpu: &Gpu) -> Vec<Line> {
    let mut states = troubles(gpu);
    states.extend(free(gpu));
    states.extend(modes(gpu));
    states
}

pub fn free(gpu: &Gpu) -> Option<Line> {
    (gpu.is_free == Some(true)).then(|| Line::of("free", Style::Green))
}

/// How it is set up, and whether it rests.
pub fn modes(gpu: &Gpu) -> Vec<Line> {
    let mut states = Vec::new();
    if let Some(mode) = &gpu.hardware.compute_partition {
        states.push(Line::plain(mode));
    }
    if let Some(mode) = &gpu.hardware.memory_partition {
        states.push(Line::plain(mode));
    }
    if gpu.partitions.len() > 1 {
        states.push(Line::plain(format!("{} partitions", gpu.partitions.len())));
    }
    if gpu.sensors.mig == Some(true) {
        states.push(Line::plain("MIG"));
    }
    if gpu.asleep {
        states.push(Line::of("asleep", Style::Cyan));
    }
    if gpu.held {
        states.push(Line::of("held", Style::Cyan));
    }
    states
}
