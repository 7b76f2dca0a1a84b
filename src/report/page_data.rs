//! A run as the page's script reads it. `web/run.js` has the types.

use super::changes::{Changed, Changes};
use super::summary::Summary;
use super::tables::{self, Table};
use super::usage::Usage;
use super::{figures, marks, points};
use crate::recording::recorded::ProbeCost;
use crate::recording::run::{Mark, Origin, RecordedProcess, Run};
use crate::recording::{Series, ticks};
use crate::snapshot::event::Event;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::panel::{Metric, Panel, Unit};
use crate::wire::finding_json::event_fields;
use crate::wire::json_writer::{ToJson, With, Writer, each};

/// JSON numbers are rounded to three decimals. With this added, the duration is rounded up.
const HALF_A_MILLISECOND: f64 = 0.0005;

/// How much of a run is sent.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    Everything,
    /// The lists hold only the items that have changed, and `patch` says where each belongs.
    Only(&'a Changes),
}

/// The items to write of one list.
struct Part<'a> {
    /// Of the whole list.
    length: usize,
    changed: Option<&'a Changed>,
}

impl<'a> Part<'a> {
    fn of(length: usize, extent: Extent<'a>, changed: fn(&Changes) -> &Changed) -> Part<'a> {
        let changed = match extent {
            Extent::Everything => None,
            Extent::Only(changes) => Some(changed(changes)),
        };
        Part { length, changed }
    }

    fn positions(&self) -> Vec<usize> {
        match self.changed {
            None => Vec::from_iter(0..self.length),
            Some(changed) => changed
                .keys()
                .copied()
                .take_while(|&position| position < self.length)
                .collect(),
        }
    }

    fn write_items(&self, out: &mut Writer, key: &str, write: &dyn Fn(&mut Writer, usize)) {
        out.field(
            key,
            &each(self.positions().iter(), |out, &position| {
                write(out, position)
            }),
        );
    }
}

impl ToJson for Part<'_> {
    fn write(&self, out: &mut Writer) {
        out.object(&[("length", &self.length), ("positions", &self.positions())]);
    }
}

pub fn write(
    out: &mut Writer,
    summary: &Summary<'_>,
    extent: Extent<'_>,
    tables: Option<TableOptions>,
) {
    out.object_with(|out| {
        write_overview(out, summary);
        if let Some(options) = tables {
            write_tables(out, summary, options);
        }
        write_lists(out, summary, extent);
    });
}

fn write_overview(out: &mut Writer, summary: &Summary<'_>) {
    let run = summary.run;
    let local_start =
        run.time(run.span().start).unix_seconds + f64::from(run.origin.offset_seconds);
    let duration = summary.duration_seconds() + HALF_A_MILLISECOND;
    let table = figures::table(summary);
    let mut figures = table.rows;
    figures.insert(
        0,
        table
            .headings
            .iter()
            .map(|heading| heading.title.into())
            .collect(),
    );
    out.fields(&[
        ("title", &summary.title()),
        ("subtitle", &summary.subtitle()),
        ("localStart", &local_start),
        ("unixStart", &run.time(run.span().start).unix_seconds),
        ("isOfFolder", &run.is_of_folder),
        ("duration", &duration),
        ("hasEnded", &run.has_ended),
        ("notes", &summary.notes_for_people()),
        ("figures", &figures),
        ("costSeconds", &run.cost.seconds),
        ("cpuSeconds", &run.cost.cpu_seconds),
        ("probes", &each(run.cost.probes.iter(), write_probe)),
        ("panels", &each(run.panels.iter(), write_panel)),
    ]);
}

fn write_lists(out: &mut Writer, summary: &Summary<'_>, extent: Extent<'_>) {
    let run = summary.run;
    let marks = Part::of(summary.marks.len(), extent, |changes| &changes.marks);
    let events = Part::of(summary.events.len(), extent, |changes| &changes.events);
    let processes = Part::of(run.processes.len(), extent, |changes| &changes.processes);
    let series = Part::of(run.series.len(), extent, |changes| &changes.series);
    marks.write_items(out, "marks", &|out, position| {
        write_mark(out, run, summary.marks[position])
    });
    events.write_items(out, "events", &|out, position| {
        write_event(out, run, summary.events[position])
    });
    processes.write_items(out, "processes", &|out, position| {
        write_process(out, run, &run.processes[position])
    });
    series.write_items(out, "series", &|out, position| {
        let kept = series.changed.map_or(0, |changed| changed[&position]);
        write_series(out, run, &run.series[position], kept)
    });
    if matches!(extent, Extent::Only(_)) {
        let patch = With(|out: &mut Writer| {
            out.object(&[
                ("marks", &marks),
                ("events", &events),
                ("processes", &processes),
                ("series", &series),
            ])
        });
        out.field("patch", &patch);
    }
}

