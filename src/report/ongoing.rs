//! States that began before the window, and still hold at its start.

use crate::recording::run::Run;
use crate::recording::{Ticks, ticks};
use crate::snapshot::event::{Event, state_begun_by};
use crate::snapshot::finding::{Cause, Code};
use crate::snapshot::gpu::IDLE_PERCENT;
use crate::snapshot::panel::Metric;

/// `events` are in order of time, and the result is too.
pub fn at_start<'a>(run: &Run, events: &[&'a Event]) -> Vec<&'a Event> {
    let Some(since) = run.window.since else {
        return Vec::new();
    };
    // A recorder that has been started again reports anew whatever still holds.
    let restart = run
        .parts
        .iter()
        .rfind(|part| part.is_whole && part.start <= since);
    let earliest = restart.map_or(Ticks::MIN, |part| part.start);
    let mut holding: Vec<&Event> = Vec::new();
    for &event in events
        .iter()
        .filter(|event| (earliest..since).contains(&ticks(event.seconds)))
    {
        holding.retain(|earlier| !ends(earlier, event));
        if event.lasts || state_begun_by(event.finding.code).is_some() {
            holding.push(event);
        }
    }
    holding.retain(|event| load_confirms(run, event) && !was_cleared(run, event, since));
    holding
}

fn ends(earlier: &Event, later: &Event) -> bool {
    let state = &earlier.finding;
    let news = &later.finding;
    let is_its_exit = news.code == Code::Exit && state.pid.is_some() && news.pid == state.pid;
    let is_its_end =
        state_begun_by(state.code).is_some_and(|begun| begun.ended_by == Some(news.code));
    let is_repeat = news.code == state.code && (!earlier.lasts || news.pid == state.pid);
    news.gpu == state.gpu && (is_repeat || is_its_exit || is_its_end)
}

fn was_cleared(run: &Run, event: &Event, since: Ticks) -> bool {
    let is_in_between = |end: &&Event| (ticks(event.seconds)..since).contains(&ticks(end.seconds));
    run.cleared
        .iter()
        .filter(is_in_between)
        .any(|end| ends(event, end))
}

/// No event ends a stall or a spill, nor always a starvation in an older recording. So
/// the GPU's load has to tell.
fn load_confirms(run: &Run, event: &Event) -> bool {
    let state = state_begun_by(event.finding.code).filter(|_| !event.lasts);
    let Some(max_load) = state.and_then(|state| state.max_load_percent) else {
        return true;
    };
    if has_let_go_of_the_cpu(run, event) {
        return false;
    }
    let Some(gpu) = run.accounts.gpu_of(event) else {
        return true;
    };
    let has_worked =
        event.finding.code == Code::Stalled && gpu.busy_before_window > Some(ticks(event.seconds));
    gpu.opening_load <= Some(max_load) && !has_worked
}

/// Whether the process that starved a GPU by pinning a core does nothing in all the window.
fn has_let_go_of_the_cpu(run: &Run, event: &Event) -> bool {
    let finding = &event.finding;
    if finding.cause != Some(Cause::LoaderCpu) {
        return false;
    }
    run.series.iter().any(|series| {
        let pid = series.process.map(|process| run.processes[process].pid);
        let is_its_cpu = series.panel == Metric::ProcessCpu as usize
            && series.variant.is_empty()
            && pid == finding.pid;
        is_its_cpu
            && series
                .totals(run.span().end)
                .peak
                .is_some_and(|peak| peak.value <= IDLE_PERCENT)
    })
}
