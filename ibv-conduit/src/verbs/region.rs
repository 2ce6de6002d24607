//! Memory that an adapter may use.

use std::io;
use std::ptr::null_mut;
use std::sync::Arc;

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags};

use super::sys::{ibv_access_flags, ibv_mr};
use super::{Device, Handle};

pub struct Region {
    device: Arc<Device>,
    raw: Handle<ibv_mr>,
    pub local_key: u32,
    pub remote_key: u32,
}

impl Region {
    /// Touches no memory. It is work requests that do, so it is their posting that is unsafe.
    pub fn new(device: &Arc<Device>, start: usize, len: usize, rights: ibv_access_flags) -> io::Result<Self> {
        // SAFETY: the kernel checks the range, and the keys are written before the call returns.
        unsafe {
            let raw = Handle::new((device.library.reg_mr)(device.domain.raw(), start as *mut _, len, rights))?;
            Ok(Self { device: device.clone(), local_key: (*raw.raw()).lkey, remote_key: (*raw.raw()).rkey, raw })
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the region is live, and this is its one release.
        unsafe { (self.device.library.dereg_mr)(self.raw.raw()) };
    }
}

/// Zeroed pages of the conduit's own. The adapter writes them, so they are reached only through addresses.
pub struct Mapping {
    pub start: usize,
    pub len: usize,
}

impl Mapping {
    pub fn new(len: usize) -> io::Result<Self> {
        let (rights, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: a fresh mapping overlaps nothing.
        let start = unsafe { rustix::mm::mmap_anonymous(null_mut(), len, rights, flags) }?;
        Ok(Self { start: start.expose_provenance(), len })
    }

    pub fn make_read_only(&self) -> io::Result<()> {
        // SAFETY: the pages are this mapping's, and no reference to them exists.
        Ok(unsafe { rustix::mm::mprotect(self.start as *mut _, self.len, MprotectFlags::READ) }?)
    }

    /// For set-up, where the caller knows that no work request covers the range.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.len);
        // SAFETY: the range is inside the mapping.
        unsafe { ((self.start + offset) as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// As for `write`.
    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        assert!(offset + len <= self.len);
        // SAFETY: the range is inside the mapping.
        unsafe { std::slice::from_raw_parts((self.start + offset) as *const u8, len) }.to_vec()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` mapped it. Pinned pages stay the adapter's until they are deregistered.
        let _ = unsafe { rustix::mm::munmap(self.start as *mut _, self.len) };
    }
}
