//! Ranks send and put to all others in turn, and then compute. Only afterwards do they take what is left for them.

use gasnet_base::bootstrap::{Bootstrap, all_gather_values};
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{Access, Class, Route};

use crate::rig::{Area, Rig};

/// For each peer in a round. More than the receive buffers of a case with `GASNET_RBUF_COUNT=4`.
const BURST: u32 = 8;
const PUT_BYTES: usize = 600;

fn number(variable: &str, default: u32) -> u32 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

/// The first `SENDERS` ranks send, for `ROUNDS` rounds.
pub fn all_to_all(rig: Rig) -> Result<()> {
    let size = rig.bootstrap.size();
    let (senders, rounds) = (number("SENDERS", size), number("ROUNDS", 3));
    let (source, target) =
        (rig.area(PUT_BYTES, Access::LocalWrite)?, rig.area((size * rounds) as usize * PUT_BYTES, Access::Remote)?);
    let targets = rig.share(target)?;
    // A turn is one sender's part in one round.
    let turns = |sender: Rank| sender * rounds..(sender + 1) * rounds;
    let place = |area: Area, turn: u32| Area { start: area.start + turn as usize * PUT_BYTES, ..area };

    for turn in turns(rig.rank).filter(|_| rig.rank < senders) {
        source.fill(PUT_BYTES, turn as u8 + 1);
        for peer in (1..size).map(|step| (rig.rank + step) % size) {
            for index in 0..BURST {
                let route = Route {
                    peer,
                    class: [Class::Request, Class::Reply][(2 * index / BURST) as usize],
                    lane: turn as usize,
                };
                rig.wait(|| rig.try_send_tagged(route, [16, 300, 500][index as usize % 3], turn * BURST + index))?;
            }
            rig.put(&rig.transfer(source, place(targets[peer as usize], turn), PUT_BYTES))?;
        }
        rig.finish()?;
    }
    rig.bootstrap.barrier()?;

    let expected: Vec<_> = (0..senders).filter(|&sender| sender != rig.rank).flat_map(turns).collect();
    rig.wait(|| Ok(rig.messages() >= expected.len() * BURST as usize))?;
    rig.tags.borrow_mut().sort();
    assert_eq!(*rig.tags.borrow(), Vec::from_iter(expected.iter().flat_map(|turn| turn * BURST..(turn + 1) * BURST)));
    assert!(expected.iter().all(|&turn| place(target, turn).holds(PUT_BYTES, turn as u8 + 1)));

    let names = ["closed connections", "most queue pairs", "queue pair budget"];
    let all = all_gather_values(&rig.bootstrap, &names.map(|name| rig.counter(name)))?;
    for (index, name) in names.iter().enumerate().filter(|_| rig.rank == 0) {
        println!("{name} = {}", (0..size).map(|rank| all.of(rank)[index]).max().unwrap());
    }
    Ok(())
}
