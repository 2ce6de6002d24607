//! What this rank knows of every endpoint's segment.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::system::ZeroedSlice;
use gasnet_base::{Rank, Result};
use smp_conduit::{JobTableEntry, JobTables};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::segment::covers;
use super::{Memory, Segment};
use crate::conduit::{Access, RemoteKey};
use crate::topology::{MAX_ENDPOINTS, Target};

/// A segment as its owner describes it to other ranks.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct SegmentRecord {
    start: usize,
    len: usize,
    has_key: u32,
    pub(crate) endpoint: u32,
    key: [u64; 4],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RemoteSegment {
    /// In the owner's address space.
    pub start: usize,
    /// 0 where there is no segment.
    pub len: usize,
    /// Present if the network reaches the segment by itself.
    pub(crate) key: Option<RemoteKey>,
    /// Where the segment starts in this process, if it is mapped here.
    pub mapped: Option<usize>,
}

impl RemoteSegment {
    /// One of this rank's own.
    pub(crate) fn of(segment: Option<&Segment>) -> Self {
        segment.map_or_else(Self::default, |segment| Self {
            start: segment.start,
            len: segment.len,
            key: segment.registration.map(|registration| registration.remote),
            mapped: Some(segment.start),
        })
    }

    pub(crate) fn to_record(self, endpoint: u8) -> SegmentRecord {
        let (has_key, key) = (self.key.is_some().into(), self.key.unwrap_or_default().0);
        SegmentRecord { start: self.start, len: self.len, has_key, endpoint: endpoint.into(), key }
    }

    pub(crate) fn from_record(SegmentRecord { start, len, has_key, key, .. }: SegmentRecord) -> Self {
        Self { start, len, key: (has_key != 0).then_some(RemoteKey(key)), mapped: None }
    }

    #[inline]
    fn load(entry: &JobTableEntry) -> Self {
        Self::from_record(zerocopy::transmute!(entry.each_ref().map(|word| word.load(Relaxed))))
    }

    /// Every neighbor may store the same, so only the first takes the cache line.
    fn store(self, entry: &JobTableEntry) {
        let words: [u64; 7] = zerocopy::transmute!(self.to_record(0));
        let changed = entry.iter().zip(words).filter(|(shared, word)| shared.load(Relaxed) != *word);
        changed.for_each(|(shared, word)| shared.store(word, Relaxed));
    }

    #[inline]
    pub fn contains(&self, address: usize, len: usize) -> bool {
        covers(self.start, self.len, address, len)
    }

    /// This process's address for one of the owner's within the segment.
    #[inline]
    pub fn local_address(&self, address: usize) -> Option<usize> {
        Some(self.mapped? + (address - self.start))
    }
}

pub(super) struct RemoteSegments {
    /// Each rank's primary segment, as a record. The neighborhood shares them.
    records: &'static [JobTableEntry],
    /// The neighbors' primary segments, once the records are complete.
    neighbors: OnceLock<Box<[RemoteSegment]>>,
    /// The published segments, by endpoint. The neighborhood shares them too.
    published: Box<[&'static [JobTableEntry]; MAX_ENDPOINTS]>,
    /// For each rank, a bit for each endpoint that it has published to this one. A neighbor may be writing the others.
    known_endpoints: ZeroedSlice<AtomicU64>,
}

impl RemoteSegments {
    pub(super) fn new([records, published @ ..]: JobTables) -> Self {
        const { assert!(MAX_ENDPOINTS <= u64::BITS as usize) };
        let known_endpoints = ZeroedSlice::new(records.len());
        Self { records, neighbors: OnceLock::new(), published: Box::new(published), known_endpoints }
    }

    fn learn(&self, rank: Rank, record: SegmentRecord) {
        if record.len > 0 {
            RemoteSegment::from_record(record).store(&self.published[record.endpoint as usize][rank as usize]);
            // Pairs with the acquire in `published`, for a thread that asks before the closing barrier.
            self.known_endpoints[rank as usize].fetch_or(1 << record.endpoint, Release);
        }
    }

