//! PMIx, through the few calls whose ABI has not changed since version 2. The library counts its users, so the
//! program's MPI may use it too.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

use gasnet_base::settings::given;
use gasnet_base::system::SignalsBlocked;
use gasnet_base::system::loader::Scope;
use gasnet_base::{Error, Rank, Result};

use super::{CONTACT_KEY, ProcessManager, pmix_search};
use crate::settings;

/// Open MPI renames the symbols of the copy that it embeds.
const SYMBOL_PREFIXES: [&str; 2] = ["", "OPAL_MCA_PMIX3X_"];
const RANK_WILDCARD: u32 = u32::MAX - 1;
const SCOPE_GLOBAL: u8 = 3;
const TYPE_BOOL: u16 = 1;
const TYPE_STRING: u16 = 3;
const TYPE_UINT32: u16 = 14;

#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
union Data {
    flag: bool,
    uint32: u32,
    string: *const c_char,
    whole: [usize; 3],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

#[derive(Clone, Copy)]
struct Calls {
    init: unsafe extern "C" fn(*mut Process, *mut Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *mut Process, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

struct Pmix {
    calls: Calls,
    me: Process,
    size: Rank,
}

pub(super) fn open() -> Result<Box<dyn ProcessManager>> {
    given("PMIX_RANK").ok_or_else(|| Error::unavailable("PMIX_RANK is not set"))?;
    let name = settings::PMIX_LIBRARY.read()?;
    let calls = Calls::load(Path::new(&name)).or_else(|why| {
        let is_chosen = settings::PMIX_LIBRARY.info.given().is_some();
        let found = (!is_chosen).then(|| pmix_search::candidates().find_map(|file| Calls::load(&file).ok()));
        found
            .flatten()
            .ok_or_else(|| Error::unavailable(format!("{why}; GASNET_PMIX_LIBRARY names the launcher's own library")))
    })?;
    let mut pmix = Pmix { calls, me: Process { namespace: [0; 256], rank: 0 }, size: 0 };
    let _inherited_by_its_thread = SignalsBlocked::new();
    // SAFETY: the process is filled in, and there are no attributes.
    calls.check("PMIx_Init", unsafe { (calls.init)(&mut pmix.me, null_mut(), 0) })?;
    // SAFETY: `get` has checked the type.
    pmix.size = unsafe { pmix.get(RANK_WILDCARD, c"pmix.job.size", TYPE_UINT32)?.uint32 };
    Ok(Box::new(pmix))
}

impl Calls {
    fn load(file: &Path) -> Result<Self, String> {
        // Global, because the library's plug-ins look for its symbols there.
        let library = Scope::load(&CString::new(file.as_os_str().as_bytes()).unwrap_or_default(), libc::RTLD_GLOBAL)?;
        let found = SYMBOL_PREFIXES.into_iter().find_map(|prefix| Self::find(library, prefix));
        found.ok_or_else(|| format!("{} lacks a function", file.display()))
    }

    fn find(library: Scope, prefix: &str) -> Option<Self> {
        let name = |call| CString::new(format!("{prefix}PMIx_{call}")).unwrap_or_default();
        // SAFETY: the fields have the types that pmix.h declares.
        unsafe {
            Some(Self {
                init: library.function(&name("Init"))?,
                put: library.function(&name("Put"))?,
                commit: library.function(&name("Commit"))?,
                fence: library.function(&name("Fence"))?,
                get: library.function(&name("Get"))?,
                finalize: library.function(&name("Finalize"))?,
                abort: library.function(&name("Abort"))?,
                error_string: library.function(&name("Error_string"))?,
            })
        }
    }

    fn check(&self, call: &str, status: c_int) -> Result<()> {
        // SAFETY: every status has a static string.
        let words = || unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        if status == 0 { Ok(()) } else { Err(Error::failed(format!("{call} failed: {}", words()))) }
    }
}

impl Pmix {
    /// The value is never freed, since versions differ on how, and there are only two.
    fn get(&self, rank: u32, key: &CStr, kind: u16) -> Result<Data> {
        let mut value = null_mut();
        // SAFETY: the arguments are valid for the call, which on success leaves a valid value.
        let value = unsafe {
            let status = (self.calls.get)(&Process { rank, ..self.me }, key.as_ptr(), null(), 0, &mut value);
            self.calls.check("PMIx_Get", status)?;
            value.as_ref()
        };
        let value = value.filter(|value| value.kind == kind);
        value.map(|value| value.data).ok_or_else(|| Error::failed(format!("PMIx_Get of {key:?} gave another type")))
    }
}

impl ProcessManager for Pmix {
    fn rank(&self) -> Rank {
        self.me.rank
    }

    fn size(&self) -> Rank {
        self.size
    }

    fn broadcast(&self, text: Option<&str>) -> Result<String> {
        let calls = &self.calls;
        let mut collect =
            Info { key: [0; 512], flags: 0, value: Value { kind: TYPE_BOOL, data: Data { whole: [0; 3] } } };
        collect.key[.."pmix.collect".len()].copy_from_slice(b"pmix.collect");
        collect.value.data.flag = true;
        let string = text.map(|text| CString::new(text).unwrap_or_default());
        // SAFETY: the library copies what it is given, and `get` has checked that its value is a string.
        unsafe {
            if let Some(string) = &string {
                let mut value = Value { kind: TYPE_STRING, data: Data { string: string.as_ptr() } };
                calls.check("PMIx_Put", (calls.put)(SCOPE_GLOBAL, CONTACT_KEY.as_ptr(), &mut value))?;
                calls.check("PMIx_Commit", (calls.commit)())?;
            }
            calls.check("PMIx_Fence", (calls.fence)(&Process { rank: RANK_WILDCARD, ..self.me }, 1, &collect, 1))?;
            match text {
                Some(text) => Ok(text.to_owned()),
                None => Ok(CStr::from_ptr(self.get(0, CONTACT_KEY, TYPE_STRING)?.string).to_string_lossy().into()),
            }
        }
    }

    fn finalize(&self, _: bool) {
        // SAFETY: this pairs with `init`, and there are no attributes.
        unsafe { (self.calls.finalize)(null(), 0) };
    }

    fn abort(&self, status: i32) {
        // SAFETY: the message is a string, and no process stands for all.
        unsafe { (self.calls.abort)(status, c"GASNet ends the job".as_ptr(), null_mut(), 0) };
    }
}
