//! The GASNet-1 calls that are more than another spelling of a GASNet-EX call.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use gasnet_base::Rank;
use gasnet_base::trace::TraceCategory;
use gasnet_core::protocol::rma;
use gasnet_core::topology::Target;

use crate::codes::{OK, checked, code, require};
use crate::convert::{Out, array, array_mut};
use crate::endpoints::CEndpoint;
use crate::events::CEvent;
use crate::handlers::HandlerEntry;
use crate::init::{self, CClient};
use crate::segments::{self, CSegment};
use crate::state::{self, job, with_context, with_thread};
use crate::teams::CTeam;
use crate::transfers::{gasnetrs_get_nb, gasnetrs_refuse_width, remote, span};

/// Every category, as a request or a reply.
const ANY_MESSAGE: u32 = 31;
const MEMSET: &str = "gasnet_memset";

/// `gasnet_handlerentry_t`.
#[repr(C)]
struct Gasnet1Entry {
    index: u8,
    function: Option<unsafe extern "C" fn()>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_attach(table: *mut Gasnet1Entry, count: c_int, size: usize, _heap_gap: usize) -> c_int {
    let widen = |entry: &Gasnet1Entry| HandlerEntry {
        index: entry.index,
        function: entry.function,
        flags: ANY_MESSAGE,
        argument_count: HandlerEntry::UNKNOWN_COUNT,
        client_data: std::ptr::null(),
        name: std::ptr::null(),
    };
    let world = state::world();
    // SAFETY: the client's table, whose handlers fit its messages, and which is writable where it asks for an index.
    let outcome = unsafe {
        let entries = array("gasnet_attach", table, count.max(0) as usize).iter().map(widen).collect();
        world.endpoint.register(entries, |at, index| (*table.add(at)).index = index)
    };
    let outcome = outcome.map(|()| _ = segments::attach(world, size));
    code("gasnet_attach", outcome)
}

/// Fills in a table with one entry a rank, for as many ranks as it has room for.
///
/// # Safety
/// The table is null, or has room for `count` entries.
unsafe fn tabulate<T>(call: &str, table: *mut MaybeUninit<T>, count: c_int, entry: impl Fn(usize) -> T) -> c_int {
    if table.is_null() || count <= 0 {
        return code(call, require(false, "it needs a table with room for at least one entry"));
    }
    // SAFETY: the caller's promise.
    let places = unsafe { array_mut(call, table, job().engine.topology.size.min(count as Rank) as usize) };
    for (rank, place) in places.iter_mut().enumerate() {
        place.write(entry(rank));
    }
    OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_getSegmentInfo(table: *mut MaybeUninit<[usize; 2]>, count: c_int) -> c_int {
    let start_and_size = |rank| {
        let segment = job().engine.memory.segment_of(Target::primary(rank as Rank));
        [segment.start, segment.len]
    };
    // SAFETY: the client's table.
    unsafe { tabulate("gasnet_getSegmentInfo", table, count, start_and_size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_getNodeInfo(table: *mut MaybeUninit<[Rank; 2]>, count: c_int) -> c_int {
    let topology = &job().engine.topology;
    let neighborhoods = crate::system::visible_neighborhoods();
    let host_and_supernode = |rank: usize| [&topology.hosts, neighborhoods].map(|groups| groups.group_of(rank as Rank));
    // SAFETY: the client's table.
    unsafe { tabulate("gasnet_getNodeInfo", table, count, host_and_supernode) }
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_QueryGexObjects(
    client: Out<&CClient>,
    endpoint: Out<&CEndpoint>,
    world: Out<&CTeam>,
    segment: Out<Option<&CSegment>>,
) {
    let team = state::world();
    client.set(init::client());
    endpoint.set(team.endpoint);
    world.set(team);
    segment.set(team.endpoint.segment());
}

/// What a `gasnet_valget_handle_t` points to.
struct ValueGet {
    value: usize,
    event: CEvent,
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_get_nb_val(node: Rank, from: usize, len: usize) -> *mut ValueGet {
    let get = Box::into_raw(Box::new(ValueGet { value: 0, event: CEvent::DONE }));
    // SAFETY: the value has room for `len` bytes, and its box lasts until the wait.
    unsafe {
        if len > size_of::<usize>() {
            gasnetrs_refuse_width(c"gasnet_get_nb_val".as_ptr(), len);
        }
        (*get).event = gasnetrs_get_nb(Some(state::world()), node, (&raw mut (*get).value).cast(), from, len, 0);
    }
    get
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_wait_syncnb_valget(get: *mut ValueGet) -> usize {
    // SAFETY: the handle came from `gasnet_get_nb_val`, and is used once.
    unsafe {
        with_context(|cx| (*get).event.wait(cx));
        Box::from_raw(get).value
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_memset_nb(node: Rank, to: usize, byte: c_int, len: usize) -> CEvent {
    let to = remote(MEMSET, Some(state::world()), node, to, 0);
    let _span = span("gasnet_memset_nb", TraceCategory::Put, to, len);
    with_context(|cx| {
        // SAFETY: the client names the range.
        CEvent::explicit(MEMSET, cx, |completion| unsafe { rma::fill(cx, completion, to, byte as u8, len) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_memset_nbi(node: Rank, to: usize, byte: c_int, len: usize) {
    let to = remote(MEMSET, Some(state::world()), node, to, 0);
    let _span = span("gasnet_memset_nbi", TraceCategory::Put, to, len);
    let fill = |thread: &state::Thread| {
        // SAFETY: the client names the range.
        thread.implicitly(|completion| unsafe { rma::fill(&thread.cx, completion, to, byte as u8, len) })
    };
    checked(MEMSET, with_thread(fill));
}
