//! The budget of connections: who gets the next one, and which to close for it.
//!
//! This rank's own requests take at most half of it. Otherwise ranks could fill their budgets with requests that wait
//! for room in each other. The rest is connected, and can always be closed.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use gasnet_base::{Error, Result};

use super::entry::ConnState::*;
use super::entry::{EndAddress, Entry};
use super::{ConnKey, ConnTable, FEWEST_CONNECTIONS};
use crate::send::QpRole;

/// After this, a peer that has not answered is no longer counted on.
const PATIENCE: Duration = Duration::from_millis(250);
/// How long the budget stays lower after the driver has refused a queue pair.
const SHORTAGE: Duration = Duration::from_secs(1);
const PAUSE_WHEN_STARVED: Duration = Duration::from_millis(20);
/// The connection to close is the worst of this many, from a random place. The least recently used of all would be
/// the next one needed, in a loop over more peers than fit.
const CANDIDATES: usize = 3;

#[derive(Default)]
pub(super) struct Admission {
    /// Queued entries in their order: those that only this rank has asked for, and those that a peer has.
    outgoing: BTreeMap<usize, ConnKey>,
    incoming: BTreeMap<usize, ConnKey>,
    last_place: usize,
    prefers_outgoing: bool,
    /// A lower budget, and when it ends.
    shortage: Option<(usize, Instant)>,
    /// While the driver refuses even the fewest connections: when to try again, and how often that was done.
    starvation: Option<(Instant, u32)>,
}

impl Admission {
    pub(super) fn is_idle(&self) -> bool {
        self.outgoing.is_empty() && self.incoming.is_empty() && self.shortage.is_none()
    }

    fn next_place(&mut self) -> usize {
        self.last_place += 1;
        self.last_place
    }
}

impl ConnTable {
    fn budget(&self) -> usize {
        self.admission.shortage.map_or(self.lanes.shared.config.budget.connections, |(budget, _)| budget)
    }

    pub(super) fn is_backlogged(&self) -> bool {
        let Admission { incoming, starvation, .. } = &self.admission;
        !incoming.is_empty() || starvation.is_some() || self.admitted.len() >= self.budget()
    }

    /// For a connection that a lane has asked for.
    pub(super) fn want(&mut self, key: ConnKey) {
        let entry = self.entries.entry(key).or_insert_with(|| {
            let place = self.admission.next_place();
            self.admission.outgoing.insert(place, key);
            Entry { place, ..Entry::queued() }
        });
        entry.is_wanted |= entry.state != Established;
    }

    /// For a connection that a peer has asked for, and that has no queue pairs here.
    pub(super) fn offer(&mut self, key: ConnKey, theirs: EndAddress) {
        let entry = self.entries.entry(key).or_insert_with(Entry::queued);
        if entry.theirs.is_none() {
            self.admission.outgoing.remove(&entry.place);
            entry.place = self.admission.next_place();
            self.admission.incoming.insert(entry.place, key);
        }
        entry.theirs = entry.theirs.filter(|known| known.id > theirs.id).or(Some(theirs));
    }

    /// Makes, withdraws or begins to close one connection. Returns when it may have more to do, as `step` does.
    pub(super) fn admit(&mut self, now: Instant) -> Result<Option<Duration>> {
        self.admission.shortage.take_if(|&mut (_, end)| end <= now);
        let (budget, held) = (self.budget(), self.admitted.len());
        let requests = self.changing_in(&[Created]).count();
        if let Some(key) = self.request_to_withdraw(requests, now) {
            self.destroy_pairs(key);
            return Ok(Some(Duration::ZERO));
        }
        let Admission { outgoing, incoming, prefers_outgoing, starvation, .. } = &self.admission;
        let (may_request, accepts) = (outgoing.len().min((budget / 2).saturating_sub(requests)), incoming.len());
        let queue = if may_request > 0 && (*prefers_outgoing || accepts == 0) { outgoing } else { incoming };
        if held < budget
            && let Some((_, &key)) = queue.first_key_value()
        {
            return match starvation.filter(|&(retry, _)| now < retry) {
                Some((retry, _)) => Ok(Some(retry - now)),
                None => self.open(key).map(|()| Some(Duration::ZERO)),
            };
        }
        let freeing = self.changing_in(&[Closing, Drained]).filter(|(_, entry)| now < entry.since + PATIENCE).count();
        let needed = (may_request + accepts).min(budget.div_ceil(8));
        if held + needed > budget + freeing && self.close_one(now) {
            return Ok(Some(Duration::ZERO));
        }
        Ok((!self.admission.is_idle()).then_some(PATIENCE))
    }

