//! An endpoint and all that is in flight on it. One thread at a time holds this state, and no handler runs meanwhile.

mod contexts;
mod receiving;
mod sending;
mod transfers;

use gasnet_base::Result;
use gasnet_core::conduit::{HostNames, LaneState};
use slab::Slab;

use crate::buffers::EpBuffers;
use crate::discovery::ProviderChoice;
use crate::fabric::{Endpoint, EndpointOptions};
use crate::settings::Tuning;
use crate::socket_buffers::SocketBuffers;
use contexts::OpContextPool;
use receiving::ReceiveBuffer;
pub(crate) use receiving::{Batch, CqEvent};

pub(crate) struct EpState {
    /// First, so that it closes before the memory that it uses is freed.
    pub endpoint: Endpoint,
    pool: EpBuffers,
    contexts: OpContextPool,
    receive_buffers: Slab<ReceiveBuffer>,
    is_multi_receive: bool,
    /// The most that a packet is padded by.
    padding: usize,
    /// The largest packet that is sent without a completion.
    pub inject_limit: usize,
    uses_tcp: bool,
    /// Counts polls down after `FI_EAGAIN`, whose connection may still be in the making. Each retry renews it.
    retry_polls: u8,
    pub packets_sent: u64,
    pub socket_buffers: Option<Box<SocketBuffers>>,
}

// SAFETY: libfabric's objects and our buffers belong to no thread; the provider needs only one call at a time.
unsafe impl Send for EpState {}

impl EpState {
    /// It receives nothing until `post_receives`.
    pub(crate) fn open(
        ProviderChoice { info, quirks, .. }: &ProviderChoice,
        tuning: &Tuning,
        host_names: HostNames,
    ) -> Result<Self> {
        let depth = tuning.depth.min(info.transmit_depth()).max(1);
        let receives = tuning.receives.min(info.receive_depth().max(1));
        let (largest, multi_receive) =
            (tuning.max_message + tuning.padding, tuning.multi_receive.filter(|_| receives > 0));
        let cq_size = match tuning.receive_cq_size {
            _ if receives == 0 => depth,
            // Posted receives do not bound the events there. On cxi even unexpected messages take room in the queue.
            0 if quirks.multi_receive => 0,
            size => depth + size.max(receives),
        };
        let min_multi_receive = multi_receive.map(|_| largest);
        let options = EndpointOptions { cq_size, wait_object: quirks.wait_object, min_multi_receive };
        let is_registered = info.needs_local_registration() || quirks.pins;
        Ok(Self {
            endpoint: Endpoint::open(info.clone(), host_names, options)?,
            pool: EpBuffers::new(largest, multi_receive.unwrap_or(largest), tuning.send_buffers, is_registered),
            receive_buffers: Slab::new(),
            is_multi_receive: multi_receive.is_some(),
            padding: tuning.padding,
            // The depth of these providers is that of one connection, and their completion queues grow.
            contexts: OpContextPool::new(depth, receives, quirks.uses_tcp),
            inject_limit: 0,
            uses_tcp: quirks.uses_tcp,
            retry_polls: 0,
            packets_sent: 0,
            socket_buffers: None,
        })
    }

    pub(crate) fn lacks_receives(&self) -> bool {
        self.contexts.receives == 0
    }
}

impl LaneState for EpState {
    /// Also when the provider turned something down that only a later poll will make room for.
    #[inline]
    fn is_busy(&self) -> bool {
        self.needs_polls() || self.retry_polls > 0
    }

    #[inline]
    fn needs_polls(&self) -> bool {
        self.contexts.transmits > 0
    }
}
