//! Huge pages for segments. An adapter caches few translations, and small pages take long to pin.

use std::ffi::c_void;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;

use gasnet_base::PAGE;
use gasnet_base::system::map_aligned;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Result;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

pub const HUGE_PAGE: usize = 2 << 20;
/// Each neighbor has this much of the file, so that it can reserve its part before it knows the others' sizes.
const STRIDE: u64 = 1 << 46;
const POOL: &str = "/sys/kernel/mm/hugepages/hugepages-2048kB";

/// The pages of one rank's segment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PageKind {
    Small = 0,
    /// Huge where the kernel's settings for transparent huge pages allow.
    Transparent = 1,
    /// From the kernel's pool of huge pages, in the [`HugeFile`].
    Reserved = 2,
}

impl PageKind {
    pub const ALL: [Self; 3] = [Self::Small, Self::Transparent, Self::Reserved];
}

/// An anonymous file of hugetlbfs.
pub struct HugeFile(pub OwnedFd);

impl HugeFile {
    /// `None` unless the host keeps huge pages, or makes them on demand.
    pub fn create() -> Option<Self> {
        let is_set = |name| std::fs::read_to_string(format!("{POOL}/{name}")).is_ok_and(|count| count.trim() != "0");
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::HUGETLB | MemfdFlags::HUGE_2MB;
        let has_pool = ["nr_hugepages", "nr_overcommit_hugepages"].into_iter().any(is_set);
        has_pool.then(|| memfd_create("gasnet", flags).ok().map(Self))?
    }

    /// Returns whether the pool had the pages. They stay the file's, and none is touched.
    pub fn reserve(&self, neighbor: usize, size: usize) -> bool {
        let len = size.next_multiple_of(HUGE_PAGE);
        // SAFETY: a new mapping overlaps nothing, and nobody learns of it.
        (size as u64) < STRIDE
            && unsafe { self.map_at(null_mut(), MapFlags::empty(), neighbor, len).and_then(|at| munmap(at, len)) }
                .is_ok()
    }

    /// Maps a reserved segment so that it ends with the last of its huge pages, before a page that faults.
    pub fn map(&self, neighbor: usize, size: usize) -> Result<*mut c_void> {
        let len = size.next_multiple_of(HUGE_PAGE);
        let place = reserve_addresses(len + PAGE, 0)?;
        // SAFETY: the fixed mapping replaces only the addresses that were just reserved for it.
        unsafe { self.map_at(place, MapFlags::FIXED, neighbor, len).map(|start| start.byte_add(len - size)) }
    }

    /// # Safety
    /// As for `mmap`.
    unsafe fn map_at(&self, at: *mut c_void, flags: MapFlags, neighbor: usize, len: usize) -> Result<*mut c_void> {
        let (access, offset) = (ProtFlags::READ | ProtFlags::WRITE, (neighbor as u64).saturating_mul(STRIDE));
        // SAFETY: the caller's promise.
        unsafe { mmap(at, len, access, MapFlags::SHARED | flags, &self.0, offset) }
    }
}

/// Inaccessible addresses that lie in their huge pages as `offset` does. Only then can a file's huge pages be mapped.
pub fn reserve_addresses(len: usize, offset: usize) -> Result<*mut c_void> {
    map_aligned(len, HUGE_PAGE, offset, ProtFlags::empty(), MapFlags::PRIVATE | MapFlags::NORESERVE)
}
