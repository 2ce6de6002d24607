//! The types that may cross to another rank, and the local memory that holds them.

use std::cell::UnsafeCell;
use std::fmt;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A type that is valid for any bits and has no padding, and so no references. Numbers, arrays of them and
/// [`GlobalPtr`](crate::GlobalPtr)s are plain; `bool`, `char` and tuples are not. A struct derives it so:
///
/// ```
/// use gasnet_rs::zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};
///
/// #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
/// #[zerocopy(crate = "gasnet_rs::zerocopy")]
/// #[repr(C)]
/// struct Node {
///     weight: f64,
///     next: gasnet_rs::GlobalPtr<Node>,
/// }
/// # fn is_plain<T: gasnet_rs::Plain>() {}
/// # is_plain::<Node>();
/// ```
pub trait Plain: FromBytes + IntoBytes + Immutable + KnownLayout + Copy + Send + Sync + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + KnownLayout + Copy + Send + Sync + 'static> Plain for T {}

/// An element of this rank's part of a [`Segment`](crate::Segment), which other threads and ranks may write at any time.
#[repr(transparent)]
pub struct SharedCell<T>(UnsafeCell<T>);

// SAFETY: a value is only copied in and out, and any mix of writes leaves a valid one.
unsafe impl<T: Plain> Sync for SharedCell<T> {}

/// Evaluates `$access` for each `$index` of the widest `$atomic` words that a `T` is aligned for.
macro_rules! by_words {
    (|$atomic:ident, $index:ident| $access:expr) => {
        match align_of::<T>() {
            1 => by_words!(AtomicU8, $atomic, $index, $access),
            2 => by_words!(AtomicU16, $atomic, $index, $access),
            4 => by_words!(AtomicU32, $atomic, $index, $access),
            _ => by_words!(AtomicU64, $atomic, $index, $access),
        }
    };
    ($type:ty, $atomic:ident, $index:ident, $access:expr) => {{
        type $atomic = $type;
        for $index in 0..size_of::<T>() / size_of::<$atomic>() {
            $access
        }
    }};
}

impl<T: Plain> SharedCell<T> {
    /// Reads the value. During a write it may be part old and part new.
    #[inline]
    pub fn get(&self) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: both are aligned for the words, which make up the whole value, and any bits are a `T`.
        unsafe {
            by_words!(|Word, index| {
                let word = (*self.0.get().cast::<Word>().add(index)).load(Relaxed);
                value.as_mut_ptr().cast::<Word>().add(index).write(Word::new(word))
            });
            value.assume_init()
        }
    }

    /// Writes the value.
    #[inline]
    pub fn set(&self, value: T) {
        // SAFETY: as in `get`, and a `T` has no padding.
        unsafe {
            by_words!(|Word, index| {
                let word = (&raw const value).cast::<Word>().add(index).read().into_inner();
                (*self.0.get().cast::<Word>().add(index)).store(word, Relaxed)
            });
        }
    }
}

impl<T: Plain + fmt::Debug> fmt::Debug for SharedCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// What a put reads: a borrowed slice, array or `Vec`, or a slice of [`SharedCell`]s, which an adapter reads in place.
pub trait Source<T>: sealed::Buffer<T> {}

/// What a get writes: a mutably borrowed slice, array or `Vec`, or a slice of [`SharedCell`]s.
pub trait Destination<T>: sealed::Buffer<T> + sealed::Writable {}

mod sealed {
    pub trait Buffer<T> {
        /// Valid for as long as `Self` could be, and writable if that is a destination.
        fn into_elements(self) -> *mut [T];
    }

    /// Without it, a crate could make a shared slice of its own type a destination.
    pub trait Writable {}

    impl<B: ?Sized> Writable for &mut B {}
    impl<T> Writable for &[super::SharedCell<T>] {}
}

macro_rules! buffers {
    ($([$($parameter:tt)*] $type:ty: $role:ident = |$buffer:ident| $elements:expr;)*) => {$(
        impl<T: Plain, $($parameter)*> $role<T> for $type {}

        impl<T: Plain, $($parameter)*> sealed::Buffer<T> for $type {
            #[inline(always)]
            fn into_elements(self) -> *mut [T] {
                let $buffer = self;
                $elements
            }
        }
    )*};
}

buffers! {
    [] &[T]: Source = |slice| std::ptr::from_ref(slice).cast_mut();
    [const N: usize] &[T; N]: Source = |array| array.as_slice().into_elements();
    [] &Vec<T>: Source = |vector| vector.as_slice().into_elements();
    [] &mut [T]: Destination = |slice| slice;
    [const N: usize] &mut [T; N]: Destination = |array| array.as_mut_slice();
    [] &mut Vec<T>: Destination = |vector| vector.as_mut_slice();
    [] &[SharedCell<T>]: Source = |cells| std::ptr::from_ref(cells) as *mut [T];
}

impl<T: Plain> Destination<T> for &[SharedCell<T>] {}

/// Follows a copy from memory that others may write. The compiler must then take the bytes that are at `destination`
/// now, where it might have read their source again later, and found a value other than the one that was checked.
#[inline(always)]
pub(crate) fn freeze(destination: *mut u8) {
    // SAFETY: it is no instruction.
    #[cfg(not(target_arch = "powerpc64"))]
    unsafe {
        std::arch::asm!("/* {} */", in(reg) destination, options(nostack, preserves_flags));
    }
    // Rust 1.93 has no inline assembly for POWER. A call to a function that the compiler cannot know does the same.
    #[cfg(target_arch = "powerpc64")]
    {
        static NOTHING: fn(*mut u8) = |_| {};
        // SAFETY: it reads a static.
        let unknown = unsafe { (&raw const NOTHING).read_volatile() };
        unknown(destination);
    }
}
