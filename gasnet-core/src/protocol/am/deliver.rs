//! From an arrived message to its handler.

use std::any::Any;

use zerocopy::FromBytes;

use super::tag::{Tag, arguments_len, origin};
use super::{Am, AmCategory, MAX_ARGUMENTS};
use crate::conduit::Class;
use crate::memory::Span;
use crate::progress::{CallError, CallResult, Context};
use crate::topology::Target;
use crate::transport::Header;

/// Runs inside a poll or a wait, on any thread. For a request it may send one reply; it may not send more, poll or wait.
pub trait Handler: Any + Sync {
    fn run(&self, token: &Token<'_>);
}

/// A message whose handler is running.
pub struct Token<'a> {
    pub cx: &'a Context,
    pub handler: &'static dyn Handler,
    /// At most [`MAX_ARGUMENTS`].
    pub arguments: &'a [i32],
    /// Valid while the handler runs. A Medium's is aligned to 16 bytes, and a Long's lies in the segment.
    pub payload: *mut [u8],
    pub class: Class,
    pub category: AmCategory,
    header: Header,
}

impl Token<'_> {
    /// The sender, as this rank would address it.
    #[inline]
    pub fn origin(&self) -> Target {
        origin(self.header)
    }

    #[inline]
    pub fn reply_target(&self) -> CallResult<Target> {
        #[cold]
        #[inline(never)]
        fn not_a_request(index: u8) -> CallError {
            CallError::invalid(format_args!("handler {index} is running for a reply; only a request may be answered"))
        }
        if self.class == Class::Reply { Err(not_a_request(Tag::of(self.header).handler())) } else { Ok(self.origin()) }
    }
}

/// A message on its way to its handler.
#[derive(Clone, Copy)]
pub(super) struct Arrival<'a> {
    pub(super) header: Header,
    pub(super) class: Class,
    pub(super) category: AmCategory,
    pub(super) arguments: &'a [i32],
    pub(super) payload: Span,
}

/// The arguments, and what follows them.
#[inline(always)]
pub(super) fn split_body<'a>(cx: &Context, header: Header, body: &'a mut [u8]) -> (&'a [i32], &'a mut [u8]) {
    let count = Tag::of(header).count();
    let split = body.split_at_mut_checked(arguments_len(count)).filter(|_| count <= MAX_ARGUMENTS);
    let split = split.and_then(|(bytes, rest)| Some((<[i32]>::ref_from_bytes(&bytes[..4 * count]).ok()?, rest)));
    split.unwrap_or_else(|| cx.engine.damaged(header.source()))
}

impl Am {
    /// Each category is compiled apart, so that it needs few registers.
    #[inline(never)]
    pub(crate) fn on_short(&'static self, cx: &Context, class: Class, header: Header, body: &mut [u8]) {
        let (arguments, _) = split_body(cx, header, body);
        self.deliver(cx, Arrival { header, class, category: AmCategory::Short, arguments, payload: Span::EMPTY });
    }

    #[inline(never)]
    pub(crate) fn on_medium(&'static self, cx: &Context, class: Class, header: Header, body: &mut [u8]) {
        let (arguments, payload) = split_body(cx, header, body);
        // SAFETY: the buffer outlives the handler.
        let payload = unsafe { Span::new(payload.as_mut_ptr(), payload.len()) };
        self.deliver(cx, Arrival { header, class, category: AmCategory::Medium, arguments, payload });
    }

    #[inline(always)]
    pub(super) fn deliver(&'static self, cx: &Context, arrival: Arrival<'_>) {
        if !self.try_deliver(cx, arrival) {
            let Arrival { header, class, category, arguments, payload } = arrival;
            self.keep_until_registered(cx, header, class, category, arguments, payload);
        }
    }

    /// False if the handler is not registered.
    #[inline(always)]
    pub(super) fn try_deliver(
        &self,
        cx: &Context,
        Arrival { header, class, category, arguments, payload }: Arrival<'_>,
    ) -> bool {
        let index = usize::from(Tag::of(header).handler());
        let handler = match origin(header).local_endpoint {
            0 => self.primary_handlers[index].get().copied(),
            endpoint => self.later_handler(cx, endpoint, index),
        };
        let Some(handler) = handler else { return false };
        let payload = std::ptr::slice_from_raw_parts_mut(payload.start(), payload.len());
        handler.run(&Token { cx, handler, arguments, payload, class, category, header });
        true
    }

    /// A later endpoint inherits the handlers that it does not register itself.
    #[inline(never)]
    fn later_handler(&self, cx: &Context, endpoint: u8, index: usize) -> Option<&'static dyn Handler> {
        let table =
            self.later_handlers.get(usize::from(endpoint)).filter(|_| cx.engine.memory.has_endpoint(endpoint))?;
        table.get().and_then(|table| table[index].get()).or(self.primary_handlers[index].get()).copied()
    }
}
