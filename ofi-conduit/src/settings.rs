//! The settings of the libfabric conduit.

use gasnet_base::settings::per_rank::Selector;
use gasnet_base::settings::{Bounded, Capped, MediumLimit, Ranks, Size, Value};
use gasnet_base::{Result, choice};
use gasnet_core::conduit::{DEFAULT_MAX_MEDIUM, MESSAGE_OVERHEAD, RankInfo};

use crate::discovery::ProviderChoice;
use crate::fabric::Extra;
use crate::padding::MOST_PADDING;

choice! {
    pub enum Atomics { Auto = "auto", Native = "native", Messages = "messages" }
}

/// The size of a multi-receive buffer, or `None` for a receive of its own for each packet.
#[derive(Clone, Copy, Debug)]
pub struct ReceiveSize(Option<usize>);

impl Value for ReceiveSize {
    fn allowed() -> String {
        format!("{}; or recv", <Size>::allowed())
    }

    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("recv") { Some(Self(None)) } else { Some(Self(Some(<Size>::parse(text)?.0))) }
    }

    /// The original also takes `single`, for multi-receive buffers that hold one message.
    fn substitute(text: &str) -> Option<String> {
        if text.eq_ignore_ascii_case("single") { Some("recv".into()) } else { <Size>::substitute(text) }
    }
}

gasnet_base::settings! {
    title: "libfabric";
    without_effect: [
        OFI_ALLOW_UNTRUSTED_PROVIDER, OFI_AM_USE_DELIVERY_COMPLETE, OFI_LONG_AM_RMA_THRESH,
        OFI_BBUF_SIZE, OFI_BBUF_THRESHOLD, OFI_INJECT_LIMIT, OFI_NUM_BBUFS, OFI_NUM_INITIAL_REPLY_BUFFS,
        OFI_NUM_INITIAL_REQUEST_BUFFS, OFI_RMA_INJECT_LIMIT, OFI_RMA_POLL_FREQ,
    ];
    OFI_PROVIDER: String = "generic", "The provider, unless `FI_PROVIDER` is set. `generic` takes the best one.";
    OFI_DEVICE: Option<String> = "", "The device; else on cxi and efa one near the rank, and elsewhere the first. `GASNET_OFI_DEVICE_<n>` overrides it.";
    OFI_DEVICE_TYPE: Selector = "Socket", "What gives a process its `<n>` in `GASNET_OFI_DEVICE_<n>`. `Auto` spreads ranks over near adapters on any provider, and `None` on none.";
    OFI_LIST_DEVICES: bool = "0", "Print the providers and devices at start-up.";
    OFI_LIST_DEVICES_NODES: Ranks = "*", "The ranks that print them.";
    OFI_MAX_MEDIUM: MediumLimit = "64K", "The largest Medium payload. More than 64K counts as that.";
    OFI_ATOMICS: Atomics = "auto", "How remote atomics travel. `auto` is native only where the adapter does them.";
    OFI_LANES: Bounded<0, 16> = "0", "Endpoints that threads send through, on tcp, cxi and efa; 0 follows the cores a rank has.";
    OFI_CONNECT_TIMEOUT: Bounded<1, 86400> = "60", "Seconds for the exchange that tests the network at start-up.";
    OFI_SET_UNIVERSE_SIZE: bool = "1", "Set `FI_UNIVERSE_SIZE` to the job's size, unless it is set.";
    OFI_AM_INJECT_LIMIT: Option<Size> = "", "The largest message sent without a completion; else the provider's.";
    OFI_TX_CQ_SIZE: Capped<0, 65536> = "0", "Sends and transfers in flight; 0 is the provider's most, up to 512.";
    OFI_RX_CQ_SIZE: Capped<0, 16777216> = "0", "Completion queue entries for receives; 0 is as many as are needed, or on cxi the provider's default.";
    OFI_NUM_RECEIVE_BUFFS: Option<Capped<1, 4096>> = "", "Receive buffers kept posted; else 8 multi-receive buffers, or 64 for one packet each.";
    OFI_RECEIVE_BUFF_SIZE: ReceiveSize = "1M", "A multi-receive buffer on cxi and sockets, from one packet to 64M. `recv` posts a receive for each packet, as on other providers.";
    OFI_MAX_REQUEST_BUFFS: Capped<1, 65536> = "1024", "The most request buffers of each size.";
    OFI_MAX_REPLY_BUFFS: Capped<1, 65536> = "1024", "The most reply buffers of each size.";
}

/// The largest message that this rank's settings ask for.
pub(crate) fn max_message() -> Result<usize> {
    Ok(OFI_MAX_MEDIUM.read()?.0.min(DEFAULT_MAX_MEDIUM) + MESSAGE_OVERHEAD)
}

/// One for every two of this rank's cores. On tcp each may open a socket to every peer, so large jobs get fewer.
fn default_lanes(rank_info: &RankInfo, uses_tcp: bool) -> usize {
    const MOST_SOCKETS: usize = 256;
    let cores = std::thread::available_parallelism().map_or(1, usize::from) / rank_info.host_size as usize;
    let most = if uses_tcp { MOST_SOCKETS / rank_info.size as usize } else { usize::MAX };
    (cores / 2).min(most).clamp(1, 4)
}

/// The settings that size the endpoint, read once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub max_message: usize,
    pub inject_limit: usize,
    pub depth: usize,
    pub receives: usize,
    /// The size of a multi-receive buffer, if those are used.
    pub multi_receive: Option<usize>,
    /// 0 if it is not set.
    pub receive_cq_size: usize,
    /// The most that a packet is padded by. Peers may use multi-receive buffers where this rank does not.
    pub padding: usize,
    /// By class.
    pub send_buffers: [usize; 2],
    pub lanes: usize,
    pub connect_timeout: std::time::Duration,
}

impl Tuning {
    pub(crate) fn read(rank_info: &RankInfo, ProviderChoice { quirks, extras, .. }: &ProviderChoice) -> Result<Self> {
        let (max_message, padding) = (max_message()?, if quirks.multi_receive { MOST_PADDING } else { 0 });
        let multi_receive = if extras.contains(&Extra::MultiReceive) { OFI_RECEIVE_BUFF_SIZE.read()?.0 } else { None };
        let usual_receives = if multi_receive.is_some() { 8 } else { 64 };
        Ok(Self {
            max_message,
            multi_receive: multi_receive.map(|size| size.clamp(max_message + padding, 64 << 20)),
            receive_cq_size: OFI_RX_CQ_SIZE.read()?.0 as usize,
            padding,
            inject_limit: OFI_AM_INJECT_LIMIT.read()?.map_or(usize::MAX, |size| size.0),
            depth: match OFI_TX_CQ_SIZE.read()?.0 {
                0 => 512,
                depth => depth as usize,
            },
            receives: OFI_NUM_RECEIVE_BUFFS.read()?.map_or(usual_receives, |count| count.0 as usize),
            send_buffers: [OFI_MAX_REQUEST_BUFFS.read()?.0 as usize, OFI_MAX_REPLY_BUFFS.read()?.0 as usize],
            lanes: match OFI_LANES.read()?.0 {
                _ if !rank_info.threaded => 1,
                0 => default_lanes(rank_info, quirks.uses_tcp),
                lanes => lanes as usize,
            },
            connect_timeout: std::time::Duration::from_secs(OFI_CONNECT_TIMEOUT.read()?.0 as u64),
        })
    }
}
