//! What must hold on every network.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use gasnet_rs::zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, transmute};
use gasnet_rs::{GlobalPtr, Job, Plain, Rank, Result, SharedCell, Stride, Team};

/// Longer than a message or a bounce buffer, in `u64`s.
const LONG: usize = 20_000;

fn job<'env>() -> Job<'env> {
    Job::new(3).segment_bytes(1 << 20)
}

/// The next rank and the previous one.
fn beside(world: &Team) -> (Rank, Rank) {
    ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size())
}

fn pattern(rank: Rank, len: usize) -> Vec<u64> {
    Vec::from_iter((0..len as u64).map(|index| index << 8 | u64::from(rank)))
}

fn values<T: Plain>(cells: &[SharedCell<T>]) -> Vec<T> {
    cells.iter().map(SharedCell::get).collect()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, text: &str) {
    let error = result.err().expect("the call is refused").to_string();
    assert!(error.starts_with("rank ") && error.contains(text), "{error}");
}

/// The least executor. It polls again only after a wake-up, and hangs without one.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Task(std::thread::Thread, AtomicBool);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.1.store(true, SeqCst);
            self.0.unpark();
        }
    }
    let (task, mut future) = (Arc::new(Task(std::thread::current(), false.into())), pin!(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&task.clone().into())) {
            return value;
        }
        while !task.1.swap(false, SeqCst) {
            std::thread::park();
        }
    }
}

#[test]
fn contiguous_and_strided_transfers_move_the_right_elements() {
    job().test(|world| {
        let (me, (next, previous)) = (world.rank(), beside(world));
        let (segment, spare) = (world.segment::<u64>(LONG + 1)?, world.segment::<u64>(LONG)?);
        for len in [0, 1, 3, LONG] {
            world.put(segment.at(next, 1)?, &pattern(me, len))?;
            world.barrier();
            assert_eq!(values(&segment.local()[1..=len]), pattern(previous, len));
            let mut fetched = vec![0; len];
            world.get(segment.at(next, 1)?, &mut fetched)?;
            assert_eq!(fetched, pattern(me, len));
            world.barrier();
        }
        world.get(segment.at(next, 1)?, spare.local())?;
        assert_eq!(values(spare.local()), pattern(me, LONG));
        assert_eq!((world.read(segment.on(next)?)?, world.read(segment.at(next, 2)?)?), (0, 256 + u64::from(me)));

        let grid = world.segment::<u16>(12)?;
        let transpose = [Stride { count: 3, to: 1, from: 2 }, Stride { count: 2, to: 4, from: 1 }];
        world.put_strided(grid.at(next, 1)?, &[1, 2, 3, 4, 5, 6], &transpose)?;
        world.scope(|scope| scope.put_strided(grid.at(next, 8)?, &[9], &[Stride { count: 2, to: 3, from: 0 }]))?;
        world.barrier();
        assert_eq!(values(grid.local()), [0, 1, 3, 5, 0, 2, 4, 6, 9, 0, 0, 9]);
        let (mut column, mut repeated) = ([7; 5], [0; 3]);
        world.get_strided(grid.at(next, 3)?, &mut column, &[Stride { count: 3, to: 2, from: 4 }])?;
        world.scope(|scope| {
            scope.get_strided(grid.at(next, 2)?, &mut repeated, &[Stride { count: 3, to: 1, from: 0 }])
        })?;
        assert_eq!((column, repeated), ([5, 7, 6, 7, 9], [3; 3]));
        world.barrier();
        world.put_strided(grid.at(me, 3)?, &grid.local()[1..], &[Stride { count: 3, to: 2, from: 2 }])?;
        assert_eq!(values(grid.local()), [0, 1, 3, 1, 0, 5, 4, 2, 9, 0, 0, 9]);
        Ok(())
    });
}

