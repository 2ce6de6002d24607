//! The calls that name a peer's port. On RoCE the kernel looks up its MAC address in them, and gives up after a second,
//! which one lost ARP packet is enough for.

use std::io;
use std::time::{Duration, Instant};

use gasnet_base::{Error, Rank, Result};

use crate::diagnosis::{timeout_error, unreachable_advice};
use crate::lanes::Shared;
use crate::verbs::AhAttr;

const PAUSE: Duration = Duration::from_millis(10);

/// Repeats `call` while it times out, up to the time limit for a connection. Other connections wait meanwhile.
pub(super) fn with_path<T>(
    shared: &Shared,
    peer: Rank,
    rail: usize,
    call: impl Fn(&AhAttr) -> io::Result<T>,
) -> Result<T> {
    let (Shared { address_table, config, .. }, start) = (shared, Instant::now());
    loop {
        match call(&address_table.path(peer, rail)) {
            Ok(value) => return Ok(value),
            Err(why) if why.kind() != io::ErrorKind::TimedOut => {
                let (port, whom) = (&address_table.ports[rail], address_table.describe(peer, rail));
                let cause =
                    port.link_fault().map_or_else(|| format!("perhaps {}", unreachable_advice(port)), Into::into);
                return Err(Error::failed(format!("cannot connect to {whom}: {why}; {cause}")));
            }
            Err(_) if start.elapsed() > config.connect_timeout => return Err(timeout_error(shared, peer, rail)),
            Err(_) => std::thread::sleep(PAUSE),
        }
    }
}
