//! Message buffers, in a few sizes, made on demand. Pages that no message touches cost nothing.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};

use gasnet_base::{Error, Result};
use gasnet_core::conduit::{Access, Class};
use rustix::mm::{MapFlags, ProtFlags};

use crate::fabric::{Endpoint, Span};

pub const SMALL: usize = 256;
/// Room for many small messages, and within what providers send without a rendezvous.
pub const MIDDLE: usize = 8 * 1024 + 256;

const SLAB_BYTES: usize = 128 * 1024;
/// The most that one class spends on buffers of one size, but for one buffer for each peer that stalls.
const SHELF_BYTES: usize = 2 << 20;

/// Each use has buffers of its own, so that none can starve another.
#[derive(Clone, Copy, Debug)]
pub enum Use {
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
pub struct Buffer {
    index: usize,
    span: Span,
}

impl Buffer {
    pub fn capacity(&self) -> usize {
        self.span.len
    }

    pub fn span(&self, len: usize) -> Span {
        assert!(len <= self.span.len);
        Span { len, ..self.span }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the slab is mapped while the pool lives, which holders do not outlast, and this is the one holder.
        unsafe { std::slice::from_raw_parts_mut(self.span.start, self.span.len) }
    }

    /// Gives the buffer up to code that holds only a number.
    pub fn lend(self) -> (usize, NonNull<u8>) {
        (self.index, NonNull::new(self.span.start).expect("mmap gives no null"))
    }
}

struct Shelf {
    size: usize,
    made: usize,
    /// The most buffers that it may make.
    most: usize,
    free: Vec<usize>,
}

struct Slab(*mut c_void, usize);

impl Drop for Slab {
    fn drop(&mut self) {
        // SAFETY: `grow` mapped it, and the endpoint that used it is closed first.
        let _ = unsafe { rustix::mm::munmap(self.0, self.1) };
    }
}

pub struct Pool {
    shelves: [Shelf; 8],
    /// Every buffer made, with its shelf.
    made: Vec<(Span, usize)>,
    slabs: Vec<Slab>,
}

impl Pool {
    /// `most` caps the send buffers of each size, by class.
    pub fn new(largest: usize, most: [usize; 2]) -> Self {
        let shelf = |size: usize, most| Shelf { size, made: 0, most, free: Vec::new() };
        let middle = MIDDLE.min(largest);
        let [[a, b, c], [d, e, f]] = most.map(|most| [SMALL, middle, largest].map(|size| shelf(size, most)));
        // The operations in flight bound the last two.
        let shelves = [a, b, c, d, e, f, shelf(SMALL, usize::MAX), shelf(largest, usize::MAX)];
        Self { shelves, made: Vec::new(), slabs: Vec::new() }
    }

    /// `None` means that all of the size are in use.
    #[inline]
    pub fn take(&mut self, endpoint: &mut Endpoint, purpose: Use, len: usize) -> Result<Option<Buffer>> {
        let shelf = match purpose {
            Use::Send { class, .. } => 3 * class as usize + usize::from(len > SMALL) + usize::from(len > MIDDLE),
            Use::Operand => 6,
            Use::Receive => 7,
        };
        assert!(len <= self.shelves[shelf].size, "a buffer of {len} bytes is over the limit");
        let Shelf { size, made, most, ref free } = self.shelves[shelf];
        let is_bounded = matches!(purpose, Use::Send { is_first: false, .. });
        if free.is_empty() && made < most && !(is_bounded && made * size >= SHELF_BYTES) {
            self.grow(endpoint, shelf)?;
        }
        Ok(self.shelves[shelf].free.pop().map(|index| Buffer { index, span: self.made[index].0 }))
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.shelves[self.made[buffer.index].1].free.push(buffer.index);
    }

    /// Takes back what [`Buffer::lend`] gave, once.
    #[inline]
    pub fn reclaim(&mut self, index: usize) -> Buffer {
        Buffer { index, span: self.made[index].0 }
    }

    #[cold]
    fn grow(&mut self, endpoint: &mut Endpoint, index: usize) -> Result<()> {
        let shelf = &mut self.shelves[index];
        let stride = shelf.size.next_multiple_of(64);
        let count = (SLAB_BYTES / stride).max(4).min(shelf.most - shelf.made);
        let (len, rights) = (count * stride, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a fresh mapping overlaps nothing.
        let start = unsafe { rustix::mm::mmap_anonymous(null_mut(), len, rights, MapFlags::PRIVATE) }
            .map_err(|why| Error::unavailable(format!("cannot map {len} bytes for message buffers: {why}")))?;
        let slab = Slab(start, len);
        let mut descriptor = null_mut();
        if endpoint.info.needs_local_registration() {
            // SAFETY: the slab outlives the endpoint, and the region is never closed before then.
            descriptor =
                unsafe { Endpoint::descriptor(endpoint.register(start.cast(), len, Access::LocalWrite)?.handle) };
        }
        self.slabs.push(slab);
        shelf.made += count;
        for i in (0..count).rev() {
            shelf.free.push(self.made.len());
            self.made.push((
                Span { start: start.cast::<u8>().wrapping_add(i * stride), len: shelf.size, descriptor },
                index,
            ));
        }
        Ok(())
    }
}
