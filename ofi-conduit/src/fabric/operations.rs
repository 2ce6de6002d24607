//! Starting operations, and reading their completions. Each start returns false for try-again.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use gasnet_core::conduit::NativeAtomic;
use gasnet_core::system::loader::text;
use gasnet_core::{Error, Rank, Result};

use super::{Endpoint, call, sys};

/// Local memory, with its region's descriptor if the provider wants one.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: *mut u8,
    pub len: usize,
    pub descriptor: *mut c_void,
}

/// A peer's memory, as the provider names it.
#[derive(Clone, Copy, Debug)]
pub struct Remote {
    pub peer: Rank,
    pub address: u64,
    pub key: u64,
}

/// What a provider may use until an operation completes: its scratch space, and the lists that describe the operation.
#[derive(Default)]
#[repr(C)]
pub struct Context {
    scratch: sys::fi_context2,
    local: sys::iovec,
    descriptor: *mut c_void,
    remote: sys::fi_rma_iov,
}

#[repr(transparent)]
pub struct Completion(sys::fi_cq_msg_entry);

impl Completion {
    pub fn context(&self) -> *mut Context {
        self.0.op_context.cast()
    }

    /// Meaningful only for a receive.
    pub fn received_len(&self) -> usize {
        self.0.len
    }
}

const AGAIN: isize = -(sys::FI_EAGAIN as isize);

/// Each start is unsafe because the context and the spans must stay valid and otherwise unused until its completion.
impl Endpoint {
    #[inline]
    fn started(&self, code: isize, what: &str, peer: Rank) -> Result<bool> {
        match code {
            0 => Ok(true),
            AGAIN => Ok(false),
            _ => Err(classify(-code as i32, self.failure(&format!("{what} {}", self.name_peer(peer)), code))),
        }
    }

    pub unsafe fn receive(&mut self, context: *mut Context, into: Span) -> Result<bool> {
        const ANYONE: sys::fi_addr_t = !0;
        // SAFETY: the caller's promise.
        match unsafe {
            call!(self.raw, msg => recv(into.start.cast(), into.len, into.descriptor, ANYONE, context.cast()))
        } {
            0 => Ok(true),
            AGAIN => Ok(false),
            code => Err(Error::failed(self.failure("post a receive", code))),
        }
    }

    /// Has no completion: the span is free on return.
    pub unsafe fn inject(&mut self, peer: Rank, from: Span) -> Result<bool> {
        // SAFETY: the caller's promise.
        let code =
            unsafe { call!(self.raw, msg => inject(from.start.cast(), from.len, self.addresses[peer as usize])) };
        self.started(code, "send to", peer)
    }

    /// Completes as soon as the span is free.
    pub unsafe fn send(&mut self, context: *mut Context, peer: Rank, from: Span) -> Result<bool> {
        // SAFETY: the caller's promise.
        let code = unsafe {
            let (msg_iov, desc) = describe(context, from);
            let addr = self.addresses[peer as usize];
            let message = sys::fi_msg { msg_iov, desc, iov_count: 1, addr, context: context.cast(), data: 0 };
            call!(self.raw, msg => sendmsg(&message, (sys::FI_COMPLETION | sys::FI_INJECT_COMPLETE).into()))
        };
        self.started(code, "send to", peer)
    }

    /// Completes when the data is visible at the peer.
    pub unsafe fn write(&mut self, context: *mut Context, from: Span, to: Remote) -> Result<bool> {
        // SAFETY: the caller's promise.
        let code = unsafe {
            let (msg_iov, desc) = describe(context, from);
            (*context).remote = sys::fi_rma_iov { addr: to.address, len: from.len, key: to.key };
            let message = sys::fi_msg_rma {
                msg_iov,
                desc,
                iov_count: 1,
                addr: self.addresses[to.peer as usize],
                rma_iov: &raw const (*context).remote,
                rma_iov_count: 1,
                context: context.cast(),
                data: 0,
            };
            call!(self.raw, rma => writemsg(&message, (sys::FI_COMPLETION | sys::FI_DELIVERY_COMPLETE).into()))
        };
        self.started(code, "put to", to.peer)
    }

