//! Memory that an adapter may use.

use std::io;
use std::sync::Arc;

use super::sys::{ibv_access_flags, ibv_mr};
use super::{Device, VerbsPtr};

pub(crate) struct MemoryRegion {
    device: Arc<Device>,
    raw: VerbsPtr<ibv_mr>,
    pub local_key: u32,
    pub remote_key: u32,
}

impl MemoryRegion {
    /// Touches no memory. It is work requests that do, so it is their posting that is unsafe.
    pub(crate) fn new(device: &Arc<Device>, start: usize, len: usize, rights: ibv_access_flags) -> io::Result<Self> {
        // SAFETY: the kernel checks the range, and the keys are written before the call returns.
        unsafe {
            let raw = VerbsPtr::new(
                "ibv_reg_mr",
                (device.library.reg_mr)(device.domain.raw(), start as *mut _, len, rights),
            )?;
            Ok(Self { device: device.clone(), local_key: (*raw.raw()).lkey, remote_key: (*raw.raw()).rkey, raw })
        }
    }
}

impl Drop for MemoryRegion {
    fn drop(&mut self) {
        // SAFETY: the region is live, and this is its one release.
        unsafe { (self.device.library.dereg_mr)(self.raw.raw()) };
    }
}
