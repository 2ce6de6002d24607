//! A rank's connection to its supervisor.

use std::fs::File;
use std::io;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use gasnet_base::exit::ExitReporter;
use gasnet_base::report::{self, Line};
use gasnet_base::system::SignalsBlocked;
use gasnet_base::{Error, Rank, Result};
use rustix::net::SendFlags;
use rustix::net::sockopt::{self, Timeout};

use super::Seat;
use crate::foreign::{self, Manager};
use crate::settings;
use crate::ticket::Ticket;
use crate::wire::{self, Field, Order, PROTOCOL, Report};

/// For each of rank 0's addresses, some of which may lead nowhere from here.
const CONNECT_LIMIT: Duration = Duration::from_secs(4);
const WELCOME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Every rank left by itself, with status 0.
    InOrder,
    /// Every rank has left or is dead, or else the supervisor is.
    Forced,
    /// Some rank did not answer.
    Incomplete,
}

pub struct Uplink {
    pub rank: Rank,
    /// Unset if the job never answered this rank's exit.
    pub ending: OnceLock<Ending>,
    socket: File,
    is_sending: AtomicBool,
    manager: Option<Box<dyn Manager>>,
    finalizes_mpi: bool,
    had_mpi_at_init: bool,
    syncs_files: bool,
}

impl Uplink {
    pub fn connect(seat: Seat) -> Result<&'static Self> {
        let socket = match (reach(&seat.ticket, seat.rank), &seat.manager) {
            (Err(error), Some(manager)) => {
                // Said first, since the launcher kills this process too.
                report::say("FATAL ERROR", format_args!("{error}"));
                foreign::abort(&**manager, 1);
                gasnet_base::exit::quit(1, None)
            }
            (socket, _) => socket?,
        };
        if seat.manager.is_none() {
            // From here on the watcher sees to the launcher's death, provided that the process is running.
            let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::CONT));
        }
        Ok(Box::leak(Box::new(Self {
            rank: seat.rank,
            ending: OnceLock::new(),
            socket,
            is_sending: AtomicBool::new(false),
            manager: seat.manager,
            finalizes_mpi: settings::MPI_FINALIZE.read()?,
            had_mpi_at_init: foreign::has_mpi(),
            syncs_files: settings::FS_SYNC.read()?,
        })))
    }

    /// The supervisor is a thread of rank 0.
    pub fn is_foreign(&self) -> bool {
        self.manager.is_some()
    }

    /// False if the supervisor is gone. Safe in a signal handler.
    pub fn send(&self, report: &Report<'_>) -> bool {
        let _so_that_no_handler_waits_for_its_own_thread = SignalsBlocked::new();
        while self.is_sending.swap(true, Acquire) {
            std::thread::yield_now();
        }
        let sent = send_frame(&self.socket, report);
        self.is_sending.store(false, Release);
        sent
    }

    pub fn receive(&self, frame: &mut Vec<u8>) -> io::Result<()> {
        wire::read_frame(&mut &self.socket, frame)
    }
}

impl ExitReporter for Uplink {
    fn report_failure(&self, status: i32, cause: &Line) -> bool {
        self.send(&Report::Failing { status, text: cause.as_bytes() })
    }

    fn report_data_loss(&self, cause: &Line) -> bool {
        self.send(&Report::DataLost { text: cause.as_bytes() })
    }

    fn announce(&self, status: i32, ends_job: bool, note: Option<&Line>) {
        if !self.send(&Report::Leaving { rank: self.rank, status, ends_job, note: note.map_or(b"", Line::as_bytes) }) {
            let _ = self.ending.set(Ending::Forced);
            gasnet_base::exit::set_exit_code(status);
        }
    }

    fn finalize(&self, status: i32, may_call_mpi: bool) {
        let in_order = self.ending.get() == Some(&Ending::InOrder);
        if in_order && may_call_mpi && self.finalizes_mpi {
            foreign::finalize_mpi(self.had_mpi_at_init);
        }
        if self.syncs_files {
            rustix::fs::sync();
        }
        match (&self.manager, self.ending.get()) {
            (None, _) => {}
            (Some(manager), None) => foreign::abort(&**manager, status),
            (Some(manager), Some(Ending::Incomplete)) if self.rank == 0 => foreign::abort(&**manager, status),
            (Some(manager), Some(_)) => manager.finalize(in_order),
        }
    }
}

/// Gathers small fields on the stack, so that a frame usually takes one system call.
fn send_frame(socket: &File, report: &Report<'_>) -> bool {
    let send_all = |mut bytes: &[u8]| {
        while !bytes.is_empty() {
            match rustix::io::retry_on_intr(|| rustix::net::send(socket, bytes, SendFlags::NOSIGNAL)) {
                Ok(count) => bytes = &bytes[count..],
                Err(_) => return false,
            }
        }
        true
    };
    let (mut buffer, mut filled, mut intact) = ([0; 512], 0, true);
    report.put_frame(&mut |bytes| match buffer.get_mut(filled..filled + bytes.len()) {
        Some(room) => {
            room.copy_from_slice(bytes);
            filled += bytes.len();
        }
        None => intact = intact && send_all(&buffer[..std::mem::take(&mut filled)]) && send_all(bytes),
    });
    intact && send_all(&buffer[..filled])
}

/// Tries the supervisor's local socket, then each of its addresses.
fn reach(ticket: &Ticket, rank: Rank) -> Result<File> {
    let local = || {
        let socket = UnixStream::connect_addr(&ticket.local_address()?)?;
        // On a host other than the supervisor's, anybody could have taken its name.
        if !ticket.addresses.is_empty() && sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        introduce(socket.into(), ticket, rank)
    };
    let mut failures = match local() {
        Ok(socket) => return Ok(socket),
        Err(error) if ticket.addresses.is_empty() => {
            return Err(Error::failed(format!("cannot join the job: {error}")));
        }
        Err(_) => Vec::new(),
    };
    for address in &ticket.addresses {
        let remote = TcpStream::connect_timeout(address, CONNECT_LIMIT).and_then(|socket| {
            wire::tune_tcp(&socket)?;
            sockopt::set_socket_timeout(&socket, Timeout::Recv, Some(WELCOME_LIMIT))?;
            introduce(socket.into(), ticket, rank)
        });
        match remote {
            Ok(socket) => return Ok(socket),
            Err(error) => failures.push(format!("{address}: {error}")),
        }
    }
    Err(Error::failed(format!(
        "cannot reach rank 0 ({}); allow TCP between the hosts, or set GASNET_MASTERIP to an address of its host",
        failures.join("; ")
    )))
}

fn introduce(socket: OwnedFd, ticket: &Ticket, rank: Rank) -> io::Result<File> {
    let (mut socket, mut answer) = (File::from(socket), Vec::new());
    send_frame(&socket, &Report::Hello { token: ticket.token, protocol: PROTOCOL, rank });
    wire::read_frame(&mut socket, &mut answer)?;
    sockopt::set_socket_timeout(&socket, Timeout::Recv, None)?;
    match Order::from_frame(&answer) {
        Some(Order::Welcome {}) => Ok(socket),
        Some(Order::Refused { why }) => Err(io::Error::other(String::from_utf8_lossy(why))),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}
