//! The result of an all-gather, in one block that the ranks of a host can map.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::Index;
use std::sync::Arc;

use zerocopy::{FromBytes, IntoBytes};

use crate::{Error, Rank, Result};

/// The counts of ranks and of distinct parts.
const HEADER_WORDS: usize = 2;

/// Some bytes, a part, for each rank. Equal parts are kept once, and numbered in order of their first ranks. A clone
/// shares the memory.
#[derive(Clone)]
pub struct RankTable {
    /// The header, each rank's number, where each part ends, and the parts.
    block: Arc<dyn AsRef<[u32]> + Send + Sync>,
    size: usize,
    distinct: usize,
}

impl RankTable {
    /// `numbers` has each rank's part, and `ends` says where each of those ends in `bytes`.
    pub fn from_numbered(numbers: &[u32], ends: &[u32], bytes: &[u8]) -> Self {
        let mut block = [&[numbers.len() as u32, ends.len() as u32], numbers, ends].concat();
        let start = block.len();
        block.resize(start + bytes.len().div_ceil(size_of::<u32>()), 0);
        block[start..].as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
        Self { block: Arc::new(block), size: numbers.len(), distinct: ends.len() }
    }

    /// Takes another table's [`block`](Self::block). `None` if it is too short for one.
    pub fn from_block(block: impl AsRef<[u32]> + Send + Sync + 'static) -> Option<Self> {
        let [size, distinct] = block.as_ref().first_chunk::<HEADER_WORDS>()?.map(|count| count as usize);
        (block.as_ref().len() >= HEADER_WORDS + size + distinct).then(|| Self {
            block: Arc::new(block),
            size,
            distinct,
        })
    }

    pub fn block(&self) -> &[u32] {
        (*self.block).as_ref()
    }

    /// The number of each rank's part.
    pub fn numbers(&self) -> &[u32] {
        &self.block()[HEADER_WORDS..][..self.size]
    }

    /// Each part once, in the order of their numbers.
    pub fn distinct(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.distinct).map(|number| self.part(number))
    }

    /// Each rank's part.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.numbers().iter().map(|&number| self.part(number as usize))
    }

    /// The first rank whose part is not that of `rank`.
    pub fn first_unlike(&self, rank: Rank) -> Option<usize> {
        let numbers = self.numbers();
        numbers.iter().position(|&number| number != numbers[rank as usize])
    }

    fn part(&self, number: usize) -> &[u8] {
        let (ends, bytes) = self.block()[HEADER_WORDS + self.size..].split_at(self.distinct);
        &bytes.as_bytes()[number.checked_sub(1).map_or(0, |before| ends[before]) as usize..ends[number] as usize]
    }
}

impl Index<usize> for RankTable {
    type Output = [u8];

    fn index(&self, rank: usize) -> &[u8] {
        self.part(self.numbers()[rank] as usize)
    }
}

impl<'a> FromIterator<&'a [u8]> for RankTable {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(parts: I) -> Self {
        let (mut known, mut ends, mut bytes) = (HashMap::new(), Vec::new(), Vec::new());
        let numbers = Vec::from_iter(parts.into_iter().map(|part| {
            *known.entry(part).or_insert_with(|| {
                bytes.extend_from_slice(part);
                ends.push(u32::try_from(bytes.len()).expect("start-up gathers less than 4 GiB"));
                ends.len() as u32 - 1
            })
        }));
        Self::from_numbered(&numbers, &ends, &bytes)
    }
}

/// A `T` for each rank.
pub struct RankValues<T>(RankTable, PhantomData<T>);

impl<T: FromBytes> RankValues<T> {
    pub(super) fn new(table: RankTable) -> Result<Self> {
        let Some(rank) = table.iter().position(|part| part.len() != size_of::<T>()) else {
            return Ok(Self(table, PhantomData));
        };
        Err(Error::failed(format!(
            "rank {rank} sent {} bytes at start-up where {} were expected; run the same build on every rank",
            table[rank].len(),
            size_of::<T>()
        )))
    }

    pub fn size(&self) -> Rank {
        self.0.size as Rank
    }

    /// Panics for a rank that the job does not have.
    pub fn of(&self, rank: Rank) -> T {
        T::read_from_bytes(&self.0[rank as usize]).expect("the lengths were checked")
    }
}

/// The name of each rank's host.
#[derive(Clone)]
pub struct HostNames(pub RankTable);

impl HostNames {
    /// The job's size.
    #[expect(clippy::len_without_is_empty, reason = "a job has a rank")]
    #[inline]
    pub fn len(&self) -> usize {
        self.0.size
    }
}

impl Index<usize> for HostNames {
    type Output = str;

    fn index(&self, rank: usize) -> &str {
        str::from_utf8(&self.0[rank]).unwrap_or("an unknown host")
    }
}

impl<'a> FromIterator<&'a str> for HostNames {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        Self(names.into_iter().map(str::as_bytes).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_parts_are_kept_once_and_another_build_is_named() {
        let parts = ["four", "", "four", "seven..", ""].map(str::as_bytes);
        let table = RankTable::from_block(RankTable::from_iter(parts).block().to_vec()).unwrap();
        assert_eq!((table.numbers(), table.distinct().len()), (&[0, 1, 0, 2, 1][..], 3));
        assert!(table.iter().eq(parts));
        assert_eq!([0, 1].map(|rank| table.first_unlike(rank)), [Some(1), Some(0)]);
        assert!(RankTable::from_block(table.block()[..9].to_vec()).is_none());
        assert!(RankValues::<u32>::new(table).err().unwrap().text.starts_with("rank 1 sent 0 bytes"));
    }
}
