//! What each supervisor sends and receives. The calls are recorded from a real start of two ranks on each of two hosts,
//! and then made by every rank of a large job, through the supervisors' own code.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use gasnet_base::{Rank, Result};
use gasnet_conduit_suite::{BootstrapDouble, Contribution, Rendezvous, ThreadBootstrap, run_ranks};
use gasnet_core::conduit::Probe;

use super::{CONDUITS, RANKS_PER_HOST, case, host_name, run_case, start_rank};
use crate::plan::{HostRanks, Job};
use crate::settings::SSH_OUT_DEGREE;
use crate::supervisor::round::Link;
use crate::supervisor::timing::Timing;
use crate::supervisor::{Coordinator, PendingEvents, RelayTree, RootAction, Round};
use crate::wire::{ControlCommand, ControlEvent, Framed, Parcel, RoundData};

struct Recorder(ThreadBootstrap, RefCell<Vec<Arc<Vec<Contribution>>>>);

impl Rendezvous for Recorder {
    fn place(&self) -> (Rank, Rank) {
        self.0.0.place()
    }

    fn meet(&self, mine: Contribution) -> Result<Arc<Vec<Contribution>>> {
        self.0.0.meet(mine).inspect(|all| self.1.borrow_mut().push(all.clone()))
    }
}

/// What the four ranks brought to each call.
fn record(probe: Probe) -> Vec<Arc<Vec<Contribution>>> {
    let record_rank = |bootstrap| {
        let recorder = BootstrapDouble(Recorder(bootstrap, RefCell::default()));
        start_rank(&recorder, probe, recorder.0.place().0 / 2);
        recorder.0.1.take()
    };
    run_ranks(4, record_rank).remove(0)
}

/// A part on which the recorded neighbors agree differs from host to host, and any other from rank to rank.
fn part_of(recorded: &[Contribution], rank: Rank, host: Rank) -> Vec<u8> {
    let [Contribution::Gather(first), Contribution::Gather(second), ..] = recorded else { panic!("{recorded:?}") };
    let (mut part, mark) = (first.clone(), if first == second { host } else { rank });
    part.iter_mut().zip(mark.to_le_bytes()).for_each(|(byte, mark)| *byte ^= mark);
    part
}

