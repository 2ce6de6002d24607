//! Aligned memory for packets.

use std::sync::LazyLock;

use gasnet_base::spin_lock::SpinLock;
use gasnet_core::conduit::MESSAGE_ALIGN;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::wire::{HEADER, MAX_PACKET};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(16))]
pub(crate) struct Aligned([u8; MESSAGE_ALIGN]);

/// Room for the largest frame of a packet, and a little of what follows it.
pub(crate) type FrameBuffer = [Aligned; (HEADER + MAX_PACKET + 4096) / MESSAGE_ALIGN];

/// So that a moment's many backlogs cost nothing afterwards.
const MOST_FREE: usize = 32;
/// A shorter packet that must be kept gets memory of its own size.
const LEAST_IN_BUFFER: usize = 16 << 10;

static FREE: LazyLock<SpinLock<Vec<Box<FrameBuffer>>>> = LazyLock::new(SpinLock::default);

pub(crate) fn take() -> Box<FrameBuffer> {
    FREE.with(Vec::pop).unwrap_or_else(|| FrameBuffer::new_box_zeroed().expect("memory for a packet"))
}

pub(crate) fn give_back(buffer: Box<FrameBuffer>) {
    FREE.with(|free| free.extend((free.len() < MOST_FREE).then_some(buffer)));
}

/// A packet that outlasts the call in which it began.
pub(crate) struct OwnedPacket {
    storage: Box<[Aligned]>,
    len: usize,
}

impl OwnedPacket {
    /// With any content.
    pub(crate) fn new(len: usize) -> Self {
        match len {
            ..LEAST_IN_BUFFER => Self { storage: vec![Aligned::new_zeroed(); len.div_ceil(MESSAGE_ALIGN)].into(), len },
            _ => Self::in_buffer(take(), len),
        }
    }

    pub(crate) fn in_buffer(buffer: Box<FrameBuffer>, len: usize) -> Self {
        Self { storage: buffer, len }
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        &mut self.storage.as_mut_bytes()[..self.len]
    }

    pub(crate) fn extent(&self) -> (*const u8, usize) {
        (self.storage.as_ptr().cast(), self.len)
    }
}

impl Drop for OwnedPacket {
    fn drop(&mut self) {
        if let Ok(buffer) = std::mem::take(&mut self.storage).try_into() {
            give_back(buffer);
        }
    }
}
