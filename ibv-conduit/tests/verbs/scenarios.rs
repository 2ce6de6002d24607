//! What the cases run. Each scenario checks the bytes that it moves, and prints what the case judges.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gasnet_base::Result;
use gasnet_base::bootstrap::Bootstrap;
use gasnet_conduit_suite::ThreadBootstrap;
use gasnet_core::conduit::{Access, Class, Transfer};

use crate::all_to_all::all_to_all;
use crate::rig::{Area, Rig};
use crate::stalled::stalled_peers;

const MIB: usize = 1 << 20;

/// With no scenario named, it surveys this host.
#[test]
fn play() {
    let ranks = std::env::var("RANKS").map_or(1, |ranks| ranks.parse().unwrap());
    match std::env::var("SCENARIO").as_deref().unwrap_or("survey") {
        "survey" => ThreadBootstrap::job(ranks).iter().for_each(survey),
        "contract" => gasnet_conduit_suite::contract::check_all(ranks, ibv_conduit::probe),
        "limits" => Rig::run(ranks, limits),
        "one put" => Rig::run(ranks, |rig| from_rank_0(&rig, |local, remote| puts(&rig, local, remote, 1, MIB))),
        "small puts" => Rig::run(ranks, |rig| from_rank_0(&rig, |local, remote| puts(&rig, local, remote, 1000, 8))),
        "small put" => Rig::run(ranks, |rig| from_rank_0(&rig, |local, remote| puts(&rig, local, remote, 1, 8))),
        "put and send" => Rig::run(ranks, put_and_send),
        "longs" => Rig::run(ranks, longs),
        "all to all" => Rig::run(ranks, all_to_all),
        "all to one" => Rig::run(ranks, all_to_one),
        "messages" => Rig::run(ranks, messages),
        "stalled peers" => Rig::run(ranks, |rig| stalled_peers(rig, 2)),
        "all stalled" => Rig::run(ranks, |rig| stalled_peers(rig, 1)),
        "stray put" => Rig::run(ranks, stray_put),
        "lost peer" => Rig::run(ranks, lost_peer),
        "fork" => Rig::run(ranks, fork),
        "large segment" => Rig::run(ranks, large_segment),
        "keyless" => Rig::run(ranks, keyless),
        "heap" => Rig::run(ranks, heap),
        other => panic!("no scenario is called {other}"),
    }
}

fn survey(bootstrap: &ThreadBootstrap) {
    let survey = ibv_conduit::survey(&bootstrap.rank_info());
    assert!(survey.library.contains("libibverbs") && survey.candidates.iter().all(|port| !port.reason.is_empty()));
    let chosen: Vec<_> = survey.candidates.iter().filter(|port| port.chosen).map(|port| port.name.as_str()).collect();
    println!("rank {} takes [{}]", bootstrap.rank(), chosen.join(" "));
    survey.candidates.iter().for_each(|port| println!("{}: {} {:?}", port.name, port.reason, port.details));
}

fn limits(rig: Rig) -> Result<()> {
    let (limits, pin) = ((rig.network.limits(), rig.rma().limits()), rig.rma().pin_limit().unwrap());
    println!("rank {} on {}: {limits:?}, pins {} {}", rig.rank, rig.network.devices(), pin.bytes, pin.origin);
    println!("rank {} has {} connections", rig.rank, rig.counter("connections"));
    Ok(())
}

/// Rank 0 works on the area of rank `size / 2`, which never polls.
fn from_rank_0(rig: &Rig, work: impl FnOnce(Area, Area) -> Result<()>) -> Result<()> {
    let area = rig.area(MIB, Access::Remote)?;
    let areas = rig.share(area)?;
    if rig.rank == 0 {
        work(area, areas[areas.len() / 2])?;
    }
    rig.bootstrap.barrier()
}

/// The packets that each soft-RoCE device has sent.
fn packets() -> Vec<u64> {
    let read = |rail| std::fs::read_to_string(format!("/sys/class/infiniband/rxe{rail}/ports/1/hw_counters/sent_pkts"));
    (0..).map_while(|rail| read(rail).ok()?.trim().parse().ok()).collect()
}

fn measured(rig: &Rig, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let names = ["work requests", "doorbells", "completions", "connections"];
    let (counters, packets_before) = (names.map(|name| rig.counter(name)), packets());
    work()?;
    names.iter().zip(counters).for_each(|(name, before)| println!("{name} = {}", rig.counter(name) - before));
    for (rail, (after, before)) in packets().iter().zip(packets_before).enumerate() {
        println!("packets of rxe{rail} = {}", after - before);
    }
    Ok(())
}

fn puts(rig: &Rig, local: Area, remote: Area, count: usize, len: usize) -> Result<()> {
    local.fill(count * len, 7);
    let piece = |index| rig.transfer(local, Area { start: remote.start + index * len, ..remote }, len);
    measured(rig, || (0..count).try_for_each(|index| rig.put(&piece(index))).and_then(|()| rig.finish()))?;
    local.fill(count * len, 0);
    rig.get(&rig.transfer(local, remote, count * len))?;
    rig.finish().map(|()| assert!(local.holds(count * len, 7)))
}

