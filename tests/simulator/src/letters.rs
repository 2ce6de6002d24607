//! The model of active messages: a letter for each, which its handler must match, once.

use std::cell::RefCell;

use fastrand::Rng;
use gasnet_base::Rank;
use gasnet_core::Span;
use gasnet_core::am::{Envelope, Token, Wish};
use gasnet_core::conduit::Class;
use gasnet_core::event::{Attempt, Operation};
use gasnet_core::object::{Endpoint, HandlerEntry, Target};
use gasnet_core::transport::{Kind, Manner};
use smp_conduit::Smp;

use crate::plot::{assert_holds, noise, span_of};
use crate::transfers::SCRIBBLE;
use crate::{Caller, flood, liveness, schedule};

const FIRST_HANDLER: u8 = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Unsent,
    Sent,
    Arrived,
}

#[derive(Clone, Copy)]
pub struct Letter {
    pub number: usize,
    from: Rank,
    to: Rank,
    class: Class,
    pub kind: Kind,
    /// A row of `HANDLERS`.
    shape: usize,
    pub payload: &'static [u8],
    destination: usize,
    is_negotiated: bool,
    /// Whether other threads run while its handler does.
    dawdles: bool,
    reply: Option<usize>,
    fate: Fate,
}

thread_local! {
    static LETTERS: RefCell<Vec<Letter>> = const { RefCell::new(Vec::new()) };
}

/// For each list of argument names: their number, a Short handler and one with a payload.
macro_rules! handlers {
    ($([$($name:ident)*])*) => {
        [$({
            extern "C" fn short(token: &Token<'_, Smp> $(, $name: i32)*) {
                arrive(token, Span::EMPTY, &[$($name),*]);
            }
            extern "C" fn carrying(token: &Token<'_, Smp>, start: *mut u8, len: usize $(, $name: i32)*) {
                // SAFETY: core keeps a payload for as long as its handler runs.
                arrive(token, unsafe { Span::new(start, len) }, &[$($name),*]);
            }
            ([$(stringify!($name)),*].len(), [short as *const (), carrying as *const ()])
        }),*]
    };
}

const HANDLERS: [(usize, [*const (); 2]); 4] = handlers!([a] [a b c d] [a b c d e] [a b c d e f g h i j k l m n o p]);

pub fn register(endpoint: &Endpoint) {
    let functions = HANDLERS.iter().flat_map(|(_, functions)| functions);
    let entry = |(index, &function)| HandlerEntry {
        index,
        // SAFETY: it is a function, which core calls through its real signature.
        function: Some(unsafe { std::mem::transmute::<*const (), unsafe extern "C" fn()>(function) }),
        flags: 0,
        argument_count: HandlerEntry::UNKNOWN_COUNT,
        client_data: std::ptr::null(),
        name: std::ptr::null(),
    };
    let table = (FIRST_HANDLER..).zip(functions).chain([(flood::HANDLER_INDEX, &flood::HANDLER)]);
    // SAFETY: each sender picks the handler that fits.
    unsafe { endpoint.register(&mut table.map(entry).collect::<Vec<_>>()) }.unwrap();
}

pub fn has_arrived(number: usize) -> bool {
    letter(number).fate == Fate::Arrived
}

/// Whether the rank has sent a reply.
pub fn has_answered(rank: Rank) -> bool {
    let is_answered = |letter: &Letter| letter.to == rank && letter.reply.is_some() && letter.fate == Fate::Arrived;
    LETTERS.with_borrow(|letters| letters.iter().any(is_answered))
}

/// Whether the rank has had all the letters that were sent to it.
pub fn is_all_in(rank: Rank) -> bool {
    LETTERS.with_borrow(|letters| !letters.iter().any(|letter| letter.to == rank && letter.fate == Fate::Sent))
}

/// The number and the receiver of each letter that is on its way from a rank to some others.
pub fn in_flight(from: Rank, is_receiver: impl Fn(Rank) -> bool) -> Vec<(usize, Rank)> {
    let is_wanted = |letter: &&Letter| letter.from == from && letter.fate == Fate::Sent && is_receiver(letter.to);
    LETTERS.with_borrow(|letters| letters.iter().filter(is_wanted).map(|letter| (letter.number, letter.to)).collect())
}

pub fn check_all_arrived(is_receiver: impl Fn(Rank) -> bool) {
    let is_lost = |letter: &Letter| letter.fate == Fate::Sent && is_receiver(letter.to);
    let lost = LETTERS.with_borrow(|letters| letters.iter().position(is_lost));
    assert_eq!(lost, None, "a letter was lost");
}

