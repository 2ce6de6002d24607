//! The conduit contract. A rank has shared memory for its neighbours and, optionally, one network for the rest.
//!
//! No conduit call waits: it answers done, pending or try-again. Core owns every wait loop.

mod network;
mod shared;
mod survey;

pub use network::*;
pub use shared::*;
pub use survey::*;

/// Requests may wait for replies to drain. Replies never wait for a resource that requests hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Request = 0,
    Reply = 1,
}

/// Which messages a poll may deliver. The others wait. Completions are always reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    Everything,
    Replies,
    Nothing,
}

impl Intake {
    #[inline]
    pub fn admits(self, class: Class) -> bool {
        matches!((self, class), (Self::Everything, _) | (Self::Replies, Class::Reply))
    }
}

/// The most that core adds to a payload: its headers and 16 arguments.
pub const MESSAGE_OVERHEAD: usize = 144;

/// The default Medium limit of every conduit, and the most that shared memory carries.
pub const DEFAULT_MAX_MEDIUM: usize = 64 * 1024;

/// Message buffers are aligned to this on both sides, because clients cast payloads to structs.
pub const MESSAGE_ALIGN: usize = 16;

/// Keeps a value off its neighbours' cache lines, even for a prefetcher that fetches lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Apart<T>(pub T);
