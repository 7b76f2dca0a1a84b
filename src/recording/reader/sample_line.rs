//! A sample: a flat JSON array of numbers and nulls.

use crate::recording::LARGEST_VALUE;
use crate::text;
use crate::text::bytes::leading_digits;

/// Replaces the contents of `numbers`; null becomes NaN.
/// Returns `None` unless all of the line is such an array.
pub fn parse(line: &[u8], numbers: &mut Vec<f64>) -> Option<()> {
    numbers.clear();
    let items = line.strip_prefix(b"[")?.strip_suffix(b"]")?;
    // Whole numbers are converted as they are passed. With `split` and `str::parse`, a day's
    // report takes 0.35 times as long as `jq empty`, where its budget is a third.
    let mut start = 0;
    while start <= items.len() {
        let (whole, mut length) = leading_digits(&items[start..]);
        if length > 0 && matches!(items.get(start + length), None | Some(b',')) {
            numbers.push(whole as f64);
        } else {
            let item = text::bytes::before(&items[start..], b',');
            numbers.push(number(item)?);
            length = item.len();
        }
        start += length + 1;
    }
    Some(())
}

/// `items` is the line after its bracket.
pub fn first_number(items: &[u8]) -> Option<f64> {
    number(text::bytes::before(items, b','))
}

fn number(item: &[u8]) -> Option<f64> {
    match item.trim_ascii() {
        b"null" => Some(f64::NAN),
        digits => text::bytes::number(digits).filter(|number: &f64| number.abs() < LARGEST_VALUE),
    }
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
    fn survives_mutation() {
        crate::fuzz::check(&["[1000,1000,0,12.5,1,null]"], |line| {
            parse(line, &mut Vec::new())
        });
    }
}
