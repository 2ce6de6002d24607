//! An endpoint's registered memory.

use std::ffi::c_void;
use std::ptr::null_mut;

use gasnet_base::{Error, Result};
use gasnet_core::conduit::{Access, locked_memory_advice};

use super::endpoint::close;
use super::{Endpoint, call, sys};

/// A registration. It lasts until `deregister`, or until the endpoint closes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FabricRegion {
    pub handle: usize,
    pub key: u64,
    /// What a peer takes from an address to name it to the provider.
    pub base: usize,
}

impl Endpoint {
    /// # Safety
    /// The range stays mapped until `deregister`, or until the endpoint is dropped.
    pub(crate) unsafe fn register(&mut self, start: *mut u8, len: usize, access: Access) -> Result<FabricRegion> {
        let (outward, inward) = (sys::FI_SEND | sys::FI_WRITE, sys::FI_RECV | sys::FI_READ);
        let rights = u64::from(match access {
            Access::LocalRead => outward,
            Access::LocalWrite => outward | inward,
            Access::Remote => outward | inward | sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE,
        });
        let wanted = self.keys.vacant_key() as u64 + 1;
        let mut region: *mut sys::fid_mr = null_mut();
        // SAFETY: the caller keeps the range mapped, and the region is used only once it is open.
        let key = unsafe {
            let code = call!(self.domain, mr => reg(start.cast(), len, rights, 0, wanted, 0, &mut region, null_mut()));
            let mut step = ("fi_mr_reg", code);
            if code == 0 && self.info.binds_regions_to_endpoints() {
                step = ("fi_mr_bind", call!(region, fid.ops => bind(self.raw.cast(), 0)));
                if step.1 == 0 {
                    step = ("fi_mr_enable", call!(region, fid.ops => control(sys::FI_ENABLE as _, null_mut())));
                }
                if step.1 != 0 {
                    close(region);
                }
            }
            let (call, code) = step;
            if code != 0 {
                let text = self.failure(&format!("register {len} bytes at {start:p}"), call, code as isize);
                return Err(match -code {
                    libc::ENOMEM | libc::ENOSPC | libc::EAGAIN | libc::EPERM => {
                        Error::unavailable(format!("{text}; {}", locked_memory_advice()))
                    }
                    // A provider's registration cache asks for every right, which read-only memory cannot give.
                    libc::EFAULT if access == Access::LocalRead => Error::unavailable(text),
                    _ => Error::failed(text),
                });
            }
            (*region).key
        };
        let handle = region.expose_provenance();
        self.regions.insert(handle, self.keys.insert(()));
        Ok(FabricRegion { handle, key, base: if self.info.uses_virtual_addresses() { 0 } else { start.addr() } })
    }

    /// # Safety
    /// The handle is that of a live region.
    pub(crate) unsafe fn descriptor(handle: usize) -> *mut c_void {
        // SAFETY: the caller's promise.
        unsafe { (*std::ptr::with_exposed_provenance::<sys::fid_mr>(handle)).mem_desc }
    }

    /// # Safety
    /// No operation uses the region, now or later.
    pub(crate) unsafe fn deregister(&mut self, handle: usize) {
        if let Some(slot) = self.regions.remove(&handle) {
            self.keys.remove(slot);
            // SAFETY: it was in the table, so it is open.
            unsafe { close(std::ptr::with_exposed_provenance_mut::<sys::fid_mr>(handle)) }
        }
    }
}
