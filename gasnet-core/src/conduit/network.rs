//! What a network conduit provides.
//!
//! Core does the rest once for all of them: packet formats, credits, queues, combining, loss detection, cutting
//! transfers to size, bounce buffers, temporary registration, and put, get and atomics over messages where a conduit has no native form.

use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::time::Duration;

use super::{Class, Intake};
use crate::bootstrap::Bootstrap;
use crate::{Rank, Result};

/// Where this process stands, for choosing a device and sharing a host's resources.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub rank: Rank,
    pub size: Rank,
    pub host_rank: Rank,
    pub host_size: Rank,
    pub neighbourhood_rank: Rank,
    /// False when only one thread will ever call the conduit.
    pub threaded: bool,
}

/// A conduit's entry point: loads its library and chooses devices, without talking to any peer.
pub type Probe = fn(&Position) -> Result<Box<dyn Adapter>>;

/// Devices that could serve this rank. A job within one neighbourhood drops it unconnected.
pub trait Adapter {
    /// Collective. `host_names[r]` names rank `r`'s host, for messages. On return every rank, this one and its
    /// neighbours included, may be addressed.
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>>;
}

/// The host of each rank. Ranks of one host share the string.
pub type HostNames = std::sync::Arc<[std::sync::Arc<str>]>;

/// Fixed for the job's life. Fields marked "agreed" are equal on all ranks.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Agreed. The largest packet: the Medium limit plus [`super::MESSAGE_OVERHEAD`].
    pub max_message: usize,
    /// Messages for one peer are combined into packets of up to this size.
    pub max_combined: usize,
    /// Whether a send is so dear that a burst should wait to be combined. If not, only what must wait is combined.
    pub combines_bursts: bool,
    /// Agreed. A request may start while fewer than this many credits are in use towards its peer.
    pub request_credits: u32,
    /// Agreed. A request of `n` bytes costs `n.div_ceil(credit_bytes)` credits.
    pub credit_bytes: usize,
    /// How many replies can arrive between two polls, if that is bounded. It caps the credits in use towards all peers.
    pub reply_buffers: Option<u32>,
    /// Lanes that are equal modulo this number share their queues.
    pub lanes: usize,
    /// Agreed. A random number, by which another job's packets are told apart.
    pub job_key: u32,
    /// Whether a packet or transfer that cannot be delivered always fails a poll of its sender.
    pub reports_losses: bool,
    /// Whether a transfer may have to wait until its target polls.
    pub rma_needs_target_polls: bool,
    /// The largest single put or get.
    pub max_transfer: usize,
    /// A put up to this size needs no local key, and its source is free when the call returns.
    pub inline_put: usize,
    /// Whether the local side of other transfers must be registered.
    pub needs_local_key: bool,
    /// Whether [`Transfer::precedes`] is honoured.
    pub orders_put_before_message: bool,
    /// Agreed. Whether [`Network::atomic`] works, and is a better choice than messages.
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

/// A reserved message buffer, aligned to [`super::MESSAGE_ALIGN`]. It goes to `commit` or `cancel` exactly once.
#[derive(Debug)]
pub struct Outgoing {
    pub bytes: NonNull<u8>,
    /// The conduit's own name for the buffer.
    pub handle: usize,
    pub route: Route,
}

/// Where a message goes.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub peer: Rank,
    pub class: Class,
    pub lane: Lane,
}

/// A small number that differs between live threads, for spreading them over queues. Unbounded: reduce it.
pub type Lane = usize;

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

/// Core's name for a pending operation. It is never zero, and goes to [`Sink::completed`] exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub usize);

