//! Put, get and fill on mapped memory, and a Long's copy. Each is complete on return, so a fence orders it before the
//! client's later accesses.

use std::sync::atomic::Ordering::{Acquire, Release};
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
