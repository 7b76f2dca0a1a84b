//! The full-screen list of `gpuwho hosts -r`, and its cursor.

use super::boxes::live::keys::Key;
use super::hosts::{self, Table};
use super::line::{Line, Style};
use super::theme::Theme;
use crate::snapshot::remote::RemoteHost;

const HINTS: &str = "q quits  Up and Down choose  Enter opens a host, and Esc comes back";

/// What the list remembers between frames.
#[derive(Default)]
pub struct HostList {
    pub is_freest_first: bool,
    /// The position of a machine among those given, so the cursor stays on it when the order
    /// changes. Until a key is pressed, it stays on the first row.
    selected: Option<usize>,
    /// The rows before this one have been scrolled out of sight.
    top: usize,
    rows_in_sight: usize,
}

impl HostList {
    pub fn new(is_freest_first: bool) -> HostList {
        HostList {
            is_freest_first,
            ..HostList::default()
        }
    }

    fn cursor_in(&self, order: &[usize]) -> usize {
        order
            .iter()
            .position(|&position| Some(position) == self.selected)
            .unwrap_or(0)
    }

    /// Returns the position of the machine that the key opens.
    pub fn press(&mut self, key: Key, hosts: &[RemoteHost]) -> Option<usize> {
        let order = hosts::order(hosts, self.is_freest_first);
        let cursor = self.cursor_in(&order);
        let row = match key {
            Key::Up => cursor.saturating_sub(1),
            Key::Down => cursor + 1,
            Key::PageUp => cursor.saturating_sub(self.rows_in_sight),
            Key::PageDown => cursor + self.rows_in_sight,
            Key::Home => 0,
            Key::End => order.len(),
            _ => cursor,
        };
        self.selected = Some(order[row.min(order.len() - 1)]);
        self.selected
            .filter(|&position| key == Key::Enter && hosts[position].answer.is_some())
    }

    /// No more lines than the window has, each of its full width.
    pub fn frame(&mut self, hosts: &[RemoteHost], theme: Theme, window_rows: usize) -> String {
        let order = hosts::order(hosts, self.is_freest_first);
        let cursor = self.cursor_in(&order);
        let shown = Vec::from_iter(order.iter().map(|&position| &hosts[position]));
        let Table {
            heading,
            rows,
            mut footer,
        } = hosts::table(&shown, theme.layout_width() - 1);
        self.rows_in_sight = window_rows.saturating_sub(footer.len() + 2).max(1);
        self.top = self
            .top
            .clamp((cursor + 1).saturating_sub(self.rows_in_sight), cursor);
        let mut hints = Line::dim(HINTS);
        if rows.len() > self.rows_in_sight {
            hints =
                Line::of(format!("{} of {}  ", cursor + 1, rows.len()), Style::Yellow).then(hints);
        }
        footer.push(hints);

        let indented = |line| Line::spaces(1).then(line);
        let mut lines = vec![indented(heading)];
        for (row, line) in rows
            .into_iter()
            .enumerate()
            .skip(self.top)
            .take(self.rows_in_sight)
        {
            // The mark is for terminals without colour.
            lines.push(if row == cursor {
                Line::of(">", Style::Selected).then(line)
            } else {
                indented(line)
            });
        }
        lines.extend(footer.into_iter().map(indented));
        lines.truncate(window_rows);
        theme.paint(
            lines
                .into_iter()
                .map(|line| line.left_in(theme.width))
                .collect(),
        )
    }
}
