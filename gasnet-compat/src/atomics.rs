//! Atomic domains, and the operations that the header could not do by itself.

use std::ffi::c_int;

use gasnet_core::atomic::{Call, Domain, Rules};
use gasnet_core::event::Event;
use gasnet_core::trace::Topic;
use gasnet_core::{Rank, fatal};

use crate::convert::{Flags, Out, RANK_IS_JOBRANK, Tm, client_data, queries, valid, whole_team};
use crate::state::{caller, job};
use crate::transfers::{remote, watch};

const FAVOR_MY_RANK_OR_NBRHD: Flags = 3;

#[unsafe(no_mangle)]
extern "C" fn gex_AD_Create(domain: Out<Box<Domain>>, tm: Tm, type_bits: u32, operations: u32, flags: Flags) {
    const CALL: &str = "gex_AD_Create";
    let team = whole_team(CALL, tm);
    let rules = Rules::new(type_bits, operations).unwrap_or_else(|reason| fatal!("{CALL}: {reason}"));
    domain.set(Box::new(job().new_domain(team, rules, flags, flags & FAVOR_MY_RANK_OR_NBRHD != 0)));
}

#[unsafe(no_mangle)]
extern "C" fn gex_AD_Destroy(domain: Option<Box<Domain>>) {
    drop(valid("gex_AD_Destroy", "GEX_AD_INVALID", domain));
}

client_data!(gex_AD_SetCData, gex_AD_QueryCData, Domain, "GEX_AD_INVALID");

queries! { Domain, "GEX_AD_INVALID":
    gex_AD_QueryFlags(domain) -> Flags = domain.flags;
    gex_AD_QueryTM(domain) -> Tm = Some(domain.team);
    gex_AD_QueryDT(domain) -> u32 = domain.rules.data_type.bits();
    gex_AD_QueryOps(domain) -> u32 = domain.rules.operations;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_atomic(
    domain: Option<&Domain>,
    result: usize,
    rank: Rank,
    address: usize,
    first: u64,
    second: u64,
    operation_bits: u32,
    type_bits: u32,
    flags: Flags,
    is_implicit: c_int,
) -> Event {
    let name = if is_implicit == 0 { "gex_AD_OpNB" } else { "gex_AD_OpNBI" };
    let (caller, domain) = (caller(), valid(name, "GEX_AD_INVALID", domain));
    let team = if flags & RANK_IS_JOBRANK == 0 { domain.team } else { domain.world };
    let at = remote(name, Some(team), rank, address, flags);
    let _watch = watch(name, Topic::Atomic, at, domain.rules.size());
    let call = Call { name, type_bits, operation_bits, operands: [first, second], result };
    // SAFETY: the client lends the place for the result.
    let start = |operation| unsafe { caller.atomic(operation, domain, at, call) };
    if is_implicit == 0 { caller.explicit(start) } else { start(caller.implicit()).into() }
}
