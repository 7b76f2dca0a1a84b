//! The page of one process, and the readings that are kept for it.

use super::graphs::Course;
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Utilisation;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::process::{LoadSource, Part, Process};
use crate::units::{Bytes, ProcessId, short_age, sum_known};
use crate::view::boxes::charts::named;
use crate::view::boxes::frame::Section;
use crate::view::line::{Line, Style, flow, hang, wrap};
use crate::view::progress;
use std::collections::{BTreeMap, VecDeque};

const LABEL_WIDTH: usize = 9;
const GAP: usize = 3;
/// As many as the widest chart has columns.
const READINGS_KEPT: usize = 72;

#[derive(Clone, Copy)]
struct ProcessReading {
    load: Option<f32>,
    mebibytes: Option<f32>,
}

/// The recent readings of the processes.
#[derive(Default)]
pub struct ProcessHistory {
    readings: BTreeMap<ProcessId, VecDeque<ProcessReading>>,
}

impl ProcessHistory {
    pub fn add(&mut self, snapshot: &Snapshot) {
        let mut earlier = std::mem::take(&mut self.readings);
        for process in &snapshot.processes {
            let id = process.identity.id();
            let mut readings = earlier.remove(&id).unwrap_or_default();
            if readings.len() == READINGS_KEPT {
                readings.pop_front();
            }
            let memory = sum_known(process.parts.iter().map(Part::memory));
            readings.push_back(ProcessReading {
                load: process.gpu_percent().map(|percent| percent as f32 / 100.0),
                mebibytes: memory.map(|memory| memory.share_of(Bytes::mib(1)) as f32),
            });
            self.readings.insert(id, readings);
        }
    }

    /// Memory is drawn against the process's own peak, so that a small leak shows too.
    pub fn course(&self, id: ProcessId, step_seconds: f64) -> Course {
        let readings = || self.readings.get(&id).into_iter().flatten();
        let peak = readings()
            .filter_map(|reading| reading.mebibytes)
            .fold(1.0, f32::max);
        let as_shares = |reading: &ProcessReading| Utilisation {
            load: reading.load,
            memory: reading.mebibytes.map(|mebibytes| mebibytes / peak),
        };
        Course {
            readings: readings().map(as_shares).collect(),
            full_memory: Some(Bytes::mib(peak.round() as u64)),
            step_seconds,
        }
    }
}

pub fn ended(id: ProcessId) -> Section {
    Section {
        items: vec![vec![Line::dim("It has ended, or holds no GPU any more.")]],
        ..Section::titled(&format!("PID {}", id.pid))
    }
}

pub fn section(
    snapshot: &Snapshot,
    process: &Process,
    parents: &[String],
    with_command_line: bool,
    room: usize,
) -> Section {
    let room = room - LABEL_WIDTH;
    let mut section = Section::titled(&process.identity.mention());
    let mut add = |label: &str, lines: Vec<Line>| {
        let label = Line::of(label, Style::Bold).left_in(LABEL_WIDTH);
        section
            .items
            .extend(hang(label, lines).into_iter().map(|line| vec![line]));
    };
    if let Some(line) = process
        .identity
        .command_line
        .as_ref()
        .filter(|_| with_command_line)
    {
        add("Command", wrap(line, Style::Plain, room));
    }
    add("Owner", flow(owners(process), GAP, room));
    add("Parents", wrap(&parents.join(" < "), Style::Plain, room));
    add("Process", flow(state(process), GAP, room));
    add(
        "Models",
        wrap(&process.models.join(", "), Style::Green, room),
    );
    let is_shown = |part: &&Part| part.is_in_use || !process.has_memory();
    for part in process.parts.iter().filter(is_shown) {
        let label = snapshot
            .gpu(part.gpu)
            .map_or("GPU ?".into(), |gpu| gpu.label());
        add(&label, flow(memory(part), GAP, room));
        add("", flow(loads(part), GAP, room));
    }
    let only_opened = process.parts.iter().filter(|part| !is_shown(part));
    let indexes = Vec::from_iter(only_opened.filter_map(|part| Some(part.gpu?.to_string())));
    add("Has open", wrap(&indexes.join(", "), Style::Dim, room));
    if let Some(job) = snapshot.job_of(process.identity.pid) {
        let lines = std::iter::once(Line::default()).chain(progress::job_lines(
            job,
            false,
            room + LABEL_WIDTH,
        ));
        section.items.extend(lines.map(|line| vec![line]));
    }
    section
}

fn owners(process: &Process) -> Vec<Line> {
    let owner = &process.identity.info.owner;
    let kinds = [
        OwnerKind::User,
        OwnerKind::Job,
        OwnerKind::Pod,
        OwnerKind::Container,
        OwnerKind::Unit,
    ];
    kinds
        .into_iter()
        .filter_map(|kind| named(kind.name(), kind.of(owner)))
        .collect()
}

fn state(process: &Process) -> Vec<Line> {
    let identity = &process.identity;
    let info = &identity.info;
    let entries = [
        named("state", identity.state.map(String::from)),
        named("age", identity.age_seconds.map(short_age)),
        named("CPU", identity.cpu_percent.map(percent)),
        named("its workers", identity.workers_cpu_percent.map(percent)),
        named("RSS", info.rss.map(|size| size.to_string())),
        named("rank", info.rank.map(|rank| rank.to_string())),
        named("folder", info.folder.clone()),
        named("PID inside", info.namespace_pid.map(|pid| pid.to_string())),
    ];
    entries.into_iter().flatten().collect()
}

fn memory(part: &Part) -> Vec<Line> {
    let mut entries =
        vec![Line::dim("VRAM ").then(Line::known(part.vram().map(|size| size.to_string())))];
    for (name, size) in [
        ("compute", Some(part.compute_in_vram)),
        ("graphics", Some(part.in_vram - part.compute_in_vram)),
        ("system memory", part.in_system_memory()),
        ("evicted", part.evicted()),
        ("ROCm allocated", Some(part.rocm_allocated())),
    ] {
        let size = size.filter(|&size| size > Bytes::ZERO);
        entries.extend(named(name, size.map(|size| size.to_string())));
    }
    entries
}

fn loads(part: &Part) -> Vec<Line> {
    let name = match part.load_source() {
        Some(LoadSource::SoleUser) => "load of the whole card",
        _ => "load",
    };
    let mut entries = Vec::from_iter(named(name, part.gpu_percent().map(percent)));
    for (engine, &load) in part.engine_percent.iter().flatten() {
        entries.extend(named(engine, Some(percent(load))));
    }
    entries
}

fn percent(value: f64) -> String {
    format!("{value:.0}%")
}
