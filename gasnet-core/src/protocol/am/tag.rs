//! What an active message keeps in the tag of its header.

use crate::topology::Target;
use crate::transport::{Header, padded};

/// From the bottom: the count of arguments (5 bits), the handler (8), and the receiver's and sender's endpoints (6 each).
#[derive(Clone, Copy)]
pub(in crate::protocol) struct Tag(pub(in crate::protocol) u32);

impl Tag {
    /// The count is at most [`super::MAX_ARGUMENTS`].
    #[inline]
    pub(in crate::protocol) fn new(target: Target, handler: u8, count: usize) -> Self {
        let endpoints = u32::from(target.endpoint & 63) | u32::from(target.local_endpoint & 63) << 6;
        Self(count as u32 | u32::from(handler) << 5 | endpoints << 13)
    }

    #[inline]
    pub(super) fn of(header: Header) -> Self {
        Self(header.tag())
    }

    #[inline]
    pub(super) fn count(self) -> usize {
        self.0 as usize & 31
    }

    #[inline]
    pub(super) fn handler(self) -> u8 {
        (self.0 >> 5) as u8
    }
}

/// The sender of a message, as its receiver would address it.
#[inline]
pub(super) fn origin(header: Header) -> Target {
    let [local_endpoint, endpoint] = [13, 19].map(|shift| (header.tag() >> shift) as u8 & 63);
    Target { peer: header.source(), endpoint, local_endpoint }
}

/// The bytes that this many arguments take at the start of a body.
#[inline]
pub(super) fn arguments_len(count: usize) -> usize {
    padded(count * size_of::<i32>())
}
