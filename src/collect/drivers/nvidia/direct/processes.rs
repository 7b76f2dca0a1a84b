//! The processes that work on a card, with their memory and load.

use super::question::Question;
use super::session::{Refusal, Session};
use super::view::View;
use crate::kernel::nvidia::loads::Loads;
use crate::kernel::nvidia::report::ProcessReport;
use crate::kernel::nvidia::requests::{self, MOST_PIDS_IN_A_REQUEST, Workload};
use crate::units::Pid;
use std::collections::BTreeMap;

/// Those that `view` may see. A process that only watches the card is not among them.
pub fn list(session: &mut Session<'_>, view: View) -> Result<Vec<ProcessReport>, Refusal> {
    let mut is_compute: BTreeMap<Pid, bool> = BTreeMap::new();
    for class in session.classes(view.device)? {
        let Some(workload) = requests::workload_of(class) else {
            continue;
        };
        for pid in requests::read_pids(&session.control(view.subdevice, requests::pids(class))?) {
            *is_compute.entry(pid).or_default() |= workload == Workload::Compute;
        }
    }
    let mut processes = Vec::new();
    for pids in Vec::from_iter(is_compute.keys().copied()).chunks(MOST_PIDS_IN_A_REQUEST) {
        let answer = session
            .control(view.subdevice, requests::pid_memory(pids))
            .ok();
        for (position, &pid) in pids.iter().enumerate() {
            let held = answer
                .as_ref()
                .and_then(|block| requests::read_pid_memory(block, position));
            processes.push(ProcessReport {
                pid,
                is_compute: is_compute[&pid],
                memory: held.as_ref().map(|held| held.memory),
                mig_instance: held.and_then(|held| held.mig_instance),
                ..ProcessReport::default()
            });
        }
    }
    Ok(processes)
}

pub fn add_loads(processes: &mut [ProcessReport], loads: &Loads, question: &Question) {
    // Some releases list our namespace's PIDs but sample the host's. A busy job would then seem
    // idle.
    let release = question.release;
    let may_differ = question.in_pid_namespace
        && release.lists_callers_pids()
        && !release.samples_callers_pids();
    let is_listed = |pid: &Pid| processes.iter().any(|process| process.pid == *pid);
    if may_differ && !loads.by_pid.keys().all(is_listed) {
        return;
    }
    for process in processes {
        process.busy_percent = Some(loads.by_pid.get(&process.pid).copied().unwrap_or(0.0));
    }
}
