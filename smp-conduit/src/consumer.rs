//! The receiving side of a mailbox.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use gasnet_base::conduit::{Class, PollBudget, PollMask};

use crate::hint;
use crate::mailbox::{CLASSES, COMMON_RINGS, Mailbox, Mailboxes, RINGS};
use crate::overflow::{Block, QueueReader};
use crate::ring::{Ring, RingReader, Word};

/// A reader that follows a writer closely takes each cache line from it as it writes, which slows it fivefold. So a
/// reader that catches up with a stream backs off from that ring: this long for each burst sent so far, which is a
/// fraction of the time that they took.
const BACKOFF_NANOS: u64 = 400;
const LONGEST_BACKOFF_NANOS: u64 = 16_000;

/// Rings are checked in groups of this many, so that a rank with up to two lanes open takes no loop.
const GROUP: usize = 4;

pub struct Consumer {
    pub mailbox: &'static Mailbox,
    /// Where each ring's next header will be. They lie together, so that an idle poll reads little.
    watched: CachePadded<[AtomicPtr<Word>; RINGS]>,
    readers: [CachePadded<RingReader>; RINGS],
    /// Watched in place of a ring during a backoff. It holds the time when that ends.
    backoff_ends: [Word; RINGS],
    epoch: Instant,
    /// Roughly how many polls have found something.
    arrivals: CachePadded<AtomicU32>,
    mailboxes: Mailboxes,
    /// This rank's index in the neighborhood.
    index: usize,
    queue_readers: [CachePadded<QueueReader>; 2],
}

fn as_pointer(word: &Word) -> *mut Word {
    std::ptr::from_ref(word).cast_mut()
}

impl Consumer {
    pub fn new(mailboxes: Mailboxes, index: usize) -> Box<Self> {
        let mailbox = &mailboxes.all[index];
        let watched = mailbox.rings.each_ref().map(|ring| AtomicPtr::new(as_pointer(ring.first_word(0))));
        Box::new(Self {
            mailbox,
            watched: CachePadded::new(watched),
            readers: Default::default(),
            backoff_ends: Default::default(),
            epoch: Instant::now(),
            arrivals: CachePadded::default(),
            mailboxes,
            index,
            queue_readers: CLASSES.map(|_| CachePadded::new(QueueReader::new(mailboxes.all.len()))),
        })
    }

    /// Nonzero if the ring has a message. Only a hint: another thread may be moving it on.
    #[inline(always)]
    fn peek(&self, index: usize) -> u64 {
        // SAFETY: every watched pointer is to a word of the mailbox, or of this consumer, which is boxed.
        unsafe { hint::load(self.watched[index].load(Relaxed)) }
    }

    #[inline(never)]
    fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    fn back_off(&self, index: usize, stream_bursts: u8) -> &Word {
        self.backoff_ends[index]
            .store(self.now() + LONGEST_BACKOFF_NANOS.min(BACKOFF_NANOS * u64::from(stream_bursts)), Relaxed);
        &self.backoff_ends[index]
    }

    #[inline(always)]
    fn is_backing_off(&self, index: usize) -> bool {
        let end = &self.backoff_ends[index];
        self.watched[index].load(Relaxed) == as_pointer(end) && self.now() < end.load(Relaxed)
    }

    #[inline]
    pub fn arrivals(&self) -> u32 {
        self.arrivals.load(Relaxed)
    }

    #[inline(always)]
    fn has_header(&self, rings: Range<usize>) -> bool {
        rings.fold(0, |headers, index| headers | self.peek(index)) != 0
    }

    /// It has no loop and no call, either of which would cost an idle poll a stack frame.
    #[inline(always)]
    pub fn has_messages(&self) -> bool {
        self.has_header(0..GROUP) || {
            let status = self.mailbox.status();
            !status.is_within(GROUP)
                && (self.has_header(GROUP..RINGS / 2)
                    || !status.is_within(RINGS / 2) && (status.has_any_overflow() || self.has_header(RINGS / 2..RINGS)))
        }
    }

    /// Takes one batch from each ring that has a message, and from the overflow queues of each class.
    #[inline(always)]
    pub fn poll(&self, mask: PollMask, budget: PollBudget, deliver: impl Fn(Class, &mut [u8]) + Copy) -> bool {
        let group =
            |first: usize| (first..first + GROUP).fold(0, |due, index| due | u32::from(self.peek(index) != 0) << index);
        let (status, mut due, mut moved) = (self.mailbox.status(), group(0), false);
        if !status.is_within(GROUP) {
            let groups = (COMMON_RINGS + status.open_lanes()).div_ceil(GROUP);
            due = (1..groups).fold(due, |due, index| due | group(index % (RINGS / GROUP) * GROUP));
        }
        while due != 0 {
            moved |= self.drain(due.trailing_zeros() as usize % RINGS, mask, budget, deliver);
            due &= due - 1;
        }
        if status.has_any_overflow() {
            moved |= self.drain_overflow(mask, budget, deliver);
        }
        if moved {
            self.arrivals.store(self.arrivals().wrapping_add(1), Relaxed);
        }
        moved
    }

    #[cold]
    #[inline(never)]
    fn drain_overflow(&self, mask: PollMask, budget: PollBudget, deliver: impl Fn(Class, &mut [u8])) -> bool {
        let is_due = |&class: &Class| mask.admits(class) && self.mailbox.status().has_overflow(class);
        CLASSES.into_iter().filter(is_due).fold(false, |moved, class| {
            let from = |sender| self.mailboxes.overflow(sender, self.index, class);
            let deliver = |sender, block: &Block, len| {
                // SAFETY: the queue gives these bytes to the draining thread alone until the call returns.
                deliver(class, unsafe { std::slice::from_raw_parts_mut(from(sender).1.message(block).as_ptr(), len) })
            };
            let source = |sender| (from(sender).0, &from(sender).1.pool);
            moved | self.queue_readers[class as usize].drain(source, self.mailbox.overflow_flag(class), budget, deliver)
        })
    }

    #[inline(never)]
    fn drain(&self, index: usize, mask: PollMask, budget: PollBudget, deliver: impl Fn(Class, &mut [u8])) -> bool {
        let ring = &self.mailbox.rings[index % RINGS];
        let deliver = |class, position, len| {
            // SAFETY: the ring gives these bytes to the draining thread alone until the call returns.
            deliver(class, unsafe { std::slice::from_raw_parts_mut(ring.message(position).as_ptr(), len) })
        };
        let watch = |head, stream_bursts| {
            let word = if stream_bursts > 0 { self.back_off(index, stream_bursts) } else { ring.first_word(head) };
            self.watched[index].store(as_pointer(word), Relaxed);
        };
        !self.is_backing_off(index) && self.readers[index].drain(ring, mask, budget, deliver, watch)
    }
}
