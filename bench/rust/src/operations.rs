//! What is timed. Rank 0 starts every operation, and each benchmark checks what it moved.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use gasnet_rs::{GlobalPtr, Job, Request, Result, SharedCell, Team};

pub const FLOOD_SLOTS: usize = 64;
const FILLER: u8 = 0x5a;

/// Both ranks call it, with a count of operations and the bytes of each.
pub type Timed = fn(&Bench, usize, usize) -> Result<()>;

/// With the fewest bytes that each takes.
pub const BENCHMARKS: [(&str, Timed, usize); 5] = [
    ("round_trip", round_trips, 0),
    ("message_flood", message_flood, 0),
    ("put", puts, 1),
    ("get", gets, 1),
    ("put_flood", put_flood, 1),
];

pub struct Bench<'a> {
    pub world: &'a Team<'a>,
    pub own: &'a [SharedCell<u8>],
    pub partner: GlobalPtr<u8>,
    pub handlers: Handlers,
    pub counters: &'a Counters,
}

#[derive(Default)]
pub struct Counters {
    answers: AtomicUsize,
    arrivals: AtomicUsize,
}

/// As in C, with one thread that polls: a locked instruction would be a large part of a short message's cost.
fn count(counter: &AtomicUsize) -> Result<()> {
    counter.store(counter.load(Acquire) + 1, Release);
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Handlers {
    ping: Request<u32>,
    ping_data: Request<[u8]>,
    sink: Request<u32>,
    sink_data: Request<[u8]>,
}

impl Handlers {
    pub fn register<'a>(job: &mut Job<'a>, Counters { answers, arrivals }: &'a Counters) -> Self {
        let pong = job.on_reply("pong", |_, &round: &u32| {
            assert!(round == answers.load(Acquire) as u32);
            count(answers)
        });
        let pong_data = job.on_reply("pong data", |_, bytes: &[u8]| {
            assert!([bytes[0], bytes[bytes.len() - 1]] == [answers.load(Acquire) as u8; 2]);
            count(answers)
        });
        Self {
            ping: job.on_request("ping", move |token, round| token.reply(pong, round)),
            ping_data: job.on_request("ping data", move |token, bytes| token.reply(pong_data, bytes)),
            sink: job.on_request("sink", |_, &filler| {
                assert!(filler == u32::from(FILLER));
                count(arrivals)
            }),
            sink_data: job.on_request("sink data", |_, bytes: &[u8]| {
                assert!(bytes.iter().step_by(64).fold(0, |differences, byte| differences | byte ^ FILLER) == 0);
                count(arrivals)
            }),
        }
    }
}

fn round_trips(&Bench { world, handlers, counters, .. }: &Bench, rounds: usize, bytes: usize) -> Result<()> {
    let mut buffer = vec![0; bytes];
    counters.answers.store(0, Release);
    for round in 0..if world.rank() == 0 { rounds } else { 0 } {
        if bytes > 0 {
            (buffer[0], buffer[bytes - 1]) = (round as u8, round as u8);
            world.request(1, handlers.ping_data, &buffer)?;
        } else {
            world.request(1, handlers.ping, &(round as u32))?;
        }
        world.wait_until(|| counters.answers.load(Acquire) > round);
    }
    Ok(())
}

fn message_flood(&Bench { world, handlers, counters, .. }: &Bench, messages: usize, bytes: usize) -> Result<()> {
    if world.rank() == 1 {
        world.wait_until(|| counters.arrivals.load(Acquire) >= messages);
        assert_eq!(counters.arrivals.swap(0, Release), messages);
        return Ok(());
    }
    let buffer = vec![FILLER; bytes];
    (0..messages).try_for_each(|_| match bytes {
        0 => world.request(1, handlers.sink, &FILLER.into()),
        _ => world.request(1, handlers.sink_data, &buffer),
    })
}

/// Lends `transfer` a buffer in this rank's segment, whose last byte it must put at the offset that it returns.
#[inline(always)]
fn checking_puts(
    bench: &Bench,
    stamp: u8,
    bytes: usize,
    transfer: impl FnOnce(&[SharedCell<u8>]) -> Result<usize>,
) -> Result<()> {
    if bench.world.rank() == 0 {
        bench.own[bytes - 1].set(stamp);
        let offset = transfer(&bench.own[..bytes])?;
        assert_eq!(bench.world.read(bench.partner.at(offset)?)?, stamp);
    }
    Ok(())
}

/// It differs from one count to the next.
fn stamp(operations: usize) -> u8 {
    operations.ilog2() as u8
}

fn puts(bench @ &Bench { world, partner, .. }: &Bench, puts: usize, bytes: usize) -> Result<()> {
    checking_puts(bench, stamp(puts), bytes, |source| {
        (0..puts).try_for_each(|_| world.put(partner, source)).map(|()| bytes - 1)
    })
}

fn put_flood(bench @ &Bench { world, partner, .. }: &Bench, puts: usize, bytes: usize) -> Result<()> {
    checking_puts(bench, stamp(puts), bytes, |source| {
        world.scope(|scope| (0..puts).try_for_each(|put| scope.put(partner.at(put % FLOOD_SLOTS * bytes)?, source)))?;
        Ok((puts - 1) % FLOOD_SLOTS * bytes + bytes - 1)
    })
}

fn gets(&Bench { world, own, partner, .. }: &Bench, gets: usize, bytes: usize) -> Result<()> {
    if world.rank() == 0 {
        let destination = &own[..bytes];
        world.put(partner.at(bytes - 1)?, &[stamp(gets)])?;
        (0..gets).try_for_each(|_| world.get(partner, destination))?;
        assert_eq!(destination[bytes - 1].get(), stamp(gets));
    }
    Ok(())
}
