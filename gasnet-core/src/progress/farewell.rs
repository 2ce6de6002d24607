//! The job's part in a rank's exit.

use crate::Job;
use crate::conduit::{Class, Intake, SharedMemory, Sink, Ticket};
use crate::exit::Farewell;
use crate::report::Line;

/// Nobody is left to wait for a completion, and finishing one may call the allocator.
struct Heedless;

impl Sink for Heedless {
    fn message(&self, _: Class, _: &mut [u8]) {}

    fn completed(&self, _: Ticket) {}
}

impl<S: SharedMemory> Farewell for Job<S> {
    fn unreported_fault(&self) -> Option<Line> {
        self.parked_message_fault()
    }

    fn depart(&self) {
        if let Some(link) = &self.link {
            link.network.close();
        }
    }

    fn linger(&self) {
        if let Some(link) = &self.link {
            let _ = link.network.poll(Intake::Nothing, &Heedless);
        }
    }
}