#[test]
fn columns_put_in_a_scope_are_in_place_when_it_ends() {
    const ROWS: usize = 300;
    const WIDTH: usize = 264;
    job().test(|world| {
        let (me, (next, previous)) = (world.rank(), beside(world));
        let (grid, column) = (world.segment::<u64>(ROWS * WIDTH)?, pattern(me, ROWS));
        for first in (0..WIDTH).step_by(16) {
            let down = [Stride { count: ROWS, to: WIDTH, from: 1 }];
            world.scope(|scope| scope.put_strided(grid.at(next, first)?, &column, &down))?;
            world.barrier();
            let arrived = grid.local()[first..].iter().step_by(WIDTH).map(|cell| cell.get());
            assert_eq!(Vec::from_iter(arrived), pattern(previous, ROWS));
        }
        Ok(())
    });
}

#[test]
fn buffers_in_flight_survive_waits_tests_awaits_drops_and_panics() {
    job().test(|world| {
        let (me, (next, _)) = (world.rank(), beside(world));
        let there = world.segment::<u64>(LONG)?.on(next)?;
        assert_eq!(world.put_nb(there, pattern(me, LONG))?.wait(), pattern(me, LONG));
        let get = || world.get_nb(there, vec![0; LONG]);
        let mut tested = get()?;
        while !tested.test() {}
        assert_eq!(tested.wait(), pattern(me, LONG));

        // Rank 0 joins the barrier only when rank 1 has found it pending.
        let (awaited, flag) = (get()?, world.segment::<u8>(1)?);
        world.wait_until(|| me != 0 || flag.local()[0].get() == 1);
        let mut barrier = world.barrier_nb();
        if me == 1 {
            assert!(pin!(&mut barrier).poll(&mut Context::from_waker(Waker::noop())).is_pending());
            world.put(flag.on(0)?, &[1])?;
        }
        let both = std::thread::spawn(|| block_on(async { (awaited.await, barrier.await) }));
        assert_eq!(both.join().unwrap().0, pattern(me, LONG));

        // A buffer that was freed in flight would come back as a bystander, and be written.
        let mut bystanders = Vec::new();
        for _ in 0..4 {
            drop(get()?);
            std::mem::forget(get()?);
            drop(world.broadcast_nb(0, pattern(me, LONG))?);
            drop(world.reduce_to_all_nb(pattern(me, LONG), u64::max));
            bystanders.extend([(); 3].map(|()| vec![u64::MAX; LONG]));
        }
        let mut borrowed = vec![0; LONG];
        let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            world.scope::<(), _>(|scope| {
                scope.get(there, &mut borrowed).map(|()| std::panic::resume_unwind(Box::new(())))
            })
        }));
        assert!(unwound.is_err() && borrowed == pattern(me, LONG));
        world.barrier();
        assert!(bystanders.iter().flatten().all(|&word| word == u64::MAX));
        Ok(())
    });
}

#[test]
fn atomics_of_all_ranks_and_threads_lose_nothing() {
    job().test(|world| {
        let (me, (next, _)) = (u64::from(world.rank()), beside(world));
        let (words, floats, narrow) = (world.segment::<u64>(3)?, world.segment::<f64>(1)?, world.segment::<i32>(1)?);
        let (sum, bits) = (world.atomic(words.on(0)?)?, world.atomic(words.at(0, 1)?)?);
        std::thread::scope(|threads| {
            for thread in 0..2 {
                threads.spawn(move || (0..10).for_each(|_| _ = sum.fetch_add(1)));
                threads.spawn(move || bits.fetch_xor(1 << (2 * me + thread)));
            }
        });
        world
            .scope(|scope| (0..10).try_for_each(|_| scope.add(words.on(0)?, 100).and(scope.add(floats.on(1)?, 0.5))))?;
        world.barrier();
        assert_eq!((sum.load(), bits.load(), world.atomic(floats.on(1)?)?.load()), (3060, 63, 15.0));

        let own = world.atomic(words.at(next, 2)?)?;
        let olds =
            [own.swap(12), own.fetch_and(6), own.fetch_or(3), own.fetch_sub(8), own.fetch_min(9), own.fetch_max(10)];
        assert_eq!(olds, [0, 12, 4, 7, u64::MAX, 9]);
        assert_eq!([own.compare_exchange(9, 1), own.compare_exchange(10, 2)], [Err(10), Ok(10)]);
        let signed = world.atomic(narrow.on(next)?)?;
        assert_eq!([signed.fetch_min(-5), signed.fetch_max(-7), signed.load()], [0, -5, -5]);
        assert_eq!(signed.compare_exchange(-5, 1), Ok(-5));
        Ok(())
    });
}

