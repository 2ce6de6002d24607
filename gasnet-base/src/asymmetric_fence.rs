//! A pair of full fences, of which one costs nothing and the other is a system call.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence, fence};
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

/// Two of the slowest timer ticks, each of which is a barrier on its CPU. A CPU that has no tick empties its store
/// buffer by itself, within microseconds.
const STORE_DRAIN_TIME: Duration = Duration::from_millis(20);

/// A sandbox may deny the system call at any time.
static WAS_DENIED: AtomicBool = AtomicBool::new(false);

/// Whether the heavy fence is quick.
pub(crate) fn is_available() -> bool {
    static IS_OFFERED: LazyLock<bool> =
        LazyLock::new(|| membarrier_query().contains_command(MembarrierCommand::PrivateExpedited));
    *IS_OFFERED && !WAS_DENIED.load(Relaxed)
}

#[inline(always)]
pub(crate) fn light() {
    compiler_fence(SeqCst);
}

pub(crate) fn heavy() {
    // Registering can take milliseconds, so only a process that needs the barrier pays for it.
    let commands = [MembarrierCommand::RegisterPrivateExpedited, MembarrierCommand::PrivateExpedited];
    if commands.into_iter().try_for_each(membarrier).is_err() {
        WAS_DENIED.store(true, Relaxed);
        std::thread::sleep(STORE_DRAIN_TIME);
        fence(SeqCst);
    }
}
