//! The puts and gets that the header could not do by itself.

use std::ffi::{CStr, c_char, c_int};

use gasnet_base::trace::{TraceCategory, TraceSpan};
use gasnet_base::{Rank, fatal};
use gasnet_core::completion::{Category, Completion};
use gasnet_core::conduit::{Class, PollMask};
use gasnet_core::memory::Span;
use gasnet_core::progress::WaitReason;
use gasnet_core::protocol::rma::{self, LocalCompletion, Remote};

use crate::checks;
use crate::codes::refusal_code;
use crate::convert::{Flags, LcOpt, Tm, send_flags, team};
use crate::events::CEvent;
use crate::state::{with_context, with_thread};

const PUT: &str = "gex_RMA_Put";
const GET: &str = "gex_RMA_Get";

#[inline]
pub fn remote(call: &str, tm: Tm, rank: Rank, address: usize, flags: Flags) -> Remote {
    Remote { target: team(call, tm).target(call, rank), address, flags: send_flags(Class::Request, flags) }
}

#[inline(always)]
pub fn span(call: &'static str, category: TraceCategory, remote: Remote, len: usize) -> TraceSpan {
    checks::span(call, category, Some(remote.target.peer), len)
}

fn local_completion(lc_opt: LcOpt) -> LocalCompletion {
    match lc_opt {
        LcOpt::NOW => LocalCompletion::OnReturn,
        LcOpt::DEFER => LocalCompletion::WithCompletion,
        _ => LocalCompletion::WithSource,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_put(tm: Tm, rank: Rank, to: usize, from: *const u8, len: usize, flags: Flags) -> c_int {
    // SAFETY: the client lends its buffer.
    let (to, source) = (remote(PUT, tm, rank, to, flags), unsafe { Span::new(from, len) });
    let _span = span("gex_RMA_PutBlocking", TraceCategory::Put, to, len);
    with_context(|cx| {
        // SAFETY: the client lends its buffer, and names the remote range.
        let put = |own: &Completion| unsafe { rma::put(cx, own, to, source, LocalCompletion::WithCompletion) };
        refusal_code(PUT, cx.blocking(PollMask::All, WaitReason::transfer(to.target.peer), put))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_put_nbi(
    tm: Tm,
    rank: Rank,
    to: usize,
    from: *const u8,
    len: usize,
    lc_opt: LcOpt,
    flags: Flags,
) -> c_int {
    // SAFETY: the client lends its buffer.
    let (to, source) = (remote(PUT, tm, rank, to, flags), unsafe { Span::new(from, len) });
    let _span = span("gex_RMA_PutNBI", TraceCategory::Put, to, len);
    with_thread(|thread| {
        // SAFETY: the client lends its buffer, and names the remote range.
        let put =
            |implicit: &Completion| unsafe { rma::put(&thread.cx, implicit, to, source, local_completion(lc_opt)) };
        refusal_code(PUT, thread.implicitly(put))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_put_nb(
    tm: Tm,
    rank: Rank,
    to: usize,
    from: *const u8,
    len: usize,
    lc_opt: LcOpt,
    flags: Flags,
) -> CEvent {
    // SAFETY: the client lends its buffer.
    let (to, source) = (remote(PUT, tm, rank, to, flags), unsafe { Span::new(from, len) });
    let _span = span("gex_RMA_PutNB", TraceCategory::Put, to, len);
    let root = with_context(|cx| {
        // SAFETY: the client lends its buffer, and names the remote range.
        CEvent::explicit_transfer(PUT, cx, |own| unsafe { rma::put(cx, own, to, source, local_completion(lc_opt)) })
    });
    lc_opt.report(root.leaf(Category::SOURCE));
    root
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_get(tm: Tm, rank: Rank, to: *mut u8, from: usize, len: usize, flags: Flags) -> c_int {
    // SAFETY: the client lends its buffer.
    let (from, destination) = (remote(GET, tm, rank, from, flags), unsafe { Span::new(to, len) });
    let _span = span("gex_RMA_GetBlocking", TraceCategory::Get, from, len);
    with_context(|cx| {
        // SAFETY: the client lends its buffer, and names the remote range.
        let get = |own: &Completion| unsafe { rma::get(cx, own, from, destination) };
        refusal_code(GET, cx.blocking(PollMask::All, WaitReason::transfer(from.target.peer), get))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_get_nbi(tm: Tm, rank: Rank, to: *mut u8, from: usize, len: usize, flags: Flags) -> c_int {
    // SAFETY: the client lends its buffer.
    let (from, destination) = (remote(GET, tm, rank, from, flags), unsafe { Span::new(to, len) });
    let _span = span("gex_RMA_GetNBI", TraceCategory::Get, from, len);
    with_thread(|thread| {
        // SAFETY: the client lends its buffer, and names the remote range.
        refusal_code(GET, thread.implicitly(|implicit| unsafe { rma::get(&thread.cx, implicit, from, destination) }))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gasnetrs_get_nb(
    tm: Tm,
    rank: Rank,
    to: *mut u8,
    from: usize,
    len: usize,
    flags: Flags,
) -> CEvent {
    // SAFETY: the client lends its buffer.
    let (from, destination) = (remote(GET, tm, rank, from, flags), unsafe { Span::new(to, len) });
    let _span = span("gex_RMA_GetNB", TraceCategory::Get, from, len);
    // SAFETY: the client lends its buffer, and names the remote range.
    with_context(|cx| CEvent::explicit_transfer(GET, cx, |own| unsafe { rma::get(cx, own, from, destination) }))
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
