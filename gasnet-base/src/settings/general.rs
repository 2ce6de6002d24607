//! The settings of core.

use super::{Amount, Bounded, Size, Value};

crate::choice! {
    /// Every conduit, whether this build has it or not. The networks are in order of preference.
    /// `Mpi`, `Ucx` and `Auto` have no network of their own: each takes the best of the others that every host has.
    pub enum ConduitName { Smp = "smp", Ibv = "ibv", Ofi = "ofi", Udp = "udp", Mpi = "mpi", Ucx = "ucx", Auto = "auto" }
}

impl ConduitName {
    /// The name of this conduit's form of a variable, such as `GASNET_IBV_SPAWNER`.
    pub fn variable(self, suffix: &str) -> String {
        format!("GASNET_{}_{suffix}", self.word().to_ascii_uppercase())
    }
}

crate::choice! {
    pub enum HostDetect { Conduit = "conduit", HostName = "hostname", HostId = "gethostid" }
}

crate::choice! {
    pub enum BindingQuery { Thread = "thread", Process = "process" }
}

/// A cap on the segment, for each process or shared by a host's processes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SegmentCap {
    pub amount: Amount,
    pub per_host: bool,
}

impl Value for SegmentCap {
    fn allowed() -> String {
        format!("{}, then optionally /P (per process) or /H (per host)", Amount::allowed())
    }

    fn parse(text: &str) -> Option<Self> {
        let (amount, per_host) = match text.rsplit_once('/').map(|(amount, scope)| (amount.trim(), scope.trim())) {
            Some((amount, "H" | "h")) => (amount, true),
            Some((amount, "P" | "p")) => (amount, false),
            _ => (text, false),
        };
        Some(Self { amount: Amount::parse(amount)?, per_host })
    }
}

crate::settings! {
    title: "General";
    without_effect: [
        BARRIER, COLL_ENABLE_SEARCH, COLL_TUNING_FILE, DISABLE_ARGDECODE, DISABLE_ENVDECODE, DISABLE_MUNMAP,
        MAX_THREADS, NODEMAP_EXACT, PSHM_BARRIER_HIER, PSHM_BARRIER_RADIX, PSHM_NETWORK_DEPTH, USE_PSHM_SINGLETON,
        VIS_AMPIPE, VIS_GET_MAXCHUNK, VIS_PUT_MAXCHUNK, VIS_REMOTECONTIG,
    ];
    CONDUIT: Option<ConduitName> = "", "The network to use in place of the one that the program was built for. `auto` is the best that every host has.";
    VERBOSEENV: bool = "0", "Print every setting at start-up.";
    QUIET: bool = "0", "Hide start-up advice.";
    MAX_SEGSIZE: SegmentCap = "0.85/H", "The largest segment.";
    SUPERNODE_MAXSIZE: u32 = "0", "The most processes that share memory; 0 is no cap, and 1 forces the network.";
    HIDE_NEIGHBORS: bool = "0", "Tell the client that no rank shares its memory, while the library still uses it.";
    HOST_DETECT: HostDetect = "conduit", "How hosts are told apart. `conduit` uses the name and the boot id.";
    HWLOC_QUERY: BindingQuery = "thread", "Whose CPU binding chooses a network adapter.";
    PEER_TIMEOUT: Bounded<3, 86400> = "60", "Seconds without an answer from a peer's host that end the job. On udp the default is 25.";
    RCV_THREAD: bool = "0", "Run a progress thread that handles messages.";
    SND_THREAD: bool = "0", "Run a progress thread that only completes transfers.";
    THREAD_STACK_MIN: Size = "0", "The least stack of a progress thread.";
    THREAD_STACK_PAD: Size = "0", "Added to the stack of a progress thread.";
    COLL_SCRATCH_SIZE: Size = "4K", "The scratch size recommended for teams, at least a page. Collectives leave it untouched.";
    VIS_MAXCHUNK: Size = "8K", "Non-contiguous pieces up to this size are packed into messages.";
}
