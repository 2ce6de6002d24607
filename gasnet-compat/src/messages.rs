//! Messages with a fixed payload, and tokens.

use std::ffi::{c_int, c_uint};

use gasnet_core::am::Envelope;
use gasnet_core::conduit::Class;
use gasnet_core::event::{Attempt, Event, Operation, Refused};
use gasnet_core::object::{Endpoint, HandlerEntry, Target};
use gasnet_core::trace::{Topic, Watch};
use gasnet_core::{Rank, Span, checks};

use crate::codes::refusal_code;
use crate::conduits;
use crate::convert::{Flags, Out, SourceFree, Tm, manner, team};
use crate::state::{Caller, Token, caller, try_job};

/// `GEX_TI_ALL`.
const ALL_TOKEN_FIELDS: u32 = 31;

/// The array of `GASNETRS_ARGUMENTS`, which is never null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Arguments(*const i32);

impl Arguments {
    #[inline(always)]
    pub fn first<'a>(self, count: c_uint) -> &'a [i32] {
        // SAFETY: only the header makes one, beside its length, and it lasts for the call.
        unsafe { std::slice::from_raw_parts(self.0, count as usize) }
    }
}

/// Who sends to whom.
pub struct Ends<'a> {
    call: &'static str,
    pub caller: &'a Caller,
    pub target: Target,
    pub class: Class,
}

impl<'a> Ends<'a> {
    #[inline(always)]
    pub fn request(call: &'static str, tm: Tm, rank: Rank) -> Self {
        checks::may_communicate(call);
        Self { call, caller: caller(), target: team(call, tm).target(call, rank), class: Class::Request }
    }

    #[inline(always)]
    pub fn reply(call: &'static str, token: &Token<'a>) -> Self {
        Self { call, caller: token.caller, target: token.reply_target(call), class: Class::Reply }
    }

    #[inline(always)]
    fn envelope(&self, handler: u8, flags: Flags, arguments: &'a [i32]) -> Envelope<'a> {
        Envelope { target: self.target, manner: manner(self.class, flags), handler, arguments }
    }

    #[inline(always)]
    fn watch(&self, bytes: usize) -> Watch {
        Watch::new(self.call, Topic::Message, Some(self.target.peer), bytes)
    }

    #[inline(always)]
    fn short(self, handler: u8, flags: Flags, arguments: &'a [i32]) -> c_int {
        let _watch = self.watch(0);
        refusal_code(self.caller.send_short(self.envelope(handler, flags, arguments)))
    }

    #[inline(always)]
    fn medium(self, handler: u8, payload: Span, source_free: SourceFree, flags: Flags, arguments: &'a [i32]) -> c_int {
        let _watch = self.watch(payload.len());
        source_free.report(Event::DONE);
        refusal_code(self.caller.send_medium(self.envelope(handler, flags, arguments), payload))
    }

    fn long(
        self,
        handler: u8,
        payload: Span,
        to: usize,
        source_free: SourceFree,
        flags: Flags,
        arguments: &'a [i32],
    ) -> c_int {
        let _watch = self.watch(payload.len());
        let envelope = self.envelope(handler, flags, arguments);
        send_tracked(self.caller, source_free, |operation| self.caller.send_long(envelope, payload, to, operation))
    }
}

/// Gives `send` the operation in which the client wants to learn that the source is free.
pub fn send_tracked(
    caller: &Caller,
    source_free: SourceFree,
    send: impl FnOnce(Option<&'static Operation>) -> Attempt,
) -> c_int {
    if !source_free.wants_event() {
        return refusal_code(send((source_free == SourceFree::GROUP).then(|| caller.implicit())));
    }
    let event = caller.explicit(|operation| send(Some(operation)));
    source_free.report(event);
    refusal_code(if event == Event::REFUSED { Err(Refused) } else { Ok(()) })
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_request_short(
    tm: Tm,
    rank: Rank,
    handler: u8,
    flags: Flags,
    count: c_uint,
    list: Arguments,
) -> c_int {
    Ends::request("gex_AM_RequestShort", tm, rank).short(handler, flags, list.first(count))
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_reply_short(token: &Token, handler: u8, flags: Flags, count: c_uint, list: Arguments) -> c_int {
    Ends::reply("gex_AM_ReplyShort", token).short(handler, flags, list.first(count))
}

/// Defines a call that sends a payload. Its parameters are those of `$ends`, the handler and the payload, `$to`,
/// and the options and arguments.
macro_rules! with_payload {
    ($name:ident = $call:literal, $ends:ident($($end:ident: $end_type:ty),*).$kind:ident($($to:ident)?)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($end: $end_type,)*
            handler: u8,
            from: *const u8,
            len: usize,
            $($to: usize,)?
            source_free: SourceFree,
            flags: Flags,
            count: c_uint,
            list: Arguments,
        ) -> c_int {
            // SAFETY: the client lends its buffer.
            let payload = unsafe { Span::new(from, len) };
            Ends::$ends($call, $($end),*).$kind(handler, payload, $($to,)? source_free, flags, list.first(count))
        }
    };
}

with_payload!(gasnetrs_request_medium = "gex_AM_RequestMedium", request(tm: Tm, rank: Rank).medium());
with_payload!(gasnetrs_request_long = "gex_AM_RequestLong", request(tm: Tm, rank: Rank).long(to));
with_payload!(gasnetrs_reply_medium = "gex_AM_ReplyMedium", reply(token: &Token).medium());
with_payload!(gasnetrs_reply_long = "gex_AM_ReplyLong", reply(token: &Token).long(to));

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_max_medium() -> usize {
    try_job().map_or_else(conduits::least_max_medium, |job| job.max_medium)
}

/// `gex_Token_Info_t`.
#[repr(C)]
struct TokenInfo {
    source: Rank,
    endpoint: &'static Endpoint,
    entry: &'static HandlerEntry,
    is_request: c_int,
    is_long: c_int,
}

#[unsafe(no_mangle)]
extern "C" fn gex_Token_Info(token: &Token, info: Out<TokenInfo>, _wanted: u32) -> u32 {
    let Token { endpoint, entry, class, is_long, .. } = *token;
    let (is_request, is_long) = ((class == Class::Request).into(), is_long.into());
    info.set(TokenInfo { source: token.origin().peer, endpoint, entry, is_request, is_long });
    ALL_TOKEN_FIELDS
}
