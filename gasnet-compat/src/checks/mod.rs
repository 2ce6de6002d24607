//! The checks of `configure --enable-debug`. In other builds each is an empty function.

mod locks;

use std::cell::Cell;

pub use locks::LockRecord;

use gasnet_base::trace::{TraceCategory, TraceSpan};
use gasnet_base::{Rank, fatal};
use gasnet_core::conduit::Class;
use gasnet_core::protocol::am::Token;

use crate::handlers::{CHandler, HandlerEntry};

pub const ENABLED: bool = cfg!(feature = "debug");

/// The handler that a thread is running.
#[derive(Clone, Copy)]
struct Running {
    entry: &'static CHandler,
    has_replied: bool,
}

thread_local! {
    static RUNNING: Cell<Option<Running>> = const { Cell::new(None) };
}

/// For a call that may send, poll or wait.
#[inline(always)]
pub fn may_communicate(call: &str) {
    if !ENABLED {
        return;
    }
    if let Some(Running { entry, .. }) = RUNNING.get() {
        fatal!("{call}: called inside {entry}, where only a reply may be sent; queue the work for after the handler");
    }
    locks::none_is_held(call);
}

/// The same, and times the call.
#[inline(always)]
pub fn span(call: &'static str, category: TraceCategory, peer: Option<Rank>, bytes: usize) -> TraceSpan {
    may_communicate(call);
    TraceSpan::new(call, category, peer, bytes)
}

#[inline(always)]
pub fn may_reply(call: &str) {
    if !ENABLED {
        return;
    }
    match RUNNING.get() {
        None => fatal!("{call}: this thread runs no handler; a token lasts only until its handler returns"),
        Some(Running { entry, has_replied: true }) => fatal!("{call}: {entry} has replied already; it may reply once"),
        Some(_) => locks::none_is_held(call),
    }
}

#[inline(always)]
pub fn note_sent(class: Class) {
    if ENABLED && class == Class::Reply {
        RUNNING.set(RUNNING.get().map(|running| Running { has_replied: true, ..running }));
    }
}

/// Lasts while a handler runs. It keeps the request's handler that a reply's handler interrupts.
pub struct InHandler(Option<Running>);

impl InHandler {
    #[inline(always)]
    pub fn enter(token: &Token<'_>) -> Self {
        if !ENABLED {
            return Self(None);
        }
        let (entry, class, sender) =
            (CHandler::of(token), token.class, token.cx.engine.topology.name(token.origin().peer));
        let (category, argument_count) = (token.category, token.arguments.len());
        // The bits of `GEX_FLAG_AM_*`. A table that names none of a group does not say.
        let admits = |group: u32, bit: u32| entry.entry().flags & group == 0 || entry.entry().flags & bit != 0;
        if !admits(0b111, 1 << category as u32) || !admits(0b11000, 8 << class as u32) {
            fatal!(
                "{sender} sent a {category:?} {class:?} to {entry}, whose gex_flags exclude that; correct either one"
            );
        }
        if ![argument_count as u32, HandlerEntry::UNKNOWN_COUNT].contains(&entry.entry().argument_count) {
            let count = entry.entry().argument_count;
            fatal!(
                "{sender} sent {argument_count} arguments to {entry}, whose gex_nargs is {count}; correct either one"
            );
        }
        Self(RUNNING.replace(Some(Running { entry, has_replied: false })))
    }
}

impl Drop for InHandler {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED && let Some(Running { entry, .. }) = RUNNING.replace(self.0) {
            locks::none_is_held(format_args!("the return from {entry}"));
        }
    }
}
