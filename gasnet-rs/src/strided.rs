//! Strided put and get.

use std::sync::atomic::{Ordering, fence};

use gasnet_core::completion::Completion;
use gasnet_core::protocol::rma::LocalCompletion;
use gasnet_core::protocol::vis::{Loops, Shape, Side};

use crate::buffer::freeze;
use crate::error::refuse;
use crate::pointer::Extent;
use crate::process::job;
use crate::segment::{Windows, remote};
use crate::transfers::{Direction, start};
use crate::{Destination, Error, GlobalPtr, Plain, Result, Scope, Source, Team};

/// One loop of a strided transfer, which copies `from[i * self.from]` to `to[i * self.to]` for each `i` below `count`.
///
/// Several are nested loops, in any order, whose indices add up. No two elements may have the same destination: each
/// `to` must step over all the loops with a smaller one.
///
/// ```
/// # use gasnet_rs::Stride;
/// # fn main() -> gasnet_rs::Result<()> { gasnet_rs::Job::new(2).run(|world| {
/// let matrix = world.segment::<u8>(6)?;
/// let transpose = [Stride { count: 2, to: 1, from: 3 }, Stride { count: 3, to: 2, from: 1 }];
/// world.put_strided(matrix.on(world.rank())?, b"abcdef", &transpose)?;
/// assert_eq!(Vec::from_iter(matrix.local().iter().map(|cell| cell.get())), b"adbecf");
/// # Ok(()) }) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    /// How many times the loop runs.
    pub count: usize,
    /// Its step in the destination, in elements.
    pub to: usize,
    /// Its step in the source, in elements.
    pub from: usize,
}

/// How many elements these loops span on one side, or `usize::MAX`. No count is 0.
fn span<'a>(loops: impl IntoIterator<Item = &'a Stride>, step: fn(&Stride) -> usize) -> usize {
    loops.into_iter().fold(1, |span, stride| span.saturating_add((stride.count - 1).saturating_mul(step(stride))))
}

fn require_distinct_destinations(strides: &[Stride]) -> Result<()> {
    let loops = || strides.iter().enumerate().filter(|(_, stride)| stride.count > 1);
    for (index, stride) in loops() {
        let inner = loops().filter(|&(other, inner)| (inner.to, other) < (stride.to, index));
        let least = span(inner.map(|(_, inner)| inner), |inner| inner.to);
        if stride.to < least {
            refuse!("the destination's elements overlap in {stride:?}; its `to` must be at least {least}");
        }
    }
    Ok(())
}

