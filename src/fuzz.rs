//! Seeded property tests for parsers: no mutation of a valid input may panic or take much memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Default)]
pub struct HeapUse {
    pub allocations: usize,
    pub peak_bytes: isize,
    live_bytes: isize,
}

thread_local! {
    static HEAP: Cell<HeapUse> = const { Cell::new(HeapUse { allocations: 0, peak_bytes: 0, live_bytes: 0 }) };
}

struct Counting;

// SAFETY: every call goes to the system allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let HeapUse { allocations, peak_bytes, live_bytes } = HEAP.get();
        let live_bytes = live_bytes + layout.size() as isize;
        HEAP.set(HeapUse {
            allocations: allocations + 1,
            peak_bytes: peak_bytes.max(live_bytes),
            live_bytes,
        });
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.set(HeapUse { live_bytes: HEAP.get().live_bytes - layout.size() as isize, ..HEAP.get() });
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What `work` takes from the heap on this thread.
pub fn heap_use<T>(work: impl FnOnce() -> T) -> HeapUse {
    HEAP.set(HeapUse::default());
    drop(work());
    HEAP.get()
}

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound.max(1)
    }
}

fn mutate(input: &mut Vec<u8>, random: &mut Random) {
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
    let at = random.below(input.len() + 1);
    let end = at + random.below((input.len() - at).min(40) + 1);
    match random.below(7) {
        0 => input.truncate(at),
        1 => drop(input.drain(at..end)),
        2 => drop(input.splice(at..at, input[at..end].repeat(random.below(200)))),
        3 => drop(input.splice(at..at, [b'9'; 400])),
        4 => input[at..end].iter_mut().for_each(|byte| *byte = random.below(256) as u8),
        _ => drop(input.splice(at..at, AWKWARD[random.below(AWKWARD.len())].iter().copied())),
    }
}

pub fn check<T>(valid: &[impl AsRef<[u8]>], parse: impl Fn(&[u8]) -> T) {
    for seed in 0..1500 {
        let mut random = Random(seed);
        let mut input = valid[seed as usize % valid.len()].as_ref().to_vec();
        for _ in 0..=random.below(4) {
            mutate(&mut input, &mut random);
        }
        let peak = heap_use(|| parse(&input)).peak_bytes as usize;
        assert!(peak <= 160 * 1024 + 128 * input.len(), "seed {seed}: {peak} bytes for {}", input.len());
    }
}

pub fn check_text<T>(valid: &[&str], parse: impl Fn(&str) -> T) {
    check(valid, |bytes| parse(&String::from_utf8_lossy(bytes)));
}
