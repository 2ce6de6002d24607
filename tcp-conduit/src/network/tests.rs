//! Connections, on loopback. One thread plays both ranks, so that each test fixes the order of events.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use gasnet_conduit_suite::run_ranks;
use gasnet_core::conduit::OpId;

use super::*;
use crate::connect::TcpAdapter;
use crate::interfaces::Interfaces;
use crate::listener::MOST_STRANGERS;

/// Only catches a hang.
const HANG_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Inbox(RefCell<Vec<Vec<u8>>>);

impl Sink for Inbox {
    fn packets(&self, packets: &mut [&mut [u8]]) {
        self.0.borrow_mut().extend(packets.iter().map(|packet| packet.to_vec()));
    }

    fn completed(&self, op_id: OpId) {
        panic!("{op_id:?} was never posted");
    }
}

/// Two ranks, with no connection yet.
fn pair() -> [TcpNetwork; 2] {
    let networks = run_ranks(2, |bootstrap| {
        TcpAdapter(Interfaces::here().unwrap()).listen(&bootstrap, HostNames::from_iter(["here", "there"])).unwrap()
    });
    networks.try_into().ok().unwrap()
}

fn send(network: &TcpNetwork, peer: Rank, bytes: &[u8]) {
    let mut buffer = network.reserve(Route { peer, class: Class::Request, lane: 0 }, bytes.len()).unwrap().unwrap();
    // SAFETY: the buffer comes from this network, and has that length.
    unsafe {
        buffer.bytes().copy_from_slice(bytes);
        assert!(network.commit(buffer, bytes.len()).unwrap().is_none());
    }
}

fn poll_until(networks: &[&TcpNetwork], mut done: impl FnMut(&[Vec<u8>]) -> bool) -> Result<Vec<Vec<u8>>> {
    let (inbox, start) = (Inbox::default(), Instant::now());
    while !done(&inbox.0.borrow()) {
        assert!(start.elapsed() < HANG_TIMEOUT, "it hangs");
        networks.iter().try_for_each(|network| network.poll(PollMask::All, &inbox).map(drop))?;
    }
    Ok(inbox.0.take())
}

fn receive(networks: &[&TcpNetwork], count: usize) -> Vec<Vec<u8>> {
    poll_until(networks, |packets| packets.len() >= count).unwrap()
}

fn call(network: &TcpNetwork, bytes: &[u8]) -> TcpStream {
    let address = network.contacts.of(network.rank).address();
    assert!(address.ip().is_loopback(), "a job on one host listens at {address}");
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_nodelay(true).and_then(|()| stream.write_all(bytes)).unwrap();
    stream.set_nonblocking(true).unwrap();
    stream
}

fn is_closed(mut stream: &TcpStream) -> bool {
    match stream.read(&mut [0]) {
        Ok(0) => true,
        Ok(_) => panic!("a stranger got an answer"),
        Err(cause) => cause.kind() != ErrorKind::WouldBlock,
    }
}

fn with_packet(hello: Hello, packet: &[u8]) -> Vec<u8> {
    [hello.as_bytes(), Header::new(Kind::Packet, packet.len(), 0).as_bytes(), packet].concat()
}

#[test]
fn ranks_that_dial_each_other_at_once_lose_nothing_and_settle_on_one_connection() {
    let [low, high] = &pair();
    send(low, 1, b"up");
    send(high, 0, b"down");
    let mut packets = receive(&[low, high], 2);
    packets.sort();
    assert_eq!(packets, [&b"down"[..], b"up"]);
    assert!(std::ptr::eq(low.output_to(1).unwrap().0, low.connections[1][0].get().unwrap()));
    assert!(std::ptr::eq(high.output_to(0).unwrap().0, high.connections[0][1].get().unwrap()));
    send(high, 0, b"again");
    assert_eq!(receive(&[low], 1), [b"again"]);
}

#[test]
fn a_caller_without_the_token_is_dropped_and_nothing_of_its_is_delivered() {
    let [sender, receiver] = &pair();
    let token = receiver.contacts.of(1).token;
    let mut nearly = token;
    nearly[15] ^= 1;
    let hellos =
        [(nearly, 0), (receiver.contacts.of(0).token, 0), (token, 2)].map(|(token, from)| Hello { token, from });
    let mut strangers = Vec::from(hellos.map(|hello| call(receiver, &with_packet(hello, b"forged"))));
    strangers.push(call(receiver, b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"));
    drop(call(receiver, b"gone"));
    assert!(poll_until(&[receiver], |_| strangers.iter().all(is_closed)).unwrap().is_empty());
    send(sender, 1, b"real");
    assert_eq!(receive(&[sender, receiver], 1), [b"real"]);
}

#[test]
fn silent_callers_delay_nobody_and_only_so_many_are_kept() {
    let [sender, receiver] = &pair();
    let silent = Vec::from_iter((0..MOST_STRANGERS + 10).map(|count| {
        assert!(!receiver.poll(PollMask::All, &Inbox::default()).unwrap());
        call(receiver, &[0][..count % 2])
    }));
    send(sender, 1, b"real");
    assert_eq!(receive(&[sender, receiver], 1), [b"real"]);
    poll_until(&[receiver], |_| silent[..8].iter().all(is_closed)).unwrap();
    assert!(!silent[8..].iter().any(is_closed));
}

#[test]
fn a_rank_is_heard_a_byte_at_a_time() {
    let [_, receiver] = &pair();
    let (packet, inbox) = (Vec::from_iter(0..200), Inbox::default());
    let mut stream = call(receiver, &[]);
    for byte in with_packet(Hello { token: receiver.contacts.of(1).token, from: 0 }, &packet) {
        receiver.poll(PollMask::All, &inbox).unwrap();
        stream.write_all(&[byte]).unwrap();
    }
    assert_eq!(receive(&[receiver], 1), [packet]);

    stream.write_all(&[0xFF; HEADER]).unwrap();
    assert!(poll_until(&[receiver], |_| false).unwrap_err().text.contains("a damaged frame"));
}

#[test]
fn a_connection_that_ends_without_a_goodbye_names_both_hosts() {
    let [_, receiver] = &pair();
    drop(call(receiver, Hello { token: receiver.contacts.of(1).token, from: 0 }.as_bytes()));
    let error = poll_until(&[receiver], |_| false).unwrap_err();
    assert_eq!(error.kind, gasnet_base::ErrorKind::PeerLost);
    assert!(error.text.contains("rank 1 on there") && error.text.contains("rank 0 on here"), "{error}");
}

#[test]
fn a_peer_that_ends_in_order_is_no_error_and_lets_this_rank_sleep() {
    let [leaver, stayer] = pair();
    send(&leaver, 1, b"last");
    assert_eq!(receive(&[&leaver, &stayer], 1), [b"last"]);
    // Unread data makes the kernel reset the connection.
    send(&stayer, 0, b"unread");
    drop(leaver);
    send(&stayer, 0, b"late");
    let is_quiet = || {
        let mut watched = [rustix::event::PollFd::new(&stayer.poller.epoll, rustix::event::PollFlags::IN)];
        rustix::event::poll(&mut watched, Some(&Timespec::default())) == Ok(0)
    };
    assert!(poll_until(&[&stayer], |_| is_quiet()).unwrap().is_empty());
    assert!(!stayer.needs_polls());
}
