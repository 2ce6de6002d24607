//! Orders of calls that take threads too long to meet by chance.

use std::cell::Cell;
use std::ptr::NonNull;

use super::*;
use crate::conduit::{PollMask, Route, SendBuffer, Sink};

const ROUTE: Route = Route { peer: 0, class: Class::Request, lane: 0 };
const LEN: usize = 8;

thread_local! {
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// A test double that counts packets, and delivers none.
struct CountingNetwork(AtomicUsize);

// SAFETY: each buffer is new, and nothing is delivered.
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
        self.0.fetch_add(1, Relaxed);
        Ok(None)
    }

    unsafe fn cancel(&self, _: SendBuffer) {}

    fn poll(&self, _: PollMask, _: &dyn Sink) -> Result<bool> {
        Ok(false)
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        Ok(TryWait::Timeout)
    }
}

fn over(network: &'static CountingNetwork) -> NetworkTransport {
    let clock = Clock { precise: || NOW.get(), coarse: || NOW.get() };
    NetworkTransport::new(network, 0, HostNames([&b"host"[..]].into_iter().collect()), clock).unwrap()
}

#[test]
fn a_burst_is_ended_only_while_no_message_waits() {
    static NETWORK: CountingNetwork = CountingNetwork(AtomicUsize::new(0));
    let transport = over(&NETWORK);
    let packets_after_send = |ends_burst: bool| {
        if ends_burst {
            transport.end_burst();
        }
        let route = Route { class: Class::Reply, ..ROUTE };
        transport.reserve(route, LEN, &mut None).unwrap().unwrap().commit(LEN).unwrap();
        NETWORK.0.load(Relaxed)
    };
    assert_eq!([false, true, false, true].map(packets_after_send), [1, 2, 2, 2]);
}

#[test]
fn a_packet_that_holds_every_credit_does_not_wait_behind_one_that_needs_some() {
    static NETWORK: CountingNetwork = CountingNetwork(AtomicUsize::new(0));
    let transport = over(&NETWORK);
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
    assert_eq!(NETWORK.0.load(Relaxed), 2);
    assert!(send(), "a peer that is away is still sent more");
}