/// A put, a get or an atomic. `len` is between 1 and [`Limits::max_transfer`].
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub peer: Rank,
    pub lane: Lane,
    pub local: *mut u8,
    /// Given when [`Limits::needs_local_key`] holds, except perhaps for inline puts.
    pub local_key: Option<LocalKey>,
    /// A virtual address in the peer.
    pub remote: usize,
    pub remote_key: RemoteKey,
    pub len: usize,
    /// For a put: a message of this class, committed later to the same peer and lane, must find the data in place.
    pub precedes: Option<Class>,
    pub ticket: Ticket,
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
    /// A poll will report the ticket.
    Pending,
    /// Nothing happened. Polling will make room.
    Again,
}

/// Receives what a poll finds. Its methods call back into the conduit: they send, transfer and poll for replies.
/// So a conduit holds no lock and no `&mut` while it calls them.
pub trait Sink {
    /// The bytes that were committed, aligned to [`super::MESSAGE_ALIGN`].
    fn packet(&self, packet: &mut [u8]);

    /// A put is visible to every later access by any rank, or the data of a get or an atomic has arrived.
    fn completed(&self, ticket: Ticket);
}

/// How a thread with nothing to do may wait for the network.
#[derive(Clone, Copy, Debug)]
pub enum Rest<'a> {
    /// Work arrived: poll instead.
    Busy,
    /// The descriptor becomes readable when a message arrives, or when work that is pending now completes.
    Watch(BorrowedFd<'a>),
    /// There is nothing to watch, or progress needs polling: take only short naps.
    Nap,
}

/// A connected network. Any thread may make any call at any time. Packets arrive whole and once, in any order.
pub trait Network: Send + Sync {
    fn limits(&self) -> Limits;

    /// `None` when registration pins nothing.
    fn pin_limit(&self) -> Option<PinLimit>;

    /// The devices in use, separated by commas.
    fn devices(&self) -> String;

    /// What this rank has asked of its devices so far, by name, for benchmarks.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// Returns a buffer of at least `len` bytes, or `None` for try-again. Peers that do not poll must not use up what
    /// another peer needs, nor requests what a reply needs.
    fn reserve(&self, route: Route, len: usize) -> Result<Option<Outgoing>>;

    /// Sends the first `len` bytes. If the device cannot take them now, the reservation comes back, still valid.
    fn commit(&self, packet: Outgoing, len: usize) -> Result<Option<Outgoing>>;

    fn cancel(&self, packet: Outgoing);

    /// Whether some committed packet or posted transfer might stop moving if this rank stopped polling.
    fn needs_polls(&self) -> bool {
        false
    }

    /// Reports completions and delivers a bounded batch of packets. Returns whether it found any. A thread that finds
    /// another at work returns at once. Packets that `intake` does not admit may be left; if not, core copies them.
    fn poll(&self, intake: Intake, sink: &dyn Sink) -> Result<bool>;

    /// Called once in each `period` with the peers that leave packets unacknowledged. Returns those whose host gave no
    /// sign of life since the last call. The host of a rank that computes, or is stopped, still answers.
    fn silent_hosts(&self, _peers: &[Rank], _period: Duration) -> Vec<Rank> {
        Vec::new()
    }

    /// Gives back what would outlive the process, once the job has ended well. Later calls may never return.
    fn close(&self) {}

    /// Called before a thread sleeps, by one thread at a time.
    fn rest(&self) -> Result<Rest<'_>>;

    /// Fails with [`crate::ErrorKind::Unavailable`] when a pinning limit is in the way, or when the device cannot
    /// take read-only memory. Core then copies.
    ///
    /// # Safety
    /// The range stays mapped until `deregister`.
    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration>;

    /// # Safety
    /// The key came from `register`, and no pending or later transfer uses it.
    unsafe fn deregister(&self, key: LocalKey);

    /// # Safety
    /// The local range is readable until the transfer completes, or until return for an inline put.
    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted>;

    /// # Safety
    /// The local range is writable, and otherwise unused, until the transfer completes.
    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted>;

    /// Called only when [`Limits::atomics`] holds. Atomic against all such calls in the job, not against the CPU.
    ///
    /// # Safety
    /// As for `get`, with 8 aligned bytes.
    unsafe fn atomic(&self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted>;
}
