//! The receiving side of a mailbox.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::Instant;

use gasnet_core::conduit::{Apart, Class, Helping, Intake};

use crate::mailbox::{COMMON_RINGS, Mailbox, RINGS};
use crate::ring::{Reader, Ring, Word};

/// A reader on a writer's heels takes each cache line from it as it writes, which slows it fivefold. So a reader
/// that catches up with a stream leaves that ring alone: this long for each stretch sent so far, which is a fraction
/// of the time that they took.
const LEAD_NANOS: u64 = 400;
const LONGEST_LEAD_NANOS: u64 = 16_000;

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
}

fn place(word: &Word) -> *mut Word {
    std::ptr::from_ref(word).cast_mut()
}

impl Inbox {
    pub fn new(mailbox: &'static Mailbox) -> Box<Self> {
        let watched = mailbox.rings.each_ref().map(|ring| AtomicPtr::new(place(ring.first_word(0))));
        Box::new(Self {
            mailbox,
            watched: Apart(watched),
            readers: Default::default(),
            pauses: Default::default(),
            epoch: Instant::now(),
            arrivals: Apart::default(),
        })
    }

    #[inline(always)]
    fn open_rings(&self) -> usize {
        RINGS.min(COMMON_RINGS + self.mailbox.signs.open_lanes.load(Relaxed) as usize)
    }

    /// Nonzero if the ring has a message. Only a hint: another thread may be moving it on.
    #[inline(always)]
    fn peek(&self, index: usize) -> u64 {
        // SAFETY: every watched pointer is to a word of the mailbox, or of this inbox, which is boxed.
        unsafe { &*self.watched.0[index].load(Relaxed) }.load(Relaxed)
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
    pub fn has_mail(&self) -> bool {
        // Four at a time, so that a rank with up to two lanes open takes no loop.
        let four = |first: usize| (first..first + 4).fold(0, |stamps, index| stamps | self.peek(index)) != 0;
        four(0) || self.open_rings() > 4 && (4..RINGS).fold(0, |stamps, index| stamps | self.peek(index)) != 0
    }

    #[inline(always)]
    pub fn poll(&self, intake: Intake, helping: Helping, deliver: impl Fn(Class, &mut [u8]) + Copy) -> bool {
        let four =
            |first: usize| (first..first + 4).fold(0, |due, index| due | u32::from(self.peek(index) != 0) << index);
        let mut due =
            (1..self.open_rings().div_ceil(4)).fold(four(0), |due, group| due | four(group % (RINGS / 4) * 4));
        let mut moved = false;
        while due != 0 {
            moved |= self.drain(due.trailing_zeros() as usize % RINGS, intake, helping, deliver);
            due &= due - 1;
        }
        if moved {
            self.arrivals.0.store(self.arrivals().wrapping_add(1), Relaxed);
        }
        moved
    }

    #[inline(never)]
    fn drain(&self, index: usize, intake: Intake, helping: Helping, deliver: impl Fn(Class, &mut [u8])) -> bool {
        let ring = &self.mailbox.rings[index % RINGS];
        let deliver = |class, position, len| {
            // SAFETY: the ring gives these bytes to the draining thread alone until the call returns.
            deliver(class, unsafe { std::slice::from_raw_parts_mut(ring.message(position).as_ptr(), len) })
        };
        let watch = |head, stream_age| {
            let word = if stream_age > 0 { self.pause(index, stream_age) } else { ring.first_word(head) };
            self.watched.0[index].store(place(word), Relaxed);
        };
        !self.is_paused(index) && self.readers[index].0.drain(ring, intake, helping, deliver, watch)
    }
}
