//! The conduit's calls, over a connection to each peer that is in use.

mod favorite;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use arrayvec::ArrayVec;
use gasnet_base::settings::general::PEER_TIMEOUT;
use gasnet_base::spin_lock::SpinLock;
use gasnet_base::system::ZeroedSlice;
use gasnet_base::{Error, OnceBox, Rank, Result};
use gasnet_core::conduit::{
    Access, Class, HostNames, Limits, LocalKey, MAX_BATCH, MESSAGE_OVERHEAD, NativeAtomic, Network, PinLimit, PollMask,
    Posted, RankValues, Registration, RemoteKey, Rma, RmaLimits, Route, SendBuffer, Sink, Transfer, TryWait,
};
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventFlags};
use zerocopy::IntoBytes;

use self::favorite::Favorite;
use crate::buffers::{self, FrameBuffer, OwnedPacket};
use crate::connect::Contact;
use crate::connection::{Connection, Poller};
use crate::host_watch::{HostWatch, TIMER_KEY};
use crate::input::Arrivals;
use crate::listener::{LISTENER_KEY, Listener};
use crate::output::{MOST_COPIED, Output, Unanswered};
use crate::socket;
use crate::wire::{HEADER, Header, Hello, Kind, MAX_PACKET};

/// With the time that it takes to suspect one, a lost host ends the job in about 30 s.
const DEFAULT_PEER_TIMEOUT: Duration = Duration::from_secs(25);
const EVENTS_PER_POLL: usize = 16;
/// A connection with this backlog takes no more requests or transfers.
const FULL_BACKLOG: usize = 512 << 10;
/// Nor, with this one, replies. It is more than requests can fill.
const FULL_REPLY_BACKLOG: usize = 2 * FULL_BACKLOG;
/// On one connection. It bounds the answers that the peer must keep.
const MOST_UNANSWERED: usize = 1024;
/// A burst's later frames wait for a poll, or until there is as much to write as the burst has written, within these
/// bounds. So the peer soon has work, and in a long burst the kernel's cost for each call is a small part.
const BURST_BYTES: RangeInclusive<usize> = 32 << 10..=FULL_BACKLOG - (16 << 10);
/// Or until there are this many transfers, so that the peer has some to work on.
const BURST_TRANSFERS: usize = MOST_UNANSWERED / 2;

/// The connections to a peer, in the order in which they were made. There is a second only if both ranks dialled at
/// once, or the peer is this rank. Both are read, and both ranks come to send on the one that the lower rank dialled,
/// so that TCP's acknowledgements ride on data.
type Connections = [OnceBox<Connection>; 2];

pub(crate) struct TcpNetwork {
    rank: Rank,
    poller: Poller,
    /// Its lock is also held to add a connection.
    listener: Mutex<Listener>,
    connections: ZeroedSlice<Connections>,
    favorite: Favorite,
    /// Packets that were read, and did not fit their batch.
    surplus: SpinLock<VecDeque<OwnedPacket>>,
    host_watch: Mutex<HostWatch>,
    peer_timeout: Duration,
    contacts: RankValues<Contact>,
    host_names: HostNames,
    interface: String,
}

impl TcpNetwork {
    pub(crate) fn new(
        rank: Rank,
        poller: Poller,
        listener: Listener,
        contacts: RankValues<Contact>,
        host_names: HostNames,
        interface: String,
    ) -> Result<Self> {
        let chosen_timeout = Duration::from_secs(PEER_TIMEOUT.read()?.0 as u64);
        let peer_timeout = PEER_TIMEOUT.info.given().map_or(DEFAULT_PEER_TIMEOUT, |_| chosen_timeout);
        let host_watch = HostWatch::start(&poller, peer_timeout)
            .map_err(|cause| Error::failed(format!("cannot watch the other hosts: {cause}; see `ulimit -n`")))?;
        Ok(Self {
            listener: listener.into(),
            connections: ZeroedSlice::new(contacts.size() as usize),
            favorite: Favorite::new(),
            surplus: Default::default(),
            host_watch: host_watch.into(),
            peer_timeout,
            rank,
            poller,
            contacts,
            host_names,
            interface,
        })
    }

    fn name(&self, rank: Rank) -> String {
        format!("rank {rank} on {} ({})", &self.host_names[rank as usize], self.contacts.of(rank).address())
    }

    pub(crate) fn name_ends(&self, peer: Rank) -> String {
        format!("{} and {}", self.name(self.rank), self.name(peer))
    }

