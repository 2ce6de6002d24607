//! From an arrived message to the client's handler.

use super::MAX_ARGUMENTS;
use super::invoke::invoke;
use super::send::arguments_len;
use crate::checks::{self, InHandler};
use crate::conduit::{Class, SharedMemory};
use crate::object::{Endpoint, HandlerEntry, Target};
use crate::trace::Watch;
use crate::transport::frame::Header;
use crate::transport::{Kind, damaged};
use crate::{Caller, Span, fatal};

/// `gex_Token_t` points to one. It lives while the handler runs.
pub struct Token<'a, S: SharedMemory> {
    pub caller: &'a Caller<S>,
    header: Header,
    pub endpoint: &'static Endpoint,
    pub entry: &'static HandlerEntry,
    pub class: Class,
    pub is_long: bool,
}

impl<S: SharedMemory> Token<'_, S> {
    #[inline]
    pub fn origin(&self) -> Target {
        self.header.origin()
    }

    /// Where `call` sends its reply.
    #[inline]
    pub fn reply_target(&self, call: &str) -> Target {
        if self.class == Class::Reply {
            fatal!("{call}: handler {} is running for a reply; only a request may be answered", self.entry.index);
        }
        checks::may_reply(call);
        self.origin()
    }
}

impl<S: SharedMemory> Caller<S> {
    /// Each kind is compiled apart, so that it needs few registers.
    #[inline(never)]
    pub(crate) fn on_short(&self, class: Class, header: Header, body: &mut [u8]) {
        self.on_message(class, Kind::Short, header, body);
    }

    #[inline(never)]
    pub(crate) fn on_medium(&self, class: Class, header: Header, body: &mut [u8]) {
        self.on_message(class, Kind::Medium, header, body);
    }

    #[inline(always)]
    fn on_message(&self, class: Class, kind: Kind, header: Header, body: &mut [u8]) {
        let Some((arguments, payload)) = body.split_at_mut_checked(arguments_len(header.count())) else {
            damaged(header.origin().peer)
        };
        // SAFETY: the buffer outlives the handler.
        let payload = unsafe { Span::new(payload.as_mut_ptr(), payload.len()) };
        self.deliver(class, kind, header, arguments, if kind == Kind::Short { Span::EMPTY } else { payload });
    }

    #[inline(always)]
    pub(super) fn deliver(&self, class: Class, kind: Kind, header: Header, arguments: &[u8], payload: Span) {
        if !self.try_deliver(class, kind, header, arguments, payload) {
            self.park(class, kind, header, arguments, payload);
        }
    }

    /// False if the handler is not registered.
    #[inline(always)]
    pub(super) fn try_deliver(
        &self,
        class: Class,
        kind: Kind,
        header: Header,
        arguments: &[u8],
        payload: Span,
    ) -> bool {
        let origin = header.origin();
        let endpoint = match origin.local_endpoint {
            0 => Some(self.job.primary),
            index => self.job.endpoints.get(index),
        };
        // An extra endpoint inherits the handlers that it does not register itself.
        let entry_of = |endpoint: &'static Endpoint| endpoint.handler(header.handler());
        let Some((endpoint, entry)) =
            endpoint.and_then(|endpoint| Some((endpoint, entry_of(endpoint).or_else(|| entry_of(self.job.primary))?)))
        else {
            return false;
        };
        if header.count() > MAX_ARGUMENTS {
            damaged(origin.peer);
        }
        let token = Token { caller: self, header, endpoint, entry, class, is_long: kind == Kind::Long };
        let arguments = &arguments.as_chunks().0[..header.count()];
        let _checked = InHandler::enter(&token, kind, arguments.len());
        let _watch = Watch::handler(entry, origin.peer, payload.len());
        let function = entry.function.expect("registration refuses a null function");
        // SAFETY: whoever registered the handler promised that it fits the messages sent to it.
        unsafe { invoke(function, (&raw const token).cast(), (kind != Kind::Short).then_some(payload), arguments) };
        true
    }
}
