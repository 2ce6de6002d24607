//! Memory that an adapter may use.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::sys::{IBV_ACCESS_RELAXED_ORDERING, ibv_access_flags, ibv_mr};
use super::{Device, VerbsPtr};

pub(crate) struct MemoryRegion {
    device: Arc<Device>,
    raw: VerbsPtr<ibv_mr>,
    is_released: AtomicBool,
    pub local_key: u32,
    pub remote_key: u32,
}

impl MemoryRegion {
    /// Touches no memory. It is work requests that do, so it is their posting that is unsafe.
    pub(crate) fn new(device: &Arc<Device>, start: usize, len: usize, rights: ibv_access_flags) -> io::Result<Self> {
        let rights = rights | if device.relaxed_ordering { IBV_ACCESS_RELAXED_ORDERING } else { 0 };
        // SAFETY: the kernel checks the range, and the keys are written before the call returns.
        unsafe {
            let raw = VerbsPtr::new(
                "ibv_reg_mr",
                (device.library.reg_mr)(device.domain.raw(), start as *mut _, len, rights),
            )?;
            let (local_key, remote_key) = ((*raw.raw()).lkey, (*raw.raw()).rkey);
            Ok(Self { device: device.clone(), raw, is_released: false.into(), local_key, remote_key })
        }
    }

    /// Deregisters it now. Work requests that use its keys then fail.
    pub(crate) fn release(&self) {
        if !self.is_released.swap(true, Relaxed) {
            // SAFETY: the region is live, and this is its one release.
            unsafe { (self.device.library.dereg_mr)(self.raw.raw()) };
        }
    }
}

impl Drop for MemoryRegion {
    fn drop(&mut self) {
        self.release();
    }
}
