//! What the ranks must have in common, and the limits that they agree on.

use gasnet_base::bootstrap::{Bootstrap, all_gather_if_unequal};
use gasnet_base::{Error, Result};
use gasnet_core::conduit::{Access, HostNames, Limits, MESSAGE_OVERHEAD, Proposal, RmaLimits, propose_job_key};

use crate::buffers::MIDDLE;
use crate::discovery::ProviderChoice;
use crate::ep_state::EpState;
use crate::fabric::{Endpoint, Extra, FiInfo};
use crate::settings::Tuning;

/// A peer that does not poll can be sent this many requests of up to 8 KiB, as with the original's buffers.
const REQUEST_CREDITS: u32 = 1024;
const LARGEST_TRANSFER: u64 = 1 << 30;

gasnet_core::proposal! {
    struct OfiProposal {
        atomics: u64,
        orders_put_before_message: u64,
        registers_address_space: u64,
        max_transfer: u64,
        job_key: u64,
    }
}

/// Collective. Fails unless all ranks have the same provider, protocol and Medium limit.
pub(crate) fn check_ranks_match(
    bootstrap: &dyn Bootstrap,
    host_names: &HostNames,
    info: &FiInfo,
    tuning: &Tuning,
) -> Result<()> {
    let medium = tuning.max_message - MESSAGE_OVERHEAD;
    let mine = format!("provider {} ({}) and Mediums of {medium} bytes", info.provider(), info.protocol());
    let Some(all) = all_gather_if_unequal(bootstrap, mine.as_bytes())? else { return Ok(()) };
    let describe =
        |rank: usize| format!("rank {rank} on {} has {}", &host_names[rank], String::from_utf8_lossy(&all[rank]));
    match all.first_unlike(0) {
        None => Ok(()),
        Some(rank) => Err(Error::setting(format!(
            "the ranks differ: {}, but {}; give all the same libfabric, FI_PROVIDER and GASNET_OFI_MAX_MEDIUM",
            describe(0),
            describe(rank)
        ))),
    }
}

/// Collective.
pub(crate) fn agree_on_limits(
    bootstrap: &dyn Bootstrap,
    ProviderChoice { quirks, extras, .. }: &ProviderChoice,
    tuning: &Tuning,
    endpoint: &mut Endpoint,
) -> Result<(Limits, RmaLimits)> {
    let proposal = OfiProposal {
        atomics: (extras.contains(&Extra::Atomics) && endpoint.has_atomics()).into(),
        orders_put_before_message: extras.contains(&Extra::Ordered).into(),
        registers_address_space: registers_address_space(endpoint).into(),
        max_transfer: LARGEST_TRANSFER.min(endpoint.info.max_message() as u64),
        job_key: propose_job_key(),
    };
    let agreed = proposal.agree(bootstrap)?;
    let needs_local_key = endpoint.info.needs_local_registration();
    let limits = Limits {
        max_message: tuning.max_message,
        max_combined: (MIDDLE - tuning.padding).min(tuning.max_message),
        combines_bursts: quirks.uses_tcp,
        request_credits: REQUEST_CREDITS,
        credit_bytes: 8 * 1024 + MESSAGE_OVERHEAD,
        reply_buffers: None,
        // A region belongs to one lane, so the others must be able to do without local keys.
        lanes: if quirks.lanes && !needs_local_key { tuning.lanes } else { 1 },
        job_key: agreed.job_key as u32,
        reports_losses: false,
    };
    let rma_limits = RmaLimits {
        needs_target_polls: !quirks.offloads_rma,
        max_transfer: agreed.max_transfer as usize,
        inline_put: EpState::INLINE_PUT,
        needs_local_key,
        orders_put_before_message: agreed.orders_put_before_message == 1,
        atomics: agreed.atomics == 1,
        registers_address_space: agreed.registers_address_space == 1,
    };
    Ok((limits, rma_limits))
}

fn registers_address_space(endpoint: &mut Endpoint) -> bool {
    // SAFETY: the provider has said that regions need not be mapped, and this one is closed before anyone has its key.
    !endpoint.info.registers_only_mapped_memory()
        && unsafe {
            let region = endpoint.register(std::ptr::null_mut(), usize::MAX, Access::Remote);
            region.map(|region| endpoint.deregister(region.handle)).is_ok()
        }
}
