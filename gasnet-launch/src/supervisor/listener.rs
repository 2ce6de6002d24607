//! Admits the job's own ranks. Anyone else can connect, but can neither join nor make the supervisor wait.

use std::collections::VecDeque;
use std::io;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use gasnet_base::Rank;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::SocketFlags;

use crate::contact::ContactInfo;
use crate::poller::{PolledFd, Poller};
use crate::wire::{ControlCommand, ControlConnection, ControlEvent, Framed, PROTOCOL, frame_length, tune_tcp};

const LONGEST_HELLO: usize = 64;
/// Silent connections kept beyond the number of ranks. Past that, the oldest is closed.
pub(super) const SPARE_PENDING: usize = 64;

/// Who has shown the token.
#[derive(Clone, Copy)]
pub(super) enum Caller {
    Rank(Rank),
    Relay { rank: Rank, port: Option<u16> },
}

pub(super) struct Listener {
    pub contact: ContactInfo,
    sockets: Vec<PolledFd>,
    /// Connected, but not yet known. Oldest first.
    pending: VecDeque<ControlConnection>,
    most_pending: usize,
    /// Descriptors have run out. Callers then wait for the job's end: a refused one would have its launcher kill the
    /// job before the cause is printed.
    is_full: bool,
}

impl Listener {
    pub(super) fn open(contact: ContactInfo, ranks: Rank) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&contact.local_address()?)?;
        listener.set_nonblocking(true)?;
        let most_pending = ranks as usize + SPARE_PENDING;
        Ok(Self {
            contact,
            sockets: vec![PolledFd::new(listener)],
            pending: VecDeque::new(),
            most_pending,
            is_full: false,
        })
    }

    pub(super) fn add_tcp(&mut self, listener: TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        tune_tcp(&listener)?;
        rustix::net::listen(&listener, i32::MAX)?;
        self.sockets.push(PolledFd::new(listener));
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.sockets.clear();
        self.pending.clear();
    }

    pub(super) fn watch<T: Copy + Ord>(&self, poller: &mut Poller<T>, token: T) -> io::Result<()> {
        self.sockets.iter().try_for_each(|socket| poller.watch(token, socket, !self.is_full, false))?;
        self.pending.iter().try_for_each(|connection| connection.watch(poller, token, true))
    }

    /// The connections that have now shown the token. Fails, once, if descriptors have run out.
    pub(super) fn admit(&mut self) -> io::Result<Vec<(Caller, ControlConnection)>> {
        let (mut shortage, before) = (None, self.pending.len());
        for listener in &self.sockets {
            for _ in 0..SPARE_PENDING {
                match rustix::net::accept_with(listener, SocketFlags::CLOEXEC) {
                    Ok(socket) => self.pending.push_back(ControlConnection::new(socket, None)),
                    Err(error) => {
                        shortage =
                            shortage.or(Some(error).filter(|&error| matches!(error, Errno::MFILE | Errno::NFILE)));
                        break;
                    }
                }
            }
        }
        // With no descriptor free, `accept` fails even if nobody is waiting.
        let shortage = shortage.filter(|_| self.pending.len() == before && self.has_callers());
        let (mut admitted, callers) = (Vec::new(), self.pending.len());
        for mut connection in std::mem::take(&mut self.pending) {
            connection.fill();
            let (token, protocol, caller) = match connection.next_frame().as_deref().map(ControlEvent::from_frame) {
                Some(Some(ControlEvent::Hello { token, protocol, rank })) => (token, protocol, Caller::Rank(rank)),
                Some(Some(ControlEvent::RelayHello { token, protocol, rank, port })) => {
                    (token, protocol, Caller::Relay { rank, port })
                }
                None if !connection.is_at_end() && frame_length(connection.inbox()).unwrap_or(0) <= LONGEST_HELLO => {
                    self.pending.push_back(connection);
                    continue;
                }
                _ => continue,
            };
            match protocol {
                _ if token != self.contact.token => {}
                PROTOCOL => admitted.push((caller, connection)),
                _ => {
                    let cure = "use the gasnetrun that was installed with the library";
                    refuse(
                        connection,
                        &format!("the launcher speaks protocol {PROTOCOL} and this library {protocol}; {cure}"),
                    )
                }
            }
        }
        if let Some(error) = shortage.filter(|_| self.pending.len() == callers) {
            self.is_full = self.pending.pop_front().is_none();
            if self.is_full {
                return Err(error.into());
            }
        }
        self.pending.drain(..self.pending.len().saturating_sub(self.most_pending));
        Ok(admitted)
    }

    fn has_callers(&self) -> bool {
        let mut sockets = Vec::from_iter(self.sockets.iter().map(|socket| PollFd::new(socket, PollFlags::IN)));
        rustix::event::poll(&mut sockets, Some(&Timespec::default())) != Ok(0)
    }
}

pub(super) fn refuse(mut connection: ControlConnection, why: &str) {
    connection.send(ControlCommand::Refused { why: why.as_bytes() }.to_frame());
}
