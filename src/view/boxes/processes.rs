//! The table of processes, or of their owners.

use super::charts::{self, Fill, percent};
use super::footnotes::{self, Footnote};
use super::frame::Section;
use super::rows::RowChoice;
use super::{Options, unlisted};
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::{GpuIndex, Pool, Source};
use crate::snapshot::groups::{Group, Member};
use crate::snapshot::host::{Host, HostMemory};
use crate::snapshot::process::{LoadSource, Part, Process, ProcessInfo};
use crate::units::{Bytes, short_age, sum_known};
use crate::view::line::{Line, Style, hang, wrap};
use crate::view::progress::style_of;
use crate::view::table::{ALWAYS_SHOWN, ANY_WIDTH, Column, lay_out};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

pub const TITLE: &str = "Processes";
/// The heading, ten rows and the total.
const ENOUGH_LINES: usize = 12;

/// From this much on, evicted memory is highlighted.
const NOTICEABLE_EVICTION: Bytes = Bytes::mib(64);

/// The name is not cut to less than a quarter of the line, within these limits.
const NAME_WIDTHS: RangeInclusive<usize> = 12..=20;
const USER_WIDTH: usize = 8;
const OWNER_WIDTH: usize = 17;
const FOLDER_WIDTH: usize = 8;
const WHAT_WIDTH: usize = 14;
const SIZE_WIDTH: usize = "1023 MiB".len();
const BAR_WIDTHS: RangeInclusive<usize> = 8..=30;
const AGE_WIDTH: usize = "3h05m".len();

#[derive(Clone, Copy, PartialEq)]
enum RowKind {
    Process,
    Owner,
    Total,
}

struct BoxRow<'a> {
    kind: RowKind,
    group: Group<'a>,
}

