//! A rank's datagram socket. It receives the shared file at start-up, and afterwards the wake-ups.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use gasnet_base::{Error, Result};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use rustix::rand::{GetRandomFlags, getrandom};

const MOST_RETRIES: usize = 30_000;

/// Any process on the host can see the name. Only the job knows the token.
#[derive(Clone, Copy)]
pub struct Address {
    pub name: u64,
    pub token: u64,
}

impl Address {
    fn to_unix(self) -> SocketAddrUnix {
        SocketAddrUnix::new_abstract_name(format!("gasnet-{:016x}", self.name).as_bytes()).expect("the name is short")
    }
}

pub struct Socket {
    socket: OwnedFd,
    pub address: Address,
}

impl Socket {
    pub fn open() -> Result<Self> {
        let random = || {
            let mut bytes = [0; 8];
            getrandom(&mut bytes, GetRandomFlags::empty())
                .map(|_| u64::from_ne_bytes(bytes))
                .map_err(failure("getrandom"))
        };
        let address = Address { name: random()?, token: random()? };
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)
            .map_err(failure("socket"))?;
        net::bind(&socket, &address.to_unix()).map_err(failure("bind"))?;
        Ok(Self { socket, address })
    }

    /// Sends one file or two.
    pub fn send_files(&self, to: Address, files: &[BorrowedFd<'_>]) -> Result<()> {
        let token = to.token.to_ne_bytes();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(files));
        let text = [IoSlice::new(&token)];
        let mut send = || net::sendmsg_addr(&self.socket, &to.to_unix(), &text, &mut control, SendFlags::empty());
        // A user may have only as many descriptors in transit as it may have open, and receivers soon take theirs.
        for _ in 0..MOST_RETRIES {
            match retry_on_intr(&mut send) {
                Err(Errno::TOOMANYREFS) => std::thread::sleep(Duration::from_millis(1)),
                outcome => return outcome.map(drop).map_err(failure("sendmsg")),
            }
        }
        Err(failure("sendmsg")(Errno::TOOMANYREFS))
    }

    /// Waits for files that come with this socket's token.
    pub fn receive_files(&self) -> Result<(OwnedFd, Option<OwnedFd>)> {
        loop {
            let mut token = [0; 8];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let flags = RecvFlags::CMSG_CLOEXEC;
            retry_on_intr(|| net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut token)], &mut control, flags))
                .map_err(failure("recvmsg"))?;
            if u64::from_ne_bytes(token) == self.address.token {
                let files = control.drain().find_map(|message| match message {
                    RecvAncillaryMessage::ScmRights(mut files) => Some((files.next()?, files.next())),
                    _ => None,
                });
                return files.ok_or_else(|| failure("recvmsg")(Errno::MFILE));
            }
        }
    }

    /// If it fails, the rank wakes when its sleep times out.
    pub fn wake(&self, to: Address) {
        let _ = net::sendto(&self.socket, &[0], SendFlags::DONTWAIT, &to.to_unix());
    }

    pub fn clear_wakeup(&self) {
        while net::recv(&self.socket, &mut [0], RecvFlags::DONTWAIT).is_ok() {}
    }

    pub fn wakeup_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn failure(call: &str) -> impl Fn(Errno) -> Error {
    move |cause| {
        Error::failed(format!(
            "cannot share memory with this host's other ranks: {call}: {cause}; see `ulimit -n`, or set \
         GASNET_SUPERNODE_MAXSIZE=1 to use the network"
        ))
    }
}
