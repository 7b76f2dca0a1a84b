//! A flat JSON array of numbers and nulls.
//!
//! Nearly every line of a recording is one, so it has a fast parser of its own.

use super::LARGEST_VALUE;
use crate::text;

/// An `f64` holds every whole number of up to this many digits exactly.
const MOST_EXACT_DIGITS: usize = 15;

/// Replaces the contents of `numbers`; null becomes NaN.
/// Returns `None` unless all of the line is such an array.
pub fn parse(line: &[u8], numbers: &mut Vec<f64>) -> Option<()> {
    numbers.clear();
    let [b'[', items @ .., b']'] = line else {
        return None;
    };
    let mut start = 0;
    while start <= items.len() {
        let item = match short_integer_at(items, start) {
            Some(item) => item,
            None => item_at(items, start)?,
        };
        numbers.push(item.value);
        start = item.end + 1;
    }
    Some(())
}

pub fn first_number(items: &[u8]) -> Option<f64> {
    item_at(items, 0).map(|item| item.value)
}

struct Item {
    value: f64,
    /// The position of the comma after it.
    end: usize,
}

/// Up to seven digits and their comma are read as one word. A loop over the digits would end
/// where the processor does not expect it to.
#[inline(always)]
fn short_integer_at(items: &[u8], start: usize) -> Option<Item> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let word = u64::from_le_bytes(*items.get(start..)?.first_chunk()?);
    let digits = word ^ (ONES * b'0' as u64);
    // The top bit is set in each byte that is over 9.
    let others = (digits | digits.wrapping_add(ONES * (0x80 - 10))) & (ONES << 7);
    let bits = others.trailing_zeros() & !7;
    if bits == 0 || bits == u64::BITS || (word >> bits) as u8 != b',' {
        return None;
    }
    // Neighbours are joined, until one number is left.
    let digits = digits << (u64::BITS - bits);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let whole = (fours as u32) * 10_000 + (fours >> 32) as u32;
    Some(Item {
        value: f64::from(whole),
        end: start + bits as usize / 8,
    })
}

/// A plain decimal, which is all that the recorder writes, is converted in one pass.
#[inline(always)]
fn item_at(items: &[u8], start: usize) -> Option<Item> {
    let mut end = start;
    let mut digits = 0i64;
    let mut point = None;
    while end < items.len() {
        let digit = items[end].wrapping_sub(b'0');
        if digit < 10 {
            digits = digits.wrapping_mul(10).wrapping_add(digit as i64);
        } else if items[end] == b',' {
            break;
        } else if items[end] == b'.' && point.is_none() && end > start {
            point = Some(end);
        } else if let Some([b'n', b'u', b'l', b'l', b',', ..]) = items.get(start..) {
            return Some(Item {
                value: f64::NAN,
                end: start + "null".len(),
            });
        } else {
            return unusual_item_at(items, start);
        }
        end += 1;
    }
    if end == start || end - start > MOST_EXACT_DIGITS {
        return unusual_item_at(items, start);
    }
    let value = match point {
        None => digits as f64,
        Some(point) => digits as f64 / 10i64.pow((end - point - 1) as u32) as f64,
    };
    Some(Item { value, end })
}

#[inline(never)]
fn unusual_item_at(items: &[u8], start: usize) -> Option<Item> {
    let word = text::bytes::before(&items[start..], b',');
    let value = match word.trim_ascii() {
        [b'n', b'u', b'l', b'l'] => f64::NAN,
        _ => text::bytes::number(word).filter(|number: &f64| number.abs() < LARGEST_VALUE)?,
    };
    Some(Item {
        value,
        end: start + word.len(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_any_json_tool_writes() {
        let mut numbers = Vec::new();
        parse(b"[12,0.25, -3 ,1e3,12345678901234567, null]", &mut numbers).unwrap();
        assert_eq!(
            numbers[..5],
            [12.0, 0.25, -3.0, 1000.0, 12345678901234567.0]
        );
        assert!(numbers[5].is_nan());
    }

    #[test]
    fn a_torn_or_foreign_line_is_refused_whole() {
        for line in [
            "[1,2,3",
            "[1,,2]",
            "[1,2,]",
            "[]",
            "[1,2[3,4]",
            "[1,inf]",
            "[1,NaN]",
            "[1.2.3]",
        ] {
            assert!(parse(line.as_bytes(), &mut Vec::new()).is_none(), "{line}");
        }
    }

    #[test]
    fn a_short_integer_is_read_as_any_other_item() {
        let valid = ["9999999,0,12345678,007,1.5,64,null,3,1,1,1,1"];
        assert!(short_integer_at(valid[0].as_bytes(), 0).is_some());
        crate::fuzz::check(&valid, |items| {
            for start in 0..items.len().min(100) {
                if let Some(quick) = short_integer_at(items, start) {
                    let plain = item_at(items, start).unwrap();
                    assert_eq!((quick.value, quick.end), (plain.value, plain.end));
                }
            }
        });
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&["[1000,1000,0,12.5,1,null]"], |line| {
            parse(line, &mut Vec::new())
        });
    }
}
