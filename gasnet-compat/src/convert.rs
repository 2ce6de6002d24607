//! Between C's handles, flags and return codes and core's types.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gasnet_core::conduit::Class;
use gasnet_core::event::{Attempt, Event};
use gasnet_core::object::Team;
use gasnet_core::transport::Manner;
use gasnet_core::{ErrorKind, Result, fatal, warn};

pub const OK: c_int = 0;
pub const ERR_NOT_INIT: c_int = 10001;
pub const ERR_RESOURCE: c_int = 10002;
pub const ERR_BAD_ARG: c_int = 10003;
pub const ERR_NOT_READY: c_int = 10004;
pub const ERR_BARRIER_MISMATCH: c_int = 10005;

pub type Flags = u32;
const IMMEDIATE: Flags = 1;

pub static VERBOSE_ERRORS: AtomicBool = AtomicBool::new(true);

/// The return code of a call that may fail and carry on. The client may have turned the explanation off.
pub fn code(call: &str, outcome: Result<()>) -> c_int {
    let Err(error) = outcome else { return OK };
    if VERBOSE_ERRORS.load(Relaxed) {
        warn!("{call} failed: {error}");
    }
    if error.kind == ErrorKind::Setting { ERR_BAD_ARG } else { ERR_RESOURCE }
}

/// For `code`: an argument is wrong unless the condition holds.
pub fn require(condition: bool, fault: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(gasnet_core::Error::setting(fault)) }
}

#[inline(always)]
pub fn refusal_code(attempt: Attempt) -> c_int {
    attempt.is_err().into()
}

#[inline(always)]
pub fn readiness_code(is_ready: bool) -> c_int {
    if is_ready { OK } else { ERR_NOT_READY }
}

#[inline(always)]
pub fn manner(class: Class, flags: Flags) -> Manner {
    Manner { class, immediate: flags & IMMEDIATE != 0 }
}

/// `gex_TM_t`.
pub type Tm = Option<&'static Team>;

/// A team or a TM pair.
#[inline(always)]
pub fn team(call: &str, tm: Tm) -> &'static Team {
    valid(call, "GEX_TM_INVALID", tm)
}

/// A team, as a collective call needs.
#[inline(always)]
pub fn whole_team(call: &str, tm: Tm) -> &'static Team {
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

/// A C array, which may be a null pointer if it is empty.
///
/// # Safety
/// The pointer is valid for `count` items, for `'a`.
#[inline]
pub unsafe fn array<'a, T>(start: *mut T, count: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(start, count) } }
}

/// The `lc_opt` argument: how the client learns that a source buffer is free.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct SourceFree(*mut Event);

impl SourceFree {
    /// Goes with a buffer that the library provides.
    pub const NONE: Self = Self(std::ptr::null_mut());
    pub const NOW: Self = Self(std::ptr::without_provenance_mut(1));
    pub const DEFER: Self = Self(std::ptr::without_provenance_mut(2));
    pub const GROUP: Self = Self(std::ptr::without_provenance_mut(3));

    #[inline(always)]
    pub fn wants_event(self) -> bool {
        self.0 > Self::GROUP.0
    }

    /// Hands over the event, if the client asked for one.
    #[inline(always)]
    pub fn report(self, event: Event) {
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
        extern "C" fn $name(object: Option<&'static $object>) -> $result {
            let $this = $crate::convert::valid(stringify!($name), $invalid, object);
            $value
        }
    )*};
}

pub(crate) use {client_data, queries};
