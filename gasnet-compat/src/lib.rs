//! The C entry points of libgasnet. They convert between C and core, keep the state that only the C API has
//! (handles, implicit operations, GASNet-1 barriers), and delegate the rest.
//!
//! Each `extern "C"` function has the safety contract of its declaration in `include/`: handles came from this
//! library, and pointers are valid for what the specification says, for as long as it says.

mod arithmetic;
mod atomics;
mod barriers;
mod checks;
mod codes;
mod collectives;
mod convert;
mod domain_spec;
mod endpoints;
mod event_arrays;
mod events;
mod gasnet1;
mod handlers;
mod init;
mod invoke;
mod locks;
mod messages;
mod named_barrier;
mod negotiated;
mod progress;
mod segments;
mod state;
mod system;
mod team_lifecycle;
mod teams;
mod thread_cache;
mod thread_pointer;
mod transfers;
mod vis;
mod windows;

/// Every setting of this build.
pub fn setting_groups() -> Vec<&'static gasnet_base::settings::Group> {
    gasnet_rs::setting_groups(&[&gasnet_tools::settings::GROUP])
}
