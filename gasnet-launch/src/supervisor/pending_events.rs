//! Events on their way to the root supervisor.

use std::fmt;

use crate::wire::{ControlEvent, Framed};

pub(super) struct PendingEvents {
    frames: Vec<Vec<u8>>,
    verbose: bool,
}

impl PendingEvents {
    pub(super) fn new(verbose: bool) -> Self {
        Self { frames: Vec::new(), verbose }
    }

    pub(super) fn forward(&mut self, frame: Vec<u8>) {
        self.frames.push(frame);
    }

    pub(super) fn push(&mut self, event: &ControlEvent<'_>) {
        self.forward(event.to_frame());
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