/// The event of a host's rank number `index`.
fn replay(recorded: &[Contribution], host: Rank, neighbors: &[Rank], index: usize) -> Vec<u8> {
    let (event, from) = (|data: RoundData<'_>| ControlEvent::Contributed { data }.to_frame(), neighbors[index]);
    let parcels = match &recorded[index.min(1)] {
        Contribution::Minimum(words) => return event(RoundData::Minimum { words: words.clone() }),
        Contribution::Exchange(parts) => match &parts[..] {
            [] => Vec::new(),
            [(0, bytes)] => Parcel { from, to: neighbors[0], bytes }.to_frame(),
            [(0, of_both), (1, _)] => {
                let bytes = &of_both.repeat(neighbors.len().div_ceil(2));
                Vec::from_iter(neighbors.iter().map(|&to| Parcel { from, to, bytes }.to_frame())).concat()
            }
            _ => panic!("an exchange leaves its host: {parts:?}"),
        },
        _ => return RoundData::gathering(&[(from, &part_of(recorded, from, host))], event),
    };
    event(RoundData::Exchange { parcels: &parcels })
}

#[derive(Default)]
struct Host {
    ranks: Vec<Rank>,
    /// They come later in the list of hosts.
    children: Vec<usize>,
    round: Round,
    sent: usize,
    received: usize,
}

/// The first host has the root.
struct Tree {
    hosts: Vec<Host>,
    coordinator: Coordinator,
    /// The most that passed over one rank's connection, if it could map no table.
    most_for_a_rank: usize,
}

impl Tree {
    fn new(hosts: Vec<Host>, size: Rank) -> Self {
        Self { hosts, coordinator: Coordinator::new(size, Timing::from_settings(size).unwrap()), most_for_a_rank: 0 }
    }

    /// Ranks go to the hosts in turn, which is the placement that packs worst.
    fn under_pmi(size: Rank) -> Self {
        let count = size.div_ceil(RANKS_PER_HOST) as usize;
        let host = |host| Host { ranks: (host as Rank..size).step_by(count).collect(), ..Host::default() };
        let (mut hosts, mut relays) = (Vec::from_iter((0..count).map(host)), RelayTree::new(SSH_OUT_DEGREE.get()));
        for host in 1..count {
            let parent = relays.place(host).unwrap_or(0);
            hosts[parent].children.push(host);
            // Its first call, and the answer.
            (hosts[0].received, hosts[0].sent) = (hosts[0].received + 64, hosts[0].sent + 64);
        }
        Self::new(hosts, size)
    }

    fn under_ssh(size: Rank) -> Self {
        fn log_in(hosts: &mut Vec<Host>, job: &Job, parent: usize, placement: &[HostRanks]) {
            for subtree in job.subtrees(placement) {
                let (child, bytes) = (hosts.len(), (job.clone(), subtree.to_vec()).to_frame().len());
                hosts.push(Host { ranks: subtree[0].ranks().collect(), received: bytes, ..Host::default() });
                hosts[parent].children.push(child);
                hosts[parent].sent += bytes;
                log_in(hosts, job, child, &subtree[1..]);
            }
        }
        let environment = vec![("LARGE".into(), "x".repeat(16 << 10).into())];
        let job = Job { size, environment, out_degree: SSH_OUT_DEGREE.get(), ..Job::default() };
        let host = |first| HostRanks { host: host_name(first), first, count: RANKS_PER_HOST.min(size - first) };
        let mut hosts = vec![Host::default()];
        log_in(&mut hosts, &job, 0, &Vec::from_iter((0..size).step_by(RANKS_PER_HOST as usize).map(host)));
        Self::new(hosts, size)
    }

    /// Returns the events that the host passes on, and the ranks below it.
    fn join(&mut self, index: usize) -> (Vec<Vec<u8>>, Vec<Rank>) {
        let (mut events, name, build) = (PendingEvents::new(false), host_name(index as Rank), [b'0'; 64]);
        let children = Vec::from_iter(self.hosts[index].children.clone().into_iter().map(|child| self.join(child)));
        let host = &mut self.hosts[index];
        for &rank in &host.ranks {
            host.received += ControlEvent::Joined { rank, host: name.as_bytes(), build: &build }.to_frame().len();
            events.joined(rank, name.as_bytes(), &build);
        }
        host.round.set_links(host.ranks.iter().copied(), children.iter().map(|(_, ranks)| &ranks[..]));
        let (mut events, mut ranks) = (events.take(), host.ranks.clone());
        for (theirs, below) in children {
            host.received += theirs.iter().map(Vec::len).sum::<usize>();
            events.extend(theirs);
            ranks.extend(below);
        }
        host.sent += events.iter().map(Vec::len).sum::<usize>();
        ranks.sort_unstable();
        (events, ranks)
    }

    fn decide(&mut self, events: &[Vec<u8>]) -> Vec<u8> {
        events.iter().for_each(|event| self.coordinator.handle_event(event, Instant::now()));
        match self.coordinator.next_action() {
            Some(RootAction::Send(command)) => command,
            other => panic!("the root decided on {other:?}"),
        }
    }

    fn go_up(&mut self, index: usize, recorded: &[Contribution]) -> Vec<u8> {
        let from_children =
            Vec::from_iter(self.hosts[index].children.clone().into_iter().map(|it| self.go_up(it, recorded)));
        let Host { ranks, round, sent, received, .. } = &mut self.hosts[index];
        for event in (0..ranks.len()).map(|rank| replay(recorded, index as Rank, ranks, rank)).chain(from_children) {
            *received += event.len();
            assert_eq!((round.take_combined(), round.intercept(event)), (None, None));
        }
        round.take_combined().inspect(|event| *sent += event.len()).expect("all have contributed")
    }

    /// Returns the longest answer that a rank got. `shared` is what a rank gets in place of a table.
    fn go_down(&mut self, index: usize, command: &[u8], is_exchange: bool, shared: Option<usize>) -> usize {
        let host = &mut self.hosts[index];
        host.received += command.len();
        if !is_exchange {
            host.sent += host.children.len() * command.len() + host.ranks.len() * shared.unwrap_or(command.len());
            host.children.clone().into_iter().for_each(|child| _ = self.go_down(child, command, false, shared));
            return command.len();
        }
        let Some(ControlCommand::Combined { data: RoundData::Exchange { parcels } }) =
            ControlCommand::from_frame(command)
        else {
            panic!("an exchange has another answer")
        };
        assert!(parcels.is_empty(), "what neighbors exchange has left their host");
        let routed = host.round.route(parcels);
        let answer = |(link, command): (Link, Vec<u8>)| {
            self.hosts[index].sent += command.len();
            match link {
                Link::Rank(_) => command.len(),
                Link::ChildHost(child) => {
                    self.go_down(self.hosts[index].children[child as usize], &command, true, None)
                }
            }
        };
        routed.map(answer).max().unwrap_or(0)
    }

    fn start(&mut self, calls: &[Arc<Vec<Contribution>>]) {
        let (events, _) = self.join(0);
        assert_eq!(self.decide(&events), ControlCommand::AllJoined {}.to_frame());
        for recorded in calls {
            let event = self.go_up(0, recorded);
            let command = self.decide(&[event]);
            let Some(ControlCommand::Combined { data }) = ControlCommand::from_frame(&command) else { panic!() };
            if let RoundData::Minimum { words } = &data {
                assert!(command.len() <= 32 + 8 * words.len(), "a reduction or a barrier grows with the job");
            }
            let table = data.to_table().inspect(|table| {
                for (host, Host { ranks, .. }) in (0..).zip(&self.hosts) {
                    assert!(ranks.last().is_none_or(|&rank| table[rank as usize] == part_of(recorded, rank, host)));
                }
            });
            let shared = table.and_then(|table| crate::wire::shared_table::create(&table));
            let shared = shared.map(|_| ControlCommand::SharedTable {}.to_frame().len());
            self.most_for_a_rank += self.go_down(0, &command, matches!(data, RoundData::Exchange { .. }), shared);
        }
    }
}

#[test]
fn no_process_moves_2_kb_for_each_rank_or_holds_more_than_its_own_connections() {
    if let Some((probe, size)) = case() {
        let calls = record(probe);
        let mut figures = String::from("figures:");
        for mut tree in [Tree::under_pmi(size), Tree::under_ssh(size)] {
            tree.start(&calls);
            let most = |count: fn(&Host) -> usize| tree.hosts.iter().map(count).max().unwrap();
            // A relay is a thread of a rank.
            let bytes = most(|host| host.sent.max(host.received)) + tree.most_for_a_rank;
            figures +=
                &format!(" {} {}", bytes.div_ceil(size as usize), most(|host| host.ranks.len() + host.children.len()));
        }
        return println!("{figures}");
    }
    // The largest job takes seconds, so only the conduit with the longest addresses runs it.
    let cases = CONDUITS.into_iter().flat_map(|(conduit, _)| [(conduit, 1_000), (conduit, 10_000)]);
    for (conduit, size) in cases.chain([("tcp", 100_000)]) {
        let figures = run_case(conduit, size);
        assert_eq!(figures.len(), 4);
        for (launcher, &[bytes, connections]) in ["PMI", "ssh"].into_iter().zip(figures.as_chunks().0) {
            println!("{conduit}, {size} ranks, {launcher}: {bytes} bytes for each rank, {connections} connections");
            assert!(bytes <= 2000 && connections <= (RANKS_PER_HOST + SSH_OUT_DEGREE.get()) as usize);
        }
    }
}

#[test]
fn a_rank_of_ibv_adds_only_a_queue_pair_number_to_its_hosts_facts() {
    if let Some((probe, _)) = case() {
        let own_part = |call: &Arc<Vec<Contribution>>| match &call[..] {
            [Contribution::Gather(first), Contribution::Gather(second), ..] if first != second => first.len(),
            _ => 0,
        };
        return println!("figures: {}", record(probe).iter().map(own_part).sum::<usize>());
    }
    assert_eq!(run_case("ibv", 4), [4]);
}
