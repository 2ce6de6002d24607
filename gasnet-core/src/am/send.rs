//! Sending Short and Medium messages.

use crate::conduit::{Class, SharedMemory};
use crate::event::Attempt;
use crate::object::Target;
use crate::transport::frame::{Header, padded};
use crate::transport::{Draft, Kind, Manner};
use crate::{Caller, Span, fatal};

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
        let (peer, offset) = (envelope.target.peer, arguments_len(envelope.arguments.len()));
        let mut draft = self.draft(peer, envelope.manner, offset + payload.len())?;
        if kind != Kind::Short {
            payload.read_into(&mut draft.body()[offset..]);
        }
        self.seal(draft, envelope, kind, payload.len());
        self.after_sending(peer, envelope.manner);
        Ok(())
    }

    /// Adds the arguments and the header to a draft that holds the `rest_len` bytes after them, and sends it.
    #[inline(always)]
    pub(super) fn seal(&self, mut draft: Draft<S>, envelope: Envelope<'_>, kind: Kind, rest_len: usize) {
        let Envelope { target, handler, arguments, .. } = envelope;
        let offset = arguments_len(arguments.len());
        // Four at a time: for so few bytes a call to `memcpy` costs more than the copy.
        for (place, group) in draft.body()[..offset].as_chunks_mut::<16>().0.iter_mut().zip(arguments.chunks(4)) {
            let group: [_; 4] = std::array::from_fn(|i| group.get(i).unwrap_or(&0).to_ne_bytes());
            place.copy_from_slice(group.as_flattened());
        }
        let header = Header::new(self.job.topology.rank, target, kind, handler, arguments.len());
        self.commit(draft, header, offset + rest_len);
    }
}
