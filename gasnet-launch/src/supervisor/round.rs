//! A supervisor's share of the start-up collective in progress. It does no I/O.
//!
//! Each rank and each child host contributes once. The supervisor then sends one contribution up for all of them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use gasnet_base::Rank;

use crate::wire::{ControlCommand, ControlEvent, Framed, Parcel, RoundData};

/// One of a supervisor's connections, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    Rank(u32),
    ChildHost(u32),
}

#[derive(Default)]
pub(super) struct Round {
    /// Both are empty until every rank of the job has joined.
    links: Vec<Link>,
    /// For each rank from `first_rank` on, its link's place in `links`, from 1. Runs of ranks would take four times as
    /// much where a launcher places ranks in turns.
    routes: Vec<Option<NonZeroU32>>,
    first_rank: Rank,
    /// Encoded events.
    contributions: Vec<Vec<u8>>,
    /// Parcels for this subtree, which wait for the round's end.
    held: Vec<u8>,
}

impl Round {
    /// Takes the supervisor's own ranks, and those behind each child host.
    pub(super) fn set_links<'a>(&mut self, own: impl Iterator<Item = Rank>, below: impl Iterator<Item = &'a [Rank]>) {
        let (own, below) = (Vec::from_iter(own), Vec::from_iter(below));
        self.links =
            (0..own.len() as u32).map(Link::Rank).chain((0..below.len() as u32).map(Link::ChildHost)).collect();
        let by_link = || own.chunks(1).chain(below.iter().copied());
        let (Some(&first), Some(&last)) = (by_link().flatten().min(), by_link().flatten().max()) else { return };
        (self.first_rank, self.routes) = (first, vec![None; (last - first) as usize + 1]);
        for (ranks, place) in by_link().zip(1..) {
            ranks.iter().for_each(|rank| self.routes[(rank - first) as usize] = NonZeroU32::new(place));
        }
    }

    /// `None` for a rank outside this subtree.
    pub(super) fn link_to(&self, rank: Rank) -> Option<Link> {
        let place = (*self.routes.get(rank.checked_sub(self.first_rank)? as usize)?)?;
        Some(self.links[place.get() as usize - 1])
    }

    /// Keeps the event if it is a contribution, and otherwise gives it back.
    pub(super) fn intercept(&mut self, event: Vec<u8>) -> Option<Vec<u8>> {
        if !matches!(ControlEvent::from_frame(&event), Some(ControlEvent::Contributed { .. })) {
            return Some(event);
        }
        self.contributions.push(event);
        None
    }

    /// The event for the whole subtree, once all of it has contributed.
    pub(super) fn take_combined(&mut self) -> Option<Vec<u8>> {
        if self.links.is_empty() || self.contributions.len() < self.links.len() {
            return None;
        }
        let frames = std::mem::take(&mut self.contributions);
        let all = Vec::from_iter(frames.iter().map(|frame| match ControlEvent::from_frame(frame) {
            Some(ControlEvent::Contributed { data }) => data,
            _ => RoundData::Mismatch {},
        }));
        Some(self.combine(&all).unwrap_or_else(|| contribution(RoundData::Mismatch {})))
    }

    fn combine(&mut self, all: &[RoundData<'_>]) -> Option<Vec<u8>> {
        match &all[0] {
            RoundData::Minimum { words } => {
                let lesser = |least: Vec<u64>, data: &RoundData<'_>| match data {
                    RoundData::Minimum { words } if words.len() == least.len() => {
                        Some(words.iter().zip(least).map(|(&word, least)| word.min(least)).collect())
                    }
                    _ => None,
                };
                Some(contribution(RoundData::Minimum { words: all.iter().try_fold(words.clone(), lesser)? }))
            }
            RoundData::Gather { .. } => {
                let mut parts = all.iter().map(RoundData::parts).collect::<Option<Vec<_>>>()?.concat();
                parts.sort_by_key(|&(rank, _)| rank);
                Some(RoundData::gathering(&parts, contribution))
            }
            RoundData::Exchange { .. } => {
                let mut leaving = Vec::new();
                for data in all {
                    let RoundData::Exchange { parcels } = data else { return None };
                    for (parcel, frame) in Parcel::all_in(parcels) {
                        let stays = self.link_to(parcel.to).is_some();
                        if stays { &mut self.held } else { &mut leaving }.extend_from_slice(frame);
                    }
                }
                Some(contribution(RoundData::Exchange { parcels: &leaving }))
            }
            RoundData::Mismatch {} => None,
        }
    }

    /// Ends an exchange, with the parcels that came from above. Returns the command for each link.
    pub(super) fn route(&mut self, parcels: &[u8]) -> impl Iterator<Item = (Link, Vec<u8>)> + use<> {
        let mut routed = BTreeMap::from_iter(self.links.iter().map(|&link| (link, Vec::new())));
        for (parcel, frame) in Parcel::all_in(&std::mem::take(&mut self.held)).chain(Parcel::all_in(parcels)) {
            self.link_to(parcel.to)
                .into_iter()
                .for_each(|link| routed.entry(link).or_default().extend_from_slice(frame));
        }
        let command = |parcels: &[u8]| ControlCommand::Combined { data: RoundData::Exchange { parcels } }.to_frame();
        routed.into_iter().map(move |(link, parcels)| (link, command(&parcels)))
    }
}

fn contribution(data: RoundData<'_>) -> Vec<u8> {
    ControlEvent::Contributed { data }.to_frame()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_placed_in_turns_are_routed_at_four_bytes_each() {
        let every_fourth = |first: Rank| Vec::from_iter((first..4000).step_by(4));
        let (mut round, below) = (Round::default(), [every_fourth(2), every_fourth(3)]);
        round.set_links(every_fourth(1).into_iter(), below.iter().map(Vec::as_slice));
        let links = [0, 1, 5, 6, 3999, 8, 4000].map(|rank| round.link_to(rank));
        let (rank, host) = (|index| Some(Link::Rank(index)), |index| Some(Link::ChildHost(index)));
        assert_eq!(links, [None, rank(0), rank(1), host(0), host(1), None, None]);
        assert!(size_of_val(&*round.routes) <= 4 * 4000);
    }

    #[test]
    fn different_calls_are_a_mismatch() {
        let minimum = |words: &[u64]| RoundData::Minimum { words: words.into() };
        for other in [minimum(&[1]), RoundData::Exchange { parcels: &[] }, RoundData::Mismatch {}] {
            let mut round = Round::default();
            assert_eq!((round.intercept(contribution(minimum(&[]))), round.take_combined()), (None, None));
            round.set_links([0].into_iter(), [&[1, 2][..]].into_iter());
            assert_eq!((round.take_combined(), round.intercept(contribution(other))), (None, None));
            assert_eq!(round.take_combined(), Some(contribution(RoundData::Mismatch {})));
        }
    }
}
