//! The settings of the verbs conduit.

use gasnet_base::settings::per_rank::Selector;
use gasnet_base::settings::{Amount, Bounded, Capped, MediumLimit, PortFilter, Ranks, Size, Value, parse_integer};

/// The 15 bits that name a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition(pub u16);

impl Value for Partition {
    fn allowed() -> String {
        "a partition key from 0x1 to 0x7fff, with or without the membership bit 0x8000".into()
    }

    fn parse(text: &str) -> Option<Self> {
        u16::try_from(parse_integer(text)?).ok().map(|key| key & 0x7fff).filter(|&key| key != 0).map(Self)
    }

    fn substitute(text: &str) -> Option<String> {
        (text == "-1").then(String::new)
    }
}

/// A cap on the MTU, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MtuCap(pub u32);

impl Value for MtuCap {
    fn allowed() -> String {
        "256, 512, 1024, 2048 or 4096, or 0 for the most that all ports can do".into()
    }

    fn parse(text: &str) -> Option<Self> {
        match parse_integer(text)? {
            -1 | 0 => Some(Self(4096)),
            bytes @ (256 | 512 | 1024 | 2048 | 4096) => Some(Self(bytes as u32)),
            _ => None,
        }
    }

    /// A size with a unit counts, and any other size is ignored.
    fn substitute(text: &str) -> Option<String> {
        let bytes = <Size>::parse(text)?.0.to_string();
        Some(if Self::parse(&bytes).is_some() { bytes } else { String::new() })
    }
}

