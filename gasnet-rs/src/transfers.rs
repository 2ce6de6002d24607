//! Contiguous put and get, and the three ways to wait for a transfer. Mapped memory is copied inline.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::fence;

use gasnet_core::completion::{self, Completion, OpenEvent};
use gasnet_core::conduit::PollMask;
use gasnet_core::memory::Span;
use gasnet_core::progress::{Activity, CallResult, Context, WaitReason, abort_on_unwind};
use gasnet_core::protocol::rma::{self, LocalCompletion, Remote};

use crate::buffer::freeze;
use crate::pointer::Extent;
use crate::segment::{Windows, remote};
use crate::thread::with_context;
use crate::{Destination, Error, Event, GlobalPtr, Plain, Result, Source, Team};

const SCOPE: Activity = Activity { text: "the transfers of `Team::scope`", before_peer: "; the latest is with" };

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Put,
    Get,
}

/// Starts an operation that counts in `completion`. Without one, it also waits for it.
#[inline]
pub(crate) fn start(
    completion: Option<&Completion>,
    remote: Remote,
    operation: impl FnOnce(&Context, &Completion) -> CallResult,
) -> Result<()> {
    let outcome = with_context(|cx| match completion {
        Some(completion) => abort_on_unwind(|| operation(cx, completion)),
        None => cx.blocking(PollMask::All, WaitReason::transfer(remote.target.peer), |own| operation(cx, own)),
    });
    outcome.map_err(Error::of_call)
}

/// Does the transfer if its remote side is in bounds and mapped here, and returns whether it did.
///
/// # Safety
/// `local` is valid, and writable for a get.
#[inline(always)]
unsafe fn copy_if_mapped<T>(windows: Windows, direction: Direction, extent: Extent, local: *mut [T]) -> bool {
    let (bytes, count, local) = (local.len() * size_of::<T>(), local.len(), local.cast::<u8>());
    let Some(mapped) = windows.find(extent, bytes).filter(|_| count <= extent.len) else { return false };
    let (to, from) = if direction == Direction::Put { (mapped, local) } else { (local, mapped) };
    // SAFETY: the caller's promise, and no reference to a window's bytes exists but cells. The sides may overlap.
    unsafe {
        match bytes {
            // A call of `memmove` would cost more than the copy.
            8 => to.copy_from(from, 8),
            _ => Span::new(to, bytes).copy_from(Span::new(from, bytes)),
        }
    }
    match direction {
        Direction::Put => fence(Release),
        Direction::Get => {
            fence(Acquire);
            freeze(local);
        }
    }
    true
}

/// The pointer comes in pieces, so that the inlined path need not keep it in memory.
///
/// # Safety
/// As for [`transfer`].
#[inline(never)]
unsafe fn transfer_unmapped<T>(
    completion: Option<&Completion>,
    direction: Direction,
    (rank, offset): (usize, usize),
    len: usize,
    local: *mut [T],
) -> Result<()> {
    let (extent, bytes) = (Extent { rank, offset, len }, local.len() * size_of::<T>());
    extent.require(local.len())?;
    let remote = remote(extent, bytes)?;
    // SAFETY: the caller's promise, and every rank lends all its attached memory.
    let outcome = start(completion, remote, |cx, completion| unsafe {
        let local = Span::new(local.cast(), bytes);
        match direction {
            Direction::Put => rma::put(cx, completion, remote, local, LocalCompletion::WithCompletion),
            Direction::Get => rma::get(cx, completion, remote, local),
        }
    });
    freeze(local.cast());
    outcome
}

/// # Safety
/// `local` is valid, and writable for a get, until `completion` is done or, without one, until the return.
#[inline(always)]
unsafe fn transfer<T>(
    windows: Windows,
    completion: Option<&Completion>,
    direction: Direction,
    extent: Extent,
    local: *mut [T],
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if copy_if_mapped(windows, direction, extent, local) {
            return Ok(());
        }
        transfer_unmapped(completion, direction, (extent.rank, extent.offset), extent.len, local)
    }
}