impl<'a> BoxRow<'a> {
    fn new(kind: RowKind, members: Vec<Member<'a>>) -> BoxRow<'a> {
        let group = Group {
            owner: None,
            members,
        };
        BoxRow { kind, group }
    }

    /// A cell that is empty unless the row is a single process.
    fn of_process(&self, cell: fn(&Process) -> Line) -> Line {
        match self.group.members.first() {
            Some(member) if self.kind == RowKind::Process => cell(member.process),
            _ => Line::default(),
        }
    }

    fn unless_total(&self, cell: Line) -> Line {
        if self.kind == RowKind::Total {
            Line::default()
        } else {
            cell
        }
    }
}

pub fn section(
    snapshot: &Snapshot,
    options: Options,
    choice: &RowChoice,
    room: usize,
    footnotes: &mut Vec<Footnote>,
) -> Section {
    let mut section = Section {
        // Whoever asks for command lines would rather do without charts.
        enough_lines: (!options.command_lines).then_some(ENOUGH_LINES),
        note: host_load(&snapshot.host),
        ..Section::titled(TITLE)
    };
    let kind = if options.by.is_some() {
        RowKind::Owner
    } else {
        RowKind::Process
    };
    let groups = choice.rows(snapshot, options).into_iter();
    let mut rows = Vec::from_iter(groups.map(|group| BoxRow { kind, group }));
    if options.by.is_none()
        && !options.all
        && choice.shows_everything()
        && let Some(text) = unlisted::summary(snapshot)
    {
        section.summary = wrap(&text, Style::Dim, room);
    }
    if rows.is_empty() {
        let text = if !choice.text.is_empty() {
            "No process matches the filter. Esc clears it."
        } else if choice.gpu.is_some() {
            "No visible process uses this GPU."
        } else if snapshot.has_chosen_pids {
            "No GPU memory is credited to a chosen PID."
        } else if snapshot.is_narrowed {
            "No visible process of a chosen owner uses a GPU."
        } else {
            "No visible process uses a GPU."
        };
        section.items.push(vec![Line::dim(text)]);
        return section;
    }

    rows.push(BoxRow::new(RowKind::Total, choice.members(snapshot)));

    let name_title = options
        .by
        .map_or("PROCESS".into(), |kind| kind.name().to_uppercase());
    let mut lines = lay_out(&columns(snapshot, &name_title, room), &rows, room).into_iter();
    section.heading = lines.next();

    let total_line = lines.next_back();
    section.summary.extend(total_line);
    for (line, row) in lines.zip(&rows) {
        let mut item = vec![line];
        if options.command_lines && kind == RowKind::Process {
            item.extend(command_line(row, room));
        }
        section.items.push(item);
    }
    footnotes::explain_processes(snapshot, footnotes);
    section
}

/// Such as `host: CPU 35%, RAM 23.2 / 62.5 GiB`. Only a live view has it.
fn host_load(host: &Host) -> Line {
    let Some(cpu) = host.cpu_percent else {
        return Line::default();
    };
    let mut text = format!("host: CPU {cpu:.0}%");
    if let Some(HostMemory {
        total,
        available: Some(available),
    }) = host.memory
    {
        let pool = Pool {
            total: Some(total),
            used: Some(total - available),
            ..Pool::default()
        };
        text += &format!(", RAM {}", charts::used_of_total(pool));
    }
    Line::dim(text)
}

fn command_line(row: &BoxRow<'_>, room: usize) -> Vec<Line> {
    const INDENT: usize = 4;
    let line = row
        .group
        .identities()
        .find_map(|identity| identity.command_line.as_deref());
    hang(
        Line::spaces(INDENT),
        wrap(line.unwrap_or_default(), Style::Dim, room - INDENT),
    )
}

fn any_part(snapshot: &Snapshot, test: fn(&Part) -> bool) -> bool {
    snapshot.parts().any(|(_, part)| test(part))
}

type Columns<'a> = Vec<Column<'a, BoxRow<'a>>>;

/// The numbers here and in the functions that it calls are ranks: the column with the highest is
/// the first to be dropped.
fn columns<'a>(snapshot: &'a Snapshot, name_title: &'a str, room: usize) -> Columns<'a> {
    let mut columns = identity_columns(snapshot, name_title, room);
    add_memory_columns(&mut columns, snapshot);
    if snapshot.has_rates || any_part(snapshot, |part| part.gpu_percent().is_some()) {
        columns.push(Column::figure("GPU%", 1, ANY_WIDTH, gpu_percent));
    }
    if snapshot.has_rates {
        columns.push(Column::figure("CPU%", 4, ANY_WIDTH, cpu_percent));
    }
    columns.push(Column::text("PROGRESS", 1, "PROGRESS".len(), progress));
    columns.push(Column::figure("RSS", 10, SIZE_WIDTH, rss));
    columns.push(Column::figure("AGE", 8, AGE_WIDTH, age));
    columns
}

fn identity_columns<'a>(snapshot: &'a Snapshot, name_title: &'a str, room: usize) -> Columns<'a> {
    let name_width = (room / 4).clamp(*NAME_WIDTHS.start(), *NAME_WIDTHS.end());
    let has_models = snapshot
        .processes
        .iter()
        .any(|process| !process.models.is_empty());
    let what_rank = if has_models { 2 } else { 9 };

    let mut columns = vec![Column::figure("PID", ALWAYS_SHOWN, ANY_WIDTH, pid)];
    if snapshot.accelerators().count() > 1 {
        columns.push(Column::figure("GPU", ALWAYS_SHOWN, ANY_WIDTH, gpus));
    }
    columns.extend([
        Column::text(name_title, ALWAYS_SHOWN, name_width, name),
        Column::figure("PROCS", 4, ANY_WIDTH, process_count),
        Column::figure("RANK", 2, ANY_WIDTH, rank),
        Column::text("FOLDER", 2, FOLDER_WIDTH, |row| folder(snapshot, row)),
        Column::text("USER", 1, USER_WIDTH, user),
        Column::text("OWNER", 3, OWNER_WIDTH, owner),
        Column::text("WHAT", what_rank, WHAT_WIDTH, models_or_description),
    ]);
    columns
}

fn add_memory_columns<'a>(columns: &mut Columns<'a>, snapshot: &'a Snapshot) {
    // On an integrated GPU, system memory matters more than VRAM.
    let has_unified = any_part(snapshot, |part| part.unified);
    let vram_rank = if has_unified { 1 } else { ALWAYS_SHOWN };
    let system_rank = if has_unified { ALWAYS_SHOWN } else { 11 };

