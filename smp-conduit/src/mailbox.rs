//! The layout of the memory in which one rank receives. All zeros is its empty state.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::ring::{Ring, Word};

const SLOT_BYTES: usize = 64;
const STAMP_BYTES: usize = 8;
/// Each open lane adds a read to every poll.
pub const LANES: usize = 8;

/// The slots that a message of `len` bytes fills.
#[inline]
pub fn slots_for(len: usize) -> u64 {
    (len + STAMP_BYTES).div_ceil(SLOT_BYTES) as u64
}

/// Keeps a word apart from its neighbours, even for a prefetcher that fetches lines in pairs.
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

#[repr(C, align(64))]
struct Slot {
    stamp: Word,
    bytes: UnsafeCell<[u8; SLOT_BYTES - STAMP_BYTES]>,
}

#[repr(transparent)]
struct Slots<const COUNT: usize>([Slot; COUNT]);

// SAFETY: the ring protocol gives a slot's bytes to one thread at a time.
unsafe impl<const COUNT: usize> Sync for Slots<COUNT> {}

impl<const COUNT: usize> Slots<COUNT> {
    #[inline]
    fn message(&self, position: u64) -> NonNull<u8> {
        // SAFETY: the offset lies within the array. A message runs on through later slots, so the pointer comes
        // from the whole array.
        unsafe { NonNull::from(self).cast().add(position as usize % COUNT * SLOT_BYTES + STAMP_BYTES) }
    }
}

/// A ring for one sending thread.
#[repr(C)]
pub struct Lane {
    freed: Apart<Word>,
    slots: Slots<{ Self::SLOTS as usize }>,
}

impl Lane {
    /// Larger messages use the common ring, whose locked instruction they do not notice.
    pub const MAX_MESSAGE: usize = 8 * 1024 + 256;

    #[inline]
    pub fn message(&self, position: u64) -> NonNull<u8> {
        self.slots.message(position)
    }
}

impl Ring for Lane {
    const SLOTS: u64 = 2048;
    const STAMPS_IN_SLOTS: bool = true;

    #[inline]
    fn stamp(&self, position: u64) -> &Word {
        &self.slots.0[(position % Self::SLOTS) as usize].stamp
    }

    #[inline]
    fn freed(&self) -> &Word {
        &self.freed.0
    }
}

/// The ring that every sender may use. Its stamps lie apart, since no writer could clear the slot after its own.
#[repr(C)]
pub struct Common {
    pub tail: Apart<Word>,
    freed: Apart<Word>,
    stamps: [Word; Self::SLOTS as usize],
    slots: Slots<{ Self::SLOTS as usize }>,
}

impl Common {
    #[inline]
    pub fn message(&self, position: u64) -> NonNull<u8> {
        self.slots.message(position)
    }
}

impl Ring for Common {
    const SLOTS: u64 = 8192;
    const STAMPS_IN_SLOTS: bool = false;

    #[inline]
    fn stamp(&self, position: u64) -> &Word {
        &self.stamps[(position % Self::SLOTS) as usize]
    }

    #[inline]
    fn freed(&self) -> &Word {
        &self.freed.0
    }
}

/// The rings of one class of message.
#[repr(C)]
pub struct Inlet {
    pub common: Common,
    pub lanes: [Lane; LANES],
}

/// Read by every send and every poll, and seldom written.
#[repr(C)]
pub struct Signs {
    /// For each class, how many lanes have an owner.
    pub open_lanes: [AtomicU32; 2],
    pub bell_armed: AtomicBool,
}

#[repr(C)]
pub struct Mailbox {
    pub signs: Apart<Signs>,
    pub inlets: [Inlet; 2],
}
