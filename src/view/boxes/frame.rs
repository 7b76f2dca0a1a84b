//! Sections, and the frame around them.

use crate::view::line::{Line, Style};

/// The columns that the frame takes from each line: a border and a space on each side.
pub const MARGINS: usize = 4;
/// The columns of a rule that never hold text: a corner and a dash at each end.
const RULE_ENDS: usize = 4;
/// Text in a rule has a space on each side.
const RULE_PADDING: usize = 2;
/// A section with fewer lines than this does without its summary.
const MIN_HEIGHT_FOR_SUMMARY: usize = 5;
/// A section with fewer lines than this does without its heading.
const MIN_HEIGHT_FOR_HEADING: usize = 3;

/// A titled part of the frame.
#[derive(Default)]
pub struct Section {
    /// Identifies the section from one refresh to the next.
    pub key: String,
    pub title: Line,
    /// At the right end of the title's rule, if there is room.
    pub note: Line,
    pub heading: Option<Line>,
    /// Each item has one or more lines.
    pub items: Vec<Vec<Line>>,
    /// The lines at the bottom. The last is the most important.
    pub summary: Vec<Line>,
    /// In a short window, it is cut down to this many lines before the GPUs lose any detail. With
    /// `None` it wants all of its lines.
    pub enough_lines: Option<usize>,
    /// It is the first to go from a very short window.
    pub is_optional: bool,
    /// Its other items are left out before the first one loses a line.
    pub favours_first_item: bool,
    /// The items before this one have been scrolled out of sight.
    pub first_in_sight: usize,
    /// The position of the item that the cursor is on.
    pub selected: Option<usize>,
}

/// What goes into the bottom rule.
pub struct Footer {
    pub hints: Line,
    pub clock: Line,
}

impl Section {
    pub fn titled(title: &str) -> Section {
        Section {
            key: title.into(),
            title: Line::of(title, Style::Bold),
            ..Section::default()
        }
    }

    pub fn height(&self) -> usize {
        let item_lines: usize = self.items.iter().map(Vec::len).sum();
        usize::from(self.heading.is_some()) + item_lines + self.summary.len()
    }

    /// Makes room for the items in `height` lines. They lose their lines after the first, starting
    /// from the bottom, and then the summary and the heading may go.
    fn condense(&mut self, height: usize) {
        let kept_summary_lines = usize::from(height >= MIN_HEIGHT_FOR_SUMMARY);
        while self.height() > height {
            let last_long = self.items.iter().rposition(|item| item.len() > 1);
            let excess = match last_long {
                Some(0) if self.favours_first_item => {
                    self.items[0].len().saturating_sub(height.max(1))
                }
                _ => self.height() - height,
            };
            if let Some(position) = last_long.filter(|_| excess > 0) {
                let item = &mut self.items[position];
                item.truncate(item.len().saturating_sub(excess).max(1));
                let last_line = item.pop().unwrap_or_default();
                item.push(last_line.and(" …", Style::Plain));
            } else if self.summary.len() > kept_summary_lines {
                self.summary.remove(0);
            } else if self.heading.is_some() && height < MIN_HEIGHT_FOR_HEADING {
                self.heading = None;
            } else {
                break;
            }
        }
    }

    /// Makes it fit in `height` lines, and returns how many items were left out for that.
    fn shorten(&mut self, height: usize) -> usize {
        self.condense(height);
        let left_out = self.height().saturating_sub(height);
        let in_sight = self.items.len().saturating_sub(left_out);
        self.items.drain(..self.first_in_sight.min(left_out));
        self.items.truncate(in_sight);
        left_out
    }
}

/// A section, and how many lines it gets below its title.
pub struct SizedSection {
    pub section: Section,
    pub height: usize,
}

impl SizedSection {
    pub fn in_full(section: Section) -> SizedSection {
        SizedSection {
            height: section.height(),
            section,
        }
    }

    /// The height that it can be cut down to without much loss.
    pub fn comfortable_height(&self) -> usize {
        let enough = self.section.enough_lines.unwrap_or(self.height);
        self.height.min(enough)
    }

    /// How many items of one line each are in sight.
    pub fn room_for_items(&mut self) -> usize {
        self.section.condense(self.height);
        let others = self.section.height() - self.section.items.len();
        self.height.saturating_sub(others)
    }

    fn draw(self, corners: Corners, width: usize, lines: &mut Vec<Line>) {
        let SizedSection {
            mut section,
            height,
        } = self;
        let left_out = section.shorten(height);
        if left_out > 0 {
            let first = section.first_in_sight;
            let in_sight = section.items.len();
            let note = match first {
                0 => format!("+{left_out} more"),
                _ => format!(
                    "{}-{} of {}",
                    first + 1,
                    first + in_sight,
                    in_sight + left_out
                ),
            };
            let count = Line::of(note, Style::Yellow);
            let both = section
                .note
                .clone()
                .then(Line::spaces(RULE_PADDING))
                .then(count.clone());
            let fits = section.title.width() + both.width() + RULE_ENDS + 2 * RULE_PADDING <= width;
            section.note = if fits && section.note.width() > 0 {
                both
            } else {
                count
            };
        }
        lines.push(rule(corners, section.title, section.note, width));

        let mut body = Vec::from_iter(section.heading);
        let selected = section.selected.map(|item| {
            let before = section.items.iter().take(item - section.first_in_sight);
            body.len() + before.map(Vec::len).sum::<usize>()
        });
        body.extend(section.items.into_iter().flatten());
        body.resize(
            height.saturating_sub(section.summary.len()),
            Line::default(),
        );
        body.extend(section.summary);
        for (position, line) in body.into_iter().enumerate() {
            let padded = line.left_in(width - MARGINS);
            // The mark is for terminals without colour.
            let inside = if Some(position) == selected {
                Line::dim("│").then(Line::plain(">").then(padded).styled(Style::Selected))
            } else {
                Line::dim("│ ").then(padded)
            };
            lines.push(inside.and(" │", Style::Dim));
        }
    }
}

/// The characters at the ends of a rule.
#[derive(Clone, Copy)]
struct Corners {
    left: char,
    right: char,
}

const TOP: Corners = Corners {
    left: '╭',
    right: '╮',
};
const MIDDLE: Corners = Corners {
    left: '├',
    right: '┤',
};
const BOTTOM: Corners = Corners {
    left: '╰',
    right: '╯',
};

pub fn draw(sections: Vec<SizedSection>, footer: Footer, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for section in sections {
        let corners = if lines.is_empty() { TOP } else { MIDDLE };
        section.draw(corners, width, &mut lines);
    }
    let clock = footer.clock.cut(width - RULE_ENDS - RULE_PADDING);
    lines.push(rule(BOTTOM, footer.hints, clock, width));
    lines
}

/// A horizontal line with the title at its left, and the note at its right if that fits too.
fn rule(corners: Corners, title: Line, note: Line, width: usize) -> Line {
    let room = width - RULE_ENDS;
    let title = padded(title.cut(room - RULE_PADDING));
    let mut note = padded(note);
    if title.width() + note.width() > room {
        note = Line::default();
    }
    let filler = "─".repeat(room - title.width() - note.width());
    Line::dim(format!("{}─", corners.left))
        .then(title)
        .and(filler, Style::Dim)
        .then(note)
        .and(format!("─{}", corners.right), Style::Dim)
}

fn padded(text: Line) -> Line {
    if text.width() == 0 {
        text
    } else {
        Line::spaces(1).then(text).then(Line::spaces(1))
    }
}
