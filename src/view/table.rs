//! Aligned columns. As the window narrows, the least important ones are dropped.

use super::line::{Line, Style};
use crate::text::width;
use std::ops::RangeInclusive;

/// The rank of a column that is never dropped.
pub const ALWAYS_SHOWN: u8 = 0;
/// The least width of a figure that needs no room beyond its contents.
pub const ANY_WIDTH: usize = 0;

const LONGEST_TEXT: usize = 44;
const WIDE_GAP: usize = 2;
const NARROW_GAP: usize = 1;
/// Columns move closer together before one of this rank or lower is dropped.
const WORTH_CROWDING: u8 = 8;

/// Draws one row's cell. Only charts and words look at the width that they are given.
type Cell<'a, Row> = Box<dyn Fn(&Row, usize) -> Line + 'a>;

/// One column, and how its cells are made.
pub struct Column<'a, Row> {
    title: &'a str,
    cell: Cell<'a, Row>,
    /// When there is too little room, the column with the highest rank is dropped first.
    rank: u8,
    shape: Shape,
}

#[derive(Clone, Copy)]
enum Shape {
    /// Right-aligned and never cut. The least width keeps a live view from shifting as the figure
    /// changes.
    Figure { least: usize },
    /// Left-aligned, and may be cut down to the least width.
    Text { least: usize },
    /// Left-aligned, and as wide as its cells are with the least or with the most room.
    Words,
    /// Drawn at any width between the two.
    Chart { least: usize, most: usize },
}

/// A column that is shown, and its width.
struct ShownColumn {
    /// Its position among all the columns.
    column: usize,
    rank: u8,
    is_chart: bool,
    /// It starts at the least that the column can do with.
    width: usize,
    /// Any more would not help.
    max_width: usize,
}

impl<'a, Row> Column<'a, Row> {
    pub fn figure(
        title: &'a str,
        rank: u8,
        min_width: usize,
        cell: impl Fn(&Row) -> Line + 'a,
    ) -> Self {
        Column {
            title,
            rank,
            cell: Box::new(move |row, _| cell(row)),
            shape: Shape::Figure { least: min_width },
        }
    }

    pub fn text(
        title: &'a str,
        rank: u8,
        min_width: usize,
        cell: impl Fn(&Row) -> Line + 'a,
    ) -> Self {
        Column {
            shape: Shape::Text { least: min_width },
            ..Column::figure(title, rank, ANY_WIDTH, cell)
        }
    }

    pub fn chart(
        title: &'a str,
        rank: u8,
        widths: RangeInclusive<usize>,
        cell: impl Fn(&Row, usize) -> Line + 'a,
    ) -> Self {
        Column {
            title,
            rank,
            cell: Box::new(cell),
            shape: Shape::Chart {
                least: *widths.start(),
                most: *widths.end(),
            },
        }
    }

    /// Words that are left out whole from the end, and never cut. The first always stays.
    pub fn words(title: &'a str, rank: u8, cell: impl Fn(&Row) -> Vec<Line> + 'a) -> Self {
        let fitted = move |row: &Row, width| {
            let mut words = cell(row).into_iter();
            let mut line = words.next().unwrap_or_default();
            for word in words {
                if line.width() + 1 + word.width() > width {
                    break;
                }
                line = line.then(Line::spaces(1)).then(word);
            }
            line
        };
        Column {
            title,
            rank,
            cell: Box::new(fitted),
            shape: Shape::Words,
        }
    }

    /// `None` if no row has anything to show in this column.
    fn measure(&self, position: usize, rows: &[Row]) -> Option<ShownColumn> {
        let trial_width = match self.shape {
            Shape::Chart { least, .. } => least,
            _ => 0,
        };
        let widest_in = |room| rows.iter().map(|row| (self.cell)(row, room).width()).max();
        let contents = widest_in(trial_width)
            .filter(|&widest| widest > 0)?
            .max(width(self.title));
        let widths = match self.shape {
            Shape::Figure { least } => contents.max(least)..=contents.max(least),
            Shape::Text { least } => contents.min(least)..=contents.min(LONGEST_TEXT),
            Shape::Words => contents..=contents.max(widest_in(LONGEST_TEXT)?),
            Shape::Chart { least, most } => least..=most,
        };
        Some(ShownColumn {
            column: position,
            rank: self.rank,
            is_chart: matches!(self.shape, Shape::Chart { .. }),
            width: *widths.start(),
            max_width: *widths.end(),
        })
    }

    /// The cell of a row, or the title if there is no row.
    fn draw(&self, row: Option<&Row>, width: usize) -> Line {
        let cell = match row {
            Some(row) => (self.cell)(row, width),
            None => Line::of(self.title, Style::Dim),
        };
        match self.shape {
            Shape::Figure { .. } => cell.right_in(width),
            _ => cell.left_in(width),
        }
    }
}

/// The heading, and then one line for each row.
pub fn lay_out<Row>(columns: &[Column<'_, Row>], rows: &[Row], room: usize) -> Vec<Line> {
    let mut slots = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        slots.extend(column.measure(position, rows));
    }
    let gap = choose_gap(&slots, room);
    drop_until_it_fits(&mut slots, gap, room);
    share_spare_room(&mut slots, gap, room);

    let draw = |row: Option<&Row>| {
        let mut line = Line::default();
        for (position, slot) in slots.iter().enumerate() {
            if position > 0 {
                line = line.then(Line::spaces(gap));
            }
            line = line.then(columns[slot.column].draw(row, slot.width));
        }
        line
    };
    let mut lines = vec![draw(None)];
    for row in rows {
        lines.push(draw(Some(row)));
    }
    lines
}

/// The width of the columns whose rank is at most `highest_rank`, with the gaps between them.
fn total_width(slots: &[ShownColumn], highest_rank: u8, gap: usize) -> usize {
    let counted = slots.iter().filter(|slot| slot.rank <= highest_rank);
    let with_gap_after_each: usize = counted.map(|slot| slot.width + gap).sum();
    with_gap_after_each.saturating_sub(gap)
}

fn choose_gap(slots: &[ShownColumn], room: usize) -> usize {
    if total_width(slots, WORTH_CROWDING, WIDE_GAP) > room {
        NARROW_GAP
    } else {
        WIDE_GAP
    }
}

/// Of two columns with the same rank, the one on the right is dropped first.
fn drop_until_it_fits(slots: &mut Vec<ShownColumn>, gap: usize, room: usize) {
    while total_width(slots, u8::MAX, gap) > room {
        let min_important = (0..slots.len())
            .filter(|&position| slots[position].rank != ALWAYS_SHOWN)
            .max_by_key(|&position| slots[position].rank);
        let Some(position) = min_important else {
            break;
        };
        slots.remove(position);
    }
}

/// Text gets the spare room first, from left to right. Charts get what is left.
fn share_spare_room(slots: &mut [ShownColumn], gap: usize, room: usize) {
    let mut spare = room.saturating_sub(total_width(slots, u8::MAX, gap));
    for slot in slots.iter_mut().filter(|slot| !slot.is_chart) {
        slot.widen(&mut spare);
    }
    for slot in slots.iter_mut().filter(|slot| slot.is_chart) {
        slot.widen(&mut spare);
    }
}

impl ShownColumn {
    fn widen(&mut self, spare: &mut usize) {
        let extra = (self.max_width - self.width).min(*spare);
        self.width += extra;
        *spare -= extra;
    }
}
