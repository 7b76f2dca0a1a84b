//! `gpuwho`: one snapshot.

use super::appearance;
use super::front::Job;
use super::outcome::{NO_GPU, Outcome, Status};
use crate::cli::{Format, Settings};
use crate::model::selection;
use crate::os::worker::Front;
use crate::pipeline::plan::Plan;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Severity, Topic};
use crate::view::columns::order;
use crate::view::{boxes, json, prometheus};
use crate::wire::json_writer::Spacing;

pub fn run(settings: &Settings) -> Outcome {
    let options = appearance::box_options(settings);
    let mut plan = match settings.format {
        Format::Prometheus => Plan::for_monitoring(None, settings.since.clone()),
        _ => Plan::with_health(settings.since.clone()),
    };
    plan.rates_over = settings.rates_over();
    plan.with_command_lines = settings.command_lines;
    Job::once(settings, &plan).run(&mut |pipeline, front| {
        let mut snapshot = pipeline.read(&plan)?;
        if let Some(column) = settings.sort {
            order::sort_processes(&mut snapshot, column);
        }
        complain_of_unmatched(&snapshot, settings, front);
        Ok(show(&snapshot, settings, options, front))
    })
}

/// Otherwise a misspelt name would look like a user who runs nothing.
pub fn complain_of_unmatched(snapshot: &Snapshot, settings: &Settings, front: &Front) {
    for message in selection::unmatched(&settings.selection.owners, snapshot) {
        front.complain(message);
    }
}

pub fn show(
    snapshot: &Snapshot,
    settings: &Settings,
    options: boxes::Options,
    front: &Front,
) -> Status {
    let has_servers = snapshot.servers.iter().any(|server| server.pid.is_some());
    let spacing = if settings.interval().is_none() {
        Spacing::Indented
    } else {
        Spacing::OneLine
    };
    match settings.format {
        Format::Json => front.print(json::render(snapshot, settings.by, spacing)),
        Format::Prometheus => front.print(prometheus::render(snapshot, settings.metric_detail)),
        Format::Text if snapshot.absence.is_some() && !has_servers => {}
        Format::Text | Format::Csv | Format::Perfetto => {
            front.print(boxes::render(snapshot, options))
        }
    }
    status(snapshot, front)
}

/// If there is no GPU, also says why.
pub fn status(snapshot: &Snapshot, front: &Front) -> Status {
    let Some(why) = &snapshot.absence else {
        return 0;
    };
    // A card that has fallen off the bus may be gone from sysfs too.
    for finding in &snapshot.findings {
        if finding.severity == Severity::Critical && finding.code.topic() == Topic::Device {
            front.complain(&finding.message);
        }
    }
    front.complain(format!("{why} Run `gpuwho doctor` to learn why."));
    NO_GPU
}
