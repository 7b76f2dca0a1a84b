//! Turns lines into what the terminal can show.

use super::line::{Line, Span, Style};
use crate::snapshot::finding::Severity;
use crate::text::char_width;

pub const NARROWEST: usize = 40;

/// What the terminal can show, and how wide it is.
#[derive(Clone, Copy)]
pub struct Theme {
    pub ascii: bool,
    pub color: bool,
    pub width: usize,
}

/// The ASCII stand-in for each character that gpuwho draws. Each is as wide as its original, so the
/// layout is the same with and without `--ascii`.
const STAND_INS: &[(char, char)] = &[
    ('╭', '+'),
    ('╮', '+'),
    ('╰', '+'),
    ('╯', '+'),
    ('├', '+'),
    ('┤', '+'),
    ('─', '-'),
    ('│', '|'),
    ('█', '#'),
    ('▓', '='),
    ('▒', '%'),
    ('░', '.'),
    ('▏', '|'),
    ('▁', '_'),
    ('▂', '.'),
    ('▃', ','),
    ('▄', '-'),
    ('▅', '='),
    ('▆', '+'),
    ('▇', '*'),
    ('✓', '+'),
    ('✗', 'X'),
    ('•', 'i'),
    ('·', '|'),
    ('…', '~'),
    ('≈', '~'),
    ('°', ' '),
];

impl Theme {
    /// The width to lay out for. In a narrower window the lines are cut.
    pub fn layout_width(self) -> usize {
        self.width.max(NARROWEST)
    }

    pub fn paint(self, lines: Vec<Line>) -> String {
        let mut out = String::new();
        for line in lines {
            let mut current = Style::Plain;
            for Span { text, style } in line.cut(self.width).spans {
                if self.color && style != current && !text.is_empty() {
                    out += escape_sequence(style);
                    current = style;
                }
                self.push_text(&mut out, &text);
            }
            if current != Style::Plain {
                out += escape_sequence(Style::Plain);
            }
            out.push('\n');
        }
        out
    }

    fn push_text(self, out: &mut String, text: &str) {
        for character in text.chars() {
            if self.ascii && !character.is_ascii() {
                out.extend(std::iter::repeat_n(
                    stand_in(character),
                    char_width(character),
                ));
            } else {
                out.push(character);
            }
        }
    }
}

/// Each sequence first resets the style before it.
fn escape_sequence(style: Style) -> &'static str {
    match style {
        Style::Plain => "\x1b[0m",
        Style::Bold => "\x1b[0;1m",
        Style::Dim => "\x1b[0;2m",
        Style::Red => "\x1b[0;31m",
        Style::Green => "\x1b[0;32m",
        Style::Yellow => "\x1b[0;33m",
        Style::Blue => "\x1b[0;34m",
        Style::Magenta => "\x1b[0;35m",
        Style::Cyan => "\x1b[0;36m",
        Style::Selected => "\x1b[0;7m",
    }
}

fn stand_in(character: char) -> char {
    STAND_INS
        .iter()
        .find(|&&(drawn, _)| drawn == character)
        .map_or('?', |&(_, ascii)| ascii)
}

pub fn severity_symbol(severity: Severity) -> &'static str {
    match severity {
        Severity::Ok => "✓",
        Severity::Info => "•",
        Severity::Warning => "!",
        Severity::Critical => "✗",
    }
}

pub fn severity_style(severity: Severity) -> Style {
    match severity {
        Severity::Ok => Style::Green,
        Severity::Info => Style::Cyan,
        Severity::Warning => Style::Yellow,
        Severity::Critical => Style::Red,
    }
}
