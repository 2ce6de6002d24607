//! Handler tables, and the call of a C handler.

use std::any::Any;
use std::ffi::{CStr, c_char, c_uint, c_void};
use std::fmt;

use gasnet_base::system::sanitizer;
use gasnet_base::trace::TraceSpan;
use gasnet_base::{Error, Result};
use gasnet_core::protocol::am::{AmCategory, Handler, MAX_ARGUMENTS, Token};

use crate::checks::InHandler;
use crate::invoke::invoke;
use crate::state::job;

/// `GEX_AM_INDEX_BASE`.
const FIRST_HANDLER: u8 = 128;

/// `gex_AM_Entry_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct HandlerEntry {
    /// 0 asks for the highest free index.
    pub index: u8,
    pub function: Option<unsafe extern "C" fn()>,
    pub flags: u32,
    pub argument_count: c_uint,
    pub client_data: *const c_void,
    pub name: *const c_char,
}

impl HandlerEntry {
    /// The `argument_count` of a GASNet-1 handler, whose table does not say.
    pub const UNKNOWN_COUNT: c_uint = 255;
}

/// An entry whose client has vouched for its function and its name.
pub struct CHandler(HandlerEntry);

// SAFETY: the pointers are only read, or handed back to the client.
unsafe impl Sync for CHandler {}

impl CHandler {
    pub fn of(token: &Token<'_>) -> &'static Self {
        (token.handler as &dyn Any).downcast_ref().expect("this API registers no other handlers")
    }

    pub fn entry(&self) -> &HandlerEntry {
        &self.0
    }
}

impl Handler for CHandler {
    fn run(&self, token: &Token<'_>) {
        if sanitizer::is_active() { self.call_sanitized(token) } else { self.call(token) }
    }
}

impl CHandler {
    /// Apart, so that the usual call stays a jump.
    #[cold]
    #[inline(never)]
    fn call_sanitized(&self, token: &Token<'_>) {
        sanitizer::synchronized(|| self.call(token));
    }

    #[inline(always)]
    fn call(&self, token: &Token<'_>) {
        let _checked = InHandler::enter(token);
        let _span = TraceSpan::handler(|| Self::of(token), token.origin().peer, token.payload.len());
        let payload = (token.category != AmCategory::Short).then_some(token.payload);
        // SAFETY: registration refuses a null function, and its caller promised that it fits the messages sent to it.
        unsafe {
            invoke(self.0.function.unwrap_unchecked(), std::ptr::from_ref(token).cast(), payload, token.arguments)
        };
    }
}

impl fmt::Display for CHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let HandlerEntry { index, name, .. } = self.0;
        write!(f, "handler {index}")?;
        // SAFETY: whoever registered the entry promised that a name lasts.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
        name.map_or(Ok(()), |name| write!(f, " ({})", name.to_string_lossy()))
    }
}

/// Registers the whole table or none of it, and returns each entry's index. `in_use` has the endpoint's indices so far.
///
/// # Safety
/// Each function has the signature of the messages that will be sent to it, and each name lasts.
pub unsafe fn register(endpoint: u8, in_use: &mut Vec<u8>, table: &[HandlerEntry]) -> Result<Vec<u8>> {
    let mut taken = [false; 256];
    in_use.iter().for_each(|&index| taken[usize::from(index)] = true);
    for (position, entry) in table.iter().enumerate() {
        let (index, count) = (entry.index, entry.argument_count);
        let fault = if entry.function.is_none() {
            "has no function".into()
        } else if count as usize > MAX_ARGUMENTS && count != HandlerEntry::UNKNOWN_COUNT {
            format!("takes {count} arguments, but the most is {MAX_ARGUMENTS}")
        } else if (1..FIRST_HANDLER).contains(&index) {
            format!("has index {index}; use {FIRST_HANDLER} to 255, or 0 for any")
        } else if index != 0 && std::mem::replace(&mut taken[index as usize], true) {
            format!("has index {index}, which is taken; use another, or 0 for any")
        } else {
            continue;
        };
        return Err(Error::bad_argument(format!("entry {position} of the handler table {fault}")));
    }
    let mut free: Vec<u8> = (FIRST_HANDLER..=u8::MAX).filter(|&index| !taken[index as usize]).collect();
    let wanted = table.iter().filter(|entry| entry.index == 0).count();
    if wanted > free.len() {
        let text = format!("{wanted} handlers need an index, but only {} are free; register fewer", free.len());
        return Err(Error::unavailable(text));
    }
    let place = |entry: &HandlerEntry| {
        let index = if entry.index == 0 { free.pop().expect("they were counted") } else { entry.index };
        in_use.push(index);
        job()
            .am
            .register(endpoint, index, Box::leak(Box::new(CHandler(HandlerEntry { index, ..*entry }))))
            .map(|()| index)
    };
    table.iter().map(place).collect()
}
