//! Puts that tell their peer when the data is in place.
//!
//! The news travels as a request, so that it has flow control, and runs its handler as a reply.

use super::Shape;
use crate::conduit::{Class, SharedMemory};
use crate::event::{Attempt, Category, Operation};
use crate::object::Target;
use crate::rma::Release;
use crate::transport::frame::Header;
use crate::transport::{Delivery, Kind, Manner, ServiceDraft};
use crate::{Caller, Span, fatal};

/// `GEX_VIS_MAX_PEERCOMPLETION`.
const MAX_PEER_COMPLETION: usize = 127;

/// What a thread's next put will announce.
#[derive(Clone, Copy)]
pub struct PeerCompletion {
    handler: u8,
    payload: Span,
}

impl<S: SharedMemory> Caller<S> {
    /// Handler 0 disarms.
    pub fn arm_peer_completion(&self, handler: u8, payload: Span) {
        if handler != 0 && payload.len() > MAX_PEER_COMPLETION {
            fatal!(
                "gex_VIS_SetPeerCompletionHandler: a payload of {} bytes is over GEX_VIS_MAX_PEERCOMPLETION \
                 ({MAX_PEER_COMPLETION}); send the rest in the put",
                payload.len()
            );
        }
        self.peer_completion.set((handler != 0).then_some(PeerCompletion { handler, payload }));
    }

    #[inline]
    pub fn is_peer_completion_armed(&self) -> bool {
        self.peer_completion.get().is_some()
    }

    /// Counts in [`Category::PUT`], and ends with the peer completion that this thread has armed.
    ///
    /// # Safety
    /// The source is valid here until `release` says, and the destination is the remote side and valid there.
    #[inline]
    pub unsafe fn put_scattered(
        &self,
        operation: &'static Operation,
        target: Target,
        manner: Manner,
        shape: &Shape<'_>,
        release: Release,
    ) -> Attempt {
        // SAFETY: the caller's promise, and an announced put holds the source until it is complete.
        let put = |operation, manner, release| unsafe { self.put_shape(operation, target, manner, shape, release) };
        match self.peer_completion.take() {
            None => put(operation, manner, release),
            Some(completion) => {
                self.put_and_announce(operation, target, completion, |own| {
                    put(own, manner.patient(), Release::WithCompletion)
                });
                Ok(())
            }
        }
    }

    #[inline(never)]
    fn put_and_announce(
        &self,
        operation: &'static Operation,
        target: Target,
        PeerCompletion { handler, payload }: PeerCompletion,
        put: impl FnOnce(&'static Operation) -> Attempt,
    ) {
        let header = Header::new(self.job.topology.rank, target, Kind::Medium, handler, 0);
        let send = move |mut draft: ServiceDraft<'_, S>| {
            payload.read_into(draft.payload());
            draft.send(Kind::PeerCompletion, &[usize::from_le_bytes(header.to_bytes())], payload.len());
        };
        let event = self.explicit(put);
        if self.test(event) {
            send(self.service(target.peer, Manner::REQUEST, 1, payload.len()).expect("a patient request waits"));
            return self.after_sending(Manner::REQUEST);
        }
        // The client's operation stays open until the news is sent, so its waits supply the polls.
        let (mut pledge, mut is_in_place) =
            (Some(operation.pledge(target.peer, Category::PUT | Category::SOURCE)), false);
        self.defer(move |caller| {
            is_in_place = is_in_place || caller.test(event);
            let room = is_in_place.then(|| caller.try_service(target.peer, Class::Request, 1, payload.len()));
            let Some(draft) = room.flatten() else { return false };
            send(draft);
            pledge.take().expect("a chore ends once").fulfil();
            true
        });
    }

    pub(crate) fn on_peer_completion(&self, delivery: Delivery<'_>) {
        let [header] = delivery.words();
        self.on_medium(Class::Reply, Header::from_bytes(header.to_le_bytes()), delivery.payload);
    }
}
