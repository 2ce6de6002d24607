//! The settings of the libfabric conduit.

use gasnet_base::settings::per_rank::Selector;
use gasnet_base::settings::{Bounded, Capped, MediumLimit, Ranks, Size};
use gasnet_base::{Result, choice};
use gasnet_core::conduit::{DEFAULT_MAX_MEDIUM, MESSAGE_OVERHEAD, RankInfo};

choice! {
    pub enum Atomics { Auto = "auto", Native = "native", Messages = "messages" }
}

gasnet_base::settings! {
    title: "libfabric";
    without_effect: [
        OFI_ALLOW_UNTRUSTED_PROVIDER, OFI_AM_USE_DELIVERY_COMPLETE, OFI_LONG_AM_RMA_THRESH,
        OFI_BBUF_SIZE, OFI_BBUF_THRESHOLD, OFI_INJECT_LIMIT, OFI_NUM_BBUFS, OFI_NUM_INITIAL_REPLY_BUFFS,
        OFI_NUM_INITIAL_REQUEST_BUFFS, OFI_RECEIVE_BUFF_SIZE, OFI_RMA_INJECT_LIMIT, OFI_RMA_POLL_FREQ, OFI_RX_CQ_SIZE,
    ];
    OFI_PROVIDER: String = "generic", "The provider, unless `FI_PROVIDER` is set. `generic` takes the best one.";
    OFI_DEVICE: Option<String> = "", "The device; else the provider's first. `GASNET_OFI_DEVICE_<n>` overrides it.";
    OFI_DEVICE_TYPE: Selector = "Socket", "What gives a process its `<n>` in `GASNET_OFI_DEVICE_<n>`.";
    OFI_LIST_DEVICES: bool = "0", "Print the providers and devices at start-up.";
    OFI_LIST_DEVICES_NODES: Ranks = "*", "The ranks that print them.";
    OFI_MAX_MEDIUM: MediumLimit = "64K", "The largest Medium payload. More than 64K counts as that.";
    OFI_ATOMICS: Atomics = "auto", "How remote atomics travel. `auto` is native only where the adapter does them.";
    OFI_LANES: Bounded<0, 16> = "0", "Endpoints that threads send through, on tcp; 0 follows the cores a rank has.";
    OFI_CONNECT_TIMEOUT: Bounded<1, 86400> = "60", "Seconds for the exchange that tests the network at start-up.";
    OFI_SET_UNIVERSE_SIZE: bool = "1", "Set `FI_UNIVERSE_SIZE` to the job's size, unless it is set.";
    OFI_AM_INJECT_LIMIT: Option<Size> = "", "The largest message sent without a completion; else the provider's.";
    OFI_TX_CQ_SIZE: Capped<0, 65536> = "0", "Sends and transfers in flight; 0 is the provider's most, up to 512.";
    OFI_NUM_RECEIVE_BUFFS: Capped<1, 4096> = "64", "Receives kept posted.";
    OFI_MAX_REQUEST_BUFFS: Capped<1, 65536> = "1024", "The most request buffers of each size.";
    OFI_MAX_REPLY_BUFFS: Capped<1, 65536> = "1024", "The most reply buffers of each size.";
}

/// The largest message that this rank's settings ask for.
pub(crate) fn max_message() -> Result<usize> {
    Ok(OFI_MAX_MEDIUM.read()?.0.min(DEFAULT_MAX_MEDIUM) + MESSAGE_OVERHEAD)
}

/// One for every two of this rank's cores. Each may open a socket to every peer, so large jobs get fewer.
fn default_lanes(rank_info: &RankInfo) -> usize {
    const MOST_SOCKETS: usize = 256;
    let cores = std::thread::available_parallelism().map_or(1, usize::from) / rank_info.host_size as usize;
    (cores / 2).min(MOST_SOCKETS / rank_info.size as usize).clamp(1, 4)
}

/// The settings that size the endpoint, read once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub max_message: usize,
    pub inject_limit: usize,
    pub depth: usize,
    pub receives: usize,
    /// By class.
    pub send_buffers: [usize; 2],
    pub lanes: usize,
    pub connect_timeout: std::time::Duration,
}

impl Tuning {
    pub(crate) fn read(rank_info: &RankInfo) -> Result<Self> {
        Ok(Self {
            max_message: max_message()?,
            inject_limit: OFI_AM_INJECT_LIMIT.read()?.map_or(usize::MAX, |size| size.0),
            depth: match OFI_TX_CQ_SIZE.read()?.0 {
                0 => 512,
                depth => depth as usize,
            },
            receives: OFI_NUM_RECEIVE_BUFFS.read()?.0 as usize,
            send_buffers: [OFI_MAX_REQUEST_BUFFS.read()?.0 as usize, OFI_MAX_REPLY_BUFFS.read()?.0 as usize],
            lanes: match OFI_LANES.read()?.0 {
                _ if !rank_info.threaded => 1,
                0 => default_lanes(rank_info),
                lanes => lanes as usize,
            },
            connect_timeout: std::time::Duration::from_secs(OFI_CONNECT_TIMEOUT.read()?.0 as u64),
        })
    }
}
