//! A hint that memory will be read soon.

/// Starts loading the cache line of `target` without waiting for it.
#[inline(always)]
#[allow(unsafe_code, reason = "stable Rust has no safe prefetch")]
pub(crate) fn prefetch<T: ?Sized>(target: &T) {
    let address = std::ptr::from_ref(target).cast::<i8>();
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
