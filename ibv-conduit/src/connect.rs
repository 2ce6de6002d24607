//! From chosen ports to a working network.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::{QUIET, RCV_THREAD, SND_THREAD};
use gasnet_base::{Rank, Result, report};
use gasnet_core::conduit::{Adapter, Class, HostNames, Network, OpId, PollMask, RankInfo, Route, Sink};

use crate::MAX_RAILS;
use crate::address::Directory;
use crate::alarm::Alarm;
use crate::attendant::Attendant;
use crate::diagnosis::Attempt;
use crate::inbox::Inbox;
use crate::lanes::{Fabric, Lanes};
use crate::memory::{Paging, Registry, segment_limit};
use crate::network::VerbsNetwork;
use crate::plan::Plan;
use crate::ports::Port;
use crate::send::{PairNumbers, silence};
use crate::switchboard::Switchboard;
use crate::verbs::Channel;

pub struct VerbsAdapter {
    pub position: RankInfo,
    pub ports: Vec<Port>,
}

impl Adapter for VerbsAdapter {
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>> {
        let Self { position, ports } = *self;
        let directory = Directory::exchange(bootstrap, ports, host_names)?;
        let ports = directory.ports.clone();
        let paging = Paging::find(&directory)?;
        let plan = Plan::agree(bootstrap, &position, &directory, paging)?;
        let inbox = Inbox::new(&ports, &plan.footprint)?;
        let own_channel = (plan.on_demand && plan.connection_thread).then(|| Channel::new(&ports[0].device));
        let own_channel = own_channel.transpose().on(&ports[0], "make a completion channel")?;
        let channel = own_channel.as_ref().unwrap_or(&inbox.rails[0].channel);
        let switchboard =
            plan.on_demand.then(|| Switchboard::open(bootstrap, &ports[0], &plan, channel)).transpose()?;

        let lanes = Arc::new(Lanes::new(Arc::new(Fabric { directory, plan, inbox, switchboard }))?);
        let plan = &lanes.fabric.plan;
        if !plan.on_demand {
            connect_all(&lanes, bootstrap)?;
        }
        let speaks = position.rank == 0 && !QUIET.read()?;
        let limit = segment_limit(&position, &ports, plan.footprint.bytes)?;
        let network = VerbsNetwork {
            registry: Registry::new(&ports, paging, plan.remote_rights, limit, speaks)?,
            alarm: Alarm::new(&lanes).on(&ports[0], "watch for events")?,
            _attendant: own_channel.map(|channel| Attendant::start(lanes.clone(), channel)).transpose()?,
            lanes,
        };
        bootstrap.barrier()?;
        greet_next_rank(&network)?;
        bootstrap.barrier()?;
        if speaks {
            note_missing_threads()?;
        }
        Ok(Box::new(network))
    }
}

/// Nothing may be sent before the next barrier.
fn connect_all(lanes: &Lanes, bootstrap: &dyn Bootstrap) -> Result<()> {
    let offer = |peer| {
        let numbers = (0..lanes.len()).map(|index| lanes.with(index, |lane| lane.pair_numbers(peer)));
        Ok(numbers.collect::<Result<Vec<_>>>()?.iter().flatten().flat_map(|number| number.to_le_bytes()).collect())
    };
    let offers = (0..bootstrap.size()).map(offer).collect::<Result<Vec<_>>>()?;
    for (peer, theirs) in (0..).zip(bootstrap.all_to_all(&offers)?) {
        for (index, bytes) in theirs.chunks_exact(size_of::<PairNumbers>()).enumerate() {
            let numbers = std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word]));
            lanes.with(index, |lane| lane.join(peer, &numbers).map(|()| lane.open(peer)))?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Answers {
    rails: [Cell<bool>; MAX_RAILS],
    greeting: Cell<bool>,
}

impl Sink for Answers {
    fn packet(&self, _: &mut [u8]) {
        self.greeting.set(true);
    }

    fn completed(&self, op_id: OpId) {
        self.rails[op_id.0 - 1].set(true);
    }
}

/// Tries each rail to the next rank, so that a miswired fabric shows now and not in the middle of the run. Then tells
/// that rank that it may stop polling.
fn greet_next_rank(network: &VerbsNetwork) -> Result<()> {
    let fabric = &network.lanes.fabric;
    let Directory { rank, size, ref ports, .. } = fabric.directory;
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let answers = Answers::default();
    let wait = |peer: Rank, rail, done: &dyn Fn() -> Result<bool>| {
        let start = Instant::now();
        while !done()? {
            if start.elapsed() > fabric.plan.patience {
                return Err(silence(fabric, peer, rail));
            }
            if !network.poll(PollMask::Replies, &answers)? {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
        Ok(())
    };
    for rail in 0..ports.len() {
        wait(next, 0, &|| network.lanes.with(0, |lane| lane.knock(next, rail)))?;
        wait(next, rail, &|| Ok(answers.rails[rail].get()))?;
    }
    let greeting = network.reserve(Route { peer: next, class: Class::Reply, lane: 0 }, 1)?;
    // SAFETY: it is the reservation that was just made.
    unsafe { network.commit(greeting.expect("no buffer is in use yet"), 1) }?;
    wait(previous, 0, &|| Ok(answers.greeting.get()))
}

fn note_missing_threads() -> Result<()> {
    let threads =
        [(&RCV_THREAD, cfg!(feature = "rcv-thread"), "rcv"), (&SND_THREAD, cfg!(feature = "snd-thread"), "snd")];
    for (setting, built, word) in threads {
        if !built && setting.read()? {
            let name = setting.info.name;
            let text = "the general progress thread stands in for the one that sleeps on the adapter";
            report::say("note", format_args!("{name}=1 in a build with --disable-ibv-{word}-thread: {text}"));
        }
    }
    Ok(())
}
