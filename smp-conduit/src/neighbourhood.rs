//! The shared-memory contract, over the mailboxes of one neighbourhood.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gasnet_core::bootstrap::{Bootstrap, all_gather_words};
use gasnet_core::conduit::{Class, Intake, SharedMemory, Slot};
use gasnet_core::{Rank, Result};

use crate::arena::Arena;
use crate::mailbox::{Apart, LANES, Lane, Mailbox, slots_for};
use crate::ring::{self, Claim, Reader, SoleWriter};
use crate::socket::{Address, Socket};

/// A thread asks for a lane when it has sent this many messages of one class to one neighbour.
const MESSAGES_BEFORE_LANE: u32 = 32;

pub struct Smp {
    readers: [Readers; 2],
    mine: &'static Mailbox,
    mailboxes: &'static [Mailbox],
    addresses: Box<[Address]>,
    socket: Socket,
    arena: Arena,
}

struct Readers {
    common: Apart<Reader>,
    lanes: [Apart<Reader>; LANES],
}

/// One thread's way to each neighbour, for each class.
pub struct Sender(Box<[[Outlet; 2]]>);

#[derive(Default)]
struct Outlet {
    lane: Cell<Option<&'static Lane>>,
    writer: SoleWriter,
    sent_without_lane: Cell<u32>,
}

pub struct Reservation {
    bytes: NonNull<u8>,
    neighbour: usize,
    class: Class,
    /// `None` in a lane, whose writer remembers the place.
    claim: Option<Claim>,
}

impl Slot for Reservation {
    #[inline]
    fn bytes(&self) -> NonNull<u8> {
        self.bytes
    }
}

impl Smp {
    #[cold]
    fn open_lane(&self, outlet: &Outlet, neighbour: usize, class: Class) {
        let mailbox = &self.mailboxes[neighbour];
        let open = &mailbox.signs.0.open_lanes[class as usize];
        if let Ok(index) = open.fetch_update(SeqCst, Relaxed, |open| ((open as usize) < LANES).then_some(open + 1)) {
            outlet.lane.set(Some(&mailbox.inlets[class as usize].lanes[index as usize]));
        }
    }

    #[inline(never)]
    fn claim_common(&self, outlet: &Outlet, neighbour: usize, class: Class, len: usize) -> Option<Claim> {
        let common = &self.mailboxes[neighbour].inlets[class as usize].common;
        let claim = ring::claim_shared(common, &common.tail.0, slots_for(len))?;
        if len <= Lane::MAX_MESSAGE {
            outlet.sent_without_lane.set(outlet.sent_without_lane.get().saturating_add(1));
            if outlet.sent_without_lane.get() == MESSAGES_BEFORE_LANE {
                self.open_lane(outlet, neighbour, class);
            }
        }
        Some(claim)
    }

    #[cold]
    fn ring_bell(&self, neighbour: usize) {
        if self.mailboxes[neighbour].signs.0.bell_armed.swap(false, Relaxed) {
            self.socket.ring(self.addresses[neighbour]);
        }
    }

    #[inline]
    fn open_lanes(&self, class: Class) -> impl Iterator<Item = (&Reader, &Lane)> {
        let open = self.mine.signs.0.open_lanes[class as usize].load(Relaxed) as usize;
        let readers = self.readers[class as usize].lanes.iter().map(|reader| &reader.0);
        readers.zip(&self.mine.inlets[class as usize].lanes).take(open)
    }

    #[inline]
    fn has_mail_of(&self, class: Class) -> bool {
        self.readers[class as usize].common.0.has_mail(&self.mine.inlets[class as usize].common)
            || self.open_lanes(class).any(|(reader, lane)| reader.has_mail(lane))
    }

    #[inline]
    fn poll_class(&self, class: Class, deliver: &mut impl FnMut(Class, &mut [u8])) -> bool {
        let mut deliver = |start: NonNull<u8>, len| {
            // SAFETY: the ring gives these bytes to the draining thread alone until the call returns.
            deliver(class, unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), len) })
        };
        let (reader, common) = (&self.readers[class as usize].common.0, &self.mine.inlets[class as usize].common);
        let mut moved = reader.has_mail(common) && reader.drain(common, |at, len| deliver(common.message(at), len));
        for (reader, lane) in self.open_lanes(class) {
            moved |= reader.has_mail(lane) && reader.drain(lane, |at, len| deliver(lane.message(at), len));
        }
        moved
    }
}

