//! From an arrived message to the protocol that handles its kind.

use super::Job;
use crate::conduit::{Class, PollBudget, PollMask};
use crate::progress::{Context, Dispatch};
use crate::protocol::{Kind, atomic, on_done, rma, vis};
use crate::transport::Header;

/// An answer of the same size would fit one cache line. For longer ones, and for collectives, a prefetch gains nothing.
const SMALL_BODY: usize = 48;

impl Dispatch for Job {
    fn poll(&'static self, cx: &Context, mask: PollMask, budget: PollBudget) -> bool {
        cx.deliver(mask, budget, |class, message| self.dispatch(cx, class, message))
    }
}

impl Job {
    #[inline(always)]
    fn dispatch(&'static self, cx: &Context, class: Class, message: &mut [u8]) {
        let (header, body) = message.split_first_chunk_mut().expect("every message has a header");
        let header = Header::from_bytes(*header);
        // The usual kinds are tested first, which is quicker than a jump table.
        if header.kind() == Kind::Short as u8 {
            cx.sender.smp.expect_to_send();
            self.am.on_short(cx, class, header, body)
        } else if header.kind() == Kind::Medium as u8 {
            if body.len() <= SMALL_BODY {
                cx.sender.smp.expect_to_send();
            }
            self.am.on_medium(cx, class, header, body)
        } else if header.kind() == Kind::Collective as u8 {
            self.teams.on_collective(cx, header.source(), body)
        } else {
            self.dispatch_other(cx, class, header, body)
        }
    }

    #[inline(never)]
    fn dispatch_other(&'static self, cx: &Context, class: Class, header: Header, body: &mut [u8]) {
        let source = header.source();
        match Kind::of(header) {
            Some(Kind::Long) => self.am.on_long(cx, class, header, body),
            Some(Kind::LongPart) => self.am.on_long_part(cx, class, header, body),
            Some(Kind::Done) => on_done(cx, source, body),
            Some(Kind::Put) => rma::on_put(cx, source, body),
            Some(Kind::Fill) => rma::on_fill(cx, source, body),
            Some(Kind::Get) => rma::on_get(cx, source, body),
            Some(Kind::GetReply) => rma::on_get_reply(cx, source, body),
            Some(Kind::Offer) => rma::on_offer(cx, source, body),
            Some(Kind::Answer) => rma::on_answer(cx, source, body),
            Some(Kind::Scatter) => vis::on_scatter(cx, source, body),
            Some(Kind::OfferedScatter) => vis::on_offered_scatter(cx, source, body),
            Some(Kind::Gather) => vis::on_gather(cx, source, body),
            Some(Kind::Gathered) => vis::on_gathered(cx, source, body),
            Some(Kind::PeerCompletion) => vis::on_peer_completion(cx, &self.am, source, body),
            Some(Kind::Atomic) => atomic::on_atomic(cx, source, body),
            Some(Kind::Fetched) => atomic::on_fetched(cx, source, body),
            Some(Kind::Short | Kind::Medium | Kind::Collective) | None => self.engine.damaged(source),
        }
    }
}
