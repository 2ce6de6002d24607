//! The receiving side of a mailbox.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_core::conduit::{Class, Intake};

use crate::mailbox::{Apart, COMMON_RINGS, Mailbox, RINGS};
use crate::ring::{Reader, Ring, Word};

pub struct Inbox {
    pub mailbox: &'static Mailbox,
    /// Where each ring's next stamp will be. They lie together, so that an idle poll reads little.
    watched: Apart<[AtomicPtr<Word>; RINGS]>,
    readers: [Apart<Reader>; RINGS],
}

fn place(word: &'static Word) -> *mut Word {
    std::ptr::from_ref(word).cast_mut()
}

impl Inbox {
    pub fn new(mailbox: &'static Mailbox) -> Self {
        let watched = mailbox.rings.each_ref().map(|ring| AtomicPtr::new(place(ring.first_word(0))));
        Self { mailbox, watched: Apart(watched), readers: Default::default() }
    }

    #[inline(always)]
    fn open_rings(&self) -> usize {
        RINGS.min(COMMON_RINGS + self.mailbox.signs.open_lanes.load(Relaxed) as usize)
    }

    /// Nonzero if the ring has a message. Only a hint: another thread may be moving it on.
    #[inline(always)]
    fn peek(&self, index: usize) -> u64 {
        // SAFETY: every watched pointer is to a word of the mailbox.
        unsafe { &*self.watched.0[index].load(Relaxed) }.load(Relaxed)
    }

    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        // Four at a time, so that a rank with up to two lanes open takes no loop.
        let four = |first: usize| (first..first + 4).fold(0, |stamps, index| stamps | self.peek(index)) != 0;
        four(0) || (1..self.open_rings().div_ceil(4)).any(|group| four(group % (RINGS / 4) * 4))
    }

    #[inline(always)]
    pub fn poll(&self, intake: Intake, mut deliver: impl FnMut(Class, &mut [u8])) -> bool {
        let mut moved = false;
        for index in 0..self.open_rings() {
            if self.peek(index) == 0 {
                continue;
            }
            let ring = &self.mailbox.rings[index];
            let deliver = |class, position, len| {
                // SAFETY: the ring gives these bytes to the draining thread alone until the call returns.
                deliver(class, unsafe { std::slice::from_raw_parts_mut(ring.message(position).as_ptr(), len) })
            };
            let watch = |head| self.watched.0[index].store(place(ring.first_word(head)), Relaxed);
            moved |= self.readers[index].0.drain(ring, intake, deliver, watch);
        }
        moved
    }
}
