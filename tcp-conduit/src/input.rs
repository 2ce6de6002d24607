//! From a connection's bytes to packets, finished transfers and answers.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;

use arrayvec::ArrayVec;
use gasnet_core::conduit::{MAX_BATCH, MESSAGE_ALIGN, OpId};
use zerocopy::{IntoBytes, TryFromBytes};

use crate::buffers::OwnedPacket;
use crate::output::{Output, Unanswered};
use crate::socket;
use crate::wire::{HEADER, Header, Kind, MAX_PACKET};

/// A body of up to this size is stored all at once, so that a thread which watches a flag never sees half of a put.
const WHOLE_BODY: usize = 64;
/// After a body of this size another is likely, so little is read beyond it: that would have to be copied.
const LARGE_BODY: usize = 32 << 10;
const BEYOND_LARGE_BODY: usize = 512;

/// What one read brought.
#[derive(Default)]
pub(crate) struct Arrivals {
    /// Where packets lie in the read's buffer: aligned, in order, and apart.
    pub in_buffer: ArrayVec<Range<usize>, MAX_BATCH>,
    /// One that began in an earlier read, and so precedes those.
    pub resumed: Option<OwnedPacket>,
    /// Those for which the batch had no room.
    pub surplus: Vec<OwnedPacket>,
    pub completed: Vec<OpId>,
}

/// A body on its way to its final place.
struct Body {
    address: usize,
    len: usize,
    filled: usize,
    purpose: Purpose,
}

enum Purpose {
    Packet(OwnedPacket),
    Put,
    Get(OpId),
}

#[derive(Default)]
pub(crate) struct Input {
    /// The start of a frame. It is empty while there is a `body`.
    partial: ArrayVec<u8, { HEADER + WHOLE_BODY }>,
    body: Option<Body>,
    pub has_said_goodbye: bool,
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a damaged frame came")
}

impl Body {
    fn rest(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address + self.filled)
    }
}

impl Input {
    /// One system call. Returns how much of `buffer` is to be parsed, or `None` if nothing came.
    pub(crate) fn read(&mut self, socket: &OwnedFd, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let (kept, room) = buffer.split_at_mut(self.partial.len());
        let mut parts = ArrayVec::<_, 2>::new();
        parts.extend(self.body.as_ref().map(|body| socket::part(body.rest(), body.len - body.filled)));
        let is_large = self.body.as_ref().is_some_and(|body| body.len >= LARGE_BODY);
        parts.push(socket::part(room.as_mut_ptr(), if is_large { BEYOND_LARGE_BODY } else { room.len() }));
        // SAFETY: the room is ours, and `begin` says why a body's place may be written.
        let mut len = match unsafe { socket::receive(socket, &parts) }? {
            None => return Ok(None),
            Some(0) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other end closed it")),
            Some(len) => len,
        };
        if let Some(body) = &mut self.body {
            let of_body = len.min(body.len - body.filled);
            body.filled += of_body;
            len -= of_body;
        }
        kept.copy_from_slice(&self.partial.take());
        Ok(Some(kept.len() + len))
    }

    /// Acts on the bytes that `read` left in an aligned buffer. `output` is called only for a transfer's frame.
    pub(crate) fn parse(&mut self, bytes: &mut [u8], output: &mut impl OutputAccess) -> io::Result<Arrivals> {
        let mut arrivals = Arrivals::default();
        arrivals.resumed = self.finish_body(output, &mut arrivals);
        let mut at = 0;
        while let Some(header) = bytes.get(at..at + HEADER) {
            let header = Header::try_read_from_bytes(header).map_err(|_| damaged())?;
            let (start, len) = (at + HEADER, header.body_len());
            let present = len.min(bytes.len() - start);
            if present < len && len <= WHOLE_BODY {
                break;
            }
            at = start + present;
            let has_room = arrivals.in_buffer.len() + usize::from(arrivals.resumed.is_some()) < MAX_BATCH;
            if header.kind == Kind::Packet && present == len && has_room {
                // It moves by less than a header, and so only over its own.
                let aligned = start - start % MESSAGE_ALIGN;
                if aligned < start {
                    bytes.copy_within(start..at, aligned);
                }
                arrivals.in_buffer.push(aligned..aligned + len);
            } else if let Some((address, purpose)) = self.begin(header, output, &mut arrivals)? {
                let body = Body { address, len, filled: 0, purpose };
                // SAFETY: `begin` says why the place may be written, and it is no part of our buffer.
                unsafe { body.rest().copy_from_nonoverlapping(bytes[start..].as_ptr(), present) };
                self.body = Some(Body { filled: present, ..body });
                let packet = self.finish_body(output, &mut arrivals);
                arrivals.surplus.extend(packet);
            }
        }
        self.partial.extend(bytes[at..].iter().copied());
        Ok(arrivals)
    }

    /// Returns the place for the frame's body, if it has one. That is a new packet, the destination that a get lent
    /// until its completion, or an address that a rank of this job gave, and ranks trust each other.
    fn begin(
        &mut self,
        header: Header,
        output: &mut impl OutputAccess,
        arrivals: &mut Arrivals,
    ) -> io::Result<Option<(usize, Purpose)>> {
        let (len, address) = (header.len as usize, header.address as usize);
        match header.kind {
            Kind::Packet if len > MAX_PACKET => return Err(damaged()),
            Kind::Packet => {
                let mut packet = OwnedPacket::new(len);
                return Ok(Some((packet.bytes().as_mut_ptr().expose_provenance(), Purpose::Packet(packet))));
            }
            Kind::Put => return Ok(Some((address, Purpose::Put))),
            Kind::Get => {
                let source = std::ptr::with_exposed_provenance(address);
                // SAFETY: the peer vouches for the range until its get completes, which is after it has been written.
                unsafe { output.output().push_frame(Header::new(Kind::GetData, len, 0), source) };
            }
            Kind::PutDone | Kind::GetData => {
                let Unanswered { op_id, destination } = output.output().unanswered.pop_front().ok_or_else(damaged)?;
                match (header.kind, destination) {
                    (Kind::PutDone, None) => arrivals.completed.push(op_id),
                    (Kind::GetData, Some((address, room))) if room == len => {
                        return Ok(Some((address, Purpose::Get(op_id))));
                    }
                    _ => return Err(damaged()),
                }
            }
            Kind::Goodbye => self.has_said_goodbye = true,
        }
        Ok(None)
    }

    /// Does nothing unless the body is whole. Returns it if it is a packet.
    fn finish_body(&mut self, output: &mut impl OutputAccess, arrivals: &mut Arrivals) -> Option<OwnedPacket> {
        match self.body.take_if(|body| body.filled == body.len)?.purpose {
            Purpose::Packet(packet) => return Some(packet),
            Purpose::Put => output.output().push(Header::new(Kind::PutDone, 0, 0).as_bytes()),
            Purpose::Get(op_id) => arrivals.completed.push(op_id),
        }
        None
    }
}

/// The same connection's output, which a read of packets alone has no need to lock.
pub(crate) trait OutputAccess {
    fn output(&mut self) -> &mut Output;
}
