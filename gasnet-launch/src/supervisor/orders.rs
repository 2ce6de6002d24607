//! What a supervisor does with an order or a signal.

use std::time::Instant;

use super::signals::{Caught, INTERRUPTS};
use super::{Above, Branch, FAILURE_PATIENCE, KILL_DELAY, Supervisor};
use crate::signal_names::Named;
use crate::wire::{Field, Frame, Order};

impl Supervisor {
    pub(super) fn obey(&mut self, frame: &Frame) {
        match Order::from_frame(frame) {
            Some(Order::Gathered { .. } | Order::Probe {}) => self.broadcast(frame),
            Some(Order::Scattered { rank, .. }) => match self.local_rank(rank) {
                Some(local) => local.send(frame),
                None => self.branch_of(rank).into_iter().for_each(|branch| branch.send(frame)),
            },
            Some(Order::Quit { .. }) => {
                self.ended_badly = true;
                self.standing_orders.push(frame.clone());
                self.broadcast(frame);
                self.ranks.iter_mut().filter(|rank| !rank.has_joined()).for_each(|rank| rank.signal(libc::SIGTERM));
                self.branches.iter_mut().for_each(|branch| branch.cancel_login(&mut self.reports));
            }
            Some(Order::Release { orderly, .. }) => {
                self.is_released = true;
                self.ended_badly |= !orderly;
                self.standing_orders.push(frame.clone());
                self.broadcast(frame);
            }
            Some(Order::Kill { everything }) => {
                self.ended_badly = true;
                self.ranks.iter_mut().for_each(|rank| rank.kill(everything));
                self.send_to_branches(frame);
                self.branches.iter_mut().for_each(Branch::expect_end);
            }
            Some(Order::Signal { signal }) => self.pass_on(&Caught { signal, from_terminal: false }),
            Some(Order::Input { bytes }) => match &mut self.input {
                Some(input) => input.offer(bytes),
                None => self.branch_of(0).into_iter().for_each(|branch| branch.send(frame)),
            },
            Some(Order::Refused { .. } | Order::Welcome {}) | None => self.lose_parent(),
        }
    }

    pub(super) fn heed(&mut self, caught: &Caught) {
        match caught.signal {
            libc::SIGCHLD => self.reap_children(),
            libc::SIGCONT => {}
            signal => {
                if INTERRUPTS.contains(&signal) {
                    self.reports.interrupt(signal, format_args!("got {}, and ends the job", Named(signal)));
                }
                self.pass_on(caught);
            }
        }
    }

    /// Ranks and hosts that lose their link quit by themselves.
    pub(super) fn lose_parent(&mut self) {
        self.above = Above::Lost(Some(Instant::now() + FAILURE_PATIENCE + KILL_DELAY));
        (self.is_released, self.ended_badly, self.heartbeat) = (true, true, None);
        self.ranks.iter_mut().for_each(|rank| rank.link = None);
        self.branches.iter_mut().for_each(Branch::hang_up);
    }

    fn pass_on(&mut self, caught: &Caught) {
        let asks_status = self.ownership.as_ref().is_some_and(|ownership| ownership.status_signal == caught.signal);
        for rank in self.ranks.iter_mut().filter(|_| !caught.from_terminal) {
            if asks_status { rank.ask_status(caught.signal, &mut self.reports) } else { rank.signal(caught.signal) }
        }
        self.send_to_branches(&Order::Signal { signal: caught.signal }.to_frame().into());
    }

    /// Rank 0 comes last: this supervisor may be a thread of it, and end with it.
    fn broadcast(&mut self, frame: &Frame) {
        self.send_to_branches(frame);
        self.ranks.iter_mut().rev().for_each(|rank| rank.send(frame));
    }

    fn send_to_branches(&mut self, frame: &Frame) {
        self.branches.iter_mut().for_each(|branch| branch.send(frame));
    }

    fn branch_of(&mut self, rank: gasnet_base::Rank) -> Option<&mut Branch> {
        let index = self.branches.partition_point(|branch| branch.ranks.end <= rank);
        self.branches.get_mut(index)
    }
}
