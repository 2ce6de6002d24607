//! How the end of an operation shows: a [`Completion`] counts its parts, and an [`Event`] owns one.

mod counters;
mod event;

pub(crate) use counters::SoleRef;
pub use counters::{Category, Completion, CompletionRef};
pub use event::{Event, EventCache, OpenEvent};
