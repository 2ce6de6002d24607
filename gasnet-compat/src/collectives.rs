//! Broadcast, reductions, and the collectives of GASNet-1.

use std::ffi::{c_int, c_void};
use std::fmt::Display;

use gasnet_core::coll::{Kind, Operation, Reduction, Synchrony, UserFunction};
use gasnet_core::event::Event;
use gasnet_core::trace::{Topic, Watch};
use gasnet_core::{Rank, fatal};

use crate::convert::{Flags, Tm, whole_team};
use crate::state::caller;

const IN_ALLSYNC: c_int = 1 << 2;
const OUT_ALLSYNC: c_int = 1 << 5;

#[cold]
#[inline(never)]
fn refuse(call: &str, fault: impl Display) -> ! {
    fatal!("{call}: {fault}")
}

/// Checks and starts an operation on the client's buffers.
#[inline(always)]
fn start(call: &'static str, tm: Tm, operation: Operation) -> Event {
    let _watch = Watch::call(call, Topic::Collective, None, operation.bytes());
    let team = whole_team(call, tm);
    operation.check(team.size, team.rank).unwrap_or_else(|fault| refuse(call, fault));
    caller().collective(team, operation)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Coll_BroadcastNB(
    tm: Tm,
    root: Rank,
    to: *mut u8,
    from: *const u8,
    bytes: usize,
    _flags: Flags,
) -> Event {
    // SAFETY: the client lends its buffers until the event is done.
    start("gex_Coll_BroadcastNB", tm, unsafe { Operation::moving(Kind::Broadcast, root, to, from, bytes) })
}

macro_rules! reductions {
    ($($name:ident($($root:ident)?);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            tm: Tm,
            $($root: Rank,)?
            to: *mut u8,
            from: *const u8,
            data_type: u32,
            size: usize,
            count: usize,
            operation: u32,
            function: Option<UserFunction>,
            data: *const c_void,
            _flags: Flags,
        ) -> Event {
            const CALL: &str = stringify!($name);
            // SAFETY: the client lends its function until the event is done.
            let reduction = unsafe { Reduction::new(data_type, size, operation, function.map(|function| (function, data))) };
            let reduction = reduction.unwrap_or_else(|fault| refuse(CALL, fault));
            let root = None$(.or(Some($root)))?;
            // SAFETY: and likewise its buffers.
            start(CALL, tm, unsafe { Operation::reducing(reduction, root, to, from, size.saturating_mul(count)) })
        }
    )*};
}

reductions! {
    gex_Coll_ReduceToOneNB(root);
    gex_Coll_ReduceToAllNB();
}

/// One copy of `start` serves all the older calls.
#[inline(never)]
fn start_apart(call: &'static str, tm: Tm, operation: Operation) -> Event {
    start(call, tm, operation)
}

macro_rules! first_generation {
    ($($name:ident($($argument:ident: $type:ty),*) = $kind:ident($root:expr, $to:ident);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(tm: Tm, $($argument: $type,)* from: *const u8, bytes: usize, flags: c_int) -> Event {
            let synchrony = Synchrony { compare: false, on_entry: flags & IN_ALLSYNC != 0, on_exit: flags & OUT_ALLSYNC != 0 };
            // SAFETY: the client lends its buffers until the event is done.
            let operation = unsafe { Operation::moving(Kind::$kind, $root, $to, from, bytes) };
            start_apart(stringify!($name), tm, operation.with(synchrony))
        }
    )*};
}

first_generation! {
    gasnet_coll_broadcast_nb(to: *mut u8, root: Rank) = Broadcast(root, to);
    gasnet_coll_scatter_nb(to: *mut u8, root: Rank) = Scatter(root, to);
    gasnet_coll_gather_nb(root: Rank, to: *mut u8) = Gather(root, to);
    gasnet_coll_gather_all_nb(to: *mut u8) = GatherAll(0, to);
    gasnet_coll_exchange_nb(to: *mut u8) = Exchange(0, to);
}
