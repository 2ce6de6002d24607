//! What this rank knows of every endpoint's segment.

use std::collections::HashMap;
use std::sync::{OnceLock, RwLock};

use super::segment::covers;
use super::{Segment, Target};
use crate::conduit::{RemoteKey, SharedMemory};
use crate::{Job, Rank, fatal};

#[derive(Clone, Copy, Debug, Default)]
pub struct RemoteSegment {
    /// In the owner's address space.
    pub start: usize,
    /// 0 where there is no segment.
    pub len: usize,
    /// Present if the network reaches the segment by itself.
    pub key: Option<RemoteKey>,
    /// Where the segment starts in this process, if it is mapped here.
    pub mapped: Option<usize>,
}

impl RemoteSegment {
    pub(crate) const WORDS: usize = 7;

    /// One of this rank's own.
    pub(crate) fn of(segment: Option<&Segment>) -> Self {
        segment.map_or_else(Self::default, |segment| Self {
            start: segment.start,
            len: segment.len,
            key: segment.registration.map(|registration| registration.remote),
            mapped: Some(segment.start),
        })
    }

    pub(crate) fn to_words(self) -> [usize; Self::WORDS] {
        let [a, b, c, d] = self.key.unwrap_or_default().0.map(|word| word as usize);
        [self.start, self.len, self.key.is_some().into(), a, b, c, d]
    }

    pub(crate) fn from_words([start, len, has_key, key @ ..]: [usize; Self::WORDS]) -> Self {
        Self { start, len, key: (has_key != 0).then(|| RemoteKey(key.map(|word| word as u64))), mapped: None }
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
pub struct RemoteSegments {
    primary: OnceLock<Box<[RemoteSegment]>>,
    published: RwLock<HashMap<(Rank, u8), RemoteSegment>>,
}

impl RemoteSegments {
    pub fn set_primary(&self, segments: Box<[RemoteSegment]>) {
        let _ = self.primary.set(segments);
    }

    pub fn set_published(&self, rank: Rank, endpoint: u8, segment: RemoteSegment) {
        self.published.write().unwrap().insert((rank, endpoint), segment);
    }

    #[inline]
    pub fn primary(&self, rank: Rank) -> Option<&RemoteSegment> {
        self.primary.get()?.get(rank as usize).filter(|segment| segment.len > 0)
    }
}

impl<S: SharedMemory> Job<S> {
    /// The target's segment, which is empty if there is none or it was never published to this rank.
    #[inline]
    pub fn segment_of(&self, target: Target) -> RemoteSegment {
        match self.remote_segments.primary(target.peer).filter(|_| target.endpoint == 0) {
            Some(segment) => *segment,
            None => self.later_segment_of(target),
        }
    }

    fn later_segment_of(&self, target: Target) -> RemoteSegment {
        if target.peer == self.topology.rank {
            return RemoteSegment::of(self.endpoints.get(target.endpoint).and_then(|endpoint| endpoint.segment()));
        }
        let published = self.remote_segments.published.read().unwrap();
        published.get(&(target.peer, target.endpoint)).copied().unwrap_or_default()
    }

    /// The target's segment, which must contain the range that `call` names.
    #[inline]
    pub fn segment_around(&self, call: &str, target: Target, address: usize, len: usize) -> RemoteSegment {
        let segment = self.segment_of(target);
        if !segment.contains(address, len) {
            self.refuse_range(call, target, address, len);
        }
        segment
    }

    #[cold]
    fn refuse_range(&self, call: &str, target: Target, address: usize, len: usize) -> ! {
        let (segment, peer, endpoint) = (self.segment_of(target), self.topology.name(target.peer), target.endpoint);
        if segment.len == 0 {
            fatal!("{call}: endpoint {endpoint} of {peer} has no segment known here; attach one, or publish it");
        }
        fatal!(
            "{call}: {len} bytes at {address:#x} lie outside the segment of {peer}, which is {} bytes at {:#x}; use \
             an address within it",
            segment.len,
            segment.start
        )
    }
}
