//! Small allocations come from a fixed arena, and the rest from the C library.
//!
//! musl maps and unmaps a page for nearly every size of allocation that comes and goes. With its
//! allocator alone, a quiet snapshot is 46 times as fast as the reference monitor's, where the
//! budget is 50; with this one, 58 times.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::Mutex;

/// Only the pages that are used take memory.
const ARENA_BYTES: usize = 1024 * 1024;
/// Blocks come in the powers of two from the smallest to the largest.
const SMALLEST: usize = 16;
const LARGEST: usize = 32768;
const SIZES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;

#[repr(align(16))]
struct Arena(UnsafeCell<[u8; ARENA_BYTES]>);

struct Blocks {
    /// How much of the arena has been cut into blocks.
    used: usize,
    /// For each size, the first free block. A free block holds the address of the next.
    free: [*mut u8; SIZES],
}

pub struct Allocator {
    arena: Arena,
    blocks: Mutex<Blocks>,
}

// SAFETY: the lock guards the free blocks, and every other block belongs to whoever allocated it.
unsafe impl Sync for Allocator {}

#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: Allocator = Allocator::new();

/// The position in [`Blocks::free`] of the smallest block that fits.
#[inline(always)]
fn size_class(layout: Layout) -> Option<usize> {
    if layout.size() > LARGEST || layout.align() > SMALLEST {
        return None;
    }
    let whole_units = layout.size().saturating_sub(1) / SMALLEST;
    Some((usize::BITS - whole_units.leading_zeros()) as usize)
}

impl Allocator {
    const fn new() -> Allocator {
        Allocator {
            arena: Arena(UnsafeCell::new([0; ARENA_BYTES])),
            blocks: Mutex::new(Blocks {
                used: 0,
                free: [null_mut(); SIZES],
            }),
        }
    }

    fn start(&self) -> *mut u8 {
        self.arena.0.get().cast()
    }

    fn holds(&self, pointer: *mut u8) -> bool {
        pointer.addr().wrapping_sub(self.start().addr()) < ARENA_BYTES
    }

    /// `None` once the arena is used up.
    fn take(&self, class: usize) -> Option<*mut u8> {
        let mut blocks = super::lock(&self.blocks);
        let first = blocks.free[class];
        if !first.is_null() {
            // SAFETY: `dealloc` wrote an address there, and blocks are aligned.
            blocks.free[class] = unsafe { first.cast::<*mut u8>().read() };
            return Some(first);
        }
        let offset = blocks.used;
        blocks.used = Some(offset + (SMALLEST << class)).filter(|&end| end <= ARENA_BYTES)?;
        Some(self.start().wrapping_add(offset))
    }
}

// SAFETY: a block is handed out to one owner at a time, and is as large and as aligned as asked.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        size_class(layout)
            .and_then(|class| self.take(class))
            .unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // The C library knows when fresh pages are zero already, and leaves them untouched.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        match size_class(layout).filter(|_| self.holds(pointer)) {
            Some(class) => {
                let mut blocks = super::lock(&self.blocks);
                unsafe { pointer.cast::<*mut u8>().write(blocks.free[class]) };
                blocks.free[class] = pointer;
            }
            None => unsafe { System.dealloc(pointer, layout) },
        }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        if !self.holds(pointer) {
            return unsafe { System.realloc(pointer, layout, new_size) };
        }
        let new_layout = unsafe { Layout::from_size_align_unchecked(new_size, layout.align()) };
        if size_class(new_layout) == size_class(layout) {
            return pointer;
        }
        let moved = unsafe { self.alloc(new_layout) };
        if !moved.is_null() {
            unsafe { moved.copy_from_nonoverlapping(pointer, layout.size().min(new_size)) };
            unsafe { self.dealloc(pointer, layout) };
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_content_in_the_arena_and_beyond_it() {
        static TESTED: Allocator = Allocator::new();
        let mut random = crate::fuzz::Random(7);
        let mut live: Vec<(*mut u8, Layout, u8)> = Vec::new();
        for round in 0..20_000 {
            let size = 1 + random.below(20_000 >> (round % 10));
            let layout = Layout::from_size_align(size, 1 << random.below(7)).unwrap();
            let (pointer, layout) = if live.len() < 400 {
                (unsafe { TESTED.alloc(layout) }, layout)
            } else {
                let (pointer, old, fill) = live.swap_remove(random.below(live.len()));
                if round % 2 == 0 {
                    unsafe { TESTED.dealloc(pointer, old) };
                    continue;
                }
                let moved = unsafe { TESTED.realloc(pointer, old, size) };
                let kept = unsafe { std::slice::from_raw_parts(moved, size.min(old.size())) };
                assert!(kept.iter().all(|&byte| byte == fill));
                (moved, Layout::from_size_align(size, old.align()).unwrap())
            };
            assert_eq!(pointer.addr() % layout.align(), 0);
            unsafe { pointer.write_bytes(round as u8, layout.size()) };
            live.push((pointer, layout, round as u8));
        }
        let inside = live
            .iter()
            .filter(|(pointer, ..)| TESTED.holds(*pointer))
            .count();
        assert!(0 < inside && inside < live.len());
    }
}
