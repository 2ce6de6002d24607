//! Remote atomics.
//!
//! An adapter's atomics are not atomic against the CPU's, so a domain uses one kind throughout. With the CPU's, an
//! initiator works on memory that it has mapped, and asks the owner of any other by message.

mod cpu;
mod domain;

pub use cpu::AtomicOp;
pub use domain::Domain;
pub(crate) use domain::{on_atomic, on_fetched};
