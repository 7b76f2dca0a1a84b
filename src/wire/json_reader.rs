//! Reads JSON in place. A value is a checked slice of the input, so a document costs no memory of
//! its own.

use super::json_writer::{ToJson, Writer};
use crate::text::bytes::{leading_digits, number};
use crate::text::clean_name;

const DEEPEST: usize = 64;

/// One JSON value that is known to be well formed.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    /// The value as it is written, without surrounding blanks.
    bytes: &'a [u8],
}

impl<'a> Value<'a> {
    pub const NULL: Value<'static> = Value { bytes: b"null" };

    /// `None` unless `bytes` is exactly one value, nested at most 64 deep.
    pub fn parse(bytes: &'a [u8]) -> Option<Value<'a>> {
        let (value, rest) = split_value(bytes, 0)?;
        rest.is_empty().then_some(value)
    }

    /// An object's member; null if there is none, so that lookups chain.
    pub fn get(self, key: &str) -> Value<'a> {
        self.members()
            .find(|(name, _)| name.is(key))
            .map_or(Value::NULL, |(_, value)| value)
    }

    pub fn members(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let mut children = self.children(b"{");
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// For an object of which many members are wanted. Any other value gives `None`.
    pub fn object(self) -> Option<Object<'a>> {
        Object::parse(self.bytes)
    }

    /// An array's items; none for any other value.
    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        self.children(b"[")
    }

    /// An array's first items; null for those that it lacks.
    pub fn first_items<const COUNT: usize>(self) -> [Value<'a>; COUNT] {
        let mut items = self.items();
        std::array::from_fn(|_| items.next().unwrap_or(Value::NULL))
    }

    fn children(self, bracket: &[u8]) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let mut rest = self.bytes.strip_prefix(bracket).unwrap_or_default();
        std::iter::from_fn(move || {
            let (value, after) = split_value(rest, 1)?;
            // Skips the comma, colon or closing bracket.
            rest = after.get(1..)?;
            Some(value)
        })
    }

    pub fn is_array(self) -> bool {
        self.bytes.starts_with(b"[")
    }

    pub fn is_null(self) -> bool {
        matches!(self.bytes, [b'n', ..])
    }

    pub fn boolean(self) -> Option<bool> {
        matches!(self.bytes, [b't' | b'f', ..]).then(|| self.is_true())
    }

    pub fn is_true(self) -> bool {
        matches!(self.bytes, [b't', ..])
    }

    /// Whether this is the string `text`.
    pub fn is(self, text: &str) -> bool {
        match self.raw_string() {
            Some(raw) if raw.contains(&b'\\') => self.string().as_deref() == Some(text),
            Some(raw) => raw == text.as_bytes(),
            None => false,
        }
    }

    pub fn number(self) -> Option<f64> {
        match self.plain_digits() {
            Some(whole) => Some(whole as f64),
            None if self.is_null() => None,
            None => number::<f64>(self.bytes).filter(|value| value.is_finite()),
        }
    }

    /// Nearly every number is of this kind, and `str::parse` takes several times as long.
    fn plain_digits(self) -> Option<u64> {
        let (whole, length) = leading_digits(self.bytes);
        (length == self.bytes.len()).then_some(whole as u64)
    }

    /// A fraction is rounded down.
    pub fn unsigned(self) -> Option<u64> {
        // A large integer would lose digits on its way through `f64`.
        if let Some(exact) = self.plain_digits().or_else(|| number(self.bytes)) {
            return Some(exact);
        }
        let value = self.number()?;
        (0.0..u64::MAX as f64)
            .contains(&value)
            .then_some(value as u64)
    }

    /// A string as it is written, with its escapes.
    pub fn raw_string(self) -> Option<&'a [u8]> {
        match self.bytes {
            [b'"', inside @ .., b'"'] => Some(inside),
            _ => None,
        }
    }

    pub fn string(self) -> Option<String> {
        let raw = String::from_utf8_lossy(self.raw_string()?);
        let mut text = String::new();
        let mut rest = &*raw;
        while let Some(backslash) = rest.find('\\') {
            text.push_str(&rest[..backslash]);
            rest = &rest[backslash..];
            // One character can take two `\u` escapes, so a run of them is decoded together.
            let mut utf16_units = Vec::new();
            while let Some(after_prefix) = rest.strip_prefix("\\u") {
                let (digits, after) = after_prefix.split_at_checked(4)?;
                utf16_units.push(u16::from_str_radix(digits, 16).ok()?);
                rest = after;
            }
            text.push_str(&String::from_utf16_lossy(&utf16_units));
            if let Some(escaped) = rest.strip_prefix('\\') {
                text.push(unescape(escaped.chars().next()?)?);
                rest = &escaped[1..];
            }
        }
        Some(text + rest)
    }

    /// A string that is safe to print and of bounded length.
    pub fn name(self) -> Option<String> {
        match self.raw_string()? {
            [] => None,
            raw if raw.contains(&b'\\') => self.string().map(clean_name),
            raw => Some(clean_name(raw)),
        }
    }
}

