//! On-demand paging, and the check that comes before any use of it.
//!
//! Some drivers advertise it, move the wrong bytes when a packet does not start on a page, and report success.

use std::io;

use gasnet_base::{Result, warn};

use crate::address::Directory;
use crate::loopback::Loopback;
use crate::ports::Port;
use crate::settings::{ODP_VERBOSE, USE_ODP};
use crate::verbs::sys::*;
use crate::verbs::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Paging {
    Off,
    /// A range can be registered without pinning it.
    Explicit,
    /// So can the whole address space.
    Implicit,
}

impl Paging {
    /// The best that works on all of this rank's ports.
    pub fn find(directory: &Directory) -> Result<Self> {
        if !cfg!(feature = "odp") || !USE_ODP.read()? {
            return Ok(Self::Off);
        }
        let (mut paging, mut failure) =
            (directory.ports.iter().map(Self::advertised).fold(Self::Implicit, Ord::min), None);
        while paging != Self::Off {
            let failed = |(rail, port): (usize, &Port)| {
                let why = paging.check(directory, rail).err()?;
                Some(format!("{} offers on-demand paging, but its check failed: {why}", port.name))
            };
            let Some(text) = directory.ports.iter().enumerate().find_map(failed) else { return Ok(paging) };
            (paging, failure) = (if paging == Self::Implicit { Self::Explicit } else { Self::Off }, Some(text));
        }
        if let Some(failure) = failure
            && directory.rank == 0
            && ODP_VERBOSE.read()? > 0
        {
            warn!("{failure}; memory is pinned instead, and GASNET_USE_ODP=0 skips the check");
        }
        Ok(Self::Off)
    }

    fn advertised(port: &Port) -> Self {
        let atomic = if port.has_atomics() { IBV_ODP_SUPPORT_ATOMIC } else { 0 };
        let needed = IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | atomic;
        let (general, reliable) =
            (port.abilities.odp.general_caps as u32, port.abilities.odp.per_transport_caps.rc_odp_caps);
        if general & IBV_ODP_SUPPORT == 0 || reliable & needed != needed {
            Self::Off
        } else if general & IBV_ODP_SUPPORT_IMPLICIT == 0 {
            Self::Explicit
        } else {
            Self::Implicit
        }
    }

    /// Writes from read-only pages to untouched ones and reads that back, all at odd addresses.
    fn check(self, directory: &Directory, rail: usize) -> io::Result<()> {
        let port = &directory.ports[rail];
        let len = 3 * rustix::param::page_size() + 77;
        let data: Vec<u8> = (0..len).map(|index| (index % 251) as u8 + 1).collect();
        let (mut source, targets) = (Mapping::new(2 * len)?, Mapping::new(4 * len)?);
        let (from, middle, back) = (13, 1001, 2 * len + 5);
        source.write(from, &data);
        source.make_read_only()?;
        let region = |mapping: &Mapping, rights| {
            let (start, len) = if self == Self::Implicit { (0, usize::MAX) } else { (mapping.start, mapping.len) };
            Region::new(&port.device, start, len, rights | IBV_ACCESS_ON_DEMAND)
        };
        let remote_rights = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
        let (readable, writable) = (region(&source, 0)?, region(&targets, IBV_ACCESS_LOCAL_WRITE | remote_rights)?);

        let loopback = Loopback::new(directory, rail, remote_rights)?;
        let remote = Remote { address: targets.start + middle, key: writable.remote_key };
        let steps = [
            (Operation::Write(remote), Span { address: source.start + from, len, key: readable.local_key }),
            (Operation::Read(remote), Span { address: targets.start + back, len, key: writable.local_key }),
        ];
        for (operation, local) in steps {
            // SAFETY: the pair is destroyed before the mappings are, and they are read only after completion.
            unsafe { loopback.run(operation, local) }?;
        }
        let mut expected = vec![0; targets.len];
        [middle, back].into_iter().for_each(|offset| expected[offset..][..len].copy_from_slice(&data));
        if targets.read(0, targets.len) == expected {
            Ok(())
        } else {
            Err(io::Error::other("it moved the wrong bytes"))
        }
    }
}
