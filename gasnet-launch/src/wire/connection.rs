//! A supervisor's end of a connection. It never blocks.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sockopt};

use super::frame_length;
use crate::poller::{PolledFd, Poller};

/// Shared, since a command usually goes to many connections.
pub(crate) type Frame = Arc<Vec<u8>>;

const LEAST_READ: usize = 4096;
const MOST_READ: usize = 1 << 20;
/// An empty inbox keeps no more, since it may be a rank's memory.
const KEPT_ROOM: usize = 128 << 10;

/// A host that stops answering is given up after 90 s. Its kernel answers for a process that is merely slow.
pub(crate) fn tune_tcp(socket: impl AsFd) -> std::io::Result<()> {
    sockopt::set_tcp_nodelay(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, Duration::from_secs(30))?;
    sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(10))?;
    sockopt::set_tcp_keepcnt(&socket, 6)?;
    Ok(sockopt::set_socket_keepalive(&socket, true)?)
}

pub(crate) struct ControlConnection {
    reader: PolledFd,
    /// Only where the two directions are separate pipes.
    writer: Option<PolledFd>,
    inbox: Vec<u8>,
    /// How much of the inbox is handed out. Removing each frame would move all those behind it.
    taken: usize,
    outbox: VecDeque<Frame>,
    /// How much of the first frame in the outbox has gone.
    sent: usize,
    backlog: usize,
    at_end: bool,
}

impl ControlConnection {
    pub(crate) fn new(reader: impl Into<OwnedFd>, writer: Option<OwnedFd>) -> Self {
        let (reader, writer) = (PolledFd::nonblocking(reader), writer.map(PolledFd::nonblocking));
        Self {
            reader,
            writer,
            inbox: Vec::new(),
            taken: 0,
            outbox: VecDeque::new(),
            sent: 0,
            backlog: 0,
            at_end: false,
        }
    }

    pub(crate) fn reader(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }

    /// `None` unless it is a TCP connection.
    pub(crate) fn peer_address(&self) -> Option<IpAddr> {
        SocketAddr::try_from(rustix::net::getpeername(self.reader()).ok()??).ok().map(|peer| peer.ip())
    }

    fn writer(&self) -> BorrowedFd<'_> {
        self.writer.as_ref().unwrap_or(&self.reader).as_fd()
    }

    /// Has the poller wake for input if `may_read`, and for room if there is a backlog.
    pub(crate) fn watch<T: Copy + Ord>(&self, poller: &mut Poller<T>, token: T, may_read: bool) -> std::io::Result<()> {
        poller.watch(token, &self.reader, may_read, self.backlog > 0 && self.writer.is_none())?;
        self.writer.iter().try_for_each(|writer| poller.watch(token, writer, false, self.backlog > 0))
    }

    /// Bytes that wait to be sent.
    pub(crate) fn backlog(&self) -> usize {
        self.backlog
    }

    /// Nothing more will arrive, though frames may still wait in the inbox.
    pub(crate) fn is_at_end(&self) -> bool {
        self.at_end
    }

    pub(crate) fn send(&mut self, frame: impl Into<Frame>) {
        let frame = frame.into();
        self.backlog += frame.len();
        self.outbox.extend(Some(frame).filter(|frame| !frame.is_empty()));
        self.flush();
    }

    /// Over a Unix socket. False, with nothing sent, if the file cannot go now.
    pub(crate) fn send_with_file(&mut self, frame: &[u8], file: BorrowedFd<'_>) -> bool {
        let (files, mut space) = ([file], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        let send =
            || rustix::net::sendmsg(self.writer(), &[IoSlice::new(frame)], &mut control, SendFlags::NOSIGNAL).ok();
        let sent = (self.backlog == 0).then(send).flatten();
        sent.inspect(|&count| self.send(frame[count..].to_vec())).is_some()
    }

    pub(crate) fn flush(&mut self) {
        while let Some(frame) = self.outbox.front() {
            let count = match rustix::io::write(self.writer(), &frame[self.sent..]) {
                Ok(count) => count,
                Err(Errno::AGAIN | Errno::INTR) => return,
                // The peer is gone, which reading will tell once its last bytes are in.
                Err(_) => frame.len() - self.sent,
            };
            self.backlog -= count;
            self.sent += count;
            if self.sent == frame.len() {
                self.outbox.pop_front();
                self.sent = 0;
            }
        }
    }

    /// Reads once. False if nothing was there.
    pub(crate) fn fill(&mut self) -> bool {
        let expected = frame_length(self.inbox()).unwrap_or(0);
        self.inbox.reserve(expected.clamp(LEAST_READ, MOST_READ));
        match rustix::io::read(&self.reader, spare_capacity(&mut self.inbox)) {
            Ok(1..) => return true,
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.at_end = true,
        }
        false
    }

    /// What has arrived and is not yet taken.
    pub(crate) fn inbox(&mut self) -> &mut Vec<u8> {
        self.inbox.drain(..std::mem::take(&mut self.taken));
        &mut self.inbox
    }

    pub(crate) fn next_frame(&mut self) -> Option<Vec<u8>> {
        let rest = &self.inbox[self.taken..];
        let frame = rest.get(..frame_length(rest)?)?.to_vec();
        self.taken += frame.len();
        if self.taken == self.inbox.len() {
            self.inbox().shrink_to(KEPT_ROOM);
        }
        Some(frame)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::wire::Framed;

    #[test]
    fn frames_come_out_whole_however_they_arrive() {
        let frames: Vec<_> = (0..200u32).map(|count| vec![count; count as usize % 7].to_frame()).collect();
        for piece in [1, 13, 1000] {
            let (mut far, near) = UnixStream::pair().unwrap();
            let (mut connection, mut received) = (ControlConnection::new(near, None), Vec::new());
            for bytes in frames.concat().chunks(piece) {
                far.write_all(bytes).unwrap();
                while connection.fill() {}
                received.extend(std::iter::from_fn(|| connection.next_frame()));
            }
            assert!(received == frames && connection.inbox().is_empty(), "in pieces of {piece}");
        }
    }
}
