//! The real shared memory, with threads for ranks.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gasnet_base::PAGE;
use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::conduit::{Class, PollBudget, PollMask};
use gasnet_conduit_suite::run_ranks;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use smp_conduit::{Sender, Smp};

fn open(bootstrap: &dyn Bootstrap) -> Smp {
    Smp::open(bootstrap, &Vec::from_iter(0..bootstrap.size())).unwrap()
}

/// Reserves more than it commits, and fills all of that with the length's low byte.
fn try_send(smp: &Smp, sender: &Sender, to: usize, class: Class, len: usize) -> bool {
    let room = (len + 100).min(Smp::MAX_MESSAGE);
    let Some(slot) = smp.reserve(sender, to, class, room) else { return false };
    // SAFETY: the reservation is this long.
    unsafe { slot.bytes().write_bytes(len as u8, room) };
    smp.commit(slot, len);
    true
}

#[test]
fn more_threads_than_lanes_deliver_every_size_whole() {
    const THREADS: usize = 6;
    let sizes = || (0..600).map(|i| if i % 50 == 49 { Smp::MAX_MESSAGE - i } else { 1 + i * i % 9000 });
    run_ranks(3, |bootstrap| {
        let smp = open(&bootstrap);
        let (received, due) = (AtomicUsize::new(0), sizes().sum::<usize>() * THREADS * 3);
        let receive = || {
            smp.poll(PollMask::All, PollBudget::Batch, |_, message| {
                assert_eq!(message, vec![message.len() as u8; message.len()]);
                received.fetch_add(message.len(), Relaxed);
            });
            std::thread::yield_now();
        };
        std::thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    let sender = smp.sender();
                    for (len, to) in sizes().flat_map(|len| (0..3).map(move |to| (len, to))) {
                        while !try_send(&smp, &sender, to, Class::Request, len) {
                            receive();
                        }
                    }
                    while received.load(Relaxed) < due {
                        receive();
                    }
                });
            }
        });
        assert_eq!(received.into_inner(), due);
    });
}

#[test]
fn replies_pass_a_full_ring_of_requests_and_cancelled_messages_vanish() {
    run_ranks(1, |bootstrap| {
        let smp = open(&bootstrap);
        let sender = smp.sender();
        let requests = std::iter::from_fn(|| try_send(&smp, &sender, 0, Class::Request, 8).then_some(())).count();
        drop(smp.reserve(&sender, 0, Class::Reply, 500).unwrap());
        assert!(try_send(&smp, &sender, 0, Class::Reply, 7));
        let drain = |mask| {
            let seen = RefCell::new(Vec::new());
            while smp.poll(mask, PollBudget::Batch, |class, message| seen.borrow_mut().push((class, message.len())))
                || mask == PollMask::All && smp.has_messages()
            {}
            seen.into_inner()
        };
        assert_eq!(drain(PollMask::Replies), [(Class::Reply, 7)]);
        assert_eq!(drain(PollMask::All), vec![(Class::Request, 8); requests]);
        assert!(!smp.has_messages());
    });
}

#[test]
fn a_send_wakes_only_an_armed_receiver() {
    run_ranks(1, |bootstrap| {
        let smp = open(&bootstrap);
        let wakes_after_send = || {
            assert!(try_send(&smp, &smp.sender(), 0, Class::Request, 8));
            poll(&mut [PollFd::new(&smp.wakeup_fd(), PollFlags::IN)], Some(&Timespec::default())).unwrap() == 1
        };
        assert!(!wakes_after_send());
        assert!(smp.arm_wakeup());
        assert!(wakes_after_send());
        smp.clear_wakeup();
        assert!(!wakes_after_send());
    });
}

#[test]
fn segments_are_mapped_once_and_only_with_valid_sizes() {
    run_ranks(2, |bootstrap| {
        let smp = open(&bootstrap);
        let refusal = |sizes: &[usize]| smp.map_segments(sizes).unwrap_err().text;
        for sizes in [&[PAGE][..], &[PAGE, 1], &[1 << 63; 2], &[PAGE, PAGE.wrapping_neg()]] {
            assert!(refusal(sizes).contains("whole pages"));
        }
        if bootstrap.rank() == 0 {
            smp.map_segments(&[PAGE; 2]).unwrap();
            assert!(refusal(&[0; 2]).contains("mapped already"));
        }
        bootstrap.barrier().unwrap();
        if bootstrap.rank() == 1 {
            assert!(refusal(&[0; 2]).contains("ftruncate"));
        }
    });
}

#[test]
fn ranks_that_disagree_on_their_neighbors_are_refused() {
    let is_open = run_ranks(2, |bootstrap| Smp::open(&bootstrap, &Vec::from_iter(0..=bootstrap.rank())).is_ok());
    assert_eq!(is_open, [false, false]);
}

#[test]
fn neighbors_see_each_others_segments() {
    run_ranks(2, |bootstrap| {
        let (smp, rank) = (open(&bootstrap), bootstrap.rank() as usize);
        let starts = smp.map_segments(&[1 << 16, 1 << 34]).unwrap();
        // SAFETY: the segments are mapped, and the barrier separates the write from the read.
        unsafe {
            *(starts[rank] as *mut usize) = 10 + rank;
            bootstrap.barrier().unwrap();
            assert_eq!(*(starts[1 - rank] as *const usize), 11 - rank);
        }
    });
}

#[test]
fn only_a_segment_that_prefers_huge_pages_is_mapped_for_them() {
    const HUGE_PAGE: usize = 2 << 20;
    run_ranks(2, |bootstrap| {
        let (smp, sizes) = (open(&bootstrap), [HUGE_PAGE + PAGE, 2 * HUGE_PAGE]);
        if bootstrap.rank() == 1 {
            smp.prefer_huge_pages(sizes[1], 2);
        }
        bootstrap.barrier().unwrap();
        let starts = smp.map_segments(&sizes).unwrap();
        let mappings = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let suits_huge_pages = |start: usize| {
            let mut lines = mappings.lines().skip_while(|line| !line.starts_with(&format!("{start:x}-")));
            let offset = usize::from_str_radix(lines.next().unwrap().split(' ').nth(2).unwrap(), 16).unwrap();
            let flags = lines.find(|line| line.starts_with("VmFlags")).unwrap();
            start % HUGE_PAGE == offset % HUGE_PAGE && (flags.contains(" hg") || flags.contains(" ht"))
        };
        assert_eq!([starts[0], starts[1]].map(suits_huge_pages), [false, true]);
    });
}
