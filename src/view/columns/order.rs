//! Sorting by a column of `ps`. Amounts go from the largest down, names and ids from the smallest
//! up, and unknown values last. Rows that tie keep their order.

use super::{ListColumn, ListRow};
use crate::snapshot::Snapshot;
use crate::snapshot::figure::FigureValue;
use crate::snapshot::panel::Unit;
use crate::snapshot::process::Process;
use crate::snapshot::process_figures::ProcessRow;
use std::cmp::Ordering;

#[derive(PartialEq, PartialOrd)]
enum Key {
    Number(f64),
    Text(String),
    Unknown,
}

impl Key {
    fn of(value: &FigureValue, is_amount: bool) -> Key {
        match value {
            // A job's id is text, but job 99 comes before job 100.
            FigureValue::Text(text) => match text.parse::<u64>() {
                Ok(number) => Key::Number(number as f64),
                Err(_) => Key::Text(text.to_lowercase()),
            },
            FigureValue::List(items) => items
                .first()
                .map_or(Key::Unknown, |item| Key::of(item, is_amount)),
            _ => match value.number() {
                Some(number) if is_amount => Key::Number(-number),
                Some(number) => Key::Number(number),
                None => Key::Unknown,
            },
        }
    }
}

fn compare(snapshot: &Snapshot, column: ListColumn, rows: [&ListRow<'_>; 2]) -> Ordering {
    let is_amount = column.unit() == Unit::Bytes || column.is_rate() || column.name() == "age";
    let [one, other] = rows.map(|row| Key::of(&column.value(snapshot, row), is_amount));
    one.partial_cmp(&other).unwrap_or(Ordering::Equal)
}

pub fn sort_rows(snapshot: &Snapshot, rows: &mut [ListRow<'_>], column: ListColumn) {
    rows.sort_by(|one, other| compare(snapshot, column, [one, other]));
}

/// A process on several GPUs is judged by its sum, and by the first GPU that it works on.
pub fn sort_processes(snapshot: &mut Snapshot, column: ListColumn) {
    let mut processes = std::mem::take(&mut snapshot.processes);
    processes.sort_by(|one, other| {
        let rows = [&whole_row(snapshot, one), &whole_row(snapshot, other)];
        compare(snapshot, column, rows)
    });
    snapshot.processes = processes;
}

fn whole_row<'a>(snapshot: &'a Snapshot, process: &'a Process) -> ListRow<'a> {
    let in_use = process.parts.iter().find(|part| part.is_in_use);
    let first = in_use.or(process.parts.first());
    let mut row = ProcessRow::of(snapshot, process, &process.parts);
    row.gpus = Vec::from_iter(first.and_then(|part| snapshot.gpu(part.gpu)));
    ListRow::Process(row)
}
