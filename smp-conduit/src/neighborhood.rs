//! The mailboxes and segments of one neighborhood.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gasnet_base::bootstrap::{Bootstrap, all_gather_in_group};
use gasnet_base::conduit::{Class, DEFAULT_MAX_MEDIUM, MESSAGE_OVERHEAD, PollBudget, PollMask};
use gasnet_base::{Rank, Result};

use crate::consumer::Consumer;
use crate::cross_memory::NeighborProcess;
use crate::huge_pages::PageKind;
use crate::mailbox::{CLASSES, Mailbox};
use crate::producer::Producer;
use crate::reservation::{OverflowRoute, Reservation, Storage};
use crate::shared_file::{JobTables, SharedFile, include_in_core_file};
use crate::socket::{Address, Socket};

/// The memory that one neighborhood shares. Neighbors are numbered from 0 in rank order.
///
/// After [`open`](Self::open), each thread gets a [`Sender`]. It sends with [`reserve`](Self::reserve), a write through
/// the [`Reservation`], and [`commit`](Self::commit). Any thread receives with [`poll`](Self::poll). No call waits.
/// Messages may be delivered in any order, and none is refused for good because of what other ranks send.
pub struct Smp {
    consumer: Box<Consumer>,
    mailboxes: &'static [Mailbox],
    /// By neighbor and class. Like the mailboxes, they are never freed.
    routes: &'static [[OverflowRoute; 2]],
    job_tables: Box<JobTables>,
    addresses: Box<[Address]>,
    processes: Box<[NeighborProcess]>,
    socket: Socket,
    shared_file: SharedFile,
}

/// One thread's producers, by neighbor and class.
pub struct Sender {
    producers: Box<[[Producer; 2]]>,
    /// The neighbor at which to check next for a recalled lane.
    next_checked: Cell<usize>,
    /// The producer that last began a burst, among all of them in a row.
    latest: Cell<usize>,
}

impl Sender {
    /// For a thread that is about to handle a message. What it sends next probably goes where its last messages
    /// went, and that cache line can travel while the handler runs.
    #[inline(always)]
    pub fn expect_to_send(&self) {
        self.producers.as_flattened().get(self.latest.get()).inspect(|producer| producer.prefetch_next_slot());
    }
}

impl Smp {
    #[cold]
    fn wake_neighbor(&self, mailbox: &Mailbox) {
        if mailbox.wakeup_armed.swap(false, Relaxed) {
            self.socket.wake(self.addresses[self.index_of(mailbox)]);
        }
    }

    fn index_of(&self, mailbox: &Mailbox) -> usize {
        (std::ptr::from_ref(mailbox).addr() - self.mailboxes.as_ptr().addr()) / size_of::<Mailbox>()
    }

    /// The largest message.
    pub const MAX_MESSAGE: usize = DEFAULT_MAX_MEDIUM + MESSAGE_OVERHEAD;

    /// The address space that each neighbor takes besides its segment. Little of it is ever touched.
    pub const BYTES_PER_RANK: usize = size_of::<Mailbox>();

    /// Collective over the whole job. `neighbors` are in rank order, and include this rank.
    pub fn open(bootstrap: &dyn Bootstrap, neighbors: &[Rank]) -> Result<Self> {
        let socket = Socket::open()?;
        let index = neighbors.iter().position(|&rank| rank == bootstrap.rank()).expect("a rank is its own neighbor");
        let all = all_gather_in_group(bootstrap, neighbors, &[socket.address.name, socket.address.token])?;
        let addresses: Box<[Address]> = all.into_iter().map(|[name, token]| Address { name, token }).collect();
        let shared_file = if index == 0 {
            let shared_file = SharedFile::create(neighbors.len(), bootstrap.size() as usize)?;
            addresses[1..].iter().try_for_each(|&to| socket.send_files(to, &shared_file.files()))?;
            shared_file
        } else {
            SharedFile::adopt(socket.receive_files()?, neighbors.len(), bootstrap.size() as usize)
        };
        let (mailboxes, job_tables) = shared_file.map_mailboxes()?;
        include_in_core_file(mailboxes.all.as_ptr().addr(), size_of_val(mailboxes.all), false);
        include_in_core_file((&raw const mailboxes.all[index]).addr(), size_of::<Mailbox>(), true);
        let route = |neighbor: usize, class| {
            let (queue, area) = mailboxes.overflow(index, neighbor, class);
            OverflowRoute { area, queue, flag: mailboxes.all[neighbor].overflow_flag(class) }
        };
        let routes = Vec::from_iter((0..neighbors.len()).map(|to| CLASSES.map(|class| route(to, class)))).leak();
        Ok(Self {
            consumer: Consumer::new(mailboxes, index),
            mailboxes: mailboxes.all,
            processes: mailboxes.all.iter().map(|mailbox| NeighborProcess::new(&mailbox.process)).collect(),
            routes,
            job_tables: Box::new(job_tables),
            addresses,
            socket,
            shared_file,
        })
    }

    pub fn job_tables(&self) -> JobTables {
        *self.job_tables
    }

    pub fn sender(&self) -> Sender {
        let producers = self.mailboxes.iter().map(|mailbox| CLASSES.map(|class| Producer::new(mailbox, class)));
        Sender { producers: producers.collect(), next_checked: Cell::new(0), latest: Cell::new(0) }
    }

    /// For a thread that ends: leaves all its lanes to other senders.
    pub fn release_lanes(&self, sender: &Sender) {
        for producers in &sender.producers {
            CLASSES.into_iter().for_each(|class| producers[class as usize].release_lane(class));
        }
    }

