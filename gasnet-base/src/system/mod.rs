//! What several crates need from Linux and the C library.

mod aligned_mapping;
pub mod descriptors;
pub mod disposition;
mod host_probe;
pub mod loader;
pub mod memory;
mod process;
pub mod sanitizer;
pub mod streams;
mod threads;
mod zeroed_slice;

pub use aligned_mapping::map_aligned;
pub use disposition::SignalsBlocked;
pub use host_probe::HostProbes;
pub use process::{die_by_signal, end_process, is_fork_child, is_rank, mark_as_rank};
pub use threads::{adopting_threads, spawn};
pub use zeroed_slice::ZeroedSlice;

/// Tells the calling thread's network namespace from any other, on any host.
pub fn network_namespace() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    // /proc/self loses its namespaces when the main thread ends.
    let namespace = std::fs::read_link("/proc/thread-self/ns/net").unwrap_or_default();
    format!("{} {}", boot.trim(), namespace.display())
}

/// The host's CPUs, whichever of them this thread may use.
pub fn online_cpus() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}
