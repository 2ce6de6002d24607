//! Streams of requests, too many to keep a record of each. A count and a sum show that each arrives once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use gasnet_base::Rank;
use gasnet_core::conduit::{Class, Limits};
use gasnet_core::progress::{CallResult, Context, SendFlags};
use gasnet_core::protocol::am::{self, AmHeader, Handler, Token};
use gasnet_core::topology::Target;

use crate::memory_model::{assert_holds, span_of};
use crate::message_model::payload_of;
use crate::{clock, liveness, schedule};

pub const HANDLER_INDEX: u8 = 200;

/// A peer that returns no credit for this long may be given a queue of requests beyond the window.
const CREDIT_TIMEOUT: Duration = Duration::from_secs(15);

/// The model cannot see credits, so it knows only that a young job has no such queue, nor one that counts its reply
/// buffers.
pub fn may_queue_beyond_window(limits: Limits) -> bool {
    limits.reply_buffers.is_none() && clock::elapsed() >= CREDIT_TIMEOUT
}

pub struct Flood {
    pub to: Rank,
    from: Rank,
    index: usize,
    payload: &'static [u8],
    reply: Option<&'static [u8]>,
    /// Handlers take time: other threads run during one in this many.
    handlers_per_turn: u32,
    sent: Cell<u64>,
    /// Requests whose handlers have begun.
    begun: Cell<u64>,
    /// For each class: how many have arrived, and the sum of their numbers.
    arrived: [Cell<(u64, u64)>; 2],
}

thread_local! {
    static FLOODS: RefCell<Vec<Rc<Flood>>> = const { RefCell::new(Vec::new()) };
}

pub struct FloodHandler;

impl Handler for FloodHandler {
    fn run(&self, token: &Token<'_>) {
        let &[index, number] = token.arguments else { panic!("a flood's message has {:?}", token.arguments) };
        let flood = FLOODS.with_borrow(|floods| floods[index as usize].clone());
        let expected = if token.class == Class::Request { Some(flood.payload) } else { flood.reply };
        assert_holds("a flood's payload", payload_of(token), expected.expect("a reply was sent"));
        if token.class == Class::Request {
            flood.begun.update(|begun| begun + 1);
            liveness::count_request_handler();
            if (number as u32).is_multiple_of(flood.handlers_per_turn) {
                schedule::pause();
            }
            if let Some(reply) = flood.reply {
                flood
                    .post(token.cx, token.origin(), SendFlags::REPLY, number, reply)
                    .expect("a blocking reply is sent");
            }
        }
        flood.arrived[token.class as usize].update(|(count, sum)| (count + 1, sum + number as u64));
    }
}

impl Flood {
    pub fn new(
        [from, to]: [Rank; 2],
        payload: &'static [u8],
        reply: Option<&'static [u8]>,
        handlers_per_turn: u32,
    ) -> Rc<Self> {
        let (index, (sent, begun, arrived)) = (FLOODS.with_borrow(Vec::len), Default::default());
        let flood = Rc::new(Self { from, to, index, payload, reply, handlers_per_turn, sent, begun, arrived });
        FLOODS.with_borrow_mut(|floods| floods.push(flood.clone()));
        flood
    }

    pub fn send(&self, cx: &Context, flags: SendFlags) -> CallResult {
        self.post(cx, Target::primary(self.to), flags, self.sent.get() as i32 + 1, self.payload)?;
        self.sent.update(|sent| sent + 1);
        Ok(())
    }

    /// Whether an endless flood should pause. A queue beyond the window takes a million small requests, which a seed
    /// has no time to run.
    pub fn is_far_ahead(&self, cx: &Context) -> bool {
        let is_remote = cx.engine.topology.neighbor(self.to).is_none();
        is_remote && clock::elapsed() >= CREDIT_TIMEOUT && self.sent.get().saturating_sub(self.begun.get()) > 100
    }

    /// A rank's requests on the network never outrun the window to a peer, nor its reply buffers. Each of its threads
    /// may add one for each peer, since a thread that waits keeps its turn, and no peer is left without any.
    pub fn check_window(&self, cx: &Context, limits: Limits, threads: usize) {
        let is_remote = |flood: &&Rc<Self>| flood.from == self.from && cx.engine.topology.neighbor(flood.to).is_none();
        let (mut to_peer, mut to_all, mut floods_in_use) = (0, 0, 0);
        FLOODS.with_borrow(|floods| {
            for flood in floods.iter().filter(is_remote) {
                let in_flight = flood.sent.get().saturating_sub(flood.begun.get());
                to_peer += if flood.to == self.to { in_flight } else { 0 };
                (to_all, floods_in_use) = (to_all + in_flight, floods_in_use + u64::from(in_flight > 0));
            }
        });
        let threads = threads as u64;
        let is_within_window = to_peer <= u64::from(limits.request_credits) + threads;
        assert!(is_within_window || may_queue_beyond_window(limits), "broken: a window bounds requests: {to_peer}");
        let most = limits.reply_buffers.map_or(u64::MAX, |buffers| u64::from(buffers) + floods_in_use * threads);
        assert!(to_all <= most, "broken: reply buffers bound requests: {to_all}");
    }

    fn post(&self, cx: &Context, target: Target, flags: SendFlags, number: i32, payload: &'static [u8]) -> CallResult {
        let arguments = &[self.index as i32, number];
        am::send_medium(cx, AmHeader { target, flags, handler: HANDLER_INDEX, arguments }, span_of(payload))
    }

    fn classes(&self) -> &[Cell<(u64, u64)>] {
        &self.arrived[..1 + usize::from(self.reply.is_some())]
    }

    /// Requests and replies whose handlers have yet to finish.
    pub fn outstanding(&self) -> u64 {
        let missing = |class: &Cell<(u64, u64)>| self.sent.get().checked_sub(class.get().0);
        self.classes().iter().map(missing).sum::<Option<u64>>().expect("no more arrive than were sent")
    }

    pub fn check_each_arrived_once(&self) {
        let sent = self.sent.get();
        self.classes().iter().for_each(|class| assert_eq!(class.get(), (sent, sent * (sent + 1) / 2)));
    }
}
