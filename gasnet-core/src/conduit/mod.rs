//! The conduit contract. A rank has shared memory for its neighbors and, optionally, one [`Network`] for the rest.
//!
//! A conduit must send and receive packets. It may also offer [`Rma`]; without that, core puts, gets and applies
//! atomics with messages. No conduit call waits: core owns every wait loop.
//!
//! The contract is [`Network`] and [`Rma`]. The rest is what conduits would otherwise each write: [`BufferPool`] and
//! [`Mapping`], [`LaneLock`], [`Proposal`], [`ReachabilityTest`], [`allow_sockets`] and
//! [`locked_memory_limit`].

mod agreement;
mod buffer_pool;
mod call_error;
mod lane_lock;
mod locked_memory;
mod mapping;
mod network;
mod open_files;
mod reachability;
mod rma;
mod survey;

pub use agreement::*;
pub use buffer_pool::*;
pub use call_error::*;
pub use gasnet_base::bootstrap::{HostNames, RankValues, all_gather_values};
pub use gasnet_base::conduit::*;
pub use lane_lock::*;
pub use locked_memory::*;
pub use mapping::*;
pub use network::*;
pub use open_files::*;
pub use reachability::*;
pub use rma::*;
pub use survey::*;
