//! Segments and memory kinds.

use std::ffi::c_int;

use std::sync::atomic::AtomicPtr;

use gasnet_base::trace::TraceCategory;
use gasnet_base::{Rank, fatal};
use gasnet_core::memory::{Segment, SegmentMode};
use gasnet_core::protocol;

use crate::checks;
use crate::codes::{ERR_BAD_ARG, OK, code, or_fail, require};
use crate::convert::{Flags, Out, Tm, client_data, queries, team, valid};
use crate::events::CEvent;
use crate::init::{CClient, client};
use crate::state::{job, with_context, world};
use crate::teams::CTeam;

/// `GEX_MK_HOST`.
const HOST_KIND: usize = 1;

#[unsafe(export_name = "gasnet_client_attach_hook")]
static mut ATTACH_HOOK: Option<extern "C" fn(usize, usize)> = None;

/// What a `gex_Segment_t` points to. It is never freed.
pub struct CSegment {
    pub segment: &'static Segment,
    client_data: AtomicPtr<()>,
}

impl CSegment {
    fn new(segment: &'static Segment) -> &'static Self {
        Box::leak(Box::new(Self { segment, client_data: AtomicPtr::default() }))
    }
}

pub fn attach(world: &CTeam, size: usize) -> Option<&'static CSegment> {
    const CALL: &str = "gex_Segment_Attach";
    // In everything mode the size means nothing, and clients pass all ones.
    let traced_size = if job().engine.memory.mode == SegmentMode::Everything { 0 } else { size };
    let _span = checks::span(CALL, TraceCategory::Object, None, traced_size);
    // SAFETY: the client assigns the hook before attach. The read is volatile because Rust sees no write.
    let hook = unsafe { (&raw const ATTACH_HOOK).read_volatile() };
    let before_pinning = |start| hook.map_or((), |hook| hook(start, size));
    // A peer that has returned may prompt a handler to ask for the segment, or another thread to put. The headers read
    // the windows without a fence, so only the last barrier orders these stores before that.
    let on_known = |segment: Option<_>| {
        segment.inspect(|&segment| world.endpoint.note_bound(CSegment::new(segment)));
        world.open_windows(job());
    };
    or_fail(CALL, with_context(|cx| protocol::attach(cx, &world.team, size, before_pinning, on_known)));
    world.endpoint.segment()
}

#[unsafe(no_mangle)]
extern "C" fn gex_Segment_Attach(segment: Out<Option<&CSegment>>, tm: Tm, size: usize) -> c_int {
    if !std::ptr::eq(team("gex_Segment_Attach", tm), world()) {
        fatal!("gex_Segment_Attach: it takes only the team of gex_Client_Init; use gex_Segment_Create for others");
    }
    segment.set(attach(world(), size));
    OK
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_getMaxLocalSegmentSize() -> usize {
    job().engine.memory.limit.local
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_getMaxGlobalSegmentSize() -> usize {
    job().engine.memory.limit.global
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Segment_Create(
    created: Out<&CSegment>,
    client: Option<&CClient>,
    address: usize,
    size: usize,
    kind: usize,
    flags: Flags,
) -> c_int {
    let create = || {
        require(created.is_wanted() && client.is_some() && flags == 0, "it needs a client, a result and flags of 0")?;
        require(kind == HOST_KIND, "the only memory kind is GEX_MK_HOST")?;
        // SAFETY: the client keeps its memory until it destroys the segment.
        unsafe { job().engine.memory.create_segment(address, size) }.map(|segment| created.set(CSegment::new(segment)))
    };
    code("gex_Segment_Create", create())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Segment_Destroy(segment: Option<&'static CSegment>, _flags: Flags) {
    const CALL: &str = "gex_Segment_Destroy";
    // SAFETY: the client has finished with it.
    or_fail(CALL, unsafe { job().engine.memory.destroy_segment(valid(CALL, "GEX_SEGMENT_INVALID", segment).segment) });
}

/// Leaves the results alone if no segment is known.
fn query_bound(call: &str, tm: Tm, rank: Rank, owner_address: Out<usize>, local_address: Out<usize>) -> usize {
    let target = team(call, tm).target(call, rank);
    let segment = job().engine.memory.segment_of(target);
    if segment.len > 0 {
        owner_address.set(segment.start);
        local_address.set(segment.mapped.filter(|_| !crate::system::is_hidden(target.peer)).unwrap_or(0));
    }
    segment.len
}

#[unsafe(no_mangle)]
extern "C" fn gex_EP_QueryBoundSegmentNB(
    tm: Tm,
    rank: Rank,
    owner_address: Out<usize>,
    local_address: Out<usize>,
    size: Out<usize>,
    _flags: Flags,
) -> CEvent {
    size.set(query_bound("gex_EP_QueryBoundSegmentNB", tm, rank, owner_address, local_address));
    CEvent::DONE
}

#[unsafe(no_mangle)]
extern "C" fn gex_Segment_QueryBound(
    tm: Tm,
    rank: Rank,
    owner_address: Out<usize>,
    local_address: Out<usize>,
    size: Out<usize>,
) -> c_int {
    match query_bound("gex_Segment_QueryBound", tm, rank, owner_address, local_address) {
        0 => return ERR_BAD_ARG,
        len => size.set(len),
    }
    OK
}

client_data!(gex_Segment_SetCData, gex_Segment_QueryCData, CSegment, "GEX_SEGMENT_INVALID");

queries! {
    CSegment, "GEX_SEGMENT_INVALID":
    gex_Segment_QueryClient(_) -> &'static CClient = client();
    gex_Segment_QueryFlags(_) -> Flags = 0;
    gex_Segment_QueryAddr(segment) -> usize = segment.segment.start;
    gex_Segment_QuerySize(segment) -> usize = segment.segment.len;
}

#[unsafe(no_mangle)]
extern "C" fn gex_MK_Create(_kind: usize, _client: usize, _description: usize, _flags: Flags) -> c_int {
    code(
        "gex_MK_Create",
        require(false, "this library supports no device memory; use GEX_MK_HOST, which needs no call"),
    )
}

#[unsafe(no_mangle)]
extern "C" fn gex_MK_Destroy(kind: usize, _flags: Flags) {
    fatal!("gex_MK_Destroy: {kind:#x} did not come from gex_MK_Create; GEX_MK_HOST lasts as long as the job");
}
