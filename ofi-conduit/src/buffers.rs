//! Message buffers, in a few sizes, made on demand. Pages that no message touches cost nothing.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};

use gasnet_base::{Error, Result};
use gasnet_core::conduit::{Access, BufferId, BufferPool, Class, Mapping, SEND_SIZE_CLASSES, SEND_SIZES};

use crate::fabric::{Endpoint, LocalIov};

pub(crate) const SMALL: usize = 256;
/// Room for many small messages, and within what providers send without a rendezvous.
pub(crate) const MIDDLE: usize = 8 * 1024 + 256;

const CHUNK_BYTES: usize = 128 * 1024;
/// The most that one class spends on buffers of one size, but for one buffer for each peer that stalls.
const SIZE_CLASS_BYTES: usize = 2 << 20;

const OPERAND_SIZE_CLASS: usize = SEND_SIZE_CLASSES;
const RECEIVE_SIZE_CLASS: usize = SEND_SIZE_CLASSES + 1;

/// Each use has buffers of its own, so that none can starve another.
#[derive(Clone, Copy, Debug)]
pub(crate) enum BufferUse {
    /// `is_first` says that the peer has no other send in flight.
    Send {
        class: Class,
        is_first: bool,
    },
    /// Inline puts, and the operands of atomics.
    Operand,
    Receive,
}

/// Exclusive use of one buffer.
#[derive(Debug)]
pub(crate) struct PooledBuffer {
    id: BufferId,
    iov: LocalIov,
}

impl PooledBuffer {
    pub(crate) fn capacity(&self) -> usize {
        self.iov.len
    }

    pub(crate) fn iov(&self, len: usize) -> LocalIov {
        assert!(len <= self.iov.len);
        LocalIov { len, ..self.iov }
    }

    /// Whether a range lies within it.
    pub(crate) fn holds(&self, start: *mut u8, len: usize) -> bool {
        self.iov.len.checked_sub(len).is_some_and(|slack| start.addr().wrapping_sub(self.iov.start.addr()) <= slack)
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the chunk is mapped while the pool lives, which holders do not outlast, and this is the one holder.
        unsafe { std::slice::from_raw_parts_mut(self.iov.start, self.iov.len) }
    }

    /// Gives the buffer up to code that holds only a number.
    pub(crate) fn lend(self) -> (usize, NonNull<u8>) {
        (self.id.0, NonNull::new(self.iov.start).expect("mmap gives no null"))
    }
}

/// The endpoint that registered it is closed before it is dropped.
struct Chunk {
    mapping: Mapping,
    descriptor: *mut c_void,
}

pub(crate) struct EpBuffers {
    buffers: BufferPool<Chunk>,
    /// The most send buffers of each size, by class.
    max_sends: [usize; 2],
    is_registered: bool,
}

impl EpBuffers {
    pub(crate) fn new(largest: usize, receive_size: usize, max_sends: [usize; 2], is_registered: bool) -> Self {
        Self {
            buffers: BufferPool::new([SMALL, MIDDLE.min(largest), largest], &[SMALL, receive_size]),
            max_sends,
            is_registered,
        }
    }

    /// `None` means that all of the size are in use.
    #[inline]
    pub(crate) fn take(
        &mut self,
        endpoint: &mut Endpoint,
        purpose: BufferUse,
        len: usize,
    ) -> Result<Option<PooledBuffer>> {
        let size_class = match purpose {
            BufferUse::Send { class, .. } => self.buffers.send_size_class(class, len),
            BufferUse::Operand => OPERAND_SIZE_CLASS,
            BufferUse::Receive => RECEIVE_SIZE_CLASS,
        };
        assert!(len <= self.buffers.size(size_class), "a buffer of {len} bytes is over the limit");
        if self.buffers.available(size_class) == 0 {
            self.grow(endpoint, size_class, matches!(purpose, BufferUse::Send { is_first: false, .. }))?;
        }
        Ok(self.buffers.take(size_class).map(|id| self.reclaim(id.0)))
    }

    #[inline]
    pub(crate) fn give_back(&mut self, buffer: PooledBuffer) {
        self.buffers.give_back(buffer.id);
    }

    /// Takes back what [`PooledBuffer::lend`] gave, once.
    #[inline]
    pub(crate) fn reclaim(&mut self, handle: usize) -> PooledBuffer {
        let id = BufferId(handle);
        let (Chunk { mapping, descriptor }, offset) = self.buffers.locate(id);
        let (start, len) = ((mapping.start() + offset) as *mut u8, self.buffers.size(id.size_class()));
        PooledBuffer { id, iov: LocalIov { start, len, descriptor: *descriptor } }
    }

    /// Adds to a size class whose buffers are all in use, if its limits allow.
    #[cold]
    fn grow(&mut self, endpoint: &mut Endpoint, size_class: usize, is_bounded: bool) -> Result<()> {
        // The operations in flight bound the buffers of other uses.
        let most = self.max_sends.get(size_class / SEND_SIZES).copied().unwrap_or(usize::MAX);
        let (made, stride) = (self.buffers.in_use(size_class), self.buffers.stride(size_class));
        if made >= most || (is_bounded && made * self.buffers.size(size_class) >= SIZE_CLASS_BYTES) {
            return Ok(());
        }
        let count = (CHUNK_BYTES / stride).max(4).min(most - made);
        let len = count * stride;
        let mapping = Mapping::new(len)
            .map_err(|why| Error::unavailable(format!("cannot map {len} bytes for message buffers: {why}")))?;
        let mut descriptor = null_mut();
        if self.is_registered {
            let start = mapping.start() as *mut u8;
            // SAFETY: the chunk outlives the endpoint, and the region is never closed before then.
            descriptor = unsafe { Endpoint::descriptor(endpoint.register(start, len, Access::LocalWrite)?.handle) };
        }
        self.buffers.add(Chunk { mapping, descriptor }, 0, [(size_class, count)]);
        Ok(())
    }
}
