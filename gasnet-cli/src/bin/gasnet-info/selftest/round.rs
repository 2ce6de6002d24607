//! Who talks to whom in a round. Every rank works it out alone.

use gasnet_base::Rank;

use crate::pattern::mix;

/// These have a far peer, a pair alone, and a near peer.
pub const LEAST_ROUNDS: u32 = 3;
/// After this many the pairs repeat, which bounds a rank's connections.
const PAIRINGS: u32 = 32;
/// One rank has connections from no more than this many in a flood. Other rounds take other ranks.
const MOST_FLOODERS: Rank = 4096;

pub struct Round {
    pub number: u32,
    size: Rank,
    /// Each rank's peer is this far after it.
    shift: Rank,
    /// Whether only rank 0 has a peer, so that the pair has the network to itself.
    pub is_quiet: bool,
    /// Of the flood and the collectives.
    pub root: Rank,
}

impl Round {
    pub fn new(number: u32, size: Rank) -> Self {
        let (pairing, others) = (number % PAIRINGS, (size - 1).max(1));
        let draw = |bound: Rank| (mix(pairing.into()) % u64::from(bound)) as Rank;
        let shift = match pairing {
            0 => size / 2,
            1 => size - 1,
            2 => 1,
            // A small job meets every pair.
            _ if others <= PAIRINGS - LEAST_ROUNDS => 1 + (pairing - 2) % others,
            _ => 1 + draw(others),
        };
        Self { number, size, shift, is_quiet: pairing == 1, root: if pairing == 0 { 0 } else { draw(size) } }
    }

    pub fn peer_of(&self, rank: Rank) -> Option<Rank> {
        (!self.is_quiet || rank == 0).then_some((rank + self.shift) % self.size)
    }

    /// The rank whose peer this is.
    pub fn initiator_of(&self, rank: Rank) -> Option<Rank> {
        Some((rank + self.size - self.shift) % self.size).filter(|&initiator| self.peer_of(initiator).is_some())
    }

    /// The ranks that flood the root, from all over the job.
    pub fn flooders(&self) -> impl Iterator<Item = Rank> {
        let stride = self.size.div_ceil(MOST_FLOODERS);
        (self.number % PAIRINGS % stride..self.size)
            .step_by(stride as usize)
            .filter(|&rank| rank != self.root || self.size == 1)
    }

    /// A number below `bound` that all ranks agree on, and that changes from round to round.
    pub fn draw(&self, purpose: usize, bound: usize) -> usize {
        mix(u64::from(self.number) << 32 ^ mix(purpose as u64)) as usize % bound
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_rank_has_few_peers_and_a_flood_few_senders_in_any_job() {
        for size in [1, 2, 3, 30, 100_000] {
            let (rounds, rank) = (Vec::from_iter((0..200).map(|number| Round::new(number, size))), size / 3);
            let peers = BTreeSet::from_iter(rounds.iter().filter_map(|round| round.peer_of(rank)));
            assert!((size - 1).min(29) as usize <= peers.len() && peers.len() <= 32, "{size}: {peers:?}");
            let mut has_taken_part = vec![false; size as usize];
            for round in &rounds {
                assert!(round.peer_of(rank).is_none_or(|peer| round.initiator_of(peer) == Some(rank)));
                assert!((1..=4096).contains(&round.flooders().count()));
                round.flooders().chain([round.root]).for_each(|rank| has_taken_part[rank as usize] = true);
            }
            assert!(!has_taken_part.contains(&false));
        }
    }
}
