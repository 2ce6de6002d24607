//! Put, get and fill inside messages. They reach any address of the peer, but only while it polls.

use gasnet_base::Rank;

use super::Remote;
use crate::completion::{Category, Completion, CompletionRef};
use crate::memory::Span;
use crate::progress::{CallResult, Context};
use crate::protocol::message::{Message, message, reply_done};

message! {
    /// Its payload is the data.
    struct Put {
        part: usize,
        address: usize,
    }
}

message! {
    struct Fill {
        part: usize,
        address: usize,
        len: usize,
        byte: usize,
    }
}

message! {
    struct Get {
        part: usize,
        destination: usize,
        address: usize,
        len: usize,
    }
}

message! {
    /// Its payload is the data.
    struct GetReply {
        part: usize,
        destination: usize,
    }
}

/// The source is free on return.
pub(super) fn put(cx: &Context, completion: &Completion, mut to: Remote, source: Span) -> CallResult {
    let peer = to.target.peer;
    for (offset, data) in source.parts(cx.engine.transport.max_medium()) {
        let mut reserved = Put::reserve(cx, peer, to.flags, data.len())?;
        data.read_into(reserved.payload());
        reserved.send(Put { part: completion.add(peer, Category::PUT).into_word(), address: to.address + offset });
        to.flags = to.flags.blocking();
    }
    Ok(())
}

pub(crate) fn on_put(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Put { part, address }, data) = Put::read(cx, source, body);
    // SAFETY: the sender's caller vouched for this destination.
    unsafe { Span::at(address, data.len()) }.write(data);
    reply_done(cx, source, part);
}

pub(super) fn fill(cx: &Context, completion: &Completion, to: Remote, byte: u8, len: usize) -> CallResult {
    let reserved = Fill::reserve(cx, to.target.peer, to.flags, 0)?;
    let part = completion.add(to.target.peer, Category::PUT).into_word();
    reserved.send(Fill { part, address: to.address, len, byte: byte.into() });
    Ok(())
}

pub(crate) fn on_fill(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Fill { part, address, len, byte }, _) = Fill::read(cx, source, body);
    // SAFETY: the sender's caller vouched for this destination.
    unsafe { Span::at(address, len) }.fill(byte as u8);
    reply_done(cx, source, part);
}

pub(super) fn get(cx: &Context, completion: &Completion, mut from: Remote, destination: Span) -> CallResult {
    let peer = from.target.peer;
    for (offset, place) in destination.parts(cx.engine.transport.max_medium()) {
        let reserved = Get::reserve(cx, peer, from.flags, 0)?;
        let part = completion.add(peer, Category::GET).into_word();
        reserved.send(Get { part, destination: place.address(), address: from.address + offset, len: place.len() });
        from.flags = from.flags.blocking();
    }
    Ok(())
}

pub(crate) fn on_get(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Get { part, destination, address, len }, _) = Get::read(cx, source, body);
    // SAFETY: the sender's caller vouched for this source.
    GetReply { part, destination }.reply(cx, source, unsafe { Span::at(address, len) });
}

pub(crate) fn on_get_reply(cx: &Context, source: Rank, body: &mut [u8]) {
    let (GetReply { part, destination }, data) = GetReply::read(cx, source, body);
    // SAFETY: the peer returns, once, the part and the destination that `get` sent.
    unsafe {
        Span::at(destination, data.len()).write(data);
        CompletionRef::from_word(part).complete();
    }
}
