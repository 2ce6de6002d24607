//! The root's decisions: start-up collectives, the job's status, and when ranks are told to quit or killed.
//! It does no I/O and reads no clock.

use std::collections::VecDeque;
use std::time::Instant;

use gasnet_base::Rank;

use super::round::Round;
use super::stragglers::{Decision, Stragglers};
use super::timing::{FAILURE_GRACE, FAILURE_HANDLER_TIMEOUT, KILL_DELAY, Timing};
use crate::wire::{ControlCommand, ControlEvent, Framed};

#[derive(Debug, PartialEq)]
pub(super) enum RootAction {
    /// An encoded [`ControlCommand`].
    Send(Vec<u8>),
    Print {
        is_stderr: bool,
        bytes: Vec<u8>,
    },
}

pub(super) struct Coordinator {
    timing: Timing,
    round: Round,
    hosts: Vec<String>,
    has_exited: Vec<bool>,
    running: usize,
    /// Who joined first, and with which build.
    first_member: Option<(String, Vec<u8>)>,
    absence: Option<Vec<u8>>,
    status: i32,
    joined: usize,
    /// The first signal that a supervisor got, and what to say if it ends the job.
    first_interrupt: Option<(i32, Vec<u8>)>,
    /// The ranks that still run handle that signal, so they are treated as after an exit with status 0.
    awaits_handlers: bool,
    explained: bool,
    told_to_quit: bool,
    interrupted: bool,
    released: bool,
    /// Present from the first exit with status 0 until the others have followed, or are told to quit.
    stragglers: Option<Stragglers>,
    quit_at: Option<Instant>,
    kill_at: Option<Instant>,
    actions: VecDeque<RootAction>,
}

impl Coordinator {
    pub(super) fn new(size: Rank, timing: Timing) -> Self {
        Self {
            timing,
            round: Round::new(size as usize),
            hosts: vec![String::new(); size as usize],
            has_exited: vec![false; size as usize],
            running: size as usize,
            first_member: None,
            absence: None,
            status: 0,
            joined: 0,
            first_interrupt: None,
            awaits_handlers: false,
            explained: false,
            told_to_quit: false,
            interrupted: false,
            released: false,
            stragglers: None,
            quit_at: None,
            kill_at: None,
            actions: VecDeque::new(),
        }
    }

    pub(super) fn status(&self) -> i32 {
        self.status
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.quit_at.into_iter().chain(self.kill_at).chain(self.stragglers.as_ref().map(|rest| rest.due)).min()
    }

    pub(super) fn next_action(&mut self) -> Option<RootAction> {
        self.actions.pop_front()
    }

    /// Takes an encoded [`ControlEvent`].
    pub(super) fn handle_event(&mut self, frame: &[u8], now: Instant) {
        match ControlEvent::from_frame(frame) {
            Some(ControlEvent::Joined { rank, host, build }) => self.admit(rank, host, build, now),
            Some(ControlEvent::Gather { rank, .. } | ControlEvent::Scatter { rank, .. }) => {
                self.contribute(rank, frame, now)
            }
            Some(ControlEvent::Failing { status, text }) => self.record_failure(status, text),
            Some(ControlEvent::DataLost { text }) => self.set_failure(1, text),
            Some(ControlEvent::Exiting { rank, status, ends_job, is_bounded }) => {
                if !self.told_to_quit && self.status == 0 {
                    self.status = status & 0xFF;
                }
                if ends_job && (self.status == 0 || self.awaits_handlers) {
                    self.await_stragglers(rank, is_bounded && !self.awaits_handlers, now);
                } else if ends_job {
                    self.end_job(now);
                }
                self.mark_exited(rank, now);
            }
            Some(ControlEvent::Activity { rank, has_polled, is_stalled }) => {
                self.stragglers.iter_mut().for_each(|rest| rest.handle_event(rank, has_polled, is_stalled));
            }
            Some(ControlEvent::Absent { rank, text }) => {
                self.absence.get_or_insert_with(|| text.to_vec());
                self.check_absence(now);
                self.mark_exited(rank, now);
            }
            Some(ControlEvent::Missing { text }) => self.fail(text, now),
            Some(ControlEvent::Interrupted { signal, is_final, text }) => self.interrupt(signal, is_final, text, now),
            Some(ControlEvent::Output { is_stderr, bytes }) => {
                self.actions.push_back(RootAction::Print { is_stderr, bytes: bytes.to_vec() });
            }
            Some(ControlEvent::Hello { .. } | ControlEvent::InputTaken { .. } | ControlEvent::Done {}) | None => {
                self.abort(
                    "the launcher got a control message that it cannot decode; use one GASNet install on all hosts",
                    now,
                );
            }
        }
    }

