//! Senders and one reader, taking turns at random.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::conduit::PollBudget;
use proptest::prelude::*;

use super::*;
use crate::Smp;
use crate::atomic::AtomicU32;

const SENDERS: usize = 3;

fn pages_for(len: usize) -> usize {
    (PREFIX_BYTES + len).div_ceil(PAGE_BYTES)
}

fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![1..=64usize, 1..=Smp::MAX_MESSAGE, Just(Smp::MAX_MESSAGE)]
}

#[test]
fn small_messages_and_stalled_receivers_leave_room_for_a_large_one() {
    let pool = OverflowPool::default();
    for receiver in 0..64 {
        while pool.allocate(8, receiver).is_some() {}
    }
    for stalled in 1..8 {
        while pool.allocate(60_000, stalled).is_some() {}
    }
    let block = pool.allocate(60_000, 0).unwrap();
    assert!(pool.allocate(60_000, 0).is_none());
    pool.free(block);
    assert!(pool.allocate(8, 0).is_none());
    assert!(pool.allocate(60_000, 0).is_some());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn an_empty_pool_takes_512_pages_in_any_mix(lengths in prop::collection::vec(lengths(), 1..40)) {
        let (pool, mut pages) = (OverflowPool::default(), 0);
        for &len in lengths.iter().cycle() {
            pages += pages_for(len);
            if pages > 512 {
                break;
            }
            prop_assert!(pool.allocate(len, 0).is_some());
        }
    }

    #[test]
    fn blocks_never_overlap_and_each_message_arrives_once(
        turns in prop::collection::vec((0..60u8, 0..SENDERS, lengths()), 0..600),
    ) {
        let (pools, queues) = (<[OverflowPool; SENDERS]>::default(), <[OverflowQueue; SENDERS]>::default());
        let (word, reader) = (AtomicU32::new(0), QueueReader::new(SENDERS));
        let flag = OverflowFlag { word: &word, bit: 1 };
        let mut unread = <[VecDeque<(usize, usize)>; SENDERS]>::default();
        let poll = |unread: &mut [VecDeque<_>], budget| {
            let deliver = |sender: usize, block: &Block, len| {
                assert_eq!(unread[sender].pop_front(), Some((block.first_page(), len)));
            };
            word.load(Relaxed) != 0 && reader.drain(|sender| (&queues[sender], &pools[sender]), flag, budget, deliver)
        };
        for (turn, sender, len) in turns {
            if turn < 2 {
                poll(&mut unread, if turn == 0 { PollBudget::First } else { PollBudget::Batch });
            } else if let Some(block) = pools[sender].allocate(len, 0) {
                let (first, end) = (block.first_page(), block.first_page() + pages_for(len));
                prop_assert!(end <= PAGES);
                prop_assert!(unread[sender].iter().all(|&(at, len)| end <= at || at + pages_for(len) <= first));
                unread[sender].push_back((first, len));
                queues[sender].push(&pools[sender], block, len, flag);
            }
        }
        while poll(&mut unread, PollBudget::Batch) {}
        prop_assert!(unread.iter().all(VecDeque::is_empty));
        prop_assert_eq!(word.load(Relaxed), 0);
        for pool in &pools {
            prop_assert_eq!(std::iter::from_fn(|| pool.allocate(1, 0)).count(), 705);
        }
    }
}
