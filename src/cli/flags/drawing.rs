//! The flags that shape the page.

use crate::cli::Command::{self, *};
use crate::cli::flags::{Flag, add, flag, set};

/// The commands that make a page.
const WITH_PAGE: &[Command] = &[Report, Serve];

pub static FLAGS: &[Flag] = &[
    flag(
        "--panels PANELS",
        WITH_PAGE,
        "Which panels the page has, in order: gpu-load,process-cpu",
        |settings, value| add(&mut settings.page.panels, value.list(|name| name.panel())?),
    ),
    flag(
        "--theme light|dark",
        WITH_PAGE,
        "The page's colours at first; default the reader's own",
        |settings, value| {
            let is_dark = value.choice(&[("light", false), ("dark", true)])?;
            set(&mut settings.page.is_dark, is_dark)
        },
    ),
    flag(
        "--smooth-window-s SECONDS",
        WITH_PAGE,
        "Draw loads and rates as means over this long",
        |settings, value| {
            let window = value.seconds(0.0)?;
            set(&mut settings.page.smooth_seconds, window.as_secs_f64())
        },
    ),
    flag(
        "--display-hz N",
        WITH_PAGE,
        "Draw at most this many values a second; 0 draws all",
        |settings, value| set(&mut settings.page.display_hz, value.hertz(0.0..=10_000.0)?),
    ),
    flag(
        "--fit-axis-to-data",
        WITH_PAGE,
        "Leave a distant ceiling off the scale",
        |settings, _| set(&mut settings.page.fit_axis, true),
    ),
    flag(
        "--no-exit-lines",
        WITH_PAGE,
        "Draw no line down where a process exits",
        |settings, _| set(&mut settings.page.no_exit_lines, true),
    ),
    flag(
        "--unit-scale-factor N",
        WITH_PAGE,
        "Go from MiB to GiB at this many GiB; default 2",
        |settings, value| {
            set(
                &mut settings.page.unit_scale_factor,
                value.number(1.0..=1e6)?,
            )
        },
    ),
];
