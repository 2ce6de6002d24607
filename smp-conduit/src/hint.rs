//! A load of a word that may no longer be a header.
//!
//! Between a thread's finding where a ring's next header will be and its load there, others may wrap the ring, so
//! that the word lies inside a payload. Any load in Rust would then race with the payload's plain writes. The
//! machine's own load has no such rule: to the compiler it yields an arbitrary number.

use crate::ring::Word;

/// The word's value if it is still a header, or else anything.
///
/// # Safety
/// `word` is aligned and mapped.
#[inline(always)]
pub unsafe fn load(word: *const Word) -> u64 {
    let value;
    // SAFETY: the caller says that the load cannot fault, and it changes nothing.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("mov {}, [{}]", lateout(reg) value, in(reg) word, options(nostack, readonly, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("ldr {}, [{}]", lateout(reg) value, in(reg) word, options(nostack, readonly, preserves_flags));
    }
    // SAFETY: as above. A volatile load is the nearest thing on other machines.
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    unsafe {
        value = word.cast::<u64>().read_volatile();
    }
    value
}

/// Starts to fetch the word's cache line for a write. Other processors go without: none has been measured.
#[inline(always)]
pub fn prefetch_for_write(word: &Word) {
    // SAFETY: a prefetch changes nothing and cannot fault. A CPU without this one takes it as a no-op.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) word, options(nostack, readonly, preserves_flags));
    }
    let _ = word;
}
