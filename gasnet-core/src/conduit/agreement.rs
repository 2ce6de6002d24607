//! Agreement on limits at start-up: each rank proposes what it can do, and all take the minimum.

use std::hash::{BuildHasher, RandomState};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Error, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A struct whose fields are all `u64`. [`proposal!`](crate::proposal) declares one.
pub trait Proposal: FromBytes + IntoBytes + Immutable + Sized {
    /// Collective. The minimum of each field over all ranks. So a flag is 1 only if every rank proposes 1.
    fn agree(self, bootstrap: &dyn Bootstrap) -> Result<Self> {
        let words = Vec::from_iter(self.as_bytes().as_chunks().0.iter().copied().map(u64::from_ne_bytes));
        Self::read_from_bytes(bootstrap.minimum(&words)?.as_bytes()).map_err(|_| {
            Error::failed("the ranks propose different limits at start-up; run the same build on every rank")
        })
    }
}

/// Declares a [`Proposal`]. The caller depends on `zerocopy`.
#[macro_export]
macro_rules! proposal {
    ($(#[$about:meta])* $visibility:vis struct $name:ident { $($(#[$note:meta])* $field:ident: u64),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[repr(C)]
        $visibility struct $name {
            $($(#[$note])* $visibility $field: u64,)*
        }

        impl $crate::conduit::Proposal for $name {}
    };
}

/// A rank's proposal for [`super::Limits::job_key`], which is the low half of the minimum.
pub fn propose_job_key() -> u64 {
    RandomState::new().hash_one(0)
}
