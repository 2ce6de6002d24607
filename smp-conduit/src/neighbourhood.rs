//! The shared-memory contract, over the mailboxes of one neighbourhood.

use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gasnet_core::bootstrap::{Bootstrap, all_gather_words};
use gasnet_core::conduit::{Class, Helping, Intake, SharedMemory};
use gasnet_core::{Rank, Result};

use crate::arena::Arena;
use crate::inbox::Inbox;
use crate::mailbox::Mailbox;
use crate::outlet::{Outlet, Reservation};
use crate::socket::{Address, Socket};

pub struct Smp {
    inbox: Box<Inbox>,
    mailboxes: &'static [Mailbox],
    addresses: Box<[Address]>,
    socket: Socket,
    arena: Arena,
}

/// One thread's way to each neighbour, for each class.
pub struct Sender(Box<[[Outlet; 2]]>);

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
        Sender(
            self.mailboxes
                .iter()
                .map(|mailbox| [Class::Request, Class::Reply].map(|class| Outlet::new(mailbox, class)))
                .collect(),
        )
    }

    #[inline]
    fn reserve(&self, sender: &Sender, neighbour: usize, class: Class, len: usize) -> Option<Reservation> {
        let outlet = &sender.0[neighbour][class as usize];
        self.reserve_at_once(sender, neighbour, class, len)
            .or_else(|| outlet.reserve(len, class, self.inbox.arrivals()))
    }

    #[inline(always)]
    fn reserve_at_once(&self, sender: &Sender, neighbour: usize, class: Class, len: usize) -> Option<Reservation> {
        sender.0.get(neighbour)?[class as usize].reserve_at_once(len, class)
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
