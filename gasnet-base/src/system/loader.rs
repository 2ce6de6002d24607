//! Libraries and functions that are found at run time.

use std::ffi::{CStr, c_char, c_int, c_void};

/// Where to look for symbols. A library stays loaded for good.
#[derive(Clone, Copy)]
pub struct Scope(*mut c_void);

impl Scope {
    /// Everything that the program has loaded.
    pub const PROGRAM: Self = Self(libc::RTLD_DEFAULT);

    /// `visibility` is `RTLD_LOCAL` or `RTLD_GLOBAL`. An error is in the loader's words.
    pub fn load(name: &CStr, visibility: c_int) -> Result<Self, String> {
        // SAFETY: the name is a string.
        found(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | visibility) }).map(Self)
    }

    pub fn address(self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is never closed, and the name is a string.
        found(unsafe { libc::dlsym(self.0, name.as_ptr()) }).ok()
    }

    /// # Safety
    /// `F` is the type of a pointer to the function.
    pub unsafe fn function<F>(self, name: &CStr) -> Option<F> {
        // SAFETY: the caller's promise.
        self.address(name).map(|address| unsafe { as_function(address) })
    }

    /// # Safety
    /// `F` is the type of a pointer to that version of the function.
    pub unsafe fn versioned_function<F>(self, name: &CStr, version: &CStr) -> Result<F, String> {
        // SAFETY: the handle is never closed, the names are strings, and the caller vouches for the type.
        unsafe { found(libc::dlvsym(self.0, name.as_ptr(), version.as_ptr())).map(|address| as_function(address)) }
    }
}

/// Whether a loaded library's file name begins so. Unlike a search for a symbol, this does not allocate.
pub fn is_loaded(mut prefix: &[u8]) -> bool {
    unsafe extern "C" fn matches(info: *mut libc::dl_phdr_info, _: usize, prefix: *mut c_void) -> c_int {
        // SAFETY: the loader names one object, and passes on the pointer below.
        let (path, prefix) = unsafe { (CStr::from_ptr((*info).dlpi_name), *prefix.cast::<&[u8]>()) };
        path.to_bytes().rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(prefix)).into()
    }
    // SAFETY: the callback gets the slice that it expects.
    unsafe { libc::dl_iterate_phdr(Some(matches), (&raw mut prefix).cast()) != 0 }
}

fn found(result: *mut c_void) -> Result<*mut c_void, String> {
    // SAFETY: `dlerror` returns null or a string.
    if result.is_null() { Err(unsafe { text(libc::dlerror()) }) } else { Ok(result) }
}

/// # Safety
/// `F` is the type of a pointer to the function at `address`.
unsafe fn as_function<F>(address: *mut c_void) -> F {
    const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&address) }
}

/// A copy of a library's string. Null gives an empty one.
///
/// # Safety
/// The pointer is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into() }
}