    /// A connection is never made again, since what it had accepted may be lost.
    #[cold]
    fn connection_error(&self, peer: Rank, cause: io::Error) -> Error {
        let text = format!("the TCP connection between {} failed: {cause}", self.name_ends(peer));
        match cause.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::ConnectionRefused => {
                Error::peer_lost(format!("{text}; see whether rank {peer} has died, or a firewall is in the way"))
            }
            ErrorKind::TimedOut | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => Error::peer_lost(
                format!("{text}; check the link between the two hosts, or choose another subnet with GASNET_WORKERIP"),
            ),
            _ => Error::failed(format!("{text}; check the addresses of puts and gets, and `ulimit -n`")),
        }
    }

    /// The caller holds the listener's lock. A third connection from one rank is dropped.
    fn add_connection(&self, peer: Rank, socket: OwnedFd, greeting: &[u8]) -> io::Result<()> {
        let slots = &self.connections[peer as usize];
        let Some(index) = slots.iter().position(|slot| slot.get().is_none()) else { return Ok(()) };
        socket::configure(&socket, self.peer_timeout)?;
        let connection = Connection::new(&self.poller, socket, peer, 2 * u64::from(peer) + index as u64, greeting)?;
        slots[index].get_or_init(|| connection);
        Ok(())
    }

    #[cold]
    fn dial(&self, peer: Rank) -> io::Result<&Connection> {
        let _adding = self.listener.lock().expect("no thread panics with the lock");
        let (first, contact) = (&self.connections[peer as usize][0], self.contacts.of(peer));
        if first.get().is_none() {
            let hello = Hello { token: contact.token, from: self.rank };
            self.add_connection(peer, socket::dial(contact.address())?, hello.as_bytes())?;
        }
        Ok(first.get().expect("it has just been added"))
    }

    /// The connection on which this rank sends to the peer, with its output locked.
    fn output_to(&self, peer: Rank) -> Result<(&Connection, MutexGuard<'_, Output>)> {
        let [first, second] = &self.connections[peer as usize];
        let first = match first.get() {
            Some(first) => first,
            None => self.dial(peer).map_err(|cause| self.connection_error(peer, cause))?,
        };
        let output = first.output();
        // Not while a put is on its way, since a message must not overtake it.
        match second.get().filter(|_| peer < self.rank && output.unanswered.is_empty()) {
            Some(second) => {
                drop(output);
                Ok((second, second.output()))
            }
            None => Ok((first, output)),
        }
    }

    #[cold]
    fn admit(&self, key: u64) -> Result<bool> {
        let Ok(mut listener) = self.listener.try_lock() else { return Ok(false) };
        let admitted = listener.serve(&self.poller, key).map_err(|cause| {
            Error::failed(format!("cannot take a TCP connection at {}: {cause}; raise `ulimit -n`", listener.address))
        })?;
        let found = !admitted.is_empty();
        for (peer, socket) in admitted {
            self.add_connection(peer, socket, &[]).map_err(|cause| self.connection_error(peer, cause))?;
        }
        Ok(found)
    }

    fn all_connections(&self) -> impl Iterator<Item = &Connection> {
        self.connections.iter().flatten().filter_map(OnceBox::get)
    }

    #[cold]
    fn check_hosts(&self) -> Result<()> {
        let Ok(mut watch) = self.host_watch.try_lock() else { return Ok(()) };
        let suspects = self.all_connections().filter(|connection| connection.is_stalled());
        let suspects = suspects.map(|&Connection { peer, .. }| (peer, self.contacts.of(peer).address()));
        watch.check(suspects).map_or(Ok(()), |peer| {
            Err(Error::peer_lost(format!(
                "no answer over TCP between {} for {} s; check the link between the two hosts, or raise \
                 GASNET_PEER_TIMEOUT",
                self.name_ends(peer),
                self.peer_timeout.as_secs()
            )))
        })
    }

    /// Acts on the events of one of the poller's keys.
    fn serve(&self, key: u64, events: EventFlags, sink: &dyn Sink) -> Result<bool> {
        match key {
            TIMER_KEY => return self.check_hosts().map(|()| false),
            LISTENER_KEY.. => return self.admit(key),
            _ => {}
        }
        let Some(connection) = self.connections[key as usize / 2][key as usize % 2].get() else { return Ok(false) };
        let failed = |cause| self.connection_error(connection.peer, cause);
        let mut found = events.contains(EventFlags::OUT) && connection.resume_writing(&self.poller).map_err(failed)?;
        if events != EventFlags::OUT {
            let mut buffer = buffers::take();
            if let Some(arrivals) = connection.read(&self.poller, buffer.as_mut_bytes()).map_err(failed)? {
                self.favorite.note_arrival(key);
                self.deliver(arrivals, buffer.as_mut_bytes(), sink);
                found = true;
            }
            buffers::give_back(buffer);
        }
        Ok(found)
    }

    /// A handler may never return, so all else is out of this thread's hands before the one batch runs.
    fn deliver(&self, arrivals: Arrivals, mut buffer: &mut [u8], sink: &dyn Sink) {
        let Arrivals { in_buffer, mut resumed, surplus, completed } = arrivals;
        if !surplus.is_empty() {
            self.surplus.with(|queue| queue.extend(surplus));
        }
        completed.into_iter().for_each(|op_id| sink.completed(op_id));
        let mut batch = ArrayVec::<_, MAX_BATCH>::from_iter(resumed.as_mut().map(OwnedPacket::bytes));
        let mut passed = 0;
        for range in in_buffer {
            let through_packet = buffer.split_off_mut(..range.end - passed).expect("the packet is in the buffer");
            batch.push(&mut through_packet[range.start - passed..]);
            passed = range.end;
        }
        if !batch.is_empty() {
            sink.packets(&mut batch);
        }
    }

    fn deliver_surplus(&self, sink: &dyn Sink) -> bool {
        let take = |queue: &mut VecDeque<_>| Vec::from_iter(queue.drain(..queue.len().min(MAX_BATCH)));
        let mut packets = self.surplus.with(take);
        if !packets.is_empty() {
            sink.packets(&mut Vec::from_iter(packets.iter_mut().map(OwnedPacket::bytes)));
        }
        !packets.is_empty()
    }

    /// # Safety
    /// As for [`Rma::put`] or [`Rma::get`], whichever `kind` names.
    unsafe fn post(&self, kind: Kind, transfer: &Transfer) -> Result<Posted> {
        let &Transfer { peer, local, remote, len, op_id, .. } = transfer;
        let (connection, mut output) = self.output_to(peer)?;
        if output.backlog() >= FULL_BACKLOG || output.unanswered.len() >= MOST_UNANSWERED {
            return Ok(Posted::WouldBlock);
        }
        let is_in_burst = !output.unanswered.is_empty();
        if !is_in_burst {
            output.written_in_burst = 0;
        }
        let destination = (kind == Kind::Get).then(|| (local.expose_provenance(), len));
        output.unanswered.push_back(Unanswered { op_id, destination });
        // SAFETY: a put's source is lent until its answer, which follows the write, unless it is short enough to copy.
        unsafe { output.push_frame(Header::new(kind, len, remote), local) };
        let outcome = if is_in_burst && output.unanswered.len() % BURST_TRANSFERS != 0 {
            self.write_in_burst(connection, &mut output)
        } else {
            connection.write(&self.poller, &mut output, &[])
        };
        outcome.map(|()| Posted::Pending).map_err(|cause| self.connection_error(peer, cause))
    }

    fn write_in_burst(&self, connection: &Connection, output: &mut Output) -> io::Result<()> {
        if output.backlog() < output.written_in_burst.clamp(*BURST_BYTES.start(), *BURST_BYTES.end()) {
            return connection.watch_backlog(&self.poller, output);
        }
        connection.write(&self.poller, output, &[])
    }

    /// # Safety
    /// The reservation came from this network.
    unsafe fn reclaim(packet: SendBuffer) -> Box<FrameBuffer> {
        // SAFETY: its handle is the address of the box that `reserve` gave up.
        unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut(packet.handle())) }
    }
}

