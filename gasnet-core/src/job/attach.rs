//! The collective calls that make segments known to other ranks.

use super::{Caller, Job, SegmentMode};
use crate::bootstrap::{Bootstrap, all_gather_words};
use crate::conduit::{Access, SharedMemory};
use crate::object::{Endpoint, RemoteSegment, Segment, Team};
use crate::report::OrFatal;
use crate::{PAGE, Rank, Result, fatal};

impl<S: SharedMemory> Job<S> {
    /// In everything mode, makes each rank's whole address space its segment. Collective.
    pub(super) fn open_address_space(&self, bootstrap: &dyn Bootstrap) -> Result<()> {
        let mut mine = RemoteSegment { start: 0, len: usize::MAX, key: None, mapped: None };
        if let Some(link) = self.link.as_ref().filter(|link| link.limits.registers_address_space) {
            // SAFETY: a conduit that offers this follows the address space as it changes.
            let registration = unsafe { link.network.register(std::ptr::null_mut(), usize::MAX, Access::Remote)? };
            let _ = link.address_space_key.set(registration.local);
            mine.key = Some(registration.remote);
        }
        let all = all_gather_words(bootstrap, mine.to_words().map(|word| word as u64))?;
        let segments = all.iter().map(|words| RemoteSegment::from_words(words.map(|word| word as usize)));
        self.learn_primary_segments(segments.collect(), [(self.topology.rank, 0)]);
        Ok(())
    }

    fn learn_primary_segments(&self, mut all: Box<[RemoteSegment]>, mapped: impl IntoIterator<Item = (Rank, usize)>) {
        for (rank, here) in mapped {
            all[rank as usize].mapped = Some(here);
        }
        self.remote_segments.set_primary(all);
        self.open_windows(self.world);
    }
}

impl<S: SharedMemory> Caller<S> {
    /// Collective over the job. `before_pinning` gets the new memory's address. There is no segment for size 0 or in
    /// everything mode.
    pub fn attach(&self, size: usize, before_pinning: impl FnOnce(usize)) -> Option<&'static Segment> {
        let job = self.job;
        if job.attached.set(()).is_err() || job.primary.segment().is_some() {
            fatal!("gex_Segment_Attach: this rank has a segment already; use gex_Segment_Create for more");
        }
        if job.segment_mode == SegmentMode::Everything {
            self.wait(self.barrier(job.world));
            return None;
        }
        if size > job.segment_limit.local {
            let limit = &job.segment_limit;
            fatal!("gex_Segment_Attach: {size} bytes is over the limit of {}, set by {}", limit.local, limit.origin);
        }
        if !size.is_multiple_of(PAGE) {
            fatal!("gex_Segment_Attach: {size} bytes is not a multiple of GASNET_PAGESIZE ({PAGE}); round it up");
        }
        let neighbours = &job.topology.neighbourhoods;
        let sizes = self.gather_words(job.world, [size]);
        let sizes: Vec<usize> = neighbours.mine.iter().map(|&rank| sizes[rank as usize][0]).collect();
        let starts = job.shared.map_segments(&sizes).or_fatal();
        let start = starts[neighbours.index as usize];
        before_pinning(start);
        let segment = (size > 0).then(|| job.bind_attached(start, size).or_fatal());
        let all = self.gather_words(job.world, RemoteSegment::of(segment).to_words());
        let mapped = neighbours.mine.iter().copied().zip(starts);
        job.learn_primary_segments(all.into_iter().map(RemoteSegment::from_words).collect(), mapped);
        // A peer's request may come as soon as it returns, and the handler may reply into any segment.
        self.wait(self.barrier(job.world));
        segment
    }

    /// Collective over the team: each member learns the segments of the endpoints that the others name.
    pub fn publish(&self, team: &'static Team, endpoints: &[&Endpoint]) {
        let rounds = self.gather_words(team, [endpoints.len()]).into_iter().map(|[count]| count).max();
        for round in 0..rounds.unwrap_or(0) {
            let endpoint = endpoints.get(round);
            let segment = RemoteSegment::of(endpoint.and_then(|endpoint| endpoint.segment()));
            let mut words = [endpoint.map_or(0, |endpoint| endpoint.index.into()); 1 + RemoteSegment::WORDS];
            words[1..].copy_from_slice(&segment.to_words());
            for (rank, [index, words @ ..]) in self.gather_words(team, words).into_iter().enumerate() {
                let segment = RemoteSegment::from_words(words);
                if segment.len > 0 {
                    self.job.remote_segments.set_published(team.job_rank(rank as Rank), index as u8, segment);
                }
            }
        }
        self.wait(self.barrier(team));
    }
}
