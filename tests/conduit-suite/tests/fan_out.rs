//! What core sends and takes in when a rank has many peers, on a simulated network.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gasnet_base::Rank;
use gasnet_base::bootstrap::Bootstrap;
use gasnet_conduit_suite::{Behaviour, SimulatedFabric, run_ranks, start_job};
use gasnet_core::conduit::{Class, Limits, PollMask};
use gasnet_core::progress::{Context, SendFlags, WaitReason};
use gasnet_core::protocol::am::{self, AmHeader, Handler, Token};
use gasnet_core::protocol::attach;
use gasnet_core::topology::Target;

/// One that neither delays nor refuses.
fn prompt_fabric(size: Rank, reply_buffers: Option<u32>) -> SimulatedFabric {
    let capable = Behaviour::capable(1);
    let limits = Limits { reply_buffers, ..capable.limits };
    SimulatedFabric::new(size, Behaviour { limits, would_block_rate: 0.0, longest_delay: 0, ..capable })
}

#[test]
fn attach_takes_few_messages_and_only_one_rank_of_a_neighborhood_sends_the_table() {
    const SIZE: Rank = 64;
    let fabric = prompt_fabric(SIZE, None);
    run_ranks(SIZE, |bootstrap| {
        let job = start_job(&fabric, &bootstrap, 4);
        attach(&job.enter(), &job.world, 64 << 10, |_| {}, |_| {}).unwrap();
    });
    for rank in 0..SIZE {
        let sent = fabric.traffic(rank);
        // Four barriers and one reduction, of four rounds each. The checked build also shows each call to the next rank.
        let (packets, bytes) = if rank % 4 == 0 { (20..=32, 300 * SIZE as usize) } else { (0..=4, 256) };
        assert!(packets.contains(&sent.packets) && sent.bytes <= bytes, "rank {rank}: {sent:?}");
    }
}

/// Replies to each request. By class, how many messages it has handled.
struct Echo([AtomicUsize; 2]);

static ECHO: Echo = Echo([const { AtomicUsize::new(0) }; 2]);

impl Echo {
    fn handled(&self, class: Class) -> usize {
        self.0[class as usize].load(SeqCst)
    }
}

fn send_to_echo(cx: &Context, target: Target, flags: SendFlags) {
    am::send_short(cx, AmHeader { target, flags, handler: 1, arguments: &[] }).unwrap();
}

impl Handler for Echo {
    fn run(&self, token: &Token<'_>) {
        if token.class == Class::Request {
            send_to_echo(token.cx, token.origin(), SendFlags::REPLY);
        }
        self.0[token.class as usize].fetch_add(1, SeqCst);
    }
}

/// The network gives a poll 1 to 8 packets, and none while another thread uses it.
#[test]
fn a_sender_that_never_polls_empties_its_reply_buffers() {
    const PEERS: Rank = 9;
    let fabric = prompt_fabric(PEERS + 1, Some(256));
    run_ranks(PEERS + 1, |bootstrap| {
        let job = start_job(&fabric, &bootstrap, 1);
        let cx = job.enter();
        job.am.register(0, 1, &ECHO).unwrap();
        let send = |peer| send_to_echo(&cx, Target::primary(peer), SendFlags::REQUEST);
        if bootstrap.rank() == 0 {
            (1..=PEERS).for_each(send);
        }
        bootstrap.barrier().unwrap();
        if bootstrap.rank() != 0 {
            cx.wait_until(PollMask::All, WaitReason::transfer(0), || ECHO.handled(Class::Request) == PEERS as usize);
        }
        bootstrap.barrier().unwrap();
        // The peers poll no more, so no further reply comes. A sender polls at least once in 64 requests.
        if bootstrap.rank() == 0 {
            (1..=PEERS).cycle().take(64).take_while(|_| ECHO.handled(Class::Reply) == 0).for_each(send);
        }
        bootstrap.barrier().unwrap();
    });
    assert_eq!(ECHO.handled(Class::Reply), PEERS as usize);
}
