//! The overflow pool and queues under loom.

use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::conduit::PollBudget;
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

use super::*;
use crate::atomic::{AtomicU32, AtomicUsize};
use crate::model::{check, retry};

/// One sender and one receiver. Loom reports any race on a block's payload.
struct Pair {
    pool: OverflowPool,
    payloads: Vec<UnsafeCell<usize>>,
    queue: OverflowQueue,
    flag: AtomicU32,
    reader: QueueReader,
    received: AtomicUsize,
}

impl Pair {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            pool: OverflowPool::default(),
            payloads: (0..PAGES).map(|_| UnsafeCell::new(0)).collect(),
            queue: OverflowQueue::default(),
            flag: AtomicU32::new(0),
            reader: QueueReader::new(1),
            received: AtomicUsize::new(0),
        })
    }

    fn flag(&self) -> OverflowFlag<'_> {
        OverflowFlag { word: &self.flag, bit: 1 }
    }

    /// Each message holds its own length, a distinct bit, which must arrive once.
    fn send(&self, len: usize) {
        let block = retry(|| self.pool.allocate(len, 0));
        // SAFETY: loom checks that the allocation makes this the only access.
        self.payloads[block.first_page()].with_mut(|payload| unsafe { *payload = len });
        self.queue.push(&self.pool, block, len, self.flag());
    }

    fn poll(&self) -> bool {
        let deliver = |_, block: &Block, len| {
            // SAFETY: loom checks that the queue orders this after the write.
            assert_eq!(self.payloads[block.first_page()].with(|payload| unsafe { *payload }), len);
            assert_eq!(self.received.fetch_or(len, Relaxed) & len, 0);
        };
        self.flag.load(Relaxed) != 0
            && self.reader.drain(|_| (&self.queue, &self.pool), self.flag(), PollBudget::First, deliver)
    }

    /// Runs two parts at once, and then expects the flag to lead to every message.
    fn race(pair: Arc<Self>, first: fn(&Self), second: fn(&Self), all: usize) {
        let other = pair.clone();
        let thread = thread::spawn(move || first(&other));
        second(&pair);
        thread.join().unwrap();
        while pair.poll() {}
        assert_eq!(pair.received.load(Relaxed), all);
    }
}

#[test]
fn two_threads_share_a_pool_and_a_queue() {
    check(|| Pair::race(Pair::new(), |pair| pair.send(1), |pair| pair.send(2), 3));
}

#[test]
fn two_readers_deliver_each_message_once() {
    check(|| {
        let pair = Pair::new();
        [1, 2, 4].into_iter().for_each(|len| pair.send(len));
        Pair::race(pair, |pair| _ = pair.poll(), |pair| _ = pair.poll(), 7);
    });
}

#[test]
fn a_drain_of_empty_queues_loses_no_flag() {
    check(|| {
        let pair = Pair::new();
        pair.send(1);
        pair.poll();
        Pair::race(pair, |pair| pair.send(2), |pair| _ = pair.poll(), 3);
    });
}

#[test]
fn a_page_or_a_spare_block_is_reused_only_after_its_reader() {
    for taken in [0, 64] {
        check(move || {
            let pair = Pair::new();
            (0..taken).for_each(|_| _ = pair.pool.allocate(1, 0));
            pair.send(1);
            Pair::race(pair, |pair| pair.send(2), |pair| _ = pair.poll(), 3);
        });
    }
}
