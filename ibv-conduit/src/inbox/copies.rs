//! Packets that were copied to the heap, so that their buffers could be posted again at once.

use std::collections::VecDeque;

use gasnet_core::conduit::MESSAGE_ALIGN;
use zerocopy::{FromBytes, IntoBytes};

use crate::verbs::Sge;

#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C, align(16))]
struct Aligned([u8; MESSAGE_ALIGN]);

pub(super) struct CopiedPacket {
    blocks: Box<[Aligned]>,
    len: usize,
}

impl CopiedPacket {
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        &mut self.blocks.as_mut_bytes()[..self.len]
    }
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Copies {
    packets: VecDeque<CopiedPacket>,
    bytes: usize,
}

impl Copies {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// # Safety
    /// The range is readable, and the adapter is done with it.
    pub(super) unsafe fn push(&mut self, Sge { address, len, .. }: Sge) {
        let blocks = vec![Aligned([0; MESSAGE_ALIGN]); len.div_ceil(MESSAGE_ALIGN)].into();
        let mut packet = CopiedPacket { blocks, len };
        // SAFETY: the caller's promise.
        packet.bytes().copy_from_slice(unsafe { std::slice::from_raw_parts(address as *const u8, len) });
        self.bytes += len;
        self.packets.push_back(packet);
    }

    pub(super) fn take(&mut self, most: usize) -> Vec<CopiedPacket> {
        let packets = self.packets.drain(..most.min(self.packets.len()));
        packets.inspect(|packet| self.bytes -= packet.len).collect()
    }
}
