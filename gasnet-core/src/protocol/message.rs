//! The library's own messages. Each is a plain struct, padded to 16 bytes, and then a payload. They arrive in any order.

use gasnet_base::Rank;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::completion::CompletionRef;
use crate::conduit::MESSAGE_OVERHEAD;
use crate::memory::Span;
use crate::progress::{CallResult, Context, SendFlags};
use crate::transport::{Header, Reservation, padded};

macro_rules! kinds {
    ($($(#[$note:meta])* $name:ident,)*) => {
        /// Every kind of message. `runtime::dispatch` names the function that handles each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Kind {
            $($(#[$note])* $name,)*
        }

        impl Kind {
            #[inline]
            pub(crate) fn of(header: Header) -> Option<Self> {
                [$(Self::$name),*].get(usize::from(header.kind())).copied()
            }
        }
    };
}

kinds! {
    Short,
    Medium,
    /// Its payload is in place.
    Long,
    /// Carries a Long's payload, or a part of it.
    LongPart,
    Done,
    Put,
    Fill,
    Get,
    GetReply,
    Offer,
    Answer,
    Scatter,
    OfferedScatter,
    Gather,
    Gathered,
    PeerCompletion,
    Atomic,
    Fetched,
    Collective,
}

/// What the transport's headers leave of [`MESSAGE_OVERHEAD`].
const LARGEST: usize = MESSAGE_OVERHEAD - 32;

pub(super) trait Message: Sized + FromBytes + IntoBytes + Immutable {
    const KIND: Kind;

    const PADDED: usize = {
        assert!(size_of::<Self>() <= LARGEST);
        padded(size_of::<Self>())
    };

    #[inline(always)]
    fn send(self, cx: &Context, peer: Rank, flags: SendFlags, payload: Span) -> CallResult {
        let header = Header::new(cx.engine.transport.rank, Self::KIND as u8, 0);
        cx.send(
            peer,
            flags,
            header,
            Self::PADDED + payload.len(),
            #[inline(always)]
            move |body| {
                body[..size_of::<Self>()].copy_from_slice(self.as_bytes());
                payload.read_into(&mut body[Self::PADDED..]);
            },
        )
    }

    /// A request's handler may send one.
    fn reply(self, cx: &Context, peer: Rank, payload: Span) {
        self.send(cx, peer, SendFlags::REPLY, payload).expect("a reply waits for room");
    }

    /// For a message that cannot be made until it is sure to be sent, or whose payload is written in place.
    #[inline]
    fn reserve(cx: &Context, peer: Rank, flags: SendFlags, payload_len: usize) -> CallResult<Reserved<'_, Self>> {
        Ok(Reserved(cx, cx.reserve(peer, flags, Self::PADDED + payload_len)?, std::marker::PhantomData))
    }

    /// Splits an arrived body into the message and its payload.
    #[inline(always)]
    fn read<'a>(cx: &Context, source: Rank, body: &'a mut [u8]) -> (Self, &'a mut [u8]) {
        let Some((fields, payload)) = body.split_at_mut_checked(Self::PADDED) else { cx.engine.damaged(source) };
        (
            Self::read_from_prefix(fields).unwrap_or_else(|_| unreachable!("the padded fields are long enough")).0,
            payload,
        )
    }
}

/// Declares a message whose kind has the same name.
macro_rules! message {
    ($(#[$note:meta])* $visibility:vis struct $name:ident { $($(#[$field_note:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$note])*
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[repr(C)]
        $visibility struct $name {
            $($(#[$field_note])* $field: $type,)*
        }

        impl $crate::protocol::message::Message for $name {
            const KIND: $crate::protocol::message::Kind = $crate::protocol::message::Kind::$name;
        }
    };
}
pub(super) use message;

#[must_use]
pub(super) struct Reserved<'a, M>(&'a Context, Reservation<'static>, std::marker::PhantomData<M>);

impl<M: Message> Reserved<'_, M> {
    /// Aligned to 16 bytes.
    #[inline]
    pub(super) fn payload(&mut self) -> &mut [u8] {
        &mut self.1.body()[M::PADDED..]
    }

    #[inline(always)]
    pub(super) fn send(self, message: M) {
        let Self(cx, mut reservation, _) = self;
        let body = reservation.body();
        body[..size_of::<M>()].copy_from_slice(message.as_bytes());
        let len = body.len();
        cx.commit(reservation, Header::new(cx.engine.transport.rank, M::KIND as u8, 0), len);
    }
}

message! {
    /// The reply to a request that needs only to be known complete.
    struct Done {
        part: usize,
    }
}

/// `part` is the word of a [`CompletionRef`] that the request carried.
pub(super) fn reply_done(cx: &Context, peer: Rank, part: usize) {
    Done { part }.reply(cx, peer, Span::EMPTY);
}

pub(crate) fn on_done(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Done { part }, _) = Done::read(cx, source, body);
    // SAFETY: the peer returns, once, the word that this rank sent.
    unsafe { CompletionRef::from_word(part) }.complete();
}
