//! Endpoints.

use std::ffi::c_int;
use std::sync::atomic::AtomicPtr;
use std::sync::{Mutex, OnceLock};

use gasnet_base::{AtomicRef, Error, Result};
use gasnet_core::protocol;
use gasnet_core::topology::MAX_ENDPOINTS;

use crate::codes::{OK, code, or_fail, require};
use crate::convert::{Flags, Out, Tm, array, client_data, queries, valid, whole_team};
use crate::handlers::{self, HandlerEntry};
use crate::init::{CClient, client};
use crate::segments::CSegment;
use crate::state::{job, with_context};
use crate::teams::CTeam;

const ALL_CAPABILITIES: u32 = 31;

static ENDPOINTS: [OnceLock<&'static CEndpoint>; MAX_ENDPOINTS] = [const { OnceLock::new() }; MAX_ENDPOINTS];

/// What a `gex_EP_t` points to.
pub struct CEndpoint {
    pub index: u8,
    flags: Flags,
    client_data: AtomicPtr<()>,
    /// The last one that was bound.
    segment: AtomicRef<CSegment>,
    handlers: Mutex<Vec<u8>>,
    /// The TM pair with each remote index, made on first use so that equal pairs are one object.
    pub pairs: [OnceLock<Box<CTeam>>; MAX_ENDPOINTS],
}

impl CEndpoint {
    /// For an endpoint that core has just made.
    pub fn add(index: u8, flags: Flags) -> &'static Self {
        let (client_data, segment, handlers) = Default::default();
        let pairs = [const { OnceLock::new() }; MAX_ENDPOINTS];
        ENDPOINTS[usize::from(index)]
            .get_or_init(|| Box::leak(Box::new(Self { index, flags, client_data, segment, handlers, pairs })))
    }

    /// Waits only if another thread is between core's making of the endpoint and `add`.
    pub fn at(index: u8) -> &'static Self {
        ENDPOINTS[usize::from(index)].wait()
    }

    pub fn primary() -> &'static Self {
        Self::at(0)
    }

    pub fn segment(&self) -> Option<&'static CSegment> {
        job().engine.memory.bound_segment(self.index).and(self.segment.get())
    }

    pub fn note_bound(&self, segment: &'static CSegment) {
        self.segment.set(Some(segment));
    }

    /// Calls `place` with the position and the new index of each entry that asked for any. The other entries may be
    /// read-only.
    ///
    /// # Safety
    /// As for [`handlers::register`].
    pub unsafe fn register(&self, table: Vec<HandlerEntry>, place: impl Fn(usize, u8)) -> Result<()> {
        // SAFETY: the caller's promise.
        let indices = unsafe { handlers::register(self.index, &mut self.handlers.lock().unwrap(), &table) }?;
        (0..table.len())
            .filter(|&position| table[position].index == 0)
            .for_each(|position| place(position, indices[position]));
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn gex_EP_Create(
    created: Out<&CEndpoint>,
    client: Option<&CClient>,
    capabilities: u32,
    flags: Flags,
) -> c_int {
    let create = || {
        require(created.is_wanted() && client.is_some(), "it needs a client, and a place for the endpoint")?;
        require((1..=ALL_CAPABILITIES).contains(&capabilities), "it needs one or more GEX_EP_CAPABILITY_ bits")?;
        let full = || Error::unavailable(format!("this rank has all {MAX_ENDPOINTS} endpoints (GASNET_MAXEPS)"));
        job().engine.memory.create_endpoint().ok_or_else(full).map(|index| created.set(CEndpoint::add(index, flags)))
    };
    code("gex_EP_Create", create())
}

#[unsafe(no_mangle)]
extern "C" fn gex_EP_BindSegment(
    endpoint: Option<&CEndpoint>,
    segment: Option<&'static CSegment>,
    flags: Flags,
) -> c_int {
    let outcome = match (endpoint, segment, flags) {
        (Some(endpoint), Some(segment), 0) => {
            job().engine.memory.bind_segment(endpoint.index, segment.segment).map(|()| endpoint.note_bound(segment))
        }
        _ => require(false, "it needs a valid endpoint, a valid segment, and flags of 0"),
    };
    code("gex_EP_BindSegment", outcome)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_EP_PublishBoundSegment(
    tm: Tm,
    endpoints: *const Option<&CEndpoint>,
    count: usize,
    _flags: Flags,
) -> c_int {
    const CALL: &str = "gex_EP_PublishBoundSegment";
    let index = |endpoint: &Option<&CEndpoint>| valid(CALL, "GEX_EP_INVALID", *endpoint).index;
    // SAFETY: the client's array.
    let indices: Vec<_> = unsafe { array(CALL, endpoints, count) }.iter().map(index).collect();
    or_fail(CALL, with_context(|cx| protocol::publish(cx, &whole_team(CALL, tm).team, &indices)));
    OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_EP_RegisterHandlers(
    endpoint: Option<&CEndpoint>,
    table: *mut HandlerEntry,
    count: usize,
) -> c_int {
    const CALL: &str = "gex_EP_RegisterHandlers";
    let endpoint = valid(CALL, "GEX_EP_INVALID", endpoint);
    // SAFETY: the client's table, whose handlers fit its messages, and which is writable where it asks for an index.
    code(CALL, unsafe {
        endpoint.register(array(CALL, table, count).to_vec(), |at, index| (*table.add(at)).index = index)
    })
}

client_data!(gex_EP_SetCData, gex_EP_QueryCData, CEndpoint, "GEX_EP_INVALID");

queries! {
    CEndpoint, "GEX_EP_INVALID":
    gex_EP_QueryClient(_) -> &'static CClient = client();
    gex_EP_QueryFlags(endpoint) -> Flags = endpoint.flags;
    gex_EP_QuerySegment(endpoint) -> Option<&'static CSegment> = endpoint.segment();
    gex_EP_QueryIndex(endpoint) -> u16 = endpoint.index.into();
}
