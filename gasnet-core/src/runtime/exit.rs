//! The job's part in a rank's exit. The flusher's thread makes the calls to the network, since they allocate and lock.

use gasnet_base::exit::ExitHook;
use gasnet_base::report::Line;

use super::Job;

impl ExitHook for Job {
    fn unreported_fault(&self) -> Option<Line> {
        self.am.waiting_message(&self.engine).map(|text| Line::new("FATAL ERROR", format_args!("{text}")))
    }

    fn lost_packets(&self) -> Option<Line> {
        let network = self.engine.transport.network.as_ref()?;
        self.flusher.keep_polling(network);
        let peer = self.engine.topology.name(network.await_missing_packets()?);
        let cure = "check the link between the two hosts, and run the job again";
        Some(Line::new("FATAL ERROR", format_args!("the network lost packets from {peer}; {cure}")))
    }

    fn drain(&self) {
        self.engine.transport.network.iter().for_each(|network| self.flusher.keep_polling(network));
    }

    fn finalize(&self, is_orderly: bool) {
        self.engine.transport.network.iter().for_each(|network| self.flusher.stop(network, is_orderly));
    }
}
