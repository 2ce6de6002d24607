//! Remote atomics. An adapter's are not atomic against the CPU's, so the whole job uses one kind for each type: the
//! adapter's for 64-bit integers where it has them, with compare-and-swap for the operators that it lacks.

use std::marker::PhantomData;

use gasnet_core::completion::Completion;
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::protocol::atomic::{AtomicOp, Domain};
use gasnet_core::protocol::rma::Remote;

use crate::pointer::Extent;
use crate::process::job;
use crate::segment::{Windows, remote};
use crate::transfers::start;
use crate::{GlobalPtr, Plain, Result, Scope, Team};

const ADAPTER_OPERATORS: [Operator; 4] = [Operator::Add, Operator::Sub, Operator::Get, Operator::CompareSwap];

#[derive(Clone, Copy)]
pub(crate) struct Domains {
    wide_integers: Domain,
    others: Domain,
}

impl Domains {
    pub(crate) fn new() -> Self {
        let domain = |data_type| {
            Domain::new(&job().engine, job().world.members(), data_type, ADAPTER_OPERATORS.into_iter(), false)
        };
        Self { wide_integers: domain(DataType::U64), others: domain(DataType::F64) }
    }
}

/// A type with remote atomics: `i32`, `u32`, `i64`, `u64`, `f32` or `f64`.
pub trait Number: Plain + sealed::Bits {}

/// A [`Number`] with bitwise operations.
pub trait Integer: Number {}

mod sealed {
    pub trait Bits {
        const TYPE: super::DataType;
        fn into_word(self) -> u64;
        fn from_word(word: u64) -> Self;
    }
}

macro_rules! numbers {
    ($($type:ty = $name:ident, $bits:ty $(, $integer:ident)?;)*) => {$(
        impl Number for $type {}
        $(impl $integer for $type {})?

        impl sealed::Bits for $type {
            const TYPE: DataType = DataType::$name;

            #[inline(always)]
            fn into_word(self) -> u64 {
                <$bits>::from_ne_bytes(self.to_ne_bytes()).into()
            }

            #[inline(always)]
            fn from_word(word: u64) -> Self {
                Self::from_ne_bytes((word as $bits).to_ne_bytes())
            }
        }
    )*};
}

numbers! {
    i32 = I32, u32, Integer;
    u32 = U32, u32, Integer;
    i64 = I64, u64, Integer;
    u64 = U64, u64, Integer;
    f32 = F32, u32;
    f64 = F64, u64;
}

#[derive(Clone, Copy)]
enum Place {
    /// The CPU's atomics apply, at this address.
    Mapped(usize),
    Remote(Domain, Remote),
}

/// A number on any rank, from [`Team::atomic`]. Each operation waits for its result, and acquires and releases.
///
/// Operations of one type are atomic against each other, but not against puts, gets or cells. Integers wrap.
///
/// ```
/// # fn main() -> gasnet_rs::Result<()> { gasnet_rs::Job::new(3).run(|world| {
/// let tickets = world.atomic(world.segment::<u64>(1)?.on(0)?)?;
/// let mine = tickets.fetch_add(1);
/// assert_eq!(world.reduce(1 << mine, |a: u64, b| a | b), (1 << world.size()) - 1);
/// # Ok(()) }) }
/// ```
#[derive(Clone, Copy)]
pub struct Atomic<'team, T>(Place, PhantomData<&'team T>);

