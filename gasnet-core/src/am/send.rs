//! Sending Short and Medium messages.

use crate::conduit::{Class, SharedMemory};
use crate::event::Attempt;
use crate::object::Target;
use crate::transport::frame::{Header, padded};
use crate::transport::{Draft, Kind, Manner};
use crate::{Caller, Span, checks, fatal};

/// All of a message but its payload.
#[derive(Clone, Copy, Debug)]
pub struct Envelope<'a> {
    pub target: Target,
    pub manner: Manner,
    pub handler: u8,
    /// At most [`super::MAX_ARGUMENTS`].
    pub arguments: &'a [i32],
}

/// The bytes that this many arguments take at the start of a body.
#[inline]
pub(super) fn arguments_len(count: usize) -> usize {
    padded(count * size_of::<i32>())
}

#[inline(always)]
fn write_arguments(body: &mut [u8], arguments: &[i32]) {
    for (place, argument) in body[..size_of_val(arguments)].as_chunks_mut().0.iter_mut().zip(arguments) {
        // SAFETY: it is a reference. The client has just stored each one, and the wider reads of `memcpy` would
        // have to wait for those stores to finish.
        *place = unsafe { std::ptr::read_volatile(argument) }.to_ne_bytes();
    }
}

/// `gex_AM_RequestMedium` and the like, for messages.
pub(super) fn call_name(verb: &str, class: Class, kind: Kind) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| write!(f, "gex_AM_{verb}{class:?}{kind:?}"))
}

#[cold]
pub(super) fn refuse_payload(verb: &str, class: Class, kind: Kind, len: usize, limit: usize) -> ! {
    let cure = if kind == Kind::Medium { "send it in parts, or as a Long" } else { "send it in parts" };
    fatal!("{}: a payload of {len} bytes is over the limit of {limit}; {cure}", call_name(verb, class, kind))
}

impl<S: SharedMemory> Caller<S> {
    #[inline(always)]
    pub fn send_short(&self, envelope: Envelope<'_>) -> Attempt {
        self.send_inline(envelope, Kind::Short, Span::EMPTY)
    }

    /// The payload is free on return.
    #[inline(always)]
    pub fn send_medium(&self, envelope: Envelope<'_>, payload: Span) -> Attempt {
        if payload.len() > self.job.max_medium {
            refuse_payload("", envelope.manner.class, Kind::Medium, payload.len(), self.job.max_medium);
        }
        self.send_inline(envelope, Kind::Medium, payload)
    }

    #[inline(always)]
    fn send_inline(&self, envelope: Envelope<'_>, kind: Kind, payload: Span) -> Attempt {
        let (peer, arguments) = (envelope.target.peer, envelope.arguments);
        let offset = arguments_len(arguments.len());
        self.send(peer, envelope.manner, self.header(envelope, kind), offset + payload.len(), move |body| {
            write_arguments(body, arguments);
            if kind != Kind::Short {
                payload.read_into(&mut body[offset..]);
            }
        })?;
        checks::note_sent(envelope.manner.class);
        self.after_sending(envelope.manner);
        Ok(())
    }

    /// Adds the arguments and the header to a draft that holds the `rest_len` bytes after them, and sends it.
    #[inline(always)]
    pub(super) fn seal(&self, mut draft: Draft<S>, envelope: Envelope<'_>, kind: Kind, rest_len: usize) {
        write_arguments(draft.body(), envelope.arguments);
        self.commit(draft, self.header(envelope, kind), arguments_len(envelope.arguments.len()) + rest_len);
        checks::note_sent(envelope.manner.class);
    }

    #[inline(always)]
    fn header(&self, envelope: Envelope<'_>, kind: Kind) -> Header {
        Header::new(self.job.topology.rank, envelope.target, kind, envelope.handler, envelope.arguments.len())
    }
}
