//! The memory that the running collective's steps read and write.

use std::ffi::c_void;
use std::{ptr, slice};

use gasnet_base::system::sanitizer;

use super::plan::{BufferId, Location, OnReceive, ReceiveOp};
use super::reduction::ReduceFunction;
use super::{Collective, UserFunction};
use crate::memory::span::copy_bytes;

/// Aligned for any type that a user's function may expect.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "reached through pointers")] [u8; 64]);

const KEPT_LINES: usize = (1 << 20) / size_of::<CacheLine>();

#[inline(never)]
fn at_least(lines: &mut Vec<CacheLine>, bytes: usize) -> *mut u8 {
    if size_of_val(lines.as_slice()) < bytes {
        lines.resize(bytes.div_ceil(size_of::<CacheLine>()), CacheLine([0; 64]));
    }
    lines.as_mut_ptr().cast()
}

/// Every access rests on two facts: a collective's caller lends its buffers until it completes, and a plan stays
/// within them and within the temporary space that it asks for.
pub(super) struct CollBuffers {
    starts: [*mut u8; 3],
    method: Option<ReduceFunction>,
    element: usize,
    temporary: Vec<CacheLine>,
    /// Where a peer's operands are put together for a user's function, since a message may end within an element.
    operands: Vec<CacheLine>,
}

// SAFETY: the pointers are those of a `Collective`, which is `Send`, and of `temporary`.
unsafe impl Send for CollBuffers {}

impl CollBuffers {
    pub(super) fn new() -> Self {
        Self { starts: [ptr::null_mut(); 3], method: None, element: 1, temporary: Vec::new(), operands: Vec::new() }
    }

    /// Points at the slice of `collective` that starts at `offset`.
    #[inline(always)]
    pub(super) fn bind(&mut self, collective: &Collective, offset: usize, temporary: usize) {
        self.starts[BufferId::Source as usize] = collective.source.cast_mut().wrapping_add(offset);
        self.starts[BufferId::Destination as usize] = collective.destination.wrapping_add(offset);
        if temporary > 0 {
            self.starts[BufferId::Temporary as usize] = at_least(&mut self.temporary, temporary);
        }
        (self.method, self.element) = (collective.method, collective.signature.element());
    }

    /// Gives back the memory of an unusually large collective.
    #[inline(always)]
    pub(super) fn trim(&mut self) {
        if self.temporary.len() + self.operands.len() > 2 * KEPT_LINES {
            self.release();
        }
    }

    #[cold]
    fn release(&mut self) {
        (self.temporary, self.operands) = (Vec::new(), Vec::new());
    }

    #[inline]
    pub(super) fn address(&self, location: Location) -> *mut u8 {
        self.starts[location.buffer as usize].wrapping_add(location.offset)
    }

    /// Whether no step writes there.
    pub(super) fn is_only_read(&self, location: Location) -> bool {
        location.buffer == BufferId::Source
            && self.starts[BufferId::Source as usize] != self.starts[BufferId::Destination as usize]
    }

    #[inline]
    pub(super) fn read(&self, location: Location, len: usize) -> &[u8] {
        // SAFETY: see the type. An empty buffer may be null.
        if len == 0 { &[] } else { unsafe { slice::from_raw_parts(self.address(location), len) } }
    }

    #[inline]
    pub(super) fn copy(&mut self, to: Location, from: Location, len: usize) {
        let (to, from) = (self.address(to), self.address(from));
        if to != from && len > 0 {
            // SAFETY: see the type.
            unsafe { ptr::copy(from, to, len) }
        }
    }

    /// Stores or reduces the part of `receive` that starts at `done`, straight out of its message.
    #[inline(always)]
    pub(super) fn store_or_reduce(&mut self, receive: &ReceiveOp, done: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        assert!(done + bytes.len() <= receive.len, "a collective's message is longer than its step");
        let out = self.address(receive.location.plus(done));
        let OnReceive::Reduce { mine, mine_is_left } = receive.on_receive else {
            // SAFETY: see the type; a message is no part of the buffers.
            return copy_bytes(unsafe { slice::from_raw_parts_mut(out, bytes.len()) }, bytes);
        };
        match self.method.expect("only reductions reduce") {
            ReduceFunction::BuiltIn(kernel) => {
                let (mine, theirs) = (self.address(mine.plus(done)).cast_const(), bytes.as_ptr());
                let (left, right) = if mine_is_left { (mine, theirs) } else { (theirs, mine) };
                // SAFETY: see the type; messages are cut at multiples of every built-in element's size.
                unsafe { kernel(out, left, right, bytes.len()) }
            }
            ReduceFunction::User(function, data) => {
                sanitizer::synchronized(|| self.reduce_with_user_function(function, data, receive, done, bytes))
            }
        }
    }

    #[inline(never)]
    fn reduce_with_user_function(
        &mut self,
        function: UserFunction,
        data: *const c_void,
        receive: &ReceiveOp,
        done: usize,
        bytes: &[u8],
    ) {
        let OnReceive::Reduce { mine, mine_is_left } = receive.on_receive else { return };
        let theirs = at_least(&mut self.operands, receive.len);
        // SAFETY: `theirs` has just been given room for the whole step.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), theirs.add(done), bytes.len()) };
        if done + bytes.len() < receive.len {
            return;
        }
        let (out, count) = (self.address(receive.location), receive.len / self.element);
        if mine_is_left {
            // SAFETY: see the type and `Reduction::new`; the operands are disjoint.
            unsafe {
                function(self.address(mine).cast(), theirs.cast(), count, data);
                ptr::copy_nonoverlapping(theirs, out, receive.len);
            }
        } else {
            self.copy(receive.location, mine, receive.len);
            // SAFETY: as above.
            unsafe { function(theirs.cast(), out.cast(), count, data) }
        }
    }
}