    pub(super) fn tick(&mut self, now: Instant) {
        self.check_stragglers(now);
        if self.quit_at.take_if(|due| *due <= now).is_some() {
            self.told_to_quit = true;
            let handler_timeout =
                if self.status == 0 { self.timing.exit_timeout } else { self.timing.failure_handler_timeout };
            self.send_command(&ControlCommand::Quit {
                status: self.status,
                handler_timeout_ms: handler_timeout.as_millis() as u64,
            });
            let delay = if self.status == 0 { self.timing.kill_delay_after_success } else { KILL_DELAY };
            advance_deadline(&mut self.kill_at, now + handler_timeout + delay);
        }
        if self.kill_at.take_if(|due| *due <= now).is_some() {
            if let Some(rank) = self.has_exited.iter().position(|left| !left).filter(|_| self.status == 0) {
                self.fail_successful_job(&format!(
                    "{} did not quit when told to and is killed, so its output may be incomplete; it is stopped or \
                     the reader of its output is, and a larger GASNET_EXITTIMEOUT gives it longer",
                    self.name(rank as Rank)
                ));
            }
            self.told_to_quit = true;
            self.release(now);
            self.kill_at = None;
            self.send_command(&ControlCommand::Kill { everything: self.interrupted });
        }
    }

    fn await_stragglers(&mut self, first: Rank, called_gasnet_exit: bool, now: Instant) {
        if !self.told_to_quit && !self.released {
            let running = (0..).zip(&self.has_exited).filter(|(_, left)| !**left).map(|(rank, _)| rank);
            let rest = self.stragglers.get_or_insert_with(|| Stragglers::new(first, running, &self.timing, now));
            if called_gasnet_exit {
                rest.bound();
            }
        }
    }

    fn check_stragglers(&mut self, now: Instant) {
        let Some(mut rest) = self.stragglers.take_if(|rest| rest.due <= now) else { return };
        let decision = rest.decide(now);
        let since = format!("{:.1} s after {} exited", rest.waited.as_secs_f64(), self.name(rest.first));
        match decision {
            Decision::Wait { awaited } => {
                if let Some(name) = awaited.map(|rank| self.name(rank)) {
                    self.print(format!(
                        "gasnet: note: {name} is still running outside GASNet {since}, so the job waits for it; \
                         GASNET_EXITTIMEOUT sets a limit\n"
                    ));
                }
                self.stragglers = Some(rest);
                return self.send_command(&ControlCommand::Probe {});
            }
            Decision::Quit => {}
            Decision::Interrupt { rank, is_stalled: true } => self.fail_successful_job(&format!(
                "{} still waits for the reader of its output {since}, so the rest of it is lost; raise \
                 GASNET_EXITTIMEOUT, or write to a file",
                self.name(rank)
            )),
            Decision::Interrupt { rank, is_stalled: false } => {
                let name = self.name(rank);
                let warning = format!(
                    "gasnet: warning: {name} is still running outside GASNet {since}, and is told to quit, so its \
                     results may be incomplete; raise GASNET_EXITTIMEOUT, or put a barrier before the exit\n"
                );
                self.explain(warning.as_bytes());
            }
        }
        self.quit_at = Some(now);
    }

    /// Makes a job that was ending with status 0 a failure.
    fn fail_successful_job(&mut self, why: &str) {
        (self.status, self.explained) = (self.status.max(1), true);
        self.print(format!("gasnet: FATAL ERROR: {why}\n"));
    }

    fn name(&self, rank: Rank) -> String {
        match self.hosts.get(rank as usize).filter(|host| !host.is_empty()) {
            Some(host) => format!("rank {rank} on {host}"),
            None => format!("rank {rank}"),
        }
    }

    fn print(&mut self, text: impl Into<Vec<u8>>) {
        self.actions.push_back(RootAction::Print { is_stderr: true, bytes: text.into() });
    }

    fn send_command(&mut self, command: &ControlCommand<'_>) {
        self.actions.push_back(RootAction::Send(command.to_frame()));
    }

    fn explain(&mut self, text: &[u8]) {
        if !text.is_empty() && !std::mem::replace(&mut self.explained, true) {
            self.print(text);
        }
    }

    fn record_failure(&mut self, status: i32, text: &[u8]) {
        // Once the ranks are released they all exit with the job's status, which is no new failure.
        let is_new_failure = if self.released { self.status == 0 } else { !self.told_to_quit };
        if is_new_failure {
            self.set_failure(status, text);
        }
    }

