//! Closing a connection with nothing lost or repeated. Either end may begin, or both.
//!
//! 1. Each end takes no more work, and sends a FIN behind its last on every rail.
//! 2. It has drained when its FINs are complete and the peer's have arrived. Those come last, so every earlier message
//!    has left the completion queue, from which destroying a queue pair would remove it.
//! 3. It destroys its queue pairs only when the peer has drained too. Until then the peer's adapter may have lost an
//!    acknowledgement, and needs them to answer its retry.

use std::time::{Duration, Instant};

use gasnet_base::Result;

use super::entry::ConnState::*;
use super::{ConnKey, ConnTable};

/// How long a new connection waits for the sender that asked for it. Without that turn, ranks could take connections
/// from each other for ever.
const GRACE: Duration = Duration::from_millis(200);
/// Between looks at the completion queues, whose events belong to the client's threads.
pub(super) const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

impl ConnTable {
    pub(super) fn begin_closing(&mut self, key: ConnKey) {
        self.entry(key).enter(Closing);
        self.changing.insert(key);
    }

    /// Returns when to look again, as `step` does.
    pub(super) fn advance_closing(&mut self, now: Instant) -> Result<Option<Duration>> {
        let keys: Vec<_> = self.changing_in(&[Closing, Drained]).map(|(key, _)| key).collect();
        if keys.is_empty() {
            return Ok(None);
        }
        let (fins, has_received) = self.lanes.shared.inbox.drain()?;
        for pair in fins {
            self.entry(self.owners[&pair]).fins += 1;
        }
        let pauses = keys.into_iter().map(|key| self.advance(key, now)).collect::<Result<Vec<_>>>()?;
        Ok(pauses.into_iter().flatten().chain(has_received.then_some(SHORTEST_PAUSE)).min())
    }

    fn advance(&mut self, key: ConnKey, now: Instant) -> Result<Option<Duration>> {
        let entry = self.entries.get_mut(&key).expect("the connection has an entry");
        if entry.state == Closing {
            let has_sent_all = self.lanes.with(key.lane, |lane| lane.drain(key, now < entry.established_at + GRACE))?;
            if !has_sent_all || entry.fins < entry.pairs.len() {
                return Ok(Some(((now - entry.since) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)));
            }
            entry.enter(Drained);
        }
        if !entry.is_peer_drained {
            return Ok(None);
        }
        let (id, their_id) = (entry.mine.id, entry.theirs.expect("it was connected").id);
        self.destroy_pairs(key);
        self.answer(key, Closed, id, their_id).map(|()| Some(Duration::ZERO))
    }
}
