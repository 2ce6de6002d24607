//! Cuts a transfer to or from memory that is not mapped here into contiguous pieces and messages.

use super::fragment::Fragment;
use super::shape::{Shape, Side, Sides};
use super::strided::Axes;
use super::wire;
use crate::progress::CallResult;

#[derive(Clone, Copy, Debug)]
pub(super) enum VisStep<'a> {
    Contiguous {
        to: usize,
        from: usize,
        len: usize,
    },
    /// The remote fragment's description and the data fit one message.
    Packed {
        to: Fragment<'a>,
        from: Fragment<'a>,
    },
}

impl Shape<'_> {
    /// Cuts the transfer up. Pieces over `longest_packed` on both sides stay contiguous; a message has `room` bytes.
    pub(super) fn steps(
        &self,
        longest_packed: usize,
        room: usize,
        mut visit: impl FnMut(VisStep<'_>) -> CallResult,
    ) -> CallResult {
        let (mut to_axes, mut from_axes) = (Axes::new(), Axes::new());
        let (to, from) = match &self.sides {
            Sides::Lists { to, from } => (*to, *from),
            Sides::Strided(strided) => {
                (strided.layout(Side::Destination, &mut to_axes), strided.layout(Side::Source, &mut from_axes))
            }
        };
        let (mut to, mut from) = (Fragment::new(to, self.bytes()), Fragment::new(from, self.bytes()));
        let all_short = self.longest_piece <= longest_packed;
        while to.len > 0 {
            let common = common_len(&to, &from);
            let is_long = common > longest_packed || common == self.bytes();
            match if is_long { 0 } else { wire::fit(self.remote.pick(&to, &from), room) } {
                0 => {
                    let (to, from) = (to.take(common).front().start, from.take(common).front().start);
                    visit(VisStep::Contiguous { to, from, len: common })?;
                }
                fits => {
                    let len = if all_short { fits } else { before_long_piece(to, from, longest_packed, fits) };
                    visit(VisStep::Packed { to: to.take(len), from: from.take(len) })?;
                }
            }
        }
        Ok(())
    }
}

#[inline]
fn common_len(to: &Fragment<'_>, from: &Fragment<'_>) -> usize {
    to.front().len.min(from.front().len)
}

/// How many bytes, up to `limit`, precede the first piece that is long on both sides.
fn before_long_piece(mut to: Fragment<'_>, mut from: Fragment<'_>, longest_packed: usize, limit: usize) -> usize {
    let mut len = 0;
    while len < limit {
        let common = common_len(&to, &from);
        if common > longest_packed {
            break;
        }
        len += common;
        to.take(common);
        from.take(common);
    }
    len.min(limit)
}
