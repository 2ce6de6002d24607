//! The receiving side of a mailbox.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::Instant;

use gasnet_base::conduit::{Apart, Class, PollBudget, PollMask};

use crate::hint;
use crate::mailbox::{CLASSES, COMMON_RINGS, Mailbox, Mailboxes, RINGS};
use crate::overflow::{Block, QueueReader};
use crate::ring::{Reader, Ring, Word};

/// A reader on a writer's heels takes each cache line from it as it writes, which slows it fivefold. So a reader
/// that catches up with a stream leaves that ring alone: this long for each stretch sent so far, which is a fraction
/// of the time that they took.
const LEAD_NANOS: u64 = 400;
const LONGEST_LEAD_NANOS: u64 = 16_000;

/// Rings are looked at in groups of this many, so that a rank with up to two lanes open takes no loop.
const GROUP: usize = 4;

pub struct Inbox {
    pub mailbox: &'static Mailbox,
    /// Where each ring's next stamp will be. They lie together, so that an idle poll reads little.
    watched: Apart<[AtomicPtr<Word>; RINGS]>,
    readers: [Apart<Reader>; RINGS],
    /// Watched in place of a ring that is being left alone. It holds the time when that ends.
    pauses: [Word; RINGS],
    epoch: Instant,
    /// Roughly how many polls have found something.
    arrivals: Apart<AtomicU32>,
    mailboxes: Mailboxes,
    /// This rank's place in the neighborhood.
    index: usize,
    queue_readers: [Apart<QueueReader>; 2],
}

fn place(word: &Word) -> *mut Word {
    std::ptr::from_ref(word).cast_mut()
}

impl Inbox {
    pub fn new(mailboxes: Mailboxes, index: usize) -> Box<Self> {
        let mailbox = &mailboxes.all[index];
        let watched = mailbox.rings.each_ref().map(|ring| AtomicPtr::new(place(ring.first_word(0))));
        Box::new(Self {
            mailbox,
            watched: Apart(watched),
            readers: Default::default(),
            pauses: Default::default(),
            epoch: Instant::now(),
            arrivals: Apart::default(),
            mailboxes,
            index,
            queue_readers: CLASSES.map(|_| Apart(QueueReader::new(mailboxes.all.len()))),
        })
    }

    /// Nonzero if the ring has a message. Only a hint: another thread may be moving it on.
    #[inline(always)]
    fn peek(&self, index: usize) -> u64 {
        // SAFETY: every watched pointer is to a word of the mailbox, or of this inbox, which is boxed.
        unsafe { hint::load(self.watched.0[index].load(Relaxed)) }
    }

    #[inline(never)]
    fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    fn pause(&self, index: usize, stream_age: u8) -> &Word {
        self.pauses[index].store(self.now() + LONGEST_LEAD_NANOS.min(LEAD_NANOS * u64::from(stream_age)), Relaxed);
        &self.pauses[index]
    }

    #[inline(always)]
    fn is_paused(&self, index: usize) -> bool {
        let pause = &self.pauses[index];
        self.watched.0[index].load(Relaxed) == place(pause) && self.now() < pause.load(Relaxed)
    }

    #[inline]
    pub fn arrivals(&self) -> u32 {
        self.arrivals.0.load(Relaxed)
    }

    #[inline(always)]
    fn has_stamp(&self, rings: Range<usize>) -> bool {
        rings.fold(0, |stamps, index| stamps | self.peek(index)) != 0
    }

    /// It has no loop and no call, either of which would cost an idle poll a stack frame.
    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.has_stamp(0..GROUP) || {
            let status = self.mailbox.status();
            !status.is_within(GROUP)
                && (self.has_stamp(GROUP..RINGS / 2)
                    || !status.is_within(RINGS / 2) && (status.has_any_overflow() || self.has_stamp(RINGS / 2..RINGS)))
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
            self.arrivals.0.store(self.arrivals().wrapping_add(1), Relaxed);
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
            moved
                | self.queue_readers[class as usize].0.drain(source, self.mailbox.overflow_flag(class), budget, deliver)
        })
    }

    #[inline(never)]
    fn drain(&self, index: usize, mask: PollMask, budget: PollBudget, deliver: impl Fn(Class, &mut [u8])) -> bool {
        let ring = &self.mailbox.rings[index % RINGS];
        let deliver = |class, position, len| {
            // SAFETY: the ring gives these bytes to the draining thread alone until the call returns.
            deliver(class, unsafe { std::slice::from_raw_parts_mut(ring.message(position).as_ptr(), len) })
        };
        let watch = |head, stream_age| {
            let word = if stream_age > 0 { self.pause(index, stream_age) } else { ring.first_word(head) };
            self.watched.0[index].store(place(word), Relaxed);
        };
        !self.is_paused(index) && self.readers[index].0.drain(ring, mask, budget, deliver, watch)
    }
}
