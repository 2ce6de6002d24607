//! Negotiated payloads: prepare, then commit or cancel.

use std::cell::Cell;

use super::send::{arguments_len, call_name, refuse_payload};
use super::{Envelope, MAX_ARGUMENTS, MAX_LONG};
use crate::conduit::{Class, SharedMemory};
use crate::event::{Attempt, Operation};
use crate::object::Target;
use crate::trace::{Topic, Watch};
use crate::transport::{Draft, Kind, Manner};
use crate::{Caller, Span, fatal};

/// A Long's own buffer is no larger than this unless the client insists, and a larger one is not kept.
const USUAL_LONG_BUFFER: usize = 1 << 20;

/// What a client asks of a prepare call.
#[derive(Clone, Copy, Debug)]
pub struct Wish {
    pub target: Target,
    pub manner: Manner,
    /// Medium or Long.
    pub kind: Kind,
    /// The client's own buffer, of `most` bytes.
    pub buffer: Option<Span>,
    pub least: usize,
    pub most: usize,
    pub argument_count: usize,
}

/// Where the payload goes, and how much of it may be sent.
pub type Offer = Span;

struct Prepared<S: SharedMemory> {
    wish: Wish,
    offer: Offer,
    /// A Medium has its room already, and a payload without a client's buffer is written straight into it.
    draft: Option<Draft<S>>,
    /// For a Long without a client's buffer.
    long_buffer: Vec<u128>,
}

/// A thread has at most one message between prepare and commit.
pub struct Preparation<S: SharedMemory> {
    prepared: Cell<Option<Prepared<S>>>,
    spare_buffer: Cell<Vec<u128>>,
}

impl<S: SharedMemory> Default for Preparation<S> {
    fn default() -> Self {
        Self { prepared: Cell::new(None), spare_buffer: Cell::default() }
    }
}

#[inline(always)]
fn commit_name(class: Class, kind: Kind) -> &'static str {
    match (class, kind) {
        (Class::Request, Kind::Medium) => "gex_AM_CommitRequestMedium",
        (Class::Request, _) => "gex_AM_CommitRequestLong",
        (Class::Reply, Kind::Medium) => "gex_AM_CommitReplyMedium",
        (Class::Reply, _) => "gex_AM_CommitReplyLong",
    }
}

impl<S: SharedMemory> Caller<S> {
    pub fn prepare(&self, wish: Wish) -> Attempt<Offer> {
        let Wish { kind, least, most, argument_count, .. } = wish;
        let call = call_name("Prepare", wish.manner.class, kind);
        let limit = if kind == Kind::Medium { self.job.max_medium } else { MAX_LONG };
        if least > limit {
            refuse_payload("Prepare", wish.manner.class, kind, least, limit);
        }
        if least > most {
            fatal!("{call}: the least payload, {least} bytes, is more than the most, {most}");
        }
        if argument_count > MAX_ARGUMENTS {
            fatal!("{call}: {argument_count} arguments is over the limit of {MAX_ARGUMENTS}");
        }
        let (mut len, mut draft, mut long_buffer) = (most.min(limit), None, Vec::new());
        let own = if kind == Kind::Medium {
            let offset = arguments_len(argument_count);
            draft.insert(self.draft(wish.target.peer, wish.manner, offset + len)?).body()[offset..].as_mut_ptr()
        } else {
            if wish.buffer.is_none() {
                len = len.min(USUAL_LONG_BUFFER).max(least);
                long_buffer = self.preparation.spare_buffer.take();
                long_buffer.reserve(len.div_ceil(size_of::<u128>()));
            }
            long_buffer.as_mut_ptr().cast()
        };
        // SAFETY: the draft or the buffer is this long, and is kept until the commit.
        let offer = wish.buffer.map_or_else(|| unsafe { Span::new(own, len) }, |buffer| buffer.part(0, len));
        if self.preparation.prepared.replace(Some(Prepared { wish, offer, draft, long_buffer })).is_some() {
            fatal!("{call}: this thread has a message prepared already; commit or cancel that one first");
        }
        Ok(offer)
    }

    fn take_prepared(&self, verb: &str, class: Class, kind: Kind) -> Prepared<S> {
        match self.preparation.prepared.take() {
            Some(prepared) if (prepared.wish.manner.class, prepared.wish.kind) == (class, kind) => prepared,
            _ => fatal!(
                "{}: this thread has no such message prepared; call {} first",
                call_name(verb, class, kind),
                call_name("Prepare", class, kind)
            ),
        }
    }

    /// Sends the first `len` bytes of the offer, as a Long if there is a destination. `operation` is as for
    /// `send_long`. After a refusal the message is still prepared.
    pub fn commit_prepared(
        &self,
        manner: Manner,
        handler: u8,
        arguments: &[i32],
        len: usize,
        destination: Option<usize>,
        operation: Option<&'static Operation>,
    ) -> Attempt {
        let kind = if destination.is_some() { Kind::Long } else { Kind::Medium };
        let mut prepared = self.take_prepared("Commit", manner.class, kind);
        let Prepared { wish, offer, .. } = prepared;
        let _watch = Watch::new(commit_name(manner.class, kind), Topic::Message, Some(wish.target.peer), len);
        if len > offer.len() {
            refuse_payload("Commit", manner.class, kind, len, offer.len());
        }
        if arguments.len() != wish.argument_count {
            let call = commit_name(manner.class, kind);
            fatal!("{call}: {} arguments were given, but {} were prepared", arguments.len(), wish.argument_count);
        }
        let (envelope, payload) = (Envelope { target: wish.target, manner, handler, arguments }, offer.part(0, len));
        if let Some(mut draft) = prepared.draft.take() {
            if wish.buffer.is_some() {
                payload.read_into(&mut draft.body()[arguments_len(arguments.len())..]);
            }
            self.seal(draft, envelope, kind, len);
            self.after_sending(Manner { immediate: manner.immediate || wish.manner.immediate, ..manner });
            return Ok(());
        }
        let operation = operation.filter(|_| wish.buffer.is_some());
        let outcome = self.send_long(envelope, payload, destination.unwrap_or_default(), operation);
        match outcome {
            Ok(()) => self.release(prepared),
            Err(_) => self.preparation.prepared.set(Some(prepared)),
        }
        outcome
    }

    pub fn cancel_prepared(&self, class: Class, kind: Kind) {
        self.release(self.take_prepared("Cancel", class, kind));
    }

    fn release(&self, Prepared { draft, long_buffer, .. }: Prepared<S>) {
        if let Some(draft) = draft {
            self.cancel(draft);
        }
        if (1..=2 * USUAL_LONG_BUFFER).contains(&(long_buffer.capacity() * size_of::<u128>())) {
            self.preparation.spare_buffer.set(long_buffer);
        }
    }
}
