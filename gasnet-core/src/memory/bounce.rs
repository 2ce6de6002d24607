//! Registered buffers that stand in for local memory which is not.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::Span;
use super::free_list::FreeList;
use crate::conduit::{Access, LocalKey, Rma};
use gasnet_base::{Rank, Result};

pub(super) const BOUNCE_BYTES: usize = 16 * 1024;
const BUFFERS: u32 = 64;

#[derive(Clone, Copy)]
#[repr(align(4096))]
struct Buffer(#[expect(dead_code, reason = "only the adapter and spans touch it")] [u8; BOUNCE_BYTES]);

pub(super) struct BouncePool {
    address: usize,
    key: LocalKey,
    free: FreeList,
    /// The peer that each buffer was last taken for.
    peers: [AtomicU32; BUFFERS as usize],
}

/// One buffer, until it goes back to the pool.
pub(super) struct Bounce {
    pub span: Span,
    pub key: LocalKey,
    source: Source,
}

enum Source {
    Pool(u32),
    /// Registered for this one transfer.
    Heap(#[expect(dead_code, reason = "it is only kept alive")] Box<[Buffer]>),
}

impl BouncePool {
    pub(super) fn new(rma: &dyn Rma) -> Result<Self> {
        let buffers = Box::leak(Box::<[Buffer]>::new_uninit_slice(BUFFERS as usize));
        let (start, len) = (buffers.as_mut_ptr().cast::<u8>(), size_of_val(buffers));
        // SAFETY: the memory is never freed.
        let registration = unsafe { rma.register(start, len, Access::LocalWrite)? };
        let (free, peers) = (FreeList::new(BUFFERS), std::array::from_fn(|_| AtomicU32::default()));
        Ok(Self { address: start.expose_provenance(), key: registration.local, free, peers })
    }

    /// The first `len` bytes of a free buffer, or all of it if that is less. Where peers `may_stall`, they may have
    /// all of the pool for long, so a peer that has none of it gets a buffer of its own.
    pub(super) fn take(&self, rma: &dyn Rma, peer: Rank, len: usize, may_stall: bool) -> Option<Bounce> {
        let len = len.min(BOUNCE_BYTES);
        if let Some(index) = self.free.take() {
            self.peers[index as usize].store(peer, Relaxed);
            // SAFETY: taking its index made the buffer this thread's.
            let span = unsafe { Span::at(self.address + index as usize * BOUNCE_BYTES, len) };
            return Some(Bounce { span, key: self.key, source: Source::Pool(index) });
        }
        if !may_stall || self.peers.iter().any(|holder| holder.load(Relaxed) == peer) {
            return None;
        }
        let mut buffer = vec![Buffer([0; BOUNCE_BYTES])].into_boxed_slice();
        // SAFETY: the bounce keeps the buffer until `give_back` has deregistered it.
        unsafe {
            let span = Span::new(buffer.as_mut_ptr().cast(), len);
            let key = rma.register(span.start(), len, Access::LocalWrite).ok()?.local;
            Some(Bounce { span, key, source: Source::Heap(buffer) })
        }
    }

    pub(super) fn give_back(&self, rma: &dyn Rma, bounce: Bounce) {
        match bounce.source {
            Source::Pool(index) => self.free.give_back(index),
            // SAFETY: the key's one transfer is over.
            Source::Heap(_) => unsafe { rma.deregister(bounce.key) },
        }
    }
}
