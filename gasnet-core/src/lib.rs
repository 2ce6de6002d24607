//! The runtime that is written once for all conduits. It knows no network and no C API.
//!
//! The modules are layers, and each imports only those above it in this list:
//!
//! 1. [`conduit`]: what a network provides, and the helpers that conduits share.
//! 2. [`topology`]: ranks, hosts and neighborhoods.
//! 3. [`completion`]: counters of work in flight, and events.
//! 4. [`memory`]: segments, registration, and the choice among copy, RDMA and messages.
//! 5. [`transport`]: messages to any rank. It knows no protocol.
//! 6. [`progress`]: polling and waiting.
//! 7. [`protocol`]: active messages, put and get, VIS, atomics, collectives and teams.
//! 8. [`runtime`]: the job, which wires the others together. Start reading at [`runtime::Job`].

#![warn(unreachable_pub)]

pub mod completion;
pub mod conduit;
pub mod memory;
pub mod progress;
pub mod protocol;
pub mod runtime;
pub mod topology;
pub mod transport;
