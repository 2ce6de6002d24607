//! Events on their way to the root supervisor.

use std::fmt;

use gasnet_base::Rank;

use crate::wire::{ControlEvent, Framed};

pub(super) struct PendingEvents {
    frames: Vec<Vec<u8>>,
    verbose: bool,
    /// The rank that this supervisor is a thread of. Its parent learns the host from it.
    pub relay: Option<Rank>,
    /// The last rank here whose host and build went up, with those.
    described: Option<(Rank, [Vec<u8>; 2])>,
}

impl PendingEvents {
    pub(super) fn new(verbose: bool) -> Self {
        Self { frames: Vec::new(), verbose, described: None, relay: None }
    }

    pub(super) fn forward(&mut self, frame: Vec<u8>) {
        self.frames.push(frame);
    }

    pub(super) fn push(&mut self, event: &ControlEvent<'_>) {
        self.forward(event.to_frame());
    }

    /// For one of this supervisor's own ranks. They seldom differ, so a host's facts go up once.
    pub(super) fn joined(&mut self, rank: Rank, host: &[u8], build: &[u8]) {
        match &self.described {
            Some((like, facts)) if *facts == [host, build] && Some(rank) != self.relay => {
                self.push(&ControlEvent::JoinedLike { rank, like: *like })
            }
            _ => {
                self.described = Some((rank, [host.to_vec(), build.to_vec()]));
                self.push(&ControlEvent::Joined { rank, host, build });
            }
        }
    }

    pub(super) fn output(&mut self, is_stderr: bool, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.push(&ControlEvent::Output { is_stderr, bytes });
        }
    }

    /// Under `GASNET_SPAWN_VERBOSE`.
    pub(super) fn log(&mut self, text: fmt::Arguments<'_>) {
        if self.verbose {
            self.output(true, format!("gasnet: launch: {text}\n").as_bytes());
        }
    }

    /// Ends the job as the signal would, unless the program handles it and this is not final.
    pub(super) fn interrupt(&mut self, signal: i32, is_final: bool, cause: fmt::Arguments<'_>) {
        let text = format!("gasnet: the launcher on {} {cause}\n", gasnet_base::report::host_name());
        self.push(&ControlEvent::Interrupted { signal, is_final, text: text.as_bytes() });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub(super) fn take(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.frames)
    }
}
