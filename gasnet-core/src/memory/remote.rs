//! What this rank knows of every endpoint's segment.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, RwLock};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Rank, Result};
use smp_conduit::JobTableEntry;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::segment::covers;
use super::{Memory, Segment};
use crate::conduit::{Access, RemoteKey};
use crate::topology::Target;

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
    published: RwLock<HashMap<(Rank, u8), RemoteSegment>>,
}

impl RemoteSegments {
    pub(super) fn new(records: &'static [JobTableEntry]) -> Self {
        Self { records, neighbors: OnceLock::new(), published: Default::default() }
    }

    fn write(&self, rank: Rank, segment: RemoteSegment) {
        let words: [u64; 7] = zerocopy::transmute!(segment.to_record(0));
        self.records[rank as usize].iter().zip(words).for_each(|(shared, word)| shared.store(word, Relaxed));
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
            (0..self.topology.size).for_each(|rank| self.remote.write(rank, address_space(rank)));
        }
        let mapped_if_own =
            |&rank| RemoteSegment { mapped: (rank == self.topology.rank).then_some(0), ..address_space(rank) };
        let _ = self.remote.neighbors.set(neighbors.mine.iter().map(mapped_if_own).collect());
        Ok(())
    }

    /// Neighbors can read it after a barrier.
    pub(crate) fn describe_primary_segment(&self, segment: RemoteSegment) {
        self.remote.write(self.topology.rank, segment);
    }

    /// Empty for a rank that the job does not have.
    #[inline]
    pub(crate) fn described_segment(&self, rank: Rank) -> RemoteSegment {
        let read = |words: &JobTableEntry| zerocopy::transmute!(words.each_ref().map(|word| word.load(Relaxed)));
        self.remote.records.get(rank as usize).map(read).map_or_else(Default::default, RemoteSegment::from_record)
    }

    /// For when every rank's segment is described. `start_here` says where each neighbor's is mapped.
    pub(crate) fn learn_primary_segments(&self, start_here: &[usize]) {
        let neighbors = self.topology.neighborhoods.mine.iter().zip(start_here);
        let mapped =
            neighbors.map(|(&rank, &here)| RemoteSegment { mapped: Some(here), ..self.described_segment(rank) });
        let _ = self.remote.neighbors.set(mapped.collect());
    }

    pub(crate) fn learn_published_segment(&self, rank: Rank, record: SegmentRecord) {
        if record.len > 0 {
            let segment = RemoteSegment::from_record(record);
            self.remote.published.write().unwrap().insert((rank, record.endpoint as u8), segment);
        }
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
        self.remote.published.read().unwrap().get(&(target.peer, target.endpoint)).copied().unwrap_or_default()
    }
}
