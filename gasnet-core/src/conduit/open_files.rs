//! The limit on open files, for conduits that use sockets.

use gasnet_base::bootstrap::Bootstrap;

/// Raises the limit so that this many sockets fit beside the client's files, or warns that it cannot.
pub fn allow_sockets(bootstrap: &dyn Bootstrap, sockets: u64) {
    const OTHER_FILES: u64 = 256;
    let needed = sockets + OTHER_FILES;
    if !gasnet_base::system::descriptors::allow(needed) && bootstrap.rank() == 0 {
        gasnet_base::warn!("traffic between all ranks may need {needed} open files a rank; raise `ulimit -Hn`");
    }
}
