//! `report --json`. Its keys are a promise: add, never rename or remove (docs/json.md).

use super::cost::Cost;
use super::folded::FoldedProcesses;
use super::summary::{ProcessSummary, SeriesSummary, Summary, UsageTotals};
use super::usage::{Usage, UsageRow};
use crate::recording::run::{Mark, Run};
use crate::recording::ticks;
use crate::snapshot::activity::{COUNTERS, Counted};
use crate::snapshot::event::Event;
use crate::snapshot::owner::OwnerKind;
use crate::view::json::preamble;
use crate::wire::finding_json::event_fields;
use crate::wire::json_writer::{With, Writer, each};

/// Writes the report of one machine as an object, and gives the text to `print` in pieces. `folded`
/// are listed among the summary's processes.
pub fn write(
    out: &mut Writer,
    summary: &Summary<'_>,
    by: Option<OwnerKind>,
    folded: FoldedProcesses,
    print: &mut dyn FnMut(&str),
) {
    let run = summary.run;
    let mut notes = summary.notes.clone();
    let usage = by.map(|kind| Usage::of(run, kind));
    if let Some(usage) = &usage {
        notes.extend(usage.limitations.iter().copied().map(String::from));
    }
    let own = summary.cost.map(|cost| {
        With(move |out: &mut Writer| {
            out.object_with(|out| {
                write_cost(out, cost);
                out.field("cpu_seconds", &summary.own_cpu_seconds);
            })
        })
    });
    let runs = each(run.shown_parts().iter(), |out, part| {
        out.object(&[
            ("start", &run.time(part.start)),
            ("command", &part.command),
            ("exit_status", &part.exit_status),
        ])
    });
    let totals = With(|out: &mut Writer| {
        out.object_with(|out| write_counters(out, &summary.total, Counted::Cpu))
    });
    let series = each(summary.series.iter(), |out, series| {
        write_series(out, run, series)
    });

    let marks = each(summary.marks.iter(), |out, mark| {
        write_mark(out, summary, mark)
    });
    let findings = each(summary.events.iter(), |out, event| {
        write_event(out, run, event)
    });
    out.object_with(|out| {
        preamble(out);
        out.fields(&[
            ("hostname", &run.hostname),
            ("command", &summary.command()),
            ("exit_status", &summary.exit_status()),
            ("start", &run.time(run.span().start)),
            ("end", &run.time(run.span().end)),
            ("duration_seconds", &summary.duration_seconds()),
            ("complete", &run.has_ended),
            ("notes", &notes),
            ("rss_peaks_are_sampled", &!summary.has_true_rss_peaks()),
            ("runs", &runs),
            ("run", &own),
            ("totals", &totals),
            ("series", &series),
        ]);
        out.begin_field("processes");
        out.array_with(|out| {
            folded.merge_with(&summary.processes, &mut |process| {
                out.begin_item();
                write_process(out, run, process);
                print(&out.take_text());
            })
        });
        out.fields(&[("marks", &marks), ("findings", &findings)]);
        if let Some(usage) = &usage {
            write_groups(out, usage);
        }
    });
}

/// The keys that follow `machines` in a report of several.
pub fn write_sum(out: &mut Writer, usage: Option<&Usage>, notes: &[String]) {
    let limitations = usage.iter().flat_map(|usage| &usage.limitations);
    out.field(
        "notes",
        &Vec::from_iter(notes.iter().map(String::as_str).chain(limitations.copied())),
    );
    if let Some(usage) = usage {
        write_groups(out, usage);
    }
}

fn write_groups(out: &mut Writer, usage: &Usage) {
    out.field(
        "groups",
        &each(usage.rows.iter(), |out, row| {
            write_group(out, usage.kind, row)
        }),
    );
}

fn write_cost(out: &mut Writer, cost: Cost) {
    out.fields(&[
        ("peak_gpu_memory", &cost.peak_gpu_memory),
        ("peak_rss", &cost.peak_rss),
        ("gpu_load", &cost.gpu_load()),
        ("energy_joules", &cost.joules),
    ]);
}

