//! The flags of the commands that answer about the machine as it is now.

use crate::cli::Command::*;
use crate::cli::Format;
use crate::cli::flags::{Flag, add, flag, set};
use crate::cli::settings::DEFAULT_REFRESH;
use crate::cli::typed::columns_named;
use crate::view::columns;
use crate::view::prometheus::MetricDetail;
use std::time::Duration;

/// The benchmark's own build runs 10,000 refreshes back to back.
const FASTEST_REFRESH: f64 = if cfg!(feature = "unpaced") { 0.0 } else { 0.2 };

pub static FLAGS: &[Flag] = &[
    flag(
        "-r, --refresh [SECONDS]",
        &[Snapshot, Hosts],
        "Live view, every 2 seconds or as given; at least 0.2",
        |settings, value| {
            let interval = value.seconds_or(DEFAULT_REFRESH, FASTEST_REFRESH)?;
            set(&mut settings.refresh, interval)
        },
    ),
    flag(
        "-n, --count N",
        &[Snapshot, Hosts],
        "Stop after N refreshes",
        |settings, value| set(&mut settings.count, value.number(1..=u64::from(u32::MAX))?),
    ),
    flag(
        "--holders",
        &[Ps],
        "Everyone who keeps a GPU open; into a pipe, only their PIDs",
        |settings, _| set(&mut settings.holders, true),
    ),
    flag(
        "--in-use",
        &[Ps],
        "As --holders, without those who have merely opened it",
        |settings, _| {
            settings.holders = true;
            set(&mut settings.in_use, true)
        },
    ),
    flag(
        "--all",
        &[Ps],
        "Also daemons, workers and, with --in-use, the desktop",
        |settings, _| set(&mut settings.all, true),
    ),
    flag(
        "--idle",
        &[Gpus],
        "Only healthy GPUs that nobody uses, holds or was given",
        |settings, _| set(&mut settings.idle, true),
    ),
    flag(
        "--idle",
        &[Hosts],
        "List the free cards, the freest machine first",
        |settings, _| set(&mut settings.idle, true),
    ),
    flag(
        "--timeout SECONDS",
        &[Hosts],
        "Give up on a machine after this long; default 10",
        |settings, value| set(&mut settings.timeout, value.seconds(0.1)?),
    ),
    flag(
        "--min-free SIZE",
        &[Gpus],
        "Only GPUs with this much room (20G, 50%), untaken ones first",
        |settings, value| set(&mut settings.thresholds.min_free, value.amount()?),
    ),
    flag(
        "-n, --count N",
        &[Gpus],
        "Exactly N such GPUs, or none; a command gets 1 by default",
        |settings, value| set(&mut settings.wanted_gpus, value.number(1..=4096)?),
    ),
    flag(
        "--wait [SECONDS]",
        &[Gpus],
        "Wait until there are enough, for ever or at most this long",
        |settings, value| set(&mut settings.wait, value.seconds_or(Duration::MAX, 0.0)?),
    ),
    flag(
        "-o, --columns COLUMNS",
        &[Ps],
        "Which columns, with commas",
        |settings, value| {
            let chosen = columns_named(&columns::of_processes(), &value.text())?;
            add(&mut settings.columns, chosen)
        },
    ),
    flag(
        "-o, --columns COLUMNS",
        &[Gpus],
        "Which columns, with commas",
        |settings, value| {
            let chosen = columns_named(&columns::of_gpus(), &value.text())?;
            add(&mut settings.columns, chosen)
        },
    ),
    flag(
        "--no-header",
        &[Ps, Gpus],
        "Leave out the first line",
        |settings, _| set(&mut settings.no_header, true),
    ),
    flag(
        "--bytes",
        &[Ps, Gpus],
        "Print sizes as plain bytes",
        |settings, _| set(&mut settings.bytes, true),
    ),
    flag(
        "--sample SECONDS",
        &[Snapshot, Ps, Gpus],
        "Read twice, this far apart, to get GPU% and CPU%",
        |settings, value| set(&mut settings.sample, value.seconds(0.01)?),
    ),
    flag(
        "--sample SECONDS",
        &[Why],
        "Watch for this long; default 5, and 0 only shows the stacks",
        |settings, value| set(&mut settings.sample, value.seconds(0.0)?),
    ),
    flag(
        "--all",
        &[Why],
        "Show every frame of every thread, also of workers",
        |settings, _| set(&mut settings.all, true),
    ),
    flag(
        "--json",
        &[Snapshot, Hosts],
        "Print JSON; with -r, one line a refresh",
        |settings, _| settings.choose_format(Format::Json),
    ),
    flag(
        "--json",
        &[Ps, Gpus, Why, Doctor, Report],
        "Print JSON",
        |settings, _| settings.choose_format(Format::Json),
    ),
    flag(
        "--prometheus",
        &[Snapshot],
        "Print metrics, as for the textfile collector",
        |settings, _| settings.choose_format(Format::Prometheus),
    ),
    flag(
        "--pid-labels",
        &[Snapshot, Serve],
        "Also give metrics for each process",
        |settings, _| set(&mut settings.metric_detail, MetricDetail::Processes),
    ),
    flag(
        "--min-free SIZE",
        &[Check],
        "Critical if a GPU has less memory free (20G, 10%)",
        |settings, value| set(&mut settings.thresholds.min_free, value.amount()?),
    ),
    flag(
        "--max-temp CELSIUS",
        &[Check],
        "Critical if any sensor of a GPU is hotter",
        |settings, value| set(&mut settings.thresholds.max_celsius, value.celsius()?),
    ),
    flag(
        "--expect-gpus N",
        &[Check, Doctor],
        "Critical if fewer physical cards work",
        |settings, value| {
            let count = value.number(0..=4096)?;
            set(&mut settings.thresholds.expected_gpus, count)
        },
    ),
    flag(
        "--ignore CODE",
        &[Check, Doctor],
        "Mute findings of this code; repeatable",
        |settings, value| {
            let codes = value.list(|code| code.code())?;
            add(&mut settings.thresholds.ignored, codes)
        },
    ),
    flag(
        "--all",
        &[Doctor],
        "Also say who keeps each driver from unloading",
        |settings, _| set(&mut settings.all, true),
    ),
    flag(
        "--log FILE",
        &[Doctor],
        "Read this dmesg, journal or syslog text, not /dev/kmsg; - is standard input",
        |settings, value| set(&mut settings.log, value.path()?),
    ),
    flag(
        "--since AGE",
        &[Snapshot, Gpus, Doctor, Check, Serve],
        "Leave out older faults in the kernel log: 2h, 03:00 or a date",
        |settings, value| set(&mut settings.since, value.moment()?),
    ),
];
