//! The supervisors under a PMI launcher: one on each host, as a thread of one of its ranks.
//!
//! Rank 0 has the root. On any other host, the rank that first binds the job's local socket runs a relay. That calls
//! the root, which takes it as a child or names another relay as its parent.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::time::Instant;

use gasnet_base::system::descriptors;
use gasnet_base::{Error, Rank, Result};

use super::listener::{self, SPARE_PENDING};
use super::start::{SPARE_DESCRIPTORS, descriptor_advice, root, setup_error};
use super::{ChildHost, Listener, LocalRank, RelayTree, Supervisor, Upstream};
use crate::contact::ContactInfo;
use crate::dial::{self, Answer, Backoff};
use crate::rank::spawn_thread;
use crate::settings;
use crate::wire::{ControlCommand, ControlConnection, ControlEvent, Framed, PROTOCOL};

/// Of `GASNET_SPAWN_TIMEOUT`: how long a relay tries its parent before it falls back on the root.
const PARENT_SHARE: u32 = 6;

/// The root, from when it listens until every rank has its contact info.
pub(crate) struct PmiRoot(Supervisor);

impl PmiRoot {
    pub(crate) fn open(size: Rank, tcp: Option<TcpListener>) -> Result<Self> {
        let listener = ContactInfo::random().and_then(bind).map_err(setup_error("bind to a Unix socket"))?;
        let relay_tree = Some(RelayTree::new(settings::SSH_OUT_DEGREE.read()?));
        Ok(Self(Supervisor { relay_tree, ..in_rank(0, root(size)?, listener, tcp)? }))
    }

    pub(crate) fn contact(&self) -> ContactInfo {
        self.0.listener.contact.clone()
    }

    pub(crate) fn start(mut self) -> Result<()> {
        if let Upstream::Root(coordinator) = &mut self.0.upstream {
            coordinator.limit_joining(dial::time_limit()?, Instant::now());
        }
        spawn_thread("gasnet-root", move || _ = self.0.run())
    }
}

/// Connects a rank to the supervisor of its host, which it starts if there is none.
pub(crate) fn reach_relay(contact: &ContactInfo, rank: Rank) -> Result<File> {
    let (mut local, mut backoff) = (contact.clone(), Backoff::new(dial::time_limit()?));
    loop {
        let error = match dial::reach_locally(&local, rank) {
            Ok(socket) => return Ok(socket),
            Err(error) => error,
        };
        let may_relay = !local.addresses.is_empty();
        match error.kind() {
            ErrorKind::ConnectionRefused if may_relay => match bind(local.clone()) {
                Ok(listener) => {
                    start_relay(contact, rank, listener)?;
                    local.addresses.clear();
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                Err(error) => return Err(setup_error("bind to a Unix socket")(error)),
            },
            // Another user has the socket's name, so this rank is its own relay.
            ErrorKind::PermissionDenied if may_relay => {
                local.socket = ContactInfo::random().map_err(setup_error("getrandom"))?.socket;
            }
            _ if dial::is_transient(&error) => {}
            _ if error.raw_os_error() == Some(libc::EMFILE) => {
                return Err(Error::failed(format!("{}; {}", dial::local_failure(&error), descriptor_advice())));
            }
            _ => return Err(dial::local_failure(&error)),
        }
        if !backoff.pause() {
            return Err(dial::local_failure(&error));
        }
    }
}

fn bind(contact: ContactInfo) -> io::Result<Listener> {
    descriptors::allow(SPARE_DESCRIPTORS);
    Listener::open(contact, SPARE_PENDING as Rank)
}

fn start_relay(contact: &ContactInfo, rank: Rank, listener: Listener) -> Result<()> {
    let (parent, tcp) = find_parent(contact, rank)?;
    let supervisor = in_rank(rank, Upstream::Parent(ControlConnection::new(parent, None)), listener, tcp)?;
    spawn_thread("gasnet-relay", move || _ = supervisor.run())
}

/// Also returns the socket at which the root will have further relays call this one.
fn find_parent(contact: &ContactInfo, rank: Rank) -> Result<(File, Option<TcpListener>)> {
    let (limit, mut tcp) = (dial::time_limit()?, None);
    let hello = |port| ControlEvent::RelayHello { token: contact.token, protocol: PROTOCOL, rank, port };
    // The address that leads to the root is the likeliest to be open to the root's other callers.
    let answer = dial::call(&contact.addresses, "rank 0", limit, |own| {
        let port = tcp.insert(TcpListener::bind((own, 0))?).local_addr()?.port();
        Ok(hello(Some(port)))
    })?;
    let ask_for_adoption =
        |addresses: &[SocketAddr], limit| match dial::call(addresses, "rank 0", limit, |_| Ok(hello(None)))? {
            Answer::Accepted(socket) => Ok(socket),
            Answer::Redirected(_) => {
                Err(Error::failed("rank 0 would not take this host; run the same build on every rank"))
            }
        };
    let parent = match answer {
        Answer::Accepted(socket) => socket,
        // A firewall may let hosts reach only rank 0's.
        Answer::Redirected(parent) => ask_for_adoption(&[parent], limit / PARENT_SHARE)
            .or_else(|_| ask_for_adoption(&contact.addresses, limit))?,
    };
    Ok((parent, tcp))
}

fn in_rank(rank: Rank, upstream: Upstream, mut listener: Listener, tcp: Option<TcpListener>) -> Result<Supervisor> {
    tcp.into_iter().try_for_each(|tcp| listener.add_tcp(tcp)).map_err(setup_error("listen"))?;
    let mut supervisor = Supervisor::new(upstream, None, listener, settings::SPAWN_VERBOSE.read()?);
    supervisor.events.relay = Some(rank);
    supervisor.expect_rank(rank);
    Ok(supervisor)
}

impl Supervisor {
    /// A relay learns its host's ranks as they call.
    pub(super) fn expect_rank(&mut self, rank: Rank) {
        if self.ranks.iter().all(|local| local.rank != rank) {
            self.ranks.push(LocalRank::new(rank, None, Vec::new(), &gasnet_base::report::host_name()));
            self.allow_descriptors();
        }
    }

    pub(super) fn admit_relay(&mut self, rank: Rank, port: Option<u16>, mut connection: ControlConnection) {
        let Some(ip) = connection.peer_address().filter(|_| self.process_state.is_none()) else {
            return listener::refuse(connection, "this launcher takes no relays");
        };
        let parent = self.relay_tree.as_mut().zip(port).and_then(|(tree, port)| tree.place((ip, port).into()));
        if let Some(parent) = parent {
            return connection.send(ControlCommand::Redirected { address: parent.to_string().as_bytes() }.to_frame());
        }
        connection.send(ControlCommand::Accepted {}.to_frame());
        self.commands_to_replay.iter().for_each(|command| connection.send(command.clone()));
        self.child_hosts.push(ChildHost::of_relay(rank, ip.to_string(), connection));
        self.allow_descriptors();
    }

    fn allow_descriptors(&self) {
        descriptors::allow((self.ranks.len() + self.child_hosts.len()) as u64 + SPARE_DESCRIPTORS);
    }
}
