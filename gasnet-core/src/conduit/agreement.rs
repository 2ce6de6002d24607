//! Agreement on limits at start-up: each rank proposes what it can do, and all take the minimum.

use std::hash::{BuildHasher, RandomState};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Error, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A struct whose fields are all `u64`. [`proposal!`](crate::proposal) declares one.
pub trait Proposal: FromBytes + IntoBytes + Immutable + Sized {
    /// The minimum of each field.
    fn minimum(self, other: Self) -> Self;

    /// Collective. The minimum of each field over all ranks. So a flag is 1 only if every rank proposes 1.
    fn agree(self, bootstrap: &dyn Bootstrap) -> Result<Self> {
        Ok(all_gather_values(bootstrap, &self)?.into_iter().fold(self, Self::minimum))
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

        impl $crate::conduit::Proposal for $name {
            fn minimum(self, other: Self) -> Self {
                Self { $($field: self.$field.min(other.$field),)* }
            }
        }
    };
}

/// Collective. Every rank's value, in rank order.
pub fn all_gather_values<T: FromBytes + IntoBytes + Immutable>(bootstrap: &dyn Bootstrap, mine: &T) -> Result<Vec<T>> {
    let decode = |(rank, bytes): (usize, &Vec<u8>)| {
        T::read_from_bytes(bytes).map_err(|_| {
            let (sent, expected) = (bytes.len(), size_of::<T>());
            Error::failed(format!(
                "rank {rank} sent {sent} bytes at start-up where {expected} were expected; run the same build on \
                 every rank"
            ))
        })
    };
    bootstrap.all_gather(mine.as_bytes())?.iter().enumerate().map(decode).collect()
}

/// A rank's proposal for [`super::Limits::job_key`], which is the low half of the minimum.
pub fn propose_job_key() -> u64 {
    RandomState::new().hash_one(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    proposal! {
        struct Example { mtu: u64, atomics: u64 }
    }

    /// A test double: rank 0 of two, with what rank 1 sends.
    struct WithPeer(Vec<u8>);

    impl Bootstrap for WithPeer {
        fn rank(&self) -> u32 {
            0
        }

        fn size(&self) -> u32 {
            2
        }

        fn all_gather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
            Ok(vec![mine.into(), self.0.clone()])
        }

        fn all_to_all(&self, _: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
            unreachable!("agreement only gathers")
        }
    }

    #[test]
    fn each_field_has_its_own_minimum_and_another_build_is_named() {
        let (mine, theirs) = (Example { mtu: 1024, atomics: 1 }, Example { mtu: 4096, atomics: 0 });
        assert_eq!(mine.agree(&WithPeer(theirs.as_bytes().into())), Ok(Example { mtu: 1024, atomics: 0 }));
        assert!(mine.agree(&WithPeer(vec![0; 8])).unwrap_err().text.starts_with("rank 1 sent 8 bytes"));
    }
}
