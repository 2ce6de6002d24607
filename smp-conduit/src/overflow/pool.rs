//! The allocator of one rank's overflow pages, for one class. Its threads allocate, and the receivers free.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gasnet_base::conduit::{DEFAULT_MAX_MEDIUM, MESSAGE_OVERHEAD};

use crate::atomic::{AtomicU32, AtomicU64};

/// The unit of allocation, whatever the system's page size.
pub const PAGE_BYTES: usize = 4096;
/// A message starts this far into its block, which aligns it as in a ring.
pub const PREFIX_BYTES: usize = 8;
const LARGEST: usize = pages_for(DEFAULT_MAX_MEDIUM + MESSAGE_OVERHEAD);

/// A block lies within one word of the bitmap, which may waste 16 of its pages. Eleven words hold 512 in any mix.
const WORDS: usize = if cfg!(loom) { 1 } else { 11 };
const BITMAP_PAGES: usize = WORDS * 64;
/// Blocks of the largest size, for when a stalled receiver or a stream of small messages has taken the other pages.
const SPARES: usize = if cfg!(loom) { 2 } else { 16 };
pub const PAGES: usize = BITMAP_PAGES + SPARES * LARGEST;

const fn pages_for(len: usize) -> usize {
    (PREFIX_BYTES + len).div_ceil(PAGE_BYTES)
}

/// Whether a message fits one page.
#[inline]
pub fn is_small(len: usize) -> bool {
    len <= PAGE_BYTES - PREFIX_BYTES
}

/// Consecutive pages, which belong to the holder until it frees or queues them.
///
/// It is one word, so that a reservation stays in registers: the first page, and above it the number of pages.
#[derive(Debug)]
pub struct Block(usize);

impl Block {
    fn new(first_page: usize, pages: usize) -> Self {
        Self(first_page | pages << 16)
    }

    #[inline]
    pub fn first_page(&self) -> usize {
        self.0 & 0xffff
    }

    #[inline]
    pub(super) fn pages(&self) -> usize {
        self.0 >> 16
    }
}

/// A queued message. `next` is a link: a block's first page plus one, or 0.
pub(super) struct Entry {
    pub block: Block,
    pub len: u32,
    pub next: u16,
}

/// All zeros is its empty state.
#[repr(C, align(128))]
pub struct OverflowPool {
    used: [AtomicU64; WORDS],
    /// The receiver and size class of the message in each spare block, or 0.
    spares: [AtomicU32; SPARES],
    /// By first page. They lie together, so that a walk along a queue reads few lines.
    entries: [AtomicU64; PAGES],
}

#[cfg(test)]
impl Default for OverflowPool {
    fn default() -> Self {
        Self { used: Default::default(), spares: Default::default(), entries: [(); PAGES].map(|()| AtomicU64::new(0)) }
    }
}

fn mask(first: usize, pages: usize) -> u64 {
    ((1 << pages) - 1) << (first % 64)
}

/// The lowest of `pages` consecutive zero bits.
fn find_run(used: u64, pages: usize) -> Option<usize> {
    let (mut starts, mut run) = (!used, 1);
    while run < pages {
        let step = run.min(pages - run);
        (starts, run) = (starts & starts >> step, run + step);
    }
    (starts != 0).then(|| starts.trailing_zeros() as usize)
}

impl OverflowPool {
    #[cold]
    pub fn allocate(&self, len: usize, receiver: usize) -> Option<Block> {
        let pages = pages_for(len);
        assert!(pages <= LARGEST);
        let first = self.take_pages(pages).or_else(|| self.take_spare(pages, receiver))?;
        Some(Block::new(first, pages))
    }

    /// The lowest pages first, so that few are ever touched.
    fn take_pages(&self, pages: usize) -> Option<usize> {
        self.used.iter().enumerate().find_map(|(index, word)| {
            // Pairs with the release in `free`.
            let used = word.fetch_update(Acquire, Relaxed, |used| Some(used | mask(find_run(used, pages)?, pages)));
            Some(index * 64 + find_run(used.ok()?, pages)?)
        })
    }

    /// A receiver gets one for each size class, and messages of one page leave half of them alone.
    fn take_spare(&self, pages: usize, receiver: usize) -> Option<usize> {
        let key = (receiver as u32 + 1) << 3 | pages.ilog2();
        let spares = &self.spares[if pages == 1 { 0..SPARES / 2 } else { 0..SPARES }];
        if spares.iter().any(|spare| spare.load(Relaxed) == key) {
            return None;
        }
        // Pairs with the release in `free`.
        let take =
            |spare: &AtomicU32| spare.load(Relaxed) == 0 && spare.compare_exchange(0, key, Acquire, Relaxed).is_ok();
        Some(BITMAP_PAGES + spares.iter().rposition(take)? * LARGEST)
    }

    pub fn free(&self, block: Block) {
        let first = block.first_page();
        match first.checked_sub(BITMAP_PAGES) {
            None => _ = self.used[first / 64].fetch_and(!mask(first, block.pages()), Release),
            Some(offset) => self.spares[offset / LARGEST].store(0, Release),
        }
    }

    /// Records an entry, and returns the link to it.
    pub(super) fn link(&self, Entry { block, len, next }: &Entry) -> u16 {
        let word = u64::from(*len) << 32 | (block.pages() as u64) << 16 | u64::from(*next);
        self.entries[block.first_page()].store(word, Relaxed);
        block.first_page() as u16 + 1
    }

    pub(super) fn follow(&self, link: u16) -> Option<Entry> {
        let first = usize::from(link.checked_sub(1)?);
        let word = self.entries[first].load(Relaxed);
        Some(Entry {
            block: Block::new(first, usize::from((word >> 16) as u16)),
            len: (word >> 32) as u32,
            next: word as u16,
        })
    }
}
