//! Segments and memory kinds.

use std::ffi::c_int;

use gasnet_core::event::Event;
use gasnet_core::object::Segment;
use gasnet_core::trace::{Topic, Watch};
use gasnet_core::{Rank, fatal};

use crate::codes::{ERR_BAD_ARG, OK, code, require};
use crate::convert::{Flags, Out, Tm, client_data, queries, team, valid};
use crate::state::{Job, caller, job};

/// `GEX_MK_HOST`.
const HOST_KIND: usize = 1;

#[unsafe(export_name = "gasnet_client_attach_hook")]
static mut ATTACH_HOOK: Option<extern "C" fn(usize, usize)> = None;

pub fn attach(size: usize) -> Option<&'static Segment> {
    let _watch = Watch::call("gex_Segment_Attach", Topic::Object, None, size);
    // SAFETY: the client assigns the hook before attach. The read is volatile because Rust sees no write.
    let hook = unsafe { (&raw const ATTACH_HOOK).read_volatile() };
    caller().attach(size, |start| hook.map_or((), |hook| hook(start, size)))
}

#[unsafe(no_mangle)]
extern "C" fn gex_Segment_Attach(segment: Out<Option<&Segment>>, tm: Tm, size: usize) -> c_int {
    if !std::ptr::eq(team("gex_Segment_Attach", tm), job().world) {
        fatal!("gex_Segment_Attach: it takes only the team of gex_Client_Init; use gex_Segment_Create for others");
    }
    segment.set(attach(size));
    OK
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_getMaxLocalSegmentSize() -> usize {
    job().segment_limit.local
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_getMaxGlobalSegmentSize() -> usize {
    job().segment_limit.global
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Segment_Create(
    created: Out<&Segment>,
    client: Option<&Job>,
    address: usize,
    size: usize,
    kind: usize,
    flags: Flags,
) -> c_int {
    let create = || {
        require(created.is_wanted() && client.is_some() && flags == 0, "it needs a client, a result and flags of 0")?;
        require(kind == HOST_KIND, "the only memory kind is GEX_MK_HOST")?;
        // SAFETY: the client keeps its memory until it destroys the segment.
        unsafe { job().create_segment(address, size, flags) }.map(|segment| created.set(segment))
    };
    code("gex_Segment_Create", create())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Segment_Destroy(segment: Option<&'static Segment>, _flags: Flags) {
    // SAFETY: the client has finished with it.
    unsafe { job().destroy_segment(valid("gex_Segment_Destroy", "GEX_SEGMENT_INVALID", segment)) };
}

/// Leaves the results alone if no segment is known.
fn query_bound(call: &str, tm: Tm, rank: Rank, owner_address: Out<usize>, local_address: Out<usize>) -> usize {
    let segment = job().segment_of(team(call, tm).target(call, rank));
    if segment.len > 0 {
        owner_address.set(segment.start);
        local_address.set(segment.mapped.unwrap_or(0));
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
) -> Event {
    size.set(query_bound("gex_EP_QueryBoundSegmentNB", tm, rank, owner_address, local_address));
    Event::DONE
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

client_data!(gex_Segment_SetCData, gex_Segment_QueryCData, Segment, "GEX_SEGMENT_INVALID");

queries! {
    Segment, "GEX_SEGMENT_INVALID":
    gex_Segment_QueryClient(_) -> &'static Job = job();
    gex_Segment_QueryFlags(segment) -> Flags = segment.flags;
    gex_Segment_QueryAddr(segment) -> usize = segment.start;
    gex_Segment_QuerySize(segment) -> usize = segment.len;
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
