//! What every network conduit provides: packets between ranks.
//!
//! Core does the rest once for all of them: packet formats, credits, queues, combining and loss detection.

use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::time::Duration;

use super::{Class, PollMask, RankInfo, Rma};
use gasnet_base::bootstrap::{Bootstrap, HostNames};
use gasnet_base::{Rank, Result};

/// A conduit's entry point: loads its library and chooses devices, without talking to any peer.
///
/// # Safety
/// No other thread uses the environment meanwhile: a conduit may set the variables that its library reads.
pub type Probe = unsafe fn(&RankInfo) -> Result<Box<dyn Adapter>>;

/// Devices that could serve this rank. A job within one neighborhood drops it unconnected.
pub trait Adapter {
    /// Collective. `host_names[r]` names rank `r`'s host, for messages. On return every rank, this one and its
    /// neighbors included, may be addressed.
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>>;
}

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
    /// At least 1.
    pub lanes: usize,
    /// Agreed. A random number, by which another job's packets are told apart.
    pub job_key: u32,
    /// Whether a packet or transfer that cannot be delivered always fails a poll of its sender.
    pub reports_losses: bool,
}

/// A conduit's buffer for one packet, from [`Network::reserve`] until `commit` or `cancel`.
#[derive(Debug)]
#[must_use]
pub struct SendBuffer {
    start: NonNull<u8>,
    len: usize,
    handle: usize,
    route: Route,
    pub(crate) is_path_clear: bool,
    pub(crate) is_in_burst: bool,
}

impl SendBuffer {
    /// `handle` is the conduit's own name for the buffer.
    ///
    /// # Safety
    /// The `len` bytes are initialised, aligned to [`super::MESSAGE_ALIGN`], and nobody else's while the network lives,
    /// until this value comes back to it.
    #[inline]
    pub unsafe fn new(start: NonNull<u8>, len: usize, handle: usize, route: Route) -> Self {
        Self { start, len, handle, route, is_path_clear: false, is_in_burst: false }
    }

    /// # Safety
    /// The network that gave the buffer is still alive.
    #[inline]
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the promises of `new` and of the caller.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }

    #[inline]
    pub fn handle(&self) -> usize {
        self.handle
    }

    #[inline]
    pub fn route(&self) -> Route {
        self.route
    }

    /// At `commit`: whether the peer has received all earlier packets but a few small ones, so that this one, which is
    /// small too, will find room in a socket.
    #[inline]
    pub fn is_path_clear(&self) -> bool {
        self.is_path_clear
    }

    /// At `commit`: whether this packet, which is too large for core to combine, closely follows another. A conduit may
    /// hold it for those that follow, until its next poll.
    #[inline]
    pub fn is_in_burst(&self) -> bool {
        self.is_in_burst
    }
}

/// Where a message goes.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub peer: Rank,
    pub class: Class,
    pub lane: Lane,
}

/// A set of send queues that few threads share. Core numbers its threads, and reduces that modulo [`Limits::lanes`].
pub type Lane = usize;

/// Core's name for a pending operation. It is never zero, and goes to [`Sink::completed`] exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpId(pub usize);

/// The most packets in one call of [`Sink::packets`].
pub const MAX_BATCH: usize = 32;

/// Receives what a poll finds. Its methods call back into the conduit: they send, transfer and poll for replies.
/// So a conduit holds no lock and no `&mut` while it calls them.
pub trait Sink {
    /// The bytes that were committed, each aligned to [`super::MESSAGE_ALIGN`]; at most [`MAX_BATCH`] packets. A handler
    /// may never return, so a conduit that does not report losses passes all that it has dequeued in one call.
    fn packets(&self, packets: &mut [&mut [u8]]);

    /// A put is visible to every later access by any rank, or the data of a get or an atomic has arrived.
    fn completed(&self, op_id: OpId);
}

/// How a thread with nothing to do may wait for the network.
#[derive(Clone, Copy, Debug)]
pub enum TryWait<'a> {
    /// Work arrived: poll instead.
    Busy,
    /// The descriptor becomes readable when a message arrives, or when work that is pending now completes.
    Fd(BorrowedFd<'a>),
    /// There is nothing to watch, or progress needs polling: sleep only briefly.
    Timeout,
}

/// A connected network. Packets arrive whole and once, in any order.
///
/// The order of calls: a [`Probe`] gives an [`Adapter`], whose `connect` gives this. To send, core calls `reserve`,
/// fills the buffer, and calls `commit` or `cancel`. It calls `poll` to receive, `try_wait` before it sleeps, and
/// `close` once at the end. Any thread may make any call at any time.
///
/// # Safety
/// `reserve` returns a buffer of exactly the length asked for. `poll` delivers only what a rank of this job committed,
/// at most once, and reports each [`OpId`] once. Core trusts the addresses in both.
pub unsafe trait Network: Send + Sync {
    fn limits(&self) -> Limits;

    /// `None` if the conduit offers messages alone. The answer is the same on all ranks.
    fn rma(&self) -> Option<&dyn Rma> {
        None
    }

    /// The devices in use, separated by commas.
    fn devices(&self) -> String;

    /// The same for people, with whatever else was chosen at start-up.
    fn description(&self) -> String {
        format!("device {}", self.devices())
    }

    /// What this rank has asked of its devices so far, by name, for benchmarks.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// Returns a buffer of `len` bytes, or `None` for try-again. Peers that do not poll must not use up what
    /// another peer needs, nor requests what a reply needs.
    fn reserve(&self, route: Route, len: usize) -> Result<Option<SendBuffer>>;

    /// Sends the first `len` bytes. If the device cannot take them now, the reservation comes back, still valid.
    ///
    /// # Safety
    /// The buffer came from this network, and has at least `len` bytes.
    unsafe fn commit(&self, packet: SendBuffer, len: usize) -> Result<Option<SendBuffer>>;

    /// # Safety
    /// The buffer came from this network.
    unsafe fn cancel(&self, packet: SendBuffer);

    /// Whether some committed packet or posted transfer might stop moving if this rank stopped polling.
    fn needs_polls(&self) -> bool {
        false
    }

    /// Reports completions and delivers a bounded batch of packets. Returns whether it found any. A thread that finds
    /// another at work returns at once. Packets that `mask` does not admit may be left; if not, core copies them.
    fn poll(&self, mask: PollMask, sink: &dyn Sink) -> Result<bool>;

    /// Called once in each `period` with the peers that leave packets unacknowledged. Returns those whose host gave no
    /// sign of life since the last call. The host of a rank that computes, or is stopped, still answers.
    fn silent_hosts(&self, _peers: &[Rank], _period: Duration) -> Vec<Rank> {
        Vec::new()
    }

    /// Gives back what would outlive the process, once the job has ended well. Later calls may never return.
    fn close(&self) {}

    /// Called before a thread sleeps, by one thread at a time.
    fn try_wait(&self) -> Result<TryWait<'_>>;
}
