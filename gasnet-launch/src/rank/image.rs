//! The file that this code was loaded from.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const GNU_BUILD_ID: u32 = 3;

fn file_name() -> Option<&'static CStr> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` fills in `info` when it succeeds, and the name lasts as long as this code is loaded.
    unsafe {
        libc::dladdr(file_name as *const c_void, info.as_mut_ptr());
        let name = info.assume_init().dli_fname;
        (!name.is_null()).then(|| CStr::from_ptr(name))
    }
}

/// Exit handlers and threads run this code after the client's `dlclose`.
pub(super) fn keep_loaded() {
    let Some(name) = file_name() else { return };
    // SAFETY: `RTLD_NOLOAD` only finds what is already loaded.
    unsafe {
        libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        libc::dlerror();
    }
}

/// None where the static archive was linked.
pub(super) fn shared_library() -> Option<&'static Path> {
    let path = Path::new(OsStr::from_bytes(file_name()?.to_bytes()));
    (path.file_name()? == "libgasnet.so.1").then_some(path)
}

/// The version and, for a shared library, the linker's build id. Programs that hold the static archive have ids of
/// their own, and one job may run several.
pub(super) fn build() -> String {
    let mut id = Vec::<u8>::new();
    // SAFETY: the callback gets the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(find_build_id), (&raw mut id).cast()) };
    let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    [env!("CARGO_PKG_VERSION"), if id.is_empty() { "" } else { " build " }, &id].concat()
}

unsafe extern "C" fn find_build_id(info: *mut libc::dl_phdr_info, _: usize, id: *mut c_void) -> c_int {
    // SAFETY: the loader describes one loaded object, whose headers and note segments are mapped.
    unsafe {
        let info = &*info;
        let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let segments = |kind| {
            let of_kind = headers.iter().filter(move |header| header.p_type == kind);
            of_kind.map(|header| ((info.dlpi_addr + header.p_vaddr) as usize, header.p_memsz as usize))
        };
        let here = find_build_id as *const () as usize;
        if !segments(libc::PT_LOAD).any(|(start, length)| (start..start + length).contains(&here)) {
            return 0;
        }
        let is_the_program = *info.dlpi_name == 0;
        let mut notes = segments(libc::PT_NOTE).map(|(start, length)| std::slice::from_raw_parts(start as _, length));
        if let Some(found) = notes.find_map(build_id_in).filter(|_| !is_the_program) {
            *id.cast::<Vec<u8>>() = found.to_vec();
        }
    }
    1
}

fn build_id_in(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let mut word = || notes.split_off(..4)?.try_into().ok().map(u32::from_ne_bytes);
        let (name_length, length, kind) = (word()? as usize, word()? as usize, word()?);
        let name = notes.split_off(..name_length.next_multiple_of(4))?;
        let body = notes.split_off(..length.next_multiple_of(4))?;
        if kind == GNU_BUILD_ID && name == b"GNU\0" {
            return body.get(..length);
        }
    }
}
