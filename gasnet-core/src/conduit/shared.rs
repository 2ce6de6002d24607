//! What the shared-memory layer provides. It lies under every network, and also carries messages to oneself.

use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use super::{Class, Intake};
use crate::bootstrap::Bootstrap;
use crate::{Rank, Result};

/// The memory that one neighbourhood shares. Neighbours are numbered from 0 in rank order.
///
/// Messages may be delivered in any order. A message is never refused for good because of what other ranks send, and a
/// refusal leaves nothing behind.
///
/// # Safety
/// Core writes through a slot's pointer. It must be valid for the length that was reserved, and be nobody else's until
/// `commit` or `cancel`.
pub unsafe trait SharedMemory: Sized + Send + Sync + 'static {
    /// What one thread keeps for sending, such as lanes of its own.
    type Sender: Send;

    /// A reserved message buffer. It holds up later messages until it goes to `commit` or `cancel`.
    type Slot: Slot;

    /// The largest message.
    const MAX_MESSAGE: usize = super::DEFAULT_MAX_MEDIUM + super::MESSAGE_OVERHEAD;

    /// The address space that each neighbour takes besides its segment. Little of it is ever touched.
    const BYTES_PER_RANK: usize;

    /// Collective over the whole job. `neighbours` are in rank order, and include this rank.
    fn open(bootstrap: &dyn Bootstrap, neighbours: &[Rank]) -> Result<Self>;

    fn sender(&self) -> Self::Sender;

    /// For a thread that ends: leaves all its lanes to other senders.
    fn release_lanes(&self, sender: &Self::Sender);

    /// For a thread with time to spare: looks at a few of its lanes, and leaves those that others have asked for.
    fn release_recalled_lanes(&self, sender: &Self::Sender);

    /// Returns a buffer of at least `len` bytes, or `None` for try-again.
    fn reserve(&self, sender: &Self::Sender, neighbour: usize, class: Class, len: usize) -> Option<Self::Slot>;

    /// The part of `reserve` that takes a few instructions and makes no call. `None` means: ask `reserve`.
    fn reserve_at_once(&self, sender: &Self::Sender, neighbour: usize, class: Class, len: usize) -> Option<Self::Slot>;

    /// Sends the first `len` bytes, and rings the neighbour's bell if it is armed. Panics if fewer were reserved.
    fn commit(&self, slot: Self::Slot, len: usize);

    fn cancel(&self, slot: Self::Slot);

    /// Whether a poll would find a message. Writes nothing.
    fn has_mail(&self) -> bool;

    /// Delivers a bounded batch of messages, and returns whether there were any. `deliver` may send and poll.
    fn poll(&self, intake: Intake, helping: Helping, deliver: impl Fn(Class, &mut [u8]) + Copy) -> bool;

    /// Maps a zero-filled segment for each neighbour, without touching it, and returns where they start here.
    /// Every neighbour makes this call once, with the same sizes.
    fn map_segments(&self, sizes: &[usize]) -> Result<Vec<usize>>;

    /// Asks the next sender to ring the bell. A message that is committed at this very moment may not ring it.
    /// Returns false if the bell was armed already.
    fn arm_bell(&self) -> bool;

    /// Readable from when the bell rings until `silence_bell`.
    fn bell(&self) -> BorrowedFd<'_>;

    fn ring_own_bell(&self);

    fn silence_bell(&self);
}

/// How much a poll takes from each sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helping {
    Batch,
    /// For a thread that found nothing a moment ago, and will poll again unless this ends its wait. A look behind the
    /// message would often have to fetch a cache line from the sender.
    First,
}

/// # Safety
/// As for [`SharedMemory`].
pub unsafe trait Slot {
    /// Eight bytes past a multiple of [`super::MESSAGE_ALIGN`], so that what follows core's header is aligned.
    fn bytes(&self) -> NonNull<u8>;
}
