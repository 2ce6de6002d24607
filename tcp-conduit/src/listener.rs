//! Admits the connections that begin with this rank's token. Nothing else of a stranger's is read, or waited for.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use gasnet_base::Rank;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::connection::Poller;
use crate::socket::{self, failed};
use crate::wire::{Hello, Token};

/// The poller's key for the listening socket. Callers have the keys above it, and connections those below.
pub(crate) const LISTENER_KEY: u64 = 1 << 63;
/// How many callers may be silent, besides one for each rank. Beyond that the oldest is dropped.
pub(crate) const MOST_STRANGERS: usize = 128;
const ACCEPTS_PER_POLL: usize = 32;

/// A connection whose [`Hello`] is not whole yet.
struct Caller {
    socket: OwnedFd,
    hello: [u8; size_of::<Hello>()],
    filled: usize,
}

pub(crate) struct Listener {
    socket: OwnedFd,
    pub address: SocketAddr,
    pub token: Token,
    ranks: Rank,
    /// By key, and so oldest first.
    callers: BTreeMap<u64, Caller>,
    last_key: u64,
}

impl Listener {
    pub(crate) fn open(poller: &Poller, address: SocketAddr, ranks: Rank) -> io::Result<Self> {
        let (socket, address) = socket::listen(address)?;
        poller.add(&socket, LISTENER_KEY)?;
        let mut token = Token::default();
        rustix::io::retry_on_intr(|| getrandom(&mut token, GetRandomFlags::empty())).map_err(failed("getrandom"))?;
        Ok(Self { socket, address, token, ranks, callers: BTreeMap::new(), last_key: LISTENER_KEY })
    }

    /// Acts on an event for one of its keys, and returns the ranks that it admits.
    pub(crate) fn serve(&mut self, poller: &Poller, key: u64) -> io::Result<Vec<(Rank, OwnedFd)>> {
        if key != LISTENER_KEY {
            return Ok(Vec::from_iter(self.hear(poller, key)));
        }
        let mut admitted = Vec::new();
        for _ in 0..ACCEPTS_PER_POLL {
            let is_full = match net::accept_with(&self.socket, socket::FLAGS) {
                Ok(socket) => {
                    self.last_key += 1;
                    poller.add(&socket, self.last_key)?;
                    self.callers.insert(self.last_key, Caller { socket, hello: Default::default(), filled: 0 });
                    admitted.extend(self.hear(poller, self.last_key));
                    self.callers.len() > self.ranks as usize + MOST_STRANGERS
                }
                Err(Errno::AGAIN) => break,
                Err(Errno::MFILE | Errno::NFILE) if !self.callers.is_empty() => true,
                Err(cause @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS))
                | Err(cause @ (Errno::BADF | Errno::NOTSOCK | Errno::INVAL)) => return Err(failed("accept")(cause)),
                // Linux passes on the errors of a connection that has already failed.
                Err(_) => false,
            };
            if let Some(&oldest) = self.callers.keys().next().filter(|_| is_full) {
                admitted.extend(self.hear(poller, oldest));
                self.release(poller, oldest);
            }
        }
        Ok(admitted)
    }

    fn hear(&mut self, poller: &Poller, key: u64) -> Option<(Rank, OwnedFd)> {
        let caller = self.callers.get_mut(&key)?;
        match net::recv(&caller.socket, &mut caller.hello[caller.filled..], RecvFlags::empty()) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            Ok((0, _)) | Err(_) => return self.release(poller, key).and(None),
            Ok((len, _)) => caller.filled += len,
        }
        if caller.filled < caller.hello.len() {
            return None;
        }
        let caller = self.release(poller, key)?;
        let hello: Hello = zerocopy::transmute!(caller.hello);
        // One comparison of whole words, so that its time tells nothing.
        let is_ours = u128::from_ne_bytes(hello.token) ^ u128::from_ne_bytes(self.token) == 0;
        (is_ours && hello.from < self.ranks).then_some((hello.from, caller.socket))
    }

    fn release(&mut self, poller: &Poller, key: u64) -> Option<Caller> {
        self.callers.remove(&key).inspect(|caller| poller.remove(&caller.socket))
    }
}