fn write_group(out: &mut Writer, kind: OwnerKind, row: &UsageRow) {
    out.object(&[
        ("by", &kind.name()),
        ("name", &row.name),
        ("users", &row.users),
        ("gpus", &row.addresses()),
        ("held_gpu_seconds", &row.time.map(|time| time.held_seconds)),
        (
            "busy_gpu_seconds",
            &row.time.and_then(|time| time.busy_seconds),
        ),
        (
            "stuck_gpu_seconds",
            &row.time.map(|time| time.stuck_seconds),
        ),
        ("idle_share", &row.time.and_then(|time| time.idle_share())),
        ("energy_joules", &row.time.and_then(|time| time.joules)),
        ("peak_gpu_memory", &row.peak_memory),
        ("split_by", &row.split_by),
    ]);
}

/// Writes the totals from `first` on.
fn write_counters(out: &mut Writer, usage: &UsageTotals, first: Counted) {
    for (counter, total) in COUNTERS.iter().zip(usage.counters).skip(first as usize) {
        if counter.is_time() {
            out.field(counter.json_key, &total);
        } else {
            out.field(counter.json_key, &total.map(|bytes| bytes as u64));
        }
    }
}

fn write_series(out: &mut Writer, run: &Run, summary: &SeriesSummary<'_>) {
    let SeriesSummary { series, totals } = summary;
    let panel = &run.panels[series.panel];
    let total_unit = panel.unit.total();
    out.object(&[
        ("metric", &panel.key),
        ("label", &series.label),
        ("gpu", &series.gpu),
        ("variant", &series.variant),
        ("unit", &panel.unit.name()),
        ("mean", &totals.mean()),
        ("peak", &totals.peak.map(|peak| peak.value)),
        ("peak_at", &totals.peak.map(|peak| run.seconds_in(peak.at))),
        ("ceiling", &series.ceiling),
        (
            "total",
            &total_unit.map(|unit| totals.integral * unit.factor),
        ),
        ("total_unit", &total_unit.map(|unit| unit.name)),
    ]);
}

fn write_process(out: &mut Writer, run: &Run, summary: &ProcessSummary<'_>) {
    let ProcessSummary { process, usage } = summary;
    let exited_at = process.end.filter(|_| process.has_exited);
    out.object_with(|out| {
        out.fields(&[
            ("pid", &process.pid),
            ("parent", &process.parent),
            ("name", &run.name_of(process)),
            ("names", &process.all_names()),
            ("rank", &process.rank),
            (
                "recorded",
                &(process.is_recorded || (process.is_tracked && !run.shows_own_processes())),
            ),
            ("user", &process.user),
            ("owner", &process.owner),
            ("at", &run.seconds_in(process.start)),
            ("end_at", &exited_at.map(|end| run.seconds_in(end))),
            ("peak_rss", &usage.peak_rss),
            ("peak_gpu_memory", &usage.peak_gpu_memory),
            ("gpu_seconds", &usage.gpu_seconds),
        ]);
        write_counters(out, usage, Counted::ChildrenCpu);
    });
}

fn write_mark(out: &mut Writer, summary: &Summary<'_>, mark: &Mark) {
    let run = summary.run;
    let kind = if mark.is_region { "region" } else { "event" };
    out.object_with(|out| {
        out.fields(&[
            ("name", &mark.name),
            ("kind", &kind),
            ("at", &run.seconds_in(mark.start)),
            ("end_at", &mark.end.map(|end| run.seconds_in(end))),
        ]);
        if mark.is_region {
            out.field("ended", &!mark.lacks_end());
            write_cost(out, summary.cost_of(mark));
        }
    });
}

fn write_event(out: &mut Writer, run: &Run, event: &Event) {
    let at = ticks(event.seconds);
    out.object_with(|out| {
        out.fields(&[("timestamp", &run.time(at)), ("at", &run.seconds_in(at))]);
        event_fields(out, event);
    });
}
