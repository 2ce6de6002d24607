//! Tables with an entry for each rank, of which few are ever written.

use std::ops::{Deref, DerefMut};
use std::ptr::{NonNull, null_mut};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use zerocopy::FromZeros;

/// Smaller tables come from the heap, since a process may have only so many mappings.
const LEAST_MAPPED: usize = 16 << 10;

/// Entries that start as zeros. A large table takes memory only for the pages that are written.
pub struct ZeroedSlice<T> {
    entries: NonNull<[T]>,
    is_mapped: bool,
}

// SAFETY: it owns its entries, as a box would.
unsafe impl<T: Send> Send for ZeroedSlice<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for ZeroedSlice<T> {}

impl<T: FromZeros> ZeroedSlice<T> {
    pub fn new(len: usize) -> Self {
        const { assert!(align_of::<T>() <= 4096) };
        let bytes = len.saturating_mul(size_of::<T>());
        // SAFETY: a fresh mapping overlaps nothing, and the advice changes no content.
        let map = || unsafe {
            let start = mm::mmap_anonymous(null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE);
            start.ok().inspect(|&start| _ = mm::madvise(start, bytes, Advice::LinuxNoHugepage))
        };
        match (bytes >= LEAST_MAPPED).then(map).flatten().and_then(NonNull::new) {
            Some(start) => Self { entries: NonNull::slice_from_raw_parts(start.cast(), len), is_mapped: true },
            None => Self { entries: Box::leak((0..len).map(|_| T::new_zeroed()).collect()).into(), is_mapped: false },
        }
    }
}

impl<T> Deref for ZeroedSlice<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the entries are this value's, and zeros are a valid `T`.
        unsafe { self.entries.as_ref() }
    }
}

impl<T> DerefMut for ZeroedSlice<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { self.entries.as_mut() }
    }
}

impl<T> Drop for ZeroedSlice<T> {
    fn drop(&mut self) {
        let (entries, bytes) = (self.entries.as_ptr(), size_of_val::<[T]>(self));
        // SAFETY: the entries are given back as `new` got them, and not used again.
        unsafe {
            if self.is_mapped {
                entries.drop_in_place();
                let _ = mm::munmap(entries.cast(), bytes);
            } else {
                drop(Box::from_raw(entries));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn entries_start_empty_and_are_dropped_with_the_table() {
        for len in [1, 100_000] {
            let (mut table, shared) = (ZeroedSlice::<Option<Box<Rc<()>>>>::new(len), Rc::new(()));
            assert!(table.len() == len && table.is_mapped == (len > 1) && table.iter().all(Option::is_none));
            table[len - 1] = Some(Box::new(shared.clone()));
            drop(table);
            assert_eq!(Rc::strong_count(&shared), 1);
        }
    }
}
