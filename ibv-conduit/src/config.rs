//! The numbers that a rank runs by: what the ranks agreed on, and its own settings.

use std::time::Duration;

use gasnet_base::Result;
use gasnet_base::bootstrap::Bootstrap;
use gasnet_core::conduit::{Limits, Proposal, RankInfo, RmaLimits};

use crate::address::AddressTable;
use crate::diagnosis::ExplainFailure;
use crate::memory::{MemoryBudget, Odp};
use crate::ports::min_over_ports;
use crate::send::{QpRole, SPARE_SLOTS};
use crate::settings::*;
use crate::verbs::QpAttr;
use crate::verbs::sys::*;
use crate::{inline_limit, negotiation};

pub(crate) struct VerbsConfig {
    pub limits: Limits,
    pub rma: RmaLimits,
    pub qp_attr: QpAttr,
    pub budget: MemoryBudget,
    pub lanes: usize,
    /// Operations in flight on a queue pair.
    pub depth: usize,
    /// Transfers in flight from a lane, on the queue pairs of each role.
    pub transfers: usize,
    pub remote_rights: ibv_access_flags,
    /// Whether puts are fenced, if that does not depend on the peer.
    pub fenced: Option<bool>,
    /// Larger puts and gets are striped.
    pub stripe: [usize; 2],
    pub connects_at_start: bool,
    /// Whether every rank has a connection thread.
    pub connection_thread: bool,
    pub connect_timeout: Duration,
    /// Tells this job's datagrams from those of others.
    pub qkey: u32,
}

impl VerbsConfig {
    /// Collective.
    pub(crate) fn negotiate(
        bootstrap: &dyn Bootstrap,
        rank_info: &RankInfo,
        address_table: &AddressTable,
        odp: Odp,
    ) -> Result<Self> {
        let (proposal, budget) = negotiation::propose(rank_info, address_table, odp)?;
        let agreed = proposal.agree(bootstrap)?;
        let (max_message, lanes, job_key) = (agreed.max_message as usize, agreed.lanes as usize, agreed.job_key as u32);

        let (ports, rails) = (&address_table.ports[..], address_table.ports.len());
        let max_qp_wr = min_over_ports(ports, |port| port.caps.limits.max_qp_wr) as usize;
        let max_cqe = min_over_ports(ports, |port| port.caps.limits.max_cqe) as usize;
        let depth = (NETWORKDEPTH_PP.read()?.0 as usize).min(max_qp_wr.saturating_sub(SPARE_SLOTS).max(1));
        let wanted_inline = usize::try_from(INLINESEND_LIMIT.read()?.0).unwrap_or(1024);
        let inline = ports.iter().try_fold(wanted_inline, |most, port| {
            inline_limit::probe(port, depth + SPARE_SLOTS, most).on(port, "create a queue pair")
        })?;
        let stripe = |bytes: usize| if bytes == 0 || rails == 1 { usize::MAX } else { bytes.max(1024) };
        let reply_queues = if budget.uses_srq { rails } else { budget.connections / 2 };
        let atomic_right = if agreed.atomics == 1 { IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
        Ok(Self {
            limits: Limits {
                max_message,
                request_credits: agreed.request_credits as u32,
                credit_bytes: max_message,
                max_combined: budget.send_sizes[1].min(max_message),
                combines_bursts: false,
                reply_buffers: Some((budget.receives * reply_queues) as u32),
                lanes,
                job_key,
                reports_losses: true,
            },
            rma: RmaLimits {
                needs_target_polls: false,
                max_transfer: agreed.max_transfer as usize,
                inline_put: inline,
                needs_local_key: odp != Odp::Implicit,
                orders_put_before_message: true,
                atomics: agreed.atomics == 1,
                registers_address_space: agreed.implicit_odp == 1,
            },
            qp_attr: QpAttr {
                mtu: agreed.mtu as ibv_mtu,
                read_depth: agreed.read_depth as u8,
                timeout: QP_TIMEOUT.read()?.0 as u8,
                retries: QP_RETRY_COUNT.read()?.0 as u8,
                min_rnr_timer: QP_RNR_TIMER.read()?.0 as u8,
            },
            transfers: zero_means(NETWORKDEPTH_TOTAL.read()?, 8192)
                .min((max_cqe.saturating_sub(budget.send_buffers()) / QpRole::ALL.len()).max(1)),
            budget,
            lanes,
            depth,
            remote_rights: IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | atomic_right,
            fenced: USE_FENCED_PUTS.read()?.or((agreed.strict_ordering == 0).then_some(true)),
            stripe: [stripe(PUT_STRIPE_SZ.read()?.0), stripe(GET_STRIPE_SZ.read()?.0)],
            connects_at_start: agreed.connects_at_start == 1,
            connection_thread: agreed.connection_thread == 1,
            connect_timeout: Duration::from_secs(IBV_CONNECT_TIMEOUT.read()?.0 as u64),
            // A Q_Key with the top bit set is reserved for privileged users.
            qkey: job_key >> 1,
        })
    }
}
