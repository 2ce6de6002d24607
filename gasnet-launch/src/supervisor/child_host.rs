//! A remote shell to another host's supervisor, whose stdin and stdout carry all that passes between the two.
//! No host ever has to connect back, but for a worker of the custom spawner and a relay under a PMI launcher.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use gasnet_base::Rank;

use super::local::{STATUS_DELAY, VANISHED};
use super::relay::LineReader;
use super::{PendingEvents, process};
use crate::plan::{HostRanks, Job, display_command};
use crate::wire::{ControlConnection, ControlEvent, Frame, Framed, PROTOCOL};

/// An agent's first output, followed by its protocol number. What precedes it came from the shell's start-up files.
pub(super) const AGENT_MAGIC: &[u8] = b"\0gasnetrun agent\0";
/// How much of the remote shell's stderr is kept for a message.
const KEPT_STDERR: usize = 2000;
/// How long a host may stay silent once the job has been killed, or its remote shell once the connection has closed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct ChildHost {
    /// Of all hosts in this subtree. Those behind a relay are added as they join.
    pub ranks: Vec<Rank>,
    /// The rank whose thread is at the other end, under a PMI launcher.
    relay: Option<Rank>,
    pub shell: Option<u32>,
    pub connection: Option<ControlConnection>,
    pub errors: Option<LineReader>,
    host: String,
    command: String,
    stderr: Vec<u8>,
    is_connected: bool,
    is_finished: bool,
    give_up_at: Option<Instant>,
}

impl ChildHost {
    /// Logs in to the first of `placement`, which starts the rest.
    pub(super) fn start(job: &Job, placement: &[HostRanks], events: &mut PendingEvents) -> Self {
        let login = job.login_command(&gasnet_base::report::host_name(), &placement[0].host);
        let mut child_host = Self {
            command: display_command(&login),
            give_up_at: Some(Instant::now() + Duration::from_millis(job.login_limit_ms)),
            ..Self::unconnected(placement)
        };
        events.log(format_args!("running {}", child_host.command));
        let spawn = || {
            let (near, far) = UnixStream::pair()?;
            let far = OwnedFd::from(far);
            // In a session of its own it has no terminal to prompt on, and does not die of the user's ^C.
            let mut command = process::command(&login, true);
            io::Result::Ok((
                near,
                command.stdin(far.try_clone()?).stdout(far).stderr(std::process::Stdio::piped()).spawn()?,
            ))
        };
        match spawn() {
            Ok((socket, mut shell)) => {
                let mut connection = ControlConnection::new(socket, None);
                connection.send((job.clone(), placement.to_vec()).to_frame());
                (child_host.shell, child_host.connection) = (Some(shell.id()), Some(connection));
                child_host.errors = shell.stderr.take().map(LineReader::new);
            }
            Err(error) => child_host.fail(&format!("{error}; GASNET_SSH_CMD names the remote shell"), events),
        }
        child_host
    }

    /// Gives a worker that has connected its job.
    pub(super) fn adopt(job: &Job, own: HostRanks, mut connection: ControlConnection) -> Self {
        connection.send((job.clone(), vec![own.clone()]).to_frame());
        Self { connection: Some(connection), is_connected: true, ..Self::unconnected(&[own]) }
    }

    pub(super) fn of_relay(rank: Rank, host: String, connection: ControlConnection) -> Self {
        let own = HostRanks { host, first: rank, count: 1 };
        Self { connection: Some(connection), is_connected: true, relay: Some(rank), ..Self::unconnected(&[own]) }
    }

