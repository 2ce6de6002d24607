//! Functions that are found at run time.

use std::ffi::{CStr, c_void};

/// Where to look for symbols. A library stays loaded for good.
#[derive(Clone, Copy)]
pub struct Scope(*mut c_void);

impl Scope {
    /// Everything that the program has loaded.
    pub const PROGRAM: Self = Self(libc::RTLD_DEFAULT);

    pub fn load(name: &CStr) -> Result<Self, String> {
        // SAFETY: the name is a string, and so is the error that follows a failure.
        unsafe {
            // Global, because the library's plug-ins look for its symbols there.
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL);
            if handle.is_null() {
                Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into())
            } else {
                Ok(Self(handle))
            }
        }
    }

    pub fn address(self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is never closed, and the name is a string.
        Some(unsafe { libc::dlsym(self.0, name.as_ptr()) }).filter(|address| !address.is_null())
    }

    /// # Safety
    /// `F` must be the pointer type of the function.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
        // SAFETY: the caller vouches for the type.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}
