//! Keeps the `sockets` provider's connections from stalling.
//!
//! It reads no byte of a header until all of it has arrived. Linux charges those few unread bytes with all the data
//! that they were merged with, so in a small receive buffer they close the window, and the rest never comes.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::net::{SocketAddrAny, getpeername, getsockname};

/// More than Linux merges, which is 17 fragments of 32 KiB or of a page.
const RECEIVE_BUFFER: libc::c_int = 2 << 20;

/// The provider does not report new connections. One may stall for this long before it is found.
const SCAN_PERIOD: Duration = Duration::from_millis(500);

pub(crate) struct SocketBuffers {
    /// Each of the provider's connections has one of these at an end.
    listeners: HashSet<SocketAddr>,
    last_scan: Instant,
}

impl SocketBuffers {
    pub(crate) fn new(listeners: HashSet<SocketAddr>) -> Self {
        Self { listeners, last_scan: Instant::now() }
    }

    /// Call it between the provider's calls, which could close a connection.
    #[cold]
    pub(crate) fn enlarge_if_due(&mut self) {
        if self.last_scan.elapsed() < SCAN_PERIOD {
            return;
        }
        for entry in std::fs::read_dir("/proc/thread-self/fd").into_iter().flatten().flatten() {
            let Ok(number) = entry.file_name().to_string_lossy().parse::<RawFd>() else { continue };
            // SAFETY: a descriptor that is not the provider's is only asked for its addresses, which fails if it closed.
            let socket = unsafe { BorrowedFd::borrow_raw(number) };
            let ends = [getsockname(socket).ok(), getpeername(socket).ok().flatten()];
            if ends.into_iter().flatten().any(|end| self.is_listener(end)) {
                enlarge(socket);
            }
        }
        self.last_scan = Instant::now();
    }

    fn is_listener(&self, address: SocketAddrAny) -> bool {
        address.try_into().is_ok_and(|address| self.listeners.contains(&address))
    }
}

/// Linux grows a buffer to hold the low-water mark, and never shrinks it. `SO_RCVBUF` would stop at
/// `net.core.rmem_max`, which is 208 KiB on most hosts.
fn enlarge(socket: BorrowedFd<'_>) {
    for mark in [RECEIVE_BUFFER, 1] {
        let (value, len) = ((&raw const mark).cast(), size_of_val(&mark) as libc::socklen_t);
        // SAFETY: the value is an integer, of that length.
        unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, len) };
    }
}
