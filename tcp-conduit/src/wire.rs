//! What a connection carries: one [`Hello`] from the rank that dialled, and then frames in both directions.

use gasnet_base::Rank;
use gasnet_core::conduit::{DEFAULT_MAX_MEDIUM, MESSAGE_OVERHEAD};
use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

pub(crate) const MAX_PACKET: usize = DEFAULT_MAX_MEDIUM + MESSAGE_OVERHEAD;
pub(crate) const HEADER: usize = size_of::<Header>();

/// Random, and told only to the job's ranks. Each listener has its own.
pub(crate) type Token = [u8; 16];

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Hello {
    /// That of the rank which was dialled.
    pub token: Token,
    pub from: Rank,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u32)]
pub(crate) enum Kind {
    /// `len` bytes follow, for core.
    Packet = 1,
    /// `len` bytes follow, for `address`.
    Put,
    /// Asks for `len` bytes at `address`.
    Get,
    /// The oldest transfer without an answer was a put, and its data is in place.
    PutDone,
    /// That transfer was a get, and its `len` bytes follow.
    GetData,
    /// The job has ended well, so the end of the connection is no fault.
    Goodbye,
}

/// The start of a frame.
#[derive(Clone, Copy, Debug, TryFromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Header {
    pub kind: Kind,
    pub len: u32,
    pub address: u64,
}

impl Header {
    pub(crate) fn new(kind: Kind, len: usize, address: usize) -> Self {
        Self { kind, len: len.try_into().expect("the limits keep a frame below 4 GiB"), address: address as u64 }
    }

    /// How many bytes follow it.
    pub(crate) fn body_len(&self) -> usize {
        if matches!(self.kind, Kind::Packet | Kind::Put | Kind::GetData) { self.len as usize } else { 0 }
    }
}
