//! Long messages: a copy into a mapped segment or a put, which the header then follows; or parts inside messages.

use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::Rank;
use zerocopy::IntoBytes;

use super::deliver::{Arrival, split_body};
use super::send::{check_arguments, check_payload};
use super::tag::arguments_len;
use super::{Am, AmCategory, AmHeader, MAX_LONG};
use crate::completion::{Category, Completion};
use crate::conduit::{Class, RemoteKey};
use crate::memory::{Path, Purpose, Span, mapped};
use crate::progress::{CallResult, Context, WaitReason};
use crate::protocol::message::{Message, message};
use crate::protocol::rma::{RdmaRequest, Remote};
use crate::transport::{Header, Opcode, Reservation};

message! {
    /// It follows the arguments.
    struct Long {
        destination: usize,
        len: usize,
    }
}

message! {
    /// It follows the arguments, and its payload is the part.
    struct LongPart {
        destination: usize,
        len: usize,
        number: usize,
        offset: usize,
    }
}

impl Am {
    /// With a completion, the source is free when its [`Category::MESSAGE`] is done. Without, on return.
    ///
    /// # Safety
    /// The source is valid until then, and the target has lent the destination for this write.
    pub unsafe fn send_long(
        &self,
        cx: &Context,
        header: AmHeader<'_>,
        source: Span,
        destination: usize,
        completion: Option<&Completion>,
    ) -> CallResult {
        check_arguments(header.arguments.len())?;
        check_payload(AmCategory::Long, source.len(), MAX_LONG)?;
        if source.is_empty() {
            send_header(cx, reserve_header(cx, header)?, header, destination, 0);
        } else {
            let purpose = Purpose::Long { frees_source: completion.is_none() };
            match cx.engine.memory.path(header.target, destination, source.len(), purpose)? {
                Path::Copy(here) => copy(cx, header, source, destination, here)?,
                Path::Rdma(key) => put(cx, header, source, destination, key, completion, &self.copied_longs)?,
                Path::Messages => self.send_parts(cx, header, source, destination)?,
            }
        }
        cx.after_sending(header.flags);
        Ok(())
    }

    fn send_parts(&self, cx: &Context, header: AmHeader<'_>, source: Span, destination: usize) -> CallResult {
        let most = cx.engine.transport.max_medium();
        let number = if source.len() <= most { 0 } else { self.next_long.fetch_add(1, Relaxed) };
        let (at, mut flags) = (arguments_len(header.arguments.len()), header.flags);
        for (offset, part) in source.parts(most) {
            let mut reservation = cx.reserve(header.target.peer, flags, at + LongPart::PADDED + part.len())?;
            let (fields, payload) = reservation.body()[at..].split_at_mut(LongPart::PADDED);
            fields.copy_from_slice(LongPart { destination, len: source.len(), number, offset }.as_bytes());
            part.read_into(payload);
            header.commit(cx, reservation, LongPart::KIND, LongPart::PADDED + part.len());
            flags = flags.blocking();
        }
        Ok(())
    }

    pub(crate) fn on_long(&'static self, cx: &Context, class: Class, header: Header, body: &mut [u8]) {
        let (arguments, rest) = split_body(cx, header, body);
        let (Long { destination, len }, _) = Long::read(cx, header.source(), rest);
        // SAFETY: the sender's caller vouched for the destination.
        let payload = unsafe { Span::at(destination, len) };
        self.deliver(cx, Arrival { header, class, category: AmCategory::Long, arguments, payload });
    }

    pub(crate) fn on_long_part(&'static self, cx: &Context, class: Class, header: Header, body: &mut [u8]) {
        let (arguments, rest) = split_body(cx, header, body);
        let (LongPart { destination, len, number, offset }, part) = LongPart::read(cx, header.source(), rest);
        if offset > len || part.len() > len - offset {
            cx.engine.damaged(header.source());
        }
        // SAFETY: the sender's caller vouched for the destination.
        let payload = unsafe { Span::at(destination, len) };
        payload.part(offset, part.len()).write(part);
        if part.len() == len || self.completes_long((header.source(), number), part.len(), len) {
            self.deliver(cx, Arrival { header, class, category: AmCategory::Long, arguments, payload });
        }
    }

    fn completes_long(&self, long: (Rank, usize), arrived: usize, len: usize) -> bool {
        let mut partial = self.partial.lock().unwrap();
        let received = partial.entry(long).or_default();
        *received += arrived;
        *received == len && partial.remove(&long).is_some()
    }
}

fn reserve_header(cx: &Context, header: AmHeader<'_>) -> CallResult<Reservation<'static>> {
    cx.reserve(header.target.peer, header.flags, arguments_len(header.arguments.len()) + Long::PADDED)
}

fn send_header(cx: &Context, mut reservation: Reservation<'_>, header: AmHeader<'_>, destination: usize, len: usize) {
    reservation.body()[arguments_len(header.arguments.len())..].copy_from_slice(Long { destination, len }.as_bytes());
    header.commit(cx, reservation, Long::KIND, Long::PADDED);
}

fn copy(cx: &Context, header: AmHeader<'_>, source: Span, destination: usize, here: usize) -> CallResult {
    // A refusal must leave the destination alone. Otherwise the copy comes first, to hold up no other sender.
    let early = header.flags.immediate.then(|| reserve_header(cx, header)).transpose()?;
    // SAFETY: the range is mapped here, and lent.
    mapped::put(unsafe { Span::at(here, source.len()) }, source);
    let reservation = early.map_or_else(|| reserve_header(cx, header), Ok)?;
    send_header(cx, reservation, header, destination, source.len());
    Ok(())
}

fn put(
    cx: &Context,
    header: AmHeader<'_>,
    source: Span,
    destination: usize,
    key: RemoteKey,
    completion: Option<&Completion>,
    copied_longs: &Completion,
) -> CallResult {
    let AmHeader { target, flags, .. } = header;
    if flags.immediate {
        // Only a look: handlers that run while the put waits may need the buffer.
        drop(reserve_header(cx, header)?);
    }
    let is_ordered = cx.engine.memory.rma_limits().is_some_and(|limits| limits.orders_put_before_message);
    let request =
        RdmaRequest::new(Opcode::Put, Remote { target, address: destination, flags }, key, source, Category::MESSAGE);
    let request = request.preceding(is_ordered.then_some(flags.class));
    let put = |completion: &Completion| request.post(cx, completion);
    let follow = |()| {
        let reservation = reserve_header(cx, AmHeader { flags: flags.blocking(), ..header })?;
        send_header(cx, reservation, header, destination, source.len());
        Ok(())
    };
    let reason = WaitReason::transfer(target.peer);
    match (completion, request.copying()) {
        _ if !is_ordered => cx.blocking(flags.mask(), reason, put).and_then(follow),
        (Some(completion), _) => put(completion).and_then(follow),
        (None, Some(copying)) => copying.post(cx, copied_longs).and_then(follow),
        (None, None) => cx.blocking(flags.mask(), reason, |own| put(own).and_then(follow)),
    }
}
