//! Messages with a negotiated payload.

use std::cell::Cell;
use std::ffi::{c_int, c_uint};

use gasnet_core::am::Wish;
use gasnet_core::conduit::Class;
use gasnet_core::event::Event;
use gasnet_core::transport::Kind;
use gasnet_core::{Rank, Span};

use crate::codes::{OK, refusal_code};
use crate::convert::{Flags, SourceFree, Tm, manner, valid};
use crate::messages::{Arguments, Ends, send_tracked};
use crate::state::{Token, caller};

/// `struct gasnetrs_descriptor`, and what follows it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor {
    address: usize,
    size: usize,
    source_free: SourceFree,
}

thread_local! {
    static DESCRIPTOR: Cell<Descriptor> = const { Cell::new(Descriptor { address: 0, size: 0, source_free: SourceFree::NONE }) };
}

/// Defines a prepare call and its cancel call. A Long's destination is not needed before the commit.
macro_rules! negotiation {
    ($prepare:ident, $cancel:ident, $class:ident $kind:ident, $ends:ident($($end:ident: $end_type:ty),*) $(, $to:ident)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $prepare(
            $($end: $end_type,)*
            buffer: *const u8,
            least: usize,
            most: usize,
            $($to: usize,)?
            source_free: SourceFree,
            flags: Flags,
            count: c_uint,
        ) -> *const Descriptor {
            let Ends { caller, target, class, .. } = Ends::$ends(stringify!($prepare), $($end),*);
            // SAFETY: the client lends its buffer.
            let buffer = (!buffer.is_null()).then(|| unsafe { Span::new(buffer, most) });
            let (manner, argument_count) = (manner(class, flags), count as usize);
            let wish = Wish { target, manner, kind: Kind::$kind, buffer, least, most, argument_count };
            caller.prepare(wish).map_or(std::ptr::null(), |offer| describe(offer, source_free))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $cancel(_descriptor: usize, _flags: Flags) -> c_int {
            caller().cancel_prepared(Class::$class, Kind::$kind);
            OK
        }
    };
}

negotiation!(gex_AM_PrepareRequestMedium, gex_AM_CancelRequestMedium, Request Medium, request(tm: Tm, rank: Rank));
negotiation!(gex_AM_PrepareRequestLong, gex_AM_CancelRequestLong, Request Long, request(tm: Tm, rank: Rank), _to);
negotiation!(gex_AM_PrepareReplyMedium, gex_AM_CancelReplyMedium, Reply Medium, reply(token: &Token));
negotiation!(gex_AM_PrepareReplyLong, gex_AM_CancelReplyLong, Reply Long, reply(token: &Token), _to);

fn describe(offer: Span, source_free: SourceFree) -> *const Descriptor {
    DESCRIPTOR.with(|descriptor| {
        descriptor.set(Descriptor { address: offer.address(), size: offer.len(), source_free });
        descriptor.as_ptr()
    })
}

fn source_free_of(descriptor: Option<&Cell<Descriptor>>) -> SourceFree {
    valid("gex_AM_Commit", "GEX_AM_SRCDESC_NO_OP", descriptor).get().source_free
}

fn class(is_reply: c_int) -> Class {
    if is_reply == 0 { Class::Request } else { Class::Reply }
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_commit_medium(
    is_reply: c_int,
    descriptor: Option<&Cell<Descriptor>>,
    handler: u8,
    len: usize,
    flags: Flags,
    count: c_uint,
    list: Arguments,
) -> c_int {
    source_free_of(descriptor).report(Event::DONE);
    refusal_code(caller().commit_prepared(manner(class(is_reply), flags), handler, list.first(count), len, None, None))
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_commit_long(
    is_reply: c_int,
    descriptor: Option<&Cell<Descriptor>>,
    handler: u8,
    len: usize,
    to: usize,
    flags: Flags,
    count: c_uint,
    list: Arguments,
) -> c_int {
    let (caller, manner) = (caller(), manner(class(is_reply), flags));
    let commit = |operation| caller.commit_prepared(manner, handler, list.first(count), len, Some(to), operation);
    send_tracked(caller, source_free_of(descriptor), commit)
}
