//! Carries out one step: cuts what it sends into messages, and uses those that it receives in order.

use super::buffers::CollBuffers;
use super::header::Signature;
use super::peer::{BufferCache, PeerState};
use super::plan::{PlanStep, ReceiveOp, SendOp};
use super::{CollHeader, CollTransport};
use crate::memory::span::SHORT_COPY;
use gasnet_base::Rank;
use gasnet_base::system::ZeroedSlice;

/// How far one direction of a step has come. An empty transfer is still one message.
#[derive(Clone, Copy, Default)]
struct StepCursor {
    bytes: usize,
    finished: bool,
}

impl StepCursor {
    #[inline(always)]
    fn add(&mut self, len: usize, total: usize) {
        self.bytes += len;
        self.finished = self.bytes == total;
    }
}

/// By rank in the team. Each is made when it is first used.
struct PeerStates(ZeroedSlice<Option<Box<PeerState>>>);

impl PeerStates {
    #[inline(always)]
    fn with(&mut self, member: Rank) -> &mut PeerState {
        self.0[member as usize].get_or_insert_with(PeerState::open)
    }
}

/// What became of an arriving message.
pub(super) enum Accepted {
    Unexpected,
    Used,
    EndedStep,
}

pub(super) struct StepExecutor {
    pub me: Rank,
    pub buffers: CollBuffers,
    peers: PeerStates,
    cache: BufferCache,
    sent: StepCursor,
    received: StepCursor,
}

impl StepExecutor {
    pub(super) fn new(me: Rank, members: usize) -> Self {
        let peers = PeerStates(ZeroedSlice::new(members));
        let (sent, received, cache) = Default::default();
        Self { me, buffers: CollBuffers::new(), peers, cache, sent, received }
    }

    /// Returns whether the step is finished.
    #[inline(never)]
    pub(super) fn run(&mut self, transport: &mut impl CollTransport, signature: &Signature, step: &PlanStep) -> bool {
        match step {
            &PlanStep::Copy { to, from, len } => self.buffers.copy(to, from, len),
            PlanStep::Transfer(send, receive) => {
                let sent = if let Some(send) = send { self.send(transport, signature, send) } else { true };
                let received =
                    if let Some(receive) = receive { self.receive(transport, signature, send, receive) } else { true };
                if !(sent && received) {
                    return false;
                }
                (self.sent, self.received) = Default::default();
            }
        }
        true
    }

    /// Uses an arriving message if the running step wants it now, or else keeps it.
    #[inline(always)]
    pub(super) fn accept(
        &mut self,
        transport: &impl CollTransport,
        running: Option<(&Signature, &PlanStep)>,
        header: CollHeader,
        payload: &[u8],
    ) -> Accepted {
        if header.is_credit() {
            self.peers.with(header.from).take_credit(header.number);
            return Accepted::Used;
        }
        if let Some((signature, PlanStep::Transfer(send, Some(receive)))) = running
            && receive.from == header.from
            && !self.received.finished
            && self.received.bytes + payload.len() <= self.writable(send, receive)
            && let peer = self.peers.with(header.from)
            && peer.is_next(header.number)
        {
            compare(transport, self.me, signature, header.from, header.signature);
            self.buffers.store_or_reduce(receive, self.received.bytes, payload);
            self.received.add(payload.len(), receive.len);
            peer.note_used(payload.len());
            if self.received.finished && (send.is_none() || self.sent.finished) && peer.credit_due().is_none() {
                (self.sent, self.received) = Default::default();
                return Accepted::EndedStep;
            }
            return Accepted::Used;
        }
        self.peers.with(header.from).keep_unexpected(header.number, header.signature, payload, &mut self.cache);
        Accepted::Unexpected
    }

    pub(super) fn waits_for(&self, step: &PlanStep) -> Option<Rank> {
        match step {
            PlanStep::Transfer(Some(send), _) if !self.sent.finished => Some(send.to),
            PlanStep::Transfer(_, receive) => receive.map(|receive| receive.from),
            PlanStep::Copy { .. } => None,
        }
    }

    /// The usual short transfer is compiled separately from the loop over pieces, whose set-up would double its cost.
    #[inline(always)]
    fn send(&mut self, transport: &mut impl CollTransport, signature: &Signature, send: &SendOp) -> bool {
        match send.len {
            _ if self.sent.finished => true,
            ..=SHORT_COPY => self.send_piece(transport, signature, send, 0, send.len),
            _ => self.send_pieces(transport, signature, send),
        }
    }

