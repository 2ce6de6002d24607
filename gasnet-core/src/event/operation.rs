//! The counters of work in flight. `tests/models` checks their ordering.

use std::ops::BitOr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(all(test, loom)))]
use std::sync::atomic::{AtomicU32, AtomicUsize};

#[cfg(all(test, loom))]
use loom::sync::atomic::{AtomicU32, AtomicUsize};

use super::Age;
use crate::Rank;

/// A set of categories, with the values of `gex_EC_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Category(pub u32);

impl Category {
    pub const GET: Self = Self(1);
    /// Also collectives, whose events have no leaves.
    pub const PUT: Self = Self(2);
    /// The source of a message may be reused.
    pub const MESSAGE: Self = Self(4);
    /// The source of a put may be reused.
    pub const SOURCE: Self = Self(8);
    pub const ATOMIC: Self = Self(16);
    pub const ALL: Self = Self(31);
}

impl BitOr for Category {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Operations are reused and never freed, so a stale event is a wrong answer but not a wild pointer.
#[derive(Debug, Default)]
#[repr(align(64))]
pub struct Operation {
    outstanding: [AtomicUsize; 5],
    /// One more than the job rank of the latest pledge, or 0. It is for the report of a stuck job.
    latest_peer: AtomicU32,
    pub(super) age: Age,
}

/// The bits that an operation's address leaves free.
pub(super) const TAG_BITS: usize = align_of::<Operation>() - 1;

impl Operation {
    #[inline]
    fn counters(&self, categories: Category) -> impl Iterator<Item = &AtomicUsize> {
        self.outstanding.iter().enumerate().filter(move |(bit, _)| categories.0 >> bit & 1 == 1).map(|(_, count)| count)
    }

    /// Holds these categories open until the pledge, which depends on `peer`, is fulfilled.
    #[inline]
    pub fn pledge(&'static self, peer: Rank, categories: Category) -> Pledge {
        self.latest_peer.store(peer + 1, Relaxed);
        self.counters(categories).for_each(|count| _ = count.fetch_add(1, Relaxed));
        Pledge(self.tagged(categories))
    }

    #[inline]
    pub fn is_done(&self, categories: Category) -> bool {
        // Pairs with the release in `Pledge::fulfil`.
        self.counters(categories).all(|count| count.load(Acquire) == 0)
    }

    #[inline]
    pub(super) fn latest_peer(&self) -> Option<Rank> {
        self.latest_peer.load(Relaxed).checked_sub(1)
    }

    #[inline]
    pub(super) fn tagged(&'static self, categories: Category) -> usize {
        std::ptr::from_ref(self).expose_provenance() | (categories.0 & Category::ALL.0) as usize
    }

    /// # Safety
    /// The word came from `tagged`.
    #[inline]
    pub(super) unsafe fn untag(word: usize) -> (&'static Self, Category) {
        // SAFETY: the caller's promise, and operations are never freed.
        let operation = unsafe { &*std::ptr::with_exposed_provenance(word & !(TAG_BITS | Age::BITS)) };
        (operation, Category(word as u32 & Category::ALL.0))
    }
}

/// A promise to finish a part of an operation. It fits a word, so that it can cross a network and come back.
#[derive(Debug)]
#[must_use]
pub struct Pledge(usize);

impl Pledge {
    /// A bit that is clear in every pledge's word.
    pub const SPARE_BIT: usize = 32;

    #[inline]
    pub fn fulfil(self) {
        // SAFETY: only `tagged` makes a pledge's word.
        let (operation, categories) = unsafe { Operation::untag(self.0) };
        operation.counters(categories).for_each(|count| _ = count.fetch_sub(1, Release));
    }

    #[inline]
    pub fn into_word(self) -> usize {
        self.0
    }

    /// # Safety
    /// The word came from `into_word` in this process, and is used once.
    #[inline]
    pub unsafe fn from_word(word: usize) -> Self {
        Self(word)
    }
}

/// The only pledge that its operation has, so that neither making nor fulfilling it needs a locked instruction.
#[derive(Debug)]
#[must_use]
pub struct SolePledge(&'static AtomicUsize);

impl SolePledge {
    #[inline]
    pub(super) fn new(operation: &'static Operation) -> Self {
        let count = &operation.outstanding[Category::PUT.0.trailing_zeros() as usize];
        count.store(1, Relaxed);
        operation.latest_peer.store(0, Relaxed);
        Self(count)
    }

    #[inline]
    pub fn fulfil(self) {
        self.0.store(0, Release);
    }
}
