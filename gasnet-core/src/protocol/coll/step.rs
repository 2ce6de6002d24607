//! Carries out one step: cuts what it sends into messages, and uses those that it receives in order.

use super::buffers::CollBuffers;
use super::header::{Loan, Signature};
use super::peer::{BufferCache, PeerState, UnexpectedMessage, WINDOW};
use super::plan::{PlanStep, ReceiveOp, SendOp};
use super::{CollHeader, CollKind, CollTransport};
use crate::memory::span::SHORT_COPY;
use gasnet_base::Rank;
use gasnet_base::system::ZeroedSlice;
use zerocopy::{FromBytes, IntoBytes};

const LONGEST_LOAN: usize = WINDOW as usize / 2;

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
    /// How many members have yet to read what this one lent them.
    pub borrowers: usize,
    peers: PeerStates,
    cache: BufferCache,
    sent: StepCursor,
    received: StepCursor,
}

impl StepExecutor {
    pub(super) fn new(me: Rank, members: usize) -> Self {
        let peers = PeerStates(ZeroedSlice::new(members));
        let (sent, received, cache) = Default::default();
        Self { me, buffers: CollBuffers::new(), borrowers: 0, peers, cache, sent, received }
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
        running: Option<(&Signature, &PlanStep)>,
        header: CollHeader,
        payload: &[u8],
    ) -> Accepted {
        if header.is_credit() {
            self.borrowers -= usize::from(self.peers.with(header.from).take_credit(header.number));
            return Accepted::Used;
        }
        if let Some((signature, PlanStep::Transfer(send, Some(receive)))) = running
            && receive.from == header.from
            && !self.received.finished
            && self.received.bytes + payload.len() <= self.writable(send, receive)
            && let peer = self.peers.with(header.from)
            && peer.is_next(header.number)
        {
            if header.signature != *signature {
                // A loan, or a disagreement. The step's next run sees to it.
                peer.keep_unexpected(header.number, header.signature, payload, &mut self.cache);
                return Accepted::Used;
            }
            self.buffers.store_or_reduce(receive, self.received.bytes, payload);
            self.received.add(payload.len(), receive.len);
            peer.note_used(payload.len());
            if self.received.finished && (send.is_none() || self.sent.finished) && peer.credit_due(signature).is_none()
            {
                (self.sent, self.received) = Default::default();
                return Accepted::EndedStep;
            }
            return Accepted::Used;
        }
        self.peers.with(header.from).keep_unexpected(header.number, header.signature, payload, &mut self.cache);
        Accepted::Unexpected
    }

    /// With no step left, it waits for its loans.
    pub(super) fn waits_for(&self, step: Option<&PlanStep>) -> Option<Rank> {
        match step {
            Some(PlanStep::Transfer(Some(send), _)) if !self.sent.finished => Some(send.to),
            Some(PlanStep::Transfer(_, receive)) => receive.map(|receive| receive.from),
            Some(PlanStep::Copy { .. }) => None,
            None => {
                (0..).zip(self.peers.0.iter()).find_map(|(member, peer)| peer.as_ref()?.has_loan().then_some(member))
            }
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
        // Lent bytes must stay as they are until the collective ends.
        let is_final = signature.kind() == CollKind::Broadcast || self.buffers.is_only_read(send.location);
        if is_final && transport.can_lend(send.to, self.buffers.read(send.location, send.len)) {
            while !self.sent.finished && self.lend_piece(transport, signature, send) {}
            return self.sent.finished;
        }
        let limit = transport.payload_limit(send.to);
        while !self.sent.finished
            && self.send_piece(transport, signature, send, self.sent.bytes, limit.min(send.len - self.sent.bytes))
        {
        }
        self.sent.finished
    }

    fn lend_piece(&mut self, transport: &mut impl CollTransport, signature: &Signature, send: &SendOp) -> bool {
        let peer = self.peers.with(send.to);
        let Some(number) = peer.next_to_send(signature) else { return false };
        let address = self.buffers.address(send.location.plus(self.sent.bytes)).expose_provenance();
        let loan = Loan { address, len: LONGEST_LOAN.min(send.len - self.sent.bytes) };
        let header = CollHeader { from: self.me, number, signature: signature.lending() };
        let is_sent = transport.try_send(send.to, header, loan.as_bytes());
        if is_sent {
            peer.note_sent(loan.len);
            self.borrowers += usize::from(peer.note_lent());
            self.sent.add(loan.len, send.len);
        }
        is_sent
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
        let Some(number) = peer.next_to_send(signature) else { return false };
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
        let credit = self.peers.with(receive.from).credit_due(signature);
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
        if self.received.finished {
            return false;
        }
        let is_loan = message.signature != *signature;
        let bytes =
            if is_loan { borrow(transport, self.me, signature, receive.from, message) } else { message.bytes() };
        let len = bytes.len();
        if self.received.bytes + len > writable {
            return false;
        }
        self.buffers.store_or_reduce(receive, self.received.bytes, bytes);
        self.received.add(len, receive.len);
        message.discard(&mut self.cache);
        peer.note_used(len);
        if is_loan {
            peer.note_borrowed();
        }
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

/// The bytes of a message whose signature is not this member's. Unless it is a loan, the two have made different calls.
#[inline(never)]
fn borrow<'a>(
    transport: &impl CollTransport,
    me: Rank,
    mine: &Signature,
    member: Rank,
    message: &'a UnexpectedMessage,
) -> &'a [u8] {
    if let Some(loan) = Loan::read_from_bytes(message.bytes()).ok().filter(|_| message.signature == mine.lending()) {
        // SAFETY: the member's collective keeps the bytes, unchanged, until it has the credits for this message.
        return unsafe { std::slice::from_raw_parts(transport.borrow(member, loan.address, loan.len), loan.len) };
    }
    let [mine, theirs] = [*mine, message.signature].map(|signature| signature.describe(transport.names()));
    transport.fail(format_args!(
        "collectives disagree: team rank {me} called {mine}, but team rank {member} called {theirs}; \
         every member must make the same collective calls on a team, in the same order"
    ))
}
