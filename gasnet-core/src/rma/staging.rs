//! The local side of a native transfer, and what must be undone when the network reports it complete.

use super::bounce::Bounce;
use crate::Span;
use crate::conduit::{LocalKey, Ticket};
use crate::event::Pledge;
use crate::transport::NetworkTransport;

/// What stands between the client's memory and the adapter.
pub enum Stage {
    /// Nothing.
    Direct,
    /// A copy of a put's source.
    Copy(#[expect(dead_code, reason = "it is only kept alive")] Vec<u8>),
    /// For a get, with the memory that the data then goes to.
    Bounce(Bounce, Option<Span>),
    /// A registration for this transfer alone, which so can never go stale.
    Pinned(LocalKey),
}

#[repr(align(64))]
struct Staged {
    pledge: Pledge,
    stage: Stage,
}

/// A direct transfer's ticket is its pledge, so that it needs no memory.
pub fn ticket(pledge: Pledge, stage: Stage) -> Ticket {
    Ticket(match stage {
        Stage::Direct => pledge.into_word(),
        stage => Box::into_raw(Box::new(Staged { pledge, stage })).expose_provenance() | Pledge::SPARE_BIT,
    })
}

/// Finishes a transfer that is complete.
///
/// # Safety
/// The ticket came from [`ticket`] or is a pledge's word, and is used once.
pub unsafe fn redeem(link: &NetworkTransport, ticket: Ticket) {
    // SAFETY: the caller's promise.
    unsafe { close(link, ticket, true) }
}

/// Takes back a transfer that the network refused.
///
/// # Safety
/// As for [`redeem`].
pub unsafe fn revoke(link: &NetworkTransport, ticket: Ticket) {
    // SAFETY: the caller's promise.
    unsafe { close(link, ticket, false) }
}

/// # Safety
/// As for [`redeem`].
unsafe fn close(link: &NetworkTransport, Ticket(word): Ticket, has_happened: bool) {
    if word & Pledge::SPARE_BIT == 0 {
        // SAFETY: without the bit, the word is a pledge's.
        return unsafe { Pledge::from_word(word) }.fulfil();
    }
    // SAFETY: with the bit, it is the box's address.
    let staged = unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut::<Staged>(word ^ Pledge::SPARE_BIT)) };
    match staged.stage {
        Stage::Direct | Stage::Copy(_) => {}
        Stage::Bounce(bounce, destination) => {
            if let Some(destination) = destination.filter(|_| has_happened) {
                destination.copy_from(bounce.span);
            }
            link.bounce.as_ref().expect("the buffer came from it").give_back(&*link.network, bounce);
        }
        // SAFETY: the key's one transfer is over.
        Stage::Pinned(key) => unsafe { link.network.deregister(key) },
    }
    staged.pledge.fulfil();
}
