//! Barrier, broadcast and reductions. Each works in place.

use std::ffi::c_void;
use std::sync::Arc;

use gasnet_base::{Rank, fatal};
use gasnet_core::progress::abort_on_unwind;
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::protocol::coll::{CollKind, Collective, Reduction};

use crate::event::Kept;
use crate::process::LAST_REDUCTION;
use crate::thread::{Withheld, catching, with_context};
use crate::{Error, Event, Plain, Result, Team};

const ROOTLESS: &str = "only a root can be wrong";

/// # Safety
/// `data` stays valid, and otherwise untouched, until completion.
#[inline]
unsafe fn broadcasting<T: Plain>(root: Rank, data: *mut T, len: usize) -> Collective {
    // SAFETY: the caller's promise, and any bits are a `T`.
    unsafe { Collective::moving(CollKind::Broadcast, root, data.cast(), data.cast(), len * size_of::<T>()) }
}

/// # Safety
/// As for [`broadcasting`], and `op` stays valid as long.
#[inline]
unsafe fn reducing<T: Plain, F>(root: Option<Rank>, data: *mut T, len: usize, op: *const F) -> Collective
where
    F: Fn(T, T) -> T + Sync,
{
    const { assert!(0 < size_of::<T>() && size_of::<T>() <= u32::MAX as usize, "the element is empty or too large") };
    let function = Some((combine::<T, F> as _, op.cast()));
    // SAFETY: the caller's promise, and any thread may call `op`.
    unsafe {
        let reduction = Reduction::new(DataType::User, size_of::<T>(), Operator::UserNonCommutative, function);
        Collective::reducing(reduction.expect("it is valid"), root, data.cast(), data.cast(), len * size_of::<T>())
    }
}

/// # Safety
/// Each side has `count` elements, and `op` is an `F`.
unsafe extern "C" fn combine<T: Plain, F>(left: *const c_void, right: *mut c_void, count: usize, op: *const c_void)
where
    F: Fn(T, T) -> T,
{
    let (left, right, _withheld) = (left.cast::<T>(), right.cast::<T>(), Withheld::new());
    // SAFETY: the caller's promise, and any bits are a `T`.
    let each = |index| unsafe {
        let (left, right) = (left.add(index), right.add(index));
        right.write_unaligned((*op.cast::<F>())(left.read_unaligned(), right.read_unaligned()));
    };
    catching(|| (0..count).for_each(each))
        .unwrap_or_else(|message| fatal!("a reduction's closure panicked: {message}"));
}

impl Team<'_> {
    #[inline]
    fn run(&self, collective: Collective) -> Result<()> {
        with_context(|cx| self.members.run(cx, collective)).map_err(Error::of)
    }

    fn start<T: Send>(&self, collective: Collective, value: T, kept: Kept) -> Result<Event<T>> {
        let started = with_context(|cx| abort_on_unwind(|| self.members.start(cx, collective)));
        Ok(Event::new(started.map_err(|cause| Error::new(format_args!("{cause}")))?, value, kept))
    }

    /// Collective. Returns when every member has called it. It does not wait for transfers or messages in flight.
    #[inline]
    pub fn barrier(&self) {
        self.run(Collective::barrier()).expect(ROOTLESS);
    }

    /// Collective. Starts a [`barrier`](Self::barrier).
    pub fn barrier_nb(&self) -> Event<()> {
        self.start(Collective::barrier(), (), None).expect(ROOTLESS)
    }

    /// Collective. Copies the root's `data` over every other member's.
    pub fn broadcast<T: Plain>(&self, root: Rank, data: &mut [T]) -> Result<()> {
        // SAFETY: `run` waits.
        self.run(unsafe { broadcasting(root, data.as_mut_ptr(), data.len()) })
    }

    /// Collective. Starts a [`broadcast`](Self::broadcast).
    pub fn broadcast_nb<T: Plain>(&self, root: Rank, mut data: Vec<T>) -> Result<Event<Vec<T>>> {
        // SAFETY: the event keeps the vector until completion.
        self.start(unsafe { broadcasting(root, data.as_mut_ptr(), data.len()) }, data, None)
    }

    /// Collective. Combines every member's value, and gives each the same result.
    ///
    /// `op` must be associative. It need not be commutative: its operands are in the order of their ranks. It runs like
    /// a handler, so it cannot communicate, and a panic in it ends the job.
    pub fn reduce<T: Plain>(&self, mut value: T, op: impl Fn(T, T) -> T + Sync) -> T {
        self.reduce_to_all(std::slice::from_mut(&mut value), op);
        value
    }

    /// Collective. Does a [`reduce`](Self::reduce) of each element.
    pub fn reduce_to_all<T: Plain>(&self, data: &mut [T], op: impl Fn(T, T) -> T + Sync) {
        // SAFETY: `run` waits.
        self.run(unsafe { reducing(None, data.as_mut_ptr(), data.len(), &op) }).expect(ROOTLESS);
    }

    /// Collective. Like [`reduce_to_all`](Self::reduce_to_all), but only the root's `data` changes.
    pub fn reduce_to_one<T: Plain>(&self, root: Rank, data: &mut [T], op: impl Fn(T, T) -> T + Sync) -> Result<()> {
        // SAFETY: `run` waits.
        self.run(unsafe { reducing(Some(root), data.as_mut_ptr(), data.len(), &op) })
    }

    /// Collective. Starts a [`reduce_to_all`](Self::reduce_to_all).
    pub fn reduce_to_all_nb<T: Plain>(
        &self,
        mut data: Vec<T>,
        op: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Event<Vec<T>> {
        let op = Arc::new(op);
        // SAFETY: the event keeps the vector and the closure until completion.
        let collective = unsafe { reducing(None, data.as_mut_ptr(), data.len(), Arc::as_ptr(&op)) };
        self.start(collective, data, Some(op)).expect(ROOTLESS)
    }

    /// Collective. Every member's value, in rank order.
    pub(crate) fn gather_to_all<T: Plain>(&self, mine: T) -> Vec<T> {
        with_context(|cx| self.members.all_gather(cx, mine)).expect(ROOTLESS)
    }

    /// A barrier that matches none of the client's collectives, so that a rank which makes one too few is told so.
    pub(crate) fn await_end(&self) {
        let (reduction, mut word) = (Reduction::built_in(LAST_REDUCTION.0, LAST_REDUCTION.1), 0u32);
        let (reduction, data) = (reduction.expect("it is built in"), (&raw mut word).cast());
        // SAFETY: `run` waits.
        self.run(unsafe { Collective::reducing(reduction, None, data, data, size_of::<u32>()) }).expect(ROOTLESS);
    }
}
