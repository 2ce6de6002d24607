//! A lane's send buffers, registered on every rail, and the rule for pinning more.

use std::io;
use std::time::{Duration, Instant};

use gasnet_core::conduit::{BUFFER_ALIGN, BufferId, BufferPool, SEND_SIZE_CLASSES, SEND_SIZES};

use crate::memory::{MemoryBudget, PinnedMemory};
use crate::ports::Port;
use crate::verbs::Sge;

/// The start of the first chunk, where the reads that confirm transfers drop their byte.
const SCRATCH_BYTES: usize = BUFFER_ALIGN;
/// A failed registration is a system call or two, and senders ask in a loop.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(10);

pub(super) struct SendPool {
    pub buffers: BufferPool<PinnedMemory>,
    initial: [usize; SEND_SIZE_CLASSES],
    /// What is left of [`MemoryBudget::growth`].
    growth: usize,
    failed_at: Option<Instant>,
}

impl SendPool {
    pub(super) fn new(ports: &[Port], budget: &MemoryBudget) -> io::Result<Self> {
        let mut buffers = BufferPool::new(budget.send_sizes, &[]);
        let initial = std::array::from_fn(|size_class| budget.send_counts[size_class % SEND_SIZES]);
        let counts = initial.into_iter().enumerate();
        let bytes: usize = counts.clone().map(|(size_class, count)| count * buffers.stride(size_class)).sum();
        buffers.add(PinnedMemory::new(ports, SCRATCH_BYTES + bytes)?, SCRATCH_BYTES, counts);
        Ok(Self { buffers, initial, growth: budget.growth, failed_at: None })
    }

    /// How many buffers the size class had at the start.
    #[inline]
    pub(super) fn initial(&self, size_class: usize) -> usize {
        self.initial[size_class]
    }

    /// Adds buffers if it can. Only what a peer needs in order to send at all may pass the budget, and then the kernel
    /// applies the locked-memory limit.
    pub(super) fn grow(&mut self, ports: &[Port], size_class: usize, is_needed: bool) {
        let count = self.initial(size_class).div_ceil(4);
        let bytes = count * self.buffers.stride(size_class);
        if (bytes > self.growth && !is_needed) || self.failed_at.is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE) {
            return;
        }
        match PinnedMemory::new(ports, bytes) {
            Ok(memory) => {
                self.buffers.add(memory, 0, [(size_class, count)]);
                self.growth = self.growth.saturating_sub(bytes);
            }
            Err(_) => self.failed_at = Some(Instant::now()),
        }
    }

    /// Whether a send from this buffer must ask for a completion. One that does not may keep its buffer for ever, if
    /// its peer is never sent to again, so that is allowed only to half of the smaller ones.
    #[inline]
    pub(super) fn needs_signal(&self, buffer: BufferId) -> bool {
        let size_class = buffer.size_class();
        size_class % SEND_SIZES == SEND_SIZES - 1 || 2 * self.buffers.in_use(size_class) > self.initial(size_class)
    }

    #[inline]
    pub(super) fn sge(&self, buffer: BufferId, rail: usize, len: usize) -> Sge {
        let (memory, offset) = self.buffers.locate(buffer);
        memory.sge(rail, offset, len)
    }

    #[inline]
    pub(super) fn scratch(&self, rail: usize) -> Sge {
        self.buffers.chunks()[0].sge(rail, 0, 1)
    }
}
