//! Admits the job's own ranks. Anyone else can connect, but can neither join nor make the supervisor wait.

use std::collections::VecDeque;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;

use gasnet_base::Rank;
use rustix::io::Errno;
use rustix::net::SocketFlags;

use crate::ticket::Ticket;
use crate::wire::{Field, Link, Order, PROTOCOL, Report, frame_length, tune_tcp};

const LONGEST_HELLO: usize = 64;
/// Silent connections kept beyond the number of ranks. Past that, the oldest is closed.
pub const SPARE_CALLERS: usize = 64;

pub struct Door {
    pub ticket: Ticket,
    listeners: Vec<OwnedFd>,
    /// Connected, but not yet known. Oldest first.
    callers: VecDeque<Link>,
    most_callers: usize,
}

impl Door {
    pub fn open(ranks: Rank) -> io::Result<Self> {
        let ticket = Ticket::random()?;
        let listener = UnixListener::bind_addr(&ticket.local_address()?)?;
        listener.set_nonblocking(true)?;
        let most_callers = ranks as usize + SPARE_CALLERS;
        Ok(Self { ticket, listeners: vec![listener.into()], callers: VecDeque::new(), most_callers })
    }

    pub fn add_listener(&mut self, listener: TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        tune_tcp(&listener)?;
        rustix::net::listen(&listener, i32::MAX)?;
        self.listeners.push(listener.into());
        Ok(())
    }

    pub fn close(&mut self) {
        self.listeners.clear();
        self.callers.clear();
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.listeners.iter().map(AsFd::as_fd).chain(self.callers.iter().map(Link::reader))
    }

    /// The callers that have now shown the token. Fails if descriptors have run out.
    pub fn admit(&mut self) -> io::Result<Vec<(Rank, Link)>> {
        for listener in &self.listeners {
            for _ in 0..SPARE_CALLERS {
                match rustix::net::accept_with(listener, SocketFlags::CLOEXEC) {
                    Ok(socket) => self.callers.push_back(Link::new(socket, None)),
                    Err(error @ (Errno::MFILE | Errno::NFILE)) if self.callers.pop_front().is_none() => {
                        return Err(error.into());
                    }
                    Err(_) => break,
                }
            }
        }
        let mut admitted = Vec::new();
        for mut caller in std::mem::take(&mut self.callers) {
            caller.fill();
            match caller.next_frame().as_deref().map(Report::from_frame) {
                Some(Some(Report::Hello { token, protocol, rank })) if token == self.ticket.token => match protocol {
                    PROTOCOL => admitted.push((rank, caller)),
                    _ => refuse(
                        caller,
                        &format!(
                            "the launcher speaks protocol {PROTOCOL} and this library {protocol}; \
                             use the gasnetrun that was installed with the library"
                        ),
                    ),
                },
                None if !caller.is_at_end() && frame_length(caller.inbox()).unwrap_or(0) <= LONGEST_HELLO => {
                    self.callers.push_back(caller);
                }
                _ => {}
            }
        }
        self.callers.drain(..self.callers.len().saturating_sub(self.most_callers));
        Ok(admitted)
    }
}

pub fn refuse(mut caller: Link, why: &str) {
    caller.send(Order::Refused { why: why.as_bytes() }.to_frame());
}
