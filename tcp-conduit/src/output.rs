//! What a connection has yet to write, and its transfers that await an answer.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use arrayvec::ArrayVec;
use gasnet_core::conduit::OpId;
use zerocopy::IntoBytes;

use crate::buffers::{FrameBuffer, OwnedPacket};
use crate::socket;
use crate::wire::Header;

/// A body of up to this size is copied, and a larger one is written from where it lies.
pub(crate) const MOST_COPIED: usize = 1024;
/// Copies share a piece up to this size, so that what has been written is soon freed.
const FULL_PIECE: usize = 64 << 10;
const PIECES_PER_WRITE: usize = 128;

enum Piece {
    Copied(Vec<u8>),
    /// A large packet's frame.
    Buffer(OwnedPacket),
    /// The address and length of a put's or a get's source.
    Lent(usize, usize),
}

/// A put or a get. Answers come in the order of these.
pub(crate) struct Unanswered {
    pub op_id: OpId,
    /// For a get, the address and length of its destination.
    pub destination: Option<(usize, usize)>,
}

#[derive(Default)]
pub(crate) struct Output {
    pieces: VecDeque<Piece>,
    /// Of the first piece.
    written: usize,
    /// Of all pieces, the bytes yet to be written.
    backlog: usize,
    pub written_in_burst: usize,
    pub unanswered: VecDeque<Unanswered>,
    /// Whether polls are told when the socket has room.
    pub is_watched: bool,
}

impl Piece {
    fn extent(&self) -> (*const u8, usize) {
        match *self {
            Self::Copied(ref bytes) => (bytes.as_ptr(), bytes.len()),
            Self::Buffer(ref frame) => frame.extent(),
            Self::Lent(address, len) => (std::ptr::with_exposed_provenance(address), len),
        }
    }
}

impl Output {
    pub(crate) fn backlog(&self) -> usize {
        self.backlog
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.backlog += bytes.len();
        match self.pieces.back_mut() {
            _ if bytes.is_empty() => {}
            Some(Piece::Copied(last)) if last.len() + bytes.len() <= FULL_PIECE => last.extend_from_slice(bytes),
            _ => self.pieces.push_back(Piece::Copied(bytes.to_vec())),
        }
    }

    pub(crate) fn push_buffer(&mut self, buffer: Box<FrameBuffer>, len: usize) {
        self.backlog += len;
        self.pieces.push_back(Piece::Buffer(OwnedPacket::in_buffer(buffer, len)));
    }

    /// # Safety
    /// The body is readable until it has been written, or until return if it has at most [`MOST_COPIED`] bytes.
    pub(crate) unsafe fn push_frame(&mut self, header: Header, body: *const u8) {
        self.push(header.as_bytes());
        match header.body_len() {
            0 => {}
            // SAFETY: the caller's promise.
            len @ ..=MOST_COPIED => self.push(unsafe { std::slice::from_raw_parts(body, len) }),
            len => {
                self.backlog += len;
                self.pieces.push_back(Piece::Lent(body.expose_provenance(), len));
            }
        }
    }

    /// Writes the backlog and then `last`, with one system call, and keeps what the kernel does not take.
    pub(crate) fn write(&mut self, socket: &OwnedFd, last: &[u8]) -> io::Result<()> {
        let mut parts = ArrayVec::<_, PIECES_PER_WRITE>::new();
        for (start, len) in self.pieces.iter().take(PIECES_PER_WRITE).map(Piece::extent) {
            let skipped = if parts.is_empty() { self.written } else { 0 };
            parts.push(socket::part(start.wrapping_add(skipped), len - skipped));
        }
        if !last.is_empty() && !parts.is_full() {
            parts.push(socket::part(last.as_ptr(), last.len()));
        }
        let taken = if parts.is_empty() { 0 } else { socket::send(socket, &parts)?.unwrap_or(0) };
        self.written_in_burst = self.written_in_burst.saturating_add(taken);
        let of_backlog = taken.min(self.backlog);
        self.advance(of_backlog);
        self.push(&last[taken - of_backlog..]);
        Ok(())
    }

    pub(crate) fn discard_backlog(&mut self) {
        self.advance(self.backlog);
    }

    fn advance(&mut self, len: usize) {
        self.backlog -= len;
        self.written += len;
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.extent().1 <= self.written) {
            self.written -= piece.extent().1;
        }
    }
}
