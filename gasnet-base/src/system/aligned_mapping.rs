//! Mappings that are aligned to more than the kernel's page.

use std::ffi::c_void;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Maps new memory at an address that equals `offset` modulo `alignment`. Panics unless all three are whole pages.
pub fn map_aligned(
    len: usize,
    alignment: usize,
    offset: usize,
    access: ProtFlags,
    flags: MapFlags,
) -> rustix::io::Result<*mut c_void> {
    let page = rustix::param::page_size();
    assert!(alignment.is_power_of_two() && (len | alignment | offset).is_multiple_of(page));
    let slack = alignment - page;
    // SAFETY: a new mapping overlaps nothing, and only its two ends are given back.
    unsafe {
        let all = mmap_anonymous(std::ptr::null_mut(), len.saturating_add(slack), access, flags - MapFlags::FIXED)?;
        let skipped = offset.wrapping_sub(all.addr()) % alignment;
        let ends = [(all, skipped), (all.byte_add(skipped + len), slack - skipped)];
        ends.into_iter().filter(|&(_, len)| len > 0).for_each(|(start, len)| _ = munmap(start, len));
        Ok(all.byte_add(skipped))
    }
}
