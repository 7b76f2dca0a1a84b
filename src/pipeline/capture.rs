//! Reads what `doctor` reads, and packs what the root's journal noted meanwhile.

use super::plan::{Diagnosis, Plan, time_for_a_check};
use super::{Collected, Pipeline};
use crate::collect::capture::{self, note};
use crate::collect::kernel_log::KernelLog;
use crate::model::incidents::{Log, Relevance, floods};
use std::collections::BTreeMap;
use std::time::Instant;

/// Stands for a log without a fault, which must not look like an empty one.
const NO_FAULTS: &[u8] = b"6,0,0,-;(lines that tell of no fault are left out)\n";

impl Plan {
    pub fn for_capture() -> Plan {
        Plan {
            with_servers: false,
            ..Plan::for_diagnosis(Diagnosis::default(), None)
        }
    }
}

impl Pipeline {
    /// The pipeline must keep a journal.
    pub fn capture(&mut self) -> Vec<u8> {
        let mut reading = self.collect(&Plan::for_capture());
        self.check_bus(&mut reading, None);
        let access = self.read_access(&mut reading);
        let log = self.read_fault_lines(&mut reading);

        let mut sample = reading.sample;
        // In a copy, a process that was only passing through state D would seem to stay there.
        for (pid, process) in &mut sample.processes {
            if let Some(stat) = &mut process.stat
                && stat.state == 'D'
                && !access.blocked.contains(pid)
            {
                stat.state = 'R';
            }
        }
        let forbidden = access.nodes.into_iter().filter(|node| node.is_forbidden);
        let refusals = note::Refusals {
            forbidden_nodes: forbidden.map(|node| node.path).collect(),
            log_failure: log.as_ref().err().cloned(),
        };
        let root = self.lanes.root();
        let note = note::write(&sample, &refusals, &root.display(""), &|out| {
            self.collector.write_source_notes(out)
        });
        capture::archive(root, &sample, note, log.ok())
    }

    /// The kernel's lines about GPU faults, or why there are none.
    fn read_fault_lines(&self, reading: &mut Collected) -> Result<Vec<u8>, String> {
        let folders = Vec::from_iter(reading.snapshot.gpus.iter().map(|gpu| gpu.folder.clone()));
        let deadline = Instant::now() + time_for_a_check(self.config.timeout);
        let lines = self.read_more(&mut reading.snapshot, move |reader| {
            // Serial numbers stay out of a capture. They are read so that they can be masked
            // elsewhere.
            for folder in &folders {
                let _ = reader.bytes(folder, "serial_number");
            }
            let mut log = Log::default();
            let mut relevant = Vec::new();
            KernelLog::open(reader)?.read_new(deadline, &mut |line| match log.feed(line) {
                Relevance::None => {}
                relevance => relevant.push((relevance, line.to_vec())),
            })?;
            let mut lines = without_stray_lines(&relevant);
            if lines.is_empty() && log.lines > 0 {
                lines.extend_from_slice(NO_FAULTS);
            }
            Ok(lines)
        });
        lines.unwrap_or(Err("no answer in time".into()))
    }
}

/// Joins the lines. One that matters only in a flood is kept if there are enough like it.
fn without_stray_lines(relevant: &[(Relevance, Vec<u8>)]) -> Vec<u8> {
    let mut counts: BTreeMap<u64, usize> = BTreeMap::new();
    for (relevance, _) in relevant {
        if let Relevance::InFlood(wording) = relevance {
            *counts.entry(*wording).or_default() += 1;
        }
    }
    let mut lines = Vec::new();
    for (relevance, line) in relevant {
        // The line that completes a flood is telling, and so is not among those counted.
        let is_stray = matches!(relevance, Relevance::InFlood(wording)
            if counts.get(wording) < Some(&(floods::MIN_LINES - 1)));
        if !is_stray {
            lines.extend_from_slice(line);
            lines.push(b'\n');
        }
    }
    lines
}
