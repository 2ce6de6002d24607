//! Size classes and free lists for a conduit's buffers.
//!
//! Requests and replies each have buffers in three sizes, so that neither can starve the other. The pool only keeps
//! the books: the conduit maps and registers the memory, and decides when to add more.

use super::Class;

/// The sizes of send buffers: small, large enough for a combined packet, and large enough for any.
pub const SEND_SIZES: usize = 3;
/// Size classes below this number are for sends, by [`Class`] and then size. The conduit's own follow.
pub const SEND_SIZE_CLASSES: usize = 2 * SEND_SIZES;
/// Buffers start at multiples of this from the start of their chunk.
pub const BUFFER_ALIGN: usize = 64;
const MAX_SIZE_CLASSES: usize = 8;

/// The chunk's number in the high half. In the low half an offset there, with the size class in its low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferId(pub usize);

impl BufferId {
    #[inline]
    pub fn size_class(self) -> usize {
        self.0 % MAX_SIZE_CLASSES
    }
}

#[derive(Default)]
struct SizeClass {
    size: usize,
    in_use: usize,
    /// The last freed is the first taken, while it is still in the cache.
    free: Vec<BufferId>,
}

/// `C` is a chunk: memory that is divided into buffers, with its registration. A pool grows, and never shrinks.
pub struct BufferPool<C> {
    chunks: Vec<C>,
    size_classes: [SizeClass; MAX_SIZE_CLASSES],
}

impl<C> BufferPool<C> {
    /// An empty pool. `send_sizes` ascend, and `own_sizes` are those of up to two more size classes.
    pub fn new(send_sizes: [usize; SEND_SIZES], own_sizes: &[usize]) -> Self {
        let mut size_classes: [SizeClass; MAX_SIZE_CLASSES] = Default::default();
        for (index, &size) in send_sizes.iter().chain(&send_sizes).chain(own_sizes).enumerate() {
            size_classes[index].size = size;
        }
        Self { chunks: Vec::new(), size_classes }
    }

    /// The smallest that holds a packet of `len` bytes, or else the largest.
    #[inline]
    pub fn send_size_class(&self, class: Class, len: usize) -> usize {
        SEND_SIZES * class as usize + usize::from(len > self.size(0)) + usize::from(len > self.size(1))
    }

    #[inline]
    pub fn size(&self, size_class: usize) -> usize {
        self.size_classes[size_class].size
    }

    /// What one buffer takes of a chunk.
    pub fn stride(&self, size_class: usize) -> usize {
        self.size(size_class).next_multiple_of(BUFFER_ALIGN)
    }

    #[inline]
    pub fn in_use(&self, size_class: usize) -> usize {
        self.size_classes[size_class].in_use
    }

    #[inline]
    pub fn available(&self, size_class: usize) -> usize {
        self.size_classes[size_class].free.len()
    }

    /// Divides `chunk`, from the offset `start`, into `count` buffers for each `(size_class, count)`.
    pub fn add(&mut self, chunk: C, mut start: usize, counts: impl IntoIterator<Item = (usize, usize)>) {
        let number = self.chunks.len();
        self.chunks.push(chunk);
        for (size_class, count) in counts {
            let stride = self.stride(size_class);
            assert!(start.is_multiple_of(BUFFER_ALIGN) && start + count * stride <= 1 << 32);
            let id = |index| BufferId(number << 32 | (start + index * stride) | size_class);
            self.size_classes[size_class].free.extend((0..count).rev().map(id));
            start += count * stride;
        }
    }

    #[inline]
    pub fn take(&mut self, size_class: usize) -> Option<BufferId> {
        let SizeClass { in_use, free, .. } = &mut self.size_classes[size_class];
        free.pop().inspect(|_| *in_use += 1)
    }

    #[inline]
    pub fn give_back(&mut self, buffer: BufferId) {
        let SizeClass { in_use, free, .. } = &mut self.size_classes[buffer.size_class()];
        *in_use -= 1;
        free.push(buffer);
    }

    /// The buffer's chunk, and its offset there.
    #[inline]
    pub fn locate(&self, buffer: BufferId) -> (&C, usize) {
        (&self.chunks[buffer.0 >> 32], buffer.0 as u32 as usize - buffer.size_class())
    }

    /// In the order in which they were added.
    #[inline]
    pub fn chunks(&self) -> &[C] {
        &self.chunks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_disjoint_and_return_to_their_size_class() {
        let mut pool = BufferPool::new([100, 1000, 5000], &[64]);
        assert_eq!([100, 101, 1000, 1001].map(|len| pool.send_size_class(Class::Reply, len)), [3, 4, 4, 5]);
        pool.add('a', 64, [(0, 2), (SEND_SIZE_CLASSES, 1)]);
        pool.add('b', 0, [(4, 1)]);
        let taken = [0, 0, SEND_SIZE_CLASSES, 4].map(|size_class| pool.take(size_class).unwrap());
        assert_eq!(taken.map(|id| pool.locate(id)), [(&'a', 64), (&'a', 192), (&'a', 320), (&'b', 0)]);
        assert_eq!((pool.take(0), pool.take(3), pool.in_use(0)), (None, None, 2));
        pool.give_back(taken[1]);
        assert_eq!((pool.in_use(0), pool.available(0), pool.take(0)), (1, 1, Some(taken[1])));
    }
}
