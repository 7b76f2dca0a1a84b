//! `report --perfetto`: Trace Event JSON, on the wall clock.

use super::Export;
use crate::recording::run::{RecordedProcess, Run};
use crate::recording::{Point, Series, Ticks, seconds, ticks};
use crate::report::summary::Summary;
use crate::units::Pid;
use crate::wire::finding_json::event_fields;
use crate::wire::json_writer::{Fields, With, Writer, compact};
use std::collections::BTreeMap;

/// The format knows only processes, so the host and each GPU get a PID that Linux never gives.
const HOST_PID: Pid = 1 << 22;

/// Writes counters, slices and instants.
#[derive(Default)]
pub struct Perfetto {
    /// The labels of the GPUs, whose PIDs follow the host's.
    gpus: Vec<String>,
    /// When the present gap of a series began, by its serial number.
    gaps: BTreeMap<u32, Ticks>,
    /// The id of the last stretch of time.
    last_id: u64,
    has_events: bool,
}

impl Export for Perfetto {
    fn opening(&self) -> &'static str {
        "{\"traceEvents\":["
    }

    /// A counter cannot have a gap. It is 0 where a process lets go or ends. Otherwise it keeps its
    /// value, and a stretch named `no data` lies over that time.
    fn add_point(&mut self, text: &mut String, run: &Run, series: &Series, point: Point) {
        let pid = self.pid_of(text, run, series);
        let name = counter_name(run, series);
        let mut value = point.value;
        if value.is_nan() {
            self.gaps.insert(series.serial, point.at);
            if series.process.is_none() {
                return;
            }
            value = 0.0;
        } else if let Some(since) = self.gaps.remove(&series.serial)
            && since < point.at
        {
            let times = [since, point.at].map(|at| microseconds(run, at));
            self.add_gap(text, &name, pid, times);
        }
        let unit = match run.panels[series.panel].unit.name() {
            "" => "value",
            unit => unit,
        };
        let args = With(|out: &mut Writer| out.object(&[(unit, &value)]));
        let at = microseconds(run, point.at);
        self.add(text, "C", &name, pid, &[("ts", &at), ("args", &args)]);
    }

    fn add_process(&mut self, text: &mut String, run: &Run, process: &RecordedProcess) {
        for &position in &process.series {
            self.gaps.remove(&run.series[position].serial);
        }
        let name = match process.rank {
            Some(rank) => format!("{} (rank {rank})", run.name_of(process)),
            None => run.name_of(process).into(),
        };
        self.name_process(text, process.pid, &name);
        let [start, end] = within_run(run, process.start, process.end);
        let args = With(|out: &mut Writer| {
            out.object(&[
                ("parent", &process.parent.unwrap_or(0)),
                ("user", &process.user.as_deref().unwrap_or_default()),
                ("owner", &process.owner.as_deref().unwrap_or_default()),
            ])
        });
        let fields: &Fields<'_> = &[("ts", &start), ("dur", &(end - start)), ("args", &args)];
        self.add(text, "X", &name, process.pid, fields);
    }

    fn close(&mut self, text: &mut String, run: &Run) {
        let summary = Summary::with_every_process(run);
        let span = run.span();

        self.name_process(text, HOST_PID, &summary.title());
        for series in run.series.iter().filter(|series| series.process.is_none()) {
            // Every series ends a moment before its recording does.
            if let Some(since) = self.gaps.remove(&series.serial)
                && seconds(span.end - since) > 1.0
            {
                let pid = self.pid_of(text, run, series);
                self.add_gap(
                    text,
                    &counter_name(run, series),
                    pid,
                    within_run(run, since, None),
                );
            }
        }
        let processes = run.processes.iter().filter(|process| process.folded == 0);
        for process in processes.filter(|process| run.shows_process(process)) {
            self.add_process(text, run, process);
        }
        for mark in &summary.marks {
            let time = run.time_of_mark(mark);
            let times = [time.start, time.end].map(|at| microseconds(run, at));
            if mark.lacks_end() {
                self.add_stretch(text, &format!("{} (no end)", mark.name), HOST_PID, times);
            } else if mark.is_region {
                self.add_stretch(text, &mark.name, HOST_PID, times);
            } else {
                self.add(
                    text,
                    "i",
                    &mark.name,
                    HOST_PID,
                    &[("ts", &times[0]), ("s", &"p")],
                );
            }
        }
        for event in &summary.events {
            let [at, _] = within_run(run, ticks(event.seconds), None);
            let args = With(|out: &mut Writer| out.object_with(|out| event_fields(out, event)));
            let fields: &Fields<'_> = &[("ts", &at), ("s", &"g"), ("args", &args)];
            self.add(text, "i", &event.finding.message, HOST_PID, fields);
        }
        text.extend([
            "\n],\"metadata\":{\"notes\":",
            &compact(&summary.notes),
            "}}\n",
        ]);
    }
}

