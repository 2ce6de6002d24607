//! The collective calls that make segments known to other ranks.

use gasnet_base::settings::general::HUGE_PAGES;
use gasnet_base::{Error, PAGE, Result};

use super::coll::Collective;
use super::team::Team;
use crate::memory::{RemoteSegment, Segment, SegmentMode};
use crate::progress::Context;

/// Collective over the job, whose team is `world`, and called once. Gives the first endpoint a segment that neighbors
/// map. `before_pinning` gets its address, and `on_bound` the segment before any peer knows it. There is no segment for size 0, or in everything mode.
pub fn attach(
    cx: &Context,
    world: &Team,
    size: usize,
    before_pinning: impl FnOnce(usize),
    on_bound: impl FnOnce(&'static Segment),
) -> Result<Option<&'static Segment>> {
    let (engine, memory, names) = (cx.engine, &cx.engine.memory, cx.engine.client.names);
    if !world.members().eq(0..engine.topology.size) {
        return Err(Error::bad_argument(format!(
            "it takes only the team of all ranks; use {} for others",
            names.create_segment
        )));
    }
    if !memory.begin_attach() {
        return Err(Error::bad_argument(format!(
            "this rank has a segment already; use {} for more",
            names.create_segment
        )));
    }
    if memory.mode == SegmentMode::Everything {
        return world.run(cx, Collective::barrier()).map(|()| None);
    }
    if size > memory.limit.local {
        let limit = &memory.limit;
        return Err(Error::bad_argument(format!(
            "{size} bytes is over the limit of {}, set by {}",
            limit.local, limit.origin
        )));
    }
    if !size.is_multiple_of(PAGE) {
        return Err(Error::bad_argument(format!(
            "{size} bytes is not a multiple of {} ({PAGE}); round it up",
            names.page_size
        )));
    }
    if memory.pins_attached_segment() && HUGE_PAGES.read()? {
        engine.transport.smp.prefer_huge_pages(size, engine.topology.rank_info(false).host_size as usize);
    }
    let neighbors = &engine.topology.neighborhoods;
    let sizes = world.all_gather(cx, size)?;
    let starts =
        engine.transport.smp.map_segments(&Vec::from_iter(neighbors.mine.iter().map(|&rank| sizes[rank as usize])))?;
    let start = starts[neighbors.index as usize];
    before_pinning(start);
    let segment = (size > 0).then(|| memory.bind_attached(start, size)).transpose()?;
    segment.map(on_bound);
    let all = world.all_gather(cx, RemoteSegment::of(segment).to_record(0))?;
    memory.learn_primary_segments(all, neighbors.mine.iter().copied().zip(starts));
    // A peer's request may come as soon as it returns, and the handler may reply into any segment.
    world.run(cx, Collective::barrier())?;
    Ok(segment)
}

/// Collective over the team: each member learns the segments of the endpoints that the others name.
pub fn publish(cx: &Context, team: &Team, endpoints: &[u8]) -> Result<()> {
    let memory = &cx.engine.memory;
    for round in 0..team.all_gather(cx, endpoints.len())?.into_iter().max().unwrap_or(0) {
        let endpoint = endpoints.get(round).copied();
        let segment = RemoteSegment::of(endpoint.and_then(|endpoint| memory.bound_segment(endpoint)));
        for (rank, record) in team.members().zip(team.all_gather(cx, segment.to_record(endpoint.unwrap_or(0)))?) {
            memory.learn_published_segment(rank, record);
        }
    }
    team.run(cx, Collective::barrier())
}
