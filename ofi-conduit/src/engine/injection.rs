//! Which packets may go without a completion, or at least without the poll that would read it.
//!
//! On a socket only the completion tells that a send found room, and will not wait for the client's next call. But
//! after a whole window of small requests to one peer, credits prove that the peer has read everything before them.
//! What is left is at most a window of small packets, and that fits the send buffer that Linux starts a socket with.

use gasnet_core::Rank;
use gasnet_core::conduit::Class;

use crate::buffers::SMALL;

/// The credits of one peer, on a provider whose sends need polls.
pub const SOCKET_CREDITS: u8 = 128;

pub struct Injection {
    limit: usize,
    sends_need_polls: bool,
    /// On sockets: for each peer, how many small requests have been sent with nothing between them.
    streaks: Box<[u8]>,
}

impl Injection {
    /// For an endpoint whose packets credits say nothing about.
    pub fn never(sends_need_polls: bool) -> Self {
        Self::new(0, sends_need_polls, 0)
    }

    pub fn new(limit: usize, sends_need_polls: bool, peers: Rank) -> Self {
        Self { limit, sends_need_polls, streaks: vec![0; if sends_need_polls { peers as usize } else { 0 }].into() }
    }

    #[inline]
    pub fn note_message(&mut self, peer: Rank, class: Class, len: usize) {
        if let Some(streak) = self.streaks.get_mut(peer as usize) {
            *streak = if class == Class::Request && len <= SMALL { streak.saturating_add(1) } else { 0 };
        }
    }

    #[inline]
    pub fn note_transfer(&mut self, peer: Rank) {
        if let Some(streak) = self.streaks.get_mut(peer as usize) {
            *streak = 0;
        }
    }

    #[inline]
    pub fn allows(&self, peer: Rank, len: usize) -> bool {
        len <= self.limit && !self.may_stall(peer, len)
    }

    /// Whether a packet might wait in the provider until the next poll.
    #[inline]
    pub fn may_stall(&self, peer: Rank, len: usize) -> bool {
        self.sends_need_polls
            && (len > SMALL || self.streaks.get(peer as usize).is_none_or(|&streak| streak <= SOCKET_CREDITS))
    }
}
