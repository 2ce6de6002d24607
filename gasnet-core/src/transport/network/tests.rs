//! Orders of calls, and backlogs, that threads would take too long to meet by chance.

use std::cell::Cell;
use std::ptr::NonNull;

use super::packet::{Flags, Packet, PacketHeader};
use super::*;
use crate::conduit::{OpId, PollMask, Route, SendBuffer, Sink};

const ROUTE: Route = Route { peer: 0, class: Class::Request, lane: 0 };
const LEN: usize = 8;
const FLOOD_MESSAGES: usize = 512;
const FLOOD_LEN: usize = 1000;

thread_local! {
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// A test double that counts the packets that it is given.
#[derive(Default)]
struct CountingNetwork {
    sent: AtomicUsize,
    /// Whether each poll brings a packet with more requests than it can run, as when many ranks send at once.
    floods: bool,
    delivered: AtomicU32,
}

// SAFETY: each buffer and each delivered packet is new.
unsafe impl Network for CountingNetwork {
    fn limits(&self) -> Limits {
        Limits {
            max_message: 1024,
            max_combined: 1024,
            combines_bursts: true,
            request_credits: 2,
            credit_bytes: 1024,
            reply_buffers: None,
            lanes: 1,
            job_key: 0,
            reports_losses: true,
        }
    }

    fn devices(&self) -> String {
        String::new()
    }

    fn reserve(&self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        let words = vec![0u128; len.div_ceil(size_of::<u128>())].leak();
        // SAFETY: the words are aligned, long enough, and never freed.
        Ok(Some(unsafe { SendBuffer::new(NonNull::from(words).cast(), len, 0, route) }))
    }

    unsafe fn commit(&self, _: SendBuffer, _: usize) -> Result<Option<SendBuffer>> {
        self.sent.fetch_add(1, Relaxed);
        Ok(None)
    }

    unsafe fn cancel(&self, _: SendBuffer) {}

    fn poll(&self, _: PollMask, sink: &dyn Sink) -> Result<bool> {
        if self.floods {
            let mut packet = Packet::empty(0);
            for _ in 0..FLOOD_MESSAGES {
                let old_len = packet.len();
                packet.open_message(FLOOD_LEN);
                packet.close_message(old_len, FLOOD_LEN);
            }
            let sequence = self.delivered.fetch_add(1, Relaxed);
            PacketHeader { source: 0, sequence, ack: 0, credits: 0, flags: Flags::empty() }.write(packet.bytes(), 0);
            sink.packets(&mut [packet.bytes()]);
        }
        Ok(self.floods)
    }

    fn needs_polls(&self) -> bool {
        self.floods
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        Ok(TryWait::Timeout)
    }
}

#[derive(Default)]
struct MessageCount(Cell<usize>);

impl Receiver for MessageCount {
    fn message(&self, _: Class, _: &mut [u8]) {
        self.0.update(|count| count + 1);
    }

    fn completed(&self, _: OpId) {}
}

fn over(network: CountingNetwork) -> (&'static CountingNetwork, NetworkTransport) {
    let network = &*Box::leak(Box::new(network));
    let clock = Clock { precise: || NOW.get(), coarse: || NOW.get() };
    (network, NetworkTransport::new(network, 0, HostNames([&b"host"[..]].into_iter().collect()), clock).unwrap())
}

#[test]
fn a_burst_is_ended_only_while_no_message_waits() {
    let (network, transport) = over(CountingNetwork::default());
    let packets_after_send = |ends_burst: bool| {
        if ends_burst {
            transport.end_burst();
        }
        let route = Route { class: Class::Reply, ..ROUTE };
        transport.reserve(route, LEN, &mut None).unwrap().unwrap().commit(LEN).unwrap();
        network.sent.load(Relaxed)
    };
    assert_eq!([false, true, false, true].map(packets_after_send), [1, 2, 2, 2]);
}

#[test]
fn a_packet_that_holds_every_credit_does_not_wait_behind_one_that_needs_some() {
    let (network, transport) = over(CountingNetwork::default());
    let reserve = || transport.reserve(ROUTE, LEN, &mut None).unwrap();
    let send = || reserve().map(|room| room.commit(LEN).unwrap()).is_some();

    // The first message begins a burst, and its credit comes back.
    assert!(send());
    transport.update(transport.peer(ROUTE.peer), |state| transport.give_back(state, 1));
    assert!(send());
    let slow = reserve().expect("one credit is left");
    assert!(!send());
    NOW.set(transport.peer_timeout);
    send();
    slow.commit(LEN).unwrap();
    transport.flush(&transport.fresh, usize::MAX).unwrap();
    assert_eq!(network.sent.load(Relaxed), 2);
    assert!(send(), "a peer that is away is still sent more");
}

#[test]
fn a_rank_that_polls_leaves_a_flood_in_the_network() {
    let (network, transport) = over(CountingNetwork { floods: true, ..Default::default() });
    let (run, polls) = (MessageCount::default(), 1000);
    for _ in 0..polls {
        assert!(transport.poll(PollMask::All, true, &run).unwrap());
        assert!(transport.unexpected_bytes.load(Relaxed) < 33 << 20);
    }
    assert!(run.0.get() >= 128 * polls);

    // Requests that may not run do not keep replies out.
    let before = network.delivered.load(Relaxed);
    (0..10).for_each(|_| _ = transport.poll(PollMask::Replies, true, &run).unwrap());
    assert_eq!(network.delivered.load(Relaxed), before + 10);
}

#[test]
fn the_flusher_copies_only_so_much_for_a_rank_that_computes() {
    let (_, transport) = over(CountingNetwork { floods: true, ..Default::default() });
    let (mut flusher, run) = (Flusher::new(&transport), MessageCount::default());
    (0..50).for_each(|_| _ = flusher.step(&run, false).unwrap());
    assert!((256..266).contains(&(transport.unexpected_bytes.load(Relaxed) >> 20)));
    assert_eq!(run.0.get(), 0);
}
