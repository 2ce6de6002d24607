//! Loading libfabric.

use std::ffi::{c_char, c_int, c_void};
use std::fmt;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use gasnet_base::system::disposition::Disposition;
use gasnet_base::system::loader::{Scope, text};
use gasnet_base::{Error, Result};

use super::sys::{fi_fabric_attr, fi_info, fid_fabric};

/// Later libraries keep this version's behaviour for us. Its structs are those of 1.17, which `sys` describes. Below it,
/// efa does not use the RDMA of its older devices.
const NEWEST_API: u32 = 1 << 16 | 18;

type GetInfo = unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "libfabric {}.{}", self.0, self.1)
    }
}

pub(crate) struct Library {
    version: u32,
    pub(super) getinfo: GetInfo,
    pub(super) dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub(super) freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub(super) fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    /// The first call runs `prepare`, then loads the library for good.
    pub(crate) fn load(prepare: impl FnOnce()) -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Library>> = OnceLock::new();
        let load = || {
            prepare();
            keeping_signal_handlers(Self::open)
        };
        LOADED.get_or_init(load).as_ref().map_err(Error::clone)
    }

    fn open() -> Result<Self> {
        let failure = |call, why, cure| Error::unavailable(format!("cannot load libfabric: {call}: {why}; {cure}"));
        let scope = Scope::load(c"libfabric.so.1", libc::RTLD_LOCAL)
            .map_err(|why| failure("dlopen", why, "install libfabric, or add its directory to LD_LIBRARY_PATH"))?;
        let library = Self::resolve(scope).map_err(|why| failure("dlvsym", why, "install libfabric 1.15 or later"))?;
        // The first query loads the providers, some of which install handlers too.
        let mut providers = null_mut();
        // SAFETY: the node, the service and the hints may be null, and so may the list that is freed.
        unsafe {
            (library.getinfo)(library.api(), null(), null(), super::sys::FI_PROV_ATTR_ONLY, null(), &mut providers);
            (library.freeinfo)(providers);
        }
        Ok(library)
    }

    fn resolve(scope: Scope) -> Result<Self, String> {
        // SAFETY: each symbol version fixes its function's signature.
        unsafe {
            Ok(Self {
                version: scope.versioned_function::<extern "C" fn() -> u32>(c"fi_version", c"FABRIC_1.0")?(),
                getinfo: scope.versioned_function(c"fi_getinfo", c"FABRIC_1.3")?,
                dupinfo: scope.versioned_function(c"fi_dupinfo", c"FABRIC_1.3")?,
                freeinfo: scope.versioned_function(c"fi_freeinfo", c"FABRIC_1.3")?,
                fabric: scope.versioned_function(c"fi_fabric", c"FABRIC_1.1")?,
                strerror: scope.versioned_function(c"fi_strerror", c"FABRIC_1.0")?,
            })
        }
    }

    pub(super) fn api(&self) -> u32 {
        self.version.min(NEWEST_API)
    }

    pub(crate) fn version(&self) -> Version {
        Version(self.version >> 16, self.version & 0xFFFF)
    }

    /// The library's words for an error number of either sign.
    pub(super) fn explain(&self, code: isize) -> String {
        // SAFETY: it returns a static string for any number.
        unsafe { text((self.strerror)(code.unsigned_abs() as c_int)) }
    }
}

/// The psm libraries, which libfabric may link, take over fatal signals as they load, and would hide the client's
/// handlers and our own.
fn keeping_signal_handlers<T>(load: impl FnOnce() -> T) -> T {
    let signals = [libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGINT, libc::SIGSEGV, libc::SIGTERM];
    let before = signals.map(|signal| (signal, Disposition::of(signal)));
    let loaded = load();
    before.iter().for_each(|(signal, disposition)| disposition.restore(*signal));
    loaded
}
