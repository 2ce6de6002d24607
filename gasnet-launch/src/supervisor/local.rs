//! One rank, as its own supervisor sees it.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use gasnet_base::Rank;
use gasnet_base::system::disposition;

use super::relay::LineReader;
use super::{Caught, PendingEvents, process};
use crate::signal_names::Named;
use crate::wire::{ControlCommand, ControlConnection, ControlEvent, Frame, Framed};

/// How long the status of a rank that closed its connection may take to arrive.
pub(super) const STATUS_DELAY: Duration = Duration::from_millis(200);
pub(super) const VANISHED: &str =
    "ended without calling exit; it was probably killed, and whatever started it may say why";

pub(super) struct LocalRank {
    pub rank: Rank,
    /// The process that was started, until it is reaped. Under a PMI launcher there is none.
    pub child: Option<u32>,
    pub connection: Option<ControlConnection>,
    /// Its stdout and stderr, unless it shares the supervisor's.
    pub outputs: Vec<LineReader>,
    host: String,
    /// The process that joined, where it can be known.
    member: Option<u32>,
    has_joined: bool,
    has_exited: bool,
    /// While it has no connection: when it counts as lost.
    give_up_at: Option<Instant>,
}

impl LocalRank {
    pub(super) fn new(rank: Rank, child: Option<u32>, outputs: Vec<LineReader>, host: &str) -> Self {
        let host = host.to_owned();
        Self {
            rank,
            child,
            connection: None,
            outputs,
            host,
            member: None,
            has_joined: false,
            has_exited: false,
            give_up_at: None,
        }
    }

    pub(super) fn has_joined(&self) -> bool {
        self.has_joined
    }

    pub(super) fn is_over(&self) -> bool {
        self.child.is_none() && self.connection.is_none() && self.has_exited
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.give_up_at.filter(|_| !self.has_exited)
    }

    pub(super) fn accept(&mut self, mut connection: ControlConnection) {
        let peer = self.child.and_then(|_| rustix::net::sockopt::socket_peercred(connection.reader()).ok());
        self.member = peer.map(|peer| peer.pid.as_raw_pid().cast_unsigned());
        connection.send(ControlCommand::Accepted {}.to_frame());
        (self.connection, self.has_joined, self.give_up_at) = (Some(connection), true, None);
    }

    pub(super) fn send(&mut self, frame: &Frame) {
        if let Some(connection) = &mut self.connection {
            connection.send(frame.clone());
        }
    }

    /// Passes on what the rank has sent. False if it had nothing more to read.
    pub(super) fn serve_connection(&mut self, events: &mut PendingEvents) -> bool {
        let Some(mut connection) = self.connection.take() else { return false };
        connection.flush();
        let received = connection.fill();
        while let Some(frame) = connection.next_frame() {
            match ControlEvent::from_frame(&frame) {
                Some(ControlEvent::Joined { host, build, .. }) => {
                    self.host = host.escape_ascii().to_string();
                    events.log(format_args!("{} has joined", self.name()));
                    events.joined(self.rank, host, build);
                    continue;
                }
                Some(ControlEvent::Failing { .. } | ControlEvent::DataLost { .. }) => self.relay_rest(events),
                Some(ControlEvent::Exiting { status, .. }) => {
                    self.has_exited = true;
                    self.relay_rest(events);
                    events.log(format_args!("{} is exiting with status {status}", self.name()));
                }
                _ => {}
            }
            events.forward(frame);
        }
        if connection.is_at_end() {
            self.give_up_at = Some(Instant::now() + STATUS_DELAY);
        } else {
            self.connection = Some(connection);
        }
        received
    }

    pub(super) fn relay_lines(&mut self, stream: usize, events: &mut PendingEvents) {
        events.output(stream == 1, &self.outputs[stream].read_lines());
    }

    pub(super) fn relay_rest(&mut self, events: &mut PendingEvents) {
        for (stream, output) in self.outputs.iter_mut().enumerate() {
            events.output(stream == 1, &output.read_rest());
        }
    }

    pub(super) fn tick(&mut self, now: Instant, events: &mut PendingEvents) {
        if self.deadline().is_some_and(|due| due <= now) {
            self.report_lost(events);
        }
    }

