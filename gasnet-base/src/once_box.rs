//! A value that is made on first use, and until then is one word of zeros.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// Like a `OnceLock<Box<T>>`, for a [`ZeroedSlice`](crate::system::ZeroedSlice). No call waits.
#[derive(zerocopy::FromZeros)]
pub struct OnceBox<T>(AtomicPtr<T>, PhantomData<OnceLock<Box<T>>>);

impl<T> OnceBox<T> {
    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null, or a box that stays until the drop.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Of threads that come at once each may call `make`, and all get the same value.
    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.init(make))
    }

    #[cold]
    fn init(&self, make: impl FnOnce() -> T) -> &T {
        let made = Box::into_raw(Box::new(make()));
        if self.0.compare_exchange(null_mut(), made, AcqRel, Acquire).is_err() {
            // SAFETY: no other thread has seen this box.
            drop(unsafe { Box::from_raw(made) });
        }
        self.get().expect("one of the threads has stored its value")
    }
}

impl<T> Drop for OnceBox<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: `init` made the box, and no reference to it is left.
            drop(unsafe { Box::from_raw(*self.0.get_mut()) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use zerocopy::FromZeros;

    use super::*;

    #[test]
    fn the_first_value_stays_and_none_leaks() {
        let (once, shared) = (OnceBox::<(u8, Rc<()>)>::new_zeroed(), Rc::new(()));
        assert!(once.get().is_none());
        let overtaken = || (once.get_or_init(|| (1, shared.clone())).0 + 1, shared.clone());
        assert_eq!((once.get_or_init(overtaken).0, Rc::strong_count(&shared)), (1, 2));
        drop(once);
        assert_eq!(Rc::strong_count(&shared), 1);
    }
}
