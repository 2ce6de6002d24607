//! One-sided communication, active messages and collectives among the processes of a parallel job, in safe Rust.
//!
//! ```
//! fn main() -> gasnet_rs::Result<()> {
//!     gasnet_rs::Job::new(4).run(|world| {
//!         let inbox = world.segment::<u32>(1)?;
//!         let next = (world.rank() + 1) % world.size();
//!         world.put(inbox.at(next, 0)?, &[world.rank()])?;
//!         world.barrier();
//!         let previous = inbox.local()[0].get();
//!         assert_eq!(world.reduce(previous, u32::max), world.size() - 1);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! `cargo run` starts four processes, the job's *ranks*, and each runs the closure. Under `gasnetrun`, `srun` or
//! `mpirun` the same binary runs on as many ranks and hosts as the launcher says. Ranks of one host share memory, where
//! a put is a bounds check and a copy. Between hosts they use the best of InfiniBand verbs, libfabric and TCP that all
//! have; the cargo features `ibv`, `ofi` and `udp` choose which are built, and `GASNET_CONDUIT` which is used.
//!
//! | To | Use |
//! |---|---|
//! | Start a job, or a test of several ranks | [`Job::run`], [`Job::test`] |
//! | Name memory on any rank | [`Team::segment`], [`GlobalPtr`] |
//! | Copy to it and from it | [`Team::put`], [`Team::get`], [`Team::put_strided`], [`Team::get_strided`] |
//! | Overlap many copies | [`Team::scope`], [`Team::put_nb`], [`Team::get_nb`] |
//! | Update a remote number | [`Team::atomic`] |
//! | Run code on another rank | [`Job::on_request`], [`Team::request`] |
//! | Act together | [`Team::barrier`], [`Team::broadcast`], [`Team::reduce`], [`Team::split`] |
//!
//! # Memory
//!
//! A [`Segment`] is an array on each member of a team, which any rank may read and write without its owner's help.
//! Since that can happen at any time, the owner sees [`SharedCell`]s and never a `&[T]`, and the elements are
//! [`Plain`]: valid whatever their bits. Unordered accesses may give a mix of old and new bytes, and nothing worse. To
//! order them, let a transfer complete, and then tell its reader by a barrier, a message or an atomic.
//!
//! A transfer that does not block either borrows its buffer within a [`Scope`], or owns it and gives it back through an
//! [`Event`], which is also a future:
//!
//! ```
//! # fn main() -> gasnet_rs::Result<()> { gasnet_rs::Job::new(2).run(|world| {
//! let squares = world.segment::<u64>(100)?;
//! squares.local().iter().zip(0..).for_each(|(cell, n)| cell.set(n * n));
//! world.barrier();
//!
//! let (mut low, mut high) = ([0; 2], [0; 2]);
//! world.scope(|scope| {
//!     scope.get(squares.at(0, 2)?, &mut low)?;
//!     scope.get(squares.at(1, 98)?, &mut high)
//! })?;
//! assert_eq!((low, high), ([4, 9], [9604, 9801]));
//!
//! let event = world.get_nb(squares.at(1, 10)?, vec![0; 3])?;
//! assert_eq!(event.wait(), [100, 121, 144]);
//! # Ok(()) }) }
//! ```
//!
//! # Messages
//!
//! An active message runs a handler on the rank that receives it. Every rank registers the same handlers before the job
//! runs. They may borrow state, and a request's handler may send one reply.
//!
//! ```
//! use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
//!
//! fn main() -> gasnet_rs::Result<()> {
//!     let answer = AtomicU64::new(0);
//!     let mut job = gasnet_rs::Job::new(2);
//!     let total = job.on_reply("total", |_source, &total: &u64| {
//!         answer.store(total, Relaxed);
//!         Ok(())
//!     });
//!     let sum = job.on_request("sum", move |token, terms: &[u64]| token.reply(total, &terms.iter().sum()));
//!     job.run(|world| {
//!         world.request(0, sum, &[1, 2, 3])?;
//!         world.wait_until(|| answer.load(Relaxed) == 6);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! Handlers run inside the library's calls, on any thread that makes one. So a rank that computes for long should
//! [`poll`](Team::poll), which also serves puts, gets and atomics on networks that carry them as messages. And no
//! thread may call the library, or reply, while it holds a lock that a handler takes.
//!
//! # Errors
//!
//! A wrong argument gives an [`Error`], and the call has done nothing. A failure of the job ends every rank with a
//! message and a status other than 0: a lost peer, members that call different collectives, or a handler that panics or
//! returns an error. Nothing waits for another rank when it is dropped, and anything may be forgotten.

#![warn(missing_docs)]

mod atomic;
mod auto;
mod buffer;
mod collectives;
mod conduits;
mod error;
mod event;
mod gate;
mod handlers;
mod in_use;
#[allow(missing_docs, reason = "it is hidden")]
mod init;
mod job;
mod messages;
mod pointer;
mod process;
mod segment;
mod strided;
mod team;
mod testing;
mod thread;
mod transfers;

pub use atomic::{Atomic, Integer, Number};
pub use buffer::{Destination, Plain, SharedCell, Source};
pub use error::{Error, Result};
pub use event::Event;
pub use gasnet_base::Rank;
pub use job::Job;
pub use messages::{Message, Reply, Request, Token};
pub use pointer::GlobalPtr;
pub use segment::Segment;
pub use strided::Stride;
pub use team::Team;
pub use transfers::Scope;
/// For its derives: see [`Plain`].
pub use zerocopy;

// The table of conduits and the start of a job, for the C API and the command-line tools.
#[doc(hidden)]
pub use conduits::{features, least_max_medium, requested_conduit, setting_groups, surveys};
#[doc(hidden)]
pub use in_use::NetworkInUse;
#[doc(hidden)]
pub use init::{JobOptions, init, network_in_use, progress_threads, spawn_progress_thread, start_job};

#[cfg(doctest)]
#[doc = include_str!("../tests/misuse.md")]
struct Misuse;
