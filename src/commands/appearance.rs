//! Width, colour and alphabet, from the flags, the environment and the terminal.

use crate::cli::{Color, Settings};
use crate::os::terminal;
use crate::view::boxes;
use crate::view::theme::Theme;

/// A wider window only pulls the columns apart, so it is filled on request only.
const COMFORTABLE: usize = 160;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn is_capable_terminal() -> bool {
    terminal::stdout_is_terminal() && variable("TERM").as_deref() != Some("dumb")
}

pub fn width_in(window_columns: u16) -> usize {
    usize::from(window_columns).min(COMFORTABLE)
}

pub fn theme(settings: &Settings) -> Theme {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .find_map(variable)
        .unwrap_or_default();
    let columns = variable("COLUMNS")
        .and_then(|columns| columns.trim().parse().ok())
        .filter(|columns| (20..=1000).contains(columns));
    Theme {
        ascii: settings.ascii
            || !locale
                .to_ascii_lowercase()
                .replace('-', "")
                .contains("utf8"),
        color: match settings.color {
            Color::Auto => variable("NO_COLOR").is_none() && is_capable_terminal(),
            choice => choice == Color::Always,
        },
        width: settings
            .width
            .or(columns)
            .or_else(|| Some(width_in(terminal::window_size()?.columns)))
            .unwrap_or(80),
    }
}

pub fn box_options(settings: &Settings) -> boxes::Options {
    boxes::Options {
        theme: theme(settings),
        by: settings.by,
        all: settings.all,
        command_lines: settings.command_lines,
    }
}