    /// For an idle thread: checks a few of its lanes, and leaves those that others have asked for.
    pub fn release_recalled_lanes(&self, sender: &Sender) {
        let neighbor = sender.next_checked.get();
        sender.next_checked.set(neighbor.checked_sub(1).unwrap_or(sender.producers.len() - 1));
        CLASSES.into_iter().for_each(|class| sender.producers[neighbor][class as usize].release_recalled_lane(class));
    }

    /// Returns a buffer of at least `len` bytes, or `None` for try-again.
    #[inline(always)]
    pub fn reserve(&self, sender: &Sender, neighbor: usize, class: Class, len: usize) -> Option<Reservation> {
        assert!(len <= Self::MAX_MESSAGE, "a message is too long for shared memory");
        let producer = &sender.producers[neighbor][class as usize];
        if let Some(slot) = producer.reserve_at_once(len, class) {
            return Some(slot);
        }
        sender.latest.set(neighbor * CLASSES.len() + class as usize);
        let route = &self.routes[neighbor][class as usize];
        if let Some(slot) = producer.reserve(len, class, self.consumer.arrivals(), route.queue) {
            return Some(slot);
        }
        let storage = Storage::Overflow(route, route.allocate(len, neighbor)?);
        Some(Reservation { mailbox: &self.mailboxes[neighbor], len, storage })
    }

    /// The part of `reserve` that takes a few instructions and makes no call. `None` means: ask `reserve`.
    #[inline(always)]
    pub fn reserve_at_once(&self, sender: &Sender, neighbor: usize, class: Class, len: usize) -> Option<Reservation> {
        sender.producers.get(neighbor).filter(|_| len <= Self::MAX_MESSAGE)?[class as usize].reserve_at_once(len, class)
    }

    /// Sends the first `len` bytes, and wakes the neighbor if it has armed its wake-up. Panics if fewer were reserved.
    #[inline(always)]
    pub fn commit(&self, slot: Reservation, len: usize) {
        let mailbox = slot.mailbox;
        slot.publish(len);
        // No fence: it would cost more than the send. A rank's first sleep is short instead.
        if mailbox.wakeup_armed.load(Relaxed) {
            self.wake_neighbor(mailbox);
        }
    }

    /// Whether a poll would find a message. Writes nothing.
    #[inline(always)]
    pub fn has_messages(&self) -> bool {
        self.consumer.has_messages()
    }

    /// Delivers a bounded batch of messages, and returns whether there were any. `deliver` may send and poll.
    #[inline(always)]
    pub fn poll(&self, mask: PollMask, budget: PollBudget, deliver: impl Fn(Class, &mut [u8]) + Copy) -> bool {
        self.consumer.poll(mask, budget, deliver)
    }

    /// Gives this rank's segment huge pages if the host has them. It comes before the exchange of sizes for
    /// `map_segments`. `host_size` counts the host's ranks.
    pub fn prefer_huge_pages(&self, size: usize, host_size: usize) {
        let mailbox = self.consumer.mailbox;
        let index = self.index_of(mailbox);
        mailbox.page_kind.store(self.shared_file.find_huge_pages(index, size, host_size) as u32, SeqCst);
    }

    /// Maps a zero-filled segment for each neighbor, without touching it, and returns where they start here.
    /// Every neighbor makes this call once, with the same multiples of the page size.
    pub fn map_segments(&self, sizes: &[usize]) -> Result<Vec<usize>> {
        let page_kind = |of: usize| PageKind::ALL[self.mailboxes[of].page_kind.load(SeqCst) as usize];
        let starts = self.shared_file.map_segments(sizes, page_kind)?;
        for ((mailbox, &start), &size) in self.mailboxes.iter().zip(&starts).zip(sizes) {
            include_in_core_file(start, size, std::ptr::eq(mailbox, self.consumer.mailbox));
        }
        Ok(starts)
    }

    /// Lets neighbors reach all of this process's memory, from the job's next barrier on.
    pub fn open_process(&self) {
        let index = self.mailboxes.iter().position(|mailbox| std::ptr::eq(mailbox, self.consumer.mailbox));
        self.processes[index.expect("a rank is its own neighbor")].open(self.socket.address.name);
    }

    #[inline]
    pub fn process(&self, neighbor: usize) -> &NeighborProcess {
        &self.processes[neighbor]
    }

    /// For a report: whether the neighbor has not polled since some rank sent to it.
    pub fn has_unread(&self, neighbor: usize) -> bool {
        self.mailboxes[neighbor].has_unread()
    }

    /// Whether a thread of the neighbor has gone to sleep since it was last sent a message.
    #[inline]
    pub fn is_asleep(&self, neighbor: usize) -> bool {
        self.mailboxes[neighbor].wakeup_armed.load(Relaxed)
    }

    /// Asks the next sender to wake this rank. A message that is committed at this very moment may not.
    /// Returns false if the wake-up was armed already.
    pub fn arm_wakeup(&self) -> bool {
        let armed = &self.consumer.mailbox.wakeup_armed;
        !armed.load(Relaxed) && !armed.swap(true, SeqCst)
    }

    /// Readable from a wake-up until `clear_wakeup`.
    pub fn wakeup_fd(&self) -> BorrowedFd<'_> {
        self.socket.wakeup_fd()
    }

    pub fn wake_self(&self) {
        self.socket.wake(self.socket.address);
    }

    pub fn clear_wakeup(&self) {
        self.socket.clear_wakeup();
    }
}
