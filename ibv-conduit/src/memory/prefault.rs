//! Faults a large segment in before it is pinned. The kernel would do that with one thread, on small pages.

use std::io::IsTerminal;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gasnet_base::report;
use rustix::mm::{Advice, madvise};

const PIECE: usize = 32 << 20;
const MOST_THREADS: usize = 16;
const REPORT_EVERY: Duration = Duration::from_secs(3);

/// Changes no byte. What fails here is left for registration to do, or to report.
pub(super) fn prefault(start: usize, len: usize, reports: bool) {
    if len < 2 * PIECE {
        return;
    }
    let first_page = start - start % rustix::param::page_size();
    let len = len + (start - first_page);
    let advise = |offset: usize, len, advice| {
        // SAFETY: neither kind of advice changes what the memory holds.
        unsafe { madvise((first_page + offset) as *mut _, len, advice) }.is_ok()
    };
    advise(0, len, Advice::LinuxHugepage);
    let next = AtomicUsize::new(0);
    let fault_piece = || {
        let offset = next.fetch_add(PIECE, Relaxed);
        offset < len && advise(offset, PIECE.min(len - offset), Advice::LinuxPopulateWrite)
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(len / PIECE);
    std::thread::scope(|scope| {
        for _ in 1..threads {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || while fault_piece() {});
        }
        let mut last_report = Instant::now();
        while fault_piece() {
            if reports && std::io::stderr().is_terminal() && last_report.elapsed() > REPORT_EVERY {
                let (done, all) = (next.load(Relaxed).min(len) >> 20, len >> 20);
                report::say(
                    "note",
                    format_args!("pinning the segment: {done} of {all} MiB (GASNET_QUIET=1 hides this)"),
                );
                last_report = Instant::now();
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use gasnet_core::conduit::Mapping;

    #[test]
    fn every_page_becomes_resident_and_keeps_its_bytes() {
        let mut mapping = Mapping::new(2 * PIECE + 5 * 4096).unwrap();
        mapping.write(PIECE - 2, b"kept");
        prefault(mapping.start() + 8, mapping.size() - 8, false);
        let mut resident = vec![0u8; mapping.size().div_ceil(rustix::param::page_size())];
        // SAFETY: the vector has a byte for each page.
        assert_eq!(unsafe { libc::mincore(mapping.start() as *mut _, mapping.size(), resident.as_mut_ptr()) }, 0);
        assert!(resident.iter().all(|page| page & 1 == 1));
        assert_eq!(mapping.read(PIECE - 2, 4), b"kept");
    }
}
