//! The description of a fragment in a message: a [`DescriptionHeader`], then the list entries or axes that it uses.
#![forbid(unsafe_code)]

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::fragment::{Fragment, Memvec, VisLayout};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct DescriptionHeader {
    kind: u32,
    entries: u32,
    start: usize,
    element: usize,
    skip: usize,
    len: usize,
}

const VECTOR: u32 = 0;
const INDEXED: u32 = 1;
const STRIDED: u32 = 2;

/// How many bytes at the front of `fragment` fit in `room` together with their description.
pub(super) fn fit(fragment: &Fragment<'_>, room: usize) -> usize {
    let room = room - size_of::<DescriptionHeader>();
    let len = match fragment.layout {
        VisLayout::Strided { axes, .. } => room.saturating_sub(size_of_val(axes)),
        VisLayout::Indexed { element, .. } => {
            // The skipped bytes count as sent, which makes every entry cost the same.
            let (room, cost) = (room + fragment.skip, element + size_of::<usize>());
            room / cost * element + (room % cost).saturating_sub(size_of::<usize>()) - fragment.skip
        }
        VisLayout::Vector(memvecs) => {
            let (mut room, mut len) = (room + fragment.skip, 0);
            for memvec in memvecs.iter().filter(|memvec| memvec.len > 0) {
                let Some(left) = room.checked_sub(size_of::<Memvec>()) else { break };
                let taken = memvec.len.min(left);
                (room, len) = (left - taken, len + taken);
            }
            len - fragment.skip
        }
    };
    len.min(fragment.len)
}

/// The memvecs of a vector that hold the fragment's bytes. Empty ones do not travel.
fn used_memvecs<'a>(fragment: &Fragment<'_>, memvecs: &'a [Memvec]) -> impl Iterator<Item = &'a Memvec> {
    let mut left = fragment.skip + fragment.len;
    memvecs
        .iter()
        .take_while(move |memvec| {
            let needed = left > 0;
            left = left.saturating_sub(memvec.len);
            needed
        })
        .filter(|memvec| memvec.len > 0)
}

/// The size of what [`describe`] writes: a multiple of 8.
pub(super) fn description_len(fragment: &Fragment<'_>) -> usize {
    size_of::<DescriptionHeader>()
        + match fragment.layout {
            VisLayout::Vector(memvecs) => used_memvecs(fragment, memvecs).count() * size_of::<Memvec>(),
            VisLayout::Indexed { element, .. } => (fragment.skip + fragment.len).div_ceil(element) * size_of::<usize>(),
            VisLayout::Strided { axes, .. } => size_of_val(axes),
        }
}

/// Writes [`description_len`] bytes to the front of `out`. Panics if they do not fit.
pub(super) fn describe(fragment: &Fragment<'_>, out: &mut [u8]) {
    fn write<T: IntoBytes + Immutable>(out: &mut [u8], entries: &[T]) -> usize {
        entries.write_to_prefix(out).expect("there is room for the description");
        entries.len()
    }
    let (header, tail) = out.split_at_mut(size_of::<DescriptionHeader>());
    let (kind, entries, start, element) = match fragment.layout {
        VisLayout::Vector(memvecs) => {
            let write_at = |index, memvec: &Memvec| index + write(&mut tail[index * size_of::<Memvec>()..], &[*memvec]);
            (VECTOR, used_memvecs(fragment, memvecs).fold(0, write_at), 0, 0)
        }
        VisLayout::Indexed { starts, element } => {
            (INDEXED, write(tail, &starts[..(fragment.skip + fragment.len).div_ceil(element)]), 0, element)
        }
        VisLayout::Strided { start, element, axes } => (STRIDED, write(tail, axes), start, element),
    };
    write(
        header,
        &[DescriptionHeader { kind, entries: entries as u32, start, element, skip: fragment.skip, len: fragment.len }],
    );
}

/// Reads what [`describe`] wrote, and returns the bytes after it too. `None` if it is cut short or misaligned.
pub(super) fn read(bytes: &[u8]) -> Option<(Fragment<'_>, &[u8])> {
    let (&DescriptionHeader { kind, entries, start, element, skip, len }, tail) =
        DescriptionHeader::ref_from_prefix(bytes).ok()?;
    let (layout, rest) = match kind {
        VECTOR => split(tail, entries).map(|(memvecs, rest)| (VisLayout::Vector(memvecs), rest)),
        INDEXED => split(tail, entries).map(|(starts, rest)| (VisLayout::Indexed { starts, element }, rest)),
        STRIDED => split(tail, entries).map(|(axes, rest)| (VisLayout::Strided { start, element, axes }, rest)),
        _ => None,
    }?;
    Some((Fragment { layout, skip, len }, rest))
}

/// A description that outlives the lists that it was made from.
pub(super) struct OwnedDescription(Vec<u64>);

impl OwnedDescription {
    pub(super) fn of(fragment: &Fragment<'_>) -> Self {
        let mut words = vec![0u64; description_len(fragment) / 8];
        describe(fragment, words.as_mut_bytes());
        Self(words)
    }

    pub(super) fn fragment(&self) -> Fragment<'_> {
        read(self.0.as_bytes()).expect("it is whole").0
    }
}

fn split<T: FromBytes + Immutable>(bytes: &[u8], count: u32) -> Option<(&[T], &[u8])> {
    <[T]>::ref_from_prefix_with_elems(bytes, count as usize).ok()
}
