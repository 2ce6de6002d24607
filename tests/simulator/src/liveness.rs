//! Bounds on how long an operation may take, counted in the steps of its own ranks.
//!
//! A rank takes a step when each of its threads that is using the library has polled. A round is over when each rank
//! of an operation has taken a step. So a peer that does not poll excuses an operation, and nothing else does.

use std::cell::RefCell;

use gasnet_base::Rank;
use gasnet_core::conduit::PollMask;

use crate::schedule;

/// A thread that polls for replies is in a handler, and may be one of thousands in its poll. So this many such polls
/// count as one.
const REPLY_POLLS_PER_STEP: u32 = 64;
/// Twice what all of a mailbox's rings may deliver in one poll.
const MOST_HANDLERS_PER_POLL: u32 = 8192;

/// A bit for each rank.
pub type Ranks = u64;

pub fn set_of(ranks: impl IntoIterator<Item = Rank>) -> Ranks {
    ranks.into_iter().fold(0, |set, rank| set | 1 << rank)
}

struct Deadline {
    promise: &'static str,
    ranks: Ranks,
    /// Those that have not taken a step in this round.
    awaited: Ranks,
    rounds: u64,
}

#[derive(Default)]
struct ThreadState {
    rank: Rank,
    is_away: bool,
    /// Since its rank's last step.
    reply_polls: u32,
    /// Request handlers that have run in the client's poll, if it is in one.
    handlers: Option<u32>,
    deadlines: Vec<Deadline>,
}

#[derive(Default)]
struct Tracker {
    threads: Vec<ThreadState>,
    running: usize,
    most_rounds: u64,
    longest: u64,
}

thread_local! {
    static TRACKER: RefCell<Tracker> = RefCell::default();
}

fn with_running<T>(work: impl FnOnce(&mut ThreadState) -> T) -> Option<T> {
    TRACKER.with_borrow_mut(|tracker| tracker.threads.get_mut(tracker.running).map(work))
}

/// `ranks` has the rank of each thread.
pub fn begin(ranks: impl Iterator<Item = Rank>, most_rounds: u64) {
    let threads = ranks.map(|rank| ThreadState { rank, ..ThreadState::default() }).collect();
    TRACKER.set(Tracker { threads, most_rounds, ..Tracker::default() });
}

pub fn switch_to(thread: usize) {
    TRACKER.with_borrow_mut(|tracker| tracker.running = thread);
}

/// Whether the running thread has stopped calling the library, so that its rank's steps do not wait for it.
pub fn set_away(is_away: bool) {
    with_running(|thread| thread.is_away = is_away);
}

/// The network calls it in every poll.
pub fn before_poll(mask: PollMask) {
    let weight = if mask == PollMask::All { REPLY_POLLS_PER_STEP } else { 1 };
    with_running(|thread| thread.reply_polls = thread.reply_polls.saturating_add(weight));
    schedule::pause();
}

/// Fails the seed if `work` outlasts the bound, in rounds of `ranks`.
pub fn within<T>(promise: &'static str, ranks: Ranks, work: impl FnOnce() -> T) -> T {
    with_running(|thread| thread.deadlines.push(Deadline { promise, ranks, awaited: ranks, rounds: 0 }));
    let result = work();
    with_running(|thread| thread.deadlines.pop());
    result
}

/// Fails the seed if `poll` runs too many handlers.
pub fn bounded_poll(poll: impl FnOnce()) {
    with_running(|thread| thread.handlers = Some(0));
    poll();
    with_running(|thread| thread.handlers = None);
}

pub fn count_request_handler() {
    let handlers = with_running(|thread| {
        thread.handlers = thread.handlers.map(|handlers| handlers + 1);
        thread.handlers
    });
    assert!(handlers.flatten() <= Some(MOST_HANDLERS_PER_POLL), "broken: a poll runs a bounded number of handlers");
}

/// Counts the steps that ranks have finished since the last call against every deadline.
pub fn check_deadlines() {
    TRACKER.with_borrow_mut(|Tracker { threads, most_rounds, longest, .. }| {
        let present = || threads.iter().filter(|thread| !thread.is_away);
        let behind = present().filter(|thread| thread.reply_polls < REPLY_POLLS_PER_STEP);
        let stepped = set_of(present().map(|thread| thread.rank)) & !set_of(behind.map(|thread| thread.rank));
        for ThreadState { rank, reply_polls, deadlines, .. } in threads {
            if stepped & 1 << *rank != 0 {
                *reply_polls = 0;
            }
            for Deadline { promise, ranks, awaited, rounds } in deadlines {
                *awaited &= !stepped;
                if *awaited == 0 {
                    (*awaited, *rounds) = (*ranks, *rounds + 1);
                    *longest = (*longest).max(*rounds);
                    assert!(rounds <= most_rounds, "broken: {promise}\nrank {rank}, {rounds} rounds of {ranks:#b}");
                }
            }
        }
    });
}

/// The share of the bound that the longest operation used.
pub fn percent_of_bound() -> u64 {
    TRACKER.with_borrow(|tracker| 100 * tracker.longest / tracker.most_rounds)
}
