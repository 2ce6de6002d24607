//! Rank 0 sends all that the conduit takes to ranks that do not poll, and meanwhile to rank 1, if that one does.

use gasnet_base::bootstrap::{Bootstrap, all_gather_values};
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{Access, Class, Transfer};

use crate::rig::Rig;

const OPERATIONS: usize = 100;
/// Enough to fill the receive queue of a case with `GASNET_RBUF_COUNT=4`, and to leave one stuck.
const BLOCKING_MESSAGES: usize = 3;

/// `LOAD` is the size of the messages, or `puts` for puts that precede messages.
pub fn stalled_peers(rig: Rig, first_stalled: Rank) -> Result<()> {
    let (size, load) = (rig.bootstrap.size(), std::env::var("LOAD").unwrap().parse::<usize>().ok());
    let areas = rig.share(rig.area(8, Access::Remote)?)?;
    let mut messages = vec![0; size as usize];
    if rig.rank == 0 {
        let mut operations = messages.clone();
        let mut start = |peer: Rank| -> Result<usize> {
            let index = peer as usize;
            let is_message = load.is_some() || messages[index] < BLOCKING_MESSAGES;
            let put = Transfer { precedes: Some(Class::Request), ..rig.transfer(areas[0], areas[index], 8) };
            let started = if is_message {
                rig.try_send(peer, load.unwrap_or(8))?
            } else {
                let has_room = !rig.rma().is_full(peer, put.lane, put.precedes);
                assert!(!has_room || rig.try_put(&put)?, "a put was declined though there was room");
                has_room
            };
            messages[index] += usize::from(started && is_message);
            operations[index] += usize::from(started);
            Ok(started.into())
        };
        let (mut done, mut longest_burst) = (if first_stalled > 1 { 0 } else { OPERATIONS }, 0);
        rig.wait(|| {
            // The stalled ranks always have the first pick of what came free.
            for peer in first_stalled..size {
                while start(peer)? == 1 {}
            }
            let before = done;
            while done < OPERATIONS && start(1)? == 1 {
                done += 1;
            }
            longest_burst = longest_burst.max(done - before);
            Ok(done == OPERATIONS)
        })?;
        println!("longest burst = {longest_burst}");
        println!("taken for the stalled = {}", operations[first_stalled as usize..].iter().sum::<usize>());
    }
    // Rank 0 no longer polls, so its completion queue must hold all that the stalled ranks now complete.
    if (1..first_stalled).contains(&rig.rank) {
        rig.wait(|| Ok(rig.messages() == if load.is_some() { OPERATIONS } else { BLOCKING_MESSAGES }))?;
    }
    for (peer, count) in (0..).zip(messages) {
        let count = all_gather_values(&rig.bootstrap, &(count as u64))?.of(0);
        if rig.rank == peer {
            rig.wait(|| Ok(rig.messages() == count as usize))?;
        }
    }
    rig.bootstrap.barrier()?;
    rig.finish()?;
    rig.bootstrap.barrier()
}
