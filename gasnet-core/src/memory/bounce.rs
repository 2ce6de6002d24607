//! Registered buffers that stand in for local memory which is not registered, or is needed again at once.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::{Error, ErrorKind, Rank, Result};

use super::Span;
use super::free_list::FreeList;
use crate::conduit::{Access, Class, LocalKey, Mapping, Rma, RmaLimits};

pub(super) const LARGEST_BOUNCE: usize = 64 << 10;

/// The size and number of the buffers of each class. Together they take less than 1 MiB. The last are only for replies:
/// a request keeps its buffer while it waits for room, and runs handlers meanwhile.
const SIZE_CLASSES: [(usize, u32); 4] = [(1 << 10, 64), (8 << 10, 48), (LARGEST_BOUNCE, 8), (8 << 10, 7)];
const MIDDLE: usize = 1;
const FOR_REPLIES: usize = 3;

pub(super) struct BouncePool {
    /// The buffers, and then a word for results that nobody wants.
    mapping: Mapping,
    key: Option<LocalKey>,
    size_classes: [SizeClass; SIZE_CLASSES.len()],
}

struct SizeClass {
    offset: usize,
    size: usize,
    free: FreeList,
    /// The peer that each buffer was last taken for.
    peers: Box<[AtomicU32]>,
}

/// One buffer, until it goes back to the pool.
pub(super) struct Bounce {
    pub span: Span,
    pub key: Option<LocalKey>,
    source: Source,
}

enum Source {
    Pool {
        size_class: usize,
        index: u32,
    },
    /// Any key is for this one transfer.
    Heap(#[expect(dead_code, reason = "it is only kept alive")] Box<[std::mem::MaybeUninit<u64>]>),
}

impl BouncePool {
    /// The pool is registered even where the network can do without, since the adapter would otherwise have to map, or
    /// page in, each new buffer.
    pub(super) fn new(rma: &dyn Rma) -> Result<Self> {
        let mut end = 0;
        let size_classes = SIZE_CLASSES.map(|(size, count)| {
            let offset = end;
            end += size * count as usize;
            SizeClass { offset, size, free: FreeList::new(count), peers: (0..count).map(|_| 0.into()).collect() }
        });
        let len = end + size_of::<u64>();
        let mapping = Mapping::new(len)
            .map_err(|why| Error::unavailable(format!("cannot map {len} bytes for bounce buffers: {why}")))?;
        // SAFETY: a job's pool is never dropped once a transfer has used it.
        let key = match unsafe { rma.register(mapping.start() as *mut u8, len, Access::LocalWrite) } {
            Err(error) if error.kind == ErrorKind::Unavailable && !rma.limits().needs_local_key => None,
            registration => Some(registration?.local),
        };
        Ok(Self { mapping, key, size_classes })
    }

    pub(super) fn discard_address(&self) -> usize {
        self.mapping.start() + self.mapping.size() - size_of::<u64>()
    }

    /// The key of the word at [`discard_address`](Self::discard_address), if that is the span.
    pub(super) fn key_of_discard(&self, span: Span) -> Option<LocalKey> {
        self.key.filter(|_| span.address() == self.discard_address())
    }

    /// A buffer for the first `len` bytes or, if no such is free, for fewer. `None` if completions must free one first.
    pub(super) fn take(
        &self,
        rma: &dyn Rma,
        limits: &RmaLimits,
        peer: Rank,
        class: Class,
        len: usize,
    ) -> Option<Bounce> {
        let len = len.min(LARGEST_BOUNCE);
        let least = self.size_classes.iter().position(|buffers| buffers.size >= len).expect("the largest holds it");
        let take_from = |size_classes: Range<usize>| { size_classes }.find_map(|from| self.take_free(from, peer, len));
        take_from(least..FOR_REPLIES).or_else(|| {
            // Peers that do not poll may keep all of the pool for long. Where a key is dear, the others get the least.
            if limits.needs_target_polls && !limits.needs_local_key {
                return Some(on_heap(len));
            }
            let usable = least.min(MIDDLE)..FOR_REPLIES + usize::from(class == Class::Reply);
            take_from(usable.clone()).or_else(|| {
                let mut holders = self.size_classes[usable].iter().flat_map(|buffers| &buffers.peers);
                let may_starve = limits.needs_target_polls && holders.all(|holder| holder.load(Relaxed) != peer);
                let bounce = may_starve.then(|| on_heap(len))?;
                // SAFETY: the bounce keeps the buffer until `give_back` has deregistered it.
                let key = unsafe { rma.register(bounce.span.start(), len, Access::LocalWrite) }.ok()?.local;
                Some(Bounce { key: Some(key), ..bounce })
            })
        })
    }

    fn take_free(&self, size_class: usize, peer: Rank, len: usize) -> Option<Bounce> {
        let SizeClass { offset, size, free, peers } = &self.size_classes[size_class];
        let index = free.take()?;
        peers[index as usize].store(peer, Relaxed);
        // SAFETY: taking its index made the buffer this thread's.
        let span = unsafe { Span::at(self.mapping.start() + offset + index as usize * size, len.min(*size)) };
        Some(Bounce { span, key: self.key, source: Source::Pool { size_class, index } })
    }

    pub(super) fn give_back(&self, rma: &dyn Rma, bounce: Bounce) {
        match (&bounce.source, bounce.key) {
            (&Source::Pool { size_class, index }, _) => self.size_classes[size_class].free.give_back(index),
            // SAFETY: the key's one transfer is over.
            (Source::Heap(_), Some(key)) => unsafe { rma.deregister(key) },
            (Source::Heap(_), None) => {}
        }
    }
}

fn on_heap(len: usize) -> Bounce {
    let mut words = Box::new_uninit_slice(len.div_ceil(size_of::<u64>()));
    // SAFETY: the bounce keeps the words.
    let span = unsafe { Span::new(words.as_mut_ptr().cast(), len) };
    Bounce { span, key: None, source: Source::Heap(words) }
}
