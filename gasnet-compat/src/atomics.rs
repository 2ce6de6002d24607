//! Atomic domains, and the operations that the header could not do by itself.

use std::ffi::c_int;
use std::sync::atomic::AtomicPtr;

use gasnet_base::trace::TraceCategory;
use gasnet_base::{Rank, fatal};
use gasnet_core::completion::Completion;
use gasnet_core::protocol::arithmetic::DataType;
use gasnet_core::protocol::atomic::{AtomicOp, Domain};

use crate::arithmetic::type_bit;
use crate::convert::{Flags, Out, RANK_IS_JOBRANK, Tm, client_data, queries, valid, whole_team};
use crate::domain_spec::DomainSpec;
use crate::events::CEvent;
use crate::state::{job, with_thread, world};
use crate::teams::CTeam;
use crate::transfers::{remote, span};

const FAVOR_MY_RANK_OR_NBRHD: Flags = 3;

/// What a `gex_AD_t` points to. The header reads the fields up to `inline_operations` as `struct gasnetrs_domain`.
#[repr(C)]
struct CDomain {
    /// The client keeps the team for as long as the domain.
    team: *const CTeam,
    world: &'static CTeam,
    /// By type, the operations that the header may do itself on mapped memory.
    inline_operations: [u32; 6],
    flags: Flags,
    client_data: AtomicPtr<()>,
    spec: DomainSpec,
    domain: Domain,
}

#[unsafe(no_mangle)]
extern "C" fn gex_AD_Create(made: Out<Box<CDomain>>, tm: Tm, type_bits: u32, operations: u32, flags: Flags) {
    const CALL: &str = "gex_AD_Create";
    let team = whole_team(CALL, tm);
    let spec = DomainSpec::new(type_bits, operations).unwrap_or_else(|reason| fatal!("{CALL}: {reason}"));
    let favors_neighbors = flags & FAVOR_MY_RANK_OR_NBRHD != 0;
    let domain = Domain::new(&job().engine, team.team.members(), spec.data_type, spec.operators(), favors_neighbors);
    let is_inline = |index| !domain.uses_adapter() && DataType::ALL[index] == spec.data_type;
    let inline_operations = std::array::from_fn(|index| if is_inline(index) { operations } else { 0 });
    let client_data = AtomicPtr::default();
    made.set(Box::new(CDomain { team, world: world(), inline_operations, flags, client_data, spec, domain }));
}

#[unsafe(no_mangle)]
extern "C" fn gex_AD_Destroy(domain: Option<Box<CDomain>>) {
    drop(valid("gex_AD_Destroy", "GEX_AD_INVALID", domain));
}

client_data!(gex_AD_SetCData, gex_AD_QueryCData, CDomain, "GEX_AD_INVALID");

queries! { CDomain, "GEX_AD_INVALID":
    gex_AD_QueryFlags(domain) -> Flags = domain.flags;
    gex_AD_QueryTM(domain) -> *const CTeam = domain.team;
    gex_AD_QueryDT(domain) -> u32 = type_bit(domain.spec.data_type);
    gex_AD_QueryOps(domain) -> u32 = domain.spec.operations;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_atomic(
    domain: Option<&CDomain>,
    result: usize,
    rank: Rank,
    address: usize,
    first: u64,
    second: u64,
    operation_bits: u32,
    type_bits: u32,
    flags: Flags,
    is_implicit: c_int,
) -> CEvent {
    let call = if is_implicit == 0 { "gex_AD_OpNB" } else { "gex_AD_OpNBI" };
    let &CDomain { team, world, spec, domain, .. } = valid(call, "GEX_AD_INVALID", domain);
    // SAFETY: the client keeps the team for as long as the domain.
    let team = if flags & RANK_IS_JOBRANK == 0 { unsafe { &*team } } else { world };
    let at = remote(call, Some(team), rank, address, flags);
    let _span = span(call, TraceCategory::Atomic, at, spec.size());
    let (operator, fetches) =
        spec.admit(type_bits, operation_bits, address).unwrap_or_else(|reason| fatal!("{call}: {reason}"));
    if fetches && result == 0 {
        fatal!("{call}: the operation fetches a value, but result_p is null; give it a place");
    }
    let (op, result) =
        (AtomicOp { data_type: spec.data_type, operator, operands: [first, second] }, if fetches { result } else { 0 });
    with_thread(|thread| {
        // SAFETY: the domain has admitted the operation, and the client lends the location and the result.
        let start = |completion: &Completion| unsafe { domain.apply(&thread.cx, completion, at, op, result) };
        if is_implicit == 0 {
            CEvent::explicit(call, &thread.cx, start)
        } else {
            CEvent::of_outcome(call, thread.implicitly(start))
        }
    })
}
