//! Tests of the product as a user has it: installed, compiled against with its packages' flags, and launched.
//! Everything here panics on failure, with the command and its output.
//!
//! ```text
//! let ring = Program::new("tests/ring.c").threads("seq").flag("-DROUNDS=3");
//! ring.job(Network::Ofi, 4).arg("100").env("GASNET_RCV_THREAD", "1").run().assert_success();
//! let outcomes = run_in_guest(&[ring.job(Network::Ibv, 2), Job::new("ibv_devinfo")]);
//! ```

mod conda;
mod conformance;
mod cross;
mod guest;
mod install;
mod job;
mod libfabric;
mod mock;
mod network;
mod program;
mod verbs;

pub use conformance::conformance;
pub use cross::Processor;
pub use guest::{Cases, run_in_guest, run_in_guest_with};
pub use install::{ExtraBuild, Install, install, scratch, source_root, target_directory};
pub use job::{Job, Outcome};
pub use libfabric::Libfabric;
pub use network::Network;
pub use program::Program;
