//! The counters of work in flight. `tests/models` checks their ordering.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(all(test, loom)))]
use std::sync::atomic::{AtomicU32, AtomicUsize, fence};

use gasnet_base::Rank;
#[cfg(all(test, loom))]
use loom::sync::atomic::{AtomicU32, AtomicUsize, fence};

bitflags::bitflags! {
    /// The kinds of work that can be waited for apart.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Category: u32 {
        const GET = 1;
        /// Also collectives.
        const PUT = 2;
        /// The source of a message may be reused.
        const MESSAGE = 4;
        /// The source of a put may be reused.
        const SOURCE = 8;
        const ATOMIC = 16;
    }
}

/// Counts the unfinished parts of any number of operations, by category. Completions are reused and never freed.
#[derive(Debug)]
#[cfg_attr(target_arch = "x86_64", repr(align(64)))]
#[cfg_attr(not(target_arch = "x86_64"), repr(align(128)))]
pub struct Completion {
    outstanding: [AtomicUsize; 5],
    /// One more than the job rank of the latest part, or 0. It is for the report of a stuck job.
    latest_peer: AtomicU32,
    generation: AtomicU32,
    /// The one that was made before it.
    older: AtomicPtr<Completion>,
}

static NEWEST: AtomicPtr<Completion> = AtomicPtr::new(std::ptr::null_mut());

impl Completion {
    /// The only way to make one, which is why a [`CompletionRef`] may outlive any borrow.
    pub(super) fn allocate() -> &'static Self {
        let (outstanding, latest_peer, generation, older) = Default::default();
        let completion = &*Box::leak(Box::new(Self { outstanding, latest_peer, generation, older }));
        let _ = NEWEST.fetch_update(Release, Relaxed, |newest| {
            completion.older.store(newest, Relaxed);
            Some(std::ptr::from_ref(completion).cast_mut())
        });
        completion
    }

    /// Every one in the process, with its counts of gets, puts and atomics. Safe in a signal handler.
    pub(crate) fn all() -> impl Iterator<Item = (&'static Self, [usize; 3])> {
        // SAFETY: only `allocate` stores these pointers.
        let follow = |link: &AtomicPtr<Self>| unsafe { link.load(Acquire).as_ref() };
        std::iter::successors(follow(&NEWEST), move |completion| follow(&completion.older)).map(|completion| {
            let count = |category| completion.counters(category).map(|count| count.load(Relaxed)).sum();
            (completion, [Category::GET, Category::PUT, Category::ATOMIC].map(count))
        })
    }

    #[inline]
    fn counters(&self, categories: Category) -> impl Iterator<Item = &AtomicUsize> {
        let is_chosen = move |&(bit, _): &(usize, _)| categories.bits() >> bit & 1 == 1;
        self.outstanding.iter().enumerate().filter(is_chosen).map(|(_, count)| count)
    }

    /// Holds these categories open until a part, which depends on `peer`, is complete.
    #[inline]
    pub fn add(&self, peer: Rank, categories: Category) -> CompletionRef {
        self.latest_peer.store(peer.wrapping_add(1), Relaxed);
        self.counters(categories).for_each(|count| _ = count.fetch_add(1, Relaxed));
        CompletionRef(std::ptr::from_ref(self).expose_provenance() | (categories & Category::all()).bits() as usize)
    }

    #[inline]
    pub fn is_done(&self, categories: Category) -> bool {
        let is_done = self.counters(categories).all(|count| count.load(Relaxed) == 0);
        // Pairs with the release in `CompletionRef::complete`. One fence is cheaper than five acquiring loads.
        fence(Acquire);
        is_done
    }

    #[inline]
    pub fn latest_peer(&self) -> Option<Rank> {
        self.latest_peer.load(Relaxed).checked_sub(1)
    }

    /// How often it has been reused. Only a build with the `debug` feature counts.
    #[inline]
    pub fn generation(&self) -> u32 {
        self.generation.load(Relaxed)
    }

    #[inline]
    pub(super) fn advance_generation(&self) {
        if cfg!(feature = "debug") {
            self.generation.fetch_add(1, Relaxed);
        }
    }
}

/// One unfinished part of a [`Completion`]. It fits a word, so that it can cross a network and come back.
#[derive(Debug)]
#[must_use]
pub struct CompletionRef(usize);

impl CompletionRef {
    /// A bit that is clear in every word.
    pub(crate) const SPARE_BIT: usize = 32;

    #[inline]
    pub fn complete(self) {
        let address = self.0 & !(align_of::<Completion>() - 1);
        // SAFETY: only `add` makes the word, and completions are never freed.
        let completion: &Completion = unsafe { &*std::ptr::with_exposed_provenance(address) };
        completion
            .counters(Category::from_bits_truncate(self.0 as u32))
            .for_each(|count| _ = count.fetch_sub(1, Release));
    }

    #[inline]
    pub(crate) fn into_word(self) -> usize {
        self.0
    }

    /// # Safety
    /// The word came from `into_word` in this process, and is used once.
    #[inline]
    pub(crate) unsafe fn from_word(word: usize) -> Self {
        Self(word)
    }
}

/// The only part in its category, so that neither adding nor completing it needs a locked instruction.
#[derive(Debug)]
#[must_use]
pub(crate) struct SoleRef(&'static AtomicUsize);

impl SoleRef {
    /// The completion is idle. It counts in [`Category::PUT`], to which nothing else may be added until it is done.
    #[inline]
    pub(super) fn new(completion: &'static Completion) -> Self {
        let count = &completion.outstanding[Category::PUT.bits().trailing_zeros() as usize];
        count.store(1, Relaxed);
        completion.latest_peer.store(0, Relaxed);
        Self(count)
    }

    #[inline]
    pub(crate) fn complete(self) {
        self.0.store(0, Release);
    }
}