macro_rules! fetches {
    ($($(#[$note:meta])* $name:ident = $operator:ident;)*) => {$(
        $(#[$note])*
        #[inline]
        pub fn $name(self, value: T) -> T {
            self.fetch(Operator::$operator, [value.into_word(), 0])
        }
    )*};
}

impl<T: Number> Atomic<'_, T> {
    #[inline(always)]
    fn new(windows: Windows, domains: Domains, extent: Extent) -> Result<Self> {
        extent.require(1)?;
        extent.require_alignment(size_of::<T>())?;
        let domain =
            if matches!(T::TYPE, DataType::I64 | DataType::U64) { domains.wide_integers } else { domains.others };
        let place = match windows.find(extent, size_of::<T>()).filter(|_| !domain.uses_adapter()) {
            Some(mapped) => Place::Mapped(mapped.expose_provenance()),
            None => Place::Remote(domain, remote(extent, size_of::<T>())?),
        };
        Ok(Self(place, PhantomData))
    }

    /// Returns the old value, unless the operation counts in `completion`. Then the operator is one of the adapter's.
    #[inline(always)]
    fn apply(self, completion: Option<&Completion>, op: AtomicOp) -> T {
        match self.0 {
            // SAFETY: `new` checked the bounds and the alignment, and other accesses can only change the bits.
            Place::Mapped(address) => T::from_word(unsafe { op.apply(std::ptr::with_exposed_provenance_mut(address)) }),
            Place::Remote(domain, at) => Self::apply_remotely(completion, domain, at, op),
        }
    }

    #[inline(never)]
    fn apply_remotely(completion: Option<&Completion>, domain: Domain, at: Remote, op: AtomicOp) -> T {
        if domain.uses_adapter() && !ADAPTER_OPERATORS.contains(&op.operator) {
            return Self(Place::Remote(domain, at), PhantomData).by_compare_exchange(op);
        }
        let mut old = T::new_zeroed();
        let result = if completion.is_none() { (&raw mut old).expose_provenance() } else { 0 };
        // SAFETY: the domain has the operator, `new` checked the location, and a call with a result waits.
        start(completion, at, |cx, completion| unsafe { domain.apply(cx, completion, at, op, result) })
            .expect("the location is in its rank's memory");
        old
    }

    fn by_compare_exchange(self, op: AtomicOp) -> T {
        let mut old = self.load();
        loop {
            let mut new = old;
            // SAFETY: it is a local of the operation's type.
            unsafe { op.apply((&raw mut new).cast()) };
            match self.compare_exchange(old, new) {
                Ok(old) => return old,
                Err(found) => old = found,
            }
        }
    }

    #[inline(always)]
    fn fetch(self, operator: Operator, operands: [u64; 2]) -> T {
        self.apply(None, AtomicOp { data_type: T::TYPE, operator, operands })
    }

    /// Returns the value.
    #[inline]
    pub fn load(self) -> T {
        self.fetch(Operator::Get, [0; 2])
    }

    /// Stores `new` if the value has the bits of `current`. Returns the old value, as `Ok` if it had.
    #[inline]
    pub fn compare_exchange(self, current: T, new: T) -> Result<T, T> {
        let old = self.fetch(Operator::CompareSwap, [current.into_word(), new.into_word()]);
        if old.into_word() == current.into_word() { Ok(old) } else { Err(old) }
    }

    fetches! {
        /// Stores `value`, and returns the old value.
        swap = Set;
        /// Adds, and returns the old value.
        fetch_add = Add;
        /// Subtracts, and returns the old value.
        fetch_sub = Sub;
        /// Keeps the lesser, and returns the old value.
        fetch_min = Min;
        /// Keeps the greater, and returns the old value.
        fetch_max = Max;
    }
}

impl<T: Integer> Atomic<'_, T> {
    fetches! {
        /// Clears the bits that `value` lacks, and returns the old value.
        fetch_and = And;
        /// Sets the bits of `value`, and returns the old value.
        fetch_or = Or;
        /// Flips the bits of `value`, and returns the old value.
        fetch_xor = Xor;
    }
}

impl Team<'_> {
    /// The first element of `at`, for atomic operations.
    #[inline]
    pub fn atomic<T: Number>(&self, at: GlobalPtr<T>) -> Result<Atomic<'_, T>> {
        Atomic::new(self.windows, self.domains, at.0)
    }
}

impl Scope<'_> {
    /// Starts an [`Atomic::fetch_add`] on the first element of `at`, without fetching.
    #[inline]
    pub fn add<T: Number>(&self, at: GlobalPtr<T>, value: T) -> Result<()> {
        let op = AtomicOp { data_type: T::TYPE, operator: Operator::Add, operands: [value.into_word(), 0] };
        Atomic::<T>::new(self.windows, self.domains, at.0).map(|atomic| _ = atomic.apply(self.completion(), op))
    }
}