/// It is written anew, since the reader takes some things that strict JSON forbids.
impl ToJson for Value<'_> {
    fn write(&self, out: &mut Writer) {
        match self.bytes[0] {
            b'{' => out.object_with(|out| {
                for (key, value) in self.members() {
                    out.field(&key.string().unwrap_or_default(), &value);
                }
            }),
            b'[' => out.array_with(|out| self.items().for_each(|item| out.item(&item))),
            b'"' => self.string().write(out),
            b't' | b'f' => self.is_true().write(out),
            _ => match number::<u64>(self.bytes) {
                Some(whole) => whole.write(out),
                None => self.number().write(out),
            },
        }
    }
}

/// An object whose members were found as it was checked. [`Value::get`] reads an object again for
/// every key, which is too slow for the millions of lines of a recording.
pub struct Object<'a> {
    /// The keys are as they are written.
    members: Vec<(&'a [u8], Value<'a>)>,
}

impl<'a> Object<'a> {
    /// `None` unless `bytes` is exactly one object.
    pub fn parse(bytes: &'a [u8]) -> Option<Object<'a>> {
        const USUAL_MEMBERS: usize = 16;
        let mut members = Vec::with_capacity(USUAL_MEMBERS);
        let is_whole = bytes.starts_with(b"{")
            && container_length(bytes, 0, &mut |key, value| members.push((key, value)))?
                == bytes.len();
        is_whole.then_some(Object { members })
    }

    /// Null if there is no such member. A key that is written with escapes is not found.
    pub fn get(&self, key: &str) -> Value<'a> {
        let member = self
            .members
            .iter()
            .find(|(name, _)| *name == key.as_bytes());
        member.map_or(Value::NULL, |&(_, value)| value)
    }
}

/// The character that a backslash and `letter` stand for.
fn unescape(letter: char) -> Option<char> {
    match letter {
        '"' | '\\' | '/' => Some(letter),
        'b' => Some('\x08'),
        'f' => Some('\x0c'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        _ => None,
    }
}

/// The first value of `bytes` and what follows it, both without surrounding blanks.
fn split_value(bytes: &[u8], depth: usize) -> Option<(Value<'_>, &[u8])> {
    let bytes = bytes.trim_ascii_start();
    let length = match *bytes.first()? {
        b'"' => string_length(bytes)?,
        b'[' | b'{' if depth < DEEPEST => container_length(bytes, depth, &mut |_, _| {})?,
        b'-' | b'0'..=b'9' => number_length(bytes),
        _ => keyword_length(bytes)?,
    };
    let (value, rest) = bytes.split_at(length);
    Some((Value { bytes: value }, rest.trim_ascii_start()))
}

fn number_length(bytes: &[u8]) -> usize {
    let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    bytes.iter().take_while(is_part).count()
}

fn keyword_length(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(5),
        _ => None,
    }
}

fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut position = 1;
    loop {
        match bytes.get(position)? {
            b'"' => return Some(position + 1),
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
}

/// `on_member` gets each key of an object, as it is written, and its value.
fn container_length<'a>(
    bytes: &'a [u8],
    depth: usize,
    on_member: &mut dyn FnMut(&'a [u8], Value<'a>),
) -> Option<usize> {
    let is_object = bytes[0] == b'{';
    let closing = if is_object { b'}' } else { b']' };
    let mut rest = bytes[1..].trim_ascii_start();
    let is_empty = *rest.first()? == closing;
    if !is_empty {
        loop {
            let (first, after_first) = split_value(rest, depth + 1)?;
            rest = after_first;
            if is_object {
                let (value, after_value) = split_value(rest.strip_prefix(b":")?, depth + 1)?;
                on_member(first.raw_string()?, value);
                rest = after_value;
            }
            match rest.strip_prefix(b",") {
                Some(after_comma) => rest = after_comma,
                None => break,
            }
        }
    }
    let after_closing = rest.strip_prefix(&[closing])?;
    Some(bytes.len() - after_closing.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_agrees_with_a_value_on_any_text() {
        let valid = [r#"{"a":1,"b":"x\"y", "c" : [1,{"a":2}],"d":true}"#, "{}"];
        crate::fuzz::check(&valid, |bytes| {
            let plain =
                Value::parse(bytes).filter(|_| bytes.starts_with(b"{") && bytes.ends_with(b"}"));
            let object = Object::parse(bytes);
            assert_eq!(object.is_some(), plain.is_some());
            if let Some((object, plain)) = object.zip(plain) {
                for key in ["a", "b", "d"] {
                    assert_eq!(object.get(key).bytes, plain.get(key).bytes);
                }
            }
        });
    }

    const DOCUMENT: &str =
        r#" {"a" : [1, -2.5e1, {"b\u0062":"x\n\ud83d\ude80\"é"}, null], "t":true, "e":{}} "#;

    #[test]
    fn reads_every_kind_of_value() {
        let value = Value::parse(DOCUMENT.as_bytes()).unwrap();
        let items: Vec<_> = value.get("a").items().collect();
        assert_eq!(
            (items.len(), items[0].unsigned(), items[1].number()),
            (4, Some(1), Some(-25.0))
        );
        assert_eq!(items[2].get("bb").string().unwrap(), "x\n🚀\"é");
        assert!(value.get("t").is_true() && value.get("none").get("deeper").is_null());
    }

    #[test]
    fn refuses_broken_and_deep_documents() {
        for text in [
            "",
            "[1,]",
            "{1:2}",
            "[1 2]",
            "{\"a\":1",
            "1 2",
            "[}",
            &"[".repeat(100_000),
        ] {
            assert!(Value::parse(text.as_bytes()).is_none(), "{text:.20}");
        }
        let nested =
            |depth| Value::parse(("[".repeat(depth) + &"]".repeat(depth)).as_bytes()).is_some();
        assert!(nested(64) && !nested(65));
    }

    #[test]
    fn agrees_with_an_independent_parser_on_whatever_that_accepts() {
        fn same(ours: Value<'_>, theirs: &serde_json::Value) {
            assert_eq!(ours.string().as_deref(), theirs.as_str());
            let items = theirs.as_array().map_or(&[][..], Vec::as_slice);
            assert_eq!(ours.items().count(), items.len());
            for (ours, theirs) in ours.items().zip(items) {
                same(ours, theirs);
            }
        }
        crate::fuzz::check(&[r#"[1,["a\u00e9\\",true],"x\ty",{"k":[2]}]"#], |bytes| {
            let ours = Value::parse(bytes);
            for item in ours.iter().flat_map(|value| value.items()) {
                // These only have to return without a panic.
                item.name();
                item.get("k").number();
            }
            if let Ok(theirs) = serde_json::from_slice(bytes)
                && bytes.len() < 128
            {
                same(ours.unwrap(), &theirs);
            }
        });
    }
}
