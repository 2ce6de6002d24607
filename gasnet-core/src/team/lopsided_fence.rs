//! A pair of full fences, of which one costs nothing and the other is a system call.

use std::sync::LazyLock;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

use crate::fatal;

pub fn is_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> =
        LazyLock::new(|| membarrier_query().contains_command(MembarrierCommand::PrivateExpedited));
    *IS_AVAILABLE
}

#[inline(always)]
pub fn light() {
    compiler_fence(SeqCst);
}

pub fn heavy() {
    // Registering can take milliseconds, so only a process that needs the barrier pays for it.
    let commands = [MembarrierCommand::RegisterPrivateExpedited, MembarrierCommand::PrivateExpedited];
    if let Err(cause) = commands.into_iter().try_for_each(membarrier) {
        fatal!("the kernel offered membarrier(2) and then refused it: {cause}; allow that system call");
    }
}
