//! What each thread is waiting for, kept so that a signal handler can report it.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};

use gasnet_base::Rank;

use crate::topology::Topology;

/// What a thread may wait for, in words that follow "waits for".
pub struct Activity {
    pub text: &'static str,
    /// What joins the text to a peer's name, if there is one.
    pub before_peer: &'static str,
}

#[derive(Clone, Copy)]
pub struct WaitReason {
    pub activity: &'static Activity,
    /// A job rank.
    pub peer: Option<Rank>,
}

impl WaitReason {
    pub const COLLECTIVE: Self = Self {
        activity: &Activity { text: "the other members of a barrier or collective", before_peer: "" },
        peer: None,
    };

    #[inline]
    pub fn transfer(peer: Rank) -> Self {
        Self { activity: &Activity { text: "a put, get or atomic", before_peer: " with" }, peer: Some(peer) }
    }

    #[inline]
    pub(super) fn room(peer: Rank) -> Self {
        Self { activity: &Activity { text: "room to send", before_peer: " to" }, peer: Some(peer) }
    }

    pub(crate) fn describe(self, topology: &Topology) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            f.write_str(self.activity.text)?;
            let peer = self.peer.filter(|&peer| peer < topology.size);
            peer.map_or(Ok(()), |peer| write!(f, "{} {}", self.activity.before_peer, topology.name(peer)))
        })
    }
}

#[derive(Default)]
pub(super) struct WaitStatus {
    /// Null while the thread does not wait.
    activity: AtomicPtr<Activity>,
    /// One more than the peer's rank, or 0.
    peer: AtomicU32,
    next: OnceLock<&'static WaitStatus>,
}

impl WaitStatus {
    pub(super) fn post(&self, reason: Option<WaitReason>) {
        self.peer.store(reason.and_then(|reason| reason.peer).map_or(0, |peer| peer.wrapping_add(1)), Relaxed);
        self.activity.store(reason.map_or(std::ptr::null(), |reason| reason.activity).cast_mut(), Relaxed);
    }
}

/// A list that only grows, so that it can be read without a lock.
#[derive(Default)]
pub(crate) struct StatusList(OnceLock<&'static WaitStatus>);

impl StatusList {
    fn iter(&self) -> impl Iterator<Item = &'static WaitStatus> {
        std::iter::successors(self.0.get().copied(), |status| status.next.get().copied())
    }

    /// Called by one thread at a time.
    pub(super) fn add(&self) -> &'static WaitStatus {
        self.iter().last().map_or(&self.0, |last| &last.next).get_or_init(|| Box::leak(Box::default()))
    }

    /// Each waiting thread's number and reason. Safe in a signal handler.
    pub(crate) fn waits(&self) -> impl Iterator<Item = (usize, WaitReason)> {
        self.iter().enumerate().filter_map(|(thread, status)| {
            // SAFETY: `post` stores only static references.
            let activity = unsafe { status.activity.load(Relaxed).as_ref() }?;
            Some((thread, WaitReason { activity, peer: status.peer.load(Relaxed).checked_sub(1) }))
        })
    }
}
