//! Teams at work: their collectives on the job's transport, the named barrier, and making and destroying teams.

mod biased_lock;
mod collectives;
mod desk;
mod lopsided_fence;
mod making;
mod named_barrier;

pub(crate) use desk::Desks;
pub use making::Scratch;
pub(crate) use named_barrier::NamedBarrier;
pub use named_barrier::{BarrierName, Mismatch};
