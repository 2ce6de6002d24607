//! The collective calls that make segments known to other ranks.

use gasnet_base::settings::general::HUGE_PAGES;
use gasnet_base::{Error, PAGE, Result};

use super::arithmetic::{DataType, Operator};
use super::coll::{Collective, Reduction};
use super::team::Team;
use crate::memory::{RemoteSegment, Segment, SegmentMode};
use crate::progress::Context;

/// Collective over the job, whose team is `world`, and called once. Gives the first endpoint a segment that neighbors
/// map. `before_pinning` gets its address. `on_known` gets the segment once this rank knows all the others, and before
/// any rank returns. There is no segment for size 0, or in everything mode, which calls neither.
pub fn attach(
    cx: &Context,
    world: &Team,
    size: usize,
    before_pinning: impl FnOnce(usize),
    on_known: impl FnOnce(Option<&'static Segment>),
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
    let (leaders, barrier) = (world.open_leaders(cx), || world.run(cx, Collective::barrier()));
    memory.describe_primary_segment(RemoteSegment { len: size, ..Default::default() });
    barrier()?;
    let sizes = neighbors.mine.iter().map(|&rank| memory.described_segment(rank).len);
    let starts = engine.transport.smp.map_segments(&Vec::from_iter(sizes))?;
    let start = starts[neighbors.index as usize];
    before_pinning(start);
    let segment = (size > 0).then(|| memory.bind_attached(start, size)).transpose()?;
    memory.describe_primary_segment(RemoteSegment::of(segment));
    barrier()?;
    if let Some(leaders) = leaders {
        // Each neighborhood's table has zeros for the ranks of the others.
        let (table, union) = (memory.primary_records(), Reduction::built_in(DataType::U64, Operator::Or));
        let (union, start) = (union.expect("integers have it"), table.as_ptr().cast::<u8>());
        // SAFETY: the words are atomics, which no neighbor touches between these two barriers.
        leaders.run(cx, unsafe { Collective::reducing(union, None, start.cast_mut(), start, size_of_val(table)) })?;
        leaders.destroy(cx)?;
    }
    if neighbors.count > 1 {
        barrier()?;
    }
    memory.learn_primary_segments(&starts);
    on_known(segment);
    // A peer's request may come as soon as it returns, and the handler may reply into any segment.
    barrier()?;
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
