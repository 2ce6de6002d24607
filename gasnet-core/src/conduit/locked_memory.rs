//! The locked-memory limit, which registration with an adapter counts against.

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

/// `None` if the kernel applies none to this process. It exempts `CAP_IPC_LOCK`, which root in a container may lack.
pub fn locked_memory_limit() -> Option<usize> {
    let is_exempt = capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK));
    getrlimit(Resource::Memlock).current.filter(|_| !is_exempt).map(|bytes| bytes as usize)
}

/// The likely cause and cure of a registration that failed for lack of memory, as a clause.
pub fn locked_memory_advice() -> String {
    match locked_memory_limit() {
        Some(bytes) => format!(
            "the locked-memory limit is {} KiB; raise it with `ulimit -l unlimited`, or with memlock in \
             /etc/security/limits.conf or LimitMEMLOCK in the unit of the daemon that starts ranks",
            bytes >> 10
        ),
        None => "the host or the adapter is short of memory".into(),
    }
}
