//! A lane's send buffers. Each class has its own, in three sizes, registered on every rail.

use std::io;

use gasnet_core::conduit::Class;

use crate::footprint::Footprint;
use crate::memory::Slab;
use crate::ports::Port;
use crate::verbs::Span;

const SIZES: usize = 3;
/// The start of the slab, where the reads that confirm transfers drop their byte.
const SCRATCH_BYTES: usize = 64;

/// An offset in the slab, with the number of its shelf in the low bits.
#[derive(Clone, Copy)]
pub struct Buffer(pub u32);

impl Buffer {
    #[inline]
    fn shelf(self) -> usize {
        self.0 as usize % 8
    }
}

pub struct Pool {
    slab: Slab,
    /// The largest message of each of the two smaller sizes.
    bounds: [usize; SIZES - 1],
    /// By class, then size. The last freed is the first taken, while it is still in the cache.
    free: [Vec<Buffer>; 2 * SIZES],
    counts: [usize; 2 * SIZES],
}

impl Pool {
    pub fn new(ports: &[Port], Footprint { shelves, .. }: &Footprint) -> io::Result<Self> {
        let mut end = SCRATCH_BYTES;
        let free = std::array::from_fn(|number| {
            let (shelf, start) = (shelves[number % SIZES], end);
            end += shelf.size * shelf.count;
            (start..end).step_by(shelf.size).map(|offset| Buffer((offset + number) as u32)).collect::<Vec<_>>()
        });
        let (bounds, counts) = ([shelves[0].size, shelves[1].size], free.each_ref().map(Vec::len));
        Ok(Self { slab: Slab::new(ports, end)?, bounds, free, counts })
    }

    #[inline]
    pub fn take(&mut self, class: Class, len: usize) -> Option<Buffer> {
        self.free[SIZES * class as usize + usize::from(len > self.bounds[0]) + usize::from(len > self.bounds[1])].pop()
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.free[buffer.shelf()].push(buffer);
    }

    /// Whether a send from this buffer must ask for a completion. One that does not may keep its buffer for ever, if
    /// its peer is never sent to again, so that is allowed only to half of the smaller ones.
    #[inline]
    pub fn wants_back(&self, buffer: Buffer) -> bool {
        let shelf = buffer.shelf();
        shelf % SIZES == SIZES - 1 || 2 * self.free[shelf].len() < self.counts[shelf]
    }

    #[inline]
    pub fn span(&self, buffer: Buffer, rail: usize, len: usize) -> Span {
        self.slab.span(rail, buffer.0 as usize - buffer.shelf(), len)
    }

    #[inline]
    pub fn scratch(&self, rail: usize) -> Span {
        self.slab.span(rail, 0, 1)
    }
}
