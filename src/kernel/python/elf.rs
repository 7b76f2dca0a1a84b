//! The dynamic symbols of an executable or a library, as the loader has left them in memory
//! (elf(5)). No file is opened, so it may be stripped, deleted, or in another mount namespace.

use super::Memory;

const MAGIC_64_BIT_LITTLE_ENDIAN: [u8; 6] = *b"\x7fELF\x02\x01";
const PROGRAM_HEADER_BYTES: u64 = 56;
const SYMBOL_BYTES: u64 = 24;
const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const MAX_HEADERS: u16 = 64;
const MAX_DYNAMIC_ENTRIES: u64 = 256;
/// How many symbols of one hash bucket are tried.
const MAX_CHAIN: usize = 256;

/// Where the tables of one file lie.
#[derive(Default)]
pub struct Symbols {
    /// What the loader has added to each address in the file.
    bias: u64,
    table: u64,
    names: u64,
    gnu_hash: Option<u64>,
    hash: Option<u64>,
}

impl Symbols {
    /// `base` is where the file's first page lies.
    pub fn of(memory: &dyn Memory, base: u64) -> Option<Symbols> {
        if memory.array(base, 0)? != MAGIC_64_BIT_LITTLE_ENDIAN {
            return None;
        }
        let headers = base.checked_add(memory.word(base, 32)?)?;
        let count = u16::from_le_bytes(memory.array(base, 56)?).min(MAX_HEADERS);
        let address_of = |kind| {
            let mut offsets = (0..u64::from(count)).map(|number| number * PROGRAM_HEADER_BYTES);
            memory.word(
                headers,
                offsets.find(|&at| memory.half_word(headers, at) == Some(kind))? + 16,
            )
        };
        let bias = base.wrapping_sub(address_of(PT_LOAD)?);
        let dynamic = address_of(PT_DYNAMIC)?.wrapping_add(bias);
        let mut symbols = Symbols {
            bias,
            ..Symbols::default()
        };
        for entry in 0..MAX_DYNAMIC_ENTRIES {
            let value = memory.word(dynamic, entry * 16 + 8)?;
            // glibc adds the bias to these entries, and musl does not.
            let address = if value < base {
                value.wrapping_add(bias)
            } else {
                value
            };
            match memory.word(dynamic, entry * 16)? {
                0 => break,
                DT_SYMTAB => symbols.table = address,
                DT_STRTAB => symbols.names = address,
                DT_GNU_HASH => symbols.gnu_hash = Some(address),
                DT_HASH => symbols.hash = Some(address),
                _ => {}
            }
        }
        Some(symbols)
    }

    /// The address of a symbol that this file defines.
    pub fn find(&self, memory: &dyn Memory, name: &str) -> Option<u64> {
        let candidates = match self.gnu_hash {
            Some(table) => by_gnu_hash(memory, table, name),
            None => by_hash(memory, self.hash?, name),
        };
        candidates?.into_iter().find_map(|number| {
            let entry = u64::from(number) * SYMBOL_BYTES;
            let name_at = memory.half_word(self.table, entry)?;
            let found = memory.bytes(self.names, name_at.into(), name.len() as u64 + 1)?;
            let is_defined = memory.array(self.table, entry + 6)? != [0, 0];
            let address = memory.word(self.table, entry + 8)?.wrapping_add(self.bias);
            (is_defined && found.strip_suffix(&[0]) == Some(name.as_bytes())).then_some(address)
        })
    }
}

/// The numbers of the symbols that may have this name.
fn by_gnu_hash(memory: &dyn Memory, table: u64, name: &str) -> Option<Vec<u32>> {
    let entry = |number: u64| memory.half_word(table, number * 4);
    let hash = name.bytes().fold(5381u32, |hash, byte| {
        hash.wrapping_mul(33).wrapping_add(byte.into())
    });
    let (bucket_count, first_symbol) = (entry(0)?, entry(1)?);
    let buckets = 4 + 2 * u64::from(entry(2)?);
    let chains = buckets + u64::from(bucket_count);
    let first = entry(buckets + u64::from(hash.checked_rem(bucket_count)?))?;
    let mut candidates = Vec::new();
    for number in (first..u32::MAX).take(MAX_CHAIN) {
        // The lowest bit marks the last symbol of a bucket.
        let stored = entry(chains + u64::from(number.checked_sub(first_symbol)?))?;
        if stored | 1 == hash | 1 {
            candidates.push(number);
        }
        if stored & 1 == 1 {
            break;
        }
    }
    Some(candidates)
}

/// As [`by_gnu_hash`], for the older kind of table.
fn by_hash(memory: &dyn Memory, table: u64, name: &str) -> Option<Vec<u32>> {
    let entry = |number: u64| memory.half_word(table, number * 4);
    let hash = name.bytes().fold(0u32, |hash, byte| {
        let hash = (hash << 4).wrapping_add(byte.into());
        (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
    });
    let bucket_count = entry(0)?;
    let first = entry(2 + u64::from(hash.checked_rem(bucket_count)?));
    let chain = std::iter::successors(first, |&number| {
        entry(2 + u64::from(bucket_count) + u64::from(number))
    });
    Some(
        chain
            .take_while(|&number| number != 0)
            .take(MAX_CHAIN)
            .collect(),
    )
}
