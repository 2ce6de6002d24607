//! Memory for a conduit's own buffers.

use std::io;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags};

use super::call_error;

/// Anonymous pages that start as zeros, and cost nothing until they are touched or pinned. A device may write them, so
/// they are reached only through addresses.
pub struct Mapping {
    start: usize,
    size: usize,
}

impl Mapping {
    pub fn new(size: usize) -> io::Result<Self> {
        let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: a fresh mapping overlaps nothing.
        let start = unsafe { rustix::mm::mmap_anonymous(null_mut(), size, protection, flags) };
        Ok(Self { start: start.map_err(|why| call_error("mmap", why))?.expose_provenance(), size })
    }

    #[inline]
    pub fn start(&self) -> usize {
        self.start
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// A later `write` ends the process.
    pub fn make_read_only(&mut self) -> io::Result<()> {
        // SAFETY: the pages are this mapping's, and no reference to them exists.
        unsafe { rustix::mm::mprotect(self.start as *mut _, self.size, MprotectFlags::READ) }
            .map_err(|why| call_error("mprotect", why))
    }

    /// For a range that no posted operation covers.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        // SAFETY: the range is inside the mapping.
        unsafe { self.range(offset, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// As for `write`.
    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        // SAFETY: the range is inside the mapping.
        unsafe { std::slice::from_raw_parts(self.range(offset, len), len) }.to_vec()
    }

    fn range(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.size && len <= self.size - offset);
        (self.start + offset) as *mut u8
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` mapped it. Pinned pages stay the adapter's until they are deregistered.
        let _ = unsafe { rustix::mm::munmap(self.start as *mut _, self.size) };
    }
}