fn messages(rig: Rig) -> Result<()> {
    match rig.rank {
        0 => measured(&rig, || (0..1000).try_for_each(|_| rig.send(1, 32)))?,
        _ => rig.wait(|| Ok(rig.messages() == 1000))?,
    }
    rig.bootstrap.barrier()
}

/// Puts that precede messages, and then messages alone.
fn longs(rig: Rig) -> Result<()> {
    const EACH: usize = 100;
    let areas = rig.share(rig.area(EACH, Access::Remote)?)?;
    if rig.rank == 0 {
        areas[0].fill(1, 7);
        measured(&rig, || {
            for index in 0..2 * EACH {
                if index < EACH {
                    let put = rig.transfer(areas[0], Area { start: areas[1].start + index, ..areas[1] }, 1);
                    rig.put(&Transfer { precedes: Some(Class::Request), ..put })?;
                }
                rig.finish()?;
                rig.send(1, 8)?;
            }
            Ok(())
        })?;
    } else {
        rig.wait(|| {
            assert!(areas[1].holds(rig.messages().min(EACH), 7), "a message overtook its put");
            Ok(rig.messages() == 2 * EACH)
        })?;
    }
    rig.bootstrap.barrier()
}

fn put_and_send(rig: Rig) -> Result<()> {
    from_rank_0(&rig, |local, remote| puts(&rig, local, remote, 1, 8))?;
    if rig.rank == 0 {
        rig.send(1, 8)?;
    }
    rig.bootstrap.barrier()?;
    rig.wait(|| Ok(rig.messages() == rig.rank as usize))?;
    rig.bootstrap.barrier()
}

fn all_to_one(rig: Rig) -> Result<()> {
    match rig.rank {
        0 => rig.wait(|| Ok(rig.messages() + 1 == rig.bootstrap.size() as usize))?,
        _ => rig.send(0, 8)?,
    }
    rig.bootstrap.barrier()
}

fn stray_put(rig: Rig) -> Result<()> {
    from_rank_0(&rig, |local, remote| puts(&rig, local, Area { start: remote.start + MIB - 4, ..remote }, 1, 8))
}

/// The one message is unsignalled, so nothing but its failure is ever reported.
fn lost_peer(rig: Rig) -> Result<()> {
    if rig.rank == 1 {
        drop(rig.network);
        return rig.bootstrap.barrier();
    }
    rig.bootstrap.barrier()?;
    rig.send(1, 32)?;
    rig.wait(|| Ok(false))
}

/// A write while a child shares the pages must not take them from the adapter.
fn fork(rig: Rig) -> Result<()> {
    from_rank_0(&rig, |local, remote| {
        let (mut reader, writer) = std::io::pipe().unwrap();
        // SAFETY: the child only waits for the pipe to close.
        let child = unsafe { libc::fork() };
        assert!(child >= 0);
        if child == 0 {
            drop(writer);
            let _ = std::io::Read::read(&mut reader, &mut [0]);
            // SAFETY: it ends only the child.
            unsafe { libc::_exit(0) }
        }
        puts(&rig, local, remote, 1, MIB)
    })
}

fn large_segment(rig: Rig) -> Result<()> {
    let len = rig.rma().pin_limit().unwrap().bytes;
    let (within, beyond) = (rig.area(len, Access::Remote)?, rig.area(MIB, Access::Remote));
    println!("pinned {len} bytes");
    let remote = rig.share(beyond?)?[1];
    if rig.rank == 0 {
        puts(&rig, within, remote, 1, MIB)?;
    }
    rig.bootstrap.barrier()
}

/// Read-only memory as the source of a put and of a peer's get, and unregistered memory as a destination.
fn keyless(rig: Rig) -> Result<()> {
    static CONSTANT: [u8; 9000] = [9; 9000];
    assert!(!rig.rma().limits().needs_local_key && rig.rma().limits().registers_address_space);
    // SAFETY: the limits allow it.
    let keys = unsafe { rig.rma().register(std::ptr::null_mut(), usize::MAX, Access::Remote) }?;
    let constant = Area { rank: rig.rank, start: CONSTANT.as_ptr().expose_provenance(), keys };
    let far_constant = rig.share(constant)?[1];
    from_rank_0(&rig, |_, remote| {
        let keyless = |local, remote| Transfer { local_key: None, ..rig.transfer(local, remote, CONSTANT.len()) };
        rig.put(&keyless(constant, remote))?;
        rig.finish()?;
        for source in [remote, far_constant] {
            let mut fetched = vec![0u8; CONSTANT.len()];
            rig.get(&keyless(Area { start: fetched.as_mut_ptr().expose_provenance(), ..constant }, source))?;
            rig.finish()?;
            assert!(fetched == CONSTANT);
        }
        Ok(())
    })
}

fn heap(rig: Rig) -> Result<()> {
    rig.bootstrap.barrier()?;
    if rig.rank == 0 {
        println!("heap of a rank = {}", HEAP_BYTES.load(Relaxed) / rig.bootstrap.size() as usize);
    }
    rig.bootstrap.barrier()
}

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it only counts what the system's allocator does.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}
