//! Active messages of each category and of many sizes, checked at both ends.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{Class, PollMask};
use gasnet_core::memory::Span;
use gasnet_core::progress::{Context, SendFlags, WaitReason};
use gasnet_core::protocol::am::{self, AmCategory, AmHeader, Handler, Token};
use gasnet_core::runtime::Job;
use gasnet_core::topology::Target;

use super::checker::{Checker, Operation};
use super::results::Measure;
use super::round::Round;
use super::tester::{Area, BULK, Tester, address_of, own_span, read};
use crate::pattern;

/// What a message is for. Its number is its handler's index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Asks for a reply of the same category and size.
    Echo = 1,
    /// Asks the receiver to check what a put left in its inbox, and to reply.
    CheckPut,
    Flood,
    Reply,
}

/// Says which bytes a message or a put should have brought.
#[derive(Clone, Copy)]
pub struct Content {
    pub seed: u32,
    pub len: usize,
    /// In the area that a put or a Long goes to.
    pub offset: usize,
}

impl Content {
    fn arguments(self, source: Rank) -> [i32; 4] {
        let fields = [self.seed, self.len as u32, self.offset as u32];
        let check = fields.into_iter().fold(source.into(), |sum, field| pattern::mix(sum ^ u64::from(field)));
        [fields[0], fields[1], fields[2], check as u32].map(|field| field as i32)
    }

    pub fn bytes(self) -> Vec<u8> {
        pattern::bytes(self.seed, self.len)
    }
}

/// What the handlers share.
pub struct Handlers {
    job: &'static Job,
    checker: &'static Checker,
    replies: AtomicU64,
    pub flood_messages: AtomicU64,
    /// The sum of their seeds, which shows one that came in the place of another.
    pub flood_seeds: AtomicU64,
}

struct RoleHandler(Role, &'static Handlers);

impl Handlers {
    pub fn register(job: &'static Job, checker: &'static Checker) -> Result<&'static Self> {
        let (replies, flood_messages, flood_seeds) = Default::default();
        let handlers = &*Box::leak(Box::new(Self { job, checker, replies, flood_messages, flood_seeds }));
        for role in [Role::Echo, Role::CheckPut, Role::Flood, Role::Reply] {
            job.am.register(0, role as u8, Box::leak(Box::new(RoleHandler(role, handlers))))?;
        }
        Ok(handlers)
    }

    pub fn send(&self, cx: &Context, peer: Rank, role: Role, category: AmCategory, content: Content) {
        let (flags, area) =
            if role == Role::Reply { (SendFlags::REPLY, Area::Local) } else { (SendFlags::REQUEST, Area::Inbox) };
        let arguments = &content.arguments(cx.engine.topology.rank);
        let header = AmHeader { target: Target::primary(peer), flags, handler: role as u8, arguments };
        let payload = if category == AmCategory::Short { Vec::new() } else { content.bytes() };
        // SAFETY: the payload is free on return, and a rank has one Long at a time on its way to each area.
        let outcome = unsafe {
            let source = Span::new(payload.as_ptr(), payload.len());
            match category {
                AmCategory::Short => am::send_short(cx, header),
                AmCategory::Medium => am::send_medium(cx, header, source),
                AmCategory::Long => {
                    self.job.am.send_long(cx, header, source, address_of(cx, peer, area) + content.offset, None)
                }
            }
        };
        outcome.expect("the arguments are the test's own");
    }

    /// Sends a request, and waits for its reply.
    pub fn ask(&self, cx: &Context, peer: Rank, role: Role, category: AmCategory, content: Content) {
        let before = self.replies.load(Relaxed);
        self.send(cx, peer, role, category, content);
        cx.wait_until(PollMask::All, WaitReason::transfer(peer), || self.replies.load(Relaxed) != before);
    }
}

impl Handler for RoleHandler {
    fn run(&self, token: &Token<'_>) {
        let (&Self(role, handlers), cx, peer) = (self, token.cx, token.origin().peer);
        let operation = |name| Operation { name, from: Some(peer), to: cx.engine.topology.rank };
        let [seed, len, offset, _] = token.arguments.try_into().unwrap_or([0; 4]).map(|field| field as u32);
        let mut content = Content { seed, len: len as usize, offset: offset as usize };
        let expected = content.arguments(peer);
        if token.arguments != expected {
            let bytes = |arguments: &[i32]| Vec::from_iter(arguments.iter().flat_map(|word| word.to_le_bytes()));
            handlers.checker.compare(
                operation("the arguments of a message"),
                &bytes(token.arguments),
                &bytes(&expected),
            );
            content = Content { seed, len: 0, offset: 0 };
        } else {
            let name = match (role, token.category, token.class) {
                (Role::CheckPut, ..) => "a put",
                (Role::Flood, ..) => "a flood of Mediums",
                (_, AmCategory::Short, _) => "a Short",
                (_, AmCategory::Medium, Class::Request) => "a Medium request",
                (_, AmCategory::Medium, Class::Reply) => "a Medium reply",
                (_, AmCategory::Long, Class::Request) => "a Long request",
                (_, AmCategory::Long, Class::Reply) => "a Long reply",
            };
            let found = match role {
                Role::CheckPut => own_span(cx, Area::Inbox, content.offset, content.len),
                // SAFETY: the payload is valid while the handler runs.
                _ => unsafe { Span::new(token.payload.cast(), token.payload.len()) },
            };
            handlers.checker.compare(operation(name), &read(found), &content.bytes());
        }
        match role {
            Role::Echo => handlers.send(cx, peer, Role::Reply, token.category, Content { seed: !seed, ..content }),
            Role::CheckPut => handlers.send(cx, peer, Role::Reply, AmCategory::Short, Content { len: 0, ..content }),
            Role::Flood => {
                handlers.flood_messages.fetch_add(1, Relaxed);
                handlers.flood_seeds.fetch_add(seed.into(), Relaxed);
            }
            Role::Reply => _ = handlers.replies.fetch_add(1, Relaxed),
        }
    }
}

/// A length of each kind that takes a path of its own, up to `most`, with an offset that need not be aligned.
pub fn extents(round: &Round, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let lengths =
        [64, 1 << 10, 8 << 10, 64 << 10, BULK].map(|bound| bound.min(most) - round.draw(bound, bound.min(most) / 2));
    lengths.into_iter().chain([most]).map(|len| (len, round.draw(len, BULK - len + 1)))
}

pub fn test(tester: &Tester, round: &Round, peer: Rank) {
    let echo = |category, (len, offset)| {
        tester.handlers.ask(&tester.cx, peer, Role::Echo, category, Content { seed: tester.new_seed(), len, offset });
    };
    tester.begin("Mediums to", peer);
    extents(round, tester.job.engine.transport.max_medium()).for_each(|extent| echo(AmCategory::Medium, extent));
    tester.begin("Longs to", peer);
    extents(round, BULK).for_each(|extent| echo(AmCategory::Long, extent));
    tester.begin("Shorts to", peer);
    tester.time(Measure::RoundTrip, round, peer, || echo(AmCategory::Short, (0, 0)));
}
