//! The order of the processes, and which of them the cursor is on.

use super::keys::Key;
use crate::snapshot::Snapshot;
use crate::snapshot::process::{Part, Process};
use crate::units::{Bytes, Pid};
use crate::view::boxes::frame::SizedSection;
use crate::view::boxes::rows::RowId;
use std::collections::BTreeMap;

/// The chosen row.
#[derive(Default)]
pub struct Cursor {
    pub row: Option<RowId>,
    pub position: usize,
    /// The position of the first row in sight.
    pub top: usize,
    /// How many rows were in sight in the last frame.
    rows_in_sight: usize,
}

impl Cursor {
    /// Stays on its row, or else on its process. If that has gone, it keeps its place in the table.
    pub fn follow(&mut self, rows: &[RowId]) {
        let process = self.row.as_ref().and_then(RowId::process);
        let same_row = rows.iter().position(|row| Some(row) == self.row.as_ref());
        let same_process = || {
            rows.iter()
                .position(|row| process.is_some() && row.process() == process)
        };
        self.go_to(
            same_row.or_else(same_process).unwrap_or(self.position),
            rows,
        );
    }

    /// Does nothing for a key that is not for moving.
    pub fn press(&mut self, key: Key, rows: &[RowId]) {
        let page = self.rows_in_sight.max(1);
        let position = match key {
            Key::Up => self.position.saturating_sub(1),
            Key::Down => self.position + 1,
            Key::PageUp => self.position.saturating_sub(page),
            Key::PageDown => self.position + page,
            Key::Home => 0,
            Key::End => rows.len(),
            _ => return,
        };
        self.go_to(position, rows);
    }

    fn go_to(&mut self, position: usize, rows: &[RowId]) {
        self.position = position.min(rows.len().saturating_sub(1));
        // While a filter matches nothing, the row is remembered for when it is cleared.
        if let Some(row) = rows.get(self.position) {
            self.row = Some(row.clone());
        }
    }

    /// Scrolls as little as brings the selected row into sight.
    pub fn scroll(&mut self, rows_in_sight: usize, row_count: usize) {
        self.rows_in_sight = rows_in_sight;
        let min_top = (self.position + 1).saturating_sub(rows_in_sight.max(1));
        let last_full_page = row_count.saturating_sub(rows_in_sight);
        self.top = self.top.min(last_full_page).clamp(min_top, self.position);
    }
}

/// How far a page of text is scrolled in a window that is too short for it.
#[derive(Default)]
pub struct PageScroll {
    top: usize,
    lines_in_sight: usize,
}

impl PageScroll {
    /// False for a key that is not for moving.
    pub fn press(&mut self, key: Key) -> bool {
        self.top = match key {
            Key::Up => self.top.saturating_sub(1),
            Key::Down => self.top.saturating_add(1),
            Key::PageUp => self.top.saturating_sub(self.lines_in_sight),
            Key::PageDown => self.top.saturating_add(self.lines_in_sight),
            Key::Home => 0,
            Key::End => usize::MAX,
            _ => return false,
        };
        true
    }

    /// Each line becomes an item, so that none is cut short and all can be scrolled to.
    pub fn apply(&mut self, sized: &mut SizedSection) {
        let section = &mut sized.section;
        let lines = std::mem::take(&mut section.items).into_iter().flatten();
        section.items = lines.map(|line| vec![line]).collect();
        self.lines_in_sight = sized.height;
        self.top = self.top.min(section.height().saturating_sub(sized.height));
        section.first_in_sight = self.top;
    }
}

/// An order of processes that changes only for a clear reason.
#[derive(Default)]
pub struct SteadyOrder {
    /// Where each process was in the last frame.
    positions: BTreeMap<Pid, usize>,
}

impl SteadyOrder {
    /// Keeps the last frame's order. A row passes the one above only when it is clearly larger.
    pub fn apply(&mut self, snapshot: &mut Snapshot) {
        let processes = &mut snapshot.processes;
        processes.sort_by_key(|process| {
            let last_position = self.positions.get(&process.identity.pid).copied();
            (!process.is_compute(), last_position.unwrap_or(usize::MAX))
        });
        for start in 1..processes.len() {
            let mut position = start;
            while position > 0 && should_pass(&processes[position], &processes[position - 1]) {
                processes.swap(position, position - 1);
                position -= 1;
            }
        }
        self.positions.clear();
        for (position, process) in processes.iter().enumerate() {
            self.positions.insert(process.identity.pid, position);
        }
    }
}

/// Compute jobs stay above the rest. Within each kind, a process must be larger by a tenth and by
/// 1 MiB more.
fn should_pass(lower: &Process, upper: &Process) -> bool {
    let upper_size = upper.sum(Part::size);
    let margin = Bytes(upper_size.0 / 10) + Bytes::mib(1);
    lower.is_compute() == upper.is_compute() && lower.sum(Part::size) > upper_size + margin
}
