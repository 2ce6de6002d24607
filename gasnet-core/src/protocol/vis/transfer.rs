//! Carries a shape to or from a peer.

use gasnet_base::settings::general::VIS_MAXCHUNK;
use gasnet_base::{Rank, Result};

use super::offered::OfferedPuts;
use super::shape::Sides;
use super::{Fragment, Shape, VisStep, wire};
use crate::completion::{Category, Completion, CompletionRef};
use crate::memory::{Memory, Path, Purpose, Span, mapped};
use crate::progress::{CallResult, Context, SendFlags};
use crate::protocol::message::{Message, message, reply_done};
use crate::protocol::rma::{self, LocalCompletion, Remote};
use crate::topology::Target;

message! {
    /// Its payload is a description of the destination, and then the data.
    struct Scatter {
        part: usize,
    }
}

message! {
    /// Its payload is a description of the source.
    struct Gather {
        /// The address of an [`UnpackContext`].
        unpack: usize,
    }
}

message! {
    /// Its payload is the data.
    struct Gathered {
        unpack: usize,
    }
}

/// Where one packed part of a get goes. It has its own description, so the client's lists are free on return.
struct UnpackContext {
    part: CompletionRef,
    description: wire::OwnedDescription,
}

pub struct Vis {
    /// Longer pieces go by contiguous put and get.
    longest_packed: usize,
    offered: OfferedPuts,
}

/// Does the whole transfer now if all of its remote side is mapped here, and returns whether it did.
///
/// # Safety
/// The local side is valid here, and the remote side in the peer.
#[inline(always)]
pub unsafe fn copy_if_mapped(memory: &Memory, target: Target, shape: &Shape<'_>) -> bool {
    let (remote, span) = (shape.remote, &shape.span);
    let Ok(Path::Copy(here)) = memory.path(target, span.start, span.len(), Purpose::Scattered) else { return false };
    let shift = here.wrapping_sub(span.start);
    // SAFETY: the caller's promise.
    unsafe { shape.copy(remote.pick(shift, 0), remote.pick(0, shift)) };
    mapped::end_scattered();
    true
}

impl Vis {
    pub(crate) fn new(neighbors: usize) -> Result<Self> {
        Ok(Self { longest_packed: VIS_MAXCHUNK.read()?.0, offered: OfferedPuts::new(neighbors) })
    }

    /// A [`put`](Self::put) whose caller goes on to other work. One to mapped memory may then complete later too: in a
    /// poll, or in [`settle`](Self::settle).
    ///
    /// # Safety
    /// As for `put`.
    pub unsafe fn put_nonblocking(
        &'static self,
        cx: &Context,
        completion: &Completion,
        target: Target,
        flags: SendFlags,
        shape: &Shape<'_>,
        local: LocalCompletion,
    ) -> CallResult {
        // SAFETY: the caller's promise.
        unsafe {
            let is_started = shape.is_sparse_put() && self.offered.put(cx, completion, target, shape);
            if is_started { Ok(()) } else { self.put(cx, completion, target, flags, shape, local) }
        }
    }

    /// For a test that does not poll: lets puts to mapped memory complete all the same. It runs no handler.
    #[inline]
    pub fn settle(&self, cx: &Context) {
        self.offered.settle_if_pending(cx.engine);
    }

    /// Counts in [`Category::PUT`].
    ///
    /// # Safety
    /// The source is valid here until `local` says, and the destination is the remote side and valid there.
    pub unsafe fn put(
        &self,
        cx: &Context,
        completion: &Completion,
        target: Target,
        flags: SendFlags,
        shape: &Shape<'_>,
        local: LocalCompletion,
    ) -> CallResult {
        // SAFETY: the caller's promise, and a message has room for its description and its data.
        unsafe {
            self.each_step(cx, target, flags, shape, |step, flags| match step {
                VisStep::Contiguous { to, from, len } => {
                    let to = Remote { target, address: to, flags };
                    rma::put_for(Purpose::Scattered, cx, completion, to, Span::at(from, len), local)
                }
                VisStep::Packed { to, from } => {
                    let data_offset = wire::description_len(&to);
                    let mut reserved = Scatter::reserve(cx, target.peer, flags, data_offset + to.len)?;
                    let payload = reserved.payload();
                    wire::describe(&to, payload);
                    from.gather(0, payload[data_offset..].as_mut_ptr().expose_provenance());
                    reserved.send(Scatter { part: completion.add(target.peer, Category::PUT).into_word() });
                    Ok(())
                }
            })
        }
    }

