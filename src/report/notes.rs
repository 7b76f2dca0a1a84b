//! What a reader should know before the figures: that there are several runs, or that detail is lost.

use crate::recording::run::{Run, RunPart};
use crate::recording::seconds;
use crate::units::span;

/// A service that was started again is still one recording.
pub fn commands_of_several_runs(run: &Run) -> Option<&[RunPart]> {
    let parts = run.shown_parts();
    (parts.len() > 1 && parts.iter().any(|part| part.has_own_processes)).then_some(parts)
}

fn describe_runs(run: &Run, parts: &[RunPart]) -> String {
    const MAX_NAMED: usize = 5;
    let describe = |part: &RunPart| {
        let command = part.command.as_deref().unwrap_or("a recording");
        let status = part
            .exit_status
            .map_or(String::new(), |status| format!(" (exit status {status})"));
        format!(
            "{command} at {}{status}",
            run.time(part.start).time_of_day()
        )
    };
    let mut runs = Vec::from_iter(parts.iter().take(MAX_NAMED).map(describe));
    if parts.len() > MAX_NAMED {
        runs.push(format!("{} more", parts.len() - MAX_NAMED));
    }
    let pause = |pair: &[RunPart]| pair[1].start - pair[0].end.unwrap_or(pair[1].start);
    let paused = span(seconds(parts.windows(2).map(pause).sum()));
    let breaks = match parts.len() {
        2 => format!("A break of {paused} lies between them"),
        _ => format!("Breaks of {paused} in all lie between them"),
    };
    format!(
        "These are {} runs together: {}. {breaks}. For one of them, name its file.",
        parts.len(),
        runs.join(", ")
    )
}

pub fn notes(run: &Run) -> Vec<String> {
    let mut notes = run.notes.clone();
    if let Some(parts) = commands_of_several_runs(run) {
        notes.insert(0, describe_runs(run, parts));
    }
    let is_cut_short = |part: &RunPart| part.command.is_some() && part.exit_status.is_none();
    if run.has_ended && run.parts.last().is_some_and(is_cut_short) {
        notes.push("The recording ended before its command did.".into());
    }
    notes
}

pub fn note_on_folding(run: &Run) -> Option<String> {
    let folded: usize = run.processes.iter().map(|process| process.folded).sum();
    (folded > 0).then(|| {
        format!(
            "{folded} brief, small processes are folded into one for each name; totals are exact. \
             --since and --until show those of a shorter time, and --json --all lists all."
        )
    })
}

pub fn note_on_thinning(run: &Run) -> Option<String> {
    let width = span(seconds(run.thinned_to?));
    Some(format!(
        "The page is thinned to the highest and lowest value in each {width}; \
         peaks and totals are exact, but short regions have none. \
         --since and --until show a part in full."
    ))
}
