//! The system calls on sockets. None waits, and each error names its call.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use gasnet_core::conduit::call_error;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

pub(crate) const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub(crate) fn failed(call: &'static str) -> impl Fn(Errno) -> io::Error {
    move |cause| call_error(call, cause)
}

fn open(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    net::socket_with(family, SocketType::STREAM, FLAGS, None).map_err(failed("socket"))
}

/// Returns the socket, and the address with its port.
pub(crate) fn listen(address: SocketAddr) -> io::Result<(OwnedFd, SocketAddr)> {
    let socket = open(address)?;
    net::bind(&socket, &address).map_err(failed("bind"))?;
    // The kernel lowers this to its own limit.
    net::listen(&socket, i32::MAX).map_err(failed("listen"))?;
    let bound = net::getsockname(&socket).and_then(SocketAddr::try_from).map_err(failed("getsockname"))?;
    Ok((socket, bound))
}

/// Until the connection is made, the socket acts as if it were full.
pub(crate) fn dial(address: SocketAddr) -> io::Result<OwnedFd> {
    let socket = open(address)?;
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) => Ok(socket),
        Err(cause) => Err(call_error("connect", cause)),
    }
}

/// Keepalives end an idle connection whose other host is silent for `timeout`.
pub(crate) fn configure(socket: &OwnedFd, timeout: Duration) -> io::Result<()> {
    const PROBES: u32 = 4;
    const LONGEST_INTERVAL: Duration = Duration::from_secs(i16::MAX as u64);
    let interval = Duration::from_secs((timeout / (PROBES + 1)).as_secs().max(2)).min(LONGEST_INTERVAL);
    sockopt::set_tcp_nodelay(socket, true)
        .and_then(|()| sockopt::set_tcp_keepidle(socket, interval))
        .and_then(|()| sockopt::set_tcp_keepintvl(socket, interval))
        .and_then(|()| sockopt::set_tcp_keepcnt(socket, PROBES))
        .and_then(|()| sockopt::set_socket_keepalive(socket, true))
        .map_err(failed("setsockopt"))
}

/// Whether the other host has yet to acknowledge something that the kernel took.
pub(crate) fn has_unacknowledged(socket: &OwnedFd) -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one int.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) == 0 && bytes > 0 }
}

pub(crate) fn part(start: *const u8, len: usize) -> libc::iovec {
    libc::iovec { iov_base: start.cast_mut().cast(), iov_len: len }
}

fn message(parts: &[libc::iovec]) -> libc::msghdr {
    // SAFETY: zeroes are a message with no address, data or control part.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (parts.as_ptr().cast_mut(), parts.len() as _);
    message
}

/// The calls are bare, since the C library's are cancellation points, which cost two locked instructions each.
fn outcome(call: &str, returned: libc::c_long) -> io::Result<Option<usize>> {
    match usize::try_from(returned).map_err(|_| io::Error::last_os_error()) {
        Ok(len) => Ok(Some(len)),
        Err(cause) if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(None),
        Err(cause) => Err(call_error(call, cause)),
    }
}

/// Returns how many bytes the kernel took, or `None` if it has no room.
pub(crate) fn send(socket: &OwnedFd, parts: &[libc::iovec]) -> io::Result<Option<usize>> {
    let (socket, flags) = (socket.as_raw_fd(), libc::MSG_NOSIGNAL);
    // SAFETY: the kernel only reads the parts, and refuses an address that is not mapped.
    let returned = unsafe {
        match parts {
            [only] => libc::syscall(libc::SYS_sendto, socket, only.iov_base, only.iov_len, flags, 0usize, 0usize),
            _ => libc::syscall(libc::SYS_sendmsg, socket, &message(parts), flags),
        }
    };
    outcome("send", returned)
}

/// Returns how many bytes came, which is 0 at the end of the connection, or `None` if there are none yet.
///
/// # Safety
/// The parts may be written.
pub(crate) unsafe fn receive(socket: &OwnedFd, parts: &[libc::iovec]) -> io::Result<Option<usize>> {
    // SAFETY: the caller's promise.
    let returned = unsafe {
        match parts {
            [only] => {
                libc::syscall(libc::SYS_recvfrom, socket.as_raw_fd(), only.iov_base, only.iov_len, 0, 0usize, 0usize)
            }
            _ => libc::syscall(libc::SYS_recvmsg, socket.as_raw_fd(), &mut message(parts), 0),
        }
    };
    outcome("recv", returned)
}
