//! Carries a shape to or from a peer.

use std::sync::atomic::{Ordering, fence};

use super::{Part, Shape, Step, wire};
use crate::conduit::SharedMemory;
use crate::event::{Attempt, Category, Operation, Pledge};
use crate::object::Target;
use crate::rma::{Release, Remote};
use crate::transport::{Delivery, Kind, Manner, damaged};
use crate::{Caller, Job, Span};

/// Where one packed part of a get goes. It has its own description, so the client's lists are free on return.
struct Landing {
    pledge: Pledge,
    description: wire::Owned,
}

impl<S: SharedMemory> Job<S> {
    /// Does the whole transfer now if all of its remote side is mapped here, and returns whether it did.
    ///
    /// # Safety
    /// The local side is valid here, and the remote side in the peer.
    #[inline(always)]
    pub unsafe fn copy_if_mapped(&self, target: Target, shape: &Shape<'_>) -> bool {
        let (segment, remote, span) = (self.segment_of(target), shape.remote, &shape.span);
        let shift = match segment.mapped {
            Some(here) if segment.contains(span.start, span.len()) => here.wrapping_sub(segment.start),
            _ if target.peer == self.topology.rank => 0,
            _ => return false,
        };
        // SAFETY: the caller's promise.
        unsafe { shape.copy(remote.pick(shift, 0), remote.pick(0, shift)) };
        fence(Ordering::AcqRel);
        true
    }
}

impl<S: SharedMemory> Caller<S> {
    /// Counts in [`Category::PUT`].
    ///
    /// # Safety
    /// The source is valid here until `release` says, and the destination is the remote side and valid there.
    #[inline]
    pub(super) unsafe fn put_shape(
        &self,
        operation: &'static Operation,
        target: Target,
        manner: Manner,
        shape: &Shape<'_>,
        release: Release,
    ) -> Attempt {
        // SAFETY: the caller's promise.
        if unsafe { self.job.copy_if_mapped(target, shape) } {
            return Ok(());
        }
        let segment = self.job.segment_of(target);
        // SAFETY: the caller's promise, and a message has room for its description and its data.
        self.each_step(manner, shape, |step, manner| unsafe {
            match step {
                Step::Contiguous { to, from, len } if segment.contains(to, len) => {
                    self.put(operation, Remote { target, address: to, manner }, Span::at(from, len), release)
                }
                Step::Contiguous { to, from, len } => {
                    self.put_packed(operation, Remote { target, address: to, manner }, Span::at(from, len))
                }
                Step::Packed { to, from } => {
                    let data_offset = wire::description_len(&to);
                    let mut draft = self.service(target.peer, manner, 1, data_offset + to.len)?;
                    let payload = draft.payload().as_mut_ptr();
                    wire::describe(&to, payload);
                    from.gather(0, payload.expose_provenance() + data_offset);
                    draft.send(
                        Kind::Scatter,
                        &[operation.pledge(target.peer, Category::PUT).into_word()],
                        data_offset + to.len,
                    );
                    Ok(())
                }
            }
        })
    }

    /// Counts in [`Category::GET`].
    ///
    /// # Safety
    /// The destination is valid here until completion, and the source is the remote side and valid there.
    #[inline]
    pub unsafe fn get_scattered(
        &self,
        operation: &'static Operation,
        target: Target,
        manner: Manner,
        shape: &Shape<'_>,
    ) -> Attempt {
        // SAFETY: the caller's promise.
        if unsafe { self.job.copy_if_mapped(target, shape) } {
            return Ok(());
        }
        let segment = self.job.segment_of(target);
        // SAFETY: the caller's promise, and a message has room for its description.
        self.each_step(manner, shape, |step, manner| unsafe {
            match step {
                Step::Contiguous { to, from, len } if segment.contains(from, len) => {
                    self.get(operation, Remote { target, address: from, manner }, Span::at(to, len))
                }
                Step::Contiguous { to, from, len } => {
                    self.get_packed(operation, Remote { target, address: from, manner }, Span::at(to, len))
                }
                Step::Packed { to, from } => {
                    let len = wire::description_len(&from);
                    let mut draft = self.service(target.peer, manner, 1, len)?;
                    wire::describe(&from, draft.payload().as_mut_ptr());
                    let landing = Landing {
                        pledge: operation.pledge(target.peer, Category::GET),
                        description: wire::Owned::of(&to),
                    };
                    draft.send(Kind::Gather, &[Box::into_raw(Box::new(landing)).expose_provenance()], len);
                    Ok(())
                }
            }
        })
    }

    /// Only the first step can be refused.
    #[inline(never)]
    fn each_step(
        &self,
        mut manner: Manner,
        shape: &Shape<'_>,
        mut take: impl FnMut(Step<'_>, Manner) -> Attempt,
    ) -> Attempt {
        let first_manner = manner;
        shape.steps(self.job.longest_packed, self.job.max_medium, |step| {
            take(step, manner).inspect(|()| manner = manner.patient())
        })?;
        self.after_sending(first_manner);
        Ok(())
    }

    pub(crate) fn on_scatter(&self, delivery: &Delivery<'_>) {
        let [pledge] = delivery.words();
        let (part, data) = described(delivery, |part| part.len);
        // SAFETY: the sender's client named this memory as the destination.
        unsafe { part.scatter(0, data.as_ptr().expose_provenance()) };
        self.reply_done(delivery.source, pledge);
    }

    pub(crate) fn on_gather(&self, delivery: &Delivery<'_>) {
        let landing: [usize; 1] = delivery.words();
        let (part, _) = described(delivery, |_| 0);
        let mut draft = self.service(delivery.source, Manner::REPLY, 1, part.len).expect("a reply waits for room");
        // SAFETY: the sender's client named this memory as the source.
        unsafe { part.gather(0, draft.payload().as_mut_ptr().expose_provenance()) };
        draft.send(Kind::Gathered, &landing, part.len);
    }
}

/// The part that a request describes, and the data after it.
fn described<'a>(delivery: &'a Delivery<'_>, data_len: fn(&Part<'_>) -> usize) -> (Part<'a>, &'a [u8]) {
    let whole = wire::read(delivery.payload).filter(|(part, data)| data.len() == data_len(part));
    whole.unwrap_or_else(|| damaged(delivery.source))
}

pub(crate) fn on_gathered(delivery: &Delivery<'_>) {
    let [landing] = delivery.words();
    // SAFETY: the peer returns, once, the box that `get_scattered` sent.
    let landing = unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut::<Landing>(landing)) };
    let part = landing.description.part();
    if part.len != delivery.payload.len() {
        damaged(delivery.source);
    }
    // SAFETY: the client lends its destination until the pledge is fulfilled.
    unsafe { part.scatter(0, delivery.payload.as_ptr().expose_provenance()) };
    landing.pledge.fulfil();
}
