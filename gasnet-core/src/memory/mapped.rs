//! Transfers and atomics on mapped memory, and a Long's copy. Each is complete on return, so a fence orders it before
//! the client's later accesses.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
#[cfg(not(all(test, loom)))]
use std::sync::atomic::fence;

#[cfg(all(test, loom))]
use loom::sync::atomic::fence;

use super::Span;

#[inline]
pub(crate) fn put(mapped: Span, source: Span) {
    mapped.copy_from(source);
    fence(Release);
}

#[inline]
pub(crate) fn get(destination: Span, mapped: Span) {
    destination.copy_from(mapped);
    fence(Acquire);
}

#[inline]
pub(crate) fn fill(mapped: Span, byte: u8) {
    mapped.fill(byte);
    fence(Release);
}

/// Follows the copies of a non-contiguous put or get.
#[inline(always)]
pub(crate) fn end_scattered() {
    fence(AcqRel);
}

/// Makes a relaxed atomic, or the kernel's copy, release and acquire. An acquiring update would not do: it orders only
/// its load before later accesses, and so a later put could pass its store.
#[inline(always)]
pub(crate) fn fenced<R>(operation: impl FnOnce() -> R) -> R {
    fence(Release);
    let result = operation();
    fence(AcqRel);
    result
}
