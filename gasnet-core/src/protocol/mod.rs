//! The operations of the API. Each protocol owns its state and its messages, and imports only those before it here.

mod message;

pub mod arithmetic;

pub mod rma;

pub mod am;

pub mod vis;

pub mod atomic;

pub mod coll;

pub mod team;

mod segments;

pub(crate) use message::{Kind, on_done};
pub use segments::{attach, publish};