    #[inline(never)]
    fn send_pieces(&mut self, transport: &mut impl CollTransport, signature: &Signature, send: &SendOp) -> bool {
        let limit = transport.payload_limit(send.to);
        while !self.sent.finished
            && self.send_piece(transport, signature, send, self.sent.bytes, limit.min(send.len - self.sent.bytes))
        {
        }
        self.sent.finished
    }

    #[inline(always)]
    fn send_piece(
        &mut self,
        transport: &mut impl CollTransport,
        signature: &Signature,
        send: &SendOp,
        at: usize,
        len: usize,
    ) -> bool {
        let peer = self.peers.with(send.to);
        let Some(number) = peer.next_to_send() else { return false };
        let header = CollHeader { from: self.me, number, signature: *signature };
        let is_sent = transport.try_send(send.to, header, self.buffers.read(send.location.plus(at), len));
        if is_sent {
            peer.note_sent(len);
            self.sent = StepCursor { bytes: at + len, finished: at + len == send.len };
        }
        is_sent
    }

    #[inline(always)]
    fn receive(
        &mut self,
        transport: &mut impl CollTransport,
        signature: &Signature,
        send: &Option<SendOp>,
        receive: &ReceiveOp,
    ) -> bool {
        let writable = self.writable(send, receive);
        if self.use_unexpected(transport, signature, receive, writable) && !self.received.finished {
            self.use_all_unexpected(transport, signature, receive, writable);
        }
        let credit = self.peers.with(receive.from).credit_due();
        credit.is_none_or(|credits| self.return_credits(transport, receive.from, credits)) && self.received.finished
    }

    #[inline(never)]
    fn use_all_unexpected(
        &mut self,
        transport: &impl CollTransport,
        signature: &Signature,
        receive: &ReceiveOp,
        writable: usize,
    ) {
        while self.use_unexpected(transport, signature, receive, writable) {}
    }

    /// Returns whether there was a message to use.
    #[inline(always)]
    fn use_unexpected(
        &mut self,
        transport: &impl CollTransport,
        signature: &Signature,
        receive: &ReceiveOp,
        writable: usize,
    ) -> bool {
        let peer = self.peers.with(receive.from);
        let Some(message) = peer.next_unexpected() else { return false };
        let bytes = message.bytes();
        let len = bytes.len();
        if self.received.finished || self.received.bytes + len > writable {
            return false;
        }
        compare(transport, self.me, signature, receive.from, message.signature);
        self.buffers.store_or_reduce(receive, self.received.bytes, bytes);
        self.received.add(len, receive.len);
        message.discard(&mut self.cache);
        peer.note_used(len);
        true
    }

    #[inline(never)]
    fn return_credits(&mut self, transport: &mut impl CollTransport, member: Rank, credits: u32) -> bool {
        let is_sent = transport.try_send(
            member,
            CollHeader { from: self.me, number: credits, signature: Signature::CREDIT },
            &[],
        );
        if is_sent {
            self.peers.with(member).note_credit_sent();
        }
        is_sent
    }

    /// How far the step may write. One that receives into the bytes that it sends must wait until they have left.
    #[inline(always)]
    fn writable(&self, send: &Option<SendOp>, receive: &ReceiveOp) -> usize {
        match send {
            Some(send)
                if !self.sent.finished
                    && self.buffers.address(send.location) == self.buffers.address(receive.location) =>
            {
                self.sent.bytes
            }
            _ => usize::MAX,
        }
    }
}

#[inline(always)]
fn compare(transport: &impl CollTransport, me: Rank, mine: &Signature, member: Rank, theirs: Signature) {
    #[cold]
    fn disagree(transport: &impl CollTransport, me: Rank, mine: &Signature, member: Rank, theirs: Signature) -> ! {
        let [mine, theirs] = [*mine, theirs].map(|signature| signature.describe(transport.names()));
        transport.fail(format_args!(
            "collectives disagree: team rank {me} called {mine}, but team rank {member} called {theirs}; \
             every member must make the same collective calls on a team, in the same order"
        ))
    }
    if *mine != theirs {
        disagree(transport, me, mine, member, theirs)
    }
}
