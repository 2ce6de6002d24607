//! How two ends find each other, over datagrams that may be lost, repeated or late.
//!
//! A message gives the state of the sender's end, and an end that is changing repeats it. A rank has one end for a key
//! at a time, so requests that cross join the same two ends. Messages name both ends by id, so a late one is known
//! for what it is, and a higher id from the peer says that its earlier end is gone.
//!
//! | The peer's end is | This end |
//! |---|---|
//! | `Created` | connects to it, or answers `Queued` until there is room |
//! | `Connected` or later | is established |
//! | `Closing` or `Drained` | closes too |
//! | `Closed` | is destroyed |

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use gasnet_base::{Result, warn};

use super::datagrams::ConnMessage;
use super::entry::ConnState::{self, *};
use super::entry::EndAddress;
use super::{ConnKey, ConnTable};
use crate::diagnosis::timeout_error;

const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

impl ConnTable {
    pub(super) fn on_message(&mut self, key: ConnKey, message: &ConnMessage) -> Result<()> {
        let &ConnMessage { state: their_state, sender, receiver_id, .. } = message;
        if their_state == Starved {
            self.make_way();
            return Ok(());
        }
        if let Some(entry) = self.entries.get(&key)
            && matches!(entry.state, Connected | Drained)
            && entry.theirs.is_some_and(|theirs| theirs.id < sender.id)
        {
            self.destroy_pairs(key);
        }
        let entry = self.entries.get_mut(&key).filter(|entry| entry.state != Queued);
        let Some(entry) = entry.filter(|entry| their_state == Created || entry.mine.id == receiver_id) else {
            return match their_state {
                Created => self.on_request(key, sender),
                Connected | Closing | Drained => self.answer(key, Closed, message.receiver_id, sender.id),
                _ => Ok(()),
            };
        };
        match (entry.theirs, their_state) {
            (None, Queued) => {
                // The peer will call. Thousands may be waiting for it, so each asks only rarely whether it lives.
                (entry.is_queued_there, entry.silence) = (true, Duration::ZERO);
                (entry.pause, entry.next_repeat) =
                    (FIRST_PAUSE, Instant::now() + self.lanes.shared.config.connect_timeout / 4);
                return Ok(());
            }
            (None, Created | Connected) => self.connect_pairs(key, sender)?,
            (Some(theirs), _) if theirs.id == sender.id => {}
            _ => return Ok(()),
        }
        self.follow(key, their_state)
    }

    /// For a request that finds no queue pairs here.
    fn on_request(&mut self, key: ConnKey, sender: EndAddress) -> Result<()> {
        let must_wait = self.is_backlogged();
        self.offer(key, sender);
        if must_wait { self.answer(key, Queued, 0, sender.id) } else { Ok(()) }
    }

    /// For a message from the end that this one is connected to.
    fn follow(&mut self, key: ConnKey, their_state: ConnState) -> Result<()> {
        if their_state == Closed {
            if matches!(self.entry(key).state, Connected | Drained) {
                self.destroy_pairs(key);
            }
            return Ok(());
        }
        if their_state >= Connected && self.entry(key).state == Connected {
            self.establish(key);
        }
        match (self.entry(key).state, their_state) {
            (Established, Connected) => self.send_state(key)?,
            (Established, Closing | Drained) => self.begin_closing(key),
            _ => {}
        }
        self.entry(key).is_peer_drained |= their_state == Drained;
        Ok(())
    }

    fn establish(&mut self, key: ConnKey) {
        let entry = self.entries.get_mut(&key).expect("the connection has an entry");
        entry.enter(Established);
        (entry.established_at, entry.is_wanted, entry.silence) = (entry.since, false, Duration::ZERO);
        let fence_target = entry.theirs.expect("it is connected").fence_target;
        self.lanes.with(key.lane, |lane| lane.install(key, &entry.pairs, fence_target));
        self.changing.remove(&key);
        self.counters.established += 1;
    }

    fn send_state(&mut self, key: ConnKey) -> Result<()> {
        let entry = &self.entries[&key];
        self.datagrams.send(key, entry.state, entry.mine, entry.theirs.map_or(0, |theirs| theirs.id))
    }

    /// For an end that has no queue pairs.
    pub(super) fn answer(&mut self, key: ConnKey, state: ConnState, id: u64, receiver_id: u64) -> Result<()> {
        self.datagrams.send(key, state, EndAddress { id, ..EndAddress::default() }, receiver_id)
    }

    /// Returns the time until the next repeat.
    pub(super) fn repeat_if_due(&mut self, key: ConnKey, now: Instant) -> Result<Duration> {
        let jitter = self.entries.hasher().hash_one((key, now)) % 256;
        let entry = self.entry(key);
        if entry.state == Closing && entry.pause > Duration::ZERO && entry.fins > 0 {
            // The peer knows already.
            return Ok(LONGEST_PAUSE);
        } else if now < entry.next_repeat && entry.pause > Duration::ZERO {
            return Ok(entry.next_repeat - now);
        }
        // Closing has no limit: a FIN fails if the peer has ended, and a peer that is stopped holds up nothing else.
        if entry.state < Established {
            self.count_silence(key)?;
        }
        let entry = self.entry(key);
        // Ranks that began together would overflow the peer's queue together, time after time.
        entry.pause = (2 * entry.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE).mul_f64(1.0 - jitter as f64 / 1024.0);
        entry.next_repeat = now + entry.pause;
        let pause = entry.pause;
        self.send_state(key).map(|()| pause)
    }

    /// The second half of the time limit runs only once the peer has answered a ping, so a stopped one is waited for.
    fn count_silence(&mut self, key: ConnKey) -> Result<()> {
        let (limit, pinger) = (self.lanes.shared.config.connect_timeout, self.pinger);
        let entry = self.entry(key);
        let earlier = entry.silence;
        if earlier > limit / 2 && pinger.is_some_and(|pinger| pinger.awaits(key.peer)) {
            return Ok(());
        }
        entry.silence += entry.pause;
        let passes = |time| (earlier..entry.silence).contains(&time);
        if let Some(pinger) = pinger.filter(|_| passes(limit / 2)) {
            pinger.ping(key.peer);
        }
        if passes(limit) { self.on_timeout(key) } else { Ok(()) }
    }

    /// A peer may be too busy to answer. Its adapter still does, on any connection to the same port.
    fn on_timeout(&mut self, key: ConnKey) -> Result<()> {
        let shared = &self.lanes.shared;
        let mut others = self.admitted.iter().map(|(_, &other)| other);
        if let Some(other) = others.find(|other| {
            self.entries[other].state == Established && shared.address_table.share_a_port(key.peer, other.peer)
        }) {
            self.entry(key).silence = Duration::ZERO;
            return self.lanes.with(other.lane, |lane| lane.test_port(other));
        }
        let error = timeout_error(shared, key.peer, 0);
        // Without a connection thread, a peer that computes does not answer.
        if shared.config.connection_thread {
            return Err(error);
        }
        warn!("{error}. Still waiting, because the peer may just not be polling");
        Ok(())
    }
}