/// # Safety
/// `local` is valid, and writable for a get, until `completion` is done or, without one, until the return.
unsafe fn transfer<T>(
    windows: Windows,
    completion: Option<&Completion>,
    direction: Direction,
    extent: Extent,
    local: *mut [T],
    strides: &[Stride],
) -> Result<()> {
    if strides.iter().any(|stride| stride.count == 0) || size_of::<T>() == 0 {
        return Ok(());
    }
    // Turns the remote and the local side into the destination and the source, and back.
    let order =
        |first: usize, second: usize| if direction == Direction::Put { (first, second) } else { (second, first) };
    let (remote_span, local_span) = order(span(strides, |stride| stride.to), span(strides, |stride| stride.from));
    extent.require(remote_span)?;
    if local_span > local.len() {
        refuse!("the strides span {local_span} elements of the local buffer, which has {}", local.len());
    }
    require_distinct_destinations(strides)?;
    let size = size_of::<T>();
    let (remote_bytes, local_bytes) = (remote_span.saturating_mul(size), local_span * size);
    let (remote, mapped) = (remote(extent, remote_bytes)?, windows.find(extent, remote_bytes));

    let (to, mut from) = order(remote.address, local.expose_provenance());
    let shift = mapped.map_or(0, |here| here.expose_provenance().wrapping_sub(remote.address));
    let (to_shift, mut from_shift) = order(shift, 0);
    let (to_here, from_here) = (to.wrapping_add(to_shift), from.wrapping_add(from_shift));
    let (to_bytes, from_bytes) = order(remote_bytes, local_bytes);
    // Core's copy needs sides that are apart, which two parts of this rank's own segment may not be.
    let mut snapshot = Vec::<u8>::new();
    if mapped.is_some() && to_here < from_here + from_bytes && from_here < to_here + to_bytes {
        snapshot.reserve(from_bytes);
        // SAFETY: the source is this long, and the vector has the room.
        unsafe { snapshot.as_mut_ptr().copy_from(std::ptr::with_exposed_provenance(from_here), from_bytes) };
        (from, from_shift) = (snapshot.as_mut_ptr().expose_provenance(), 0);
    }
    let loops = strides.iter().filter(|stride| stride.count > 1);
    let levels = loops.map(|stride| (stride.count, (stride.to * size) as isize, (stride.from * size) as isize));
    let (side, room) =
        (if direction == Direction::Put { Side::Destination } else { Side::Source }, &mut Loops::default());
    let shape =
        Shape::strided(room, side, to, from, size, levels).map_err(|cause| Error::new(format_args!("{cause}")))?;

    let (vis, target, flags) = (&job().vis, remote.target, remote.flags);
    // SAFETY: the caller's promise. Both sides are in bounds, and the destination overlaps nothing.
    unsafe {
        match (mapped, direction) {
            (_, Direction::Put) if completion.is_some() && shape.is_sparse_put() && snapshot.capacity() == 0 => {
                start(completion, remote, |cx, completion| {
                    vis.put_nonblocking(cx, completion, target, flags, &shape, LocalCompletion::WithCompletion)
                })?
            }
            (Some(_), _) => shape.copy(to_shift, from_shift),
            (None, Direction::Put) => start(completion, remote, |cx, completion| {
                vis.put(cx, completion, target, flags, &shape, LocalCompletion::WithCompletion)
            })?,
            (None, Direction::Get) => {
                start(completion, remote, |cx, completion| vis.get(cx, completion, target, flags, &shape))?
            }
        }
    }
    fence(Ordering::AcqRel);
    freeze(local.cast());
    Ok(())
}

impl Team<'_> {
    /// Puts the elements that the [`Stride`]s name.
    pub fn put_strided<T: Plain>(&self, to: GlobalPtr<T>, from: impl Source<T>, strides: &[Stride]) -> Result<()> {
        // SAFETY: the source is borrowed until the return.
        unsafe { transfer(self.windows, None, Direction::Put, to.0, from.into_elements(), strides) }
    }

    /// Gets the elements that the [`Stride`]s name.
    pub fn get_strided<T: Plain>(&self, from: GlobalPtr<T>, to: impl Destination<T>, strides: &[Stride]) -> Result<()> {
        // SAFETY: the destination is borrowed until the return, and any bits are a `T`.
        unsafe { transfer(self.windows, None, Direction::Get, from.0, to.into_elements(), strides) }
    }
}

impl<'env> Scope<'env> {
    /// Starts a [`Team::put_strided`].
    pub fn put_strided<T: Plain>(
        &self,
        to: GlobalPtr<T>,
        from: impl Source<T> + 'env,
        strides: &[Stride],
    ) -> Result<()> {
        // SAFETY: the source is borrowed until after the scope has waited.
        unsafe { transfer(self.windows, self.completion(), Direction::Put, to.0, from.into_elements(), strides) }
    }

    /// Starts a [`Team::get_strided`].
    pub fn get_strided<T: Plain>(
        &self,
        from: GlobalPtr<T>,
        to: impl Destination<T> + 'env,
        strides: &[Stride],
    ) -> Result<()> {
        // SAFETY: the destination is borrowed until after the scope has waited, and any bits are a `T`.
        unsafe { transfer(self.windows, self.completion(), Direction::Get, from.0, to.into_elements(), strides) }
    }
}
