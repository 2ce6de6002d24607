//! The memory model. Segments are divided into plots, each used by one thread for one operation at a time, so a
//! plain array says what a plot must hold once its operation is complete.

use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;
use gasnet_base::{PAGE, Rank};
use gasnet_core::Span;

use crate::scenario::{Scenario, length};
use crate::world::World;

pub const PLOTS_PER_PEER: usize = 2;
/// Bytes on each side of an operation's range that are checked too.
const MARGIN: usize = 64;

/// A segment starts with a page for atomics. Then come the plots of every thread of the job, and the buffers that
/// go with the plots of the rank's own threads.
pub fn segment_len(scenario: &Scenario) -> usize {
    (PAGE + 2 * plots_per_segment(scenario) * scenario.plot_len).next_multiple_of(PAGE)
}

fn plots_per_segment(scenario: &Scenario) -> usize {
    scenario.ranks as usize * scenario.actors_per_rank() * PLOTS_PER_PEER
}

pub static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; 1 << 21];
    Rng::with_seed(0).fill(&mut bytes);
    bytes
});

/// Random bytes that never change or move.
pub fn noise(random: &mut Rng, len: usize) -> &'static [u8] {
    &NOISE[random.usize(..NOISE.len() - len)..][..len]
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

pub struct Plot {
    pub rank: Rank,
    /// All ranks are in this process, so the model can look at it directly.
    pub memory: Span,
    /// As large as the plot, in its user's own segment.
    pub buffer: Span,
    pub model: Vec<u8>,
    /// As large as the plot, outside any segment.
    spare: Vec<u8>,
}

impl Plot {
    pub fn all_of(world: &World, user: Rank, thread: usize) -> Vec<Self> {
        let (Scenario { ranks, plot_len, .. }, threads) = (world.scenario, world.scenario.actors_per_rank());
        let place = |host: Rank, first: usize, other: Rank, index: usize| {
            let number = first + (other as usize * threads + thread) * PLOTS_PER_PEER + index;
            // SAFETY: the range is within the host's segment, which is never freed.
            unsafe { Span::at(world.ranks[host as usize].segment.get() + PAGE + number * plot_len, plot_len) }
        };
        let plot = |rank, index| Self {
            rank,
            memory: place(rank, 0, user, index),
            buffer: place(user, plots_per_segment(&world.scenario), rank, index),
            model: Vec::new(),
            spare: Vec::new(),
        };
        (0..ranks).flat_map(|rank| (0..PLOTS_PER_PEER).map(move |index| plot(rank, index))).collect()
    }

    pub fn range(&mut self, random: &mut Rng) -> Range<usize> {
        self.model.resize(self.memory.len(), 0);
        let len = length(random, self.memory.len());
        let start = random.usize(..=self.memory.len() - len);
        start..start + len
    }

    /// Local memory for the plot's one operation: registered or not.
    pub fn local(&mut self, random: &mut Rng, len: usize) -> Span {
        let offset = random.usize(..=self.buffer.len() - len);
        if random.bool() {
            return self.buffer.part(offset, len);
        }
        self.spare.resize(self.buffer.len(), 0);
        // SAFETY: the vector never grows again, and outlives the plot's operations.
        unsafe { Span::new(self.spare.as_mut_ptr(), self.spare.len()) }.part(offset, len)
    }

    pub fn check_around(&self, range: &Range<usize>) {
        let wider = range.start.saturating_sub(MARGIN)..self.model.len().min(range.end + MARGIN);
        assert_holds("a plot", self.memory.part(wider.start, wider.len()), &self.model[wider]);
    }
}
