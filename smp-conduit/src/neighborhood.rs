//! The mailboxes and segments of one neighborhood.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gasnet_base::bootstrap::{Bootstrap, all_gather_words};
use gasnet_base::conduit::{Class, DEFAULT_MAX_MEDIUM, MESSAGE_OVERHEAD, PollBudget, PollMask};
use gasnet_base::{Rank, Result};

use crate::arena::Arena;
use crate::inbox::Inbox;
use crate::mailbox::{CLASSES, Mailbox};
use crate::outlet::Outlet;
use crate::reservation::{OverflowRoute, Place, Reservation};
use crate::socket::{Address, Socket};

/// The memory that one neighborhood shares. Neighbors are numbered from 0 in rank order.
///
/// After [`open`](Self::open), each thread gets a [`Sender`]. It sends with [`reserve`](Self::reserve), a write through
/// the [`Reservation`], and [`commit`](Self::commit). Any thread receives with [`poll`](Self::poll). No call waits.
/// Messages may be delivered in any order, and none is refused for good because of what other ranks send.
pub struct Smp {
    inbox: Box<Inbox>,
    mailboxes: &'static [Mailbox],
    /// By neighbor and class. Like the mailboxes, they are never freed.
    routes: &'static [[OverflowRoute; 2]],
    addresses: Box<[Address]>,
    socket: Socket,
    arena: Arena,
}

/// One thread's way to each neighbor, for each class.
pub struct Sender {
    outlets: Box<[[Outlet; 2]]>,
    /// The neighbor at which to look next for a recalled lane.
    next_checked: Cell<usize>,
}

impl Smp {
    #[cold]
    fn ring_bell(&self, mailbox: &Mailbox) {
        if mailbox.bell_armed.0.swap(false, Relaxed) {
            self.socket.ring(self.addresses[self.mailboxes.element_offset(mailbox).expect("it is a neighbor's")]);
        }
    }

    /// The largest message.
    pub const MAX_MESSAGE: usize = DEFAULT_MAX_MEDIUM + MESSAGE_OVERHEAD;

    /// The address space that each neighbor takes besides its segment. Little of it is ever touched.
    pub const BYTES_PER_RANK: usize = size_of::<Mailbox>();

    /// Collective over the whole job. `neighbors` are in rank order, and include this rank.
    pub fn open(bootstrap: &dyn Bootstrap, neighbors: &[Rank]) -> Result<Self> {
        let socket = Socket::open()?;
        let all = all_gather_words(bootstrap, [socket.address.name, socket.address.token])?;
        let address_of = |&rank: &Rank| Address { name: all[rank as usize][0], token: all[rank as usize][1] };
        let addresses: Box<[Address]> = neighbors.iter().map(address_of).collect();
        let index = neighbors.iter().position(|&rank| rank == bootstrap.rank()).expect("a rank is its own neighbor");
        let arena = if index == 0 {
            let arena = Arena::create(neighbors.len())?;
            addresses[1..].iter().try_for_each(|&to| socket.send_file(to, arena.file()))?;
            arena
        } else {
            Arena::adopt(socket.receive_file()?, neighbors.len())
        };
        let mailboxes = arena.map_mailboxes()?;
        let route = |neighbor: usize, class| {
            let (queue, area) = mailboxes.overflow(index, neighbor, class);
            OverflowRoute { area, queue, flag: mailboxes.all[neighbor].overflow_flag(class) }
        };
        let routes = Vec::from_iter((0..neighbors.len()).map(|to| CLASSES.map(|class| route(to, class)))).leak();
        Ok(Self { inbox: Inbox::new(mailboxes, index), mailboxes: mailboxes.all, routes, addresses, socket, arena })
    }

    pub fn sender(&self) -> Sender {
        let outlets = self.mailboxes.iter().map(|mailbox| CLASSES.map(|class| Outlet::new(mailbox, class)));
        Sender { outlets: outlets.collect(), next_checked: Cell::new(0) }
    }

    /// For a thread that ends: leaves all its lanes to other senders.
    pub fn release_lanes(&self, sender: &Sender) {
        for outlets in &sender.outlets {
            CLASSES.into_iter().for_each(|class| outlets[class as usize].release_lane(class));
        }
    }

    /// For a thread with time to spare: looks at a few of its lanes, and leaves those that others have asked for.
    pub fn release_recalled_lanes(&self, sender: &Sender) {
        let neighbor = sender.next_checked.get();
        sender.next_checked.set(neighbor.checked_sub(1).unwrap_or(sender.outlets.len() - 1));
        CLASSES.into_iter().for_each(|class| sender.outlets[neighbor][class as usize].release_recalled_lane(class));
    }

    /// Returns a buffer of at least `len` bytes, or `None` for try-again.
    #[inline(always)]
    pub fn reserve(&self, sender: &Sender, neighbor: usize, class: Class, len: usize) -> Option<Reservation> {
        assert!(len <= Self::MAX_MESSAGE, "a message is too long for shared memory");
        let outlet = &sender.outlets[neighbor][class as usize];
        if let Some(slot) =
            outlet.reserve_at_once(len, class).or_else(|| outlet.reserve(len, class, self.inbox.arrivals()))
        {
            return Some(slot);
        }
        let route = &self.routes[neighbor][class as usize];
        let place = Place::Overflow(route, route.area.pool.allocate(len, neighbor)?);
        Some(Reservation { mailbox: &self.mailboxes[neighbor], len, place })
    }

    /// The part of `reserve` that takes a few instructions and makes no call. `None` means: ask `reserve`.
    #[inline(always)]
    pub fn reserve_at_once(&self, sender: &Sender, neighbor: usize, class: Class, len: usize) -> Option<Reservation> {
        sender.outlets.get(neighbor).filter(|_| len <= Self::MAX_MESSAGE)?[class as usize].reserve_at_once(len, class)
    }

    /// Sends the first `len` bytes, and rings the neighbor's bell if it is armed. Panics if fewer were reserved.
    #[inline(always)]
    pub fn commit(&self, slot: Reservation, len: usize) {
        let mailbox = slot.mailbox;
        slot.publish(len);
        // No fence: it would cost more than the send. The sleeper's first nap is short instead.
        if mailbox.bell_armed.0.load(Relaxed) {
            self.ring_bell(mailbox);
        }
    }

    /// Whether a poll would find a message. Writes nothing.
    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.inbox.has_mail()
    }

    /// Delivers a bounded batch of messages, and returns whether there were any. `deliver` may send and poll.
    #[inline(always)]
    pub fn poll(&self, mask: PollMask, budget: PollBudget, deliver: impl Fn(Class, &mut [u8]) + Copy) -> bool {
        self.inbox.poll(mask, budget, deliver)
    }

    /// Maps a zero-filled segment for each neighbor, without touching it, and returns where they start here.
    /// Every neighbor makes this call once, with the same sizes.
    pub fn map_segments(&self, sizes: &[usize]) -> Result<Vec<usize>> {
        self.arena.map_segments(sizes)
    }

    /// Asks the next sender to ring the bell. A message that is committed at this very moment may not ring it.
    /// Returns false if the bell was armed already.
    pub fn arm_bell(&self) -> bool {
        let armed = &self.inbox.mailbox.bell_armed.0;
        !armed.load(Relaxed) && !armed.swap(true, SeqCst)
    }

    /// Readable from when the bell rings until `silence_bell`.
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.socket.bell()
    }

    pub fn ring_own_bell(&self) {
        self.socket.ring(self.socket.address);
    }

    pub fn silence_bell(&self) {
        self.socket.silence();
    }
}
