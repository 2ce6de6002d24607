//! The settings of core.

pub use gasnet_values::{HostDetect, SegmentCap};

use super::{Bounded, Size};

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
    pub enum BindingQuery { Thread = "thread", Process = "process" }
}

crate::settings! {
    title: "General";
    without_effect: [
        BARRIER, COLL_ENABLE_SEARCH, COLL_TUNING_FILE, DISABLE_ARGDECODE, DISABLE_ENVDECODE, DISABLE_MUNMAP,
        MAX_THREADS, NODEMAP_EXACT, PSHM_BARRIER_HIER, PSHM_BARRIER_RADIX, PSHM_NETWORK_DEPTH, TMPDIR,
        UCX_AM_ORDERED_TLS, UCX_MAX_MEDIUM, USE_CUDA_SYNC_MEMOPS, USE_HIP_SYNC_MEMOPS, USE_HUGEPAGES,
        USE_PSHM_SINGLETON, VIS_AMPIPE, VIS_GET_MAXCHUNK, VIS_PUT_MAXCHUNK, VIS_REMOTECONTIG,
    ];
    CONDUIT: String = "",
        "The network to use in place of the program's own: smp, ibv, ofi, udp, mpi, ucx, or `auto` for the best that every \
         host has. `ofi-slingshot11` and its like mean ofi. A name that this build lacks only draws a warning.";
    VERBOSEENV: bool = "0", "Print every setting at start-up.", else |_| Some("1".into());
    QUIET: bool = "0", "Hide start-up advice.";
    MAX_SEGSIZE: SegmentCap = "0.85/H", "The largest segment.";
    HUGE_PAGES: bool = "1", "Put a segment that an adapter pins on huge pages, where the host has them.";
    SUPERNODE_MAXSIZE: u32 = "0", "The most processes that share memory; 0 is no cap, and 1 forces the network. smp ignores it.";
    CROSS_MEMORY: bool = "1", "In everything mode, reach a neighbor's memory with `process_vm_writev` and `process_vm_readv`.";
    HIDE_NEIGHBORS: bool = "0", "Tell the client that no rank shares its memory, while the library still uses it.";
    HOST_DETECT: HostDetect = "conduit", "How hosts are told apart. `conduit` uses the name and the boot id.",
        else |text| text.eq_ignore_ascii_case("trivial").then(String::new);
    HWLOC_QUERY: BindingQuery = "thread", "Whose CPU binding chooses a network adapter.";
    PEER_TIMEOUT: Bounded<3, 86400> = "60", "Seconds without an answer from a peer's host that end the job. On udp the default is 25.";
    RCV_THREAD: bool = "0", "Run a progress thread that handles messages.";
    SND_THREAD: bool = "0", "Run a progress thread that only completes transfers.";
    THREAD_STACK_MIN: Size = "0", "The least stack of a progress thread.";
    THREAD_STACK_PAD: Size = "0", "Added to the stack of a progress thread.";
    COLL_SCRATCH_SIZE: Size = "4K", "The scratch size recommended for teams, at least a page. Collectives leave it untouched.";
    VIS_MAXCHUNK: Size = "8K", "Non-contiguous pieces up to this size are packed into messages.";
}
