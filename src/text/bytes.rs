//! Words, lines and numbers in bytes that need not be UTF-8.

use std::str::FromStr;

/// A decimal number that fits `T`.
pub fn number<T: FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes.trim_ascii()).ok()?.parse().ok()
}

/// The number that the first digits make, and how many those are. At most 18 are taken, so that
/// nothing overflows.
pub fn leading_digits(bytes: &[u8]) -> (i64, usize) {
    let mut whole = 0;
    let mut length = 0;
    while let [digit @ b'0'..=b'9', ..] = bytes[length..]
        && length < 18
    {
        whole = whole * 10 + i64::from(digit - b'0');
        length += 1;
    }
    (whole, length)
}

/// A hexadecimal number, with or without `0x`.
pub fn hex(bytes: &[u8]) -> Option<u64> {
    let bytes = bytes.trim_ascii();
    let digits = bytes.strip_prefix(b"0x").unwrap_or(bytes);
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty())
}

pub fn words(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

/// The two sides of the first `separator`, trimmed.
pub fn split(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|&byte| byte == separator)?;
    Some((bytes[..at].trim_ascii(), bytes[at + 1..].trim_ascii()))
}

/// The value on the first `key<separator>value` line.
pub fn field<'a>(bytes: &'a [u8], key: &str, separator: u8) -> Option<&'a [u8]> {
    lines(bytes)
        .filter_map(|line| split(line, separator))
        .find(|&(name, _)| name == key.as_bytes())
        .map(|(_, value)| value)
}

/// All that comes before the first `separator`, or everything if there is none.
pub fn before(bytes: &[u8], separator: u8) -> &[u8] {
    bytes
        .split(|&byte| byte == separator)
        .next()
        .unwrap_or(bytes)
}

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
