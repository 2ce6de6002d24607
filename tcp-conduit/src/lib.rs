//! The TCP conduit, which clients know as udp. It needs no library.
//!
//! `interfaces` chooses this rank's address, and `connect` builds the `network`. That has a `connection` to each peer
//! that it has used, which it dialled or its `listener` admitted. A connection carries the frames of `wire`, which its
//! `output` writes and its `input` reads. `host_watch` finds a host that has gone silent.

#![warn(unreachable_pub)]

mod buffers;
mod connect;
mod connection;
mod host_watch;
mod input;
mod interfaces;
mod listener;
mod network;
mod output;
pub mod settings;
mod socket;
mod subnet;
mod wire;

use gasnet_base::Result;
use gasnet_core::conduit::{Adapter, Candidate, RankInfo, Survey};

use interfaces::Interfaces;

/// Lists this host's addresses. The choice among them waits until those of the other hosts are known.
pub fn probe(_: &RankInfo) -> Result<Box<dyn Adapter>> {
    Ok(Box::new(connect::TcpAdapter(Interfaces::here()?)))
}

/// Every address, and why each is used or not.
pub fn survey(_: &RankInfo) -> Survey {
    let (library, candidates): (_, Vec<Candidate>) = match Interfaces::here() {
        Ok(interfaces) => ("the kernel's TCP".into(), interfaces.survey()),
        Err(error) => (error.text, Vec::new()),
    };
    Survey { library, candidates }
}
