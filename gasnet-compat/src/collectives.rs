//! Broadcast, reductions, and the collectives of GASNet-1.

use std::ffi::{c_int, c_void};
use std::fmt::Display;

use gasnet_base::trace::TraceCategory;
use gasnet_base::{Rank, fatal};
use gasnet_core::protocol::coll::{CollKind, Collective, Reduction, ReductionError, SyncFlags, UserFunction};
use gasnet_tools::names::{spell_operations, spell_types};

use crate::convert::{Flags, Tm, whole_team};
use crate::events::CEvent;
use crate::state::with_context;
use crate::{arithmetic, checks};

const IN_ALLSYNC: c_int = 1 << 2;
const OUT_ALLSYNC: c_int = 1 << 5;

#[cold]
#[inline(never)]
fn refuse(call: &str, fault: impl Display) -> ! {
    fatal!("{call}: {fault}")
}

/// Starts a collective on the client's buffers.
#[inline(always)]
pub fn start(call: &'static str, category: TraceCategory, tm: Tm, collective: Collective) -> CEvent {
    let _span = checks::span(call, category, None, collective.bytes());
    let team = &whole_team(call, tm).team;
    let started = with_context(
        #[inline(always)]
        |cx| team.start(cx, collective),
    );
    started.unwrap_or_else(|error| refuse(call, error)).map_or(CEvent::DONE, CEvent::root)
}

/// # Safety
/// As for [`Reduction::new`].
#[inline(always)]
unsafe fn reduction(
    call: &str,
    type_bits: u32,
    size: usize,
    operation_bits: u32,
    user: Option<(UserFunction, *const c_void)>,
) -> Reduction {
    let made = match (arithmetic::data_type(type_bits), arithmetic::operator(operation_bits)) {
        (Some(data_type), Some((operator, false))) => {
            // SAFETY: the caller's promise.
            unsafe { Reduction::new(data_type, size, operator, user) }.map_err(Some)
        }
        (Some(_), _) => Err(Some(ReductionError::Operator)),
        (None, _) => Err(None),
    };
    made.unwrap_or_else(|error| refuse_reduction(call, type_bits, size, operation_bits, error))
}

/// `None` stands for a bad type.
#[cold]
#[inline(never)]
fn refuse_reduction(call: &str, type_bits: u32, size: usize, operation_bits: u32, error: Option<ReductionError>) -> ! {
    let reason = match error {
        None => "that is not one data type",
        Some(ReductionError::Operator) => {
            "the operation must be one of AND, OR, XOR, ADD, MULT, MIN, MAX, USER and USER_NC"
        }
        Some(ReductionError::Size(Some(4))) => "the size of that type is 4",
        Some(ReductionError::Size(Some(_))) => "the size of that type is 8",
        Some(ReductionError::Size(None)) => "an element's size must be at least 1 and below 4 GiB",
        Some(ReductionError::NoFunction) => "the user's function is NULL",
        Some(ReductionError::NeedsUserOperator) => "a user's type needs GEX_OP_USER or GEX_OP_USER_NC",
        Some(ReductionError::NeedsInteger) => "bitwise operations need an integer type",
    };
    let (data_type, operation) = (spell_types(type_bits), spell_operations(operation_bits));
    fatal!("{call}: cannot reduce type {data_type} of size {size} with operation {operation}: {reason}")
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Coll_BroadcastNB(
    tm: Tm,
    root: Rank,
    to: *mut u8,
    from: *const u8,
    bytes: usize,
    _flags: Flags,
) -> CEvent {
    // SAFETY: the client lends its buffers until the event is done.
    start("gex_Coll_BroadcastNB", TraceCategory::Collective, tm, unsafe {
        Collective::moving(CollKind::Broadcast, root, to, from, bytes)
    })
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
        ) -> CEvent {
            const CALL: &str = stringify!($name);
            // SAFETY: the client lends its function until the event is done.
            let reduction = unsafe { reduction(CALL, data_type, size, operation, function.map(|function| (function, data))) };
            let root = None$(.or(Some($root)))?;
            // SAFETY: and likewise its buffers.
            start(CALL, TraceCategory::Collective, tm, unsafe { Collective::reducing(reduction, root, to, from, size.saturating_mul(count)) })
        }
    )*};
}

reductions! {
    gex_Coll_ReduceToOneNB(root);
    gex_Coll_ReduceToAllNB();
}

/// One copy of `start` serves all the older calls.
#[inline(never)]
fn start_apart(call: &'static str, tm: Tm, collective: Collective) -> CEvent {
    start(call, TraceCategory::Collective, tm, collective)
}

macro_rules! gasnet1 {
    ($($name:ident($($argument:ident: $type:ty),*) = $kind:ident($root:expr, $to:ident);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(tm: Tm, $($argument: $type,)* from: *const u8, bytes: usize, flags: c_int) -> CEvent {
            let sync = SyncFlags { compare: false, on_entry: flags & IN_ALLSYNC != 0, on_exit: flags & OUT_ALLSYNC != 0 };
            // SAFETY: the client lends its buffers until the event is done.
            let collective = unsafe { Collective::moving(CollKind::$kind, $root, $to, from, bytes) };
            start_apart(stringify!($name), tm, collective.with(sync))
        }
    )*};
}

gasnet1! {
    gasnet_coll_broadcast_nb(to: *mut u8, root: Rank) = Broadcast(root, to);
    gasnet_coll_scatter_nb(to: *mut u8, root: Rank) = Scatter(root, to);
    gasnet_coll_gather_nb(root: Rank, to: *mut u8) = Gather(root, to);
    gasnet_coll_gather_all_nb(to: *mut u8) = GatherAll(0, to);
    gasnet_coll_exchange_nb(to: *mut u8) = Exchange(0, to);
}
