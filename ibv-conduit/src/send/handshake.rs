//! Connections on demand.
//!
//! A connection request holds the sender's queue pair numbers and their state. Whoever gets one connects its own queue
//! pairs, and answers unless the sender's connection is established. Only a side that wants to send repeats it.
//! Each side has one set of queue pairs for a peer and lane, so requests that cross, repeat or get lost do no harm.

use std::time::{Duration, Instant};

use gasnet_base::{Rank, Result, warn};

use super::Lane;
use super::connection::ConnState;
use crate::connection_manager::ConnReq;
use crate::diagnosis::timeout_error;
use crate::lanes::Shared;

const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A connection that this side waits for.
pub(super) struct PendingConn {
    pub peer: Rank,
    start: Instant,
    /// Counted from the start.
    next_request: Duration,
    overdue: bool,
}

impl Lane {
    /// Returns whether the connection is established already.
    #[cold]
    pub(super) fn start_connecting(&mut self, peer: Rank) -> Result<bool> {
        if peer == self.shared.address_table.rank {
            let numbers = self.pair_numbers(peer)?;
            self.connect_pairs(peer, &numbers)?;
            self.mark_established(peer);
            return Ok(true);
        }
        if self.pending_conns.iter().all(|pending| pending.peer != peer) {
            self.send_request(peer)?;
            self.pending_conns.push(PendingConn {
                peer,
                start: Instant::now(),
                next_request: FIRST_PAUSE,
                overdue: false,
            });
        }
        Ok(false)
    }

    fn send_request(&mut self, peer: Rank) -> Result<()> {
        let (numbers, conn_state) = (self.pair_numbers(peer)?, self.connection(peer).conn_state as u32);
        let Shared { address_table, connection_manager, .. } = &*self.shared;
        let request = ConnReq { from: address_table.rank, lane: self.index as u32, conn_state, numbers };
        connection_manager.as_ref().expect("all peers are connected otherwise").send(address_table, peer, &request)
    }

    pub(crate) fn answer(&mut self, request: &ConnReq) -> Result<()> {
        self.pair_numbers(request.from)?;
        self.connect_pairs(request.from, &request.numbers)?;
        if request.conn_state >= ConnState::Connected as u32 {
            self.mark_established(request.from);
        }
        if request.conn_state < ConnState::Established as u32 { self.send_request(request.from) } else { Ok(()) }
    }

    pub(crate) fn is_connecting(&self) -> bool {
        !self.pending_conns.is_empty()
    }

    #[cold]
    pub(super) fn repeat_requests(&mut self) -> Result<()> {
        for index in 0..self.pending_conns.len() {
            let pending = &mut self.pending_conns[index];
            let (peer, waited) = (pending.peer, pending.start.elapsed());
            if waited < pending.next_request {
                continue;
            }
            pending.next_request = waited + waited.min(LONGEST_PAUSE);
            if waited > self.shared.config.connect_timeout && !std::mem::replace(&mut pending.overdue, true) {
                let error = timeout_error(&self.shared, peer, 0);
                // Without a connection thread, a peer that computes does not answer.
                if self.shared.config.connection_thread {
                    return Err(error);
                }
                warn!("{error}. Still waiting, because the peer may just not be polling");
            }
            self.send_request(peer)?;
        }
        Ok(())
    }
}
