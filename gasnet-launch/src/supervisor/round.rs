//! A supervisor's share of the start-up collective in progress. It does no I/O.
//!
//! Each rank and each child host contributes once. The supervisor then sends one contribution up for all of them.

use std::collections::BTreeMap;
use std::ops::Range;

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
    routes: Vec<(Range<Rank>, Link)>,
    /// Encoded events.
    contributions: Vec<Vec<u8>>,
    /// Parcels for this subtree, which wait for the round's end.
    held: Vec<u8>,
}

impl Round {
    /// Takes the supervisor's own ranks, and those behind each child host.
    pub(super) fn set_links<'a>(&mut self, own: impl Iterator<Item = Rank>, below: impl Iterator<Item = &'a [Rank]>) {
        let mut routes = Vec::from_iter(own.zip(0..).map(|(rank, index)| (rank..rank + 1, Link::Rank(index))));
        self.links = routes.iter().map(|(_, link)| *link).collect();
        for (ranks, link) in below.zip((0..).map(Link::ChildHost)) {
            self.links.push(link);
            routes.extend(ranks.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0]..run[0] + run.len() as Rank, link)));
        }
        routes.sort_unstable_by_key(|(ranks, _)| ranks.start);
        self.routes = routes;
    }

    fn link_to(&self, rank: Rank) -> Option<Link> {
        let index = self.routes.partition_point(|(ranks, _)| ranks.end <= rank);
        self.routes.get(index).filter(|(ranks, _)| ranks.contains(&rank)).map(|(_, link)| *link)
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
