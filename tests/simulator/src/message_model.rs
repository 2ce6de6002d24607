//! The model of active messages: a record of each, which its handler must match, once.

use std::cell::RefCell;

use fastrand::Rng;
use gasnet_base::Rank;
use gasnet_core::completion::Completion;
use gasnet_core::conduit::Class;
use gasnet_core::memory::Span;
use gasnet_core::progress::{CallResult, Context, SendFlags};
use gasnet_core::protocol::am::{
    self, AmCategory, AmHeader, Handler, PrepareArgs, PreparedLong, PreparedMedium, Token,
};
use gasnet_core::runtime::Job;
use gasnet_core::topology::Target;

use crate::memory_model::{assert_holds, random_bytes, span_of};
use crate::transfers::POISON;
use crate::{flood, liveness, schedule};

const FIRST_HANDLER: u8 = 128;
const ARGUMENT_COUNTS: [usize; 4] = [1, 4, 5, 16];

#[derive(Clone, Copy, Debug, PartialEq)]
enum MessageState {
    Unsent,
    Sent,
    Arrived,
}

#[derive(Clone, Copy)]
pub struct MessageRecord {
    pub number: usize,
    from: Rank,
    to: Rank,
    class: Class,
    pub category: AmCategory,
    /// An index into `ARGUMENT_COUNTS`.
    shape: usize,
    pub payload: &'static [u8],
    destination: usize,
    is_negotiated: bool,
    /// Whether other threads run while its handler does.
    yields: bool,
    reply: Option<usize>,
    state: MessageState,
}

thread_local! {
    static MESSAGES: RefCell<Vec<MessageRecord>> = const { RefCell::new(Vec::new()) };
}

/// Each shape has a handler for Shorts, and the next index one for messages with a payload.
struct ModelHandler {
    job: &'static Job,
    index: u8,
}

impl Handler for ModelHandler {
    fn run(&self, token: &Token<'_>) {
        assert_eq!(self.index, message(token.arguments[0] as usize).handler(), "the wrong handler runs");
        arrive(self.job, token);
    }
}

pub fn register(job: &'static Job) {
    for index in (FIRST_HANDLER..).take(2 * ARGUMENT_COUNTS.len()) {
        job.am.register(0, index, Box::leak(Box::new(ModelHandler { job, index }))).unwrap();
    }
    job.am.register(0, flood::HANDLER_INDEX, &flood::FloodHandler).unwrap();
}

/// It is not to be used after the handler has returned.
pub fn payload_of(token: &Token<'_>) -> Span {
    // SAFETY: core keeps a payload for as long as its handler runs.
    unsafe { Span::new(token.payload.cast(), token.payload.len()) }
}

pub fn has_arrived(number: usize) -> bool {
    message(number).state == MessageState::Arrived
}

/// Whether the rank has sent a reply.
pub fn has_answered(rank: Rank) -> bool {
    let is_answered = |message: &MessageRecord| {
        message.to == rank && message.reply.is_some() && message.state == MessageState::Arrived
    };
    MESSAGES.with_borrow(|messages| messages.iter().any(is_answered))
}

/// Whether the rank has had all the messages that were sent to it.
pub fn is_all_in(rank: Rank) -> bool {
    MESSAGES.with_borrow(|messages| {
        !messages.iter().any(|message| message.to == rank && message.state == MessageState::Sent)
    })
}

/// The number and the receiver of each message that is on its way from a rank to some others.
pub fn in_flight(from: Rank, is_receiver: impl Fn(Rank) -> bool) -> Vec<(usize, Rank)> {
    let is_wanted = |message: &&MessageRecord| {
        message.from == from && message.state == MessageState::Sent && is_receiver(message.to)
    };
    MESSAGES
        .with_borrow(|messages| messages.iter().filter(is_wanted).map(|message| (message.number, message.to)).collect())
}

pub fn check_all_arrived(is_receiver: impl Fn(Rank) -> bool) {
    let is_lost = |message: &MessageRecord| message.state == MessageState::Sent && is_receiver(message.to);
    let lost = MESSAGES.with_borrow(|messages| messages.iter().position(is_lost));
    assert_eq!(lost, None, "a message was lost");
}

fn message(number: usize) -> MessageRecord {
    MESSAGES.with_borrow(|messages| messages[number])
}

fn advance(number: usize, from: MessageState, to: MessageState) {
    let before = MESSAGES.with_borrow_mut(|messages| std::mem::replace(&mut messages[number].state, to));
    assert_eq!(before, from, "message {number} cannot become {to:?}");
}

