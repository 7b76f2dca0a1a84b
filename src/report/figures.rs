//! The table of peaks and totals, which the text report and the page share.

use super::summary::{SeriesSummary, Summary};
use super::tables::{Heading, Table};
use crate::recording::{Series, Ticks};
use crate::snapshot::panel::{Metric, Panel, Unit};
use crate::snapshot::progress::Verdict;
use crate::units::{Bytes, span};
use crate::view::table::ALWAYS_SHOWN;

/// In a longer run, an offset is printed too coarsely to pass to `--since`, so the time is shown.
const LONGEST_RUN_WITH_OFFSETS_SECONDS: f64 = 3600.0;

/// One row for each series.
pub fn table(summary: &Summary<'_>) -> Table {
    let headings = [
        Heading::text("", ALWAYS_SHOWN),
        Heading::figure("MEAN", 1),
        Heading::figure("PEAK", ALWAYS_SHOWN),
        Heading::figure("AT", 4),
        Heading::figure("LIMIT", 3),
        Heading::figure("TOTAL", 2),
    ];
    Table {
        rows: summary
            .series
            .iter()
            .filter_map(|series| row(summary, series))
            .collect(),
        ..Table::new("Peaks and totals", &headings)
    }
}

fn row(summary: &Summary<'_>, summed: &SeriesSummary<'_>) -> Option<Vec<String>> {
    let SeriesSummary { series, totals } = summed;
    let panel = &summary.run.panels[series.panel];
    let unit = panel.unit;
    // The run's own verdicts have a line of their own, and a GPU's are news only if they are bad.
    let is_calm = || {
        [Verdict::Working, Verdict::Idle, Verdict::Unknown]
            .iter()
            .any(|verdict| verdict.name() == series.variant)
    };
    if series.metric() == Some(Metric::Progress) && (!series.is_of_gpu || is_calm()) {
        return None;
    }
    let peak = totals.peak?;
    let peak_value = match unit {
        Unit::Switch => "on".into(),
        _ => unit.show(peak.value),
    };
    let limit = match series.ceiling {
        Some(ceiling) if unit != Unit::Percent => unit.show(ceiling),
        _ => String::new(),
    };
    Some(vec![
        name(panel, series),
        unit.show(totals.mean()),
        peak_value,
        moment(summary, peak.at),
        limit,
        total(unit, totals.integral),
    ])
}

/// Such as `GPU 0 load` or `Disk throughput nvme0n1, read`.
fn name(panel: &Panel, series: &Series) -> String {
    let label = &series.label;
    let name = if label.is_empty() {
        panel.title.clone()
    } else if let Some(rest) = panel.title.strip_prefix("GPU ") {
        format!("{label} {rest}")
    } else {
        format!("{} {label}", panel.title)
    };
    if series.variant.is_empty() {
        name
    } else {
        format!("{name}, {}", series.variant)
    }
}

fn moment(summary: &Summary<'_>, at: Ticks) -> String {
    if summary.duration_seconds() < LONGEST_RUN_WITH_OFFSETS_SECONDS {
        return span(summary.run.seconds_in(at).max(0.0));
    }
    let time = summary.run.time(at).to_string().replace('T', " ");
    time.chars().take("2026-12-25 03:04:05".len()).collect()
}

/// Empty for a unit whose integral means nothing.
fn total(unit: Unit, integral: f64) -> String {
    let Some(total_unit) = unit.total() else {
        return String::new();
    };
    let total = integral * total_unit.factor;
    match total_unit.name {
        "B" => Bytes(total as u64).to_string(),
        "s" => span(total),
        "Wh" => format!("{total:.2} Wh"),
        _ => format!("{total:.0}"),
    }
}
