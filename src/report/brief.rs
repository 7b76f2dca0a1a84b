//! The five lines that follow a recorded command on a terminal.

use super::summary::Summary;
use super::tables::energy;
use crate::recording::run::Run;
use crate::snapshot::finding::{Code, Severity};
use crate::text::{counted, shell_word};
use crate::units::span;
use std::path::Path;

/// Empty unless the run has seen its command end. `path` is the recording's.
pub fn lines(run: &Run, path: &Path) -> Vec<String> {
    let summary = Summary::of(run).without_neighbours();
    let Some(part) = run.parts.last() else {
        return Vec::new();
    };
    let (Some(command), Some(status)) = (&part.command, part.exit_status) else {
        return Vec::new();
    };
    let cost = summary.cost.unwrap_or_default();
    let listed = |parts: [Option<String>; 3]| {
        let known = Vec::from_iter(parts.into_iter().flatten());
        if known.is_empty() {
            "not measured".into()
        } else {
            known.join(", ")
        }
    };
    let used = listed([
        summary
            .own_cpu_seconds
            .map(|seconds| format!("{} of CPU time", span(seconds))),
        cost.gpu_load()
            .map(|load| format!("{load:.0}% mean GPU load")),
        cost.joules
            .map(|joules| format!("{} on GPUs", energy(Some(joules)))),
    ]);
    let peaks = listed([
        cost.peak_gpu_memory
            .map(|size| format!("{size} of GPU memory")),
        cost.peak_rss.map(|size| format!("{size} of RSS")),
        None,
    ]);
    let verdict = match summary.own_verdicts().first() {
        Some(longest) => format!(
            "{}, for {:.0}% of the time that was judged",
            longest.state,
            longest.share * 100.0
        ),
        None => "none; the run was too short to be judged".into(),
    };
    let findings = summary.events.iter().map(|event| &event.finding);
    let warnings = findings
        .filter(|finding| {
            finding.severity >= Severity::Warning && finding.code != Code::CommandEnded
        })
        .count();
    let among = if warnings > 0 {
        format!(", with {}", counted(warnings, "warning"))
    } else {
        String::new()
    };
    vec![
        format!(
            "{command} ran for {}, and ended with status {status}",
            span(summary.duration_seconds())
        ),
        format!("cost: {used}"),
        format!("peaks: {peaks}"),
        format!("verdict: {verdict}"),
        format!(
            "more{among}: gpuwho report {} -o run.html",
            shell_word(&crate::text::path(path))
        ),
    ]
}
