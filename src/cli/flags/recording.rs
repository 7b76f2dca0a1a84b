//! The flags of the commands that write, read or serve a file.

use crate::cli::Command::*;
use crate::cli::Format;
use crate::cli::flags::{Flag, add, flag, set};
use crate::snapshot::groups::Grouping;
use crate::snapshot::owner::OwnerKind;
use crate::units::Bytes;

pub static FLAGS: &[Flag] = &[
    flag(
        "-o, --output FILE",
        &[Capture],
        "Write to this new file, not to standard output",
        |settings, value| set(&mut settings.output, value.path()?),
    ),
    flag(
        "-o, --output FILE|DIR",
        &[Record],
        "A new file, or a folder for a series; default: a new name",
        |settings, value| set(&mut settings.output, value.path()?),
    ),
    flag(
        "-o, --output FILE",
        &[Report],
        "Where the page or export goes; NAME.csv implies --csv",
        |settings, value| set(&mut settings.output, value.path()?),
    ),
    flag(
        "--force",
        &[Capture, Record, Report],
        "Replace that file if it exists",
        |settings, _| set(&mut settings.force, true),
    ),
    flag(
        "--hz N",
        &[Record],
        "Samples a second, from 0.1 to 100; default 10",
        |settings, value| set(&mut settings.hz, value.hertz(0.1..=100.0)?),
    ),
    flag(
        "--duration SECONDS",
        &[Record],
        "Stop recording after this long; a command runs on",
        |settings, value| set(&mut settings.duration, value.seconds(0.01)?),
    ),
    flag(
        "--max-size SIZE",
        &[Record],
        "Keep the folder under this by dropping its oldest files",
        |settings, value| set(&mut settings.max_size, value.size(Bytes::kib(16))?),
    ),
    flag(
        "--on-event COMMAND",
        &[Record],
        "Run this in a shell for each warning, with JSON as input",
        |settings, value| set(&mut settings.on_event, value.shell_command()?),
    ),
    flag(
        "--kill-stuck DURATION",
        &[Record],
        "End the command once it is stuck for that long; exit 124",
        |settings, value| set(&mut settings.kill_stuck, value.seconds(1.0)?),
    ),
    flag(
        "--pid PID",
        &[Record, Report],
        "This process and its descendants; repeatable",
        |settings, value| add(&mut settings.selection.pids, value.pids()?),
    ),
    flag(
        "--begin",
        &[Mark],
        "Begin a region of that name",
        |settings, _| set(&mut settings.begins, true),
    ),
    flag(
        "--end",
        &[Mark],
        "End the latest region of that name",
        |settings, _| set(&mut settings.ends, true),
    ),
    flag(
        "--file FILE",
        &[Mark],
        "The recording or its folder; default $GPUWHO_RECORDING",
        |settings, value| set(&mut settings.output, value.path()?),
    ),
    flag(
        "--since TIME",
        &[Report],
        "From then on: 03:00, a date, 2h (ago) or +90s (into it)",
        |settings, value| set(&mut settings.since, value.moment_in_run()?),
    ),
    flag(
        "--until TIME",
        &[Report],
        "Up to then",
        |settings, value| set(&mut settings.until, value.moment_in_run()?),
    ),
    flag(
        "--by user|job|pod|container|unit",
        &[Report],
        "Who held the GPUs for how long, worst waste first",
        |settings, value| {
            let choices = OwnerKind::ALL.map(|kind| (kind.name(), Grouping::Owner(kind)));
            set(&mut settings.by, value.choice(&choices)?)
        },
    ),
    flag(
        "--gpu GPU",
        &[Report],
        "Only this GPU: its index or address; repeatable",
        |settings, value| {
            let gpus = value.list(|gpu| Ok(gpu.text()))?;
            add(&mut settings.selection.gpus, gpus)
        },
    ),
    flag(
        "--machine NAME",
        &[Report, Serve],
        "Only the recordings of this machine",
        |settings, value| set(&mut settings.machine, value.text()),
    ),
    flag(
        "--all",
        &[Report],
        "Every figure, process, mark and event",
        |settings, _| set(&mut settings.all, true),
    ),
    flag(
        "--csv",
        &[Report],
        "Print every value as CSV; with --by, its rows",
        |settings, _| settings.choose_format(Format::Csv),
    ),
    flag(
        "--perfetto",
        &[Report],
        "Print a trace for Perfetto",
        |settings, _| settings.choose_format(Format::Perfetto),
    ),
    flag(
        "--host ADDRESS",
        &[Serve],
        "Listen there; default 127.0.0.1",
        |settings, value| set(&mut settings.host, value.address()?),
    ),
    flag(
        "--public",
        &[Serve],
        "Show the recording to anyone who can connect",
        |settings, _| set(&mut settings.is_public, true),
    ),
    flag(
        "--port N",
        &[Serve],
        "Default 9846; 0 takes a free one",
        |settings, value| set(&mut settings.port, value.number(0..=u16::MAX)?),
    ),
];
