//! The memory model. Segments are divided into extents, each used by one thread for one operation at a time, so a
//! plain array says what an extent must hold once its operation is complete.

use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;
use gasnet_base::{PAGE, Rank};
use gasnet_core::memory::Span;

use crate::scenario::{Scenario, length};
use crate::simulation::Simulation;

pub const EXTENTS_PER_PEER: usize = 2;
/// Bytes on each side of an operation's range that are checked too.
const MARGIN: usize = 64;

/// A segment starts with a page for atomics. Then come the extents of every thread of the job, and the buffers that
/// go with the extents of the rank's own threads.
pub fn segment_len(scenario: &Scenario) -> usize {
    (PAGE + 2 * extents_per_segment(scenario) * scenario.extent_len).next_multiple_of(PAGE)
}

fn extents_per_segment(scenario: &Scenario) -> usize {
    scenario.ranks as usize * scenario.programs_per_rank() * EXTENTS_PER_PEER
}

pub static RANDOM_BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; 1 << 21];
    Rng::with_seed(0).fill(&mut bytes);
    bytes
});

/// Random bytes that never change or move.
pub fn random_bytes(random: &mut Rng, len: usize) -> &'static [u8] {
    &RANDOM_BYTES[random.usize(..RANDOM_BYTES.len() - len)..][..len]
}

pub fn span_of(bytes: &'static [u8]) -> Span {
    // SAFETY: the bytes last, and the simulation uses such spans only as sources.
    unsafe { Span::new(bytes.as_ptr(), bytes.len()) }
}

#[track_caller]
pub fn assert_holds(what: &str, memory: Span, expected: &[u8]) {
    let mut found = vec![0; memory.len()];
    memory.read_into(&mut found);
    if found != expected {
        let wrong = found.iter().zip(expected).position(|(found, expected)| found != expected);
        panic!("{what} has {} bytes for {}, and the first wrong one is {wrong:?}", found.len(), expected.len());
    }
}

pub struct Extent {
    pub rank: Rank,
    /// All ranks are in this process, so the model can look at it directly.
    pub memory: Span,
    /// As large as the extent, in its user's own segment.
    pub buffer: Span,
    pub model: Vec<u8>,
    /// As large as the extent, outside any segment.
    spare: Vec<u8>,
}

impl Extent {
    pub fn all_of(simulation: &Simulation, user: Rank, thread: usize) -> Vec<Self> {
        let (Scenario { ranks, extent_len, .. }, threads) =
            (simulation.scenario, simulation.scenario.programs_per_rank());
        let place = |owner: Rank, first: usize, other: Rank, index: usize| {
            let number = first + (other as usize * threads + thread) * EXTENTS_PER_PEER + index;
            // SAFETY: the range is within the owner's segment, which is never freed.
            unsafe { Span::at(simulation.ranks[owner as usize].segment.get() + PAGE + number * extent_len, extent_len) }
        };
        let extent = |rank, index| Self {
            rank,
            memory: place(rank, 0, user, index),
            buffer: place(user, extents_per_segment(&simulation.scenario), rank, index),
            model: Vec::new(),
            spare: Vec::new(),
        };
        (0..ranks).flat_map(|rank| (0..EXTENTS_PER_PEER).map(move |index| extent(rank, index))).collect()
    }

    pub fn range(&mut self, random: &mut Rng) -> Range<usize> {
        self.model.resize(self.memory.len(), 0);
        let len = length(random, self.memory.len());
        let start = random.usize(..=self.memory.len() - len);
        start..start + len
    }

    /// Local memory for the extent's one operation: registered or not.
    pub fn local(&mut self, random: &mut Rng, len: usize) -> Span {
        let offset = random.usize(..=self.buffer.len() - len);
        if random.bool() {
            return self.buffer.part(offset, len);
        }
        self.spare.resize(self.buffer.len(), 0);
        // SAFETY: the vector never grows again, and outlives the extent's operations.
        unsafe { Span::new(self.spare.as_mut_ptr(), self.spare.len()) }.part(offset, len)
    }

    pub fn check_around(&self, range: &Range<usize>) {
        let wider = range.start.saturating_sub(MARGIN)..self.model.len().min(range.end + MARGIN);
        assert_holds("an extent", self.memory.part(wider.start, wider.len()), &self.model[wider]);
    }
}
