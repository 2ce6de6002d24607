//! The root's decisions: the start, the job's status, and when ranks are told to quit or killed.
//! It does no I/O and reads no clock.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use gasnet_base::Rank;

use super::stragglers::{Decision, Stragglers};
use super::timing::{FAILURE_GRACE, FAILURE_HANDLER_TIMEOUT, KILL_DELAY, Timing};
use crate::wire::{ControlCommand, ControlEvent, Framed, RoundData};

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
    /// For each rank that has joined, its host's place in `host_names`, from 1.
    hosts: Vec<Option<NonZeroU32>>,
    host_names: Vec<String>,
    /// Under a PMI launcher: how long it may take until one more rank joins, and when that is.
    join_limit: Option<(Duration, Instant)>,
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
            hosts: vec![None; size as usize],
            host_names: Vec::new(),
            join_limit: None,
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

    /// For ranks whose processes no supervisor watches.
    pub(super) fn limit_joining(&mut self, limit: Duration, now: Instant) {
        self.join_limit = Some((limit, now + limit));
    }

    pub(super) fn status(&self) -> i32 {
        self.status
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let (join_by, probe_at) = (self.join_limit.map(|(_, due)| due), self.stragglers.as_ref().map(|rest| rest.due));
        [self.quit_at, self.kill_at, join_by, probe_at].into_iter().flatten().min()
    }

    pub(super) fn next_action(&mut self) -> Option<RootAction> {
        self.actions.pop_front()
    }

    /// Takes an encoded [`ControlEvent`].
    pub(super) fn handle_event(&mut self, frame: &[u8], now: Instant) {
        match ControlEvent::from_frame(frame) {
            Some(ControlEvent::Joined { rank, host, build }) => self.admit(rank, host, build, now),
            Some(ControlEvent::JoinedLike { rank, like }) => {
                self.note_joined(rank, self.hosts.get(like as usize).copied().flatten(), now)
            }
            Some(ControlEvent::Contributed { data }) => self.end_round(data, now),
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
            Some(ControlEvent::Ping { from, to, is_answer }) => {
                self.send_command(&ControlCommand::Ping { from, to, is_answer })
            }
            Some(ControlEvent::Absent { rank, text }) => {
                self.absence.get_or_insert_with(|| text.to_vec());
                self.check_absence(now);
                self.mark_exited(rank, now);
            }
            Some(ControlEvent::Interrupted { signal, is_final, text }) => self.interrupt(signal, is_final, text, now),
            Some(ControlEvent::Output { is_stderr, bytes }) => {
                self.actions.push_back(RootAction::Print { is_stderr, bytes: bytes.to_vec() });
            }
            Some(
                ControlEvent::Hello { .. }
                | ControlEvent::RelayHello { .. }
                | ControlEvent::InputTaken { .. }
                | ControlEvent::Done {},
            )
            | None => {
                self.abort(
                    "the launcher got a control message that it cannot decode; use one GASNet install on all hosts",
                    now,
                );
            }
        }
    }

    pub(super) fn tick(&mut self, now: Instant) {
        if self.join_limit.take_if(|(_, due)| *due <= now).is_some() {
            let (rank, missing) =
                (self.hosts.iter().position(Option::is_none).unwrap_or(0), self.hosts.len() - self.joined);
            let why = format!(
                "rank {rank} on an unknown host: did not reach rank 0 within GASNET_SPAWN_TIMEOUT ({missing} of {} \
                 ranks are missing); it died, or its host may not connect here",
                self.hosts.len()
            );
            self.abort(&why, now);
        }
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
        match self.hosts.get(rank as usize).copied().flatten() {
            Some(host) => format!("rank {rank} on {}", self.host_names[host.get() as usize - 1]),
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
            (self.quit_at, self.stragglers, self.join_limit) = (None, None, None);
            self.kill_at = self.interrupted.then(|| now + KILL_DELAY);
            let orderly = self.status == 0 && !self.told_to_quit;
            self.send_command(&ControlCommand::Release { status: self.status, orderly, all_exited: self.running == 0 });
        }
    }

    fn admit(&mut self, rank: Rank, host: &[u8], build: &[u8], now: Instant) {
        self.host_names.push(host.escape_ascii().to_string());
        let who = format!("rank {rank} on {}", host.escape_ascii());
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
        self.note_joined(rank, NonZeroU32::new(self.host_names.len() as u32), now);
    }

    fn note_joined(&mut self, rank: Rank, host: Option<NonZeroU32>, now: Instant) {
        let Some(known @ None) = self.hosts.get_mut(rank as usize) else {
            let size = self.hosts.len();
            return self.abort(
                &format!("one process too many says that it is rank {rank} of {size}; check the launcher's variables"),
                now,
            );
        };
        (*known, self.joined) = (host, self.joined + 1);
        self.check_absence(now);
        let is_last = self.joined == self.hosts.len();
        self.join_limit = self.join_limit.filter(|_| !is_last).map(|(limit, _)| (limit, now + limit));
        if is_last && self.status == 0 {
            self.send_command(&ControlCommand::AllJoined {});
        }
    }

    fn check_absence(&mut self, now: Instant) {
        if let Some(text) = self.absence.take_if(|_| self.first_member.is_some()) {
            self.fail(&text, now);
        }
    }

    fn end_round(&mut self, data: RoundData<'_>, now: Instant) {
        match data {
            // A job that has already failed must not get past its start.
            _ if self.status != 0 => {}
            RoundData::Mismatch {} => self.abort(
                "the ranks made different calls at start-up, so their settings or libraries differ; run gasnet-info \
                 under this launcher to see how",
                now,
            ),
            data => self.send_command(&ControlCommand::Combined { data }),
        }
    }
}

fn advance_deadline(deadline: &mut Option<Instant>, latest: Instant) {
    *deadline = Some(deadline.map_or(latest, |due| due.min(latest)));
}

#[cfg(test)]
#[path = "coordinator_tests.rs"]
mod tests;
