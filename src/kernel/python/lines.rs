//! The line of an instruction, from a code object's table of lines. CPython describes its three
//! formats in `Objects/lnotab_notes.txt` and `InternalDocs/code_objects.md`.

use super::layout::Version;

/// `offset` counts bytes of instructions. `None` for an instruction that has no line.
pub fn line_at(version: Version, table: &[u8], first_line: u32, offset: u64) -> Option<u32> {
    let lines_on = match version.0 {
        9 => Some(in_table_of_starts(table, offset)),
        10 => in_table_of_ranges(table, offset),
        _ => in_table_of_locations(table, offset),
    };
    u32::try_from(i64::from(first_line) + lines_on?).ok()
}

/// Pairs of how many bytes further on a new line starts, and how many lines further on.
fn in_table_of_starts(table: &[u8], offset: u64) -> i64 {
    let mut start = 0;
    let reached = table.as_chunks().0.iter().take_while(|&&[bytes, _]| {
        start += u64::from(bytes);
        start <= offset
    });
    reached.map(|&[_, lines]| i64::from(lines as i8)).sum()
}

/// Pairs of how many bytes a range has, and how many lines further on it is.
fn in_table_of_ranges(table: &[u8], offset: u64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let mut end = 0;
    let mut line = 0;
    for &[bytes, lines] in table.as_chunks().0 {
        let lines = Some(lines as i8).filter(|&lines| lines != NO_LINE);
        line += i64::from(lines.unwrap_or(0));
        end += u64::from(bytes);
        if offset < end {
            return lines.map(|_| line);
        }
    }
    None
}

/// Only the first byte of an entry has its top bit set. It holds the entry's form, and how many
/// instructions of two bytes it covers.
fn in_table_of_locations(table: &[u8], offset: u64) -> Option<i64> {
    const NO_LOCATION: u8 = 15;
    let mut end = 0;
    let mut line = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        };
        end += 2 * (u64::from(entry[0] & 7) + 1);
        if offset < end {
            return (form != NO_LOCATION).then_some(line);
        }
    }
    None
}

/// Six bits a byte, lowest first. The seventh says that more follow, and the lowest is the sign.
fn signed_number(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (shift, &byte) in (0..32).step_by(6).zip(bytes) {
        number |= i64::from(byte & 0x3f) << shift;
        if byte & 0x40 == 0 {
            break;
        }
    }
    if number & 1 == 1 {
        -(number >> 1)
    } else {
        number >> 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_may_go_back_or_be_missing() {
        let lines = |minor, table: &[u8]| {
            [0, 2, 4, 6].map(|offset| line_at(Version(minor), table, 100, offset))
        };
        assert_eq!(lines(9, &[2, 1, 4, 253]), [100, 101, 101, 98].map(Some));
        assert_eq!(
            lines(10, &[2, 1, 2, 128, 2, 253]),
            [Some(101), None, Some(98), None]
        );
        assert_eq!(
            lines(11, &[0xd8, 0, 0, 0xf8, 0xe8, 0x41, 1]),
            [Some(101), None, Some(69), None]
        );
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&[[0xd8, 0, 0, 0xf8, 0xe8, 0x41, 1]], |table| {
            [9, 10, 11].map(|minor| line_at(Version(minor), table, 1, 40))
        });
    }
}
