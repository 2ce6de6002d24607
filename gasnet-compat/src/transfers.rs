//! The puts and gets that the header could not do by itself.

use std::ffi::{CStr, c_char, c_int};

use gasnet_core::conduit::Class;
use gasnet_core::event::{Category, Event};
use gasnet_core::progress::Awaited;
use gasnet_core::rma::{Release, Remote};
use gasnet_core::trace::{Topic, Watch};
use gasnet_core::{Rank, Span, fatal};

use crate::codes::refusal_code;
use crate::convert::{Flags, SourceFree, Tm, manner, team};
use crate::state::caller;

const PUT: &str = "gex_RMA_Put";
const GET: &str = "gex_RMA_Get";

#[inline]
pub fn remote(call: &str, tm: Tm, rank: Rank, address: usize, flags: Flags) -> Remote {
    Remote { target: team(call, tm).target(call, rank), address, manner: manner(Class::Request, flags) }
}

#[inline(always)]
pub fn watch(call: &'static str, topic: Topic, remote: Remote, len: usize) -> Watch {
    Watch::call(call, topic, Some(remote.target.peer), len)
}

fn release(source_free: SourceFree) -> Release {
    match source_free {
        SourceFree::NOW => Release::OnReturn,
        SourceFree::DEFER => Release::WithCompletion,
        _ => Release::WithSource,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_put(tm: Tm, rank: Rank, to: usize, from: *const u8, len: usize, flags: Flags) -> c_int {
    // SAFETY: the client lends its buffer.
    let (caller, to, source) = (caller(), remote(PUT, tm, rank, to, flags), unsafe { Span::new(from, len) });
    let _watch = watch("gex_RMA_PutBlocking", Topic::Put, to, len);
    let put = |operation| caller.put(operation, to, source, Release::WithCompletion);
    refusal_code(caller.blocking(Awaited::Transfer(to.target.peer), put))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_put_nbi(
    tm: Tm,
    rank: Rank,
    to: usize,
    from: *const u8,
    len: usize,
    source_free: SourceFree,
    flags: Flags,
) -> c_int {
    // SAFETY: the client lends its buffer.
    let (caller, to, source) = (caller(), remote(PUT, tm, rank, to, flags), unsafe { Span::new(from, len) });
    let _watch = watch("gex_RMA_PutNBI", Topic::Put, to, len);
    refusal_code(caller.put(caller.implicit(), to, source, release(source_free)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_put_nb(
    tm: Tm,
    rank: Rank,
    to: usize,
    from: *const u8,
    len: usize,
    source_free: SourceFree,
    flags: Flags,
) -> Event {
    // SAFETY: the client lends its buffer.
    let (caller, to, source) = (caller(), remote(PUT, tm, rank, to, flags), unsafe { Span::new(from, len) });
    let _watch = watch("gex_RMA_PutNB", Topic::Put, to, len);
    let root = caller.explicit_transfer(|operation| caller.put(operation, to, source, release(source_free)));
    source_free.report(root.leaf(Category::SOURCE));
    root
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_get(tm: Tm, rank: Rank, to: *mut u8, from: usize, len: usize, flags: Flags) -> c_int {
    // SAFETY: the client lends its buffer.
    let (caller, from, destination) = (caller(), remote(GET, tm, rank, from, flags), unsafe { Span::new(to, len) });
    let _watch = watch("gex_RMA_GetBlocking", Topic::Get, from, len);
    let get = |operation| caller.get(operation, from, destination);
    refusal_code(caller.blocking(Awaited::Transfer(from.target.peer), get))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_get_nbi(tm: Tm, rank: Rank, to: *mut u8, from: usize, len: usize, flags: Flags) -> c_int {
    // SAFETY: the client lends its buffer.
    let (caller, from, destination) = (caller(), remote(GET, tm, rank, from, flags), unsafe { Span::new(to, len) });
    let _watch = watch("gex_RMA_GetNBI", Topic::Get, from, len);
    refusal_code(caller.get(caller.implicit(), from, destination))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gasnetrs_get_nb(
    tm: Tm,
    rank: Rank,
    to: *mut u8,
    from: usize,
    len: usize,
    flags: Flags,
) -> Event {
    // SAFETY: the client lends its buffer.
    let (caller, from, destination) = (caller(), remote(GET, tm, rank, from, flags), unsafe { Span::new(to, len) });
    let _watch = watch("gex_RMA_GetNB", Topic::Get, from, len);
    caller.explicit_transfer(|operation| caller.get(operation, from, destination))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gasnetrs_refuse_width(call: *const c_char, len: usize) -> ! {
    // SAFETY: the header passes a function's name.
    let call = unsafe { CStr::from_ptr(call) }.to_string_lossy();
    fatal!("{call}: a value has at most {} bytes, not {len}; use a plain put or get", size_of::<usize>())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_copy_large(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the header has checked the remote range, and the client lends the other.
    unsafe { Span::new(to, len).copy_from(Span::new(from, len)) }
}
