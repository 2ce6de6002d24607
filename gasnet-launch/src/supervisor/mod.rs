//! Watches one host's ranks and the remote shells to further hosts, in one poll loop that waits for no peer.

mod child_host;
mod commands;
mod coordinator;
mod event_loop;
mod heartbeat;
mod input;
mod listener;
mod local;
mod pending_events;
mod pmi_relay;
mod process;
mod relay;
mod relay_tree;
mod round;
mod signals;
#[cfg(test)]
mod simulation;
mod start;
mod stragglers;
mod timing;
mod workers;

use std::time::{Duration, Instant};

use crate::poller::Poller;
use crate::signal_names::Named;
use crate::wire::{ControlConnection, ControlEvent, Frame, Framed};
use child_host::ChildHost;
use coordinator::{Coordinator, RootAction};
use event_loop::PollSource;
use heartbeat::Heartbeat;
use input::{InputReader, InputWriter};
use listener::Listener;
use local::LocalRank;
use pending_events::PendingEvents;
pub(crate) use pmi_relay::{PmiRoot, reach_relay};
use process::Subreaper;
use relay_tree::RelayTree;
use round::Round;
use signals::{Caught, SignalQueue};
pub(crate) use start::fork_ranks;
pub use start::{run_agent, run_local, run_remote};
pub(crate) use timing::{FAILURE_HANDLER_TIMEOUT, KILL_DELAY};
pub use workers::{run_custom, run_worker};

/// Where events go.
enum Upstream {
    Root(Box<Coordinator>),
    Parent(ControlConnection),
    /// The parent is gone, and what is left here is killed at this time.
    Lost(Option<Instant>),
}

/// The parts of a supervisor that owns its process, as one in a thread of a rank does not.
struct ProcessState {
    signals: SignalQueue,
    subreaper: Subreaper,
    status_signal: i32,
}

struct Supervisor {
    upstream: Upstream,
    process_state: Option<ProcessState>,
    listener: Listener,
    /// Under a PMI launcher, the first is the one that this supervisor is a thread of, and the others come as they join.
    ranks: Vec<LocalRank>,
    /// In rank order, but for relays.
    child_hosts: Vec<ChildHost>,
    round: Round,
    /// In rank 0 under a PMI launcher, until all ranks have joined.
    relay_tree: Option<RelayTree>,
    /// Whether it falls to this supervisor to report the loss of its parent.
    is_witness: bool,
    events: PendingEvents,
    /// At the root of a job with a remote rank 0.
    stdin: Option<InputReader>,
    /// At a remote rank 0's supervisor.
    input: Option<InputWriter>,
    /// Commands that a rank which joins late must still get.
    commands_to_replay: Vec<Frame>,
    /// At an agent.
    heartbeat: Option<Heartbeat>,
    /// The first signal that asks for the end of the job, and when this process took it.
    interrupt: Option<(Caught, Instant)>,
    has_lost_output: bool,
    is_released: bool,
    ended_badly: bool,
}

impl Supervisor {
    fn new(upstream: Upstream, process_state: Option<ProcessState>, listener: Listener, verbose: bool) -> Self {
        Self {
            heartbeat: None,
            upstream,
            process_state,
            listener,
            ranks: Vec::new(),
            child_hosts: Vec::new(),
            round: Round::default(),
            relay_tree: None,
            is_witness: false,
            events: PendingEvents::new(verbose),
            stdin: None,
            input: None,
            commands_to_replay: Vec::new(),
            interrupt: None,
            has_lost_output: false,
            is_released: false,
            ended_badly: false,
        }
    }

    /// Returns the job's status, where it is known here.
    fn run(self) -> i32 {
        let poller = self.new_poller();
        signals::die_if_interrupted(self.run_with(poller))
    }

    fn new_poller(&self) -> Poller<PollSource> {
        Poller::new().unwrap_or_else(|error| self.abort("epoll_create1", &error))
    }

