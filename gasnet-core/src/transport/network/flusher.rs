//! Finishes sending when the client does not call again. It runs no handler, and sleeps for good while no data waits.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::NetworkTransport;
use super::receiving::Receiver;
use super::schedule::Urgency;
use crate::conduit::PollMask;
use gasnet_base::Result;

/// How long a message waits for others to join it.
pub(super) const DEADLINE: Duration = Duration::from_micros(100);
/// The pause between polls for output that the network has yet to take or finish.
const PROGRESS_PAUSE: Duration = Duration::from_millis(1);
/// That pause grows to this while nothing moves.
const LONGEST_PAUSE: Duration = Duration::from_millis(4);
const POLLS_PER_STEP: usize = 16;
/// Its polls copy what arrives, so it makes none with this much copied already.
const MOST_UNEXPECTED: usize = 256 << 20;

/// One for each rank. Its owner calls `step` whenever `is_due`, or `sleep` and `step` in turn.
pub(crate) struct Flusher<'a> {
    transport: &'a NetworkTransport,
    /// The urgency that `next_step` serves.
    urgency: u32,
    next_step: Option<Duration>,
    next_check: Option<Duration>,
    pause: Duration,
    /// The transport's count of polls at the last step.
    polls: u32,
    has_drained: bool,
}

impl<'a> Flusher<'a> {
    pub(crate) fn new(transport: &'a NetworkTransport) -> Self {
        let (next_step, next_check) = (None, None);
        Self { transport, urgency: 0, next_step, next_check, pause: PROGRESS_PAUSE, polls: 0, has_drained: false }
    }

    fn serve(&mut self, urgency: u32, now: Duration) {
        self.urgency = self.urgency.max(urgency);
        if urgency >= Urgency::Check as u32 {
            self.next_check.get_or_insert(now + self.transport.check_period());
        }
        let pause = match urgency {
            _ if urgency == Urgency::Deadline as u32 => Some(now + DEADLINE),
            _ if urgency == Urgency::Progress as u32 => Some(now + self.pause),
            _ => None,
        };
        self.next_step = [self.next_step, self.next_check, pause].into_iter().flatten().min();
    }

    /// How long until the next step, or `None` if none is needed.
    fn time_left(&mut self) -> Option<Duration> {
        let now = (self.transport.clock.precise)();
        self.serve(self.transport.schedule.requested(), now);
        self.next_step.map(|next| next.saturating_sub(now))
    }

    pub(crate) fn is_due(&mut self) -> bool {
        self.time_left() == Some(Duration::ZERO)
    }

    /// Returns when a step is due.
    pub(crate) fn sleep(&mut self) {
        loop {
            match self.time_left() {
                Some(Duration::ZERO) => return,
                left => self.transport.schedule.sleep(self.urgency, left),
            }
        }
    }

    /// Returns whether anything happened that a waiting thread should look at. `receiver` gets only completions. A rank
    /// that `is_exiting` keeps polling, so that peers can still reach its memory.
    pub(crate) fn step(&mut self, receiver: &impl Receiver, is_exiting: bool) -> Result<bool> {
        let transport = self.transport;
        let mut urgency = transport.schedule.take();
        let is_check = self.next_check.take_if(|&mut next| next <= (transport.clock.precise)()).is_some();
        (self.urgency, self.next_step) = (0, None);
        let outcome = self.work(receiver, is_exiting, is_check);
        if is_exiting || self.has_work() || transport.has_gap.load(Relaxed) {
            urgency = urgency.max(Urgency::Progress as u32);
        } else if !transport.active.is_empty() {
            urgency = urgency.max(Urgency::Check as u32);
        }
        self.pause = if outcome == Ok(false) { LONGEST_PAUSE.min(2 * self.pause) } else { PROGRESS_PAUSE };
        self.serve(urgency, (transport.clock.precise)());
        outcome
    }

    fn has_work(&self) -> bool {
        let transport = self.transport;
        !transport.fresh.is_empty()
            || transport.has_stalled_output()
            || transport.network.needs_polls()
            || transport.may_run_out_of_reply_buffers()
    }

    fn work(&mut self, receiver: &impl Receiver, is_exiting: bool, is_check: bool) -> Result<bool> {
        let transport = self.transport;
        let polls = transport.polls.load(Relaxed);
        let is_client_away = std::mem::replace(&mut self.polls, polls) == polls;
        let mut moved = transport.flush(&transport.fresh, usize::MAX)?;
        let has_room = transport.unexpected_bytes.load(Relaxed) < MOST_UNEXPECTED;
        // A missing request may be waiting for a receive buffer, so it counts as lost only if all were being emptied.
        let drains = has_room && transport.has_gap.load(Relaxed);
        self.has_drained &= drains;
        let wanted = if drains { PollMask::All } else { PollMask::Replies };
        for _ in 0..POLLS_PER_STEP {
            let is_needed = is_exiting || has_room && (drains || is_check || is_client_away && self.has_work());
            if !is_needed || !transport.poll_for(wanted, PollMask::Nothing, receiver)? {
                break;
            }
            moved = true;
        }
        if is_client_away {
            moved |= transport.flush(&transport.stalled, usize::MAX)?;
        }
        // Without polls, the peers' answers go unheard through no fault of theirs.
        if is_check && has_room {
            transport.check_peers(std::mem::replace(&mut self.has_drained, true))?;
            transport.flush(&transport.fresh, usize::MAX)?;
        }
        Ok(moved)
    }
}

impl NetworkTransport {
    /// Has the flusher take a step soon. Safe in a signal handler.
    pub(crate) fn wake_flusher(&self) {
        self.schedule.request(Urgency::Deadline);
    }
}
