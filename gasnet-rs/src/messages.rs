//! Typed active messages. Each is one Medium.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;

use gasnet_base::Rank;
use gasnet_core::memory::Span;
use gasnet_core::progress::{Context, SendFlags};
use gasnet_core::protocol::am::{self, AmHeader};
use gasnet_core::topology::Target;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::error::refuse;
use crate::process::job;
use crate::thread::with_context;
use crate::{Error, Result, Team};

/// That of a Medium's payload.
const MOST_ALIGNMENT: usize = 16;

/// What a message can carry: a [`Plain`](crate::Plain) value, a slice of them, or a struct that ends in such a slice.
///
/// It is at most [`Team::max_message_bytes`] long, and aligned to at most 16 bytes.
pub trait Message: FromBytes + IntoBytes + Immutable + KnownLayout {}

impl<M: FromBytes + IntoBytes + Immutable + KnownLayout + ?Sized> Message for M {}

macro_rules! handler_name {
    ($(#[$note:meta])* $name:ident) => {
        $(#[$note])*
        pub struct $name<M: ?Sized>(u8, PhantomData<fn(&M)>);

        impl<M: ?Sized> $name<M> {
            pub(crate) fn new(index: u8) -> Self {
                Self(index, PhantomData)
            }
        }

        impl<M: ?Sized> Clone for $name<M> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<M: ?Sized> Copy for $name<M> {}

        impl<M: ?Sized> fmt::Debug for $name<M> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0).finish()
            }
        }
    };
}

handler_name! {
    /// Names a handler from [`Job::on_request`](crate::Job::on_request) on every rank.
    Request
}

handler_name! {
    /// Names a handler from [`Job::on_reply`](crate::Job::on_reply) on every rank.
    Reply
}

/// The right to answer one request, while its handler runs.
pub struct Token<'a>(&'a am::Token<'a>);

impl<'a> Token<'a> {
    #[inline(always)]
    pub(crate) fn new(token: &'a am::Token<'a>) -> Self {
        Self(token)
    }

    /// The sender's rank in the world.
    #[inline]
    pub fn source(&self) -> Rank {
        self.0.origin().peer
    }

    /// Runs `handler` on the sender. While this waits for room, handlers of other replies may run on this thread.
    #[inline]
    pub fn reply<M: Message + ?Sized>(self, handler: Reply<M>, message: &M) -> Result<()> {
        // Only a name from another `Job` could bring a reply to a request's handler.
        let target = self.0.reply_target().map_err(Error::of_call)?;
        send(self.0.cx, target.peer, SendFlags::REPLY, handler.0, message)
    }
}

impl Team<'_> {
    /// Sends a copy of `message` to a member, which runs `handler` on it. It waits only for room.
    ///
    /// Messages may arrive in any order, and a barrier does not wait for them. A reply tells that one has run.
    #[inline(always)]
    pub fn request<M: Message + ?Sized>(&self, rank: Rank, handler: Request<M>, message: &M) -> Result<()> {
        let peer = self.world_rank(rank)?;
        with_context(
            #[inline(always)]
            |cx| send(cx, peer, SendFlags::REQUEST, handler.0, message),
        )
    }

    /// The size of the longest request or reply.
    pub fn max_message_bytes(&self) -> usize {
        job().engine.transport.max_medium()
    }
}

#[inline(always)]
fn send<M: Message + ?Sized>(cx: &Context, peer: Rank, flags: SendFlags, handler: u8, message: &M) -> Result<()> {
    #[cold]
    #[inline(never)]
    fn unfit(name: &str, len: usize, alignment: usize, limit: usize) -> Result<()> {
        if len > limit {
            refuse!("a message of {len} bytes is over the limit of {limit}; send it in parts, or put it in a segment");
        }
        refuse!("`{name}` is aligned to {alignment} bytes, but a message can be to at most {MOST_ALIGNMENT}")
    }
    let (bytes, limit) = (message.as_bytes(), cx.engine.transport.max_medium());
    if bytes.len() > limit || align_of_val(message) > MOST_ALIGNMENT {
        return unfit(type_name::<M>(), bytes.len(), align_of_val(message), limit);
    }
    let header = AmHeader { target: Target::primary(peer), flags, handler, arguments: &[] };
    // SAFETY: a Medium's payload is only read, and only during the call.
    am::send_medium(cx, header, unsafe { Span::new(bytes.as_ptr(), bytes.len()) }).map_err(Error::of_call)
}

/// Relies on nothing about the sender's type, whose name may be all that it has in common with `M`.
#[inline(always)]
pub(crate) fn decode<'a, M: Message + ?Sized>(token: &'a am::Token<'_>) -> Result<&'a M> {
    #[cold]
    #[inline(never)]
    fn unfit(name: &str, len: usize) -> Error {
        Error::new(format_args!("its {len} bytes are not a `{name}`; run the same program on every rank"))
    }
    // SAFETY: a Medium's payload is this thread's alone while its handler runs.
    let bytes = unsafe { &*token.payload };
    M::ref_from_bytes(bytes).map_err(|_| unfit(type_name::<M>(), bytes.len()))
}
