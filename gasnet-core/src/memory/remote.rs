//! What this rank knows of every endpoint's segment.

use std::collections::HashMap;
use std::sync::{OnceLock, RwLock};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Error, Rank, Result};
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

#[derive(Default)]
pub(super) struct RemoteSegments {
    primary: OnceLock<Box<[RemoteSegment]>>,
    published: RwLock<HashMap<(Rank, u8), RemoteSegment>>,
}

impl Memory {
    /// In everything mode, makes each rank's whole address space its segment. Collective.
    pub(crate) fn open_address_space(&self, bootstrap: &dyn Bootstrap) -> Result<()> {
        let mut mine = RemoteSegment { start: 0, len: usize::MAX, key: None, mapped: None };
        if let Some(rdma) = self.rdma.as_ref().filter(|rdma| rdma.limits.registers_address_space) {
            // SAFETY: a conduit that offers this follows the address space as it changes.
            let registration = unsafe { rdma.rma.register(std::ptr::null_mut(), usize::MAX, Access::Remote)? };
            let _ = rdma.address_space_key.set(registration.local);
            mine.key = Some(registration.remote);
        }
        let read = |bytes: &[u8]| SegmentRecord::read_from_bytes(bytes).ok();
        let all: Option<_> = bootstrap.all_gather(mine.to_record(0).as_bytes())?.iter().map(read).collect();
        let all =
            all.ok_or_else(|| Error::failed("the ranks describe segments differently; give all the same build"))?;
        self.learn_primary_segments(all, [(self.topology.rank, 0)]);
        Ok(())
    }

    /// `mapped` says where some ranks' segments start in this process.
    pub(crate) fn learn_primary_segments(
        &self,
        all: Vec<SegmentRecord>,
        mapped: impl IntoIterator<Item = (Rank, usize)>,
    ) {
        let mut all: Box<[_]> = all.into_iter().map(RemoteSegment::from_record).collect();
        for (rank, here) in mapped {
            all[rank as usize].mapped = Some(here);
        }
        let _ = self.remote.primary.set(all);
    }

    pub(crate) fn learn_published_segment(&self, rank: Rank, record: SegmentRecord) {
        if record.len > 0 {
            let segment = RemoteSegment::from_record(record);
            self.remote.published.write().unwrap().insert((rank, record.endpoint as u8), segment);
        }
    }

    /// The segment that the rank attached, or its address space.
    #[inline]
    pub fn primary_segment(&self, rank: Rank) -> Option<&RemoteSegment> {
        self.remote.primary.get()?.get(rank as usize).filter(|segment| segment.len > 0)
    }

    /// The target's segment, which is empty if there is none or it was never published to this rank.
    #[inline]
    pub fn segment_of(&self, target: Target) -> RemoteSegment {
        match self.primary_segment(target.peer).filter(|_| target.endpoint == 0) {
            Some(segment) => *segment,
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
