//! The shared-memory contract, over the mailboxes of one neighbourhood.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gasnet_core::bootstrap::{Bootstrap, all_gather_words};
use gasnet_core::conduit::{Class, Helping, Intake, SharedMemory, Slot};
use gasnet_core::{Rank, Result};

use crate::arena::Arena;
use crate::inbox::Inbox;
use crate::mailbox::{COMMON_RINGS, LANES, Mailbox, SharedRing, slots_for};
use crate::ring::{self, Claim, SoleWriter};
use crate::socket::{Address, Socket};

/// A thread asks for a lane when it has sent this many messages of one class to one neighbour.
const MESSAGES_BEFORE_LANE: u64 = 32;

/// A stretch in a common ring is this many messages of one thread.
const COMMON_STRETCH: u64 = 64;

/// A longer message is written faster than a reader can disturb it.
const STREAM_MESSAGE_SLOTS: u64 = 8;

pub struct Smp {
    inbox: Box<Inbox>,
    mailboxes: &'static [Mailbox],
    addresses: Box<[Address]>,
    socket: Socket,
    arena: Arena,
}

/// One thread's way to each neighbour, for each class.
pub struct Sender(Box<[[Outlet; 2]]>);

struct Outlet {
    mailbox: &'static Mailbox,
    /// The class's common ring, until the thread has a lane.
    ring: Cell<&'static SharedRing>,
    has_lane: Cell<bool>,
    sent_without_lane: Cell<u64>,
    writer: SoleWriter,
    /// This rank's arrivals when the last stretch began.
    arrivals: Cell<u32>,
    /// Stretches of small messages sent since anything arrived.
    stream_age: Cell<u8>,
}

impl Outlet {
    #[inline(always)]
    fn reservation(&self, claim: Claim) -> Reservation {
        Reservation { mailbox: self.mailbox, ring: self.ring.get(), claim }
    }

    #[inline(never)]
    fn claim(&self, slots: u64, class: Class, arrivals: u32) -> Option<Claim> {
        if self.sent_without_lane.get() == MESSAGES_BEFORE_LANE && !self.has_lane.get() {
            let take = |open| ((open as usize) < LANES).then_some(open + 1);
            if let Ok(index) = self.mailbox.signs.open_lanes.fetch_update(SeqCst, Relaxed, take) {
                self.ring.set(&self.mailbox.rings[COMMON_RINGS + index as usize]);
                self.has_lane.set(true);
            }
        }
        if self.has_lane.get() {
            let is_dialogue = self.arrivals.get() != arrivals;
            let claim = self.writer.claim(self.ring.get(), slots, class, is_dialogue)?;
            return Some(self.begin_stretch(claim, slots, arrivals));
        }
        let claim = ring::claim_shared(self.ring.get(), slots, class)?;
        let sent = self.sent_without_lane.get() + 1;
        self.sent_without_lane.set(sent);
        Some(if sent.is_multiple_of(COMMON_STRETCH) { self.begin_stretch(claim, slots, arrivals) } else { claim })
    }

    fn begin_stretch(&self, claim: Claim, slots: u64, arrivals: u32) -> Claim {
        let is_stream = self.arrivals.replace(arrivals) == arrivals && slots <= STREAM_MESSAGE_SLOTS;
        self.stream_age.set(if is_stream { self.stream_age.get().saturating_add(1) } else { 0 });
        claim.in_stream(self.stream_age.get())
    }
}

pub struct Reservation {
    mailbox: &'static Mailbox,
    ring: &'static SharedRing,
    claim: Claim,
}

impl Slot for Reservation {
    #[inline]
    fn bytes(&self) -> NonNull<u8> {
        self.ring.message(self.claim.position)
    }
}

impl Smp {
    #[cold]
    fn ring_bell(&self, mailbox: &Mailbox) {
        if mailbox.signs.bell_armed.swap(false, Relaxed) {
            self.socket.ring(self.addresses[self.mailboxes.element_offset(mailbox).expect("it is a neighbour's")]);
        }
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
        Ok(Self { inbox: Inbox::new(&mailboxes[index]), mailboxes, addresses, socket, arena })
    }

    fn sender(&self) -> Sender {
        let outlet = |mailbox: &'static Mailbox, class: usize| Outlet {
            mailbox,
            ring: Cell::new(&mailbox.rings[class]),
            has_lane: Cell::new(false),
            sent_without_lane: Cell::new(0),
            writer: SoleWriter::default(),
            arrivals: Cell::new(0),
            stream_age: Cell::new(0),
        };
        Sender(self.mailboxes.iter().map(|mailbox| std::array::from_fn(|class| outlet(mailbox, class))).collect())
    }

    #[inline]
    fn reserve(&self, sender: &Sender, neighbour: usize, class: Class, len: usize) -> Option<Reservation> {
        let outlet = &sender.0[neighbour][class as usize];
        self.reserve_at_once(sender, neighbour, class, len)
            .or_else(|| Some(outlet.reservation(outlet.claim(slots_for(len), class, self.inbox.arrivals())?)))
    }

    #[inline(always)]
    fn reserve_at_once(&self, sender: &Sender, neighbour: usize, class: Class, len: usize) -> Option<Reservation> {
        let outlet = &sender.0.get(neighbour)?[class as usize];
        Some(outlet.reservation(outlet.writer.claim_known(slots_for(len), class)?))
    }

    #[inline(always)]
    fn commit(&self, Reservation { mailbox, ring, claim }: Reservation, len: usize) {
        claim.publish(ring, len);
        // No fence: it would cost more than the send. The sleeper's first nap is short instead.
        if mailbox.signs.bell_armed.load(Relaxed) {
            self.ring_bell(mailbox);
        }
    }

    fn cancel(&self, slot: Reservation) {
        self.commit(slot, 0);
    }

    #[inline(always)]
    fn has_mail(&self) -> bool {
        self.inbox.has_mail()
    }

    #[inline(always)]
    fn poll(&self, intake: Intake, helping: Helping, deliver: impl Fn(Class, &mut [u8]) + Copy) -> bool {
        self.inbox.poll(intake, helping, deliver)
    }

    fn map_segments(&self, sizes: &[usize]) -> Result<Vec<usize>> {
        self.arena.map_segments(sizes)
    }

    fn arm_bell(&self) -> bool {
        let armed = &self.inbox.mailbox.signs.bell_armed;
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
