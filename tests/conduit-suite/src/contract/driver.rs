//! The little of core that the checks need: credits, op_ids and wait loops.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gasnet_base::Rank;
use gasnet_core::conduit::{
    Class, Lane, Limits, MAX_BATCH, MESSAGE_ALIGN, Network, OpId, PollMask, RankInfo, Rma, Route, Sink,
};

use super::Job;

/// Only catches a hang.
pub const HANG_TIMEOUT: Duration = Duration::from_secs(120);

/// The start of every message. The rest is `pattern(tag)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TestMessage {
    pub from: Rank,
    pub class: Class,
    pub len: usize,
    pub tag: usize,
    /// The length of the reply that the handler must send, or zero.
    pub reply_len: usize,
}

impl TestMessage {
    pub const LEN: usize = 16;

    fn encode(self) -> Vec<u8> {
        let words = [self.from << 1 | self.class as u32, self.len as u32, self.tag as u32, self.reply_len as u32]
            .map(u32::to_le_bytes);
        [words.as_flattened(), &pattern(self.tag, self.len - Self::LEN)].concat()
    }

    fn decode(bytes: &[u8]) -> Self {
        let word = |i: usize| u32::from_le_bytes(bytes.as_chunks().0[i]);
        let (from, class) = (word(0) >> 1, [Class::Request, Class::Reply][word(0) as usize & 1]);
        let message = Self { from, class, len: word(1) as usize, tag: word(2) as usize, reply_len: word(3) as usize };
        assert!(bytes == message.encode(), "damaged: {message:?} in {} bytes", bytes.len());
        message
    }
}

/// Bytes that depend on the tag and on the position.
pub fn pattern(tag: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(tag as u64).fill(&mut bytes);
    bytes
}

/// One rank during one check.
pub struct Driver<'a> {
    pub network: &'a dyn Network,
    pub limits: Limits,
    pub rank: Rank,
    pub size: Rank,
    job: &'a Job,
    received: [Mutex<Vec<TestMessage>>; 2],
    /// Whether each op_id, counted from 1, is pending.
    pending: Mutex<Vec<bool>>,
    replies_sent: AtomicUsize,
    unexpected: Mutex<Vec<TestMessage>>,
}

/// A sink that also knows what its poll may deliver.
struct Polling<'a>(&'a Driver<'a>, PollMask);

impl Sink for Polling<'_> {
    fn packets(&self, packets: &mut [&mut [u8]]) {
        let Self(driver, mask) = *self;
        assert!(packets.len() <= MAX_BATCH, "a batch of {} packets", packets.len());
        for packet in packets {
            assert!(packet.as_ptr().addr().is_multiple_of(MESSAGE_ALIGN), "a misaligned packet");
            let message = TestMessage::decode(packet);
            if mask.admits(message.class) {
                driver.handle(message);
                assert_eq!(TestMessage::decode(packet), message, "a packet changed while its handler ran");
            } else {
                driver.unexpected.lock().unwrap().push(message);
            }
        }
    }

    fn completed(&self, op_id: OpId) {
        assert!(self.0.mark_complete(op_id), "{op_id:?} was reported when it was not pending");
    }
}

impl<'a> Driver<'a> {
    pub(super) fn new(network: &'a dyn Network, RankInfo { rank, size, .. }: RankInfo, job: &'a Job) -> Self {
        let (received, pending, replies_sent, unexpected) = Default::default();
        Self { network, limits: network.limits(), rank, size, job, received, pending, replies_sent, unexpected }
    }

