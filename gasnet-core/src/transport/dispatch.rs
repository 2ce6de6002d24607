//! From an arrived frame to the code that handles its kind.

use super::frame::{Header, split_words};
use super::service::{self, damaged};
use super::{Delivery, Kind};
use crate::conduit::{Class, SharedMemory, Sink, Ticket};
use crate::{Caller, Span, atomic, rma, vis};

impl<S: SharedMemory> Caller<S> {
    #[inline(always)]
    pub(crate) fn dispatch(&self, class: Class, frame: &mut [u8]) {
        let (header, body) = frame.split_first_chunk_mut().expect("every frame has a header");
        let header = Header::from_bytes(*header);
        match header.kind() {
            Some(kind @ (Kind::Short | Kind::Medium)) => self.on_message(class, kind, header, body),
            Some(kind) => self.dispatch_other(class, kind, header, body),
            None => damaged(header.origin().peer),
        }
    }

    #[inline(never)]
    fn dispatch_other(&self, class: Class, kind: Kind, header: Header, body: &mut [u8]) {
        if let Kind::Long | Kind::LongPart = kind {
            return self.on_long(class, kind, header, body);
        }
        let source = header.origin().peer;
        let (words, payload) = split_words(body, header.count()).unwrap_or_else(|| damaged(source));
        let delivery = Delivery { source, words, payload };
        match kind {
            Kind::Short | Kind::Medium | Kind::Long | Kind::LongPart | Kind::Credits => {}
            Kind::Done => service::on_done(&delivery),
            Kind::Collective => self.on_collective(&delivery),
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

/// Takes what a network's poll finds.
pub struct NetworkSink<'a, S: SharedMemory>(pub &'a Caller<S>);

impl<S: SharedMemory> Sink for NetworkSink<'_, S> {
    fn message(&self, class: Class, message: &mut [u8]) {
        let link = self.0.link();
        let (peer, frame) = link.receive(class, message);
        self.0.dispatch(class, frame);
        if class == Class::Request && link.is_debt_due(peer) {
            self.0.reply_service(peer, Kind::Credits, &[], Span::EMPTY);
        }
    }

    fn completed(&self, ticket: Ticket) {
        // SAFETY: the network reports each ticket once.
        unsafe { rma::redeem(self.0.link(), ticket) };
    }
}