impl Drop for TcpNetwork {
    fn drop(&mut self) {
        self.close();
    }
}

// SAFETY: each reservation is a buffer of its own. A connection is read only if it was dialled to a rank's address or
// began with this rank's token, TCP delivers its bytes once, and an answer takes its op_id out of the queue.
unsafe impl Network for TcpNetwork {
    fn limits(&self) -> Limits {
        Limits {
            max_message: MAX_PACKET,
            max_combined: (48 << 10) + 256,
            combines_bursts: true,
            request_credits: 1024,
            credit_bytes: (8 << 10) + MESSAGE_OVERHEAD,
            reply_buffers: None,
            lanes: 1,
            // No other job's packets can arrive.
            job_key: 0,
            reports_losses: true,
        }
    }

    fn rma(&self) -> Option<&dyn Rma> {
        Some(self)
    }

    fn devices(&self) -> String {
        self.interface.clone()
    }

    fn reserve(&self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        assert!(len <= MAX_PACKET, "a packet of {len} bytes is over the limit");
        let full = if route.class == Class::Reply { FULL_REPLY_BACKLOG } else { FULL_BACKLOG };
        if self.poller.has_backlog() && self.output_to(route.peer)?.1.backlog() >= full {
            return Ok(None);
        }
        let frame = NonNull::from(Box::leak(buffers::take())).cast::<u8>();
        // SAFETY: the buffer is initialised and aligned, has room for a header, whose size keeps that alignment, and
        // for the packet, and only `reclaim` takes it back.
        Ok(Some(unsafe { SendBuffer::new(frame.add(HEADER), len, frame.as_ptr().expose_provenance(), route) }))
    }

