//! The endpoint and all that is in flight on it. One thread at a time has the engine, and no handler runs meanwhile.

mod flight;
mod injection;
mod receiving;
mod sending;
mod transfers;

use std::collections::{BTreeMap, VecDeque};

use gasnet_core::conduit::HostNames;
use gasnet_core::{Rank, Result};

use crate::buffers::{Buffer, MIDDLE, Pool};
use crate::discovery::Choice;
use crate::fabric::Endpoint;
use crate::frame::{Stamp, frame_len};
use crate::settings::Tuning;
use flight::Flight;
pub use injection::{Injection, SOCKET_CREDITS};
pub use receiving::{Arrival, Batch, Held};

/// The frames in a buffer.
#[derive(Debug)]
pub struct Packet {
    buffer: Buffer,
    len: usize,
}

impl Packet {
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.buffer.bytes()[..self.len]
    }
}

pub struct Engine {
    /// First, so that it closes before the memory that it uses is freed.
    pub endpoint: Endpoint,
    pool: Pool,
    flight: Flight,
    pub stamp: Stamp,
    pub injection: Injection,
    /// No larger than any peer's receive buffers.
    largest_combined: usize,
    /// Packets that the provider has not taken yet. No queue is empty.
    waiting: BTreeMap<Rank, VecDeque<Packet>>,
    /// Counts polls down after a refused transfer, whose connection may still be in the making. Each retry renews it.
    retry_polls: u8,
    /// How many polls have more messages to deliver, and so will soon send whatever is waiting.
    corks: usize,
    /// Copies of the messages that polls found but could not deliver, by class. Credits bound them.
    held: [VecDeque<Held>; 2],
    pub messages_committed: u64,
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
            pool: Pool::new(frame_len(tuning.max_message), tuning.send_buffers),
            flight: Flight::new(depth, receives),
            stamp: Stamp(0),
            injection: Injection::never(quirks.sends_need_polls),
            largest_combined: MIDDLE.min(frame_len(tuning.max_message)),
            waiting: BTreeMap::new(),
            retry_polls: 0,
            corks: 0,
            held: Default::default(),
            messages_committed: 0,
            packets_sent: 0,
        })
    }

    /// Whether a committed message would be stranded if polling stopped.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        (self.corks == 0 && !self.waiting.is_empty()) || self.flight.stallable_sends > 0
    }

    pub fn has_unfinished_sends(&self) -> bool {
        !self.waiting.is_empty() || self.flight.sends > 0
    }

    /// Whether anything that began here still needs polls.
    #[inline]
    pub fn is_transmitting(&self) -> bool {
        self.has_unfinished_sends() || self.flight.transfers > 0 || self.retry_polls > 0
    }

    pub fn holds_messages(&self) -> bool {
        self.held.iter().any(|held| !held.is_empty())
    }

    /// Whether the provider turned something down that only a later poll will offer again.
    pub fn must_retry(&self) -> bool {
        !self.waiting.is_empty() || self.retry_polls > 0 || self.flight.receives == 0
    }
}
