//! `configure --enable-trace` and `--enable-stats`. In other builds a [`TraceSpan`] compiles to nothing.

mod output;
mod recorder;
pub mod settings;
pub mod source_line;
mod span;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use output::Output;
use recorder::Recorder;
pub use settings::{Mask, TraceCategory};
use settings::{STATSFILE, STATSMASK, STATSNODES, TRACEFILE, TRACEFLUSH, TRACELOCAL, TRACEMASK, TRACENODES};
use span::Call;
pub use span::{HANDLER, REFUSED, TraceSpan, note_refusal};

use crate::{Rank, Result, exit, system, warn};

pub const FORMAT_VERSION: u32 = 1;

static RECORDER: OnceLock<Mutex<Recorder>> = OnceLock::new();
/// By [`Log`]. 0 for one that this rank does not keep.
static MASKS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
pub static TRACES_LOCAL: AtomicBool = AtomicBool::new(true);

thread_local! {
    static THREAD: u32 = {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        THREADS.fetch_add(1, Relaxed)
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Log {
    Trace,
    Stats,
}

impl Log {
    #[inline(always)]
    fn is_built(self) -> bool {
        [cfg!(feature = "trace"), cfg!(feature = "stats")][self as usize]
    }

    #[inline(always)]
    pub fn mask(self) -> Mask {
        Mask(if self.is_built() { MASKS[self as usize].load(Relaxed) } else { 0 })
    }

    pub fn set_mask(self, mask: Mask) {
        if self.mask().has(TraceCategory::Forced) {
            MASKS[self as usize].store(mask.0, Relaxed);
        }
    }

    pub fn note(self, category: TraceCategory, text: &str) {
        if self.mask().has(category) {
            with_recorder(|recorder| recorder.note(self, category, THREAD.with(Clone::clone), text));
        }
    }

    fn open(self, rank: Rank) -> Result<Option<Output>> {
        let (file, ranks, mask, flag) = match self {
            Self::Trace => (&TRACEFILE.info, &TRACENODES, &TRACEMASK, "--enable-trace"),
            Self::Stats => (&STATSFILE.info, &STATSNODES, &STATSMASK, "--enable-stats"),
        };
        if file.given().is_some() && !self.is_built() && rank == 0 {
            warn!("{} has no effect in this build of the library; use one that was configured with {flag}", file.name);
        }
        if file.given().is_none() || !self.is_built() || !ranks.read()?.contains(rank) {
            return Ok(None);
        }
        let mut output = Output::open(file, rank)?;
        output.is_eager |= TRACEFLUSH.read()?;
        MASKS[self as usize].store(mask.read()?.0, Relaxed);
        Ok(Some(output))
    }
}

#[inline(always)]
fn is_wanted(category: TraceCategory) -> bool {
    Log::Trace.mask().has(category) || Log::Stats.mask().has(category)
}

/// Whether this rank keeps a trace or statistics.
pub fn is_recording() -> bool {
    is_wanted(TraceCategory::Forced)
}

fn with_recorder(work: impl FnOnce(&mut Recorder)) {
    RECORDER.get().inspect(|recorder| work(&mut recorder.lock().unwrap()));
}

/// Called before the ranks meet, since they may share a file.
pub fn open(rank: Rank) -> Result<()> {
    let outputs = [Log::Trace.open(rank)?, Log::Stats.open(rank)?];
    TRACES_LOCAL.store(outputs.iter().all(Option::is_none) || TRACELOCAL.read()?, Relaxed);
    let _ = RECORDER.set(Mutex::new(Recorder::new(rank, outputs)));
    exit::set_flush_hook(finish);
    Ok(())
}

/// Called after the ranks have met.
pub fn begin(size: Rank) {
    with_recorder(|recorder| recorder.write_headers(size));
}

pub fn dump_statistics(resets: bool) {
    with_recorder(|recorder| recorder.dump(resets));
}

/// Part of the exit, which may have interrupted this very thread's record, and so waits only briefly for the lock.
fn finish() {
    let Some(recorder) = RECORDER.get().filter(|_| is_wanted(TraceCategory::Forced) && !system::is_fork_child()) else {
        return;
    };
    for _ in 0..200 {
        if let Ok(mut recorder) = recorder.try_lock() {
            return recorder.finish();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
