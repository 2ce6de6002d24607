//! One turn of a supervisor's poll loop.

use std::io;
use std::time::Instant;

use gasnet_base::{Rank, report, system};

use super::listener::Caller;
use super::relay::LineReader;
use super::start::descriptor_advice;
use super::{ChildHost, InputReader, InputWriter, LocalRank, Supervisor, Upstream, listener, process};
use crate::poller::Poller;
use crate::wire::{ControlCommand, ControlConnection, ControlEvent, Framed};

/// With this much waiting to go up, output is left in its pipes, so that a slow reader slows the ranks down.
const MOST_BACKLOG: usize = 1 << 20;

/// Ready sources are served in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PollSource {
    Signals,
    Parent,
    Listener,
    Stdin,
    Input,
    Rank(usize),
    Output { rank: usize, stream: usize },
    ChildHost(usize),
    ShellErrors(usize),
}

impl Supervisor {
    pub(super) fn wait_and_serve(&mut self, poller: &mut Poller<PollSource>) {
        self.watch_all(poller).unwrap_or_else(|error| self.abort("epoll_ctl", &error));
        let timeout = self.deadline().map(|due| due.saturating_duration_since(Instant::now()));
        let ready = poller.wait(timeout).unwrap_or_else(|error| self.abort("epoll_wait", &error));
        // An interrupt that also hit the ranks has to be received before they are.
        while let Some(caught) = self.process_state.as_ref().and_then(|process_state| process_state.signals.next()) {
            self.handle_signal(caught);
        }
        ready.into_iter().for_each(|source| self.serve(source));
        self.tick();
    }

    pub(super) fn reap_children(&mut self) {
        while let Some((pid, status)) = self.process_state.as_ref().and_then(|_| process::reap()) {
            if let Some(rank) = self.ranks.iter_mut().find(|rank| rank.child == Some(pid)) {
                rank.child_ended(status, self.interrupt.is_some(), &mut self.events);
            } else if let Some(child_host) =
                self.child_hosts.iter_mut().find(|child_host| child_host.shell == Some(pid))
            {
                child_host.shell_ended(status, &mut self.events);
            }
        }
    }

    fn has_room(&self) -> bool {
        !matches!(&self.upstream, Upstream::Parent(connection) if connection.backlog() > MOST_BACKLOG)
    }

    /// Without its event loop a supervisor can tell nobody. Its ranks and child hosts end when their connections close.
    pub(super) fn abort(&self, call: &str, error: &io::Error) -> ! {
        let cure = "see `ulimit -n` and the sysctl fs.epoll.max_user_watches";
        report::say(
            "FATAL ERROR",
            format_args!("the job's supervisor cannot wait for events: {call}: {error}; {cure}"),
        );
        self.process_state.iter().for_each(|state| state.subreaper.kill_all());
        system::end_process(1)
    }

