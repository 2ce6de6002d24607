//! Between C's handles, flags and arrays and core's types.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use gasnet_base::fatal;
use gasnet_core::conduit::Class;
use gasnet_core::progress::SendFlags;

use crate::events::CEvent;
use crate::teams::CTeam;

pub type Flags = u32;
const IMMEDIATE: Flags = 1;
pub const RANK_IS_JOBRANK: Flags = 1 << 13;

#[inline(always)]
pub fn send_flags(class: Class, flags: Flags) -> SendFlags {
    SendFlags { class, immediate: flags & IMMEDIATE != 0 }
}

/// `gex_TM_t`.
pub type Tm<'a> = Option<&'a CTeam>;

/// A team or a TM pair.
#[inline(always)]
pub fn team<'a>(call: &str, tm: Tm<'a>) -> &'a CTeam {
    valid(call, "GEX_TM_INVALID", tm)
}

/// A team, as a collective call needs.
#[inline(always)]
pub fn whole_team<'a>(call: &str, tm: Tm<'a>) -> &'a CTeam {
    #[cold]
    fn refuse(call: &str) -> ! {
        fatal!("{call}: a TM pair has no members to call it with; pass a team from init, gex_TM_Split or gex_TM_Create")
    }
    Some(team(call, tm)).filter(|team| !team.is_pair()).unwrap_or_else(|| refuse(call))
}

/// Refuses the null handle, whose name is `invalid`.
#[inline(always)]
pub fn valid<T>(call: &str, invalid: &str, handle: Option<T>) -> T {
    #[cold]
    fn refuse(call: &str, invalid: &str) -> ! {
        fatal!("{call}: an argument is {invalid}; pass a handle that GASNet returned")
    }
    handle.unwrap_or_else(|| refuse(call, invalid))
}

/// A result that the client may decline with a null pointer.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn set(self, value: T) {
        if let Some(place) = self.0 {
            place.write(value);
        }
    }
}

/// A client's array, which may be a null pointer only if it is empty.
///
/// # Safety
/// The pointer is null, or valid for `count` items for `'a`.
#[inline]
pub unsafe fn array<'a, T>(call: &str, start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { slice_of(call, start.cast_mut(), count).as_ref() }
}

/// # Safety
/// As for [`array`], and nothing else uses the items meanwhile.
#[inline]
pub unsafe fn array_mut<'a, T>(call: &str, start: *mut T, count: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise.
    unsafe { slice_of(call, start, count).as_mut() }
}

#[inline]
fn slice_of<T>(call: &str, start: *mut T, count: usize) -> NonNull<[T]> {
    #[cold]
    fn refuse(call: &str, count: usize) -> ! {
        fatal!("{call}: an array of {count} entries is a null pointer")
    }
    let start =
        if count == 0 { NonNull::dangling() } else { NonNull::new(start).unwrap_or_else(|| refuse(call, count)) };
    NonNull::slice_from_raw_parts(start, count)
}

/// The `lc_opt` argument: how the client learns that a source buffer is free.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct LcOpt(*mut CEvent);

impl LcOpt {
    pub const NOW: Self = Self(std::ptr::without_provenance_mut(1));
    pub const DEFER: Self = Self(std::ptr::without_provenance_mut(2));
    pub const GROUP: Self = Self(std::ptr::without_provenance_mut(3));

    #[inline(always)]
    pub fn wants_event(self) -> bool {
        self.0 > Self::GROUP.0
    }

    /// Hands over the event, if the client asked for one.
    #[inline(always)]
    pub fn report(self, event: CEvent) {
        if self.wants_event() {
            // SAFETY: a value that is none of the constants came from the client, and points to its variable.
            unsafe { self.0.write(event) };
        }
    }
}

/// Defines the two calls for an object's `client_data`.
macro_rules! client_data {
    ($set:ident, $query:ident, $object:ty, $invalid:literal) => {
        #[unsafe(no_mangle)]
        extern "C" fn $set(object: Option<&$object>, data: *mut ()) {
            let object = $crate::convert::valid(stringify!($set), $invalid, object);
            object.client_data.store(data, std::sync::atomic::Ordering::Release);
        }

        #[unsafe(no_mangle)]
        extern "C" fn $query(object: Option<&$object>) -> *mut () {
            let object = $crate::convert::valid(stringify!($query), $invalid, object);
            object.client_data.load(std::sync::atomic::Ordering::Acquire)
        }
    };
}

/// Defines calls that each read something from an object.
macro_rules! queries {
    ($object:ty, $invalid:literal: $($name:ident($this:pat) -> $result:ty = $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(object: Option<&$object>) -> $result {
            let $this = $crate::convert::valid(stringify!($name), $invalid, object);
            $value
        }
    )*};
}

pub(crate) use {client_data, queries};