    fn published(&self, Target { peer, endpoint, .. }: Target) -> Option<RemoteSegment> {
        let entry = self.published.get(usize::from(endpoint))?.get(peer as usize)?;
        (self.known_endpoints[peer as usize].load(Acquire) >> endpoint & 1 == 1).then(|| RemoteSegment::load(entry))
    }
}

impl Memory {
    /// In everything mode, makes each rank's whole address space its segment. Collective, and a barrier must
    /// follow.
    pub(crate) fn open_address_space(&self, bootstrap: &dyn Bootstrap) -> Result<()> {
        let mut mine = Vec::new();
        if let Some(rdma) = self.rdma.as_ref().filter(|rdma| rdma.limits.registers_address_space) {
            // SAFETY: a conduit that offers this follows the address space as it changes.
            let registration = unsafe { rdma.rma.register(std::ptr::null_mut(), usize::MAX, Access::Remote)? };
            let _ = rdma.address_space_key.set(registration.local);
            // Most keys are short, and every rank gets every key.
            let key = registration.remote.0.as_bytes();
            mine.extend(&key[..1 + key.iter().rposition(|&byte| byte != 0).unwrap_or(0)]);
        }
        let keys = bootstrap.all_gather(&mine)?;
        let address_space = |rank: Rank| {
            let (mut key, bytes) = (RemoteKey::default(), &keys[rank as usize]);
            key.0.as_mut_bytes().iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
            RemoteSegment { start: 0, len: usize::MAX, key: (!bytes.is_empty()).then_some(key), mapped: None }
        };
        let neighbors = &self.topology.neighborhoods;
        if neighbors.index == 0 {
            (0..self.topology.size).for_each(|rank| address_space(rank).store(&self.remote.records[rank as usize]));
        }
        let mapped_if_own =
            |&rank| RemoteSegment { mapped: (rank == self.topology.rank).then_some(0), ..address_space(rank) };
        let _ = self.remote.neighbors.set(neighbors.mine.iter().map(mapped_if_own).collect());
        Ok(())
    }

    /// Neighbors can read it after a barrier.
    pub(crate) fn describe_primary_segment(&self, segment: RemoteSegment) {
        segment.store(&self.remote.records[self.topology.rank as usize]);
    }

    pub(crate) fn primary_records(&self) -> &'static [JobTableEntry] {
        self.remote.records
    }

    /// Empty for a rank that the job does not have.
    #[inline]
    pub(crate) fn described_segment(&self, rank: Rank) -> RemoteSegment {
        self.remote.records.get(rank as usize).map_or_else(Default::default, RemoteSegment::load)
    }

    /// For when every rank's segment is described. `start_here` says where each neighbor's is mapped.
    pub(crate) fn learn_primary_segments(&self, start_here: &[usize]) {
        let neighbors = self.topology.neighborhoods.mine.iter().zip(start_here);
        let mapped =
            neighbors.map(|(&rank, &here)| RemoteSegment { mapped: Some(here), ..self.described_segment(rank) });
        let _ = self.remote.neighbors.set(mapped.collect());
    }

    /// A barrier must follow.
    pub(crate) fn learn_published_segment(&self, rank: Rank, record: SegmentRecord) {
        self.remote.learn(rank, record);
    }

    /// The segment that the rank attached, or its address space.
    #[inline]
    pub fn primary_segment(&self, rank: Rank) -> Option<RemoteSegment> {
        let neighbors = self.remote.neighbors.get()?;
        let segment =
            self.topology.neighbor(rank).map_or_else(|| self.described_segment(rank), |index| neighbors[index]);
        (segment.len > 0).then_some(segment)
    }

    /// The target's segment, which is empty if there is none or it was never published to this rank.
    #[inline]
    pub fn segment_of(&self, target: Target) -> RemoteSegment {
        match self.primary_segment(target.peer).filter(|_| target.endpoint == 0) {
            Some(segment) => segment,
            None => self.later_segment_of(target),
        }
    }

    fn later_segment_of(&self, target: Target) -> RemoteSegment {
        if target.peer == self.topology.rank {
            return RemoteSegment::of(self.bound_segment(target.endpoint));
        }
        self.remote.published(target).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbors_share_a_published_record_but_each_knows_only_what_was_published_to_it() {
        let tables: JobTables = std::array::from_fn(|_| &*Box::leak(Box::<[JobTableEntry; 3]>::default()) as _);
        let [first, second] = [tables; 2].map(RemoteSegments::new);
        let target = Target { endpoint: MAX_ENDPOINTS as u8 - 1, ..Target::primary(2) };
        let record = |start| RemoteSegment { start, len: 8, ..Default::default() }.to_record(target.endpoint);
        let start = |rank: &RemoteSegments, target| rank.published(target).map(|segment| segment.start);

        first.learn(target.peer, record(4096));
        assert_eq!([start(&first, target), start(&second, target)], [Some(4096), None]);
        assert_eq!([0, 200].map(|endpoint| start(&first, Target { endpoint, ..target })), [None; 2]);
        second.learn(target.peer, record(8192));
        assert_eq!([start(&first, target), start(&second, target)], [Some(8192); 2]);
    }
}
