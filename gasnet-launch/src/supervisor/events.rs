//! One turn of a supervisor's poll loop.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::relay::{self, LineReader};
use super::{Above, Branch, LocalRank, Supervisor, door, process};
use crate::wire::{Field, Link, Order, Report};

/// With this much waiting to go up, output is left in its pipes, so that a slow reader slows the ranks down.
const MOST_BACKLOG: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Signals,
    Parent,
    Door,
    Stdin,
    Input,
    Rank(usize),
    Output { rank: usize, stream: usize },
    Branch(usize),
    ShellErrors(usize),
}

#[derive(Default)]
struct Interests<'s> {
    descriptors: Vec<PollFd<'s>>,
    sources: Vec<Source>,
}

impl<'s> Interests<'s> {
    fn add(&mut self, source: Source, flags: PollFlags, descriptors: impl IntoIterator<Item = BorrowedFd<'s>>) {
        for descriptor in descriptors {
            self.descriptors.push(PollFd::from_borrowed_fd(descriptor, flags));
            self.sources.push(source);
        }
    }

    fn add_link(&mut self, source: Source, link: Option<&'s Link>, may_read: bool) {
        self.add(source, PollFlags::IN, link.filter(|_| may_read).map(Link::reader));
        self.add(source, PollFlags::OUT, link.filter(|link| link.backlog() > 0).map(Link::writer));
    }
}

impl Supervisor {
    pub(super) fn wait_and_serve(&mut self) {
        let ready = self.wait();
        // An interrupt that also hit the ranks has to be heard before they are.
        while let Some(caught) = self.ownership.as_ref().and_then(|ownership| ownership.signals.next()) {
            self.heed(&caught);
        }
        ready.into_iter().for_each(|source| self.serve(source));
        self.tick();
    }

    pub(super) fn reap_children(&mut self) {
        while let Some((pid, status)) = self.ownership.as_ref().and_then(|_| process::reap()) {
            if let Some(rank) = self.ranks.iter_mut().find(|rank| rank.child == Some(pid)) {
                rank.child_ended(status, &mut self.reports);
            } else if let Some(branch) = self.branches.iter_mut().find(|branch| branch.shell == Some(pid)) {
                branch.shell_ended(status, &mut self.reports);
            }
        }
    }

    fn has_room(&self) -> bool {
        !matches!(&self.above, Above::Parent(link) if link.backlog() > MOST_BACKLOG)
    }

    fn wait(&self) -> Vec<Source> {
        let mut interests = Interests::default();
        let has_room = self.has_room();
        interests.add(Source::Signals, PollFlags::IN, self.ownership.iter().map(|owned| owned.signals.descriptor()));
        interests.add(Source::Door, PollFlags::IN, self.door.descriptors());
        interests.add(Source::Input, PollFlags::OUT, self.input.iter().filter_map(|input| input.descriptor()));
        interests.add(
            Source::Stdin,
            PollFlags::IN,
            (self.wants_input && relay::may_read_stdin()).then(rustix::stdio::stdin),
        );
        if let Above::Parent(link) = &self.above {
            interests.add_link(Source::Parent, Some(link), true);
        }
        for (index, rank) in self.ranks.iter().enumerate() {
            interests.add_link(Source::Rank(index), rank.link.as_ref(), true);
            for (stream, output) in rank.outputs.iter().enumerate().filter(|_| has_room) {
                interests.add(Source::Output { rank: index, stream }, PollFlags::IN, output.descriptor());
            }
        }
        for (index, branch) in self.branches.iter().enumerate() {
            interests.add_link(Source::Branch(index), branch.link.as_ref(), has_room);
            interests.add(
                Source::ShellErrors(index),
                PollFlags::IN,
                branch.errors.iter().filter_map(LineReader::descriptor),
            );
        }
        let limit =
            self.deadline().and_then(|due| Timespec::try_from(due.saturating_duration_since(Instant::now())).ok());
        let _ = rustix::event::poll(&mut interests.descriptors, limit.as_ref());
        let outcomes = interests.sources.into_iter().zip(&interests.descriptors);
        let mut ready: Vec<_> =
            outcomes.filter(|(_, polled)| !polled.revents().is_empty()).map(|pair| pair.0).collect();
        ready.dedup();
        ready
    }

