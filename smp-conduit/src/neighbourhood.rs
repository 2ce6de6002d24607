//! The shared-memory contract, over the mailboxes of one neighbourhood.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gasnet_core::bootstrap::{Bootstrap, all_gather_words};
use gasnet_core::conduit::{Class, Helping, Intake, SharedMemory};
use gasnet_core::{Rank, Result};

use crate::arena::Arena;
use crate::inbox::Inbox;
use crate::mailbox::{CLASSES, Mailbox};
use crate::outlet::Outlet;
use crate::reservation::{OverflowRoute, Place, Reservation};
use crate::socket::{Address, Socket};

pub struct Smp {
    inbox: Box<Inbox>,
    mailboxes: &'static [Mailbox],
    /// By neighbour and class. Like the mailboxes, they are never freed.
    routes: &'static [[OverflowRoute; 2]],
    addresses: Box<[Address]>,
    socket: Socket,
    arena: Arena,
}

/// One thread's way to each neighbour, for each class.
pub struct Sender {
    outlets: Box<[[Outlet; 2]]>,
    /// The neighbour at which to look next for a recalled lane.
    next_checked: Cell<usize>,
}

impl Smp {
    #[cold]
    fn ring_bell(&self, mailbox: &Mailbox) {
        if mailbox.bell_armed.0.swap(false, Relaxed) {
            self.socket.ring(self.addresses[self.mailboxes.element_offset(mailbox).expect("it is a neighbour's")]);
        }
    }
}

// SAFETY: the rings and the overflow queues give a message's bytes to one thread at a time.
unsafe impl SharedMemory for Smp {
    type Sender = Sender;
    type Slot = Reservation;

    const BYTES_PER_RANK: usize = size_of::<Mailbox>();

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
        let route = |neighbour: usize, class| {
            let (queue, area) = mailboxes.overflow(index, neighbour, class);
            OverflowRoute { area, queue, flag: mailboxes.all[neighbour].overflow_flag(class) }
        };
        let routes = Vec::from_iter((0..neighbours.len()).map(|to| CLASSES.map(|class| route(to, class)))).leak();
        Ok(Self { inbox: Inbox::new(mailboxes, index), mailboxes: mailboxes.all, routes, addresses, socket, arena })
    }

    fn sender(&self) -> Sender {
        let outlets = self.mailboxes.iter().map(|mailbox| CLASSES.map(|class| Outlet::new(mailbox, class)));
        Sender { outlets: outlets.collect(), next_checked: Cell::new(0) }
    }

    fn release_lanes(&self, sender: &Sender) {
        for outlets in &sender.outlets {
            CLASSES.into_iter().for_each(|class| outlets[class as usize].release_lane(class));
        }
    }

    fn release_recalled_lanes(&self, sender: &Sender) {
        let neighbour = sender.next_checked.get();
        sender.next_checked.set(neighbour.checked_sub(1).unwrap_or(sender.outlets.len() - 1));
        CLASSES.into_iter().for_each(|class| sender.outlets[neighbour][class as usize].release_recalled_lane(class));
    }

    #[inline(always)]
    fn reserve(&self, sender: &Sender, neighbour: usize, class: Class, len: usize) -> Option<Reservation> {
        assert!(len <= Self::MAX_MESSAGE, "a message is too long for shared memory");
        let outlet = &sender.outlets[neighbour][class as usize];
        if let Some(slot) =
            outlet.reserve_at_once(len, class).or_else(|| outlet.reserve(len, class, self.inbox.arrivals()))
        {
            return Some(slot);
        }
        let route = &self.routes[neighbour][class as usize];
        let place = Place::Overflow(route, route.area.pool.allocate(len, neighbour)?);
        Some(Reservation { mailbox: &self.mailboxes[neighbour], len, place })
    }

    #[inline(always)]
    fn reserve_at_once(&self, sender: &Sender, neighbour: usize, class: Class, len: usize) -> Option<Reservation> {
        sender.outlets.get(neighbour).filter(|_| len <= Self::MAX_MESSAGE)?[class as usize].reserve_at_once(len, class)
    }

    #[inline(always)]
    fn commit(&self, slot: Reservation, len: usize) {
        let mailbox = slot.mailbox;
        slot.publish(len);
        // No fence: it would cost more than the send. The sleeper's first nap is short instead.
        if mailbox.bell_armed.0.load(Relaxed) {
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
        let armed = &self.inbox.mailbox.bell_armed.0;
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
