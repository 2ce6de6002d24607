//! Checks of puts, gets and atomics.

use gasnet_base::{ErrorKind, Rank, Result};
use gasnet_core::conduit::{Access, Class, NativeAtomic, PollMask, Posted, Registration, RemoteKey, Route, Transfer};

use super::driver::{Driver, TestMessage, pattern};
use super::messages::lengths;

const LARGEST: usize = 300_000;

/// Registered memory that starts as zeroes.
struct RegisteredBuffer<'a> {
    driver: &'a Driver<'a>,
    words: *mut [u64],
    keys: Registration,
}

/// A place in a peer's buffer.
#[derive(Clone, Copy)]
struct RemoteAddress {
    peer: Rank,
    address: usize,
    key: RemoteKey,
}

impl RemoteAddress {
    fn plus(self, offset: usize) -> Self {
        Self { address: self.address + offset, ..self }
    }
}

impl<'a> RegisteredBuffer<'a> {
    fn new(driver: &'a Driver<'a>, len: usize, access: Access) -> Self {
        let words = Box::into_raw(vec![0u64; len.div_ceil(8)].into_boxed_slice());
        // SAFETY: `drop` deregisters the memory before it frees it.
        let keys = unsafe { driver.rma().register(words.cast(), len, access) }.unwrap();
        Self { driver, words, keys }
    }

    /// Collective. The start of each rank's buffer.
    fn places(&self) -> Vec<RemoteAddress> {
        self.driver.share(RemoteAddress { peer: self.driver.rank, address: self.words.addr(), key: self.keys.remote })
    }

    fn at(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset + len <= self.words.len() * 8);
        self.words.cast::<u8>().wrapping_add(offset)
    }

    fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        // SAFETY: the range is inside the buffer, and the checks read only what no transfer is writing.
        unsafe { std::slice::from_raw_parts(self.at(offset, len), len) }.to_vec()
    }

    fn word(&self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.read(offset, 8).try_into().unwrap())
    }

    fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the range is inside the buffer, and the checks write only what no transfer is using.
        unsafe { self.at(offset, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    fn transfer(&self, offset: usize, len: usize, remote: RemoteAddress) -> Transfer {
        let local_key = self.driver.rma().limits().needs_local_key.then_some(self.keys.local);
        Transfer { local_key, ..transfer(self.driver, self.at(offset, len), len, remote) }
    }
}

impl Drop for RegisteredBuffer<'_> {
    fn drop(&mut self) {
        // After a failure transfers may be pending, so the memory is left alone.
        if !std::thread::panicking() {
            self.driver.complete_transfers();
            self.driver.barrier(PollMask::Nothing);
            // SAFETY: every rank's transfers are complete, and the box is the one that `new` made.
            unsafe {
                self.driver.rma().deregister(self.keys.local);
                drop(Box::from_raw(self.words));
            }
        }
    }
}

fn transfer(driver: &Driver<'_>, local: *mut u8, len: usize, remote: RemoteAddress) -> Transfer {
    let RemoteAddress { peer, address: remote, key: remote_key } = remote;
    let op_id = driver.new_op_id();
    Transfer { peer, lane: len, local, local_key: None, remote, remote_key, len, precedes: None, op_id }
}

fn post(driver: &Driver<'_>, call: impl Fn() -> Result<Posted>) {
    driver.wait(PollMask::Nothing, || call().unwrap() == Posted::Pending);
}

fn put(driver: &Driver<'_>, transfer: Transfer) {
    // SAFETY: each check keeps its sources until its transfers are complete.
    post(driver, || unsafe { driver.rma().put(&transfer) });
}

fn get(driver: &Driver<'_>, transfer: Transfer) {
    // SAFETY: each check keeps its destinations, unread, until its transfers are complete.
    post(driver, || unsafe { driver.rma().get(&transfer) });
}

/// Odd lengths at odd addresses, to this rank and to another. The bytes on both sides must stay as they were.
pub fn puts_and_gets(driver: &Driver<'_>) {
    let most = driver.rma().limits().max_transfer.min(LARGEST);
    let [target, local] =
        [Access::Remote, Access::LocalWrite].map(|access| RegisteredBuffer::new(driver, most + 8, access));
    let places = target.places();
    let fenced = |bytes: &[u8]| [&[0; 3], bytes, &[0]].concat();
    for step in [0, 1] {
        let place = places[((driver.rank + step) % driver.size) as usize].plus(3);
        let writer = (driver.rank + driver.size - step) % driver.size;
        for len in lengths(1, most) {
            let data = pattern(len + driver.rank as usize, len);
            local.write(1, &data);
            let mut transfer = local.transfer(1, len, place);
            let inline = len <= driver.rma().limits().inline_put;
            transfer.local_key.take_if(|_| inline);
            put(driver, transfer);
            if inline {
                local.write(1, &vec![0xDD; len]);
            }
            driver.complete_transfers();
            driver.barrier(PollMask::Nothing);
            assert!(target.read(0, len + 4) == fenced(&pattern(len + writer as usize, len)), "a put of {len} bytes");

            local.write(0, &vec![0; len + 4]);
            get(driver, local.transfer(3, len, place));
            driver.complete_transfers();
            assert!(local.read(0, len + 4) == fenced(&data), "a get of {len} bytes");
            driver.barrier(PollMask::Nothing);
        }
        target.write(0, &vec![0; most + 8]);
        driver.barrier(PollMask::Nothing);
    }
}

