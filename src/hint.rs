//! Hints about how memory will be used. They change nothing but speed.
#![allow(unsafe_code, reason = "stable Rust has no safe form of these")]

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Starts loading the cache line of `target` without waiting for it. Any address will do.
#[inline(always)]
pub(crate) fn prefetch<T>(target: *const T) {
    let address = target.cast::<i8>();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch neither faults nor changes memory.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address, std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch neither faults nor changes memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// [`prefetch`] for each cache line of `len` bytes.
#[inline(always)]
pub(crate) fn prefetch_bytes(start: *const u8, len: usize) {
    (0..len).step_by(64).for_each(|offset| prefetch(start.wrapping_add(offset)));
}

/// Readies a new allocation that is about to be filled. Huge pages spare a random access most of
/// its address translation, and taking the page faults in one go spares many writes a pause each.
pub(crate) fn will_fill<T>(memory: &mut [T]) {
    #[cfg(target_os = "linux")]
    if size_of_val(memory) >= 64 << 10 {
        use rustix::mm::{Advice, madvise};
        // No more than takes a few milliseconds. Where pages are larger, it may be refused.
        let populated = size_of_val(memory).min(4 * HUGE_PAGE);
        for (advice, page, len) in [
            (Advice::LinuxHugepage, HUGE_PAGE, size_of_val(memory)),
            (Advice::LinuxPopulateWrite, 4096, populated),
        ] {
            let skipped = memory.as_ptr().addr().wrapping_neg() % page;
            let start = memory.as_mut_ptr().wrapping_byte_add(skipped).cast();
            // SAFETY: the whole pages lie within `memory`, and neither advice changes their contents.
            let _ = unsafe { madvise(start, len.saturating_sub(skipped) / page * page, advice) };
        }
    }
    let _ = memory;
}
