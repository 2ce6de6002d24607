//! The one anonymous file that a neighborhood shares. It has no name, so it needs no `/dev/shm` and cannot be left
//! behind.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::null_mut;

use gasnet_base::{Error, PAGE, Result};
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
use rustix::process::{Resource, getrlimit};

use crate::mailbox::{Mailbox, Mailboxes};
use crate::overflow::Queue;

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// The mailboxes come first in the file, then the overflow queues, then the segments.
pub struct Arena {
    file: OwnedFd,
    neighbors: usize,
}

impl Arena {
    pub fn create(neighbors: usize) -> Result<Self> {
        let file = memfd_create("gasnet", MemfdFlags::CLOEXEC)
            .map_err(|cause| Error::failed(format!("cannot create shared memory: {cause}; see `ulimit -n`")))?;
        let arena = Self { file, neighbors };
        arena.grow(arena.mailbox_bytes())?;
        Ok(arena)
    }

    pub fn adopt(file: OwnedFd, neighbors: usize) -> Self {
        Self { file, neighbors }
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    fn mailbox_bytes(&self) -> usize {
        let queues = Mailboxes::queue_count(self.neighbors);
        (self.neighbors * size_of::<Mailbox>() + queues * size_of::<Queue>()).next_multiple_of(PAGE)
    }

    fn grow(&self, bytes: usize) -> Result<()> {
        // Past this limit the kernel sends a signal in place of an error.
        if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&limit| limit < bytes as u64) {
            return Err(Error::failed(format!(
                "shared memory needs {bytes} bytes, but the file size limit is {limit}; raise it with `ulimit -f`"
            )));
        }
        ftruncate(&self.file, bytes as u64).map_err(|cause| cannot_map(bytes, cause))
    }

    pub fn map_mailboxes(&self) -> Result<Mailboxes> {
        let bytes = self.mailbox_bytes();
        // SAFETY: a new mapping overlaps nothing and is never unmapped. Zeros are a valid `Mailbox` or `Queue`, and all that
        // other processes change in one is atomic or in a cell.
        unsafe {
            let start = mmap(null_mut(), bytes, READ_WRITE, MapFlags::SHARED, &self.file, 0)
                .map_err(|cause| cannot_map(bytes, cause))?;
            let all = std::slice::from_raw_parts(start.cast::<Mailbox>(), self.neighbors);
            let queues = start.byte_add(size_of_val(all)).cast();
            Ok(Mailboxes { all, queues: std::slice::from_raw_parts(queues, Mailboxes::queue_count(self.neighbors)) })
        }
    }

    /// Maps each segment before a page that faults, and returns where they start.
    pub fn map_segments(&self, sizes: &[usize]) -> Result<Vec<usize>> {
        let is_shared = sizes.len() > 1;
        let mut offset = self.mailbox_bytes();
        if is_shared {
            self.grow(offset + sizes.iter().sum::<usize>())?;
        }
        let map = |&size: &usize| {
            if size == 0 {
                return Ok(0);
            }
            let lazy = MapFlags::PRIVATE | MapFlags::NORESERVE;
            // SAFETY: the fixed mapping replaces only the reservation that was just made for it.
            let start = unsafe {
                mmap_anonymous(null_mut(), size + PAGE, ProtFlags::empty(), lazy).and_then(|start| match is_shared {
                    true => {
                        mmap(start, size, READ_WRITE, MapFlags::SHARED | MapFlags::FIXED, &self.file, offset as u64)
                    }
                    // Private memory can have transparent huge pages.
                    false => mmap_anonymous(start, size, READ_WRITE, lazy | MapFlags::FIXED),
                })
            };
            offset += size;
            start.map(|start| start.expose_provenance()).map_err(|cause| cannot_map(size, cause))
        };
        sizes.iter().map(map).collect()
    }
}

fn cannot_map(bytes: usize, cause: Errno) -> Error {
    Error::failed(format!(
        "cannot map {bytes} bytes of shared memory: {cause}; see `ulimit -v`, or lower GASNET_MAX_SEGSIZE"
    ))
}
