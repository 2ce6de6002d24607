//! On-demand paging, and the check that comes before any use of it.
//!
//! Some drivers advertise it, move the wrong bytes when a packet does not start on a page, and report success.

use std::io;

use gasnet_base::{Result, warn};
use gasnet_core::conduit::Mapping;

use crate::address::AddressTable;
use crate::loopback::Loopback;
use crate::ports::Port;
use crate::settings::{ODP_VERBOSE, USE_ODP};
use crate::verbs::sys::*;
use crate::verbs::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Odp {
    Off,
    /// A range can be registered without pinning it.
    Explicit,
    /// So can the whole address space.
    Implicit,
}

impl Odp {
    /// The best that works on all of this rank's ports.
    pub(crate) fn find(address_table: &AddressTable) -> Result<Self> {
        if !cfg!(feature = "odp") || !USE_ODP.read()? {
            return Ok(Self::Off);
        }
        let (mut odp, mut failure) =
            (address_table.ports.iter().map(Self::advertised).fold(Self::Implicit, Ord::min), None);
        while odp != Self::Off {
            let failed = |(rail, port): (usize, &Port)| {
                let why = odp.check(address_table, rail).err()?;
                Some(format!("{} offers on-demand paging, but its check failed: {why}", port.name))
            };
            let Some(text) = address_table.ports.iter().enumerate().find_map(failed) else { return Ok(odp) };
            (odp, failure) = (if odp == Self::Implicit { Self::Explicit } else { Self::Off }, Some(text));
        }
        if let Some(failure) = failure
            && address_table.rank == 0
            && ODP_VERBOSE.read()? > 0
        {
            warn!("{failure}; memory is pinned instead, and GASNET_USE_ODP=0 skips the check");
        }
        Ok(Self::Off)
    }

    fn advertised(port: &Port) -> Self {
        let atomic = if port.has_atomics() { IBV_ODP_SUPPORT_ATOMIC } else { 0 };
        let needed = IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | atomic;
        let (general, reliable) = (port.caps.odp.general_caps as u32, port.caps.odp.per_transport_caps.rc_odp_caps);
        if general & IBV_ODP_SUPPORT == 0 || reliable & needed != needed {
            Self::Off
        } else if general & IBV_ODP_SUPPORT_IMPLICIT == 0 {
            Self::Explicit
        } else {
            Self::Implicit
        }
    }

    /// Writes from read-only pages to untouched ones and reads that back, all at odd addresses.
    fn check(self, address_table: &AddressTable, rail: usize) -> io::Result<()> {
        let port = &address_table.ports[rail];
        let len = 3 * rustix::param::page_size() + 77;
        let data: Vec<u8> = (0..len).map(|index| (index % 251) as u8 + 1).collect();
        let (mut source, targets) = (Mapping::new(2 * len)?, Mapping::new(4 * len)?);
        let (from, middle, back) = (13, 1001, 2 * len + 5);
        source.write(from, &data);
        source.make_read_only()?;
        let region = |mapping: &Mapping, rights| {
            let (start, len) = if self == Self::Implicit { (0, usize::MAX) } else { (mapping.start(), mapping.size()) };
            MemoryRegion::new(&port.device, start, len, rights | IBV_ACCESS_ON_DEMAND)
        };
        let remote_rights = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
        let (readable, writable) = (region(&source, 0)?, region(&targets, IBV_ACCESS_LOCAL_WRITE | remote_rights)?);

        let loopback = Loopback::new(address_table, rail, remote_rights)?;
        let remote = RemoteAddress { address: targets.start() + middle, key: writable.remote_key };
        let steps = [
            (WrOpcode::Write(remote), Sge { address: source.start() + from, len, key: readable.local_key }),
            (WrOpcode::Read(remote), Sge { address: targets.start() + back, len, key: writable.local_key }),
        ];
        for (opcode, local) in steps {
            // SAFETY: the pair is destroyed before the mappings are, and they are read only after completion.
            unsafe { loopback.run(opcode, local) }?;
        }
        let mut expected = vec![0; targets.size()];
        [middle, back].into_iter().for_each(|offset| expected[offset..][..len].copy_from_slice(&data));
        if targets.read(0, targets.size()) == expected {
            Ok(())
        } else {
            Err(io::Error::other("it moved the wrong bytes"))
        }
    }
}
