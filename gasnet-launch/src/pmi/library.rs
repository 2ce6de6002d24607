//! PMI-2 through a library. Cray's has no other way in: `srun --mpi=cray_shasta` and PALS serve no socket.

use std::ffi::{CStr, CString, c_char, c_int};

use gasnet_base::settings::given;
use gasnet_base::system::SignalsBlocked;
use gasnet_base::system::loader::Scope;
use gasnet_base::{Error, Rank, Result};

use super::{CONTACT_KEY, ProcessManager, mpi};
use crate::settings;

/// Cray's has the PMI-2 calls under both names. Slurm's and Flux's, which may come first on the loader's path, have
/// them only under the second.
const CRAY_LIBRARIES: [&str; 4] =
    ["libpmi.so.0", "/opt/cray/pe/lib64/libpmi.so.0", "/opt/cray/pe/lib64/libpmi2.so.0", "libpmi2.so.0"];
/// `PMI2_MAX_VALLEN`.
const LONGEST_VALUE: usize = 1024;

struct Calls {
    is_crays: bool,
    init: unsafe extern "C" fn(*mut c_int, *mut c_int, *mut c_int, *mut c_int) -> c_int,
    job_id: unsafe extern "C" fn(*mut u8, c_int) -> c_int,
    put: unsafe extern "C" fn(*const c_char, *const c_char) -> c_int,
    fence: unsafe extern "C" fn() -> c_int,
    get: unsafe extern "C" fn(*const u8, c_int, *const c_char, *mut u8, c_int, *mut c_int) -> c_int,
    finalize: unsafe extern "C" fn() -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char) -> c_int,
}

struct Pmi2 {
    calls: Calls,
    rank: Rank,
    size: Rank,
}

pub(super) fn open() -> Result<Box<dyn ProcessManager>> {
    let chosen = settings::PMI_LIBRARY.read()?;
    let names = chosen.as_deref().map_or(CRAY_LIBRARIES.to_vec(), |name| vec![name]);
    let mut failures = Vec::new();
    let found =
        names.into_iter().find_map(|name| Some((name, Calls::load(name).map_err(|why| failures.push(why)).ok()?)));
    let (name, calls) = found.ok_or_else(|| {
        Error::unavailable(format!("{}; GASNET_PMI_LIBRARY names the launcher's own library", failures.join(", ")))
    })?;
    let (mut size, mut rank) = (0, 0);
    let _inherited_by_its_threads = SignalsBlocked::new();
    // SAFETY: each argument is an integer to fill in.
    check("PMI2_Init", unsafe { (calls.init)(&mut 0, &mut size, &mut rank, &mut 0) })?;
    // Another launcher's library finds no server, and runs as a job of one rank.
    if chosen.is_none() && (given("PALS_RANKID") != Some(rank.to_string()) || size == 1 && !calls.is_crays) {
        return Err(Error::unavailable(format!(
            "{name} takes this process for rank {rank} of {size}, so it is not Cray's"
        )));
    }
    Ok(Box::new(Pmi2 { calls, rank: rank.cast_unsigned(), size: size.cast_unsigned() }))
}

impl Calls {
    fn load(name: &str) -> Result<Self, String> {
        let library = Scope::load(&CString::new(name).unwrap_or_default(), libc::RTLD_LOCAL)?;
        // SAFETY: the fields have the types that pmi2.h declares.
        let find = || unsafe {
            Some(Self {
                is_crays: library.address(c"PMI_Get_numpes_on_smp").is_some(),
                init: library.function(c"PMI2_Init")?,
                job_id: library.function(c"PMI2_Job_GetId")?,
                put: library.function(c"PMI2_KVS_Put")?,
                fence: library.function(c"PMI2_KVS_Fence")?,
                get: library.function(c"PMI2_KVS_Get")?,
                finalize: library.function(c"PMI2_Finalize")?,
                abort: library.function(c"PMI2_Abort")?,
            })
        };
        find().ok_or_else(|| format!("{name} lacks the PMI-2 calls"))
    }
}

fn check(call: &str, status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::failed(format!("{call} failed with code {status}"))) }
}

impl ProcessManager for Pmi2 {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> Rank {
        self.size
    }

    fn broadcast(&self, text: Option<&str>) -> Result<String> {
        let (calls, key, room) = (&self.calls, CONTACT_KEY.as_ptr(), LONGEST_VALUE as c_int);
        let (mut job, mut value) = ([0; LONGEST_VALUE + 1], [0; LONGEST_VALUE + 1]);
        // SAFETY: the library copies the strings, and each buffer has a terminator beyond the room that is passed.
        unsafe {
            if let Some(text) = text {
                check("PMI2_KVS_Put", (calls.put)(key, CString::new(text).unwrap_or_default().as_ptr()))?;
                return check("PMI2_KVS_Fence", (calls.fence)()).map(|()| text.to_owned());
            }
            check("PMI2_KVS_Fence", (calls.fence)())?;
            check("PMI2_Job_GetId", (calls.job_id)(job.as_mut_ptr(), room))?;
            check("PMI2_KVS_Get", (calls.get)(job.as_ptr(), 0, key, value.as_mut_ptr(), room, &mut 0))?;
        }
        Ok(CStr::from_bytes_until_nul(&value).unwrap_or_default().to_string_lossy().into())
    }

    fn finalize(&self, _: bool) {
        // The program's MPI shares the library, and has finalised it or will.
        if !mpi::was_initialized() {
            // SAFETY: this pairs with `init`.
            unsafe { (self.calls.finalize)() };
        }
    }

    fn abort(&self, _: i32) {
        // SAFETY: the message is a string, and the flag stands for the whole job.
        unsafe { (self.calls.abort)(1, c"GASNet ends the job".as_ptr()) };
    }
}
