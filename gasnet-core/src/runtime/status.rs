//! A rank's answer to the status signal. It is made in the signal's handler, so it neither allocates nor waits.

use gasnet_base::report;

use super::Job;
use crate::completion::Completion;

/// Of each kind, so that a large job's answer can be read.
const MOST_LINES: usize = 8;

macro_rules! say {
    ($($text:tt)*) => { report::say("status", format_args!($($text)*)) };
}

impl Job {
    /// Prints a line for each waiting thread and collective, and for what is outstanding.
    pub fn describe_waits(&self) {
        let (topology, transport) = (self.engine.topology, &self.engine.transport);
        let mut is_waiting = false;
        for (thread, reason) in self.engine.statuses.waits() {
            say!("thread {thread} waits for {}", reason.describe(topology));
            is_waiting = true;
        }
        self.teams.describe_waits(&self.engine);
        if !is_waiting {
            say!("no thread is blocked in GASNet: it is computing, or polls by itself");
        }
        let busy = Completion::all().filter(|(_, counts)| *counts != [0; 3]);
        let events = list(busy.filter_map(|(event, counts)| Some((event.latest_peer()?, counts))), |(peer, counts)| {
            let [gets, puts, atomics] = counts;
            say!("outstanding: {puts} puts, {gets} gets and {atomics} atomics, the latest to {}", topology.name(peer));
        });
        let neighbors = topology.neighborhoods.mine.iter().enumerate();
        let idle = neighbors.filter(|&(neighbor, &rank)| rank != topology.rank && transport.smp.has_unread(neighbor));
        let neighbors =
            list(idle, |(_, &rank)| say!("{} has not polled since its last message came", topology.name(rank)));
        let peers = list(transport.network.iter().flat_map(|network| network.unanswered()), |(rank, queued)| {
            say!("{} has yet to acknowledge packets, and {queued} bytes are queued for it", topology.name(rank));
        });
        if events + neighbors + peers == 0 {
            say!("no put, get, atomic or message of this rank is outstanding");
        }
    }
}

/// Returns how many there were.
fn list<T>(mut items: impl Iterator<Item = T>, print: impl Fn(T)) -> usize {
    let (printed, rest) = (items.by_ref().take(MOST_LINES).map(print).count(), items.count());
    if rest > 0 {
        say!("and {rest} more like that");
    }
    printed + rest
}
