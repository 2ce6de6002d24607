//! From an arrived frame to the code that handles its kind.

use super::frame::{Header, split_words};
use super::service::{self, damaged};
use super::{Delivery, Kind, Receiver};
use crate::conduit::{Class, SharedMemory, Ticket};
use crate::{Caller, atomic, rma, vis};

impl<S: SharedMemory> Caller<S> {
    #[inline(always)]
    pub(crate) fn dispatch(&self, class: Class, frame: &mut [u8]) {
        let (header, body) = frame.split_first_chunk_mut().expect("every frame has a header");
        let header = Header::from_bytes(*header);
        if header.is(Kind::Short) {
            self.on_short(class, header, body)
        } else if header.is(Kind::Medium) {
            self.on_medium(class, header, body)
        } else if header.is(Kind::Collective) {
            self.on_collective(header.origin().peer, body)
        } else {
            self.dispatch_other(class, header, body)
        }
    }

    #[inline(never)]
    fn dispatch_other(&self, class: Class, header: Header, body: &mut [u8]) {
        let kind = header.kind().unwrap_or_else(|| damaged(header.origin().peer));
        if let Kind::Long | Kind::LongPart = kind {
            return self.on_long(class, kind, header, body);
        }
        let source = header.origin().peer;
        let (words, payload) = split_words(body, header.count()).unwrap_or_else(|| damaged(source));
        let delivery = Delivery { source, words, payload };
        match kind {
            Kind::Short | Kind::Medium | Kind::Long | Kind::LongPart | Kind::Collective => {}
            Kind::Done => service::on_done(&delivery),
            Kind::Put => self.on_put(&delivery),
            Kind::Fill => self.on_fill(&delivery),
            Kind::Get => self.on_get(&delivery),
            Kind::GetReply => rma::on_get_reply(&delivery),
            Kind::Scatter => self.on_scatter(&delivery),
            Kind::Gather => self.on_gather(&delivery),
            Kind::Gathered => vis::on_gathered(&delivery),
            Kind::PeerCompletion => self.on_peer_completion(delivery),
            Kind::Atomic => self.on_atomic(&delivery),
            Kind::Fetched => atomic::on_fetched(&delivery),
        }
    }
}

impl<S: SharedMemory> Receiver for Caller<S> {
    #[inline]
    fn message(&self, class: Class, message: &mut [u8]) {
        self.dispatch(class, message);
    }

    fn completed(&self, ticket: Ticket) {
        // SAFETY: the network reports each ticket once.
        unsafe { rma::redeem(self.link(), ticket) };
    }
}
