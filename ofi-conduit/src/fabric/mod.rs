//! libfabric behind Rust types. Its inline functions are calls through tables, which are made here.

mod addresses;
mod endpoint;
mod info;
#[cfg(test)]
mod layout;
mod library;
mod operations;
mod regions;
#[allow(unreachable_pub)]
mod sys;

pub(crate) use endpoint::{Endpoint, EndpointOptions};
pub(crate) use info::{Extra, FiInfo, Requirements};
pub(crate) use library::{Library, Version};
pub(crate) use operations::{CqEntry, LocalIov, OpContext, RmaTarget};
pub(crate) use regions::FabricRegion;

/// Calls an entry of one of a libfabric object's tables. The object is the first argument.
macro_rules! call {
    ($object:expr, $($table:ident).+ => $entry:ident($($argument:expr),*)) => {
        (*(*$object).$($table).+).$entry.expect(concat!("the provider lacks ", stringify!($entry)))(
            $object.cast(),
            $($argument),*
        )
    };
}
use call;
