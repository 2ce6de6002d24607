//! Negotiated payloads: prepare, fill the buffer, and commit. Dropping a prepared message cancels it.

use std::cell::Cell;

use super::send::{check_arguments, check_payload};
use super::tag::arguments_len;
use super::{Am, AmCategory, AmHeader, MAX_LONG};
use crate::completion::Completion;
use crate::memory::Span;
use crate::progress::{CallError, CallResult, Context, SendFlags};
use crate::protocol::message::Kind;
use crate::topology::Target;
use crate::transport::Reservation;

/// A Long's own buffer is no larger than this unless the client insists, and a much larger one is not kept.
const USUAL_LONG_BUFFER: usize = 1 << 20;

thread_local! {
    static SPARE_LONG_BUFFER: Cell<Vec<u128>> = const { Cell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug)]
pub struct PrepareArgs {
    pub target: Target,
    pub flags: SendFlags,
    /// The client's own buffer.
    pub buffer: Option<Span>,
    pub least: usize,
    pub most: usize,
    pub argument_count: usize,
}

impl PrepareArgs {
    /// The most that can be offered.
    fn check(&self, category: AmCategory, limit: usize) -> CallResult<usize> {
        let Self { least, most, .. } = *self;
        check_payload(category, least, limit)?;
        if least > most {
            return Err(CallError::invalid(format_args!(
                "the least payload, {least} bytes, is more than the most, {most}"
            )));
        }
        check_arguments(self.argument_count)?;
        Ok(most.min(limit).min(self.buffer.map_or(usize::MAX, Span::len)))
    }

    fn header<'a>(&self, immediate: bool, handler: u8, arguments: &'a [i32]) -> CallResult<AmHeader<'a>> {
        let (given, prepared) = (arguments.len(), self.argument_count);
        if given != prepared {
            return Err(CallError::invalid(format_args!("{given} arguments were given, but {prepared} were prepared")));
        }
        Ok(AmHeader { target: self.target, flags: SendFlags { immediate, ..self.flags }, handler, arguments })
    }
}

fn raw(span: Span) -> *mut [u8] {
    std::ptr::slice_from_raw_parts_mut(span.start(), span.len())
}

/// It has its room already, and may hold up other senders, so the thread must not wait until it is gone.
pub struct PreparedMedium {
    args: PrepareArgs,
    payload: Span,
    reservation: Reservation<'static>,
}

impl PreparedMedium {
    pub fn new(cx: &Context, args: PrepareArgs) -> CallResult<Self> {
        let (len, offset) =
            (args.check(AmCategory::Medium, cx.engine.transport.max_medium())?, arguments_len(args.argument_count));
        let mut reservation = cx.reserve(args.target.peer, args.flags, offset + len)?;
        // SAFETY: the reservation is this long, and is kept beside the span.
        let own = unsafe { Span::new(reservation.body()[offset..].as_mut_ptr(), len) };
        Ok(Self { args, payload: args.buffer.map_or(own, |buffer| buffer.part(0, len)), reservation })
    }

    /// Where the payload goes, while this value lives.
    pub fn buffer(&self) -> *mut [u8] {
        raw(self.payload)
    }

    /// Sends the first `len` bytes of the buffer. It never waits, and if `immediate` it does not poll either.
    pub fn commit(self, cx: &Context, immediate: bool, handler: u8, arguments: &[i32], len: usize) -> CallResult {
        let Self { args, payload, mut reservation } = self;
        check_payload(AmCategory::Medium, len, payload.len())?;
        let header = args.header(immediate || args.flags.immediate, handler, arguments)?;
        if args.buffer.is_some() {
            payload.part(0, len).read_into(&mut reservation.body()[arguments_len(arguments.len())..]);
        }
        header.commit(cx, reservation, Kind::Medium, len);
        cx.after_sending(header.flags);
        Ok(())
    }
}

pub struct PreparedLong {
    args: PrepareArgs,
    payload: Span,
    /// Without a client's buffer, the payload is in its spare capacity.
    own_buffer: Vec<u128>,
}

impl PreparedLong {
    pub fn new(args: PrepareArgs) -> CallResult<Self> {
        let len = args.check(AmCategory::Long, MAX_LONG)?;
        if let Some(buffer) = args.buffer {
            return Ok(Self { args, payload: buffer.part(0, len), own_buffer: Vec::new() });
        }
        let len = len.min(USUAL_LONG_BUFFER).max(args.least);
        let mut own_buffer = SPARE_LONG_BUFFER.try_with(Cell::take).unwrap_or_default();
        own_buffer.reserve(len.div_ceil(size_of::<u128>()));
        // SAFETY: the buffer has this much room, and is kept beside the span.
        Ok(Self { args, payload: unsafe { Span::new(own_buffer.as_mut_ptr().cast(), len) }, own_buffer })
    }

    /// Where the payload goes, while this value lives.
    pub fn buffer(&self) -> *mut [u8] {
        raw(self.payload)
    }

    /// Sends the first `len` bytes of the buffer. After [`CallError::WouldBlock`] it may be tried again.
    ///
    /// # Safety
    /// Those bytes have been written, and the rest is as for [`Am::send_long`].
    pub unsafe fn commit(
        &self,
        cx: &Context,
        am: &Am,
        (immediate, handler, arguments): (bool, u8, &[i32]),
        len: usize,
        destination: usize,
        completion: Option<&Completion>,
    ) -> CallResult {
        check_payload(AmCategory::Long, len, self.payload.len())?;
        let header = self.args.header(immediate, handler, arguments)?;
        let completion = completion.filter(|_| self.args.buffer.is_some());
        // SAFETY: the caller's promise, and our own buffer is free on return.
        unsafe { am.send_long(cx, header, self.payload.part(0, len), destination, completion) }
    }
}

impl Drop for PreparedLong {
    fn drop(&mut self) {
        if (1..=2 * USUAL_LONG_BUFFER).contains(&(self.own_buffer.capacity() * size_of::<u128>())) {
            let _ = SPARE_LONG_BUFFER.try_with(|spare| spare.set(std::mem::take(&mut self.own_buffer)));
        }
    }
}
