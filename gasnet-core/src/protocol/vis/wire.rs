//! The description of a part in a message: a [`Head`], then the list entries or axes that the part uses.

use std::slice;

use super::part::{Axis, Layout, Part, Run};

#[derive(Clone, Copy)]
#[repr(C)]
struct Head {
    kind: u32,
    entries: u32,
    start: usize,
    element: usize,
    skip: usize,
    len: usize,
}

const VECTOR: u32 = 0;
const INDEXED: u32 = 1;
const GRID: u32 = 2;

/// How many bytes at the front of `part` fit in `room` together with their description.
pub(super) fn fit(part: &Part<'_>, room: usize) -> usize {
    let room = room - size_of::<Head>();
    let len = match part.layout {
        Layout::Grid { axes, .. } => room.saturating_sub(size_of_val(axes)),
        Layout::Indexed { element, .. } => {
            // The skipped bytes count as sent, which makes every entry cost the same.
            let (room, cost) = (room + part.skip, element + size_of::<usize>());
            room / cost * element + (room % cost).saturating_sub(size_of::<usize>()) - part.skip
        }
        Layout::Vector(runs) => {
            let (mut room, mut len) = (room + part.skip, 0);
            for run in runs.iter().filter(|run| run.len > 0) {
                let Some(left) = room.checked_sub(size_of::<Run>()) else { break };
                let taken = run.len.min(left);
                (room, len) = (left - taken, len + taken);
            }
            len - part.skip
        }
    };
    len.min(part.len)
}

/// The runs of a vector that hold the part's bytes. Empty ones do not travel.
fn used_runs<'a>(part: &Part<'_>, runs: &'a [Run]) -> impl Iterator<Item = &'a Run> {
    let mut left = part.skip + part.len;
    runs.iter()
        .take_while(move |run| {
            let needed = left > 0;
            left = left.saturating_sub(run.len);
            needed
        })
        .filter(|run| run.len > 0)
}

/// The size of what [`describe`] writes: a multiple of 8.
pub(super) fn description_len(part: &Part<'_>) -> usize {
    size_of::<Head>()
        + match part.layout {
            Layout::Vector(runs) => used_runs(part, runs).count() * size_of::<Run>(),
            Layout::Indexed { element, .. } => (part.skip + part.len).div_ceil(element) * size_of::<usize>(),
            Layout::Grid { axes, .. } => size_of_val(axes),
        }
}

/// # Safety
/// `out` is aligned to 8 and has room for [`description_len`] bytes.
pub(super) unsafe fn describe(part: &Part<'_>, out: *mut u8) {
    unsafe fn write<'a, T: Copy + 'a>(out: *mut u8, entries: impl Iterator<Item = &'a T>) -> u32 {
        // SAFETY: `description_len` counts the same entries.
        entries.enumerate().map(|(index, entry)| unsafe { out.cast::<T>().add(index).write(*entry) }).count() as u32
    }
    // SAFETY: the caller's promise.
    unsafe {
        let tail = out.add(size_of::<Head>());
        let (kind, entries, start, element) = match part.layout {
            Layout::Vector(runs) => (VECTOR, write(tail, used_runs(part, runs)), 0, 0),
            Layout::Indexed { starts, element } => {
                (INDEXED, write(tail, starts[..(part.skip + part.len).div_ceil(element)].iter()), 0, element)
            }
            Layout::Grid { start, element, axes } => (GRID, write(tail, axes.iter()), start, element),
        };
        out.cast::<Head>().write(Head { kind, entries, start, element, skip: part.skip, len: part.len });
    }
}

/// Reads what [`describe`] wrote, and returns the bytes after it too. `None` if it is cut short or misaligned.
pub(super) fn read(bytes: &[u8]) -> Option<(Part<'_>, &[u8])> {
    let (head, tail) = split::<Head>(bytes, 1)?;
    let Head { kind, entries, start, element, skip, len } = head[0];
    let (layout, rest) = match kind {
        VECTOR => split(tail, entries).map(|(runs, rest)| (Layout::Vector(runs), rest)),
        INDEXED => split(tail, entries).map(|(starts, rest)| (Layout::Indexed { starts, element }, rest)),
        GRID => split(tail, entries).map(|(axes, rest)| (Layout::Grid { start, element, axes }, rest)),
        _ => None,
    }?;
    Some((Part { layout, skip, len }, rest))
}

/// A description that outlives the lists that it was made from.
pub(super) struct Owned(Vec<u64>);

impl Owned {
    pub(super) fn of(part: &Part<'_>) -> Self {
        let mut words = vec![0; description_len(part) / 8];
        // SAFETY: the words are aligned, and as many as it needs.
        unsafe { describe(part, words.as_mut_ptr().cast()) };
        Self(words)
    }

    pub(super) fn part(&self) -> Part<'_> {
        // SAFETY: words are valid bytes.
        read(unsafe { self.0.align_to().1 }).expect("it is whole").0
    }
}

/// Integers only, with no padding.
trait Plain {}
impl Plain for Head {}
impl Plain for Run {}
impl Plain for Axis {}
impl Plain for usize {}

fn split<T: Plain>(bytes: &[u8], count: u32) -> Option<(&[T], &[u8])> {
    let (front, rest) = bytes.split_at_checked(count as usize * size_of::<T>())?;
    let first = front.as_ptr().cast::<T>();
    // SAFETY: the bytes are there and aligned, and any bytes make a `T`.
    first.is_aligned().then(|| (unsafe { slice::from_raw_parts(first, count as usize) }, rest))
}
