//! The process's limit on locked memory.

use gasnet_core::conduit::{PinLimit, locked_memory_advice, locked_memory_limit};

/// Buffers are registered on demand, so segments must leave this much of the locked-memory limit.
const PINNED_BUFFER_BYTES: usize = 16 << 20;

/// For providers that pin what they register.
pub(crate) fn pin_limit() -> Option<PinLimit> {
    let bytes = locked_memory_limit()?.saturating_sub(PINNED_BUFFER_BYTES);
    Some(PinLimit { bytes, origin: format!("what buffers leave: {}", locked_memory_advice()) })
}
