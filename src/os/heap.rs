//! The unit tests' allocator, which counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// What a piece of code has allocated.
#[derive(Clone, Copy, Default)]
pub struct HeapUse {
    pub allocations: usize,
    pub peak_bytes: isize,
    live_bytes: isize,
}

thread_local! {
    static HEAP: Cell<HeapUse> = const {
        Cell::new(HeapUse { allocations: 0, peak_bytes: 0, live_bytes: 0 })
    };
}

struct Counting;

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let HeapUse {
            allocations,
            peak_bytes,
            live_bytes,
        } = HEAP.get();
        let live_bytes = live_bytes + layout.size() as isize;
        HEAP.set(HeapUse {
            allocations: allocations + 1,
            peak_bytes: peak_bytes.max(live_bytes),
            live_bytes,
        });
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.set(HeapUse {
            live_bytes: HEAP.get().live_bytes - layout.size() as isize,
            ..HEAP.get()
        });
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
