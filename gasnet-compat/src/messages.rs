//! Messages with a fixed payload, and tokens.

use std::ffi::{c_int, c_uint};

use gasnet_base::Rank;
use gasnet_base::system::sanitizer;
use gasnet_base::trace::{TraceCategory, TraceSpan};
use gasnet_core::completion::Completion;
use gasnet_core::conduit::Class;
use gasnet_core::memory::Span;
use gasnet_core::progress::{CallResult, Context};
use gasnet_core::protocol::am::{self, AmCategory, AmHeader, Token};
use gasnet_core::topology::Target;

use crate::checks;
use crate::codes::{checked, refusal_code};
use crate::convert::{Flags, LcOpt, Out, Tm, send_flags, team};
use crate::endpoints::CEndpoint;
use crate::events::CEvent;
use crate::handlers::{CHandler, HandlerEntry};
use crate::state::{job, try_job, with_context, with_thread};

/// `GEX_TI_ALL`.
const ALL_TOKEN_FIELDS: u32 = 31;

/// # Safety
/// These are the count and the array that `GASNETRS_ARGUMENTS` made for this call. The array is never null.
#[inline(always)]
pub unsafe fn arguments<'a>(count: c_uint, list: *const i32) -> &'a [i32] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(list, count as usize) }
}

/// Where a call sends.
#[derive(Clone, Copy)]
pub struct AmTarget<'a> {
    pub call: &'static str,
    pub cx: &'a Context,
    pub target: Target,
    pub class: Class,
}

impl AmTarget<'_> {
    #[inline(always)]
    pub fn request<R>(call: &'static str, tm: Tm, rank: Rank, send: impl FnOnce(AmTarget<'_>) -> R) -> R {
        checks::may_communicate(call);
        with_context(
            #[inline(always)]
            |cx| send(AmTarget { call, cx, target: team(call, tm).target(call, rank), class: Class::Request }),
        )
    }

    #[inline(always)]
    pub fn reply<R>(call: &'static str, token: &Token<'_>, send: impl FnOnce(AmTarget<'_>) -> R) -> R {
        let target = checked(call, token.reply_target());
        checks::may_reply(call);
        sanitizer::synchronize();
        send(AmTarget { call, cx: token.cx, target, class: Class::Reply })
    }

    #[inline(always)]
    fn header(self, handler: u8, flags: Flags, arguments: &[i32]) -> AmHeader<'_> {
        AmHeader { target: self.target, flags: send_flags(self.class, flags), handler, arguments }
    }

    #[inline(always)]
    fn span(self, bytes: usize) -> TraceSpan {
        TraceSpan::new(self.call, TraceCategory::Message, Some(self.target.peer), bytes)
    }

    #[inline(always)]
    fn short(self, handler: u8, flags: Flags, arguments: &[i32]) -> c_int {
        let _span = self.span(0);
        sent_code(self.call, self.class, am::send_short(self.cx, self.header(handler, flags, arguments)))
    }

    #[inline(always)]
    fn medium(self, handler: u8, payload: Span, lc_opt: LcOpt, flags: Flags, arguments: &[i32]) -> c_int {
        let _span = self.span(payload.len());
        lc_opt.report(CEvent::DONE);
        sent_code(self.call, self.class, am::send_medium(self.cx, self.header(handler, flags, arguments), payload))
    }

    /// # Safety
    /// The client lends the payload for as long as `lc_opt` says, and names the destination.
    unsafe fn long(
        self,
        handler: u8,
        payload: Span,
        to: usize,
        lc_opt: LcOpt,
        flags: Flags,
        arguments: &[i32],
    ) -> c_int {
        let (_span, header) = (self.span(payload.len()), self.header(handler, flags, arguments));
        // SAFETY: the caller's promise.
        let send =
            |completion: Option<&Completion>| unsafe { job().am.send_long(self.cx, header, payload, to, completion) };
        send_tracked(self.call, self.cx, self.class, lc_opt, send)
    }
}

#[inline(always)]
pub fn sent_code(call: &str, class: Class, outcome: CallResult) -> c_int {
    refusal_code(call, outcome.inspect(|()| checks::note_sent(class)))
}

/// Gives `send` the completion in which the client wants to learn that the source is free.
pub fn send_tracked(
    call: &str,
    cx: &Context,
    class: Class,
    lc_opt: LcOpt,
    send: impl FnOnce(Option<&Completion>) -> CallResult,
) -> c_int {
    if lc_opt == LcOpt::GROUP {
        return sent_code(call, class, with_thread(|thread| thread.implicitly(|completion| send(Some(completion)))));
    }
    if !lc_opt.wants_event() {
        return sent_code(call, class, send(None));
    }
    let event = CEvent::explicit(call, cx, |completion| send(Some(completion)).inspect(|()| checks::note_sent(class)));
    lc_opt.report(event);
    (event == CEvent::NO_OP).into()
}

/// Defines a call that sends. Its parameters are those of `$to`, the handler, any payload and destination, and the
/// flags and arguments.
macro_rules! send {
    ($name:ident = $call:literal, $to:ident($($end:ident: $end_type:ty),*).$category:ident($($from:ident, $len:ident, [$($address:ident)?], $lc_opt:ident)?)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($end: $end_type,)*
            handler: u8,
            $($from: *const u8, $len: usize, $($address: usize,)? $lc_opt: LcOpt,)?
            flags: Flags,
            count: c_uint,
            list: *const i32,
        ) -> c_int {
            AmTarget::$to(
                $call,
                $($end,)*
                #[inline(always)]
                // SAFETY: the client lends its buffer and names any destination, and the header made the arguments.
                |to| unsafe { to.$category(handler, $(Span::new($from, $len), $($address,)? $lc_opt,)? flags, arguments(count, list)) },
            )
        }
    };
}

send!(gasnetrs_request_short = "gex_AM_RequestShort", request(tm: Tm, rank: Rank).short());
send!(gasnetrs_request_medium = "gex_AM_RequestMedium", request(tm: Tm, rank: Rank).medium(from, len, [], lc_opt));
send!(gasnetrs_request_long = "gex_AM_RequestLong", request(tm: Tm, rank: Rank).long(from, len, [address], lc_opt));
send!(gasnetrs_reply_short = "gex_AM_ReplyShort", reply(token: &Token).short());
send!(gasnetrs_reply_medium = "gex_AM_ReplyMedium", reply(token: &Token).medium(from, len, [], lc_opt));
send!(gasnetrs_reply_long = "gex_AM_ReplyLong", reply(token: &Token).long(from, len, [address], lc_opt));

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_max_medium() -> usize {
    try_job().map_or_else(gasnet_rs::least_max_medium, |job| job.engine.transport.max_medium())
}

/// `gex_Token_Info_t`.
#[repr(C)]
struct TokenInfo {
    source: Rank,
    endpoint: &'static CEndpoint,
    entry: &'static HandlerEntry,
    is_request: c_int,
    is_long: c_int,
}

#[unsafe(no_mangle)]
extern "C" fn gex_Token_Info(token: &Token, info: Out<TokenInfo>, _wanted: u32) -> u32 {
    let (endpoint, entry) = (CEndpoint::at(token.origin().local_endpoint), CHandler::of(token).entry());
    let (is_request, is_long) = ((token.class == Class::Request).into(), (token.category == AmCategory::Long).into());
    info.set(TokenInfo { source: token.origin().peer, endpoint, entry, is_request, is_long });
    ALL_TOKEN_FIELDS
}