    let has_vram = snapshot
        .accelerators()
        .any(|gpu| !gpu.integrated || gpu.vram.is_known());
    if has_vram || any_part(snapshot, |part| part.source != Source::Kernel) {
        columns.push(Column::figure("VRAM", vram_rank, SIZE_WIDTH, vram));
    }
    if has_unified || any_part(snapshot, |part| part.in_system_memory().is_some()) {
        let has_gtt = snapshot
            .gpus
            .iter()
            .any(|gpu| gpu.capabilities.has_gtt_quota);
        let title = if has_gtt { "GTT" } else { "RAM" };
        columns.push(Column::figure(
            title,
            system_rank,
            SIZE_WIDTH,
            system_memory,
        ));
    }
    if any_part(snapshot, |part| evicted_from_card(part) > Some(Bytes::ZERO)) {
        columns.push(Column::figure("EVICTED", 4, SIZE_WIDTH, evicted));
    }
    let bar = |row: &BoxRow<'_>, width| bar(snapshot, row, width);
    columns.push(Column::chart("", 5, BAR_WIDTHS, bar));
}

fn pid(row: &BoxRow<'_>) -> Line {
    row.of_process(|process| Line::plain(process.identity.pid.to_string()))
}

fn gpus(row: &BoxRow<'_>) -> Line {
    row.unless_total(Line::known(index_ranges(row.group.gpus_in_use())))
}

/// Such as `0-3,6`.
fn index_ranges(indexes: BTreeSet<GpuIndex>) -> Option<String> {
    let range = |run: &[GpuIndex]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(indexes)
        .chunk_by(|index, next| index.0 + 1 == next.0)
        .map(range)
        .reduce(|list, range| list + "," + &range)
}

fn name(row: &BoxRow<'_>) -> Line {
    match row.kind {
        RowKind::Total => Line::of("total", Style::Bold),
        RowKind::Owner => match &row.group.owner {
            Some(owner) => Line::plain(owner),
            None => Line::dim("(none)"),
        },
        RowKind::Process => {
            let is_guessed = row.group.parts().any(Part::is_guessed);
            let mark = Line::of(if is_guessed { "*" } else { "" }, Style::Yellow);
            mark.then(row.of_process(|process| Line::plain(short_title(&process.identity.info))))
        }
    }
}

/// PyTorch gives every job's first thread the same name, which would only crowd out the script.
fn short_title(info: &ProcessInfo) -> String {
    let title = info.title();
    title
        .strip_prefix("pt_main_thread ")
        .unwrap_or(&title)
        .into()
}

fn process_count(row: &BoxRow<'_>) -> Line {
    if row.kind == RowKind::Owner {
        Line::plain(row.group.identities().count().to_string())
    } else {
        Line::default()
    }
}

fn rank(row: &BoxRow<'_>) -> Line {
    row.of_process(|process| {
        let rank = process.identity.info.rank;
        Line::plain(rank.map_or(String::new(), |rank| rank.to_string()))
    })
}

/// Only where it tells the row from another that would read the same.
fn folder(snapshot: &Snapshot, row: &BoxRow<'_>) -> Line {
    let Some(member) = row
        .group
        .members
        .first()
        .filter(|_| row.kind == RowKind::Process)
    else {
        return Line::default();
    };
    let own = &member.process.identity.info;
    let mut others = snapshot
        .processes
        .iter()
        .map(|process| &process.identity.info);
    let has_twin = others.any(|other| own.differs_only_in_folder(other));
    Line::plain(own.folder.clone().filter(|_| has_twin).unwrap_or_default())
}

fn user(row: &BoxRow<'_>) -> Line {
    row.of_process(|process| Line::known(process.identity.user()))
}

fn owner(row: &BoxRow<'_>) -> Line {
    row.of_process(|process| {
        let summary = process.identity.info.owner.summary();
        Line::plain(summary.unwrap_or_default())
    })
}

fn models_or_description(row: &BoxRow<'_>) -> Line {
    row.of_process(|process| {
        let identity = &process.identity;
        let repeats_name = identity
            .info
            .name
            .starts_with(&identity.description.to_ascii_lowercase());
        if !process.models.is_empty() {
            Line::of(process.models.join(", "), Style::Green)
        } else if repeats_name {
            Line::default()
        } else {
            Line::dim(identity.description)
        }
    })
}

