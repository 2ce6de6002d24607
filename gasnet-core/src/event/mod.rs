//! Completion. An [`Operation`] counts what is outstanding in each [`Category`]; a [`Pledge`] is one such count;
//! an [`Event`] is the client's name for an operation or for one of its categories.

mod age;
mod operation;
mod pool;
mod sync;

use age::Age;
use operation::TAG_BITS;
pub use operation::{Category, Operation, Pledge, SolePledge};
pub(crate) use pool::{Ledger, Spares};

use crate::Rank;

/// `gex_Event_t`. A root names a whole operation and must be synchronised once. A leaf names one category.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Event(usize);

impl Event {
    /// `GEX_EVENT_INVALID`.
    pub const DONE: Self = Self(0);
    /// `GEX_EVENT_NO_OP`.
    pub const REFUSED: Self = Self(1);

    #[inline]
    fn root(operation: &'static Operation) -> Self {
        Self(operation.tagged(Category::ALL) | operation.age.bits())
    }

    #[inline]
    pub fn leaf(self, category: Category) -> Self {
        self.parts().map_or(Self::DONE, |(operation, _)| Self(operation.tagged(category) | self.0 & Age::BITS))
    }

    #[inline]
    fn latest_peer(self) -> Option<Rank> {
        self.parts()?.0.latest_peer()
    }

    #[inline]
    fn parts(self) -> Option<(&'static Operation, Category)> {
        // SAFETY: but for the two constants, only `tagged` makes an event.
        (self.0 > TAG_BITS).then(|| unsafe { Operation::untag(self.0) })
    }
}

/// For work that is over, or counts in another operation.
impl From<Attempt> for Event {
    #[inline]
    fn from(attempt: Attempt) -> Self {
        attempt.map_or(Self::REFUSED, |()| Self::DONE)
    }
}

/// `GEX_FLAG_IMMEDIATE` met back-pressure, and nothing was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused;

pub type Attempt<T = ()> = Result<T, Refused>;
