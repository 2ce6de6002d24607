//! Connections on demand.
//!
//! An offer holds the sender's queue pair numbers and its stage. Whoever gets one joins, and answers unless the sender
//! is open. Only a side that wants to send repeats its offer. Each side has one set of queue pairs for a peer and lane,
//! so offers that cross, repeat or get lost do no harm.

use std::time::{Duration, Instant};

use gasnet_base::{Error, Rank, Result, warn};

use super::Lane;
use super::connection::Stage;
use crate::diagnosis::unreachable_advice;
use crate::lanes::Fabric;
use crate::switchboard::Offer;

const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A connection that this side waits for.
pub struct Call {
    pub peer: Rank,
    start: Instant,
    /// Counted from the start.
    next_offer: Duration,
    overdue: bool,
}

impl Lane {
    /// Returns whether the connection is open already.
    #[cold]
    pub(super) fn call(&mut self, peer: Rank) -> Result<bool> {
        if peer == self.fabric.directory.rank {
            let numbers = self.pair_numbers(peer)?;
            self.join(peer, &numbers)?;
            self.open(peer);
            return Ok(true);
        }
        if self.calls.iter().all(|call| call.peer != peer) {
            self.offer(peer)?;
            self.calls.push(Call { peer, start: Instant::now(), next_offer: FIRST_PAUSE, overdue: false });
        }
        Ok(false)
    }

    fn offer(&mut self, peer: Rank) -> Result<()> {
        let (numbers, stage) = (self.pair_numbers(peer)?, self.connection(peer).stage as u32);
        let Fabric { directory, switchboard, .. } = &*self.fabric;
        let offer = Offer { from: directory.rank, lane: self.index as u32, stage, numbers };
        switchboard.as_ref().expect("all peers are connected otherwise").send(directory, peer, &offer)
    }

    pub fn answer(&mut self, offer: &Offer) -> Result<()> {
        self.pair_numbers(offer.from)?;
        self.join(offer.from, &offer.numbers)?;
        if offer.stage >= Stage::Joined as u32 {
            self.open(offer.from);
        }
        if offer.stage < Stage::Open as u32 { self.offer(offer.from) } else { Ok(()) }
    }

    pub fn is_calling(&self) -> bool {
        !self.calls.is_empty()
    }

    #[cold]
    pub(super) fn repeat_calls(&mut self) -> Result<()> {
        for index in 0..self.calls.len() {
            let call = &mut self.calls[index];
            let (peer, waited) = (call.peer, call.start.elapsed());
            if waited < call.next_offer {
                continue;
            }
            call.next_offer = waited + waited.min(LONGEST_PAUSE);
            if waited > self.fabric.plan.patience && !std::mem::replace(&mut call.overdue, true) {
                let silence = silence(&self.fabric, peer, 0);
                // Without a connection thread, a peer that computes does not answer.
                if self.fabric.plan.connection_thread {
                    return Err(silence);
                }
                warn!("{silence}. Still waiting, because the peer may just not be polling");
            }
            self.offer(peer)?;
        }
        Ok(())
    }
}

pub fn silence(Fabric { directory, plan, .. }: &Fabric, peer: Rank, rail: usize) -> Error {
    Error::peer_lost(format!(
        "no answer from {} in {} s (GASNET_IBV_CONNECT_TIMEOUT); it has ended, or {}",
        directory.spell(peer, rail),
        plan.patience.as_secs(),
        unreachable_advice(&directory.ports[rail])
    ))
}
