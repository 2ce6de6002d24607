//! What each thread is waiting for, kept so that a signal handler can report it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::conduit::SharedMemory;
use crate::{Job, Rank, report};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// Space to send to this job rank.
    Room(Rank),
    /// The end of a blocking transfer with this job rank.
    Transfer(Rank),
    /// With the job rank of the latest transfer, if there was one.
    Event(Option<Rank>),
    Implicit(Option<Rank>),
    Collective,
    /// `GASNET_BLOCKUNTIL`.
    Condition,
    /// Nothing: a progress thread is idle.
    Work,
}

#[derive(Default)]
pub struct Notice {
    /// The reason's number above the rank, or 0.
    posted: AtomicU64,
    next: OnceLock<&'static Notice>,
}

/// By number: the words, and whether a rank follows them.
const REASONS: [(&str, bool); 8] = [
    ("room to send to", true),
    ("a put, get or atomic with", true),
    ("an event, in gex_Event_Wait", false),
    ("its implicit transfers, in gex_NBI_Wait", false),
    ("the other members of a barrier or collective", false),
    ("a message that changes its GASNET_BLOCKUNTIL condition", false),
    ("an event, in gex_Event_Wait; its latest transfer is with", true),
    ("its implicit transfers, in gex_NBI_Wait; the latest is with", true),
];

impl Notice {
    pub fn post(&self, awaited: Awaited) {
        let (reason, rank): (u64, _) = match awaited {
            Awaited::Work => (0, 0),
            Awaited::Room(rank) => (1, rank),
            Awaited::Transfer(rank) => (2, rank),
            Awaited::Event(None) => (3, 0),
            Awaited::Implicit(None) => (4, 0),
            Awaited::Collective => (5, 0),
            Awaited::Condition => (6, 0),
            Awaited::Event(Some(rank)) => (7, rank),
            Awaited::Implicit(Some(rank)) => (8, rank),
        };
        self.posted.store(reason << 32 | u64::from(rank), Relaxed);
    }

    pub fn withdraw(&self) {
        self.posted.store(0, Relaxed);
    }
}

/// A list that only grows, so that it can be read without a lock.
#[derive(Default)]
pub struct Notices(OnceLock<&'static Notice>);

impl Notices {
    fn iter(&self) -> impl Iterator<Item = &'static Notice> {
        std::iter::successors(self.0.get().copied(), |notice| notice.next.get().copied())
    }

    /// Called by one thread at a time.
    pub fn add(&self) -> &'static Notice {
        self.iter().last().map_or(&self.0, |last| &last.next).get_or_init(|| Box::leak(Box::default()))
    }
}

impl<S: SharedMemory> Job<S> {
    /// Prints a line for each waiting thread. Safe in a signal handler.
    pub fn describe_waits(&self) {
        let mut is_waiting = false;
        for (thread, notice) in self.notices.iter().enumerate() {
            let posted = notice.posted.load(Relaxed);
            let Some(&(reason, names_rank)) = REASONS.get(((posted >> 32) as usize).wrapping_sub(1)) else { continue };
            let peer = std::fmt::from_fn(|f| match names_rank {
                true => write!(f, " {}", self.topology.name(posted as Rank)),
                false => Ok(()),
            });
            report::say("status", format_args!("thread {thread} waits for {reason}{peer}"));
            is_waiting = true;
        }
        self.describe_collectives();
        if !is_waiting {
            report::say("status", format_args!("no thread is blocked in GASNet: it is computing, or polls by itself"));
        }
    }
}
