//! Writes JSON straight into a string.

use crate::time::Timestamp;
use crate::units::Bytes;
use std::fmt::Write;

/// A JSON document that is being written.
pub struct Writer {
    text: String,
    spacing: Spacing,
    depth: usize,
    /// Nothing has been written yet in the current object or array.
    is_empty: bool,
}

/// Whether a document is for programs or for people.
#[derive(Clone, Copy, PartialEq)]
pub enum Spacing {
    OneLine,
    Indented,
}

/// A value that can write itself.
pub trait ToJson {
    fn write(&self, out: &mut Writer);
}

/// The keys and values of an object.
pub type Fields<'a> = [(&'a str, &'a dyn ToJson)];

/// One line of JSON, without a line end.
pub fn compact(value: &dyn ToJson) -> String {
    document(value, Spacing::OneLine)
}

pub fn document(value: &dyn ToJson, spacing: Spacing) -> String {
    let mut out = Writer::new(spacing);
    value.write(&mut out);
    out.text
}

impl Writer {
    pub fn new(spacing: Spacing) -> Writer {
        Writer {
            text: String::new(),
            spacing,
            depth: 0,
            is_empty: true,
        }
    }

    /// What has been written since the last call, so that a long document need not be held whole.
    pub fn take_text(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub fn object(&mut self, fields: &Fields<'_>) {
        self.object_with(|out| out.fields(fields));
    }

    pub fn object_with(&mut self, fill: impl FnOnce(&mut Writer)) {
        self.open('{');
        fill(self);
        self.close('}');
    }

    pub fn fields(&mut self, fields: &Fields<'_>) {
        for &(key, value) in fields {
            self.field(key, value);
        }
    }

    pub fn field(&mut self, key: &str, value: &dyn ToJson) {
        self.begin_field(key);
        value.write(self);
    }

    /// The next value written is that of `key` in the open object.
    pub fn begin_field(&mut self, key: &str) {
        self.item(&key);
        self.text.push_str(match self.spacing {
            Spacing::OneLine => ":",
            Spacing::Indented => ": ",
        });
    }

    pub fn array(&mut self, items: &[&dyn ToJson]) {
        self.array_with(|out| {
            for &item in items {
                out.item(item);
            }
        });
    }

    pub fn array_with(&mut self, fill: impl FnOnce(&mut Writer)) {
        self.open('[');
        fill(self);
        self.close(']');
    }

    pub fn item(&mut self, value: &dyn ToJson) {
        self.begin_item();
        value.write(self);
    }

    /// The next value written is an item of the open array.
    pub fn begin_item(&mut self) {
        if !self.is_empty {
            self.text.push(',');
        }
        self.is_empty = false;
        self.new_line();
    }

    fn open(&mut self, bracket: char) {
        self.text.push(bracket);
        self.depth += 1;
        self.is_empty = true;
    }

    fn close(&mut self, bracket: char) {
        self.depth -= 1;
        if !self.is_empty {
            self.new_line();
        }
        self.text.push(bracket);
        // The enclosing object or array holds at least the one that was just closed.
        self.is_empty = false;
    }

    fn new_line(&mut self) {
        if self.spacing == Spacing::Indented {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n("  ", self.depth));
        }
    }
}

/// A value written by a closure.
pub struct With<F: Fn(&mut Writer)>(pub F);

impl<F: Fn(&mut Writer)> ToJson for With<F> {
    fn write(&self, out: &mut Writer) {
        let With(write) = self;
        write(out);
    }
}

/// An array with one entry for each item.
pub fn each<T>(
    items: impl Iterator<Item = T> + Clone,
    write: impl Fn(&mut Writer, T),
) -> impl ToJson {
    With(move |out: &mut Writer| {
        out.array_with(|out| {
            for item in items.clone() {
                out.begin_item();
                write(out, item);
            }
        })
    })
}

impl ToJson for str {
    fn write(&self, out: &mut Writer) {
        out.text.push('"');
        for character in self.chars() {
            // `<` is escaped so that the text can stand inside an HTML script element.
            let is_unsafe = character == '<' || crate::text::harmless(character) != character;
            if matches!(character, '"' | '\\') {
                out.text.extend(['\\', character]);
            } else if is_unsafe {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    let _ = write!(out.text, "\\u{unit:04x}");
                }
            } else {
                out.text.push(character);
            }
        }
        out.text.push('"');
    }
}

impl ToJson for f64 {
    /// Three decimals at most: no sensor is finer, and binary fractions would print seventeen.
    fn write(&self, out: &mut Writer) {
        if !self.is_finite() {
            out.text.push_str("null");
            return;
        }
        let _ = write!(out.text, "{self:.3}");
        // Trailing zeros go, but one decimal stays so that the number still reads as a fraction.
        while out.text.ends_with('0') && !out.text.ends_with(".0") {
            out.text.pop();
        }
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl ToJson for $integer {
            fn write(&self, out: &mut Writer) {
                out.text.push_str(itoa::Buffer::new().format(*self));
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, usize, i32, i64);

impl ToJson for bool {
    fn write(&self, out: &mut Writer) {
        out.text.push_str(if *self { "true" } else { "false" });
    }
}

impl ToJson for String {
    fn write(&self, out: &mut Writer) {
        self.as_str().write(out);
    }
}

impl ToJson for Bytes {
    fn write(&self, out: &mut Writer) {
        self.0.write(out);
    }
}

impl ToJson for Timestamp {
    fn write(&self, out: &mut Writer) {
        self.to_string().write(out);
    }
}

impl<T: ToJson + ?Sized> ToJson for &T {
    fn write(&self, out: &mut Writer) {
        (*self).write(out);
    }
}

impl<T: ToJson> ToJson for Option<T> {
    fn write(&self, out: &mut Writer) {
        match self {
            Some(value) => value.write(out),
            None => out.text.push_str("null"),
        }
    }
}

impl<T: ToJson> ToJson for Vec<T> {
    fn write(&self, out: &mut Writer) {
        out.array_with(|out| {
            for item in self {
                out.item(item);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_from_an_independent_parser() {
        crate::fuzz::check_text(&["a\"b\\c\n</script>\u{202e}\u{e0001}渲"], |text| {
            let written = compact(&text);
            assert!(!written.contains(['<', '\n', '\x1b']));
            assert_eq!(serde_json::from_str::<String>(&written).unwrap(), text);
        });
    }

    #[test]
    fn numbers_keep_their_type_and_empty_containers_stay_short() {
        let empty: Vec<u8> = Vec::new();
        let value = With(|out: &mut Writer| {
            out.array(&[&100.0, &0.1234, &f64::NAN, &u64::MAX, &empty, &1])
        });
        assert_eq!(
            compact(&value),
            "[100.0,0.123,null,18446744073709551615,[],1]"
        );
    }
}
