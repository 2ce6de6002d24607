//! The endpoint and all that is in flight on it. One thread at a time has the engine, and no handler runs meanwhile.

mod flight;
mod receiving;
mod sending;
mod transfers;

use gasnet_base::Result;
use gasnet_core::conduit::HostNames;

use crate::buffers::Pool;
use crate::discovery::Choice;
use crate::fabric::Endpoint;
use crate::settings::Tuning;
use flight::Flight;
pub use receiving::{Arrival, Batch};

pub struct Engine {
    /// First, so that it closes before the memory that it uses is freed.
    pub endpoint: Endpoint,
    pool: Pool,
    flight: Flight,
    /// The largest packet that is sent without a completion.
    pub inject_limit: usize,
    /// Counts polls down after a refusal, whose connection may still be in the making. Each retry renews it.
    retry_polls: u8,
    pub packets_sent: u64,
}

// SAFETY: libfabric's objects and our buffers belong to no thread; the provider needs only one call at a time.
unsafe impl Send for Engine {}

impl Engine {
    /// It receives nothing until `post_receives`.
    pub fn open(Choice { info, quirks, .. }: &Choice, tuning: &Tuning, host_names: HostNames) -> Result<Self> {
        let depth = tuning.depth.min(info.transmit_depth()).max(1);
        let receives = tuning.receives.min(info.receive_depth().max(1));
        Ok(Self {
            endpoint: Endpoint::open(info.clone(), host_names, depth + receives, quirks.wait_object)?,
            pool: Pool::new(tuning.max_message, tuning.send_buffers),
            // The depth of these providers is that of one connection, and their completion queues grow.
            flight: Flight::new(depth, receives, quirks.uses_tcp),
            inject_limit: 0,
            retry_polls: 0,
            packets_sent: 0,
        })
    }

    #[inline]
    pub fn has_unfinished_work(&self) -> bool {
        self.flight.transmits > 0
    }

    /// Whether the provider turned something down that only a later poll will make room for.
    #[inline]
    pub fn is_retrying(&self) -> bool {
        self.retry_polls > 0
    }

    pub fn lacks_receives(&self) -> bool {
        self.flight.receives == 0
    }
}
