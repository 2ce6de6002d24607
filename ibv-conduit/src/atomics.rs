//! The check that comes before any use of an adapter's atomics. Verbs does not say in which byte order an adapter keeps
//! the target word, or returns its old value.

use std::io;

use gasnet_base::warn;
use gasnet_core::conduit::{Mapping, NativeAtomic};

use crate::address::AddressTable;
use crate::loopback::Loopback;
use crate::ports::Port;
use crate::verbs::sys::*;
use crate::verbs::{MemoryRegion, RemoteAddress, Sge, WrOpcode};

/// Atomics stay on this one.
pub(crate) const RAIL: usize = 0;

const WORD: usize = size_of::<u64>();

pub(crate) fn are_usable(address_table: &AddressTable) -> bool {
    if !address_table.ports.iter().all(Port::has_atomics) {
        return false;
    }
    let Err(why) = check(address_table) else { return true };
    if address_table.rank == 0 {
        warn!(
            "{} offers atomics, but their check failed: {why}; messages carry atomics instead, and \
             GASNET_IBV_ATOMICS=0 skips the check",
            address_table.ports[RAIL].name
        );
    }
    false
}

fn check(address_table: &AddressTable) -> io::Result<()> {
    // Neither reads the same backwards, and their sum carries between bytes.
    const OLD: u64 = 0x0102_0304_0506_07f8;
    const STEP: u64 = 0x10_0000_0009;
    let rights = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    // The target, and then a result for each operation.
    let mut words = Mapping::new(3 * WORD)?;
    words.write(0, &OLD.to_ne_bytes());
    let region = MemoryRegion::new(
        &address_table.ports[RAIL].device,
        words.start(),
        words.size(),
        IBV_ACCESS_LOCAL_WRITE | rights,
    )?;
    let loopback = Loopback::new(address_table, RAIL, rights)?;
    let target = RemoteAddress { address: words.start(), key: region.remote_key };
    let atomics = [NativeAtomic::FetchAdd(STEP), NativeAtomic::CompareSwap { expected: OLD + STEP, new: STEP }];
    for (index, atomic) in (1..).zip(atomics) {
        let result = Sge { address: words.start() + index * WORD, len: WORD, key: region.local_key };
        // SAFETY: the pair is destroyed before the mapping is, and that is read only after completion.
        unsafe { loopback.run(WrOpcode::Atomic(target, atomic), result) }?;
    }
    if words.read(0, words.size()) == [STEP, OLD, OLD + STEP].map(u64::to_ne_bytes).as_flattened() {
        Ok(())
    } else {
        Err(io::Error::other("the values are wrong, or not in this host's byte order"))
    }
}
