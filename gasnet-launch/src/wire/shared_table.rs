//! The result of an all-gather as a sealed file in memory, which all ranks of a host map.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::ptr::null_mut;

use gasnet_base::bootstrap::RankTable;
use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use zerocopy::IntoBytes;

/// A smaller table costs a rank less than its mapping would.
const LEAST_SHARED: usize = 4096;
const SEALS: SealFlags = SealFlags::WRITE.union(SealFlags::SHRINK);

/// `None` if each rank is to make its own copy.
pub(crate) fn create(table: &RankTable) -> Option<OwnedFd> {
    let bytes = table.block().as_bytes();
    // Past this limit the kernel sends a signal in place of an error.
    if bytes.len() < LEAST_SHARED || getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes.len() as u64)
    {
        return None;
    }
    let mut file = File::from(fs::memfd_create("gasnet-table", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).ok()?);
    file.write_all(bytes).ok()?;
    fs::fcntl_add_seals(&file, SEALS).ok().map(|()| file.into())
}

pub(crate) fn map(file: &OwnedFd) -> io::Result<RankTable> {
    let invalid = || io::Error::from(io::ErrorKind::InvalidData);
    if !fs::fcntl_get_seals(file)?.contains(SEALS) {
        return Err(invalid());
    }
    let words = fs::fstat(file)?.st_size as usize / size_of::<u32>();
    // SAFETY: a fresh mapping overlaps nothing. Pages that are never written stay those of the file.
    let start = unsafe { mm::mmap(null_mut(), words * size_of::<u32>(), ProtFlags::READ, MapFlags::PRIVATE, file, 0) }?;
    RankTable::from_block(MappedWords { start: start.expose_provenance(), words }).ok_or_else(invalid)
}

struct MappedWords {
    start: usize,
    words: usize,
}

impl AsRef<[u32]> for MappedWords {
    fn as_ref(&self) -> &[u32] {
        // SAFETY: the mapping lasts until the drop, and the seals keep its file from changing.
        unsafe { std::slice::from_raw_parts(self.start as *const u32, self.words) }
    }
}

impl Drop for MappedWords {
    fn drop(&mut self) {
        // SAFETY: `map` made the mapping, and no reference to it is left.
        let _ = unsafe { mm::munmap(self.start as *mut _, self.words * size_of::<u32>()) };
    }
}
