//! Notices when something has bound a threaded rank to one core.

use std::sync::OnceLock;

use gasnet_base::report;
use gasnet_base::settings::general::{QUIET, VERBOSEENV};
use rustix::process::Pid;

struct Start {
    cpus: u32,
    by_pmi_launcher: bool,
}

static START: OnceLock<Start> = OnceLock::new();

pub(super) fn remember_start(by_pmi_launcher: bool) {
    let _ = START.set(Start { cpus: cpus_of(None), by_pmi_launcher });
}

/// For a threaded client, once the network is open. Rank 0 speaks for all.
pub fn warn_if_confined() {
    let Some(start) = START.get().filter(|_| report::rank() == Some(0) && !QUIET.get()) else { return };
    let (now, one_core) = (cpus_of(None), threads_per_core());
    let launcher_has_more = || cpus_of(rustix::process::getppid()) > now;
    let (culprit, cure) = match start {
        _ if now > one_core => return,
        Start { cpus, .. } if *cpus > now => ("the network library", "on psm2, set HFI_NO_CPUAFFINITY=1"),
        // The user may have asked for that.
        Start { by_pmi_launcher: true, .. } if VERBOSEENV.get() && launcher_has_more() => {
            ("the launcher", "use gasnetrun -c 0, mpirun --bind-to none or srun --cpu-bind=none")
        }
        _ => return,
    };
    gasnet_base::warn!("{culprit} has bound this threaded process to one core; {cure} (GASNET_QUIET=1 hides this)");
}

fn cpus_of(process: Option<Pid>) -> u32 {
    rustix::thread::sched_getaffinity(process).map_or(u32::MAX, |set| set.count())
}

fn threads_per_core() -> u32 {
    let mask = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/topology/thread_siblings").unwrap_or_default();
    mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum::<u32>().max(1)
}
