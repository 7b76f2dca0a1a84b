//! `--help`.

use super::Command;
use super::commands::COMMANDS;
use super::flags;
use crate::view::line::{Line, Style, hang, wrap};
use crate::view::theme::Theme;

const WIDTH: usize = 80;

pub fn version() -> String {
    format!("gpuwho {}\n", env!("CARGO_PKG_VERSION"))
}

pub fn usage(command: Command) -> String {
    let operands = if command == Command::Snapshot { "[COMMAND]" } else { command.about().operands };
    format!("{} [OPTIONS] {operands}", command.invocation()).trim_end().into()
}

pub fn text(command: Command) -> String {
    let about = command.about();
    let mut lines = vec![
        Line::plain(format!("{}.", about.summary)),
        Line::default(),
        Line::plain(format!("Usage: {}", usage(command))),
    ];
    let mut list = |title: &str, indent: usize, entries: Vec<(String, &str)>| {
        lines.extend([Line::default(), Line::plain(title)].into_iter().filter(|_| !entries.is_empty()));
        for (term, text) in entries {
            let mut term = Line::plain(format!("  {term}"));
            if term.width() + 2 > indent {
                lines.push(std::mem::take(&mut term));
            }
            lines.extend(hang(term.left_in(indent), wrap(text, Style::Plain, WIDTH - indent)));
        }
    };
    if command == Command::Snapshot {
        list(
            "Commands, each with its own --help:",
            12,
            COMMANDS[1..].iter().map(|about| (about.name.into(), about.summary)).collect(),
        );
    }
    let term =
        |flag: &flags::Flag| format!("{}{}", if flag.short().is_some() { "" } else { "    " }, flag.spelling);
    list("Options:", 27, flags::of(command).map(|flag| (term(flag), flag.help)).collect());
    list("Examples:", 36, about.examples.iter().map(|&(line, meaning)| (line.into(), meaning)).collect());
    lines.push(Line::default());
    lines.extend(hang(Line::plain("Exit status: "), wrap(about.exit_status, Style::Plain, WIDTH - 13)));
    Theme { ascii: true, color: false, width: usize::MAX }.paint(lines)
}
