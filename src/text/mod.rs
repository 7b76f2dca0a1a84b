//! Untrusted names as text that is safe to print, and their width in terminal columns.

pub mod bytes;
pub mod ranges;
mod tables;

use std::ops::Range;

/// `table` holds sorted ranges, each as its first and last code point.
fn is_listed(table: &[(u32, u32)], character: char) -> bool {
    let code = u32::from(character);
    let position = table.partition_point(|&(_, last)| last < code);
    table.get(position).is_some_and(|&(first, _)| first <= code)
}

/// Replaces a character that could move the cursor or reverse the text with `?`.
pub fn harmless(character: char) -> char {
    let is_printable_ascii = (' '..='~').contains(&character);
    if is_printable_ascii || !is_listed(tables::UNSAFE, character) {
        character
    } else {
        '?'
    }
}

/// Bytes from a process, device or server as printable text.
pub fn clean(bytes: impl AsRef<[u8]>) -> String {
    clean_text(&String::from_utf8_lossy(bytes.as_ref()))
}

fn clean_text(text: &str) -> String {
    // Nearly all text is harmless as it is, and a copy is much faster.
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.into();
    }
    text.chars().map(harmless).collect()
}

/// Like [`clean`], but also shortens a name that its sender made too long.
pub fn clean_name(bytes: impl AsRef<[u8]>) -> String {
    const LONGEST: usize = 256;
    let bytes = bytes.as_ref();
    if bytes.len() > LONGEST {
        clean(&bytes[..LONGEST]) + "..."
    } else {
        clean(bytes)
    }
}

pub fn path(path: &std::path::Path) -> String {
    clean(path.as_os_str().as_encoded_bytes())
}

pub fn char_width(character: char) -> usize {
    const FIRST_COMBINING_MARK: char = '\u{300}';
    const BOX_DRAWING: Range<char> = '\u{2500}'..'\u{25a0}';
    if character < FIRST_COMBINING_MARK || BOX_DRAWING.contains(&character) {
        1
    } else if is_listed(tables::ZERO_WIDTH, character) {
        0
    } else if is_listed(tables::WIDE, character) {
        2
    } else {
        1
    }
}

pub fn width(text: &str) -> usize {
    text.chars().map(char_width).sum()
}

/// `1 process`, `2 processes`.
pub fn counted(count: usize, noun: &str) -> String {
    let suffix = match count {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{count} {noun}{suffix}")
}

/// `text` as one word of a command that is meant to be pasted.
pub fn shell_word(text: &str) -> String {
    let is_plain = text
        .chars()
        .all(|letter| letter.is_alphanumeric() || "/._-+,:@=".contains(letter));
    if is_plain {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// What follows the last `/`.
pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The lines that start with one of `starts`, with their line ends.
pub fn lines_starting_with(text: &str, starts: &[&str]) -> String {
    text.split_inclusive('\n')
        .filter(|line| starts.iter().any(|start| line.starts_with(start)))
        .collect()
}

/// The candidate that `typed` is the start or a slight misspelling of.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const SHORTEST_ABBREVIATION: usize = 3;
    let typed = typed.to_ascii_lowercase();
    // Among short words, any two are only a few edits apart.
    let max_edits = |name: &str| match typed.len() {
        3 if name.len() == 4 => 1,
        0..=3 => 0,
        4..=7 => 1,
        _ => 2,
    };
    let edits_to = |name: &str| {
        if typed.len() >= SHORTEST_ABBREVIATION && name.starts_with(&typed) {
            0
        } else {
            edit_distance(typed.as_bytes(), name.as_bytes())
        }
    };
    let (edits, name) = candidates
        .into_iter()
        .map(|name| (edits_to(name), name))
        .min()?;
    (edits <= max_edits(name)).then_some(name)
}

/// The Levenshtein distance, except that swapping two neighbours is one edit.
fn edit_distance(from: &[u8], to: &[u8]) -> usize {
    let mut before_last = Vec::new();
    let mut last = Vec::from_iter(0..=to.len());
    for (down, from_byte) in from.iter().enumerate() {
        let mut row = vec![down + 1];
        for (across, to_byte) in to.iter().enumerate() {
            let by_replacing = last[across] + usize::from(from_byte != to_byte);
            let by_inserting = row[across] + 1;
            let by_deleting = last[across + 1] + 1;
            let mut edits = by_replacing.min(by_inserting).min(by_deleting);
            let is_swapped = down > 0
                && across > 0
                && from[down - 1] == *to_byte
                && to[across - 1] == *from_byte;
            if is_swapped {
                edits = edits.min(before_last[across - 1] + 1);
            }
            row.push(edits);
        }
        before_last = std::mem::replace(&mut last, row);
    }
    last[to.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_bidi_characters_become_question_marks() {
        assert_eq!(clean("a\x1b[2Jb\u{202e}c\u{9b}\n\u{2028}é"), "a?[2Jb?c???é");
    }

    #[test]
    fn width_counts_columns() {
        assert_eq!(width("渲染器"), 6);
        assert_eq!(width("e\u{301}"), 1);
        assert_eq!(width("█─·"), 3);
        assert_eq!(width("🚀"), 2);
    }

    #[test]
    fn a_typo_finds_its_word_and_nonsense_finds_none() {
        assert_eq!(closest("jsno", ["json", "ascii"]), Some("json"));
        assert_eq!(closest("banana", ["json", "ascii"]), None);
    }
}
