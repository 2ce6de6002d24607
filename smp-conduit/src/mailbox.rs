//! The layout of the memory in which one rank receives, and keeps what overflows. All zeros is its empty state.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use gasnet_base::conduit::Class;

use crate::atomic::AtomicU32;
use crate::cross_memory::ProcessRecord;
use crate::overflow::{self, Block, OverflowFlag, OverflowPool, OverflowQueue};
use crate::ring::{Lease, Ring, Word};

pub const CLASSES: [Class; 2] = [Class::Request, Class::Reply];
const SLOT_BYTES: usize = 64;
const STAMP_BYTES: usize = 8;
/// One ring for each class, which every sender may use.
pub const COMMON_RINGS: usize = 2;
/// Rings that each belong to one sending thread and one class. Each open one adds a read to every poll.
pub const LANES: usize = 30;
pub const RINGS: usize = COMMON_RINGS + LANES;

/// The slots that a message of `len` bytes fills.
#[inline]
pub fn slots_for(len: usize) -> u64 {
    ((len + STAMP_BYTES + SLOT_BYTES - 1) >> SLOT_BYTES.ilog2()) as u64
}

#[repr(C, align(64))]
struct Slot {
    first_word: Word,
    rest: UnsafeCell<[u8; SLOT_BYTES - STAMP_BYTES]>,
}

/// Its three words also keep rings from lying a power of two apart, where they would compete for cache sets.
#[repr(C)]
pub struct SharedRing {
    slots: [Slot; Self::SLOTS as usize],
    freed: CachePadded<Word>,
    tail: CachePadded<Word>,
    lease: CachePadded<Lease>,
}

// SAFETY: the ring protocol gives a slot's bytes to one thread at a time.
unsafe impl Sync for SharedRing {}

impl SharedRing {
    #[inline]
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    #[inline]
    pub fn message(&self, position: u64) -> NonNull<u8> {
        // SAFETY: the offset lies within the array. A message runs on through later slots, so the pointer comes
        // from the whole array.
        unsafe { NonNull::from(&self.slots).cast().add((position % Self::SLOTS) as usize * SLOT_BYTES + STAMP_BYTES) }
    }
}

impl Ring for SharedRing {
    const SLOTS: u64 = 4096;
    const MIN_WRAP_SLOTS: u64 = 16;

    #[inline]
    fn first_word(&self, position: u64) -> &Word {
        &self.slots[(position % Self::SLOTS) as usize].first_word
    }

    #[inline]
    fn freed(&self) -> &Word {
        &self.freed
    }

    #[inline]
    fn tail(&self) -> &Word {
        &self.tail
    }
}

/// A rank's messages of one class that found no room in their rings.
#[repr(C)]
pub struct OverflowArea {
    pub pool: OverflowPool,
    pages: UnsafeCell<[[u8; overflow::PAGE_BYTES]; overflow::PAGES]>,
}

// SAFETY: the pool gives a block's bytes to one thread at a time.
unsafe impl Sync for OverflowArea {}

impl OverflowArea {
    #[inline]
    pub fn message(&self, block: &Block) -> NonNull<u8> {
        let offset = block.first_page() * overflow::PAGE_BYTES + overflow::PREFIX_BYTES;
        // SAFETY: a block lies within the pages.
        unsafe { NonNull::from(&self.pages).cast().add(offset) }
    }
}

/// The number of open lanes, and above it an overflow flag for each class. One comparison tells an idle poll of both.
#[derive(Clone, Copy)]
pub struct MailboxStatus(u32);

impl MailboxStatus {
    const LANE_BITS: u32 = 8;

    #[inline(always)]
    fn overflow_bit(class: Class) -> u32 {
        1 << Self::LANE_BITS << class as u32
    }

    #[inline(always)]
    pub fn open_lanes(self) -> usize {
        LANES.min(self.0 as usize % (1 << Self::LANE_BITS))
    }

    #[inline(always)]
    pub fn has_overflow(self, class: Class) -> bool {
        self.0 & Self::overflow_bit(class) != 0
    }

    #[inline(always)]
    pub fn has_any_overflow(self) -> bool {
        self.0 >> Self::LANE_BITS != 0
    }

    /// Whether every message is in the first `rings` rings.
    #[inline(always)]
    pub fn is_within(self, rings: usize) -> bool {
        self.0 as usize <= rings - COMMON_RINGS
    }
}

#[repr(C)]
pub struct Mailbox {
    /// Read by every poll.
    status: CachePadded<AtomicU32>,
    /// Read by every send.
    pub wakeup_armed: CachePadded<AtomicBool>,
    pub rings: [SharedRing; RINGS],
    /// What this rank has sent, by class.
    pub overflow: [OverflowArea; 2],
    pub(crate) process: ProcessRecord,
    /// The `PageKind` of the rank's segment.
    pub page_kind: AtomicU32,
}

// The padding is part of the shared layout. It covers a line of 128 bytes, or a prefetcher that fetches two of 64.
#[cfg(not(loom))]
const _: () = assert!(
    size_of::<SharedRing>() == (256 << 10) + 3 * 128
        && std::mem::offset_of!(Mailbox, wakeup_armed) == 128
        && std::mem::offset_of!(Mailbox, rings) == 256
);

impl Mailbox {
    #[inline(always)]
    pub fn status(&self) -> MailboxStatus {
        MailboxStatus(self.status.load(Relaxed))
    }

    /// Only a hint.
    pub fn has_unread(&self) -> bool {
        // SAFETY: the word lies in the ring.
        let has_header =
            |ring: &SharedRing| unsafe { crate::hint::load(ring.first_word(ring.freed.load(Relaxed))) } != 0;
        self.status().has_any_overflow()
            || self.rings[..COMMON_RINGS + self.status().open_lanes()].iter().any(has_header)
    }

    /// Returns the number of a new lane, unless `limit` are open.
    pub fn open_lane(&self, limit: usize) -> Option<usize> {
        let open = |status| (MailboxStatus(status).open_lanes() < limit).then_some(status + 1);
        self.status.fetch_update(Relaxed, Relaxed, open).ok().map(|status| MailboxStatus(status).open_lanes())
    }

    pub fn overflow_flag(&self, class: Class) -> OverflowFlag<'_> {
        OverflowFlag { word: &self.status, bit: MailboxStatus::overflow_bit(class) }
    }
}

/// A neighborhood's mailboxes, and an overflow queue for each receiver, class and sender.
#[derive(Clone, Copy)]
pub struct Mailboxes {
    pub all: &'static [Mailbox],
    pub queues: &'static [OverflowQueue],
}

impl Mailboxes {
    pub fn queue_count(neighbors: usize) -> usize {
        neighbors * 2 * neighbors
    }

    /// The queue from one rank to another, and the area that holds its messages.
    pub fn overflow(
        self,
        sender: usize,
        receiver: usize,
        class: Class,
    ) -> (&'static OverflowQueue, &'static OverflowArea) {
        let queue = (receiver * 2 + class as usize) * self.all.len() + sender;
        (&self.queues[queue], &self.all[sender].overflow[class as usize])
    }
}
