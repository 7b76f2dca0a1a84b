//! The verdicts that need a card's past, a server's counters or a rival. `tests/jobs` has the rest,
//! on real programs.

use super::*;
use crate::collect::progress::waits::{Limit, Wait, WaitKind};
use crate::collect::progress::{ProcessLook, ThreadLook};
use crate::kernel::python::{Position, PythonStack};
use crate::kernel::scheduling::Schedstat;
use crate::snapshot::gpu::GpuIndex;
use crate::snapshot::progress::{Frame, JobGpu};
use crate::units::ProcessId;

const PID: Pid = 50;

fn job() -> Job {
    let id = ProcessId { pid: PID, born: 1 };
    Job {
        is_asked_for: false,
        members: vec![Member {
            id,
            parent: 1,
            role: Role::Rank,
            info: Default::default(),
        }],
    }
}

/// One Python process that stays on one line for `seconds`, on a GPU that only waits.
fn samples(seconds: u64, kind: WaitKind, change: impl Fn(u64, &mut JobSample)) -> Vec<JobSample> {
    let frame = Frame {
        file: "train.py".into(),
        function: "step".into(),
        line: Some(3),
    };
    let sample = |second: u64| {
        let used = if kind == WaitKind::Running { second } else { 0 };
        let main = ThreadLook {
            id: PID,
            name: String::new(),
            schedule: Some(Schedstat {
                running_ns: used * 1_000_000_000,
                queued_ns: 0,
                slices: 1 + used,
            }),
            slices: Some(1 + used),
            wait: Wait {
                kind,
                ..Wait::default()
            },
            stack: Some(PythonStack {
                frames: [frame.clone()].into(),
                position: Position::default(),
            }),
            has_stepped: false,
        };
        let process = ProcessLook {
            cpu_seconds: used as f64,
            faults: 0,
            io_bytes: Some(0),
            main,
            other_threads: Some(Vec::new()),
            no_stack: None,
        };
        let gpu = GpuLook {
            gpu: JobGpu {
                index: GpuIndex(0),
                address: "0000:01:00.0".into(),
            },
            pids: vec![PID],
            load: Some(100.0),
            memory_load: Some(0.0),
            watts: Some(120.0),
            cap_watts: Some(700.0),
            usual_watts: None,
            throttle: None,
            rival: None,
        };
        let mut sample = JobSample {
            seconds: second as f64,
            look: JobLook {
                processes: [(PID, process)].into(),
                cpus: None,
            },
            gpus: vec![gpu],
            server: None,
        };
        change(second, &mut sample);
        sample
    };
    (0..=seconds).map(sample).collect()
}

fn verdict(seconds: u64, kind: WaitKind, change: impl Fn(u64, &mut JobSample)) -> Verdict {
    judge(&job(), &samples(seconds, kind, change)).verdict
}

#[test]
fn one_spinning_process_is_stuck_only_once_its_power_has_fallen() {
    let usually = |watts| move |_, sample: &mut JobSample| sample.gpus[0].usual_watts = Some(watts);
    assert_eq!(verdict(10, WaitKind::Running, |_, _| {}), Verdict::Unknown);
    assert_eq!(
        verdict(10, WaitKind::Running, usually(140.0)),
        Verdict::Unknown
    );
    assert_eq!(
        verdict(10, WaitKind::Running, usually(600.0)),
        Verdict::Stuck
    );
    let stepping_once = |second, sample: &mut JobSample| {
        usually(600.0)(second, sample);
        sample
            .look
            .processes
            .get_mut(&PID)
            .unwrap()
            .main
            .has_stepped = second == 4;
    };
    assert_eq!(
        verdict(10, WaitKind::Running, stepping_once),
        Verdict::Unknown
    );
}

#[test]
fn a_thread_may_sleep_through_one_long_kernel() {
    let blocked = WaitKind::Lock(Limit::Untimed);
    assert_eq!(verdict(10, blocked, |_, _| {}), Verdict::Stuck);
    assert_eq!(
        verdict(10, blocked, |second, sample| sample.gpus[0].watts =
            Some(600.0 + second as f64)),
        Verdict::Working
    );
    assert_eq!(
        verdict(10, blocked, |_, sample| sample.gpus[0].watts = Some(600.0)),
        Verdict::Unknown
    );
}

#[test]
fn a_server_is_stuck_only_while_requests_run_and_its_tokens_stand_still() {
    let serving = |seconds, running, tokens_a_second: u64| {
        verdict(seconds, WaitKind::Running, |second, sample| {
            sample.server = Some(ServerLook {
                running: Some(running),
                tokens: Some(900 + second * tokens_a_second),
            });
        })
    };
    assert_eq!(serving(35, 2, 0), Verdict::Stuck);
    assert_eq!(serving(5, 2, 0), Verdict::Unknown);
    assert_eq!(serving(35, 2, 7), Verdict::Working);
    assert_eq!(serving(35, 0, 0), Verdict::Idle);
}

#[test]
fn a_throttled_or_shared_card_is_a_cause() {
    let cause = |change: fn(&mut GpuLook)| {
        let samples = samples(5, WaitKind::Running, |second, sample| {
            sample.look.processes.get_mut(&PID).unwrap().faults = second * 1000;
            change(&mut sample.gpus[0]);
        });
        judge(&job(), &samples).cause
    };
    assert_eq!(cause(|_| {}), None);
    assert_eq!(
        cause(|gpu| gpu.throttle = Some("thermal")),
        Some(Cause::Throttled)
    );
    assert_eq!(
        cause(|gpu| gpu.rival = Some("other (PID 9)".into())),
        Some(Cause::SharedGpu)
    );
}

#[test]
fn a_process_that_does_not_answer_is_not_stuck() {
    let silent = |second, sample: &mut JobSample| sample.look.processes.retain(|_, _| second < 3);
    assert_eq!(verdict(10, WaitKind::PipeEnd, silent), Verdict::Unknown);
}

#[test]
fn a_script_goes_on_though_its_latest_program_has_ended() {
    let mut script = job();
    let mut program = script.members[0].clone();
    script.members[0].role = Role::Launcher;
    (program.id.pid, program.parent) = (PID + 1, PID);
    script.members.push(program);
    let verdict = |wakings_a_second: u64| {
        let samples = samples(5, WaitKind::Timer, |second, sample| {
            let main = &mut sample.look.processes.get_mut(&PID).unwrap().main;
            main.slices = Some(1 + second * wakings_a_second);
        });
        judge(&script, &samples).verdict
    };
    assert_eq!(verdict(5), Verdict::Working);
    assert_eq!(verdict(0), Verdict::Unknown);
}
