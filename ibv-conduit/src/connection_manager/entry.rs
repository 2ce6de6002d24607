//! One end of a connection, from the wish for it to the end of its queue pairs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use gasnet_base::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

use super::resolution::with_path;
use super::{ConnKey, ConnTable};
use crate::MAX_RAILS;
use crate::diagnosis::ExplainFailure;
use crate::lanes::Shared;
use crate::ports::Port;
use crate::send::{FenceTarget, SPARE_SLOTS};
use crate::verbs::{QpInitAttr, QueuePair};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub(super) enum ConnState {
    /// It waits for room in the budget.
    Queued,
    /// The queue pairs exist.
    Created,
    /// They know the peer's, and receive.
    Connected,
    /// The peer's receive too, so the lane may send.
    Established,
    Closing,
    /// All that this end sent is acknowledged, and all that the other sent has been received.
    Drained,
    /// Only in a message: the sender has no such end.
    Closed,
    /// Only in a message, about no connection: the sender's adapter has no queue pair left for it.
    Starved,
}

/// What one end must know of the other.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct EndAddress {
    /// A rank numbers its ends from 1, in the order of their creation.
    pub id: u64,
    /// Of the queue pairs, by rail.
    pub numbers: [u32; MAX_RAILS],
    pub fence_target: FenceTarget,
}

pub(super) struct Entry {
    pub state: ConnState,
    /// When the state was entered.
    pub since: Instant,
    pub established_at: Instant,
    pub mine: EndAddress,
    pub theirs: Option<EndAddress>,
    pub pairs: ArrayVec<Arc<QueuePair>, MAX_RAILS>,
    /// Its place in a queue of `admission`, and later among the admitted.
    pub place: usize,
    /// Whether the lane is waiting for this connection, or for its successor.
    pub is_wanted: bool,
    /// Whether the peer has answered that it has no room yet.
    pub is_queued_there: bool,
    /// When the state is sent again, and how long that is after the last time.
    pub next_repeat: Instant,
    pub pause: Duration,
    /// The sum of the pauses since the peer last answered. A rank that was stopped thus blames nobody.
    pub silence: Duration,
    /// How many of the peer's have arrived.
    pub fins: usize,
    pub is_peer_drained: bool,
}

impl Entry {
    pub(super) fn queued() -> Self {
        let now = Instant::now();
        Self {
            state: ConnState::Queued,
            since: now,
            established_at: now,
            mine: EndAddress::default(),
            theirs: None,
            pairs: ArrayVec::new(),
            place: 0,
            is_wanted: false,
            is_queued_there: false,
            next_repeat: now,
            pause: Duration::ZERO,
            silence: Duration::ZERO,
            fins: 0,
            is_peer_drained: false,
        }
    }

    /// The next step tells the peer.
    pub(super) fn enter(&mut self, state: ConnState) {
        let now = Instant::now();
        (self.state, self.since, self.next_repeat, self.pause) = (state, now, now, Duration::ZERO);
    }
}

impl ConnTable {
    /// Gives a queued entry its queue pairs. After an error it has none.
    pub(super) fn create_pairs(&mut self, key: ConnKey) -> Result<()> {
        self.last_id += 1;
        let (id, Shared { address_table, config, inbox, .. }) = (self.last_id, &*self.lanes.shared);
        let create = |(rail, port): (usize, &Port)| {
            let init_attr = QpInitAttr {
                qp_port: port.qp_port,
                send_cq: &self.send_cqs[key.lane][rail],
                recv_cq: &inbox.rails[rail].recv_cq,
                receives: inbox.receives(rail, key.role),
                capacity: config.depth + SPARE_SLOTS,
                inline: config.rma.inline_put,
            };
            let pair = Arc::new(QueuePair::reliable(&init_attr, config.remote_rights).on(port, "create a queue pair")?);
            inbox.attach(rail, id, key.role, &pair).on(port, "create a queue pair's buffers").map(|()| pair)
        };
        let pairs = address_table.ports.iter().enumerate().map(create).collect::<Result<ArrayVec<_, MAX_RAILS>>>();
        let pairs = pairs.inspect_err(|_| inbox.detach(id))?;

        self.owners.extend(pairs.iter().enumerate().map(|(rail, pair)| ((rail, pair.number()), key)));
        self.counters.most_pairs = self.counters.most_pairs.max(self.owners.len() as u64);
        self.changing.insert(key);
        let numbers = std::array::from_fn(|rail| pairs.get(rail).map_or(0, |pair| pair.number()));
        let fence_target =
            FenceTarget { address: self.fence_target.mapping.start() as u64, keys: self.fence_target.remote_keys() };
        let place = self.admitted.insert(key);
        let entry = self.entry(key);
        (entry.mine, entry.pairs, entry.place) = (EndAddress { id, numbers, fence_target }, pairs, place);
        entry.enter(ConnState::Created);
        Ok(())
    }

    pub(super) fn connect_pairs(&mut self, key: ConnKey, theirs: EndAddress) -> Result<()> {
        let (entry, shared @ Shared { config, .. }) = (&self.entries[&key], &*self.lanes.shared);
        // Drivers reuse the numbers of queue pairs. A late packet of an earlier one must not fit this one's sequence.
        let psns = [entry.mine.id, theirs.id]
            .map(|id| (id as u32).wrapping_mul(0x9e_3779).wrapping_add(config.qkey) % (1 << 24));
        for (rail, (pair, number)) in entry.pairs.iter().zip(theirs.numbers).enumerate() {
            with_path(shared, key.peer, rail, |path| pair.connect(path, number, psns, &config.qp_attr))?;
        }
        let entry = self.entry(key);
        (entry.theirs, entry.silence) = (Some(theirs), Duration::ZERO);
        entry.enter(ConnState::Connected);
        Ok(())
    }

    /// Destroys the queue pairs, which have drained or have never carried anything. If the lane is waiting for the
    /// connection, a new end joins the queue.
    pub(super) fn destroy_pairs(&mut self, key: ConnKey) {
        let Entry { state, mine, pairs, place, is_wanted, silence, .. } =
            self.entries.remove(&key).expect("the connection has an entry");
        self.lanes.with(key.lane, |lane| lane.remove(key));
        for (rail, pair) in pairs.into_iter().enumerate() {
            self.owners.remove(&(rail, pair.number()));
        }
        self.lanes.shared.inbox.detach(mine.id);
        self.admitted.remove(place);
        self.changing.remove(&key);
        self.counters.closed += u64::from(state == ConnState::Drained);
        if is_wanted {
            self.want(key);
            self.entry(key).silence = silence;
        }
    }
}
