//! Long messages: a copy into a mapped segment, a put that the announcement follows, or parts inside messages.

use std::sync::atomic::Ordering::Relaxed;

use super::send::{arguments_len, refuse_payload};
use super::{Envelope, MAX_LONG};
use crate::conduit::{Class, RemoteKey, SharedMemory};
use crate::event::{Attempt, Category, Operation};
use crate::progress::Awaited;
use crate::rma::{NativePut, Release, mapped};
use crate::transport::frame::{Header, split_words, write_words};
use crate::transport::{Draft, Kind, damaged};
use crate::{Caller, Rank, Span};

/// Up to here a second copy costs less than a put.
const PACKED_LIMIT: usize = 8 * 1024;
/// The same, where the announcement would have to wait a round trip for the put.
const UNORDERED_PACKED_LIMIT: usize = 128 * 1024;
/// The same, where that wait would last until the target polls.
const UNPOLLED_PACKED_LIMIT: usize = 1 << 20;
const LONG_WORDS: usize = 2;
const PART_WORDS: usize = 4;

impl<S: SharedMemory> Caller<S> {
    /// With an operation, the source is free when its [`Category::MESSAGE`] is done. Without, on return.
    pub fn send_long(
        &self,
        envelope: Envelope<'_>,
        source: Span,
        destination: usize,
        operation: Option<&'static Operation>,
    ) -> Attempt {
        let Envelope { target, manner, .. } = envelope;
        if source.len() > MAX_LONG {
            refuse_payload("", manner.class, Kind::Long, source.len(), MAX_LONG);
        }
        if source.is_empty() {
            self.announce(self.draft_announcement(envelope)?, envelope, destination, 0);
        } else {
            let call = if manner.class == Class::Request { "gex_AM_RequestLong" } else { "gex_AM_ReplyLong" };
            let segment = self.job.segment_around(call, target, destination, source.len());
            match (segment.local_address(destination), segment.key) {
                (Some(here), _) => self.copy_long(envelope, source, destination, here)?,
                (None, Some(key)) if self.prefers_put(target.peer, source.len(), operation.is_none()) => {
                    self.put_long(envelope, source, destination, key, operation)?
                }
                _ => self.pack_long(envelope, source, destination)?,
            }
        }
        self.after_sending(manner);
        Ok(())
    }

    fn prefers_put(&self, peer: Rank, len: usize, frees_source: bool) -> bool {
        let limits = &self.link().limits;
        let limit = match limits.orders_put_before_message {
            is_ordered if limits.rma_needs_target_polls && (frees_source || !is_ordered) => UNPOLLED_PACKED_LIMIT,
            true => PACKED_LIMIT,
            false => UNORDERED_PACKED_LIMIT,
        };
        len > limit && self.job.topology.neighbour(peer).is_none()
    }

    fn draft_announcement(&self, envelope: Envelope<'_>) -> Attempt<Draft<S>> {
        let len = arguments_len(envelope.arguments.len()) + LONG_WORDS * size_of::<usize>();
        self.draft(envelope.target.peer, envelope.manner, len)
    }

    fn announce(&self, mut draft: Draft<S>, envelope: Envelope<'_>, destination: usize, len: usize) {
        write_words(&mut draft.body()[arguments_len(envelope.arguments.len())..], &[destination, len]);
        self.seal(draft, envelope, Kind::Long, LONG_WORDS * size_of::<usize>());
    }

    fn copy_long(&self, envelope: Envelope<'_>, source: Span, destination: usize, here: usize) -> Attempt {
        // A refusal must leave the destination alone. Otherwise the copy comes first, to hold up no other sender.
        let early = envelope.manner.immediate.then(|| self.draft_announcement(envelope)).transpose()?;
        // SAFETY: the range is within a mapped segment.
        mapped::put(unsafe { Span::at(here, source.len()) }, source);
        let draft = early.map_or_else(|| self.draft_announcement(envelope), Ok)?;
        self.announce(draft, envelope, destination, source.len());
        Ok(())
    }

    fn put_long(
        &self,
        envelope: Envelope<'_>,
        source: Span,
        destination: usize,
        key: RemoteKey,
        operation: Option<&'static Operation>,
    ) -> Attempt {
        let Envelope { target, manner, .. } = envelope;
        if manner.immediate {
            // Only a look: handlers that run while the put waits may need the buffer.
            self.cancel(self.draft_announcement(envelope)?);
        }
        let is_ordered = self.link().limits.orders_put_before_message;
        let put = |operation| {
            let precedes = is_ordered.then_some(manner.class);
            let put = NativePut { peer: target.peer, key, destination, source, precedes, manner };
            self.put_native(put, operation, Category::MESSAGE, Release::WithCompletion)
        };
        let announce = || {
            let draft = self.draft_announcement(Envelope { manner: manner.patient(), ..envelope })?;
            self.announce(draft, envelope, destination, source.len());
            Ok(())
        };
        let put_and_announce = |operation| put(operation).and_then(|()| announce());
        let awaited = Awaited::Transfer(target.peer);
        match operation {
            _ if !is_ordered => self.blocking_with(manner.intake(), awaited, put).and_then(|()| announce()),
            Some(operation) => put_and_announce(operation),
            None => self.blocking_with(manner.intake(), awaited, put_and_announce),
        }
    }

    fn pack_long(&self, envelope: Envelope<'_>, source: Span, destination: usize) -> Attempt {
        let is_whole = source.len() <= self.job.max_medium;
        let number = if is_whole { 0 } else { self.job.inbound.next_long.fetch_add(1, Relaxed) };
        let (words_at, words_len) = (arguments_len(envelope.arguments.len()), PART_WORDS * size_of::<usize>());
        let mut manner = envelope.manner;
        for (offset, part) in source.parts(self.job.max_medium) {
            let mut draft = self.draft(envelope.target.peer, manner, words_at + words_len + part.len())?;
            write_words(&mut draft.body()[words_at..], &[destination, source.len(), number, offset]);
            part.read_into(&mut draft.body()[words_at + words_len..]);
            self.seal(draft, envelope, Kind::LongPart, words_len + part.len());
            manner = manner.patient();
        }
        Ok(())
    }

    pub(crate) fn on_long(&self, class: Class, kind: Kind, header: Header, body: &mut [u8]) {
        let source = header.origin().peer;
        let (arguments, rest) =
            body.split_at_mut_checked(arguments_len(header.count())).unwrap_or_else(|| damaged(source));
        let (destination, len) = match split_words(rest, if kind == Kind::Long { LONG_WORDS } else { PART_WORDS }) {
            Some((&[destination, len], _)) => (destination, len),
            Some((&[destination, len, number, offset], part)) if part.len() <= len.saturating_sub(offset) => {
                // SAFETY: the sender checked that the whole range is within this rank's segment.
                unsafe { Span::at(destination + offset, part.len()) }.write(part);
                if part.len() < len && !self.completes_long((source, number), part.len(), len) {
                    return;
                }
                (destination, len)
            }
            _ => damaged(source),
        };
        // SAFETY: as above.
        self.deliver(class, Kind::Long, header, arguments, unsafe { Span::at(destination, len) });
    }

    fn completes_long(&self, long: (Rank, usize), arrived: usize, len: usize) -> bool {
        let mut partial = self.job.inbound.partial.lock().unwrap();
        let received = partial.entry(long).or_default();
        *received += arrived;
        *received == len && partial.remove(&long).is_some()
    }
}