impl SharedMemory for Smp {
    type Sender = Sender;
    type Slot = Reservation;

    fn open(bootstrap: &dyn Bootstrap, neighbours: &[Rank]) -> Result<Self> {
        let socket = Socket::open()?;
        let all = all_gather_words(bootstrap, [socket.address.name, socket.address.token])?;
        let address_of = |&rank: &Rank| Address { name: all[rank as usize][0], token: all[rank as usize][1] };
        let addresses: Box<[Address]> = neighbours.iter().map(address_of).collect();
        let index = neighbours.iter().position(|&rank| rank == bootstrap.rank()).expect("a rank is its own neighbour");
        let arena = if index == 0 {
            let arena = Arena::create(neighbours.len())?;
            addresses[1..].iter().try_for_each(|&to| socket.send_file(to, arena.file()))?;
            arena
        } else {
            Arena::adopt(socket.receive_file()?, neighbours.len())
        };
        let mailboxes = arena.map_mailboxes()?;
        let reader = || Apart(Reader::default());
        let readers = [(); 2].map(|()| Readers { common: reader(), lanes: std::array::from_fn(|_| reader()) });
        Ok(Self { readers, mine: &mailboxes[index], mailboxes, addresses, socket, arena })
    }

    fn sender(&self) -> Sender {
        Sender(self.mailboxes.iter().map(|_| Default::default()).collect())
    }

    #[inline(always)]
    fn reserve(&self, sender: &Sender, neighbour: usize, class: Class, len: usize) -> Option<Reservation> {
        let outlet = &sender.0[neighbour][class as usize];
        let (bytes, claim) = match outlet.lane.get() {
            Some(lane) if len <= Lane::MAX_MESSAGE => (lane.message(outlet.writer.claim(lane, slots_for(len))?), None),
            _ => {
                let claim = self.claim_common(outlet, neighbour, class, len)?;
                (self.mailboxes[neighbour].inlets[class as usize].common.message(claim.position), Some(claim))
            }
        };
        Some(Reservation { bytes, neighbour, class, claim })
    }

    #[inline(always)]
    fn commit(&self, sender: &Sender, Reservation { neighbour, class, claim, .. }: Reservation, len: usize) {
        let (mailbox, outlet) = (&self.mailboxes[neighbour], &sender.0[neighbour][class as usize]);
        match (claim, outlet.lane.get()) {
            (Some(claim), _) => ring::publish(&mailbox.inlets[class as usize].common, claim, len),
            (None, Some(lane)) => outlet.writer.publish(lane, slots_for(len), len),
            (None, None) => unreachable!("a reservation without a claim is in a lane"),
        }
        // No fence: it would cost more than the send. The sleeper's first nap is short instead.
        if mailbox.signs.0.bell_armed.load(Relaxed) {
            self.ring_bell(neighbour);
        }
    }

    fn cancel(&self, sender: &Sender, slot: Reservation) {
        self.commit(sender, slot, 0);
    }

    #[inline]
    fn has_mail(&self) -> bool {
        self.has_mail_of(Class::Request) || self.has_mail_of(Class::Reply)
    }

    #[inline]
    fn poll(&self, intake: Intake, mut deliver: impl FnMut(Class, &mut [u8])) -> bool {
        let mut moved = false;
        for class in [Class::Reply, Class::Request] {
            moved |= intake.admits(class) && self.poll_class(class, &mut deliver);
        }
        moved
    }

    fn map_segments(&self, sizes: &[usize]) -> Result<Vec<usize>> {
        self.arena.map_segments(sizes)
    }

    fn arm_bell(&self) -> bool {
        let armed = &self.mine.signs.0.bell_armed;
        !armed.load(Relaxed) && !armed.swap(true, SeqCst)
    }

    fn bell(&self) -> BorrowedFd<'_> {
        self.socket.bell()
    }

    fn ring_own_bell(&self) {
        self.socket.ring(self.socket.address);
    }

    fn silence_bell(&self) {
        self.socket.silence();
    }
}
