//! Vector, indexed and strided transfers.

use gasnet_core::conduit::Class;
use gasnet_core::event::Event;
use gasnet_core::object::Target;
use gasnet_core::progress::Awaited;
use gasnet_core::rma::Release;
use gasnet_core::trace::{Topic, Watch};
use gasnet_core::vis::{Fault, Loops, Run, Shape, Side};
use gasnet_core::{Rank, Span, fatal};

use crate::convert::{Flags, Tm, array, manner, team};
use crate::state::caller;

const ENABLE_LEAF_LC: Flags = 1 << 11;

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

#[derive(Clone, Copy)]
#[repr(C)]
#[expect(dead_code, reason = "the header makes the values")]
enum Completion {
    Blocking,
    Explicit,
    Implicit,
}

/// All of a call but its shape.
struct Call {
    name: &'static str,
    direction: Direction,
    completion: Completion,
    tm: Tm,
    rank: Rank,
    flags: Flags,
}

impl Call {
    /// # Safety
    /// The client lends the memory that the shape names.
    #[inline(always)]
    unsafe fn start(&self, shape: Result<Shape<'_>, Fault>) -> Event {
        let Self { name, direction, completion, tm, rank, flags } = *self;
        let (caller, shape) = (caller(), shape.unwrap_or_else(|fault| fatal!("{name}: {fault}")));
        let is_announced = caller.is_peer_completion_armed();
        if is_announced {
            if direction == Direction::Get {
                fatal!(
                    "{name}: a peer completion handler is armed, which only a put supports; disarm it with handler 0"
                );
            }
        } else if shape.bytes() == 0 {
            return Event::DONE;
        }
        let target = team(name, tm).target(name, rank);
        let topic = [Topic::Put, Topic::Get][direction as usize];
        let _watch = Watch::call(name, topic, Some(target.peer), shape.bytes());
        // SAFETY: the caller's promise.
        unsafe {
            if !is_announced && caller.job.copy_if_mapped(target, &shape) {
                return Event::DONE;
            }
            send(direction, completion, target, flags, &shape.clone())
        }
    }
}

/// Apart from `start`, whose shape can so stay in registers.
///
/// # Safety
/// As for [`Call::start`].
#[inline(never)]
unsafe fn send(direction: Direction, completion: Completion, target: Target, flags: Flags, shape: &Shape<'_>) -> Event {
    let (caller, manner) = (caller(), manner(Class::Request, flags));
    let release = if flags & ENABLE_LEAF_LC == 0 { Release::WithCompletion } else { Release::WithSource };
    // SAFETY: the caller's promise.
    let transfer = |operation| unsafe {
        match direction {
            Direction::Put => caller.put_scattered(operation, target, manner, shape, release),
            Direction::Get => caller.get_scattered(operation, target, manner, shape),
        }
    };
    match completion {
        Completion::Blocking => caller.blocking(Awaited::Transfer(target.peer), transfer).into(),
        Completion::Explicit => caller.explicit(transfer),
        Completion::Implicit => transfer(caller.implicit()).into(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_vector(
    direction: Direction,
    completion: Completion,
    tm: Tm,
    rank: Rank,
    flags: Flags,
    to_count: usize,
    to: *const Run,
    from_count: usize,
    from: *const Run,
) -> Event {
    let name = ["gex_VIS_VectorPut", "gex_VIS_VectorGet"][direction as usize];
    let call = Call { name, direction, completion, tm, rank, flags };
    // SAFETY: the client lends its lists and its data.
    unsafe { call.start(Shape::vector(direction.remote(), array(name, to, to_count), array(name, from, from_count))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_indexed(
    direction: Direction,
    completion: Completion,
    tm: Tm,
    rank: Rank,
    flags: Flags,
    to_count: usize,
    to: *const usize,
    to_len: usize,
    from_count: usize,
    from: *const usize,
    from_len: usize,
) -> Event {
    let name = ["gex_VIS_IndexedPut", "gex_VIS_IndexedGet"][direction as usize];
    let call = Call { name, direction, completion, tm, rank, flags };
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
    completion: Completion,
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
) -> Event {
    let name = ["gex_VIS_StridedPut", "gex_VIS_StridedGet"][direction as usize];
    let (call, levels) = (Call { name, direction, completion, tm, rank, flags }, if element == 0 { 0 } else { levels });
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
    // SAFETY: the client lends the payload until its put is locally complete.
    caller().arm_peer_completion(handler, if len == 0 { Span::EMPTY } else { unsafe { Span::new(payload, len) } });
}
