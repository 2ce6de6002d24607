//! The anonymous file that a neighborhood shares. It has no name, so it needs no `/dev/shm` and cannot be left
//! behind. Segments on reserved huge pages lie in a second such file.

use std::ffi::c_void;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use gasnet_base::system::map_aligned;
use gasnet_base::system::memory::huge_page_limit;
use gasnet_base::{Error, PAGE, Result};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous};
use rustix::process::{Resource, getrlimit};

use crate::huge_pages::{HUGE_PAGE, HugeFile, PageKind, reserve_addresses};
use crate::mailbox::{Mailbox, Mailboxes};
use crate::overflow::OverflowQueue;

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// What a neighborhood keeps, once, about a rank of the job. Core gives the words their meaning.
pub type JobTableEntry = [AtomicU64; 7];

const JOB_TABLES: usize = 34;

/// Each is indexed by job rank, starts as zeros, and takes memory only where it is touched.
pub type JobTables = [&'static [JobTableEntry]; JOB_TABLES];

/// The mailboxes come first in the file, then the overflow queues, the job tables and the segments.
pub struct SharedFile {
    file: OwnedFd,
    huge_file: Option<HugeFile>,
    neighbors: usize,
    job_size: usize,
    has_segments: AtomicBool,
}

impl SharedFile {
    pub fn create(neighbors: usize, job_size: usize) -> Result<Self> {
        let file = memfd_create("gasnet", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).map_err(|cause| {
            Error::failed(format!("cannot create shared memory: memfd_create: {cause}; see `ulimit -n`"))
        })?;
        // The seal only guards against neighbors that disagree on sizes, so a sandbox may deny it.
        let _ = fcntl_add_seals(&file, SealFlags::SHRINK);
        let shared_file = Self::adopt((file, HugeFile::create().map(|huge| huge.0)), neighbors, job_size);
        shared_file.grow(shared_file.mailbox_bytes())?;
        Ok(shared_file)
    }

    pub fn adopt((file, huge_file): (OwnedFd, Option<OwnedFd>), neighbors: usize, job_size: usize) -> Self {
        Self { file, huge_file: huge_file.map(HugeFile), neighbors, job_size, has_segments: AtomicBool::new(false) }
    }

    pub fn files(&self) -> Vec<BorrowedFd<'_>> {
        std::iter::once(&self.file).chain(self.huge_file.as_ref().map(|huge| &huge.0)).map(AsFd::as_fd).collect()
    }

    fn mailbox_bytes(&self) -> usize {
        self.job_table_offset() + (JOB_TABLES * self.job_size * size_of::<JobTableEntry>()).next_multiple_of(PAGE)
    }

    fn job_table_offset(&self) -> usize {
        let queues = Mailboxes::queue_count(self.neighbors);
        (self.neighbors * size_of::<Mailbox>() + queues * size_of::<OverflowQueue>()).next_multiple_of(PAGE)
    }

    fn grow(&self, bytes: usize) -> Result<()> {
        // Past this limit the kernel sends a signal in place of an error.
        if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&limit| limit < bytes as u64) {
            return Err(Error::failed(format!(
                "shared memory needs {bytes} bytes, but the file size limit is {limit}; raise it with `ulimit -f`"
            )));
        }
        ftruncate(&self.file, bytes as u64).map_err(|cause| cannot_map("ftruncate", bytes, cause))
    }

    pub fn map_mailboxes(&self) -> Result<(Mailboxes, JobTables)> {
        let bytes = self.mailbox_bytes();
        // SAFETY: a new mapping overlaps nothing and is never unmapped. Zeros are valid in all three parts, and all that
        // other processes change in one is atomic or in a cell.
        unsafe {
            let start = mmap(null_mut(), bytes, READ_WRITE, MapFlags::SHARED, &self.file, 0)
                .map_err(|cause| cannot_map("mmap", bytes, cause))?;
            let all = std::slice::from_raw_parts(start.cast::<Mailbox>(), self.neighbors);
            let queues = start.byte_add(size_of_val(all)).cast();
            let queues = std::slice::from_raw_parts(queues, Mailboxes::queue_count(self.neighbors));
            let entries = start.byte_add(self.job_table_offset()).cast();
            let entries: &[JobTableEntry] = std::slice::from_raw_parts(entries, JOB_TABLES * self.job_size);
            include_in_core_file(entries.as_ptr().addr(), size_of_val(entries), false);
            let job_tables = std::array::from_fn(|table| &entries[table * self.job_size..][..self.job_size]);
            Ok((Mailboxes { all, queues }, job_tables))
        }
    }

    /// The largest pages that this neighbor's segment can have. `sharers` divide any limit of their cgroup.
    pub fn find_huge_pages(&self, neighbor: usize, size: usize, sharers: usize) -> PageKind {
        let share = || huge_page_limit().map_or(u64::MAX, |bytes| bytes / sharers as u64);
        match &self.huge_file {
            _ if size < HUGE_PAGE => PageKind::Small,
            Some(huge) if size.next_multiple_of(HUGE_PAGE) as u64 <= share() && huge.reserve(neighbor, size) => {
                PageKind::Reserved
            }
            _ => PageKind::Transparent,
        }
    }

    /// Maps each segment before a page that faults, and returns where they start.
    pub fn map_segments(&self, sizes: &[usize], pages_of: impl Fn(usize) -> PageKind) -> Result<Vec<usize>> {
        let (is_shared, mut offset) = (self.neighbors > 1, self.mailbox_bytes());
        let end =
            sizes.iter().try_fold(offset, |end, &size| end.checked_add(size).filter(|_| size.is_multiple_of(PAGE)));
        let Some(end) = end.filter(|&end| sizes.len() == self.neighbors && isize::try_from(end).is_ok()) else {
            return Err(Error::bad_argument(format!(
                "{} neighbors need a segment size each, in whole pages that fit the address space, not {sizes:?}",
                self.neighbors
            )));
        };
        if self.has_segments.swap(true, Relaxed) {
            return Err(Error::bad_argument("the neighbors' segments are mapped already"));
        }
        if is_shared {
            self.grow(end)?;
        }
        let map = |(neighbor, &size): (usize, &usize)| {
            let start = match (pages_of(neighbor), &self.huge_file) {
                _ if size == 0 => return Ok(0),
                (PageKind::Reserved, Some(huge)) => huge.map(neighbor, size),
                // The kernel drops descriptors that it has no room for.
                (PageKind::Reserved, None) => Err(Errno::MFILE),
                (kind, _) => self.map_segment(is_shared.then_some(offset), size, kind == PageKind::Transparent),
            };
            offset += size;
            start.map(|start| start.expose_provenance()).map_err(|cause| cannot_map("mmap", size, cause))
        };
        sizes.iter().enumerate().map(map).collect()
    }

    /// Without an offset in the file the memory is private, which more hosts give transparent huge pages.
    fn map_segment(&self, offset: Option<usize>, size: usize, wants_huge_pages: bool) -> Result<*mut c_void, Errno> {
        let lazy = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the fixed mapping replaces only the reservation that was just made for it.
        unsafe {
            let start = match wants_huge_pages {
                true => reserve_addresses(size + PAGE, offset.unwrap_or(0))?,
                false => map_aligned(size + PAGE, PAGE, 0, ProtFlags::empty(), lazy)?,
            };
            match offset {
                Some(at) => mmap(start, size, READ_WRITE, MapFlags::SHARED | MapFlags::FIXED, &self.file, at as u64)?,
                None => mmap_anonymous(start, size, READ_WRITE, lazy | MapFlags::FIXED)?,
            };
            if wants_huge_pages {
                let _ = madvise(start, size, Advice::LinuxHugepage);
            }
            Ok(start)
        }
    }
}

/// Chooses whether a core file holds the pages that `bytes` at `start` touch. A dump fills in every page of shared
/// memory, so neighbors' would cost each rank their whole size. A sandbox may deny the call, which costs only that.
pub fn include_in_core_file(start: usize, bytes: usize, is_included: bool) {
    let (first, advice) = (
        start - start % rustix::param::page_size(),
        if is_included { Advice::LinuxDoDump } else { Advice::LinuxDontDump },
    );
    // SAFETY: this advice changes no memory.
    let _ = unsafe { madvise(std::ptr::without_provenance_mut(first), start + bytes - first, advice) };
}

fn cannot_map(call: &str, bytes: usize, cause: Errno) -> Error {
    Error::failed(format!(
        "cannot map {bytes} bytes of shared memory: {call}: {cause}; see `ulimit -v`, or lower GASNET_MAX_SEGSIZE"
    ))
}