    unsafe fn commit(&self, packet: SendBuffer, len: usize) -> Result<Option<SendBuffer>> {
        let (peer, is_in_burst) = (packet.route().peer, packet.is_in_burst());
        // SAFETY: the caller's promise.
        let mut buffer = unsafe { Self::reclaim(packet) };
        let frame = &mut buffer.as_mut_bytes()[..HEADER + len];
        frame[..HEADER].copy_from_slice(Header::new(Kind::Packet, len, 0).as_bytes());
        let (connection, mut output) = self.output_to(peer)?;
        let outcome = if is_in_burst {
            output.push_buffer(buffer, HEADER + len);
            self.write_in_burst(connection, &mut output)
        } else {
            if output.backlog() == 0 {
                output.written_in_burst = 0;
            }
            let outcome = connection.write(&self.poller, &mut output, frame);
            buffers::give_back(buffer);
            outcome
        };
        outcome.map(|()| None).map_err(|cause| self.connection_error(peer, cause))
    }

    unsafe fn cancel(&self, packet: SendBuffer) {
        // SAFETY: the caller's promise.
        buffers::give_back(unsafe { Self::reclaim(packet) });
    }

    fn needs_polls(&self) -> bool {
        self.poller.has_backlog()
    }

    /// It delivers whatever has come: core keeps the packets that the mask does not admit.
    fn poll(&self, _: PollMask, sink: &dyn Sink) -> Result<bool> {
        if self.deliver_surplus(sink) {
            return Ok(true);
        }
        if let Some(key) = self.favorite.guess().filter(|_| !self.poller.has_backlog()) {
            return self.serve(key, EventFlags::IN, sink);
        }
        let mut events = [MaybeUninit::uninit(); EVENTS_PER_POLL];
        let events = match epoll::wait(&self.poller.epoll, &mut events, Some(&Timespec::default())) {
            Ok((events, _)) => events,
            Err(rustix::io::Errno::INTR) => return Ok(false),
            Err(cause) => {
                return Err(Error::failed(format!("epoll_wait: {cause}; do not close the library's descriptors")));
            }
        };
        events.iter().try_fold(false, |found, &epoll::Event { flags, data, .. }| {
            Ok(found | self.serve(data.u64(), flags, sink)?)
        })
    }

    fn close(&self) {
        self.all_connections().for_each(Connection::say_goodbye);
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        let has_surplus = self.surplus.with(|queue| !queue.is_empty());
        Ok(if has_surplus { TryWait::Busy } else { TryWait::Fd(self.poller.epoll.as_fd()) })
    }
}

// SAFETY: a frame names exactly the remote range, an answer of another length is refused, and a transfer completes only
// when its last byte is in place.
unsafe impl Rma for TcpNetwork {
    fn limits(&self) -> RmaLimits {
        RmaLimits {
            needs_target_polls: true,
            max_transfer: 1 << 30,
            inline_put: MOST_COPIED,
            needs_local_key: false,
            orders_put_before_message: true,
            atomics: false,
            registers_address_space: true,
        }
    }

    fn pin_limit(&self) -> Option<PinLimit> {
        None
    }

    /// Any address is a target already.
    unsafe fn register(&self, _: *mut u8, _: usize, _: Access) -> Result<Registration> {
        Ok(Registration { local: LocalKey(0), remote: RemoteKey::default() })
    }

    unsafe fn deregister(&self, _: LocalKey) {}

    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.post(Kind::Put, transfer) }
    }

    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.post(Kind::Get, transfer) }
    }

    unsafe fn atomic(&self, _: &Transfer, _: NativeAtomic) -> Result<Posted> {
        unreachable!("the limits offer no atomics")
    }
}

#[cfg(test)]
mod tests;
