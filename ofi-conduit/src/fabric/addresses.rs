//! Peers' addresses. A provider keeps from 40 to hundreds of bytes for each, so a peer is inserted on first use.

use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::ptr::null_mut;

use gasnet_base::bootstrap::RankTable;
use gasnet_base::system::ZeroedSlice;
use gasnet_base::{Error, Rank, Result};
use rustix::net::SocketAddrAny;
use rustix::net::addr::SocketAddrStorage;
use zerocopy::IntoBytes;

use super::{Endpoint, call, sys};

const LONGEST_NAME: usize = 512;

/// Where each insertion copies the table, single ones stop once they have copied this many entries for each rank.
const COPIES_PER_RANK: usize = 32;

pub(super) struct PeerAddresses {
    /// What `fi_getname` gave each rank. All have the same provider and protocol.
    names: RankTable,
    /// By rank: one more than its place in `inserted`, or 0. Pages that stay zeros cost nothing.
    places: ZeroedSlice<u32>,
    inserted: Vec<sys::fi_addr_t>,
    copies_table: bool,
}

impl Endpoint {
    pub(crate) fn name(&self) -> Result<Vec<u8>> {
        let mut name = vec![0u8; LONGEST_NAME];
        let mut len = name.len();
        // SAFETY: the provider writes at most `len` bytes.
        match unsafe { call!(self.raw, cm => getname(name.as_mut_ptr().cast(), &mut len)) } {
            0 => Ok(name[..len].to_vec()),
            code => Err(Error::failed(self.failure("get its address", "fi_getname", code as isize))),
        }
    }

    /// `copies_table` says that the provider takes time for all its entries at each insertion.
    pub(crate) fn set_peers(&mut self, names: RankTable, copies_table: bool) {
        let places = ZeroedSlice::new(self.host_names.len());
        self.peers = Some(PeerAddresses { names, places, inserted: Vec::new(), copies_table });
    }

    #[inline]
    fn peers(&self) -> &PeerAddresses {
        self.peers.as_ref().expect("the names are exchanged before anything is sent")
    }

    #[inline]
    pub(super) fn address_of(&mut self, peer: Rank) -> Result<sys::fi_addr_t> {
        if self.peers().places[peer as usize] == 0 {
            self.insert(peer)?;
        }
        let PeerAddresses { places, inserted, .. } = self.peers();
        Ok(inserted[places[peer as usize] as usize - 1])
    }

    #[cold]
    fn insert(&mut self, peer: Rank) -> Result<()> {
        let PeerAddresses { names, places, inserted, copies_table } = self.peers();
        let mut ranks = vec![peer as usize];
        if *copies_table && inserted.len().pow(2) / 2 > COPIES_PER_RANK * places.len() {
            ranks = (0..places.len()).filter(|&rank| places[rank] == 0).collect();
        }
        let bytes = Vec::from_iter(ranks.iter().flat_map(|&rank| names[rank].iter().copied()));
        // Some providers read an address as aligned words, or read past a short name.
        let mut words = vec![0u64; (bytes.len() + LONGEST_NAME) / size_of::<u64>()];
        words.as_mut_bytes()[..bytes.len()].copy_from_slice(&bytes);
        let mut added = vec![0; ranks.len()];
        // SAFETY: the words hold as many names as the provider is to read, and it returns an address for each.
        let count = unsafe {
            call!(self.av, ops => insert(words.as_ptr().cast(), ranks.len(), added.as_mut_ptr(), 0, null_mut()))
        };
        if count as usize != ranks.len() {
            let refused = added.iter().position(|&address| address == !0).map_or(peer, |index| ranks[index] as Rank);
            let what = format!("use the address of {}", self.name_peer(refused));
            let code = if count >= 0 { libc::EHOSTUNREACH } else { count };
            return Err(Error::failed(self.failure(&what, "fi_av_insert", code as isize)));
        }
        let PeerAddresses { places, inserted, .. } = self.peers.as_mut().expect("they were just read");
        for (rank, address) in ranks.into_iter().zip(added) {
            inserted.push(address);
            places[rank] = inserted.len() as u32;
        }
        Ok(())
    }

    /// For providers whose names are the addresses of sockets.
    pub(crate) fn socket_address(&self, peer: Rank) -> Option<SocketAddr> {
        let name = &self.peers().names[peer as usize];
        let mut storage = MaybeUninit::<SocketAddrStorage>::zeroed();
        let len = Some(name.len()).filter(|len| (2..=size_of::<SocketAddrStorage>()).contains(len))?;
        // SAFETY: the name fits the storage, and is long enough to have an address family.
        unsafe {
            storage.as_mut_ptr().cast::<u8>().copy_from(name.as_ptr(), len);
            SocketAddrAny::new(storage, len as u32).try_into().ok()
        }
    }
}
