//! The queue of overflow messages from one rank to another, and the reader that serves a rank's queues in turn.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gasnet_base::conduit::PollBudget;

use super::pool::{Block, Entry, OverflowPool};
use crate::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicUsize};

/// A sender's turn ends after this many pages.
const TURN_PAGES: usize = 16;
/// A drain ends with the turn that brings it to this many.
const BATCH_PAGES: usize = 256;
/// The most small messages in one queue, which bounds the time that a message waits behind its sender's earlier ones.
const MAX_SMALL_MESSAGES: u16 = 512;

/// The bit that tells a receiver to check its queues of one class.
#[derive(Clone, Copy)]
pub struct OverflowFlag<'a> {
    pub word: &'a AtomicU32,
    pub bit: u32,
}

impl OverflowFlag<'_> {
    fn raise(self) {
        self.word.fetch_or(self.bit, Release);
    }

    /// The caller then sees every message whose sender has raised the flag. Later ones raise it again.
    fn lower(self) {
        self.word.fetch_and(!self.bit, Acquire);
    }
}

/// All zeros is its empty state.
#[derive(Default)]
#[repr(C)]
pub struct OverflowQueue {
    /// The link to the newest message, which leads on to the older ones.
    newest: AtomicU16,
    /// These count small messages, and wrap.
    pushed: AtomicU16,
    delivered: AtomicU16,
}

impl OverflowQueue {
    /// How many small messages have been delivered. It wraps.
    pub fn delivered(&self) -> u16 {
        // Pairs with the release in `drain`, so that `pushed` is never seen to lag.
        self.delivered.load(Acquire)
    }

    /// How many small messages wait.
    pub fn backlog(&self) -> u16 {
        let delivered = self.delivered();
        self.pushed.load(Relaxed).wrapping_sub(delivered)
    }

    /// Whether it takes no more small messages. Those that are reserved already do not count.
    pub fn is_full(&self) -> bool {
        self.backlog() >= MAX_SMALL_MESSAGES
    }

    /// `block` is from `pool`, and holds `len` bytes.
    pub fn push(&self, pool: &OverflowPool, block: Block, len: usize, flag: OverflowFlag<'_>) {
        if block.pages() == 1 {
            self.pushed.fetch_add(1, Relaxed);
        }
        let mut entry = Entry { block, len: len as u32, next: 0 };
        // Pairs with the acquire in `take_all`.
        let _ = self.newest.fetch_update(Release, Relaxed, |newest| {
            entry.next = newest;
            Some(pool.link(&entry))
        });
        flag.raise();
    }

    /// Returns the link to the oldest message, which now leads on to the newer ones.
    fn take_all(&self, pool: &OverflowPool) -> u16 {
        if self.newest.load(Relaxed) == 0 {
            return 0;
        }
        let (mut rest, mut oldest) = (self.newest.swap(0, Acquire), 0);
        while let Some(mut entry) = pool.follow(rest) {
            rest = std::mem::replace(&mut entry.next, oldest);
            oldest = pool.link(&entry);
        }
        oldest
    }
}

/// Any thread of the receiving process may use it.
pub struct QueueReader {
    /// For each sender, the link to the oldest message that has been taken from its queue and not delivered.
    taken: Box<[AtomicU16]>,
    next_sender: AtomicUsize,
    busy: AtomicBool,
}

impl QueueReader {
    pub fn new(senders: usize) -> Self {
        let taken = (0..senders).map(|_| AtomicU16::new(0)).collect();
        Self { taken, next_sender: AtomicUsize::new(0), busy: AtomicBool::new(false) }
    }

    /// Passes the sender, block and length of each message of one batch to `deliver`. False if another thread is at
    /// work, or this one further up its stack, or there was nothing.
    pub fn drain<'a>(
        &self,
        source: impl Fn(usize) -> (&'a OverflowQueue, &'a OverflowPool),
        flag: OverflowFlag<'_>,
        budget: PollBudget,
        mut deliver: impl FnMut(usize, &Block, usize),
    ) -> bool {
        // The exchange pairs with the release below.
        if self.busy.load(Relaxed) || self.busy.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            return false;
        }
        flag.lower();
        let (turn, batch) = if budget == PollBudget::First { (1, 1) } else { (TURN_PAGES, BATCH_PAGES) };
        let (first, mut pages) = (self.next_sender.load(Relaxed), 0);
        for sender in (first..self.taken.len()).chain(0..first) {
            let (queue, pool) = source(sender);
            let mut link = match self.taken[sender].load(Relaxed) {
                0 => queue.take_all(pool),
                link => link,
            };
            let turn_end = pages + turn;
            while let Some(entry) = pool.follow(link).filter(|_| pages < turn_end) {
                deliver(sender, &entry.block, entry.len as usize);
                (link, pages) = (entry.next, pages + entry.block.pages());
                if entry.block.pages() == 1 {
                    queue.delivered.store(queue.delivered.load(Relaxed).wrapping_add(1), Release);
                }
                pool.free(entry.block);
            }
            self.taken[sender].store(link, Relaxed);
            if pages >= batch {
                self.next_sender.store(sender + 1, Relaxed);
                break;
            }
        }
        // Only a drain that found every queue empty leaves the flag down.
        if pages > 0 {
            flag.raise();
        }
        self.busy.store(false, Release);
        pages > 0
    }
}
