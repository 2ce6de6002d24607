//! Starting operations, and reading their completions. Each start returns false for try-again.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use gasnet_base::system::loader::text;
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::NativeAtomic;

use super::{Endpoint, call, sys};

/// Local memory, with its region's descriptor if the provider wants one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LocalIov {
    pub start: *mut u8,
    pub len: usize,
    pub descriptor: *mut c_void,
}

/// A peer's memory, as the provider names it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RmaTarget {
    pub peer: Rank,
    pub address: u64,
    pub key: u64,
}

/// What a provider may use until an operation completes: its scratch space, and the lists that describe the operation.
#[derive(Default)]
#[repr(C)]
pub(crate) struct OpContext {
    scratch: sys::fi_context2,
    local: sys::iovec,
    descriptor: *mut c_void,
    remote: sys::fi_rma_iov,
    atomic: AtomicLists,
}

#[derive(Default)]
struct AtomicLists {
    operand: sys::fi_ioc,
    expected: sys::fi_ioc,
    result: sys::fi_ioc,
    operand_descriptor: *mut c_void,
    result_descriptor: *mut c_void,
    remote: sys::fi_rma_ioc,
}

#[repr(transparent)]
pub(crate) struct CqEntry(sys::fi_cq_data_entry);

impl CqEntry {
    pub(crate) fn context(&self) -> *mut OpContext {
        self.0.op_context.cast()
    }

    /// Meaningful only for a receive.
    pub(crate) fn received_len(&self) -> usize {
        self.0.len
    }

    /// For a multi-receive buffer: where the packet lies, if this entry has one.
    pub(crate) fn received_at(&self) -> Option<*mut u8> {
        (self.0.flags & u64::from(sys::FI_RECV) != 0).then_some(self.0.buf.cast())
    }

    /// For a multi-receive buffer: whether this is its last entry.
    pub(crate) fn releases_buffer(&self) -> bool {
        self.0.flags & u64::from(sys::FI_MULTI_RECV) != 0
    }
}

const AGAIN: isize = -(sys::FI_EAGAIN as isize);

/// Asks for a completion once the target's memory has the data. cxi needs it even for an atomic that fetches.
const WHEN_VISIBLE: u64 = (sys::FI_COMPLETION | sys::FI_DELIVERY_COMPLETE) as u64;

/// Each start is unsafe because the context and the local memory must stay valid and otherwise unused until its completion.
impl Endpoint {
    #[inline]
    fn started(&self, code: isize, what: &str, call: &str, peer: Rank) -> Result<bool> {
        match code {
            0 => Ok(true),
            AGAIN => Ok(false),
            _ => Err(classify(-code as i32, self.failure(&format!("{what} {}", self.name_peer(peer)), call, code))),
        }
    }

    /// `is_multi` asks that the buffer take packets until it is full.
    pub(crate) unsafe fn receive(&mut self, context: *mut OpContext, into: LocalIov, is_multi: bool) -> Result<bool> {
        const ANYONE: sys::fi_addr_t = !0;
        // SAFETY: the caller's promise.
        let code = unsafe {
            if is_multi {
                let (msg_iov, desc) = describe(context, into);
                let message =
                    sys::fi_msg { msg_iov, desc, iov_count: 1, addr: ANYONE, context: context.cast(), data: 0 };
                call!(self.raw, msg => recvmsg(&message, (sys::FI_COMPLETION | sys::FI_MULTI_RECV).into()))
            } else {
                call!(self.raw, msg => recv(into.start.cast(), into.len, into.descriptor, ANYONE, context.cast()))
            }
        };
        match code {
            0 => Ok(true),
            AGAIN => Ok(false),
            _ => Err(Error::failed(self.failure(
                "post a receive",
                if is_multi { "fi_recvmsg" } else { "fi_recv" },
                code,
            ))),
        }
    }

    /// Has no completion: the memory is free on return.
    pub(crate) unsafe fn inject(&mut self, peer: Rank, from: LocalIov) -> Result<bool> {
        let addr = self.address_of(peer)?;
        // SAFETY: the caller's promise.
        let code = unsafe { call!(self.raw, msg => inject(from.start.cast(), from.len, addr)) };
        self.started(code, "send to", "fi_inject", peer)
    }

