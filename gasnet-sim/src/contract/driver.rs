//! The little of core that the checks need: credits, op_ids and wait loops.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gasnet_base::Rank;
use gasnet_core::conduit::{Class, Lane, Limits, MESSAGE_ALIGN, Network, OpId, PollMask, RankInfo, Route, Sink};

use super::Job;

/// Only catches a hang.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The start of every message. The rest is `pattern(tag)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note {
    pub from: Rank,
    pub class: Class,
    pub len: usize,
    pub tag: usize,
    /// The length of the reply that the handler must send, or zero.
    pub reply_len: usize,
}

impl Note {
    pub const LEN: usize = 16;

    fn encode(self) -> Vec<u8> {
        let words = [self.from << 1 | self.class as u32, self.len as u32, self.tag as u32, self.reply_len as u32]
            .map(u32::to_le_bytes);
        [words.as_flattened(), &pattern(self.tag, self.len - Self::LEN)].concat()
    }

    fn decode(message: &[u8]) -> Self {
        let word = |i: usize| u32::from_le_bytes(message.as_chunks().0[i]);
        let (from, class) = (word(0) >> 1, [Class::Request, Class::Reply][word(0) as usize & 1]);
        let note = Self { from, class, len: word(1) as usize, tag: word(2) as usize, reply_len: word(3) as usize };
        assert!(message == note.encode(), "damaged: {note:?} in {} bytes", message.len());
        note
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
    received: [Mutex<Vec<Note>>; 2],
    /// Whether each op_id, counted from 1, is pending.
    pending: Mutex<Vec<bool>>,
    replies_sent: AtomicUsize,
    unexpected: Mutex<Vec<Note>>,
}

/// A sink that also knows what its poll may deliver.
struct Polling<'a>(&'a Driver<'a>, PollMask);

impl Sink for Polling<'_> {
    fn packet(&self, packet: &mut [u8]) {
        let Self(driver, mask) = *self;
        assert!(packet.as_ptr().addr().is_multiple_of(MESSAGE_ALIGN), "a misaligned packet");
        let note = Note::decode(packet);
        if mask.admits(note.class) {
            driver.handle(note);
            assert_eq!(Note::decode(packet), note, "a packet changed while its handler ran");
        } else {
            driver.unexpected.lock().unwrap().push(note);
        }
    }

    fn completed(&self, op_id: OpId) {
        assert!(self.0.settle(op_id), "{op_id:?} was reported when it was not pending");
    }
}

impl<'a> Driver<'a> {
    pub(super) fn new(network: &'a dyn Network, RankInfo { rank, size, .. }: RankInfo, job: &'a Job) -> Self {
        let (received, pending, replies_sent, unexpected) = Default::default();
        Self { network, limits: network.limits(), rank, size, job, received, pending, replies_sent, unexpected }
    }

    pub fn next_rank(&self) -> Rank {
        (self.rank + 1) % self.size
    }

    fn handle(&self, note: Note) {
        if note.class == Class::Request {
            self.job.credits[note.from as usize][self.rank as usize].fetch_sub(self.cost(note.len), SeqCst);
        }
        if note.reply_len > 0 {
            let route = Route { peer: note.from, class: Class::Reply, lane: self.replies_sent.fetch_add(1, SeqCst) };
            self.wait(PollMask::Replies, || self.try_send(route, note.reply_len, note.tag, 0));
        }
        self.received[note.class as usize].lock().unwrap().push(note);
    }

    pub fn poll(&self, mask: PollMask) -> bool {
        let admitted: Vec<_> = self.unexpected.lock().unwrap().extract_if(.., |note| mask.admits(note.class)).collect();
        admitted.iter().for_each(|&note| self.handle(note));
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
            assert!(start.elapsed() < PATIENCE, "rank {} hangs", self.rank);
            if !self.poll(mask) {
                // Yielding would hand a whole time slice to any other busy program.
                std::thread::sleep(Duration::from_micros(1));
            }
        }
    }

    /// Uses no message, and polls while it waits.
    pub fn barrier(&self, mask: PollMask) {
        let size = self.size as usize;
        let goal = (self.job.arrivals.fetch_add(1, SeqCst) / size + 1) * size;
        self.wait(mask, || self.job.arrivals.load(SeqCst) >= goal);
    }

    /// Hands a value from each rank to all, behind the network's back.
    pub(super) fn share<T: Clone + Send + 'static>(&self, mine: T) -> Vec<T> {
        self.job.noticeboard.lock().unwrap().insert(self.rank, Box::new(mine));
        self.barrier(PollMask::Nothing);
        let read = |value: &Box<dyn std::any::Any + Send>| value.downcast_ref::<T>().unwrap().clone();
        let all = self.job.noticeboard.lock().unwrap().values().map(read).collect();
        self.barrier(PollMask::Nothing);
        all
    }

    pub fn cost(&self, len: usize) -> u32 {
        len.div_ceil(self.limits.credit_bytes) as u32
    }

    /// Sends a message of `len` bytes, at least 16, unless credits or buffers are lacking.
    pub fn try_send(&self, route: Route, len: usize, tag: usize, reply_len: usize) -> bool {
        self.try_send_in(len, route, Note { from: self.rank, class: route.class, len, tag, reply_len })
    }

    pub(super) fn try_send_in(&self, room: usize, route: Route, note: Note) -> bool {
        let cost = if route.class == Class::Request { self.cost(note.len) } else { 0 };
        let credits = &self.job.credits[self.rank as usize][route.peer as usize];
        let spend = |used| Some(used + cost).filter(|&used| used <= self.limits.request_credits);
        if credits.fetch_update(SeqCst, SeqCst, spend).is_err() {
            return false;
        }
        let Some(message) = self.network.reserve(route, room).unwrap() else {
            credits.fetch_sub(cost, SeqCst);
            return false;
        };
        assert!(message.bytes.addr().get().is_multiple_of(MESSAGE_ALIGN), "a misaligned buffer");
        // SAFETY: the reservation holds `room` bytes, which is no less than the note's length.
        unsafe {
            message.bytes.write_bytes(0xEE, room);
            message.bytes.as_ptr().copy_from(note.encode().as_ptr(), note.len);
        }
        if let Some(declined) = self.network.commit(message, note.len).unwrap() {
            self.network.cancel(declined);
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
        let mut notes = std::mem::take(&mut *received.lock().unwrap());
        assert_eq!(notes.len(), count, "too many messages of class {class:?}");
        notes.sort_by_key(|note| (note.from, note.len, note.tag));
        notes.iter().map(|note| (note.from, note.len, note.tag)).collect()
    }

    pub(super) fn new_op_id(&self) -> OpId {
        let mut pending = self.pending.lock().unwrap();
        pending.push(true);
        OpId(pending.len())
    }

    /// Returns whether the op_id was pending.
    pub(super) fn settle(&self, op_id: OpId) -> bool {
        std::mem::take(&mut self.pending.lock().unwrap()[op_id.0 - 1])
    }

    pub(super) fn complete_transfers(&self) {
        self.wait(PollMask::Nothing, || !self.pending.lock().unwrap().contains(&true));
    }

    pub(super) fn finish(self) {
        self.wait(PollMask::All, || !self.network.needs_polls());
        self.barrier(PollMask::All);
        assert!(self.received.iter().all(|notes| notes.lock().unwrap().is_empty()), "a message too many");
        self.barrier(PollMask::Nothing);
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.job.failed.fetch_or(std::thread::panicking(), SeqCst);
    }
}
