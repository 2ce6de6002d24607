//! A rank's connection to its supervisor.

use std::fs::File;
use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;

use gasnet_base::bootstrap::Pinger;
use gasnet_base::exit::ExitReporter;
use gasnet_base::report::{self, Line};
use gasnet_base::spin_lock::SpinLock;
use gasnet_base::system::SignalsBlocked;
use gasnet_base::{Rank, Result};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags};

use super::JobInfo;
use crate::pmi::{self, ProcessManager};
use crate::wire::{self, ControlEvent, Framed};
use crate::{dial, settings, supervisor};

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
    /// The ranks that have yet to answer a ping.
    pinged: SpinLock<Vec<Rank>>,
    manager: Option<Box<dyn ProcessManager>>,
    finalizes_mpi: bool,
    had_mpi_at_init: bool,
    syncs_files: bool,
}

impl Uplink {
    pub(super) fn connect(job_info: JobInfo) -> Result<&'static Self> {
        let reached = match job_info.manager {
            Some(_) => supervisor::reach_relay(&job_info.contact, job_info.rank),
            None => dial::reach(&job_info.contact, job_info.rank, "the launcher"),
        };
        let socket = match (reached, &job_info.manager) {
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
            pinged: SpinLock::new(Vec::new()),
            manager: job_info.manager,
            finalizes_mpi: settings::MPI_FINALIZE
                .read()
                .or_else(|error| if pmi::has_mpi() { Err(error) } else { Ok(true) })?,
            had_mpi_at_init: pmi::has_mpi(),
            syncs_files: settings::FS_SYNC.read()?,
        })))
    }

    /// The supervisor is a thread of a rank.
    pub(super) fn is_under_pmi(&self) -> bool {
        self.manager.is_some()
    }

    /// False if the supervisor is gone. Safe in a signal handler.
    pub(super) fn send(&self, event: &ControlEvent<'_>) -> bool {
        self.with_socket(|socket| send_event(socket, event))
    }

    pub(super) fn send_frame(&self, frame: &[u8]) -> bool {
        self.with_socket(|socket| NoSigpipe(socket).write_all(frame).is_ok())
    }

    fn with_socket(&self, send: impl FnOnce(&File) -> bool) -> bool {
        let _so_that_no_handler_waits_for_its_own_thread = SignalsBlocked::new();
        self.sending.with(|()| send(&self.socket))
    }

    pub(super) fn handle_ping(&self, from: Rank, is_answer: bool) {
        if is_answer {
            self.pinged.lock().retain(|&rank| rank != from);
        } else {
            self.send(&ControlEvent::Ping { from: self.rank, to: from, is_answer: true });
        }
    }

    /// Returns the file that came with the frame, if any.
    pub(super) fn receive(&self, frame: &mut Vec<u8>) -> io::Result<Option<OwnedFd>> {
        let mut reader = FileReceiver { socket: &self.socket, file: None };
        wire::read_frame(&mut reader, frame).map(|()| reader.file)
    }
}

struct FileReceiver<'a> {
    socket: &'a File,
    file: Option<OwnedFd>,
}

impl Read for FileReceiver<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received =
            rustix::net::recvmsg(self.socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        if let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() {
            self.file = files.next();
        }
        Ok(received.bytes)
    }
}

impl Pinger for Uplink {
    fn ping(&self, rank: Rank) {
        if !self.awaits(rank) {
            self.pinged.lock().push(rank);
            self.send(&ControlEvent::Ping { from: self.rank, to: rank, is_answer: false });
        }
    }

    fn awaits(&self, rank: Rank) -> bool {
        self.pinged.lock().contains(&rank)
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
fn send_event(socket: &File, event: &ControlEvent<'_>) -> bool {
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