    /// Completes as soon as the memory is free.
    pub(crate) unsafe fn send(&mut self, context: *mut OpContext, peer: Rank, from: LocalIov) -> Result<bool> {
        let addr = self.address_of(peer)?;
        // SAFETY: the caller's promise.
        let code = unsafe {
            let (msg_iov, desc) = describe(context, from);
            let message = sys::fi_msg { msg_iov, desc, iov_count: 1, addr, context: context.cast(), data: 0 };
            call!(self.raw, msg => sendmsg(&message, (sys::FI_COMPLETION | sys::FI_INJECT_COMPLETE).into()))
        };
        self.started(code, "send to", "fi_sendmsg", peer)
    }

    /// Completes when the data is visible at the peer. `None` if the provider cannot map a source that has no
    /// descriptor: before libfabric 2.2, cxi maps each for writing, though it may be read-only.
    pub(crate) unsafe fn write(
        &mut self,
        context: *mut OpContext,
        from: LocalIov,
        to: RmaTarget,
    ) -> Result<Option<bool>> {
        let addr = self.address_of(to.peer)?;
        // SAFETY: the caller's promise.
        let code = unsafe {
            let (msg_iov, desc) = describe(context, from);
            (*context).remote = sys::fi_rma_iov { addr: to.address, len: from.len, key: to.key };
            let message = sys::fi_msg_rma {
                msg_iov,
                desc,
                iov_count: 1,
                addr,
                rma_iov: &raw const (*context).remote,
                rma_iov_count: 1,
                context: context.cast(),
                data: 0,
            };
            call!(self.raw, rma => writemsg(&message, WHEN_VISIBLE))
        };
        let is_unmappable = code == -(libc::EFAULT as isize) && from.descriptor.is_null();
        (!is_unmappable).then(|| self.started(code, "put to", "fi_writemsg", to.peer)).transpose()
    }

    pub(crate) unsafe fn read(&mut self, context: *mut OpContext, into: LocalIov, from: RmaTarget) -> Result<bool> {
        let (LocalIov { start, len, descriptor }, peer) = (into, self.address_of(from.peer)?);
        // SAFETY: the caller's promise.
        let code = unsafe {
            call!(self.raw, rma => read(start.cast(), len, descriptor, peer, from.address, from.key, context.cast()))
        };
        self.started(code, "get from", "fi_read", from.peer)
    }

    /// Completes when the new value is visible at the peer. `operands` is aligned room for two words, which this fills in.
    pub(crate) unsafe fn atomic(
        &mut self,
        context: *mut OpContext,
        operation: NativeAtomic,
        operands: LocalIov,
        result: LocalIov,
        RmaTarget { peer, address, key }: RmaTarget,
    ) -> Result<bool> {
        let (op, values) = match operation {
            NativeAtomic::FetchAdd(amount) => (sys::FI_SUM, [amount, 0]),
            NativeAtomic::CompareSwap { expected, new } => (sys::FI_CSWAP, [new, expected]),
        };
        let addr = self.address_of(peer)?;
        let word = |start: *mut u8| sys::fi_ioc { addr: start.cast(), count: 1 };
        // SAFETY: the caller's promise.
        let code = unsafe {
            operands.start.cast::<[u64; 2]>().write(values);
            let lists = &raw mut (*context).atomic;
            lists.write(AtomicLists {
                operand: word(operands.start),
                expected: word(operands.start.add(size_of::<u64>())),
                result: word(result.start),
                operand_descriptor: operands.descriptor,
                result_descriptor: result.descriptor,
                remote: sys::fi_rma_ioc { addr: address, count: 1, key },
            });
            let message = sys::fi_msg_atomic {
                msg_iov: &raw const (*lists).operand,
                desc: &raw mut (*lists).operand_descriptor,
                iov_count: 1,
                addr,
                rma_iov: &raw const (*lists).remote,
                rma_iov_count: 1,
                datatype: sys::FI_UINT64,
                op,
                context: context.cast(),
                data: 0,
            };
            let (results, result_desc) = (&raw mut (*lists).result, &raw mut (*lists).result_descriptor);
            match operation {
                NativeAtomic::FetchAdd(_) => {
                    call!(self.raw, atomic => readwritemsg(&message, results, result_desc, 1, WHEN_VISIBLE))
                }
                NativeAtomic::CompareSwap { .. } => call!(self.raw, atomic => compwritemsg(
                    &message, &raw const (*lists).expected, message.desc, 1, results, result_desc, 1, WHEN_VISIBLE
                )),
            }
        };
        let call = if op == sys::FI_SUM { "fi_fetch_atomicmsg" } else { "fi_compare_atomicmsg" };
        self.started(code, "apply an atomic at", call, peer)
    }

