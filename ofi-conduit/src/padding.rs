//! Packets in a multi-receive buffer lie end to end, so each is padded to keep the next one aligned. Its last byte says
//! how much of it is padding.

use gasnet_core::conduit::MESSAGE_ALIGN;

pub(crate) const MOST_PADDING: usize = MESSAGE_ALIGN;

/// Pads the first `len` bytes of the buffer, and returns the length to send.
#[inline]
pub(crate) fn pad(buffer: &mut [u8], len: usize) -> usize {
    let padded = (len + 1).next_multiple_of(MESSAGE_ALIGN);
    buffer[padded - 1] = (padded - len) as u8;
    padded
}

/// A damaged count gives a wrong length, which core's check of the packet finds.
#[inline]
pub(crate) fn unpadded(packet: &mut [u8]) -> &mut [u8] {
    let len = packet.len().saturating_sub(packet.last().map_or(0, |&count| count.into()));
    &mut packet[..len]
}
