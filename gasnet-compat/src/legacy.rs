//! The GASNet-1 calls that are more than another spelling of a GASNet-EX call.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use gasnet_core::Rank;
use gasnet_core::event::Event;
use gasnet_core::object::{Endpoint, HandlerEntry, Segment, Target, Team};
use gasnet_core::trace::Topic;

use crate::codes::{OK, code, require};
use crate::convert::{Out, array_mut};
use crate::segments;
use crate::state::{Job, caller, job};
use crate::transfers::{gasnetrs_get_nb, gasnetrs_refuse_width, remote, watch};

/// Every category, as a request or a reply.
const ANY_MESSAGE: u32 = 31;

/// `gasnet_handlerentry_t`.
#[repr(C)]
struct LegacyEntry {
    index: u8,
    function: Option<unsafe extern "C" fn()>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_attach(table: *mut LegacyEntry, count: c_int, size: usize, _heap_gap: usize) -> c_int {
    // SAFETY: the client's table.
    let table = unsafe { array_mut("gasnet_attach", table, count.max(0) as usize) };
    let widen = |entry: &LegacyEntry| HandlerEntry {
        index: entry.index,
        function: entry.function,
        flags: ANY_MESSAGE,
        argument_count: HandlerEntry::UNKNOWN_COUNT,
        client_data: std::ptr::null(),
        name: std::ptr::null(),
    };
    let mut entries: Vec<_> = table.iter().map(widen).collect();
    // SAFETY: the client's handlers fit its messages.
    let outcome = unsafe { job().primary.register(&mut entries) }.map(|()| {
        // A table that needs no change may be read-only.
        let unplaced = table.iter_mut().zip(&entries).filter(|(given, _)| given.index == 0);
        unplaced.for_each(|(given, placed)| given.index = placed.index);
        segments::attach(size);
    });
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
    let places = unsafe { array_mut(call, table, job().topology.size.min(count as Rank) as usize) };
    for (rank, place) in places.iter_mut().enumerate() {
        place.write(entry(rank));
    }
    OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_getSegmentInfo(table: *mut MaybeUninit<[usize; 2]>, count: c_int) -> c_int {
    let start_and_size = |rank| {
        let segment = job().segment_of(Target::primary(rank as Rank));
        [segment.start, segment.len]
    };
    // SAFETY: the client's table.
    unsafe { tabulate("gasnet_getSegmentInfo", table, count, start_and_size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_getNodeInfo(table: *mut MaybeUninit<[Rank; 2]>, count: c_int) -> c_int {
    let topology = &job().topology;
    let host_and_supernode = |rank: usize| [topology.hosts.group_of[rank], topology.neighbourhoods.group_of[rank]];
    // SAFETY: the client's table.
    unsafe { tabulate("gasnet_getNodeInfo", table, count, host_and_supernode) }
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_QueryGexObjects(
    client: Out<&Job>,
    endpoint: Out<&Endpoint>,
    world: Out<&Team>,
    segment: Out<Option<&Segment>>,
) {
    client.set(job());
    endpoint.set(job().primary);
    world.set(job().world);
    segment.set(job().primary.segment());
}

/// What a `gasnet_valget_handle_t` points to.
struct ValueGet {
    value: usize,
    event: Event,
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_get_nb_val(node: Rank, from: usize, len: usize) -> *mut ValueGet {
    let get = Box::into_raw(Box::new(ValueGet { value: 0, event: Event::DONE }));
    // SAFETY: the value has room for `len` bytes, and its box lasts until the wait.
    unsafe {
        if len > size_of::<usize>() {
            gasnetrs_refuse_width(c"gasnet_get_nb_val".as_ptr(), len);
        }
        (*get).event = gasnetrs_get_nb(Some(job().world), node, (&raw mut (*get).value).cast(), from, len, 0);
    }
    get
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_wait_syncnb_valget(get: *mut ValueGet) -> usize {
    // SAFETY: the handle came from `gasnet_get_nb_val`, and is used once.
    unsafe {
        caller().wait((*get).event);
        Box::from_raw(get).value
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_memset_nb(node: Rank, to: usize, byte: c_int, len: usize) -> Event {
    let to = remote("gasnet_memset", Some(job().world), node, to, 0);
    let _watch = watch("gasnet_memset_nb", Topic::Put, to, len);
    caller().explicit(|operation| caller().fill(operation, to, byte as u8, len))
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_memset_nbi(node: Rank, to: usize, byte: c_int, len: usize) {
    let to = remote("gasnet_memset", Some(job().world), node, to, 0);
    let _watch = watch("gasnet_memset_nbi", Topic::Put, to, len);
    caller().fill(caller().implicit(), to, byte as u8, len).expect("only an immediate call is refused");
}