fn size(size: Option<Bytes>) -> Line {
    Line::known(size.map(|size| size.to_string()))
}

fn vram(row: &BoxRow<'_>) -> Line {
    let parts = || row.group.parts();
    let is_estimated = parts().any(|part| part.is_estimated() && part.vram().is_some());
    let allocated: Bytes = parts().map(Part::rocm_allocated).sum();
    let line = match row.group.sum(Part::vram) {
        Some(size) if is_estimated => Line::plain(format!("≈{size}")),
        Some(size) => Line::plain(size.to_string()),
        None if allocated > Bytes::ZERO => Line::dim(format!("({allocated})")),
        None => Line::known(None),
    };
    if row.kind == RowKind::Total {
        line.styled(Style::Bold)
    } else {
        line
    }
}

fn system_memory(row: &BoxRow<'_>) -> Line {
    size(row.group.sum(Part::in_system_memory))
}

fn evicted(row: &BoxRow<'_>) -> Line {
    let evicted = row.group.sum(Part::evicted);
    let style = if evicted >= Some(NOTICEABLE_EVICTION) {
        Style::Yellow
    } else {
        Style::Dim
    };
    size(evicted).styled(style)
}

/// On an integrated GPU, evicted memory is already counted as system memory.
fn evicted_from_card(part: &Part) -> Option<Bytes> {
    if part.unified { None } else { part.evicted() }
}

fn compute_memory(part: &Part) -> Option<Bytes> {
    if part.unified && part.is_compute {
        part.memory()
    } else {
        Some(part.compute_in_vram)
    }
}

/// The full width stands for all the memory of the row's own GPUs.
fn bar(snapshot: &Snapshot, row: &BoxRow<'_>, width: usize) -> Line {
    if row.kind == RowKind::Total {
        return Line::default();
    }
    let indexes = row.group.gpus_in_use().into_iter();
    let totals = indexes.map(|index| snapshot.gpu(Some(index))?.memory.total);
    let Some(total) = sum_known(totals) else {
        return Line::default();
    };
    let held = row.group.sum(Part::memory).unwrap_or_default();
    let compute = row.group.sum(compute_memory).unwrap_or_default();
    let evicted = row.group.sum(evicted_from_card).unwrap_or_default();
    let segments = [
        Fill::COMPUTE.segment(compute.share_of(total)),
        Fill::GRAPHICS.segment((held - compute).share_of(total)),
        Fill::EVICTED.segment(evicted.share_of(total)),
    ];
    charts::stack(&segments, width)
}

fn gpu_percent(row: &BoxRow<'_>) -> Line {
    let load = row.group.gpu_percent();
    let mut sources = row.group.parts().map(Part::load_source);
    let is_the_cards = load.is_some() && sources.any(|source| source == Some(LoadSource::SoleUser));
    let mark = Line::dim(if is_the_cards { "=" } else { "" });
    row.unless_total(mark.then(percent(load)))
}

/// Such as `35+380%`, where the second figure is that of its workers.
fn cpu_percent(row: &BoxRow<'_>) -> Line {
    // A worker that holds a GPU is in its owner's sum already.
    let workers = row
        .group
        .identities()
        .filter(|_| row.kind == RowKind::Process)
        .find_map(|identity| identity.workers_cpu_percent);
    row.unless_total(match (row.group.cpu_percent(), workers) {
        (Some(own), Some(workers @ 0.5..)) => Line::plain(format!("{own:.0}+{workers:.0}%")),
        (own, _) => percent(own),
    })
}

fn progress(row: &BoxRow<'_>) -> Line {
    let worst = row
        .group
        .identities()
        .filter_map(|identity| identity.progress)
        .max();
    row.unless_total(worst.map_or(Line::default(), |verdict| {
        Line::of(verdict.name(), style_of(verdict))
    }))
}

fn rss(row: &BoxRow<'_>) -> Line {
    row.unless_total(size(row.group.rss()))
}

fn age(row: &BoxRow<'_>) -> Line {
    row.of_process(|process| Line::known(process.identity.age_seconds.map(short_age)))
}
