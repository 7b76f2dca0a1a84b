//! The plain columns of `ps` and `gpus`. So that awk can split them, no field is empty and none
//! holds a blank.

pub mod order;

use super::json::preamble;
use crate::snapshot::Snapshot;
use crate::snapshot::figure::{FigureValue, GpuFigure};
use crate::snapshot::figures::FIGURES;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::panel::Unit;
use crate::snapshot::process::{Holder, Part, Process};
use crate::snapshot::process_figures::{PROCESS_FIGURES, ProcessFigure, ProcessRow};
use crate::text::width;
use crate::units::Bytes;
use crate::wire::json_writer::{With, Writer, compact, each};

pub const PS_DEFAULT: &str = "pid,gpu,user,memory,evicted,container,name,script,models";
pub const HOLDERS_DEFAULT: &str = "pid,gpu,user,state,container,name,script";
pub const GPUS_DEFAULT: &str = "index,address,used,free,total,load,temp,power,name";

const GAP: usize = 2;

/// A column that `-o` can name.
#[derive(Clone, Copy)]
pub enum ListColumn {
    Process(&'static ProcessFigure),
    Gpu(&'static GpuFigure),
    Host,
    /// It comes last, and only by its flag. It is the one column that holds blanks.
    CommandLine,
}

/// What one line is about.
pub enum ListRow<'a> {
    Process(ProcessRow<'a>),
    Gpu(&'a Gpu),
}

pub fn of_processes() -> Vec<ListColumn> {
    let figures = PROCESS_FIGURES
        .iter()
        .filter(|figure| !figure.column_names.is_empty());
    figures
        .map(ListColumn::Process)
        .chain([ListColumn::Host])
        .collect()
}

pub fn of_gpus() -> Vec<ListColumn> {
    FIGURES
        .iter()
        .filter(|figure| !figure.column_names.is_empty())
        .map(ListColumn::Gpu)
        .chain([ListColumn::Host])
        .collect()
}

impl ListColumn {
    fn names(self) -> &'static [&'static str] {
        match self {
            ListColumn::Process(column) => column.column_names,
            ListColumn::Gpu(figure) => figure.column_names,
            ListColumn::Host => &["host", "hostname"],
            ListColumn::CommandLine => &["command"],
        }
    }

    fn unit(self) -> Unit {
        match self {
            ListColumn::Process(column) => column.unit,
            ListColumn::Gpu(figure) => figure.unit,
            ListColumn::Host | ListColumn::CommandLine => Unit::Number,
        }
    }

    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    pub fn help(self) -> String {
        let title = match self {
            ListColumn::Process(column) => column.title,
            ListColumn::Gpu(figure) => figure.title,
            ListColumn::Host => "The machine's name",
            ListColumn::CommandLine => "The whole command line",
        };
        match self.unit() {
            Unit::Bytes | Unit::Number => title.into(),
            unit => format!("{title}, in {}", unit.name()),
        }
    }

    pub fn is_named(self, typed: &str) -> bool {
        let typed = typed.replace('-', "_").to_ascii_lowercase();
        let json_key = match self {
            ListColumn::Process(figure) => figure.json_key,
            ListColumn::Gpu(figure) => figure.json_key,
            ListColumn::Host | ListColumn::CommandLine => None,
        };
        json_key == Some(&typed) || self.names().contains(&typed.as_str())
    }

    /// Whether it needs two readings.
    pub fn is_rate(self) -> bool {
        matches!(self.name(), "gpu_percent" | "cpu_percent")
    }

    fn value(self, snapshot: &Snapshot, row: &ListRow<'_>) -> FigureValue {
        match (self, row) {
            (ListColumn::Process(column), ListRow::Process(row)) => (column.get)(row),
            (ListColumn::Gpu(figure), ListRow::Gpu(gpu)) => (figure.get)(gpu),
            (ListColumn::Host, _) => snapshot.host.hostname.as_deref().into(),
            (ListColumn::CommandLine, ListRow::Process(row)) => {
                row.identity.command_line.as_deref().into()
            }
            _ => FigureValue::Unknown,
        }
    }
}

/// One row for each process on each GPU, where `is_wanted` agrees.
pub fn process_rows<'a>(
    snapshot: &'a Snapshot,
    is_wanted: &dyn Fn(&Process, &Part) -> bool,
) -> Vec<ListRow<'a>> {
    let parts = snapshot
        .parts()
        .filter(|(process, part)| is_wanted(process, part));
    let rows =
        parts.map(|(process, part)| ProcessRow::of(snapshot, process, std::slice::from_ref(part)));
    rows.map(ListRow::Process).collect()
}

