//! The table of marks and regions.

use super::cost::Cost;
use super::summary::Summary;
use super::tables::{Heading, Table, energy, percent, size, time};
use crate::recording::{Ticks, seconds};
use crate::units::span;
use crate::view::table::ALWAYS_SHOWN;
use std::collections::BTreeMap;

/// All marks of one name. They share a row, because a script may mark every step.
struct MarkGroup<'a> {
    name: &'a str,
    first_at: Ticks,
    count: usize,
    /// `None` if none of them is a region.
    seconds: Option<f64>,
    /// One of them is a region that nobody ended.
    lacks_end: bool,
    /// One of them goes on after the last sample.
    outlasts_samples: bool,
    cost: Cost,
}

impl MarkGroup<'_> {
    fn lasted(&self) -> String {
        match self.seconds {
            Some(seconds) if self.lacks_end && self.count > 1 => {
                format!("{}, not all ended", span(seconds))
            }
            Some(0.0) if self.lacks_end => "no end".into(),
            Some(seconds) if self.lacks_end => format!("{}, no end", span(seconds)),
            seconds => time(seconds),
        }
    }
}

fn group_marks<'a>(summary: &Summary<'a>) -> Vec<MarkGroup<'a>> {
    let mut by_name = BTreeMap::new();
    for mark in &summary.marks {
        let name = mark.name.as_str();
        let group = by_name.entry(name).or_insert(MarkGroup {
            name,
            first_at: mark.start,
            count: 0,
            seconds: None,
            lacks_end: false,
            outlasts_samples: false,
            cost: Cost::default(),
        });
        group.count += 1;
        if mark.is_region {
            let time = summary.run.time_of_mark(mark);
            *group.seconds.get_or_insert(0.0) += seconds(time.length());
            group.lacks_end |= mark.lacks_end();
            group.outlasts_samples |= time.end > summary.run.latest();
            group.cost.add(summary.cost_of(mark));
        }
    }
    let mut groups = Vec::from_iter(by_name.into_values());
    groups.sort_by_key(|group| group.first_at);
    groups
}

pub fn table(summary: &Summary<'_>, max_rows: usize) -> Table {
    let headings = [
        Heading::text("NAME", ALWAYS_SHOWN),
        Heading::figure("FIRST AT", 4),
        Heading::figure("TIMES", 5),
        Heading::figure("LASTED", ALWAYS_SHOWN),
        Heading::figure("MEAN LOAD", 2),
        Heading::figure("PEAK GPU MEM", 1),
        Heading::figure("ENERGY", 3),
    ];
    let mut table = Table::new("Marks", &headings);
    let groups = group_marks(summary);
    for group in groups.iter().take(max_rows) {
        table.rows.push(vec![
            group.name.into(),
            span(summary.run.seconds_in(group.first_at).max(0.0)),
            group.count.to_string(),
            group.lasted(),
            percent(group.cost.gpu_load()),
            size(group.cost.peak_gpu_memory),
            energy(group.cost.joules),
        ]);
    }
    // While it is recorded, every region's end is a moment ahead of the samples.
    if summary.run.has_ended && groups.iter().any(|group| group.outlasts_samples) {
        let remark = "The samples end before a region does; only its length covers all of it.";
        table.remarks.push(remark.into());
    }
    if groups.len() > max_rows {
        table.remarks.push(format!(
            "{} more are shown with --all.",
            groups.len() - max_rows
        ));
    }
    table
}