    /// Counts in [`Category::GET`].
    ///
    /// # Safety
    /// The destination is valid here until completion, and the source is the remote side and valid there.
    pub unsafe fn get(
        &self,
        cx: &Context,
        completion: &Completion,
        target: Target,
        flags: SendFlags,
        shape: &Shape<'_>,
    ) -> CallResult {
        // SAFETY: the caller's promise, and a message has room for its description.
        unsafe {
            self.each_step(cx, target, flags, shape, |step, flags| match step {
                VisStep::Contiguous { to, from, len } => {
                    let from = Remote { target, address: from, flags };
                    rma::get_for(Purpose::Scattered, cx, completion, from, Span::at(to, len))
                }
                VisStep::Packed { to, from } => {
                    let mut reserved = Gather::reserve(cx, target.peer, flags, wire::description_len(&from))?;
                    wire::describe(&from, reserved.payload());
                    let part = completion.add(target.peer, Category::GET);
                    let unpack = Box::new(UnpackContext { part, description: wire::OwnedDescription::of(&to) });
                    reserved.send(Gather { unpack: Box::into_raw(unpack).expose_provenance() });
                    Ok(())
                }
            })
        }
    }

    /// Only the first step can be refused.
    ///
    /// # Safety
    /// As for [`copy_if_mapped`].
    #[inline]
    unsafe fn each_step(
        &self,
        cx: &Context,
        target: Target,
        first_flags: SendFlags,
        shape: &Shape<'_>,
        mut take: impl FnMut(VisStep<'_>, SendFlags) -> CallResult,
    ) -> CallResult {
        // SAFETY: the caller's promise.
        if unsafe { copy_if_mapped(&cx.engine.memory, target, shape) } {
            return Ok(());
        }
        let mut flags = first_flags;
        shape.steps(self.longest_packed, even_room(shape, cx.engine.transport.max_medium()), |step| {
            take(step, flags).inspect(|()| flags = flags.blocking())
        })?;
        cx.after_sending(first_flags);
        Ok(())
    }
}

/// The room that cuts a strided transfer into equal messages, so that the peer scatters one while the next is packed.
fn even_room(shape: &Shape<'_>, most: usize) -> usize {
    const USUAL_DESCRIPTION: usize = 256;
    let messages = shape.bytes().div_ceil(most - USUAL_DESCRIPTION);
    match shape.sides {
        Sides::Strided(_) if messages > 1 => shape.bytes().div_ceil(messages) + USUAL_DESCRIPTION,
        _ => most,
    }
}

pub(crate) fn on_scatter(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Scatter { part }, payload) = Scatter::read(cx, source, body);
    let (place, data) = described(cx, source, payload, |place| place.len);
    // SAFETY: the sender's caller vouched for this destination.
    unsafe { place.scatter(0, data.as_ptr().expose_provenance()) };
    reply_done(cx, source, part);
}

pub(crate) fn on_gather(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Gather { unpack }, payload) = Gather::read(cx, source, body);
    let (place, _) = described(cx, source, payload, |_| 0);
    let mut reserved = Gathered::reserve(cx, source, SendFlags::REPLY, place.len).expect("a reply waits for room");
    // SAFETY: the sender's caller vouched for this source.
    unsafe { place.gather(0, reserved.payload().as_mut_ptr().expose_provenance()) };
    reserved.send(Gathered { unpack });
}

/// The part that a request describes, and the data after it.
pub(super) fn described<'a>(
    cx: &Context,
    source: Rank,
    payload: &'a [u8],
    data_len: fn(&Fragment<'_>) -> usize,
) -> (Fragment<'a>, &'a [u8]) {
    wire::read(payload).filter(|(part, data)| data.len() == data_len(part)).unwrap_or_else(|| cx.engine.damaged(source))
}

pub(crate) fn on_gathered(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Gathered { unpack }, data) = Gathered::read(cx, source, body);
    // SAFETY: the peer returns, once, the box that `get` sent.
    let unpack = unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut::<UnpackContext>(unpack)) };
    let place = unpack.description.fragment();
    if place.len != data.len() {
        cx.engine.damaged(source);
    }
    // SAFETY: the client lends its destination until the part is complete.
    unsafe { place.scatter(0, data.as_ptr().expose_provenance()) };
    unpack.part.complete();
}
