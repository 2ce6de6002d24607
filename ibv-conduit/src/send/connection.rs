//! A lane's queue pairs to one peer. They are joined to those of the peer's lane of the same number.

use gasnet_base::{Rank, Result};

use super::link::{Kind, Link, LinkId};
use super::pool::SIZE_CLASSES;
use super::{Lane, PAIRS_PER_RAIL, SPARE_SLOTS};
use crate::MAX_RAILS;
use crate::diagnosis::{Attempt, unreachable_advice};
use crate::lanes::Fabric;
use crate::verbs::{PairShape, QueuePair};

/// By rail, then kind.
pub type PairNumbers = [u32; MAX_RAILS * PAIRS_PER_RAIL];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The queue pairs exist.
    Made = 0,
    /// They know the peer's, and receive.
    Joined = 1,
    /// The peer's receive too, so these may send.
    Open = 2,
}

pub struct Connection {
    pub stage: Stage,
    /// By rail, then kind.
    links: Box<[Link]>,
    /// The rail whose turn it is, by kind.
    pub turn: [usize; PAIRS_PER_RAIL],
    /// Whether a read follows each signalled put.
    pub fenced: bool,
    /// The send buffers that are reserved for the peer or in flight to it.
    pub buffers: [u32; SIZE_CLASSES],
}

impl Connection {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    #[inline]
    pub fn link(&mut self, id: LinkId) -> &mut Link {
        &mut self.links[id.rail * PAIRS_PER_RAIL + id.kind as usize]
    }

    /// One for each rail.
    #[inline]
    pub fn links_of(&self, kind: Kind) -> impl Iterator<Item = &Link> {
        self.links.iter().skip(kind as usize).step_by(PAIRS_PER_RAIL)
    }

    #[inline]
    pub fn pass_turn(&mut self, kind: Kind) {
        let next = self.turn[kind as usize] + 1;
        self.turn[kind as usize] = if next * PAIRS_PER_RAIL == self.links.len() { 0 } else { next };
    }
}

impl Lane {
    #[inline]
    pub(super) fn connection(&mut self, peer: Rank) -> &mut Connection {
        self.connections[peer as usize].as_mut().expect("the peer was reached")
    }

    /// Makes the queue pairs, unless they exist.
    pub fn pair_numbers(&mut self, peer: Rank) -> Result<PairNumbers> {
        if self.connections[peer as usize].is_none() {
            self.connections[peer as usize] = Some(Box::new(self.make(peer)?));
            self.counters.connections += 1;
        }
        let links = &self.connection(peer).links;
        Ok(std::array::from_fn(|index| links.get(index).map_or(0, |link| link.pair.number())))
    }

    fn make(&self, peer: Rank) -> Result<Connection> {
        let Fabric { directory, plan, inbox, .. } = &*self.fabric;
        let mut links = Vec::new();
        for ((port, rail), sends) in directory.ports.iter().zip(&inbox.rails).zip(&self.queues) {
            for kind in Kind::ALL {
                let shape = PairShape {
                    side: port.side,
                    sends,
                    arrivals: &rail.arrivals,
                    // Transfers use no receive, but a queue pair must have somewhere to take them from.
                    receives: &rail.receives[usize::from(kind != Kind::Requests)],
                    capacity: plan.depth + SPARE_SLOTS,
                    inline: plan.rma.inline_put,
                };
                let pair = QueuePair::reliable(&shape, plan.remote_rights).on(port, "make a queue pair");
                links.push(Link::new(pair.map_err(|mut error| {
                    error.text += ". GASNET_CONNECT_STATIC=0 and GASNET_IBV_LANES=1 need fewer queue pairs";
                    error
                })?));
            }
        }
        // Different pairs of ranks and different lanes start on different rails.
        let first_rail = (directory.rank as usize + peer as usize + self.index) % directory.ports.len();
        let fenced = plan.fenced.unwrap_or(directory.needs_fenced_puts(peer));
        Ok(Connection {
            stage: Stage::Made,
            links: links.into(),
            turn: [first_rail; PAIRS_PER_RAIL],
            fenced,
            buffers: [0; SIZE_CLASSES],
        })
    }

    /// Joins the queue pairs to the peer's, unless they are.
    pub fn join(&mut self, peer: Rank, theirs: &PairNumbers) -> Result<()> {
        let fabric = self.fabric.clone();
        let Fabric { directory, plan, .. } = &*fabric;
        let connection = self.connection(peer);
        if connection.stage > Stage::Made {
            return Ok(());
        }
        for (index, (link, &number)) in connection.links.iter().zip(theirs).enumerate() {
            let rail = index / PAIRS_PER_RAIL;
            link.pair.connect(&directory.path(peer, rail), number, &plan.timing).map_err(|why| {
                let (whom, advice) = (directory.spell(peer, rail), unreachable_advice(&directory.ports[rail]));
                gasnet_base::Error::failed(format!("cannot connect to {whom}: {why}; perhaps {advice}"))
            })?;
        }
        connection.stage = Stage::Joined;
        Ok(())
    }

    /// For when the peer is known to have joined.
    pub fn open(&mut self, peer: Rank) {
        self.connection(peer).stage = Stage::Open;
        self.calls.retain(|call| call.peer != peer);
    }
}
