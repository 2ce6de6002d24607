//! A rank's connection to its supervisor.

use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::time::Duration;

use gasnet_base::exit::ExitReporter;
use gasnet_base::report::{self, Line};
use gasnet_base::spin_lock::SpinLock;
use gasnet_base::system::SignalsBlocked;
use gasnet_base::{Error, Rank, Result};
use rustix::net::SendFlags;
use rustix::net::sockopt::{self, Timeout};

use super::JobInfo;
use crate::contact::ContactInfo;
use crate::pmi::{self, ProcessManager};
use crate::settings;
use crate::wire::{self, ControlCommand, ControlEvent, Framed, PROTOCOL};

/// For each of rank 0's addresses, some of which may lead nowhere from here.
const CONNECT_LIMIT: Duration = Duration::from_secs(4);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExitKind {
    /// Every rank exited by itself, with status 0.
    InOrder,
    /// Every rank has exited or is dead, or else the supervisor is.
    Forced,
    /// Some rank did not answer.
    Incomplete,
}

pub(super) struct Uplink {
    pub rank: Rank,
    /// Unset if the job never answered this rank's exit.
    pub exit_kind: OnceLock<ExitKind>,
    socket: File,
    sending: SpinLock<()>,
    manager: Option<Box<dyn ProcessManager>>,
    finalizes_mpi: bool,
    had_mpi_at_init: bool,
    syncs_files: bool,
}

impl Uplink {
    pub(super) fn connect(job_info: JobInfo) -> Result<&'static Self> {
        let socket = match (reach(&job_info.contact, job_info.rank, "rank 0"), &job_info.manager) {
            (Err(error), Some(manager)) => {
                // Said first, since the launcher kills this process too.
                report::say("FATAL ERROR", format_args!("{error}"));
                pmi::abort(&**manager, 1);
                gasnet_base::exit::quit(1, None)
            }
            (socket, _) => socket?,
        };
        if job_info.manager.is_none() {
            // From here on the watcher handles the launcher's death, provided that the process is running.
            let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::CONT));
        }
        Ok(Box::leak(Box::new(Self {
            rank: job_info.rank,
            exit_kind: OnceLock::new(),
            socket,
            sending: SpinLock::new(()),
            manager: job_info.manager,
            finalizes_mpi: settings::MPI_FINALIZE
                .read()
                .or_else(|error| if pmi::has_mpi() { Err(error) } else { Ok(true) })?,
            had_mpi_at_init: pmi::has_mpi(),
            syncs_files: settings::FS_SYNC.read()?,
        })))
    }

    /// The supervisor is a thread of rank 0.
    pub(super) fn is_under_pmi(&self) -> bool {
        self.manager.is_some()
    }

    /// False if the supervisor is gone. Safe in a signal handler.
    pub(super) fn send(&self, event: &ControlEvent<'_>) -> bool {
        self.with_socket(|socket| send_frame(socket, event))
    }

    /// For a message with many fields. It allocates.
    pub(super) fn send_buffered(&self, event: &ControlEvent<'_>) -> bool {
        let frame = event.to_frame();
        self.with_socket(|socket| NoSigpipe(socket).write_all(&frame).is_ok())
    }

    fn with_socket(&self, send: impl FnOnce(&File) -> bool) -> bool {
        let _so_that_no_handler_waits_for_its_own_thread = SignalsBlocked::new();
        self.sending.with(|()| send(&self.socket))
    }

    pub(super) fn receive(&self, frame: &mut Vec<u8>) -> io::Result<()> {
        wire::read_frame(&mut &self.socket, frame)
    }
}

impl ExitReporter for Uplink {
    fn report_failure(&self, status: i32, cause: &Line) -> bool {
        self.send(&ControlEvent::Failing { status, text: cause.as_bytes() })
    }

    fn report_data_loss(&self, cause: &Line) -> bool {
        self.send(&ControlEvent::DataLost { text: cause.as_bytes() })
    }

    fn announce(&self, status: i32, ends_job: bool, is_bounded: bool) {
        if !self.send(&ControlEvent::Exiting { rank: self.rank, status, ends_job, is_bounded }) {
            let _ = self.exit_kind.set(ExitKind::Forced);
            gasnet_base::exit::set_exit_code(status);
        }
    }

    fn finalize(&self, status: i32, may_call_mpi: bool) {
        let in_order = self.exit_kind.get() == Some(&ExitKind::InOrder);
        if in_order && may_call_mpi && self.finalizes_mpi {
            pmi::finalize_mpi(self.had_mpi_at_init);
        }
        if self.syncs_files {
            rustix::fs::sync();
        }
        match (&self.manager, self.exit_kind.get()) {
            (None, _) => {}
            (Some(manager), None) => pmi::abort(&**manager, status),
            (Some(manager), Some(ExitKind::Incomplete)) if self.rank == 0 => pmi::abort(&**manager, status),
            (Some(manager), Some(_)) => manager.finalize(in_order),
        }
    }
}

/// Encodes a short message on the stack, so that it takes one system call. A longer one goes field by field.
fn send_frame(socket: &File, event: &ControlEvent<'_>) -> bool {
    let mut buffer = io::Cursor::new([0; 512]);
    match event.write_frame(&mut buffer) {
        Ok(()) => NoSigpipe(socket).write_all(&buffer.get_ref()[..buffer.position() as usize]).is_ok(),
        Err(_) => event.write_frame(&mut NoSigpipe(socket)).is_ok(),
    }
}

struct NoSigpipe<'a>(&'a File);

impl Write for NoSigpipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::net::send(self.0, bytes, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Tries the supervisor's local socket, then each of its addresses. `name` is the supervisor's, for messages.
pub(crate) fn reach(contact: &ContactInfo, rank: Rank, name: &str) -> Result<File> {
    let local = || {
        let socket = UnixStream::connect_addr(&contact.local_address()?)?;
        // On a host other than the supervisor's, anybody could have taken its name.
        if !contact.addresses.is_empty() && sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        handshake(socket.into(), contact, rank)
    };
    let mut failures = match local() {
        Ok(socket) => return Ok(socket),
        Err(error) if contact.addresses.is_empty() => {
            return Err(Error::failed(format!("cannot join the job through the launcher's socket: {error}")));
        }
        Err(_) => Vec::new(),
    };
    for address in &contact.addresses {
        let remote = TcpStream::connect_timeout(address, CONNECT_LIMIT).and_then(|socket| {
            wire::tune_tcp(&socket)?;
            sockopt::set_socket_timeout(&socket, Timeout::Recv, Some(HANDSHAKE_TIMEOUT))?;
            handshake(socket.into(), contact, rank)
        });
        match remote {
            Ok(socket) => return Ok(socket),
            Err(error) => failures.push(format!("connect to {address}: {error}")),
        }
    }
    Err(Error::failed(format!(
        "cannot reach {name} ({}); allow TCP between the hosts, or set GASNET_MASTERIP to an address of its host",
        failures.join("; ")
    )))
}

fn handshake(socket: OwnedFd, contact: &ContactInfo, rank: Rank) -> io::Result<File> {
    let (mut socket, mut answer) = (File::from(socket), Vec::new());
    send_frame(&socket, &ControlEvent::Hello { token: contact.token, protocol: PROTOCOL, rank });
    wire::read_frame(&mut socket, &mut answer)?;
    sockopt::set_socket_timeout(&socket, Timeout::Recv, None)?;
    match ControlCommand::from_frame(&answer) {
        Some(ControlCommand::Accepted {}) => Ok(socket),
        Some(ControlCommand::Refused { why }) => Err(io::Error::other(String::from_utf8_lossy(why))),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}
