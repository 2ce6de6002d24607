//! What a peer that does not read its socket does to a sender.

use std::sync::OnceLock;

use gasnet_conduit_suite::contract::{Check, Driver, check};
use gasnet_core::conduit::{Class, PollMask, Route};

use crate::{child, on_both_versions, probe};

fn on_tcp(ranks: u32, body: Check) {
    on_both_versions(child(|| check(ranks, probe, &[("stalled ranks", body)])), "tcp");
}

/// Lets the others go on, even if this rank fails.
struct SetOnDrop(&'static OnceLock<()>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.set(()).unwrap();
    }
}

fn connect_to_all(driver: &Driver<'_>) {
    (0..driver.size).for_each(|peer| driver.request(peer, 0, 16, 0, 0));
    driver.take(PollMask::All, Class::Request, driver.size as usize);
    driver.wait(PollMask::Nothing, || !driver.network.needs_polls());
    driver.barrier(PollMask::Nothing);
}

fn reply(driver: &Driver<'_>, peer: u32, len: usize) -> bool {
    driver.try_send(Route { peer, class: Class::Reply, lane: 0 }, len, 0, 0)
}

#[test]
fn a_packet_that_needs_no_polls_arrives_without_any() {
    static HANDED_OVER: OnceLock<usize> = OnceLock::new();
    static ARRIVED: OnceLock<()> = OnceLock::new();
    static IS_IDLE: OnceLock<()> = OnceLock::new();
    on_tcp(2, |driver| {
        connect_to_all(driver);
        if driver.rank == 0 {
            IS_IDLE.wait();
            let mut sent = 0;
            while !driver.network.needs_polls() {
                assert!(reply(driver, 1, 100));
                sent += 1;
                while driver.network.needs_polls() && driver.poll(PollMask::Nothing) {}
            }
            HANDED_OVER.set(sent - 1).unwrap();
            ARRIVED.wait();
        } else {
            IS_IDLE.set(()).unwrap();
            let (release, handed_over) = (SetOnDrop(&ARRIVED), *HANDED_OVER.wait());
            assert!(handed_over >= 100);
            driver.wait(PollMask::All, || driver.received(Class::Reply) >= handed_over);
            drop(release);
            driver.take(PollMask::All, Class::Reply, handed_over + 1);
        }
    });
}

#[test]
fn stalled_peers_leave_room_for_another() {
    const RANKS: u32 = 8;
    static SENT: OnceLock<Vec<usize>> = OnceLock::new();
    static ARRIVED: OnceLock<()> = OnceLock::new();
    on_tcp(RANKS, |driver| {
        connect_to_all(driver);
        let len = driver.limits.max_message;
        if driver.rank == 0 {
            let fill = |peer| {
                let is_sent = || reply(driver, peer, len) || driver.poll(PollMask::Nothing) && reply(driver, peer, len);
                std::iter::repeat_with(is_sent).take(2000).filter(|&is_sent| is_sent).count()
            };
            SENT.set((2..RANKS).map(fill).collect()).unwrap();
            (0..10).for_each(|_| driver.wait(PollMask::Nothing, || reply(driver, 1, len)));
        } else if driver.rank == 1 {
            let _release = SetOnDrop(&ARRIVED);
            driver.take(PollMask::All, Class::Reply, 10);
        } else {
            ARRIVED.wait();
            let sent = SENT.wait()[driver.rank as usize - 2];
            assert!(sent < 2000, "the socket never filled");
            driver.take(PollMask::All, Class::Reply, sent);
        }
    });
}

/// Each receiver in turn finds its window closed and more data waiting. Many of the bytes are the provider's headers.
#[test]
fn a_window_that_closes_within_a_header_opens_again_on_sockets() {
    const RANKS: usize = 8;
    const REFUSALS: usize = 100;
    static SENT: [OnceLock<usize>; RANKS] = [const { OnceLock::new() }; RANKS];
    static ARRIVED: [OnceLock<()>; RANKS] = [const { OnceLock::new() }; RANKS];
    let floods: Check = |driver| {
        connect_to_all(driver);
        if driver.rank == 0 {
            for peer in 1..RANKS {
                let try_send = || {
                    driver.poll(PollMask::Nothing);
                    reply(driver, peer as u32, 16)
                };
                SENT[peer].set((0..).take_while(|_| (0..REFUSALS).any(|_| try_send())).count()).unwrap();
                driver.wait(PollMask::Nothing, || ARRIVED[peer].get().is_some());
            }
        } else {
            let rank = driver.rank as usize;
            let _release = SetOnDrop(&ARRIVED[rank]);
            driver.take(PollMask::All, Class::Reply, *SENT[rank].wait());
        }
    };
    // The sockets fill soon, and Linux does not hide the stall by growing their buffers.
    let script = r#"ip link set lo up && cd /proc/sys/net/ipv4 && echo 4096 16384 200000 >tcp_wmem &&
        echo 4096 65536 6291456 >tcp_rmem && echo 0 >tcp_moderate_rcvbuf && exec "$@""#;
    let job = child(|| check(RANKS as u32, probe, &[("floods", floods)]));
    on_both_versions(job.behind(["unshare", "-rn", "sh", "-c", script, "sh"]), "sockets");
}
