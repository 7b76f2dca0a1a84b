//! The flags that choose what is read and how it is drawn, which many commands share.

use crate::cli::Command::{self, *};
use crate::cli::flags::{Flag, add, flag, set};
use crate::cli::typed::{Parsed, Typed};
use crate::cli::{Color, Settings};
use crate::model::selection::OwnerFilter;
use crate::snapshot::gpu::NvidiaChoice;
use crate::snapshot::groups::Grouping;
use crate::snapshot::owner::OwnerKind;
use crate::view::columns;

/// The commands that read the machine.
const READING: &[Command] = &[
    Snapshot, Ps, Gpus, Why, Doctor, Check, Capture, Record, Serve,
];
/// The commands that draw for people.
const DRAWING: &[Command] = &[Snapshot, Why, Hosts, Doctor, Report];

const NVIDIA_CHOICES: [(&str, NvidiaChoice); 3] = [
    ("auto", NvidiaChoice::Auto),
    ("driver", NvidiaChoice::Driver),
    ("smi", NvidiaChoice::Smi),
];
const COLOR_CHOICES: [(&str, Color); 3] = [
    ("auto", Color::Auto),
    ("always", Color::Always),
    ("never", Color::Never),
];

fn choose_owners(settings: &mut Settings, kind: OwnerKind, value: &Typed) -> Parsed<()> {
    let filters = value.list(|name| {
        Ok(OwnerFilter {
            kind,
            typed: name.text(),
        })
    })?;
    add(&mut settings.selection.owners, filters)
}

pub static FLAGS: &[Flag] = &[
    flag(
        "--gpu GPU",
        &[Snapshot, Ps, Gpus, Why, Doctor, Check, Serve],
        "Only this GPU: its index, address or UUID; repeatable",
        |settings, value| {
            let gpus = value.list(|gpu| Ok(gpu.text()))?;
            add(&mut settings.selection.gpus, gpus)
        },
    ),
    flag(
        "--pid PID",
        &[Snapshot, Ps],
        "Only this process; repeatable",
        |settings, value| add(&mut settings.selection.pids, value.pids()?),
    ),
    flag(
        "--pid PID",
        &[Why],
        "This process's job, with or without a GPU; repeatable",
        |settings, value| add(&mut settings.selection.pids, value.pids()?),
    ),
    flag(
        "--user NAME",
        &[Snapshot, Ps, Why],
        "Only this user's processes, by name or uid; repeatable",
        |settings, value| choose_owners(settings, OwnerKind::User, &value),
    ),
    flag(
        "--user NAME",
        &[Report],
        "Only this user's processes; repeatable",
        |settings, value| choose_owners(settings, OwnerKind::User, &value),
    ),
    flag(
        "--job ID",
        &[Snapshot, Ps, Why, Report],
        "Only this job's processes; repeatable",
        |settings, value| choose_owners(settings, OwnerKind::Job, &value),
    ),
    flag(
        "--container NAME",
        &[Snapshot, Ps, Why],
        "Only this container or pod, by name or id; repeatable",
        |settings, value| choose_owners(settings, OwnerKind::Container, &value),
    ),
    flag(
        "--sort COLUMN",
        &[Snapshot, Ps],
        "Order the processes by a column of ps, such as rss or user",
        |settings, value| set(&mut settings.sort, value.column(&columns::of_processes())?),
    ),
    flag(
        "--by container|pod|job|user|unit|name",
        &[Snapshot],
        "Sum the table by owner or by program",
        |settings, value| {
            let choices = Grouping::ALL.map(|grouping| (grouping.name(), grouping));
            set(&mut settings.by, value.choice(&choices)?)
        },
    ),
    flag(
        "--all",
        &[Snapshot],
        "Also list daemons, workers and rows of no memory",
        |settings, _| set(&mut settings.all, true),
    ),
    flag(
        "--command-lines",
        &[Snapshot, Ps],
        "Show whole command lines, which can hold keys",
        |settings, _| set(&mut settings.command_lines, true),
    ),
    flag(
        "--demo",
        &[Snapshot],
        "Show a made-up machine, and read nothing",
        |settings, _| set(&mut settings.is_demo, true),
    ),
    flag(
        "--ascii",
        DRAWING,
        "Draw with ASCII only, as when the locale is not UTF-8",
        |settings, _| set(&mut settings.ascii, true),
    ),
    flag(
        "--color auto|always|never",
        DRAWING,
        "When to use colour; auto heeds NO_COLOR and TERM=dumb",
        |settings, value| set(&mut settings.color, value.choice(&COLOR_CHOICES)?),
    ),
    flag(
        "--width N",
        DRAWING,
        "Columns to fill; default COLUMNS, the terminal's, or 80",
        |settings, value| set(&mut settings.width, value.number(20..=1000)?),
    ),
    flag(
        "--root DIR",
        READING,
        "Read DIR/proc, DIR/sys, DIR/dev and DIR/etc",
        |settings, value| set(&mut settings.root, value.path()?),
    ),
    flag(
        "--probe",
        READING,
        "Ask model servers and NVIDIA even if --root is a copy",
        |settings, _| set(&mut settings.probe, true),
    ),
    flag(
        "--no-probe",
        READING,
        "Open no socket or device, and run no program",
        |settings, _| set(&mut settings.probe, false),
    ),
    flag(
        "--nvidia auto|driver|smi",
        READING,
        "Ask NVIDIA's driver, nvidia-smi, or by default both",
        |settings, value| set(&mut settings.nvidia, value.choice(&NVIDIA_CHOICES)?),
    ),
    flag(
        "--timeout SECONDS",
        READING,
        "Answer within this time even if a read hangs; default 3",
        |settings, value| set(&mut settings.timeout, value.seconds(0.1)?),
    ),
    flag("-h, --help", &[], "Print this help", |settings, _| {
        set(&mut settings.help, true)
    }),
    flag("-V, --version", &[], "Print the version", |settings, _| {
        set(&mut settings.version, true)
    }),
];
