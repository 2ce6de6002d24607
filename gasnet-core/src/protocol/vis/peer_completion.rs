//! Puts that tell their peer when the data is in place.
//!
//! The notification travels as a request, so that it has flow control, and runs its handler as a reply.

use gasnet_base::Rank;

use crate::completion::{Category, Completion};
use crate::conduit::Class;
use crate::memory::Span;
use crate::progress::{CallResult, Context, SendFlags};
use crate::protocol::am::{Am, Tag};
use crate::protocol::message::{Kind, Message};
use crate::topology::Target;
use crate::transport::Header;

/// Its payload is the handler's.
#[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C)]
struct Notification {
    tag: u32,
}

impl Message for Notification {
    const KIND: Kind = Kind::PeerCompletion;
}

/// A Medium handler to run at the target of a put.
#[derive(Clone, Copy)]
pub struct PeerCompletion {
    pub handler: u8,
    /// No longer than the least Medium limit.
    pub payload: Span,
}

impl PeerCompletion {
    /// Calls `put`, which must wait for room and keep its source until completion, and notifies the target after it.
    ///
    /// # Safety
    /// The payload is valid until `completion` is done in [`Category::SOURCE`].
    pub unsafe fn after(
        self,
        cx: &Context,
        completion: &Completion,
        target: Target,
        put: impl FnOnce(&Completion) -> CallResult,
    ) -> CallResult {
        let send = move |cx: &Context, flags| {
            Notification { tag: Tag::new(target, self.handler, 0).0 }.send(cx, target.peer, flags, self.payload)
        };
        let own = cx.events.open();
        put(&own)?;
        let Err(pending) = cx.events.test(own.close()) else {
            return send(cx, SendFlags::REQUEST).inspect(|()| cx.after_sending(SendFlags::REQUEST));
        };
        // The client's completion stays open until the notification is sent, so its waits supply the polls.
        let (mut pending, mut part) =
            (Some(pending), Some(completion.add(target.peer, Category::PUT | Category::SOURCE)));
        cx.defer(move |cx| {
            pending = pending.take().and_then(|event| cx.events.test(event).err());
            let is_sent = pending.is_none() && send(cx, SendFlags { immediate: true, ..SendFlags::REQUEST }).is_ok();
            part.take_if(|_| is_sent).map(|part| part.complete()).is_some()
        });
        Ok(())
    }
}

pub(crate) fn on_peer_completion(cx: &Context, am: &'static Am, source: Rank, body: &mut [u8]) {
    let (Notification { tag }, payload) = Notification::read(cx, source, body);
    am.on_medium(cx, Class::Reply, Header::new(source, Kind::Medium as u8, tag), payload);
}