#[test]
fn messages_carry_values_slices_and_pointers_and_are_answered() {
    #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
    #[zerocopy(crate = "gasnet_rs::zerocopy")]
    #[repr(C)]
    struct Store {
        at: GlobalPtr<u64>,
        value: u64,
    }

    let (echoes, answers) = (Mutex::new(Vec::new()), AtomicU64::new(0));
    let mut job = job();
    let done = job.on_reply("done", |_, &()| Ok(_ = answers.fetch_add(1, SeqCst)));
    let echoed = job.on_reply("echoed", |source, words: &[u64]| {
        echoes.lock().unwrap().push((source, words.to_vec()));
        Ok(())
    });
    let echo = job.on_request("echo", move |token, words: &[u64]| token.reply(echoed, words));
    let store = job.on_request("store", move |token, store: &Store| {
        store.at.local()?[0].set(store.value + u64::from(token.source()));
        token.reply(done, &())
    });
    job.test(|world| {
        let (me, (next, previous)) = (world.rank(), beside(world));
        let longest = world.max_message_bytes() / 8;
        for len in [0, 1, longest] {
            world.request(next, echo, &pattern(me, len))?;
            world.wait_until(|| !echoes.lock().unwrap().is_empty());
            assert_eq!(echoes.lock().unwrap().pop(), Some((next, pattern(me, len))));
        }
        assert_refused(world.request(next, echo, &pattern(me, longest + 1)), "is over the limit");
        assert_refused(world.request(3, echo, &[]), "rank 3 is out of range");

        let segment = world.segment::<u64>(200)?;
        std::thread::scope(|threads| {
            for half in [0..100, 100..200] {
                let at = |index| segment.at(next, index).unwrap();
                threads.spawn(move || {
                    half.for_each(|index| world.request(next, store, &Store { at: at(index), value: 7 }).unwrap())
                });
            }
        });
        // An event's polls run handlers too.
        world.barrier_nb().wait();
        world.wait_until(|| answers.load(SeqCst) == 200);
        world.barrier();
        assert_eq!(values(segment.local()), [7 + u64::from(previous); 200]);
        Ok(())
    });
}

#[test]
fn collectives_keep_the_order_of_ranks_on_any_team() {
    job().test(|world| {
        let (me, ten) = (world.rank(), 10);
        // Digits and their place value, so the operator is associative but not commutative.
        let append = |[left, high]: [u32; 2], [right, low]: [u32; 2]| [left * low + right, high * low];
        assert_eq!(world.reduce([me + 1, ten], append), [123, 1000]);
        let mut rooted = [[me + 1, ten]];
        world.reduce_to_one(1, &mut rooted, append)?;
        assert_eq!(rooted, [if me == 1 { [123, 1000] } else { [me + 1, ten] }]);
        world.reduce_to_all(&mut [0u8; 0], |a, b| a + b);
        let mut data = pattern(me, LONG);
        world.reduce_to_all(&mut data, |a, b| a.max(b) + u64::from(ten - 10));
        assert_eq!(data, pattern(2, LONG));
        assert_eq!(world.reduce_to_all_nb(pattern(me, 9), u64::min).wait(), pattern(0, 9));
        data = pattern(me, LONG);
        world.broadcast(1, &mut data)?;
        assert_eq!(data, pattern(1, LONG));
        assert_eq!(world.broadcast_nb(2, pattern(me, 5))?.wait(), pattern(2, 5));
        assert_refused(world.broadcast(3, &mut data), "root 3 is out of range");

        let team = world.split(me % 2, -(me as i32))?;
        assert_eq!((team.rank(), team.size()), [(1, 2), (0, 1), (0, 2)][me as usize]);
        assert_eq!(team.reduce([me + 1, ten], append)[0], [31, 2, 31][me as usize]);
        let segment = team.segment::<u8>(1 + me as usize)?;
        let first = team.world_rank(0)?;
        assert_eq!((segment.on(0)?.rank(), segment.on(0)?.len()), (first, 1 + first as usize));
        // One member drops the team, with a collective still running, and another never does.
        drop(team.barrier_nb());
        if me == 2 {
            std::mem::forget(team);
        }
        Ok(())
    });
}

