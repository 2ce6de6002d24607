//! The functions behind `gasnet_tools.h`. They work with or without a job.
//!
//! Every `extern "C"` function here has the safety contract of its declaration in `include/gasnetrs/tools_*.h`:
//! pointers are valid for what the name says, and strings end in a zero byte.

#![warn(unreachable_pub)]

mod backtrace;
mod bytes;
mod client;
mod crash;
mod describe;
mod environment;
mod freeze;
mod limits;
mod mutex;
pub mod names;
mod numbers;
mod process;
mod rwlock;
mod sanitizer;
pub mod settings;
mod time;
mod tracing;

pub use client::segment_cap as client_segment_cap;

/// Applies the debugging variables. Called by each rank during init, once it knows its rank.
pub fn init() {
    backtrace::prepare();
    crash::install();
    freeze::prepare();
}
