//! A test double for a conduit, and the least that one needs: a [`probe`], an [`Adapter`], a [`Network`] that moves
//! packets, and a line in the table in `gasnet-rs/src/conduits.rs`. It offers no RMA, so core does that with messages.
//!
//! Packets are Unix datagrams, so all ranks must be on one host. No install has this conduit.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::ptr::NonNull;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Error, Result};
use gasnet_core::conduit::{
    Adapter, HostNames, Limits, MESSAGE_OVERHEAD, Network, PollMask, RankInfo, Route, SendBuffer, Sink, TryWait,
};

pub const MAX_MEDIUM: usize = 8192;
const MAX_PACKET: usize = MAX_MEDIUM + MESSAGE_OVERHEAD;
const PACKETS_PER_POLL: usize = 16;

/// A real conduit loads its library and chooses its devices here.
pub fn probe(_: &RankInfo) -> Result<Box<dyn Adapter>> {
    Ok(Box::new(MockAdapter))
}

struct MockAdapter;

impl Adapter for MockAdapter {
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>> {
        // Only this user can reach the socket, and once the directory is gone only those who have connected.
        let directory = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir();
        let directory = directory.map_err(failed("mkdir"))?;
        let path = directory.path().join("socket");
        let receiver = UnixDatagram::bind(&path).map_err(failed("bind"))?;
        receiver.set_nonblocking(true).map_err(failed("ioctl"))?;

        let paths = bootstrap.all_gather(path.as_os_str().as_bytes())?;
        let senders = paths.iter().map(|path| connect_to(OsStr::from_bytes(path))).collect::<Result<_>>()?;
        bootstrap.barrier()?;
        Ok(Box::new(MockNetwork { receiver, senders, host_names }))
    }
}

fn connect_to(path: &OsStr) -> Result<UnixDatagram> {
    let socket = UnixDatagram::unbound().map_err(failed("socket"))?;
    socket.connect(path).map_err(failed("connect"))?;
    socket.set_nonblocking(true).map_err(failed("ioctl"))?;
    Ok(socket)
}

fn failed(call: &str) -> impl Fn(io::Error) -> Error {
    move |cause| Error::failed(format!("the mock conduit's {call} failed: {cause}"))
}

struct MockNetwork {
    receiver: UnixDatagram,
    /// By rank. Each has its own room in the kernel, so a peer that does not poll holds up no other.
    senders: Vec<UnixDatagram>,
    host_names: HostNames,
}

#[repr(align(16))]
struct Packet([u8; MAX_PACKET]);

// SAFETY: each buffer is an allocation of its own. Only the job's ranks are connected to the socket, and the kernel
// delivers each datagram once and whole.
unsafe impl Network for MockNetwork {
    fn limits(&self) -> Limits {
        Limits {
            max_message: MAX_PACKET,
            max_combined: MAX_PACKET,
            combines_bursts: true,
            request_credits: 256,
            credit_bytes: 256,
            reply_buffers: None,
            lanes: 1,
            // No other job's packets can arrive.
            job_key: 0,
            reports_losses: true,
        }
    }

    fn devices(&self) -> String {
        "mock".into()
    }

    fn reserve(&self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        assert!(len <= MAX_PACKET, "a packet of {len} bytes is over the limit");
        let packet = NonNull::from(Box::leak(Box::new(Packet([0; MAX_PACKET]))));
        // SAFETY: the packet is initialised, aligned and long enough, and only `cancel` frees it.
        Ok(Some(unsafe { SendBuffer::new(packet.cast(), len, packet.as_ptr().expose_provenance(), route) }))
    }

    unsafe fn commit(&self, mut buffer: SendBuffer, len: usize) -> Result<Option<SendBuffer>> {
        let peer = buffer.route().peer as usize;
        // SAFETY: the buffer came from this network.
        let outcome = self.senders[peer].send(unsafe { &buffer.bytes()[..len] });
        if outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock) {
            // No call may wait. Core keeps the packet, and offers it again.
            return Ok(Some(buffer));
        }
        // SAFETY: as above.
        unsafe { self.cancel(buffer) };
        let host = &self.host_names[peer];
        outcome
            .map(|_| None)
            .map_err(|cause| Error::peer_lost(format!("send to rank {peer} on {host} failed: {cause}")))
    }

    unsafe fn cancel(&self, buffer: SendBuffer) {
        // SAFETY: the handle is the address of the box that `reserve` made.
        drop(unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut::<Packet>(buffer.handle())) });
    }

    /// It delivers whatever has come: core keeps the packets that the mask does not admit.
    fn poll(&self, _: PollMask, sink: &dyn Sink) -> Result<bool> {
        // On the stack, because a handler may poll again.
        let mut packet = Packet([0; MAX_PACKET]);
        for delivered in 0..PACKETS_PER_POLL {
            match self.receiver.recv(&mut packet.0) {
                Ok(len) => sink.packets(&mut [&mut packet.0[..len]]),
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(delivered > 0),
                Err(cause) => return Err(failed("recv")(cause)),
            }
        }
        Ok(true)
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        Ok(TryWait::Fd(self.receiver.as_fd()))
    }
}