fn letter(number: usize) -> Letter {
    LETTERS.with_borrow(|letters| letters[number])
}

fn advance(number: usize, from: Fate, to: Fate) {
    let before = LETTERS.with_borrow_mut(|letters| std::mem::replace(&mut letters[number].fate, to));
    assert_eq!(before, from, "letter {number} cannot become {to:?}");
}

fn arrive(token: &Token<'_, Smp>, payload: Span, arguments: &[i32]) {
    let letter = letter(arguments[0] as usize);
    if letter.class == Class::Request {
        liveness::count_request_handler();
    }
    if letter.dawdles {
        schedule::pause();
    }
    assert_eq!(arguments, letter.arguments());
    let route = (token.origin().peer, token.caller.job.topology.rank, token.class, token.is_long);
    assert_eq!(route, (letter.from, letter.to, letter.class, letter.kind == Kind::Long));
    assert!(letter.kind != Kind::Long || payload.address() == letter.destination, "a Long is misplaced");
    assert!(letter.kind != Kind::Medium || payload.address().is_multiple_of(16), "a Medium is misaligned");
    assert_holds("a payload", payload, letter.payload);
    if let Some(reply) = letter.reply.map(self::letter) {
        reply.send(token.caller, Manner::REPLY, span_of(reply.payload), None).expect("a patient reply is sent");
        assert_holds("a payload, after the reply", payload, letter.payload);
    }
    advance(letter.number, Fate::Sent, Fate::Arrived);
}

impl Letter {
    /// A Long fills `place`. Other kinds carry no more than it would.
    pub fn write(random: &mut Rng, caller: &Caller, ends: [Rank; 2], class: Class, kind: Kind, place: Span) -> Self {
        let len = match kind {
            Kind::Short => 0,
            Kind::Medium => place.len().min(caller.job.max_medium),
            _ => place.len(),
        };
        Self {
            number: LETTERS.with_borrow(Vec::len),
            from: ends[0],
            to: ends[1],
            class,
            kind,
            shape: random.usize(..HANDLERS.len()),
            payload: noise(random, len),
            destination: place.address(),
            is_negotiated: kind != Kind::Short && random.u8(..3) == 0,
            dawdles: random.u8(..4) == 0,
            reply: None,
            fate: Fate::Unsent,
        }
    }

    pub fn file(mut self, reply: Option<Self>) -> Self {
        self.reply = reply.map(|reply| reply.number);
        LETTERS.with_borrow_mut(|letters| letters.push(self));
        self
    }

    fn arguments(&self) -> Vec<i32> {
        (0..HANDLERS[self.shape].0 as i32).map(|index| self.number as i32 ^ index.wrapping_mul(-0x1234_5677)).collect()
    }

    pub fn send(
        &self,
        caller: &Caller,
        manner: Manner,
        source: Span,
        operation: Option<&'static Operation>,
    ) -> Attempt {
        let handler = FIRST_HANDLER + 2 * self.shape as u8 + u8::from(self.kind != Kind::Short);
        let envelope = Envelope { target: Target::primary(self.to), manner, handler, arguments: &self.arguments() };
        advance(self.number, Fate::Unsent, Fate::Sent);
        match self.kind {
            _ if self.is_negotiated => self.negotiate(caller, envelope, source, operation),
            Kind::Short => caller.send_short(envelope),
            Kind::Medium => caller.send_medium(envelope, source),
            _ => caller.send_long(envelope, source, self.destination, operation),
        }
        .inspect_err(|_| advance(self.number, Fate::Sent, Fate::Unsent))
    }

    fn negotiate(
        &self,
        caller: &Caller,
        Envelope { target, manner, handler, arguments }: Envelope<'_>,
        source: Span,
        operation: Option<&'static Operation>,
    ) -> Attempt {
        let (kind, least, buffer) = (self.kind, source.len(), self.number.is_multiple_of(2).then_some(source));
        let most = least + if buffer.is_none() { 700 } else { 0 };
        let wish = Wish { target, manner, kind, buffer, least, most, argument_count: arguments.len() };
        if self.number.is_multiple_of(3) {
            let offer = caller.prepare(wish)?;
            if buffer.is_none() {
                offer.fill(SCRIBBLE);
            }
            caller.cancel_prepared(manner.class, kind);
        }
        let offer = caller.prepare(wish)?;
        if buffer.is_none() {
            offer.part(0, least).copy_from(source);
        }
        if self.dawdles {
            schedule::pause();
        }
        let destination = (kind == Kind::Long).then_some(self.destination);
        caller.commit_prepared(manner.patient(), handler, arguments, least, destination, operation)
    }
}
