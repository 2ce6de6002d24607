//! The layout of the memory in which one rank receives. All zeros is its empty state.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32};

use gasnet_core::conduit::Apart;

use crate::ring::{Ring, Word};

const SLOT_BYTES: usize = 64;
const STAMP_BYTES: usize = 8;
/// One ring for each class, which every sender may use.
pub const COMMON_RINGS: usize = 2;
/// Rings that each belong to one sending thread and one class. Each open one adds a read to every poll.
pub const LANES: usize = 14;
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

/// Its two words also keep rings from lying a power of two apart, where they would compete for cache sets.
#[repr(C)]
pub struct SharedRing {
    slots: [Slot; Self::SLOTS as usize],
    freed: Apart<Word>,
    tail: Apart<Word>,
}

// SAFETY: the ring protocol gives a slot's bytes to one thread at a time.
unsafe impl Sync for SharedRing {}

impl SharedRing {
    #[inline]
    pub fn message(&self, position: u64) -> NonNull<u8> {
        // SAFETY: the offset lies within the array. A message runs on through later slots, so the pointer comes
        // from the whole array.
        unsafe { NonNull::from(&self.slots).cast().add((position % Self::SLOTS) as usize * SLOT_BYTES + STAMP_BYTES) }
    }
}

impl Ring for SharedRing {
    const SLOTS: u64 = 4096;
    const SHORTEST_LAP: u64 = 16;

    #[inline]
    fn first_word(&self, position: u64) -> &Word {
        &self.slots[(position % Self::SLOTS) as usize].first_word
    }

    #[inline]
    fn freed(&self) -> &Word {
        &self.freed.0
    }

    #[inline]
    fn tail(&self) -> &Word {
        &self.tail.0
    }
}

/// Read by every send and every poll, and seldom written.
#[repr(C, align(128))]
pub struct Signs {
    /// How many lanes have an owner.
    pub open_lanes: AtomicU32,
    pub bell_armed: AtomicBool,
}

#[repr(C)]
pub struct Mailbox {
    pub signs: Signs,
    pub rings: [SharedRing; RINGS],
}
