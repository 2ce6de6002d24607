//! One rank's view of a [`SimulatedFabric`].

use std::ptr::NonNull;
use std::sync::{MutexGuard, TryLockError};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::{
    Access, Adapter, Class, HostNames, Limits, LocalKey, MESSAGE_ALIGN, NativeAtomic, Network, PinLimit, PollMask,
    Posted, Registration, Route, SendBuffer, Sink, Transfer, TryWait,
};

use crate::fabric::{Message, Movement, Operation, Packet, Region, SimulatedFabric, State, remote_key};

/// Fills fresh buffers, so that nothing can rely on zeroes.
const LITTER: u128 = u128::from_ne_bytes([0xA5; 16]);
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
        assert!((1..=self.limits().max_transfer).contains(&transfer.len), "a bad length: {transfer:?}");
        assert_ne!(transfer.op_id.0, 0, "a zero op_id");
        let mut state = self.state();
        let movement = Movement { serial: state.next_serial(), from: self.rank, transfer: *transfer, operation };
        state.check_keys(&movement);
        if state.refuses() {
            return Ok(Posted::WouldBlock);
        }
        let precedes = transfer.precedes.filter(|_| self.limits().orders_put_before_message);
        state
            .host(self.rank)
            .unlanded
            .insert(movement.serial, (transfer.peer, transfer.lane % self.limits().lanes, precedes));
        let mover = if self.limits().rma_needs_target_polls { transfer.peer } else { self.rank };
        state.send(mover, Packet::Movement(movement));
        Ok(Posted::Pending)
    }

    /// Counts a poll, and lets some of the backlog go. Returns how many packets the poll may take.
    fn begin_poll(&self) -> usize {
        let Some(mut state) = self.state_if_free() else { return 0 };
        state.host(self.rank).polls += 1;
        while !state.refuses()
            && let Some((peer, message)) = state.host(self.rank).backlog.pop_front()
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

impl Network for SimulatedNetwork {
    fn limits(&self) -> Limits {
        self.fabric.behaviour.limits
    }

    fn pin_limit(&self) -> Option<PinLimit> {
        self.fabric.behaviour.pin_limit.map(|bytes| PinLimit { bytes, origin: "the simulation sets".into() })
    }

    fn devices(&self) -> String {
        "simulated".into()
    }

    fn reserve(&self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        assert!(len <= self.limits().max_message, "a message of {len} bytes is over the limit");
        let mut state = self.state();
        assert!((route.peer as usize) < state.hosts.len(), "no such peer: {route:?}");
        let (refused, handle) = (state.refuses(), state.next_serial());
        let host = state.host(self.rank);
        let out = host.buffers_out.entry((route.peer, route.class as usize)).or_default();
        if refused || *out == self.fabric.behaviour.buffers {
            return Ok(None);
        }
        *out += 1;
        let mut words = vec![LITTER; len.div_ceil(MESSAGE_ALIGN)];
        let bytes = NonNull::new(words.as_mut_ptr().cast()).unwrap();
        host.reserved.insert(handle, (len, words));
        Ok(Some(SendBuffer { bytes, handle, route }))
    }

    fn commit(&self, packet: SendBuffer, len: usize) -> Result<Option<SendBuffer>> {
        let SendBuffer { handle, route, .. } = packet;
        let mut state = self.state();
        if state.refuses() || route.class == Class::Reply && state.lacks_reply_buffer(route.peer) {
            return Ok(Some(packet));
        }
        let (refused, is_lost) = (state.refuses(), state.loses(len));
        let host = state.host(self.rank);
        let (reserved, mut words) = host.reserved.remove(&handle).expect("a commit without a reservation");
        assert!(len <= reserved, "{len} bytes committed of {reserved} reserved");
        words.truncate(len.div_ceil(MESSAGE_ALIGN));

        let precedes = |(_, put): &(_, &_)| **put == (route.peer, route.lane % self.limits().lanes, Some(route.class));
        let after = host.unlanded.iter().filter(precedes).map(|(&serial, _)| serial).collect();
        let message = Message { from: self.rank, class: route.class, words, len, after };
        if is_lost {
            *host.buffers_out.entry((route.peer, route.class as usize)).or_default() -= 1;
        } else if refused {
            host.backlog.push_back((route.peer, message));
        } else {
            state.send(route.peer, Packet::Message(message));
        }
        Ok(None)
    }

    fn cancel(&self, SendBuffer { handle, route, .. }: SendBuffer) {
        let mut state = self.state();
        let host = state.host(self.rank);
        host.reserved.remove(&handle).expect("a cancel without a reservation");
        *host.buffers_out.entry((route.peer, route.class as usize)).or_default() -= 1;
    }

    fn needs_polls(&self) -> bool {
        let mut state = self.state();
        let host = state.host(self.rank);
        !host.backlog.is_empty() || !self.limits().rma_needs_target_polls && !host.unlanded.is_empty()
    }

    fn poll(&self, mask: PollMask, sink: &dyn Sink) -> Result<bool> {
        let mut found = self.fabric.behaviour.before_poll.map(|pause| pause(mask)).is_some();
        for _ in 0..self.begin_poll() {
            let Some(mut state) = self.state_if_free() else { break };
            let Some(packet) = state.receive(self.rank, mask) else { break };
            found = true;
            match packet {
                Packet::Movement(movement) => state.land(movement),
                Packet::Completion(op_id) => {
                    drop(state);
                    sink.completed(op_id);
                }
                Packet::Message(Message { len, mut words, .. }) => {
                    drop(state);
                    // SAFETY: the words are initialised, and ours until the end of this arm.
                    sink.packet(unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), len) });
                }
            }
        }
        Ok(found)
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        let mut state = self.state();
        let host = state.host(self.rank);
        Ok(if host.inbox.is_empty() && host.backlog.is_empty() { TryWait::Timeout } else { TryWait::Busy })
    }

    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration> {
        assert!(len > 0, "an empty registration");
        assert!(len < usize::MAX || self.limits().registers_address_space, "the address space cannot be registered");
        let mut state = self.state();
        let key = state.next_serial();
        let regions = &mut state.host(self.rank).regions;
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
        self.state().host(self.rank).regions.remove(&key.0).expect("a key that is not registered");
    }

    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller keeps the source readable during this call.
        let copy = || unsafe { std::slice::from_raw_parts(transfer.local, transfer.len) }.to_vec();
        self.post(transfer, Operation::Put((transfer.len <= self.limits().inline_put).then(copy)))
    }

    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted> {
        self.post(transfer, Operation::Get)
    }

    unsafe fn atomic(&self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted> {
        assert!(self.limits().atomics, "this network has no atomics");
        let aligned = (transfer.local.addr() | transfer.remote).is_multiple_of(8);
        assert!(aligned && transfer.len == 8, "an atomic needs 8 aligned bytes: {transfer:?}");
        self.post(transfer, Operation::Atomic(operation))
    }
}