    pub(super) fn child_ended(&mut self, status: ExitStatus, was_interrupted: bool, events: &mut PendingEvents) {
        let was_the_rank = self.child.take() == self.member;
        while self.serve_connection(events) {}
        self.relay_rest(events);
        if was_the_rank {
            // A child that the rank forked may hold the connection open.
            self.connection = None;
        }
        events.log(format_args!("{} has ended ({status})", self.name()));
        match (status.signal(), status.code().unwrap_or(0)) {
            // A wrapper has died of the terminal's signal, which the rank behind it may handle.
            (Some(_), _) if was_interrupted && self.connection.is_some() => {}
            (Some(signal), _) => {
                let hint =
                    if signal == libc::SIGKILL { "; if nobody sent it, look for the OOM killer in dmesg" } else { "" };
                self.fail(128 + signal, &format!("killed by {}{hint}", Named(signal)), events);
            }
            (None, 0) if self.has_exited || self.connection.is_some() => {}
            (None, 0) if was_the_rank => self.mark_exited(0, events),
            (None, 0) if self.has_joined => self.report_lost(events),
            (None, code) if self.has_joined && !was_the_rank && !self.has_exited => {
                self.fail(code, &format!("exited with status {code}"), events)
            }
            // The program chose this status, and has said why if it wanted to.
            (None, code) => {
                if code != 0 {
                    events.push(&ControlEvent::Failing { status: code, text: b"" });
                    self.mark_exited(code, events);
                }
                if !self.has_joined {
                    self.has_exited = true;
                    let cause = format!("ended with status {code} without calling gex_Client_Init, as other ranks did");
                    events.push(&ControlEvent::Absent { rank: self.rank, text: self.fatal(&cause).as_bytes() });
                }
            }
        }
    }

    pub(super) fn fail(&mut self, status: i32, cause: &str, events: &mut PendingEvents) {
        events.push(&ControlEvent::Failing { status, text: self.fatal(cause).as_bytes() });
        self.mark_exited(status, events);
    }

    /// A rank gets its signals through its connection, since a wrapper in front of it might die of them.
    pub(super) fn signal(&mut self, signal: i32) {
        match &mut self.connection {
            Some(connection) => connection.send(ControlCommand::Signal { signal }.to_frame()),
            None => self.signal_processes(signal),
        }
    }

    /// Goes past the connection, as a terminal would. A rank whose output is relayed has a process group of its own.
    pub(super) fn signal_processes(&self, signal: i32) {
        match self.child {
            Some(leader) if !self.outputs.is_empty() => disposition::send_to_group(leader, signal),
            child => {
                let member = self.member.filter(|_| self.connection.is_some() && self.member != child);
                child.into_iter().chain(member).for_each(|pid| disposition::send(pid, signal));
            }
        }
    }

    /// Whether the terminal has sent the signal to this rank too.
    pub(super) fn has_got(&self, caught: Caught) -> bool {
        caught.from_terminal && self.outputs.is_empty()
    }

    pub(super) fn interrupt(&mut self, caught: Caught) {
        if !self.has_got(caught) {
            self.signal(caught.signal);
        }
        // A stopped rank could neither handle it nor quit.
        if self.member.or(self.child).is_some_and(process::is_stopped) {
            self.signal_processes(libc::SIGCONT);
        }
    }

    /// Asks the rank what it waits for, or answers for one that cannot.
    pub(super) fn ask_status(&mut self, signal: i32, events: &mut PendingEvents) {
        let answer = match self.member.or(self.child) {
            _ if self.has_exited && self.connection.is_none() => "has exited".to_owned(),
            Some(pid) if process::is_stopped(pid) => format!("is stopped; `kill -CONT {pid}` on that host resumes it"),
            _ if self.connection.is_none() => "has not called gex_Client_Init yet".to_owned(),
            _ => return self.signal(signal),
        };
        events.output(true, format!("gasnet: status: {}: {answer}\n", self.name()).as_bytes());
    }

    pub(super) fn kill(&mut self, even_if_exited: bool) {
        if even_if_exited || !self.has_exited {
            (self.connection, self.has_exited) = (None, true);
            self.child.into_iter().for_each(process::kill);
        }
    }

    fn report_lost(&mut self, events: &mut PendingEvents) {
        self.fail(1, VANISHED, events);
    }

    fn mark_exited(&mut self, status: i32, events: &mut PendingEvents) {
        self.has_exited = true;
        events.push(&ControlEvent::Exiting { rank: self.rank, status, ends_job: true, is_bounded: false });
    }

    fn name(&self) -> String {
        format!("rank {} on {}", self.rank, self.host)
    }

    fn fatal(&self, cause: &str) -> String {
        format!("gasnet: FATAL ERROR: {}: {cause}\n", self.name())
    }
}
