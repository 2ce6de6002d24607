//! The job's part in a rank's exit. The flusher's thread makes the calls to the network, since they allocate and lock.

use crate::Job;
use crate::conduit::SharedMemory;
use crate::exit::Farewell;
use crate::report::Line;

impl<S: SharedMemory> Farewell for Job<S> {
    fn unreported_fault(&self) -> Option<Line> {
        self.parked_message_fault()
    }

    fn linger(&self) {
        self.link.iter().for_each(|link| self.flusher.keep_polling(link));
    }

    fn depart(&self, has_ended_well: bool) {
        self.link.iter().for_each(|link| self.flusher.stop(link, has_ended_well));
    }
}
