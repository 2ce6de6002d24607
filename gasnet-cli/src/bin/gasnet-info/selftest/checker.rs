//! Compares what arrived with what was sent, and keeps the faults.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Rank, Result, warn};
use gasnet_core::topology::Topology;

/// The report has the faults of this many ranks, and counts the others.
const MOST_FAULTY_RANKS: usize = 8;

/// Data on its way, as a fault names it.
#[derive(Clone, Copy)]
pub struct Operation {
    /// Such as "a put".
    pub name: &'static str,
    /// `None` if all ranks had a part in it.
    pub from: Option<Rank>,
    pub to: Rank,
}

pub struct Checker {
    topology: &'static Topology,
    checks: AtomicU64,
    /// The first of each operation, by its name.
    faults: Mutex<Vec<(&'static str, String)>>,
}

impl Checker {
    pub fn new(topology: &'static Topology) -> Self {
        Self { topology, checks: 0.into(), faults: Mutex::default() }
    }

    pub fn compare(&self, operation: Operation, found: &[u8], expected: &[u8]) {
        self.checks.fetch_add(1, Relaxed);
        if found == expected {
            return;
        }
        let mut wrong = (0..found.len().min(expected.len())).filter(|&at| found[at] != expected[at]);
        self.add_fault(
            operation,
            match wrong.next() {
                None => format!("{} bytes arrived, not {}", found.len(), expected.len()),
                Some(at) => format!(
                    "{} of {} bytes are wrong, and byte {at} is {:#04x}, not {:#04x}",
                    1 + wrong.count(),
                    expected.len(),
                    found[at],
                    expected[at]
                ),
            },
        );
    }

    /// `what` says what the word is.
    pub fn compare_word(&self, operation: Operation, what: &str, found: u64, expected: u64) {
        self.checks.fetch_add(1, Relaxed);
        if found != expected {
            self.add_fault(operation, format!("{what} is {found:#x}, not {expected:#x}"));
        }
    }

    #[cold]
    fn add_fault(&self, Operation { name, from, to }: Operation, detail: String) {
        let mut faults = self.faults.lock().unwrap();
        if faults.iter().any(|(earlier, _)| *earlier == name) {
            return;
        }
        let from = from.map_or("all ranks".into(), |rank| self.topology.name(rank).to_string());
        let fault = format!("wrong data in {name} from {from} to {}: {detail}", self.topology.name(to));
        // Such a network may not let the job reach its report. A sample of the ranks keeps the output short.
        if faults.is_empty()
            && self.topology.rank.is_multiple_of(self.topology.size.div_ceil(MOST_FAULTY_RANKS as Rank))
        {
            warn!("{fault}");
        }
        faults.push((name, fault));
    }

    pub fn checks(&self) -> u64 {
        self.checks.load(Relaxed)
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.lock().unwrap().is_empty()
    }

    /// Collective. It does not use the network under test.
    pub fn gather_faults(&self, bootstrap: &dyn Bootstrap) -> Result<Vec<String>> {
        let flags = bootstrap.all_gather(&[self.has_faults().into()])?;
        let faulty = Vec::from_iter((0..).zip(flags.iter()).filter(|(_, flag)| *flag != [0]).map(|(rank, _)| rank));
        let is_reported = faulty.iter().take(MOST_FAULTY_RANKS).any(|&rank: &Rank| rank == bootstrap.rank());
        let mine = self.faults.lock().unwrap();
        let mine = String::from_iter(mine.iter().filter(|_| is_reported).map(|(_, fault)| format!("{fault}\n")));
        let told = String::from_iter(bootstrap.all_gather(mine.as_bytes())?.distinct().map(String::from_utf8_lossy));
        let unreported = faulty.len().saturating_sub(MOST_FAULTY_RANKS);
        let rest = (unreported > 0).then(|| format!("{unreported} more ranks found wrong data"));
        Ok(told.lines().map(str::to_owned).chain(rest).collect())
    }
}