fn arrive(job: &Job, token: &Token<'_>) {
    let (payload, arguments) = (payload_of(token), token.arguments);
    let message = message(arguments[0] as usize);
    if message.class == Class::Request {
        liveness::count_request_handler();
    }
    if message.yields {
        schedule::pause();
    }
    assert_eq!(arguments, message.arguments());
    let route = (token.origin().peer, token.cx.engine.topology.rank, token.class, token.category);
    assert_eq!(route, (message.from, message.to, message.class, message.category));
    assert!(message.category != AmCategory::Long || payload.address() == message.destination, "a Long is misplaced");
    assert!(message.category != AmCategory::Medium || payload.address().is_multiple_of(16), "a Medium is misaligned");
    assert_holds("a payload", payload, message.payload);
    if let Some(reply) = message.reply.map(self::message) {
        reply.send(job, token.cx, SendFlags::REPLY, span_of(reply.payload), None).expect("a blocking reply is sent");
        assert_holds("a payload, after the reply", payload, message.payload);
    }
    advance(message.number, MessageState::Sent, MessageState::Arrived);
}

impl MessageRecord {
    /// A Long fills `place`. Other categories carry no more than it would.
    pub fn new(random: &mut Rng, job: &Job, ends: [Rank; 2], class: Class, category: AmCategory, place: Span) -> Self {
        let len = match category {
            AmCategory::Short => 0,
            AmCategory::Medium => place.len().min(job.engine.transport.max_medium()),
            _ => place.len(),
        };
        Self {
            number: MESSAGES.with_borrow(Vec::len),
            from: ends[0],
            to: ends[1],
            class,
            category,
            shape: random.usize(..ARGUMENT_COUNTS.len()),
            payload: random_bytes(random, len),
            destination: place.address(),
            is_negotiated: category != AmCategory::Short && random.u8(..3) == 0,
            yields: random.u8(..4) == 0,
            reply: None,
            state: MessageState::Unsent,
        }
    }

    pub fn record(mut self, reply: Option<Self>) -> Self {
        self.reply = reply.map(|reply| reply.number);
        MESSAGES.with_borrow_mut(|messages| messages.push(self));
        self
    }

    fn arguments(&self) -> Vec<i32> {
        (0..ARGUMENT_COUNTS[self.shape] as i32)
            .map(|index| self.number as i32 ^ index.wrapping_mul(-0x1234_5677))
            .collect()
    }

    fn handler(&self) -> u8 {
        FIRST_HANDLER + 2 * self.shape as u8 + u8::from(self.category != AmCategory::Short)
    }

    pub fn send(
        &self,
        job: &Job,
        cx: &Context,
        flags: SendFlags,
        source: Span,
        completion: Option<&Completion>,
    ) -> CallResult {
        let header =
            AmHeader { target: Target::primary(self.to), flags, handler: self.handler(), arguments: &self.arguments() };
        advance(self.number, MessageState::Unsent, MessageState::Sent);
        match self.category {
            _ if self.is_negotiated => self.negotiate(job, cx, header, source, completion),
            AmCategory::Short => am::send_short(cx, header),
            AmCategory::Medium => am::send_medium(cx, header, source),
            // SAFETY: the extent keeps both sides for this message.
            AmCategory::Long => unsafe { job.am.send_long(cx, header, source, self.destination, completion) },
        }
        .inspect_err(|_| advance(self.number, MessageState::Sent, MessageState::Unsent))
    }

    fn negotiate(
        &self,
        job: &Job,
        cx: &Context,
        AmHeader { target, flags, handler, arguments }: AmHeader<'_>,
        source: Span,
        completion: Option<&Completion>,
    ) -> CallResult {
        let (least, buffer) = (source.len(), self.number.is_multiple_of(2).then_some(source));
        let most = least + if buffer.is_none() { 700 } else { 0 };
        let args = PrepareArgs { target, flags, buffer, least, most, argument_count: arguments.len() };
        if self.category == AmCategory::Medium {
            let prepared = self.prepare(args, source, |args| PreparedMedium::new(cx, args), PreparedMedium::buffer)?;
            return prepared.commit(cx, false, handler, arguments, least);
        }
        let prepared = self.prepare(args, source, PreparedLong::new, PreparedLong::buffer)?;
        // SAFETY: the payload is written, and the extent keeps both sides for this message.
        unsafe {
            prepared.commit(cx, &job.am, (flags.immediate, handler, arguments), least, self.destination, completion)
        }
    }

    /// Fills core's buffer, if the message has none of its own. Some messages first cancel one.
    fn prepare<T>(
        &self,
        args: PrepareArgs,
        source: Span,
        new: impl Fn(PrepareArgs) -> CallResult<T>,
        buffer_of: fn(&T) -> *mut [u8],
    ) -> CallResult<T> {
        let cores_buffer = |prepared: &T| {
            let buffer = buffer_of(prepared);
            // SAFETY: each span is used while its prepared message lives.
            args.buffer.is_none().then(|| unsafe { Span::new(buffer.cast(), buffer.len()) })
        };
        if self.number.is_multiple_of(3) {
            let cancelled = new(args)?;
            cores_buffer(&cancelled).into_iter().for_each(|buffer| buffer.fill(POISON));
        }
        let prepared = new(args)?;
        cores_buffer(&prepared).into_iter().for_each(|buffer| buffer.part(0, args.least).copy_from(source));
        if self.yields {
            schedule::pause();
        }
        Ok(prepared)
    }
}
