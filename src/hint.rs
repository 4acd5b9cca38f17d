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

/// Asks for huge pages under as much of a new allocation as they fit in. That spares it most of
/// its page faults, and a random access most of its address translation.
pub(crate) fn prefer_huge_pages<T>(memory: &mut [T]) {
    let skipped = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let start = memory.as_mut_ptr().wrapping_byte_add(skipped);
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    #[cfg(target_os = "linux")]
    if len > 0 {
        // SAFETY: the range is within `memory`, and this advice leaves its contents as they are.
        let _ =
            unsafe { rustix::mm::madvise(start.cast(), len, rustix::mm::Advice::LinuxHugepage) };
    }
    let _ = (start, len);
}