    pub unsafe fn read(&mut self, context: *mut Context, into: Span, from: Remote) -> Result<bool> {
        let (Span { start, len, descriptor }, peer) = (into, self.addresses[from.peer as usize]);
        // SAFETY: the caller's promise.
        let code = unsafe {
            call!(self.raw, rma => read(start.cast(), len, descriptor, peer, from.address, from.key, context.cast()))
        };
        self.started(code, "get from", from.peer)
    }

    /// `operands` is aligned room for two words, which this fills in.
    pub unsafe fn atomic(
        &mut self,
        context: *mut Context,
        operation: NativeAtomic,
        operands: Span,
        result: Span,
        Remote { peer, address, key }: Remote,
    ) -> Result<bool> {
        let (words, held_by, to) = (operands.start.cast::<u64>(), operands.descriptor, self.addresses[peer as usize]);
        // SAFETY: the caller's promise.
        let code = unsafe {
            match operation {
                NativeAtomic::FetchAdd(amount) => {
                    words.write(amount);
                    call!(self.raw, atomic => readwrite(
                        words.cast(), 1, held_by, result.start.cast(), result.descriptor,
                        to, address, key, sys::FI_UINT64, sys::FI_SUM, context.cast()
                    ))
                }
                NativeAtomic::CompareSwap { expected, new } => {
                    words.cast::<[u64; 2]>().write([new, expected]);
                    call!(self.raw, atomic => compwrite(
                        words.cast(), 1, held_by, words.add(1).cast(), held_by, result.start.cast(), result.descriptor,
                        to, address, key, sys::FI_UINT64, sys::FI_CSWAP, context.cast()
                    ))
                }
            }
        };
        self.started(code, "apply an atomic at", peer)
    }

    /// Reads the queue once, which also lets the provider progress. `purpose` words a failed operation.
    #[inline]
    pub fn completions<'a>(
        &mut self,
        room: &'a mut [MaybeUninit<Completion>],
        purpose: impl FnOnce(&Self, *mut Context) -> String,
    ) -> Result<&'a [Completion]> {
        // SAFETY: the queue has this format, and fills in as many entries as it says.
        unsafe {
            match call!(self.queue, ops => read(room.as_mut_ptr().cast(), room.len())) {
                AGAIN => Ok(&[]),
                count @ 0.. => Ok(room[..count as usize].assume_init_ref()),
                code if code == -(sys::FI_EAVAIL as isize) => Err(self.queued_error(purpose)),
                code => Err(Error::failed(self.failure("read its queue", code))),
            }
        }
    }

    #[cold]
    fn queued_error(&self, purpose: impl FnOnce(&Self, *mut Context) -> String) -> Error {
        /// With room for the fields that later versions added.
        #[derive(Default)]
        #[repr(C)]
        struct Entry(sys::fi_cq_err_entry, [u64; 4]);

        let mut entry = Entry::default();
        // SAFETY: with no buffer given, the provider keeps `err_data` until the next read.
        let (entry, detail) = unsafe {
            let code = call!(self.queue, ops => readerr((&raw mut entry).cast(), 0));
            if code != 1 {
                return Error::failed(self.failure("read the error in its queue", code));
            }
            let mut words = [0; 256];
            let (number, data) = (entry.0.prov_errno, entry.0.err_data);
            (entry.0, text(call!(self.queue, ops => strerror(number, data, words.as_mut_ptr(), words.len() - 1))))
        };
        let failure = self.failure(&purpose(self, entry.op_context.cast()), entry.err as isize);
        classify(entry.err, format!("{failure} (the provider says: {detail}, code {})", entry.prov_errno))
    }
}

/// # Safety
/// The context is valid and idle.
unsafe fn describe(context: *mut Context, span: Span) -> (*const sys::iovec, *mut *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe {
        (*context).local = sys::iovec { iov_base: span.start.cast(), iov_len: span.len };
        (*context).descriptor = span.descriptor;
        (&raw const (*context).local, &raw mut (*context).descriptor)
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
