//! The MPI library that the program itself is linked with, if any. Once that is initialised it owns the connection
//! to the process manager, so the contact info travels through it.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use gasnet_base::system::loader::{self, Scope};
use gasnet_base::{Error, Rank, Result};

use super::{ProcessManager, socket};
use crate::settings::{self, MpiThread};

/// A pointer in Open MPI's family and an `int` in MPICH's. Both travel in one register.
type Handle = usize;
type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
type CommQuery = unsafe extern "C" fn(Handle, *mut c_int) -> c_int;
type InitThread = unsafe extern "C" fn(*mut c_int, *mut *mut *mut c_char, c_int, *mut c_int) -> c_int;
type Abort = unsafe extern "C" fn(Handle, c_int) -> c_int;
type Bcast = unsafe extern "C" fn(*mut u8, c_int, Handle, c_int, Handle) -> c_int;

const MPICH_COMM_WORLD: Handle = 0x4400_0000;
const MPICH_BYTE: Handle = 0x4c00_010d;
/// Every descendant of MPICH exports this.
const MPICH_MARK: &CStr = c"MPIR_Dup_fn";
const LONGEST_TEXT: usize = 1024;

struct Mpi {
    rank: Rank,
    size: Rank,
    world: Handle,
    byte: Handle,
    bcast: Bcast,
}

/// None if the program has no MPI.
fn ask(name: &CStr) -> Option<bool> {
    let mut flag = 0;
    // SAFETY: callers name `MPI_Initialized` or `MPI_Finalized`, which may be called at any time.
    unsafe { Scope::PROGRAM.function::<Query>(name)?(&mut flag) };
    Some(flag != 0)
}

pub(super) fn was_initialized() -> bool {
    ask(c"MPI_Initialized") == Some(true)
}

pub(super) fn is_running() -> bool {
    was_initialized() && ask(c"MPI_Finalized") == Some(false)
}

pub(crate) fn is_linked() -> bool {
    Scope::PROGRAM.address(c"MPI_Finalize").is_some()
}

/// Clients of the original leave this to `gasnet_exit`, and `mpirun` fails a job that skips it.
pub(crate) fn finalize(was_linked_at_init: bool) {
    // Looking a symbol up allocates, which the exit of a program without MPI must not.
    if !was_linked_at_init && !loader::is_loaded(b"libmpi") {
        return;
    }
    // SAFETY: this is the function's type, and MPI is running.
    unsafe {
        if let Some(finalize) =
            Scope::PROGRAM.function::<unsafe extern "C" fn() -> c_int>(c"MPI_Finalize").filter(|_| is_running())
        {
            finalize();
        }
    }
}

pub(super) fn open() -> Result<Box<dyn ProcessManager>> {
    if socket::serves_one_client_only() { start_and_open() } else { open_running() }
}

/// Initialises the program's MPI, if it has one and has not.
pub(super) fn start_and_open() -> Result<Box<dyn ProcessManager>> {
    match ask(c"MPI_Initialized") {
        Some(false) => initialize(settings::MPI_THREAD.read()?),
        Some(true) => {}
        None => return Err(Error::unavailable("the program links none")),
    }
    open_running()
}

fn open_running() -> Result<Box<dyn ProcessManager>> {
    if !is_running() {
        return Err(Error::unavailable("the program has not initialised it"));
    }
    match world() {
        Some(mpi) if mpi.size > 1 || super::identity().is_some() => Ok(Box::new(mpi)),
        Some(_) => Err(Error::unavailable("it runs alone")),
        None => Err(Error::unavailable("it descends from neither Open MPI nor MPICH")),
    }
}

fn initialize(level: MpiThread) {
    // SAFETY: this is the function's type. Both families number the levels from 0, in the order of `MpiThread`.
    unsafe {
        if let Some(init) = Scope::PROGRAM.function::<InitThread>(c"MPI_Init_thread") {
            init(null_mut(), null_mut(), level as c_int, &mut 0);
        }
    }
}

fn world() -> Option<Mpi> {
    let program = Scope::PROGRAM;
    let (world, byte) = match program.address(c"ompi_mpi_comm_world") {
        Some(world) => (world as Handle, program.address(c"ompi_mpi_byte")? as Handle),
        None => program.address(MPICH_MARK).map(|_| (MPICH_COMM_WORLD, MPICH_BYTE))?,
    };
    let (mut rank, mut size) = (0, 0);
    // SAFETY: these are the functions' types, and the handle is of this library's family.
    let bcast = unsafe {
        program.function::<CommQuery>(c"MPI_Comm_rank")?(world, &mut rank);
        program.function::<CommQuery>(c"MPI_Comm_size")?(world, &mut size);
        program.function(c"MPI_Bcast")?
    };
    Some(Mpi { rank: rank.cast_unsigned(), size: size.cast_unsigned(), world, byte, bcast })
}

impl ProcessManager for Mpi {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> Rank {
        self.size
    }

    fn broadcast(&self, text: Option<&str>) -> Result<String> {
        let mut buffer = text.unwrap_or_default().as_bytes().to_vec();
        buffer.resize(LONGEST_TEXT, 0);
        // SAFETY: the buffer has the length that is passed.
        match unsafe { (self.bcast)(buffer.as_mut_ptr(), LONGEST_TEXT as c_int, self.byte, 0, self.world) } {
            0 => Ok(String::from_utf8_lossy(&buffer).trim_end_matches('\0').to_owned()),
            code => Err(Error::failed(format!("MPI_Bcast failed with code {code}"))),
        }
    }

    fn finalize(&self, _: bool) {}

    fn abort(&self, status: i32) {
        // SAFETY: this is the function's type, and MPI is running.
        unsafe {
            if let Some(abort) = Scope::PROGRAM.function::<Abort>(c"MPI_Abort").filter(|_| is_running()) {
                abort(self.world, status);
            }
        }
    }
}
