//! Seeded property tests for parsers: no mutation of a valid input may panic or take much memory.

use crate::os::heap::heap_use;

const SEEDS: u64 = 1500;
const MAX_MUTATIONS: usize = 4;
/// The most bytes that one mutation removes, repeats or overwrites.
const LONGEST_RANGE: usize = 40;
const MAX_REPEATS: usize = 200;
const OVERLONG_NUMBER: [u8; 400] = [b'9'; 400];

/// A parser may use this much heap for any input, and some more for each byte of it.
const HEAP_ALLOWANCE: usize = 160 * 1024;
const HEAP_PER_INPUT_BYTE: usize = 128;

/// Separators, broken and wide characters, and the largest numbers.
const AWKWARD: [&[u8]; 16] = [
    b"\n",
    b"\r\n",
    b"\0",
    b" ",
    b":",
    b"-",
    b"/",
    b".",
    b"\"",
    b"\\",
    b"[",
    b")",
    b"\xff",
    b"\xe6\xb8\xb2",
    b"18446744073709551615",
    b"ffffffffffffffff",
];

/// A linear congruential generator with Knuth's MMIX constants. It starts from the seed given.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        const MULTIPLIER: u64 = 6364136223846793005;
        const INCREMENT: u64 = 1442695040888963407;
        let Random(state) = self;
        *state = state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
        // The low bits of such a generator repeat too soon.
        let high_bits = (*state >> 33) as usize;
        high_bits % bound.max(1)
    }
}

fn insert(input: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    input.splice(position..position, bytes.iter().copied());
}

fn mutate(input: &mut Vec<u8>, random: &mut Random) {
    let start = random.below(input.len() + 1);
    let longest = (input.len() - start).min(LONGEST_RANGE);
    let end = start + random.below(longest + 1);
    match random.below(7) {
        0 => input.truncate(start),
        1 => {
            input.drain(start..end);
        }
        2 => {
            let repeated = input[start..end].repeat(random.below(MAX_REPEATS));
            insert(input, start, &repeated);
        }
        3 => insert(input, start, &OVERLONG_NUMBER),
        4 => {
            for byte in &mut input[start..end] {
                *byte = random.below(256) as u8;
            }
        }
        _ => insert(input, start, AWKWARD[random.below(AWKWARD.len())]),
    }
}

pub fn check<T>(valid: &[impl AsRef<[u8]>], parse: impl Fn(&[u8]) -> T) {
    for seed in 0..SEEDS {
        let mut random = Random(seed);
        let mut input = valid[seed as usize % valid.len()].as_ref().to_vec();
        let mutations = 1 + random.below(MAX_MUTATIONS);
        for _ in 0..mutations {
            mutate(&mut input, &mut random);
        }
        let peak = heap_use(|| parse(&input)).peak_bytes as usize;
        assert!(
            peak <= HEAP_ALLOWANCE + HEAP_PER_INPUT_BYTE * input.len(),
            "seed {seed}: {peak} bytes for {}",
            input.len()
        );
    }
}

pub fn check_text<T>(valid: &[&str], parse: impl Fn(&str) -> T) {
    check(valid, |bytes| parse(&String::from_utf8_lossy(bytes)));
}
