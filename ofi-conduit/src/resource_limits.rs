//! The process's limits on open files and locked memory.

use gasnet_base::bootstrap::Bootstrap;
use gasnet_core::conduit::{PinLimit, locked_memory_advice, locked_memory_limit};

/// Buffers are registered on demand, so segments must leave this much of the locked-memory limit.
const PINNED_BUFFER_BYTES: usize = 16 << 20;

/// Each lane may connect to each peer, and each peer's lanes to this rank.
pub(crate) fn allow_sockets(bootstrap: &dyn Bootstrap, lanes: usize) {
    const OTHER_FILES: u64 = 256;
    let needed = 2 * lanes as u64 * u64::from(bootstrap.size()) + OTHER_FILES;
    if !gasnet_base::system::descriptors::allow(needed) && bootstrap.rank() == 0 {
        gasnet_base::warn!("traffic between all ranks may need {needed} open files a rank; raise `ulimit -Hn`");
    }
}

/// For providers that pin what they register.
pub(crate) fn pin_limit() -> Option<PinLimit> {
    let bytes = locked_memory_limit()?.saturating_sub(PINNED_BUFFER_BYTES);
    Some(PinLimit { bytes, origin: format!("what buffers leave: {}", locked_memory_advice()) })
}
