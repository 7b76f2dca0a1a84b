//! The made-up machine of `--demo`: eight cards, three users, one card free and one failed.

use super::health;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{self, Code, Finding, Severity};
use crate::snapshot::gpu::{Gpu, GpuIndex, Pool, Source, Waste};
use crate::snapshot::host::{Host, HostMemory};
use crate::snapshot::owner::{Cgroup, Job, Owner, SLURM};
use crate::snapshot::process::{Identity, Part, Process, ProcessInfo};
use crate::snapshot::progress::Verdict;
use crate::snapshot::sensors::{Power, Sensors, Temperature};
use crate::time::Timestamp;
use crate::units::{Bytes, Pid};

const CARDS: usize = 8;
const CARD_MEMORY: Bytes = Bytes::gib(80);
const IDLE_WATTS: f64 = 70.0;
const CAP_WATTS: f64 = 700.0;
const FIRST_PID: Pid = 5001;

/// A program that has one process on each of its cards. They take the cards in turn.
struct Program {
    user: &'static str,
    job: &'static str,
    script: &'static str,
    arguments: &'static str,
    model: Option<&'static str>,
    cards: usize,
    memory: Bytes,
    /// It swings between these two, in percent.
    loads: [f64; 2],
    hours: f64,
}

const PROGRAMS: [Program; 3] = [
    Program {
        user: "alice",
        job: "4101",
        script: "train.py",
        arguments: "--lr 3e-4 --batch 64",
        model: None,
        cards: 4,
        memory: Bytes::mib(68_400),
        loads: [86.0, 100.0],
        hours: 5.2,
    },
    Program {
        user: "bob",
        job: "4107",
        script: "serve.py",
        arguments: "--port 8000",
        model: Some("chat-32b"),
        cards: 1,
        memory: Bytes::mib(72_900),
        loads: [15.0, 80.0],
        hours: 49.0,
    },
    Program {
        user: "carol",
        job: "4096",
        script: "notebook.py",
        arguments: "--no-browser",
        model: None,
        cards: 1,
        memory: Bytes::mib(41_200),
        loads: [0.0, 0.0],
        hours: 20.5,
    },
];

/// The machine after the view has run for `seconds`.
pub fn snapshot(time: Timestamp, seconds: f64) -> Snapshot {
    let mut snapshot = Snapshot {
        time,
        host: Host {
            hostname: Some("made-up".into()),
            memory: Some(HostMemory {
                total: Bytes::gib(1008),
                available: Some(Bytes::gib(690)),
            }),
            cpu_percent: Some(swing([22.0, 34.0], seconds)),
            ..Host::default()
        },
        has_rates: true,
        ..Snapshot::default()
    };
    for program in &PROGRAMS {
        for rank in 0..program.cards {
            let index = snapshot.gpus.len();
            let load = swing(program.loads, seconds + index as f64);
            let mut gpu = card(index, program.memory, load);
            let process = program.process(&gpu, rank as u32, seconds);
            gpu.users.push(process.identity.info.owner.clone());
            gpu.progress = process.identity.progress;
            if gpu.is_idle() {
                gpu.waste = Some(Waste::Idle);
                gpu.idle_seconds = Some(3.0 * 3600.0 + seconds);
                let words = format!(
                    "has been idle for 3 h while {} holds {}.",
                    program.user, program.memory
                );
                snapshot.findings.push(Finding::about(
                    &gpu,
                    Severity::Info,
                    Code::IdleHolder,
                    words,
                ));
            }
            snapshot.gpus.push(gpu);
            snapshot.processes.push(process);
        }
    }
    let unused = snapshot.gpus.len()..CARDS;
    snapshot
        .gpus
        .extend(unused.map(|index| card(index, Bytes::ZERO, 0.0)));
    let fault = "has had an uncontained memory error (Xid 95), and needs a reset.";
    snapshot.findings.extend([
        Finding::new(
            Severity::Warning,
            Code::Demo,
            "This machine is made up: nothing here was read (--demo).",
        ),
        Finding::about(
            &snapshot.gpus[CARDS - 1],
            Severity::Critical,
            Code::Xid,
            fault,
        ),
    ]);
    health::assess(&mut snapshot);
    finding::sort(&mut snapshot.findings);
    snapshot
}

/// Goes up and down between the two, every 24 seconds.
fn swing([low, high]: [f64; 2], seconds: f64) -> f64 {
    let share = (seconds / 12.0 % 2.0 - 1.0).abs();
    (low + (high - low) * share).round()
}

fn card(index: usize, used: Bytes, load: f64) -> Gpu {
    let memory = Pool {
        total: Some(CARD_MEMORY),
        used: Some(used),
        free: Some(CARD_MEMORY - used),
        reported: Some(used),
    };
    let thermometer = Temperature {
        channel: 1,
        label: "gpu".into(),
        celsius: (32.0 + load * 0.4).round(),
        critical: Some(92.0),
        emergency: None,
    };
    Gpu {
        address: format!("0000:{:02x}:00.0", 0x10 * (index + 1)),
        index: GpuIndex(index),
        name: "Made-up GPU 80GB".into(),
        source: Source::Driver,
        vram: memory,
        memory,
        compute_used: used,
        unattributed: Some(Bytes::ZERO),
        sensors: Sensors {
            busy_percent: Some(load as u8),
            temperatures: vec![thermometer],
            power: Power {
                average_watts: Some(IDLE_WATTS + load * 5.9),
                cap_watts: Some(CAP_WATTS),
                ..Power::default()
            },
            ..Sensors::default()
        },
        ..Gpu::default()
    }
}

impl Program {
    fn process(&self, gpu: &Gpu, rank: u32, seconds: f64) -> Process {
        let job = Job {
            scheduler: SLURM,
            id: self.job.into(),
        };
        let info = ProcessInfo {
            name: "python3".into(),
            script: Some(self.script.into()),
            rank: (self.cards > 1).then_some(rank),
            owner: Owner {
                uid: None,
                user: Some(self.user.into()),
                cgroup: Cgroup {
                    job: Some(job),
                    ..Cgroup::default()
                },
            },
            rss: Some(Bytes(self.memory.0 / 9)),
            ..ProcessInfo::default()
        };
        let part = Part {
            gpu: Some(gpu.index),
            source: gpu.source,
            is_compute: true,
            is_in_use: true,
            in_vram: self.memory,
            in_vram_known: true,
            compute_in_vram: self.memory,
            sampled_percent: gpu.load_percent(),
            ..Part::default()
        };
        Process {
            identity: Identity {
                pid: FIRST_PID + gpu.index.0 as Pid,
                info,
                age_seconds: Some(self.hours * 3600.0 + seconds),
                cpu_percent: gpu.load_percent(),
                progress: Some(if gpu.is_idle() {
                    Verdict::Idle
                } else {
                    Verdict::Working
                }),
                command_line: Some(format!("python3 {} {}", self.script, self.arguments)),
                ..Identity::default()
            },
            parts: vec![part],
            models: Vec::from_iter(self.model.map(String::from)),
        }
    }
}
