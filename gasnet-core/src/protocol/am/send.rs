//! Sending Short and Medium messages.

use super::tag::{Tag, arguments_len};
use super::{AmCategory, MAX_ARGUMENTS};
use crate::memory::Span;
use crate::progress::{CallError, CallResult, Context, SendFlags};
use crate::protocol::message::Kind;
use crate::topology::Target;
use crate::transport::{Header, Reservation};

/// All of a message but its payload.
#[derive(Clone, Copy, Debug)]
pub struct AmHeader<'a> {
    pub target: Target,
    pub flags: SendFlags,
    pub handler: u8,
    /// At most [`MAX_ARGUMENTS`].
    pub arguments: &'a [i32],
}

impl AmHeader<'_> {
    #[inline(always)]
    fn encode(self, cx: &Context, kind: Kind) -> Header {
        Header::new(cx.engine.transport.rank, kind as u8, Tag::new(self.target, self.handler, self.arguments.len()).0)
    }

    /// Adds the arguments to a reservation that holds the `rest_len` bytes after them, and sends it.
    #[inline(always)]
    pub(super) fn commit(self, cx: &Context, mut reservation: Reservation<'_>, kind: Kind, rest_len: usize) {
        write_arguments(reservation.body(), self.arguments);
        cx.commit(reservation, self.encode(cx, kind), arguments_len(self.arguments.len()) + rest_len);
    }
}

#[inline(always)]
fn write_arguments(body: &mut [u8], arguments: &[i32]) {
    for (place, argument) in body[..size_of_val(arguments)].as_chunks_mut().0.iter_mut().zip(arguments) {
        // SAFETY: it is a reference. The client has just stored each one, and the wider reads of `memcpy` would
        // have to wait for those stores to finish.
        *place = unsafe { std::ptr::read_volatile(argument) }.to_ne_bytes();
    }
}

#[inline(always)]
pub(super) fn check_arguments(count: usize) -> CallResult {
    #[cold]
    #[inline(never)]
    fn too_many(count: usize) -> CallError {
        CallError::invalid(format_args!("{count} arguments is over the limit of {MAX_ARGUMENTS}"))
    }
    if count > MAX_ARGUMENTS { Err(too_many(count)) } else { Ok(()) }
}

#[inline(always)]
pub(super) fn check_payload(category: AmCategory, len: usize, limit: usize) -> CallResult {
    #[cold]
    #[inline(never)]
    fn too_long(category: AmCategory, len: usize, limit: usize) -> CallError {
        let cure = if category == AmCategory::Medium { "send it in parts, or as a Long" } else { "send it in parts" };
        CallError::invalid(format_args!("a payload of {len} bytes is over the limit of {limit}; {cure}"))
    }
    if len > limit { Err(too_long(category, len, limit)) } else { Ok(()) }
}

#[inline(always)]
pub fn send_short(cx: &Context, header: AmHeader<'_>) -> CallResult {
    send(cx, header, Kind::Short, Span::EMPTY)
}

/// The payload is free on return.
#[inline(always)]
pub fn send_medium(cx: &Context, header: AmHeader<'_>, payload: Span) -> CallResult {
    check_payload(AmCategory::Medium, payload.len(), cx.engine.transport.max_medium())?;
    send(cx, header, Kind::Medium, payload)
}

#[inline(always)]
fn send(cx: &Context, header: AmHeader<'_>, kind: Kind, payload: Span) -> CallResult {
    let arguments = header.arguments;
    check_arguments(arguments.len())?;
    let offset = arguments_len(arguments.len());
    cx.send(header.target.peer, header.flags, header.encode(cx, kind), offset + payload.len(), move |body| {
        write_arguments(body, arguments);
        if kind != Kind::Short {
            payload.read_into(&mut body[offset..]);
        }
    })?;
    cx.after_sending(header.flags);
    Ok(())
}