fn write_probe(out: &mut Writer, probe: &ProbeCost) {
    out.object(&[
        ("name", &probe.name),
        ("hz", &probe.hz),
        ("samples", &probe.samples),
        ("bytes", &probe.bytes),
    ]);
}

fn write_panel(out: &mut Writer, panel: &Panel) {
    out.object(&[
        ("key", &panel.key),
        ("title", &panel.title),
        ("unit", &panel.unit.name()),
        ("isSwitch", &(panel.unit == Unit::Switch)),
    ]);
}

fn write_mark(out: &mut Writer, run: &Run, mark: &Mark) {
    out.object(&[
        ("name", &mark.name),
        ("isRegion", &mark.is_region),
        ("lacksEnd", &mark.lacks_end()),
        ("start", &run.seconds_in(mark.start)),
        ("end", &mark.end.map(|end| run.seconds_in(end))),
    ]);
}

fn write_event(out: &mut Writer, run: &Run, event: &Event) {
    out.object_with(|out| {
        let at = ticks(event.seconds);
        out.field("at", &run.seconds_in(at));
        if run.is_of_folder {
            out.field("unixSecond", &(run.time(at).unix_seconds as i64));
        }
        out.field(
            "gpuLabel",
            &run.accounts.gpu_of(event).map(|gpu| &gpu.label),
        );
        event_fields(out, event);
    });
}

fn write_process(out: &mut Writer, run: &Run, process: &RecordedProcess) {
    // Series refer to processes by position, so one outside the window leaves a null.
    if !run.shows_process(process) {
        None::<bool>.write(out);
        return;
    }
    let first_seen = process
        .names
        .first()
        .map_or(process.start, |name| name.since);
    let holdings = process.series.iter().map(|&position| &run.series[position]);
    let holdings =
        holdings.filter(|series| series.metric() == Some(Metric::HolderMemory) && series.is_of_gpu);
    out.object(&[
        ("pid", &process.pid),
        ("born", &process.born),
        ("parent", &process.parent),
        ("isRoot", &(process.origin == Origin::Root)),
        ("isNeighbour", &run.is_neighbour(process)),
        (
            "gpus",
            &Vec::from_iter(holdings.map(|series| series.label.as_str())),
        ),
        ("name", &run.name_of(process)),
        (
            "otherNames",
            &Vec::from_iter(
                process
                    .all_names()
                    .into_iter()
                    .filter(|&name| name != run.name_of(process)),
            ),
        ),
        ("rank", &process.rank),
        ("user", &process.user),
        ("owner", &process.owner),
        ("start", &run.seconds_in(process.start)),
        ("seen", &run.seconds_in(first_seen)),
        ("end", &process.end.map(|end| run.seconds_in(end))),
        ("hasExited", &process.has_exited),
        ("folded", &process.folded),
    ]);
}

/// The page has its first `kept` points already.
fn write_series(out: &mut Writer, run: &Run, series: &Series, kept: usize) {
    if series.points.is_empty() || !run.shows_series(series) {
        None::<bool>.write(out);
        return;
    }
    let kept = kept.min(series.points.len());
    let points = &series.points[kept..];
    let encoded = points::encode(points, run.span().start);
    out.array(&[
        &series.panel,
        &series.process,
        &series.label,
        &series.variant,
        &series.ceiling,
        &kept,
        &points.len(),
        &encoded.step,
        &encoded.text,
    ]);
}

/// A page has room for more rows than a terminal.
const TOP_PROCESSES: usize = 20;
const MAX_MARKS: usize = 100;

/// The text report's tables, as the page's script reads them. `web/run.js` has the types.
///
/// What `--by` and `--all` ask of the tables.
#[derive(Clone, Copy, Default)]
pub struct TableOptions {
    /// `None` stands for users.
    pub by: Option<OwnerKind>,
    pub all: bool,
}

fn write_tables(out: &mut Writer, summary: &Summary<'_>, options: TableOptions) {
    let most = |rows| if options.all { usize::MAX } else { rows };
    let usage = Usage::of(summary.run, options.by.unwrap_or(OwnerKind::User));
    let tables = [
        ("run", tables::own_run(summary).unwrap_or_default()),
        ("usage", tables::usage(&usage)),
        ("processes", tables::processes(summary, most(TOP_PROCESSES))),
        ("marks", marks::table(summary, most(MAX_MARKS))),
    ];
    let filled = tables.iter().filter(|(_, table)| !table.rows.is_empty());
    out.field(
        "tables",
        &each(filled, |out, (key, table)| write_table(out, key, table)),
    );
}

fn write_table(out: &mut Writer, key: &str, table: &Table) {
    let headings = each(table.headings.iter(), |out, heading| {
        out.object(&[("title", &heading.title), ("isText", &heading.is_text)])
    });
    out.object(&[
        ("key", &key),
        ("title", &table.title),
        ("headings", &headings),
        ("rows", &table.rows),
        ("remarks", &table.remarks),
    ]);
}
