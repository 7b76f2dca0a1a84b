//! `gpuwho doctor`.

use super::appearance;
use super::front::Job;
use super::outcome::Outcome;
use crate::cli::{Format, Settings};
use crate::pipeline::kernel_log;
use crate::pipeline::plan::{Diagnosis, LogSource, Plan};
use crate::snapshot::verdict::PluginState;
use crate::view;
use std::sync::Arc;

pub fn run(settings: &Settings) -> Outcome {
    let diagnosis = Diagnosis {
        ignored: settings.thresholds.ignored.clone(),
        lists_holders: settings.all,
    };
    let mut plan = Plan::for_diagnosis(diagnosis, settings.thresholds.expected_gpus);
    plan.since = settings.since.clone();
    // The worker has no standard input, so the front reads it.
    if let Some(path) = &settings.log {
        plan.log = LogSource::Given(Arc::new(kernel_log::read_given(path)?));
    }
    let theme = appearance::theme(settings);
    Job::once(settings, &plan).run(&mut |pipeline, front| {
        let snapshot = pipeline.read(&plan)?;
        front.print(match settings.format {
            Format::Json => view::diagnosis::json(&snapshot),
            _ => view::diagnosis::text(&snapshot, theme),
        });
        Ok(PluginState::of(snapshot.worst_severity()) as u8)
    })
}
