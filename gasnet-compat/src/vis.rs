//! Vector, indexed and strided transfers.

use std::slice::from_raw_parts;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::trace::TraceCategory;
use gasnet_base::{Rank, fatal};
use gasnet_core::completion::Completion;
use gasnet_core::conduit::{Class, PollMask};
use gasnet_core::memory::Span;
use gasnet_core::progress::{SendFlags, WaitReason};
use gasnet_core::protocol::rma::LocalCompletion;
use gasnet_core::protocol::vis::{Loops, Memvec, PeerCompletion, Shape, ShapeError, Side, Window, copy_if_mapped};
use gasnet_core::topology::Target;

use crate::checks;
use crate::convert::{Flags, Tm, array, send_flags, team};
use crate::events::CEvent;
use crate::state::{Thread, job, with_thread};

/// `GEX_VIS_MAX_PEERCOMPLETION`.
const MAX_PEER_COMPLETION: usize = 127;
const ENABLE_LEAF_LC: Flags = 1 << 11;

/// Whether any thread has set a peer completion handler. Until then a call need not find its thread's state.
static HAS_BEEN_ARMED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
enum Direction {
    Put,
    Get,
}

impl Direction {
    #[inline]
    fn remote(self) -> Side {
        if self == Self::Put { Side::Destination } else { Side::Source }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
#[expect(dead_code, reason = "the header makes the values")]
enum SyncMode {
    Blocking,
    Explicit,
    Implicit,
}

/// All of a call but its shape.
#[derive(Clone, Copy)]
struct VisCall<'a> {
    name: &'static str,
    direction: Direction,
    sync: SyncMode,
    tm: Tm<'a>,
    rank: Rank,
    flags: Flags,
}

impl VisCall<'_> {
    /// # Safety
    /// The client lends the memory that the shape names.
    #[inline(always)]
    unsafe fn start(&self, shape: Result<Shape<'_>, ShapeError>) -> CEvent {
        let Self { name, direction, tm, rank, .. } = *self;
        let shape = shape.unwrap_or_else(|error| fatal!("{name}: {error}"));
        let is_armed = HAS_BEEN_ARMED.load(Relaxed) && with_thread(|thread| thread.peer_completion.get().is_some());
        if is_armed {
            if direction == Direction::Get {
                fatal!(
                    "{name}: a peer completion handler is armed, which only a put supports; disarm it with handler 0"
                );
            }
        } else if shape.bytes() == 0 {
            return CEvent::DONE;
        }
        let target = team(name, tm).target(name, rank);
        let category = [TraceCategory::Put, TraceCategory::Get][direction as usize];
        let _span = checks::span(name, category, Some(target.peer), shape.bytes());
        // SAFETY: the caller's promise.
        unsafe {
            let may_wait = self.sync != SyncMode::Blocking && shape.is_sparse_put();
            if !is_armed && !may_wait && copy_if_mapped(&job().engine.memory, target, &shape) {
                return CEvent::DONE;
            }
            let (call, shape) = (*self, shape.clone());
            with_thread(|thread| call.send(thread, target, &shape))
        }
    }

    /// Apart from `start`, whose shape can so stay in registers.
    ///
    /// # Safety
    /// As for `start`.
    #[inline(never)]
    unsafe fn send(self, thread: &Thread, target: Target, shape: &Shape<'_>) -> CEvent {
        let (cx, vis, flags) = (&*thread.cx, &job().vis, send_flags(Class::Request, self.flags));
        let local = if self.flags & ENABLE_LEAF_LC == 0 {
            LocalCompletion::WithCompletion
        } else {
            LocalCompletion::WithSource
        };
        // SAFETY: the caller's promise, and the client lends a peer completion's payload for as long as the source.
        let transfer = |completion: &Completion| unsafe {
            match (self.direction, thread.peer_completion.take()) {
                (Direction::Get, _) => vis.get(cx, completion, target, flags, shape),
                (Direction::Put, None) if self.sync == SyncMode::Blocking => {
                    vis.put(cx, completion, target, flags, shape, local)
                }
                (Direction::Put, None) => vis.put_nonblocking(cx, completion, target, flags, shape, local),
                (Direction::Put, Some(armed)) => armed.after(cx, completion, target, |own| {
                    vis.put(cx, own, target, SendFlags::REQUEST, shape, LocalCompletion::WithCompletion)
                }),
            }
        };
        match self.sync {
            SyncMode::Blocking => {
                CEvent::of_outcome(self.name, cx.blocking(PollMask::All, WaitReason::transfer(target.peer), transfer))
            }
            SyncMode::Explicit => CEvent::explicit(self.name, cx, transfer),
            SyncMode::Implicit => CEvent::of_outcome(self.name, thread.implicitly(transfer)),
        }
    }
}

