//! Reads Protocol Buffers in place, without a schema.
//! <https://protobuf.dev/programming-guides/encoding/>

/// A field's tag holds its wire type in the low bits, and its number above them.
const WIRE_TYPE_BITS: u32 = 3;
const WIRE_TYPE_MASK: u64 = (1 << WIRE_TYPE_BITS) - 1;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_PREFIXED: u64 = 2;
const FIXED_32: u64 = 5;

/// A field's value as it lies on the wire.
#[derive(Clone, Copy)]
enum Wire<'a> {
    Number(u64),
    /// Fixed-width values too: one double and a packed list of one are the same bytes.
    Bytes(&'a [u8]),
}

struct Field<'a> {
    number: u64,
    value: Wire<'a>,
}

/// A message whose fields are known to be well formed.
#[derive(Clone, Copy, Default)]
pub struct ProtoMessage<'a> {
    bytes: &'a [u8],
}

/// A variable-length number, and what follows it.
pub fn varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    const MAX_BYTES: usize = 10;
    const CONTINUES: u8 = 0x80;
    let mut value = 0;
    // Each byte brings seven bits, the lowest first.
    for (position, &byte) in bytes.iter().enumerate().take(MAX_BYTES) {
        value |= u64::from(byte & !CONTINUES) << (7 * position);
        if byte & CONTINUES == 0 {
            return Some((value, &bytes[position + 1..]));
        }
    }
    None
}

/// The first field, and what follows it.
fn split_field(bytes: &[u8]) -> Option<(Field<'_>, &[u8])> {
    let (tag, rest) = varint(bytes)?;
    let number = tag >> WIRE_TYPE_BITS;
    if number == 0 {
        return None;
    }
    let (value, rest) = split_value(tag & WIRE_TYPE_MASK, rest)?;
    Some((Field { number, value }, rest))
}

fn split_value(wire_type: u64, bytes: &[u8]) -> Option<(Wire<'_>, &[u8])> {
    let (value, rest) = match wire_type {
        VARINT => {
            let (value, rest) = varint(bytes)?;
            return Some((Wire::Number(value), rest));
        }
        FIXED_64 => bytes.split_at_checked(size_of::<u64>())?,
        FIXED_32 => bytes.split_at_checked(size_of::<u32>())?,
        LENGTH_PREFIXED => {
            let (length, rest) = varint(bytes)?;
            rest.split_at_checked(usize::try_from(length).ok()?)?
        }
        _ => return None,
    };
    Some((Wire::Bytes(value), rest))
}

impl<'a> ProtoMessage<'a> {
    /// `None` unless `bytes` is whole fields and nothing else.
    pub fn parse(bytes: &'a [u8]) -> Option<ProtoMessage<'a>> {
        let mut rest = bytes;
        while !rest.is_empty() {
            let (_, after) = split_field(rest)?;
            rest = after;
        }
        Some(ProtoMessage { bytes })
    }

    fn values(self, number: u64) -> impl Iterator<Item = Wire<'a>> {
        let mut rest = self.bytes;
        std::iter::from_fn(move || {
            loop {
                let (field, after) = split_field(rest)?;
                rest = after;
                if field.number == number {
                    return Some(field.value);
                }
            }
        })
    }

    /// A repeated field of messages or strings.
    pub fn list(self, number: u64) -> impl Iterator<Item = ProtoMessage<'a>> {
        self.values(number).filter_map(|value| match value {
            Wire::Bytes(bytes) => Some(ProtoMessage { bytes }),
            Wire::Number(_) => None,
        })
    }

    /// An absent field reads as an empty message.
    pub fn message(self, number: u64) -> ProtoMessage<'a> {
        self.list(number).last().unwrap_or_default()
    }

    /// An absent field reads as 0.
    pub fn unsigned(self, number: u64) -> u64 {
        match self.values(number).last() {
            Some(Wire::Number(value)) => value,
            _ => 0,
        }
    }

    /// A repeated field of doubles, whether packed or not.
    pub fn doubles(self, number: u64) -> impl Iterator<Item = f64> {
        self.list(number).flat_map(|packed| {
            let (doubles, _remainder) = packed.bytes.as_chunks();
            doubles.iter().map(|&bytes| f64::from_le_bytes(bytes))
        })
    }

    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// A string that is safe to print and of bounded length. An absent field reads as empty.
    pub fn name(self, number: u64) -> String {
        crate::text::clean_name(self.message(number).bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MESSAGE: &[u8] =
        b"\x08\x96\x01\x12\x02hi\x1a\x02\x08\x07\x21\0\0\0\0\0\0\xf8\x3f\x22\x08\0\0\0\0\0\0\0\x40";

    #[test]
    fn reads_each_wire_type() {
        let message = ProtoMessage::parse(MESSAGE).unwrap();
        assert_eq!(message.unsigned(1), 150);
        assert_eq!(message.name(2), "hi");
        assert_eq!(message.message(3).unsigned(1), 7);
        assert_eq!(Vec::from_iter(message.doubles(4)), [1.5, 2.0]);
        assert!(ProtoMessage::parse(&MESSAGE[..MESSAGE.len() - 1]).is_none());
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&[MESSAGE], |bytes| {
            let message = ProtoMessage::parse(bytes).unwrap_or(ProtoMessage { bytes });
            (
                message.unsigned(1),
                message.name(2),
                message.message(3).unsigned(1),
                message.doubles(4).count(),
            )
        });
    }
}