gasnet_base::settings! {
    title: "Verbs";
    without_effect: [
        AMRDMA_MAX_PEERS, AM_CREDITS_SLACK, AM_CREDITS_TOTAL, AM_GATHER_MIN, BBUF_COUNT, CONNECTFILE_BASE,
        CONNECTFILE_IN, CONNECTFILE_OUT, CONNECT_RCVS, CONNECT_RETRANS_MAX, CONNECT_RETRANS_MIN, CONNECT_SNDS,
        FIREHOSE_M, FIREHOSE_MAXREGION_SIZE, FIREHOSE_MAXVICTIM_M, FIREHOSE_MAXVICTIM_R, FIREHOSE_R,
        FIREHOSE_TABLE_SCALE, FIREHOSE_VERBOSE, HCA_ID, IBV_MODEL_WARN,
        NONBULKPUT_BOUNCE_LIMIT, PACKEDLONG_LIMIT, PHYSMEM_NOPROBE,
        PHYSMEM_WARN, PINNED_REGIONS_MAX, PORT_NUM, PUTINMOVE_LIMIT, RATOMICBUF_COUNT, RBUF_SPARES, RCV_THREAD_IDLE,
        RCV_THREAD_POLL_MODE, RCV_THREAD_RATE, SND_THREAD_IDLE, SND_THREAD_POLL_MODE, SND_THREAD_RATE, USE_FIREHOSE,
        USE_XRC,
    ];
    IBV_PORTS: PortFilter = "", "The ports that may be used, such as `mlx5_0+mlx5_1:2`. `GASNET_IBV_PORTS_<n>` overrides it.";
    IBV_PORTS_TYPE: Selector = "Socket", "What gives a process its `<n>`. `Auto` gives each process one near port.";
    IBV_PORTS_VERBOSE: u32 = "1", "0 hides the warning about named ports that are left unused.";
    IBV_MAX_HCAS: Option<Capped<1, 64>> = "", "The most ports of a process; else 2, or 4 if they are named. Never over 4.";
    NUM_QPS: u32 = "0", "A further cap on the ports of a process; 0 is none.";
    IBV_LIST_PORTS: bool = "0", "Print the ports at start-up.";
    IBV_LIST_PORTS_NODES: Ranks = "*", "The ranks that print them.";
    IBV_PKEY: Option<Partition> = "", "The partition; else the first in the port's table.";
    IBV_GID_INDEX: Option<Bounded<0, 255>> = "", "The port's address on RoCE; else version 2 with IPv4 comes first.";
    IBV_SERVICE_LEVEL: Bounded<0, 15> = "0", "The InfiniBand service level.";
    IBV_TRAFFIC_CLASS: Bounded<0, 255> = "0", "The traffic class on RoCE: four times the DSCP.";
    MAX_MTU: MtuCap = "0", "A cap on the MTU.";
    QP_TIMEOUT: Capped<0, 31> = "18", "A packet is sent again after 4.096 microseconds times 2 to this power.";
    QP_RETRY_COUNT: Capped<0, 7> = "6", "How often. Soft-RoCE takes 7 to mean for ever.";
    QP_RNR_TIMER: Bounded<1, 31> = "12", "The pause after a peer had no receive buffer: 12 is 0.64 ms, and 2 more doubles it.";
    QP_RD_ATOM: Capped<0, 255> = "0", "Gets and atomics in flight on a connection; 0 is the adapters' most.";
    IBV_MAX_MEDIUM: MediumLimit = "65536", "The largest Medium payload, in bytes. More than 65536 counts as that.";
    IBV_ATOMICS: bool = "1", "Let the adapters do remote atomics, if all of them can.";
    IBV_LANES: Bounded<0, 8> = "0", "Sets of send queues that threads spread over; 0 is one for each CPU, up to 4.";
    INLINESEND_LIMIT: Capped<-1, 1024> = "220", "Bytes that travel inside a work request; -1 is the adapter's most.";
    NETWORKDEPTH_PP: Capped<1, 4094> = "62", "Operations in flight on one queue pair.";
    NETWORKDEPTH_TOTAL: Capped<0, 8192> = "512", "Transfers in flight from one lane; 0 is 8192.";
    AM_CREDITS_PP: Capped<0, 4096> = "0", "Requests in flight to one peer; 0 is 48, or half of the reply buffers if that is less.";
    RBUF_COUNT: Capped<0, 32768> = "0", "Receive buffers of a process; 0 is 256 for two ranks, 512 for more, and 3072 without SRQ.";
    USE_SRQ: Capped<-1, 2147483647> = "-1", "The smallest job that uses shared receive queues, if the adapters have them; 0 is none, and -1 any.";
    PUT_STRIPE_SZ: Size<1024> = "128K", "Larger puts are split over the ports; 0 never splits.";
    GET_STRIPE_SZ: Size<1024> = "128K", "Larger gets are split over the ports; 0 never splits.";
    USE_FENCED_PUTS: Option<bool> = "", "Confirm puts with a read; else on towards a host whose ranks use several ports, and with relaxed ordering.";
    IBV_RELAXED_ORDERING: Option<bool> = "", "Let the adapter write to memory in any order; else on only if it requires that.";
    IBV_MAX_QPS: Capped<0, 1048576> = "0", "The most queue pairs of a process; 0 is its share of the adapter's, up to 16384.";
    CONNECT_STATIC: Option<bool> = "", "Connect all ranks at start-up; else only a small job that has no connection thread does.";
    CONNECT_DYNAMIC: bool = "1", "Allow connections on demand. `GASNET_CONNECT_STATIC=0` allows them in any case.";
    IBV_CONNECT_THREAD: bool = "1", "Make and close connections in a thread, and not only in polls.";
    IBV_CONNECT_TIMEOUT: Bounded<1, 86400> = "60", "Seconds that a running peer may leave a connection request unanswered.";
    PHYSMEM_MAX: Amount = "2/3", "The memory that a host's ranks may pin for segments.";
    PHYSMEM_PROBE: bool = "0", "Find out by trial how much of that can be pinned, which is slow.";
    MAXIMIZE_MEMLOCK: bool = "1", "Raise the locked-memory limit as far as allowed.";
    USE_ODP: bool = "1", "Use on-demand paging where the adapter passes a check of it.";
    ODP_VERBOSE: u32 = "1", "0 hides the warning about an adapter that fails that check.";
}

/// The value of a setting whose 0 leaves the choice to the conduit.
pub(crate) fn zero_means<const MAX: i64, const IS_CAPPED: bool>(
    setting: Bounded<0, MAX, IS_CAPPED>,
    default: usize,
) -> usize {
    if setting.0 == 0 { default } else { setting.0 as usize }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_membership_bit_is_ignored() {
        for text in ["0x8100", "0x0100", "0X100", "256"] {
            assert_eq!(Partition::parse(text), Some(Partition(0x100)), "{text}");
        }
        for text in ["0", "0x8000", "0x10000", "-1", "storage"] {
            assert_eq!(Partition::parse(text), None, "{text}");
        }
    }
}
