//! Endpoints.

use std::ffi::c_int;

use gasnet_core::object::{Endpoint, HandlerEntry, Segment};

use crate::codes::{OK, code, require};
use crate::convert::{Flags, Out, Tm, array, array_mut, client_data, queries, valid, whole_team};
use crate::state::{Job, caller, job};

const ALL_CAPABILITIES: u32 = 31;

#[unsafe(no_mangle)]
extern "C" fn gex_EP_Create(created: Out<&Endpoint>, client: Option<&Job>, capabilities: u32, flags: Flags) -> c_int {
    let create = || {
        require(created.is_wanted() && client.is_some(), "it needs a client, and a place for the endpoint")?;
        require((1..=ALL_CAPABILITIES).contains(&capabilities), "it needs one or more GEX_EP_CAPABILITY_ bits")?;
        job().create_endpoint(flags).map(|endpoint| created.set(endpoint))
    };
    code("gex_EP_Create", create())
}

#[unsafe(no_mangle)]
extern "C" fn gex_EP_BindSegment(
    endpoint: Option<&Endpoint>,
    segment: Option<&'static Segment>,
    flags: Flags,
) -> c_int {
    let outcome = match (endpoint, segment, flags) {
        (Some(endpoint), Some(segment), 0) => job().bind_segment(endpoint, segment),
        _ => require(false, "it needs a valid endpoint, a valid segment, and flags of 0"),
    };
    code("gex_EP_BindSegment", outcome)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_EP_PublishBoundSegment(
    tm: Tm,
    endpoints: *const Option<&'static Endpoint>,
    count: usize,
    _flags: Flags,
) -> c_int {
    const CALL: &str = "gex_EP_PublishBoundSegment";
    // SAFETY: the client's array.
    let endpoints =
        unsafe { array(CALL, endpoints, count) }.iter().map(|endpoint| valid(CALL, "GEX_EP_INVALID", *endpoint));
    caller().publish(whole_team(CALL, tm), &Vec::from_iter(endpoints));
    OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_EP_RegisterHandlers(
    endpoint: Option<&Endpoint>,
    table: *mut HandlerEntry,
    count: usize,
) -> c_int {
    const CALL: &str = "gex_EP_RegisterHandlers";
    // SAFETY: the client's table, whose handlers fit its messages.
    code(CALL, unsafe { valid(CALL, "GEX_EP_INVALID", endpoint).register(array_mut(CALL, table, count)) })
}

client_data!(gex_EP_SetCData, gex_EP_QueryCData, Endpoint, "GEX_EP_INVALID");

queries! {
    Endpoint, "GEX_EP_INVALID":
    gex_EP_QueryClient(_) -> &'static Job = job();
    gex_EP_QueryFlags(endpoint) -> Flags = endpoint.flags;
    gex_EP_QuerySegment(endpoint) -> Option<&'static Segment> = endpoint.segment();
    gex_EP_QueryIndex(endpoint) -> u16 = endpoint.index.into();
}