    /// For the checks of RMA, which run only where it is offered.
    pub fn rma(&self) -> &'a dyn Rma {
        self.network.rma().expect("the network offers RMA")
    }

    pub fn next_rank(&self) -> Rank {
        (self.rank + 1) % self.size
    }

    fn handle(&self, message: TestMessage) {
        if message.class == Class::Request {
            self.job.credits[message.from as usize][self.rank as usize].fetch_sub(self.cost(message.len), SeqCst);
        }
        if message.reply_len > 0 {
            let route = Route { peer: message.from, class: Class::Reply, lane: self.replies_sent.fetch_add(1, SeqCst) };
            self.wait(PollMask::Replies, || self.try_send(route, message.reply_len, message.tag, 0));
        }
        self.received[message.class as usize].lock().unwrap().push(message);
    }

    pub fn poll(&self, mask: PollMask) -> bool {
        let admitted: Vec<_> =
            self.unexpected.lock().unwrap().extract_if(.., |message| mask.admits(message.class)).collect();
        admitted.iter().for_each(|&message| self.handle(message));
        self.network.poll(mask, &Polling(self, mask)).unwrap() || !admitted.is_empty()
    }

    /// Whether a poll has work, whatever the network says.
    pub fn has_unexpected(&self) -> bool {
        !self.unexpected.lock().unwrap().is_empty()
    }

    pub fn wait(&self, mask: PollMask, mut done: impl FnMut() -> bool) {
        let start = Instant::now();
        while !done() {
            assert!(!self.job.failed.load(SeqCst), "another rank failed");
            assert!(start.elapsed() < HANG_TIMEOUT, "rank {} hangs", self.rank);
            if !self.poll(mask) {
                // Yielding would hand a whole time slice to any other busy program.
                std::thread::sleep(Duration::from_micros(1));
            }
        }
    }

    /// Uses no message, and polls while it waits.
    pub fn barrier(&self, mask: PollMask) {
        self.wait(mask, self.arrive());
    }

    /// Enters a barrier, and returns the test for its end.
    fn arrive(&self) -> impl Fn() -> bool {
        let size = self.size as usize;
        let goal = (self.job.arrivals.fetch_add(1, SeqCst) / size + 1) * size;
        move || self.job.arrivals.load(SeqCst) >= goal
    }

    /// Hands a value from each rank to all, without using the network.
    pub(super) fn share<T: Clone + Send + 'static>(&self, mine: T) -> Vec<T> {
        self.job.shared_values.lock().unwrap().insert(self.rank, Box::new(mine));
        self.barrier(PollMask::Nothing);
        let read = |value: &Box<dyn std::any::Any + Send>| value.downcast_ref::<T>().unwrap().clone();
        let all = self.job.shared_values.lock().unwrap().values().map(read).collect();
        self.barrier(PollMask::Nothing);
        all
    }

    pub fn cost(&self, len: usize) -> u32 {
        len.div_ceil(self.limits.credit_bytes) as u32
    }

    /// Sends a message of `len` bytes, at least 16, unless credits or buffers are lacking.
    pub fn try_send(&self, route: Route, len: usize, tag: usize, reply_len: usize) -> bool {
        self.try_send_in(len, route, TestMessage { from: self.rank, class: route.class, len, tag, reply_len })
    }

    pub(super) fn try_send_in(&self, room: usize, route: Route, message: TestMessage) -> bool {
        let cost = if route.class == Class::Request { self.cost(message.len) } else { 0 };
        let credits = &self.job.credits[self.rank as usize][route.peer as usize];
        let spend = |used| Some(used + cost).filter(|&used| used <= self.limits.request_credits);
        if credits.fetch_update(SeqCst, SeqCst, spend).is_err() {
            return false;
        }
        let Some(mut buffer) = self.network.reserve(route, room).unwrap() else {
            credits.fetch_sub(cost, SeqCst);
            return false;
        };
        // SAFETY: the network outlives the driver.
        let bytes = unsafe { buffer.bytes() };
        assert_eq!(bytes.len(), room, "a buffer of the wrong length");
        assert!(bytes.as_ptr().addr().is_multiple_of(MESSAGE_ALIGN), "a misaligned buffer");
        bytes.fill(0xEE);
        bytes[..message.len].copy_from_slice(&message.encode());
        // SAFETY: this network gave the buffer, and the copy showed that it is long enough.
        if let Some(declined) = unsafe { self.network.commit(buffer, message.len) }.unwrap() {
            // SAFETY: it is the same buffer.
            unsafe { self.network.cancel(declined) };
            credits.fetch_sub(cost, SeqCst);
            return false;
        }
        true
    }

    pub fn request(&self, peer: Rank, lane: Lane, len: usize, tag: usize, reply_len: usize) {
        let route = Route { peer, class: Class::Request, lane };
        self.wait(PollMask::All, || self.try_send(route, len, tag, reply_len));
    }

    pub fn received(&self, class: Class) -> usize {
        self.received[class as usize].lock().unwrap().len()
    }

    /// Waits for exactly `count` messages, and returns the sender, length and tag of each, sorted.
    pub fn take(&self, mask: PollMask, class: Class, count: usize) -> Vec<(Rank, usize, usize)> {
        let received = &self.received[class as usize];
        self.wait(mask, || received.lock().unwrap().len() >= count);
        let mut messages = std::mem::take(&mut *received.lock().unwrap());
        assert_eq!(messages.len(), count, "too many messages of class {class:?}");
        messages.sort_by_key(|message| (message.from, message.len, message.tag));
        messages.iter().map(|message| (message.from, message.len, message.tag)).collect()
    }

    pub(super) fn new_op_id(&self) -> OpId {
        let mut pending = self.pending.lock().unwrap();
        pending.push(true);
        OpId(pending.len())
    }

    /// Returns whether the op_id was pending.
    pub(super) fn mark_complete(&self, op_id: OpId) -> bool {
        std::mem::take(&mut self.pending.lock().unwrap()[op_id.0 - 1])
    }

    pub(super) fn complete_transfers(&self) {
        self.wait(PollMask::Nothing, || !self.pending.lock().unwrap().contains(&true));
    }

    pub(super) fn finish(self) {
        self.wait(PollMask::All, || !self.network.needs_polls());
        self.barrier(PollMask::All);
        assert!(self.received.iter().all(|messages| messages.lock().unwrap().is_empty()), "a message too many");
        // Without polls, which could take a message of the next check from a rank that has left already.
        let is_over = self.arrive();
        while !is_over() {
            assert!(!self.job.failed.load(SeqCst), "another rank failed");
            std::thread::sleep(Duration::from_micros(1));
        }
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.job.failed.fetch_or(std::thread::panicking(), SeqCst);
    }
}
