//! Watches one host's ranks and the remote shells to further hosts, in one poll loop that waits for no peer.

mod branch;
mod coordinator;
mod door;
mod events;
mod heartbeat;
mod local;
mod orders;
mod process;
mod relay;
mod reports;
mod round;
mod signals;
mod start;
mod stragglers;
mod timing;

use std::time::Instant;

use crate::wire::{Field, Frame, Link, Report};
use branch::Branch;
use coordinator::{Action, Coordinator};
use door::Door;
use heartbeat::Heartbeat;
use local::LocalRank;
use process::Orphanage;
use relay::InputWriter;
use reports::Reports;
use signals::SignalQueue;
pub(crate) use start::{Guests, fork_ranks};
pub use start::{run_agent, run_local, run_remote};
pub(crate) use timing::{FAILURE_PATIENCE, KILL_DELAY};

/// Where reports go.
enum Above {
    Root(Box<Coordinator>),
    Parent(Link),
    /// The parent is gone, and what is left here is killed at this time.
    Lost(Option<Instant>),
}

/// The parts of a supervisor that owns its process, as one in a thread of rank 0 does not.
struct Ownership {
    signals: SignalQueue,
    orphanage: Orphanage,
    status_signal: i32,
}

struct Supervisor {
    above: Above,
    ownership: Option<Ownership>,
    door: Door,
    /// Consecutive.
    ranks: Vec<LocalRank>,
    /// In rank order.
    branches: Vec<Branch>,
    reports: Reports,
    /// At the root: a remote rank 0 has room for more input.
    wants_input: bool,
    /// At a remote rank 0's supervisor.
    input: Option<InputWriter>,
    /// Orders that a rank which joins late must still get.
    standing_orders: Vec<Frame>,
    /// At an agent.
    heartbeat: Option<Heartbeat>,
    is_released: bool,
    ended_badly: bool,
}

impl Supervisor {
    fn new(above: Above, ownership: Option<Ownership>, door: Door, verbose: bool) -> Self {
        Self {
            heartbeat: None,
            above,
            ownership,
            door,
            ranks: Vec::new(),
            branches: Vec::new(),
            reports: Reports::new(verbose),
            wants_input: false,
            input: None,
            standing_orders: Vec::new(),
            is_released: false,
            ended_badly: false,
        }
    }

    /// Returns the job's status, where it is known here.
    fn run(mut self) -> i32 {
        self.reap_children();
        self.settle();
        while !self.is_over() {
            self.wait_and_serve();
            self.settle();
        }
        if let Some(ownership) = self.ownership.as_ref().filter(|_| self.ended_badly) {
            ownership.orphanage.kill_all();
        }
        self.ranks.iter_mut().for_each(|rank| rank.relay_rest(&mut self.reports));
        if matches!(self.above, Above::Parent(_)) {
            self.reports.push(&Report::Done {});
        }
        self.settle();
        while matches!(&self.above, Above::Parent(link) if link.backlog() > 0) {
            self.wait_and_serve();
        }
        match self.above {
            Above::Root(coordinator) => coordinator.status(),
            Above::Parent(_) => 0,
            Above::Lost(_) => 1,
        }
    }

    fn is_over(&self) -> bool {
        match self.ownership {
            // An agent stays for the release, which tells it whether to clear up.
            Some(_) => {
                self.is_released
                    && self.ranks.iter().all(LocalRank::is_over)
                    && self.branches.iter().all(Branch::is_over)
            }
            None => self.is_released,
        }
    }

    /// Sends reports up and carries out what the root decides, until neither is left.
    fn settle(&mut self) {
        loop {
            let now = Instant::now();
            for frame in self.reports.take() {
                match &mut self.above {
                    Above::Root(_) if frame == (Report::InputTaken {}).to_frame() => self.wants_input = true,
                    Above::Root(coordinator) => coordinator.hear(&frame, now),
                    Above::Parent(link) => link.send(frame),
                    Above::Lost(_) => {}
                }
            }
            if let Above::Root(coordinator) = &mut self.above {
                coordinator.tick(now);
                for action in std::iter::from_fn(|| coordinator.next_action()).collect::<Vec<_>>() {
                    match action {
                        Action::Order(frame) => self.obey(&frame.into()),
                        Action::Print { is_stderr, bytes } => self.print(is_stderr, &bytes),
                    }
                }
            }
            if self.reports.is_empty() {
                return;
            }
        }
    }

    fn print(&mut self, is_stderr: bool, bytes: &[u8]) {
        if let Err(error) = relay::print(is_stderr, bytes, signals::was_interrupted)
            && !is_stderr
        {
            self.reports.interrupt(libc::SIGPIPE, format_args!("cannot write the job's output: {error}"));
        }
    }

    fn local_rank(&mut self, rank: gasnet_base::Rank) -> Option<&mut LocalRank> {
        let index = rank.checked_sub(self.ranks.first()?.rank)?;
        self.ranks.get_mut(index as usize)
    }
}