    /// Reads the queue once, which also lets the provider progress. `purpose` words a failed operation.
    #[inline]
    pub(crate) fn completions<'a>(
        &mut self,
        room: &'a mut [MaybeUninit<CqEntry>],
        purpose: impl FnOnce(&Self, *mut OpContext) -> String,
    ) -> Result<&'a [CqEntry]> {
        // SAFETY: the queue has this format, and fills in as many entries as it says.
        unsafe {
            match call!(self.cq, ops => read(room.as_mut_ptr().cast(), room.len())) {
                AGAIN => Ok(&[]),
                count @ 0.. => Ok(room[..count as usize].assume_init_ref()),
                code if code == -(sys::FI_EAVAIL as isize) => Err(self.queued_error(purpose)),
                code => Err(Error::failed(self.failure("read its completion queue", "fi_cq_read", code))),
            }
        }
    }

    #[cold]
    fn queued_error(&self, purpose: impl FnOnce(&Self, *mut OpContext) -> String) -> Error {
        /// With room for the fields that later versions added.
        #[derive(Default)]
        #[repr(C)]
        struct ErrorEntry(sys::fi_cq_err_entry, [u64; 4]);

        let mut entry = ErrorEntry::default();
        // SAFETY: with no buffer given, the provider keeps `err_data` until the next read.
        let (entry, detail) = unsafe {
            let code = call!(self.cq, ops => readerr((&raw mut entry).cast(), 0));
            if code != 1 {
                return Error::failed(self.failure("read the error in its completion queue", "fi_cq_readerr", code));
            }
            let mut words = [0; 256];
            let (number, data) = (entry.0.prov_errno, entry.0.err_data);
            (entry.0, text(call!(self.cq, ops => strerror(number, data, words.as_mut_ptr(), words.len() - 1))))
        };
        let failure = self.failure(&purpose(self, entry.op_context.cast()), "fi_cq_readerr", entry.err as isize);
        classify(entry.err, format!("{failure} (the provider says: {detail}, code {})", entry.prov_errno))
    }
}

/// # Safety
/// The context is valid and idle.
unsafe fn describe(context: *mut OpContext, iov: LocalIov) -> (*const sys::iovec, *mut *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe {
        (*context).local = sys::iovec { iov_base: iov.start.cast(), iov_len: iov.len };
        (*context).descriptor = iov.descriptor;
        // In a build for GPUs, opx's `fi_sendmsg` takes any list of descriptors for a region.
        let descriptors = if iov.descriptor.is_null() { std::ptr::null_mut() } else { &raw mut (*context).descriptor };
        (&raw const (*context).local, descriptors)
    }
}

fn classify(number: i32, text: String) -> Error {
    use libc::{ECANCELED, ECONNABORTED, ECONNREFUSED, ECONNRESET, EHOSTUNREACH, EIO, ENOTCONN, EPIPE, ETIMEDOUT};
    match number {
        ECANCELED | ECONNABORTED | ECONNREFUSED | ECONNRESET | EHOSTUNREACH | EIO | ENOTCONN | EPIPE | ETIMEDOUT => {
            Error::peer_lost(text)
        }
        _ => Error::failed(text),
    }
}
