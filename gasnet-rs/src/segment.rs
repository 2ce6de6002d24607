//! Each rank's attached memory, and the typed segments that are cut from it.

use std::any::type_name;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use gasnet_base::{PAGE, Rank};
use gasnet_core::progress::{Context, SendFlags};
use gasnet_core::protocol;
use gasnet_core::protocol::rma::Remote;
use gasnet_core::topology::Target;

use crate::error::refuse;
use crate::pointer::Extent;
use crate::process::job;
use crate::{Error, GlobalPtr, Plain, Result, SharedCell, Team};

/// Segments share no cache line.
const LINE: usize = if cfg!(target_arch = "x86_64") { 64 } else { 128 };

static WINDOWS: OnceLock<Windows> = OnceLock::new();
/// The bytes of this rank's memory that segments have taken.
static USED: AtomicUsize = AtomicUsize::new(0);

/// A rank's memory as this process maps it. All zeros if it does not.
#[derive(Clone, Copy, Default)]
struct Window {
    start: usize,
    len: usize,
}

/// By rank in the world.
#[derive(Clone, Copy)]
pub(crate) struct Windows(&'static [Window]);

/// Collective over the job.
pub(crate) fn attach(cx: &Context, bytes: usize) -> Result<Windows> {
    protocol::attach(cx, &job().world, bytes, |_| (), |_| ()).map_err(Error::of)?;
    let window = |rank| {
        let memory = cx.engine.memory.primary_segment(rank)?;
        Some(Window { start: memory.mapped?, len: memory.len })
    };
    let all = (0..cx.engine.topology.size).map(|rank| window(rank).unwrap_or_default());
    Ok(*WINDOWS.get_or_init(|| Windows(Vec::from_iter(all).leak())))
}

impl Windows {
    /// Where the first `bytes` of the extent are in this process, if they are all mapped.
    #[inline(always)]
    pub(crate) fn find(self, extent: Extent, bytes: usize) -> Option<*mut u8> {
        let Window { start, len } = *self.0.get(extent.rank)?;
        let room = len.checked_sub(extent.offset)?;
        (bytes <= room && room > 0).then(|| std::ptr::with_exposed_provenance_mut(start + extent.offset))
    }

    pub(crate) fn own_address(extent: Extent, bytes: usize) -> Result<usize> {
        if bytes == 0 {
            // It is never read, and is aligned for any segment's type.
            return Ok(PAGE);
        }
        if WINDOWS.get().is_none_or(|_| extent.rank != job().world.rank() as usize) {
            refuse!("a pointer to rank {} is not local; use a put or a get", extent.rank);
        }
        Ok(remote(extent, bytes)?.address)
    }
}

/// The first `bytes` of the extent, once they are known to lie in its rank's memory.
#[inline]
pub(crate) fn remote(extent: Extent, bytes: usize) -> Result<Remote> {
    let (Extent { rank, offset, .. }, engine) = (extent, &job().engine);
    let Some(peer) = Rank::try_from(rank).ok().filter(|&peer| peer < engine.topology.size) else {
        refuse!("a pointer names rank {rank} of a job of {}; no segment gave it", engine.topology.size);
    };
    let (start, len) = engine.memory.primary_segment(peer).map_or((0, 0), |memory| (memory.start, memory.len));
    if offset > len || bytes > len - offset {
        refuse!("a pointer names {bytes} bytes at byte {offset} of rank {rank}, which has {len}; no segment gave it");
    }
    Ok(Remote { target: Target::primary(peer), address: start + offset, flags: SendFlags::REQUEST })
}

/// An array on each member of a team, which any rank may read and write. Its memory lasts as long as the job.
#[derive(Clone)]
pub struct Segment<T: 'static> {
    parts: Arc<[GlobalPtr<T>]>,
    local: &'static [SharedCell<T>],
}

impl<T: Plain> Segment<T> {
    /// The whole array of a member, by its rank in the team.
    #[inline]
    pub fn on(&self, rank: Rank) -> Result<GlobalPtr<T>> {
        #[cold]
        #[inline(never)]
        fn outside(rank: Rank, size: usize) -> Error {
            Error::new(format_args!("rank {rank} is outside the segment's team of {size}; use 0 to {}", size - 1))
        }
        self.parts.get(rank as usize).copied().ok_or_else(|| outside(rank, self.parts.len()))
    }

    /// A member's elements from `index` on.
    #[inline]
    pub fn at(&self, rank: Rank, index: usize) -> Result<GlobalPtr<T>> {
        self.on(rank)?.at(index)
    }

    /// This member's array.
    #[inline]
    pub fn local(&self) -> &'static [SharedCell<T>] {
        self.local
    }
}

impl<T> fmt::Debug for Segment<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Segment").field(&self.parts).finish()
    }
}

impl Team<'_> {
    /// Collective. Gives each member as many zeroed elements as it asks for, out of its
    /// [`segment_bytes`](crate::Job::segment_bytes). If one has no room or names another type, all get the error.
    pub fn segment<T: Plain>(&self, len: usize) -> Result<Segment<T>> {
        const { assert!(align_of::<T>() <= PAGE, "a segment is aligned to at most a page") };
        let capacity = job().engine.memory.primary_segment(job().world.rank()).map_or(0, |memory| memory.len);
        let start_after = |used: usize| used.next_multiple_of(align_of::<T>().max(LINE));
        let end_after = |used| start_after(used).saturating_add(len.saturating_mul(size_of::<T>()));
        let taken = USED.fetch_update(Relaxed, Relaxed, |used| Some(end_after(used)).filter(|&end| end <= capacity));
        let (Ok(used) | Err(used)) = taken;
        let kind = BuildHasherDefault::<DefaultHasher>::default().hash_one((type_name::<T>(), size_of::<T>())) as usize;

        let offers = self.gather_to_all([start_after(used), len, end_after(used), capacity, kind]);
        let mut parts = Vec::with_capacity(offers.len());
        for (rank, [offset, len, end, capacity, their_kind]) in self.members.members().zip(offers) {
            if end <= capacity && their_kind == kind {
                parts.push(GlobalPtr::new(Extent { rank: rank as usize, offset, len }));
                continue;
            }
            // The room stays taken if another thread has since taken more.
            let _ = taken.and_then(|used| USED.compare_exchange(end_after(used), used, Relaxed, Relaxed));
            let (member, name) = (job().engine.topology.name(rank), type_name::<T>());
            if their_kind != kind {
                refuse!("this rank makes a segment of `{name}`, but {member} one of another type; use the same");
            }
            refuse!(
                "{member} needs {end} bytes for its segments with {len} more elements of `{name}`, but has {capacity}; \
                 raise `Job::segment_bytes`"
            );
        }
        Ok(Segment { local: parts[self.rank() as usize].local()?, parts: parts.into() })
    }
}
