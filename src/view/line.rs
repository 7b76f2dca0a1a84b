//! A line of styled text that knows its width in terminal columns.

use crate::text::{char_width, width};

const ELLIPSIS: &str = "…";
/// No character takes more columns than this.
const WIDEST_CHARACTER: usize = 2;

/// How a piece of text looks, whatever the terminal.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Bold,
    Dim,
    Red,
    Green,
    Yellow,
    Blue,
    Magenta,
    Cyan,
    /// In reverse video.
    Selected,
}

/// A stretch of text in one style.
#[derive(Clone)]
pub struct Span {
    pub text: String,
    pub style: Style,
}

/// Pieces of text, each with its style.
#[derive(Clone, Default)]
pub struct Line {
    pub spans: Vec<Span>,
}

impl Line {
    pub fn of(text: impl Into<String>, style: Style) -> Line {
        let text = text.into();
        Line {
            spans: vec![Span { text, style }],
        }
    }

    pub fn plain(text: impl Into<String>) -> Line {
        Line::of(text, Style::Plain)
    }

    pub fn dim(text: impl Into<String>) -> Line {
        Line::of(text, Style::Dim)
    }

    /// A figure, or the dash that stands for an unknown one.
    pub fn known(text: Option<String>) -> Line {
        text.map_or_else(|| Line::dim("-"), Line::plain)
    }

    pub fn spaces(count: usize) -> Line {
        Line::plain(" ".repeat(count))
    }

    pub fn then(mut self, other: Line) -> Line {
        self.spans.extend(other.spans);
        self
    }

    pub fn and(self, text: impl Into<String>, style: Style) -> Line {
        self.then(Line::of(text, style))
    }

    pub fn styled(mut self, style: Style) -> Line {
        for span in &mut self.spans {
            span.style = style;
        }
        self
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|span| width(&span.text)).sum()
    }

    /// At most `columns` wide, ending in an ellipsis if something was cut.
    pub fn cut(self, columns: usize) -> Line {
        if self.width() <= columns {
            return self;
        }
        let mut kept = Line::default();
        let mut room = columns.saturating_sub(width(ELLIPSIS));
        for Span { text, style } in self.spans {
            let (head, tail) = split_at_width(&text, room);
            room -= width(head);
            kept = kept.and(head, style);
            if !tail.is_empty() {
                if columns > 0 {
                    kept = kept.and(ELLIPSIS, style);
                }
                break;
            }
        }
        kept
    }

    /// Exactly `columns` wide: cut, or padded on the right.
    pub fn left_in(self, columns: usize) -> Line {
        let line = self.cut(columns);
        let padding = Line::spaces(columns - line.width());
        line.then(padding)
    }

    /// Exactly `columns` wide: cut, or padded on the left.
    pub fn right_in(self, columns: usize) -> Line {
        let line = self.cut(columns);
        Line::spaces(columns - line.width()).then(line)
    }
}

fn split_at_width(text: &str, columns: usize) -> (&str, &str) {
    let mut used = 0;
    for (position, character) in text.char_indices() {
        used += char_width(character);
        if used > columns {
            return text.split_at(position);
        }
    }
    (text, "")
}

/// Puts as many items on each line as fit, `gap` columns apart.
pub fn flow(items: impl IntoIterator<Item = Line>, gap: usize, columns: usize) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for item in items {
        if let Some(line) = lines.last_mut()
            && line.width() + gap + item.width() <= columns
        {
            line.spans.extend(Line::spaces(gap).then(item).spans);
        } else {
            lines.push(item);
        }
    }
    lines
}

/// Breaks at spaces, and inside a word only if it is longer than a line.
pub fn wrap(text: &str, style: Style, columns: usize) -> Vec<Line> {
    let mut pieces = Vec::new();
    for mut word in text.split(' ') {
        while !word.is_empty() {
            let (head, tail) = split_at_width(word, columns.max(WIDEST_CHARACTER));
            pieces.push(Line::of(head, style));
            word = tail;
        }
    }
    flow(pieces, 1, columns)
}

/// A hanging indent: puts `label` before the first line, and as much space before the others.
pub fn hang(label: Line, lines: Vec<Line>) -> Vec<Line> {
    let indent = label.width();
    let margins = std::iter::once(label).chain(std::iter::repeat_with(|| Line::spaces(indent)));
    margins
        .zip(lines)
        .map(|(margin, line)| margin.then(line))
        .collect()
}
