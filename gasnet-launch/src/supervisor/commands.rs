//! What a supervisor does with a command or a signal.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use super::round::Link;
use super::signals::{self, Caught, INTERRUPTS};
use super::{ChildHost, FAILURE_HANDLER_TIMEOUT, KILL_DELAY, Supervisor, Upstream};
use crate::signal_names::Named;
use crate::wire::{ControlCommand, Frame, Framed, RoundData, shared_table};

/// Interrupts this close together count as one: `timeout`, for one, signals its command and then the whole group.
const SAME_INTERRUPT: Duration = Duration::from_millis(150);

impl Supervisor {
    pub(super) fn handle_command(&mut self, frame: &Frame) {
        match ControlCommand::from_frame(frame) {
            Some(ControlCommand::AllJoined {}) => self.complete_tree(frame),
            Some(ControlCommand::Combined { data }) => self.end_round(frame, &data),
            Some(ControlCommand::Witness {}) => self.is_witness = true,
            Some(ControlCommand::Probe {}) => self.broadcast(frame),
            Some(ControlCommand::Ping { to, .. }) => {
                self.round.link_to(to).into_iter().for_each(|link| self.send_to(link, frame))
            }
            Some(ControlCommand::Quit { .. }) => {
                self.ended_badly = true;
                self.commands_to_replay.push(frame.clone());
                self.broadcast(frame);
                self.ranks.iter_mut().filter(|rank| !rank.has_joined()).for_each(|rank| rank.signal(libc::SIGTERM));
                self.child_hosts.iter_mut().for_each(|child_host| child_host.cancel_login(&mut self.events));
            }
            Some(ControlCommand::Release { orderly, .. }) => {
                self.is_released = true;
                self.ended_badly |= !orderly;
                self.commands_to_replay.push(frame.clone());
                self.broadcast(frame);
            }
            Some(ControlCommand::Kill { everything }) => {
                self.ended_badly = true;
                self.ranks.iter_mut().for_each(|rank| rank.kill(everything));
                self.send_to_child_hosts(frame);
                self.child_hosts.iter_mut().for_each(ChildHost::expect_end);
            }
            Some(ControlCommand::Signal { signal }) => self.forward_signal(Caught { signal, from_terminal: false }),
            Some(ControlCommand::Interrupt { signal }) => {
                let from_terminal = self.interrupt.is_some_and(|(caught, _)| caught.from_terminal);
                self.ranks.iter_mut().for_each(|rank| rank.interrupt(Caught { signal, from_terminal }));
                self.broadcast(frame);
            }
            Some(ControlCommand::Input { bytes }) => match &mut self.input {
                Some(input) => input.offer(bytes),
                None => self.child_hosts.iter_mut().take(1).for_each(|child_host| child_host.send(frame)),
            },
            Some(
                ControlCommand::Refused { .. }
                | ControlCommand::Accepted {}
                | ControlCommand::Redirected { .. }
                | ControlCommand::SharedTable {},
            )
            | None => self.lose_parent(),
        }
    }

    fn complete_tree(&mut self, all_joined: &Frame) {
        self.send_to_child_hosts(all_joined);
        for ChildHost { ranks, .. } in &mut self.child_hosts {
            ranks.sort_unstable();
            ranks.dedup();
            ranks.shrink_to_fit();
        }
        let below = self.child_hosts.iter().map(|child_host| &*child_host.ranks);
        self.round.set_links(self.ranks.iter().map(|local| local.rank), below);
        if self.process_state.is_none() {
            self.listener.close();
        }
        if self.relay_tree.take().is_some() {
            let witness = if self.ranks.len() > 1 { Link::Rank(1) } else { Link::ChildHost(0) };
            self.send_to(witness, &ControlCommand::Witness {}.to_frame().into());
        }
    }

    fn end_round(&mut self, frame: &Frame, data: &RoundData<'_>) {
        if let RoundData::Exchange { parcels } = data {
            return self.round.route(parcels).for_each(|(link, frame)| self.send_to(link, &frame.into()));
        }
        self.send_to_child_hosts(frame);
        let file = self.ranks.first().and_then(|_| shared_table::create(&data.to_table()?));
        let shared = ControlCommand::SharedTable {}.to_frame();
        for connection in self.ranks.iter_mut().filter_map(|local| local.connection.as_mut()) {
            if !file.as_ref().is_some_and(|file| connection.send_with_file(&shared, file.as_fd())) {
                connection.send(frame.clone());
            }
        }
    }

    fn send_to(&mut self, link: Link, frame: &Frame) {
        match link {
            Link::Rank(index) => self.ranks[index as usize].send(frame),
            Link::ChildHost(index) => {
                self.child_hosts.get_mut(index as usize).into_iter().for_each(|host| host.send(frame))
            }
        }
    }

    pub(super) fn handle_signal(&mut self, caught: Caught) {
        match caught.signal {
            libc::SIGCHLD => self.reap_children(),
            libc::SIGCONT => {}
            libc::SIGTSTP => {
                self.forward_signal(caught);
                signals::suspend();
                self.forward_signal(Caught { signal: libc::SIGCONT, from_terminal: false });
            }
            signal if INTERRUPTS.contains(&signal) => {
                let (_, first_at) = *self.interrupt.get_or_insert((caught, Instant::now()));
                let is_final = first_at.elapsed() > SAME_INTERRUPT;
                self.events.interrupt(signal, is_final, format_args!("got {}, and ends the job", Named(signal)));
            }
            _ => self.forward_signal(caught),
        }
    }

    /// Ranks and hosts that lose their connection quit by themselves.
    pub(super) fn lose_parent(&mut self) {
        if self.is_witness && !self.is_released {
            crate::rank::report_lost_root();
        }
        self.upstream = Upstream::Lost(Some(Instant::now() + FAILURE_HANDLER_TIMEOUT + KILL_DELAY));
        (self.is_released, self.ended_badly, self.heartbeat) = (true, true, None);
        self.ranks.iter_mut().for_each(|rank| rank.connection = None);
        self.child_hosts.iter_mut().for_each(ChildHost::disconnect);
    }

    fn forward_signal(&mut self, caught: Caught) {
        let asks_status =
            self.process_state.as_ref().is_some_and(|process_state| process_state.status_signal == caught.signal);
        for rank in self.ranks.iter_mut().filter(|rank| !rank.has_got(caught)) {
            match caught.signal {
                libc::SIGTSTP | libc::SIGCONT => rank.signal_processes(caught.signal),
                signal if asks_status => rank.ask_status(signal, &mut self.events),
                signal => rank.signal(signal),
            }
        }
        self.send_to_child_hosts(&ControlCommand::Signal { signal: caught.signal }.to_frame().into());
    }

    /// The first rank comes last: this supervisor may be a thread of it, and end with it.
    fn broadcast(&mut self, frame: &Frame) {
        self.send_to_child_hosts(frame);
        self.ranks.iter_mut().rev().for_each(|rank| rank.send(frame));
    }

    fn send_to_child_hosts(&mut self, frame: &Frame) {
        self.child_hosts.iter_mut().for_each(|child_host| child_host.send(frame));
    }
}