/// More than a device's queue holds.
pub fn many_at_once(driver: &Driver<'_>) {
    const PIECE: usize = 24;
    const ALL: usize = 3000 * PIECE;
    let [target, local] = [Access::Remote, Access::LocalWrite].map(|access| RegisteredBuffer::new(driver, ALL, access));
    let place = target.places()[driver.next_rank() as usize];
    let data = pattern(driver.rank as usize, ALL);
    local.write(0, &data);
    (0..ALL).step_by(PIECE).for_each(|at| put(driver, local.transfer(at, PIECE, place.plus(at))));
    driver.complete_transfers();
    local.write(0, &vec![0; ALL]);
    (0..ALL).step_by(PIECE).for_each(|at| get(driver, local.transfer(at, PIECE, place.plus(at))));
    driver.complete_transfers();
    assert!(local.read(0, ALL) == data);
}

pub fn put_from_read_only_memory(driver: &Driver<'_>) {
    static CONSTANT: [u8; 3000] = [0x5C; 3000];
    let (source, len) = (CONSTANT.as_ptr().cast_mut(), CONSTANT.len().min(driver.rma().limits().max_transfer));
    let target = RegisteredBuffer::new(driver, len, Access::Remote);
    let place = target.places()[driver.next_rank() as usize];
    // SAFETY: a static is always mapped.
    let register = || unsafe { driver.rma().register(source, len, Access::LocalRead) };
    let registered = driver.rma().limits().needs_local_key.then(register).transpose();
    let local_key = registered.as_ref().ok().and_then(|keys| keys.map(|keys| keys.local));
    let bounce = RegisteredBuffer::new(driver, len, Access::LocalWrite);
    if let Err(refusal) = registered {
        assert_eq!(refusal.kind, ErrorKind::Unavailable, "{refusal}");
        bounce.write(0, &CONSTANT[..len]);
        put(driver, bounce.transfer(0, len, place));
    } else {
        put(driver, Transfer { local_key, ..transfer(driver, source, len, place) });
    }
    driver.complete_transfers();
    if let Some(key) = local_key {
        // SAFETY: the put is complete.
        unsafe { driver.rma().deregister(key) };
    }
    driver.barrier(PollMask::Nothing);
    assert!(target.read(0, len) == CONSTANT[..len]);
}

pub fn put_before_message(driver: &Driver<'_>) {
    let most = driver.rma().limits().max_transfer.min(LARGEST);
    let [target, local] =
        [Access::Remote, Access::LocalWrite].map(|access| RegisteredBuffer::new(driver, most, access));
    let place = target.places()[driver.next_rank() as usize];
    for (tag, len) in [1, 8, most / 70, most / 3, most].repeat(4).into_iter().enumerate() {
        let route = Route { peer: place.peer, class: [Class::Request, Class::Reply][tag % 2], lane: tag };
        let precedes = driver.rma().limits().orders_put_before_message.then_some(route.class);
        local.write(0, &pattern(tag, len));
        put(driver, Transfer { lane: route.lane, precedes, ..local.transfer(0, len, place) });
        if precedes.is_none() {
            driver.complete_transfers();
        }
        driver.wait(PollMask::Nothing, || driver.try_send(route, TestMessage::LEN, tag, 0));
        driver.take(PollMask::All, route.class, 1);
        assert!(target.read(0, len) == pattern(tag, len), "a message overtook a put of {len} bytes");
        driver.complete_transfers();
        driver.barrier(PollMask::Nothing);
    }
}

/// All ranks add to one word of rank 0, and race to swap another.
pub fn atomics(driver: &Driver<'_>) {
    const EACH: usize = 50;
    const STEP: u64 = 0x1_0000_0003;
    if !driver.rma().limits().atomics {
        return;
    }
    let [target, local] =
        [Access::Remote, Access::LocalWrite].map(|access| RegisteredBuffer::new(driver, 8 * EACH + 8, access));
    let place = target.places()[0];
    let atomic = |slot: usize, place, operation| {
        let transfer = local.transfer(8 * slot, 8, place);
        // SAFETY: each slot is used once, and read after completion.
        post(driver, || unsafe { driver.rma().atomic(&transfer, operation) });
    };
    (0..EACH).for_each(|slot| atomic(slot, place, NativeAtomic::FetchAdd(STEP)));
    atomic(EACH, place.plus(8), NativeAtomic::CompareSwap { expected: 0, new: STEP + u64::from(driver.rank) });
    driver.complete_transfers();

    let mut sums = driver.share((0..EACH).map(|slot| local.word(8 * slot)).collect::<Vec<_>>()).concat();
    sums.sort();
    assert_eq!(sums, (0..sums.len() as u64).map(|count| count * STEP).collect::<Vec<_>>());
    let found = driver.share(local.word(8 * EACH));
    let winner = found.iter().position(|&old| old == 0).expect("no swap succeeded") as u64;
    assert_eq!(found.iter().filter(|&&old| old == STEP + winner).count(), found.len() - 1);
    if driver.rank == 0 {
        assert_eq!([target.word(0), target.word(8)], [sums.len() as u64 * STEP, STEP + winner]);
    }
}

pub fn whole_address_space(driver: &Driver<'_>) {
    if !driver.rma().limits().registers_address_space {
        return;
    }
    // SAFETY: the limits allow it, and peers touch only `data`.
    let keys = unsafe { driver.rma().register(std::ptr::null_mut(), usize::MAX, Access::Remote) }.unwrap();
    let data = pattern(driver.rank as usize, 1000);
    let places = driver.share(RemoteAddress { peer: driver.rank, address: data.as_ptr().addr(), key: keys.remote });
    let local = RegisteredBuffer::new(driver, data.len(), Access::LocalWrite);
    get(driver, local.transfer(0, data.len(), places[driver.next_rank() as usize]));
    driver.complete_transfers();
    assert!(local.read(0, data.len()) == pattern(driver.next_rank() as usize, data.len()));
    drop(local);
    // SAFETY: dropping the buffer waited for every rank's get.
    unsafe { driver.rma().deregister(keys.local) };
}