    /// One beyond a budget that has shrunk, or one to a silent peer that keeps other requests waiting. The peer has sent
    /// nothing on it, since it was never told that this end is connected.
    fn request_to_withdraw(&self, requests: usize, now: Instant) -> Option<ConnKey> {
        let most = self.budget() / 2;
        let is_in_the_way = |entry: &Entry| {
            // Each turn is as long as all before it, for a peer that polls seldom.
            let is_overdue = !entry.is_queued_there && now > entry.since + PATIENCE.max(entry.silence / 2);
            requests > most || requests == most && is_overdue && !self.admission.outgoing.is_empty()
        };
        self.changing_in(&[Created]).find(|(_, entry)| is_in_the_way(entry)).map(|(key, _)| key)
    }

    fn open(&mut self, key: ConnKey) -> Result<()> {
        let Entry { place, theirs, .. } = self.entries[&key];
        if let Err(refusal) = self.create_pairs(key) {
            return self.on_refusal(refusal);
        }
        let admission = &mut self.admission;
        if theirs.is_some() { &mut admission.incoming } else { &mut admission.outgoing }.remove(&place);
        (admission.prefers_outgoing, admission.starvation) = (theirs.is_some(), None);
        theirs.map_or(Ok(()), |theirs| self.connect_pairs(key, theirs))
    }

    /// Returns whether there was one to close.
    fn close_one(&mut self, now: Instant) -> bool {
        let places = self.admitted.capacity().max(1);
        let first = self.entries.hasher().hash_one(now) as usize % places;
        let keys = (first..places).chain(0..first).filter_map(|place| self.admitted.get(place).copied());
        let candidates = keys.filter(|key| self.entries[key].state == Established).take(CANDIDATES);
        let worst = candidates.min_by_key(|&key| self.lanes.with(key.lane, |lane| lane.worth(key)));
        worst.map(|key| self.begin_closing(key)).is_some()
    }

    /// Other programs have taken more of the adapter or of memory than was left for them. Drivers differ in the error
    /// that says so, and the same call succeeded at start-up, so any error counts as that.
    fn on_refusal(&mut self, mut refusal: Error) -> Result<()> {
        let (now, held) = (Instant::now(), self.admitted.len());
        self.admission.shortage = Some((held.max(FEWEST_CONNECTIONS), now + SHORTAGE));
        if held >= FEWEST_CONNECTIONS {
            return Ok(());
        }
        let tries = self.admission.starvation.map_or(1, |(_, tries)| tries + 1);
        self.admission.starvation = Some((now + PAUSE_WHEN_STARVED, tries));
        let shared = self.lanes.shared.clone();
        if tries * PAUSE_WHEN_STARVED > shared.config.connect_timeout {
            refusal.text += &format!(
                ". This rank has {held} connection(s), and got no other in {} s, though its host's ranks gave up \
                 theirs; `rdma resource show` lists what other programs hold",
                shared.config.connect_timeout.as_secs()
            );
            return Err(refusal);
        }
        self.close_one(now);
        let mut host_peers =
            shared.address_table.host_ranks.iter().copied().filter(|&peer| peer != shared.address_table.rank);
        host_peers.try_for_each(|peer| self.answer(ConnKey { peer, lane: 0, role: QpRole::Requests }, Starved, 0, 0))
    }

    /// Gives up a quarter of the connections for a while, since another rank of the host can get none.
    pub(super) fn make_way(&mut self) {
        let budget = (self.admitted.len() * 3 / 4).clamp(FEWEST_CONNECTIONS, self.budget());
        self.admission.shortage = Some((budget, Instant::now() + SHORTAGE));
    }
}
