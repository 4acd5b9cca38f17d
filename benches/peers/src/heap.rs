//! Counts the bytes that Rust code holds on the heap.
//!
//! Each thread keeps its own balance and settles it with the shared total only when it has moved
//! by [`SLACK`], so an allocation costs one thread-local addition and threads do not contend.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

const SLACK: usize = 32 << 10;

static HELD: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static UNSETTLED: Cell<isize> = const { Cell::new(0) };
}

#[inline]
fn count(change: isize) {
    let balance = UNSETTLED.get() + change;
    if balance.unsigned_abs() < SLACK {
        UNSETTLED.set(balance);
    } else {
        UNSETTLED.set(0);
        PEAK.fetch_max(HELD.fetch_add(balance, Relaxed) + balance, Relaxed);
    }
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged, and `count` neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size.cast_signed() - layout.size().cast_signed());
        unsafe { System.realloc(ptr, layout, size) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        count(-layout.size().cast_signed());
        unsafe { System.dealloc(ptr, layout) }
    }
}

/// Watches how far the heap rises above where it stood at the start. Use one at a time.
pub struct Watch {
    baseline: isize,
}

impl Watch {
    pub fn start() -> Self {
        let baseline = HELD.load(Relaxed);
        PEAK.store(baseline, Relaxed);
        Self { baseline }
    }

    pub fn peak_percent_of(&self, budget: usize) -> f64 {
        100.0 * (PEAK.load(Relaxed) - self.baseline) as f64 / budget as f64
    }
}