    fn run_with(mut self, mut poller: Poller<PollSource>) -> i32 {
        self.reap_children();
        self.dispatch_events();
        while !self.is_over() {
            self.wait_and_serve(&mut poller);
            self.dispatch_events();
        }
        if let Some(process_state) = self.process_state.as_ref().filter(|_| self.ended_badly) {
            process_state.subreaper.kill_all();
        }
        self.ranks.iter_mut().for_each(|rank| rank.relay_rest(&mut self.events));
        if let Some(count) = self.input.as_mut().and_then(InputWriter::close) {
            self.events.push(&ControlEvent::InputTaken { count });
        }
        if matches!(self.upstream, Upstream::Parent(_)) {
            self.events.push(&ControlEvent::Done {});
        }
        self.dispatch_events();
        while matches!(&self.upstream, Upstream::Parent(connection) if connection.backlog() > 0) {
            self.wait_and_serve(&mut poller);
        }
        match self.upstream {
            Upstream::Root(coordinator) => coordinator.status(),
            Upstream::Parent(_) => 0,
            Upstream::Lost(_) => 1,
        }
    }

    fn is_over(&self) -> bool {
        match self.process_state {
            // An agent stays for the release, which tells it whether to clear up.
            Some(_) => {
                self.is_released
                    && self.ranks.iter().all(LocalRank::is_over)
                    && self.child_hosts.iter().all(ChildHost::is_over)
            }
            None => self.is_released,
        }
    }

    /// Sends events up and carries out what the root decides, until neither is left.
    fn dispatch_events(&mut self) {
        loop {
            let now = Instant::now();
            let mut frames = Vec::from_iter(self.events.take().into_iter().filter_map(|it| self.round.intercept(it)));
            frames.extend(self.round.take_combined());
            let is_idle = frames.is_empty();
            match &mut self.upstream {
                Upstream::Root(coordinator) => {
                    for frame in frames {
                        match (ControlEvent::from_frame(&frame), &mut self.stdin) {
                            (Some(ControlEvent::InputTaken { count }), Some(stdin)) => stdin.take(count),
                            _ => coordinator.handle_event(&frame, now),
                        }
                    }
                }
                Upstream::Parent(connection) if !is_idle => connection.send(frames.concat()),
                Upstream::Parent(_) | Upstream::Lost(_) => {}
            }
            if let Upstream::Root(coordinator) = &mut self.upstream {
                coordinator.tick(now);
                for action in std::iter::from_fn(|| coordinator.next_action()).collect::<Vec<_>>() {
                    match action {
                        RootAction::Send(frame) => self.handle_command(&frame.into()),
                        RootAction::Print { is_stderr, bytes } => self.print(is_stderr, &bytes),
                    }
                }
            }
            // The last rank to join may have completed a round.
            if is_idle && self.events.is_empty() {
                return;
            }
        }
    }

    fn print(&mut self, is_stderr: bool, bytes: &[u8]) {
        // The news that an interrupt has ended the ranks may lie behind this output.
        const STALL: Duration = Duration::from_secs(1);
        let patience = || match signals::last_interrupt() {
            Some(_) if self.has_lost_output => Some(Duration::ZERO),
            Some((_, age)) if self.ended_badly || age < 5 * STALL => Some(STALL),
            _ => None,
        };
        let (signal, cause) = match (relay::print(is_stderr, bytes, patience), signals::last_interrupt()) {
            (Err(rustix::io::Errno::TIMEDOUT), Some((signal, _))) => {
                (signal, format!("got {} while nobody reads its output, and ends the job", Named(signal)))
            }
            (Err(error), _) if !is_stderr => (libc::SIGPIPE, format!("cannot write the job's output: write: {error}")),
            _ => return,
        };
        if !std::mem::replace(&mut self.has_lost_output, true) {
            self.events.interrupt(signal, true, format_args!("{cause}"));
        }
    }
}
