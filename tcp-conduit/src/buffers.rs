//! Aligned memory for packets.

use gasnet_base::spin_lock::SpinLock;
use gasnet_core::conduit::MESSAGE_ALIGN;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::wire::{HEADER, MAX_PACKET};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(16))]
pub(crate) struct Aligned([u8; MESSAGE_ALIGN]);

/// Room for the largest frame of a packet, and a little of what follows it.
pub(crate) type FrameBuffer = [Aligned; (HEADER + MAX_PACKET + 4096) / MESSAGE_ALIGN];

/// A call holds a buffer only while it runs, so their number follows the threads and not the peers.
#[derive(Default)]
pub(crate) struct FrameBuffers(SpinLock<Vec<Box<FrameBuffer>>>);

impl FrameBuffers {
    pub(crate) fn take(&self) -> Box<FrameBuffer> {
        self.0.with(Vec::pop).unwrap_or_else(|| FrameBuffer::new_box_zeroed().expect("memory for a packet"))
    }

    pub(crate) fn give_back(&self, buffer: Box<FrameBuffer>) {
        self.0.with(|free| free.push(buffer));
    }
}

/// A packet that outlasts the read in which it began.
pub(crate) struct OwnedPacket {
    storage: Vec<Aligned>,
    len: usize,
}

impl OwnedPacket {
    pub(crate) fn zeroed(len: usize) -> Self {
        Self { storage: vec![Aligned::new_zeroed(); len.div_ceil(MESSAGE_ALIGN)], len }
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        &mut self.storage.as_mut_bytes()[..self.len]
    }
}
