//! The parts of `configure.rs`: [`flags`] is the table, [`arguments`] reads a command line against it, [`choices`]
//! decides, and the rest write files.

pub mod arguments;
pub mod build_tree;
pub mod choices;
pub mod compile;
mod files;
mod flags;
mod host;
pub mod layout;
pub mod report;
mod template;

pub type Result<T = ()> = std::result::Result<T, String>;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const CONDUITS: [&str; 6] = ["smp", "ibv", "ofi", "udp", "mpi", "ucx"];
/// Those that take the best of the other networks. They are built only on request.
pub const AUTO_CONDUITS: [&str; 2] = ["mpi", "ucx"];
pub const IBV_FEATURES: [&str; 5] = ["ibv-multirail", "ibv-odp", "ibv-rcv-thread", "ibv-snd-thread", "ibv-conn-thread"];
pub const THREAD_MODES: [&str; 3] = ["seq", "par", "parsync"];
pub const SEGMENT_MODES: [&str; 3] = ["fast", "large", "everything"];