    fn set_failure(&mut self, status: i32, text: &[u8]) {
        let interrupt = self.first_interrupt.clone().filter(|(signal, _)| status == 128 + signal);
        self.interrupted |= interrupt.is_some();
        if self.status == 0 {
            (self.status, self.explained) = (status, false);
            self.awaits_handlers &= interrupt.is_some() || text.is_empty();
        }
        self.explain(interrupt.as_ref().filter(|_| !text.is_empty()).map_or(text, |(_, cause)| cause));
    }

    fn abort(&mut self, why: &str, now: Instant) {
        self.fail(format!("gasnet: FATAL ERROR: {why}\n").as_bytes(), now);
    }

    fn fail(&mut self, text: &[u8], now: Instant) {
        self.record_failure(1, text);
        self.end_job(now);
    }

    fn end_job(&mut self, now: Instant) {
        if !self.told_to_quit && !self.released {
            (self.stragglers, self.awaits_handlers) = (None, false);
            advance_deadline(&mut self.quit_at, now + FAILURE_GRACE);
        }
    }

    fn interrupt(&mut self, signal: i32, is_final: bool, text: &[u8], now: Instant) {
        if self.first_interrupt.is_none() {
            self.first_interrupt = Some((signal, text.to_vec()));
            self.send_command(&ControlCommand::Interrupt { signal });
            let is_running =
                self.joined == self.hosts.len() && self.status == 0 && !self.told_to_quit && !self.released;
            self.awaits_handlers = is_running && !is_final;
            if self.awaits_handlers {
                return;
            }
        } else if !is_final {
            // A scheduler signals the supervisors of all hosts.
            return;
        }
        if self.status == 0 {
            self.status = 128 + signal;
            self.explain(text);
        }
        self.interrupted = true;
        if is_final || self.told_to_quit || self.released {
            advance_deadline(&mut self.kill_at, now + FAILURE_GRACE + FAILURE_HANDLER_TIMEOUT + KILL_DELAY);
        }
        self.end_job(now);
    }

    fn mark_exited(&mut self, rank: Rank, now: Instant) {
        if self.has_exited.get_mut(rank as usize).is_some_and(|left| !std::mem::replace(left, true)) {
            self.running -= 1;
            self.stragglers.iter_mut().for_each(|rest| rest.remove(rank));
            if self.running == 0 {
                self.release(now);
            }
        }
    }

    fn release(&mut self, now: Instant) {
        if !std::mem::replace(&mut self.released, true) {
            (self.quit_at, self.stragglers) = (None, None);
            self.kill_at = self.interrupted.then(|| now + KILL_DELAY);
            let orderly = self.status == 0 && !self.told_to_quit;
            self.send_command(&ControlCommand::Release { status: self.status, orderly, all_exited: self.running == 0 });
        }
    }

    fn admit(&mut self, rank: Rank, host: &[u8], build: &[u8], now: Instant) {
        self.hosts.get_mut(rank as usize).into_iter().for_each(|known| *known = host.escape_ascii().to_string());
        self.joined += 1;
        let who = self.name(rank);
        let (first, first_build) = self.first_member.get_or_insert_with(|| (who.clone(), build.to_vec()));
        if first_build != build {
            let why = format!(
                "{who} loaded GASNet {}, but {first} loaded {}; give every host the same library, \
                 and check LD_LIBRARY_PATH",
                build.escape_ascii(),
                first_build.escape_ascii()
            );
            self.abort(&why, now);
        }
        self.check_absence(now);
    }

    fn check_absence(&mut self, now: Instant) {
        if let Some(text) = self.absence.take_if(|_| self.first_member.is_some()) {
            self.fail(&text, now);
        }
    }

    fn contribute(&mut self, rank: Rank, frame: &[u8], now: Instant) {
        // A job that has already failed must not get past its start.
        if self.round.add(rank, frame) && self.status == 0 {
            match self.round.answer() {
                Some(commands) => self.actions.extend(commands.into_iter().map(RootAction::Send)),
                None => self.abort(
                    "some ranks called an all-gather at start-up while others called an all-to-all, so their \
                     settings or libraries differ; run gasnet-info under this launcher to see how",
                    now,
                ),
            }
        }
    }
}

fn advance_deadline(deadline: &mut Option<Instant>, latest: Instant) {
    *deadline = Some(deadline.map_or(latest, |due| due.min(latest)));
}

#[cfg(test)]
#[path = "coordinator_tests.rs"]
mod tests;
