//! What the transport keeps for a peer. It is made on first use.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use super::credits::Credits;
use super::packet::Packet;
use super::queue::SendQueue;
use super::sequence::Sequence;
use gasnet_base::Rank;
use gasnet_base::spin_lock::SpinLock;

/// The index of the queue for transfers that precede no message. The others are by class.
pub(super) const TRANSFERS: usize = 2;

#[derive(Default)]
pub(super) struct Peer {
    pub rank: Rank,
    /// Never held while a handler runs, or while the network is polled.
    pub state: SpinLock<PeerState>,
    /// Credits for its requests that have begun to run. The next packet returns them.
    pub owed: AtomicU32,
    /// Whether it asks for them at once.
    pub wants_prompt_credits: AtomicBool,
    /// Whether so many replies wait to leave that its further requests must wait too.
    pub has_full_replies: AtomicBool,
    pub has_queued_transfers: AtomicBool,
    /// Whether a transfer was posted since the last check.
    pub has_new_transfers: AtomicBool,
    /// Whether the periodic check has it on its list.
    pub is_active: AtomicBool,
}

#[derive(Default)]
pub(super) struct PeerState {
    pub credits: Credits,
    /// When a request was first refused, since credits last came.
    pub(super) out_of_credits_since: Option<Duration>,
    pub sequence: Sequence,
    pub queues: [SendQueue; 3],
    /// What the queues add to the transport's total.
    pub counted_bytes: usize,
    /// Whether a list of peers to flush has it.
    pub is_listed: bool,
    /// A packet must go, with or without messages.
    pub must_send: bool,
    pub must_probe: bool,
    /// Whether the last packet asked for prompt credits.
    pub asked_for_credits: bool,
    /// The transport's burst, and the time, when messages last left.
    pub last_send: Option<(u32, Duration)>,
    /// By class.
    pub unexpected: [VecDeque<Unexpected>; 2],
    /// By class: whether the list of peers with messages that can run has it.
    pub is_ready: [bool; 2],
    /// Whether a packet came since the last check.
    pub was_heard: bool,
    /// The checks in a row at which it owed an ack and sent nothing, and those at which its host did not answer.
    pub quiet_checks: u32,
    pub silent_host_checks: u32,
}

/// Messages that have arrived, but could not run at once.
pub(super) struct Unexpected {
    pub packet: Packet,
    /// The bytes that have been dealt with.
    pub done: usize,
}

impl PeerState {
    pub(super) fn has_output(&self) -> bool {
        self.must_send || self.queues.iter().any(|queue| !queue.is_empty())
    }
}