#[test]
fn indices_and_pointers_that_are_out_of_bounds_are_refused() {
    job().test(|world| {
        let (next, _) = beside(world);
        let segment = world.segment::<u64>(4)?;
        let there = segment.on(next)?;
        assert_refused(segment.at(next, 4), &format!("index 4 is outside the 4 elements of `u64` on rank {next}"));
        assert_refused(segment.on(3), "rank 3 is outside the segment's team of 3");
        assert_refused(there.slice(2..=usize::MAX), "is not within the 4 elements");
        assert_refused(world.put(there.slice(1..3)?, &[1; 3]), "needs 3 element(s), but its pointer");
        assert_refused(world.get_nb(there, vec![0; 5]), "needs 5 element(s)");
        assert_refused(world.atomic(GlobalPtr::<u64>::default()), "needs 1 element(s)");
        assert_refused(there.local(), "is not local");

        let strided = |to, from| world.put_strided(there, &[1; 4], &[Stride { count: 2, to, from }]);
        assert_refused(strided(4, 1), "needs 5 element(s)");
        assert_refused(strided(usize::MAX, 1), "needs 18446744073709551615 element(s)");
        assert_refused(strided(1, 4), "span 5 elements of the local buffer, which has 4");
        assert_refused(strided(0, 1), "overlap");
        assert_refused(world.put_strided(there, &[1; 4], &[Stride { count: 2, to: 1, from: 1 }; 2]), "overlap");

        let forged = |rank: usize, offset: usize| -> GlobalPtr<u64> { transmute!([rank, offset, usize::MAX]) };
        let places = (0..3).flat_map(|rank| [(rank, (1 << 20) - 4), (rank, 1 << 20), (rank, usize::MAX - 7)]);
        for pointer in places.chain([(3, 0), (1 << 32, 0)]).map(|(rank, offset)| forged(rank, offset)) {
            assert_refused(world.put(pointer, &[1]), "no segment gave it");
            assert_refused(world.read(pointer), "no segment gave it");
            assert_refused(world.atomic(pointer), "no segment gave it");
            assert_refused(world.get_strided(pointer, &mut [0], &[]), "no segment gave it");
            assert!(pointer.slice(..1)?.local().is_err());
        }
        assert_refused(world.atomic(forged(next as usize, 4)), "not aligned to 8");
        assert_refused(forged(world.rank() as usize, 4).slice(..1)?.local(), "not aligned to 8");

        let greedy = if world.rank() == 1 { usize::MAX } else { 1 << 16 };
        assert_refused(world.segment::<u64>(greedy), "but has 1048576; raise `Job::segment_bytes`");
        let mixed =
            if world.rank() == 1 { world.segment::<f64>(1).map(drop) } else { world.segment::<u64>(1).map(drop) };
        assert_refused(mixed, "one of another type");
        // The refusals took no room.
        let rest = world.segment::<u8>((1 << 20) - 64)?;
        assert_eq!((world.read(rest.at(next, (1 << 20) - 65)?)?, values(segment.local())), (0, vec![0; 4]));
        Ok(())
    });
}
