//! Polling, waiting and deferred work. It reaches the protocols only through [`Dispatch`].

mod client;
mod context;
mod deferred;
mod futex;
mod sending;
mod sleep;
mod sleepers;
mod status;
mod yield_backoff;

pub use client::{ApiNames, CallError, CallResult, Client};
pub(crate) use context::Dispatch;
pub use context::{Backoff, Context, abort_on_unwind};
use deferred::DeferredQueue;
pub(crate) use futex::Futex;
use gasnet_base::{Error, Rank, Result};
pub use sending::SendFlags;
pub use sleep::{WaitMode, Waiter};
use status::StatusList;
pub use status::{Activity, WaitReason};

use crate::memory::Memory;
use crate::topology::Topology;
use crate::transport::Transport;

/// What a rank's threads share, below the protocols.
pub struct Engine {
    pub transport: Transport,
    pub waiter: Waiter,
    pub memory: Memory,
    pub topology: &'static Topology,
    pub(crate) client: Client,
    pub(crate) statuses: StatusList,
    deferred: DeferredQueue,
}

impl Engine {
    pub(crate) fn new(topology: &'static Topology, transport: Transport, memory: Memory, client: Client) -> Self {
        let waiter = Waiter::new(transport.network.is_some(), topology.hosts.mine.len());
        Self { transport, waiter, memory, topology, client, statuses: Default::default(), deferred: Default::default() }
    }

    /// Whether a poll would do nothing. It needs no context, and so no thread-local.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.waiter.has_no_flags() && !self.transport.smp.has_messages()
    }

    #[inline(always)]
    fn may_have_work(&self) -> bool {
        self.waiter.has_more_than_smp() || self.transport.smp.has_messages()
    }

    /// For a failure that ends the job: see [`Client::fail`].
    #[inline(always)]
    pub(crate) fn or_fail<T>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| (self.client.fail)(&error))
    }

    #[cold]
    pub(crate) fn damaged(&self, source: Rank) -> ! {
        (self.client.fail)(&Error::failed(format!(
            "a damaged message came from rank {source}; look for a stray write in either rank, or a faulty fabric"
        )))
    }
}
