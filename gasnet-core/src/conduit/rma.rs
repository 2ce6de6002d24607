//! Remote memory access by the network itself, which a conduit may offer.
//!
//! Core cuts transfers to size, and sees to bounce buffers and temporary registration.

use gasnet_base::{Rank, Result};

use super::{Class, Lane, OpId};

/// Fixed for the job's life. Fields marked "agreed" are equal on all ranks.
#[derive(Clone, Copy, Debug)]
pub struct RmaLimits {
    /// Whether a transfer may have to wait until its target polls.
    pub needs_target_polls: bool,
    /// The largest single put or get.
    pub max_transfer: usize,
    /// A put up to this size needs no local key, and its source is free when the call returns.
    pub inline_put: usize,
    /// Whether the local side of other transfers must be registered.
    pub needs_local_key: bool,
    /// Whether [`Transfer::precedes`] is honoured.
    pub orders_put_before_message: bool,
    /// Agreed. Whether [`Rma::atomic`] works, and is a better choice than messages.
    pub atomics: bool,
    /// Whether `register(0, usize::MAX, Access::Remote)` works.
    pub registers_address_space: bool,
}

/// How much this rank may register for its segments.
#[derive(Clone, Debug)]
pub struct PinLimit {
    pub bytes: usize,
    /// Where the figure comes from and how to raise it, as the end of a sentence.
    pub origin: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The source of puts. The memory may be read-only.
    LocalRead,
    /// The local side of any transfer.
    LocalWrite,
    /// The local side of any transfer, and the target of peers' transfers and atomics.
    Remote,
}

/// The conduit's own name for a registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalKey(pub usize);

/// All that a peer needs besides the address. Core carries it there unread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct RemoteKey(pub [u64; 4]);

#[derive(Clone, Copy, Debug)]
pub struct Registration {
    pub local: LocalKey,
    pub remote: RemoteKey,
}

/// A put, a get or an atomic. `len` is between 1 and [`RmaLimits::max_transfer`].
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub peer: Rank,
    pub lane: Lane,
    pub local: *mut u8,
    /// Given when [`RmaLimits::needs_local_key`] holds, except perhaps for inline puts.
    pub local_key: Option<LocalKey>,
    /// A virtual address in the peer.
    pub remote: usize,
    pub remote_key: RemoteKey,
    pub len: usize,
    /// For a put: a message of this class, committed later to the same peer and lane, must find the data in place.
    /// The completion of such a put says only that its source is free.
    pub precedes: Option<Class>,
    pub op_id: OpId,
}

/// Operations on an aligned 64-bit integer. Both fetch the old value into [`Transfer::local`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NativeAtomic {
    FetchAdd(u64),
    CompareSwap { expected: u64, new: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Posted {
    /// A poll will report the op_id.
    Pending,
    /// Nothing happened. Polling will make room.
    WouldBlock,
}

/// The order of calls: `register` the memory on both sides, post transfers with `put`, `get` and `atomic`, learn of
/// their completion from [`super::Network::poll`], and `deregister`. Any thread may make any call at any time.
///
/// # Safety
/// A transfer touches only its two ranges, and nothing after its completion has been reported.
pub unsafe trait Rma: Send + Sync {
    fn limits(&self) -> RmaLimits;

    /// `None` when nothing bounds it.
    fn pin_limit(&self) -> Option<PinLimit>;

    /// Whether an adapter translates the addresses of registered memory, which so should stay put and have huge pages.
    fn pins_memory(&self) -> bool {
        self.pin_limit().is_some()
    }

    /// Fails with [`gasnet_base::ErrorKind::Unavailable`] when a pinning limit is in the way, or when the device cannot
    /// take read-only memory. Core then copies.
    ///
    /// # Safety
    /// The range stays mapped until `deregister`.
    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration>;

    /// # Safety
    /// The key came from `register`, and no pending or later transfer uses it.
    unsafe fn deregister(&self, key: LocalKey);

    /// Whether a large transfer would now be declined, so that core need not register its memory in vain. It may start a
    /// connection, as that transfer would. A conduit that cannot tell says no.
    fn is_full(&self, _peer: Rank, _lane: Lane, _precedes: Option<Class>) -> bool {
        false
    }

    /// # Safety
    /// The local range is readable until the transfer completes, or until return for an inline put.
    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted>;

    /// # Safety
    /// The local range is writable, and otherwise unused, until the transfer completes.
    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted>;

    /// Called only when [`RmaLimits::atomics`] holds. Atomic against all such calls in the job, not against the CPU.
    ///
    /// # Safety
    /// As for `get`, with 8 aligned bytes.
    unsafe fn atomic(&self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted>;
}