    fn watch_all(&self, poller: &mut Poller<PollSource>) -> io::Result<()> {
        let has_room = self.has_room();
        self.listener.watch(poller, PollSource::Listener)?;
        if let Some(state) = &self.process_state {
            poller.watch(PollSource::Signals, state.signals.descriptor(), true, false)?;
        }
        if let Some(input) = &self.input
            && let Some(pipe) = input.descriptor()
        {
            poller.watch(PollSource::Input, pipe, false, input.has_chunk())?;
        }
        if let Some(stdin) = &self.stdin {
            poller.watch(PollSource::Stdin, stdin.descriptor(), stdin.may_read(), false)?;
        }
        if let Upstream::Parent(connection) = &self.upstream {
            connection.watch(poller, PollSource::Parent, true)?;
        }
        for (index, rank) in self.ranks.iter().enumerate() {
            rank.connection
                .iter()
                .try_for_each(|connection| connection.watch(poller, PollSource::Rank(index), true))?;
            for (stream, output) in rank.outputs.iter().enumerate() {
                if let Some(pipe) = output.descriptor() {
                    poller.watch(PollSource::Output { rank: index, stream }, pipe, has_room, false)?;
                }
            }
        }
        for (index, host) in self.child_hosts.iter().enumerate() {
            if let Some(connection) = &host.connection {
                connection.watch(poller, PollSource::ChildHost(index), has_room)?;
            }
            if let Some(pipe) = host.errors.as_ref().and_then(LineReader::descriptor) {
                poller.watch(PollSource::ShellErrors(index), pipe, true, false)?;
            }
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        let own = match &self.upstream {
            Upstream::Root(coordinator) => coordinator.deadline(),
            Upstream::Parent(_) => self.heartbeat.as_ref().map(|heartbeat| heartbeat.due),
            Upstream::Lost(kill_at) => *kill_at,
        };
        let prompts = self.ranks.iter().flat_map(|rank| &rank.outputs).map(LineReader::deadline);
        let others = self.ranks.iter().map(LocalRank::deadline).chain(self.child_hosts.iter().map(ChildHost::deadline));
        others.chain(prompts.filter(|_| self.has_room())).chain([own]).flatten().min()
    }

    fn tick(&mut self) {
        let (now, has_room) = (Instant::now(), self.has_room());
        let must_kill = matches!(&mut self.upstream, Upstream::Lost(due) if due.is_some_and(|due| due <= now));
        if must_kill {
            self.upstream = Upstream::Lost(None);
            self.ranks.iter_mut().for_each(|rank| rank.kill(true));
        }
        if let Some(heartbeat) = self.heartbeat.as_mut().filter(|heartbeat| heartbeat.due <= now) {
            match heartbeat.beat(now) {
                true => self.events.push(&ControlEvent::Output { is_stderr: false, bytes: b"" }),
                false => self.lose_parent(),
            }
        }
        for rank in &mut self.ranks {
            rank.tick(now, &mut self.events);
            for stream in 0..rank.outputs.len() {
                if has_room && rank.outputs[stream].deadline().is_some_and(|due| due <= now) {
                    rank.relay_lines(stream, &mut self.events);
                }
            }
        }
        self.child_hosts.iter_mut().for_each(|child_host| child_host.tick(now, &mut self.events));
    }

    fn serve(&mut self, source: PollSource) {
        match source {
            PollSource::Signals => {}
            PollSource::Parent => self.serve_parent(),
            PollSource::Listener => self.serve_listener(),
            PollSource::Stdin => {
                if let Some(chunk) = self.stdin.as_mut().filter(|stdin| stdin.may_read()).and_then(InputReader::peek) {
                    self.handle_command(&ControlCommand::Input { bytes: &chunk }.to_frame().into());
                }
            }
            PollSource::Input => {
                if let Some(count) = self.input.as_mut().and_then(InputWriter::write) {
                    self.events.push(&ControlEvent::InputTaken { count });
                }
            }
            PollSource::Rank(index) => _ = self.ranks[index].serve_connection(&mut self.events),
            PollSource::Output { rank, stream } => self.ranks[rank].relay_lines(stream, &mut self.events),
            PollSource::ChildHost(index) => _ = self.child_hosts[index].serve_connection(&mut self.events),
            PollSource::ShellErrors(index) => self.child_hosts[index].serve_errors(),
        }
    }

    fn serve_parent(&mut self) {
        let Upstream::Parent(connection) = &mut self.upstream else { return };
        connection.flush();
        connection.fill();
        let frames: Vec<_> = std::iter::from_fn(|| connection.next_frame()).collect();
        let is_lost = connection.is_at_end();
        frames.into_iter().for_each(|frame| self.handle_command(&frame.into()));
        if is_lost {
            self.lose_parent();
        }
    }

    fn serve_listener(&mut self) {
        let admitted = self.listener.admit().unwrap_or_else(|error| {
            let cause = format_args!("cannot admit a rank: accept: {error}; {}", descriptor_advice());
            self.events.interrupt(libc::SIGTERM, true, cause);
            Vec::new()
        });
        for (caller, connection) in admitted {
            match caller {
                Caller::Rank(rank) => self.admit_rank(rank, connection),
                Caller::Relay { rank, port } => self.admit_relay(rank, port, connection),
            }
        }
    }

    fn admit_rank(&mut self, rank: Rank, connection: ControlConnection) {
        if self.process_state.is_none() {
            self.expect_rank(rank);
        }
        match self.ranks.iter_mut().find(|local| local.rank == rank && !local.has_joined()) {
            Some(local) => {
                local.accept(connection);
                self.commands_to_replay.iter().for_each(|command| local.send(command));
            }
            None => listener::refuse(
                connection,
                "this rank has already joined; each GASNet program needs its own gasnetrun",
            ),
        }
    }
}
