//! Messages with a negotiated payload. A thread has at most one between prepare and commit.

use std::cell::Cell;
use std::ffi::{c_int, c_uint};

use gasnet_base::trace::{TraceCategory, TraceSpan};
use gasnet_base::{Rank, fatal};
use gasnet_core::completion::Completion;
use gasnet_core::conduit::Class;
use gasnet_core::memory::Span;
use gasnet_core::protocol::am::{AmCategory, PrepareArgs, PreparedLong, PreparedMedium, Token};

use crate::codes::{OK, accepted};
use crate::convert::{Flags, LcOpt, Tm, send_flags, valid};
use crate::events::CEvent;
use crate::messages::{AmTarget, arguments, send_tracked, sent_code};
use crate::state::{Thread, job, with_thread};

/// `struct gasnetrs_descriptor`.
#[derive(Clone, Copy)]
#[repr(C)]
struct SrcDesc {
    address: usize,
    size: usize,
}

thread_local! {
    static SRC_DESC: Cell<SrcDesc> = const { Cell::new(SrcDesc { address: 0, size: 0 }) };
}

pub struct Prepared {
    class: Class,
    peer: Rank,
    lc_opt: LcOpt,
    message: Message,
}

enum Message {
    Medium(PreparedMedium),
    Long(PreparedLong),
}

fn prepare(to: AmTarget<'_>, category: AmCategory, args: PrepareArgs, lc_opt: LcOpt) -> Option<*const SrcDesc> {
    let (buffer, message) = if category == AmCategory::Medium {
        accepted(to.call, PreparedMedium::new(to.cx, args)).map(|medium| (medium.buffer(), Message::Medium(medium)))?
    } else {
        accepted(to.call, PreparedLong::new(args)).map(|long| (long.buffer(), Message::Long(long)))?
    };
    let prepared = Prepared { class: to.class, peer: to.target.peer, lc_opt, message };
    if with_thread(|thread| thread.prepared.replace(Some(prepared))).is_some() {
        fatal!("{}: this thread has a message prepared already; commit or cancel that one first", to.call);
    }
    SRC_DESC.set(SrcDesc { address: buffer.expose_provenance(), size: buffer.len() });
    Some(SRC_DESC.with(|descriptor| descriptor.as_ptr().cast_const()))
}

fn take_prepared(thread: &Thread, call: &str, class: Class, category: AmCategory) -> Prepared {
    let is_medium = category == AmCategory::Medium;
    let fits =
        |prepared: &Prepared| prepared.class == class && matches!(prepared.message, Message::Medium(_)) == is_medium;
    thread.prepared.take().filter(fits).unwrap_or_else(|| {
        fatal!("{call}: this thread has no such message prepared; call gex_AM_Prepare{class:?}{category:?} first")
    })
}

/// Defines a prepare call and its cancel call. A Long's destination is not needed before the commit.
macro_rules! negotiation {
    ($prepare:ident, $cancel:ident, $class:ident $category:ident, $to:ident($($end:ident: $end_type:ty),*) $(, $address:ident)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $prepare(
            $($end: $end_type,)*
            buffer: *const u8,
            least: usize,
            most: usize,
            $($address: usize,)?
            lc_opt: LcOpt,
            flags: Flags,
            count: c_uint,
        ) -> *const SrcDesc {
            // SAFETY: the client lends its buffer.
            let buffer = (!buffer.is_null()).then(|| unsafe { Span::new(buffer, most) });
            AmTarget::$to(stringify!($prepare), $($end,)* |to| {
                let (flags, argument_count) = (send_flags(to.class, flags), count as usize);
                let args = PrepareArgs { target: to.target, flags, buffer, least, most, argument_count };
                prepare(to, AmCategory::$category, args, lc_opt).unwrap_or(std::ptr::null())
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $cancel(_descriptor: usize, _flags: Flags) -> c_int {
            with_thread(|thread| drop(take_prepared(thread, stringify!($cancel), Class::$class, AmCategory::$category)));
            OK
        }
    };
}

negotiation!(gex_AM_PrepareRequestMedium, gex_AM_CancelRequestMedium, Request Medium, request(tm: Tm, rank: Rank));
negotiation!(gex_AM_PrepareRequestLong, gex_AM_CancelRequestLong, Request Long, request(tm: Tm, rank: Rank), _to);
negotiation!(gex_AM_PrepareReplyMedium, gex_AM_CancelReplyMedium, Reply Medium, reply(token: &Token));
negotiation!(gex_AM_PrepareReplyLong, gex_AM_CancelReplyLong, Reply Long, reply(token: &Token), _to);

/// With a destination for a Long. After a refusal the message is still prepared.
///
/// # Safety
/// The client has filled `len` bytes of the buffer, and names the destination.
#[inline(always)]
unsafe fn commit(
    is_reply: c_int,
    handler: u8,
    len: usize,
    to: Option<usize>,
    flags: Flags,
    arguments: &[i32],
) -> c_int {
    let (call, class, category) = match (is_reply != 0, to.is_some()) {
        (false, false) => ("gex_AM_CommitRequestMedium", Class::Request, AmCategory::Medium),
        (false, true) => ("gex_AM_CommitRequestLong", Class::Request, AmCategory::Long),
        (true, false) => ("gex_AM_CommitReplyMedium", Class::Reply, AmCategory::Medium),
        (true, true) => ("gex_AM_CommitReplyLong", Class::Reply, AmCategory::Long),
    };
    let immediate = send_flags(class, flags).immediate;
    with_thread(|thread| {
        let (cx, Prepared { peer, lc_opt, message, .. }) = (&*thread.cx, take_prepared(thread, call, class, category));
        let _span = TraceSpan::new(call, TraceCategory::Message, Some(peer), len);
        match message {
            Message::Medium(medium) => {
                lc_opt.report(CEvent::DONE);
                sent_code(call, class, medium.commit(cx, immediate, handler, arguments, len))
            }
            Message::Long(long) => {
                // SAFETY: the caller's promise.
                let send = |completion: Option<&Completion>| unsafe {
                    long.commit(cx, &job().am, (immediate, handler, arguments), len, to.unwrap_or_default(), completion)
                };
                let refusal = send_tracked(call, cx, class, lc_opt, send);
                if refusal != 0 {
                    thread.prepared.set(Some(Prepared { class, peer, lc_opt, message: Message::Long(long) }));
                }
                refusal
            }
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_commit_medium(
    is_reply: c_int,
    descriptor: Option<&Cell<SrcDesc>>,
    handler: u8,
    len: usize,
    flags: Flags,
    count: c_uint,
    list: *const i32,
) -> c_int {
    valid("gex_AM_Commit", "GEX_AM_SRCDESC_NO_OP", descriptor);
    // SAFETY: the client has filled the buffer, and the header made the arguments.
    unsafe { commit(is_reply, handler, len, None, flags, arguments(count, list)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_commit_long(
    is_reply: c_int,
    descriptor: Option<&Cell<SrcDesc>>,
    handler: u8,
    len: usize,
    to: usize,
    flags: Flags,
    count: c_uint,
    list: *const i32,
) -> c_int {
    valid("gex_AM_Commit", "GEX_AM_SRCDESC_NO_OP", descriptor);
    // SAFETY: as in `gasnetrs_commit_medium`, and the client names the destination.
    unsafe { commit(is_reply, handler, len, Some(to), flags, arguments(count, list)) }
}
