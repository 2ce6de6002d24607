//! One rank's view of a [`SimulatedFabric`].

use std::ptr::NonNull;
use std::sync::{MutexGuard, TryLockError};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::{
    Access, Adapter, Class, HostNames, Lane, Limits, LocalKey, MESSAGE_ALIGN, NativeAtomic, Network, PinLimit,
    PollMask, Posted, Registration, Rma, RmaLimits, Route, SendBuffer, Sink, Transfer, TryWait,
};

use crate::fabric::{Message, Operation, Packet, PendingTransfer, Region, SimulatedFabric, State, remote_key};

/// Fills fresh buffers, so that nothing can rely on zeroes.
const FILL_PATTERN: u128 = u128::from_ne_bytes([0xA5; 16]);
const LARGEST_BATCH: usize = 8;

pub(crate) struct SimulatedNetwork {
    pub fabric: SimulatedFabric,
    pub rank: Rank,
}

impl SimulatedNetwork {
    fn state(&self) -> MutexGuard<'_, State> {
        self.fabric.state.lock().expect("another rank broke the contract")
    }

    fn state_if_free(&self) -> Option<MutexGuard<'_, State>> {
        match self.fabric.state.try_lock() {
            Ok(state) => Some(state),
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Poisoned(_)) => panic!("another rank broke the contract"),
        }
    }

    fn post(&self, transfer: &Transfer, operation: Operation) -> Result<Posted> {
        assert!((1..=Rma::limits(self).max_transfer).contains(&transfer.len), "a bad length: {transfer:?}");
        assert_ne!(transfer.op_id.0, 0, "a zero op_id");
        let mut state = self.state();
        let pending = PendingTransfer { serial: state.next_serial(), from: self.rank, transfer: *transfer, operation };
        state.check_keys(&pending);
        if state.is_full || state.refuses() {
            return Ok(Posted::WouldBlock);
        }
        let is_keyless = transfer.local_key.is_none() && !matches!(pending.operation, Operation::Put(Some(_)));
        state.rank_state(self.rank).usage.keyless_transfers += usize::from(is_keyless);
        let precedes = transfer.precedes.filter(|_| Rma::limits(self).orders_put_before_message);
        state
            .rank_state(self.rank)
            .in_flight
            .insert(pending.serial, (transfer.peer, transfer.lane % Network::limits(self).lanes, precedes));
        let performer = if Rma::limits(self).needs_target_polls { transfer.peer } else { self.rank };
        state.send(performer, Packet::PendingTransfer(pending));
        Ok(Posted::Pending)
    }

    /// Counts a poll, and lets some of the backlog go. Returns how many packets the poll may take.
    fn begin_poll(&self) -> usize {
        let Some(mut state) = self.state_if_free() else { return 0 };
        state.rank_state(self.rank).polls += 1;
        while !state.refuses()
            && let Some((peer, message)) = state.rank_state(self.rank).backlog.pop_front()
        {
            state.send(peer, Packet::Message(message));
        }
        state.random.usize(1..=LARGEST_BATCH)
    }
}

impl Adapter for SimulatedNetwork {
    fn connect(self: Box<Self>, _: &dyn Bootstrap, _: HostNames) -> Result<Box<dyn Network>> {
        Ok(self)
    }
}

// SAFETY: a buffer is a vector of its own, and a packet or a completion leaves the inbox when it is delivered.
unsafe impl Network for SimulatedNetwork {
    fn limits(&self) -> Limits {
        self.fabric.behaviour.limits
    }

    fn rma(&self) -> Option<&dyn Rma> {
        self.fabric.behaviour.rma.map(|_| self as _)
    }

    fn devices(&self) -> String {
        "simulated".into()
    }

    fn reserve(&self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        assert!(len <= Network::limits(self).max_message, "a message of {len} bytes is over the limit");
        let mut state = self.state();
        assert!((route.peer as usize) < state.ranks.len(), "no such peer: {route:?}");
        let (refused, handle) = (state.refuses(), state.next_serial());
        let rank_state = state.rank_state(self.rank);
        let out = rank_state.buffers_out.entry((route.peer, route.class as usize)).or_default();
        if refused || *out == self.fabric.behaviour.buffers {
            return Ok(None);
        }
        *out += 1;
        let mut words = vec![FILL_PATTERN; len.div_ceil(MESSAGE_ALIGN)];
        let bytes = NonNull::new(words.as_mut_ptr().cast()).unwrap();
        rank_state.reserved.insert(handle, (len, words));
        // SAFETY: the words are initialised and aligned, and stay in `reserved` until the buffer comes back.
        Ok(Some(unsafe { SendBuffer::new(bytes, len, handle, route) }))
    }