/// For a call that needs nothing but its copy.
#[inline(always)]
fn window(tm: Tm, rank: Rank) -> Option<Window> {
    tm.filter(|_| !HAS_BEEN_ARMED.load(Relaxed))?.windows.get(rank)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_vector(
    direction: Direction,
    sync: SyncMode,
    tm: Tm,
    rank: Rank,
    flags: Flags,
    to_count: usize,
    to: *const Memvec,
    from_count: usize,
    from: *const Memvec,
) -> CEvent {
    // SAFETY: the client lends its lists and its data.
    unsafe {
        let copy = |window: Window| {
            let (to, from) = (from_raw_parts(to, to_count), from_raw_parts(from, from_count));
            match direction {
                Direction::Put => window.copy_vector(Side::Destination, to, from),
                Direction::Get => window.copy_vector(Side::Source, to, from),
            }
        };
        match window(tm, rank).filter(|_| !to.is_null() && !from.is_null()).and_then(copy) {
            Some(()) => CEvent::DONE,
            None => any_vector(direction, sync, tm, rank, flags, to_count, to, from_count, from),
        }
    }
}

/// Apart, and with the same arguments, so that the entry point needs no stack frame for it.
#[inline(never)]
unsafe extern "C" fn any_vector(
    direction: Direction,
    sync: SyncMode,
    tm: Tm,
    rank: Rank,
    flags: Flags,
    to_count: usize,
    to: *const Memvec,
    from_count: usize,
    from: *const Memvec,
) -> CEvent {
    let name = ["gex_VIS_VectorPut", "gex_VIS_VectorGet"][direction as usize];
    let call = VisCall { name, direction, sync, tm, rank, flags };
    // SAFETY: the client lends its lists and its data.
    unsafe { call.start(Shape::vector(direction.remote(), array(name, to, to_count), array(name, from, from_count))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_indexed(
    direction: Direction,
    sync: SyncMode,
    tm: Tm,
    rank: Rank,
    flags: Flags,
    to_count: usize,
    to: *const usize,
    to_len: usize,
    from_count: usize,
    from: *const usize,
    from_len: usize,
) -> CEvent {
    let name = ["gex_VIS_IndexedPut", "gex_VIS_IndexedGet"][direction as usize];
    let call = VisCall { name, direction, sync, tm, rank, flags };
    // SAFETY: the client lends its lists and its data.
    unsafe {
        call.start(Shape::indexed(
            direction.remote(),
            (array(name, to, to_count), to_len),
            (array(name, from, from_count), from_len),
        ))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_strided(
    direction: Direction,
    sync: SyncMode,
    tm: Tm,
    rank: Rank,
    flags: Flags,
    to: usize,
    to_strides: *const isize,
    from: usize,
    from_strides: *const isize,
    element: usize,
    counts: *const usize,
    levels: usize,
) -> CEvent {
    // SAFETY: the client lends its arrays and its data.
    unsafe {
        let copy = |window: Window| {
            let level = (*counts.as_ref()?, *to_strides.as_ref()?, *from_strides.as_ref()?);
            window.copy_row(direction.remote(), to, from, element, level)
        };
        match window(tm, rank).filter(|_| levels == 1 && element > 0).and_then(copy) {
            Some(()) => CEvent::DONE,
            None => any_strided(
                direction,
                sync,
                tm,
                rank,
                flags,
                to,
                to_strides,
                from,
                from_strides,
                element,
                counts,
                levels,
            ),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn any_strided(
    direction: Direction,
    sync: SyncMode,
    tm: Tm,
    rank: Rank,
    flags: Flags,
    to: usize,
    to_strides: *const isize,
    from: usize,
    from_strides: *const isize,
    element: usize,
    counts: *const usize,
    levels: usize,
) -> CEvent {
    let name = ["gex_VIS_StridedPut", "gex_VIS_StridedGet"][direction as usize];
    let (call, levels) = (VisCall { name, direction, sync, tm, rank, flags }, if element == 0 { 0 } else { levels });
    // SAFETY: the client lends its arrays and its data.
    unsafe {
        let (counts, to_strides, from_strides) =
            (array(name, counts, levels), array(name, to_strides, levels), array(name, from_strides, levels));
        let levels = (0..levels).map(|level| (counts[level], to_strides[level], from_strides[level]));
        call.start(Shape::strided(&mut Loops::default(), direction.remote(), to, from, element, levels))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_VIS_SetPeerCompletionHandler(handler: u8, payload: *const u8, len: usize, _: Flags) {
    if handler != 0 && len > MAX_PEER_COMPLETION {
        fatal!(
            "gex_VIS_SetPeerCompletionHandler: a payload of {len} bytes is over GEX_VIS_MAX_PEERCOMPLETION \
             ({MAX_PEER_COMPLETION}); send the rest in the put"
        );
    }
    // SAFETY: the client lends the payload until its put is locally complete.
    let payload = if len == 0 { Span::EMPTY } else { unsafe { Span::new(payload, len) } };
    HAS_BEEN_ARMED.store(true, Relaxed);
    with_thread(|thread| thread.peer_completion.set((handler != 0).then_some(PeerCompletion { handler, payload })));
}
