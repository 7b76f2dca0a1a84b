//! Everything that the driver is asked about one card that is started.

use super::session::{Refusal, Session, View};
use super::{mig, sensors};
use crate::collect::drivers::nvidia::card;
use crate::kernel::nvidia::loads;
use crate::kernel::nvidia::loads::Loads;
use crate::kernel::nvidia::procfs::Release;
use crate::kernel::nvidia::report::{CardReport, ProcessReport, Quantity, RESET};
use crate::kernel::nvidia::requests::cards::ListedCard;
use crate::kernel::nvidia::requests::{self, MAX_PIDS_IN_A_REQUEST, Status, Workload};
use crate::os::device_calls::{CallError, DriverCalls};
use crate::snapshot::gpu::Presence;
use crate::units::Pid;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

pub fn ask(calls: &mut dyn DriverCalls, question: &Question) -> Reply {
    let mut reply = Reply::default();
    if let Err(refusal) = fill(calls, question, &mut reply) {
        reply = reply_to(refusal);
    }
    reply.card.address = Some(question.card.address.clone());
    for process in &mut reply.processes {
        process.address.clone_from(&reply.card.address);
    }
    reply
}

fn reply_to(refusal: Refusal) -> Reply {
    let mut reply = Reply::default();
    let failed = |cause: &str| Presence::Failed(cause.into());
    match refusal {
        Refusal::Call(CallError::NoNode | CallError::Denied) => {
            reply.card.presence = Presence::Hidden
        }
        Refusal::Call(CallError::InputOutput) => {
            reply.card.presence = failed("the driver answers with an I/O error")
        }
        Refusal::Status(Status::GPU_IS_LOST) => {
            reply.card.presence = failed("the driver has lost it")
        }
        Refusal::Status(Status::GPU_IN_RESET) => {
            reply.card.presence = failed("the driver is resetting it")
        }
        Refusal::Status(Status::RESET_REQUIRED) => reply.card.set(Quantity::RecoveryAction, RESET),
        _ => reply.refusal = Some(super::describe_refusal(refusal)),
    }
    reply
}

fn fill(
    calls: &mut dyn DriverCalls,
    question: &Question,
    reply: &mut Reply,
) -> Result<(), Refusal> {
    let session = &mut Session::open(calls)?;
    session.open_card(&card::node(question.card.minor))?;
    let view = View::open(session, question.card.gpu_id)?;
    // The firmware fills the page while the rest is asked.
    let page = sensors::Page::map(session, view, question.release);
    add_basics(session, view, question.release, &mut reply.card);

    let is_mig = reply.card.get(Quantity::IsMig) == Some(1.0);
    let mut sampled_load = None;
    if is_mig {
        mig::add_instances(session, view, question, reply);
    } else {
        if question.with_processes {
            reply.processes = list_processes(session, view).unwrap_or_default();
        }
        if page.is_err() || !reply.processes.is_empty() {
            let samples =
                session.sized_control(view.subdevice, question.release.branch, loads::request);
            if let Some(loads) = samples
                .ok()
                .and_then(|(block, sizes)| loads::answer(&block, sizes))
            {
                add_loads(&mut reply.processes, &loads, question);
                sampled_load = Some(loads.device_percent.round());
            }
        }
    }
    if let Some(refusal) = session.breakdown {
        return Err(refusal);
    }

    let card = &mut reply.card;
    match page.and_then(|page| {
        page.add_to(card, session, &question.wait_limit)
            .map(|()| page)
    }) {
        Ok(page) => reply.page = (!is_mig).then_some(page),
        Err(cause) => reply.sensor_gap = Some(cause),
    }
    card.set(
        Quantity::BusyPercent,
        card.get(Quantity::BusyPercent).or(sampled_load),
    );
    if is_mig {
        // These count the whole chip, in no way that NVIDIA documents.
        card.set(Quantity::BusyPercent, None);
        card.set(Quantity::MemoryBusyPercent, None);
    }
    if session.needs_reset
        && card
            .get(Quantity::RecoveryAction)
            .is_none_or(|action| action == 0.0)
    {
        card.set(Quantity::RecoveryAction, RESET);
    }
    Ok(())
}

fn add_basics(session: &mut Session<'_>, view: View, release: Release, card: &mut CardReport) {
    let subdevice = view.subdevice;
    if let Some(memory) = view.memory(session, release) {
        card.set(Quantity::MemoryTotal, memory.total.0 as f64);
        card.set(Quantity::MemoryUsed, memory.used.0 as f64);
        card.set(Quantity::MemoryFree, memory.free.0 as f64);
    }
    if let Ok(block) = session.control(subdevice, requests::uuid()) {
        card.uuid = requests::read_uuid(&block);
    }
    if let Ok((block, _)) = session.sized_control(subdevice, release.branch, |sizes| {
        requests::name(sizes.name)
    }) {
        card.name = requests::read_name(&block);
    }
    if let Ok((block, _)) = session.sized_control(subdevice, release.branch, |sizes| {
        requests::mig_mode(sizes.gpu_info)
    }) {
        card.set(
            Quantity::IsMig,
            requests::read_mig_mode(&block).map(f64::from),
        );
    }
    if release.branch >= requests::FIRST_BRANCH_WITH_RECOVERY_ACTION
        && let Ok(block) = session.control(subdevice, requests::recovery_action())
    {
        card.set(Quantity::RecoveryAction, f64::from(block.u32_at(0)));
    }
}

/// What is asked about one card, and what comes back.
#[derive(Clone)]
pub struct Question {
    pub card: ListedCard,
    pub release: Release,
    pub with_processes: bool,
    pub in_pid_namespace: bool,
    pub wait_limit: WaitLimit,
}

/// How long to wait for the firmware to fill the page.
#[derive(Clone)]
pub struct WaitLimit {
    pub until: Instant,
    /// Set when nvidia-smi has given the same readings.
    pub is_called_off: Arc<AtomicBool>,
}

/// What the driver said about one card.
#[derive(Default)]
pub struct Reply {
    pub card: CardReport,
    pub processes: Vec<ProcessReport>,
    /// Why it has no figures, although nothing says that the card is to blame.
    pub refusal: Option<String>,
    /// Why it has no sensors.
    pub sensor_gap: Option<String>,
    /// Its sensors, if they can be read again for as long as the calls' mapping lasts.
    pub page: Option<sensors::Page>,
}

/// Those that `view` may see. A process that only watches the card is not among them.
pub fn list_processes(
    session: &mut Session<'_>,
    view: View,
) -> Result<Vec<ProcessReport>, Refusal> {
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
    for pids in Vec::from_iter(is_compute.keys().copied()).chunks(MAX_PIDS_IN_A_REQUEST) {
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