    fn deadline(&self) -> Option<Instant> {
        let own = match &self.above {
            Above::Root(coordinator) => coordinator.deadline(),
            Above::Parent(_) => self.heartbeat.as_ref().map(|heartbeat| heartbeat.due),
            Above::Lost(kill_at) => *kill_at,
        };
        let prompts = self.ranks.iter().flat_map(|rank| &rank.outputs).map(LineReader::deadline);
        let others = self.ranks.iter().map(LocalRank::deadline).chain(self.branches.iter().map(Branch::deadline));
        others.chain(prompts.filter(|_| self.has_room())).chain([own]).flatten().min()
    }

    fn tick(&mut self) {
        let (now, has_room) = (Instant::now(), self.has_room());
        let must_kill = matches!(&mut self.above, Above::Lost(due) if due.is_some_and(|due| due <= now));
        if must_kill {
            self.above = Above::Lost(None);
            self.ranks.iter_mut().for_each(|rank| rank.kill(true));
        }
        if let Some(heartbeat) = self.heartbeat.as_mut().filter(|heartbeat| heartbeat.due <= now) {
            match heartbeat.beat(now) {
                true => self.reports.push(&Report::Output { is_stderr: false, bytes: b"" }),
                false => self.lose_parent(),
            }
        }
        for rank in &mut self.ranks {
            rank.tick(now, &mut self.reports);
            for stream in 0..rank.outputs.len() {
                if has_room && rank.outputs[stream].deadline().is_some_and(|due| due <= now) {
                    rank.relay_lines(stream, &mut self.reports);
                }
            }
        }
        self.branches.iter_mut().for_each(|branch| branch.tick(now, &mut self.reports));
    }

    fn serve(&mut self, source: Source) {
        match source {
            Source::Signals => {}
            Source::Parent => self.serve_parent(),
            Source::Door => self.serve_door(),
            Source::Stdin => {
                if let Some(chunk) = relay::read_stdin() {
                    self.wants_input = false;
                    self.obey(&Order::Input { bytes: &chunk }.to_frame().into());
                }
            }
            Source::Input => {
                if self.input.as_mut().is_some_and(|input| input.write()) {
                    self.reports.push(&Report::InputTaken {});
                }
            }
            Source::Rank(index) => _ = self.ranks[index].serve_link(&mut self.reports),
            Source::Output { rank, stream } => self.ranks[rank].relay_lines(stream, &mut self.reports),
            Source::Branch(index) => _ = self.branches[index].serve_link(&mut self.reports),
            Source::ShellErrors(index) => self.branches[index].serve_errors(),
        }
    }

    fn serve_parent(&mut self) {
        let Above::Parent(link) = &mut self.above else { return };
        link.flush();
        link.fill();
        let frames: Vec<_> = std::iter::from_fn(|| link.next_frame()).collect();
        let is_lost = link.is_at_end();
        frames.into_iter().for_each(|frame| self.obey(&frame.into()));
        if is_lost {
            self.lose_parent();
        }
    }

    fn serve_door(&mut self) {
        let admitted = self.door.admit().unwrap_or_else(|error| {
            self.door.close();
            self.reports.interrupt(libc::SIGTERM, format_args!("cannot admit a rank: {error}; raise `ulimit -Hn`"));
            Vec::new()
        });
        let standing_orders = self.standing_orders.clone();
        for (rank, link) in admitted {
            match self.local_rank(rank).filter(|local| !local.has_joined()) {
                Some(local) => {
                    local.welcome(link);
                    standing_orders.iter().for_each(|order| local.send(order));
                }
                None => door::refuse(link, "this rank has already joined; each GASNet program needs its own gasnetrun"),
            }
        }
    }
}