    unsafe fn commit(&self, packet: SendBuffer, len: usize) -> Result<Option<SendBuffer>> {
        let (handle, route) = (packet.handle(), packet.route());
        let mut state = self.state();
        if state.refuses() || route.class == Class::Reply && state.lacks_reply_buffer(route.peer) {
            return Ok(Some(packet));
        }
        let (refused, is_lost) = (state.refuses(), state.loses(len));
        let rank_state = state.rank_state(self.rank);
        let (reserved, mut words) = rank_state.reserved.remove(&handle).expect("a commit without a reservation");
        assert!(len <= reserved, "{len} bytes committed of {reserved} reserved");
        words.truncate(len.div_ceil(MESSAGE_ALIGN));
        rank_state.traffic.packets += 1;
        rank_state.traffic.bytes += len;

        let precedes =
            |(_, put): &(_, &_)| **put == (route.peer, route.lane % Network::limits(self).lanes, Some(route.class));
        let after = rank_state.in_flight.iter().filter(precedes).map(|(&serial, _)| serial).collect();
        let message = Message { from: self.rank, class: route.class, words, len, after };
        if is_lost {
            *rank_state.buffers_out.entry((route.peer, route.class as usize)).or_default() -= 1;
        } else if refused {
            rank_state.backlog.push_back((route.peer, message));
        } else {
            state.send(route.peer, Packet::Message(message));
        }
        Ok(None)
    }

    unsafe fn cancel(&self, packet: SendBuffer) {
        let (handle, route) = (packet.handle(), packet.route());
        let mut state = self.state();
        let rank_state = state.rank_state(self.rank);
        rank_state.reserved.remove(&handle).expect("a cancel without a reservation");
        *rank_state.buffers_out.entry((route.peer, route.class as usize)).or_default() -= 1;
    }

    fn needs_polls(&self) -> bool {
        let mut state = self.state();
        let rank_state = state.rank_state(self.rank);
        !rank_state.backlog.is_empty() || !rank_state.in_flight.is_empty() && !Rma::limits(self).needs_target_polls
    }

    fn poll(&self, mask: PollMask, sink: &dyn Sink) -> Result<bool> {
        let mut found = self.fabric.behaviour.before_poll.map(|pause| pause(mask)).is_some();
        for _ in 0..self.begin_poll() {
            let Some(mut state) = self.state_if_free() else { break };
            let Some(packet) = state.receive(self.rank, mask) else { break };
            found = true;
            match packet {
                Packet::PendingTransfer(pending) => state.perform(pending),
                Packet::Completion(op_id) => {
                    drop(state);
                    sink.completed(op_id);
                }
                Packet::Message(Message { len, mut words, .. }) => {
                    drop(state);
                    // SAFETY: the words are initialised, and ours until the end of this arm.
                    sink.packets(&mut [unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), len) }]);
                }
            }
        }
        Ok(found)
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        let mut state = self.state();
        let rank_state = state.rank_state(self.rank);
        Ok(if rank_state.inbox.is_empty() && rank_state.backlog.is_empty() { TryWait::Timeout } else { TryWait::Busy })
    }
}

// SAFETY: `State::perform` touches only the two ranges, before it sends the completion.
unsafe impl Rma for SimulatedNetwork {
    fn limits(&self) -> RmaLimits {
        self.fabric.behaviour.rma.expect("this network offers messages alone")
    }

    fn pin_limit(&self) -> Option<PinLimit> {
        self.fabric.behaviour.pin_limit.map(|bytes| PinLimit { bytes, origin: "the simulation sets".into() })
    }

    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration> {
        assert!(len > 0, "an empty registration");
        assert!(
            len < usize::MAX || Rma::limits(self).registers_address_space,
            "the address space cannot be registered"
        );
        let mut state = self.state();
        let key = state.next_serial();
        state.rank_state(self.rank).usage.registrations += 1;
        let regions = &mut state.rank_state(self.rank).regions;
        if let Some(limit) = self.fabric.behaviour.pin_limit {
            let pinned: usize = regions.values().map(|region| region.range.len()).sum();
            if len > limit - pinned {
                return Err(Error::unavailable(format!("cannot pin {len} bytes with {pinned} of {limit} in use")));
            }
        }
        regions.insert(key, Region { range: start.expose_provenance()..start.addr() + len, access });
        Ok(Registration { local: LocalKey(key), remote: remote_key(key) })
    }

    unsafe fn deregister(&self, key: LocalKey) {
        self.state().rank_state(self.rank).regions.remove(&key.0).expect("a key that is not registered");
    }

    fn is_full(&self, _: Rank, _: Lane, _: Option<Class>) -> bool {
        self.state().is_full
    }

    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller keeps the source readable during this call.
        let copy = || unsafe { std::slice::from_raw_parts(transfer.local, transfer.len) }.to_vec();
        self.post(transfer, Operation::Put((transfer.len <= Rma::limits(self).inline_put).then(copy)))
    }

    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted> {
        self.post(transfer, Operation::Get)
    }

    unsafe fn atomic(&self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted> {
        assert!(Rma::limits(self).atomics, "this network has no atomics");
        let aligned = (transfer.local.addr() | transfer.remote).is_multiple_of(8);
        assert!(aligned && transfer.len == 8, "an atomic needs 8 aligned bytes: {transfer:?}");
        self.post(transfer, Operation::Atomic(operation))
    }
}
