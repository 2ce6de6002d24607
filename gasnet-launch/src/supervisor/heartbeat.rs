//! How a remote host learns that it is cut off from the one that logged in to it.
//!
//! Silence from the parent proves nothing: it may be suspended, or wait for the reader of its output. But its kernel
//! acknowledges what we send. sshd owns the connection, and would keep trying for a quarter of an hour, so we read in
//! the kernel's table whether it gets answers.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

/// As many as ssh misses at the other end before it gives up.
const MOST_MISSED: u32 = 4;

pub(super) struct Heartbeat {
    pub due: Instant,
    interval: Duration,
    /// This end and the parent's, if the remote shell is ssh.
    connection: Option<[SocketAddr; 2]>,
    /// Heartbeats in a row that found the connection retransmitting.
    missed: u32,
}

impl Heartbeat {
    pub(super) fn new(interval: Duration) -> Self {
        let connection = std::env::var("SSH_CONNECTION").ok().and_then(|text| parse_connection(&text));
        Self { due: Instant::now(), interval, connection, missed: 0 }
    }

    /// False if the parent's host is out of reach. Otherwise the caller writes to it.
    pub(super) fn beat(&mut self, now: Instant) -> bool {
        self.due = now + self.interval;
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
        let mut rows = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
        let repeats = self.connection.and_then(|ends| rows.find_map(|row| unanswered_retransmissions(&row, ends)));
        // A link that merely loses packets is seldom found retransmitting more than once.
        self.missed = if repeats.is_some_and(|count| count > self.missed.min(1)) { self.missed + 1 } else { 0 };
        self.missed < MOST_MISSED
    }
}

/// sshd gives the client's address and port, and then its own.
fn parse_connection(text: &str) -> Option<[SocketAddr; 2]> {
    let mut words = text.split(' ');
    let mut end = || {
        let address: IpAddr = words.next()?.split('%').next()?.parse().ok()?;
        Some(SocketAddr::new(address.to_canonical(), words.next()?.parse().ok()?))
    };
    let far = end()?;
    Some([end()?, far])
}

/// Retransmissions and probes since the last answer, if the row of proc_net_tcp is that connection's.
fn unanswered_retransmissions(row: &str, ends: [SocketAddr; 2]) -> Option<u32> {
    let fields: Vec<_> = row.split_whitespace().collect();
    let &[_, near, far, _, _, _, retransmissions, _, probes, ..] = &*fields else { return None };
    let repeats = u32::from_str_radix(retransmissions, 16).ok()? + probes.parse::<u32>().ok()?;
    ([parse_end(near)?, parse_end(far)?] == ends).then_some(repeats)
}

/// The kernel prints an address as 32-bit words in this machine's byte order.
fn parse_end(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let word = |index: usize| u32::from_str_radix(address.get(8 * index..8 * index + 8)?, 16).ok();
    let bytes: Vec<u8> = (0..).map_while(word).flat_map(u32::to_ne_bytes).collect();
    let address = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(SocketAddr::new(address.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_connections_row_is_found_in_either_table() {
        let repeats = |connection, ends| {
            let row = format!("  3: {ends} 01 00000024:00000000 01:00000A3C 0000000A     0        2 4711 2");
            unanswered_retransmissions(&row, parse_connection(connection).unwrap())
        };
        let (version_4, version_6) = ("10.77.0.100 40000 10.77.0.2 22", "fe80::1%eth0 40000 fe80::2%eth0 22");
        let mapped = "0000000000000000FFFF000002004D0A:0016 0000000000000000FFFF000064004D0A:9C40";
        let native = "000080FE000000000000000002000000:0016 000080FE000000000000000001000000:9C40";
        assert_eq!(repeats(version_4, "02004D0A:0016 64004D0A:9C40"), Some(12));
        assert_eq!([repeats(version_4, mapped), repeats(version_6, native)], [Some(12); 2]);
        assert_eq!([repeats(version_4, native), repeats(version_4, "02004D0A:0016 65004D0A:9C40")], [None; 2]);
    }
}