    fn unconnected(placement: &[HostRanks]) -> Self {
        Self {
            ranks: placement.iter().flat_map(HostRanks::ranks).collect(),
            relay: None,
            shell: None,
            connection: None,
            errors: None,
            host: placement[0].host.clone(),
            command: String::new(),
            stderr: Vec::new(),
            is_connected: false,
            is_finished: false,
            give_up_at: None,
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_finished && self.shell.is_none()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.give_up_at.filter(|_| !self.is_finished)
    }

    pub(super) fn send(&mut self, frame: &Frame) {
        if let Some(connection) = &mut self.connection {
            connection.send(frame.clone());
        }
    }

    /// Passes on what the host has sent. False if it had nothing more to read.
    pub(super) fn serve_connection(&mut self, events: &mut PendingEvents) -> bool {
        let Some(mut connection) = self.connection.take() else { return false };
        connection.flush();
        let received = connection.fill();
        if !self.is_connected {
            self.look_for_magic(connection.inbox(), events);
        } else if received && self.give_up_at.is_some() {
            self.expect_end();
        }
        while let Some(frame) = (self.is_connected && !self.is_finished).then(|| connection.next_frame()).flatten() {
            match (ControlEvent::from_frame(&frame), self.relay) {
                (Some(ControlEvent::Done {}), _) => {
                    self.disconnect();
                    continue;
                }
                (Some(ControlEvent::Joined { rank, host, .. }), Some(relay)) if rank == relay => {
                    self.host = host.escape_ascii().to_string();
                }
                (Some(ControlEvent::Joined { rank, .. } | ControlEvent::JoinedLike { rank, .. }), Some(_)) => {
                    self.ranks.push(rank);
                }
                _ => {}
            }
            events.forward(frame);
        }
        if connection.is_at_end() {
            self.expect_end();
        } else if !self.is_finished {
            self.connection = Some(connection);
        }
        received
    }

    pub(super) fn serve_errors(&mut self) {
        let stderr = self.errors.as_mut().map(LineReader::read_rest).unwrap_or_default();
        self.stderr.extend(stderr);
        self.stderr.drain(..self.stderr.len().saturating_sub(KEPT_STDERR));
    }

    pub(super) fn tick(&mut self, now: Instant, events: &mut PendingEvents) {
        // This process may itself have been held up, so the connection gets one more read.
        if self.deadline().is_some_and(|due| due <= now) && !(self.serve_connection(events) && self.is_connected) {
            let cause =
                if self.is_connected { "it stopped answering" } else { "no answer within GASNET_SPAWN_TIMEOUT" };
            self.fail(cause, events);
        }
    }

    pub(super) fn shell_ended(&mut self, status: ExitStatus, events: &mut PendingEvents) {
        self.shell = None;
        while self.serve_connection(events) {}
        self.fail(&format!("the remote shell ended ({status})"), events);
    }

    /// The job is over, so a login that is still under way is of no use.
    pub(super) fn cancel_login(&mut self, events: &mut PendingEvents) {
        if !self.is_connected && !self.is_finished {
            self.mark_exited(events);
        }
    }

    pub(super) fn expect_end(&mut self) {
        self.give_up_at = Some(Instant::now() + self.relay.map_or(SHUTDOWN_TIMEOUT, |_| STATUS_DELAY));
    }

    /// The supervisor at the other end takes this as the end of the job.
    pub(super) fn disconnect(&mut self) {
        (self.connection, self.is_finished) = (None, true);
        self.shell.into_iter().for_each(process::kill);
    }

    fn look_for_magic(&mut self, inbox: &mut Vec<u8>, events: &mut PendingEvents) {
        let length = AGENT_MAGIC.len() + size_of_val(&PROTOCOL);
        let Some(start) = inbox.windows(length).position(|window| window.starts_with(AGENT_MAGIC)) else {
            inbox.drain(..inbox.len().saturating_sub(length));
            return;
        };
        let is_same_protocol = inbox[start..start + length].ends_with(&PROTOCOL.to_le_bytes());
        inbox.drain(..start + length);
        if !is_same_protocol {
            return self.fail("its gasnetrun is of another version; install the same GASNet on every host", events);
        }
        self.serve_errors();
        self.stderr.clear();
        (self.is_connected, self.give_up_at) = (true, None);
    }

    fn fail(&mut self, cause: &str, events: &mut PendingEvents) {
        if self.is_finished {
            return;
        }
        self.serve_errors();
        let (host, here) = (&self.host, gasnet_base::report::host_name());
        let what = if self.is_connected { "lost" } else { "cannot start" };
        let mut text = match self.relay {
            Some(rank) => format!("gasnet: FATAL ERROR: rank {rank} on {host}: {VANISHED}\n"),
            None => format!("gasnet: FATAL ERROR: {what} rank {} on {host}: {cause}\n", self.ranks[0]),
        };
        let stderr = String::from_utf8_lossy(&self.stderr);
        text.extend(stderr.lines().map(|line| format!("  | {}\n", line.trim_end())));
        if !self.is_connected {
            text += &format!("  The command, run on {here}, was: {}\n  {}\n", self.command, advice(&stderr));
        }
        events.push(&ControlEvent::Failing { status: 1, text: text.as_bytes() });
        self.mark_exited(events);
    }

    fn mark_exited(&mut self, events: &mut PendingEvents) {
        self.disconnect();
        for &rank in &self.ranks {
            events.push(&ControlEvent::Exiting { rank, status: 1, ends_job: true, is_bounded: false });
        }
    }
}

fn advice(stderr: &str) -> &'static str {
    let said = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
    if said(&["Permission denied (", "assword"]) {
        "Set up a login that needs no password (ssh-keygen, then ssh-copy-id), or use -spawner=pmi or mpi."
    } else if said(&["resolve hostname"]) {
        "Check the spelling of the host list; gasnetrun -t shows where it comes from."
    } else if said(&["Host key verification"]) {
        "Check the host's key, then correct its entry in ~/.ssh/known_hosts."
    } else if said(&["not found", "No such file"]) {
        "Install GASNet at the same path on every host, or set GASNET_SSH_REMOTE_LAUNCHER."
    } else {
        "Check that this login works by hand. Where compute hosts may not log in to each other, set \
         GASNET_SSH_OUT_DEGREE=0; where ssh is closed, use -spawner=pmi or mpi."
    }
}
