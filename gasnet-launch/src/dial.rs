//! Calling a supervisor, until it answers or time runs out.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use gasnet_base::{Error, Rank, Result};
use rustix::net::SendFlags;
use rustix::net::sockopt::{self, Timeout};

use crate::contact::ContactInfo;
use crate::settings;
use crate::wire::{self, ControlCommand, ControlEvent, Framed, PROTOCOL};

/// For one try at one address, which may lead nowhere from here.
const CONNECT_LIMIT: Duration = Duration::from_secs(4);
const ANSWER_LIMIT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(crate) enum Answer {
    Accepted(File),
    Redirected(SocketAddr),
}

/// Growing pauses of random length, so that callers who failed together do not return together.
pub(crate) struct Backoff {
    deadline: Instant,
    longest: Duration,
}

impl Backoff {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { deadline: Instant::now() + limit, longest: FIRST_PAUSE }
    }

    /// False if the time is up.
    pub(crate) fn pause(&mut self) -> bool {
        let Some(left) = self.deadline.checked_duration_since(Instant::now()) else { return false };
        let fraction = RandomState::new().hash_one(0) as f64 / u64::MAX as f64;
        std::thread::sleep(self.longest.mul_f64(fraction).min(left));
        self.longest = LONGEST_PAUSE.min(2 * self.longest);
        true
    }
}

pub(crate) fn time_limit() -> Result<Duration> {
    Ok(Duration::from_secs_f64(settings::SPAWN_TIMEOUT.read()?.0))
}

/// Whether a crowd of callers can cause it. A supervisor listens before anyone has its address, so a refusal is final.
pub(crate) fn is_transient(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), TimedOut | ConnectionReset | UnexpectedEof | BrokenPipe | HostUnreachable | AddrNotAvailable)
}

/// Tries the supervisor's local socket, then its addresses. `name` is the supervisor's, for messages.
pub(crate) fn reach(contact: &ContactInfo, rank: Rank, name: &str) -> Result<File> {
    match reach_locally(contact, rank) {
        Err(_) if !contact.addresses.is_empty() => {
            match call(&contact.addresses, name, time_limit()?, |_| Ok(hello(contact, rank)))? {
                Answer::Accepted(socket) => Ok(socket),
                Answer::Redirected(_) => Err(Error::failed(format!("{name} took this process for a relay"))),
            }
        }
        outcome => outcome.map_err(|error| local_failure(&error)),
    }
}

pub(crate) fn reach_locally(contact: &ContactInfo, rank: Rank) -> io::Result<File> {
    let socket = UnixStream::connect_addr(&contact.local_address()?)?;
    // On a host other than the root's, anybody could have taken its name.
    if !contact.addresses.is_empty() && sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
        return Err(ErrorKind::PermissionDenied.into());
    }
    match handshake(socket.into(), &hello(contact, rank))? {
        Answer::Accepted(socket) => Ok(socket),
        Answer::Redirected(_) => Err(ErrorKind::InvalidData.into()),
    }
}

pub(crate) fn local_failure(error: &io::Error) -> Error {
    Error::failed(format!("cannot join the job through the launcher's socket: {error}"))
}

/// Over TCP. `hello` gets the address of this end.
pub(crate) fn call(
    addresses: &[SocketAddr],
    name: &str,
    limit: Duration,
    mut hello: impl FnMut(IpAddr) -> io::Result<ControlEvent<'static>>,
) -> Result<Answer> {
    let (mut backoff, patience) = (Backoff::new(limit), limit.max(Duration::from_millis(1)));
    loop {
        let (mut failures, mut may_retry) = (Vec::new(), false);
        for address in addresses {
            let outcome = TcpStream::connect_timeout(address, CONNECT_LIMIT.min(patience)).and_then(|socket| {
                wire::tune_tcp(&socket)?;
                // A relay answers only once it has reached its own parent.
                socket.set_read_timeout(Some(patience.max(ANSWER_LIMIT)))?;
                let hello = hello(socket.local_addr()?.ip())?;
                handshake(socket.into(), &hello)
            });
            match outcome {
                Ok(answer) => return Ok(answer),
                Err(error) => {
                    may_retry |= is_transient(&error);
                    failures.push(format!("connect to {address}: {error}"));
                }
            }
        }
        if !may_retry || !backoff.pause() {
            return Err(Error::failed(format!(
                "cannot reach {name} ({}); allow TCP between the hosts, or set GASNET_MASTERIP to an address of its host",
                failures.join("; ")
            )));
        }
    }
}

fn hello(contact: &ContactInfo, rank: Rank) -> ControlEvent<'static> {
    ControlEvent::Hello { token: contact.token, protocol: PROTOCOL, rank }
}

fn handshake(socket: OwnedFd, hello: &ControlEvent<'_>) -> io::Result<Answer> {
    let (mut socket, mut answer) = (File::from(socket), Vec::new());
    // A new socket has room for all of it.
    rustix::io::retry_on_intr(|| rustix::net::send(&socket, &hello.to_frame(), SendFlags::NOSIGNAL))?;
    wire::read_frame(&mut socket, &mut answer)?;
    sockopt::set_socket_timeout(&socket, Timeout::Recv, None)?;
    let invalid = || io::Error::from(ErrorKind::InvalidData);
    match ControlCommand::from_frame(&answer) {
        Some(ControlCommand::Accepted {}) => Ok(Answer::Accepted(socket)),
        Some(ControlCommand::Redirected { address }) => {
            String::from_utf8_lossy(address).parse().map(Answer::Redirected).map_err(|_| invalid())
        }
        Some(ControlCommand::Refused { why }) => Err(io::Error::other(String::from_utf8_lossy(why))),
        _ => Err(invalid()),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_caller_that_is_dropped_calls_again_until_the_limit() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (addresses, contact) = ([listener.local_addr().unwrap()], ContactInfo::random().unwrap());
        let is_accepted = |limit| call(&addresses, "rank 0", limit, |_| Ok(hello(&contact, 1))).is_ok();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut socket = listener.incoming().nth(5).unwrap().unwrap();
                wire::read_frame(&mut socket, &mut Vec::new()).unwrap();
                socket.write_all(&ControlCommand::Accepted {}.to_frame()).unwrap();
            });
            assert!(!is_accepted(Duration::ZERO) && is_accepted(Duration::from_secs(100)));
        });
    }
}
