//! A lane's send buffers. Each class has its own, in three sizes, registered on every rail. They grow, and never shrink.

use std::io;
use std::time::{Duration, Instant};

use gasnet_core::conduit::Class;

use crate::footprint::{Footprint, Shelf};
use crate::memory::Slab;
use crate::ports::Port;
use crate::verbs::Span;

const SIZES: usize = 3;
/// By class, then size.
pub const SIZE_CLASSES: usize = 2 * SIZES;
/// The start of the first slab, where the reads that confirm transfers drop their byte.
const SCRATCH_BYTES: usize = 64;
/// A refused registration is a system call or two, and senders ask in a loop.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(10);

/// The number of a slab in the high half. In the low half an offset there, with the size class in its low bits.
#[derive(Clone, Copy)]
pub struct Buffer(pub usize);

impl Buffer {
    #[inline]
    pub fn size_class(self) -> usize {
        self.0 % 8
    }
}

pub struct Pool {
    slabs: Vec<Slab>,
    /// As at the start.
    shelves: [Shelf; SIZES],
    /// The last freed is the first taken, while it is still in the cache.
    free: [Vec<Buffer>; SIZE_CLASSES],
    in_use: [usize; SIZE_CLASSES],
    /// What is left of [`Footprint::growth`].
    growth: usize,
    refused_at: Option<Instant>,
}

fn carve(slab: usize, start: usize, size_class: usize, Shelf { size, count }: Shelf) -> impl Iterator<Item = Buffer> {
    (0..count).map(move |index| Buffer(slab << 32 | (start + index * size) | size_class))
}

impl Pool {
    pub fn new(ports: &[Port], &Footprint { shelves, growth, .. }: &Footprint) -> io::Result<Self> {
        let mut end = SCRATCH_BYTES;
        let free = std::array::from_fn(|size_class| {
            let (shelf, start) = (shelves[size_class % SIZES], end);
            end += shelf.size * shelf.count;
            carve(0, start, size_class, shelf).collect()
        });
        let slabs = vec![Slab::new(ports, end)?];
        Ok(Self { slabs, shelves, free, in_use: [0; SIZE_CLASSES], growth, refused_at: None })
    }

    #[inline]
    pub fn size_class(&self, class: Class, len: usize) -> usize {
        SIZES * class as usize + usize::from(len > self.shelves[0].size) + usize::from(len > self.shelves[1].size)
    }

    /// How many buffers the size class had at the start.
    #[inline]
    pub fn initial(&self, size_class: usize) -> usize {
        self.shelves[size_class % SIZES].count
    }

    #[inline]
    pub fn in_use(&self, size_class: usize) -> usize {
        self.in_use[size_class]
    }

    pub fn is_empty(&self, size_class: usize) -> bool {
        self.free[size_class].is_empty()
    }

    #[inline]
    pub fn take(&mut self, size_class: usize) -> Option<Buffer> {
        self.free[size_class].pop().inspect(|_| self.in_use[size_class] += 1)
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.in_use[buffer.size_class()] -= 1;
        self.free[buffer.size_class()].push(buffer);
    }

    /// Adds buffers if it can. Only what a peer needs in order to send at all may pass the budget, and then the kernel
    /// applies the locked-memory limit.
    pub fn grow(&mut self, ports: &[Port], size_class: usize, is_needed: bool) {
        let shelf = self.shelves[size_class % SIZES];
        let added = Shelf { count: shelf.count.div_ceil(4), ..shelf };
        let bytes = added.size * added.count;
        if (bytes > self.growth && !is_needed) || self.refused_at.is_some_and(|at| at.elapsed() < PAUSE_AFTER_REFUSAL) {
            return;
        }
        match Slab::new(ports, bytes) {
            Ok(slab) => {
                self.free[size_class].extend(carve(self.slabs.len(), 0, size_class, added));
                self.slabs.push(slab);
                self.growth = self.growth.saturating_sub(bytes);
            }
            Err(_) => self.refused_at = Some(Instant::now()),
        }
    }

    /// Whether a send from this buffer must ask for a completion. One that does not may keep its buffer for ever, if
    /// its peer is never sent to again, so that is allowed only to half of the smaller ones.
    #[inline]
    pub fn wants_back(&self, buffer: Buffer) -> bool {
        let size_class = buffer.size_class();
        size_class % SIZES == SIZES - 1 || 2 * self.in_use[size_class] > self.initial(size_class)
    }

    #[inline]
    pub fn span(&self, buffer: Buffer, rail: usize, len: usize) -> Span {
        self.slabs[buffer.0 >> 32].span(rail, buffer.0 as u32 as usize - buffer.size_class(), len)
    }

    #[inline]
    pub fn scratch(&self, rail: usize) -> Span {
        self.slabs[0].span(rail, 0, 1)
    }
}
