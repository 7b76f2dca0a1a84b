//! `--help`.

use super::commands::subcommands;
use super::flags::Flag;
use super::{Command, flags};
use crate::view::columns;
use crate::view::line::{Line, Style, hang, wrap};
use crate::view::theme::Theme;

const WIDTH: usize = 80;
/// The blanks before a term, and the fewest between it and its text.
const MARGIN: usize = 2;
/// A term of this length or more gets a line of its own, and does not widen the column.
const LONGEST_TERM: usize = 32;

pub const ENVIRONMENT: &[(&str, &str)] = &[
    (
        "NO_COLOR, TERM",
        "No colour if the first is set or the second is dumb",
    ),
    (
        "LC_ALL, LC_CTYPE, LANG",
        "Output is ASCII unless the first that is set names UTF-8",
    ),
    ("COLUMNS", "The width to fill"),
    (
        "OLLAMA_HOST",
        "Where to ask when no Ollama process is visible",
    ),
    (
        "GPUWHO_RECORDING",
        "Where mark writes; record sets it for its command",
    ),
    ("PATH", "Where nvidia-smi is looked for"),
];

pub fn version() -> String {
    format!("gpuwho {}\n", env!("CARGO_PKG_VERSION"))
}

pub fn usage(command: Command) -> String {
    let operands = if command == Command::Snapshot {
        "[COMMAND]"
    } else {
        command.about().operands
    };
    format!("{} [OPTIONS] {operands}", command.invocation())
        .trim_end()
        .into()
}

/// A list in a command's help.
pub struct List {
    pub heading: &'static str,
    pub entries: Vec<ListEntry>,
}

/// A term, and what it means.
pub struct ListEntry {
    pub term: String,
    pub text: String,
}

impl ListEntry {
    fn new(term: &str, text: &str) -> ListEntry {
        ListEntry {
            term: term.into(),
            text: text.into(),
        }
    }
}

/// The lists of a command's help, without the empty ones.
pub fn lists(command: Command) -> impl Iterator<Item = List> {
    let list = |heading, entries| List { heading, entries };
    let lists = [
        list("Commands", command_entries(command)),
        list("Options", flag_entries(command, false)),
        list("Columns", column_entries(command)),
        list("Examples", example_entries(command)),
        list("Drawing the page", flag_entries(command, true)),
    ];
    lists.into_iter().filter(|list| !list.entries.is_empty())
}

fn command_entries(command: Command) -> Vec<ListEntry> {
    if command != Command::Snapshot {
        return Vec::new();
    }
    subcommands()
        .map(|about| ListEntry::new(about.name, about.summary))
        .collect()
}

fn flag_entries(command: Command, shapes_the_page: bool) -> Vec<ListEntry> {
    let flags = flags::of(command).filter(|flag| flags::shapes_the_page(flag) == shapes_the_page);
    flags.map(flag_entry).collect()
}

fn flag_entry(flag: &Flag) -> ListEntry {
    // Blanks take the place of a missing `-x, `, so that the long names line up.
    let padding = if flag.short().is_some() { "" } else { "    " };
    ListEntry::new(&format!("{padding}{}", flag.spelling), flag.help)
}

fn column_entries(command: Command) -> Vec<ListEntry> {
    let columns = match command {
        Command::Ps => columns::of_processes(),
        Command::Gpus => columns::of_gpus(),
        _ => Vec::new(),
    };
    columns
        .iter()
        .map(|column| ListEntry::new(column.name(), &column.help()))
        .collect()
}

fn example_entries(command: Command) -> Vec<ListEntry> {
    let examples = command.about().examples;
    examples
        .iter()
        .map(|example| ListEntry::new(example.command_line, example.purpose))
        .collect()
}

pub fn text(command: Command) -> String {
    const STATUS_LABEL: &str = "Exit status: ";
    let about = command.about();
    let mut lines = wrap(&format!("{}.", about.summary), Style::Plain, WIDTH);
    lines.push(Line::default());
    lines.push(Line::plain(format!("Usage: {}", usage(command))));
    for list in lists(command) {
        lines.push(Line::default());
        add_list(&mut lines, &list);
    }
    lines.push(Line::default());
    let status = wrap(about.exit_status, Style::Plain, WIDTH - STATUS_LABEL.len());
    lines.extend(hang(Line::plain(STATUS_LABEL), status));
    let theme = Theme {
        ascii: true,
        color: false,
        width: usize::MAX,
    };
    theme.paint(lines)
}

fn add_list(lines: &mut Vec<Line>, list: &List) {
    /// Where every term is too long, their texts are still indented a little more than they are.
    const EMPTY_COLUMN_WIDTH: usize = 2;
    lines.push(Line::plain(format!("{}:", list.heading)));
    let term_width = list
        .entries
        .iter()
        .map(|entry| entry.term.len())
        .filter(|&length| length < LONGEST_TERM)
        .max()
        .unwrap_or(EMPTY_COLUMN_WIDTH);
    let text_column = MARGIN + term_width + MARGIN;
    for entry in &list.entries {
        let mut label = Line::plain(" ".repeat(MARGIN) + &entry.term);
        if label.width() + MARGIN > text_column {
            lines.push(label);
            label = Line::default();
        }
        let text = wrap(&entry.text, Style::Plain, WIDTH - text_column);
        lines.extend(hang(label.left_in(text_column), text));
    }
}