/// What becomes of daemons, systemd and logind in a list of holders.
#[derive(Clone, Copy, PartialEq)]
pub enum SystemHolders {
    Shown,
    Hidden,
}

/// One row for each holder.
pub fn holder_rows<'a>(
    snapshot: &'a Snapshot,
    holders: &[&'a Holder],
    system: SystemHolders,
) -> Vec<ListRow<'a>> {
    holders
        .iter()
        .filter(|holder| {
            system == SystemHolders::Shown || !holder.identity.info.serves_the_machine()
        })
        .map(|holder| ListRow::Process(ProcessRow::of_holder(snapshot, holder)))
        .collect()
}

/// The flags that shape a list.
#[derive(Clone, Copy)]
pub struct Options {
    pub with_header: bool,
    /// Sizes are plain numbers of bytes.
    pub in_bytes: bool,
}

pub fn render(
    snapshot: &Snapshot,
    columns: &[ListColumn],
    rows: &[ListRow<'_>],
    options: Options,
) -> String {
    let mut lines: Vec<Vec<String>> = Vec::new();
    if options.with_header {
        let names = columns
            .iter()
            .map(|column| column.name().to_ascii_uppercase());
        lines.push(names.collect());
    }
    for row in rows {
        let fields = columns
            .iter()
            .map(|column| field(*column, column.value(snapshot, row), options));
        lines.push(fields.collect());
    }

    let mut widths = vec![0; columns.len()];
    for line in &lines {
        for (field, widest) in line.iter().zip(&mut widths) {
            *widest = width(field).max(*widest);
        }
    }

    let mut out = String::new();
    for line in &lines {
        for (field, widest) in line.iter().zip(&widths) {
            out += field;
            out += &" ".repeat(widest - width(field) + GAP);
        }
        out.truncate(out.trim_end().len());
        out.push('\n');
    }
    out
}

fn field(column: ListColumn, value: FigureValue, options: Options) -> String {
    let text = match value {
        FigureValue::Whole(bytes) if column.unit() == Unit::Bytes && !options.in_bytes => {
            Bytes(bytes).to_string().replace(' ', "")
        }
        FigureValue::Text(line) if matches!(column, ListColumn::CommandLine) => line,
        value => word(&value),
    };
    if text.is_empty() { "-".into() } else { text }
}

fn word(value: &FigureValue) -> String {
    match value {
        FigureValue::Flag(flag) => flag.to_string(),
        FigureValue::Whole(number) => number.to_string(),
        FigureValue::Real(number) => format!("{number:.1}").trim_end_matches(".0").into(),
        FigureValue::Text(text) => text.replace(char::is_whitespace, "_"),
        FigureValue::List(items) => Vec::from_iter(items.iter().map(word)).join(","),
        FigureValue::Unknown | FigureValue::Record(_) | FigureValue::Labelled(_) => String::new(),
    }
}

/// The rows of `ps` and `gpus` as JSON. It is one line, so that the answers of many machines can
/// be mixed.
///
/// What a device has in the snapshot's JSON, which is more than there are columns for.
pub fn whole_device() -> Vec<ListColumn> {
    let figures = FIGURES.iter().filter(|figure| figure.json_key.is_some());
    figures.map(ListColumn::Gpu).collect()
}

fn key(column: ListColumn) -> &'static str {
    match column {
        ListColumn::Gpu(figure) => figure.json_key.unwrap_or_else(|| column.name()),
        _ => column.name(),
    }
}

/// The rows are the member `name` of the document.
pub fn render_json(
    snapshot: &Snapshot,
    name: &str,
    columns: &[ListColumn],
    rows: &[ListRow<'_>],
) -> String {
    let entries = each(rows.iter(), |out, row| {
        out.object_with(|out| {
            for &column in columns {
                out.field(key(column), &column.value(snapshot, row));
            }
        })
    });
    let document = With(|out: &mut Writer| {
        out.object_with(|out| {
            preamble(out);
            out.fields(&[
                ("timestamp", &snapshot.time),
                ("hostname", &snapshot.host.hostname),
                (name, &entries),
            ]);
        })
    });
    compact(&document) + "\n"
}
