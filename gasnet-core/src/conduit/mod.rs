//! The conduit contract. A rank has shared memory for its neighbors and, optionally, one [`Network`] for the rest.
//!
//! A conduit must send and receive packets. It may also offer [`Rma`]; without that, core puts, gets and applies
//! atomics with messages. No conduit call waits: core owns every wait loop.

mod network;
mod rma;
mod survey;

pub use gasnet_base::conduit::*;
pub use network::*;
pub use rma::*;
pub use survey::*;
