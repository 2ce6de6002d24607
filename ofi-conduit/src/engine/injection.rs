//! Which packets may go without a completion, and so without the poll that would read it.
//!
//! On a socket only the completion tells that a send found room, and will not wait for the client's next call. But
//! after a whole window of small requests to one peer, credits prove that the peer has read everything before them.
//! What is left is at most a window of small packets, and that fits the send buffer that Linux starts a socket with.

use gasnet_core::Rank;
use gasnet_core::conduit::Class;

use crate::buffers::SMALL;

/// The credits of one peer, on a provider whose sends need polls.
pub const SOCKET_CREDITS: u8 = 128;

#[derive(Default)]
pub struct Injection {
    limit: usize,
    /// On sockets: for each peer, how many small requests have been sent with nothing between them.
    streaks: Option<Box<[u8]>>,
}

impl Injection {
    pub fn new(limit: usize, sends_need_polls: bool, peers: Rank) -> Self {
        match sends_need_polls {
            true => Self { limit: limit.min(SMALL), streaks: Some(vec![0; peers as usize].into()) },
            false => Self { limit, streaks: None },
        }
    }

    #[inline]
    pub fn note_message(&mut self, peer: Rank, class: Class, len: usize) {
        if let Some(streaks) = &mut self.streaks {
            let streak = &mut streaks[peer as usize];
            *streak = if class == Class::Request && len <= SMALL { streak.saturating_add(1) } else { 0 };
        }
    }

    #[inline]
    pub fn note_transfer(&mut self, peer: Rank) {
        self.streaks.iter_mut().for_each(|streaks| streaks[peer as usize] = 0);
    }

    #[inline]
    pub fn allows(&self, peer: Rank, len: usize) -> bool {
        len <= self.limit && self.streaks.as_ref().is_none_or(|streaks| streaks[peer as usize] > SOCKET_CREDITS)
    }
}
