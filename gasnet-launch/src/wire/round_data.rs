//! What one start-up collective carries. It has the same form for one rank, for a subtree and for the whole job.

use gasnet_base::Rank;
use gasnet_base::bootstrap::RankTable;
use wincode::{SchemaRead, SchemaWrite};

use super::{Framed, frame_length};
use crate::settings::MAX_RANKS;

#[derive(Clone, Debug, PartialEq, SchemaRead, SchemaWrite)]
#[wincode(tag_encoding = "u8")]
pub(crate) enum RoundData<'a> {
    Minimum {
        words: Vec<u64>,
    },
    /// Each distinct part is in `bytes` once. `numbers` says which one each of `ranks` has, and `ends` where each ends.
    Gather {
        ranks: Sequence,
        numbers: Sequence,
        ends: Sequence,
        bytes: &'a [u8],
    },
    /// The frames of [`Parcel`]s, one after another.
    Exchange {
        parcels: &'a [u8],
    },
    /// The ranks made different calls.
    Mismatch {},
}

#[derive(Clone, Debug, PartialEq, SchemaRead, SchemaWrite)]
pub(crate) struct Parcel<'a> {
    pub from: Rank,
    pub to: Rank,
    pub bytes: &'a [u8],
}

impl<'a> Parcel<'a> {
    /// Each with its frame.
    pub(crate) fn all_in(mut frames: &'a [u8]) -> impl Iterator<Item = (Self, &'a [u8])> {
        std::iter::from_fn(move || {
            let frame = frames.split_off(..frame_length(frames)?)?;
            Some((Self::from_frame(frame)?, frame))
        })
    }
}

/// Numbers, as runs with a constant step where that is shorter. Ranks are placed in blocks or in turns, so it mostly is.
#[derive(Clone, Debug, PartialEq, SchemaRead, SchemaWrite)]
#[wincode(tag_encoding = "u8")]
pub(crate) enum Sequence {
    Plain(Vec<u32>),
    /// Counts and steps, starting from 0.
    Runs(Vec<(u32, u32)>),
}

impl Sequence {
    fn new(numbers: &[u32]) -> Self {
        let steps = Vec::from_iter(
            numbers.iter().scan(0, |last, &next| Some(next.wrapping_sub(std::mem::replace(last, next)))),
        );
        let runs = Vec::from_iter(steps.chunk_by(u32::eq).map(|run| (run.len() as u32, run[0])));
        if size_of_val(&*runs) < size_of_val(numbers) { Self::Runs(runs) } else { Self::Plain(numbers.to_vec()) }
    }

    fn expand(&self) -> Vec<u32> {
        match self {
            Self::Plain(numbers) => numbers.clone(),
            Self::Runs(runs) => {
                let steps = runs.iter().flat_map(|&(count, step)| std::iter::repeat_n(step, count as usize));
                let advance = |last: &mut u32, step| {
                    *last = last.wrapping_add(step);
                    Some(*last)
                };
                steps.take(MAX_RANKS as usize).scan(0, advance).collect()
            }
        }
    }
}

impl<'a> RoundData<'a> {
    /// Passes on the all-gather of these parts, which are in rank order.
    pub(crate) fn gathering<R>(parts: &[(Rank, &[u8])], encode: impl FnOnce(RoundData<'_>) -> R) -> R {
        let table = RankTable::from_iter(parts.iter().map(|&(_, part)| part));
        let (mut ends, mut bytes) = (Vec::new(), Vec::new());
        for part in table.distinct() {
            bytes.extend_from_slice(part);
            ends.push(bytes.len() as u32);
        }
        let ranks = Vec::from_iter(parts.iter().map(|&(rank, _)| rank));
        let [ranks, numbers, ends] = [&ranks, table.numbers(), &ends].map(Sequence::new);
        encode(RoundData::Gather { ranks, numbers, ends, bytes: &bytes })
    }

    /// `None` unless this is a well-formed all-gather.
    pub(crate) fn parts(&self) -> Option<Vec<(Rank, &'a [u8])>> {
        let Self::Gather { ranks, numbers, ends, bytes } = self else { return None };
        let ends = ends.expand();
        let part = |number: usize| {
            let start = number.checked_sub(1).map_or(Some(&0), |before| ends.get(before))?;
            bytes.get(*start as usize..*ends.get(number)? as usize)
        };
        ranks
            .expand()
            .into_iter()
            .zip(numbers.expand())
            .map(|(rank, number)| Some((rank, part(number as usize)?)))
            .collect()
    }

    /// For the all-gather of a whole job.
    pub(crate) fn to_table(&self) -> Option<RankTable> {
        let Self::Gather { numbers, ends, bytes, .. } = self else { return None };
        Some(RankTable::from_numbered(&numbers.expand(), &ends.expand(), bytes))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_all_gather_keeps_every_part(parts in prop::collection::btree_map(0..200u32, "[ab]{0,2}", 0..200)) {
            let parts = Vec::from_iter(parts.iter().map(|(&rank, part)| (rank, part.as_bytes())));
            let frame = RoundData::gathering(&parts, |data| data.to_frame());
            let data = RoundData::from_frame(&frame).unwrap();
            prop_assert!(data.to_table().unwrap().iter().eq(parts.iter().map(|&(_, part)| part)));
            prop_assert_eq!(data.parts().unwrap(), parts);
        }
    }

    #[test]
    fn the_largest_job_fits_a_frame() {
        let parts = Vec::from_iter((0..MAX_RANKS as u32).map(|rank| rank.wrapping_mul(rank).to_le_bytes()));
        let large = vec![0; 40 << 20];
        let mut parts = Vec::from_iter((0..).zip(parts.iter().map(|part| &part[..])));
        parts[0].1 = &large;
        let frame = RoundData::gathering(&parts, |data| data.to_frame());
        assert!(RoundData::from_frame(&frame).unwrap().parts().unwrap() == parts);
    }
}