impl Team<'_> {
    /// Copies all of `from` to the first elements of `to`. On return they are there for any rank to read.
    #[inline(always)]
    pub fn put<T: Plain>(&self, to: GlobalPtr<T>, from: impl Source<T>) -> Result<()> {
        // SAFETY: the source is borrowed until the return.
        unsafe { transfer(self.windows, None, Direction::Put, to.0, from.into_elements()) }
    }

    /// Fills `to` with the first elements of `from`.
    #[inline(always)]
    pub fn get<T: Plain>(&self, from: GlobalPtr<T>, to: impl Destination<T>) -> Result<()> {
        // SAFETY: the destination is borrowed until the return, and any bits are a `T`.
        unsafe { transfer(self.windows, None, Direction::Get, from.0, to.into_elements()) }
    }

    /// Gets the first element.
    #[inline]
    pub fn read<T: Plain>(&self, from: GlobalPtr<T>) -> Result<T> {
        let mut value = [T::new_zeroed()];
        self.get(from, &mut value).map(|()| value[0])
    }

    /// Starts a [`put`](Self::put).
    #[inline]
    pub fn put_nb<T: Plain>(&self, to: GlobalPtr<T>, from: Vec<T>) -> Result<Event<Vec<T>>> {
        self.transfer_owned(Direction::Put, to.0, from)
    }

    /// Starts a [`get`](Self::get) of `to.len()` elements.
    #[inline]
    pub fn get_nb<T: Plain>(&self, from: GlobalPtr<T>, to: Vec<T>) -> Result<Event<Vec<T>>> {
        self.transfer_owned(Direction::Get, from.0, to)
    }

    #[inline(always)]
    fn transfer_owned<T: Plain>(&self, direction: Direction, extent: Extent, mut own: Vec<T>) -> Result<Event<Vec<T>>> {
        let local = std::ptr::slice_from_raw_parts_mut(own.as_mut_ptr(), own.len());
        // SAFETY: the vector is alive.
        if unsafe { copy_if_mapped(self.windows, direction, extent, local) } {
            return Ok(Event::new(None, own, None));
        }
        let open = with_context(|cx| cx.events.open());
        // SAFETY: the event keeps the vector until completion.
        let outcome =
            unsafe { transfer_unmapped(Some(&open), direction, (extent.rank, extent.offset), extent.len, local) };
        let event = Event::new(Some(open.close()), own, None);
        outcome.map(|()| event)
    }

    /// Calls `body`, which starts transfers on borrowed buffers, and then waits for them all, even after an error or a
    /// panic. They proceed in any order.
    #[inline]
    pub fn scope<'env, R, E>(&self, body: impl FnOnce(&Scope<'env>) -> Result<R, E>) -> Result<R, E> {
        let open = Some(with_context(|cx| cx.events.open()));
        body(&Scope { open, windows: self.windows, domains: self.domains, buffers: PhantomData })
    }
}

/// Transfers that are complete when [`Team::scope`] returns. Their buffers are borrowed for `'env`, which outlasts it.
pub struct Scope<'env> {
    /// `None` only while it is dropped.
    open: Option<OpenEvent>,
    pub(crate) windows: Windows,
    pub(crate) domains: crate::atomic::Domains,
    /// Invariant, so that no shorter borrow fits.
    buffers: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl<'env> Scope<'env> {
    #[inline(always)]
    pub(crate) fn completion(&self) -> Option<&Completion> {
        self.open.as_deref()
    }

    /// Starts a [`Team::put`].
    #[inline(always)]
    pub fn put<T: Plain>(&self, to: GlobalPtr<T>, from: impl Source<T> + 'env) -> Result<()> {
        // SAFETY: the source is borrowed until after the scope has waited.
        unsafe { transfer(self.windows, self.completion(), Direction::Put, to.0, from.into_elements()) }
    }

    /// Starts a [`Team::get`].
    #[inline(always)]
    pub fn get<T: Plain>(&self, from: GlobalPtr<T>, to: impl Destination<T> + 'env) -> Result<()> {
        // SAFETY: the destination is borrowed until after the scope has waited, and any bits are a `T`.
        unsafe { transfer(self.windows, self.completion(), Direction::Get, from.0, to.into_elements()) }
    }
}

/// Waits for the transfers. Only `Team::scope` owns a scope, so none can be forgotten.
impl Drop for Scope<'_> {
    fn drop(&mut self) {
        let wait = |event: completion::Event| {
            let reason = WaitReason { activity: &SCOPE, peer: event.latest_peer() };
            with_context(|cx| cx.wait(event, reason));
        };
        abort_on_unwind(|| self.open.take().map(OpenEvent::close).map(wait));
    }
}