impl Perfetto {
    fn add(&mut self, text: &mut String, phase: &str, name: &str, pid: Pid, more: &Fields<'_>) {
        let event = With(|out: &mut Writer| {
            out.object_with(|out| {
                out.fields(&[
                    ("ph", &phase),
                    ("name", &name),
                    ("pid", &pid),
                    ("tid", &pid),
                ]);
                out.fields(more);
            })
        });
        let separator = if self.has_events { ",\n" } else { "\n" };
        self.has_events = true;
        text.extend([separator, &compact(&event)]);
    }

    fn name_process(&mut self, text: &mut String, pid: Pid, name: &str) {
        let args = With(|out: &mut Writer| out.object(&[("name", &name)]));
        self.add(text, "M", "process_name", pid, &[("args", &args)]);
    }

    fn add_gap(&mut self, text: &mut String, counter: &str, pid: Pid, times: [i64; 2]) {
        self.add_stretch(text, &format!("no data: {counter}"), pid, times);
    }

    /// Unlike the slices of a thread, these may overlap.
    fn add_stretch(&mut self, text: &mut String, name: &str, pid: Pid, times: [i64; 2]) {
        self.last_id += 1;
        let number = self.last_id;
        let id = With(|out: &mut Writer| out.object(&[("local", &number)]));
        for (phase, at) in ["b", "e"].into_iter().zip(times) {
            self.add(
                text,
                phase,
                name,
                pid,
                &[("ts", &at), ("cat", &"gpuwho"), ("id2", &id)],
            );
        }
    }

    fn pid_of(&mut self, text: &mut String, run: &Run, series: &Series) -> Pid {
        if let Some(process) = series.process {
            return run.processes[process].pid;
        }
        if !series.is_of_gpu {
            return HOST_PID;
        }
        let known = self.gpus.iter().position(|label| *label == series.label);
        let pid = HOST_PID + 1 + known.unwrap_or(self.gpus.len()) as Pid;
        if known.is_none() {
            self.gpus.push(series.label.clone());
            let name = match &series.gpu {
                Some(address) => format!("{} ({address})", series.label),
                None => series.label.clone(),
            };
            self.name_process(text, pid, &name);
        }
        pid
    }
}

/// Such as `gpu-clock memory` or `disk nvme0n1 read`.
fn counter_name(run: &Run, series: &Series) -> String {
    let label = if series.is_of_gpu { "" } else { &series.label };
    let mut name = run.panels[series.panel].key.clone();
    for word in [label, &series.variant] {
        if !word.is_empty() {
            name.extend([" ", word]);
        }
    }
    name
}

/// A stretch in microseconds, cut to the run. One without an end lasts until the run ends.
fn within_run(run: &Run, start: Ticks, end: Option<Ticks>) -> [i64; 2] {
    let span = run.span();
    [start, end.unwrap_or(span.end)].map(|at| microseconds(run, at.clamp(span.start, span.end)))
}

/// The two are rounded apart, so that equal ticks are equally far from each other all through.
fn microseconds(run: &Run, at: Ticks) -> i64 {
    let whole = |seconds: f64| (seconds * 1e6).round() as i64;
    whole(run.origin.unix_seconds).saturating_add(whole(seconds(at)))
}
