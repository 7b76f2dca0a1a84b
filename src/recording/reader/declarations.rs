//! The `series`, `process` and `exit` lines of a recording.

use super::RecordingReader;
use super::own_processes::Hints;
use crate::recording::Ticks;
use crate::recording::run::{Origin, Run};
use crate::recording::tenancy::Tenancy;
use crate::snapshot::panel::{Metric, Panel, Timing, Unit};
use crate::units::{Pid, ProcessId};
use crate::wire::json_object::Object;
use crate::wire::json_reader::Value;

/// Series are numbered in order, so a number further ahead than this is damage.
const MOST_NUMBERS_SKIPPED: usize = 4096;

impl RecordingReader {
    pub(super) fn read_process(&mut self, run: &mut Run, line: &Object<'_>) -> Option<()> {
        let segment = self.segment.as_ref()?;
        let at = segment.time(line.get("t"))?;
        let start = segment.time(line.get("start"))?;
        let name = line.get("name").name()?;
        let index = run.find_or_add_process(process_id(line)?, at);
        let process = &mut run.processes[index];
        process.rename(at, name);
        process.start = process.start.min(start);
        if process.parent.is_none() {
            process.parent = line.get("parent").unsigned().map(|pid| pid as Pid);
        }
        process.origin = if line.get("root").is_true() {
            Origin::Root
        } else {
            Origin::Discovered
        };
        process.user = line.get("user").name();
        process.owner = line.get("owner").name();
        process.knows_io |= line.get("io").is_true();
        process.is_tracked = true;
        process.rank = rank(line).or(process.rank);
        self.presence.declare_process(run, index);
        let hints = Hints {
            is_recorded: line.get("recorded").boolean(),
            start: line.get("start").number().map(|start| start as Ticks),
        };
        self.own_processes.choose(run, index, hints);
        run.account_again_for(index, at);
        Some(())
    }

    pub(super) fn read_exit(&mut self, run: &mut Run, line: &Object<'_>) -> Option<()> {
        let at = self.segment.as_ref()?.time(line.get("t"))?;
        let index = run.find_or_add_process(process_id(line)?, at);
        self.own_processes.note_exit(run.processes[index].pid);
        self.presence.exit(run, &mut self.folder, index, at);
        Some(())
    }

    pub(super) fn read_series(&mut self, run: &mut Run, line: &Object<'_>) -> Option<()> {
        let number = usize::try_from(line.get("id").unsigned()?).ok()?;
        if number > self.segment.as_ref()?.series.len() + MOST_NUMBERS_SKIPPED {
            return None;
        }
        let panel = panel_of_metric(run, line.get("metric"))?;
        let index = self.find_or_add_series(run, panel, line);
        let ceiling = line.get("ceiling").number();
        run.series[index].ceiling = ceiling.filter(|&ceiling| ceiling > 0.0);

        if panel == Metric::HolderMemory as usize {
            describe_holder(run, index, line);
        }

        let segment = self.segment.as_mut()?;
        run.assign_role(index, segment.knows_holders);
        if let Some(zero_since) = segment.time(line.get("zero_since")) {
            // The file in which the series began may be gone.
            run.push(index, zero_since.max(run.earliest()), 0.0);
        }
        if segment.series.len() <= number {
            segment.series.resize(number + 1, None);
        }
        segment.series[number] = Some(run.handle(index));
        self.presence.declare_series(run.handle(index));
        Some(())
    }

    fn find_or_add_series(&mut self, run: &mut Run, panel: usize, line: &Object<'_>) -> usize {
        let now = run.latest();
        let mut label = line.get("label").name().unwrap_or_default();
        let process = process_id(line).map(|id| run.find_or_add_process(id, now));
        if let Some(index) = process {
            // A process that only the GPU probe saw has no line of its own. The label names it.
            let name = std::mem::take(&mut label);
            if !run.processes[index].is_tracked && !run.processes[index].has_exited {
                if !name.is_empty() {
                    run.processes[index].rename(now, name);
                }
                self.presence.declare_process(run, index);
                self.own_processes.choose(run, index, Hints::default());
            }
        }
        let gpu = line.get("gpu").name();
        if let Some(address) = &gpu {
            // The label of a holder's series names the process, and the GPU may have no other
            // series.
            if label.is_empty() {
                label.clone_from(address);
            }
            label = run.gpu_label(address, label);
        }
        let variant = line.get("variant").name().unwrap_or_default();
        let index = run.find_or_add_series(panel, process, label, variant);
        if gpu.is_some() {
            run.series[index].gpu = gpu;
        }
        index
    }
}

/// Of a process that was only seen on a GPU, nothing else says whose it is.
fn describe_holder(run: &mut Run, series: usize, line: &Object<'_>) {
    run.series[series].tenancy = Some(Box::new(Tenancy::read(line)));
    if let Some(process) = run.series[series]
        .process
        .map(|process| &mut run.processes[process])
    {
        process.rank = rank(line).or(process.rank);
        if !process.is_tracked {
            process.user = line.get("user").name();
            process.owner = line.get("owner").name();
        }
    }
}

fn rank(line: &Object<'_>) -> Option<u32> {
    line.get("rank").unsigned()?.try_into().ok()
}

fn process_id(line: &Object<'_>) -> Option<ProcessId> {
    Some(ProcessId {
        pid: line.get("pid").unsigned()?.try_into().ok()?,
        born: line.get("born").unsigned()?,
    })
}

/// A metric that this release does not know gets a panel of its own.
fn panel_of_metric(run: &mut Run, key: Value<'_>) -> Option<usize> {
    let spelled = key.raw_string()?;
    if let Some(known) = run
        .panels
        .iter()
        .position(|panel| panel.key.as_bytes() == spelled)
    {
        return Some(known);
    }
    let key = key.name()?;
    run.find_or_add_panel(Panel {
        title: key.clone(),
        key,
        unit: Unit::Number,
        timing: Timing::Level,
    })
}
