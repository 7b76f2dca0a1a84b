//! The CPU time that a process had used by the time the profiler found it. No sample holds it.

use crate::recording::builder::RunBuilder;
use crate::recording::{Ticks, seconds};
use crate::snapshot::panel::Metric;
use crate::units::{NANOSECONDS_PER_SECOND, span};
use std::collections::BTreeMap;

/// Keeps that time until it can be spread over the process's first moments.
#[derive(Default)]
pub struct EarlyCpu {
    /// In seconds, by the position of the process in the run. `None` once it has been dealt with,
    /// for every frame states it again.
    by_process: BTreeMap<usize, Option<f64>>,
    /// Of processes that began before the run. How much of it fell within the run is not known.
    uncounted_seconds: f64,
}

impl EarlyCpu {
    pub fn announce(&mut self, process: usize, nanoseconds: u64) {
        if nanoseconds > 0 {
            let cpu_seconds = nanoseconds as f64 / NANOSECONDS_PER_SECOND;
            self.by_process.entry(process).or_insert(Some(cpu_seconds));
        }
    }

    /// Spreads the time evenly from the process's start to `until`, where its samples begin.
    pub fn spread(
        &mut self,
        builder: &mut RunBuilder<'_>,
        process: usize,
        until: Ticks,
        period: Ticks,
    ) {
        let Some(cpu_seconds) = self.by_process.get_mut(&process).and_then(Option::take) else {
            return;
        };
        let start = builder.run.processes[process].start;
        if start < 0 {
            self.uncounted_seconds += cpu_seconds;
            return;
        }
        // A start time is coarse, and too short a stretch would make a spike.
        let start = start.min(until - period.max(1));
        let panel = Metric::ProcessCpu as usize;
        let series = builder.find_or_add_series(panel, Some(process), String::new(), String::new());
        builder.run.cover(start);
        builder.run.cover(until);
        builder.push(series, start, cpu_seconds / seconds(until - start) * 100.0);
        builder.close(series, until);
    }

    /// For the processes that ended before their first sample.
    pub fn spread_for_ended(&mut self, builder: &mut RunBuilder<'_>, period: Ticks) {
        let waiting = self.by_process.iter().filter(|(_, time)| time.is_some());
        for process in Vec::from_iter(waiting.map(|(&process, _)| process)) {
            if let Some(end) = builder.run.processes[process].end {
                self.spread(builder, process, end, period);
            }
        }
    }

    pub fn describe_uncounted(&self) -> Option<String> {
        // Less than a second is only the start of the profiler itself.
        (self.uncounted_seconds >= 1.0).then(|| {
            format!(
                "Processes that began before the run had used {} of CPU time when tracking \
                 began. It is not in their totals.",
                span(self.uncounted_seconds)
            )
        })
    }
}
