//! Registered buffers that stand in for local memory which is not.

use super::free_list::FreeList;
use crate::conduit::{Access, LocalKey, Network};
use crate::{Result, Span};

pub const BOUNCE_BYTES: usize = 16 * 1024;
const BUFFERS: u32 = 64;

#[derive(Clone, Copy)]
#[repr(align(4096))]
struct Buffer(#[expect(dead_code, reason = "only the adapter and spans touch it")] [u8; BOUNCE_BYTES]);

pub struct BouncePool {
    address: usize,
    pub(super) key: LocalKey,
    free: FreeList,
}

/// One buffer, until it goes back to the pool.
pub struct Bounce {
    pub span: Span,
    index: u32,
}

impl BouncePool {
    pub fn new(network: &dyn Network) -> Result<Self> {
        let buffers = Box::leak(Box::<[Buffer]>::new_uninit_slice(BUFFERS as usize));
        let (start, len) = (buffers.as_mut_ptr().cast::<u8>(), size_of_val(buffers));
        // SAFETY: the memory is never freed.
        let registration = unsafe { network.register(start, len, Access::LocalWrite)? };
        Ok(Self { address: start.expose_provenance(), key: registration.local, free: FreeList::new(BUFFERS) })
    }

    /// The first `len` bytes of a free buffer, or all of it if that is less.
    pub(super) fn take(&self, len: usize) -> Option<Bounce> {
        let index = self.free.take()?;
        // SAFETY: taking its index made the buffer this thread's.
        let span = unsafe { Span::at(self.address + index as usize * BOUNCE_BYTES, len.min(BOUNCE_BYTES)) };
        Some(Bounce { span, index })
    }

    pub(super) fn give_back(&self, bounce: Bounce) {
        self.free.give_back(bounce.index);
    }
}
