//! Whether a peer has room for one more message.

use std::sync::atomic::Ordering::Relaxed;

use super::NetworkTransport;
use super::credits::Turn;
use super::packet::Packet;
use super::peer::PeerState;
use super::schedule::Urgency;
use crate::conduit::{Class, Route};

/// Only the parts of one very large reply can get this far past the point where requests are paused.
const MOST_REPLY_BYTES: usize = 8 << 20;
/// The requests that may wait for credits in the queue of a peer that does not poll.
const MOST_REQUEST_BYTES: usize = 32 << 20;

impl NetworkTransport {
    pub(super) fn has_credit(&self, state: &PeerState, turn: Turn) -> bool {
        state.credits.in_use_before(turn) < self.limits.request_credits
    }

    /// A peer that has returned no credit for seconds may be waiting for this rank outside GASNet. So requests are then
    /// accepted into its queue, and wait for their credits there. Doing that at once would put a flood's whole length
    /// before the sender's next barrier.
    #[cold]
    pub(super) fn admit_beyond_credits(
        &self,
        state: &mut PeerState,
        route: Route,
        cost: u32,
        len: usize,
    ) -> Option<Packet> {
        let (now, queue) = ((self.clock.coarse)(), &state.queues[Class::Request as usize]);
        if route.class == Class::Reply || self.limits.reply_buffers.is_some() {
            return None;
        }
        // A peer that polls returns what it owes at each of its checks, however many ranks flood it.
        let is_away = now >= *state.out_of_credits_since.get_or_insert(now) + 3 * self.check_period();
        // A taken packet would come back behind this one, and may hold all the credits that this one waits for.
        let has_room = !queue.has_taken_packets() && queue.bytes() < MOST_REQUEST_BYTES && !self.is_over_total(queue);
        (is_away && has_room).then(|| {
            let mut packet = Packet::empty(route.lane);
            packet.open_message(len);
            packet.turn = Some(state.credits.next_turn());
            state.credits.spend(cost);
            packet
        })
    }

    /// Spends the credits if it has.
    pub(super) fn admit(&self, state: &mut PeerState, class: Class, cost: u32, turn: &mut Option<Turn>) -> bool {
        let queue = &state.queues[class as usize];
        if class == Class::Reply {
            return queue.bytes() < MOST_REPLY_BYTES;
        }
        let in_use = state.credits.in_use_before(*turn.get_or_insert(state.credits.next_turn()));
        if in_use >= self.limits.request_credits || in_use > 0 && self.is_over_total(queue) {
            return false;
        }
        if let Some(buffers) = self.limits.reply_buffers {
            // A peer may hold as many as are left, so those that stall leave some. One that holds none always gets one.
            if in_use > 0 && in_use >= buffers.saturating_sub(self.credits_in_use.load(Relaxed)) {
                state.must_send |= !state.asked_for_credits;
                return false;
            }
            if self.credits_in_use.fetch_add(cost, Relaxed) + cost > buffers {
                self.schedule.request(Urgency::Progress);
            }
        }
        state.credits.spend(cost);
        true
    }

    pub(super) fn give_back(&self, state: &mut PeerState, credits: u32) {
        state.credits.give_back(credits);
        if credits > 0 && self.limits.reply_buffers.is_some() {
            self.credits_in_use.fetch_sub(credits, Relaxed);
        }
    }

    /// Whether more requests are out than there are buffers for replies, so that someone must keep emptying those.
    pub(super) fn may_run_out_of_reply_buffers(&self) -> bool {
        self.limits.reply_buffers.is_some_and(|buffers| self.credits_in_use.load(Relaxed) > buffers)
    }
}
